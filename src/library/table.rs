//! A run's statistics, from files or from memory.

use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;

use anyhow::{Context, bail, ensure};

use super::array::Arrays;
use super::error::OrKind;
use super::{Array, Error, ErrorKind, Layout, Reading};
use crate::{report, stats, store};

/// One run, reduced to a row of statistics for each variable, step and level.
///
/// Printed with `{}`, it shows how the run was read.
#[derive(Clone, Debug)]
pub struct Table(pub(super) stats::Table);

/// The statistics of one variable at one step and level, over its valid cells.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Row<'a> {
    /// The series of files that holds the variable, or `arrays`.
    pub stream: &'a str,
    /// The variable's name.
    pub variable: &'a str,
    /// The step, counted from 0.
    pub step: usize,
    /// The level, counted from 0.
    pub level: usize,
    /// How many cells are finite and not missing. With none, the statistics are NaN.
    pub valid: u64,
    /// The mean value.
    pub mean: f64,
    /// The smallest value.
    pub min: f64,
    /// The largest value.
    pub max: f64,
}

impl Table {
    /// Reduces a folder or a file of model output, or loads a saved table.
    ///
    /// A saved table was read already, so `reading` does not change it.
    pub fn read(run: impl AsRef<Path>, reading: &Reading) -> Result<Self, Error> {
        store::load(run.as_ref(), &reading.0).map(Self).or_kind(ErrorKind::Read)
    }

    /// Reduces arrays where they lie in memory. A NetCDF file of them gives the same table.
    pub fn from_arrays(arrays: &[Array<'_>], reading: &Reading) -> Result<Self, Error> {
        let arrays = Arrays::new(arrays).or_kind(ErrorKind::InvalidArray)?;
        // SAFETY: the run is dropped here, and a table holds no part of it.
        let run = unsafe { arrays.into_run(&reading.0) }.or_kind(ErrorKind::Read)?;
        stats::reduce_run(&run).map(Self).or_kind(ErrorKind::Read)
    }

    /// Adds the steps of `next`, which must have the same variables. So a model can reduce its
    /// state after each step, and need not keep it.
    pub fn append(&mut self, next: Self) -> Result<(), Error> {
        let steps = self.0.steps();
        ensure_continues(&self.0, &next.0)
            .with_context(|| format!("step {steps} is unlike the first"))
            .or_kind(ErrorKind::InvalidArray)?;
        for (series, next) in self.0.series.iter_mut().zip(next.0.series) {
            series.steps.extend(next.steps);
            series.rows.extend(next.rows);
        }
        Ok(())
    }

    /// The ways in which an [`Array`] can stand for each variable. Use it to name the dimensions of
    /// a candidate's arrays, if they come without names.
    pub fn layouts(&self) -> Vec<Layout<'_>> {
        self.0.series.iter().flat_map(|series| Layout::all_of(series, &self.0.reading)).collect()
    }

    /// Writes the table to a file whose name ends in `.csv` or `.parquet`.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        store::tidy::check_name(path.as_ref()).or_kind(ErrorKind::Write)?;
        store::table::write(path.as_ref(), &self.0).or_kind(ErrorKind::Write)
    }

    /// How this run was read, with all that was inferred. Use it to read other runs in the same way.
    pub fn reading(&self) -> Reading {
        Reading(self.0.reading.clone())
    }

    /// The rows of all numeric variables, in order of stream, variable, step and level.
    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        self.0.series.iter().filter(|series| !series.role.is_digest()).flat_map(|series| {
            let levels = series.levels();
            series.rows.iter().enumerate().map(move |(position, row)| Row {
                stream: &series.stream,
                variable: &series.variable,
                step: position / levels,
                level: position % levels,
                valid: row.valid,
                mean: row.mean,
                min: row.min,
                max: row.max,
            })
        })
    }
}

fn ensure_continues(first: &stats::Table, next: &stats::Table) -> anyhow::Result<()> {
    let [ours, theirs] = [first, next].map(|table| {
        BTreeSet::from_iter(table.series.iter().map(|series| (&series.stream, &series.variable)))
    });
    if let Some((_, name)) = ours.symmetric_difference(&theirs).next() {
        bail!("only one of them has {name}; give every field at every step");
    }
    for (ours, theirs) in first.series.iter().zip(&next.series) {
        if let Some((_, detail)) = ours.unlike(theirs) {
            bail!("{} {detail}", ours.variable);
        }
        ensure!(
            (&ours.timing, ours.storage) == (&theirs.timing, theirs.storage),
            "{} has another type, or counts time in other units",
            ours.variable
        );
    }
    Ok(())
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&report::reading::render(&self.0))
    }
}
