//! A run reduced to one [`Row`] per (stream, variable, step, level).

use std::fmt;

use crate::formats::run::Reading;
use crate::formats::run::inventory::Inventory;
use crate::formats::{Axis, Scalar, UNNAMED};

/// How many weighted sums a row's sketch has.
pub const SKETCH: usize = 8;

/// The statistics of one run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Table {
    pub reading: Reading,
    /// Sorted by stream, then by variable.
    pub series: Vec<Series>,
    pub inventory: Inventory,
}

impl Table {
    /// Whether the run wrote this stream, even if all of it is left out.
    pub fn has_stream(&self, name: &str) -> bool {
        self.series.iter().any(|series| series.stream == name)
            || self
                .inventory
                .variables
                .iter()
                .any(|own| own.stream == name && own.omission.is_volatile())
    }

    /// How many steps the longest series has.
    pub fn steps(&self) -> usize {
        self.series.iter().map(|series| series.steps.len()).max().unwrap_or(0)
    }

    pub fn find(&self, stream: &str, variable: &str) -> Option<&Series> {
        let by_name = |own: &Series| (&*own.stream, &*own.variable).cmp(&(stream, variable));
        self.series.binary_search_by(by_name).ok().map(|at| &self.series[at])
    }

    /// What a text variable holds in its first file, if that is short.
    pub fn text(&self, stream: &str, variable: &str) -> Option<&str> {
        Some(self.inventory.texts.get(stream)?.get(variable)?)
    }

    /// Whether the steps are rows of text that nothing shows to be times. They may then be
    /// different things, such as the terms of a budget.
    pub fn may_list_things(&self, series: &Series) -> bool {
        series.storage == Storage::Text
            && series.timing == Timing::Counted
            && !self.inventory.in_time.contains(&(series.stream.clone(), series.variable.clone()))
    }

    pub fn fields(&self) -> impl Iterator<Item = &Series> {
        self.series.iter().filter(|series| series.role == Role::Field)
    }

    /// The series of each stream.
    pub fn streams(&self) -> Vec<&[Series]> {
        self.series.chunk_by(|a, b| a.stream == b.stream).collect()
    }
}

/// One variable of one stream, through time.
#[derive(Clone, Debug, PartialEq)]
pub struct Series {
    pub stream: String,
    pub variable: String,
    pub units: String,
    pub role: Role,
    pub storage: Storage,
    /// The level dimensions, then the horizontal ones with any halo taken off.
    pub dimensions: Vec<Extent>,
    pub timing: Timing,
    /// For a static field in a stream of several files, whether each of them holds it.
    pub in_every_file: Option<bool>,
    pub steps: Vec<Step>,
    /// Step by step, with levels varying fastest.
    pub rows: Vec<Row>,
}

impl Series {
    pub fn extents(&self, axis: Axis) -> impl Iterator<Item = &Extent> {
        self.dimensions.iter().filter(move |extent| extent.axis == axis)
    }

    pub fn levels(&self) -> usize {
        self.extents(Axis::Level).map(|extent| extent.len).product()
    }

    pub fn times(&self) -> impl Iterator<Item = Option<f64>> {
        self.steps.iter().map(|step| step.time)
    }

    pub fn set_times(&mut self, times: &[f64]) {
        self.steps.iter_mut().zip(times).for_each(|(step, &time)| step.time = Some(time));
    }

    /// The cells of one row, valid or not.
    pub fn cells(&self) -> usize {
        self.extents(Axis::Horizontal).map(|extent| extent.len).product()
    }

    /// Whether the values are counts or indices, and not packed reals.
    pub fn is_integer(&self) -> bool {
        matches!(self.storage, Storage::Plain(scalar) if !scalar.is_float())
    }

    /// Whether it holds integers, or is a column of text without a real number.
    pub fn is_count(&self) -> bool {
        self.is_integer()
            || self.storage == Storage::Text && self.rows.iter().all(|row| row.resolution == 0.0)
    }

    /// Such as `(lev=3, lat=12, lon=16)`.
    pub fn shape(&self) -> String {
        Extent::list(&self.dimensions)
    }

    /// The rows of one step, by level.
    pub fn at(&self, step: usize) -> &[Row] {
        let levels = self.levels();
        &self.rows[step * levels..][..levels]
    }

    /// The first step at which NaN and infinity have taken the place of every value.
    pub fn turns_nonfinite(&self) -> Option<usize> {
        let count = |step: usize| {
            self.at(step)
                .iter()
                .fold((0, 0), |(valid, bad), row| (valid + row.valid, bad + row.nonfinite))
        };
        (1..self.steps.len())
            .find(|&step| matches!((count(step - 1), count(step)), ((1.., _), (0, 1..))))
    }

    /// Whether a step that both have has another digest, or only one of them has some step.
    pub fn has_other_bits(&self, other: &Self) -> bool {
        (self.steps.len() != other.steps.len() && self.timing != Timing::Static)
            || self.step_pairs(other).any(|(a, b)| self.steps[a].digest != other.steps[b].digest)
    }

