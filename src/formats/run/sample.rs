//! What probe keeps of a file that it cannot read, to tell an answer from a time stamp beside it.

use std::collections::BTreeSet;
use std::fs::File;
use std::hash::Hasher;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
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
/// Between the ends, so many blocks of so many bytes are hashed, at even distances.
const BLOCKS: u64 = 64;
const BLOCK: u64 = 1 << 10;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "SampleOnDisk")]
pub struct Sample {
    /// The least hashes of all the pieces of the ends, at any offset, in ascending order (Broder, 1997).
    /// Files that share a part share its hashes, even where a longer stamp has moved it.
    ends: Vec<u32>,
    /// A hash of the blocks between the ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    middle: Option<u32>,
}

/// Older tables have only the ends.
#[derive(Deserialize)]
#[serde(untagged)]
enum SampleOnDisk {
    Ends(Vec<u32>),
    Whole { ends: Vec<u32>, middle: Option<u32> },
}

impl From<SampleOnDisk> for Sample {
    fn from(stored: SampleOnDisk) -> Self {
        match stored {
            SampleOnDisk::Ends(ends) => Self { ends, middle: None },
            SampleOnDisk::Whole { ends, middle } => Self { ends, middle },
        }
    }
}

impl Sample {
    pub fn of_file(path: &Path) -> Result<Self> {
        let read = || anyhow::Ok(Self { middle: middle(path)?, ..Self::of(&both_ends(path)?) });
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    fn of(bytes: &[u8]) -> Self {
        let (mut least, mut bound) = (BTreeSet::new(), u32::MAX);
        for hash in bytes.windows(PIECE).map(|piece| XxHash3_64::oneshot(piece) as u32) {
            if hash < bound && least.insert(hash) && least.len() > PIECES {
                bound = least.pop_last().unwrap_or(bound);
            }
        }
        Self { ends: Vec::from_iter(least), middle: None }
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// Whether a part of the file is the same in the twin, and in no member. A few pieces may be so
    /// by chance, around a coarse timer.
    pub fn shows_answer(&self, twin: &Self, members: &[&Self]) -> bool {
        let is_moved =
            |hash: &&u32| twin.ends.contains(hash) && members.iter().all(|own| own.lacks(**hash));
        let ends_move = 8 * self.ends.iter().filter(is_moved).count() > self.ends.len();
        let middle_moves = self.middle.is_some()
            && twin.middle == self.middle
            && members.iter().all(|own| own.middle.is_some() && own.middle != self.middle);
        !members.is_empty() && (ends_move || middle_moves)
    }

    /// A full sample says nothing of the hashes beyond its last.
    fn lacks(&self, hash: u32) -> bool {
        self.ends.binary_search(&hash).is_err_and(|place| place < PIECES)
    }
}

fn both_ends(path: &Path) -> Result<Vec<u8>> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    file.by_ref().take(END).read_to_end(&mut bytes)?;
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(END).max(END)))?;
    file.take(END).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn middle(path: &Path) -> Result<Option<u32>> {
    let file = File::open(path)?;
    let Some(len) = file.metadata()?.len().checked_sub(2 * END) else { return Ok(None) };
    let (mut hasher, mut block) = (XxHash3_64::new(), [0; BLOCK as usize]);
    // A whole number of blocks apart, so that a longer stamp at the end seldom moves them.
    let distance = (len / BLOCKS).next_multiple_of(BLOCK).max(BLOCK);
    for offset in (END..END + len).step_by(distance as usize) {
        file.read_exact_at(&mut block, offset)?;
        hasher.write(&block);
    }
    Ok(Some(hasher.finish() as u32))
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
