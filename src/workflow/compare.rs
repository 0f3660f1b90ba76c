//! From two runs, tables or baselines to their differences.

use std::path::Path;

use anyhow::Result;

use crate::diff::{self, Allowances, Diff, OtherFiles};
use crate::formats::run::inventory::Basis;
use crate::formats::run::{NoOutput, Reading, RunFiles};
use crate::stats::{self, Role, Table};
use crate::store;

/// Compares every cell, and the files that hold no variables.
pub fn cells(a: &RunFiles, b: &RunFiles, allowances: &Allowances) -> Result<Diff> {
    let mut diff = diff::runs(a, b, allowances, None)?;
    diff.add_files(OtherFiles::of_runs([a, b], !allowances.is_empty())?);
    Ok(diff)
}

/// Two tables that can be compared. `open` gives the run of a side, 0 or 1, that is not a table yet. It is reduced
/// as the other side was.
pub fn comparable(
    [a, b]: [Option<Table>; 2],
    open: impl Fn(usize, &Reading) -> Result<RunFiles>,
) -> Result<[Table; 2]> {
    let reading = a.iter().chain(&b).next().map(|table| table.reading.clone()).unwrap_or_default();
    let mut a = a.map_or_else(|| stats::reduce_run(&open(0, &reading)?), Ok)?;
    let mut b =
        b.map_or_else(|| stats::reduce_run(&candidate(open(1, &reading), &reading)?), Ok)?;
    narrow(&mut b, &a)?;
    narrow(&mut a, &b)?;
    for table in [&mut a, &mut b].into_iter().filter(|own| own.inventory.is_settled()) {
        table.drop_stated_series();
    }
    Ok([a, b])
}

/// Takes out of a run's table what `other` cannot be compared in.
fn narrow(table: &mut Table, other: &Table) -> Result<()> {
    if table.is_newer_than(other) {
        table.narrow_to_format_1(other);
    } else if other.inventory.is_settled() && !table.inventory.is_settled() {
        table.omit_like(other)?;
    } else if table.inventory.basis == Basis::OneRun {
        // The digests of free text stand for its numbers.
        table.series.retain(|series| series.role != Role::Printed);
    }
    Ok(())
}

/// The table, if `path` is a stored table or a baseline.
pub fn stored(path: &Path) -> Result<Option<Table>> {
    if store::baseline::is_baseline(path) {
        return Ok(Some(store::baseline::read(path)?.reference));
    }
    store::is_table(path).then(|| store::table::read(path)).transpose()
}

/// A candidate that wrote nothing differs from its reference; that is no error.
pub fn candidate(opened: Result<RunFiles>, reading: &Reading) -> Result<RunFiles> {
    opened.or_else(|error| match error.is::<NoOutput>() {
        true => Ok(RunFiles { reading: reading.clone(), ..RunFiles::default() }),
        false => Err(error),
    })
}
