//! `probe init`.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::cli::Exit;
use crate::cli::output::print;
use crate::cli::reading::ReadingArgs;
use crate::formats::files;
use crate::report;
use crate::workflow::draft;

/// Write an experiment file from what a run's folder holds
#[derive(clap::Args)]
#[command(after_help = "Example:\n  probe init /scratch/aquaplanet/run1 --name aquaplanet")]
pub struct Args {
    /// A folder that the model has run in, or one of its output files
    run: PathBuf,
    /// The experiment's name [default: the folder's]
    #[arg(long, conflicts_with = "output")]
    name: Option<String>,
    /// The file to write [default: experiments/NAME.toml]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    reading: ReadingArgs,
}

impl Args {
    pub fn run(self) -> Result<Exit> {
        let name = self.name.unwrap_or_else(|| draft::name_for(&self.run));
        let path = self.output.unwrap_or_else(|| PathBuf::from(format!("experiments/{name}.toml")));
        ensure!(
            !path.exists(),
            "{} exists already; choose another --name, or delete it",
            path.display()
        );
        let (text, table) =
            draft::experiment(&self.run, &self.reading.reading(), files::folder_of(&path))?;
        files::write(&path, text)?;
        let path = path.display();
        print(&format!(
            "{}wrote {path}\nnext: fill in its lines marked EDIT, then probe ensemble --dry-run\n",
            report::reading::render(&table)
        ))?;
        Ok(Exit::Passed)
    }
}
