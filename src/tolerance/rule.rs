//! From the members' largest deviations to the spread. docs/rule.md gives the reasons.

use rayon::prelude::*;

use super::Statistic::{Cells, Field, Level, Max, Mean, Min};
use super::floors::{self, Floors};
use super::{ByStep, Deviation, Measures, Scale, onset, sensitivity};
use crate::experiment::acceptance::DEFAULT_FACTOR;
use crate::stats::{Role, Series, Table};

/// A row of text that may be a thing of its own gets at most this many times its members' deviation.
/// One number has no cells to average over, so a few members can all be close in it by chance.
const ROW_MARGIN: f64 = 4.0;
/// The RMS of noise that has not grown is estimated as up to this many amplitudes.
const FRESH: f64 = 2.0;
/// A first time under this many output intervals is the first output of a run that began at 0.
const ONE_INTERVAL: f64 = 1.5;
/// A number under this share of its next value may be the rounding of a start from rest.
const RESIDUE: f64 = 1e-6;

/// The rule, made ready for one reference, so that many sets of members can be tried quickly.
pub struct Rule {
    series: Vec<Prepared>,
}

/// All that the rule needs to know of a set of members.
#[derive(Clone)]
pub struct Envelope(ByStep<Bounds>);

#[derive(Clone, Copy)]
struct Bounds {
    largest: Deviation,
    least_field: f64,
}

impl Envelope {
    /// With more members.
    pub fn with<'a>(&self, members: impl IntoIterator<Item = &'a ByStep<Deviation>>) -> Self {
        let mut envelope = self.clone();
        for member in members {
            for (bounds, deviation) in envelope.0.iter_mut().flatten().zip(member.iter().flatten())
            {
                *bounds = Bounds {
                    largest: bounds.largest.max(*deviation),
                    least_field: bounds.least_field.min(deviation.by[Field]),
                };
            }
        }
        envelope
    }
}

/// What the rule needs to know of one series of the reference.
struct Prepared {
    stream: String,
    amplitude: f64,
    floors: Floors,
    /// Where the steps may be different things, the floor of each by itself.
    own_floors: Option<Vec<Measures>>,
    /// The time from the step before.
    intervals: Vec<f64>,
    first_time: Option<f64>,
    /// The `field` spread at which the second step is blind.
    saturation: f64,
    /// Of each step, if the variable is a single number.
    sizes: Vec<f64>,
    is_integer: bool,
    is_label: bool,
}

impl Rule {
    pub fn new(reference: &Table, amplitude: f64) -> Self {
        let series = reference.series.par_iter().map(|series| Prepared {
            own_floors: reference
                .may_list_things(series)
                .then(|| floors::of_steps_alone(series, amplitude)),
            ..Prepared::new(series, amplitude)
        });
        Self { series: series.collect() }
    }

    /// The envelope of some members, which may be none.
    pub fn envelope<'a>(
        &self,
        members: impl IntoIterator<Item = &'a ByStep<Deviation>>,
    ) -> Envelope {
        let nobody = Bounds { largest: Deviation::default(), least_field: f64::INFINITY };
        Envelope(self.series.iter().map(|series| vec![nobody; series.intervals.len()]).collect())
            .with(members)
    }

    pub fn spread(&self, envelope: &Envelope) -> ByStep<Measures> {
        let all = Vec::from_iter(self.series.iter().zip(&envelope.0));
        let streams = all.chunk_by(|a, b| a.0.stream == b.0.stream).flat_map(|stream| {
            let is_fresh = stream.iter().all(|(series, envelope)| series.starts_fresh(envelope));
            stream.iter().map(move |(series, envelope)| series.spread(envelope, is_fresh))
        });
        streams.collect()
    }

    /// The least factor at which a member passes.
    pub fn factor_needed(&self, member: &ByStep<Deviation>, spread: &ByStep<Measures>) -> f64 {
        let judged = self
            .series
            .iter()
            .zip(member.iter().zip(spread))
            .filter(|(series, _)| !series.is_label);
        let needed = |(deviation, spread): (&Deviation, &Measures)| match deviation.bits_differ
            && is_exact(spread)
        {
            true => f64::MAX,
            false => deviation.by.worst(spread).1,
        };
        judged
            .flat_map(|(_, (member, spread))| member.iter().zip(spread))
            .map(needed)
            .fold(0.0, f64::max)
    }
}

