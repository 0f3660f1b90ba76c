//! Cutting a region into parts that fit in memory.

use super::Region;

impl Region {
    /// Parts of about `cells` cells that cover this region, in row-major order. Each is made of
    /// whole `unit`s, such as chunks, so a part is larger than `cells` if one unit is.
    pub fn slabs(&self, unit: Option<&[usize]>, cells: usize) -> Vec<Self> {
        let ends: Vec<_> = (0..self.start.len()).map(|d| self.end(d).max(1)).collect();
        let unit = |d: usize| unit.map_or(1, |unit| unit[d]).clamp(1, ends[d]);
        let mut slab: Vec<_> = (0..ends.len()).map(unit).collect();
        grow(&mut slab, &ends, cells);
        self.tiles(&slab).map(|tile| tile.intersection(self)).collect()
    }
}

/// Multiplies the slab's sides, the last first, until it has about `cells` cells or reaches `ends`.
pub fn grow(slab: &mut [usize], ends: &[usize], cells: usize) {
    for d in (0..slab.len()).rev() {
        slab[d] = ends[d].min(slab[d] * (cells / slab.iter().product::<usize>()).max(1));
        if slab[d] < ends[d] {
            break;
        }
    }
}
