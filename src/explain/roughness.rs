//! Whether the reference itself explains why an error is largest at an edge.
//!
//! A model's terms are differences between neighbouring cells. So an error in any of them is largest
//! where the field is roughest, as it is along a coast or a wall.

use anyhow::Result;

use super::layer::{Grid, Layer};
use super::marked::Marked;
use super::pattern::Among;
use crate::formats::Axis;
use crate::stats::{ROUNDING, quantile};

/// Cells that are this many times as rough as others form the core of any error.
const ROUGHER: f64 = 10.0;
/// An error spreads to smooth cells nearby, so only the roughest quarter of its cells count.
const SOURCE: f64 = 0.75;
/// Enough for a quartile.
const MOST_CELLS: usize = 512;

/// Whether an error in all cells would have marked these, and no others.
pub fn explains(marked: &Marked, reference: &Layer) -> Result<bool> {
    let (cells, field) = (&marked.sample.cells, &marked.survey.field.cells);
    let columns = reference.grid.columns();
    let some = cells.iter().step_by(cells.len().div_ceil(MOST_CELLS)).map(|cell| cell.position);
    let ours = Vec::from_iter(some);
    // On the same levels, since some levels are rougher than others.
    let others = ours.iter().enumerate().map(|(nth, position)| {
        position - position % columns + field[nth * field.len() / ours.len()].position % columns
    });
    let usual = quantile(bends(&Vec::from_iter(others), reference)?, 0.5);
    let ratio = quantile(bends(&ours, reference)?, SOURCE) / usual;
    // Where no other cell differs, the error has to be small enough to be hidden there.
    Ok(ratio >= ROUGHER && (marked.among == Among::Core || ratio >= marked.survey.furthest.excess))
}

/// The largest second difference at each position. It is at least the values' rounding.
fn bends(positions: &[usize], layer: &Layer) -> Result<Vec<f64>> {
    let stencils = Vec::from_iter(positions.iter().flat_map(|&at| stencil(&layer.grid, at)));
    let values = layer.gather(&stencils)?;
    let each = values.chunks((stencils.len() / positions.len()).max(1)).filter_map(|stencil| {
        let lines = stencil.as_chunks().0.iter();
        let bends = lines.map(|[a, b, c]| (a - 2.0 * b + c).abs() + ROUNDING * b.abs());
        bends.filter(|bend| bend.is_finite()).reduce(f64::max)
    });
    Ok(each.collect())
}

/// Three cells in a line for each horizontal direction. At a side, the line lies further in.
fn stencil(grid: &Grid, position: usize) -> impl Iterator<Item = usize> {
    let directions = grid.along(Axis::Horizontal).into_iter().filter(|own| own.len > 2);
    directions.flat_map(move |own| {
        let (index, stride) = (own.index(position), own.stride);
        let middle = position - index * stride + index.clamp(1, own.len - 2) * stride;
        [middle - stride, middle, middle + stride]
    })
}
