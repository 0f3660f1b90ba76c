//! Which runs each mode needs.

use std::cell::OnceCell;

use anyhow::{Result, ensure};

use super::cannot_judge;
use crate::experiment::{Comparison, Executor, Experiment, Mode, Resolver, Variant};
use crate::outcome::Status;
use crate::outcome::identity::Finding;
use crate::stats::Table;
use crate::store;
use crate::workflow::runs::{Options, Request};

/// Some modes, and the runs that they need.
pub struct ModePlan<'a> {
    pub(super) experiment: &'a Experiment,
    /// What has to be run. A base run stands here once for each mode, and is run once.
    pub requests: Vec<Request<'a>>,
    pub(super) items: Vec<Item>,
    /// The baseline's, if there is one.
    pub(super) reference: OnceCell<Option<Result<Table>>>,
    pub(super) twins: OnceCell<super::Twins>,
}

pub(super) struct Item {
    pub(super) mode: Mode,
    pub(super) build: Option<String>,
    /// Its runs, or else what was decided without any.
    pub(super) runs: Result<Pair, Finding>,
}

/// Places among the requests.
#[derive(Clone)]
pub(super) struct Pair {
    /// What it is held against, if that is a run.
    pub(super) against: Option<usize>,
    pub(super) judged: usize,
    /// The refinements of a convergence mode.
    pub(super) finer: Vec<usize>,
}

impl<'a> ModePlan<'a> {
    /// Each mode comes with the build to run it on.
    pub fn new(
        experiment: &'a Experiment,
        modes: impl Iterator<Item = (Mode, Option<String>)>,
        options: &Options,
    ) -> Self {
        let mut plan = Self {
            experiment,
            requests: Vec::new(),
            items: Vec::new(),
            reference: OnceCell::new(),
            twins: OnceCell::new(),
        };
        let mut changes = Changes {
            experiment,
            resolver: Resolver::new(experiment),
            executor: options.executor_of(experiment),
        };
        for (mode, build) in modes {
            let runs = match plan.request(&mode, build.as_deref(), &mut changes) {
                Ok(runs) => runs,
                Err(error) => Err(cannot_judge(&error)),
            };
            plan.items.push(Item { mode, build, runs });
        }
        plan
    }

