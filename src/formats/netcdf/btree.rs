//! The version 1 B-tree that says where a variable's chunks lie.
//!
//! It has no checksum. The HDF5 library finds a chunk by a binary search of the keys, and takes a
//! chunk that it does not find for one that was never written. probe lists all the leaves. The two
//! agree only if every key is in order, so any other tree is an error.

use anyhow::{Result, ensure};

use super::input::Input;
use crate::formats::crew;

pub const BAD_INDEX: &str = "its index of chunks is corrupt; write the file again";
/// The signature, type, level and count of a node, and the addresses of its two siblings.
const NODE_HEAD: usize = 24;
/// The entries that a node has room for, unless its writer chose otherwise.
const USUAL_COUNT: usize = 64;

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
    input: Input,
    root: u64,
    sides: &[u64],
    visit: &mut dyn FnMut(&[u64], Chunk) -> Result<()>,
) -> Result<()> {
    let node = read_node(input, root, sides.len())?;
    Tree { input, sides, visit }.descend(&node, None)
}

fn count_of(node: &[u8]) -> usize {
    usize::from(u16::from_le_bytes([node[6], node[7]]))
}

/// A node's bytes, in one call if it has the usual size.
fn read_node(input: Input, address: u64, rank: usize) -> Result<Vec<u8>> {
    // An entry has a chunk's length and filters, a key and an address. The last has no address.
    let len = |count: usize| NODE_HEAD + 8 * ((count + 1) * (rank + 2) - 1);
    let left = input.len.saturating_sub(address) as usize;
    let mut node = vec![0; len(USUAL_COUNT).min(left).max(NODE_HEAD)];
    ensure!(input.read_at(&mut node, address).is_ok() && node.starts_with(b"TREE\x01"), BAD_INDEX);
    let (count, known) = (count_of(&node), node.len());
    node.resize(if count == 0 { NODE_HEAD } else { len(count) }, 0);
    ensure!(node.len() <= known || input.read_at(&mut node, address).is_ok(), BAD_INDEX);
    Ok(node)
}

struct Tree<'a> {
    input: Input<'a>,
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
    fn descend(&mut self, node: &[u8], bounds: Option<Bounds>) -> Result<()> {
        let (level, count) = (node[5], count_of(node));
        ensure!(bounds.is_none_or(|bounds| bounds.level == level && count > 0), BAD_INDEX);
        if count == 0 {
            return Ok(());
        }
        let (rank, entry) = (self.sides.len(), self.sides.len() + 2);
        let words = node[NODE_HEAD..].as_chunks().0.iter().copied().map(u64::from_le_bytes);
        let words: Vec<_> = words.collect();
        let key = |at: usize| &words[at * entry + 1..][..rank];
        let is_on_grid = |at| key(at).iter().zip(self.sides).all(|(start, side)| start % side == 0);
        ensure!(
            (0..=count).all(is_on_grid) && (0..count).all(|at| key(at) < key(at + 1)),
            BAD_INDEX
        );
        let (input, mut children) = (self.input, Vec::new());
        let address = |at: usize| words[at * entry + rank + 1];
        for at in 0..count {
            let (mut from, mut before) = (key(at), key(at + 1));
            if let Some(outer) = bounds {
                (from, before) = (from.max(outer.from), before.min(outer.before));
            }
            ensure!(from < before, BAD_INDEX);
            if level > 0 {
                if children.is_empty() {
                    let next = Vec::from_iter((at..count.min(at + USUAL_COUNT)).rev().map(address));
                    children = crew::side_by_side(&next, |&child| read_node(input, child, rank));
                }
                let child = children.pop().expect("read above")?;
                self.descend(&child, Some(Bounds { level: level - 1, from, before }))?;
            } else {
                let (about, address) = (words[at * entry], address(at));
                ensure!(from == key(at) && from[rank - 1] == 0, BAD_INDEX);
                let chunk = Chunk { address, len: about as u32, skipped: (about >> 32) as u32 };
                (self.visit)(&from[..rank - 1], chunk)?;
            }
        }
        Ok(())
    }
}
