//! What it takes for a point's run to pass.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::experiment::Experiment;
use crate::experiment::acceptance::Acceptance;
use crate::outcome::Status;
use crate::outcome::search::Outcome;
use crate::report::text::some_of;
use crate::report::verdict::headline;
use crate::stats::Table;
use crate::store::table;
use crate::tolerance::{Baseline, Twin};
use crate::workflow::{identity, judge};

#[allow(clippy::large_enum_variant)]
pub(super) enum Criterion {
    Baseline(Baseline, Acceptance),
    /// The bits of the good end. `measured` shows what is volatile.
    Bits {
        good: Table,
        measured: Table,
    },
    /// The good end's bits are still to be learnt, so any run passes. Its table goes to this folder.
    Learning(PathBuf),
}

impl Criterion {
    /// From the tables of two runs of the good end, which [`Self::Learning`] has put into `folder`.
    pub fn by_bits(experiment: &Experiment, folder: &Path, names: [&str; 2]) -> Result<Self> {
        let [good, twin] = names.map(|name| table::read(&table_file(folder, name)));
        let (good, twin) = (good?, twin?);
        let stored =
            judge::has_baseline(experiment).then(|| judge::baseline_of(experiment)).transpose()?;
        let measured = match stored.filter(|found| found.reference.inventory.is_settled()) {
            Some(baseline) => baseline.reference,
            None => {
                let mut measured = good.clone();
                Twin::compare(&mut measured, &twin)?;
                measured
            }
        };
        let repeated = identity::same_bits([good.clone(), twin], "its first run", &measured)?;
        ensure!(
            repeated.status == Status::Passed,
            "two runs of the good end are not bit-identical ({}); search without --bits",
            repeated.summary
        );
        Ok(Self::Bits { good, measured })
    }

    /// What a check would say of the baseline, such as that the inputs have changed.
    pub fn notes(&self, experiment: &Experiment) -> Vec<String> {
        match self {
            Self::Baseline(baseline, _) => judge::notes(experiment, baseline),
            Self::Bits { .. } | Self::Learning(_) => Vec::new(),
        }
    }

    /// The outcome of the run that has this table, and why.
    pub fn judge(&self, name: &str, file: &Path) -> Result<(Outcome, String)> {
        let (passed, reason) = match self {
            Self::Baseline(baseline, acceptance) => {
                let verdict = judge::files(baseline, name, file, acceptance)?.verdict;
                let failures = verdict.failures().map(|failure| &failure.variable);
                let names = failures.chain(verdict.mismatches.iter().map(|found| &found.variable));
                // Several files may hold a variable of one name.
                let names = some_of(indexmap::IndexSet::<_>::from_iter(names), 4);
                (verdict.passed, format!("{}: {names}", headline(&verdict)))
            }
            Self::Bits { good, measured } => {
                let tables = [good.clone(), table::read(file)?];
                let finding = identity::same_bits(tables, "the good end", measured)?;
                (finding.status == Status::Passed, finding.summary)
            }
            Self::Learning(folder) => {
                std::fs::copy(file, table_file(folder, name))?;
                (true, String::new())
            }
        };
        Ok(if passed { (Outcome::Passed, String::new()) } else { (Outcome::Failed, reason) })
    }
}

fn table_file(folder: &Path, name: &str) -> PathBuf {
    folder.join(format!("{name}.parquet"))
}
