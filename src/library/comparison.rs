//! Two runs, cell by cell.

use std::fmt;
use std::path::Path;

use anyhow::{Result, bail, ensure};

use super::array::Arrays;
use super::error::OrKind;
use super::{Array, Error, ErrorKind, Reading, Table};
use crate::diff::{self, Allowances, Bound, Diff, Likeness};
use crate::formats::run::{self, RunFiles};
use crate::workflow::compare::{candidate, cells, comparable, stored};
use crate::{report, stats};

/// How to compare two runs, as `probe diff` does. The default asks for the same bits.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Comparison {
    atol: Option<f64>,
    rtol: Option<f64>,
    ulps: Option<u64>,
    reading: Reading,
}

/// One of the two runs of a [`Comparison`].
#[derive(Clone, Copy, Debug)]
pub enum Side<'a> {
    /// A folder, a file, a saved table or a baseline.
    Path(&'a Path),
    /// Arrays in memory.
    Arrays(&'a [Array<'a>]),
    /// A table. It holds no cells, so it only tells whether the bits are the same.
    Table(&'a Table),
}

impl Comparison {
    /// Allows `|a - b| <= atol + rtol * |a|` in each cell of a real field.
    pub fn bounds(mut self, atol: Option<f64>, rtol: Option<f64>) -> Self {
        (self.atol, self.rtol) = (atol, rtol);
        self
    }

    /// Also allows so many units in the last place.
    pub fn ulps(mut self, ulps: u64) -> Self {
        self.ulps = Some(ulps);
        self
    }

    /// Sets how the runs are read. A table or a baseline says that itself.
    pub fn reading(mut self, reading: Reading) -> Self {
        self.reading = reading;
        self
    }

    /// Tells how `b` differs from the reference `a`.
    pub fn compare(&self, a: Side<'_>, b: Side<'_>) -> Result<Difference, Error> {
        self.diff([a, b]).map(Difference).or_kind(ErrorKind::Compare)
    }

    fn diff(&self, sides: [Side<'_>; 2]) -> Result<Diff> {
        let allowances = self.allowances()?;
        // SAFETY: each run is dropped in this function, and a `Diff` holds no part of one.
        let open = |side: usize, reading: &run::Reading| unsafe { sides[side].open(reading) };
        let tables = [sides[0].table()?, sides[1].table()?];
        if tables.iter().any(Option::is_some) {
            ensure!(
                allowances.is_empty(),
                "a stats table or a baseline holds no cell values, so probe can only say whether \
                 it is identical; give no bounds"
            );
            let [a, b] = comparable(tables, open)?;
            return diff::tables(&a, &b, None);
        }
        let a = open(0, &self.reading.0.clone().with_whole_fields())?;
        cells(&a, &candidate(open(1, &a.reading), &a.reading)?, &allowances)
    }

    fn allowances(&self) -> Result<Allowances> {
        let mut reals = self.atol.iter().chain(&self.rtol);
        ensure!(
            reals.all(|bound| bound.is_finite() && *bound >= 0.0),
            "atol and rtol must be finite numbers from 0 up"
        );
        Ok(Allowances {
            atol: for_all(self.atol)?,
            rtol: for_all(self.rtol)?,
            ulps: for_all(self.ulps)?,
        })
    }
}

fn for_all<T>(bound: Option<T>) -> Result<Vec<Bound<T>>> {
    bound.into_iter().map(|value| Bound::new(None, value)).collect()
}

impl Side<'_> {
    fn table(self) -> Result<Option<stats::Table>> {
        match self {
            Self::Path(path) => stored(path),
            Self::Arrays(_) => Ok(None),
            Self::Table(table) => Ok(Some(table.0.clone())),
        }
    }

    /// # Safety
    ///
    /// As [`Arrays::into_run`].
    unsafe fn open(self, reading: &run::Reading) -> Result<RunFiles> {
        match self {
            Self::Path(path) => RunFiles::open(path, reading),
            // SAFETY: the caller's promise.
            Self::Arrays(arrays) => unsafe { Arrays::new(arrays)?.into_run(reading) },
            Self::Table(_) => bail!("a table holds no cells"),
        }
    }
}

/// How two runs differ.
///
/// Printed with `{}`, it is the report of `probe diff`. Serialized, it is that command's JSON.
#[derive(Clone, Debug, serde::Serialize)]
#[serde(transparent)]
#[must_use = "the runs may differ; look at `passed`"]
pub struct Difference(Diff);

impl Difference {
    /// Whether the runs are identical, or within the bounds.
    pub fn passed(&self) -> bool {
        self.0.passed()
    }

    /// Whether the runs have the same bits.
    pub fn is_identical(&self) -> bool {
        self.0.verdict == Likeness::Identical
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&report::diff::text(&self.0, false))
    }
}
