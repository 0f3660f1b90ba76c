//! What a second run of the reference shows: which things are volatile, and whether the model
//! repeats its answer.

use std::collections::HashSet;

use anyhow::{Result, ensure};

use super::labels::pair_renamed;
use crate::formats::run::inventory::{Basis, Class, Omission};
use crate::formats::text::LINES_OF_A_STEP;
use crate::stats::quantile;
use crate::stats::{MismatchKind, Role, Row, Series, Storage, Table, align};

/// Rounding in single precision stays below this share of a value, and no timer repeats so well.
pub(super) const ROUNDING: f64 = 1e-5;
/// A last printed digit is rounding too, in a number of at least four digits.
const COARSEST_DIGIT: f64 = 1e-3;
/// But only once two runs have agreed on this many values, since a timer can be one digit off.
const AGREEING_STEPS: usize = 3;
/// Of this many timers in one variable, one may come within rounding by chance.
const LEVELS_PER_CHANCE: usize = 10;
/// A scalar of a model whose fields have drifted apart may drift this many times as far.
const DRIFT: f64 = 10.0;
/// No clock or timer stays below this. A residual does.
const SHORTEST_TIME: f64 = 1e-7;
/// A timer whose values lie this many last digits apart does not repeat one by chance.
const MANY_DIGITS: f64 = 1000.0;
/// Two runs may well agree in this many digits of a timer.
pub(super) const STEADY_DIGITS: i32 = 3;
/// What happens less often than once in this many runs is not taken for chance.
const LONG_ODDS: f64 = 1000.0;

/// The error for a twin that does not give the reference's answer.
#[derive(Debug)]
pub struct ReferenceChanged(pub String);

impl std::fmt::Display for ReferenceChanged {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "the twin does not give the reference's answer: {}. Something that the model depends on \
             changed between the runs, so make them all again; if that is a clock, ignore it",
            self.0
        )
    }
}

impl std::error::Error for ReferenceChanged {}

/// How the twin differs from the reference.
#[derive(Default)]
pub struct Twin {
    /// The variables whose numbers differ and are not volatile.
    pub irreproducible: Vec<String>,
    /// By stream and name, the numbers in free text and attributes that differ by no more than rounding.
    pub(super) wavering: HashSet<(String, String)>,
    /// The scalars in which the twin is far off and yet repeats later values exactly, with the rows
    /// of those. If the noise moves such a value, an answer shares its variable with a timer.
    pub(super) mixed: Vec<(Series, Vec<usize>)>,
    /// The scalars that were found volatile, as the reference and the twin have them.
    pub timers: Vec<[Series; 2]>,
    /// The largest relative difference of those variables in their first two steps, before it has
    /// grown. It is at least their rounding.
    pub early_drift: f64,
}

impl Twin {
    /// Takes out of `reference` all that is volatile.
    pub fn compare(reference: &mut Table, twin: &Table) -> Result<Self> {
        ensure!(
            reference.ensure_text_like(twin).is_ok(),
            ReferenceChanged("an older probe read the logs of one".into())
        );
        reference.omit_stamps();
        let mut alignment = align(reference, twin)?;
        pair_renamed(reference, twin, &mut alignment);
        let drift = typical_drift(drifts(reference, &alignment.partners));
        let unlike = alignment.unlike_series();
        let mut found = Self::default();
        let mut is_volatile = Vec::new();
        for (ours, theirs) in reference.series.iter().zip(&alignment.partners) {
            let mismatch = unlike.get(&(&*ours.stream, &*ours.variable));
            if let Some(mismatch) = mismatch.filter(|_| !ours.role.may_be_volatile()) {
                let cause = format!("{} in {} {}", ours.variable, ours.stream, mismatch.detail);
                return Err(ReferenceChanged(cause).into());
            }
            is_volatile.push(match theirs {
                _ if mismatch.is_some() => true,
                Some(theirs) if ours.has_other_bits(theirs) => {
                    found.is_volatile(ours, theirs, drift)
                }
                _ => false,
            });
        }
        let files = alignment.mismatches.iter().filter(|found| found.kind == MismatchKind::File);
        let files: HashSet<_> = files.map(|found| &found.stream).collect();
        for file in &mut reference.inventory.files {
            // A link to another folder may hide any output, so the members are left to refuse it.
            if matches!(file.class, Class::Digest(_)) && files.contains(&file.name) {
                file.class = Class::LeftOut(Omission::DiffersInTwin);
            }
        }
        reference.omit(|at, _| is_volatile[at].then_some(Omission::DiffersInTwin));
        found.wavering.extend(super::stated::compare_twin(reference, twin, drift)?);
        reference.inventory.basis = Basis::TwoRuns;
        Ok(found)
    }