/// Whether the spread is that of integers which no member has moved yet. They are compared by digest.
pub fn is_exact(spread: &Measures) -> bool {
    spread[Field] == 0.0
}

/// All 1, unless the steps have times that ascend.
fn intervals(series: &Series) -> Vec<f64> {
    let known = series
        .steps
        .windows(2)
        .map(|pair| Some(pair[1].time? - pair[0].time?).filter(|interval| *interval > 0.0));
    let known = [Some(0.0)].into_iter().chain(known).collect::<Option<_>>();
    known.unwrap_or_else(|| vec![1.0; series.steps.len()])
}

impl Prepared {
    fn new(series: &Series, amplitude: f64) -> Self {
        let scales = Scale::of(series);
        let is_one_number = series.levels() * series.cells() == 1;
        let blind = scales.get(1).map(|scale| sensitivity::blind_limit(series.at(1), scale));
        Self {
            stream: series.stream.clone(),
            amplitude,
            floors: Floors::of(series, amplitude),
            own_floors: None,
            intervals: intervals(series),
            first_time: series.steps.first().and_then(|step| step.time),
            saturation: blind.unwrap_or(f64::INFINITY) / DEFAULT_FACTOR,
            sizes: scales.iter().filter(|_| is_one_number).map(|scale| scale.magnitude).collect(),
            is_integer: series.is_integer(),
            is_label: series.role == Role::Label,
        }
    }

    /// `is_fresh` says that the noise has not grown in any first step of the stream.
    fn spread(&self, envelope: &[Bounds], is_fresh: bool) -> Vec<Measures> {
        let first_moved = envelope.iter().position(|bounds| bounds.largest.bits_differ);
        let mask_moves = envelope.iter().any(|bounds| bounds.largest.by[Cells] > 0.0);
        let floors = self.floors.given(first_moved.map(|step| &envelope[step].largest));
        let grown = running_largest(envelope);
        let leads = onset::leads(
            &self.intervals,
            self.first_step_looks_ahead(envelope, is_fresh),
            |step| grown[step][Field].max(floors[step][Field]),
            |step| envelope[step].least_field.max(floors[step][Field]),
        );
        let at = |(step, floor): (usize, &Measures)| {
            let later_step = (step + leads[step]).min(grown.len() - 1);
            if self.is_integer && first_moved.is_none_or(|moved| later_step < moved) {
                return Measures::default();
            }
            let mut in_time = pooled(grown[later_step].max(*floor), mask_moves);
            if first_moved.is_some_and(|moved| step < moved)
                && let Some(&size) = self.sizes.get(step)
            {
                in_time = of_residual(in_time, size);
            }
            if let Some(size) = self.residue_before_start(step, &envelope[step].largest) {
                in_time = in_time.max(floors::uniform(size, 1.0));
            }
            self.own_floors.as_ref().map_or(in_time, |floors| {
                let own = envelope[step].largest.by.scaled(ROW_MARGIN).max(floors[step]);
                in_time.min(pooled(own, mask_moves))
            })
        };
        floors.iter().enumerate().map(at).collect()
    }

    /// The size of a single number that is only rounding so far, as a gradient is in a fluid at rest.
    /// The members change half of its digits, and it is tiny beside its next value.
    fn residue_before_start(&self, step: usize, largest: &Deviation) -> Option<f64> {
        let &[size, next] = self.sizes.get(step..step + 2)? else { return None };
        (size < RESIDUE * next && largest.by[Field] > self.amplitude.sqrt() * size).then_some(size)
    }

