//! From a candidate to its verdict.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::freshness::Freshness;
use super::proposal;
use super::runs::{Run, State, shown};
use crate::check::{self, Crash, Verdict};
use crate::experiment::acceptance::Acceptance;
use crate::experiment::{Experiment, quote};
use crate::formats::run::NoOutput;
use crate::stats::Table;
use crate::store::{self, baseline};
use crate::tolerance::Baseline;

/// A verdict with the candidate's table, which is empty if it wrote nothing.
pub struct Judged {
    pub verdict: Verdict,
    pub table: Table,
}

/// Judges a folder, a file or a table. Output is read as the baseline's reference was.
pub fn files(
    baseline: &Baseline,
    name: &str,
    candidate: &Path,
    acceptance: &Acceptance,
) -> Result<Judged> {
    let mut table = match store::load(candidate, &baseline.reference.reading) {
        Err(error) if error.is::<NoOutput>() => {
            let crash = Crash { cause: "holds no model output".into(), log: String::new() };
            return crashed(baseline, name, crash, acceptance);
        }
        table => table?,
    };
    // Here it takes no copy of the table.
    table.prepare_for(&baseline.reference);
    Ok(Judged { verdict: check::judge(baseline, name, &table, acceptance)?, table })
}

/// Judges the run of a build. One that was skipped or could not be started is an error.
pub fn run(baseline: &Baseline, name: &str, run: &Run, acceptance: &Acceptance) -> Result<Judged> {
    let mut judged = match &run.state {
        State::Crashed(crash) => {
            let cause = format!("{}; its log is {}", crash.cause, shown(&crash.log).display());
            crashed(baseline, name, Crash { cause, log: crash.tail.join("\n") }, acceptance)
        }
        _ => files(baseline, name, &run.done()?.table, acceptance),
    }?;
    judged.verdict.notes.extend_from_slice(&run.notes);
    Ok(judged)
}

fn crashed(
    baseline: &Baseline,
    name: &str,
    crash: Crash,
    acceptance: &Acceptance,
) -> Result<Judged> {
    let verdict = Verdict { crash: Some(crash), ..Verdict::empty(baseline, name, acceptance)? };
    Ok(Judged { verdict, table: Table::default() })
}

pub fn has_baseline(experiment: &Experiment) -> bool {
    baseline::is_baseline(&experiment.baseline_folder())
}

/// The experiment's accepted baseline.
pub fn baseline_of(experiment: &Experiment) -> Result<Baseline> {
    let (folder, name) = (experiment.baseline_folder(), quote(&experiment.baseline_owner()));
    ensure!(
        baseline::is_baseline(&folder),
        "{name} has no baseline in {}; make one with `probe ensemble {name}` and `probe tolerance {name}`",
        shown(&folder).display()
    );
    baseline::read(&folder).with_context(|| {
        format!("cannot use the baseline of {name} (restore it, or derive and bless a new one)")
    })
}

/// What a verdict should say of the state of the experiment's baseline.
pub fn notes(experiment: &Experiment, baseline: &Baseline) -> Vec<String> {
    // Another platform's settings differ by design.
    if experiment.shared_baseline().is_some() {
        return Vec::from_iter(Freshness::of(experiment).note());
    }
    let mut notes = Vec::new();
    // The reference build need not be installed where a candidate is checked.
    if let (Some(then), Ok(now)) = (&baseline.provenance.fingerprint, experiment.fingerprint()) {
        let mut changed = then.differences(&now);
        // Another executable is what a check is for.
        changed.retain(|part| *part != "executable");
        if !changed.is_empty() {
            notes.push(format!(
                "the experiment's {} have changed since the baseline was derived",
                changed.join(" and ")
            ));
        }
    }
    notes.extend(proposal::note(experiment));
    notes
}
