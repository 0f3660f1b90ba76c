//! probtest's CSV files. Two header lines give each column's step and statistic. Rows are named by
//! file id, variable and height; those of a tolerance have no height.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use csv::StringRecord;
use indexmap::IndexMap;

use super::records::{self, CsvLine, CsvLines, header, quoted};
use super::{MAX, MEAN, MIN, Profile, Profiles, number};
use crate::formats::{Scalar, files};
use crate::stats::MAX_ROWS;

const NAMES: [&str; 3] = ["mean", "min", "max"];

/// probtest's two kinds of table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TableKind {
    Stats,
    Tolerance,
}

impl TableKind {
    fn labels(self) -> &'static [&'static str] {
        &["file_ID", "variable", "height"][..if self == Self::Stats { 3 } else { 2 }]
    }
}

/// Whether `path` is one of these files, going by its content.
pub fn recognise(path: &Path) -> bool {
    let head =
        path.is_file().then(|| files::head(path, 1 << 20).ok()).flatten().unwrap_or_default();
    header(String::from_utf8_lossy(&head).trim_start_matches('\u{feff}')).is_some()
}

pub fn read(path: &Path, kind: TableKind) -> Result<Profiles> {
    parse(&records::read_text(path)?, kind)
        .with_context(|| format!("cannot read {}", path.display()))
}

pub fn parse(text: &str, kind: TableKind) -> Result<Profiles> {
    let (mut records, heading) = CsvLines::headed(text)?;
    let columns = records::columns(&heading, labels(&heading[0], kind)?, &NAMES)?;
    let (steps, mut rows) =
        (columns.len() / 3, CsvRows { kind, columns, profiles: IndexMap::new() });
    while let Some(record) = records.next()? {
        rows.add(record).with_context(|| format!("line {}", record.line))?;
    }
    let (_, last) = rows.profiles.last().context("it has a header but no rows; write it again")?;
    if kind == TableKind::Tolerance {
        let (step, at) = rows.columns[rows.columns.len() - 1];
        records::require_end(text, last.values[step][at])?;
    }
    Ok(Profiles { steps, profiles: rows.profiles.into_values().collect(), ..Profiles::default() })
}

/// How many columns come before the values.
fn labels(times: &StringRecord, kind: TableKind) -> Result<usize> {
    match 1 + times.iter().skip(1).take_while(|cell| cell.trim().is_empty()).count() {
        labels if labels == kind.labels().len() => Ok(labels),
        2 => bail!("it holds tolerances, where statistics are expected; swap the files"),
        3 => bail!("it holds statistics, where tolerances are expected; swap the files"),
        _ => bail!("its first line does not number the steps; write it again"),
    }
}

struct CsvRows {
    kind: TableKind,
    columns: Vec<(usize, usize)>,
    profiles: IndexMap<(String, String), Profile>,
}

impl CsvRows {
    fn add(&mut self, record: &CsvLine) -> Result<()> {
        let labels = self.kind.labels().len();
        record.require(labels + self.columns.len())?;
        let (id, variable) = (record.cell(0), record.cell(1));
        let profile = self.profiles.entry((id.to_owned(), variable.to_owned()));
        let profile = profile.or_insert_with(|| Profile::empty(id, variable, Vec::new(), 0));
        ensure!(
            self.kind == TableKind::Stats || profile.heights.is_empty(),
            "it repeats {}; keep one of the lines",
            profile.name()
        );
        profile.heights.push(if self.kind == TableKind::Stats {
            record.number(2)?
        } else {
            f64::NAN
        });
        let first = profile.values.len();
        ensure!(first < MAX_ROWS, "a variable has more values than the limit of {MAX_ROWS}");
        profile.values.resize(first + self.columns.len() / 3, [f64::NAN; 3]);
        for (column, &(step, at)) in (labels..).zip(&self.columns) {
            profile.values[first + step][at] = record.number(column)?;
        }
        Ok(())
    }
}

pub fn render(summary: &Profiles, kind: TableKind) -> String {
    let order = if kind == TableKind::Stats { [MEAN, MAX, MIN] } else { [MAX, MEAN, MIN] };
    let columns = (0..summary.steps).flat_map(|step| order.map(|at| (step, NAMES[at])));
    let mut out = records::render_header(kind.labels(), columns);
    for profile in &summary.profiles {
        let labels = format!("{},{}", quoted(&profile.file_id), quoted(&profile.variable));
        for (level, &height) in profile.heights.iter().enumerate() {
            out += &labels;
            if kind == TableKind::Stats {
                out += &format!(",{}", label(height, summary.labels));
            }
            for value in profile.level(level).iter().flat_map(|step| order.map(|at| step[at])) {
                out.push(',');
                number::push(&mut out, value);
            }
            out.push('\n');
        }
    }
    out
}

/// probtest drops a level whose height reads back as another number.
fn label(height: f64, scalar: Option<Scalar>) -> String {
    match scalar {
        Some(Scalar::F32) => number::text((height as f32).to_string().parse().unwrap_or(height)),
        Some(scalar) if !scalar.is_float() => height.to_string(),
        _ => number::text(height),
    }
}
