//! The rows of a table in blocks, so that its text is never in memory whole.

use std::collections::BTreeSet;
use std::io::{BufRead, Read, Seek};

use anyhow::{Context, Result, ensure};

use super::line::{comment, is_blank, unflagged};
use super::table::Line;

/// The header has to lie in the first block, and later ones should fit a processor's cache.
const FIRST_BLOCK: u64 = 2 << 20;
const BLOCK: u64 = 1 << 19;

pub struct Rows<'a, F> {
    pub file: F,
    pub ending: char,
    /// The number of the first row's line.
    pub first: usize,
    /// The lines above it. A restarted model appends them again.
    pub headings: BTreeSet<&'a str>,
}

impl<F: BufRead + Seek> Rows<'_, F> {
    /// Passes over the file. Tells whether its last row has a line end.
    pub fn each_block(&mut self, mut take: impl FnMut(&[Line]) -> Result<()>) -> Result<bool> {
        self.file.rewind()?;
        let (mut bytes, mut number, mut has_end) = (Vec::new(), 0, true);
        loop {
            let text = next_block(&mut self.file, BLOCK, self.ending as u8, &mut bytes)?;
            if text.is_empty() {
                return Ok(has_end);
            }
            let mut rows = Vec::new();
            for whole in text.split_inclusive(self.ending) {
                number += 1;
                let line = whole.trim_end_matches(['\n', '\r']);
                let row = unflagged(line);
                if number >= self.first && self.is_row(row) {
                    rows.push((number, row));
                    has_end = line.len() < whole.len();
                }
            }
            take(&rows)?;
        }
    }

    fn is_row(&self, line: &str) -> bool {
        !is_blank(line) && comment(line).is_none() && !self.headings.contains(line)
    }
}

pub fn first_block(file: &mut impl BufRead) -> Result<String> {
    let ending = if file.fill_buf()?.contains(&b'\r') { b'\r' } else { b'\n' };
    next_block(file, FIRST_BLOCK, ending, &mut Vec::new()).map(str::to_owned)
}

/// At least `len` bytes and on to the end of that line, without a byte order mark.
fn next_block<'a>(
    file: &mut impl BufRead,
    len: u64,
    ending: u8,
    bytes: &'a mut Vec<u8>,
) -> Result<&'a str> {
    bytes.clear();
    file.by_ref().take(len).read_to_end(bytes)?;
    let further = file.take(super::LARGEST_FILE).read_until(ending, bytes)?;
    let limit = super::LARGEST_FILE >> 20;
    ensure!((further as u64) < super::LARGEST_FILE, "a line is over the limit of {limit} MB");
    let text = str::from_utf8(bytes).ok().context("it is not UTF-8 text; save it as UTF-8")?;
    Ok(text.trim_start_matches('\u{feff}'))
}
