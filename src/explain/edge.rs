//! Errors along the sides of the domain, or along the seams between subdomains.

use std::collections::BTreeMap;

use super::layer::Dimension;
use super::marked::{INSIDE, Marked};
use super::pattern::{Among, Pattern, Seams, Side};
use super::projection::Projection;
use crate::formats::Axis;
use crate::stats::quantile;

/// Halos are up to three cells wide, and a wall or a staggered cell may add one.
const WIDEST_HALO: usize = 4;
/// On a small grid, a halo takes at most one cell in so many.
const HALO_ONE_IN: usize = 8;
/// The cells after a loop's last full block take at most one in so many.
const REMAINDER_ONE_IN: usize = 4;
/// A seam has this many times as many cells as the median line.
const SEAM_CONTRAST: f64 = 3.0;

/// A way to cross the grid.
pub enum Direction<'a> {
    Index(&'a Dimension),
    /// Along x (0) or y (1) of an unstructured grid's map, in pixels.
    Coordinate(&'a Projection, usize),
}

impl Direction<'_> {
    pub fn index(&self, position: usize) -> usize {
        match self {
            Self::Index(dimension) => dimension.index(position),
            Self::Coordinate(map, axis) => {
                map.pixel(position).map_or(self.len() / 2, |at| at[*axis])
            }
        }
    }

    fn len(&self) -> usize {
        match self {
            Self::Index(dimension) => dimension.len,
            Self::Coordinate(map, axis) => map.size[*axis],
        }
    }
}

/// One end of a direction.
#[derive(Clone, Copy)]
struct End<'a> {
    direction: &'a Direction<'a>,
    last: bool,
}

impl End<'_> {
    fn depth(&self, position: usize) -> usize {
        let index = self.direction.index(position);
        if self.last { self.direction.len() - 1 - index } else { index }
    }

    fn widest_halo(&self) -> usize {
        (self.direction.len() / HALO_ONE_IN).clamp(1, WIDEST_HALO)
    }

    fn side(&self, width: usize) -> Side {
        let (dimension, width) = match self.direction {
            Direction::Index(dimension) => (dimension.name.clone(), Some(width)),
            Direction::Coordinate(map, axis) => (map.axes[*axis].name.clone(), None),
        };
        Side { dimension, last: self.last, width }
    }
}

