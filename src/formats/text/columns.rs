//! Filling a table's columns from its rows, on all threads.

use std::collections::HashSet;
use std::io::{BufRead, Seek};

use anyhow::{Result, bail, ensure};
use rayon::prelude::*;
use twox_hash::XxHash3_64;

use super::line::{Cell, Dialect};
use super::numbers::Numbers;
use super::rows::{Block, Rows};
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

    /// Adds the cell that follows so many `rows`.
    fn add(
        &mut self,
        (line, position): (usize, usize),
        rows: usize,
        text: &str,
        cell: Cell,
    ) -> Result<()> {
        match (cell, &self.first_word) {
            (Cell::Number(value), None) => self.numbers.push(&value),
            (Cell::Empty, None) => self.numbers.push_missing(),
            (Cell::Word | Cell::Empty, _) if !self.numbers.has_any() => {
                self.numbers = Numbers::default();
                self.words.resize(rows, 0);
                self.first_word.get_or_insert_with(|| (line, text.to_owned()));
                self.words.push(checksum(text));
            }
            (Cell::Number(_), Some((with_text, _))) => bail!(
                "column {position} has text in line {with_text} but a number in line {line}; \
                 correct the cell, or start the line with # if it is a title or header"
            ),
            _ => bail!(
                "line {line}: '{}' in column {position} is not a number; write plain numbers \
                 with a separator between them, and start other lines with #",
                shortened(text)
            ),
        }
        Ok(())
    }
}

pub fn checksum(word: &str) -> u32 {
    XxHash3_64::oneshot(word.as_bytes()) as u32
}

/// Each thread makes a table of its own from a block. If one has a fault, or does not fit the rows
/// above it, the group is read again in order. So neither a result nor an error depends on blocks.
pub fn read(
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
        for ((number, row), has_end) in rows.of(block)? {
            let line =
                Outline { number, len: row.len(), is_indented: row.starts_with(' '), has_end };
            if self.rows == 0 {
                let columns = dialect.split(row).count();
                self.start(line, columns, block.most_rows(columns));
            }
            self.add(number, row, dialect)?;
            self.is_ragged |= self.last.len != self.first.len;
            (self.rows, self.last) = (self.rows + 1, line);
        }
        Ok(())
    }

    fn add(&mut self, line: usize, row: &str, dialect: Dialect) -> Result<()> {
        ensure!(
            self.rows < MAX_STEPS,
            "it has more rows than the limit of {MAX_STEPS}; write shorter files"
        );
        let (mut rest, mut found) = (Some(row), 0);
        for column in self.columns.iter_mut().take_while(|column| !column.has_words()) {
            let Some((number, after)) = rest.and_then(|rest| dialect.leading_number(rest)) else {
                break;
            };
            column.numbers.push(&number);
            (rest, found) = (after, found + 1);
        }
        let mut has_more = false;
        for text in rest.into_iter().flat_map(|rest| dialect.split(rest)) {
            let cell = dialect.cell(text);
            ensure!(cell != Cell::Stars, "line {line}: '{}' {STARS}", shortened(text));
            found += 1;
            match self.columns.get_mut(found - 1) {
                Some(column) => column.add((line, found), self.rows, text, cell)?,
                None => has_more |= !text.is_empty(),
            }
        }
        let expected = self.columns.len();
        ensure!(
            found >= expected && !has_more,
            "line {line} has {found} columns where line {} has {expected}; the file may be cut, \
             or a line that is no row needs a # before it",
            self.first.number
        );
        Ok(())
    }
}

pub fn shortened(text: &str) -> String {
    text.chars().take(40).collect()
}
