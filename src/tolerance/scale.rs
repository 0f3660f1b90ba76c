//! The sizes that a step's deviations and floors are measured by. All come from the reference.

use crate::stats::{ROUNDING, Row, Series};

/// No level counts as smaller than this share of its variable. The thin edge of a cloud moves by
/// its own size, and would else blind `level` for all others.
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tolerance::made_up::{row, series};

    #[test]
    fn a_part_has_its_own_size_unless_it_is_tiny_or_rounding() {
        let scales = Scale::of(&series(&[&[1e-17], &[1e-3], &[1.0]]));
        assert_eq!(Vec::from_iter(scales.iter().map(|scale| scale.magnitude)), [1.0, 1e-3, 1.0]);
        let sizes = [1e-3, 1e-9, 1e-17, 0.0].map(|value| scales[2].of_level(&row(&[value])));
        assert_eq!(sizes, [1e-3, 1e-6, 1.0, 1.0]);
    }
}
