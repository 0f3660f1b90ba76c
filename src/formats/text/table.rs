//! Finding a table's rows, and reading its columns.

use std::collections::HashSet;
use std::io::{BufRead, Seek};

use anyhow::{Context, Result, bail, ensure};
use rayon::prelude::*;
use twox_hash::XxHash3_64;

use super::header;
use super::line::{Cell, Dialect, comment, is_blank, unflagged};
use super::number::Printed;
use super::numbers::Numbers;
use super::rows::{Rows, first_block};
use crate::formats::run::MAX_STEPS;

pub const STARS: &str = "stands for a number that did not fit its Fortran format; the model may \
                         have blown up, or the format needs widening";

/// How many rows a thread parses at once.
const ROWS_PER_TASK: usize = 256;
/// The first row tells how many cells to expect, but it may be damaged.
const MOST_RESERVED: usize = 1 << 16;

#[derive(Default)]
pub struct Column {
    pub name: String,
    pub units: String,
    /// One for each row, if the column has any.
    pub numbers: Numbers,
    /// Or else a checksum of each row's word.
    pub words: Vec<u32>,
    /// With the number of its line.
    pub first_word: Option<(usize, String)>,
}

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
pub fn columns(mut file: impl BufRead + Seek) -> Result<(Vec<Column>, Vec<Printed>)> {
    let head = first_block(&mut file)?;
    let lines = lines(&head);
    let (start, dialect) = first_row(&lines).context("it has no row of numbers")?;
    let above = &lines[..start];
    let headings = above.iter().map(|line| line.1).collect();
    let mut rows = Rows { file, ending: line_ending(&head), first: lines[start].0, headings };
    let dialect = settle(dialect, &mut rows)?;
    let mut columns = read(&mut rows, dialect)?;
    keep_long_integers(&mut columns, &mut rows, dialect)?;
    header::name(&mut columns, above, dialect)?;
    Ok((columns, header::reals(above)))
}

/// Only all rows together show what tabs and commas mean.
fn settle(mut dialect: Dialect, rows: &mut Rows<impl BufRead + Seek>) -> Result<Dialect> {
    if !matches!(dialect.separator, Some(';' | '\t')) {
        return Ok(dialect);
    }
    let (mut tabs, mut words) = (HashSet::new(), HashSet::new());
    rows.each_block(|block| {
        for (_, row) in block {
            dialect = dialect.with_point_of(row);
            if dialect.separator == Some('\t') {
                tabs.insert(row.trim_end_matches(['\t', ' ']).matches('\t').count());
                words.insert(Dialect::BLANKS.split(row).count());
            }
        }
        Ok(())
    })?;
    // Tabs that merely align columns come in varying numbers, or mixed with spaces.
    Ok(if tabs.len() > 1 && words.len() == 1 { Dialect::BLANKS } else { dialect })
}

/// Float64 would drop the last digits of a model's 64-bit checksums, so they are taken as words.
fn keep_long_integers(
    columns: &mut [Column],
    rows: &mut Rows<impl BufRead + Seek>,
    dialect: Dialect,
) -> Result<()> {
    let long: Vec<_> = columns.iter().map(|column| column.numbers.are_long_integers()).collect();
    if !long.contains(&true) {
        return Ok(());
    }
    rows.each_block(|block| {
        for (_, row) in block {
            let cells = columns.iter_mut().zip(dialect.split(row)).zip(&long);
            for ((column, text), _) in cells.filter(|(_, long)| **long) {
                column.numbers = Numbers::default();
                column.words.push(checksum(text));
            }
        }
        Ok(())
    })
    .map(drop)
}

fn checksum(word: &str) -> u32 {
    XxHash3_64::oneshot(word.as_bytes()) as u32
}

fn read(rows: &mut Rows<impl BufRead + Seek>, dialect: Dialect) -> Result<Vec<Column>> {
    let mut table = Filling { first_line: rows.first, ..Filling::default() };
    let has_last_end = rows.each_block(|block| {
        let tasks = block.par_chunks(ROWS_PER_TASK);
        let parsed: Vec<_> = tasks.map(|lines| (lines, parse(lines, dialect))).collect();
        for (lines, (cells, ends)) in &parsed {
            for (&line, bounds) in lines.iter().zip(ends.windows(2)) {
                table.add(line, &cells[bounds[0]..bounds[1]])?;
            }
        }
        Ok(())
    })?;
    if let Some(line) = table.short_line.filter(|_| !has_last_end && dialect.separator.is_none()) {
        bail!("line {line} is cut short; write or copy the file again");
    }
    Ok(table.columns)
}

/// The cells of all the lines, and where each line's start and end among them.
fn parse<'a>(lines: &[Line<'a>], dialect: Dialect) -> (Vec<(&'a str, Cell)>, Vec<usize>) {
    let (mut cells, mut ends) = (Vec::new(), vec![0]);
    for (_, line) in lines {
        dialect.read(line, &mut cells);
        if ends.len() == 1 {
            cells.reserve((cells.len() * lines.len()).min(MOST_RESERVED));
        }
        ends.push(cells.len());
    }
    (cells, ends)
}

/// A table that gains row after row.
#[derive(Default)]
struct Filling {
    columns: Vec<Column>,
    rows: usize,
    first_line: usize,
    /// The length of all lines so far, if it is the same and they are aligned to the right.
    fixed_len: Option<usize>,
    /// The last line, if it alone is shorter than that.
    short_line: Option<usize>,
}

impl Filling {
    fn add(&mut self, (number, line): Line, cells: &[(&str, Cell)]) -> Result<()> {
        ensure!(
            self.rows < MAX_STEPS,
            "it has more rows than the limit of {MAX_STEPS}; write shorter files"
        );
        if self.rows == 0 {
            self.columns.resize_with(cells.len(), Column::default);
            self.fixed_len = line.starts_with(' ').then_some(line.len());
        }
        let is_short = self.rows > 1 && self.fixed_len.is_some_and(|len| line.len() < len);
        self.short_line = is_short.then_some(number);
        self.fixed_len.take_if(|len| *len != line.len());
        for (position, &(text, cell)) in (1..).zip(cells) {
            ensure!(cell != Cell::Stars, "line {number}: '{}' {STARS}", shortened(text));
            let Some(column) = self.columns.get_mut(position - 1) else { break };
            match (cell, &column.first_word) {
                (Cell::Number(value), None) => column.numbers.push(&value),
                (Cell::Empty, None) => column.numbers.push_missing(),
                (Cell::Word | Cell::Empty, _) if !column.numbers.has_any() => {
                    column.numbers = Numbers::default();
                    column.words.resize(self.rows, 0);
                    column.first_word.get_or_insert_with(|| (number, text.to_owned()));
                    column.words.push(checksum(text));
                }
                (Cell::Number(_), Some((with_text, _))) => bail!(
                    "column {position} has text in line {with_text} but a number in line {number}; \
                     correct the cell, or start the line with # if it is a title or header"
                ),
                _ => bail!(
                    "line {number}: '{}' in column {position} is not a number; write plain numbers \
                     with a separator between them, and start other lines with #",
                    shortened(text)
                ),
            }
        }
        let (found, expected) = (cells.len(), self.columns.len());
        ensure!(
            found >= expected && cells[expected..].iter().all(|(text, _)| text.is_empty()),
            "line {number} has {found} columns where line {} has {expected}; the file may be cut, \
             or a line that is no row needs a # before it",
            self.first_line
        );
        self.rows += 1;
        Ok(())
    }
}

pub fn shortened(text: &str) -> String {
    text.chars().take(40).collect()
}
