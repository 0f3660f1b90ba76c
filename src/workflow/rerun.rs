//! Running a build that failed once more, to learn what kind of failure it is.
//!
//! A threshold that flipped by chance rarely flips again under other rounding, and a bug is still
//! there. But a race may be gone too, and so may a bug that only this input reaches. So the finding
//! goes into the report, and the failure stays one.

use anyhow::Result;

use super::judge;
use super::runs::{Request, Runner};
use crate::check::{Rerun, VariableVerdict, Verdict};
use crate::experiment::acceptance::Acceptance;
use crate::experiment::{Experiment, Noise};
use crate::runner::interrupt;
use crate::tolerance::Baseline;

/// Members are about this many times noisier than the last digit.
const QUIETER: f64 = 10.0;
/// The least noise that float32 and float64 hold.
const LAST_DIGITS: [f64; 2] = [1e-7, f64::EPSILON];

/// A build, and how it is judged.
pub struct JudgedBuild<'a> {
    pub experiment: &'a Experiment,
    pub build: Option<&'a str>,
    pub baseline: &'a Baseline,
    pub acceptance: &'a Acceptance,
    pub runner: &'a Runner,
}

impl JudgedBuild<'_> {
    /// `None` unless some variable has left its limit. Only an interrupt is an error.
    pub fn rerun(&self, first: &Verdict) -> Result<Option<Rerun>> {
        if first.failures().next().is_none() {
            return Ok(None);
        }
        let finding = self.finding(first);
        interrupt::check()?;
        Ok(Some(finding.unwrap_or_else(|error| Rerun::Unknown { reason: format!("{error:#}") })))
    }

    fn finding(&self, first: &Verdict) -> Result<Rerun> {
        let mut quiet = self.experiment.clone();
        let ensemble = &mut quiet.definition.ensemble;
        ensemble.amplitude = Some(match ensemble.noise {
            Noise::Ulps => 1.0,
            _ => last_digit(self.baseline.provenance.amplitude),
        });
        let noisy = self.judge(Request::rerun(&quiet, self.build, 1))?;
        if let Some(crash) = noisy.crash {
            return Ok(Rerun::Unknown { reason: format!("it {}", crash.cause) });
        }
        if has_same_deviations(first, &noisy) {
            let reason = "the noise changed no number of its output".to_owned();
            return Ok(Rerun::Unknown { reason });
        }
        let variables = failing_in_both(first, &noisy);
        if variables > 0 {
            return Ok(Rerun::Persists { variables });
        }
        let repeat = self.judge(Request::rerun(self.experiment, self.build, 0))?;
        Ok(match (has_same_deviations(first, &repeat), noisy.passed) {
            (false, _) => Rerun::Intermittent,
            (true, true) => Rerun::Vanishes,
            (true, false) => Rerun::Moves,
        })
    }

    fn judge(&self, request: Request) -> Result<Verdict> {
        let run = self.runner.run_one(request)?;
        Ok(judge::run(self.baseline, &run.name, &run, self.acceptance)?.verdict)
    }
}

/// The noise for members of this `amplitude`: quieter, but not so fine that it is rounded away.
fn last_digit(amplitude: f64) -> f64 {
    let least = LAST_DIGITS.into_iter().find(|&least| least <= amplitude);
    (amplitude / QUIETER).max(least.unwrap_or(amplitude))
}

fn key(variable: &VariableVerdict) -> (&str, &str) {
    (&variable.stream, &variable.variable)
}

fn failing_in_both(first: &Verdict, second: &Verdict) -> usize {
    let again: std::collections::HashSet<_> = second.failures().map(key).collect();
    first.failures().filter(|failure| again.contains(&key(failure))).count()
}

/// Whether two runs gave the same numbers. Their tables would differ in clocks and timers too.
fn has_same_deviations(first: &Verdict, second: &Verdict) -> bool {
    let same = |(a, b): (&VariableVerdict, &VariableVerdict)| {
        key(a) == key(b)
            && a.steps.iter().map(|step| step.deviation).eq(b.steps.iter().map(|s| s.deviation))
    };
    first.variables.len() == second.variables.len()
        && first.variables.iter().zip(&second.variables).all(same)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_noise_is_a_tenth_unless_the_type_would_lose_it() {
        let cases =
            [(1e-6, 1e-7), (1e-7, 1e-7), (1e-14, 1e-15), (1e-15, f64::EPSILON), (1e-4, 1e-5)];
        for (members, expected) in cases {
            assert!((last_digit(members) / expected - 1.0).abs() < 1e-9, "{members:e}");
        }
    }
}
