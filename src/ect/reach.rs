//! What the components cannot see: one run far out, and the variables that were left out of them.

use std::collections::HashSet;

use super::components::Standard;
use super::ensemble::matrix;
use super::{Breach, Ensemble, Mean, Run};

/// A candidate may be this many times further out than any member. The components find the small
/// changes, so this is wide enough to add next to no false alarms, even with long tails.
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
                    () if !missing.holds(mean.missing as f64) => {
                        "has other cells missing than the members have"
                    }
                    () if values.holds(mean.value) => continue,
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

    /// The dependent variables that are not what the members' least-squares relation makes of the free ones.
    pub(super) fn broken_relations(&self, runs: &[&Run]) -> Vec<Breach> {
        let (free, dependent) =
            (matrix(&self.members, &self.free), matrix(&self.members, &self.dependent));
        let (of_free, of_dependent) = (&self.components.standard, Standard::of(&dependent));
        let (free, dependent) = (of_free.apply(&free), of_dependent.apply(&dependent));
        let (q, r) = free.clone().qr().unpack();
        let relation = r
            .solve_upper_triangular(&q.tr_mul(&dependent))
            .expect("the free variables are independent");
        let usual = dependent - free * &relation;
        let found = of_dependent.apply(&matrix(runs, &self.dependent))
            - of_free.apply(&matrix(runs, &self.free)) * &relation;
        // The fit shrinks its own members' residuals, and misses new runs by as much again.
        let shrunk = self.members.len() as f64 / (self.members.len() - self.free.len() - 1) as f64;
        let free_rounding: Vec<_> = self
            .free
            .iter()
            .zip(&of_free.sigma)
            .map(|(name, sigma)| self.rounding(name) / sigma)
            .collect();

        let mut breaches = Vec::new();
        for (at, variable) in self.dependent.iter().enumerate() {
            let inherited: f64 = relation
                .column(at)
                .iter()
                .zip(&free_rounding)
                .map(|(weight, rounding)| weight.abs() * rounding)
                .sum();
            let rounding = inherited + self.rounding(variable) / of_dependent.sigma[at];
            let reach =
                Reach::of(usual.column(at).iter().map(|residual| residual * shrunk), rounding);
            let broken = runs.iter().enumerate().filter(|(run, _)| !reach.holds(found[(*run, at)]));
            let detail = format!(
                "no longer follows from {}, as it does in the members",
                self.free[relation.column(at).iamax()]
            );
            breaches
                .extend(broken.map(|(_, run)| Breach::new(&run.name, variable, detail.clone())));
        }
        breaches
    }

    fn rounding(&self, variable: &str) -> f64 {
        self.means(variable).map(|mean| mean.rounding).fold(0.0, f64::max)
    }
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

    /// False for NaN.
    fn holds(&self, value: f64) -> bool {
        (value - self.middle).abs() <= self.radius
    }
}
