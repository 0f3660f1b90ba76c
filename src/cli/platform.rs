//! The arguments that choose an experiment and its platform.

use anyhow::Result;

use crate::experiment::Experiment;

#[derive(clap::Args)]
pub struct PlatformArg {
    /// Use the experiment's [platforms.NAME], which has its own runs, baseline and history
    #[arg(long, value_name = "NAME", env = "PROBE_PLATFORM")]
    platform: Option<String>,
}

impl PlatformArg {
    /// CI systems set a variable that has no value to the empty text.
    pub fn name(&self) -> Option<&str> {
        self.platform.as_deref().filter(|name| !name.is_empty())
    }

    /// The experiment of this name or path, on the platform.
    pub fn find(&self, experiment: Option<&str>) -> Result<Experiment> {
        Experiment::find(experiment, self.name())
    }
}

#[derive(clap::Args)]
pub struct ExperimentArg {
    /// The experiment's name or file [default: the only one, or the one with default = true]
    experiment: Option<String>,
    #[command(flatten)]
    platform: PlatformArg,
}

impl ExperimentArg {
    pub fn name(&self) -> Option<&str> {
        self.experiment.as_deref()
    }

    pub fn platform(&self) -> Option<&str> {
        self.platform.name()
    }

    pub fn find(&self) -> Result<Experiment> {
        self.platform.find(self.name())
    }
}
