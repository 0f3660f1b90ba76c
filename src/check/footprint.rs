//! How many variables, levels and cells a failure rests on. It shapes reports, and never a verdict.

use serde::Serialize;

use super::VariableVerdict;
use crate::stats::{Row, SKETCH, Series};
use crate::tolerance::{Measures, Scale, row_deviation};

/// A cell counts if its difference is at least this share of the largest in its level.
const LOUD: f64 = 0.1;
/// With more loud sums than this in a sketch, six cells and six thousand look alike.
const MOST_LOUD_SUMS: usize = SKETCH / 2;
/// A weight can be as small as 0.58, so the mean can make one cell look like three.
const WEIGHT_SLACK: f64 = 3.0;
/// A flip leaves most of its level alone: it takes at most one cell in so many.
const FLIP_AT_MOST_ONE_IN: u64 = 10;

/// What is over the limit at the first step that fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Footprint {
    pub variables: usize,
    /// The levels that fail, and all that those variables have.
    pub levels: usize,
    pub of_levels: usize,
    /// An estimate for all those levels together. `None` if one has too many to count.
    pub cells: Option<u64>,
    /// Each level has only a few such cells, as when a threshold flips. A local bug looks the same.
    pub like_flip: bool,
}

impl Footprint {
    /// Of one variable, at a `step` where it exceeds `limit`.
    pub(super) fn of(
        ours: &Series,
        theirs: &Series,
        step: usize,
        scale: &Scale,
        limit: &Measures,
    ) -> Option<Self> {
        // One step of a static field may stand for several of the candidate's.
        ours.step_pairs(theirs).filter(|&(own, _)| own == step).find_map(|(_, their_step)| {
            let levels = (ours.at(step).iter().zip(theirs.at(their_step)))
                .filter(|(ours, theirs)| row_deviation(ours, theirs, scale).worst(limit).1 > 1.0)
                .map(|(ours, theirs)| Self::of_level(ours, theirs));
            Some(Self { variables: 1, of_levels: ours.levels(), ..levels.reduce(Self::and)? })
        })
    }

    /// Of the variables that are the first to fail in their streams. Later ones may only follow.
    pub(super) fn at_start(variables: &[VariableVerdict]) -> Option<Self> {
        let mut failures: Vec<_> = (variables.iter())
            .filter_map(|own| Some((&own.stream, own.onset, own.footprint?)))
            .collect();
        failures.sort_by_key(|&(stream, onset, _)| (stream, onset));
        (failures.chunk_by(|a, b| a.0 == b.0))
            .flat_map(|stream| stream.iter().take_while(|failure| failure.1 == stream[0].1))
            .map(|&(.., footprint)| footprint)
            .reduce(Self::and)
    }

    fn of_level(ours: &Row, theirs: &Row) -> Self {
        let cells = loud_cells(ours, theirs);
        let like_flip = cells.is_some_and(|cells| cells <= ours.valid / FLIP_AT_MOST_ONE_IN);
        Self { variables: 0, levels: 1, of_levels: 0, cells, like_flip }
    }

    fn and(self, other: Self) -> Self {
        Self {
            variables: self.variables + other.variables,
            levels: self.levels + other.levels,
            of_levels: self.of_levels + other.of_levels,
            cells: self.cells.zip(other.cells).map(|(ours, theirs)| ours + theirs),
            like_flip: self.like_flip && other.like_flip,
        }
    }
}

/// About how many cells carry the difference between two rows, if they are few.
///
/// Each cell adds to one of the sketch's m sums. If k of them moved, about −m ln(1 − k/m) cells did.
/// A column of a small grid falls into one sum, so the mean has to agree: by Cauchy and Schwarz,
/// differences d lie in at least (Σd)² / Σd² cells.
fn loud_cells(ours: &Row, theirs: &Row) -> Option<u64> {
    let valid = ours.valid.max(theirs.valid).max(1);
    let moved: [f64; SKETCH] =
        std::array::from_fn(|sum| (ours.sketch[sum] - theirs.sketch[sum]).abs().min(f64::MAX));
    let largest = moved.into_iter().fold(f64::MIN_POSITIVE, f64::max);
    let loud = moved.iter().filter(|&&moved| moved >= LOUD * largest).count();
    let remasked = ours.valid.abs_diff(theirs.valid);
    // Here, each cell has a sum to itself.
    if ours.valid + ours.missing + ours.nonfinite <= SKETCH as u64 {
        return Some((loud as u64).max(remasked).max(1));
    }
    let sums = SKETCH as f64;
    let estimate = (-sums * (1.0 - loud as f64 / sums).ln()).max(remasked as f64).max(1.0);
    let total = |row: &Row| if row.valid > 0 { row.mean * row.valid as f64 } else { 0.0 };
    let squares: f64 = moved.iter().map(|moved| (moved / largest).powi(2)).sum();
    let least = ((total(ours) - total(theirs)) / largest).powi(2) / squares.max(1.0);
    (loud <= MOST_LOUD_SUMS && least <= WEIGHT_SLACK * estimate)
        .then(|| (estimate.round() as u64).min(valid))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The estimate for a row of `valid` cells whose sums moved so, and whose total moved by `total`.
    fn cells(valid: u64, moved: &[f64], total: f64) -> Option<u64> {
        let ours = Row { valid, ..Row::default() };
        let mut theirs = Row { mean: total / valid as f64, ..ours };
        theirs.sketch[..moved.len()].copy_from_slice(moved);
        loud_cells(&ours, &theirs)
    }

    #[test]
    fn few_cells_are_counted_and_many_are_not() {
        assert_eq!(cells(1000, &[1.0, 0.01, -0.02, 0.01, 0.01, 0.03], 1.0), Some(1));
        assert_eq!(cells(1000, &[1.0, -0.5, 0.7], 0.2), Some(4));
        assert_eq!(cells(1000, &[1.0; 5], 0.0), None);
        assert_eq!(cells(1000, &[1.0; SKETCH], 0.0), None);
        assert_eq!(cells(6, &[1.0; 6], 6.0), Some(6));
    }

    #[test]
    fn a_column_in_one_sum_is_given_away_by_the_mean() {
        assert_eq!(cells(576, &[5.0], 24.0), None);
    }

    #[test]
    fn extreme_differences_give_an_answer() {
        assert_eq!(cells(1000, &[1e-300], 1e-300), Some(1));
        assert_eq!(cells(1000, &[f64::INFINITY], 1e300), Some(1));
        assert_eq!(cells(1000, &[], 0.0), Some(1));
    }
}