    /// A float64 scalar with these values at its steps.
    #[cfg(test)]
    pub fn of_scalars(values: &[f64]) -> Self {
        let row = |&mean: &f64| Row { mean, min: mean, max: mean, valid: 1, ..Row::default() };
        Self {
            stream: String::new(),
            variable: String::new(),
            units: String::new(),
            role: Role::Field,
            storage: Storage::Plain(Scalar::F64),
            dimensions: Vec::new(),
            timing: Timing::Counted,
            in_every_file: None,
            steps: values
                .iter()
                .map(|value| Step { time: None, digest: value.to_bits() })
                .collect(),
            rows: values.iter().map(row).collect(),
        }
    }

    /// The largest magnitude among the valid cells of a step.
    pub fn magnitude(&self, step: usize) -> f64 {
        self.at(step).iter().map(Row::magnitude).fold(0.0, f64::max)
    }
}

/// A dimension of a series.
#[derive(Clone, Debug, Eq)]
pub struct Extent {
    pub name: String,
    pub len: usize,
    pub axis: Axis,
}

impl Extent {
    pub fn list(extents: &[Self]) -> String {
        let extents = extents.iter().map(|extent| format!("{}={}", extent.name, extent.len));
        format!("({})", Vec::from_iter(extents).join(", "))
    }
}

/// Unnamed dimensions match whatever their numbers, and so by position.
impl PartialEq for Extent {
    fn eq(&self, other: &Self) -> bool {
        let are_unnamed = self.name.starts_with(UNNAMED) && other.name.starts_with(UNNAMED);
        (self.len, self.axis) == (other.len, other.axis) && (self.name == other.name || are_unnamed)
    }
}

/// What a variable is to the model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Field,
    /// Says where cells are: latitudes, bounds and the like.
    Coordinate,
    /// The values along the time or a level dimension. They have to agree, whatever the spread.
    Label,
    /// A number in free text. It is judged if the noise moves it.
    Printed,
    /// Characters or strings. Only the digests of its steps mean anything.
    Text,
    /// Of a type that probe cannot read. Only the digests of its steps mean anything.
    Bytes,
}

impl Role {
    pub fn is_digest(self) -> bool {
        matches!(self, Self::Text | Self::Bytes)
    }

    /// Whether two runs of one model may differ in all of it, even in its number of steps.
    pub fn may_be_volatile(self) -> bool {
        self.is_digest() || self == Self::Printed
    }
}

/// How a variable's values were stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    Plain(Scalar),
    /// Integers with a `scale_factor` or `add_offset`.
    Packed(Scalar),
    Grib,
    Text,
}

impl fmt::Display for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Plain(scalar) => write!(f, "{scalar}"),
            Self::Packed(scalar) => write!(f, "packed {scalar}"),
            Self::Grib => f.write_str("grib"),
            Self::Text => f.write_str("text"),
        }
    }
}

/// How a series' steps relate to time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Timing {
    /// No time dimension in a stream that has one. It has a single step if every file holds the
    /// same values, and else one step per file.
    Static,
    /// Steps without time values.
    Counted,
    /// Steps with time values. `units` ends with the calendar in brackets, unless that is standard.
    Timed { units: String, scalar: Scalar },
}

/// One output time of a series.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Step {
    pub time: Option<f64>,
    /// A hash of the bits of the step's values, with every NaN as one.
    pub digest: u64,
}

/// A time as the model meant it: without the digits that widening a float32 or summing steps adds.
pub fn show_time(time: f64) -> String {
    if f64::from(time as f32) == time && time.fract() != 0.0 && time.abs() < 1e4 {
        (time as f32).to_string()
    } else {
        // Whole numbers stay, since nanoseconds since 1970 need all their digits.
        let rounded = format!("{time:.12e}").parse().ok().filter(|_| time.fract() != 0.0);
        rounded.unwrap_or(time).to_string()
    }
}

/// One level of one step. Statistics are physical values over the valid cells; `mean`, `min` and
/// `max` are NaN where there are none.
#[derive(Clone, Copy, Debug, Default, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Row {
    pub mean: f64,
    pub min: f64,
    pub max: f64,
    /// The distance between neighbouring stored values at this row's magnitude; 0 for plain integers.
    pub resolution: f64,
    /// Each valid cell adds `weight(cell) × value` to one of these.
    pub sketch: [f64; SKETCH],
    pub valid: u64,
    pub missing: u64,
    pub nonfinite: u64,
    /// A hash of which cells are missing, NaN or infinite; 0 if all are valid.
    pub mask: u64,
}

impl Row {
    /// The largest magnitude among the valid cells, or 0 if there are none.
    pub fn magnitude(&self) -> f64 {
        if self.valid == 0 { 0.0 } else { self.min.abs().max(self.max.abs()) }
    }
}