fn ends<'a>(directions: &'a [Direction<'a>]) -> Vec<End<'a>> {
    let long = directions.iter().filter(|direction| direction.len() > 2);
    long.flat_map(|direction| [false, true].map(|last| End { direction, last })).collect()
}

/// The thinnest frame that holds the cells, with only the sides that it needs.
pub fn halo(marked: &Marked, directions: &[Direction]) -> Option<Pattern> {
    let ends = ends(directions);
    (1..=WIDEST_HALO).find_map(|width| {
        let mut open: Vec<_> = ends.iter().filter(|end| width <= end.widest_halo()).collect();
        let (mut rest, mut sides) = (marked.columns.clone(), Vec::new());
        let held = |end: &End, rest: &[usize], width| {
            rest.iter().filter(|&&column| end.depth(column) < width).count()
        };
        let strays = ((1.0 - INSIDE) / 2.0 * rest.len() as f64) as usize;
        while let Some(best) = (0..open.len()).max_by_key(|&at| held(open[at], &rest, width)) {
            let end = open.remove(best);
            if held(end, &rest, width) > strays {
                rest.retain(|&column| end.depth(column) >= width);
                sides.push(*end);
            }
        }
        let evidence = marked.confined(ends.len() * WIDEST_HALO, |position| {
            sides.iter().any(|end| end.depth(position) < width)
        })?;
        let mut sides = Vec::from_iter(sides.iter().map(|end| end.side(width)));
        sides.sort();
        Some(Pattern::Edge { sides, seams: Vec::new(), evidence })
    })
}

/// A wider band at an end of the innermost dimension. Weather can fill a band too, so this one has
/// to be full, and to hold all cells that differ.
pub fn remainder(marked: &Marked) -> Option<Pattern> {
    let grid = &marked.survey.grid;
    let innermost = [Direction::Index(grid.along(Axis::Horizontal).pop()?)];
    ends(&innermost).into_iter().filter(|_| marked.among == Among::Differing).find_map(|end| {
        let depths = Vec::from_iter(marked.columns.iter().map(|&column| end.depth(column)));
        // In a full band, the deepest cell lies a ninth beyond the quantile. Any further is a stray.
        let depth_limit = 1.25 * (1.0 + quantile(depths.iter().map(|&depth| depth as f64), INSIDE));
        let held = Vec::from_iter(depths.into_iter().filter(|&depth| (depth as f64) < depth_limit));
        let (width, len) = (held.iter().max()? + 1, end.direction.len());
        let is_band = width * REMAINDER_ONE_IN <= len
            && marked.fill_half(held.len(), grid.columns() / len * width, 1.0);
        let evidence = marked.confined(len, |position| is_band && end.depth(position) < width)?;
        Some(Pattern::Edge { sides: vec![end.side(width)], seams: Vec::new(), evidence })
    })
}

/// Thin lines right across a grid with rows and columns.
pub fn seams(marked: &Marked) -> Option<Pattern> {
    let dimensions = marked.survey.grid.along(Axis::Horizontal);
    let lines: Vec<_> = (dimensions.iter().map(|&own| (own, full_lines(marked, own))))
        .filter(|(_, lines)| !lines.is_empty())
        .collect();
    let tried = marked.survey.grid.columns();
    let evidence = marked.confined(tried, |position| {
        lines.iter().any(|(own, lines)| lines.binary_search(&own.index(position)).is_ok())
    })?;
    let seams = lines.into_iter().map(|(own, lines)| Seams {
        dimension: own.name.clone(),
        indices: lines.into_iter().map(|line| own.first + line).collect(),
    });
    Some(Pattern::Edge { sides: Vec::new(), seams: seams.collect(), evidence })
}

/// The indices along `dimension` whose lines the cells fill, unless they form a broad band.
fn full_lines(marked: &Marked, dimension: &Dimension) -> Vec<usize> {
    let length = marked.survey.grid.columns() / dimension.len;
    if length < HALO_ONE_IN {
        return Vec::new();
    }
    let mut counts = BTreeMap::<usize, usize>::new();
    marked.columns.iter().for_each(|&at| *counts.entry(dimension.index(at)).or_default() += 1);
    let all = (0..dimension.len).map(|line| counts.get(&line).map_or(0.0, |&count| count as f64));
    let usual = quantile(all, 0.5);
    let fullest = *counts.values().max().unwrap_or(&0) as f64 / marked.sample.cells.len() as f64;
    counts.retain(|_, &mut count| {
        count as f64 >= SEAM_CONTRAST * usual && marked.fill_half(count, length, fullest)
    });
    let lines = Vec::from_iter(counts.into_keys());
    let is_thin = lines.chunk_by(|a, b| a + 1 == *b).all(|band| band.len() <= WIDEST_HALO);
    if is_thin { lines } else { Vec::new() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::explain::made_up::marks;

    /// The sides and seams of the cells that `differ`, by (y, x), on a grid of 40 × 64.
    fn edge(differ: impl Fn(usize, usize) -> bool) -> Option<String> {
        let survey = marks([1, 40, 64], |[_, y, x]| differ(y, x));
        let marked = &Marked::of(&survey)[0];
        let horizontal = survey.grid.along(Axis::Horizontal).into_iter();
        let found = halo(marked, &Vec::from_iter(horizontal.map(Direction::Index)));
        let Pattern::Edge { sides, seams, .. } =
            found.or_else(|| remainder(marked)).or_else(|| seams(marked))?
        else {
            return None;
        };
        let sides = sides.iter().map(|side| {
            format!(
                "{}{}{}",
                side.dimension,
                if side.last { '-' } else { '+' },
                side.width.unwrap()
            )
        });
        let seams = seams.iter().map(|own| format!("{}{:?}", own.dimension, own.indices));
        Some(sides.chain(seams).collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn a_halo_is_thin_and_names_only_its_sides() {
        assert_eq!(edge(|_, x| x == 63).unwrap(), "x-1");
        assert_eq!(edge(|y, x| y < 2 || x < 2).unwrap(), "x+2 y+2");
        assert_eq!(edge(|y, _| y < 4).unwrap(), "y+4");
        assert_eq!(edge(|y, _| y < 5), None);
        assert_eq!(edge(|y, x| (y, x) == (0, 7)), None);
    }

    #[test]
    fn a_remainder_is_full_and_at_most_a_quarter() {
        assert_eq!(edge(|_, x| x >= 48).unwrap(), "x-16");
        assert_eq!(edge(|_, x| x >= 47), None);
        assert_eq!(edge(|y, x| x >= 48 && y < 19), None);
    }

    #[test]
    fn seams_are_thin_and_cross_half_of_the_grid() {
        assert_eq!(edge(|y, x| y == 20 || x == 31 || x == 32).unwrap(), "y[20] x[31, 32]");
        assert_eq!(edge(|y, x| x == 31 && y < 19), None);
        assert_eq!(edge(|_, x| (30..35).contains(&x)), None);
        assert_eq!(edge(|y, x| (y + x) % 2 == 0), None);
    }
}
