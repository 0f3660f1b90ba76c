//! The rule of COSMO's testsuite: relative differences in YUPRTEST, within listed thresholds.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::comparison::Metric;
use super::profiles::triple;
use super::{Distances, Profile, Profiles, Triple};
use crate::check::Verdict;
use crate::experiment::acceptance::Waiver;
use crate::formats::files;
use crate::stats::{Role, Series, Table};

const LARGEST_FILE: u64 = 1 << 20;

/// A TOLERANCE file: lines of `NAME = numbers`.
#[derive(Clone, Debug, Default)]
pub struct Thresholds {
    /// Values up to this magnitude are not compared. If negative, differences are absolute.
    minval: f64,
    /// Rising, and not empty.
    steps: Vec<f64>,
    /// One for each of `steps`, by variable. `*` is for all others.
    rows: HashMap<String, Vec<f64>>,
}

pub fn read(path: &Path) -> Result<Thresholds> {
    parse(&files::read_text(path, LARGEST_FILE)?)
        .with_context(|| format!("cannot read {} as a COSMO TOLERANCE file", path.display()))
}

fn parse(text: &str) -> Result<Thresholds> {
    let mut rows = HashMap::new();
    for (number, line) in (1..).zip(text.lines()) {
        let line = line.split('#').next().unwrap_or_default();
        if line.trim().is_empty() {
            continue;
        }
        let (names, values) = line
            .split_once('=')
            .with_context(|| format!("line {number} is not NAME = numbers; correct it"))?;
        let values = values.split_whitespace().map(|text| finite(text, number));
        let values: Vec<_> = values.collect::<Result<_>>()?;
        for name in names.split(',').map(str::trim) {
            let keyword = ["minval", "steps"].into_iter().find(|k| name.eq_ignore_ascii_case(k));
            ensure!(rows.len() * values.len() < 1 << 24, "it is larger than any model needs");
            let before = rows.insert(keyword.unwrap_or(name).to_owned(), values.clone());
            ensure!(before.is_none(), "line {number} repeats {name}; keep one of the lines");
        }
    }
    let Some(&[minval]) = rows.remove("minval").as_deref() else {
        bail!("it needs one line such as 'minval = 1e-12'")
    };
    let steps = rows.remove("steps").unwrap_or_default();
    ensure!(
        !steps.is_empty() && steps.is_sorted_by(|a, b| a < b),
        "it needs a line of rising steps, such as 'steps = 3 8 20'"
    );
    let is_unfit = |row: &Vec<f64>| row.len() != steps.len() || row.iter().any(|&v| v < 0.0);
    if let Some(name) = rows.iter().filter(|(_, row)| is_unfit(row)).map(|(name, _)| name).min() {
        bail!("{name} needs a threshold of at least 0 for each of the {} steps", steps.len());
    }
    Ok(Thresholds { minval, steps, rows })
}

fn finite(text: &str, line: usize) -> Result<f64> {
    let value = crate::formats::text::real(text).filter(|value| value.is_finite());
    value.with_context(|| format!("line {line} has '{text:.40}', not a finite number"))
}

impl Metric for Thresholds {
    // The model takes these means itself, so their last digits are its own.
    fn summation(&self, _: &Triple) -> f64 {
        0.0
    }

    fn distance(&self, reference: f64, other: f64) -> f64 {
        let difference = (reference - other).abs();
        // A value that appears from nothing counts, like one that vanishes.
        match [reference.abs(), other.abs()].into_iter().find(|&size| size > self.minval) {
            _ if self.minval < 0.0 => difference,
            Some(size) => difference / size,
            None => 0.0,
        }
    }
}

impl Thresholds {
    /// That of the next listed step at or above `step`, or else of the last.
    fn at(&self, variable: &str, step: f64) -> Result<f64> {
        let row = self.rows.get(variable).or(self.rows.get("*"));
        let row = row.with_context(|| format!("the tolerance has no row for {variable} or *"))?;
        Ok(row[self.steps.partition_point(|&listed| listed < step).min(row.len() - 1)])
    }

    fn limits(&self, variable: &str, steps: &[f64], factor: f64) -> Result<Vec<Triple>> {
        steps.iter().map(|&step| Ok([(factor * self.at(variable, step)?).min(1e300); 3])).collect()
    }

    /// Both tables are of a YUPRTEST file. `factor` has to be positive and finite.
    pub fn judge(
        &self,
        reference: &Table,
        name: &str,
        candidate: &Table,
        factor: f64,
        waivers: &[Waiver],
    ) -> Result<Verdict> {
        let broken = fields(reference).find(|series| series.rows.iter().any(|r| r.nonfinite > 0));
        if let Some(series) = broken {
            let variable = &series.variable;
            bail!("the reference's {variable} is NaN or infinite; take that of a sound run");
        }
        let steps = times(reference);
        let (mut ours, mut theirs) = (summary(reference, &steps), summary(candidate, &steps));
        let waived = ours.waive(waivers)?;
        theirs.waive(waivers)?;
        ensure!(!ours.profiles.is_empty(), "every variable is waived; narrow the waivers");
        let limits = ours.profiles.iter().map(|own| self.limits(&own.variable, &steps, factor));
        let limits: Vec<_> = limits.collect::<Result<_>>()?;
        let mut comparison = Distances::of(&ours, &theirs, self);
        let added = times(candidate).into_iter().filter(|&nt| place(&steps, nt).is_none());
        comparison.unchecked.extend(added.map(|nt| format!("nt = {nt}")));
        let mut verdict = Verdict { waived, ..comparison.verdict(&ours, &limits, name, factor) };
        for variable in &mut verdict.variables {
            variable.steps.iter_mut().zip(&steps).for_each(|(step, &nt)| step.time = Some(nt));
        }
        verdict.notes.push(
            "COSMO's weaker rule is in use: fixed thresholds on each level's mean, minimum and \
             maximum; `probe tolerance` derives limits from an ensemble"
                .to_owned(),
        );
        Ok(verdict)
    }
}

fn fields(table: &Table) -> impl Iterator<Item = &Series> {
    table.series.iter().filter(|series| series.role == Role::Field)
}

fn times(table: &Table) -> Vec<f64> {
    let steps = fields(table).take(1).flat_map(|series| &series.steps);
    steps.filter_map(|step| step.time).collect()
}

/// Where `time` is among the rising `steps`.
fn place(steps: &[f64], time: f64) -> Option<usize> {
    steps.binary_search_by(|step| step.total_cmp(&time)).ok()
}

/// The table's values at `steps`, which rise.
fn summary(table: &Table, steps: &[f64]) -> Profiles {
    let labels: HashMap<_, _> = table.series.iter().map(|s| (s.variable.as_str(), s)).collect();
    let profiles = fields(table).filter_map(|series| {
        Some(profile(series, labels.get(series.dimensions.first()?.name.as_str())?, steps))
    });
    Profiles { steps: steps.len(), profiles: profiles.collect(), ..Profiles::default() }
}

fn profile(series: &Series, levels: &Series, steps: &[f64]) -> Profile {
    let heights = levels.at(0).iter().map(|row| row.min).collect();
    let mut profile = Profile::empty("YUPRTEST", &series.variable, heights, steps.len());
    for (number, step) in series.steps.iter().enumerate() {
        if let Some(place) = step.time.and_then(|time| place(steps, time)) {
            profile.set(place, series.at(number).iter().map(triple));
        }
    }
    profile
}
