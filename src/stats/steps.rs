//! Which step of one series stands for which of another: the one at the same time.
//!
//! A pairing never decides that a step may go unjudged. Unless each of the reference's steps has a
//! partner at its own time, with no other steps between them, there is a mismatch.

use std::cmp::Ordering;

use super::{MismatchKind, ROUNDING, Role, Series, Timing, show_time};
use crate::experiment::Precision;
use crate::formats::Scalar;
use crate::formats::run::{Conversion, measures_time, split_calendar};

/// A float32 clock that adds up a thousand time steps is off by about this share of its running time.
const CLOCK_DRIFT: f64 = 1e-5;

/// Whether a value has a float32's digits. Whole numbers and quarters, as dates are, have them by chance.
pub fn has_single_digits(value: f64) -> bool {
    f64::from(value as f32) == value && (4.0 * value).fract() != 0.0
}

/// How far a float32 clock that shows `theirs` may be from `ours`, which is one of the reference's `times`.
pub(super) fn clock_error(ours: f64, theirs: f64, mut times: impl Iterator<Item = f64>) -> f64 {
    let first = times.next().unwrap_or(ours);
    // The clock may have started one output interval before the first step.
    let running = (ours - first).abs() + times.next().map_or(0.0, |second| (second - first).abs());
    let error = Scalar::F32.epsilon() * ours.abs() + CLOCK_DRIFT * running.min(ours.abs());
    if has_single_digits(theirs) { error } else { 0.0 }
}

impl Series {
    /// Whether this is a static field whose one step stands for each of the other's.
    fn repeats_for(&self, other: &Self) -> bool {
        self.timing == Timing::Static && self.steps.len() == 1 && other.steps.len() > 1
    }

    /// The steps to compare, as (this one's, the other's), in order. There is at least one pair.
    /// Steps that lack a partner are left out; [`align`](super::align()) names them.
    pub fn step_pairs(&self, other: &Self) -> impl Iterator<Item = (usize, usize)> + use<> {
        StepPairing::of(self, other).pairs.into_iter()
    }

    /// Whether this is the variable that its own steps' times were read from.
    pub(super) fn is_clock(&self) -> bool {
        matches!(&self.timing, Timing::Timed { units, .. } if self.role == Role::Label
            && self.dimensions.is_empty()
            && split_calendar(units).0 == self.units
            && measures_time(&self.units))
    }
}

pub struct StepPairing<'a> {
    ours: &'a Series,
    theirs: &'a Series,
    /// None unless both have times that can be compared.
    clocks: Option<Clocks>,
    pairs: Vec<(usize, usize)>,
}

impl<'a> StepPairing<'a> {
    pub fn of(ours: &'a Series, theirs: &'a Series) -> Self {
        let (wanted, found) = (ours.steps.len(), theirs.steps.len());
        let clocks = Clocks::of(ours, theirs);
        let pairs = match &clocks {
            Some(clocks) => merge([wanted, found], |our, their| {
                clocks.order(ours.steps[our].time, theirs.steps[their].time)
            }),
            None if ours.repeats_for(theirs) => (0..found).map(|step| (0, step)).collect(),
            None if theirs.repeats_for(ours) => (0..wanted).map(|step| (step, 0)).collect(),
            None => (0..wanted).zip(0..found).collect(),
        };
        Self { ours, theirs, clocks, pairs }
    }

    /// The first of their steps that follows all of ours.
    pub fn further(&self) -> Option<usize> {
        Some(self.pairs.last()?.1 + 1).filter(|&step| step < self.theirs.steps.len())
    }

    /// The steps that they lack, and those that they have at other times.
    pub fn mismatches(&self, precision: Precision) -> impl Iterator<Item = (MismatchKind, String)> {
        let lacking = self.lacking().map(|detail| (MismatchKind::Steps, detail));
        lacking
            .into_iter()
            .chain(self.other_times(precision).map(|detail| (MismatchKind::Times, detail)))
    }

    fn lacking(&self) -> Option<String> {
        let (wanted, found) = (self.ours.steps.len(), self.pairs.len());
        let more = wanted.checked_sub(found + 1)?;
        let count = format!("has {found} of {wanted} steps");
        let Some(step) = self.pairs.iter().zip(0..).position(|(pair, step)| pair.0 != step) else {
            return Some(count);
        };
        let more = if more == 0 { String::new() } else { format!(" and {more} more") };
        Some(format!("{count}: it lacks step {step} ({}){more}", show(self.ours.steps[step].time)))
    }

