//! What a suite runs for one experiment, and the section of the report that the runs give.

use std::path::PathBuf;

use super::items::{self, BuildJudge};
use super::reports::CheckPage;
use super::timers;
use crate::experiment::{Comparison, Experiment, Mode, Resolver, Variant};
use crate::outcome::Status;
use crate::outcome::identity::ModeResult;
use crate::outcome::suite::{Item, Section};
use crate::workflow::freshness::Freshness;
use crate::workflow::runs::{Request, Run, Runner, State};
use crate::workflow::{identity, judge, proposal};

pub(super) const SETUP: &str = "setup";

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

/// Whether there is more to the experiment than identity modes on a model that it cannot perturb.
pub(super) fn needs_baseline(experiment: &Experiment) -> bool {
    let definition = &experiment.definition;
    let member = || Resolver::new(experiment).preview(&Variant::member(1)).ok();
    definition.modes.is_empty()
        || !definition.builds.is_empty()
        || judge::has_baseline(experiment)
        || experiment.shared_baseline().is_some()
        || member().is_none_or(|recipe| recipe.is_perturbed())
}

/// What is run for one experiment.
pub(super) struct ExperimentPlan<'a> {
    pub experiment: &'a Experiment,
    ensemble: Vec<Request<'a>>,
    /// `None` is `[model]`, which is checked if there is no build, or if it runs on a platform
    /// that shares a baseline.
    builds: Vec<Option<&'a str>>,
    modes: Vec<identity::ModePlan<'a>>,
    /// No build was chosen.
    all: bool,
    rerun: bool,
}

impl<'a> ExperimentPlan<'a> {
    pub fn new(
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
        let tested = has_model.then_some(None).into_iter().chain(builds.iter().copied());
        let modes: Vec<_> = tested.map(|build| modes_of(experiment, build, runner)).collect();
        // With another platform's baseline, `[model]` is not trusted. Its modes alone prove nothing.
        let runs_untrusted =
            has_model && experiment.shared_baseline().is_some() && !modes[0].requests.is_empty();
        if runs_untrusted || has_model && builds.is_empty() && needs_baseline(experiment) {
            builds.push(None);
        }
        Self { experiment, ensemble, builds, modes, all, rerun: settings.rerun }
    }

    pub fn requests(&self) -> Vec<Request<'a>> {
        let builds = self.builds.iter().map(|&build| Request::build(self.experiment, build));
        let modes = self.modes.iter().flat_map(|plan| plan.requests.clone());
        self.ensemble.iter().cloned().chain(builds).chain(modes).collect()
    }

    /// `runs` answer [`Self::requests`]. `first` tells of a first baseline that was just derived.
    pub fn judge(
        &self,
        runs: &[Run],
        first: Option<Item>,
        before: Freshness,
        pages: &mut Vec<CheckPage>,
        timers: Option<&timers::TimerJudge>,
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
            let recipe = Resolver::new(experiment).preview(&Variant::default());
            notes.extend(recipe.ok().and_then(|recipe| recipe.unseen_model()).map(str::to_owned));
        }
        let checker = BuildJudge::new(experiment, &notes, self.rerun.then_some(runner));
        let checks = self.builds.iter().zip(builds);
        let mut checks: Vec<_> =
            checks.map(|(&build, run)| checker.check(build, run, pages)).collect();
        let timed = checks.iter().zip(builds);
        let timed: Vec<_> =
            timed.filter_map(|(check, run)| timers?.item(experiment, check, run)).collect();
        checks.sort_by_key(Item::is_like_flip);
        items.extend(checks.into_iter().chain(timed));
        for plan in &self.modes {
            let own;
            (own, runs) = runs.split_at(plan.requests.len());
            let results = plan.judge(own, runner).modes.into_iter();
            items.extend(results.filter(|result| !self.is_told(result, builds)).map(items::mode));
        }
        if self.builds.is_empty() && self.modes.is_empty() {
            items.push(Item::new(SETUP, Status::Skipped, "it has none of the chosen builds"));
        }
        let stale = if let Freshness::Stale(parts) = now { parts } else { Vec::new() };
        Section {
            name: experiment.name.clone(),
            description: experiment.definition.description.clone(),
            stale,
            notes,
            items,
        }
    }

    /// The check of a build that did not run has said why, and its modes would only repeat that.
    fn is_told(&self, result: &ModeResult, builds: &[Run]) -> bool {
        let own = self.builds.iter().position(|build| *build == result.build.as_deref());
        let state =
            own.filter(|_| self.all && result.build.is_some()).map(|own| &builds[own].state);
        let only_there =
            |mode: &Mode| mode.name == result.mode && mode.builds().eq([result.build.as_deref()]);
        state.is_some_and(|state| state.is_failure() || matches!(state, State::Skipped { .. }))
            && !self.experiment.modes().iter().any(only_there)
    }
}

/// The modes that are run on `build`, or else on `[model]`.
fn modes_of<'a>(
    experiment: &'a Experiment,
    build: Option<&str>,
    runner: &Runner,
) -> identity::ModePlan<'a> {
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
}
