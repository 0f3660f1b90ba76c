//! Copying a region out of an array in memory, however the array is laid out.

use anyhow::Result;
use ndarray::{ArrayViewD, ArrayViewMutD, Slice};

use crate::formats::{Number, Region};

/// The values that fill a few lines of the cache.
const NEIGHBOURS: usize = 32;
/// A row's cells are summed in blocks of this many, and whole blocks are fastest.
const CELLS: usize = 1024;

/// A view of any element type.
pub trait Values: Send + Sync {
    /// As `Reader::read`.
    fn read(&self, region: &Region, bytes: &mut [u8]) -> Result<()>;

    /// As `Reader::unit`.
    fn unit(&self) -> Option<Vec<usize>> {
        None
    }
}

/// Any axes beyond those of the region stay whole.
fn part<'a, T>(view: &'a ArrayViewD<T>, region: &Region) -> ArrayViewD<'a, T> {
    view.slice_each_axis(|along| match region.start.get(along.axis.0) {
        Some(&start) => Slice::from(start..region.end(along.axis.0)),
        None => Slice::from(..),
    })
}

impl<T: Number> Values for ArrayViewD<'_, T> {
    fn read(&self, region: &Region, bytes: &mut [u8]) -> Result<()> {
        if region.cells() > 0 {
            let part = part(self, region);
            ArrayViewMutD::from_shape(part.raw_dim(), bytemuck::cast_slice_mut(bytes))?
                .assign(&part);
        }
        Ok(())
    }

    /// In Fortran's order, a region of one row would use only one value of each line of the cache.
    fn unit(&self) -> Option<Vec<usize>> {
        let moving = (0..self.ndim()).filter(|&d| self.shape()[d] > 1 && self.strides()[d] != 0);
        let last = moving.clone().next_back()?;
        let fastest = moving.min_by_key(|&d| self.strides()[d].unsigned_abs())?;
        let mut unit = vec![1; self.ndim()];
        (unit[fastest], unit[last]) = (NEIGHBOURS, CELLS);
        (fastest != last).then_some(unit)
    }
}

/// Values as bytes, which the last axis runs over.
pub struct Bytes<'a>(pub ArrayViewD<'a, u8>);

impl Values for Bytes<'_> {
    fn read(&self, region: &Region, bytes: &mut [u8]) -> Result<()> {
        self.0.read(region, bytes)
    }
}

/// Values in which the masked cells read as a marker for missing ones.
pub struct Masked<'a> {
    pub values: Box<dyn Values + 'a>,
    /// The bytes of one value.
    pub marker: Vec<u8>,
    pub mask: ArrayViewD<'a, u8>,
}

impl Values for Masked<'_> {
    fn read(&self, region: &Region, bytes: &mut [u8]) -> Result<()> {
        self.values.read(region, bytes)?;
        let mut mask = vec![0; region.cells()];
        self.mask.read(region, &mut mask)?;
        let cells = bytes.chunks_exact_mut(self.marker.len()).zip(mask);
        cells
            .filter(|(_, mask)| *mask != 0)
            .for_each(|(cell, _)| cell.copy_from_slice(&self.marker));
        Ok(())
    }

    fn unit(&self) -> Option<Vec<usize>> {
        self.values.unit()
    }
}

#[cfg(test)]
mod tests {
    use ndarray::ArrayD;

    use super::*;

    #[test]
    fn only_an_array_in_another_order_asks_for_neighbours() {
        let array = ArrayD::<f32>::zeros(vec![1, 50, 60]);
        assert_eq!(array.view().unit(), None);
        assert_eq!(array.t().unit(), Some(vec![NEIGHBOURS, CELLS, 1]));
    }
}
