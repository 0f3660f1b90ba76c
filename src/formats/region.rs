//! Rectangular parts of a variable, and copying between them.

/// A box of cells: along each dimension, `count` of them from `start`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Region {
    pub start: Vec<usize>,
    pub count: Vec<usize>,
}

impl Region {
    pub fn whole(shape: &[usize]) -> Self {
        Self { start: vec![0; shape.len()], count: shape.to_vec() }
    }

    pub fn cells(&self) -> usize {
        self.count.iter().product()
    }

    pub fn end(&self, dimension: usize) -> usize {
        self.start[dimension] + self.count[dimension]
    }

    /// The box along the first `rank` dimensions.
    pub fn leading(&self, rank: usize) -> Self {
        Self { start: self.start[..rank].into(), count: self.count[..rank].into() }
    }

    pub fn contains(&self, other: &Self) -> bool {
        (0..self.start.len())
            .all(|d| self.start[d] <= other.start[d] && other.end(d) <= self.end(d))
    }

    pub fn intersection(&self, other: &Self) -> Self {
        let dimensions = 0..self.start.len();
        let start: Vec<_> = dimensions.clone().map(|d| self.start[d].max(other.start[d])).collect();
        let count = dimensions.map(|d| self.end(d).min(other.end(d)).saturating_sub(start[d]));
        Self { count: count.collect(), start }
    }

    /// Where the cell at `index` lies among this region's cells, in row-major order.
    pub fn offset_of(&self, index: &[usize]) -> usize {
        (0..index.len()).fold(0, |offset, d| offset * self.count[d] + index[d] - self.start[d])
    }

    /// The tiles of shape `tile` that touch this region, in row-major order, on a grid that
    /// starts at index 0. They are not cut to the region.
    pub fn tiles<'a>(&'a self, tile: &'a [usize]) -> impl Iterator<Item = Self> + 'a {
        let first: Vec<_> = self.start.iter().zip(tile).map(|(start, len)| start / len).collect();
        let across: Vec<_> =
            (0..tile.len()).map(|d| self.end(d).div_ceil(tile[d]) - first[d]).collect();
        let total = if self.cells() == 0 { 0 } else { across.iter().product() };
        (0..total).map(move |position| {
            let mut start = unravel(position, &across);
            for d in 0..tile.len() {
                start[d] = (first[d] + start[d]) * tile[d];
            }
            Self { start, count: tile.to_vec() }
        })
    }

    /// Visits this region as runs of cells that are contiguous in both `from` and `to`, which
    /// must contain it: `visit(offset in from, offset in to, length)`.
    pub fn runs(&self, from: &Self, to: &Self, mut visit: impl FnMut(usize, usize, usize)) {
        if self.cells() == 0 {
            return;
        }
        let partial = |&d: &usize| self.count[d] != from.count[d] || self.count[d] != to.count[d];
        let outer = (0..self.count.len()).rfind(partial).unwrap_or(0);
        let length = self.count[outer..].iter().product();
        if length == self.cells() {
            return visit(from.offset_of(&self.start), to.offset_of(&self.start), length);
        }
        let mut index = self.start.clone();
        loop {
            visit(from.offset_of(&index), to.offset_of(&index), length);
            let Some(d) = (0..outer).rfind(|&d| index[d] + 1 < self.end(d)) else { return };
            index[d] += 1;
            index[d + 1..outer].copy_from_slice(&self.start[d + 1..outer]);
        }
    }

    /// Copies this region's values, `size` bytes each, between the buffers of two regions that
    /// contain it.
    pub fn copy(&self, size: usize, from: (&Self, &[u8]), to: (&Self, &mut [u8])) {
        self.runs(from.0, to.0, |source, target, length| {
            to.1[target * size..][..length * size]
                .copy_from_slice(&from.1[source * size..][..length * size]);
        });
    }
}

/// The index of the cell at row-major `position` in an array of `shape`.
pub fn unravel(mut position: usize, shape: &[usize]) -> Vec<usize> {
    let mut index = vec![0; shape.len()];
    for d in (0..shape.len()).rev() {
        index[d] = position % shape[d];
        position /= shape[d];
    }
    index
}

/// Reusable memory for a region's values, aligned for any scalar.
#[derive(Default)]
pub struct Buffer(Vec<u64>);

impl Buffer {
    /// `len` bytes, holding whatever they held before.
    pub fn bytes(&mut self, len: usize) -> &mut [u8] {
        if self.0.len() * 8 < len {
            // Freed first, so that the old and the new never count together.
            self.0 = Vec::new();
            self.0 = vec![0; len.div_ceil(8)];
        }
        &mut bytemuck::cast_slice_mut(&mut self.0)[..len]
    }
}
