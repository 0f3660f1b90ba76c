//! Reducing one variable of one file, a slab at a time, on all threads.
//!
//! A slab is what a thread reads at once: some rows, and a stretch of their cells that is
//! unbroken by index. A task is the slabs of the same rows in turn, over whole segments.

use std::cell::Cell;
use std::ops::Range;

use anyhow::{Result, ensure};

use super::feed::{Feed, GROUP, transpose};
use super::kernel::{Meaning, Partial, SEGMENT};
use super::weights::BLOCK;
use crate::formats::run::Field;
use crate::formats::{Axis, Buffer, Number, Reader, Region, crew, grow, parallel, unravel};

/// A slab of this size is still in the core's cache when it is reduced.
const SLAB_BYTES: usize = 1 << 18;
/// Beyond this a slab is cut, even if chunks then have to be inflated more than once.
const LARGEST_SLAB_BYTES: usize = 1 << 25;
const LARGEST_CHUNK_BYTES: usize = 1 << 32;
/// Each unfinished row holds back up to a block.
const MOST_UNFINISHED_ROWS: usize = 2048;

/// Finished rows are passed on in batches that stay in the first cache.
const BATCH: usize = 128;

thread_local! {
    static BUFFER: Cell<Buffer> = Cell::default();
}

/// Takes rows with their numbers: step by step, with levels varying fastest.
pub type Put<'a> = &'a (dyn Fn(&[(usize, Partial)]) + Sync);

/// Gives each of the field's rows to `put` once, in any order. A field without cells gives none.
pub fn reduce<T: Number>(
    reader: &dyn Reader,
    field: &Field,
    meaning: &Meaning<T>,
    put: Put,
) -> Result<()> {
    if field.region.cells() == 0 {
        return Ok(());
    }
    let plan = SlabLayout::new(field, reader.unit(field.variable), size_of::<T>())?;
    let slab_bytes = plan.slab.iter().product::<usize>() * size_of::<T>();
    crew::holding(slab_bytes, || match field.len(Axis::Horizontal) < SEGMENT {
        true => reduce_short_rows(&plan, reader, meaning, put),
        false => reduce_long_rows(&plan, reader, meaning, put),
    })
}

/// Each row is one segment. There may be millions, so none is kept.
fn reduce_short_rows<T: Number>(
    plan: &SlabLayout,
    reader: &dyn Reader,
    meaning: &Meaning<T>,
    put: Put,
) -> Result<()> {
    let run = |task| {
        let mut rows = Vec::new();
        plan.run(reader, meaning, &task, &mut |number, segment| {
            let mut row = Partial::EMPTY;
            row.merge(&segment);
            rows.push((number, row));
            if rows.len() == BATCH {
                put(&rows);
                rows.clear();
            }
        })?;
        put(&rows);
        Ok(())
    };
    parallel::each(plan.tasks(), run).map(drop)
}

/// Threads share a row, and its segments are added in order at the end.
fn reduce_long_rows<T: Number>(
    plan: &SlabLayout,
    reader: &dyn Reader,
    meaning: &Meaning<T>,
    put: Put,
) -> Result<()> {
    let run = |task| {
        let mut segments = Vec::new();
        plan.run(reader, meaning, &task, &mut |number, segment| segments.push((number, segment)))?;
        Ok(segments)
    };
    let count = plan.field.len(Axis::Time) * plan.field.len(Axis::Level);
    let mut rows: Vec<_> = (0..count).map(|number| (number, Partial::EMPTY)).collect();
    for (number, segment) in parallel::each(plan.tasks(), run)?.iter().flatten() {
        rows[*number].1.merge(segment);
    }
    put(&rows);
    Ok(())
}

struct SlabLayout<'a> {
    field: &'a Field,
    horizontal: Vec<usize>,
    /// Time first, then the level dimensions.
    across: Vec<usize>,
    slab: Vec<usize>,
}

struct Task {
    /// Its rows, with all their cells.
    region: Region,
    cells: Range<usize>,
}

