//! The lines of probtest's CSV files, also as a spreadsheet saves them again.

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use csv::StringRecord;

use super::number;
use crate::formats::{Format, Sniffed, files};

const LARGEST_FILE: u64 = 1 << 30;
const SEPARATORS: [char; 4] = [',', ';', '\t', '|'];

pub fn read_text(path: &Path) -> Result<String> {
    files::read_text(path, LARGEST_FILE).map_err(|error| {
        match Sniffed::new(path).map(|file| file.format) {
            Ok(Some(Format::Netcdf)) => anyhow!(
                "{} is NetCDF, where a table is expected; reduce model output with `stats` first",
                path.display()
            ),
            _ => error,
        }
    })
}

/// The first character of `text` that can separate cells.
pub fn separator(text: &str) -> Option<u8> {
    text.find(SEPARATORS).map(|at| text.as_bytes()[at])
}

/// Where the lines `time` and `statistic` start, below any title, and their separator.
pub fn header(text: &str) -> Option<(usize, u8)> {
    let lines = text.split(['\n', '\r']).filter(|line| line.contains(char::is_alphanumeric));
    let mut pairs = lines.clone().zip(lines.skip(1)).take(16);
    let (times, statistics) =
        pairs.find(|(a, b)| starts_with_cell(a, "time") && starts_with_cell(b, "statistic"))?;
    Some((times.as_ptr().addr() - text.as_ptr().addr(), separator(statistics)?))
}

fn starts_with_cell(line: &str, word: &str) -> bool {
    let first = line.split_once(SEPARATORS).map(|(first, _)| first.trim().trim_matches('"'));
    first.is_some_and(|first| first.eq_ignore_ascii_case(word))
}

/// Refuses tolerances whose `last` number may be cut: 1.5e-14 cut to 1.5 would pass anything.
pub fn require_end(text: &str, last: f64) -> Result<()> {
    ensure!(
        text.ends_with(['\n', '\r']) || last.is_nan() || last < 1e-9,
        "its last line has no end, so that number may be cut; if it is whole, add a line break"
    );
    Ok(())
}

/// The lines that are not blank.
pub struct CsvLines<'a> {
    reader: csv::Reader<&'a [u8]>,
    title_lines: u64,
    current: CsvLine,
}

#[derive(Clone)]
pub struct CsvLine {
    pub cells: StringRecord,
    pub line: u64,
    has_decimal_commas: bool,
}

impl<'a> CsvLines<'a> {
    /// From the byte `start` on.
    pub fn new(text: &'a str, start: usize, separator: u8) -> Self {
        let reader = csv::ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .delimiter(separator)
            .from_reader(&text.as_bytes()[start..]);
        let current =
            CsvLine { cells: StringRecord::new(), line: 0, has_decimal_commas: separator != b',' };
        Self { reader, title_lines: text[..start].matches('\n').count() as u64, current }
    }

    /// The lines below the [`header`], and its two lines.
    pub fn headed(text: &'a str) -> Result<(Self, [StringRecord; 2])> {
        let (start, separator) = header(text).context(
            "it does not start with probtest's header lines, 'time' and 'statistic'; give a file \
             that its stats, tolerance or cdo-table command wrote",
        )?;
        let mut records = Self::new(text, start, separator);
        let heading = [records.heading()?, records.heading()?];
        Ok((records, heading))
    }

    fn heading(&mut self) -> Result<StringRecord> {
        Ok(self.next()?.context("its header has an unclosed quote")?.cells.clone())
    }

    /// It passes over the line that names the labels.
    pub fn next(&mut self) -> Result<Option<&CsvLine>> {
        while self.reader.read_record(&mut self.current.cells)? {
            let CsvLine { cells, line, .. } = &mut self.current;
            *line = cells.position().map_or(0, csv::Position::line) + self.title_lines;
            let is_blank = cells.iter().all(|cell| cell.trim().is_empty());
            if !is_blank && !cells[0].trim().eq_ignore_ascii_case("file_ID") {
                return Ok(Some(&self.current));
            }
        }
        Ok(None)
    }
}

impl CsvLine {
    pub fn cell(&self, column: usize) -> &str {
        self.cells.get(column).unwrap_or_default().trim()
    }

    /// Wants `width` cells, and only empty ones after them.
    pub fn require(&self, width: usize) -> Result<()> {
        let count = self.cells.len();
        ensure!(
            count >= width && (width..count).all(|column| self.cell(column).is_empty()),
            "it has {count} cells, and the header {width}; the file may be cut, so write it again"
        );
        Ok(())
    }

    /// NaN for an empty cell.
    pub fn number(&self, column: usize) -> Result<f64> {
        let cell = self.cell(column);
        let parsed = number::parse(cell)
            .or_else(|| number::parse(&cell.replace(',', ".")).filter(|_| self.has_decimal_commas));
        parsed.with_context(|| format!("'{cell:.40}' is not a number"))
    }
}

/// The three lines above the rows. `columns` are each a step and a statistic.
pub fn render_header<'a>(
    labels: &[&str],
    columns: impl Iterator<Item = (usize, &'a str)> + Clone,
) -> String {
    let gap = ",".repeat(labels.len() - 1);
    let mut out = format!("time{gap}");
    out.extend(columns.clone().map(|(step, _)| format!(",{step}")));
    out += &format!("\nstatistic{gap}");
    out.extend(columns.clone().flat_map(|(_, name)| [",", name]));
    out + &format!("\n{}{}\n", labels.join(","), ",".repeat(columns.count()))
}

/// The step of each column after the `labels`, and which of `names` it has. Each step from 0 on
/// has to have each name once.
pub fn columns(
    [times, statistics]: &[StringRecord; 2],
    labels: usize,
    names: &[&str],
) -> Result<Vec<(usize, usize)>> {
    let mut columns = Vec::new();
    for (time, name) in times.iter().zip(statistics).skip(labels).filter(|pair| *pair != ("", "")) {
        let at = names.iter().position(|known| is_same_heading(name.trim(), known));
        columns.push(time.trim().parse().ok().zip(at).with_context(|| {
            let names = names.join(", ");
            format!("a column is headed '{time}', '{name}', not a step and one of {names}")
        })?);
    }
    let (mut sorted, count) = (columns.clone(), names.len());
    sorted.sort_unstable();
    let cells = sorted.len().div_ceil(count).max(1) * count;
    if let Some(n) = (0..cells).find(|&n| sorted.get(n) != Some(&(n / count, n % count))) {
        let (step, name) = (n / count, names[n % count]);
        anyhow::bail!("it needs exactly one column for the {name} of step {step}; write it again");
    }
    Ok(columns)
}

/// A spreadsheet writes a number in its own way.
fn is_same_heading(found: &str, known: &str) -> bool {
    found.eq_ignore_ascii_case(known)
        || known.parse::<f64>().is_ok_and(|known| found.replace(',', ".").parse() == Ok(known))
}

pub fn quoted(text: &str) -> String {
    let is_plain = !text.contains([',', '"', '\n', '\r']);
    if is_plain { text.to_owned() } else { format!("\"{}\"", text.replace('"', "\"\"")) }
}
