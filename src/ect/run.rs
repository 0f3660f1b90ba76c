//! A run as the consistency test sees it: one mean per variable.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Result, ensure};

use super::{Breach, SideOutput};
use crate::check::Selector;
use crate::stats::{LeftOut, Mismatch, ROUNDING, Role, Series, Table, align};

/// One run's global means.
#[derive(Clone, Debug, Default)]
pub struct RunMeans {
    pub name: String,
    pub means: BTreeMap<String, Mean>,
    /// The stream and the variable behind each name. PyCECT's files have no streams.
    pub origins: HashMap<String, (String, String)>,
    pub averaging: Averaging,
    /// The ways in which it is incomplete, or unlike the first member.
    pub breaches: Vec<Breach>,
    /// What it holds beyond the first member.
    pub extras: Vec<String>,
    /// Its files and variables that were not read.
    pub unread: Vec<LeftOut>,
    /// What was read, but has no global mean.
    pub side: SideOutput,
}

/// How cells were weighted. Means of one kind cannot be set against those of the other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Averaging {
    Equal,
    Area,
    /// Every field is uniform, so it makes no difference.
    #[default]
    Either,
}

/// Over all cells and levels of one step.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mean {
    /// 0 where no cell is valid.
    pub value: f64,
    /// How far rounding alone may move it.
    pub rounding: f64,
    /// How many cells are missing at that step.
    pub missing: u64,
    /// How many are NaN or infinite, at any step.
    pub nonfinite: u64,
}

impl Mean {
    /// One that another tool computed.
    pub fn given(value: f64) -> Self {
        Self {
            value,
            rounding: ROUNDING * value.abs(),
            missing: 0,
            nonfinite: (!value.is_finite()).into(),
        }
    }

    fn of(series: &Series, step: usize) -> Self {
        let rows = || series.at(step).iter().filter(|row| row.valid > 0);
        let cells = rows().map(|row| row.valid as f64).sum::<f64>().max(1.0);
        // Stored values round independently, so a mean resolves more than any one of them.
        let storage = rows().map(|row| row.resolution).fold(0.0, f64::max) / cells.sqrt();
        Self {
            value: rows().map(|row| row.mean * (row.valid as f64 / cells)).sum(),
            rounding: storage.max(ROUNDING * series.magnitude(step)),
            missing: series.at(step).iter().map(|row| row.missing).sum(),
            nonfinite: series.rows.iter().map(|row| row.nonfinite).sum(),
        }
    }
}

impl RunMeans {
    /// The means at `step`, or else at the last one, of what `first`, the first member, holds.
    /// A variable with fewer steps gives its last.
    pub fn of_table(
        name: String,
        table: &Table,
        first: &Table,
        step: Option<usize>,
    ) -> Result<Self> {
        let steps = first.steps();
        ensure!(
            step.is_none_or(|step| step < steps),
            "the runs have {steps} steps, counted from 0; choose an earlier --step"
        );
        let mut uses: HashMap<&str, usize> = HashMap::new();
        first.series.iter().for_each(|series| *uses.entry(&series.variable).or_default() += 1);
        let mut origins = HashMap::new();
        let mut label = |stream: &str, variable: &str| {
            let is_shared = uses.get(variable).is_some_and(|&count| count > 1);
            let label = if is_shared { format!("{stream}:{variable}") } else { variable.into() };
            origins.insert(label.clone(), (stream.to_owned(), variable.to_owned()));
            label
        };

        let alignment = align(first, table)?;
        let mut run =
            Self { name, extras: alignment.extras, unread: table.left_out(), ..Self::default() };
        for Mismatch { stream, variable, detail, .. } in alignment.mismatches {
            run.breaches.push(Breach::new(&run.name, &label(&stream, &variable), detail));
        }
        for (ours, theirs) in first.series.iter().zip(alignment.partners) {
            // Alignment has compared the labels.
            let Some(theirs) = theirs.filter(|_| ours.role != Role::Label) else { continue };
            let wanted = step.unwrap_or(usize::MAX).min(ours.steps.len() - 1);
            let (_, step) = ours
                .step_pairs(theirs)
                .take_while(|&(step, _)| step <= wanted)
                .last()
                // It lacks all steps up to that one, which is a breach already.
                .unwrap_or_default();
            run.means.insert(label(&ours.stream, &ours.variable), Mean::of(theirs, step));
            if ours.role == Role::Field && theirs.at(step).iter().any(|row| row.min < row.max) {
                run.averaging = Averaging::Equal;
            }
        }
        Ok(Self { origins, ..run })
    }

    /// Forgets the variables that match, and names them.
    pub fn waive(&mut self, selector: &Selector) -> Vec<String> {
        let matches = |name: &str| match self.origins.get(name) {
            Some((stream, variable)) => selector.matches(stream, variable),
            None => selector.matches("", name),
        };
        self.breaches.retain(|breach| !matches(&breach.variable));
        let means = self.means.extract_if(.., |name, _| matches(name)).map(|(name, _)| name);
        means.chain(self.side.waive(selector)).collect()
    }

    /// Equal only for runs with the same means.
    pub(super) fn bits(&self) -> Vec<u64> {
        self.means.values().map(|mean| mean.value.to_bits()).collect()
    }
}
