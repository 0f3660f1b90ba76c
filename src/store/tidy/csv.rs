//! Tidy tables as CSV: a comment line with the label, a header, then the rows.

use std::fs::File;
use std::io::{BufRead, BufWriter, IoSlice, Read, Write};
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, bail};
use csv::ByteRecord;
use rayon::prelude::*;

use super::{BATCH, Batch, Column, Label, Maker, Schema, batches};

const LABEL_PREFIX: &str = "# probe ";
/// The text of so many rows is still in the cache when it is written.
const WRITTEN_BATCH: usize = 512;
const LONGEST_LABEL: u64 = 1 << 28;
/// A spreadsheet runs a cell that starts with one of the others as a formula, unless the first
/// is put before it.
const NEEDS_GUARD: [char; 8] = ['\'', '=', '+', '-', '@', '\t', '\r', '#'];

pub fn write(
    out: &mut BufWriter<File>,
    schema: &Schema,
    label: &str,
    rows: usize,
    make: Maker,
) -> Result<()> {
    let names: Vec<_> = schema.columns.iter().map(|(name, _)| *name).collect();
    // A spreadsheet splits the label at its commas too, and no piece of it may be a formula.
    let label = NEEDS_GUARD[1..5].iter().fold(label.to_owned(), |label, c| {
        label.replace(&format!(",{c}"), &format!(",\\u{:04x}", *c as u32))
    });
    writeln!(out, "{LABEL_PREFIX}{label}\n{}", names.join(","))?;
    out.flush()?;
    // Writing takes a core, so the others format the next rows meanwhile. The buffers are used
    // again, since fresh memory costs more than filling it.
    let at_once = 4 * rayon::current_num_threads();
    let [mut ready, mut next] = [(); 2].map(|()| vec![Vec::new(); at_once]);
    for group in batches(rows, WRITTEN_BATCH).chunks(at_once).chain([&[][..]]) {
        next.truncate(group.len());
        let texts = next.par_iter_mut().zip(group).with_max_len(1);
        let (written, ()) = rayon::join(
            || write_all(out.get_mut(), &ready),
            || texts.for_each(|(text, rows)| format(rows.len(), make(rows.clone()), text)),
        );
        written?;
        std::mem::swap(&mut ready, &mut next);
    }
    Ok(())
}

/// In one call if possible, since each costs a millisecond on a parallel file system.
fn write_all(file: &mut File, texts: &[Vec<u8>]) -> std::io::Result<()> {
    let mut all = Vec::from_iter(texts.iter().map(|text| IoSlice::new(text)));
    let mut left = &mut all[..];
    let written = file.write_vectored(left)?;
    IoSlice::advance_slices(&mut left, written);
    left.iter().try_for_each(|text| file.write_all(text))
}

/// Most cells are the same as the one above. Neighbouring ones of these are copied in one go.
fn format(rows: usize, mut columns: Vec<Column>, text: &mut Vec<u8>) {
    for column in &mut columns {
        if let Column::Text(runs) = column {
            runs.retain(|(_, rows)| *rows > 0);
            runs.reverse();
        }
    }
    text.clear();
    // Of each cell in the row above, with its separator.
    let mut lens = vec![0; columns.len()];
    let mut above = 0;
    for row in 0..rows {
        let mut repeated = above..above;
        above = text.len();
        for (column, len) in columns.iter_mut().zip(&mut lens) {
            repeated.end += *len;
            if !repeats(column, row) {
                if repeated.len() > *len {
                    text.extend_from_within(repeated.start..repeated.end - *len);
                }
                repeated.start = repeated.end;
                let start = text.len();
                put_cell(column, row, text);
                text.push(b',');
                *len = text.len() - start;
            }
        }
        text.extend_from_within(repeated);
        text.pop();
        text.push(b'\n');
    }
}

#[inline(always)]
fn repeats(column: &mut Column, row: usize) -> bool {
    match column {
        Column::Integer(values) => row > 0 && values[row] == values[row - 1],
        Column::Float(values) => row > 0 && values[row].to_bits() == values[row - 1].to_bits(),
        Column::Text(runs) => {
            let is_new = runs.pop_if(|(_, left)| *left == 0).is_some();
            runs.last_mut().expect("the runs cover the rows").1 -= 1;
            !is_new && row > 0
        }
    }
}

#[inline(always)]
fn put_cell(column: &Column, row: usize, text: &mut Vec<u8>) {
    match column {
        Column::Integer(values) => text.extend(itoa::Buffer::new().format(values[row]).as_bytes()),
        Column::Float(values) if values[row].is_nan() => {}
        Column::Float(values) => text.extend(zmij::Buffer::new().format(values[row]).as_bytes()),
        Column::Text(runs) => text.extend(quoted(&runs[runs.len() - 1].0).as_bytes()),
    }
}

