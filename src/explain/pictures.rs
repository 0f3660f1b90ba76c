//! The numbers behind a page's maps and histogram. Their size does not depend on the field's.

use anyhow::Result;

use super::comparison::FailingVariable;
use super::projection::{MapAxis, Projection};
use super::survey::Cell;
use crate::formats::parallel;

/// Each step of the histogram costs a read of the variable in both runs.
const MOST_STEPS: usize = 24;
/// A class for each power of ten from 1e-16 to 1, after one for equal cells.
pub const CLASSES: usize = 18;

/// Of one variable.
#[derive(Clone, Debug)]
pub struct Pictures {
    /// Width and height. Pixels go row by row, from the lowest y.
    pub size: [usize; 2],
    pub axes: [MapAxis; 2],
    /// The level that `reference` shows, unless it shows all.
    pub level: Option<usize>,
    /// The mean of each pixel's cells; NaN where it has none.
    pub reference: Vec<f64>,
    /// Each pixel's cell that is furthest out, of any level, so that none is averaged away.
    pub furthest: Vec<Option<Cell>>,
    /// For some steps, how many cells each [`class`] has.
    pub histogram: Vec<(usize, [usize; CLASSES])>,
}

impl Pictures {
    pub(super) fn of(comparison: &FailingVariable, level: usize) -> Result<Self> {
        let (step, rounding) = (comparison.step, comparison.rounding());
        let (ours, theirs) = comparison.layers(step)?;
        let map = Projection::of(&comparison.runs.reference, &ours)?;
        let level = (ours.grid.levels() > 1 && !map.is_section()).then_some(level);
        let pixels = map.size[0] * map.size[1];
        let (mut sums, mut furthest) = (vec![(0.0, 0.0); pixels], vec![None::<Cell>; pixels]);
        ours.each_with(&theirs, |position, reference, candidate| {
            let Some(pixel) = map.pixel(position).map(|[x, y]| y * map.size[0] + x) else { return };
            if reference.is_finite()
                && level.is_none_or(|level| position / rounding.columns == level)
            {
                sums[pixel] = (sums[pixel].0 + reference, sums[pixel].1 + 1.0);
            }
            let cell = rounding.judge(position, reference, candidate);
            if cell.map(|own| own.excess) > furthest[pixel].map(|own| own.excess) {
                furthest[pixel] = cell;
            }
        })?;
        let reference = sums.into_iter().map(|(sum, cells)| sum / cells).collect();
        let mut paired =
            Vec::from_iter(comparison.expected.step_pairs(comparison.theirs).map(|pair| pair.0));
        paired.dedup();
        let histogram = parallel::each(shown_steps(&paired, step), |step| {
            Ok((step, histogram(comparison, step)?))
        })?;
        Ok(Self { size: map.size, axes: map.axes, level, reference, furthest, histogram })
    }
}

/// Evenly spaced ones, with `first` and the step before it.
fn shown_steps(steps: &[usize], first: usize) -> Vec<usize> {
    let every = steps.len().div_ceil(MOST_STEPS - 2).max(1);
    let shown = steps.iter().enumerate().filter(|&(at, &step)| {
        at % every == 0 || step == first || steps.get(at + 1) == Some(&first)
    });
    shown.map(|(_, &step)| step).collect()
}

fn histogram(comparison: &FailingVariable, step: usize) -> Result<[usize; CLASSES]> {
    let (ours, theirs) = comparison.layers(step)?;
    let mut counts = [0; CLASSES];
    ours.each_with(&theirs, |_, reference, candidate| {
        if reference.is_finite() || candidate.is_finite() {
            counts[class(reference, candidate)] += 1;
        }
    })?;
    Ok(counts)
}

/// 0 for equal values. Class c holds |candidate − reference| / |reference| from 10^(c − 17) on; the
/// last also takes a reference of 0 and a value that only one run has.
fn class(reference: f64, candidate: f64) -> usize {
    if reference == candidate {
        return 0;
    }
    let relative = ((candidate - reference) / reference).abs().min(1.0);
    (relative.log10().floor() + (CLASSES - 1) as f64).max(1.0) as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn classes_are_powers_of_ten() {
        let pairs =
            [(0.0, 0.0), (1.0, 1.0 + f64::EPSILON), (-2.0, -2.01), (0.0, 1e-30), (1.0, f64::NAN)];
        assert_eq!(pairs.map(|(ours, theirs)| class(ours, theirs)), [0, 1, 14, 17, 17]);
    }

    #[test]
    fn a_long_run_keeps_the_steps_around_its_failure() {
        let shown = shown_steps(&Vec::from_iter(0..1000), 501);
        assert!(shown.len() <= MOST_STEPS && shown.contains(&500) && shown.contains(&501));
        assert_eq!(shown_steps(&[0, 1, 3], 3), [0, 1, 3]);
    }
}
