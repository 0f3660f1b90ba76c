//! Finding an undeclared marker for missing cells, such as a land value, from a table's rows.
//!
//! A marker that is taken for a value would set the floors of all the cells beside it. A value that
//! is taken for a marker only makes the floors lower, or has the user asked. So any extreme that
//! stays in place is a suspect, and the members show how large the cells are that move.

use anyhow::{Result, ensure};

use super::Statistic::{Field, Max, Min};
use super::{Deviation, Scale, Weakness, row_deviation};
use crate::stats::{ROUNDING, Row, Series, Storage};

/// An extreme under this many times the other values would raise no floor by much.
const LEAST_GAP: f64 = 2.0;
/// An extreme of this many times the other values stands apart from them.
const DWARFS: f64 = 100.0;
/// Beside a marker this many times their size, float64 sums keep under 7 digits of the others.
const DROWNS: f64 = 1e9;
/// How many epsilons of a marker the float64 sums of its row may be off by.
const SUM_EPSILONS: f64 = 4.0;
/// The smallest that models use with the sign of the values. Smaller ones may be caps, such as 100%.
const SMALLEST_MARKER: f64 = 999.0;
/// Physical caps stay below this. An extreme beyond it that stays while the field changes is a marker.
const LARGEST_CAP: f64 = 1e9;
/// The chance at which a physical field may sum to a whole multiple of its extreme.
const CHANCE: f64 = 1e-3;
/// A row's largest value is taken as this many times its mean or its change, where a marker hides it.
const PEAK_OVER_MEAN: f64 = 4.0;
/// No physical field is likely to reach this in every run, even to within the rounding of an average.
const HUGE: f64 = 1e19;

/// A variable's largest value, if that stays in place.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Marker {
    pub value: f64,
    /// The magnitude of the other values, as far as the rows show it; 0 if they are all zero.
    pub rest: f64,
    /// Whether the reference alone shows it to be a marker.
    pub is_evident: bool,
    /// Whether it may be a bound that the other values come close to.
    pub may_be_cap: bool,
}

/// A row that holds the extreme, split into whole multiples of it and what is left.
struct Split {
    marked: f64,
    /// As a fraction of the extreme: anywhere from 0 to 0.5 in a physical field.
    left: f64,
    /// The row's other extreme; 0 if every cell is marked.
    opposite: f64,
    rest: f64,
}

impl Split {
    fn of(row: &Row, value: f64) -> Self {
        let multiples = row.mean / value * row.valid as f64;
        let marked = multiples.round();
        let left = Some((multiples - marked).abs()).filter(|left| *left > ROUNDING * marked);
        let left = left.unwrap_or(0.0);
        let opposite = [row.min, row.max].into_iter().find(|end| *end != value).unwrap_or(0.0);
        let mean = left * value.abs() / (row.valid as f64 - marked).max(1.0);
        Self { marked, left, opposite, rest: opposite.abs().max(PEAK_OVER_MEAN * mean) }
    }
}

impl Marker {
    pub fn evident(series: &Series) -> Option<Self> {
        Self::suspected(series).filter(|marker| marker.is_evident)
    }

    pub fn suspected(series: &Series) -> Option<Self> {
        let is_float = matches!(series.storage, Storage::Plain(scalar) if scalar.is_float());
        (is_float && series.cells() > 1).then(|| Self::among(&series.rows, series.levels()))?
    }

