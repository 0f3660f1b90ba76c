//! The commands that know the bundled model.

mod demo;
mod model;

use anyhow::Result;

use super::Exit;

#[derive(clap::Subcommand)]
pub enum Command {
    Demo(demo::Args),
    Model(model::Args),
}

impl Command {
    pub fn run(self) -> Result<Exit> {
        match self {
            Self::Demo(args) => args.run(),
            Self::Model(args) => args.run(),
        }
    }
}
