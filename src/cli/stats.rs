//! `probe stats`.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::Exit;
use super::output::print;
use super::reading::ReadingArgs;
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
        self.output.as_deref().map(store::tidy::check_name).transpose()?;
        let reading = self.reading.for_run(&self.run)?;
        let table = store::load_for(&self.run, &reading, self.output.as_deref())?;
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
