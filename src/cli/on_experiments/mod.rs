pub mod service;

use anyhow::Result;

use super::Exit;

#[derive(clap::Subcommand)]
pub enum Command {
    #[command(flatten)]
    Service(service::Command),
}

impl Command {
    pub fn run(self) -> Result<Exit> {
        match self {
            Self::Service(command) => command.run(),
        }
    }
}
