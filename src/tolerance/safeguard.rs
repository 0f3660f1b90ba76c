//! Two tests for what a variable's limits are too wide to see.
//!
//! Limits hold for all levels at once, and grow as members drift apart. So a scalar can double
//! beside a far larger one, and a drifted field can become all zero. Each test is made only where
//! every member passed it by a wide margin.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Statistic::Field;
use super::floors::{range, root_mean_square};
use super::{Deviation, Scale};
use crate::stats::{ROUNDING, Row, Series};

/// A level has lost its pattern once its range is under this share of the reference's.
const LOST: f64 = 0.01;
/// How much further from failing than a candidate every member has to be.
const MARGIN: f64 = 10.0;
/// A range of fewer storage steps than this is no pattern, since rounding could flatten it.
const FEWEST_STEPS: f64 = 1e3;
/// Nor is one that rests on fewer cells, since a sound run may lack a shower.
const FEWEST_CELLS: f64 = 9.0;
/// Until members are off by this share of a level's range, the limits guard it at any usual factor.
const DRIFTED: f64 = 1e-3;
/// A scalar that members move by more than this share of itself is rounding, or sits on a threshold.
const UNSTEADY: f64 = 0.01;

/// The tests that hold for one variable.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Safeguard {
    pub stream: String,
    pub variable: String,
    /// Where the field may not become flat.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pattern: Option<Pattern>,
    /// The levels that hold a single value, too small to count in `level`, each with its spread as
    /// a fraction of that value.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub small_levels: BTreeMap<usize, f64>,
}

/// Where every member kept the reference's pattern.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pattern {
    EveryLevel,
    SomeLevel,
}

/// How a run failed a [`Safeguard`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Breach {
    Flat { step: usize, level: usize },
    SmallValue { step: usize, level: usize, expected: f64, found: f64 },
}

/// What the safeguards need to know of some members, in one variable.
#[derive(Clone, Debug, Default)]
pub(super) struct Observed {
    drifted: bool,
    flat_level: bool,
    flat_step: bool,
    /// By level, the largest relative deviation of a small value.
    small_levels: BTreeMap<usize, f64>,
}

impl Observed {
    pub fn of(ours: &Series, scales: &[Scale], theirs: &Series, found: &[Deviation]) -> Self {
        let mut observed = Self::default();
        for (step, their_step) in ours.step_pairs(theirs) {
            let (rows, others, scale) = (ours.at(step), theirs.at(their_step), &scales[step]);
            let flat = |within| first_flat(rows, others, scale, MARGIN * LOST, within).is_some();
            observed.flat_level |= flat(Pattern::EveryLevel);
            observed.flat_step |= flat(Pattern::SomeLevel);
            observed.drifted |= rows.iter().any(|row| {
                found[step].by[Field] > DRIFTED * (row.max - row.min) && has_pattern(row, scale)
            });
            for (level, row, other) in small_values(ours, step, others, scale) {
                let largest = observed.small_levels.entry(level).or_default();
                *largest = largest.max(((other.mean - row.mean) / row.mean).abs());
            }
        }
        observed
    }

    pub fn add(&mut self, other: Self) {
        self.drifted |= other.drifted;
        self.flat_level |= other.flat_level;
        self.flat_step |= other.flat_step;
        for (level, deviation) in other.small_levels {
            let largest = self.small_levels.entry(level).or_default();
            *largest = largest.max(deviation);
        }
    }

    /// `None` if the variable needs neither test, or its members allow neither.
    pub fn safeguard(self, series: &Series, scales: &[Scale], amplitude: f64) -> Option<Safeguard> {
        // A sound build may make a residual exactly zero.
        let is_residual = scales.iter().all(|scale| scale.magnitude < ROUNDING);
        let pattern = match () {
            () if !self.drifted || self.flat_step || is_residual => None,
            () if self.flat_level => Some(Pattern::SomeLevel),
            () => Some(Pattern::EveryLevel),
        };
        // A value that is small only at times, and that no noise reaches, is a start from rest.
        let is_always_small = |level: usize| {
            let mut steps = scales.iter().enumerate();
            steps.all(|(step, scale)| is_dwarfed(&series.at(step)[level], scale))
        };
        let small_levels: BTreeMap<_, _> = (self.small_levels.into_iter())
            .filter(|&(level, moved)| moved < UNSTEADY && (moved > 0.0 || is_always_small(level)))
            .map(|(level, moved)| (level, (MARGIN * moved).max(amplitude).max(ROUNDING)))
            .collect();
        (pattern.is_some() || !small_levels.is_empty()).then(|| Safeguard {
            stream: series.stream.clone(),
            variable: series.variable.clone(),
            pattern,
            small_levels,
        })
    }
}

