//! The relative differences between the cells of two runs.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::table::{BOUNDS, CdoRow, CdoStep, NO_STEP};
use crate::explain::Layer;
use crate::formats::run::{Field, File, Stream};
use crate::formats::{Axis, Scalar, parallel};
use crate::probtest::stats::{Fields, Times, places, split_pattern};

/// A smaller magnitude counts as zero.
const ZERO: f64 = 1e-15;
/// Stands for a difference that cannot be divided by the reference's value.
const UNBOUNDED: f64 = 999.0;

/// One variable of one file, in the reference and in the member.
struct Pair<'a> {
    /// The file's position among those of its id.
    file: usize,
    name: &'a str,
    times: Vec<Option<f64>>,
    sides: [(&'a Stream, &'a File, &'a Field); 2],
}

/// A row for each variable of the reference's files that match `pattern`, by name.
pub fn rows(
    id: &str,
    fields: &Fields,
    folders: &[PathBuf; 2],
    pattern: &str,
) -> Result<Vec<CdoRow>> {
    let [ours, theirs] = folders.each_ref().map(|folder| {
        let (start, rest) = split_pattern(folder, pattern);
        fields.open(&start, &rest)
    });
    let (ours, theirs) = (ours?, theirs?);
    ensure!(
        ours.files.len() == theirs.files.len(),
        "{pattern} matches {} files in {}, but {} in {}; see whether both runs finished",
        ours.files.len(),
        folders[0].display(),
        theirs.files.len(),
        folders[1].display()
    );
    let pairs = pairs(fields, &ours, &theirs)?;
    let times =
        pairs.iter().map(|own| Times { file: own.file, variable: own.name, times: &own.times });
    let places = places(&Vec::from_iter(times));
    let mut variables: BTreeMap<&str, Vec<CdoStep>> = BTreeMap::new();
    for ((pair, places), steps) in
        pairs.iter().zip(places).zip(parallel::each(&pairs, Pair::steps)?)
    {
        let all = variables.entry(pair.name).or_default();
        for (place, step) in places.into_iter().zip(steps) {
            all.resize(all.len().max(place + 1), NO_STEP);
            all[place] = step;
        }
    }
    let rows = variables.into_iter().map(|(name, steps)| CdoRow {
        file_id: id.to_owned(),
        variable: name.to_owned(),
        steps,
    });
    Ok(rows.collect())
}

fn pairs<'a>(fields: &Fields, ours: &'a Stream, theirs: &'a Stream) -> Result<Vec<Pair<'a>>> {
    let mut pairs = Vec::new();
    for (position, (file, other)) in ours.files.iter().zip(&theirs.files).enumerate() {
        for field in &file.fields {
            let variable = &file.dataset.variables[field.variable];
            if variable.scalar == Scalar::Char || !fields.has_row(variable, field) {
                continue;
            }
            let partner = other.fields.iter().find(|own| {
                let found = &other.dataset.variables[own.variable];
                found.name == variable.name
                    && (&own.region, &own.axes) == (&field.region, &field.axes)
            });
            let partner = partner.with_context(|| {
                let (path, name) = (other.dataset.path.display(), &variable.name);
                format!(
                    "{path} has no {name} of the reference's shape; see whether that run finished"
                )
            })?;
            let clock = field.clock.map(|clock| &file.clocks[clock]);
            let steps = 0..field.len(Axis::Time);
            pairs.push(Pair {
                file: position,
                name: &variable.name,
                times: steps.map(|step| clock.map(|clock| clock.values[step])).collect(),
                sides: [(ours, file, field), (theirs, other, partner)],
            });
        }
    }
    Ok(pairs)
}

impl Pair<'_> {
    fn steps(&self) -> Result<Vec<CdoStep>> {
        (0..self.times.len()).map(|step| self.step(step)).collect()
    }

    fn step(&self, step: usize) -> Result<CdoStep> {
        let [ours, theirs] =
            self.sides.map(|(stream, file, field)| Layer::new(stream, file, field, step));
        let is_single = [&ours, &theirs].map(|own| own.variable.scalar) == [Scalar::F32; 2];
        let (mut largest, mut counts) = (0f64, [0usize; BOUNDS.len()]);
        ours.each_with(&theirs, |_, reference, member| {
            let difference = relative_difference(reference, member, is_single);
            largest = largest.max(difference);
            counts[class(difference)] += 1;
        })?;
        let cells = counts.iter().sum::<usize>() as f64;
        let mut step = [largest; _];
        step[1..].iter_mut().zip(counts).for_each(|(share, count)| *share = count as f64 / cells);
        Ok(step)
    }
}

/// A cell that is missing is NaN.
fn relative_difference(reference: f64, member: f64, is_single: bool) -> f64 {
    let is_zero = [reference, member].map(|value| value.abs() < ZERO);
    if reference == member || is_zero == [true; 2] || (reference.is_nan() && member.is_nan()) {
        0.0
    } else if is_zero[0] || !reference.is_finite() || !member.is_finite() {
        UNBOUNDED
    } else if is_single {
        ((reference as f32 - member as f32) / reference as f32).abs().into()
    } else {
        ((reference - member) / reference).abs()
    }
}

/// The last class has no end, so that the cells which differ most are counted too.
fn class(difference: f64) -> usize {
    BOUNDS[..BOUNDS.len() - 1].partition_point(|&bound| bound <= difference)
}
