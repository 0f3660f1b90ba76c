//! What became of a request.

use std::sync::Arc;

use anyhow::{Result, bail};
use serde::Serialize;

use super::folder::RunFolder;
use super::lock::Lock;
use super::{Done, State};
use crate::stats::Table;
use crate::store;

/// What became of a request. No other probe touches its files while this lives.
#[derive(Clone, Debug, Serialize)]
pub struct Run {
    /// `reference`, `member-007`, `build-NAME` for a sound build, or a build's or mode's name.
    pub name: String,
    /// 0 for all but the perturbed members.
    pub seed: u32,
    /// Holds `log`, `table.parquet` and, unless it was dropped, the model's folder `run`.
    pub folder: RunFolder,
    #[serde(flatten)]
    pub state: State,
    /// What a report on it should say.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    #[serde(skip)]
    pub(super) _lock: Option<Arc<Lock>>,
    /// The command that would make it.
    #[serde(skip)]
    pub(super) remedy: String,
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
            State::Queued { job } => {
                bail!("{name} is Slurm's job {job}; run probe again to collect it")
            }
            State::Missing { .. } => {
                bail!(
                    "{name} has not been run with the current program, inputs and settings; run \
                     {}",
                    self.remedy
                )
            }
        }
    }

    /// The run, or an error if it has not been [confirmed](RunFolder::confirm).
    pub fn confirmed(&self) -> Result<&Done> {
        let (done, name, remedy) = (self.done()?, &self.name, &self.remedy);
        anyhow::ensure!(done.confirmed, "no twin has confirmed {name} yet; run {remedy}");
        Ok(done)
    }

    /// The model's wall time, if the run has finished.
    pub fn seconds(&self) -> Option<f64> {
        self.done().ok().map(|done| done.seconds)
    }

    /// The table of the finished run.
    pub fn table(&self) -> Result<Table> {
        store::table::read(&self.done()?.table)
    }
}
