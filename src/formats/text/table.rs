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
use super::rows::{Block, Rows, first_block};
use crate::formats::run::MAX_STEPS;

pub const STARS: &str = "stands for a number that did not fit its Fortran format; the model may \
                         have blown up, or the format needs widening";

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

impl Column {
    fn has_words(&self) -> bool {
        self.first_word.is_some()
    }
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

fn checksum(word: &str) -> u32 {
    XxHash3_64::oneshot(word.as_bytes()) as u32
}

/// Each thread makes a table of its own from a block. If one has a fault, or does not fit the rows
/// above it, the group is read again in order. So neither a result nor an error depends on blocks.
fn read(
    rows: &Rows,
    file: &mut (impl BufRead + Seek + Send),
    dialect: Dialect,
) -> Result<Vec<Column>> {
    let mut table = Filling::default();
    rows.each_group(file, |blocks| {
        let alone = blocks.par_iter().with_max_len(1).map(|block| {
            let mut part = Filling::default();
            part.add_block(rows, block, dialect).is_ok().then_some(part)
        });
        match alone.collect::<Option<Vec<_>>>().filter(|parts| table.fits(parts)) {
            Some(parts) => table.append(&parts),
            None => blocks.iter().try_for_each(|block| table.add_block(rows, block, dialect))?,
        }
        Ok(())
    })?;
    if let Some(line) = table.cut_line().filter(|_| dialect.separator.is_none()) {
        bail!("line {line} is cut short; write or copy the file again");
    }
    Ok(table.columns)
}

/// A table that gains row after row.
#[derive(Default)]
struct Filling {
    columns: Vec<Column>,
    rows: usize,
    first: Outline,
    last: Outline,
    /// Whether the rows above the last one differ in length.
    is_ragged: bool,
}

/// What shows whether a row's line is whole.
#[derive(Clone, Copy, Default)]
struct Outline {
    number: usize,
    len: usize,
    is_indented: bool,
    has_end: bool,
}

impl Filling {
    /// The last line, if it has no end and is shorter than the others, which are aligned to the right.
    fn cut_line(&self) -> Option<usize> {
        let is_fixed = self.rows > 2 && self.first.is_indented && !self.is_ragged;
        (is_fixed && !self.last.has_end && self.last.len < self.first.len)
            .then_some(self.last.number)
    }

    /// Whether all have the same columns, each with the same kind of cells.
    fn fits(&self, parts: &[Self]) -> bool {
        let all = || [self].into_iter().filter(|own| own.rows > 0).chain(parts);
        let kinds = all().map(|own| Vec::from_iter(own.columns.iter().map(Column::has_words)));
        HashSet::<_>::from_iter(kinds).len() == 1
            && parts.iter().all(|part| part.rows > 0)
            && all().map(|own| own.rows).sum::<usize>() <= MAX_STEPS
    }

    fn append(&mut self, parts: &[Self]) {
        if self.rows == 0 {
            self.start(parts[0].first, parts[0].columns.len(), 0);
        }
        self.columns.par_iter_mut().enumerate().for_each(|(at, column)| {
            for more in parts.iter().map(|part| &part.columns[at]) {
                column.numbers.append(&more.numbers);
                column.words.extend(&more.words);
                column.first_word = column.first_word.take().or_else(|| more.first_word.clone());
            }
        });
        for part in parts {
            self.is_ragged |= part.is_ragged
                || self.last.len != self.first.len
                || part.rows > 1 && part.first.len != self.first.len;
            (self.rows, self.last) = (self.rows + part.rows, part.last);
        }
    }

    fn start(&mut self, first: Outline, columns: usize, rows: usize) {
        let empty = || Column { numbers: Numbers::with_room(rows), ..Column::default() };
        self.columns.resize_with(columns, empty);
        (self.first, self.last) = (first, first);
    }

    fn add_block(&mut self, rows: &Rows, block: &Block, dialect: Dialect) -> Result<()> {
        let mut cells = Vec::new();
        for ((number, line), has_end) in rows.of(block)? {
            cells.clear();
            dialect.read(line, &mut cells);
            let is_indented = line.starts_with(' ');
            let line = Outline { number, len: line.len(), is_indented, has_end };
            if self.rows == 0 {
                self.start(line, cells.len(), block.most_rows(cells.len()));
            }
            self.add(line, &cells)?;
        }
        Ok(())
    }

    fn add(&mut self, line: Outline, cells: &[(&str, Cell)]) -> Result<()> {
        ensure!(
            self.rows < MAX_STEPS,
            "it has more rows than the limit of {MAX_STEPS}; write shorter files"
        );
        self.is_ragged |= self.last.len != self.first.len;
        self.last = line;
        let number = line.number;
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
            self.first.number
        );
        self.rows += 1;
        Ok(())
    }
}

pub fn shortened(text: &str) -> String {
    text.chars().take(40).collect()
}
