//! Fields for unit tests, on dimensions z, y and x, with a limit of 1.

use twox_hash::XxHash3_64;

use super::Pattern;
use super::layer::{Dimension, Grid};
use super::survey::{Cell, CellSurvey};
use crate::formats::{Axis, unravel};

/// `cell` gives the reference's value and the error.
pub fn survey(shape: [usize; 3], cell: impl Fn([usize; 3]) -> (f64, f64)) -> CellSurvey {
    let axes = [("z", Axis::Level), ("y", Axis::Horizontal), ("x", Axis::Horizontal)];
    let dimensions = axes.into_iter().zip(shape).filter(|(_, len)| *len > 1);
    let dimensions = dimensions.map(|((name, axis), len)| Dimension {
        name: name.into(),
        axis,
        len,
        first: 0,
        stride: 0,
    });
    let pass = |visit: &mut dyn FnMut(Cell)| {
        for position in 0..shape.iter().product() {
            let (reference, error) = cell(unravel(position, &shape).try_into().unwrap());
            visit(Cell { position, reference, candidate: reference + error, excess: error.abs() });
        }
        Ok(())
    };
    CellSurvey::of(&Grid::new(dimensions.collect()), pass).unwrap()
}

pub fn marks(shape: [usize; 3], differs: impl Fn([usize; 3]) -> bool) -> CellSurvey {
    survey(shape, |at| (1.0, if differs(at) { 5.0 } else { 0.0 }))
}

/// Between -1 and 1.
pub fn uniform(seed: usize) -> f64 {
    XxHash3_64::oneshot(&seed.to_le_bytes()) as i64 as f64 / i64::MAX as f64
}

pub fn kinds(patterns: &[Pattern]) -> String {
    let kinds = patterns.iter().map(|own| serde_json::to_value(own).unwrap()["kind"].clone());
    Vec::from_iter(kinds.map(|kind| kind.as_str().unwrap().to_owned())).join(" ")
}
