//! Bit identity: modes as variants of one base run.
//!
//! A [`Plan`] turns modes into requests for the runner, and its runs into an [`Identity`]. The two
//! steps stand apart so that a suite can run the requests of many plans side by side.

mod bits;
mod complete;
mod interval;
mod restart;
mod timing;

use std::cell::OnceCell;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::judge;
use super::runs::{Options, Request, Run, Runner, State, ensure_streams, shown};
use crate::experiment::{Comparison, Executor, Experiment, Mode, Resolver, Variant, quote};
use crate::report::Status;
use crate::report::identity::{Difference, Finding, Identity, ModeResult};
use crate::report::verdict::remarks;
use crate::stats::Table;
use crate::store;

/// Runs and judges `modes` on `build`, or else on the first build that each mode names.
pub fn run(
    experiment: &Experiment,
    build: Option<&str>,
    modes: &[Mode],
    runner: &Runner,
) -> Result<Identity> {
    let own = |mode: &Mode| build.or(mode.builds().next().flatten()).map(str::to_owned);
    let modes = modes.iter().map(|mode| (mode.clone(), own(mode)));
    let plan = Plan::new(experiment, modes, &runner.options);
    Ok(plan.judge(&runner.run(&plan.requests)?))
}

/// The declared modes that apply to `build`, or with `None` all of them.
pub fn declared_modes(experiment: &Experiment, build: Option<&str>) -> Vec<Mode> {
    let mut modes = experiment.modes();
    modes.retain(|mode| build.is_none() || mode.applies_to(build));
    modes
}

pub struct Plan<'a> {
    experiment: &'a Experiment,
    /// What has to be run. A base run stands here once for each mode, and is run once.
    pub requests: Vec<Request<'a>>,
    items: Vec<Item>,
    /// The baseline's, if there is one.
    reference: OnceCell<Option<Result<Table>>>,
}

struct Item {
    mode: Mode,
    build: Option<String>,
    /// Its runs, or else what was decided without any.
    runs: Result<Pair, Finding>,
}

/// Places among the requests.
#[derive(Clone, Copy)]
struct Pair {
    /// What it is held against, if that is a run.
    against: Option<usize>,
    judged: usize,
}

