//! Choosing the parameters, and measuring their false alarms, on members that are held out.
//!
//! Members score closer to their own components than new runs do, by more the fewer they are.
//! So the components are fitted again and again without some members, which are then scored.

use anyhow::{Result, ensure};
use nalgebra::DMatrix;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

use super::components::Components;
use super::triples::{COMPONENTS_TO_FAIL, critical_sigma, triples};

pub const FALSE_ALARM_GOAL: f64 = 0.005;
/// The components after this share of the variance mostly hold rounding, which sound builds move.
const EXPLAINED: f64 = 0.95;
/// Three components have to be out, and a change seldom reaches that many of very few.
const FEWEST_COMPONENTS: usize = 10;
/// One member in so many is held out.
const HELD_OUT: usize = 5;
const SPLITS: u64 = 100;
const DRAWS: usize = 1000;

/// The parameters that the user gives. The others are chosen.
#[derive(Clone, Copy, Debug, Default)]
pub struct GivenParameters {
    /// How many components are scored: PyCECT's `nPC`.
    pub components: Option<usize>,
    /// A score beyond this many standard deviations is out: PyCECT's `sigMul`.
    pub sigma: Option<f64>,
}

pub struct Calibration {
    pub components: usize,
    pub sigma: f64,
    /// The share of the sets of held-out members that fail.
    pub false_alarm_rate: f64,
}

impl GivenParameters {
    /// `fitted` is from all of `members`.
    pub(super) fn calibrate(
        self,
        members: &DMatrix<f64>,
        fitted: &Components,
        candidates: usize,
    ) -> Result<Calibration> {
        let all = members.ncols();
        let enough = || {
            (FEWEST_COMPONENTS..all)
                .find(|&count| fitted.explained(count) >= EXPLAINED)
                .unwrap_or(all)
        };
        let components = self.components.unwrap_or_else(enough);
        ensure!(
            (COMPONENTS_TO_FAIL..=all).contains(&components),
            "--components must be from {COMPONENTS_TO_FAIL} to {all}; with fewer the test cannot \
             fail, and there are no more independent variables"
        );
        ensure!(
            self.sigma.is_none_or(|sigma| sigma > 0.0 && sigma <= 10.0),
            "--sigma must be above 0 and at most 10; 2 is usual"
        );
        // Four candidates fail with any one of their triples, so most often of all. From ten on,
        // a tenth of the triples fail less often than a single one does.
        let together = if (4..10).contains(&candidates) { 4 } else { 3 };
        let critical = held_out(members, components, together);
        let allowed = (FALSE_ALARM_GOAL * critical.len() as f64) as usize;
        let sigma = self.sigma.unwrap_or((critical[allowed] * 100.0).ceil() / 100.0);
        let failed = critical.partition_point(|&critical| critical > sigma);
        Ok(Calibration {
            components,
            sigma,
            false_alarm_rate: failed as f64 / critical.len() as f64,
        })
    }
}

/// For many sets of `together` members, the bound below which any of their triples fails under
/// components that they took no part in. Largest first.
fn held_out(members: &DMatrix<f64>, components: usize, together: usize) -> Vec<f64> {
    let split = |seed: u64| {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let mut order = Vec::from_iter(0..members.nrows());
        order.shuffle(&mut random);
        let (tested, fitted) = order.split_at(order.len() / HELD_OUT);
        let scores = Components::fit(&members.select_rows(fitted))
            .scores(&members.select_rows(tested), components);
        let mut rows = Vec::from_iter(0..tested.len());
        let draw = move |_| {
            let (set, _) = rows.partial_shuffle(&mut random, together);
            triples(together)
                .map(|triple| critical_sigma(&scores, triple.map(|at| set[at])))
                .fold(0.0, f64::max)
        };
        (0..DRAWS).map(draw)
    };
    let mut critical: Vec<_> = (0..SPLITS).into_par_iter().flat_map_iter(split).collect();
    critical.sort_unstable_by(|a, b| b.total_cmp(a));
    critical
}
