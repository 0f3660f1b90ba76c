//! What probe keeps on disk: stats tables and baselines. Each carries a format version.

pub mod baseline;
mod folder;
pub mod foreign;
pub mod history;
pub mod proposal;
pub mod pycect;
mod spread;
pub mod table;
pub mod tidy;

use std::path::Path;

use anyhow::{Result, ensure};

use crate::formats::run::Reading;
use crate::formats::{Format, Sniffed};
use crate::stats::{self, Table};

/// The table of a run that is given as a folder, a file of model output or a stored table.
pub fn load(run: &Path, reading: &Reading) -> Result<Table> {
    ensure!(
        !baseline::is_baseline(run),
        "{} is a baseline, not a run; give the folder that the model wrote",
        run.display()
    );
    if is_table(run) { table::read(run) } else { stats::reduce(run, reading) }
}

/// Whether `path` is a stored table, going by its content.
pub fn is_table(path: &Path) -> bool {
    path.is_file() && Sniffed::new(path).is_ok_and(|file| file.format == Some(Format::Table))
}
