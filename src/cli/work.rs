//! `probe work`: what a Slurm job runs on its node.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use super::Exit;
use crate::workflow::runs;

/// Make one planned run (probe's Slurm jobs call this)
#[derive(clap::Args)]
#[command(after_help = "Example:\n  probe work ensembles/case/member-001 0123456789abcdef")]
pub struct Args {
    /// The run's folder, which holds job.json
    folder: PathBuf,
    /// The attempt that job.json has to name
    attempt: String,
    /// How long to wait for job.json to show
    #[arg(long, value_name = "SECONDS", default_value_t = 0)]
    file_delay: u64,
}

impl Args {
    pub fn run(self) -> Result<Exit> {
        runs::work(&self.folder, &self.attempt, Duration::from_secs(self.file_delay))
            .map(Exit::passed_if)
    }
}
