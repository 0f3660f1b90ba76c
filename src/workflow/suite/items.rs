//! From finished runs to the items of a suite.

use anyhow::Result;

use super::reports::CheckPage;
use crate::check::Verdict;
use crate::experiment::{Experiment, quote};
use crate::explain::Depth;
use crate::outcome::Status;
use crate::outcome::identity::{Finding, ModeResult};
use crate::outcome::suite::{Evidence, Item, Margin};
use crate::report::changes::BRIEF;
use crate::report::explain::finding;
use crate::report::failure::extent;
use crate::report::html::check_page;
use crate::report::text::{counted, labelled, number};
use crate::report::verdict::{headline, mismatches, remarks, sharpness};
use crate::store::baseline;
use crate::tolerance::Baseline;
use crate::workflow::derive::{Kept, ensure_noise_suits, keep_for, measure_runs};
use crate::workflow::explain::{self, JudgedRun};
use crate::workflow::freshness::{Freshness, ensemble};
use crate::workflow::judge;
use crate::workflow::proposal::{self, argument};
use crate::workflow::rerun::JudgedBuild;
use crate::workflow::runs::{Run, Runner, State, argument_of};
use crate::workflow::{identity, twin};

pub(super) const REFRESH: &str = "refresh";
pub(super) const CHECK: &str = "check ";

/// Judges the builds of one experiment.
pub(super) struct BuildJudge<'a> {
    experiment: &'a Experiment,
    /// `None` if there is none yet.
    baseline: Option<Result<Baseline>>,
    /// On the baseline, for each page.
    notes: &'a [String],
    /// Set if a build that fails is to run again.
    rerunner: Option<&'a Runner>,
}

impl<'a> BuildJudge<'a> {
    pub fn new(
        experiment: &'a Experiment,
        notes: &'a [String],
        rerunner: Option<&'a Runner>,
    ) -> Self {
        let baseline = judge::has_baseline(experiment).then(|| judge::baseline_of(experiment));
        Self { experiment, baseline, notes, rerunner }
    }

    pub fn check(&self, build: Option<&str>, run: &Run, pages: &mut Vec<CheckPage>) -> Item {
        let name = format!("{CHECK}{}", run.name);
        let item = match (identity::unfinished(run, "it"), &run.state, &self.baseline) {
            (Some(own), ..) if own.status != Status::Failed => {
                Item::new(name, own.status, &own.summary)
            }
            (.., Some(Err(error))) => Item::error(name, error),
            (.., Some(Ok(baseline))) => self
                .judge(&name, baseline, build, run, pages)
                .unwrap_or_else(|error| Item::error(name, &error)),
            (_, State::Crashed(crash), None) => Item::new(name, Status::Failed, &crash.to_string()),
            _ => Item::new(name, Status::Pending, "there is no baseline yet")
                .with_next(self.first_baseline()),
        };
        Item { seconds: run.seconds(), ..item }
    }

    /// The command that leads to a first baseline.
    fn first_baseline(&self) -> String {
        let name = match self.experiment.shared_baseline() {
            _ if proposal::is_waiting(self.experiment) => {
                return proposal::command(self.experiment);
            }
            Some(_) => quote(&self.experiment.baseline_owner()),
            None => argument(self.experiment),
        };
        format!("probe suite {name} --refresh")
    }

    fn judge(
        &self,
        name: &str,
        baseline: &Baseline,
        build: Option<&str>,
        run: &Run,
        pages: &mut Vec<CheckPage>,
    ) -> Result<Item> {
        let acceptance = self.experiment.definition.check.for_build(build);
        let title = format!("{}, build {}", self.experiment.name, run.name);
        let mut judged = judge::run(baseline, &title, run, &acceptance)?;
        if let Some(runner) = self.rerunner {
            let (experiment, acceptance) = (self.experiment, &acceptance);
            let trial = JudgedBuild { experiment, build, baseline, acceptance, runner };
            judged.verdict.rerun = trial.rerun(&judged.verdict)?;
        }
        let mut item = checked(name, baseline, &judged.verdict);
        let failure = JudgedRun {
            baseline,
            acceptance: &acceptance,
            judged: &judged,
            output: &run.folder.output(),
        };
        let explanation = failure.at_hand(self.experiment, Depth { others: false, pictures: true });
        item.details.splice(..0, explanation.iter().map(finding));
        item.next = failure.has_cells().then(|| explain::command(self.experiment, build));
        judged.verdict.notes.extend_from_slice(self.notes);
        let html =
            check_page(&judged.verdict, Some(baseline), &judged.table, explanation.as_ref())?;
        pages.push(CheckPage::new(&self.experiment.name, &run.name, html));
        Ok(Item { page: pages.last().map(|page| page.name.clone()), ..item })
    }
}