    /// The two differ in their bits.
    fn is_volatile(&mut self, ours: &Series, theirs: &Series, drift: f64) -> bool {
        let is_scalar = matches!(ours.role, Role::Printed | Role::Field) && !is_gridded(ours);
        if ours.role.is_digest() {
            return true;
        }
        // In free text anything may change from run to run.
        let may_change =
            ours.role == Role::Printed || could_be_times(ours) && !starts_as_answer(ours, theirs);
        let is_volatile = is_scalar && may_change && is_beyond_rounding(ours, theirs, drift);
        if is_scalar {
            // Only a model that is not reproducible has answers that agree at first and then part.
            let from = if is_volatile && drift == 0.0 { 0 } else { first_far(ours, theirs) };
            let repeated = repeated_from(from, ours, theirs);
            self.mixed.extend((!repeated.is_empty()).then(|| (ours.clone(), repeated)));
        }
        if is_volatile {
            if ours.role == Role::Field || differs_in_many_digits(ours, theirs) {
                self.timers.push([ours.clone(), theirs.clone()]);
            }
            return true;
        }
        // Among the many timers of a log, some come this close by chance. The members tell which.
        if ours.role == Role::Printed {
            self.wavering.insert((ours.stream.clone(), ours.variable.clone()));
            return false;
        }
        self.irreproducible.push(ours.variable.clone());
        for (step, their_step) in ours.step_pairs(theirs).take(2) {
            let rows = ours.at(step).iter().zip(theirs.at(their_step));
            let furthest = rows.map(|(a, b)| distance(a, b).max(a.resolution)).fold(0.0, f64::max);
            let relative = furthest / ours.magnitude(step);
            self.early_drift =
                self.early_drift.max(if relative.is_finite() { relative } else { 0.0 });
        }
        false
    }
}

/// Whether it is a field of many cells. A long column of text is not, though its steps have many.
pub(super) fn is_gridded(series: &Series) -> bool {
    series.role == Role::Field
        && series.cells() > 1
        && series.dimensions.iter().all(|extent| extent.name != LINES_OF_A_STEP)
}

/// The first row of the first step that is far off.
fn first_far(ours: &Series, theirs: &Series) -> usize {
    let mut rows = ours.rows.iter().zip(&theirs.rows);
    let far = rows.position(|(a, b)| distance(a, b) > COARSEST_DIGIT * a.magnitude());
    far.map_or(usize::MAX, |at| at - at % ours.levels())
}

/// The rows of many digits that are the same in both.
fn repeated_from(first: usize, ours: &Series, theirs: &Series) -> Vec<usize> {
    let rows = ours.rows.iter().zip(&theirs.rows).enumerate().skip(first);
    let is_repeated = |a: &Row, b| distance(a, b) == 0.0 && a.resolution < ROUNDING * a.magnitude();
    rows.filter(|(_, (a, b))| is_repeated(a, b)).map(|(at, _)| at).collect()
}

/// Whether two columns of text agree at first as no timers would. Text hides how a difference grows.
fn starts_as_answer(ours: &Series, theirs: &Series) -> bool {
    let rows = ours.rows.iter().zip(&theirs.rows);
    let agreeing = rows.take_while(|(a, b)| distance(a, b) == 0.0).count();
    ours.storage == Storage::Text && is_beyond_chance(&ours.rows[..agreeing])
}

/// Whether a timer would hardly have these values twice. It may well repeat its first digits, so
/// each value halves the chance, and each digit after the third takes it to a tenth.
pub(super) fn is_beyond_chance(rows: &[Row]) -> bool {
    let mut seen = HashSet::new();
    let values = rows.iter().filter(|row| row.valid > 0).map(|row| row.max);
    let mut odds = 1.0;
    values.filter(|value| *value != 0.0 && seen.insert(value.to_bits())).any(|value| {
        odds *= 10f64.powi(digits(value) - STEADY_DIGITS).max(2.0);
        odds >= LONG_ODDS
    })
}

/// How many digits a value has, less those that float32 would add. It counts no further than 8.
pub(super) fn digits(value: f64) -> i32 {
    let is_enough = |decimals: &usize| {
        let rounded: f64 = format!("{value:.decimals$e}").parse().unwrap_or(value);
        (rounded - value).abs() <= f64::from(f32::EPSILON) * value.abs()
    };
    (0..7).find(is_enough).unwrap_or(7) as i32 + 1
}

/// At the first step that differs. A log has so many timers that a coarser one would repeat by chance.
fn differs_in_many_digits(ours: &Series, theirs: &Series) -> bool {
    let mut rows = ours.rows.iter().zip(&theirs.rows);
    rows.find(|(a, b)| distance(a, b) > 0.0)
        .is_some_and(|(a, b)| distance(a, b) > MANY_DIGITS * a.resolution)
}

/// Clocks, timers and amounts of memory are never negative, and never tiny.
pub(super) fn could_be_times(series: &Series) -> bool {
    let rows = || series.rows.iter().filter(|row| row.valid > 0);
    let is_tiny = |row: &Row| row.max > 0.0 && row.max < SHORTEST_TIME;
    rows().all(|row| row.min >= 0.0) && !rows().any(is_tiny)
}

