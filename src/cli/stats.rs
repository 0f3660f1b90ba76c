//! `probe stats`.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::Exit;
use super::output::print;
use super::reading::ReadingArgs;
use crate::formats::{files, run::Run};
use crate::report::{self, text::counted};
use crate::{stats, store};

/// Reduce a run to a table with a row per variable, step and level
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  probe stats run/ -o stats.parquet\n  probe stats out.nc -o stats.csv --time none --horizontal lat:lon"
)]
pub struct Args {
    /// A folder of output, one file, or a stats table to convert
    run: PathBuf,
    /// The table to write, ending in .csv or .parquet [default: only show how the run is read]
    #[arg(short, long, value_name = "TABLE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    reading: ReadingArgs,
}

impl Args {
    pub fn run(self) -> Result<Exit> {
        self.output.as_deref().map(store::tidy::check_name).transpose()?;
        let reading = self.reading.for_run(&self.run)?;
        let table = match self
            .output
            .as_deref()
            .filter(|output| output.exists() && !store::is_table(output))
        {
            // The run may have it under another name, by a link.
            Some(output) if !store::is_table(&self.run) => {
                let run = Run::open(&self.run, &reading)?;
                let mut read = run.streams.iter().flat_map(|stream| &stream.files);
                let is_inside = output.canonicalize()?.starts_with(self.run.canonicalize()?);
                ensure!(
                    !is_inside && !read.any(|file| files::replaces(output, &file.dataset.path)),
                    "{} is one of the run's own files; write the table elsewhere",
                    output.display()
                );
                stats::reduce_run(&run).with_context(|| format!("in {}", self.run.display()))?
            }
            _ => store::load(&self.run, &reading)?,
        };
        ensure!(
            !table.series.is_empty(),
            "{} has no numeric variable with values to reduce",
            self.run.display()
        );
        let mut summary = report::reading::render(&table);
        if let Some(output) = &self.output {
            store::table::write(output, &table)?;
            let rows = table.series.iter().map(|series| series.rows.len()).sum();
            summary += &format!("wrote {} to {}\n", counted(rows, "row"), output.display());
        }
        print(&summary)?;
        Ok(Exit::Passed)
    }
}
