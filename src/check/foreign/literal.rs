//! probtest's rule with its blind spots left in, to measure probe's own against.

use anyhow::Result;

use super::Triple;
use super::comparison::Metric;
use super::probtest::{Mixed, SLACK, never_shrink};
use crate::formats::Axis;
use crate::stats::{Role, Series, Table, Timing, align};

/// What probtest makes of the same runs, given the right `fill_value_key`. It leaves out static
/// fields and groups, and passes whatever a run lacks.
pub struct ProbtestRule<'a> {
    reference: &'a Table,
    /// By series, then by step.
    tolerance: Vec<Vec<Triple>>,
}

impl<'a> ProbtestRule<'a> {
    pub fn derive(reference: &'a Table, members: &[&Table]) -> Result<Self> {
        let nothing = |series: &Series| vec![[f64::NAN; 3]; series.steps.len()];
        let mut tolerance: Vec<_> = reference.series.iter().map(nothing).collect();
        for member in members {
            for (steps, found) in tolerance.iter_mut().zip(deviations(reference, member)?) {
                let pairs = steps.as_flattened_mut().iter_mut().zip(found.as_flattened());
                // Only a check takes a new NaN for a difference.
                let finite = pairs.filter(|(_, deviation)| deviation.is_finite());
                finite.for_each(|(largest, deviation)| *largest = largest.max(*deviation));
            }
        }
        tolerance.iter_mut().for_each(|steps| never_shrink(steps, [0.0; 3]));
        Ok(Self { reference, tolerance })
    }

    pub fn passes(&self, candidate: &Table, factor: f64) -> bool {
        let Ok(found) = deviations(self.reference, candidate) else { return false };
        let pairs = found.iter().zip(&self.tolerance);
        let mut pairs = pairs.flat_map(|(a, b)| a.as_flattened().iter().zip(b.as_flattened()));
        !found.iter().all(Vec::is_empty)
            && !pairs.any(|(deviation, tolerance)| deviation - factor * tolerance > SLACK)
    }
}

/// By series, then by step; empty for a series that probtest would not compare.
fn deviations(reference: &Table, other: &Table) -> Result<Vec<Vec<Triple>>> {
    let is_seen = |series: &Series| {
        series.role == Role::Field
            && series.timing != Timing::Static
            && series.extents(Axis::Horizontal).next().is_some()
            && !series.variable.contains('/')
    };
    let step = |ours: &Series, theirs: &Series, step: usize| {
        let mut largest = [f64::NAN; 3];
        for (a, b) in ours.at(step).iter().zip(theirs.at(step)) {
            let found = match [a, b].map(|row| row.valid == 0 || row.nonfinite > 0) {
                [true, true] => continue,
                [false, false] => [(a.mean, b.mean), (a.min, b.min), (a.max, b.max)]
                    .map(|(a, b)| Mixed.distance(a, b)),
                _ => [f64::INFINITY; 3],
            };
            (0..3).for_each(|at| largest[at] = largest[at].max(found[at]));
        }
        largest
    };
    let series = |(ours, theirs): (&Series, Option<&Series>)| match theirs {
        Some(theirs) if is_seen(ours) => {
            let steps = ours.steps.len().min(theirs.steps.len());
            (0..steps).map(|number| step(ours, theirs, number)).collect()
        }
        _ => Vec::new(),
    };
    Ok(reference.series.iter().zip(align(reference, other)?.partners).map(series).collect())
}
