//! How far a run is from the reference.

use super::{Measures, Scale, Statistic};
use crate::stats::{Row, SKETCH, Series};

/// At one step of one variable, each statistic the largest over the levels.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Deviation {
    pub by: Measures,
    pub bits_differ: bool,
}

impl Deviation {
    pub fn max(self, other: Self) -> Self {
        Self { by: self.by.max(other.by), bits_differ: self.bits_differ || other.bits_differ }
    }
}

/// A deviation with the level at which each statistic is largest.
#[derive(Clone, Copy, Debug, Default)]
pub struct Located {
    /// Whether the other run has this step. If not, the deviation of 0 means nothing.
    pub is_paired: bool,
    pub deviation: Deviation,
    pub level: Measures<usize>,
    /// The first level with more NaN or infinite cells than the reference has, and how many more.
    pub nonfinite: Option<(usize, u64)>,
    /// The first level in which most cells have become missing, or valid. No moving mask does that;
    /// a record that was never written does.
    pub remasked: Option<usize>,
}

/// For each of the reference's steps that `other` has too. The two must be aligned.
pub fn deviations(reference: &Series, scales: &[Scale], other: &Series) -> Vec<Located> {
    let mut found = Vec::with_capacity(reference.steps.len());
    for (step, their_step) in reference.step_pairs(other) {
        found.resize(step + 1, Located::default());
        let found = &mut found[step];
        found.is_paired = true;
        found.deviation.bits_differ |=
            reference.steps[step].digest != other.steps[their_step].digest;
        for (level, (ours, theirs)) in
            reference.at(step).iter().zip(other.at(their_step)).enumerate()
        {
            let deviation = row_deviation(ours, theirs, &scales[step]);
            for statistic in Statistic::ALL {
                if deviation[statistic] > found.deviation.by[statistic] {
                    (found.deviation.by[statistic], found.level[statistic]) =
                        (deviation[statistic], level);
                }
            }
            if ours.valid.abs_diff(theirs.valid)
                > ((ours.valid + ours.missing + ours.nonfinite) / 2).max(1)
            {
                found.remasked.get_or_insert(level);
            }
            if theirs.nonfinite > ours.nonfinite {
                found.nonfinite.get_or_insert((level, theirs.nonfinite - ours.nonfinite));
            }
        }
    }
    found
}

/// Of one level. Every value is finite: what overflowed is as far off as can be.
pub fn row_deviation(reference: &Row, other: &Row, scale: &Scale) -> Measures {
    let both_valid = reference.valid > 0 && other.valid > 0;
    let apart = |ours: f64, theirs: f64| if both_valid { (ours - theirs).abs() } else { 0.0 };
    // A count sketch (Charikar, Chen and Farach-Colton, 2002): the weights have random signs and
    // mean square 1, so E |Δsketch|² = Σ (difference in a cell)².
    let differences: [f64; SKETCH] =
        std::array::from_fn(|bucket| reference.sketch[bucket] - other.sketch[bucket]);
    // Scaled first, since the squares of a trace gas or of an energy can leave float64's range.
    let unit = scale.of_level(reference);
    let squares: f64 = differences.iter().map(|difference| (difference / unit).powi(2)).sum();
    let level = (squares / reference.valid.max(other.valid).max(1) as f64).sqrt();
    let cells = reference.valid.abs_diff(other.valid).max((reference.mask != other.mask).into());
    let (mean, min, max) = (
        apart(reference.mean, other.mean),
        apart(reference.min, other.min),
        apart(reference.max, other.max),
    );
    Measures(
        [mean, min, max, level * unit, level, cells as f64]
            .map(|deviation| deviation.min(f64::MAX)),
    )
}
