//! `probe stats`.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::cli::Exit;
use crate::cli::output::print;
use crate::cli::reading::ReadingArgs;
use crate::report::{self, text::counted};
use crate::store;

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
        if let Some(output) = &self.output {
            store::tidy::check_name(output)?;
            let is_input = output
                .canonicalize()
                .ok()
                .zip(self.run.canonicalize().ok())
                .is_some_and(|(output, run)| output.starts_with(run));
            ensure!(
                !is_input || store::is_table(output),
                "{} is one of the run's own files; write the table elsewhere",
                output.display()
            );
        }
        let table = store::load(&self.run, &self.reading.for_run(&self.run)?)?;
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