    /// Whether the first step has no more noise than the input was given.
    fn starts_fresh(&self, envelope: &[Bounds]) -> bool {
        let mut first = envelope.iter().zip(&self.floors.reached).take(1);
        first.all(|(bounds, floor)| bounds.largest.by[Field] <= FRESH * floor[Max])
    }

    /// It does not if it is the initial state, in which no threshold can have flipped yet. Nor if
    /// all members have drifted apart by the second step, since no step would then be sharp.
    fn first_step_looks_ahead(&self, envelope: &[Bounds], is_fresh: bool) -> bool {
        let [first, second, ..] = envelope else { return false };
        let is_initial = match self.first_time {
            Some(0.0) => true,
            // A clock that starts at 0 shows that the model has been at work. Any other, as after
            // a restart, shows nothing.
            Some(time) => is_fresh && !(0.0..ONE_INTERVAL * self.intervals[1]).contains(&time),
            None => first.largest.by[Field] <= self.floors.reached[0][Field],
        };
        !is_initial && second.least_field < self.saturation
    }
}

/// A step that no member has moved borrows its spread from a later one. A number that is only
/// rounding may by chance be far smaller here than there, so the relative spread does not carry over.
fn of_residual(mut spread: Measures, size: f64) -> Measures {
    if spread[Field] * DEFAULT_FACTOR >= sensitivity::BLIND * size {
        spread[Level] = spread[Level].max(spread[Field] / size);
    }
    spread
}

/// The largest deviations up to each step: runs that have parted do not meet again.
fn running_largest(envelope: &[Bounds]) -> Vec<Measures> {
    let grown = envelope.iter().scan(Measures::default(), |so_far, bounds| {
        *so_far = so_far.max(bounds.largest.by);
        Some(*so_far)
    });
    grown.collect()
}

/// Lets statistics that rest on few cells, or on cancellation, take the spread of `field`.
fn pooled(mut spread: Measures, mask_moves: bool) -> Measures {
    let extreme = spread[Min].max(spread[Max]).max(spread[Field]);
    (spread[Min], spread[Max]) = (extreme, extreme);
    // A rounding bias is coherent where noise averages out. But a moving mask inflates `field`.
    if !mask_moves {
        spread[Mean] = spread[Mean].max(spread[Field]);
    }
    spread
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tolerance::made_up::series;

    /// The `field` spread of a variable of size 1, from members that all deviate alike.
    fn spread(first_time: Option<f64>, deviations: [f64; 3]) -> Vec<f64> {
        let mut series = series(&[&[1.0][..]; 3]);
        series.steps[0].time = first_time;
        let envelope = deviations.map(|deviation| Bounds {
            largest: Deviation { by: Measures([deviation; 6]), bits_differ: true },
            least_field: deviation,
        });
        let spread = Prepared::new(&series, 1e-9).spread(&envelope, false);
        spread.iter().map(|spread| spread[Field]).collect()
    }

    #[test]
    fn the_first_step_looks_ahead_unless_it_is_initial_or_would_turn_blind() {
        assert_eq!(spread(Some(10.0), [1e-10, 1e-7, 1e-8]), [1e-7; 3]);
        assert_eq!(spread(Some(0.0), [1e-10, 1e-7, 1e-6]), [1e-9, 1e-6, 1e-6]);
        assert_eq!(spread(None, [1e-10, 1e-7, 1e-6])[0], 1e-9);
        assert_eq!(spread(None, [1e-8, 1e-7, 1e-6])[0], 1e-7);
        assert_eq!(spread(Some(10.0), [1e-8, 0.03, 0.03])[0], 1e-8);
    }

    #[test]
    fn the_mean_takes_the_spread_of_field_unless_masks_move() {
        let spread = Measures([1.0, 2.0, 4.0, 3.0, 0.5, 0.0]);
        assert_eq!(pooled(spread, false).0, [3.0, 4.0, 4.0, 3.0, 0.5, 0.0]);
        assert_eq!(pooled(spread, true).0, [1.0, 4.0, 4.0, 3.0, 0.5, 0.0]);
    }
}
