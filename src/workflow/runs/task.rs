//! One request on its way through a call.

use anyhow::{Result, ensure};

use super::job::Job;
use super::ticket::Ticket;
use super::{Request, RunOptions, State};
use crate::experiment::{Executor, Recipe};

pub(super) struct Task<'a> {
    pub request: Request<'a>,
    pub executor: Executor,
    pub needs_gpu: bool,
    /// The task whose files it takes.
    pub after: Option<usize>,
    /// `None` if it was settled when it was planned.
    pub job: Option<Job>,
    /// What Slurm has for this run, from an earlier call or from this one.
    pub ticket: Option<Ticket>,
    /// What an earlier call left with Slurm, and this one was told not to take.
    pub abandoned: Option<Ticket>,
    /// What a report on the run should say.
    pub notes: Vec<String>,
    /// `None` while it is open.
    pub state: Option<State>,
}

impl<'a> Task<'a> {
    /// `base` is the task of its build's own run, if that is planned.
    pub fn new(request: &Request<'a>, options: &RunOptions, base: Option<usize>) -> Self {
        Self {
            request: request.clone(),
            executor: options.executor_of(request.experiment),
            needs_gpu: false,
            after: base.filter(|_| !request.taken_from_base().is_empty()),
            job: None,
            ticket: None,
            abandoned: None,
            notes: Vec::new(),
            state: None,
        }
    }

    /// What an earlier call submitted is collected, whatever the experiment says, unless this call
    /// asks for a fresh or a local run. A run follows its base run to Slurm.
    pub fn choose_executor(
        &mut self,
        is_fresh: bool,
        of_base: Option<Executor>,
        options: &RunOptions,
    ) -> Result<()> {
        self.ticket = self.request.folder().ticket();
        if is_fresh || options.executor == Some(Executor::Local) {
            self.abandoned = self.ticket.take();
        }
        if self.ticket.is_some() || of_base == Some(Executor::Slurm) {
            self.executor = Executor::Slurm;
        }
        ensure!(
            !(options.detach && self.executor == Executor::Local),
            "--detach works only with Slurm; add --executor slurm"
        );
        Ok(())
    }

    /// The finished run that an earlier call made by this recipe.
    pub fn stored(&self, recipe: &Recipe) -> Option<State> {
        if !self.request.in_ensemble || self.ticket.is_some() || self.abandoned.is_some() {
            return None;
        }
        let (folder, ignored) = (self.request.folder(), &self.request.experiment.definition.ignore);
        // More can be left out of a stored table, but nothing can be put back.
        let record = folder.record().filter(|record| {
            record.key == recipe.key && record.ignored.iter().all(|own| ignored.contains_key(own))
        })?;
        folder.state(record, true).filter(State::is_done)
    }

    pub fn missing(&self) -> State {
        let command = self.job.as_ref().map(|job| job.recipe.command_shown()).unwrap_or_default();
        State::Missing { command }
    }

    pub fn final_state(&self) -> State {
        self.state.clone().or_else(|| self.submitted()).unwrap_or_else(|| self.missing())
    }

    /// Marks a build under test that would run just what `[model]` does. Its pass says nothing.
    pub fn note_copy_of_model(&mut self) {
        if self.job.is_some() && self.request.is_copy_of_model() {
            let doubt =
                "has the program, inputs and settings of [model]; is it the build you meant?";
            self.notes.push(format!("{} {doubt}", self.request.name));
        }
    }

    /// The state of an open task whose job Slurm has, as far as the files tell.
    fn submitted(&self) -> Option<State> {
        let (ticket, job) = self.ticket.as_ref().zip(self.job.as_ref())?;
        let id = ticket.job_id().filter(|_| ticket.job.recipe.key == job.recipe.key)?;
        let finished =
            ticket.result().filter(|state| self.request.in_ensemble && !state.is_failure());
        finished
            .filter(|_| ticket.end_in_output(self.request.experiment).is_none())
            .or(Some(State::Queued { job: id }))
    }
}
