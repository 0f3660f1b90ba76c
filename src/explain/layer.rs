//! One step of one variable, read a slab at a time.
//!
//! However a file stores them, cells are numbered as tables have them: level by level, and within
//! a level by *column*, the row-major position in the horizontal dimensions.

use anyhow::{Context, Result};
use ndarray::ArrayView;

use crate::formats::run::{Field, File, RunFiles, Stream};
use crate::formats::{Axis, Buffer, Reader, Region, Variable};

/// Two slabs and their copies then take about 10 MB.
const SLAB_CELLS: usize = 1 << 18;

/// The level dimensions of a variable, and then the horizontal ones.
#[derive(Clone, Debug, PartialEq)]
pub struct Grid(pub Vec<Dimension>);

/// One direction of a [`Grid`].
#[derive(Clone, Debug, PartialEq)]
pub struct Dimension {
    pub name: String,
    pub axis: Axis,
    pub len: usize,
    /// The file's index of the first cell, which is not 0 if a halo is left out.
    pub first: usize,
    /// How far apart the positions of neighbours are.
    pub stride: usize,
}

impl Dimension {
    /// Neighbouring dimensions as one.
    pub fn joined(dimensions: &[&Self]) -> Self {
        let last = dimensions.last();
        Self {
            name: Vec::from_iter(dimensions.iter().map(|own| own.name.as_str())).join(" × "),
            axis: last.map_or(Axis::Horizontal, |own| own.axis),
            len: dimensions.iter().map(|own| own.len).product(),
            first: last.filter(|_| dimensions.len() == 1).map_or(0, |own| own.first),
            stride: last.map_or(1, |own| own.stride),
        }
    }

    pub fn index(&self, position: usize) -> usize {
        position / self.stride % self.len
    }
}

impl Grid {
    /// Sets the strides.
    pub fn new(mut dimensions: Vec<Dimension>) -> Self {
        dimensions.iter_mut().rev().fold(1, |stride, own| {
            own.stride = stride;
            stride * own.len
        });
        Self(dimensions)
    }

    pub fn along(&self, axis: Axis) -> Vec<&Dimension> {
        self.0.iter().filter(|own| own.axis == axis).collect()
    }

    pub fn columns(&self) -> usize {
        self.along(Axis::Horizontal).iter().map(|own| own.len).product()
    }

    pub fn levels(&self) -> usize {
        self.along(Axis::Level).iter().map(|own| own.len).product()
    }

    /// Whether this has the same columns, and either as many levels or one for all.
    pub fn covers(&self, other: &Self) -> bool {
        self.along(Axis::Horizontal) == other.along(Axis::Horizontal)
            && [1, other.levels()].contains(&self.levels())
    }

    fn whole(&self) -> Region {
        Region::whole(&Vec::from_iter(self.0.iter().map(|own| own.len)))
    }
}

/// One step of one variable. Its values are physical ones, with NaN in missing cells.
pub struct Layer<'a> {
    pub grid: Grid,
    pub variable: &'a Variable,
    stream: &'a Stream,
    file: &'a File,
    field: &'a Field,
    /// Counted in its file.
    step: usize,
    /// The file's dimension for each of the grid's.
    order: Vec<usize>,
}

impl<'a> Layer<'a> {
    /// Steps count through the files of the stream, as in a table.
    pub fn find(run: &'a RunFiles, stream: &str, variable: &str, mut step: usize) -> Option<Self> {
        for (stream, file) in run.files().filter(|(own, _)| own.name == stream) {
            let is_named = |field: &&Field| file.dataset.variables[field.variable].name == variable;
            let Some(field) = file.fields.iter().find(is_named) else { continue };
            match step.checked_sub(field.len(Axis::Time)) {
                Some(later) => step = later,
                None => return Some(Self::new(stream, file, field, step)),
            }
        }
        None
    }

    pub fn new(stream: &'a Stream, file: &'a File, field: &'a Field, step: usize) -> Self {
        let variable = &file.dataset.variables[field.variable];
        let order: Vec<_> =
            field.dimensions(Axis::Level).chain(field.dimensions(Axis::Horizontal)).collect();
        let dimensions = order.iter().map(|&d| Dimension {
            name: variable.dimensions[d].name.clone(),
            axis: field.axes[d],
            len: field.region.count[d],
            first: field.region.start[d],
            stride: 0,
        });
        Self { grid: Grid::new(dimensions.collect()), variable, stream, file, field, step, order }
    }

