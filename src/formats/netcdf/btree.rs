//! The version 1 B-tree that says where a variable's chunks lie.
//!
//! It has no checksum. The HDF5 library finds a chunk by a binary search of the keys, and takes a
//! chunk that it does not find for one that was never written. probe lists all the leaves. The two
//! agree only if every key is in order, so any other tree is an error.

use std::fs::File;
use std::os::unix::fs::FileExt;

use anyhow::{Result, ensure};

pub const BAD_INDEX: &str = "its index of chunks is corrupt; write the file again";
/// The signature, type, level and count of a node, and the addresses of its two siblings.
const NODE_HEAD: usize = 24;

#[derive(Clone, Copy)]
pub struct Chunk {
    pub address: u64,
    pub len: u32,
    /// A bit for each filter that was skipped.
    pub skipped: u32,
}

/// Calls `visit(first cell, chunk)` for each chunk, in row-major order. `sides` is the shape of a
/// chunk, followed by the size of a value: the keys count bytes along one more dimension.
pub fn each_chunk(
    file: &File,
    root: u64,
    sides: &[u64],
    visit: &mut dyn FnMut(&[u64], Chunk) -> Result<()>,
) -> Result<()> {
    Tree { file, sides, visit }.descend(root, None)
}

struct Tree<'a> {
    file: &'a File,
    sides: &'a [u64],
    visit: &'a mut dyn FnMut(&[u64], Chunk) -> Result<()>,
}

/// What a node says of one of its children.
#[derive(Clone, Copy)]
struct Bounds<'a> {
    level: u8,
    from: &'a [u64],
    before: &'a [u64],
}

impl Tree<'_> {
    fn bytes(&self, address: u64, len: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; len];
        ensure!(self.file.read_exact_at(&mut bytes, address).is_ok(), BAD_INDEX);
        Ok(bytes)
    }

    fn descend(&mut self, address: u64, bounds: Option<Bounds>) -> Result<()> {
        let head = self.bytes(address, NODE_HEAD)?;
        let (level, count) = (head[5], usize::from(u16::from_le_bytes([head[6], head[7]])));
        ensure!(head.starts_with(b"TREE\x01"), BAD_INDEX);
        ensure!(bounds.is_none_or(|bounds| bounds.level == level && count > 0), BAD_INDEX);
        if count == 0 {
            return Ok(());
        }
        // An entry has a chunk's length and filters, a key and an address. The last has no address.
        let (rank, entry) = (self.sides.len(), self.sides.len() + 2);
        let body = self.bytes(address + NODE_HEAD as u64, 8 * ((count + 1) * entry - 1))?;
        let words: Vec<_> = body.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
        let key = |at: usize| &words[at * entry + 1..][..rank];
        let is_on_grid = |at| key(at).iter().zip(self.sides).all(|(start, side)| start % side == 0);
        ensure!(
            (0..=count).all(is_on_grid) && (0..count).all(|at| key(at) < key(at + 1)),
            BAD_INDEX
        );
        for at in 0..count {
            let (mut from, mut before) = (key(at), key(at + 1));
            if let Some(outer) = bounds {
                (from, before) = (from.max(outer.from), before.min(outer.before));
            }
            ensure!(from < before, BAD_INDEX);
            let (about, address) = (words[at * entry], words[at * entry + rank + 1]);
            if level > 0 {
                self.descend(address, Some(Bounds { level: level - 1, from, before }))?;
            } else {
                ensure!(from == key(at) && from[rank - 1] == 0, BAD_INDEX);
                let chunk = Chunk { address, len: about as u32, skipped: (about >> 32) as u32 };
                (self.visit)(&from[..rank - 1], chunk)?;
            }
        }
        Ok(())
    }
}