    fn among(all: &[Row], levels: usize) -> Option<Self> {
        let rows = || all.iter().filter(|row| row.valid > 0);
        let value =
            rows().flat_map(|row| [row.min, row.max]).max_by(|a, b| a.abs().total_cmp(&b.abs()))?;
        let (holding, others): (Vec<&Row>, Vec<_>) =
            rows().partition(|row| row.min == value || row.max == value);
        let changes = holding.iter().any(|row| row.sketch != holding[0].sketch);
        let splits: Vec<Split> = holding.iter().map(|row| Split::of(row, value)).collect();
        let rests = splits.iter().map(|split| split.rest);
        let rest = rests.chain(others.iter().map(|row| row.magnitude())).fold(0.0, f64::max);
        let recurs = holding.len() > 1 || splits[0].marked > 1.0;
        let is_alone = rest == 0.0 && holding.iter().all(|row| row.min == row.max);
        if !recurs || is_alone || LEAST_GAP * rest >= value.abs() {
            return None;
        }
        let is_opposed = value < 0.0 && splits.iter().any(|split| split.opposite > 0.0);
        let may_be_cap = value.abs() < SMALLEST_MARKER && !is_opposed;
        // Rows of one run resemble each other, so they count as two trials at most.
        let left = splits.iter().map(|split| split.left).fold(0.0, f64::max);
        let adds_up = (2.0 * left).powi(if changes { 2 } else { 1 }) < CHANCE;
        let stands_apart =
            is_opposed || !may_be_cap && (adds_up || changes && value.abs() > LARGEST_CAP);
        // Cells that take the marker or lose it would be all of the change.
        let change = if stands_apart { 0.0 } else { largest_change(all, levels, value) };
        let rest = rest.max(PEAK_OVER_MEAN * change);
        let outlasts_change = !may_be_cap && changes && change > 0.0;
        let is_evident = (stands_apart || outlasts_change) && value.abs() > DWARFS * rest;
        let stays = changes || is_evident || value.fract() == 0.0;
        stays.then_some(Self { value, rest, is_evident, may_be_cap })
    }

    /// What it may add to the error of the mean and the RMS.
    pub fn rounding_of_sums(self) -> f64 {
        SUM_EPSILONS * f64::EPSILON * self.value.abs()
    }

    /// How far a run has moved the other cells.
    pub fn movement(self, deviation: &Deviation) -> f64 {
        let by = &deviation.by;
        (by[Field] - self.rounding_of_sums()).max(by[Min]).max(by[Max])
    }

    /// Whether no floor can make up for it. Cells that are all zero are taken to be of size 1.
    fn drowns_the_rest(self) -> bool {
        let rest = if self.rest > 0.0 { self.rest } else { 1.0 };
        self.value.abs() >= SMALLEST_MARKER.max(DROWNS * rest)
    }

    /// With the size that the members show the other cells to have, if it dwarfs them. Noise that has
    /// grown makes them seem larger.
    fn measured(self, members: &[&[Deviation]], amplitude: f64) -> Option<Self> {
        let first = members.iter().filter_map(|member| member.iter().find(|step| step.bits_differ));
        let movement = first.map(|step| self.movement(step)).reduce(f64::max);
        let rest = self.rest.max(movement.or(self.is_evident.then_some(0.0))? / amplitude);
        (!self.may_be_cap && self.value.abs() > DWARFS * rest).then_some(Self { rest, ..self })
    }

    /// Whether the rounding of its sums is far above the `floor` of the other cells, as a fraction.
    fn blunts(self, floor: f64) -> bool {
        self.rest > 0.0 && self.rounding_of_sums() > DWARFS * floor * self.rest
    }
}

/// The RMS by which a level changes from one step to the next.
fn largest_change(rows: &[Row], levels: usize, extreme: f64) -> f64 {
    let scale = Scale { magnitude: extreme.abs() };
    let pairs = rows.iter().zip(&rows[levels..]);
    pairs.map(|(before, row)| row_deviation(before, row, &scale)[Field]).fold(0.0, f64::max)
}

/// Refuses a marker beside which the other cells cannot be judged, and names a lesser one.
/// `members` has each member's deviations by step.
pub fn vet(series: &Series, members: &[&[Deviation]], amplitude: f64) -> Result<Option<Weakness>> {
    let (variable, suspect) = (&series.variable, Marker::suspected(series));
    let evident = suspect.filter(|own| own.is_evident);
    let measured = suspect.and_then(|own| own.measured(members, amplitude));
    let stored = series.rows.iter().map(|row| row.resolution / row.magnitude());
    let floor = stored.fold(amplitude.max(ROUNDING), f64::max);
    let drowning =
        evident.filter(|own| own.drowns_the_rest()).or(measured.filter(|own| own.blunts(floor)));
    let value = drowning.map(|own| own.value).or_else(|| huge(series, members)).unwrap_or(0.0);
    ensure!(
        value == 0.0,
        "{variable} has the extreme value {value:e} many times. That is probably a marker for \
         missing cells, and it would hide errors. Declare it (missing = [{value:e}] or --missing \
         {value:e}), or exclude the variable"
    );
    // Beside zeros alone, as the depth of a flat sea floor is, it blunts no limit.
    Ok((evident.or(measured).filter(|marker| marker.rest > 0.0))
        .map(|Marker { value, .. }| Weakness::LikelyMarker { variable: variable.clone(), value }))
}

