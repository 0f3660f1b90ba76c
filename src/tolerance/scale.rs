//! The sizes that a step's deviations and floors are measured by. All come from the reference.

use crate::stats::{ROUNDING, Row, Series};

/// No level counts as smaller than this share of its variable.
const SMALLEST_LEVEL: f64 = 1e-6;

/// The sizes that one step's deviations are measured against.
#[derive(Clone, Copy, Debug)]
pub struct Scale {
    /// The variable's largest magnitude at this step. Where the field is zero or mere rounding, as
    /// before a start from rest, it is the largest at any step, and 1 if that is 0 too.
    pub magnitude: f64,
}

impl Scale {
    /// For each step.
    pub fn of(series: &Series) -> Vec<Self> {
        let magnitudes: Vec<_> =
            (0..series.steps.len()).map(|step| series.magnitude(step)).collect();
        let overall = magnitudes
            .iter()
            .copied()
            .reduce(f64::max)
            .filter(|largest| largest.is_normal())
            .unwrap_or(1.0);
        magnitudes
            .into_iter()
            .map(|magnitude| Self { magnitude: or_whole(magnitude, overall) })
            .collect()
    }

    /// What the `level` statistic of a row of the reference is a fraction of.
    pub fn of_level(&self, row: &Row) -> f64 {
        or_whole(row.magnitude(), self.magnitude).max(SMALLEST_LEVEL * self.magnitude)
    }
}

/// A part that is within the rounding of the whole has no size of its own to be judged by.
fn or_whole(part: f64, whole: f64) -> f64 {
    if part > ROUNDING * whole { part } else { whole }
}
