//! The file of `cdo-table`. It has a row for each variable, and nine columns for each step.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::probtest::tables::number;
use crate::probtest::tables::records::{self, CsvLine, CsvLines, quoted};

/// Where the classes of relative differences end.
pub const BOUNDS: [f64; 8] = [1e-14, 1e-12, 1e-10, 1e-8, 1e-6, 1e-4, 1e-2, 1.0];
pub const HEADINGS: [&str; 9] =
    ["rel_diff", "1e-14", "1e-12", "1e-10", "1e-08", "1e-06", "0.0001", "0.01", "1"];
const LABELS: [&str; 2] = ["file_ID", "variable"];

/// The largest relative difference, and then the share of the cells in each class.
pub type CdoStep = [f64; HEADINGS.len()];
pub const NO_STEP: CdoStep = [f64::NAN; _];

pub struct CdoRow {
    pub file_id: String,
    pub variable: String,
    pub steps: Vec<CdoStep>,
}

pub fn render(rows: &[CdoRow]) -> String {
    let steps = rows.iter().map(|row| row.steps.len()).max().unwrap_or(0);
    let columns = (0..steps).flat_map(|step| HEADINGS.map(|name| (step, name)));
    let mut out = records::render_header(&LABELS, columns);
    for row in rows {
        out += &format!("{},{}", quoted(&row.file_id), quoted(&row.variable));
        for &value in (0..steps).flat_map(|step| row.steps.get(step).unwrap_or(&NO_STEP)) {
            out.push(',');
            number::push(&mut out, value);
        }
        out.push('\n');
    }
    out
}

/// At least one row. All have the same steps, and at least one.
pub fn read(path: &Path) -> Result<Vec<CdoRow>> {
    parse(&records::read_text(path)?)
        .with_context(|| format!("cannot read {} as a cdo table", path.display()))
}

fn parse(text: &str) -> Result<Vec<CdoRow>> {
    let (mut records, heading) = CsvLines::headed(text)?;
    let (columns, mut rows) = (records::columns(&heading, LABELS.len(), &HEADINGS)?, Vec::new());
    while let Some(record) = records.next()? {
        rows.push(row(record, &columns).with_context(|| format!("line {}", record.line))?);
    }
    ensure!(!rows.is_empty(), "it has a header but no rows; write it again");
    Ok(rows)
}

fn row(record: &CsvLine, columns: &[(usize, usize)]) -> Result<CdoRow> {
    record.require(LABELS.len() + columns.len())?;
    let mut steps = vec![NO_STEP; columns.len() / HEADINGS.len()];
    for (column, &(step, at)) in (LABELS.len()..).zip(columns) {
        steps[step][at] = record.number(column)?;
    }
    Ok(CdoRow { file_id: record.cell(0).to_owned(), variable: record.cell(1).to_owned(), steps })
}