impl<'a> Plan<'a> {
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
        };
        let mut changes = Changes {
            experiment,
            resolver: Resolver::new(experiment),
            executor: options.executor_of(experiment),
        };
        for (mode, build) in modes {
            let runs = plan
                .request(&mode, build.as_deref(), &mut changes)
                .unwrap_or_else(|error| Err(cannot_judge(&error)));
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
                    "[modes.{name}] changes nothing that the model sees, so it would prove nothing; give it \
                     other values than the base run's, name the builds that it is for in `build`, or say \
                     compare = \"repeat\" if that is the point"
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
        let mut place = |request| {
            self.requests.push(request);
            self.requests.len() - 1
        };
        Ok(Ok(Pair { against: against.map(&mut place), judged: place(judged) }))
    }

    /// `runs` answer [`Self::requests`], in order.
    pub fn judge(&self, runs: &[Run]) -> Identity {
        let modes = self.items.iter().map(|item| {
            let pair = item
                .runs
                .as_ref()
                .map(|pair| (pair.against.map(|place| &runs[place]), &runs[pair.judged]));
            let finding = match pair {
                Ok((against, judged)) => {
                    let mut finding = self
                        .finding(item, against, judged)
                        .unwrap_or_else(|error| cannot_judge(&error));
                    for note in against.iter().flat_map(|run| &run.notes).chain(&judged.notes) {
                        if !finding.notes.contains(note) {
                            finding.notes.push(note.clone());
                        }
                    }
                    finding
                }
                Err(finding) => finding.clone(),
            };
            ModeResult {
                mode: item.mode.name.clone(),
                build: item.build.clone(),
                comparison: item.mode.comparison,
                finding,
                seconds: pair.ok().and_then(|(_, judged)| Some(judged.done().ok()?.seconds)),
            }
        });
        Identity { experiment: self.experiment.name.clone(), modes: modes.collect() }
    }

    fn finding(
        &self,
        item @ Item { mode, build, .. }: &Item,
        against: Option<&Run>,
        judged: &Run,
    ) -> Result<Finding> {
        let against_reference =
            matches!(mode.comparison, Comparison::Reference | Comparison::Timing);
        let role = if against_reference { "the reference" } else { "the base run" };
        if let Some(mut finding) = against.and_then(|run| unfinished(run, role)) {
            // A reference that crashes says nothing about the build under test.
            if against_reference && finding.status == Status::Failed {
                finding.status = Status::Error;
            }
            return Ok(finding);
        }
        if let Some(finding) = unfinished(judged, "the run") {
            return Ok(finding);
        }
        if let Some(finding) = self.incomplete(item, against, judged)? {
            return Ok(finding);
        }
        let done = judged.done()?;
        let read = |path: &Path| store::table::read(path);
        let mut finding = match (mode.comparison, against) {
            (Comparison::Status, _) => {
                return Ok(match ensure_streams(&read(&done.table)?) {
                    Ok(()) => Finding::new(Status::Passed, "the run ended well"),
                    Err(error) => Finding::new(Status::Failed, error.to_string()),
                });
            }
            (Comparison::Timing, _) => return timing::compare(&mode.settings, against, judged),
            (Comparison::Tolerance, _) => {
                return self.within_tolerance(build.as_deref(), judged);
            }
            (_, None) => {
                let reference = judge::baseline_of(self.experiment)?.reference;
                bits::compare(
                    &reference,
                    &read(&done.table)?,
                    "the baseline's reference",
                    &bits::Kept::new(),
                )?
            }
            (comparison, Some(base)) => {
                let base = match mode.settings.from_base.is_empty() {
                    true => read(&base.done()?.table)?,
                    false => read(&judged.base_table())?,
                };
                ensure_streams(&base).context(role)?;
                let own = read(&done.table)?;
                match comparison {
                    Comparison::AfterRestart => restart::compare(base, own, &mode.settings)?,
                    Comparison::CommonTimes => interval::compare(base, own)?,
                    _ => bits::compare(&base, &own, role, &bits::Kept::new())?,
                }
            }
        };
        let whole = !matches!(mode.comparison, Comparison::AfterRestart | Comparison::CommonTimes);
        if finding.status == Status::Failed && whole {
            let word = |folder: &Path| quote(&shown(folder).to_string_lossy());
            let against = against.map_or_else(|| self.experiment.baseline_folder(), Run::output);
            finding.next =
                Some(format!("probe diff {} {}", word(&against), word(&judged.output())));
        }
        Ok(finding)
    }

    /// The failure of a mode whose base run, or whose timed run, has stopped early.
    fn incomplete(
        &self,
        Item { mode, .. }: &Item,
        against: Option<&Run>,
        judged: &Run,
    ) -> Result<Option<Finding>> {
        let held = match (mode.comparison, against) {
            // These compare every step anyway.
            (Comparison::Reference | Comparison::Tolerance, _) => return Ok(None),
            (Comparison::Timing, Some(reference)) => {
                let whole = store::table::read(&reference.done()?.table)?;
                return complete::shortfall(&whole, "the reference", judged);
            }
            (_, Some(base)) => base,
            (_, None) if complete::keeps_length(&mode.settings) => judged,
            (_, None) => return Ok(None),
        };
        let reference = self.reference.get_or_init(|| {
            let folder = self.experiment.baseline_folder();
            let read = || store::baseline::read(&folder).map(|baseline| baseline.reference);
            store::baseline::is_baseline(&folder).then(read)
        });
        match reference {
            Some(Ok(whole)) => complete::shortfall(whole, "the baseline's reference", held),
            Some(Err(error)) => bail!("cannot tell whether the run is complete: {error:#}"),
            None => Ok(None),
        }
    }

    fn within_tolerance(&self, build: Option<&str>, run: &Run) -> Result<Finding> {
        let baseline = judge::baseline_of(self.experiment)?;
        let acceptance = self.experiment.definition.check.for_build(build);
        let verdict = judge::run(&baseline, &run.name, run, &acceptance)?.verdict;
        let failures = verdict.failures().filter_map(|found| {
            let (stream, variable, step) =
                (found.stream.clone(), found.variable.clone(), found.first?.step);
            let (time, detail) =
                (found.steps[step].time, format!("leaves its limit at step {step}"));
            Some(Difference { stream, variable, step: Some(step), time, detail })
        });
        let differences = verdict.mismatches.iter().cloned().map(Difference::from).chain(failures);
        let mut finding = match verdict.passed {
            true => {
                Finding::new(Status::Passed, format!("within {} times the spread", verdict.factor))
            }
            false => Finding::failed(differences.collect()),
        };
        finding
            .notes
            .extend(remarks(&verdict).iter().map(|(kind, text)| format!("{kind}: {text}")));
        finding.notes.extend(judge::notes(self.experiment, &baseline));
        Ok(finding)
    }
}

/// Tells whether two variants would make the same run.
struct Changes<'a> {
    experiment: &'a Experiment,
    resolver: Resolver<'a>,
    executor: Executor,
}

impl Changes<'_> {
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

fn cannot_judge(error: &anyhow::Error) -> Finding {
    Finding::new(Status::Error, format!("{error:#}"))
}

/// The finding for a mode that lacks this run.
fn unfinished(run: &Run, role: &str) -> Option<Finding> {
    Some(match &run.state {
        State::Done(_) => return None,
        State::Crashed(crash) => Finding::new(Status::Failed, format!("{role} {crash}")),
        State::Error { message } => Finding::new(Status::Error, message),
        State::Skipped { reason } => Finding::new(Status::Skipped, reason),
        State::Queued { job } => Finding::new(
            Status::Pending,
            format!("{role} is Slurm's job {job}; call again to collect it"),
        ),
        State::Missing { .. } => Finding::new(Status::Pending, format!("{role} has not been made")),
    })
}
