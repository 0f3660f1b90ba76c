//! From variants to stats tables.
//!
//! A [`Request`] names a variant and its place under `ensembles/`. The [`Runner`] plans a job for
//! each request that has no stored answer, and hands the jobs to an executor. Threads of this
//! process and Slurm's nodes then do the same thing with a job: stage, run, reduce, and last of
//! all write a record. Each request comes back as a [`Run`].
//!
//! Members are kept and taken again for as long as their recipe and their reference stay the same. A build or mode
//! under test is run afresh every time.

mod follow;
mod job;
mod local;
mod lock;
mod plan;
mod request;
mod slot;
mod stage;
mod submit;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail};
use serde::Serialize;

pub(super) use job::ensure_streams;
pub use job::work;
pub use request::Request;

use crate::experiment::Executor;
use crate::runner::interrupt;
use plan::Plan;

/// What became of a request. No other probe touches its files while this lives.
#[derive(Clone, Debug, Serialize)]
pub struct Run {
    /// `reference`, `member-007`, `build-NAME` for a sound build, or a build's or mode's name.
    pub name: String,
    /// 0 for all but the perturbed members.
    pub seed: u32,
    /// Holds `log`, `table.parquet` and, unless it was dropped, the model's folder `run`.
    pub folder: PathBuf,
    #[serde(flatten)]
    pub state: State,
    /// What a report on it should say.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    #[serde(skip)]
    _lock: Option<Arc<lock::Lock>>,
    /// The command that would make it.
    #[serde(skip)]
    remedy: String,
}

/// How far a requested run has come.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "state", rename_all = "lowercase")]
pub enum State {
    Done(Done),
    /// The model failed, timed out or wrote nothing. For a candidate, that is a verdict.
    Crashed(Crash),
    /// probe could not run it, or could not read what it wrote.
    Error {
        message: String,
    },
    Skipped {
        reason: String,
    },
    /// Slurm has it, and a later call will collect it.
    Queued {
        job: String,
    },
    /// It has not been run, or its recipe has changed since.
    Missing {
        command: String,
    },
}

/// A run that ended well.
#[derive(Clone, Debug, Serialize)]
pub struct Done {
    pub table: PathBuf,
    /// The model's wall time.
    pub seconds: f64,
    /// The relative size of its perturbation; 0 if it had none.
    pub amplitude: f64,
    /// An earlier call made it.
    pub reused: bool,
    /// It is the same for all runs that one call planned together.
    #[serde(skip)]
    pub call: String,
    /// See [`Run::confirm`].
    #[serde(skip)]
    pub confirmed: bool,
}

/// A run that the model did not finish.
#[derive(Clone, Debug, Serialize)]
pub struct Crash {
    /// Reads on from the run's name: "exited with status 2".
    pub cause: String,
    pub log: PathBuf,
    /// The log's last lines.
    pub tail: Vec<String>,
}

impl std::fmt::Display for Crash {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.cause)?;
        if !self.tail.is_empty() {
            write!(f, "\n  the end of {}:", shown(&self.log).display())?;
        }
        self.tail.iter().try_for_each(|line| write!(f, "\n  | {line}"))
    }
}

/// `path` as seen from the current folder, if it lies inside that.
pub fn shown(path: &Path) -> &Path {
    std::env::current_dir().ok().and_then(|here| path.strip_prefix(here).ok()).unwrap_or(path)
}

impl State {
    fn error(error: &anyhow::Error) -> Self {
        Self::Error { message: format!("{error:#}") }
    }

    pub fn is_failure(&self) -> bool {
        matches!(self, Self::Crashed(_) | Self::Error { .. })
    }
}

impl Run {
    /// The finished run, or else an error that names it and says what to do.
    pub fn done(&self) -> Result<&Done> {
        let name = &self.name;
        match &self.state {
            State::Done(done) => Ok(done),
            State::Crashed(crash) => bail!("{name} {crash}"),
            State::Error { message } => bail!("{name}: {message}"),
            State::Skipped { reason } => bail!("{name} was skipped: {reason}"),
            State::Queued { job } => bail!("{name} is Slurm's job {job}; call again to collect it"),
            State::Missing { .. } => {
                bail!("{name} has not been run as the experiment now stands; run {}", self.remedy)
            }
        }
    }

