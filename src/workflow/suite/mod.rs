//! The scheduled job.
//!
//! [`run`] gives the builds and modes of the [`choice`] of experiments to the runner in one batch,
//! and judges them (`items`, `timers`). [`history`] remembers each suite, and [`reports`] writes its files.

pub mod choice;
pub mod history;
mod items;
pub mod reports;
mod slowdown;
mod timers;

use std::path::PathBuf;
use std::time::{Instant, SystemTime};

use anyhow::{Result, anyhow};

use super::freshness::{Freshness, ensemble};
use super::proposal;
use crate::experiment::{Comparison, Experiment, Mode, Resolver, Variant};
use crate::outcome::Status;
use crate::outcome::identity::ModeResult;
use crate::outcome::suite::{Item, Section, Suite};
use crate::runner::interrupt;
use crate::workflow::identity;
use crate::workflow::runs::{Request, Run, Runner, State};
use choice::{Choice, WHOLE_SUITE};
use items::{Checker, REFRESH};
use reports::Page;

const SETUP: &str = "setup";

/// What a suite is asked to do.
#[derive(Clone, Debug, Default)]
pub struct SuiteOptions {
    /// Derive each baseline that is missing or not known to be fresh.
    pub refresh: bool,
    /// Run each build that fails again, with last-digit noise.
    pub rerun: bool,
    /// Test only these builds, and run the modes on them. With none, all that are declared.
    pub builds: Vec<String>,
    /// Of the code under test.
    pub revision: String,
    /// The folder that earlier suites are recorded in, if they count.
    pub history: Option<PathBuf>,
}

