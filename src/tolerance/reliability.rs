//! How often a baseline fails a sound run, judged by leaving each member out in turn.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use statrs::distribution::{Beta, ContinuousCDF};

use super::{ByStep, Deviation, Envelope, MeasuredEnsemble, Rule};

const CONFIDENCE: f64 = 0.95;

/// How far a baseline can be trusted, from leaving out each member in turn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reliability {
    /// Of the members, each judged by the spread of the others.
    pub false_alarms: FalseAlarms,
    /// The smallest factor at which each of them passes; `None` if there is none.
    pub smallest_factor: Option<f64>,
    /// The members that do not pass at the baseline's factor that way.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub apart: Vec<String>,
    pub weaknesses: Vec<Weakness>,
}

/// How many sound runs failed, and what rate that bounds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct FalseAlarms {
    pub failed: usize,
    pub tried: usize,
    /// The true rate is below this, with 95% confidence.
    pub upper_bound: f64,
}

impl FalseAlarms {
    /// With the one-sided bound of Clopper and Pearson (1934), rounded up to 0.1%.
    pub fn new(failed: usize, tried: usize) -> Self {
        let bound = Beta::new(failed as f64 + 1.0, (tried - failed) as f64)
            .map_or(1.0, |beta| beta.inverse_cdf(CONFIDENCE));
        Self { failed, tried, upper_bound: (bound * 1000.0).ceil() / 1000.0 }
    }
}

/// How many members must pass, with none failing, to bound the false-alarm rate by `rate`:
/// the least n with (1 − rate)ⁿ ≤ 1 − confidence.
pub fn members_for(rate: f64) -> usize {
    ((1.0 - CONFIDENCE).ln() / (1.0 - rate).ln()).ceil() as usize
}

/// Something that makes a baseline's evidence weaker than it looks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Weakness {
    /// Two runs of the reference differ in these variables, so the twin counts as a member.
    NotReproducible { variables: Vec<String> },
    /// The output is stored too coarsely to show the noise, so only the floors apply.
    CoarseOutput,
    /// The noise is about one step of float32, so a sound build is as loud as a member.
    FineNoise,
    /// These equal the reference or an earlier member, and are not counted as evidence.
    RepeatedMembers { members: Vec<String> },
    /// The members' masks of missing cells move, which widens the spread.
    MovingMask { variables: Vec<String> },
    /// At the first step, the members are far closer to each other than to the reference.
    ReferenceApart { variables: Vec<String> },
    /// This extreme recurs, and dwarfs the other values. The floors leave it out.
    LikelyMarker { variable: String, value: f64 },
    /// The reference has NaN or infinite cells, of which only the places are compared.
    NonFinite { variables: Vec<String> },
}

impl Reliability {
    pub(super) fn of(ensemble: &MeasuredEnsemble, rule: &Rule, weaknesses: Vec<Weakness>) -> Self {
        let is_repeat = |name: &String| {
            weaknesses.iter().any(
                |w| matches!(w, Weakness::RepeatedMembers { members } if members.contains(name)),
            )
        };
        let named = ensemble.provenance.members.iter().zip(&ensemble.deviations);
        let (members, distinct): (Vec<_>, Vec<_>) =
            named.filter(|(member, _)| !is_repeat(&member.name)).unzip();
        let needed = left_out(rule, &distinct, &rule.envelope([]));
        let failing =
            members.iter().zip(&needed).filter(|(_, needed)| **needed > ensemble.provenance.factor);
        let apart: Vec<_> = failing.map(|(member, _)| member.name.clone()).collect();
        let smallest_factor =
            Some(needed.iter().copied().fold(0.0, f64::max)).filter(|&factor| factor < f64::MAX);
        Self {
            false_alarms: FalseAlarms::new(apart.len(), needed.len()),
            smallest_factor,
            apart,
            weaknesses,
        }
    }
}

/// The factor that each of `members` needs under the spread of the others and of `outside`.
/// Halving keeps the cost at n log n.
fn left_out(rule: &Rule, members: &[&ByStep<Deviation>], outside: &Envelope) -> Vec<f64> {
    if members.len() <= 1 {
        return members
            .iter()
            .map(|member| rule.factor_needed(member, &rule.spread(outside)))
            .collect();
    }
    let (first, second) = members.split_at(members.len() / 2);
    let half = |(inside, others): (&[_], &[&ByStep<Deviation>])| {
        left_out(rule, inside, &outside.with(others.iter().copied()))
    };
    [(first, second), (second, first)].into_par_iter().flat_map_iter(half).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bounds_match_the_closed_forms() {
        // With no failure the bound is 1 − 0.05^(1/n); the other is from the binomial's tail.
        assert_eq!(FalseAlarms::new(0, 10).upper_bound, 0.259);
        assert_eq!(FalseAlarms::new(1, 10).upper_bound, 0.395);
        assert_eq!(FalseAlarms::new(3, 3).upper_bound, 1.0);
        assert_eq!((members_for(0.05), members_for(0.01)), (59, 299));
    }
}
