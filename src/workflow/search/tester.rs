//! From points to their answers: make each program, run them together, judge, and note the results.

use std::fs;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};

use super::Search;
use super::builder::{Builder, Made};
use super::criterion::Criterion;
use super::journal::{Journal, hash};
use super::point::{Answer, Point};
use crate::experiment::Executor;
use crate::formats::files;
use crate::outcome::search::{Outcome, Trial};
use crate::report::text::{counted, some_of};
use crate::runner::{interrupt, log};
use crate::store;
use crate::workflow::judge;
use crate::workflow::runs::{Request, Run, State, shown};

/// Each round waits in Slurm's queue. Three points halve the rounds, for half as many builds more.
const POINTS_ON_SLURM: usize = 3;

pub(super) struct Tester<'a> {
    pub search: &'a Search<'a>,
    builder: Builder<'a>,
    criterion: Criterion,
    journal: Journal,
    /// The bad end crashes, so a crash is what the search is after.
    crash_fails: bool,
    ends_verified: bool,
    pub width: usize,
}

/// The error of a search whose runs Slurm still has.
#[derive(Debug, thiserror::Error)]
#[error("the search waits for Slurm's job {}; run probe again to continue", .0.join(", "))]
struct Pending(Vec<String>);

impl<'a> Tester<'a> {
    /// Resumes the search of this `kind`, if its `subject` and all else are as they were.
    pub fn open(
        search: &'a Search,
        builder: Builder<'a>,
        kind: &str,
        subject: &str,
    ) -> Result<Self> {
        let Search { experiment, build, command, runner, .. } = search;
        let folder = experiment.ensemble_folder().join(kind).join(build.unwrap_or("reference"));
        let accepted = (!search.bits).then(|| judge::baseline_of(experiment)).transpose()?;
        let baseline = accepted.as_ref().map(store::baseline::identity);
        let files = experiment.fingerprint().ok().map(|all| (all.inputs, all.settings));
        let here = std::env::current_dir()?;
        let version = env!("CARGO_PKG_VERSION");
        let key = hash((version, subject, command, here, baseline, &experiment.definition, files));
        let journal = Journal::open(&folder, key)?;
        if !journal.notes.trials.is_empty() {
            let known = journal.notes.trials.len();
            let (known, place) = (counted(known, "answer"), shown(&folder).display());
            search.note(&format!(
                "resuming with {known} of an earlier call; remove {place} to start again"
            ));
        }
        let on_slurm = runner.options.executor_of(experiment) == Executor::Slurm;
        let jobs = runner.options.jobs.or(experiment.definition.jobs).unwrap_or(usize::MAX);
        let width = search.points.unwrap_or(if on_slurm { POINTS_ON_SLURM.min(jobs) } else { 1 });
        let criterion = match accepted {
            Some(own) => Criterion::Baseline(own, experiment.definition.check.for_build(*build)),
            None => Criterion::Learning(journal.work()),
        };
        let (crash_fails, ends_verified, width) = (false, false, width.max(1));
        Ok(Self { search, builder, criterion, journal, crash_fails, ends_verified, width })
    }

    /// A folder that lasts as long as the search.
    pub fn work(&self) -> PathBuf {
        self.journal.work()
    }

    /// The result of a point that has been tried.
    pub fn trial(&self, id: &str) -> &Trial {
        &self.journal.notes.trials[id]
    }

    pub fn trials(&self) -> impl Iterator<Item = (&String, &Trial)> {
        self.journal.notes.trials.iter()
    }

    /// Passes on the search's result. The journal stays only if the same command can go on from it.
    pub fn close<T>(self, result: Result<T>) -> Result<T> {
        ensure!(
            result.is_ok() || !interrupt::requested(),
            "interrupted; run the same command again to continue"
        );
        let can_resume =
            result.as_ref().is_err_and(|error| self.ends_verified || error.is::<Pending>());
        if !can_resume && let Err(error) = self.journal.forget() {
            self.search.note(&format!("note: {error:#}"));
        }
        result
    }

    /// Fails unless `good` passes and `bad` fails. `if_bad_passes` is the advice for that case.
    pub fn verify_ends(&mut self, good: &Point, bad: &Point, if_bad_passes: &str) -> Result<()> {
        let twin = Point { id: format!("{}-again", good.id), ..good.clone() };
        let second = if self.search.bits { &twin } else { bad };
        self.try_all(&[good.clone(), second.clone()])?;
        self.ensure_good(good)?;
        if self.search.bits {
            self.ensure_good(&twin)?;
            let names = [good.id.as_str(), &twin.id];
            self.criterion = Criterion::by_bits(self.search.experiment, &self.work(), names)?;
            self.try_all(std::slice::from_ref(bad))?;
        }
        match self.trial(&bad.id).outcome {
            Outcome::Failed => {}
            Outcome::Crashed => self.crash_fails = true,
            Outcome::Passed => bail!(self.refusal("bad", bad, if_bad_passes)),
            _ => bail!(self.refusal("bad", bad, "correct --bad, or the command")),
        }
        self.ends_verified = true;
        Ok(())
    }