fn checked(name: &str, baseline: &Baseline, verdict: &Verdict) -> Item {
    let mut summary = headline(verdict);
    if let Some(closest) =
        verdict.variables.first().filter(|closest| verdict.passed && closest.worst.ratio > 0.0)
    {
        summary +=
            &format!("; margin {}× in {}", number(1.0 / closest.worst.ratio), closest.variable);
    }
    if let Some(median) = sharpness(verdict, |all| all.median()).filter(|_| verdict.passed) {
        summary += &format!("; the median field reveals a change of {}", number(median));
    }
    let failures = verdict.failures().filter_map(|failure| {
        let (variable, stream, step) = (&failure.variable, &failure.stream, failure.first?.step);
        let (ratio, extent) = (number(failure.worst.ratio), failure.footprint.map(|own| format!(", in {}", extent(&own))).unwrap_or_default());
        Some(format!(
            "{variable} in {stream} leaves its limit at step {step}{extent}; it reaches {ratio} times the limit"
        ))
    });
    let margins = verdict.variables.iter().map(|found| Margin {
        stream: found.stream.clone(),
        variable: found.variable.clone(),
        worst: found.worst,
    });
    // The baseline's reliability and sharpness are the same every night, and are on the check's page.
    let remarks =
        remarks(verdict).into_iter().filter(|(kind, _)| !matches!(*kind, "baseline" | "reveals"));
    let log = verdict.crash.iter().flat_map(|crash| crash.log.lines());
    Item {
        details: mismatches(verdict).into_iter().chain(failures).collect(),
        remarks: remarks.map(labelled).collect(),
        log: log.map(|line| format!("| {line}")).collect(),
        evidence: Some(Evidence::Check {
            baseline: baseline::identity(baseline),
            factor: verdict.factor,
            waived: verdict.waived.clone(),
            overridden: verdict.overridden.clone(),
            footprint: verdict.footprint,
            like_flip: verdict.is_like_flip(),
            rerun: verdict.rerun.clone(),
            variables: margins.collect(),
        }),
        ..Item::new(name, if verdict.passed { Status::Passed } else { Status::Failed }, &summary)
    }
}

pub(super) fn mode(result: ModeResult) -> Item {
    let (name, seconds) = (format!("mode {}", result.label()), result.seconds);
    let Finding { status, summary, differences, orders, notes, next } = result.finding;
    Item {
        // The first difference is the summary.
        details: differences.iter().skip(1).map(ToString::to_string).collect(),
        remarks: notes,
        next,
        seconds,
        evidence: Some(Evidence::Mode { differences, orders }),
        ..Item::new(name, status, &summary)
    }
}

/// Derives the baseline from its ensemble's `runs`, which were made because it was not fresh.
pub(super) fn refresh(
    experiment: &Experiment,
    before: &Freshness,
    runs: &[Run],
    lost: Option<&str>,
    runner: &Runner,
) -> Item {
    let runs = &match twin::confirm(&ensemble(experiment), runs.to_vec(), runner) {
        Ok(runs) => runs,
        Err(error) => return Item::error(REFRESH, &error),
    };
    let queued = runs.iter().filter(|run| matches!(run.state, State::Queued { .. })).count();
    let skipped = runs.iter().find(|run| matches!(run.state, State::Skipped { .. }));
    // The runs that were held back because of a fault say less than the one that has it.
    let faulty = runs.iter().find(|run| run.state.is_failure());
    let fault = |run: Option<&Run>| run?.done().err();
    match (fault(faulty), fault(skipped)) {
        (Some(error), _) => Item::error(REFRESH, &error),
        (None, Some(reason)) => Item::new(REFRESH, Status::Skipped, &reason.to_string()),
        _ if queued > 0 => {
            let summary = format!(
                "Slurm has {} of the ensemble; run probe again to collect the results",
                counted(queued, "run")
            );
            Item::new(REFRESH, Status::Pending, &summary)
        }
        _ => derive(experiment, before, runs, lost)
            .unwrap_or_else(|error| Item::error(REFRESH, &error)),
    }
}

fn derive(
    experiment: &Experiment,
    before: &Freshness,
    runs: &[Run],
    lost: Option<&str>,
) -> Result<Item> {
    let ensemble = measure_runs(experiment, runs)?;
    ensure_noise_suits(experiment, &ensemble)?;
    let derived = ensemble.derive()?;
    let passed = |summary: String| Item::new(REFRESH, Status::Passed, &summary);
    let stored = keep_for(experiment, &derived, Some(experiment), lost)?;
    Ok(match (stored.kept, before) {
        (Kept::Written, _) => {
            let members = counted(runs.len() - 2, "member");
            passed(format!("derived the first baseline, from {members}"))
                .with_next(format!("git add {}", argument_of(&experiment.baseline_folder())))
        }
        (Kept::Unchanged, Freshness::Stale(parts)) => passed(format!(
            "the reference's {} changed, but it gives the same numbers; the baseline stays valid",
            parts.join(" and ")
        )),
        (Kept::Unchanged, _) => {
            passed("the reference gives the same numbers; the baseline stays valid".to_owned())
        }
        (Kept::Proposed, Freshness::Missing) => {
            let summary = "the baseline that earlier suites used is gone, and the new one has other \
                           numbers; restore and commit the old one, or bless the new one";
            Item::new(REFRESH, Status::Pending, summary).with_next(proposal::command(experiment))
        }
        (Kept::Proposed, _) => {
            let changes = stored.changes.unwrap_or_default();
            let summary = format!(
                "a new baseline with other numbers waits for probe bless: {}",
                changes.headline()
            );
            Item {
                remarks: changes.lines(BRIEF).into_iter().map(labelled).collect(),
                next: Some(proposal::command(experiment)),
                evidence: Some(Evidence::Proposal { changes }),
                ..Item::new(REFRESH, Status::Pending, &summary)
            }
        }
    })
}
