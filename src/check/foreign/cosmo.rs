//! The rule of COSMO's testsuite: relative differences in YUPRTEST, within listed thresholds.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};

use super::comparison::Metric;
use super::{Comparison, Profile, Summary, Triple};
use crate::check::Verdict;
use crate::experiment::acceptance::Waiver;
use crate::stats::{Role, Series, Table};

/// A TOLERANCE file.
#[derive(Clone, Debug, Default)]
pub struct Thresholds {
    /// Values up to this magnitude are not compared. If negative, differences are absolute.
    pub minval: f64,
    /// Rising, and not empty.
    pub steps: Vec<f64>,
    /// One for each of `steps`, by variable. `*` is for all others.
    pub rows: HashMap<String, Vec<f64>>,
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
            anyhow::bail!(
                "the reference's {variable} is NaN or infinite; take that of a sound run"
            );
        }
        let times = |table: &Table| -> Vec<f64> {
            let steps = fields(table).take(1).flat_map(|series| &series.steps);
            steps.filter_map(|step| step.time).collect()
        };
        let steps = times(reference);
        let (mut ours, mut theirs) = (summary(reference, &steps), summary(candidate, &steps));
        let waived = ours.waive(waivers)?;
        theirs.waive(waivers)?;
        ensure!(!ours.profiles.is_empty(), "every variable is waived; narrow the waivers");
        let limits = |profile: &Profile| {
            let limit =
                |&step: &f64| Ok([(factor * self.at(&profile.variable, step)?).min(1e300); 3]);
            steps.iter().map(limit).collect()
        };
        let limits: Vec<_> = ours.profiles.iter().map(limits).collect::<Result<_>>()?;
        let mut comparison = Comparison::of(&ours, &theirs, self);
        let is_added = |time: &&f64| steps.binary_search_by(|step| step.total_cmp(time)).is_err();
        comparison
            .unchecked
            .extend(times(candidate).iter().filter(is_added).map(|nt| format!("nt = {nt}")));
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

/// The table's values at `steps`, which rise.
fn summary(table: &Table, steps: &[f64]) -> Summary {
    let labels: HashMap<_, _> = table.series.iter().map(|s| (s.variable.as_str(), s)).collect();
    let profile = |series: &Series| {
        let levels = labels.get(series.dimensions.first()?.name.as_str())?;
        let heights = levels.at(0).iter().map(|row| row.min).collect();
        let mut profile = Profile::empty("YUPRTEST", &series.variable, heights, steps.len());
        for (number, step) in series.steps.iter().enumerate() {
            if let Ok(place) =
                steps.binary_search_by(|nt| nt.total_cmp(&step.time.unwrap_or(f64::NAN)))
            {
                let rows = series.at(number).iter();
                let values = rows
                    .map(|r| if r.nonfinite > 0 { [f64::NAN; 3] } else { [r.mean, r.min, r.max] });
                profile.set(place, values);
            }
        }
        Some(profile)
    };
    Summary {
        steps: steps.len(),
        labels: None,
        is_fresh: false,
        profiles: fields(table).filter_map(profile).collect(),
    }
}