    /// Calls `visit(position, value)` for every cell.
    pub fn each(&self, mut visit: impl FnMut(usize, f64)) -> Result<()> {
        let reader = self.open()?;
        for slab in self.slabs(&*reader) {
            let values = self.read(&*reader, &slab)?;
            slab.runs(&slab, &self.grid.whole(), |at, first, len| {
                (0..len).for_each(|cell| visit(first + cell, values[at + cell]));
            });
        }
        Ok(())
    }

    /// Calls `visit(position, ours, theirs)` for every cell. The two must have the same shape.
    pub fn each_with(&self, other: &Self, mut visit: impl FnMut(usize, f64, f64)) -> Result<()> {
        let readers = (self.open()?, other.open()?);
        for slab in self.slabs(&*readers.0) {
            let (ours, theirs) = (self.read(&*readers.0, &slab)?, other.read(&*readers.1, &slab)?);
            slab.runs(&slab, &self.grid.whole(), |at, first, len| {
                (0..len).for_each(|cell| visit(first + cell, ours[at + cell], theirs[at + cell]));
            });
        }
        Ok(())
    }

    /// The values at `positions`. Slabs that hold none of them are not read.
    pub fn gather(&self, positions: &[usize]) -> Result<Vec<f64>> {
        let mut sorted: Vec<_> = positions.iter().copied().zip(0..).collect();
        sorted.sort_unstable();
        let mut found = vec![f64::NAN; positions.len()];
        let reader = self.open()?;
        for slab in self.slabs(&*reader) {
            let mut wanted: Vec<(usize, usize)> = Vec::new();
            slab.runs(&slab, &self.grid.whole(), |at, first, len| {
                let from = sorted.partition_point(|own| own.0 < first);
                let held = sorted[from..].iter().take_while(|own| own.0 < first + len);
                wanted.extend(held.map(|&(position, place)| (place, at + position - first)));
            });
            if !wanted.is_empty() {
                let values = self.read(&*reader, &slab)?;
                wanted.into_iter().for_each(|(place, at)| found[place] = values[at]);
            }
        }
        Ok(found)
    }

    fn open(&self) -> Result<Box<dyn Reader + 'a>> {
        self.file.dataset.open().with_context(|| self.unreadable())
    }

    fn unreadable(&self) -> String {
        format!("cannot read {} from {}", self.variable.name, self.file.dataset.path.display())
    }

    /// Boxes of the grid that suit the way in which the file stores it.
    fn slabs(&self, reader: &dyn Reader) -> Vec<Region> {
        let whole = self.in_file(&self.grid.whole());
        let slabs = whole.slabs(reader.unit(self.field.variable).as_deref(), SLAB_CELLS);
        let in_grid = slabs.iter().map(|slab| Region {
            start: self.order.iter().map(|&d| slab.start[d] - whole.start[d]).collect(),
            count: self.order.iter().map(|&d| slab.count[d]).collect(),
        });
        in_grid.collect()
    }

    fn in_file(&self, part: &Region) -> Region {
        let mut region = self.field.region.clone();
        for d in self.field.dimensions(Axis::Time) {
            (region.start[d], region.count[d]) = (region.start[d] + self.step, 1);
        }
        for (own, &d) in self.order.iter().enumerate() {
            region.start[d] += part.start[own];
            region.count[d] = part.count[own];
        }
        region
    }

    fn read(&self, reader: &dyn Reader, part: &Region) -> Result<Vec<f64>> {
        let (region, mut buffer) = (self.in_file(part), Buffer::default());
        let bytes = buffer.bytes(region.cells() * self.variable.scalar.size());
        reader.read(self.field.variable, &region, bytes).with_context(|| self.unreadable())?;
        let values = self.variable.physical(bytes, &self.stream.missing);
        if self.order.is_sorted() {
            return Ok(values);
        }
        let axes: Vec<_> = self.field.dimensions(Axis::Time).chain(self.order.clone()).collect();
        let stored = ArrayView::from_shape(region.count, &values)?;
        Ok(stored.permuted_axes(axes).iter().copied().collect())
    }
}