/// Whatever goes wrong with an experiment or a run is an item. The call fails only if it is interrupted.
pub fn run(
    choice: &Choice,
    settings: &SuiteOptions,
    runner: &Runner,
) -> Result<(Suite, Vec<Page>)> {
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
    let ensembles = |wanted: fn(&Freshness) -> bool| -> Vec<_> {
        let of = |(experiment, freshness)| match settings.refresh
            && wanted(freshness)
            && needs_baseline(experiment)
        {
            true => ensemble(experiment),
            false => Vec::new(),
        };
        experiments.iter().zip(&freshness).map(of).collect()
    };

    // What a mode runs depends on whether there is a baseline, so the first ones come first.
    let firsts = run_together(runner, &ensembles(|found| matches!(found, Freshness::Missing)))?;
    let mut queued = any_queued(&firsts);
    let refreshed = |((experiment, before), runs): ((&Experiment, _), Result<Vec<Run>>)| match runs
    {
        Ok(runs) => (!runs.is_empty()).then(|| {
            // Or a job that lost its baseline would judge tonight's code by tonight's code.
            let folder = settings.history.as_deref();
            let lost = folder.and_then(|folder| history::last_baseline(folder, &experiment.name));
            items::refresh(experiment, before, &runs, lost.as_deref(), runner)
        }),
        Err(error) => Some(Item::error(REFRESH, &error)),
    };
    let firsts: Vec<_> = experiments.iter().zip(&freshness).zip(firsts).map(refreshed).collect();

    let stale = ensembles(|found| matches!(found, Freshness::Stale(_) | Freshness::Unknown(_)));
    let plans = experiments
        .iter()
        .zip(stale)
        .map(|(experiment, ensemble)| ExperimentPlan::new(experiment, ensemble, settings, runner));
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
    let timers = past.as_ref().map(|past| timers::Judge {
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
    let any = |status| {
        sections.iter().flat_map(|section| &section.items).any(|item| item.status == status)
    };
    let worst =
        [Status::Error, Status::Failed, Status::Pending].into_iter().find(|&status| any(status));
    let suite = Suite {
        probe: env!("CARGO_PKG_VERSION"),
        status: worst.unwrap_or(Status::Passed),
        started,
        seconds: clock.elapsed().as_secs_f64(),
        revision: settings.revision.clone(),
        queued,
        experiments: sections,
    };
    Ok((suite, pages))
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
            .then(|| anyhow!("every build and mode was skipped, and running nothing is no pass")),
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

/// Whether there is more to the experiment than identity modes on a model that it cannot perturb.
fn needs_baseline(experiment: &Experiment) -> bool {
    let definition = &experiment.definition;
    let is_perturbed = || {
        let member = Resolver::new(experiment).resolve(
            &Variant::member(1),
            "run",
            &experiment.ensemble_folder(),
        );
        member.ok().is_none_or(|recipe| recipe.seeded || !recipe.fields.is_empty())
    };
    definition.modes.is_empty()
        || !definition.builds.is_empty()
        || crate::store::baseline::is_baseline(&experiment.baseline_folder())
        || experiment.shared_baseline().is_some()
        || is_perturbed()
}

/// What is run for one experiment.
struct ExperimentPlan<'a> {
    experiment: &'a Experiment,
    ensemble: Vec<Request<'a>>,
    /// `None` is `[model]`, which is checked if the experiment declares no build.
    builds: Vec<Option<&'a str>>,
    modes: Vec<identity::ModePlan<'a>>,
    /// No build was chosen.
    all: bool,
    rerun: bool,
}

impl<'a> ExperimentPlan<'a> {
    fn new(
        experiment: &'a Experiment,
        ensemble: Vec<Request<'a>>,
        settings: &SuiteOptions,
        runner: &Runner,
    ) -> Self {
        let all = settings.builds.is_empty();
        let declared = experiment
            .definition
            .builds
            .keys()
            .filter(|build| all || settings.builds.contains(build))
            .filter(|build| experiment.precision_of(Some(build)) == experiment.precision());
        // At single precision there are only the builds that declare it.
        let has_model = all && experiment.precision() == experiment.precision_of(None);
        let mut builds: Vec<_> = declared.map(|build| Some(build.as_str())).collect();
        let modes = |build: Option<&str>| {
            let mut modes = experiment.modes();
            modes.retain(|mode| {
                let needs_build = mode.comparison == Comparison::Timing
                    && mode.settings.seconds.is_none()
                    && mode.settings.build.is_none();
                mode.applies_to(build)
                    && !(needs_build && build.is_none() && !experiment.definition.builds.is_empty())
            });
            let modes = modes.into_iter().map(|mode| (mode, build.map(str::to_owned)));
            identity::ModePlan::new(experiment, modes, &runner.options)
        };
        let modes = has_model.then_some(None).iter().chain(&builds).copied().map(modes).collect();
        if has_model && builds.is_empty() && needs_baseline(experiment) {
            builds.push(None);
        }
        Self { experiment, ensemble, builds, modes, all, rerun: settings.rerun }
    }

    fn requests(&self) -> Vec<Request<'a>> {
        let builds = self.builds.iter().map(|&build| Request::build(self.experiment, build));
        let modes = self.modes.iter().flat_map(|plan| plan.requests.clone());
        self.ensemble.iter().cloned().chain(builds).chain(modes).collect()
    }

    /// `runs` answer [`Self::requests`]. `first` tells of a first baseline that was just derived.
    fn judge(
        &self,
        runs: &[Run],
        first: Option<Item>,
        before: Freshness,
        pages: &mut Vec<Page>,
        timers: Option<&timers::Judge>,
        runner: &Runner,
    ) -> Section {
        let experiment = self.experiment;
        let (ensemble, runs) = runs.split_at(self.ensemble.len());
        let (builds, mut runs) = runs.split_at(self.builds.len());
        let mut items = Vec::from_iter(first);
        let held_back = ensemble.iter().all(|run| matches!(run.state, State::Missing { .. }));
        items.extend(
            (!held_back).then(|| items::refresh(experiment, &before, ensemble, None, runner)),
        );
        let was_refreshed = items.iter().any(|item| item.status == Status::Passed);
        let was_proposed = items.iter().any(|item| item.evidence.is_some());
        let now = if was_refreshed { Freshness::Fresh } else { before };
        let mut notes = Vec::from_iter(now.note().filter(|_| !was_proposed));
        notes.extend(proposal::note(experiment).filter(|_| !matches!(now, Freshness::Missing)));
        if matches!(now, Freshness::Fresh) {
            let folder = experiment.ensemble_folder();
            let recipe = Resolver::new(experiment).resolve(&Variant::default(), "run", &folder);
            notes.extend(recipe.ok().and_then(|recipe| recipe.unseen_model()).map(str::to_owned));
        }
        let checker = Checker::new(experiment, &notes, self.rerun.then_some(runner));
        let checks = self.builds.iter().zip(builds);
        let mut checks: Vec<_> =
            checks.map(|(&build, run)| checker.check(build, run, pages)).collect();
        let timed = checks.iter().zip(builds);
        let timed: Vec<_> =
            timed.filter_map(|(check, run)| timers?.item(experiment, check, run)).collect();
        checks.sort_by_key(Item::is_like_flip);
        items.extend(checks.into_iter().chain(timed));
        // The check of a build that did not run has said why, and its modes would only repeat that.
        let is_told = |result: &ModeResult| {
            let own = self.builds.iter().position(|build| *build == result.build.as_deref());
            let state =
                own.filter(|_| self.all && result.build.is_some()).map(|own| &builds[own].state);
            let only_there = |mode: &Mode| {
                mode.name == result.mode && mode.builds().eq([result.build.as_deref()])
            };
            state.is_some_and(|state| state.is_failure() || matches!(state, State::Skipped { .. }))
                && !experiment.modes().iter().any(only_there)
        };
        for plan in &self.modes {
            let own;
            (own, runs) = runs.split_at(plan.requests.len());
            let results = plan.judge(own, runner).modes.into_iter();
            items.extend(results.filter(|result| !is_told(result)).map(items::mode));
        }
        if self.builds.is_empty() && self.modes.is_empty() {
            items.push(Item::new(SETUP, Status::Skipped, "it has none of the chosen builds"));
        }
        let stale = match now {
            Freshness::Stale(parts) => parts.into_iter().map(str::to_owned).collect(),
            _ => Vec::new(),
        };
        Section {
            name: experiment.name.clone(),
            description: experiment.definition.description.clone(),
            stale,
            notes,
            items,
        }
    }
}
