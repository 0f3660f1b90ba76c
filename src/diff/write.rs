//! The differences as a NetCDF file, to be looked at with any viewer.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use netcdf::{GroupMut, VariableMut};

use super::file_pair::FilePair;
use super::outline::{Outline, Piece};
use super::{Diff, structure};
use crate::formats::run::RunFiles;
use crate::formats::{Number, files};
use crate::stats::MismatchKind;

const FILL: f64 = f64::DEFAULT_FILL;

/// Writes B − A in float64 for each variable that `diff` lists, and the coordinates on which the
/// runs agree. Several streams become the groups `stream1`, `stream2` and so on.
pub fn write_differences(runs: [&RunFiles; 2], diff: &Diff, path: &Path) -> Result<()> {
    let mut inputs = runs.iter().flat_map(|run| &run.streams).flat_map(|stream| &stream.files);
    ensure!(
        !inputs.any(|file| files::replaces(path, &file.dataset.path)),
        "{} is one of the files compared, which probe never overwrites; choose another output",
        path.display()
    );
    let outlines = runs.map(Outline::of);
    let pairs = structure::of(&outlines[0].table, &outlines[1].table)?.pairs;
    let streams: Vec<_> = pairs.chunk_by(|a, b| a[0].stream == b[0].stream).collect();
    let listed: HashSet<_> = diff.variables.iter().map(|v| (&v.stream, &v.variable)).collect();
    files::replace(path, |draft| {
        let mut file = netcdf::create(draft.canonicalize()?)?;
        // libnetcdf goes through all that is defined whenever it turns to writing, so it turns once.
        let mut contents = Vec::new();
        for (number, stream) in (1..).zip(&streams) {
            let name = (streams.len() > 1).then(|| format!("stream{number}"));
            let mut group = match &name {
                None => file.root_mut().context("libnetcdf lacks NetCDF-4")?,
                Some(name) => file.add_group(name)?,
            };
            group.add_attribute("stream", &*stream[0][0].stream)?;
            let mut target = OutputField { group, dimensions: HashMap::new() };
            for series in *stream {
                let pieces = [0, 1].map(|side| outlines[side].pieces(series[side]));
                let differs = listed.contains(&(&series[0].stream, &series[0].variable));
                let mut file_pairs = FilePair::all(pieces, series[0].step_pairs(series[1]));
                if !differs && pieces[0][0].time().is_some() {
                    // A step that B lacks keeps its time, and its differences are missing.
                    let steps = file_pairs.last().map_or(0, |last| last.first_step + last.steps);
                    file_pairs = FilePair::all([pieces[0]; 2], (0..steps).zip(0..steps));
                }
                let other_shape =
                    |s: &FilePair| s.mismatch().is_some_and(|m| m.kind == MismatchKind::Shape);
                file_pairs.retain(|s| {
                    !other_shape(s) && s.pieces[0].header.dimensions == series[0].dimensions
                });
                if !differs && pieces[0][0].time().is_none() {
                    file_pairs.truncate(1);
                }
                if !file_pairs.is_empty() && (differs || pieces[0][0].variable().is_coordinate()) {
                    let own =
                        target.define(&file_pairs, differs).context(series[0].variable.clone())?;
                    let full = name.iter().fold(own, |own, group| format!("{group}/{own}"));
                    contents.push((full, file_pairs, differs));
                }
            }
        }
        for (name, file_pairs, differs) in contents {
            let mut variable = file.variable_mut(&name).context("libnetcdf lost a variable")?;
            fill(&mut variable, &file_pairs, differs).context(name)?;
        }
        Ok(file.close()?)
    })
}

struct OutputField<'a> {
    group: GroupMut<'a>,
    /// The name that each (name, length) has got; the runs may use a name for several lengths.
    dimensions: HashMap<(String, usize), String>,
}

impl OutputField<'_> {
    /// Adds the variable for some `file_pairs`, and returns its name.
    fn define(&mut self, file_pairs: &[FilePair], difference: bool) -> Result<String> {
        let last = &file_pairs[file_pairs.len() - 1];
        let (piece, steps) = (file_pairs[0].pieces[0], last.first_step + last.steps);
        let (described, dimensions) = (piece.variable(), self.dimensions(piece, steps)?);
        // Under a dimension's name, viewers would take a difference for the coordinate.
        let suffix = if difference && described.is_coordinate() { "_difference" } else { "" };
        let name = legal(&described.name) + suffix;
        let names: Vec<_> = dimensions.iter().map(String::as_str).collect();
        let mut variable = self.group.add_variable::<f64>(&name, &names)?;
        if difference {
            variable.set_fill_value(FILL)?;
            variable.put_attribute("long_name", format!("{} of B minus A", described.name))?;
        }
        for key in ["units", "calendar"] {
            described.text(key).map(|text| variable.put_attribute(key, text)).transpose()?;
        }
        Ok(name)
    }

    fn dimensions(&mut self, piece: &Piece, steps: usize) -> Result<Vec<String>> {
        let name = |d: usize| &*piece.variable().dimensions[d].name;
        let time = piece.time().map(name).or((steps > 1).then_some("step"));
        let space = piece.space().map(|d| (name(d), piece.field.region.count[d]));
        let mut names = Vec::new();
        for (name, len) in time.map(|name| (name, steps)).into_iter().chain(space) {
            let key = (legal(name), len);
            if !self.dimensions.contains_key(&key) {
                let taken = self.dimensions.values().any(|other| *other == key.0);
                let unique = if taken { format!("{}_{len}", key.0) } else { key.0.clone() };
                self.group.add_dimension(&unique, len)?;
                self.dimensions.insert(key.clone(), unique);
            }
            names.push(self.dimensions[&key].clone());
        }
        Ok(names)
    }
}

/// Writes the difference, or else A's own values.
fn fill(variable: &mut VariableMut, file_pairs: &[FilePair], difference: bool) -> Result<()> {
    let rank = variable.dimensions().len();
    // A slab's first dimension is its steps, which the variable may lack.
    let skip = 1 + file_pairs[0].pieces[0].space().count() - rank;
    for file_pair in file_pairs {
        let [a, b] = file_pair.pieces.map(|piece| piece.file.dataset.open());
        let readers = [&*a?, &*b?];
        for slab in file_pair.slabs(readers) {
            let mut values = file_pair.physical(0, readers[0], &slab)?;
            if difference {
                for (a, b) in values.iter_mut().zip(file_pair.physical(1, readers[1], &slab)?) {
                    *a = if *a == FILL || b == FILL { FILL } else { b - *a };
                }
            } else if let Some(times) = file_pair.times().filter(|_| rank == 1 && skip == 0) {
                // Each file may count time from its own start.
                values.copy_from_slice(&times[slab.start[0]..slab.end(0)]);
            }
            let halos =
                file_pair.pieces[0].space().map(|d| file_pair.pieces[0].field.region.start[d]);
            let mut start = vec![file_pair.first_step + slab.start[0]];
            start.extend(slab.start[1..].iter().zip(halos).map(|(at, halo)| at - halo));
            variable.put_values(&values, (&start[skip..], &slab.count[skip..]))?;
        }
    }
    Ok(())
}

/// Groups are flattened, and a text column may be called anything.
fn legal(name: &str) -> String {
    let start = if name.starts_with(char::is_alphanumeric) { "" } else { "_" };
    start.to_owned() + &name.replace('/', ".").replace(char::is_control, "_")
}
