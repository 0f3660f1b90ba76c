//! The commands of the scheduled job.

mod bless;
mod history;
mod suite;

use anyhow::Result;

use crate::cli::Exit;

#[derive(clap::Subcommand)]
pub enum Command {
    Suite(suite::Args),
    Bless(bless::Args),
    History(history::Args),
}

impl Command {
    pub fn run(self) -> Result<Exit> {
        match self {
            Self::Suite(args) => args.run(),
            Self::Bless(args) => args.run(),
            Self::History(args) => args.run(),
        }
    }
}
