//! Long, tidy tables as CSV or Parquet, with the same columns in both and exact floats.
//!
//! A file has a [`Label`] that says what it is, and is written and read in batches of rows, on
//! all threads, so that no second copy of a large table is ever in memory.

mod csv;
mod parquet;

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use crate::formats::files;

/// The rows in a batch. A column of them fits a core's cache.
pub const BATCH: usize = 8192;

/// The first line of a CSV file, after `# probe `; the key `probe` in Parquet's metadata.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Label {
    pub kind: String,
    pub format: u32,
    pub rows: usize,
    /// Whatever else this kind of table has to say.
    #[serde(default, skip_serializing_if = "serde_json::Value::is_null")]
    pub about: serde_json::Value,
}

/// A kind of table.
pub struct Schema {
    pub kind: &'static str,
    /// The version that is written. This one and all before it are read.
    pub format: u32,
    pub columns: &'static [(&'static str, Type)],
}

/// What a column holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Type {
    Text,
    Integer,
    /// NaN is an empty cell in CSV.
    Float,
}

/// One column of a batch that is being written.
pub enum Column {
    /// Each text, with the number of rows in a run that have it.
    Text(Vec<(String, usize)>),
    Integer(Vec<i64>),
    Float(Vec<f64>),
}

impl Column {
    /// A text column from the value of each row.
    pub fn text<'a>(values: impl IntoIterator<Item = &'a str>) -> Self {
        let mut runs: Vec<(String, usize)> = Vec::new();
        for value in values {
            match runs.last_mut() {
                Some((last, count)) if last == value => *count += 1,
                _ => runs.push((value.to_owned(), 1)),
            }
        }
        Self::Text(runs)
    }
}

/// Some rows of a file that is being read. A column is decoded when it is asked for.
pub trait Batch {
    fn rows(&self) -> usize;
    fn floats(&self, column: &str) -> Result<Vec<f64>>;
    fn integers(&self, column: &str) -> Result<Vec<i64>>;
    /// The texts in the given rows, which ascend.
    fn texts(&self, column: &str, rows: &[usize]) -> Result<Vec<String>>;
}

/// Makes the columns of the rows in a range, in the schema's order.
type Maker<'a> = &'a (dyn Fn(std::ops::Range<usize>) -> Vec<Column> + Sync);

fn batches(rows: usize, len: usize) -> Vec<std::ops::Range<usize>> {
    (0..rows).step_by(len).map(|first| first..rows.min(first + len)).collect()
}

/// Refuses a name that does not say which format to write.
pub fn check_name(path: &Path) -> Result<()> {
    is_parquet_name(path).map(drop)
}

fn is_parquet_name(path: &Path) -> Result<bool> {
    match path.extension().and_then(|end| end.to_str()).map(str::to_lowercase).as_deref() {
        Some("parquet") => Ok(true),
        Some("csv") => Ok(false),
        _ => bail!(
            "cannot tell the format for {}; end the name with .csv or .parquet",
            path.display()
        ),
    }
}

impl Schema {
    /// Writes `rows` rows by rename, as CSV or Parquet according to the name.
    pub fn write(
        &self,
        path: &Path,
        rows: usize,
        about: serde_json::Value,
        make: Maker,
    ) -> Result<()> {
        let label = serde_json::to_string(&Label {
            kind: self.kind.to_owned(),
            format: self.format,
            rows,
            about,
        })?;
        let write = if is_parquet_name(path)? { parquet::write } else { csv::write };
        files::write_with(path, |out| write(out, self, &label, rows, make))
    }

    /// Reads a file of either format, and gives what `take` makes of each batch, in order.
    pub fn read<T: Send>(
        &self,
        path: &Path,
        take: impl Fn(&dyn Batch) -> Result<T> + Sync,
    ) -> Result<(Label, Vec<T>)> {
        let mut parts = Vec::new();
        Ok((self.read_each(path, take, |part| parts.push(part))?, parts))
    }

    /// As [`Self::read`], but `keep` gets each part while later ones are still unread.
    pub fn read_each<T: Send>(
        &self,
        path: &Path,
        take: impl Fn(&dyn Batch) -> Result<T> + Sync,
        mut keep: impl FnMut(T),
    ) -> Result<Label> {
        files::refuse_lfs_pointer(path)?;
        (|| {
            let mut file = std::fs::File::open(path)?;
            let mut magic = Vec::new();
            file.by_ref().take(4).read_to_end(&mut magic)?;
            let counted = |batch: &dyn Batch| Ok((batch.rows(), take(batch)?));
            let mut rows = 0;
            let keep = &mut |(count, part)| {
                rows += count;
                keep(part);
            };
            let label = if magic == b"PAR1" { parquet::read(&file, self, &counted, keep)? } else { csv::read(path, self, &counted, keep)? };
            ensure!(rows == label.rows, "it has {rows} of its {} rows, so it was cut or edited; restore it or write it again", label.rows);
            Ok(label)
        })()
        .with_context(|| format!("cannot read {}", path.display()))
    }

    fn accept(&self, label: Option<&str>) -> Result<Label> {
        let label: Label = label.and_then(|text| serde_json::from_str(text).ok()).with_context(|| {
            format!(
                "it lacks the label of a probe {} table. Another program wrote it or saved it again, \
                 which can also round its numbers; use the file as probe wrote it",
                self.kind
            )
        })?;
        ensure!(
            label.kind == self.kind,
            "it is a {} table, where a {} table is needed",
            label.kind,
            self.kind
        );
        ensure!(
            label.format <= self.format,
            "it has format {}, and this probe reads up to {}; upgrade probe",
            label.format,
            self.format
        );
        Ok(label)
    }
}