fn quoted(text: &str) -> String {
    let guard = if text.starts_with(NEEDS_GUARD) { "'" } else { "" };
    if text.contains([',', '"', '\n', '\r', '#', ';']) {
        format!("\"{guard}{}\"", text.replace('"', "\"\""))
    } else {
        format!("{guard}{text}")
    }
}

pub fn read<T: Send>(
    path: &Path,
    schema: &Schema,
    take: &(dyn Fn(&dyn Batch) -> Result<T> + Sync),
    keep: &mut dyn FnMut(T),
) -> Result<Label> {
    let mut input = crate::formats::files::stream(path)?;
    // A title or blank lines may have been put before the label.
    let (mut label, mut lines) = (None, 0);
    while label.is_none() && lines < 8 {
        let mut line = Vec::new();
        input.by_ref().take(LONGEST_LABEL).read_until(b'\n', &mut line)?;
        let line = String::from_utf8_lossy(&line);
        label = line
            .trim_start_matches('\u{feff}')
            .trim()
            .strip_prefix(LABEL_PREFIX)
            .map(str::to_owned);
        lines += 1;
    }
    let label = schema.accept(label.as_deref())?;

    let mut reader = csv::ReaderBuilder::new().flexible(true).from_reader(input);
    let header = reader.byte_headers()?.clone();
    let mut record = ByteRecord::new();
    let mut batches = std::iter::from_fn(|| {
        let (mut bytes, mut bounds, mut shapes) = (Vec::new(), vec![0], Vec::new());
        while shapes.len() < BATCH {
            match reader.read_byte_record(&mut record) {
                Ok(true) if record.iter().all(|cell| cell.trim_ascii().is_empty()) => {}
                Ok(true) => {
                    let line = lines + record.position().map_or(0, |position| position.line());
                    shapes.push((line, bounds.len() - 1..bounds.len() - 1 + record.len()));
                    let mut end = bytes.len();
                    bounds.extend(record.iter().map(|cell| {
                        end += cell.len();
                        end
                    }));
                    bytes.extend_from_slice(record.as_slice());
                }
                Ok(false) => break,
                Err(error) => return Some(Err(error)),
            }
        }
        (!shapes.is_empty()).then_some(Ok((bytes, bounds, shapes)))
    });
    let decode = |(bytes, bounds, shapes)| {
        let text = String::from_utf8(bytes)
            .ok()
            .context("it is not UTF-8 text; use the file as probe wrote it")?;
        take(&Records { header: &header, text, bounds, shapes })
    };
    loop {
        let some = batches.by_ref().take(8 * rayon::current_num_threads()).enumerate().par_bridge();
        let mut parts: Vec<_> =
            some.map(|(at, batch)| (at, batch.map_err(Into::into).and_then(decode))).collect();
        if parts.is_empty() {
            return Ok(label);
        }
        parts.sort_by_key(|(at, _)| *at);
        parts.into_iter().try_for_each(|(_, part)| part.map(&mut *keep))?;
    }
}

struct Records<'a> {
    header: &'a ByteRecord,
    /// All cells, end to end, and where each begins.
    text: String,
    bounds: Vec<usize>,
    /// Each row's line in the file, and the numbers of its cells.
    shapes: Vec<(u64, Range<usize>)>,
}

impl Records<'_> {
    fn parse<T>(
        &self,
        column: &str,
        rows: impl Iterator<Item = usize>,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Vec<T>> {
        let at = self
            .header
            .iter()
            .position(|name| name.trim_ascii().eq_ignore_ascii_case(column.as_bytes()));
        let at = at.with_context(|| format!("it has no column '{column}'; use the file as probe wrote it, with commas between columns"))?;
        let mut values = Vec::with_capacity(rows.size_hint().0);
        for (line, cells) in rows.map(|row| &self.shapes[row]) {
            let place = cells.clone().nth(at);
            let cell =
                place.and_then(|place| self.text.get(self.bounds[place]..self.bounds[place + 1]));
            let Some(value) = cell.filter(|_| cells.len() >= self.header.len()).and_then(&parse)
            else {
                bail!(
                    "line {line} has '{}' for {column}, so the file was cut or edited; restore it or write it again",
                    cell.unwrap_or("nothing")
                );
            };
            values.push(value);
        }
        Ok(values)
    }
}

impl Batch for Records<'_> {
    fn rows(&self) -> usize {
        self.shapes.len()
    }

    fn floats(&self, column: &str) -> Result<Vec<f64>> {
        self.parse(column, 0..self.rows(), |cell| match cell.trim_ascii() {
            "" => Some(f64::NAN),
            number => number.parse().ok(),
        })
    }

    fn integers(&self, column: &str) -> Result<Vec<i64>> {
        self.parse(column, 0..self.rows(), |cell| cell.trim_ascii().parse().ok())
    }

    fn texts(&self, column: &str, rows: &[usize]) -> Result<Vec<String>> {
        self.parse(column, rows.iter().copied(), |cell| {
            Some(cell.strip_prefix('\'').unwrap_or(cell).to_owned())
        })
    }
}