impl<'a> SlabLayout<'a> {
    fn new(field: &'a Field, unit: Option<Vec<usize>>, size: usize) -> Result<Self> {
        let horizontal: Vec<_> = field.dimensions(Axis::Horizontal).collect();
        let across: Vec<_> =
            field.dimensions(Axis::Time).chain(field.dimensions(Axis::Level)).collect();
        let full: Vec<_> = (0..field.axes.len()).map(|d| field.region.end(d)).collect();
        let bytes = |slab: &[usize]| slab.iter().product::<usize>() * size;
        let any_region = unit.is_none();
        let mut slab = unit.unwrap_or_else(|| vec![1; full.len()]);
        slab.iter_mut().zip(&full).for_each(|(len, full)| *len = (*len).clamp(1, *full));
        ensure!(
            bytes(&slab) <= LARGEST_CHUNK_BYTES,
            "its chunks are larger than the limit of 4 GiB; write smaller ones"
        );
        let largest = bytes(&slab).max(LARGEST_SLAB_BYTES);

        // Cells must come in order, so below the first horizontal dimension to be cut, none is.
        let leading = horizontal.iter().position(|&d| slab[d] > 1).unwrap_or(horizontal.len());
        horizontal.iter().skip(leading + 1).for_each(|&d| slab[d] = full[d]);
        grow(&mut slab, &full, SLAB_BYTES / size);
        // Whole blocks go straight to the kernel, with nothing held back between slabs.
        if let Some(&d) = horizontal.last().filter(|&&d| any_region && slab[d] >= BLOCK / 8) {
            slab[d] = full[d].min(slab[d].next_multiple_of(BLOCK));
        }
        loop {
            let rows: usize = across.iter().map(|&d| slab[d]).product();
            let crowded =
                rows > MOST_UNFINISHED_ROWS && horizontal.iter().any(|&d| slab[d] < full[d]);
            if !crowded && bytes(&slab) <= largest {
                return Ok(Self { field, horizontal, across, slab });
            }
            let leading = horizontal.iter().find(|&&d| !crowded && slab[d] > 1);
            let longest = across
                .iter()
                .chain(leading)
                .max_by_key(|&&d| slab[d])
                .expect("something is too long");
            slab[*longest] = slab[*longest].div_ceil(2);
        }
    }

    fn tasks(&self) -> Vec<Task> {
        let whole = &self.field.region;
        let cells = self.field.len(Axis::Horizontal);
        // A slab that two tasks share is read by both, so a task is several slabs long.
        let slab_cells: usize = self.horizontal.iter().map(|&d| self.slab[d]).product();
        let span = (4 * slab_cells).next_multiple_of(SEGMENT);
        let mut all_cells = self.slab.clone();
        self.horizontal.iter().for_each(|&d| all_cells[d] = whole.end(d));
        let spans = |region: Region| {
            (0..cells).step_by(span).map(move |first| Task {
                region: region.clone(),
                cells: first..cells.min(first + span),
            })
        };
        whole.tiles(&all_cells).flat_map(|tile| spans(tile.intersection(whole))).collect()
    }

    /// The row-major position of `index` in the field, counting only `dimensions`.
    fn position(&self, dimensions: &[usize], index: impl Fn(usize) -> usize) -> usize {
        let whole = &self.field.region;
        dimensions
            .iter()
            .fold(0, |position, &d| position * whole.count[d] + index(d) - whole.start[d])
    }

    /// The slab of the task's rows that holds `cell`.
    fn slab_at(&self, task: &Task, cell: usize) -> Region {
        let whole = &self.field.region;
        let shape: Vec<_> = self.horizontal.iter().map(|&d| whole.count[d]).collect();
        let mut slab = task.region.clone();
        for (&d, index) in self.horizontal.iter().zip(unravel(cell, &shape)) {
            slab.start[d] = (whole.start[d] + index) / self.slab[d] * self.slab[d];
            slab.count[d] = self.slab[d];
        }
        slab.intersection(whole)
    }

