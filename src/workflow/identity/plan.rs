//! Which runs each mode needs.

use std::cell::OnceCell;

use anyhow::{Result, ensure};

use crate::experiment::{Comparison, Executor, Experiment, Mode, Resolver, Variant};
use crate::outcome::Status;
use crate::outcome::identity::Finding;
use crate::stats::Table;
use crate::workflow::judge;
use crate::workflow::runs::{Request, RunOptions};

/// Some modes, and the runs that they need.
pub struct ModePlan<'a> {
    pub(super) experiment: &'a Experiment,
    /// What has to be run. A base run stands here once for each mode, and is run once.
    pub requests: Vec<Request<'a>>,
    pub(super) items: Vec<PlannedMode>,
    /// The baseline's, if there is one.
    pub(super) reference: OnceCell<Option<Result<Table>>>,
    pub(super) twins: OnceCell<super::Twins>,
}

pub(super) struct PlannedMode {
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
        options: &RunOptions,
    ) -> Self {
        let (resolver, executor) = (Resolver::new(experiment), options.executor_of(experiment));
        let mut planner = Planner { experiment, resolver, executor, requests: Vec::new() };
        let items = Vec::from_iter(modes.map(|(mode, build)| {
            let runs = match planner.request(&mode, build.as_deref()) {
                Ok(runs) => runs,
                Err(error) => Err(Finding::error(&error)),
            };
            PlannedMode { runs, mode, build }
        }));
        let (requests, reference, twins) = (planner.requests, OnceCell::new(), OnceCell::new());
        Self { experiment, requests, items, reference, twins }
    }
}

/// Chooses the runs of one mode after another.
struct Planner<'a> {
    experiment: &'a Experiment,
    resolver: Resolver<'a>,
    executor: Executor,
    requests: Vec<Request<'a>>,
}

impl<'a> Planner<'a> {
    fn request(&mut self, mode: &Mode, build: Option<&str>) -> Result<Result<Pair, Finding>> {
        let (experiment, name) = (self.experiment, &mode.name);
        if let Some(reason) = Request::mode(experiment, build, mode).variant.skip(experiment)? {
            return Ok(Err(Finding::new(Status::Skipped, reason)));
        }
        if let Some(build) = build.filter(|_| mode.settings.build.is_none()) {
            let mut all = mode.refinements().chain([mode.clone()]);
            ensure!(
                mode.comparison == Comparison::Reference
                    || !all.any(|own| self.erases(&own, build)),
                "[modes.{name}] runs the same program for every build, so it would not test \
                 {build}. Name the mode's build in its `build` key, or use a variable of the \
                 builds, such as {{exe}}, in the program's path"
            );
        }
        let Some((against, judged)) = self.sides(mode, build)? else {
            let advice = "there is no baseline yet; run probe ensemble and probe tolerance";
            return Ok(Err(Finding::new(Status::Pending, advice)));
        };
        let finer =
            Vec::from_iter(mode.refinements().map(|own| Request::mode(experiment, build, &own)));
        for ((coarse, fine), number) in [&judged].into_iter().chain(&finer).zip(&finer).zip(1..) {
            ensure!(
                self.differ(coarse, fine),
                "refinement {number} of [modes.{name}] is the same run as the one before it; give it a finer step or grid"
            );
        }
        let (against, judged) = (against.map(|own| self.add(own)), self.add(judged));
        Ok(Ok(Pair {
            against,
            judged,
            finer: finer.into_iter().map(|own| self.add(own)).collect(),
        }))
    }

    fn add(&mut self, request: Request<'a>) -> usize {
        self.requests.push(request);
        self.requests.len() - 1
    }

    /// The run that a mode is held against, if any, and the one that is judged. `None` if the mode
    /// needs a baseline, and there is none.
    fn sides(
        &mut self,
        mode: &Mode,
        build: Option<&str>,
    ) -> Result<Option<(Option<Request<'a>>, Request<'a>)>> {
        let (experiment, name, settings) = (self.experiment, &mode.name, &mode.settings);
        let (base, own) =
            (Request::build(experiment, build), Request::mode(experiment, build, mode));
        let takes_files = !settings.from_base.is_empty();
        let changed = takes_files || self.differ(&base, &own);
        // Even where the model cannot tell the two apart, the mode may hold the run to more.
        let apart = changed
            || settings.failed.is_some()
            || settings.timeout.is_some()
            || !settings.needs.is_empty();
        let (subject, reference) = match apart {
            true => (own.clone(), Request::mode(experiment, None, mode)),
            false => (base.clone(), Request::build(experiment, None)),
        };
        let has_baseline = judge::has_baseline(experiment);
        Ok(Some(match mode.comparison {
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
                    self.differ(&reference, &base),
                    "[modes.{name}] describes the build under test itself; give it the older build"
                );
                (Some(reference), base)
            }
            Comparison::Reference if has_baseline => (None, subject),
            Comparison::Reference if self.differ(&reference, &subject) => {
                (Some(reference), subject)
            }
            Comparison::Tolerance if has_baseline => (takes_files.then_some(base), subject),
            Comparison::Reference | Comparison::Tolerance => return Ok(None),
            Comparison::Convergence => (takes_files.then_some(base), subject),
            Comparison::Timing => {
                ensure!(
                    settings.seconds.is_some() || self.differ(&reference, &subject),
                    "it would time the reference against itself; name a build with --build, or give the \
                     reference's time as `seconds` in [modes.{name}]"
                );
                let alone = |request| Request { alone: true, ..request };
                (settings.seconds.is_none().then(|| alone(reference)), alone(subject))
            }
        }))
    }

    /// Whether `build` has a program in place of one of the reference's, and `mode` replaces both alike.
    fn erases(&mut self, mode: &Mode, build: &str) -> bool {
        let mut programs = |build, mode: Option<&Mode>| {
            let variant = Variant { mode: mode.cloned(), ..Variant::build(build) };
            self.resolver.preview(&variant).map(|recipe| recipe.own_programs()).unwrap_or_default()
        };
        let [trusted, tested] = [None, Some(build)].map(|build| programs(build, None));
        let [on_trusted, on_tested] = [None, Some(build)].map(|build| programs(build, Some(mode)));
        let replaced = &trusted - &tested;
        !replaced.is_empty()
            && replaced.is_disjoint(&on_trusted)
            && !(&tested - &trusted).is_subset(&on_tested)
            && (&on_tested - &on_trusted).is_subset(&tested)
    }

    /// Whether two requests would make other runs. One that cannot be resolved counts as another, and
    /// the runner will say what is wrong.
    fn differ(&mut self, a: &Request, b: &Request) -> bool {
        let [Ok(a), Ok(mut b)] = [a, b].map(|own| self.resolver.preview(&own.variant)) else {
            return true;
        };
        b.resources.time = a.resources.time;
        a.differs_from(&b).unwrap_or(true)
            || (self.executor == Executor::Slurm && a.resources != b.resources)
    }
}
