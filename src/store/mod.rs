//! What probe keeps on disk: stats tables and baselines. Each carries a format version.

pub mod baseline;
mod folder;
pub mod history;
pub mod origin;
mod outside;
pub mod proposal;
pub mod pycect;
mod spread;
pub mod table;
pub mod tidy;

use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::formats::run::{Reading, RunFiles};
use crate::formats::{Format, Sniffed, files};
use crate::stats::{self, Table};

/// The table of a run that is given as a folder, a file of model output or a stored table.
pub fn load(run: &Path, reading: &Reading) -> Result<Table> {
    load_for(run, reading, None)
}

/// [`load`] for a table that may be written to `output`, which may not replace a file of the run.
pub fn load_for(run: &Path, reading: &Reading, output: Option<&Path>) -> Result<Table> {
    ensure!(
        !baseline::is_baseline(run),
        "{} is a baseline, not a run; give the folder that the model wrote",
        run.display()
    );
    if is_table(run) {
        return table::read(run);
    }
    let opened = RunFiles::open(run, reading)?;
    if let Some(output) = output.filter(|output| output.exists() && !is_table(output)) {
        // The run may have it under another name, by a link.
        let mut read = opened.files().map(|(_, file)| &file.dataset.path);
        ensure!(
            !output.canonicalize()?.starts_with(run.canonicalize()?)
                && !read.any(|file| files::replaces(output, file)),
            "{} is one of the run's own files; write the table elsewhere",
            output.display()
        );
    }
    stats::reduce_run(&opened).with_context(|| format!("in {}", run.display()))
}

/// Whether `path` is a stored table, going by its content.
pub fn is_table(path: &Path) -> bool {
    path.is_file() && Sniffed::new(path).is_ok_and(|file| file.format == Some(Format::Table))
}
