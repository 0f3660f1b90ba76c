//! The rows of one variable in one file, filled in as threads finish them.

use std::ops::Range;
use std::sync::Mutex;

use anyhow::Result;

use super::kernel::{Meaning, Partial};
use super::weights::mix;
use super::{Row, Series, slabs};
use crate::formats::run::Field;
use crate::formats::{Axis, Encoding, Missing, Packing, Reader, Region, Scalar, Variable};
use crate::with_scalar;

pub struct Rows<'a> {
    pub field: &'a Field,
    variable: &'a Variable,
    /// The user's markers for missing cells.
    missing: &'a [f64],
    packing: Option<Packing>,
    /// The distance between neighbouring floats, relative to their size, and at least.
    spacing: (f64, f64),
    /// The rows, and the digest of each.
    filled: Mutex<(Vec<Row>, Vec<u64>)>,
}

const NO_CELLS: Row = Row {
    mean: f64::NAN,
    min: f64::NAN,
    max: f64::NAN,
    resolution: 0.0,
    sketch: Partial::EMPTY.sketch,
    valid: 0,
    missing: 0,
    nonfinite: 0,
    mask: 0,
};

impl<'a> Rows<'a> {
    pub fn new(field: &'a Field, variable: &'a Variable, missing: &'a [f64]) -> Self {
        let count = field.len(Axis::Time) * field.len(Axis::Level);
        let relative = variable.scalar.epsilon().max(variable.quantization().unwrap_or(0.0));
        Self {
            field,
            variable,
            missing,
            packing: Packing::of(variable),
            spacing: (relative, variable.decimal_quantization().unwrap_or(0.0)),
            filled: Mutex::new((vec![NO_CELLS; count], vec![0; count])),
        }
    }

    /// Reduces all of the field.
    pub fn fill(&self, reader: &dyn Reader) -> Result<()> {
        self.fill_part(reader, self.field, 0)
    }

    /// Reduces some steps of a field whose first dimension is time.
    pub fn fill_steps(&self, reader: &dyn Reader, steps: &Range<usize>) -> Result<()> {
        let (whole, mut part) = (&self.field.region, self.field.clone());
        (part.region.start[0], part.region.count[0]) = (steps.start, steps.len());
        part.region = part.region.intersection(whole);
        self.fill_part(
            reader,
            &part,
            (part.region.start[0] - whole.start[0]) * part.len(Axis::Level),
        )
    }

    fn fill_part(&self, reader: &dyn Reader, part: &Field, first_row: usize) -> Result<()> {
        let put = |done: &[(usize, Partial)]| {
            let (rows, digests) = &mut *self.filled.lock().expect("no copy panics");
            for (number, partial) in done.iter().map(|(number, own)| (first_row + number, own)) {
                (rows[number], digests[number]) = (self.row(number, partial), partial.digest);
            }
        };
        with_scalar!(self.variable.scalar, T => {
            let missing = Missing::<T>::of(self.variable, self.missing);
            slabs::reduce(reader, part, &Meaning { missing, packing: self.packing }, &put)
        })
    }

    /// Completes the field's [`Series::header`].
    pub fn finish(self, reader: &dyn Reader, mut series: Series) -> Result<Series> {
        let digests;
        (series.rows, digests) = self.filled.into_inner()?;
        if let Encoding::Summary(_) = self.variable.encoding {
            take_stored_means(reader, self.field, &mut series.rows)?;
        }
        // The same integers mean other values under another packing.
        let seed =
            self.packing.map_or(0, |own| mix(mix(own.scale.to_bits()) ^ own.offset.to_bits()));
        let levels = digests.chunks(self.field.len(Axis::Level).max(1));
        for (step, levels) in series.steps.iter_mut().zip(levels) {
            step.digest = levels.iter().fold(seed, |digest, level| mix(digest ^ level));
        }
        if self.variable.scalar == Scalar::Char {
            // Characters have no statistics, and the longest string may differ from file to file.
            series.dimensions.clear();
            series.rows = vec![Row { valid: 1, ..Row::default() }; series.steps.len()];
        }
        Ok(series)
    }

    fn row(&self, number: usize, partial: &Partial) -> Row {
        let &Partial { sum, sketch, min, max, valid, missing, nonfinite, mask, .. } = partial;
        // Sums can overflow to a NaN, whose sign would depend on the CPU.
        let settled = |sum: f64| if sum.is_nan() { f64::NAN } else { sum };
        let mut row =
            Row { sketch: sketch.map(settled), valid, missing, nonfinite, mask, ..NO_CELLS };
        if valid == 0 {
            return row;
        }
        // Adding 0 turns -0 into 0: which of the two is the extreme depends on the lane they meet in.
        (row.min, row.max) = (min + 0.0, max + 0.0);
        // Rounding can put the mean of a constant field beside it.
        row.mean = settled((sum / valid as f64).clamp(row.min, row.max));
        let offset = self.packing.map_or(0.0, |packing| packing.offset);
        row.resolution = match &self.variable.encoding {
            Encoding::Grib(steps) | Encoding::Text(steps) | Encoding::Summary(steps) => {
                steps.get(number).copied().unwrap_or(0.0)
            }
            _ if self.variable.scalar.is_float() => {
                let (relative, least) = self.spacing;
                (relative * (min - offset).abs().max((max - offset).abs())).max(least)
            }
            _ => self.packing.map_or(0.0, |packing| packing.scale.abs()),
        };
        row
    }
}

/// The model wrote each row's mean itself, as the first of its three cells.
fn take_stored_means(reader: &dyn Reader, field: &Field, rows: &mut [Row]) -> Result<()> {
    let mut means = Region::clone(&field.region);
    field.dimensions(Axis::Horizontal).for_each(|d| means.count[d] = 1);
    let mut values = vec![0f64; means.cells()];
    reader.read(field.variable, &means, bytemuck::cast_slice_mut(&mut values))?;
    rows.iter_mut()
        .zip(values)
        .filter(|(row, _)| row.valid == 3)
        .for_each(|(row, mean)| row.mean = mean);
    Ok(())
}
