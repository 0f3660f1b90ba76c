//! The rows of a table in blocks, so that its text is never in memory whole.

use std::collections::BTreeSet;
use std::io::{BufRead, Read, Seek};

use anyhow::{Context, Result, ensure};

use super::line::{comment, is_blank, unflagged};
use super::table::Line;

/// The header has to lie in the first block, and later ones should fit a processor's cache.
const FIRST_BLOCK: u64 = 2 << 20;
const BLOCK: u64 = 1 << 17;
/// Few, so that the blocks are still in the cache, but enough that no thread waits long for another.
const BLOCKS_PER_THREAD: usize = 4;

/// Which lines of a file are the table's rows.
pub struct Rows<'a> {
    pub ending: u8,
    /// The number of the first row's line.
    pub first: usize,
    /// The lines above it. A restarted model appends them again.
    pub headings: BTreeSet<&'a str>,
}

/// Whole lines of a file.
#[derive(Default)]
pub struct Block {
    bytes: Vec<u8>,
    lines_before: usize,
    line_ends: usize,
}

impl Block {
    /// Each cell takes a byte at least, which bounds what a damaged first row can claim.
    pub fn most_rows(&self, columns: usize) -> usize {
        (self.line_ends + 1).min(self.bytes.len() / columns.max(1))
    }
}

impl Rows<'_> {
    /// Passes over the file, with enough blocks at a time for all threads. It reads the next ones
    /// while `take` works.
    pub fn each_group(
        &self,
        file: &mut (impl BufRead + Seek + Send),
        mut take: impl FnMut(&[Block]) -> Result<()> + Send,
    ) -> Result<()> {
        file.rewind()?;
        let (mut ready, mut next, mut lines) = (Vec::new(), Vec::new(), 0);
        loop {
            let (read, taken) =
                rayon::join(|| self.fill(file, &mut next, &mut lines), || take(&ready));
            taken.and(read)?;
            if next.is_empty() {
                return Ok(());
            }
            std::mem::swap(&mut ready, &mut next);
        }
    }

    /// Passes over the rows on one thread.
    pub fn each(
        &self,
        file: &mut (impl BufRead + Seek + Send),
        mut take: impl FnMut(&str) + Send,
    ) -> Result<()> {
        self.each_group(file, |blocks| {
            for block in blocks {
                self.of(block)?.for_each(|((_, row), _)| take(row));
            }
            Ok(())
        })
    }

    /// The rows of a block, each with whether it has a line end.
    pub fn of<'b>(&self, block: &'b Block) -> Result<impl Iterator<Item = (Line<'b>, bool)>> {
        let (text, mut start) = (as_text(&block.bytes)?, 0);
        let ends = memchr::memchr_iter(self.ending, text.as_bytes()).map(|at| at + 1);
        let numbered = (block.lines_before + 1..).zip(ends.chain([text.len()]));
        Ok(numbered.filter_map(move |(number, end)| {
            let whole = &text[std::mem::replace(&mut start, end)..end];
            let line = whole.trim_end_matches(['\n', '\r']);
            let row = unflagged(line);
            (number >= self.first && self.is_row(row))
                .then_some(((number, row), line.len() < whole.len()))
        }))
    }

    fn is_row(&self, line: &str) -> bool {
        !is_blank(line) && comment(line).is_none() && !self.headings.contains(line)
    }

    /// Reads the next blocks, and counts their `lines`.
    fn fill(
        &self,
        file: &mut impl BufRead,
        group: &mut Vec<Block>,
        lines: &mut usize,
    ) -> Result<()> {
        group.resize_with(BLOCKS_PER_THREAD * rayon::current_num_threads(), Block::default);
        let mut filled = 0;
        for block in group.iter_mut() {
            read_block(file, BLOCK, self.ending, &mut block.bytes)?;
            if block.bytes.is_empty() {
                break;
            }
            filled += 1;
            block.line_ends = memchr::memchr_iter(self.ending, &block.bytes).count();
            block.lines_before = *lines;
            *lines += block.line_ends;
        }
        group.truncate(filled);
        Ok(())
    }
}

pub fn first_block(file: &mut impl BufRead) -> Result<String> {
    let head = file.fill_buf()?;
    let ending = if head.contains(&b'\r') && !head.contains(&b'\n') { b'\r' } else { b'\n' };
    let mut bytes = Vec::new();
    read_block(file, FIRST_BLOCK, ending, &mut bytes)?;
    as_text(&bytes).map(str::to_owned)
}

/// At least `len` bytes and on to the end of that line.
fn read_block(file: &mut impl BufRead, len: u64, ending: u8, bytes: &mut Vec<u8>) -> Result<()> {
    bytes.clear();
    file.by_ref().take(len).read_to_end(bytes)?;
    let further = file.take(super::LARGEST_FILE).read_until(ending, bytes)?;
    let limit = super::LARGEST_FILE >> 20;
    ensure!((further as u64) < super::LARGEST_FILE, "a line is over the limit of {limit} MB");
    Ok(())
}

/// Without a byte order mark.
fn as_text(bytes: &[u8]) -> Result<&str> {
    let text = str::from_utf8(bytes).ok().context("it is not UTF-8 text; save it as UTF-8")?;
    Ok(text.trim_start_matches('\u{feff}'))
}
