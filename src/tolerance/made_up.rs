//! Small series with known values, for this module's unit tests.

use crate::formats::{Axis, Scalar};
use crate::stats::{Extent, Role, Row, Series, Step, Storage, Timing};

/// Its sketch has the exact root of the sum of squares.
pub fn row(cells: &[f64]) -> Row {
    let mut row = Row {
        mean: cells.iter().sum::<f64>() / cells.len() as f64,
        min: cells.iter().copied().fold(f64::INFINITY, f64::min),
        max: cells.iter().copied().fold(f64::NEG_INFINITY, f64::max),
        valid: cells.len() as u64,
        ..Row::default()
    };
    row.resolution = f64::EPSILON * row.magnitude();
    row.sketch[0] = cells.iter().map(|cell| cell * cell).sum::<f64>().sqrt();
    row
}

/// A float64 field with one level, from the cells of each step.
pub fn series(steps: &[&[f64]]) -> Series {
    Series {
        stream: String::new(),
        variable: "x".into(),
        units: String::new(),
        role: Role::Field,
        storage: Storage::Plain(Scalar::F64),
        dimensions: vec![Extent {
            name: "cell".into(),
            len: steps[0].len(),
            axis: Axis::Horizontal,
        }],
        timing: Timing::Counted,
        in_every_file: None,
        steps: vec![Step { time: None, digest: 0 }; steps.len()],
        rows: steps.iter().map(|cells| row(cells)).collect(),
    }
}

/// The same, with a level for each value.
pub fn scalars(steps: &[&[f64]]) -> Series {
    let mut series = series(steps);
    series.dimensions[0].axis = Axis::Level;
    series.rows = steps.concat().into_iter().map(|value| row(&[value])).collect();
    series
}
