//! Walking a file's messages, without reading their values.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};

use anyhow::{Result, ensure};
use twox_hash::XxHash3_64;

/// Bulletin headers and Fortran's record marks may stand between messages, besides any zeros.
pub const LONGEST_GAP: usize = 120;

/// For the sections that are read whole.
const LONGEST_HEADER: u64 = 1 << 24;

const CUT_SHORT: &str = "the file is cut short; write or copy it again";

pub struct Scanner<'a> {
    file: BufReader<&'a File>,
    pub at: u64,
    len: u64,
    /// A checksum of what follows the last message, if that is more than padding.
    pub stray: Option<u64>,
}

impl<'a> Scanner<'a> {
    pub fn new(file: &'a File) -> Result<Self> {
        let len = file.metadata()?.len();
        Ok(Self { file: BufReader::with_capacity(2048, file), at: 0, len, stray: None })
    }

    /// Appends the next `len` bytes.
    pub fn read(&mut self, len: u64, into: &mut Vec<u8>) -> Result<()> {
        ensure!(len <= LONGEST_HEADER, "it has a header section of {len} bytes");
        let found = self.file.by_ref().take(len).read_to_end(into)?;
        ensure!(found as u64 == len, CUT_SHORT);
        self.at += len;
        Ok(())
    }

    /// Goes past the next "GRIB", if there is one.
    pub fn next_message(&mut self) -> Result<bool> {
        let (start, mut last, mut filler) = (self.at, [0; 4], 0);
        let (mut checksum, mut is_lost) = (0, false);
        while let Some(&byte) = self.file.fill_buf()?.first() {
            self.file.consume(1);
            self.at += 1;
            last = [last[1], last[2], last[3], byte];
            if &last == b"GRIB" {
                ensure!(!is_lost, "it is corrupt: no message starts at byte {start}");
                return Ok(true);
            }
            filler += usize::from(byte != 0);
            is_lost |= &last == b"7777" || filler >= LONGEST_GAP + 4;
            checksum = XxHash3_64::oneshot_with_seed(checksum, &[byte]);
        }
        // A model that writes over a longer file may leave its end.
        self.stray = is_lost.then_some(checksum);
        let begun = (1..4).any(|len| last.ends_with(&b"GRIB"[..len]));
        ensure!(!begun, CUT_SHORT);
        Ok(false)
    }

    /// Goes forward to a position in the file.
    pub fn skip_to(&mut self, at: u64) -> Result<()> {
        ensure!(at <= self.len, CUT_SHORT);
        self.file.seek_relative((at - self.at) as i64)?;
        self.at = at;
        Ok(())
    }

    /// Where the closing "7777" is, in a message of `len` bytes.
    pub fn end_of(&self, start: u64, len: usize) -> Result<u64> {
        ensure!(len as u64 <= self.len - start, CUT_SHORT);
        Ok((start + len as u64).saturating_sub(4))
    }
}
