//! From variants to stats tables.
//!
//! A [`Request`] names a variant and its place under `ensembles/`. The [`Runner`] plans a job for
//! each request that has no stored answer, and hands the jobs to an executor. Threads of this
//! process and Slurm's nodes then do the same thing with a job: stage, run, reduce, and last of
//! all write a record. Each request comes back as a [`Run`].
//!
//! Members are kept and taken again for as long as their recipe and their reference stay the same.
//! A build or mode under test is run afresh every time.

mod adopt;
mod batch;
mod folder;
mod follow;
mod job;
mod local;
mod lock;
mod options;
mod plan;
mod request;
mod run;
mod stage;
mod state;
mod submit;
mod task;
mod ticket;

use anyhow::Result;

pub(super) use job::ensure_streams;
pub use options::{Progress, RunOptions, Runner};
pub use request::Request;
pub use run::Run;
pub use state::{Crash, Done, State, argument_of, shown};
pub use ticket::work;

use crate::runner::interrupt;
use plan::RunPlan;

impl Runner {
    /// One [`Run`] for each request, in order. Equal requests share a run. Whatever goes wrong
    /// with a run is in its state; the call itself fails only when it is interrupted
    /// ([`interrupt::Interrupted`]) or cannot take the experiment's lock.
    pub fn run(&self, requests: &[Request]) -> Result<Vec<Run>> {
        let locks = lock::take(requests, &*self.progress)?;
        let mut plan = RunPlan::new(requests, &self.options);
        let _guard = interrupt::Guard::new()?;
        plan.forget_outdated()?;
        plan.tasks.iter_mut().for_each(task::Task::note_copy_of_model);
        for task in plan.tasks.iter().filter(|task| task.request.in_ensemble) {
            for note in &task.notes {
                self.progress.note(&format!("note: {}: {note}", task.request.label()));
            }
        }
        self.progress.begin(plan.open().count());
        // Slurm gets its jobs first, so that they wait in the queue while the local ones run.
        let result = adopt::abandon(&mut plan, self)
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
        Ok(RunPlan::new(requests, &self.options).into_runs(locks))
    }

    /// Like [`Self::stored`], but it waits for nobody and makes no folder.
    pub fn preview(&self, requests: &[Request]) -> Vec<Run> {
        RunPlan::new(requests, &self.options).into_runs(Vec::new())
    }
}
