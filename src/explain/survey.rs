//! Telling the cells that differ from rounding noise, and keeping a bounded sample of them.

use anyhow::Result;
use twox_hash::XxHash3_64;

use super::layer::{Grid, Layer};

/// With this many cells, a share is known to about 0.4%.
const SAMPLE: usize = 1 << 14;
/// The core holds the cells that are at least this share as far out as the furthest. An error that
/// spreads usually falls by more than that within a cell or two.
const CORE: f64 = 0.1;
/// A cell beyond this share of its limit is nearly out. At factor 5, members reach a fifth.
const NEARLY: f64 = 0.5;

/// One cell of both runs. A value that is missing is NaN.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cell {
    pub position: usize,
    pub reference: f64,
    pub candidate: f64,
    /// The difference over its limit. It is infinite if only one run has a finite value.
    pub excess: f64,
}

impl Cell {
    pub fn difference(&self) -> f64 {
        self.candidate - self.reference
    }
}

/// How large a difference rounding explains.
pub struct Rounding {
    /// By level. None is 0.
    pub limits: Vec<f64>,
    pub columns: usize,
    /// The members, too, differ from the reference in which cells are missing.
    pub mask_moves: bool,
}

impl Rounding {
    /// `None` for a cell that has nothing to compare.
    pub fn judge(&self, position: usize, reference: f64, candidate: f64) -> Option<Cell> {
        let excess = match (reference.is_finite(), candidate.is_finite()) {
            (true, true) => {
                ((candidate - reference).abs() / self.limits[position / self.columns]).min(f64::MAX)
            }
            (ours, theirs) if ours == theirs || self.mask_moves => return None,
            _ => f64::INFINITY,
        };
        Some(Cell { position, reference, candidate, excess })
    }
}

/// Some of `count` cells, chosen without regard to their places or values.
#[derive(Default)]
pub struct Sample {
    /// By position.
    pub cells: Vec<Cell>,
    pub count: usize,
}

impl Sample {
    pub fn is_whole(&self) -> bool {
        self.cells.len() == self.count
    }

    pub fn share(&self, holds: impl Fn(&Cell) -> bool) -> f64 {
        self.cells.iter().filter(|cell| holds(cell)).count() as f64 / self.cells.len().max(1) as f64
    }
}

/// Keeps the cells whose positions have the smallest hashes, whatever order they come in.
#[derive(Default)]
struct Sampler {
    kept: Vec<(u64, Cell)>,
    /// No cell with a larger hash can be among those any more.
    bar: Option<u64>,
    count: usize,
}

impl Sampler {
    fn offer(&mut self, hash: u64, cell: Cell) {
        self.count += 1;
        if self.bar.is_none_or(|bar| hash < bar) {
            self.kept.push((hash, cell));
            if self.kept.len() == 2 * SAMPLE {
                self.thin();
            }
        }
    }

    fn thin(&mut self) {
        if self.kept.len() > SAMPLE {
            self.bar = Some(self.kept.select_nth_unstable_by_key(SAMPLE, |own| own.0).1.0);
            self.kept.truncate(SAMPLE);
        }
    }

    fn finish(mut self) -> Sample {
        self.thin();
        self.kept.sort_unstable_by_key(|own| own.1.position);
        Sample { cells: self.kept.into_iter().map(|own| own.1).collect(), count: self.count }
    }
}

/// What two passes over a step of both runs have found.
pub struct CellSurvey {
    pub grid: Grid,
    /// How many cells have a value in either run.
    pub cells: usize,
    /// The cells in which an error could show. Where it shows only in cells that are not 0, as in
    /// a cloud, the others are not among them.
    pub field: Sample,
    /// The cells beyond their limits.
    pub differing: Sample,
    /// The furthest of those; see [`CORE`].
    pub core: Sample,
    /// How many would be in the core, if [`NEARLY`] their limits were enough.
    pub nearly: usize,
    /// How many have a finite value in only one run.
    pub invalid: usize,
    pub furthest: Cell,
}

