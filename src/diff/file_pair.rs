//! Steps of a variable that lie in one file of each run, and reading them slab by slab.

use std::ops::Range;

use anyhow::{Context, Result};

use super::cells::Meaning;
use super::outline::Piece;
use super::{Cell, Value, structure};
use crate::formats::{Buffer, Number, Reader, Region, unravel};
use crate::stats::{Extent, Mismatch, MismatchKind, Timing};
use crate::with_scalar;

/// Two slabs of this size stay in a core's cache.
const SLAB_BYTES: usize = 1 << 18;

/// Where two files are chunked across each other, a slab is cut at this size, although chunks then
/// have to be inflated more than once.
const LARGEST_SLAB_BYTES: usize = 1 << 26;

#[derive(Clone, Copy)]
pub struct FilePair<'a> {
    pub pieces: [&'a Piece<'a>; 2],
    /// Its first step within each piece.
    pub offsets: [usize; 2],
    /// Its first step within the stream of run A.
    pub first_step: usize,
    pub steps: usize,
}

/// For each step of a variable, its piece and its offset in that.
fn places<'a>(pieces: &'a [Piece<'a>]) -> impl Iterator<Item = (&'a Piece<'a>, usize)> {
    pieces.iter().flat_map(|piece| (0..piece.steps()).map(move |offset| (piece, offset)))
}