/// Whether each level is far off at the first step where it differs at all. An answer begins to
/// differ in its last digits, and a timer in its first. A level that is zero throughout does not count.
pub(super) fn is_beyond_rounding(ours: &Series, theirs: &Series, drift: f64) -> bool {
    let share = if ours.is_integer() { 0.0 } else { ROUNDING.max(DRIFT * drift) };
    let (mut far, mut near) = (0, 0);
    for level in 0..ours.levels() {
        let rows = ours.step_pairs(theirs).map(|(a, b)| [ours.at(a)[level], theirs.at(b)[level]]);
        let mut rows = rows.filter(|[a, b]| a.magnitude().max(b.magnitude()) > 0.0).peekable();
        let agreeing = std::iter::from_fn(|| rows.next_if(|[a, b]| distance(a, b) == 0.0)).count();
        let Some([a, b]) = rows.next() else {
            if agreeing > 0 {
                return false;
            }
            continue;
        };
        let size = a.magnitude().max(b.magnitude());
        let digit = if agreeing < AGREEING_STEPS { 0.0 } else { 1.5 * a.resolution };
        match distance(&a, &b) > digit.min(COARSEST_DIGIT * size).max(share * size) {
            true => far += 1,
            false => near += 1,
        }
    }
    far > 0 && near * LEVELS_PER_CHANCE <= far + near
}

/// The root-mean-square difference of two rows, or that of their extremes if it is larger.
pub(super) fn distance(a: &Row, b: &Row) -> f64 {
    if a.valid == 0 || b.valid == 0 {
        return 0.0;
    }
    let sketches = a.sketch.iter().zip(b.sketch).fold(0.0, |sum: f64, (a, b)| sum.hypot(a - b));
    let extremes = (a.min - b.min).abs().max((a.max - b.max).abs());
    if a.valid == 1 { extremes } else { extremes.max(sketches / (a.valid as f64).sqrt()) }
}

/// How far each gridded field of another run ends from the reference's, as a share of its magnitude.
pub(super) fn drifts(reference: &Table, partners: &[Option<&Series>]) -> Vec<f64> {
    let gridded = reference.series.iter().zip(partners);
    let gridded = gridded.filter(|(ours, _)| is_gridded(ours));
    let drifts = gridded.filter_map(|(ours, theirs)| {
        let (step, their_step) = ours.step_pairs((*theirs)?).last()?;
        let rows = ours.at(step).iter().zip((*theirs)?.at(their_step));
        Some(rows.map(|(a, b)| distance(a, b)).fold(0.0, f64::max) / ours.magnitude(step))
    });
    drifts.filter(|drift| drift.is_finite()).collect()
}

/// The median of [`drifts`], since a field of timers must not count.
pub(super) fn typical_drift(drifts: Vec<f64>) -> f64 {
    if drifts.is_empty() { 0.0 } else { quantile(drifts, 0.5) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn beyond(ours: &[f64], theirs: &[f64], drift: f64) -> bool {
        is_beyond_rounding(&Series::of_scalars(ours), &Series::of_scalars(theirs), drift)
    }

    #[test]
    fn the_first_difference_tells_a_timer_from_an_answer() {
        assert!(beyond(&[0.0, 1.21, 2.4], &[0.0, 1.23, 2.4], 0.0));
        assert!(!beyond(&[5.0, 6.0, 7.0], &[5.0, 6.000_001, 9.0], 0.0));
        assert!(!beyond(&[5.0], &[5.0], 0.0));
    }

    #[test]
    fn a_last_digit_is_rounding_only_after_the_runs_have_agreed() {
        let beyond = |ours: &[f64], theirs: &[f64]| {
            let mut ours = Series::of_scalars(ours);
            ours.rows.iter_mut().for_each(|row| row.resolution = 1e-3);
            is_beyond_rounding(&ours, &Series::of_scalars(theirs), 0.0)
        };
        assert!(beyond(&[0.0, 0.0, 0.0, 1.234], &[0.0, 0.0, 0.0, 1.235]));
        assert!(!beyond(&[1.0, 1.1, 1.2, 1.234], &[1.0, 1.1, 1.2, 1.235]));
    }

    #[test]
    fn a_scalar_may_drift_with_the_fields() {
        assert!(beyond(&[100.0], &[101.0], 1e-4) && !beyond(&[100.0], &[101.0], 1e-2));
    }

    #[test]
    fn many_digits_or_many_values_do_not_repeat_by_chance() {
        let beyond = |values: &[f64]| is_beyond_chance(&Series::of_scalars(values).rows);
        assert!(!beyond(&[0.0, 0.01, 0.02, f64::from(0.124f32)]) && !beyond(&[1.2345; 20]));
        assert!(beyond(&[1.23456]) && beyond(&[1.2345, 1.2346]));
        assert!(beyond(&[1., 2., 3., 4., 5., 6., 7., 8., 9., 10.]));
    }

    #[test]
    fn a_residual_is_no_timer() {
        let could = |values: &[f64]| could_be_times(&Series::of_scalars(values));
        assert!(could(&[0.0, 0.02]) && !could(&[3e-12, 1.0]) && !could(&[2.0, -1.0]));
    }
}
