//! From the members' largest deviations to the spread. docs/rule.md gives the reasons.

use rayon::prelude::*;

use super::Statistic::{Cells, Field, Level, Max, Mean, Min};
use super::{ByStep, Deviation, Measures, Scale, Statistic, onset};
use crate::stats::{ROUNDING, Role, Series, Table};

/// How many cells of a level may round the other way when they are stored.
const FLIPPING_CELLS: f64 = 4.0;

/// The rule, made ready for one reference, so that many sets of members can be tried quickly.
pub struct Rule {
    series: Vec<Floors>,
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

struct Floors {
    /// The time from the step before.
    intervals: Vec<f64>,
    by_step: Vec<Measures>,
    is_integer: bool,
    is_label: bool,
}

impl Rule {
    pub fn new(reference: &Table, amplitude: f64) -> Self {
        let floors = |series: &Series| Floors {
            intervals: intervals(series),
            by_step: Scale::of(series)
                .iter()
                .enumerate()
                .map(|(step, scale)| floor(series, step, scale, amplitude))
                .collect(),
            is_integer: series.is_integer(),
            is_label: series.role == Role::Label,
        };
        Self { series: reference.series.par_iter().map(floors).collect() }
    }

    /// The envelope of some members, which may be none.
    pub fn envelope<'a>(
        &self,
        members: impl IntoIterator<Item = &'a ByStep<Deviation>>,
    ) -> Envelope {
        let nobody = Bounds { largest: Deviation::default(), least_field: f64::INFINITY };
        Envelope(self.series.iter().map(|floors| vec![nobody; floors.by_step.len()]).collect())
            .with(members)
    }

    pub fn spread(&self, envelope: &Envelope) -> ByStep<Measures> {
        self.series
            .iter()
            .zip(&envelope.0)
            .map(|(floors, envelope)| spread(floors, envelope))
            .collect()
    }

    /// The least factor at which a member passes.
    pub fn factor_needed(&self, member: &ByStep<Deviation>, spread: &ByStep<Measures>) -> f64 {
        let judged = self
            .series
            .iter()
            .zip(member.iter().zip(spread))
            .filter(|(floors, _)| !floors.is_label);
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

/// What rounding may do even where the members show nothing.
fn floor(series: &Series, step: usize, scale: &Scale, amplitude: f64) -> Measures {
    let relative = amplitude.max(ROUNDING);
    let mut floor = Measures([(relative * scale.magnitude).max(f64::MIN_POSITIVE); 6]);
    (floor[Level], floor[Cells]) = (relative, 0.0);
    for row in series.at(step).iter().filter(|row| row.valid > 0) {
        let resolution = row.resolution;
        let diluted = resolution * (FLIPPING_CELLS / row.valid as f64).sqrt().min(1.0);
        floor = floor.max(Measures([
            diluted,
            resolution,
            resolution,
            diluted,
            diluted / scale.of_level(row),
            0.0,
        ]));
    }
    floor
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

fn spread(floors: &Floors, envelope: &[Bounds]) -> Vec<Measures> {
    let first_moved = envelope.iter().position(|bounds| bounds.largest.bits_differ);
    let mask_moves = envelope.iter().any(|bounds| bounds.largest.by[Cells] > 0.0);
    let grow = |so_far: &mut Measures, bounds: &Bounds| {
        *so_far = so_far.max(bounds.largest.by);
        Some(*so_far)
    };
    let grown: Vec<_> = envelope.iter().scan(Measures::default(), grow).collect();
    let field = |step: usize, deviation: f64| deviation.max(floors.by_step[step][Field]);
    let leads = onset::leads(
        &floors.intervals,
        |step| field(step, grown[step][Field]),
        |step| field(step, envelope[step].least_field),
    );
    let at = |(step, floor): (usize, &Measures)| {
        let ahead = (step + leads[step]).min(grown.len() - 1);
        if floors.is_integer && first_moved.is_none_or(|moved| ahead < moved) {
            return Measures::default();
        }
        let mut spread = grown[ahead].max(*floor);
        let extreme = [Min, Max, Field]
            .map(|statistic: Statistic| spread[statistic])
            .into_iter()
            .fold(0.0, f64::max);
        (spread[Min], spread[Max]) = (extreme, extreme);
        // A rounding bias is coherent where noise averages out. But a moving mask inflates `field`.
        if !mask_moves {
            spread[Mean] = spread[Mean].max(spread[Field]);
        }
        spread
    };
    floors.by_step.iter().enumerate().map(at).collect()
}
