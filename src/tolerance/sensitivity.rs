//! What a variable's limits are able to reveal.

use std::cmp::Reverse;
use std::collections::HashSet;

use serde::Serialize;

use super::Statistic::{Field, Max, Mean};
use super::floors::is_single;
use super::{Baseline, MeasuredEnsemble, Measures, Provenance, Reliability, Scale};
use crate::experiment::Precision;
use crate::formats::Scalar;
use crate::stats::{Account, Role, Row, Series, Storage, Timing};

/// A check is blind once it allows every cell to be off by this share of the field's range.
pub(super) const BLIND: f64 = 0.1;
/// The least range, as a share of the magnitude: a nearly uniform field is not blind for that alone.
const LEAST_RANGE: f64 = 0.01;

/// What changes a variable's limits can reveal.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Sensitivity {
    /// The smallest relative change of the whole field that fails, at the sharpest step after the
    /// first. `None` for a field that is zero.
    pub reveals: Option<f64>,
    /// The step from which on the check is blind.
    pub blind_from: Option<usize>,
    /// What `reveals` is at the last step.
    pub reveals_at_end: Option<f64>,
    /// How much of the grid it fills at the last step; 0 for a constant. Reports take the fields
    /// with the most for the main ones.
    #[serde(skip)]
    pub live_cells: u64,
}

/// The limit from which a step with these rows is blind.
pub(super) fn blind_limit(rows: &[Row], &Scale { magnitude }: &Scale) -> f64 {
    let range = rows.iter().map(|row| row.max - row.min).fold(0.0, f64::max);
    BLIND * if range > 0.0 { range.max(LEAST_RANGE * magnitude) } else { magnitude }
}

pub fn sensitivity(series: &Series, limits: &[Measures]) -> Sensitivity {
    let scales = Scale::of(series);
    let reveals = |step: usize| {
        let mean = series.at(step).iter().map(|row| row.mean.abs()).fold(0.0, f64::max);
        (limits[step][Mean] / mean).min(limits[step][Max] / series.magnitude(step))
    };
    let is_blind = |step: usize| {
        // Where masks move, `mean` is the sharper one.
        limits[step][Field].min(limits[step][Mean]) >= blind_limit(series.at(step), &scales[step])
    };
    let steps = 0..limits.len();
    let blind = steps.clone().rev().take_while(|&step| is_blind(step));
    let later = steps.skip(usize::from(limits.len() > 1));
    Sensitivity {
        reveals: later.map(reveals).filter(|change| change.is_finite()).reduce(f64::min),
        blind_from: blind.last(),
        reveals_at_end: limits.len().checked_sub(1).map(reveals).filter(|end| end.is_finite()),
        live_cells: live_cells(series),
    }
}

/// The valid cells of the last step's levels that are not uniform, in a field that changes with time.
fn live_cells(series: &Series) -> u64 {
    let is_live = match &series.steps[..] {
        [] => false,
        [_] => series.timing != Timing::Static,
        [first, later @ ..] => later.iter().any(|step| step.digest != first.digest),
    };
    let only_counts = series.is_count() && !series.is_integer();
    if !is_live || only_counts || series.role == Role::Coordinate {
        return 0;
    }
    let rows = series.at(series.steps.len() - 1).iter();
    rows.filter(|row| row.max > row.min).map(|row| row.valid).sum::<u64>().max(1)
}

/// What a baseline can promise, at its own factor.
#[derive(Clone, Debug, Serialize)]
pub struct Assessment {
    #[serde(flatten)]
    pub provenance: Provenance,
    #[serde(flatten)]
    pub reliability: Reliability,
    pub variables: Vec<VariableSensitivity>,
    pub unreached: Vec<String>,
    /// The float64 fields, if the noise is as large as a float32 model needs.
    #[serde(skip)]
    pub finer_than_noise: Vec<String>,
    pub inventory: Account,
}

#[derive(Clone, Debug, Serialize)]
pub struct VariableSensitivity {
    pub stream: String,
    pub variable: String,
    pub steps: usize,
    #[serde(flatten)]
    pub sensitivity: Sensitivity,
}

impl Baseline {
    pub fn assessment(&self) -> Assessment {
        let assess = |(series, spread): (&Series, &Vec<Measures>)| VariableSensitivity {
            stream: series.stream.clone(),
            variable: series.variable.clone(),
            steps: spread.len(),
            sensitivity: sensitivity(
                series,
                &Vec::from_iter(spread.iter().map(|spread| spread.scaled(self.provenance.factor))),
            ),
        };
        let judged = self
            .reference
            .series
            .iter()
            .zip(&self.spread)
            .filter(|(series, _)| matches!(series.role, Role::Field | Role::Printed));
        Assessment {
            provenance: self.provenance.clone(),
            reliability: self.reliability.clone(),
            variables: judged.map(assess).collect(),
            unreached: self.unreached.clone(),
            finer_than_noise: finer_than_noise(
                self.reference.series.iter(),
                self.provenance.amplitude,
            ),
            inventory: self.reference.account(),
        }
    }
}

impl MeasuredEnsemble {
    /// The fields with float64's digits that noise of float32's size has moved, the main ones first.
    pub fn finer_than_noise(&self) -> Vec<String> {
        let moves = |&(at, _): &(usize, _)| {
            self.deviations.iter().flat_map(|member| &member[at]).any(|step| step.bits_differ)
        };
        let moved = self.reference.series.iter().enumerate().filter(moves);
        finer_than_noise(moved.map(|(_, series)| series), self.provenance.amplitude)
    }
}

fn finer_than_noise<'a>(all: impl Iterator<Item = &'a Series>, amplitude: f64) -> Vec<String> {
    let is_coarse = Precision::of_noise(amplitude) == Precision::Single;
    let fine = all.filter(|own| {
        is_coarse
            && own.storage == Storage::Plain(Scalar::F64)
            && live_cells(own) > 1
            && !is_single(own)
    });
    let (mut fine, mut named) = (Vec::from_iter(fine), HashSet::new());
    fine.sort_by_key(|own| Reverse(live_cells(own)));
    fine.iter().map(|own| &own.variable).filter(|name| named.insert(*name)).cloned().collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tolerance::made_up::row;

    #[test]
    fn blindness_goes_by_the_range_or_else_the_magnitude() {
        let limit = |cells: &[f64]| blind_limit(&[row(cells)], &Scale { magnitude: 1000.0 });
        assert_eq!(
            [limit(&[900.0, 1000.0]), limit(&[999.0, 1000.0]), limit(&[1000.0])],
            [10.0, 1.0, 100.0]
        );
    }
}
