//! Where on a map of bounded size each cell lies.

use anyhow::Result;

use super::layer::{Dimension, Layer};
use crate::formats::run::RunFiles;
use crate::formats::{Axis, Variable};

/// The most pixels in x and y. Their numbers then fit 16 bits.
const LARGEST: [usize; 2] = [320, 200];
/// A mesh gets a pixel for so many cells, which leaves few pixels without one.
const CELLS_PER_PIXEL: f64 = 3.0;
const NOWHERE: u16 = u16::MAX;
/// The labels of an axis, at even distances from its first pixel to its last.
const LABELS: usize = 5;

/// A grid laid out in pixels, with y upwards.
pub struct Projection {
    pub size: [usize; 2],
    pub axes: [MapAxis; 2],
    layout: Layout,
}

/// What one direction of a map stands for.
#[derive(Clone, Debug)]
pub struct MapAxis {
    pub name: String,
    /// Values, each with its place between 0 and 1.
    pub labels: Vec<(f64, f64)>,
}

enum Layout {
    /// For x and y: the dimension, and whether its coordinate falls.
    Indices([(Dimension, bool); 2]),
    /// The number of each column's pixel.
    Columns(Vec<u16>),
}

impl Projection {
    /// By longitude and latitude if each column has its own, and else by index.
    pub fn of(run: &RunFiles, layer: &Layer) -> Result<Self> {
        Self::by_coordinates(run, layer)?.map_or_else(|| Self::by_indices(run, layer), Ok)
    }

    /// `None` for a cell whose coordinates are missing.
    pub fn pixel(&self, position: usize) -> Option<[usize; 2]> {
        match &self.layout {
            Layout::Indices(along) => Some([0, 1].map(|axis| {
                let (dimension, falls) = &along[axis];
                let pixel = dimension.index(position) * self.size[axis] / dimension.len;
                if *falls { self.size[axis] - 1 - pixel } else { pixel }
            })),
            Layout::Columns(pixels) => {
                Some(pixels[position % pixels.len()]).filter(|&pixel| pixel != NOWHERE).map(
                    |pixel| [usize::from(pixel) % self.size[0], usize::from(pixel) / self.size[0]],
                )
            }
        }
    }

    /// Whether the levels have rows of their own. If not, they lie on top of each other.
    pub fn is_section(&self) -> bool {
        matches!(&self.layout, Layout::Indices([_, (y, _)]) if y.axis == Axis::Level)
    }

    pub fn by_coordinates(run: &RunFiles, layer: &Layer) -> Result<Option<Self>> {
        let [Some(x), Some(y)] = [0, 1].map(|axis| coordinate(run, layer, axis)) else {
            return Ok(None);
        };
        let ranges = [range(&x)?, range(&y)?];
        let spans = ranges.map(|[least, most]| most - least);
        if !spans.iter().all(|span| span.is_normal()) {
            return Ok(None);
        }
        let pixels = layer.grid.columns() as f64 / CELLS_PER_PIXEL;
        let size = [0, 1].map(|axis| {
            ((pixels * spans[axis] / spans[1 - axis]).sqrt() as usize).clamp(1, LARGEST[axis])
        });
        let mut columns = vec![NOWHERE; layer.grid.columns()];
        x.each_with(&y, |column, x, y| {
            let [across, up] = [(0, x), (1, y)].map(|(axis, value)| {
                let share = (value - ranges[axis][0]) / spans[axis];
                ((share * size[axis] as f64) as usize).min(size[axis] - 1)
            });
            if (x + y).is_finite() {
                columns[column] = (up * size[0] + across) as u16;
            }
        })?;
        let axes = [(0, &x), (1, &y)].map(|(axis, layer)| {
            let is_radians = layer.variable.text("units").is_some_and(|own| own.starts_with("rad"));
            let unit = if is_radians { 1_f64.to_degrees() } else { 1.0 };
            let shares = (0..LABELS).map(|label| label as f64 / (LABELS - 1) as f64);
            let labels =
                shares.map(|share| (share, unit * (ranges[axis][0] + share * spans[axis])));
            MapAxis { name: layer.variable.short_name().to_owned(), labels: labels.collect() }
        });
        Ok(Some(Self { size, axes, layout: Layout::Columns(columns) }))
    }

