//! The edges of an unstructured grid's subdomains, which are long, thin lines on its map.

use std::collections::BTreeSet;

use super::marked::{INSIDE, Marked};
use super::pattern::Pattern;
use super::projection::Projection;

/// On a smaller map, any patch is thin.
const LEAST_SIDE: usize = 16;
/// Pixels that are marked at random join up across a map once they take 41% of it. This is well
/// below that.
const MOST_AREA: f64 = 0.25;

type Pixel = [usize; 2];

pub fn find(marked: &Marked, map: &Projection) -> Option<Pattern> {
    let pixels = marked.columns.iter().filter_map(|&column| map.pixel(column));
    let lines = lines(pixels.collect(), map.size);
    let evidence = marked
        .confined(1, |position| map.pixel(position).is_some_and(|own| lines.contains(&own)))?;
    (evidence.area <= MOST_AREA).then_some(Pattern::Edge {
        sides: Vec::new(),
        seams: Vec::new(),
        evidence,
    })
}

/// The pixels of the figures that are thin and cross half of the map.
fn lines(mut pixels: BTreeSet<Pixel>, size: [usize; 2]) -> BTreeSet<Pixel> {
    let mut lines = BTreeSet::new();
    while let Some(start) = pixels.pop_first() {
        let figure = take_figure(start, &mut pixels);
        if is_thin(&figure) && (0..2).any(|axis| crosses_half(&figure, axis, size[axis])) {
            lines.extend(figure);
        }
    }
    if size.iter().all(|&side| side >= LEAST_SIDE) { lines } else { BTreeSet::new() }
}

/// `start`, and all of the `rest` that is joined to it.
fn take_figure(start: Pixel, rest: &mut BTreeSet<Pixel>) -> BTreeSet<Pixel> {
    let (mut figure, mut open) = (BTreeSet::new(), vec![start]);
    while let Some(pixel) = open.pop() {
        figure.insert(pixel);
        open.extend(around(pixel).filter(|next| rest.remove(next)));
    }
    figure
}

/// A pixel and its eight neighbours.
fn around([x, y]: Pixel) -> impl Iterator<Item = Pixel> {
    (-1..=1).flat_map(move |across| {
        (-1..=1).map(move |up| [x.wrapping_add_signed(across), y.wrapping_add_signed(up)])
    })
}

/// Nearly all of its pixels lie on its outline.
fn is_thin(figure: &BTreeSet<Pixel>) -> bool {
    let outline = figure.iter().filter(|&&own| !around(own).all(|next| figure.contains(&next)));
    outline.count() as f64 >= INSIDE * figure.len() as f64
}

fn crosses_half(figure: &BTreeSet<Pixel>, axis: usize, side: usize) -> bool {
    2 * BTreeSet::from_iter(figure.iter().map(|own| own[axis])).len() >= side
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::explain::made_up::uniform;

    /// The share of the pixels that `differ`, on a map of 60 × 40, that form lines.
    fn share(differ: impl Fn(usize, usize) -> bool) -> f64 {
        let all = (0..60).flat_map(|x| (0..40).map(move |y| [x, y]));
        let pixels = BTreeSet::from_iter(all.filter(|&[x, y]| differ(x, y)));
        lines(pixels.clone(), [60, 40]).len() as f64 / pixels.len() as f64
    }

    #[test]
    fn lines_are_long_and_thin_in_any_direction() {
        assert_eq!(share(|x, y| x == y || x + y == 50), 1.0);
        assert_eq!(share(|x, y| x == y && x < 19), 0.0);
        assert_eq!(share(|x, y| x.abs_diff(y) < 4), 0.0);
    }

    #[test]
    fn scattered_pixels_form_none() {
        for seed in 0..50 {
            let found = share(|x, y| uniform((seed * 60 + x) * 40 + y).abs() < MOST_AREA);
            assert!(found < 0.5, "{seed}: {found}");
        }
    }
}
