//! The flags that `probe bisect` and `probe blame` share.

use anyhow::Result;

use super::execution::ExecutionArgs;
use super::output::FormatArg;
use super::platform::ExperimentArg;
use crate::workflow::search::Search;

#[derive(clap::Args)]
pub struct SearchArgs {
    #[command(flatten)]
    pub format: FormatArg,
    #[command(flatten)]
    experiment: ExperimentArg,
    /// The build that fails [default: the experiment's [model]]
    #[arg(long, value_name = "NAME")]
    build: Option<String>,
    /// Look for any bit that differs from the good build's output; this needs no baseline
    #[arg(long)]
    bits: bool,
    /// How many programs to try at once [default: 1, or 3 on Slurm]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=64))]
    points: Option<u8>,
    #[command(flatten)]
    execution: ExecutionArgs,
}

impl SearchArgs {
    /// Runs a search whose programs `command` makes.
    pub fn run<T>(&self, command: &str, search: impl FnOnce(&Search) -> Result<T>) -> Result<T> {
        let build = self.build.as_deref();
        let experiment = self.experiment.find()?;
        search(&Search {
            experiment: &experiment.for_build(build),
            build,
            command,
            bits: self.bits,
            points: self.points.map(usize::from),
            runner: &self.execution.runner(),
        })
    }
}