    fn request(
        &mut self,
        mode: &Mode,
        build: Option<&str>,
        changes: &mut Changes,
    ) -> Result<Result<Pair, Finding>> {
        let experiment = self.experiment;
        let (base, own) =
            (Request::build(experiment, build), Request::mode(experiment, build, mode));
        if let Some(reason) = own.variant.skip(experiment)? {
            return Ok(Err(Finding::new(Status::Skipped, reason)));
        }
        let (name, settings) = (&mode.name, &mode.settings);
        if let Some(build) = build.filter(|_| settings.build.is_none()) {
            ensure!(
                mode.comparison == Comparison::Reference
                    || !mode
                        .refinements()
                        .chain([mode.clone()])
                        .any(|own| changes.erases(&own, build)),
                "[modes.{name}] runs the same program for every build, so it would not test \
                 {build}. Name the mode's build in its `build` key, or use a variable of the \
                 builds, such as {{exe}}, in the program's path"
            );
        }
        let takes_files = !settings.from_base.is_empty();
        let changed = takes_files || changes.between(&base.variant, &own.variant);
        // Even where the model cannot tell the two apart, the mode may hold the run to more.
        let apart = changed
            || settings.failed.is_some()
            || settings.timeout.is_some()
            || !settings.needs.is_empty();
        let (subject, reference) = match apart {
            true => (own.clone(), Request::mode(experiment, None, mode)),
            false => (base.clone(), Request::build(experiment, None)),
        };
        let has_baseline = store::baseline::is_baseline(&experiment.baseline_folder());
        let no_baseline = || {
            Ok(Err(Finding::new(
                Status::Pending,
                "there is no baseline yet; run probe ensemble and probe tolerance",
            )))
        };
        let (against, judged) = match mode.comparison {
            Comparison::Repeat => (Some(base), own),
            Comparison::Status if name == "base" => (takes_files.then_some(base), subject),
            Comparison::Status
            | Comparison::Exact
            | Comparison::AfterRestart
            | Comparison::CommonTimes => {
                ensure!(
                    changed,
                    "[modes.{name}] gives the model the same settings as the base run, so it \
                     would test nothing. Change its values, or limit it to other builds with \
                     `build`. To test a plain repeat, set compare = \"repeat\""
                );
                ((mode.comparison != Comparison::Status || takes_files).then_some(base), own)
            }
            Comparison::Reference if changed => {
                ensure!(
                    changes.between(&reference.variant, &base.variant),
                    "[modes.{name}] describes the build under test itself; give it the older build"
                );
                (Some(reference), base)
            }
            Comparison::Reference if has_baseline => (None, subject),
            Comparison::Reference if changes.between(&reference.variant, &subject.variant) => {
                (Some(reference), subject)
            }
            Comparison::Tolerance if has_baseline => (takes_files.then_some(base), subject),
            Comparison::Reference | Comparison::Tolerance => return no_baseline(),
            Comparison::Convergence => (takes_files.then_some(base), subject),
            Comparison::Timing => {
                ensure!(
                    settings.seconds.is_some()
                        || changes.between(&reference.variant, &subject.variant),
                    "it would time the reference against itself; name a build with --build, or give the \
                     reference's time as `seconds` in [modes.{name}]"
                );
                let alone = |request| Request { alone: true, ..request };
                (settings.seconds.is_none().then(|| alone(reference)), alone(subject))
            }
        };
        let finer = mode.refinements().map(|finer| Request::mode(experiment, build, &finer));
        let finer: Vec<_> = finer.collect();
        for ((coarse, fine), number) in [&judged].into_iter().chain(&finer).zip(&finer).zip(1..) {
            ensure!(
                changes.between(&coarse.variant, &fine.variant),
                "refinement {number} of [modes.{name}] is the same run as the one before it; give it a finer step or grid"
            );
        }
        let mut place = |request| {
            self.requests.push(request);
            self.requests.len() - 1
        };
        let (against, judged) = (against.map(&mut place), place(judged));
        Ok(Ok(Pair { against, judged, finer: finer.into_iter().map(place).collect() }))
    }
}

/// Tells whether two variants would make the same run.
struct Changes<'a> {
    experiment: &'a Experiment,
    resolver: Resolver<'a>,
    executor: Executor,
}

impl Changes<'_> {
    /// Whether `build` has a program in place of one of the reference's, and `mode` replaces both alike.
    fn erases(&mut self, mode: &Mode, build: &str) -> bool {
        let folder = self.experiment.ensemble_folder().join("run");
        let mut programs = |build, mode: Option<&Mode>| {
            let variant = Variant { mode: mode.cloned(), ..Variant::build(build) };
            let recipe = self.resolver.resolve(&variant, "run", &folder);
            recipe.map(|recipe| recipe.own_programs()).unwrap_or_default()
        };
        let [trusted, tested] = [None, Some(build)].map(|build| programs(build, None));
        let [on_trusted, on_tested] = [None, Some(build)].map(|build| programs(build, Some(mode)));
        let replaced = &trusted - &tested;
        !replaced.is_empty()
            && replaced.is_disjoint(&on_trusted)
            && !(&tested - &trusted).is_subset(&on_tested)
            && (&on_tested - &on_trusted).is_subset(&tested)
    }

    /// A variant that cannot be resolved counts as another, and the runner will say what is wrong.
    fn between(&mut self, a: &Variant, b: &Variant) -> bool {
        let folder = self.experiment.ensemble_folder().join("run");
        let mut differ = || {
            let (a, b) = (
                self.resolver.resolve(a, "run", &folder)?,
                self.resolver.resolve(b, "run", &folder)?,
            );
            let mut resources = b.resources.clone();
            resources.time = a.resources.time;
            anyhow::Ok(
                a.differs_from(&b)?
                    || (self.executor == Executor::Slurm && a.resources != resources),
            )
        };
        differ().unwrap_or(true)
    }
}
