//! Commands that work on the cells of files.

mod diff;
mod perturb;

use anyhow::Result;

use super::Exit;

#[derive(clap::Subcommand)]
pub enum Command {
    Perturb(perturb::Args),
    Diff(Box<diff::Args>),
}

impl Command {
    pub fn run(self) -> Result<Exit> {
        match self {
            Self::Perturb(args) => args.run(),
            Self::Diff(args) => args.run(),
        }
    }
}
