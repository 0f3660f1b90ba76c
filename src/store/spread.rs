//! A baseline's tables by (stream, variable, step): the spread, and each member's deviations.

use std::hash::Hasher;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value::Null;
use twox_hash::XxHash3_64;

use super::tidy::Type::{Float, Integer, Text};
use super::tidy::{Batch, Column, Schema};
use crate::stats::{Series, Table};
use crate::tolerance::{ByStep, Deviation, Measures, Member, Statistic};

const SPREAD: Schema = Schema {
    kind: "spread",
    format: 1,
    columns: &[
        ("stream", Text),
        ("variable", Text),
        ("step", Integer),
        ("statistic", Text),
        ("spread", Float),
    ],
};

#[rustfmt::skip]
const DEVIATIONS: Schema = Schema {
    kind: "deviations",
    format: 1,
    columns: &[
        ("member", Text), ("stream", Text), ("variable", Text), ("step", Integer),
        ("mean", Float), ("min", Float), ("max", Float), ("field", Float), ("level", Float), ("cells", Float),
        ("bits_differ", Integer),
    ],
};

const STATISTICS: usize = Statistic::ALL.len();

/// Every (series, step) of a table, in order.
fn steps(reference: &Table) -> Vec<(&Series, usize)> {
    let all = reference.series.iter();
    all.flat_map(|series| (0..series.steps.len()).map(move |step| (series, step))).collect()
}

/// The stream, variable and step columns.
fn keys<'a>(rows: impl Iterator<Item = (&'a Series, usize)> + Clone) -> [Column; 3] {
    [
        Column::text(rows.clone().map(|(series, _)| series.stream.as_str())),
        Column::text(rows.clone().map(|(series, _)| series.variable.as_str())),
        Column::Integer(rows.map(|(_, step)| step as i64).collect()),
    ]
}

fn by_step<T>(reference: &Table, mut flat: impl Iterator<Item = T>) -> ByStep<T> {
    reference.series.iter().map(|series| flat.by_ref().take(series.steps.len()).collect()).collect()
}

pub fn write(path: &Path, reference: &Table, spread: &ByStep<Measures>) -> Result<()> {
    let steps = steps(reference);
    let values: Vec<_> = spread.iter().flatten().flat_map(|measures| measures.0).collect();
    let make = |rows: Range<usize>| {
        let mut columns = Vec::from(keys(rows.clone().map(|row| steps[row / STATISTICS])));
        columns.push(Column::text(rows.clone().map(|row| Statistic::ALL[row % STATISTICS].name())));
        columns.push(Column::Float(values[rows].to_vec()));
        columns
    };
    SPREAD.write(path, values.len(), Null, &make)
}

/// The values in the file's order. The baseline's checksum vouches for that order.
pub fn read(path: &Path) -> Result<Vec<f64>> {
    let take = |batch: &dyn Batch| {
        let values = batch.floats("spread")?;
        if let Some(row) = values.iter().position(|value| !(value.is_finite() && *value >= 0.0)) {
            let variable = batch.texts("variable", &[row])?.concat();
            let statistic = batch.texts("statistic", &[row])?.concat();
            anyhow::bail!(
                "the spread of {variable} ({statistic}) is empty, negative or not finite; derive the baseline again"
            );
        }
        Ok(values)
    };
    Ok(SPREAD.read(path, take)?.1.concat())
}

pub fn arrange(reference: &Table, values: &[f64]) -> Option<ByStep<Measures>> {
    let wanted: usize = reference.series.iter().map(|series| series.steps.len() * STATISTICS).sum();
    (values.len() == wanted).then(|| {
        by_step(reference, values.as_chunks().0.iter().map(|measures| Measures(*measures)))
    })
}

/// It depends on the baseline's format, so that no baseline can pass for an older one, whose
/// settings have no checksum.
pub fn checksum<'a>(format: u32, measures: impl Iterator<Item = &'a Measures>) -> String {
    let mut hasher = XxHash3_64::with_seed(format.saturating_sub(1).into());
    measures.for_each(|measures| hasher.write(bytemuck::cast_slice(&measures.0)));
    format!("{:016x}", hasher.finish())
}

pub fn write_deviations(
    path: &Path,
    reference: &Table,
    members: &[Member],
    deviations: &[ByStep<Deviation>],
) -> Result<()> {
    let steps = steps(reference);
    let all: Vec<_> = deviations.iter().flatten().flatten().collect();
    let make = |rows: Range<usize>| {
        let mut columns =
            vec![Column::text(rows.clone().map(|row| members[row / steps.len()].name.as_str()))];
        columns.extend(keys(rows.clone().map(|row| steps[row % steps.len()])));
        let deviations = &all[rows];
        let by = |statistic| Column::Float(deviations.iter().map(|d| d.by[statistic]).collect());
        columns.extend(Statistic::ALL.map(by));
        columns.push(Column::Integer(deviations.iter().map(|d| d.bits_differ.into()).collect()));
        columns
    };
    DEVIATIONS.write(path, all.len(), Null, &make)
}

pub fn read_deviations(
    path: &Path,
    reference: &Table,
    members: usize,
) -> Result<Vec<ByStep<Deviation>>> {
    let take = |batch: &dyn Batch| {
        let by = Result::<Vec<_>>::from_iter(Statistic::ALL.map(|own| batch.floats(own.name())))?;
        let flags = batch.integers("bits_differ")?.into_iter().enumerate();
        Ok(Vec::from_iter(flags.map(|(row, flag)| Deviation {
            by: Measures(std::array::from_fn(|at| by[at][row])),
            bits_differ: flag != 0,
        })))
    };
    let (label, batches) = DEVIATIONS.read(path, take)?;
    let fits =
        members.checked_mul(steps(reference).len()).context("too many members")? == label.rows;
    ensure!(
        fits,
        "{} does not belong to this baseline; restore it, or derive the baseline again",
        path.display()
    );
    let mut flat = batches.into_iter().flatten();
    Ok((0..members).map(|_| by_step(reference, flat.by_ref())).collect())
}
