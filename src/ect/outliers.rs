//! What the components cannot see: one run far out, one variable that has moved, and whatever was left out of them.

use std::collections::HashSet;

use nalgebra::{DMatrix, DVector};

use super::components::Standard;
use super::ensemble::matrix;
use super::{Breach, Mean, MemberMeans, RunMeans};
use crate::tolerance::ratio;

/// A candidate may be this many times further out than any member. The components find the small
/// changes, so this is wide enough to add next to no false alarms.
pub(super) const MARGIN: f64 = 10.0;
/// Nearly all candidates together may be this many times further out than nine members in ten.
/// For normal means that is five standard deviations.
const SHARED_MARGIN: f64 = 3.0;
/// The most that a long tail widens either.
const MOST_SKEW: f64 = 10.0;

impl MemberMeans {
    /// What keeps a run from being scored.
    pub(super) fn gaps(&self, run: &RunMeans) -> Vec<Breach> {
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

    /// The means, and the numbers of missing cells, that are outside the range that the members allow.
    pub(super) fn strays(&self, runs: &[&RunMeans]) -> Vec<Breach> {
        let mut breaches = Vec::new();
        for variable in self.variables() {
            let means = self.means(variable);
            let values = AllowedRange::of(
                means.clone().map(|mean| mean.value),
                MARGIN,
                self.rounding(variable),
            );
            let missing = AllowedRange::of(means.map(|mean| mean.missing as f64), MARGIN, 0.0);
            let sorted = self.sorted(variable);
            let skew = self.skew(variable);
            let trimmed = sorted.len() / 20;
            let bulk = sorted[trimmed..sorted.len() - trimmed].iter().copied();
            // One member far out widens the range and the deviation, but not this.
            let bulk = AllowedRange::of(bulk, SHARED_MARGIN, self.rounding(variable));
            let side = |run: &RunMeans| {
                let value = run.means[variable].value;
                (bulk.skewed_excess(value, skew) > 1.0).then_some(value > bulk.middle)
            };
            let is_constant = self.constant.binary_search(variable).is_ok();
            let shared = [Some(false), Some(true)].into_iter().find(|&shared| {
                let count = runs.iter().filter(|run| side(run) == shared).count();
                !is_constant && count >= 3 && 4 * count > 3 * runs.len()
            });
            for run in runs {
                let mean = run.means[variable];
                let detail = match () {
                    () if missing.excess(mean.missing as f64) > 1.0 => {
                        "has other cells missing than the members have"
                    }
                    () if shared == Some(side(run)) => "has moved away from the members",
                    () if values.skewed_excess(mean.value, skew) <= 1.0 => continue,
                    () if is_constant => "has changed, although it is constant in the members",
                    () => "is far outside the members' range",
                };
                breaches.push(Breach::new(&run.name, variable, detail.to_owned()));
            }
        }
        breaches
    }

    /// The variables that are not what the members' least-squares relation makes of the free ones.
    /// A change in one that closely follows others lies mostly in components that are not scored.
    pub(super) fn broken_relations(&self, runs: &[&RunMeans]) -> Vec<Breach> {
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
        let distance_of = |at: usize| {
            let [below, above] = self.skew(&names[at]);
            AllowedRange::of(
                usual.column(at).iter().copied(),
                MARGIN * below.max(above),
                rounding[at],
            )
        };
        let distances: Vec<_> = (0..names.len()).map(distance_of).collect();

        let found = standard.apply(&matrix(runs, &names)) * &weights;
        let mut breaches = Vec::new();
        for (run, residuals) in runs.iter().zip(found.row_iter()) {
            let excess = |at: &usize| distances[*at].excess(residuals[*at]);
            // One free variable upsets the relations of many, and its own most.
            let worst = (0..free).max_by(|a, b| excess(a).total_cmp(&excess(b)));
            let broken = worst.into_iter().chain(free..names.len()).filter(|at| excess(at) > 1.0);
            breaches.extend(broken.map(|at| {
                Breach::new(&run.name, &names[at], out_of_step(&names[..free], &weights, at))
            }));
        }
        breaches
    }

    fn sorted(&self, variable: &str) -> Vec<f64> {
        let mut values: Vec<_> = self.means(variable).map(|mean| mean.value).collect();
        values.sort_by(f64::total_cmp);
        values
    }

    /// How many times longer the lower and the upper tail are than the other, and at least 1. A
    /// long tail, such as that of rain, goes on far beyond the last member.
    fn skew(&self, variable: &str) -> [f64; 2] {
        let (sorted, rounding) = (self.sorted(variable), self.rounding(variable));
        let (count, median) = (sorted.len(), sorted[sorted.len() / 2]);
        let [below, above] = [median - sorted[count / 10], sorted[count - 1 - count / 10] - median]
            .map(|length| length.max(rounding));
        [ratio(below, above), ratio(above, below)].map(|skew| skew.clamp(1.0, MOST_SKEW))
    }

    fn rounding(&self, variable: &str) -> f64 {
        self.means(variable).map(|mean| mean.rounding).fold(0.0, f64::max)
    }
}

/// Names the `free` variables that weigh most in the relation of variable `at`.
fn out_of_step(free: &[String], weights: &DMatrix<f64>, at: usize) -> String {
    let weight = |other: usize| weights[(other, at)].abs();
    let mut partners: Vec<_> = (0..free.len()).filter(|&other| other != at).collect();
    partners.sort_by(|&a, &b| weight(b).total_cmp(&weight(a)));
    let main = partners.iter().take(3).filter(|&&other| weight(other) >= 0.1 * weight(partners[0]));
    let main: Vec<_> = main.map(|&other| free[other].as_str()).collect();
    format!("does not keep the relation to {} that it has in all members", main.join(", "))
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

struct AllowedRange {
    middle: f64,
    radius: f64,
}

impl AllowedRange {
    fn of(members: impl Iterator<Item = f64>, factor: f64, rounding: f64) -> Self {
        let (low, high) = members
            .fold((f64::MAX, f64::MIN), |(low, high), value| (low.min(value), high.max(value)));
        let half = (high - low) / 2.0;
        Self { middle: low + half, radius: (factor * half).max(MARGIN * rounding) }
    }

    /// Above 1 for a value that is outside the range.
    fn excess(&self, value: f64) -> f64 {
        ratio((value - self.middle).abs(), self.radius)
    }

    fn skewed_excess(&self, value: f64, skew: [f64; 2]) -> f64 {
        self.excess(value) / skew[usize::from(value > self.middle)]
    }
}
