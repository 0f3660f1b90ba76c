//! Errors that return every so many cells.

use std::collections::BTreeMap;

use super::marked::{INSIDE, Marked};
use super::pattern::Pattern;
use crate::formats::Axis;

/// Every period up to this is tried. Longer ones are found from the gaps between the cells.
const SHORT_PERIODS: usize = 64;
const COMMON_GAPS: usize = 8;
/// Any two cells have a period.
const LEAST_REPEATS: usize = 3;
/// The cells take one in so many of a period at most, or a single one.
const AT_MOST_ONE_IN: usize = 4;
/// A stride says more than another if it takes less than this share of that one's cells.
const NARROWER: f64 = 0.75;

/// Neighbouring dimensions that a loop may count through as one.
struct Count {
    names: Vec<String>,
    stride: usize,
    len: usize,
    /// The strides of all dimensions but the last. The last of these is the length of a row.
    outer: Vec<usize>,
    first: usize,
}

impl Count {
    fn index(&self, position: usize) -> usize {
        position / self.stride % self.len
    }
}

/// Along each horizontal dimension, through all of them, and through the whole field.
fn counts(marked: &Marked) -> Vec<Count> {
    let grid = &marked.survey.grid;
    let horizontal = grid.along(Axis::Horizontal);
    let mut groups: Vec<_> = horizontal.iter().rev().map(|&own| vec![own]).collect();
    groups.extend([horizontal, grid.0.iter().collect()]);
    groups.dedup();
    let counts = groups.into_iter().filter_map(|group| {
        let (last, outer) = group.split_last()?;
        Some(Count {
            names: group.iter().map(|own| own.name.clone()).collect(),
            stride: last.stride,
            len: group.iter().map(|own| own.len).product(),
            outer: outer.iter().map(|own| own.stride).collect(),
            first: if group.len() > 1 { 0 } else { last.first },
        })
    });
    counts.collect()
}

/// The simplest count wins, unless another leaves out more cells. Every 85th cell of rows of 51 is
/// also in every 17th column.
pub fn find(marked: &Marked) -> Option<Pattern> {
    let found = counts(marked).into_iter().filter_map(|count| along(marked, count));
    found.reduce(|best, next| if next.0 < NARROWER * best.0 { next } else { best }).map(|own| own.1)
}

/// With the share of the cells that the stride takes.
fn along(marked: &Marked, count: Count) -> Option<(f64, Pattern)> {
    let mut indices =
        Vec::from_iter(marked.sample.cells.iter().map(|own| count.index(own.position)));
    indices.sort_unstable();
    let mut periods = periods(&indices, &count.outer);
    periods.retain(|period| period * LEAST_REPEATS <= count.len);
    let tried = periods.len();
    let (period, first, width) = (periods.into_iter())
        .filter_map(|period| window(&indices, period).map(|(first, width)| (period, first, width)))
        .min_by(|a, b| (a.2 * b.0).cmp(&(b.2 * a.0)))
        // That is a place in one of the dimensions, and a period near it would fit by accident.
        .filter(|(period, ..)| count.outer.last().is_none_or(|row| period % row != 0))?;
    let mut blocks = Vec::from_iter(indices.iter().map(|index| index / period));
    blocks.dedup();
    // The rows of one patch repeat too, but only near it.
    if blocks.len() < LEAST_REPEATS || !marked.fill_half(blocks.len(), count.len / period, 1.0) {
        return None;
    }
    let evidence = marked.confined(tried * period * width, |position| {
        (first..first + width).contains(&(count.index(position) % period))
    })?;
    let stride = Pattern::Stride {
        dimensions: count.names,
        period,
        first: count.first + first,
        width,
        evidence,
    };
    Some((width as f64 / period as f64, stride))
}

/// The periods that are worth trying for these sorted indices, shortest first.
fn periods(indices: &[usize], outer: &[usize]) -> Vec<usize> {
    let starts = Vec::from_iter(indices.chunk_by(|a, b| b - a <= 1).map(|run| run[0]));
    let mut gaps = BTreeMap::<usize, usize>::new();
    starts.windows(2).for_each(|pair| *gaps.entry(pair[1] - pair[0]).or_default() += 1);
    let mut gaps = Vec::from_iter(gaps.into_iter().filter(|&(gap, _)| gap > SHORT_PERIODS));
    gaps.sort_by_key(|&(_, times)| std::cmp::Reverse(times));
    let mut periods = Vec::from_iter(gaps.into_iter().take(COMMON_GAPS).map(|(gap, _)| gap));
    // Holes in a line would hide its period from the gaps.
    periods.extend(outer.iter().copied().chain(2..=SHORT_PERIODS));
    periods.sort_unstable();
    periods.dedup();
    periods
}

/// The start and width of the narrowest stretch of a period that holds the indices. It does not
/// wrap round: cells on both sides of a block's end are a seam.
fn window(indices: &[usize], period: usize) -> Option<(usize, usize)> {
    let mut phases = Vec::from_iter(indices.iter().map(|index| index % period));
    phases.sort_unstable();
    let most = phases.windows((INSIDE * phases.len() as f64).ceil() as usize);
    let (first, last) =
        most.map(|own| (own[0], own[own.len() - 1])).min_by_key(|own| own.1 - own.0)?;
    let width = last - first + 1;
    (width <= (period / AT_MOST_ONE_IN).max(1)).then_some((first, width))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::explain::made_up::marks;

    /// The dimensions, period, first index and width of the cells that `differ`.
    fn stride(shape: [usize; 3], differ: impl Fn([usize; 3]) -> bool) -> Option<String> {
        match find(&Marked::of(&marks(shape, differ))[0])? {
            Pattern::Stride { dimensions, period, first, width, .. } => {
                Some(format!("{} {period} {first} {width}", dimensions.concat()))
            }
            _ => None,
        }
    }

    #[test]
    fn the_period_that_says_most_is_chosen() {
        assert_eq!(stride([1, 20, 64], |[.., x]| x % 8 == 7).unwrap(), "x 8 7 1");
        assert_eq!(stride([1, 20, 64], |[_, y, _]| y % 2 == 0).unwrap(), "y 2 0 1");
        assert_eq!(stride([1, 1, 9000], |[.., x]| x % 1000 >= 997).unwrap(), "x 1000 997 3");
    }

    #[test]
    fn blocks_may_run_through_rows_and_levels() {
        assert_eq!(stride([2, 20, 30], |[_, y, x]| (y * 30 + x) % 17 == 3).unwrap(), "yx 17 3 1");
        assert_eq!(stride([1, 46, 51], |[_, y, x]| (y * 51 + x) % 85 == 40).unwrap(), "yx 85 40 1");
        let every = |[z, y, x]: [usize; 3]| (z * 600 + y * 30 + x) % 301 == 0;
        assert_eq!(stride([9, 20, 30], every).unwrap(), "zyx 301 0 1");
    }

    #[test]
    fn two_lines_a_patch_a_seam_and_a_wide_stripe_are_no_stride() {
        assert_eq!(stride([1, 20, 64], |[.., x]| x == 3 || x == 62), None);
        assert_eq!(stride([6, 30, 20], |[z, y, x]| y == 29 && x != 17 - z), None);
        assert_eq!(stride([1, 1, 900], |[.., x]| x < 400 && x % 30 < 3), None);
        assert_eq!(stride([1, 20, 64], |[.., x]| x % 16 == 0 || x % 16 == 15), None);
        assert!(stride([1, 20, 64], |[.., x]| x % 16 < 4).is_some());
        assert_eq!(stride([1, 20, 64], |[.., x]| x % 16 < 5), None);
    }
}
