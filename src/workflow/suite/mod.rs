//! The scheduled job.
//!
//! [`run`] gives the builds and modes of the [`choice`] of experiments to the runner in one batch,
//! and judges them (`plan`, `items`, `timers`). [`history`] remembers each suite, and [`reports`] writes its files.

pub mod choice;
pub mod history;
mod items;
mod plan;
pub mod reports;
mod slowdown;
mod timers;

use std::time::{Instant, SystemTime};

use anyhow::{Result, anyhow};

use super::freshness::{Freshness, ensemble};
use super::proposal;
use crate::experiment::Experiment;
use crate::outcome::Status;
use crate::outcome::suite::{Item, Section, Suite};
use crate::runner::interrupt;
use crate::workflow::runs::{Request, Run, Runner, State};
use choice::{Choice, WHOLE_SUITE};
use items::REFRESH;
pub use plan::SuiteOptions;
use plan::{ExperimentPlan, SETUP, needs_baseline};
use reports::CheckPage;

/// Whatever goes wrong with an experiment or a run is an item. The call fails only if it is interrupted.
pub fn run(
    choice: &Choice,
    settings: &SuiteOptions,
    runner: &Runner,
) -> Result<(Suite, Vec<CheckPage>)> {
    let (started, clock) = (SystemTime::now(), Instant::now());
    let experiments = &choice.experiments;
    let freshness: Vec<_> = experiments.iter().map(Freshness::of).collect();
    for (experiment, freshness) in experiments.iter().zip(&freshness) {
        let went_back = settings.refresh && matches!(freshness, Freshness::Fresh);
        if went_back && !proposal::overtaken(experiment).is_empty() {
            // If it cannot be removed, the reports go on saying that it is outdated.
            let _ = proposal::reject(experiment);
        }
    }
    let known = || experiments.iter().zip(&freshness);

    // What a mode runs depends on whether there is a baseline, so the first ones come first.
    let firsts = known().map(|(experiment, found)| {
        members_to_run(experiment, settings.refresh && matches!(found, Freshness::Missing))
    });
    let firsts = run_together(runner, &Vec::from_iter(firsts))?;
    let mut queued = any_queued(&firsts);
    let firsts: Vec<_> = known()
        .zip(firsts)
        .map(|((experiment, before), runs)| {
            first_baseline(experiment, before, runs, settings, runner)
        })
        .collect();

    let plans = known().map(|(experiment, found)| {
        let is_stale = matches!(found, Freshness::Stale(_) | Freshness::Unknown(_));
        let members = members_to_run(experiment, settings.refresh && is_stale);
        ExperimentPlan::new(experiment, members, settings, runner)
    });
    let plans: Vec<_> = plans.collect();
    let requests: Vec<_> = plans.iter().map(ExperimentPlan::requests).collect();
    // Runs that were collected now would be submitted again by the call that collects the rest.
    let runs = match queued {
        true => requests.iter().map(|requests| Ok(runner.preview(requests))).collect(),
        false => run_together(runner, &requests)?,
    };
    queued |= any_queued(&runs);

    let mut sections: Vec<_> =
        choice.faults.iter().map(|(name, error)| faulty(name, error)).collect();
    let mut pages = Vec::new();
    // A history that cannot be read is reported when this suite is added to it.
    let past = settings.history.as_deref().filter(|_| !queued);
    let past = past.and_then(|folder| history::read(folder, usize::MAX).ok());
    let started = humantime::format_rfc3339_micros(started).to_string();
    let timers = past.as_ref().map(|past| timers::TimerJudge {
        past,
        time: &started,
        revision: &settings.revision,
    });
    for (((plan, runs), first), before) in plans.iter().zip(runs).zip(firsts).zip(freshness) {
        sections.push(match runs {
            Ok(runs) => plan.judge(&runs, first, before, &mut pages, timers.as_ref(), runner),
            Err(error) => faulty(&plan.experiment.name, &error),
        });
    }
    // Judging may have made further runs.
    interrupt::check()?;
    sections
        .extend(idle(&sections, experiments, settings).map(|error| faulty(WHOLE_SUITE, &error)));
    let suite = Suite {
        probe: env!("CARGO_PKG_VERSION"),
        status: worst_status(&sections),
        started,
        seconds: clock.elapsed().as_secs_f64(),
        revision: settings.revision.clone(),
        queued,
        experiments: sections,
    };
    Ok((suite, pages))
}

fn members_to_run(experiment: &Experiment, is_due: bool) -> Vec<Request<'_>> {
    if is_due && needs_baseline(experiment) { ensemble(experiment) } else { Vec::new() }
}

/// Derives the baseline of an experiment that has none, if its ensemble was run.
fn first_baseline(
    experiment: &Experiment,
    before: &Freshness,
    runs: Result<Vec<Run>>,
    settings: &SuiteOptions,
    runner: &Runner,
) -> Option<Item> {
    match runs {
        Ok(runs) => (!runs.is_empty()).then(|| {
            // Or a job that lost its baseline would judge tonight's code by tonight's code.
            let folder = settings.history.as_deref();
            let lost = folder.and_then(|folder| history::last_baseline(folder, &experiment.name));
            items::refresh(experiment, before, &runs, lost.as_deref(), runner)
        }),
        Err(error) => Some(Item::error(REFRESH, &error)),
    }
}

fn worst_status(sections: &[Section]) -> Status {
    let items = sections.iter().flat_map(|section| &section.items);
    let mut bad = [Status::Error, Status::Failed, Status::Pending].into_iter();
    bad.find(|&status| items.clone().any(|item| item.status == status)).unwrap_or(Status::Passed)
}

fn faulty(name: &str, error: &anyhow::Error) -> Section {
    Section { name: name.to_owned(), items: vec![Item::error(SETUP, error)], ..Section::default() }
}

/// The error of a suite that has not tested what it was asked to.
fn idle(
    sections: &[Section],
    experiments: &[Experiment],
    settings: &SuiteOptions,
) -> Option<anyhow::Error> {
    let unknown = settings
        .builds
        .iter()
        .find(|build| experiments.iter().all(|own| own.build(build).is_err()));
    let mut tests =
        sections.iter().flat_map(|section| &section.items).filter(|item| item.name != REFRESH);
    match unknown {
        Some(build) => Some(anyhow!("none of the chosen experiments has [builds.{build}]")),
        None => tests
            .all(|item| item.status == Status::Skipped)
            .then(|| anyhow!("every build and mode was skipped, so nothing was tested")),
    }
}

fn any_queued(batches: &[Result<Vec<Run>>]) -> bool {
    batches.iter().flatten().flatten().any(|run| matches!(run.state, State::Queued { .. }))
}

/// The runs of each experiment's requests, all made in one call.
fn run_together(runner: &Runner, batches: &[Vec<Request>]) -> Result<Vec<Result<Vec<Run>>>> {
    if let Ok(runs) = runner.run(&batches.concat()) {
        let mut runs = runs.into_iter();
        return Ok(batches
            .iter()
            .map(|batch| Ok(runs.by_ref().take(batch.len()).collect()))
            .collect());
    }
    // The folder of one experiment cannot be written or locked, which is no reason to drop the others.
    let alone = |batch: &Vec<Request>| {
        interrupt::check()?;
        let runs = runner.run(batch);
        interrupt::check().map(|()| runs)
    };
    batches.iter().map(alone).collect()
}
