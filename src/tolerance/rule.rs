//! From the members' largest deviations to the spread. docs/rule.md gives the reasons.

use rayon::prelude::*;

use super::Statistic::{Cells, Field, Level, Max, Mean, Min};
use super::{ByStep, Deviation, Measures, Scale, Statistic};
use crate::stats::{ROUNDING, Role, Series, Table};

/// How many cells of a level may round the other way when they are stored.
const FLIPPING_CELLS: f64 = 4.0;

/// The rule, made ready for one reference, so that many sets of members can be tried quickly.
pub struct Rule {
    series: Vec<Floors>,
}

struct Floors {
    by_step: Vec<Measures>,
    is_integer: bool,
    is_label: bool,
}

impl Rule {
    pub fn new(reference: &Table, amplitude: f64) -> Self {
        let floors = |series: &Series| Floors {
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

    /// The largest deviations over some members; zero if there are none.
    pub fn envelope<'a>(
        &self,
        members: impl IntoIterator<Item = &'a ByStep<Deviation>>,
    ) -> ByStep<Deviation> {
        let mut envelope: ByStep<_> = self
            .series
            .iter()
            .map(|floors| vec![Deviation::default(); floors.by_step.len()])
            .collect();
        for member in members {
            for (largest, deviation) in envelope.iter_mut().flatten().zip(member.iter().flatten()) {
                *largest = largest.max(*deviation);
            }
        }
        envelope
    }

    pub fn spread(&self, envelope: &ByStep<Deviation>) -> ByStep<Measures> {
        self.series
            .iter()
            .zip(envelope)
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

/// Whether the spread is that of integers which no member moves. They are compared by digest.
pub fn is_exact(spread: &Measures) -> bool {
    spread[Field] == 0.0
}

/// What rounding may do even where the members show nothing.
fn floor(series: &Series, step: usize, scale: &Scale, amplitude: f64) -> Measures {
    let relative = amplitude.max(ROUNDING);
    let mut floor = Measures([(relative * scale.magnitude).max(f64::MIN_POSITIVE); 6]);
    (floor[Level], floor[Cells]) = (relative, 0.0);
    for row in series.at(step).iter().filter(|row| row.valid > 0) {
        let resolution = if series.is_integer() { 1.0 } else { row.resolution };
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

fn spread(floors: &Floors, envelope: &[Deviation]) -> Vec<Measures> {
    if floors.is_integer && !envelope.iter().any(|deviation| deviation.bits_differ) {
        return vec![Measures::default(); envelope.len()];
    }
    let mask_moves = envelope.iter().any(|deviation| deviation.by[Cells] > 0.0);
    let mut so_far = Measures::default();
    let grown: Vec<_> = envelope
        .iter()
        .map(|deviation| {
            so_far = so_far.max(deviation.by);
            so_far
        })
        .collect();
    let at = |(step, floor): (usize, &Measures)| {
        // Members leave the reference at slightly different times.
        let ahead = if step == 0 { 0 } else { (step + 1).min(grown.len() - 1) };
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
