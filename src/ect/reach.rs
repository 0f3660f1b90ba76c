//! What the components cannot see: one run far out, and whatever was left out of them.

use std::collections::HashSet;

use nalgebra::{DMatrix, DVector};

use super::components::Standard;
use super::ensemble::matrix;
use super::{Breach, Ensemble, Mean, Run};
use crate::tolerance::ratio;

/// A candidate may be this many times further out than any member. The components find the small
/// changes, so this is wide enough to add false alarms only where tails are very long.
const REACH: f64 = 10.0;

impl Ensemble {
    /// What keeps a run from being scored.
    pub(super) fn gaps(&self, run: &Run) -> Vec<Breach> {
        let named: HashSet<_> = run.breaches.iter().map(|breach| &breach.variable).collect();
        let gap = |(variable, usual): (&String, &Mean)| match run.means.get(variable) {
            None if named.contains(variable) => None,
            None => Some(Breach::new(&run.name, variable, "is missing".to_owned())),
            Some(mean) if mean.nonfinite > usual.nonfinite || !mean.value.is_finite() => {
                Some(Breach::new(&run.name, variable, "has NaN or infinite values".to_owned()))
            }
            Some(_) => None,
        };
        run.breaches.iter().cloned().chain(self.members[0].means.iter().filter_map(gap)).collect()
    }

    /// The means, and the numbers of missing cells, that are out of the members' reach.
    pub(super) fn strays(&self, runs: &[&Run]) -> Vec<Breach> {
        let mut breaches = Vec::new();
        for variable in self.variables() {
            let means = self.means(variable);
            let values = Reach::of(means.clone().map(|mean| mean.value), self.rounding(variable));
            let missing = Reach::of(means.map(|mean| mean.missing as f64), 0.0);
            for run in runs {
                let mean = run.means[variable];
                let detail = match () {
                    () if missing.excess(mean.missing as f64) > 1.0 => {
                        "has other cells missing than the members have"
                    }
                    () if values.excess(mean.value) <= 1.0 => continue,
                    () if self.constant.binary_search(variable).is_ok() => {
                        "has moved, where the members keep it constant"
                    }
                    () => "is far outside the members' range",
                };
                breaches.push(Breach::new(&run.name, variable, detail.to_owned()));
            }
        }
        breaches
    }

    /// The variables that are not what the members' least-squares relation makes of the free ones.
    /// A change in one that closely follows others lies mostly in components that are not scored.
    pub(super) fn broken_relations(&self, runs: &[&Run]) -> Vec<Breach> {
        let (names, free) = ([&self.free[..], &self.dependent].concat(), self.free.len());
        let members = matrix(&self.members, &names);
        let standard = Standard::of(&members);
        let members = standard.apply(&members);
        let weights = residual_weights(&members, free);
        // The fit shrinks its own members' residuals, and misses new runs by as much again.
        let shrunk = self.members.len() as f64 / (self.members.len() - free - 1) as f64;
        let usual = members * &weights * shrunk;
        let rounding =
            DVector::from_fn(names.len(), |at, _| self.rounding(&names[at]) / standard.sigma[at]);
        let rounding = weights.abs().tr_mul(&rounding);
        let reach = |at: usize| Reach::of(usual.column(at).iter().copied(), rounding[at]);
        let reaches: Vec<_> = (0..names.len()).map(reach).collect();

        let detail = |at: usize| {
            let weight = |other: usize| weights[(other, at)].abs();
            let mut partners: Vec<_> = (0..free).filter(|&other| other != at).collect();
            partners.sort_by(|&a, &b| weight(b).total_cmp(&weight(a)));
            let main = partners
                .iter()
                .take(3)
                .filter(|&&other| weight(other) >= 0.1 * weight(partners[0]));
            let main: Vec<_> = main.map(|&other| names[other].as_str()).collect();
            format!("is out of step with {}, unlike in any member", main.join(", "))
        };
        let found = standard.apply(&matrix(runs, &names)) * &weights;
        let mut breaches = Vec::new();
        for (run, residuals) in runs.iter().zip(found.row_iter()) {
            let excess = |at: &usize| reaches[*at].excess(residuals[*at]);
            // One free variable upsets the relations of many, and its own most.
            let worst = (0..free).max_by(|a, b| excess(a).total_cmp(&excess(b)));
            let broken = worst.into_iter().chain(free..names.len()).filter(|at| excess(at) > 1.0);
            breaches.extend(broken.map(|at| Breach::new(&run.name, &names[at], detail(at))));
        }
        breaches
    }

    fn rounding(&self, variable: &str) -> f64 {
        self.means(variable).map(|mean| mean.rounding).fold(0.0, f64::max)
    }
}

/// A column for each variable, which turns anomalies into that variable's residual after regression
/// on the first `free` ones, itself aside.
fn residual_weights(anomalies: &DMatrix<f64>, free: usize) -> DMatrix<f64> {
    let all = anomalies.ncols();
    let (q, r) = anomalies.columns(0, free).qr().unpack();
    let inverse = r
        .solve_upper_triangular(&DMatrix::identity(free, free))
        .expect("the free variables are independent");
    // Among the free ones, that is a column of the inverse covariance over its diagonal element.
    let precision = &inverse * inverse.transpose();
    let fitted = inverse * q.tr_mul(&anomalies.columns(free, all - free));
    DMatrix::from_fn(all, all, |row, column| match (row < free, column < free) {
        (true, true) => precision[(row, column)] / precision[(column, column)],
        (true, false) => -fitted[(row, column - free)],
        _ => f64::from(row == column),
    })
}

struct Reach {
    middle: f64,
    radius: f64,
}

impl Reach {
    fn of(members: impl Iterator<Item = f64>, rounding: f64) -> Self {
        let (low, high) = members
            .fold((f64::MAX, f64::MIN), |(low, high), value| (low.min(value), high.max(value)));
        let half = (high - low) / 2.0;
        Self { middle: low + half, radius: REACH * half.max(rounding) }
    }

    /// Above 1 for a value that is out of reach.
    fn excess(&self, value: f64) -> f64 {
        ratio((value - self.middle).abs(), self.radius)
    }
}