impl CellSurvey {
    pub fn read(reference: &Layer, candidate: &Layer, rounding: &Rounding) -> Result<Self> {
        Self::of(&reference.grid, |visit| {
            reference.each_with(candidate, |position, ours, theirs| {
                rounding.judge(position, ours, theirs).map(&mut *visit);
            })
        })
    }

    /// `pass` shows every cell to a visitor.
    pub fn of(grid: &Grid, pass: impl Fn(&mut dyn FnMut(Cell)) -> Result<()>) -> Result<Self> {
        let mut furthest = Cell::default();
        pass(&mut |cell| {
            if cell.excess > furthest.excess {
                furthest = cell;
            }
        })?;
        let [mut all, mut nonzero, mut differing, mut core] = <[Sampler; 4]>::default();
        let (mut nearly, mut invalid) = (0, 0);
        pass(&mut |cell| {
            let hash = XxHash3_64::oneshot(&(cell.position as u64).to_le_bytes());
            all.offer(hash, cell);
            if cell.reference != 0.0 || cell.candidate != 0.0 {
                nonzero.offer(hash, cell);
            }
            if cell.excess > 1.0 {
                differing.offer(hash, cell);
                if cell.excess >= CORE * furthest.excess {
                    core.offer(hash, cell);
                }
            }
            nearly += usize::from(cell.excess >= NEARLY.max(CORE * furthest.excess));
            invalid += usize::from(cell.excess.is_infinite());
        })?;
        let (cells, differing, core) = (all.count, differing.finish(), core.finish());
        let spares_zeros = differing.share(|cell| cell.reference != 0.0) > 0.5;
        let field = if spares_zeros { nonzero } else { all }.finish();
        Ok(Self { grid: grid.clone(), cells, field, differing, core, nearly, invalid, furthest })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::explain::made_up::survey;

    #[test]
    fn a_large_field_is_counted_exactly_and_sampled_evenly() {
        let found = survey([1, 300, 400], |[_, y, _]| (1.0, if y < 200 { 5.0 } else { 0.0 }));
        assert_eq!((found.cells, found.differing.count), (120_000, 80_000));
        assert_eq!(found.differing.cells.len(), SAMPLE);
        assert!((found.differing.share(|cell| cell.position < 20_000) - 0.25).abs() < 0.015);
    }

    #[test]
    fn cells_are_classed_by_their_limit_and_by_the_furthest() {
        let errors = [0.4, 0.6, 1.0, 1.5, 9.0, -11.0, 100.0];
        let found = survey([1, 1, 7], |[.., x]| (1.0, errors[x]));
        assert_eq!((found.nearly, found.differing.count, found.core.count), (2, 4, 2));
        let faint = survey([1, 1, 4], |[.., x]| (1.0, errors[x]));
        assert_eq!((faint.nearly, faint.differing.count, faint.core.count), (3, 1, 1));
    }

    #[test]
    fn zeros_count_only_if_the_error_reaches_them() {
        let cloud = |x: usize| f64::from(x < 4);
        assert_eq!(survey([1, 1, 10], |[.., x]| (cloud(x), 5.0 * cloud(x))).field.count, 4);
        assert_eq!(survey([1, 1, 10], |[.., x]| (0.0, 5.0 * cloud(x))).field.count, 10);
    }

    #[test]
    fn a_lost_value_differs_unless_the_members_lose_values_too() {
        let rounding = Rounding { limits: vec![1.0], columns: 1, mask_moves: false };
        assert_eq!(rounding.judge(0, 1.0, f64::NAN).unwrap().excess, f64::INFINITY);
        assert!(rounding.judge(0, f64::NAN, f64::NAN).is_none());
        assert!(Rounding { mask_moves: true, ..rounding }.judge(0, 1.0, f64::NAN).is_none());
    }
}
