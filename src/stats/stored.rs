//! Statistics of a variable's values as they are stored, which is what probtest's tables hold.

use std::sync::Mutex;

use anyhow::Result;

use super::kernel::{Meaning, Partial};
use super::slabs;
use crate::formats::run::Field;
use crate::formats::{Axis, Missing, Number, Reader, Scalar, unravel};
use crate::with_scalar;

const SLAB_CELLS: usize = 1 << 16;

/// A field with nothing unpacked, in which only `fill` marks a missing cell, and NaN and infinity
/// spread as in arithmetic. Its rows go step by step, with levels varying fastest.
pub struct RawField<'a> {
    pub reader: &'a dyn Reader,
    pub field: &'a Field,
    pub scalar: Scalar,
    pub fill: Option<f64>,
}

impl RawField<'_> {
    /// The mean, minimum and maximum of each row.
    pub fn statistics(&self) -> Result<Vec<[f64; 3]>> {
        with_scalar!(self.scalar, T => statistics::<T>(self))
    }

    /// Where levels vary faster than cells, as in MPAS, numpy adds the cells one after another.
    /// That is off by thousands of roundings, which a stored tolerance of zero does not allow
    /// another sum to lack. `None` for any other layout.
    pub fn running_means(&self) -> Result<Option<Vec<f64>>> {
        let Field { axes, region, .. } = self.field;
        match (0..axes.len())
            .rfind(|&d| region.count[d] > 1)
            .filter(|&d| axes[d] != Axis::Horizontal)
        {
            Some(last) => with_scalar!(self.scalar, T => running_means::<T>(self, last)).map(Some),
            None => Ok(None),
        }
    }
}

/// `last` is the dimension that varies fastest.
fn running_means<T: Number>(
    &RawField { reader, field, fill, .. }: &RawField,
    last: usize,
) -> Result<Vec<f64>> {
    let mut strides = vec![0; field.axes.len()];
    let across = field.dimensions(Axis::Time).chain(field.dimensions(Axis::Level));
    let rows = across.rev().fold(1, |stride, d| {
        strides[d] = stride;
        stride * field.region.count[d]
    });
    let is_fill = |value: f64| {
        fill.is_some_and(|fill| {
            value == T::narrow(fill).widen() || (fill.is_nan() && value.is_nan())
        })
    };
    let (mut sums, mut values) = (vec![(0.0, 0.0); rows], Vec::new());
    for slab in field.region.slabs(reader.unit(field.variable).as_deref(), SLAB_CELLS) {
        values.resize(slab.cells(), T::DEFAULT_FILL);
        reader.read(field.variable, &slab, bytemuck::cast_slice_mut(&mut values))?;
        for (number, line) in values.chunks(slab.count[last]).enumerate() {
            let index = unravel(number * line.len(), &slab.count);
            let first: usize =
                (0..index.len()).map(|d| (slab.start[d] + index[d]) * strides[d]).sum();
            let sums = sums[first..].iter_mut().step_by(strides[last]);
            for ((sum, count), value) in sums.zip(line).filter(|(_, value)| !is_fill(value.widen()))
            {
                *sum += value.widen();
                *count += 1.0;
            }
        }
    }
    Ok(sums.iter().map(|(sum, count)| sum / count).collect())
}

fn statistics<T: Number>(
    &RawField { reader, field, fill, .. }: &RawField,
) -> Result<Vec<[f64; 3]>> {
    let reduce = |also: &[f64]| {
        let mut markers: Vec<_> = fill.iter().chain(also).copied().collect();
        let nan = markers.extract_if(.., |marker| marker.is_nan()).count() > 0;
        markers.sort_by(f64::total_cmp);
        let markers = markers.into_iter().map(T::narrow).collect();
        let meaning = Meaning { missing: Missing { markers, nan }, packing: None };
        let rows = Mutex::new(vec![Partial::EMPTY; field.len(Axis::Time) * field.len(Axis::Level)]);
        slabs::reduce(reader, field, &meaning, &|done| {
            let mut rows = rows.lock().expect("no copy panics");
            done.iter().for_each(|(number, row)| rows[*number] = *row);
        })?;
        anyhow::Ok(rows.into_inner()?)
    };
    let finite = |row: &Partial| match row.valid {
        0 => [f64::NAN; 3],
        valid => [(row.sum / valid as f64).clamp(row.min, row.max), row.min + 0.0, row.max + 0.0],
    };
    let rows = reduce(&[])?;
    if rows.iter().all(|row| row.nonfinite == 0) {
        return Ok(rows.iter().map(finite).collect());
    }
    // The kernel counts NaN and both infinities together; masking them in turn tells them apart.
    let (infinite, negative) = (reduce(&[f64::NAN])?, reduce(&[f64::NAN, f64::INFINITY])?);
    let spread = |(row, (infinite, negative)): (&Partial, (&Partial, &Partial))| {
        let (below, above) = (negative.nonfinite > 0, infinite.nonfinite > negative.nonfinite);
        let min = if below { f64::NEG_INFINITY } else { row.min };
        let max = if above { f64::INFINITY } else { row.max };
        match row.nonfinite {
            0 => finite(row),
            all if all > infinite.nonfinite => [f64::NAN; 3],
            _ => [min + max, min, max],
        }
    };
    Ok(rows.iter().zip(infinite.iter().zip(&negative)).map(spread).collect())
}
