//! What a job that Slurm has leaves in its run's folder, for the node and for later calls.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::State;
use super::folder::{RunFolder, read};
use super::job::{Job, appearing};
use crate::experiment::Experiment;
use crate::formats::files;
use crate::runner::slurm::{self, End, output_name};
use crate::runner::{interrupt, log};

/// The last line of a preflight that found nothing wrong.
pub(super) const PREFLIGHT_PASSED: &str = "the preflight passed";

pub(super) const VERSION: &str = env!("CARGO_PKG_VERSION");

/// A job that Slurm has been given, or is about to be.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Ticket {
    pub job: Job,
    /// The submission's name, and the place in it if it is an array.
    pub name: String,
    pub task: Option<usize>,
    /// Other runs have the same job.
    #[serde(default)]
    pub takes_turns: bool,
    /// Of the probe that submitted it.
    #[serde(default)]
    pub version: String,
    /// Set once sbatch has answered.
    pub id: Option<String>,
    /// The name of the job that has to succeed first.
    pub preflight: Option<String>,
    /// The call that submitted it meant to leave.
    pub detached: bool,
}

impl Ticket {
    /// As Slurm's commands take it.
    pub fn job_id(&self) -> Option<String> {
        let id = self.id.as_ref()?;
        Some(self.task.map_or_else(|| id.clone(), |task| format!("{id}_{task}")))
    }

    pub fn output_name(&self) -> String {
        output_name(&self.name, self.task)
    }

    /// What its preflight printed, if it has one. `folder` is the [`job_folder`].
    pub fn preflight_log(&self, folder: &Path) -> Option<PathBuf> {
        Some(folder.join(output_name(self.preflight.as_ref()?, None::<usize>)))
    }

    /// What its job recorded, once all of that can be seen.
    pub fn result(&self) -> Option<State> {
        let folder = &self.job.folder;
        folder.state(folder.record().filter(|record| record.attempt == self.job.attempt)?, false)
    }

    /// Removes it from the run's folder, with what its job printed.
    pub fn discard(&self, experiment: &Experiment) -> Result<()> {
        let output = job_folder(experiment).join(self.output_name());
        files::remove_file(&output).and(files::remove_file(&self.job.folder.ticket_file()))
    }

    /// The end of what its job printed.
    pub fn output_tail(&self, experiment: &Experiment) -> Vec<String> {
        log::tail(&job_folder(experiment).join(self.output_name()))
    }

    /// Once the controller has forgotten a job, only what the node wrote is left.
    pub fn end_in_output(&self, experiment: &Experiment) -> Option<End> {
        let tail = self.output_tail(experiment);
        let line =
            tail.iter().rfind(|line| line.contains("CANCELLED AT") && !line.contains("REQUEUE"))?;
        let causes = [("TIME LIMIT", "TIMEOUT"), ("PREEMPTION", "PREEMPTED"), ("", "CANCELLED")];
        End::of_state(causes.iter().find(|(words, _)| line.contains(words))?.1)
    }
}

impl RunFolder {
    pub(super) fn ticket(&self) -> Option<Ticket> {
        read(&self.ticket_file())
    }

    pub(super) fn write_ticket(&self, ticket: &Ticket) -> Result<()> {
        files::write(&self.ticket_file(), serde_json::to_vec(ticket)?)
    }
}

/// Where the jobs' own output goes until they are collected.
pub(super) fn job_folder(experiment: &Experiment) -> PathBuf {
    experiment.ensemble_folder().join("slurm")
}

/// Does the job that waits in `folder`, as a Slurm job's script does. Tells whether it went well.
pub fn work(folder: &Path, attempt: &str, file_delay: Duration) -> Result<bool> {
    let _guard = interrupt::Guard::new()?;
    let folder = RunFolder(folder.to_owned());
    let ticket =
        appearing(file_delay, || folder.ticket().filter(|ticket| ticket.job.attempt == attempt))?;
    let ticket = ticket.with_context(|| {
        format!(
            "{} is not this job's; it was replaced, or this node cannot see it",
            folder.ticket_file().display()
        )
    })?;
    ensure!(
        ticket.version == VERSION,
        "the nodes have probe {VERSION}, but probe {} submitted the job; use one version for both",
        ticket.version
    );
    let is_done = ticket.job.perform(None)?.state.is_done();
    // In the grace time Slurm signals only the model, which then dies or stops early. That is no
    // result. To wait for the end makes Slurm count the job as preempted, and requeue it if it may.
    if slurm::is_being_preempted() {
        folder.disown(attempt)?;
        loop {
            interrupt::pause(Duration::MAX)?;
        }
    }
    Ok(is_done)
}
