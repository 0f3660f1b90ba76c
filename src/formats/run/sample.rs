//! What probe keeps of a file that it cannot read, to tell an answer from a time stamp beside it.

use std::collections::BTreeSet;
use std::fs::File;
use std::hash::Hasher;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

/// So many bytes in a row do not agree between two timers, and fit into the shortest answer.
const PIECE: usize = 16;
const PIECES: usize = 32;
/// The pieces come from this many bytes at each end of the file.
const END: u64 = 1 << 16;
const GZIP: [u8; 3] = [0x1f, 0x8b, 8];

/// The least hashes of all the pieces of a file, at any offset, in ascending order (Broder, 1997).
/// Files that share a part share its hashes, even where a longer stamp has moved it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sample(Vec<u32>);

impl Sample {
    pub fn of_file(path: &Path) -> Result<Self> {
        let ends = both_ends(path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self::of(&ends))
    }

    fn of(bytes: &[u8]) -> Self {
        let (mut least, mut bound) = (BTreeSet::new(), u32::MAX);
        for hash in bytes.windows(PIECE).map(|piece| XxHash3_64::oneshot(piece) as u32) {
            if hash < bound && least.insert(hash) && least.len() > PIECES {
                bound = least.pop_last().unwrap_or(bound);
            }
        }
        Self(Vec::from_iter(least))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether a part of the file is the same in the twin, and in no member. A few pieces may be so
    /// by chance, around a coarse timer.
    pub fn shows_answer(&self, twin: &Self, members: &[&Self]) -> bool {
        let is_moved =
            |hash: &&u32| twin.0.contains(hash) && members.iter().all(|own| own.lacks(**hash));
        !members.is_empty() && 8 * self.0.iter().filter(is_moved).count() > self.0.len()
    }

    /// A full sample says nothing of the hashes beyond its last.
    fn lacks(&self, hash: u32) -> bool {
        self.0.binary_search(&hash).is_err_and(|place| place < PIECES)
    }
}

fn both_ends(path: &Path) -> Result<Vec<u8>> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    file.by_ref().take(END).read_to_end(&mut bytes)?;
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(END).max(END)))?;
    file.take(END).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// A hash of a gzip file after its header, which holds a time and a name (RFC 1952).
pub fn gzip_digest(path: &Path) -> Result<Option<u64>> {
    let (mut file, mut header) = (BufReader::new(File::open(path)?), [0; 10]);
    if file.read_exact(&mut header).is_err() || !header.starts_with(&GZIP) {
        return Ok(None);
    }
    // The gzip program writes no other field. One that has them is hashed from there on.
    let has_only_a_name = header[3] & !1 == 8;
    if has_only_a_name {
        file.skip_until(0)?;
    }
    let mut hasher = XxHash3_64::new();
    while let rest @ [_, ..] = file.fill_buf()? {
        hasher.write(rest);
        let read = rest.len();
        file.consume(read);
    }
    Ok(Some(hasher.finish()))
}
