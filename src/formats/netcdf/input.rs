//! Reading many small pieces of a file with few system calls.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rayon::prelude::*;

/// A system call costs about as much as copying this many bytes.
pub const TINY: usize = 1 << 12;
const WINDOW: u64 = 1 << 15;
/// The most that [`Held`] reads between the pieces that it is asked for.
const MOST_GAP_BYTES: u64 = 1 << 23;
/// Of all files that are [`Kept`] at a time.
const MOST_KEPT_BYTES: u64 = 1 << 26;

/// Stretches of a file that are in memory, each with its address, in ascending order.
#[derive(Default)]
pub struct Held(Vec<(u64, Vec<u8>)>);

impl Held {
    /// Pieces that lie close together are read in one call.
    pub fn read(file: &File, mut pieces: Vec<Range<u64>>) -> io::Result<Self> {
        pieces.sort_unstable_by_key(|piece| piece.start);
        let mut spare = MOST_GAP_BYTES;
        pieces.dedup_by(|next, byte_range| {
            let gap = next.start.saturating_sub(byte_range.end);
            let is_near = gap <= spare.min(TINY as u64);
            if is_near {
                (byte_range.end, spare) = (byte_range.end.max(next.end), spare - gap);
            }
            is_near
        });
        let read = |byte_range: Range<u64>| {
            let mut bytes = vec![0; (byte_range.end - byte_range.start) as usize];
            file.read_exact_at(&mut bytes, byte_range.start).map(|()| (byte_range.start, bytes))
        };
        pieces.into_par_iter().with_min_len(4).map(read).collect::<io::Result<_>>().map(Self)
    }

    pub fn get(&self, address: u64, len: usize) -> Option<&[u8]> {
        let after = self.0.partition_point(|(start, _)| *start <= address);
        let (start, bytes) = &self.0[after.checked_sub(1)?];
        bytes.get((address - start) as usize..)?.get(..len)
    }
}

/// All of a file, kept in memory from one opening to the next.
pub struct Kept(pub Held, u64);

static ROOM_TO_KEEP: AtomicU64 = AtomicU64::new(MOST_KEPT_BYTES);

impl Kept {
    /// `None` if other files have taken the room. Whoever reads the file then reports any trouble.
    pub fn read(file: &File, len: u64) -> Option<Self> {
        ROOM_TO_KEEP.try_update(Relaxed, Relaxed, |room| room.checked_sub(len)).ok()?;
        let mut kept = Self(Held::default(), len);
        kept.0 = Held::read(file, Vec::from_iter(Some(0..len))).ok()?;
        Some(kept)
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        ROOM_TO_KEEP.fetch_add(self.1, Relaxed);
    }
}

/// An open file, of which some may be in memory.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    pub file: &'a File,
    pub len: u64,
    pub held: &'a Held,
}

impl Input<'_> {
    pub fn read_at(&self, bytes: &mut [u8], address: u64) -> io::Result<()> {
        match self.held.get(address, bytes.len()) {
            Some(held) => bytes.copy_from_slice(held),
            None => self.file.read_exact_at(bytes, address)?,
        }
        Ok(())
    }
}

/// Reads on past a request that closely follows the one before it.
pub struct ReadAhead<'a> {
    pub input: Input<'a>,
    /// Where `window` comes from.
    start: u64,
    window: Vec<u8>,
}

impl<'a> ReadAhead<'a> {
    pub fn new(input: Input<'a>) -> Self {
        Self { input, start: u64::MAX, window: Vec::new() }
    }

    pub fn bytes(&mut self, address: u64, len: usize) -> io::Result<&[u8]> {
        if let Some(held) = self.input.held.get(address, len) {
            return Ok(held);
        }
        let offset = address.checked_sub(self.start).map_or(usize::MAX, |offset| offset as usize);
        if offset.saturating_add(len) <= self.window.len() {
            return Ok(&self.window[offset..][..len]);
        }
        let read_ahead = if offset <= self.window.len() + TINY { WINDOW } else { 0 };
        self.window
            .resize(len.max(read_ahead.min(self.input.len.saturating_sub(address)) as usize), 0);
        self.start = u64::MAX;
        self.input.file.read_exact_at(&mut self.window, address)?;
        self.start = address;
        Ok(&self.window[..len])
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn near_pieces_are_read_together() {
        let bytes = Vec::from_iter((0..20_000).map(|at| (at % 251) as u8));
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&bytes).unwrap();
        let held = Held::read(&file, vec![19_000..20_000, 100..200, 10..150, 3000..3010]).unwrap();
        assert_eq!(held.0.len(), 2);
        assert_eq!(held.get(10, 3000), Some(&bytes[10..3010]));
        assert_eq!(held.get(19_999, 1), Some(&bytes[19_999..]));
        assert_eq!([held.get(9, 1), held.get(3009, 2), held.get(5000, 1)], [None; 3]);
        assert!(Held::read(&file, vec![0..1, 19_999..20_001]).is_err());
    }
}
