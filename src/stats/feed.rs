//! Cutting a row's cells into the kernel's blocks, however they arrive.

use super::kernel::{Meaning, Partial, SEGMENT, add_blocks};
use super::weights::BLOCK;
use crate::formats::Number;

/// A row's cells as they arrive: in order of index, but in pieces of any length.
pub struct Feed<T> {
    /// The index of the first cell that was not added yet. It starts a block.
    next: usize,
    /// The cells from `next` on, until they make a block.
    waiting: Vec<T>,
    current: Partial,
}

impl<T: Number> Feed<T> {
    /// From `first`, which starts a segment.
    pub fn new(first: usize) -> Self {
        Self { next: first, waiting: Vec::new(), current: Partial::EMPTY }
    }

    /// Takes `count` cells that lie `stride` apart. `done` gets each finished segment.
    pub fn take(
        &mut self,
        mut values: &[T],
        stride: usize,
        mut count: usize,
        meaning: &Meaning<T>,
        done: &mut impl FnMut(Partial),
    ) {
        while count > 0 {
            let whole = (count / BLOCK * BLOCK).min(SEGMENT - self.next % SEGMENT);
            let taken = if stride == 1 && self.waiting.is_empty() && whole > 0 {
                add_blocks(&mut self.current, self.next / BLOCK, &values[..whole], meaning);
                self.advance(whole, done);
                whole
            } else {
                let taken = count.min(BLOCK - self.waiting.len());
                match stride {
                    1 => self.waiting.extend_from_slice(&values[..taken]),
                    _ => self.waiting.extend((0..taken).map(|cell| values[cell * stride])),
                }
                if self.waiting.len() == BLOCK {
                    add_blocks(&mut self.current, self.next / BLOCK, &self.waiting, meaning);
                    self.waiting.clear();
                    self.advance(BLOCK, done);
                }
                taken
            };
            count -= taken;
            values = values.get(taken * stride..).unwrap_or_default();
        }
    }

    fn advance(&mut self, cells: usize, done: &mut impl FnMut(Partial)) {
        self.next += cells;
        if self.next.is_multiple_of(SEGMENT) {
            done(std::mem::replace(&mut self.current, Partial::EMPTY));
        }
    }

    /// Ends the row, and is then ready for another from `first`.
    pub fn finish(&mut self, first: usize, meaning: &Meaning<T>, done: &mut impl FnMut(Partial)) {
        add_blocks(&mut self.current, self.next / BLOCK, &self.waiting, meaning);
        done(std::mem::replace(&mut self.current, Partial::EMPTY));
        self.waiting.clear();
        self.next = first;
    }
}

/// The rows that [`transpose`] takes at once.
pub const GROUP: usize = 4;

/// Puts neighbouring rows, whose `cells` lie `stride` apart, one after the other into `rows`. Row
/// by row, a stride such as 64 would map every read to the same few lines of the cache.
pub fn transpose<T: Number>(values: &[T], stride: usize, cells: usize, rows: &mut Vec<T>) {
    rows.resize(GROUP * cells, T::zeroed());
    let mut parts = rows.chunks_exact_mut(cells);
    let rows: [&mut [T]; GROUP] = std::array::from_fn(|_| parts.next().expect("sized above"));
    let across = |cell: usize| -> [T; GROUP] {
        *values[cell * stride..].first_chunk().expect("the slab has these rows")
    };
    let whole = cells / GROUP * GROUP;
    for first in (0..whole).step_by(GROUP) {
        let tile: [_; GROUP] = std::array::from_fn(|cell| across(first + cell));
        for row in 0..GROUP {
            rows[row][first..][..GROUP].copy_from_slice(&tile.map(|cell| cell[row]));
        }
    }
    for (row, cells) in rows.into_iter().enumerate() {
        cells
            .iter_mut()
            .enumerate()
            .skip(whole)
            .for_each(|(cell, value)| *value = across(cell)[row]);
    }
}