    fn ensure_good(&self, good: &Point) -> Result<()> {
        let mut advice = match self.trial(&good.id).outcome {
            Outcome::Passed => return Ok(()),
            Outcome::Failed => self.criterion.notes(self.search.experiment),
            _ => Vec::new(),
        };
        advice.push("correct --good, or the command".into());
        bail!(self.refusal("good", good, &advice.join("\n  ")))
    }

    fn refusal(&self, role: &str, end: &Point, advice: &str) -> String {
        let trial = self.trial(&end.id);
        let mut lines = vec![format!("the {role} end, {}, {trial}", end.label)];
        if let Some(file) = &trial.log {
            lines.push(format!("its log is {}", shown(file).display()));
            lines.extend(log::tail(file).iter().map(|line| format!("| {line}")));
        }
        if let Some(moved) = &self.journal.notes.moved {
            let moved = moved.iter().map(|path| shown(path).display());
            lines.push(format!("the search replaced only these paths: {}", some_of(moved, 20)));
        }
        lines.push(advice.to_owned());
        lines.join("\n  ")
    }

    /// Whether any of the points is still to be tried.
    pub fn lacks(&self, points: &[Point]) -> bool {
        points.iter().any(|point| !self.journal.notes.trials.contains_key(&point.id))
    }

    pub fn answers(&mut self, points: &[Point]) -> Result<Vec<Answer>> {
        points.chunks(self.width).try_for_each(|round| self.try_all(round))?;
        Ok(points.iter().map(|point| self.answer(self.trial(&point.id))).collect())
    }

    pub fn answer(&self, trial: &Trial) -> Answer {
        match trial.outcome {
            Outcome::Passed => Answer::Passes,
            Outcome::Failed => Answer::Fails,
            Outcome::Crashed if self.crash_fails => Answer::Fails,
            // A crash is another fault than a wrong answer, and may hide that.
            Outcome::Crashed | Outcome::NotBuilt | Outcome::NotJudged => Answer::Unknown,
        }
    }

    /// Tries the points that the journal lacks, side by side.
    fn try_all(&mut self, points: &[Point]) -> Result<()> {
        let Search { experiment, build, runner, .. } = *self.search;
        let (mut open, mut builds) = (Vec::new(), Vec::new());
        for (slot, point) in points.iter().enumerate() {
            if self.journal.notes.trials.contains_key(&point.id) {
                continue;
            }
            match self.builder.make(point, slot, &mut self.journal)? {
                Made::Program(places) => {
                    let mark = hash((&self.journal.notes.key, &point.id));
                    builds.push((format!("{}@{}", build.unwrap_or("model"), &mark[..8]), places));
                    open.push(point);
                }
                Made::Nothing(trial) => self.record(point, trial)?,
            }
        }
        if open.is_empty() {
            return Ok(());
        }
        let moved = self.journal.notes.moved.as_deref().unwrap_or_default();
        let relocated = experiment.relocated(build, moved, &builds)?;
        let requests = builds.iter().map(|(name, _)| Request::build(&relocated, Some(name)));
        let mut queued = Vec::new();
        for (point, run) in open.into_iter().zip(runner.run(&Vec::from_iter(requests))?) {
            if let State::Queued { job } = run.state {
                queued.push(job);
                continue;
            }
            let trial = self.judge(point, &run);
            self.record(point, trial)?;
            if !runner.options.keep_output {
                files::remove_folder(&run.folder.0)?;
            }
        }
        ensure!(queued.is_empty(), Pending(queued));
        Ok(())
    }

    fn judge(&self, point: &Point, run: &Run) -> Trial {
        if let State::Crashed(crash) = &run.state {
            let log = self.journal.logs().join(format!("{}.run.log", point.id));
            let log = fs::copy(&crash.log, &log).ok().map(|_| log);
            return Trial { outcome: Outcome::Crashed, reason: crash.cause.clone(), log };
        }
        let judged = run.done().and_then(|done| self.criterion.judge(&point.id, &done.table));
        let (outcome, reason) =
            judged.unwrap_or_else(|error| (Outcome::NotJudged, format!("{error:#}")));
        Trial { outcome, reason, log: None }
    }

    fn record(&mut self, point: &Point, trial: Trial) -> Result<()> {
        // A signal may have stopped the command too.
        interrupt::check()?;
        self.search.note(&format!("{} {trial}", point.label));
        self.journal.notes.trials.insert(point.id.clone(), trial);
        self.journal.save()
    }
}
