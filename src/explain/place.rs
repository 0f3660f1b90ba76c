//! Where the cells lie: the patterns that need no values.

use std::collections::HashSet;

use super::edge::{self, Direction};
use super::layer::Dimension;
use super::marked::Marked;
use super::pattern::{Among, Pattern};
use super::projection::Projection;
use super::{lines, stride};
use crate::formats::Axis;
use crate::stats::quantile;

/// Few cells are at most one in so many. Scattered at random, 92% of them then have no neighbour.
const FEW_ONE_IN: usize = 50;
/// On a small grid, a single column may be one in so many.
const SINGLE_ONE_IN: usize = 10;
const ISOLATED: f64 = 2.0 / 3.0;
/// An error of a level fills this much of it. Less may be a patch that happens to lie there.
const LEVEL_FILLED: f64 = 0.25;
/// An error that has spread to other levels is at most this share of its source there.
const SPREAD_FALLS_TO: f64 = 0.5;

/// At most one pattern within the levels, and one across them. `map` is for an unstructured grid.
pub fn find(sets: &[Marked], map: Option<&Projection>) -> Vec<Pattern> {
    within_levels(sets, map).into_iter().chain(sets.iter().find_map(level)).collect()
}

fn within_levels(sets: &[Marked], map: Option<&Projection>) -> Option<Pattern> {
    let horizontal = sets.first()?.survey.grid.along(Axis::Horizontal);
    let by_index = Vec::from_iter(horizontal.into_iter().map(Direction::Index));
    let by_map = map.map(|map| [0, 1].map(|axis| Direction::Coordinate(map, axis)));
    let by_place = by_map.as_ref().map_or(&by_index[..], |own| own);
    // The core shows which side an error has spread from.
    (sets.iter().rev().find_map(|marked| edge::halo(marked, &by_index)))
        .or_else(|| sets.iter().find_map(edge::remainder))
        .or_else(|| sets.iter().find_map(|marked| edge::halo(marked, by_map.as_ref()?)))
        .or_else(|| sets.iter().find_map(stride::find))
        .or_else(|| sets.iter().find_map(edge::seams))
        .or_else(|| sets.iter().find_map(|marked| lines::find(marked, map?)))
        .or_else(|| sets.iter().find_map(|marked| few_cells(marked, by_place)))
}

fn few_cells(marked: &Marked, directions: &[Direction]) -> Option<Pattern> {
    let (survey, columns) = (marked.survey, marked.columns.len());
    let one_in = if columns == 1 { SINGLE_ONE_IN } else { FEW_ONE_IN };
    let is_few = marked.sample.is_whole() && survey.differing.count * one_in <= survey.cells;
    if !is_few {
        return None;
    }
    let places = marked.columns.iter().map(|&at| directions.iter().map(move |own| own.index(at)));
    let places: HashSet<Vec<_>> = places.map(Iterator::collect).collect();
    let alone = places.iter().filter(|place| !neighbours(place).any(|next| places.contains(&next)));
    let isolated = alone.count() as f64 / columns as f64;
    (isolated >= ISOLATED).then_some(Pattern::FewCells {
        cells: marked.sample.count,
        isolated,
        among: marked.among,
    })
}

fn neighbours(place: &[usize]) -> impl Iterator<Item = Vec<usize>> {
    (0..place.len()).flat_map(move |d| {
        [-1, 1].map(|by| {
            let mut next = place.to_vec();
            next[d] = next[d].wrapping_add_signed(by);
            next
        })
    })
}

