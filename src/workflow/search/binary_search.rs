//! Where passes turn into failures, in a row of points of which some cannot be judged.

use std::ops::{Range, RangeInclusive};

use anyhow::Result;

use super::point::Answer;

/// The points that may be the first to fail, given that point 0 passes and point `last` fails.
/// The one before them passes, the last of them fails, and the others are unknown.
///
/// `ask` judges up to `width` points. It is also told how many suspects are left.
pub(super) fn first_failure(
    last: usize,
    width: usize,
    mut ask: impl FnMut(&[usize], usize) -> Result<Vec<Answer>>,
) -> Result<RangeInclusive<usize>> {
    let (mut passing, mut failing) = (0, last);
    let mut unknown = Vec::new();
    loop {
        let points = spread_over(&gaps(passing + 1..failing, &unknown), width);
        if points.is_empty() {
            return Ok(passing + 1..=failing);
        }
        for (&point, answer) in points.iter().zip(ask(&points, failing - passing)?) {
            match answer {
                _ if point > failing => break,
                Answer::Passes => passing = point,
                Answer::Fails => failing = point,
                Answer::Unknown => unknown.push(point),
            }
        }
        unknown.sort_unstable();
    }
}

/// How many calls of `ask` it takes at most to get from `suspects` to one, if all can be judged.
pub(super) fn rounds(suspects: usize, width: usize) -> u32 {
    suspects.saturating_sub(1).checked_ilog(width + 1).map_or(0, |whole| whole + 1)
}

/// The stretches of `range` between the points in `tried`, which are sorted.
fn gaps(range: Range<usize>, tried: &[usize]) -> Vec<Range<usize>> {
    let inside = tried.iter().copied().filter(|point| range.contains(point));
    let starts = [range.start].into_iter().chain(inside.clone().map(|point| point + 1));
    starts.zip(inside.chain([range.end])).map(|(start, end)| start..end).collect()
}

/// Up to `width` points, in order, that cut the gaps most evenly. Commits that do not build come
/// in rows, so a point far from the unknown ones is the most likely to tell something.
fn spread_over(gaps: &[Range<usize>], width: usize) -> Vec<usize> {
    let mut cuts = vec![0; gaps.len()];
    for _ in 0..width {
        let open = (0..gaps.len()).filter(|&gap| cuts[gap] < gaps[gap].len());
        match open.max_by_key(|&gap| (gaps[gap].len() + 1) / (cuts[gap] + 1)) {
            Some(widest) => cuts[widest] += 1,
            None => break,
        }
    }
    let points = gaps.iter().zip(cuts).flat_map(|(gap, cuts)| {
        (1..=cuts).map(move |cut| gap.start + (gap.len() + 1) * cut / (cuts + 1) - 1)
    });
    points.collect()
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::Answer::{Fails, Passes, Unknown};
    use super::*;

    /// The result, and the points of each round.
    fn search(row: &[Answer], width: usize) -> (RangeInclusive<usize>, Vec<Vec<usize>>) {
        let mut asked = Vec::new();
        let found = first_failure(row.len() - 1, width, |points, _| {
            asked.push(points.to_vec());
            Ok(points.iter().map(|&point| row[point]).collect())
        });
        (found.unwrap(), asked)
    }

    fn failing_from(first: usize, last: usize) -> Vec<Answer> {
        (0..=last).map(|point| if point < first { Passes } else { Fails }).collect()
    }

    #[test]
    fn every_boundary_is_found_in_the_promised_rounds() {
        for (last, width) in (1..70).flat_map(|last| (1..6).map(move |width| (last, width))) {
            for first in 1..=last {
                let (found, asked) = search(&failing_from(first, last), width);
                assert_eq!(found, first..=first);
                assert!(asked.len() <= rounds(last, width) as usize, "{last} {width} {asked:?}");
                assert!(asked.iter().all(|round| round.len() <= width));
            }
        }
    }

    #[test]
    fn whatever_the_answers_it_ends_between_a_pass_and_a_failure() {
        let mut random = ChaCha8Rng::seed_from_u64(17);
        for _ in 0..3000 {
            let inner = (0..random.random_range(0..40))
                .map(|_| [Passes, Fails, Unknown, Unknown][random.random_range(0..4)]);
            let row: Vec<_> = [Passes].into_iter().chain(inner).chain([Fails]).collect();
            let (found, asked) = search(&row, random.random_range(1..5));
            let (start, end) = found.into_inner();
            assert_eq!((row[start - 1], row[end]), (Passes, Fails));
            assert!(row[start..end].iter().all(|&answer| answer == Unknown));
            let mut points = asked.concat();
            points.sort_unstable();
            assert!(points.is_sorted_by(|a, b| a < b), "a point was tried twice: {asked:?}");
        }
    }

    #[test]
    fn a_long_row_that_does_not_build_is_not_walked_through() {
        for first in [100, 900] {
            let mut row = failing_from(first, 1000);
            row[300..700].fill(Unknown);
            let (found, asked) = search(&row, 1);
            assert!(found == (first..=first) && asked.len() < 25, "{asked:?}");
        }
    }
}