impl Safeguard {
    /// The first, if any. `limit` makes a limit from a step, a small value's magnitude and its spread.
    pub fn breach(
        &self,
        ours: &Series,
        scales: &[Scale],
        theirs: &Series,
        limit: impl Fn(usize, f64, f64) -> f64,
    ) -> Option<Breach> {
        ours.step_pairs(theirs).find_map(|(step, their_step)| {
            let (others, scale) = (theirs.at(their_step), &scales[step]);
            let flat = self
                .pattern
                .and_then(|pattern| first_flat(ours.at(step), others, scale, LOST, pattern));
            flat.map(|level| Breach::Flat { step, level }).or_else(|| {
                small_values(ours, step, others, scale).find_map(|(level, row, other)| {
                    let (expected, found) = (row.mean, other.mean);
                    let spread = self.small_levels.get(&level)? * expected.abs();
                    ((found - expected).abs()
                        > limit(step, expected.abs(), spread.max(row.resolution)))
                    .then_some(Breach::SmallValue { step, level, expected, found })
                })
            })
        })
    }
}

/// Whether the `level` statistic measures the row by something larger than itself.
fn is_dwarfed(row: &Row, scale: &Scale) -> bool {
    row.magnitude() < scale.of_level(row)
}

/// The dwarfed values of a variable without cells, with their levels and the other run's values.
/// In a gridded field, such a level is rather the rounding of its neighbours.
fn small_values<'a>(
    series: &'a Series,
    step: usize,
    others: &'a [Row],
    scale: &'a Scale,
) -> impl Iterator<Item = (usize, &'a Row, &'a Row)> {
    let rows = if series.cells() == 1 { series.at(step) } else { &[] };
    let pairs = rows.iter().zip(others).enumerate();
    pairs.map(|(level, (row, other))| (level, row, other)).filter(|(_, row, other)| {
        row.magnitude() >= f32::MIN_POSITIVE.into() && other.valid > 0 && is_dwarfed(row, scale)
    })
}

fn has_pattern(row: &Row, scale: &Scale) -> bool {
    row.max - row.min > FEWEST_STEPS * row.resolution
        && !is_dwarfed(row, scale)
        && row.valid as f64 * (root_mean_square(row) / row.magnitude()).powi(2) >= FEWEST_CELLS
}

/// The first level whose range has shrunk to under `share`, if that breaks `pattern`.
fn first_flat(
    ours: &[Row],
    theirs: &[Row],
    scale: &Scale,
    share: f64,
    pattern: Pattern,
) -> Option<usize> {
    let is_flat =
        |&level: &usize| range(&theirs[level..=level]) < share * range(&ours[level..=level]);
    let is_patterned = |&level: &usize| has_pattern(&ours[level], scale);
    let first = (0..ours.len()).filter(is_flat).find(is_patterned)?;
    let all = || (0..ours.len()).filter(is_patterned).all(|level| is_flat(&level));
    (pattern == Pattern::EveryLevel || all()).then_some(first)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tolerance::deviations;
    use crate::tolerance::made_up::{scalars, series};

    fn breach(reference: &Series, member: &Series, candidate: &Series) -> Option<Breach> {
        let scales = Scale::of(reference);
        let found = deviations(reference, &scales, member);
        let found: Vec<_> = found.iter().map(|found| found.deviation).collect();
        let observed = Observed::of(reference, &scales, member, &found);
        let safeguard = observed.safeguard(reference, &scales, 1e-14)?;
        safeguard.breach(reference, &scales, candidate, |_, _, spread| 5.0 * spread)
    }

    #[test]
    fn a_pattern_has_to_stay_if_it_is_dense_and_members_keep_it() {
        let wave =
            |size: f64| series(&[&Vec::from_iter((0..40).map(|at| size * f64::from(at).sin()))]);
        let flat = Some(Breach::Flat { step: 0, level: 0 });
        assert_eq!(breach(&wave(1.0), &wave(0.5), &wave(0.009)), flat);
        assert_eq!(breach(&wave(1.0), &wave(0.5), &wave(0.011)), None);
        assert_eq!(breach(&wave(1.0), &wave(0.09), &wave(0.0)), None);
        assert_eq!(breach(&wave(1e-17), &wave(2e-17), &wave(0.0)), None);
        let shower = |size: f64| series(&[&[0.0, size, 0.0]]);
        assert_eq!(breach(&shower(1.0), &shower(0.5), &shower(0.0)), None);
    }

    #[test]
    fn a_small_value_is_judged_by_itself_unless_it_is_rounding() {
        let with_marker = |value: f64| scalars(&[&[1e30, value]]);
        assert!(breach(&with_marker(2.0), &with_marker(2.00001), &with_marker(2.001)).is_some());
        assert!(breach(&with_marker(2.0), &with_marker(2.00001), &with_marker(2.0004)).is_none());
        assert!(breach(&with_marker(2.0), &with_marker(2.0), &with_marker(2.0004)).is_some());
        assert!(breach(&with_marker(2.0), &with_marker(2.1), &with_marker(9.0)).is_none());
        let from_rest = |value: f64| scalars(&[&[value], &[1.0]]);
        assert!(breach(&from_rest(1e-17), &from_rest(1e-17), &from_rest(3e-17)).is_none());
    }
}