/// One of all levels, or else one index of one of their dimensions, such as a tracer's.
fn level(marked: &Marked) -> Option<Pattern> {
    let dimensions = marked.survey.grid.along(Axis::Level);
    let all = Dimension::joined(&dimensions);
    [&all].into_iter().chain(dimensions).find_map(|along| {
        let indices = marked.sample.cells.iter().map(|cell| along.index(cell.position) as f64);
        let level = quantile(indices, 0.5) as usize;
        let evidence = marked.confined(all.len, |position| along.index(position) == level)?;
        let dimension = (along.len < all.len).then(|| along.name.clone());
        let found = Pattern::Level { dimension, level, of_levels: along.len, evidence };
        let is_source = is_source(marked, |position| along.index(position) == level);
        (evidence.filled >= LEVEL_FILLED && is_source).then_some(found)
    })
}

/// An error shrinks as it spreads. A level of small values has a tight limit, so it is furthest out
/// even in an error that is as large elsewhere.
fn is_source(marked: &Marked, holds: impl Fn(usize) -> bool) -> bool {
    let largest = |inside: bool| {
        let cells =
            marked.survey.differing.cells.iter().filter(|cell| holds(cell.position) == inside);
        cells.map(|cell| cell.difference().abs()).fold(0.0, f64::max)
    };
    marked.among == Among::Differing || largest(false) <= SPREAD_FALLS_TO * largest(true)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::explain::made_up::{kinds, survey};

    /// The patterns of an `error`, in limits, on a grid of 4 × 30 × 50.
    fn found(error: impl Fn([usize; 3]) -> f64) -> String {
        kinds(&find(&Marked::of(&survey([4, 30, 50], |at| (1.0, error(at)))), None))
    }

    fn at(cells: &[[usize; 3]], cell: [usize; 3]) -> f64 {
        if cells.contains(&cell) { 5.0 } else { 0.0 }
    }

    #[test]
    fn few_cells_are_mostly_isolated() {
        let cells = [[0, 9, 9], [0, 9, 10], [1, 20, 13], [2, 7, 31], [3, 14, 22], [0, 23, 41]];
        assert_eq!(found(|cell| at(&cells, cell)), "few-cells");
        assert_eq!(found(|cell| at(&cells[..5], cell)), "");
    }

    #[test]
    fn the_peaks_of_a_wide_error_are_not_few_cells() {
        let peak_with = |others| {
            move |cell: [usize; 3]| {
                at(&[[1, 9, 9]], cell)
                    + if cell[..2] == [0, 0] && cell[2] < others { 0.6 } else { 0.0 }
            }
        };
        assert_eq!((found(peak_with(2)), found(peak_with(3))), ("few-cells".into(), String::new()));
    }

    #[test]
    fn a_loud_cell_counts_as_few_while_its_error_has_not_spread_far() {
        let spread = |levels| {
            move |[z, y, x]: [usize; 3]| match (z, y, x) {
                (0, 12, 20) => 1e3,
                (_, 10..20, 10..30) if z < levels => 5.0,
                _ => 0.0,
            }
        };
        assert_eq!((found(spread(3)), found(spread(4))), ("few-cells".into(), String::new()));
    }

    #[test]
    fn a_level_is_at_least_a_quarter_full() {
        let patch = |rows: usize| {
            move |[z, y, _]: [usize; 3]| {
                if z == 3 && (10..10 + rows).contains(&y) { 5.0 } else { 0.0 }
            }
        };
        assert_eq!((found(patch(8)), found(patch(7))), ("level".into(), String::new()));
    }

    #[test]
    fn a_tight_limit_does_not_make_a_level_the_source() {
        let mut spread = survey([4, 30, 50], |[z, ..]| (1.0, if z == 0 { 1e3 } else { 5.0 }));
        assert_eq!(kinds(&find(&Marked::of(&spread), None)), "level");
        spread.differing.cells.iter_mut().for_each(|cell| cell.candidate = 2.0);
        assert_eq!(kinds(&find(&Marked::of(&spread), None)), "");
    }

    #[test]
    fn an_edge_shows_in_the_core_of_an_error_that_has_spread() {
        assert_eq!(found(|[.., x]| if x == 0 { 1e3 } else { 5.0 }), "edge");
    }
}