    /// Gives each finished segment to `finished`, with the number of its row.
    fn run<T: Number>(
        &self,
        reader: &dyn Reader,
        meaning: &Meaning<T>,
        task: &Task,
        finished: &mut dyn FnMut(usize, Partial),
    ) -> Result<()> {
        let whole = &self.field.region;
        let first_row = self.position(&self.across, |d| task.region.start[d]);
        let row_numbers =
            offsets(&self.across, &task.region.count, &strides(&self.across, &whole.count));
        let mut buffer = BUFFER.take();
        let (mut feeds, mut turned) = (Vec::new(), Vec::new());
        let mut cell = task.cells.start;
        while cell < task.cells.end {
            let slab = self.slab_at(task, cell);
            let bytes = buffer.bytes(slab.cells() * size_of::<T>());
            reader.read(self.field.variable, &slab, bytes)?;
            let values: &[T] = bytemuck::cast_slice(bytes);

            let strides = strides(&Vec::from_iter(0..slab.count.len()), &slab.count);
            let lines = Lines::of(&self.horizontal, &slab.count, &strides);
            let first = self.position(&self.horizontal, |d| slab.start[d]);
            let end = task.cells.end.min(first + lines.starts.len() * lines.len);
            let is_last = end == task.cells.end;
            // Rows that one slab holds whole take turns with a single feed.
            let in_turn = is_last && cell == task.cells.start;
            feeds.resize_with(if in_turn { 1 } else { row_numbers.len() }, || {
                Feed::new(task.cells.start)
            });
            let offsets = offsets(&self.across, &slab.count, &strides);
            let is_level_last = lines.starts.len() == 1
                && lines.stride > 1
                && offsets.iter().copied().eq(0..offsets.len());
            let in_groups = if is_level_last { offsets.len() / GROUP * GROUP } else { 0 };
            for (row, offset) in offsets.into_iter().enumerate() {
                let (values, offset, stride) = if row < in_groups {
                    if row % GROUP == 0 {
                        transpose(&values[offset..], lines.stride, lines.len, &mut turned);
                    }
                    (&turned[..], row % GROUP * lines.len, 1)
                } else {
                    (values, offset, lines.stride)
                };
                let feed = &mut feeds[if in_turn { 0 } else { row }];
                let mut done = |segment| finished(first_row + row_numbers[row], segment);
                for (line, start) in lines.starts.iter().enumerate() {
                    let line_first = first + line * lines.len;
                    let (from, to) = (cell.max(line_first), end.min(line_first + lines.len));
                    if from < to {
                        let at = offset + start + (from - line_first) * stride;
                        feed.take(&values[at..], stride, to - from, meaning, &mut done);
                    }
                }
                if is_last {
                    feed.finish(task.cells.start, meaning, &mut done);
                }
            }
            cell = end;
        }
        BUFFER.set(buffer);
        Ok(())
    }
}

/// The row-major stride of each of `dimensions` among themselves; 0 for the others.
fn strides(dimensions: &[usize], shape: &[usize]) -> Vec<usize> {
    let mut strides = vec![0; shape.len()];
    dimensions.iter().rev().fold(1, |stride, &d| {
        strides[d] = stride;
        stride * shape[d]
    });
    strides
}

/// The offset of every index along `dimensions`, in row-major order.
fn offsets(dimensions: &[usize], shape: &[usize], strides: &[usize]) -> Vec<usize> {
    dimensions.iter().fold(vec![0], |outer, &d| {
        outer
            .iter()
            .flat_map(|offset| (0..shape[d]).map(move |i| offset + i * strides[d]))
            .collect()
    })
}

/// Where a row's cells lie in a slab: in lines of evenly spaced values.
struct Lines {
    starts: Vec<usize>,
    len: usize,
    stride: usize,
}

impl Lines {
    fn of(horizontal: &[usize], shape: &[usize], strides: &[usize]) -> Self {
        let mut outer: Vec<_> = horizontal.iter().copied().filter(|&d| shape[d] > 1).collect();
        let (mut len, stride) = (1, outer.last().map_or(1, |&d| strides[d]));
        while let Some(d) = outer.pop_if(|d| strides[*d] == len * stride) {
            len *= shape[d];
        }
        Self { starts: offsets(&outer, shape, strides), len, stride }
    }
}
