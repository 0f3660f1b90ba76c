//! The commands that know the bundled model.

mod model;

use anyhow::Result;

use super::Exit;

#[derive(clap::Subcommand)]
pub enum Command {
    Model(model::Args),
}

impl Command {
    pub fn run(self) -> Result<Exit> {
        match self {
            Self::Model(args) => args.run(),
        }
    }
}
