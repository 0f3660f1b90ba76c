use anyhow::Result;

use super::Exit;

#[derive(clap::Subcommand)]
pub enum Command {}

impl Command {
    pub fn run(self) -> Result<Exit> {
        match self {}
    }
}

/// The command, if the binary was started under one of probtest's names.
pub fn by_program_name() -> Option<Command> {
    None
}