    /// Records that it is known to come from the same model as the reference.
    pub fn confirm(&self) -> Result<()> {
        slot::Slot(self.folder.clone()).confirm()
    }

    /// The run, or an error if it has not been [confirmed](Self::confirm).
    pub fn confirmed(&self) -> Result<&Done> {
        let (done, name, remedy) = (self.done()?, &self.name, &self.remedy);
        anyhow::ensure!(done.confirmed, "no twin has confirmed {name} yet; run {remedy}");
        Ok(done)
    }

    pub fn log(&self) -> PathBuf {
        slot::Slot(self.folder.clone()).log()
    }

    /// The folder that the model ran in.
    pub fn output(&self) -> PathBuf {
        slot::Slot(self.folder.clone()).output()
    }

    /// For a mode that took files from the base run: the base run's table without those.
    pub fn base_table(&self) -> PathBuf {
        slot::Slot(self.folder.clone()).base_table()
    }
}

/// Whatever is left open, the experiment decides.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The most runs at once, over all experiments.
    pub jobs: Option<usize>,
    pub executor: Option<Executor>,
    /// Submit to Slurm and leave, or collect what has ended since.
    pub detach: bool,
    /// Keep the members' run folders.
    pub keep_output: bool,
    /// Run the members again although they are stored.
    pub fresh: bool,
}

/// Hears how a batch is getting on. `()` hears nothing.
pub trait Progress: Sync {
    /// A batch begins, with this many runs to make.
    fn begin(&self, _runs: usize) {}
    fn ended(&self, _label: &str, _state: &State) {}
    fn note(&self, _line: &str) {}
    fn finish(&self) {}
}

impl Progress for () {}

/// Makes the runs that are asked for and not stored yet.
pub struct Runner {
    pub options: Options,
    pub progress: Box<dyn Progress>,
}

impl Default for Runner {
    fn default() -> Self {
        Self { options: Options::default(), progress: Box::new(()) }
    }
}

impl Runner {
    /// One [`Run`] for each request, in order. Equal requests share a run. Whatever goes wrong
    /// with a run is in its state; the call itself fails only when it is interrupted
    /// ([`interrupt::Interrupted`]) or cannot take the experiment's lock.
    pub fn run(&self, requests: &[Request]) -> Result<Vec<Run>> {
        let locks = lock::take(requests, &*self.progress)?;
        let mut plan = Plan::new(requests, &self.options);
        let _guard = interrupt::Guard::new()?;
        plan.forget_outdated()?;
        plan.note_copies_of_model();
        for task in plan.tasks.iter().filter(|task| task.request.in_ensemble) {
            for note in &task.notes {
                self.progress.note(&format!("note: {}: {note}", task.request.label()));
            }
        }
        self.progress.begin(plan.open().count());
        // Slurm gets its jobs first, so that they wait in the queue while the local ones run.
        let result = submit::abandon(&mut plan, self)
            .and_then(|()| submit::submit(&mut plan, self))
            .and_then(|()| local::execute(&mut plan, self))
            .and_then(|()| follow::follow(&mut plan, self));
        if result.is_err() && interrupt::requested() {
            follow::cancel(&plan, self);
        }
        self.progress.finish();
        result.map(|()| plan.into_runs(locks))
    }

    pub fn run_one(&self, request: Request) -> Result<Run> {
        Ok(self.run(&[request])?.remove(0))
    }

    /// What [`Self::run`] would find, without running anything: stored members are `Done`, and
    /// what it would run is `Missing`. It waits for any other probe that is making these runs.
    pub fn stored(&self, requests: &[Request]) -> Result<Vec<Run>> {
        let locks = lock::take(requests, &*self.progress)?;
        Ok(Plan::new(requests, &self.options).into_runs(locks))
    }

    /// Like [`Self::stored`], but it waits for nobody and makes no folder.
    pub fn preview(&self, requests: &[Request]) -> Vec<Run> {
        Plan::new(requests, &self.options).into_runs(Vec::new())
    }
}
