//! The flag that chooses a platform, shared by every command that takes an experiment.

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
