//! Bit identity: modes as variants of one base run.
//!
//! A [`ModePlan`] turns modes into requests for the runner, and its runs into an [`Identity`]. The two
//! steps stand apart so that a suite can run the requests of many plans side by side.

mod bits;
mod complete;
mod convergence;
mod interval;
mod narrow;
mod order;
mod plan;
mod restart;
mod timing;
mod twins;
mod waive;

use anyhow::{Context, Result, bail};

use super::judge;
use super::runs::{Run, Runner, State, argument_of, ensure_streams};
use crate::experiment::{Comparison, Experiment, Mode};
use crate::outcome::Status;
use crate::outcome::identity::{Difference, Finding, Identity, ModeResult};
use crate::report::text::labelled;
use crate::report::verdict::{margin, remarks};
use crate::stats::Table;
use crate::store;
pub use plan::ModePlan;
use plan::{Pair, PlannedMode};
use twins::Twins;

/// Runs and judges `modes` on `build`, or else on the first build that each mode names.
pub fn run(
    experiment: &Experiment,
    build: Option<&str>,
    modes: &[Mode],
    runner: &Runner,
) -> Result<Identity> {
    let own = |mode: &Mode| build.or(mode.builds().next().flatten()).map(str::to_owned);
    let modes = modes.iter().map(|mode| (mode.clone(), own(mode)));
    let plan = ModePlan::new(experiment, modes, &runner.options);
    Ok(plan.judge(&runner.run(&plan.requests)?, runner))
}

/// The declared modes that apply to `build`, or with `None` all of them.
pub fn declared_modes(experiment: &Experiment, build: Option<&str>) -> Vec<Mode> {
    let mut modes = experiment.modes();
    modes.retain(|mode| build.is_none() || mode.applies_to(build));
    modes
}

impl ModePlan<'_> {
    /// `runs` answer [`Self::requests`], in order.
    pub fn judge(&self, runs: &[Run], runner: &Runner) -> Identity {
        let modes = self.items.iter().map(|item| {
            let (finding, seconds) = match &item.runs {
                Ok(places) => {
                    (self.noted_finding(item, places, runs, runner), runs[places.judged].seconds())
                }
                Err(finding) => (finding.clone(), None),
            };
            let (mode, build) = (item.mode.name.clone(), item.build.clone());
            ModeResult { mode, build, comparison: item.mode.comparison, finding, seconds }
        });
        Identity { experiment: self.experiment.name.clone(), modes: modes.collect() }
    }

    /// With the notes of the runs that were compared.
    fn noted_finding(
        &self,
        item: &PlannedMode,
        places: &Pair,
        runs: &[Run],
        runner: &Runner,
    ) -> Finding {
        let (against, judged) = (places.against.map(|place| &runs[place]), &runs[places.judged]);
        let finer = Vec::from_iter(places.finer.iter().map(|&place| &runs[place]));
        let finding = self.finding(item, against, judged, &finer, runner);
        let mut finding = finding.unwrap_or_else(|error| Finding::error(&error));
        for note in against.iter().flat_map(|run| &run.notes).chain(&judged.notes) {
            if !finding.notes.contains(note) {
                finding.notes.push(note.clone());
            }
        }
        finding
    }

    fn finding(
        &self,
        item @ PlannedMode { mode, build, .. }: &PlannedMode,
        against: Option<&Run>,
        judged: &Run,
        finer: &[&Run],
        runner: &Runner,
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

        let own = judged.table()?;
        if let Some(finding) = complete::blown_up(&own) {
            return Ok(finding);
        }
        let mut finding = match (mode.comparison, against) {
            (Comparison::Status, _) => {
                return Ok(match ensure_streams(&own) {
                    Ok(()) => Finding::new(Status::Passed, "the run ended well"),
                    Err(error) => Finding::new(Status::Failed, error.to_string()),
                });
            }
            (Comparison::Timing, _) => return timing::compare(&mode.settings, against, judged),
            (Comparison::Convergence, _) => return self.converges(mode, own, finer),
            (Comparison::Tolerance, _) => {
                return self.within_tolerance(build.as_deref(), judged);
            }
            _ => {
                let (base, role) = match against {
                    None => {
                        (judge::baseline_of(self.experiment)?.reference, "the baseline's reference")
                    }
                    Some(run) if mode.settings.from_base.is_empty() => (run.table()?, role),
                    Some(_) => (store::table::read(&judged.folder.base_table())?, role),
                };
                ensure_streams(&base).context(role)?;
                let measured = self.measured()?;
                let finding = compare(mode, [base.clone(), own.clone()], role, measured)?;
                let is_unsure = measured.is_none() && narrow::may_be_volatile(&finding, &base);
                match is_unsure.then(|| self.twins(runner)) {
                    Some(Twins::Measured(measured)) => {
                        compare(mode, [base, own], role, Some(measured))?
                    }
                    Some(Twins::Pending(pending)) => pending.clone(),
                    Some(Twins::Silent) | None => finding,
                }
            }
        };
        let whole = !matches!(mode.comparison, Comparison::AfterRestart | Comparison::CommonTimes);
        if finding.status == Status::Failed && whole {
            let against =
                against.map_or(self.experiment.baseline_folder(), |run| run.folder.output());
            let [a, b] = [&against, &judged.folder.output()].map(|own| argument_of(own));
            finding.next = Some(format!("probe diff {a} {b}"));
        }
        Ok(finding)
    }

    fn converges(&self, mode: &Mode, coarse: Table, finer: &[&Run]) -> Result<Finding> {
        let mut tables = vec![coarse];
        for (run, number) in finer.iter().zip(1..) {
            if let Some(finding) = unfinished(run, &format!("refinement {number}")) {
                return Ok(finding);
            }
            tables.push(run.table()?);
        }
        if let Some(finding) = tables.iter().find_map(complete::blown_up) {
            return Ok(finding);
        }
        convergence::compare(&mode.settings, tables, self.measured()?)
    }

    /// The failure of a mode whose base run, or whose timed run, has stopped early.
    fn incomplete(
        &self,
        PlannedMode { mode, .. }: &PlannedMode,
        against: Option<&Run>,
        judged: &Run,
    ) -> Result<Option<Finding>> {
        let held = match (mode.comparison, against) {
            // These compare every step anyway.
            (Comparison::Reference | Comparison::Tolerance, _) => return Ok(None),
            (Comparison::Timing, Some(reference)) => {
                return complete::shortfall(&reference.table()?, "the reference", judged);
            }
            (_, Some(base)) => base,
            (_, None) if mode.settings.shorter => return Ok(None),
            (_, None) => judged,
        };
        let Some(whole) = self.reference()? else { return Ok(None) };
        complete::shortfall(whole, "the baseline's reference", held)
    }

    /// The baseline's reference, if there is a baseline.
    fn reference(&self) -> Result<Option<&Table>> {
        let reference = self.reference.get_or_init(|| {
            let folder = self.experiment.baseline_folder();
            let read = || store::baseline::read(&folder).map(|baseline| baseline.reference);
            store::baseline::is_baseline(&folder).then(read)
        });
        match reference {
            Some(Err(error)) => bail!("cannot tell whether the run is complete: {error:#}"),
            found => Ok(found.as_ref().and_then(|found| found.as_ref().ok())),
        }
    }

    /// The same, if members have shown what is volatile in it.
    fn measured(&self) -> Result<Option<&Table>> {
        Ok(self.reference()?.filter(|own| own.inventory.is_settled()))
    }

    fn twins(&self, runner: &Runner) -> &Twins {
        self.twins.get_or_init(|| Twins::run(self.experiment, runner).unwrap_or(Twins::Silent))
    }

    fn within_tolerance(&self, build: Option<&str>, run: &Run) -> Result<Finding> {
        let experiment = self.experiment.for_build(build);
        let baseline = judge::baseline_of(&experiment)?;
        let acceptance = experiment.definition.check.for_build(build);
        let verdict = judge::run(&baseline, &run.name, run, &acceptance)?.verdict;
        let failures = verdict.failures().filter_map(|found| {
            let step = found.first?.step;
            let detail = format!("leaves its limit at step {step}");
            let own = Difference::new(&found.stream, &found.variable, detail);
            Some(Difference { step: Some(step), time: found.steps[step].time, ..own })
        });
        let differences = verdict.mismatches.iter().cloned().map(Difference::from).chain(failures);
        let closest = verdict.variables.first().map(|closest| format!("; {}", margin(closest)));
        let summary =
            format!("within {} times the spread{}", verdict.factor, closest.unwrap_or_default());
        let mut finding = match verdict.passed {
            true => Finding::new(Status::Passed, summary),
            false => Finding::failed(differences.collect()),
        };
        finding.notes.extend(remarks(&verdict).into_iter().map(labelled));
        finding.notes.extend(judge::notes(&experiment, &baseline));
        Ok(finding)
    }
}

