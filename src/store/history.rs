//! The history of a suite: a folder with one Parquet file for each run.
//!
//! A file appears by rename, under a name of its own, and is never changed. So any number of suites
//! can share the folder without a lock, and copying files merges two histories. The names give
//! the order, and a new one always sorts last, whatever the clock says.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::ErrorKind;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value::Null;

use super::tidy::Type::{Float, Integer, Text};
use super::tidy::{Batch, Column, Schema};

#[rustfmt::skip]
const HISTORY: Schema = Schema {
    kind: "history",
    format: 1,
    columns: &[
        ("time", Text), ("revision", Text), ("experiment", Text), ("item", Text), ("status", Text),
        ("baseline", Text), ("stream", Text), ("variable", Text), ("statistic", Text),
        ("step", Integer), ("ratio", Float), ("seconds", Float),
    ],
};

const PREFIX: &str = "suite-";
/// A file's stamp is a time to the microsecond, with a digit for each `#`.
const STAMP: &str = "########T######.######Z";

/// The `statistic` of a timer.
pub const TIMER: &str = "seconds";

/// An item of one suite run, or one variable of that item.
#[derive(Clone, Debug, Default)]
pub struct HistoryRow {
    /// When the suite started, in RFC 3339 and UTC.
    pub time: String,
    pub revision: String,
    pub experiment: String,
    pub item: String,
    /// The item's.
    pub status: String,
    /// Changes when the baseline's numbers do.
    pub baseline: String,
    pub stream: String,
    /// Empty in the item's own row, which comes before those of its variables.
    pub variable: String,
    /// With `step`, where the ratio is largest. It is [`TIMER`] in a timer's row.
    pub statistic: String,
    /// -1 in the item's own row.
    pub step: i64,
    /// The largest deviation over its limit; NaN if there was no comparison.
    pub ratio: f64,
    /// The wall time of the item's run, or a timer's time; NaN if there was none.
    pub seconds: f64,
}

/// Adds the rows of a suite that started at `time`.
pub fn append(folder: &Path, time: &str, rows: &[HistoryRow]) -> Result<()> {
    let stamp = next_stamp(folder, time);
    let path =
        folder.join(format!("{PREFIX}{stamp}-{:016x}.parquet", RandomState::new().hash_one(time)));
    let make = |range: Range<usize>| {
        let rows = &rows[range];
        let text = |of: fn(&HistoryRow) -> &str| Column::text(rows.iter().map(of));
        vec![
            text(|row| &row.time),
            text(|row| &row.revision),
            text(|row| &row.experiment),
            text(|row| &row.item),
            text(|row| &row.status),
            text(|row| &row.baseline),
            text(|row| &row.stream),
            text(|row| &row.variable),
            text(|row| &row.statistic),
            Column::Integer(rows.iter().map(|row| row.step).collect()),
            Column::Float(rows.iter().map(|row| row.ratio).collect()),
            Column::Float(rows.iter().map(|row| row.seconds).collect()),
        ]
    };
    HISTORY.write(&path, rows.len(), Null, &make)?;
    File::open(&path)
        .and_then(|file| file.sync_all())
        .with_context(|| format!("cannot write {}", path.display()))
}

/// `time` as a stamp, or else the one just after the folder's latest.
fn next_stamp(folder: &Path, time: &str) -> String {
    let own = time.replace(['-', ':'], "");
    let number = |name: &str| -> Option<u128> {
        let digits = name.get(..STAMP.len())?.replace(['T', '.', 'Z'], "");
        digits.parse().ok()
    };
    // A folder that cannot be listed cannot be written either, and that is the error to give.
    let files = files_in(folder).unwrap_or_default();
    let stamps = files.iter().filter_map(|file| file.file_name()?.to_str()?.strip_prefix(PREFIX));
    match stamps.filter_map(number).max().filter(|&latest| Some(latest) >= number(&own)) {
        Some(latest) => {
            let digits = format!("{:020}", latest + 1);
            format!("{}T{}.{}Z", &digits[..8], &digits[8..14], &digits[14..])
        }
        None => own,
    }
}

/// The file of each run, the oldest first.
pub fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = match fs::read_dir(folder).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        entries => entries.with_context(|| format!("cannot list {}", folder.display()))?,
    };
    let is_run = |name: &str| name.starts_with(PREFIX) && name.ends_with(".parquet");
    let runs = entries.iter().filter(|entry| entry.file_name().to_str().is_some_and(is_run));
    let mut files: Vec<_> = runs.map(fs::DirEntry::path).collect();
    files.sort();
    Ok(files)
}

/// The rows of one run. Those of variables have only their names and figures.
pub fn read(path: &Path) -> Result<Vec<HistoryRow>> {
    let take = |batch: &dyn Batch| {
        let steps = batch.integers("step")?;
        let (items, variables): (Vec<_>, Vec<_>) =
            (0..batch.rows()).partition(|&row| steps[row] < 0);
        let mut rows = vec![HistoryRow::default(); batch.rows()];
        let mut text =
            |column: &str, wanted: &[usize], field: fn(&mut HistoryRow) -> &mut String| {
                let texts = wanted.iter().zip(batch.texts(column, wanted)?);
                texts.for_each(|(&row, text)| *field(&mut rows[row]) = text);
                anyhow::Ok(())
            };
        text("time", &items, |row| &mut row.time)?;
        text("revision", &items, |row| &mut row.revision)?;
        let all = Vec::from_iter(0..batch.rows());
        text("experiment", &all, |row| &mut row.experiment)?;
        text("item", &all, |row| &mut row.item)?;
        text("status", &items, |row| &mut row.status)?;
        text("baseline", &items, |row| &mut row.baseline)?;
        text("stream", &variables, |row| &mut row.stream)?;
        text("variable", &variables, |row| &mut row.variable)?;
        text("statistic", &variables, |row| &mut row.statistic)?;
        let floats = batch.floats("ratio")?.into_iter().zip(batch.floats("seconds")?);
        for ((row, step), (ratio, seconds)) in rows.iter_mut().zip(steps).zip(floats) {
            ensure!(
                ratio.is_nan() || (0.0..=f64::MAX).contains(&ratio),
                "it has a ratio of {ratio:e}"
            );
            (row.step, row.ratio, row.seconds) = (step, ratio, seconds);
        }
        Ok(rows)
    };
    Ok(HISTORY.read(path, take)?.1.into_iter().flatten().collect())
}
