//! What a caller decides about its runs, and how it hears of them.

use super::State;
use crate::experiment::{Executor, Experiment};

/// Whatever is left open, the experiment decides.
#[derive(Clone, Debug, Default)]
pub struct RunOptions {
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

impl RunOptions {
    pub fn executor_of(&self, experiment: &Experiment) -> Executor {
        self.executor.unwrap_or(experiment.definition.executor)
    }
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
    pub options: RunOptions,
    pub progress: Box<dyn Progress>,
}

impl Default for Runner {
    fn default() -> Self {
        Self { options: RunOptions::default(), progress: Box::new(()) }
    }
}