    fn other_times(&self, precision: Precision) -> Option<String> {
        let Timing::Timed { units, .. } = &self.ours.timing else { return None };
        let Timing::Timed { units: their_units, .. } = &self.theirs.timing else {
            return Some("has no times".into());
        };
        let other_units = || format!("has times in '{their_units}' instead of '{units}'");
        let Some(clocks) = &self.clocks else { return Some(other_units()) };
        let shown = |step: usize| show(clocks.converted(self.theirs.steps[step].time));
        let detail = self.pairs.iter().enumerate().find_map(|(number, &(our, their))| {
            let time = self.ours.steps[our].time;
            if their != number {
                return Some(format!("has a further step, at {}", shown(number)));
            }
            let their_time = self.theirs.steps[their].time;
            let differs = clocks.order(time, their_time) != Some(Ordering::Equal)
                && !(precision == Precision::Single
                    && clocks.has_drifted(self.ours, our, their_time));
            differs.then(|| format!("has {} instead of {} at step {our}", shown(their), show(time)))
        })?;
        Some(match clocks.conversion == Conversion::NONE {
            true => detail,
            false => format!("{}, and so {detail}", other_units()),
        })
    }
}

fn show(time: Option<f64>) -> String {
    time.map_or("no time".into(), |time| format!("time {}", show_time(time)))
}

/// How to set their times against ours.
struct Clocks {
    conversion: Conversion,
    /// Relative to the time.
    rounding: f64,
    /// In float32, the rounding of a large time can be more than the distance between steps.
    half_gap: f64,
    runs_backwards: bool,
}

impl Clocks {
    fn of(ours: &Series, theirs: &Series) -> Option<Self> {
        let Timing::Timed { units, scalar } = &ours.timing else { return None };
        let Timing::Timed { units: their_units, scalar: their_scalar } = &theirs.timing else {
            return None;
        };
        let gaps = || ours.steps.windows(2).filter_map(|pair| Some(pair[1].time? - pair[0].time?));
        let least = gaps().map(f64::abs).filter(|gap| *gap > 0.0).fold(f64::INFINITY, f64::min);
        Some(Self {
            conversion: Conversion::between(their_units, units).filter(|found| found.is_certain)?,
            rounding: scalar.epsilon().max(their_scalar.epsilon()).max(ROUNDING),
            half_gap: least / 2.0,
            runs_backwards: gaps().next().is_some_and(|gap| gap < 0.0),
        })
    }

    fn converted(&self, theirs: Option<f64>) -> Option<f64> {
        theirs.map(|time| self.conversion.apply(time))
    }

    /// Whether their time is that of our `step`, as a float32 clock would show it.
    fn has_drifted(&self, ours: &Series, step: usize, theirs: Option<f64>) -> bool {
        ours.steps[step].time.zip(theirs).is_some_and(|(time, theirs)| {
            let error = clock_error(time, theirs, ours.times().flatten());
            (time - self.conversion.apply(theirs)).abs() <= error.min(self.half_gap)
        })
    }

    /// Whether our step comes before theirs. None if only one has a time.
    fn order(&self, ours: Option<f64>, theirs: Option<f64>) -> Option<Ordering> {
        let (Some(a), Some(b)) = (ours, self.converted(theirs)) else {
            return (ours == theirs).then_some(Ordering::Equal);
        };
        // A time that counts from a distant origin was rounded at that size.
        let distant = 4.0 * f64::EPSILON * self.conversion.apply(0.0).abs();
        if (a - b).abs() <= (self.rounding * a.abs().max(b.abs()) + distant).min(self.half_gap) {
            return Some(Ordering::Equal);
        }
        if self.runs_backwards { b.partial_cmp(&a) } else { a.partial_cmp(&b) }
    }
}

/// Pairs the equal items of two sorted lists. Between those, items pair by position while both
/// lists have some, so that a step with a wrong time is still compared.
fn merge(
    lens: [usize; 2],
    order: impl Fn(usize, usize) -> Option<Ordering>,
) -> Vec<(usize, usize)> {
    let mut pairs = Vec::with_capacity(lens[0].min(lens[1]));
    let (mut next, mut unpaired) = ((0, 0), (0, 0));
    while next.0 < lens[0] && next.1 < lens[1] {
        match order(next.0, next.1) {
            Some(Ordering::Less) => next.0 += 1,
            Some(Ordering::Greater) => next.1 += 1,
            None => next = (next.0 + 1, next.1 + 1),
            Some(Ordering::Equal) => {
                pairs.extend((unpaired.0..next.0).zip(unpaired.1..next.1).chain([next]));
                next = (next.0 + 1, next.1 + 1);
                unpaired = next;
            }
        }
    }
    pairs.extend((unpaired.0..lens[0]).zip(unpaired.1..lens[1]));
    pairs
}

#[cfg(test)]
mod tests {
    use super::merge;

    #[test]
    fn equal_items_pair_first_and_the_rest_by_position() {
        let pairs = |a: &[i32], b: &[i32]| merge([a.len(), b.len()], |i, j| Some(a[i].cmp(&b[j])));
        assert_eq!(pairs(&[0, 6, 12], &[6, 12, 18]), [(1, 0), (2, 1)]);
        assert_eq!(pairs(&[0, 6, 12], &[0, 7, 12]), [(0, 0), (1, 1), (2, 2)]);
        assert_eq!(pairs(&[0, 6], &[0, 3, 6]), [(0, 0), (1, 2)]);
        assert_eq!(pairs(&[0, 6], &[9]), [(0, 0)]);
    }
}