/// `role` says what the first table is. `measured` knows what is volatile.
fn compare(
    mode: &Mode,
    [mut base, mut own]: [Table; 2],
    role: &str,
    measured: Option<&Table>,
) -> Result<Finding> {
    let changed = narrow::to_answer([&mut base, &mut own], measured)?;
    let mut notes = waive::apply(&mode.settings, [&mut base, &mut own])?;
    notes.extend(changed);
    if matches!(mode.comparison, Comparison::AfterRestart | Comparison::CommonTimes) {
        notes.extend(narrow::to_part_of_run([&mut base, &mut own]));
    }
    let mut finding = match mode.comparison {
        Comparison::AfterRestart => restart::compare(base, own, &mode.settings)?,
        Comparison::CommonTimes => interval::compare(base, own)?,
        _ => bits::compare(&base, &own, role, &bits::KeptSteps::new())?,
    };
    finding.notes.extend(notes);
    Ok(finding)
}

/// Whether two runs have the same bits in all that `measured` shows to be the answer.
pub(super) fn same_bits(
    [mut base, mut own]: [Table; 2],
    role: &str,
    measured: &Table,
) -> Result<Finding> {
    narrow::to_answer([&mut base, &mut own], Some(measured))?;
    bits::compare(&base, &own, role, &bits::KeptSteps::new())
}

/// The finding for a mode that lacks this run.
pub(super) fn unfinished(run: &Run, role: &str) -> Option<Finding> {
    Some(match &run.state {
        State::Done(_) => return None,
        State::Crashed(crash) => Finding::new(Status::Failed, format!("{role} {crash}")),
        State::Error { message } => Finding::new(Status::Error, message),
        State::Skipped { reason } => Finding::new(Status::Skipped, reason),
        State::Queued { job } => Finding::new(
            Status::Pending,
            format!("{role} is Slurm's job {job}; run probe again to collect it"),
        ),
        State::Missing { .. } => Finding::new(Status::Pending, format!("{role} has not been made")),
    })
}