    /// x is the innermost dimension. y is the other horizontal ones, or if there are none the levels.
    fn by_indices(run: &RunFiles, layer: &Layer) -> Result<Self> {
        let mut horizontal = layer.grid.along(Axis::Horizontal);
        let x = Dimension::joined(&Vec::from_iter(horizontal.pop()));
        let y = Dimension::joined(&if horizontal.is_empty() {
            layer.grid.along(Axis::Level)
        } else {
            horizontal
        });
        let size = [x.len.min(LARGEST[0]), y.len.min(LARGEST[1])];
        let ((x_axis, x_falls), (y_axis, y_falls)) = (labelled(run, &x)?, labelled(run, &y)?);
        let layout = Layout::Indices([(x, x_falls), (y, y_falls)]);
        Ok(Self { size, axes: [x_axis, y_axis], layout })
    }
}

/// With the values of the dimension's own variable, if it has one, and whether those fall.
fn labelled(run: &RunFiles, dimension: &Dimension) -> Result<(MapAxis, bool)> {
    let last = dimension.len - 1;
    let mut indices = Vec::from_iter((0..LABELS).map(|label| label * last / (LABELS - 1)));
    indices.dedup();
    let is_own = |own: &Variable| own.is_coordinate() && own.short_name() == dimension.name;
    let own = layers(run, is_own).find(|own| own.grid.0.iter().any(|d| d.len == dimension.len));
    let (name, values) = match own {
        Some(own) => (dimension.name.clone(), own.gather(&indices)?),
        None => (
            format!("{} index", dimension.name),
            indices.iter().map(|index| (dimension.first + index) as f64).collect(),
        ),
    };
    let falls = values.first() > values.last();
    let places = indices.iter().map(|&index| (index as f64 + 0.5) / dimension.len as f64);
    let labels = places.map(|place| if falls { 1.0 - place } else { place }).zip(values);
    Ok((MapAxis { name, labels: labels.collect() }, falls))
}

/// The first steps of the variables that are `wanted`.
fn layers(
    run: &RunFiles,
    wanted: impl Fn(&Variable) -> bool + Copy,
) -> impl Iterator<Item = Layer<'_>> {
    run.files().flat_map(move |(stream, file)| {
        (file.fields.iter())
            .filter(move |own| {
                own.region.cells() > 0 && wanted(&file.dataset.variables[own.variable])
            })
            .map(move |field| Layer::new(stream, file, field, 0))
    })
}

/// The longitudes (`axis` 0) or latitudes of the layer's columns. Those that it names come first.
fn coordinate<'a>(run: &'a RunFiles, layer: &Layer, axis: usize) -> Option<Layer<'a>> {
    let named = layer.variable.text("coordinates").unwrap_or_default();
    layers(run, move |own| map_axis(own) == Some(axis))
        .filter(|own| own.grid.levels() == 1 && own.grid.covers(&layer.grid))
        .min_by_key(|own| !named.split_whitespace().any(|name| name == own.variable.short_name()))
}

/// 0 for a longitude and 1 for a latitude: by CF's attributes, or by names such as `clon`,
/// `lonCell` and `XLAT`. A wrong guess only spoils a picture.
fn map_axis(variable: &Variable) -> Option<usize> {
    let name = variable.short_name().to_lowercase();
    let signs = [("longitude", "degrees_east", "lon"), ("latitude", "degrees_north", "lat")];
    signs.into_iter().position(|(standard, units, short)| match variable.text("standard_name") {
        Some(own) => own.ends_with(standard),
        None => {
            variable.text("units") == Some(units)
                || name.find(short).is_some_and(|at| at <= 1 && name.len() <= standard.len())
        }
    })
}

fn range(layer: &Layer) -> Result<[f64; 2]> {
    let mut range = [f64::INFINITY, f64::NEG_INFINITY];
    layer.each(|_, value| range = [range[0].min(value), range[1].max(value)])?;
    Ok(range)
}
