//! Several steps of a variable, held in memory.
//!
//! Where one run has a file for each step and the other has chunks that span many steps, each
//! chunk would otherwise be inflated once for each of its steps.

use std::sync::Mutex;

use anyhow::{Context, Result};
use rayon::prelude::*;

use super::file_pair::FilePair;
use super::outline::Piece;
use crate::formats::{Buffer, Reader, Region};

const LARGEST_BATCH_BYTES: usize = 1 << 28;

pub struct StepCache {
    region: Region,
    bytes: Vec<u8>,
    size: usize,
}

impl StepCache {
    /// Which cache the pair's steps on `side` should be read with, if any.
    pub fn number(file_pair: &FilePair, side: usize, reader: &dyn Reader) -> Option<usize> {
        let piece = file_pair.pieces[side];
        let time = piece.time().filter(|_| file_pair.steps < piece.steps())?;
        let step_bytes =
            piece.field.region.cells() / piece.steps() * piece.variable().scalar.size();
        let steps =
            reader.unit(piece.field.variable)?[time].min(LARGEST_BATCH_BYTES / step_bytes.max(1));
        (2 * file_pair.steps <= steps).then(|| file_pair.offsets[side] / steps)
    }

    pub fn read(piece: &Piece, steps: std::ops::Range<usize>, reader: &dyn Reader) -> Result<Self> {
        let (variable, size) = (piece.field.variable, piece.variable().scalar.size());
        let mut region = piece.field.region.clone();
        if let Some(time) = piece.time() {
            (region.start[time], region.count[time]) = (steps.start, steps.len());
        }
        let all = Mutex::new(vec![0; region.cells() * size]);
        let fill = |buffer: &mut Buffer, slab: &Region| {
            let bytes = buffer.bytes(slab.cells() * size);
            reader.read(variable, slab, bytes)?;
            slab.copy(size, (slab, bytes), (&region, &mut all.lock().expect("no copy panics")));
            anyhow::Ok(())
        };
        let slabs = region.slabs(reader.unit(variable).as_deref(), 1 << 18);
        slabs
            .par_iter()
            .try_for_each_init(Buffer::default, fill)
            .with_context(|| piece.unreadable())?;
        Ok(Self { bytes: all.into_inner()?, region, size })
    }
}

impl Reader for StepCache {
    fn read(&self, _: usize, region: &Region, bytes: &mut [u8]) -> Result<()> {
        region.copy(self.size, (&self.region, &self.bytes), (region, bytes));
        Ok(())
    }
}