/// An extreme beyond [`HUGE`] that some member leaves in place, as averaged markers are.
fn huge(series: &Series, members: &[&[Deviation]]) -> Option<f64> {
    let rows = || series.rows.iter().filter(|row| row.valid > 0);
    [Min, Max].into_iter().find_map(|statistic| {
        let ends = rows().map(|row| if statistic == Min { row.min } else { row.max });
        let mut huge: Vec<_> = ends.filter(|value| value.abs() > HUGE).collect();
        let extreme = huge.iter().copied().max_by(|a, b| a.abs().total_cmp(&b.abs()))?;
        let step = f64::EPSILON * extreme.abs() / 4.0;
        let moves = members.iter().all(|member| member.iter().any(|at| at.by[statistic] >= step));
        // A marker recurs, to within float32's rounding of an average; a physical extreme varies.
        let count = huge.len();
        huge.sort_by(f64::total_cmp);
        huge.dedup_by(|a, b| (*a / *b - 1.0).abs() < 1e-5);
        // A large constant, such as the ocean's mass, has nothing small beside it to hide.
        let hides = rows().any(|row| row.min.abs().min(row.max.abs()) < 1e-6 * extreme.abs());
        (!moves && hides && huge.len() <= count.div_ceil(2)).then_some(extreme)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tolerance::made_up::{row, series};

    /// Two steps of 600 cells, of which every tenth holds `value`.
    fn suspected_among(value: f64, other: impl Fn(f64) -> f64) -> Option<Marker> {
        let cell = |step: usize, cell: usize| match cell % 10 {
            0 => value,
            _ => other(((cell * 37 + step * 11) % 101) as f64 / 101.0),
        };
        Marker::among(
            &[0, 1].map(|step| row(&Vec::from_iter((0..600).map(|at| cell(step, at))))),
            1,
        )
        .filter(|marker| marker.is_evident)
    }

    #[test]
    fn a_marker_is_told_from_a_cap_by_the_gap_below_it() {
        let land = suspected_among(1e10, |share| 270.0 + 20.0 * share).unwrap();
        assert!((280.0..1200.0).contains(&land.rest) && !land.drowns_the_rest());
        assert!(land.blunts(ROUNDING) && !land.blunts(1e-6));
        assert!(suspected_among(1e15, |share| 270.0 + 20.0 * share).unwrap().drowns_the_rest());
        assert!(suspected_among(1e15, |_| 0.0).unwrap().drowns_the_rest());
        assert!(!suspected_among(-1.0, |share| 1e-12 * share).unwrap().drowns_the_rest());
        assert_eq!(suspected_among(-999.0, |share| 270.0 + 20.0 * share), None);
        assert_eq!(suspected_among(24135.0, |share| 1.0 + 2e4 * share), None);
        assert!(suspected_among(1e10, |share| 3e6 * share).is_some());
        assert_eq!(suspected_among(100.0, |_| 0.0), None);
    }

    #[test]
    fn one_shower_is_no_marker_and_nor_is_a_constant() {
        assert_eq!(Marker::among(&[row(&[0.0; 3]), row(&[1.4e21; 3])], 1), None);
        assert_eq!(Marker::among(&[row(&[0.0, 0.0, 5e4]), row(&[0.0, 1e-3, 0.0])], 1), None);
    }

    #[test]
    fn a_huge_extreme_is_a_marker_if_it_recurs_beside_small_values() {
        let found = |steps: &[&[f64]]| huge(&series(steps), &[&[Deviation::default(); 2]]);
        assert_eq!(found(&[&[1.0, 9.9999993e19], &[1.0, 1.0000001e20]]), Some(1.0000001e20));
        assert_eq!(found(&[&[1.0, 2e20], &[1.0, 3e20]]), None);
        assert_eq!(found(&[&[1.4e21], &[1.4e21]]), None);
    }
}
