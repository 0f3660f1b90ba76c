//! `probe generate`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::CommandFactory;

use super::output::print;
use super::{Cli, Exit};
use crate::experiment::Definition;

/// Write shell completions, manual pages, or the JSON Schema of experiment files
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  probe generate completions bash > ~/.local/share/bash-completion/completions/probe"
)]
pub struct Args {
    #[command(subcommand)]
    what: What,
}

#[derive(clap::Subcommand)]
enum What {
    /// Print the completions for a shell
    #[command(after_help = "Example:\n  probe generate completions zsh > ~/.zfunc/_probe")]
    Completions { shell: clap_complete::Shell },
    /// Write a manual page for each command into a folder
    #[command(after_help = "Example:\n  probe generate man ~/.local/share/man/man1")]
    Man { folder: PathBuf },
    /// Print the JSON Schema of experiment files
    #[command(after_help = "Example:\n  probe generate schema > experiment.schema.json")]
    Schema,
}

impl Args {
    pub fn run(self) -> Result<Exit> {
        match self.what {
            What::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "probe", &mut script);
                print(&String::from_utf8_lossy(&script))?;
            }
            What::Man { folder } => std::fs::create_dir_all(&folder)
                .and_then(|()| clap_mangen::generate_to(Cli::command(), &folder))
                .with_context(|| format!("cannot write to {}", folder.display()))?,
            What::Schema => print(&format!("{:#}\n", Definition::schema()))?,
        }
        Ok(Exit::Passed)
    }
}
