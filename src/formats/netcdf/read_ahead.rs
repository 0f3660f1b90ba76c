//! Reading many tiny chunks with few system calls.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

/// A system call costs about as much as copying this many bytes.
pub const TINY: usize = 1 << 12;
const WINDOW: u64 = 1 << 15;

/// Reads on past a request that closely follows the one before it.
pub struct ReadAhead<'a> {
    file: &'a File,
    file_len: u64,
    /// Where `held` comes from.
    start: u64,
    held: Vec<u8>,
}

impl<'a> ReadAhead<'a> {
    pub fn new(file: &'a File, file_len: u64) -> Self {
        Self { file, file_len, start: u64::MAX, held: Vec::new() }
    }

    pub fn bytes(&mut self, address: u64, len: usize) -> io::Result<&[u8]> {
        let offset = address.checked_sub(self.start).map_or(usize::MAX, |offset| offset as usize);
        if offset.saturating_add(len) <= self.held.len() {
            return Ok(&self.held[offset..][..len]);
        }
        let ahead = if offset <= self.held.len() + TINY { WINDOW } else { 0 };
        self.held.resize(len.max(ahead.min(self.file_len.saturating_sub(address)) as usize), 0);
        self.start = u64::MAX;
        self.file.read_exact_at(&mut self.held, address)?;
        self.start = address;
        Ok(&self.held[..len])
    }
}
