//! `probe init`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::Exit;
use super::output::print;
use super::reading::ReadingArgs;
use crate::formats::files;
use crate::probtest;
use crate::report;
use crate::workflow::draft;

/// Write an experiment file from what a run's folder holds
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  probe init /scratch/aquaplanet/run1 --name aquaplanet\n  probe init --from-probtest probtest.json"
)]
pub struct Args {
    /// A folder that the model has run in, or one of its output files
    #[arg(required_unless_present = "from_probtest")]
    run: Option<PathBuf>,
    /// Write the experiment from probtest's configuration file, in place of a run
    #[arg(long, value_name = "FILE", conflicts_with = "run")]
    from_probtest: Option<PathBuf>,
    /// The experiment's name [default: the folder's]
    #[arg(long, conflicts_with = "output")]
    name: Option<String>,
    /// The file to write, whose name is then the experiment's [default: experiments/NAME.toml]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    reading: ReadingArgs,
}

impl Args {
    pub fn run(self) -> Result<Exit> {
        let (path, text, found, edit) = match (&self.run, &self.from_probtest) {
            (Some(run), _) => {
                let path = self.free_path(run)?;
                let (text, table) =
                    draft::experiment(run, &self.reading.reading(), files::folder_of(&path))?;
                (path, text, report::reading::render(&table), "fill in its lines marked EDIT")
            }
            (None, configuration) => {
                ensure!(
                    !self.reading.is_given(),
                    "--from-probtest takes the settings for reading from that file; leave out \
                     the other flags"
                );
                let (name, text) =
                    probtest::experiment(configuration.as_deref().context("give a RUN")?)?;
                (
                    self.free_path(format!("{name}.json").as_ref())?,
                    text,
                    String::new(),
                    "read its command",
                )
            }
        };
        files::write(&path, text)?;
        let path = crate::experiment::quote(&path.to_string_lossy());
        print(&format!(
            "{found}wrote {path}\nnext: {edit}, then probe ensemble {path} --dry-run\n"
        ))?;
        Ok(Exit::Passed)
    }

    /// The file to write, named after `origin` unless a flag says otherwise.
    fn free_path(&self, origin: &Path) -> Result<PathBuf> {
        let name = self.name.clone().unwrap_or_else(|| draft::name_for(origin));
        let path = self.output.clone().unwrap_or_else(|| format!("experiments/{name}.toml").into());
        ensure!(
            !path.exists(),
            "{} exists already; choose another --name, or delete it",
            path.display()
        );
        Ok(path)
    }
}
