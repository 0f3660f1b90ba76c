pub mod ensemble;
pub mod execution;
mod identity;
pub mod service;
mod work;

use anyhow::Result;

use super::Exit;

#[derive(clap::Subcommand)]
pub enum Command {
    Ensemble(ensemble::Args),
    Identity(identity::Args),
    #[command(hide = true)]
    Work(work::Args),
    #[command(flatten)]
    Service(service::Command),
}

impl Command {
    pub fn run(self) -> Result<Exit> {
        match self {
            Self::Ensemble(args) => args.run(),
            Self::Identity(args) => args.run(),
            Self::Work(args) => args.run(),
            Self::Service(command) => command.run(),
        }
    }
}
