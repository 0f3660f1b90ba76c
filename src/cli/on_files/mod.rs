//! The commands that work on runs alone as well as on an experiment.

mod check;
mod init;
mod pool;
mod select;
mod stats;
mod tolerance;

use anyhow::Result;

use super::Exit;

#[derive(clap::Subcommand)]
pub enum Command {
    Init(init::Args),
    Tolerance(tolerance::Args),
    Check(check::Args),
    Select(select::Args),
    Stats(stats::Args),
}

impl Command {
    pub fn run(self) -> Result<Exit> {
        match self {
            Self::Init(args) => args.run(),
            Self::Tolerance(args) => args.run(),
            Self::Check(args) => args.run(),
            Self::Select(args) => args.run(),
            Self::Stats(args) => args.run(),
        }
    }
}
