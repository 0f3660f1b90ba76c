//! The flags that say how to read a run, shared by every command that takes one.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::formats::arrays::raw::Raw;
use crate::formats::run::{Output, Reading};
use crate::store;

#[derive(Clone, Debug, Default, PartialEq, clap::Args)]
#[command(next_help_heading = "Reading runs (probe infers what you do not give)")]
pub struct ReadingArgs {
    /// Read only the files of a folder that match (repeatable)
    #[arg(long, value_name = "PATTERN")]
    files: Vec<String>,
    /// Leave out the files, or FILE:VARIABLE, that match; reports show the reason (repeatable)
    #[arg(long, value_name = "PATTERN=REASON", value_parser = ignored)]
    ignore: Vec<(String, String)>,
    /// Read the files that match as bare values, such as '*.bin=big-endian float32 40x30' (repeatable)
    #[arg(long, value_name = "PATTERN=TYPE", value_parser = raw)]
    raw: Vec<(String, Raw)>,
    /// The time dimension, or "none"
    #[arg(long, value_name = "DIM", allow_hyphen_values = true)]
    time: Option<String>,
    /// The horizontal grids, such as lat:lon,ncells, or positions such as -2:-1
    #[arg(long, value_name = "DIMS", value_delimiter = ',', allow_hyphen_values = true)]
    horizontal: Vec<String>,
    /// Read only the variables that match
    #[arg(long, value_name = "PATTERN", value_delimiter = ',')]
    include: Vec<String>,
    /// Leave out the variables that match
    #[arg(long, value_name = "PATTERN", value_delimiter = ',')]
    exclude: Vec<String>,
    /// Leave out cells at the edges: 3 for every horizontal dimension, lat=3, or ncells=500:0
    #[arg(long, value_name = "CELLS", value_delimiter = ',', value_parser = halo, allow_hyphen_values = true)]
    halo: Vec<(String, [usize; 2])>,
    /// Values that mark a missing cell although the files do not say so
    #[arg(long, value_name = "VALUE", value_delimiter = ',', allow_hyphen_values = true)]
    missing: Vec<f64>,
}

impl ReadingArgs {
    pub fn is_given(&self) -> bool {
        *self != Self::default()
    }

    /// Refuses flags that would do nothing, since `run` is a stored table.
    pub fn for_run(&self, run: &Path) -> Result<Reading> {
        ensure!(
            !(self.is_given() && store::is_table(run)),
            "{} is a stats table, so the flags for reading cannot change it; give them to `probe \
             stats` when you write the table",
            run.display()
        );
        Ok(self.reading())
    }

    /// Like [`Self::for_run`], but things can still be left out of stored tables.
    pub fn for_ensemble(&self, reference: &Path) -> Result<Reading> {
        Self { ignore: Vec::new(), ..self.clone() }.for_run(reference)?;
        Ok(self.reading())
    }

    pub fn reading(&self) -> Reading {
        let Self { files, ignore, raw, time, horizontal, include, exclude, halo, missing } =
            self.clone();
        let halo = BTreeMap::from_iter(halo);
        Reading {
            inferred: Output { files, time, horizontal, include, exclude, halo, missing },
            ignored: ignore.into_iter().collect(),
            raw: raw.into_iter().collect(),
            ..Reading::default()
        }
    }
}

fn ignored(text: &str) -> Result<(String, String)> {
    let parts = text.split_once('=').filter(|(_, reason)| !reason.trim().is_empty());
    let (pattern, reason) = parts.context("give the reason too: PATTERN=REASON")?;
    Ok((pattern.trim().to_owned(), reason.trim().to_owned()))
}

fn raw(text: &str) -> Result<(String, Raw)> {
    let (pattern, raw) = text.rsplit_once('=').context("give the type too: PATTERN=TYPE")?;
    Ok((pattern.trim().to_owned(), raw.parse()?))
}

fn halo(text: &str) -> Result<(String, [usize; 2])> {
    let (dimension, widths) = text.split_once('=').unwrap_or(("*", text));
    let (start, end) = widths.split_once(':').unwrap_or((widths, widths));
    let cells =
        |width: &str| width.trim().parse().ok().context("expected N, DIM=N or DIM=START:END");
    Ok((dimension.trim().to_owned(), [cells(start)?, cells(end)?]))
}