impl<'a> FilePair<'a> {
    /// The steps in `pairs`, which ascend. A static field is in every file, so its last copy
    /// stands for the files that its run has fewer.
    pub fn all(
        [a, b]: [&'a [Piece<'a>]; 2],
        pairs: impl Iterator<Item = (usize, usize)>,
    ) -> Vec<Self> {
        if a.iter().chain(b).all(|piece| piece.header.timing == Timing::Static) {
            let copy = |step: usize| {
                let pieces = [a, b].map(|pieces| &pieces[step.min(pieces.len() - 1)]);
                Self { pieces, offsets: [0; 2], first_step: step, steps: 1 }
            };
            return (0..a.len().max(b.len())).map(copy).collect();
        }
        let (mut ours, mut theirs) = (places(a), places(b));
        let (mut file_pairs, mut next) = (Vec::<Self>::new(), (0, 0));
        for (our, their) in pairs {
            let found = ours.nth(our - next.0).zip(theirs.nth(their - next.1));
            let ((a, in_a), (b, in_b)) = found.expect("each step lies in a piece");
            match file_pairs.last_mut() {
                Some(last) if (our, their) == next && in_a > 0 && in_b > 0 => last.steps += 1,
                _ => file_pairs.push(Self {
                    pieces: [a, b],
                    offsets: [in_a, in_b],
                    first_step: our,
                    steps: 1,
                }),
            }
            next = (our + 1, their + 1);
        }
        file_pairs
    }

    /// Its steps within the piece on `side`.
    pub fn range(&self, side: usize) -> Range<usize> {
        self.offsets[side]..self.offsets[side] + self.steps
    }

    /// The part that lies within `steps` of the piece on `side`, if any.
    pub fn within(&self, side: usize, steps: &Range<usize>) -> Option<Self> {
        let own = self.range(side);
        let (start, end) = (own.start.max(steps.start), own.end.min(steps.end));
        let skipped = start - own.start;
        (start < end).then(|| Self {
            pieces: self.pieces,
            offsets: self.offsets.map(|offset| offset + skipped),
            first_step: self.first_step + skipped,
            steps: end - start,
        })
    }

    /// The times of its steps in run A, in the units of that stream's first file.
    pub fn times(&self) -> Option<&[f64]> {
        let piece = self.pieces[0];
        Some(&piece.file.clocks[piece.field.clock?].values[self.offsets[0]..][..self.steps])
    }

    /// How the two files describe the variable differently. With another shape it cannot be read.
    pub fn mismatch(&self) -> Option<Mismatch> {
        let [a, b] = self.pieces.map(|piece| &piece.header);
        let [ours, theirs] = self.pieces.map(Piece::space_extents);
        let other_shape = |detail| Some(Mismatch::of(a, MismatchKind::Shape, detail));
        if a.dimensions != b.dimensions {
            other_shape(format!("has {} instead of {}", b.shape(), a.shape()))
        } else if ours != theirs {
            other_shape(format!("has {} instead of {}", Extent::list(&theirs), Extent::list(&ours)))
        } else {
            let unlike = a.unlike(b).filter(|(kind, _)| *kind != MismatchKind::Shape);
            let unlike = unlike.map(|(kind, detail)| Mismatch::of(a, kind, detail));
            unlike.or_else(|| structure::stored_otherwise(a, b))
        }
    }

    /// Slabs have the steps, counted from this pair's first, as their first dimension, and
    /// then the variable's others.
    pub fn slabs(&self, readers: [&dyn Reader; 2]) -> Vec<Region> {
        let a = self.pieces[0];
        let mut whole = Region { start: vec![0], count: vec![self.steps] };
        whole.start.extend(a.space().map(|d| a.field.region.start[d]));
        whole.count.extend(a.space().map(|d| a.field.region.count[d]));
        let [ours, theirs] = [0, 1].map(|side| {
            let piece = self.pieces[side];
            let Some(unit) = readers[side].unit(piece.field.variable) else {
                return vec![1; whole.count.len()];
            };
            let steps = piece.time().map_or(1, |d| unit[d].min(self.steps));
            [steps].into_iter().chain(piece.space().map(|d| unit[d])).collect()
        });
        let size = a.variable().scalar.size();
        let bytes =
            |unit: &[usize]| unit.iter().fold(size, |bytes, &len| bytes.saturating_mul(len));
        let largest = LARGEST_SLAB_BYTES.max(bytes(&ours)).max(bytes(&theirs));
        let mut unit: Vec<_> = ours.into_iter().zip(theirs).map(|(a, b)| a.max(b)).collect();
        while bytes(&unit) > largest {
            let outermost = unit.iter_mut().find(|len| **len > 1).expect("it is large");
            *outermost = outermost.div_ceil(2);
        }
        whole.slabs(Some(&unit), SLAB_BYTES / size)
    }

    /// One side's stored values in a slab.
    pub fn read<'b>(
        &self,
        side: usize,
        reader: &dyn Reader,
        slab: &Region,
        buffer: &'b mut Buffer,
    ) -> Result<&'b mut [u8]> {
        let piece = self.pieces[side];
        let size = piece.variable().scalar.size();
        let mut region =
            Region { start: slab.start[1..].to_vec(), count: slab.count[1..].to_vec() };
        let mut leading = 1;
        if let Some(d) = piece.time() {
            leading = region.count[..d].iter().product();
            region.start.insert(d, self.offsets[side] + slab.start[0]);
            region.count.insert(d, slab.count[0]);
        }
        let bytes = buffer.bytes(slab.cells() * size);
        reader.read(piece.field.variable, &region, bytes).with_context(|| piece.unreadable())?;
        let steps = slab.count[0];
        if leading > 1 && steps > 1 {
            // Time is not the file's first dimension, and is moved there.
            let (stored, len) = (bytes.to_vec(), bytes.len() / (leading * steps));
            for (n, run) in stored.chunks_exact(len).enumerate() {
                bytes[(n % steps * leading + n / steps) * len..][..len].copy_from_slice(run);
            }
        }
        Ok(bytes)
    }

    /// One side's physical values in a slab, with float64's default fill in the missing cells.
    pub fn physical(&self, side: usize, reader: &dyn Reader, slab: &Region) -> Result<Vec<f64>> {
        let (piece, mut buffer) = (self.pieces[side], Buffer::default());
        let bytes = self.read(side, reader, slab, &mut buffer)?;
        Ok(with_scalar!(piece.variable().scalar, T => {
            let meaning = Meaning::<T>::of(piece.variable(), &piece.stream.missing);
            let physical = |&stored: &T| match meaning.value(stored) {
                Value::Missing => f64::DEFAULT_FILL,
                Value::Physical(value) => value,
            };
            bytemuck::cast_slice(bytes).iter().map(physical).collect()
        }))
    }

    /// Gives its place in the stream to a cell whose `step` is its offset in `slab`.
    pub fn locate(&self, slab: &Region, cell: &mut Cell) {
        let mut index = unravel(cell.step, &slab.count);
        index.iter_mut().zip(&slab.start).for_each(|(index, start)| *index += start);
        cell.step = self.first_step + index.remove(0);
        cell.index = index;
    }
}
