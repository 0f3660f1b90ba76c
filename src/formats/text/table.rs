//! Finding a table's rows and its dialect.

use std::collections::HashSet;
use std::io::{BufRead, Seek};

use anyhow::{Context, Result};

use super::columns::{Column, checksum, read};
use super::header;
use super::line::{Cell, Dialect, comment, is_blank, unflagged};
use super::number::Printed;
use super::numbers::Numbers;
use super::rows::{Rows, first_block};

/// A line that is not blank, and its number from 1.
pub type Line<'a> = (usize, &'a str);

pub fn line_ending(text: &str) -> char {
    if text.contains('\n') { '\n' } else { '\r' }
}

pub fn lines(text: &str) -> Vec<Line<'_>> {
    let all = text.split(line_ending(text)).map(|line| unflagged(line.trim_end_matches('\r')));
    (1..).zip(all).filter(|(_, line)| !is_blank(line)).collect()
}

/// Where the rows start among `lines`, and their dialect.
pub fn first_row(lines: &[Line]) -> Option<(usize, Dialect)> {
    let mut content = (0..).zip(lines).filter(|(_, line)| comment(line.1).is_none()).peekable();
    while let Some((at, &(_, line))) = content.next() {
        let Some(dialect) = Dialect::of_row(line) else { continue };
        let cells: Vec<_> = dialect.split(line).map(|text| dialect.cell(text)).collect();
        let whole = |cell: &Cell| match cell {
            Cell::Number(number) => number.value.fract() == 0.0,
            other => matches!(other, Cell::Word | Cell::Empty),
        };
        // "Experiment 12" and a banner of stars look like rows, but not like the rows below them.
        let wordy = cells.contains(&Cell::Word) && cells.iter().all(whole);
        let starry = cells.contains(&Cell::Stars) && !line.contains(|c: char| c.is_ascii_digit());
        let alike = |next: &str| dialect.is_row(next) && dialect.split(next).count() == cells.len();
        if !(wordy || starry) || content.peek().is_none_or(|(_, next)| alike(next.1)) {
            return Some((at, dialect));
        }
    }
    None
}

/// The columns, and the real numbers in the lines above them.
pub fn columns(mut file: impl BufRead + Seek + Send) -> Result<(Vec<Column>, Vec<Printed>)> {
    let head = first_block(&mut file)?;
    let lines = lines(&head);
    let (start, dialect) = first_row(&lines).context("it has no row of numbers")?;
    let above = &lines[..start];
    let headings = above.iter().map(|line| line.1).collect();
    let rows = Rows { ending: line_ending(&head) as u8, first: lines[start].0, headings };
    let dialect = settle(dialect, &rows, &mut file)?;
    let mut columns = read(&rows, &mut file, dialect)?;
    keep_long_integers(&mut columns, &rows, &mut file, dialect)?;
    header::name(&mut columns, above, dialect)?;
    Ok((columns, header::reals(above)))
}

/// Only all rows together show what tabs and commas mean.
fn settle(
    mut dialect: Dialect,
    rows: &Rows,
    file: &mut (impl BufRead + Seek + Send),
) -> Result<Dialect> {
    if !matches!(dialect.separator, Some(';' | '\t')) {
        return Ok(dialect);
    }
    let (mut tabs, mut words) = (HashSet::new(), HashSet::new());
    rows.each(file, |row| {
        dialect = dialect.with_point_of(row);
        if dialect.separator == Some('\t') {
            tabs.insert(row.trim_end_matches(['\t', ' ']).matches('\t').count());
            words.insert(Dialect::BLANKS.split(row).count());
        }
    })?;
    // Tabs that merely align columns come in varying numbers, or mixed with spaces.
    Ok(if tabs.len() > 1 && words.len() == 1 { Dialect::BLANKS } else { dialect })
}

/// Float64 would drop the last digits of a model's 64-bit checksums, so they are taken as words.
fn keep_long_integers(
    columns: &mut [Column],
    rows: &Rows,
    file: &mut (impl BufRead + Seek + Send),
    dialect: Dialect,
) -> Result<()> {
    let long: Vec<_> = columns.iter().map(|column| column.numbers.are_long_integers()).collect();
    if !long.contains(&true) {
        return Ok(());
    }
    rows.each(file, |row| {
        let cells = columns.iter_mut().zip(dialect.split(row)).zip(&long);
        for ((column, text), _) in cells.filter(|(_, long)| **long) {
            column.numbers = Numbers::default();
            column.words.push(checksum(text));
        }
    })
}
