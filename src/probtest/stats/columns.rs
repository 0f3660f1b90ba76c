//! Text tables, by the arguments that probtest would give to pandas. Each column is a variable,
//! the first index column holds the times, and rows of the same time are its levels.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::piece::Piece;
use crate::formats::{Scalar, files};
use crate::probtest::tables::{Triple, number};

const LARGEST_FILE: u64 = 256 << 20;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Columns {
    #[serde(alias = "sep")]
    delimiter: Option<String>,
    delim_whitespace: bool,
    /// A number of lines, or a list of their positions.
    skiprows: Value,
    skipfooter: usize,
    nrows: Option<usize>,
    comment: Option<char>,
    decimal: Option<char>,
    /// The outer `None`: not given. The inner: there is no header.
    #[serde(deserialize_with = "given")]
    header: Option<Option<usize>>,
    names: Option<Vec<String>>,
    /// Positions or names.
    usecols: Value,
    index_col: Value,
    /// These change nothing here.
    #[serde(rename = "engine")]
    _engine: Value,
    #[serde(rename = "skipinitialspace")]
    _skip_initial_space: Value,
}

fn given<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Option<Option<usize>>, D::Error> {
    Option::deserialize(input).map(Some)
}

/// A line's number and cells.
type TextLine = (usize, Vec<String>);

impl Columns {
    pub(super) fn read(&self, paths: &[PathBuf]) -> Result<Vec<Piece>> {
        let mut pieces = Vec::new();
        for (file, path) in paths.iter().enumerate() {
            let found = self.pieces(file, &files::read_text(path, LARGEST_FILE)?);
            pieces.extend(found.with_context(|| format!("cannot read {}", path.display()))?);
        }
        Ok(pieces)
    }

    fn is_skipped(&self, line: usize) -> bool {
        match &self.skiprows {
            Value::Array(lines) => lines.contains(&line.into()),
            count => (line as u64) < count.as_u64().unwrap_or(0),
        }
    }

    fn number(&self, cell: &str) -> Option<f64> {
        number::parse(&cell.replace(self.decimal.unwrap_or('.'), "."))
    }

    fn rows(&self, text: &str) -> Result<Vec<TextLine>> {
        let delimiter =
            if self.delim_whitespace { r"\s+" } else { self.delimiter.as_deref().unwrap_or(",") };
        let pattern =
            if delimiter.len() == 1 { regex::escape(delimiter) } else { delimiter.to_owned() };
        let separator =
            regex::Regex::new(&pattern).context("its delimiter is not a regular expression")?;
        let (lines, mut rows) = (Vec::from_iter(text.lines()), Vec::new());
        let kept = lines[..lines.len().saturating_sub(self.skipfooter)].iter().enumerate();
        for (position, line) in kept.filter(|(position, _)| !self.is_skipped(*position)) {
            let line = self.comment.and_then(|mark| line.split(mark).next()).unwrap_or(line);
            let line = if delimiter.len() == 1 { line } else { line.trim() };
            let cells = separator.split(line).map(|cell| cell.trim().trim_matches('"').to_owned());
            let cells = Vec::from_iter(cells);
            if cells.iter().any(|cell| !cell.is_empty()) {
                rows.push((position + 1, cells));
            }
        }
        Ok(rows)
    }

    /// The names of the columns, and the rows below them, each with as many cells.
    fn table(&self, text: &str) -> Result<(Vec<String>, Vec<TextLine>)> {
        let mut rows = self.rows(text)?;
        let header = self.header.unwrap_or(self.names.is_none().then_some(0));
        let heading = header
            .and_then(|last| rows.drain(..rows.len().min(last.saturating_add(1))).next_back());
        rows.truncate(self.nrows.unwrap_or(usize::MAX));
        ensure!(!rows.is_empty(), "it has no rows; see whether the run finished, and skiprows");
        let names = self.names.clone().or(heading.map(|(_, names)| names));
        let names = distinct(
            names.unwrap_or_else(|| (0..rows[0].1.len()).map(|n| n.to_string()).collect()),
        );
        if let Some((line, cells)) = rows.iter().find(|(_, cells)| cells.len() != names.len()) {
            bail!(
                "line {line} has {} cells for {} columns; the file may be cut, or parser_args wrong",
                cells.len(),
                names.len()
            );
        }
        Ok((names, rows))
    }

    fn pieces(&self, file: usize, text: &str) -> Result<Vec<Piece>> {
        let (names, rows) = self.table(text)?;
        let all = Vec::from_iter(0..names.len());
        let mut used =
            if self.usecols.is_null() { all } else { choose(&self.usecols, &all, &names)? };
        used.sort_unstable();
        let index = choose(&self.index_col, &used, &names)?;
        let steps: Vec<_> =
            rows.chunk_by(|a, b| index.len() > 1 && a.1[index[0]] == b.1[index[0]]).collect();
        let levels = steps[0].len();
        if let Some(odd) = steps.iter().find(|step| step.len() != levels) {
            bail!(
                "the time in line {} has {} rows, and the first {levels}; the file may be cut",
                odd[0].0,
                odd.len()
            );
        }
        let times = steps.iter().map(|step| self.number(&step[0].1[*index.first()?]));
        let times: Vec<_> = times.map(|time| time.filter(|time| time.is_finite())).collect();
        let heights: Vec<_> = if index.len() > 1 {
            (0..levels).map(|level| level as f64).collect()
        } else {
            vec![-1.0]
        };
        let mut pieces = Vec::new();
        for column in used.into_iter().filter(|column| !index.contains(column)) {
            pieces.push(Piece {
                file,
                variable: names[column].clone(),
                heights: heights.clone(),
                labels: Scalar::I64,
                times: times.clone(),
                stored: Some(self.values(&rows, column, &names[column])?),
                physical: Vec::new(),
                adds_something: false,
            });
        }
        Ok(pieces)
    }

    /// Each number of a column, as its own mean, minimum and maximum.
    fn values(&self, rows: &[TextLine], column: usize, name: &str) -> Result<Vec<Triple>> {
        let values = rows.iter().map(|(line, cells)| {
            let text = &cells[column];
            self.number(text).map(|value| [value; 3]).with_context(|| {
                format!("line {line} has '{text:.40}' for {name}, which is not a number")
            })
        });
        values.collect()
    }
}

/// pandas calls a second `min` `min.1`.
fn distinct(mut names: Vec<String>) -> Vec<String> {
    let mut taken = HashSet::new();
    for name in &mut names {
        let numbered = (1..).map(|n| format!("{name}.{n}"));
        let mut free = [name.clone()].into_iter().chain(numbered);
        *name = free.find(|free| taken.insert(free.clone())).unwrap_or_default();
    }
    names
}

/// The columns that `wanted` gives by name, or by their positions in `among`.
fn choose(wanted: &Value, among: &[usize], names: &[String]) -> Result<Vec<usize>> {
    match wanted {
        Value::Null | Value::Bool(false) => Ok(Vec::new()),
        Value::Array(items) => items.iter().map(|item| find(item, among, names)).collect(),
        item => Ok(vec![find(item, among, names)?]),
    }
}

fn find(item: &Value, among: &[usize], names: &[String]) -> Result<usize> {
    let by_position = item.as_u64().and_then(|position| among.get(position as usize));
    let column = by_position.or_else(|| among.iter().find(|&&column| *item == names[column]));
    column.copied().with_context(|| format!("it has no column {item}; correct parser_args"))
}
