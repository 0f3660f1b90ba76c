//! The result of a check, as plain data.

use anyhow::Result;
use serde::Serialize;

use super::limits::Selector;
use crate::experiment::Precision;
use crate::experiment::acceptance::Acceptance;
use crate::stats::{Account, Mismatch};
use crate::tolerance::{Baseline, Measures, Reliability, Sight, Statistic};

/// Whether a candidate passed, with the evidence and all that was not compared.
#[derive(Clone, Debug, Serialize)]
pub struct Verdict {
    pub passed: bool,
    pub candidate: String,
    pub factor: f64,
    /// What the candidate was declared to compute in.
    pub precision: Precision,
    /// Set if the candidate gave no output to judge.
    pub crash: Option<Crash>,
    /// Every variable that was compared, worst first.
    pub variables: Vec<VariableVerdict>,
    /// What could not be compared, or is wrong whatever the spread. Each fails the candidate.
    pub mismatches: Vec<Mismatch>,
    /// What only the candidate has. It fails nothing.
    pub unchecked: Vec<String>,
    /// How all that the reference wrote is judged. Other tools' references have none.
    pub inventory: Option<Account>,
    pub waived: Vec<Allowed>,
    pub overridden: Vec<Allowed>,
    /// How many members the baseline has.
    pub members: usize,
    /// At the factor that the baseline was derived for.
    pub reliability: Reliability,
    /// Anything else that bears on the verdict, such as a baseline that is out of date.
    pub notes: Vec<String>,
}

/// Why a candidate has no output to judge.
#[derive(Clone, Debug, Serialize)]
pub struct Crash {
    /// To follow the candidate's name: "exited with status 3".
    pub cause: String,
    /// The end of its log.
    pub log: String,
}

/// A waiver or an override, with what it covers.
#[derive(Clone, Debug, Serialize)]
pub struct Allowed {
    pub pattern: String,
    pub reason: String,
    /// The baseline's variables that it matches.
    pub variables: Vec<String>,
}

/// One variable's deviations and limits.
#[derive(Clone, Debug, Serialize)]
pub struct VariableVerdict {
    pub stream: String,
    pub variable: String,
    pub units: String,
    /// Where it first left its limit, if it did.
    pub first: Option<Finding>,
    /// Where it is furthest over its limit, or closest to it.
    pub worst: Finding,
    /// Whether it failed by less than one step of single precision.
    pub within_single_precision: bool,
    #[serde(flatten)]
    pub sight: Sight,
    /// The steps that both runs have.
    pub steps: Vec<StepVerdict>,
}

/// Each statistic's deviation and limit at one step.
#[derive(Clone, Debug, Serialize)]
pub struct StepVerdict {
    pub time: Option<f64>,
    pub deviation: Measures,
    pub limit: Measures,
    /// Where each deviation is largest.
    pub level: Measures<usize>,
}

/// The statistic that comes closest to its limit at a step, or exceeds it most.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Finding {
    pub step: usize,
    pub level: usize,
    pub statistic: Statistic,
    pub deviation: f64,
    pub limit: f64,
    /// `deviation / limit`; above 1 fails. The largest float stands for a limit of 0.
    pub ratio: f64,
}

impl StepVerdict {
    /// The statistic that is furthest over its limit at this step, whose number is `step`.
    pub fn finding(&self, step: usize) -> Finding {
        let (statistic, ratio) = self.deviation.worst(&self.limit);
        Finding {
            step,
            level: self.level[statistic],
            statistic,
            deviation: self.deviation[statistic],
            limit: self.limit[statistic],
            ratio,
        }
    }
}

impl Verdict {
    /// A failure with nothing compared yet.
    pub(super) fn empty(baseline: &Baseline, name: &str, acceptance: &Acceptance) -> Result<Self> {
        acceptance.validate()?;
        let allowed = |pattern: &String, reason: &String| {
            let selector = Selector::new(pattern)?;
            let matching = baseline
                .reference
                .series
                .iter()
                .filter(|series| selector.matches(&series.stream, &series.variable));
            Ok(Allowed {
                pattern: pattern.clone(),
                reason: reason.clone(),
                variables: matching.map(|series| series.variable.clone()).collect(),
            })
        };
        Ok(Self {
            passed: false,
            candidate: name.to_owned(),
            factor: acceptance.factor.unwrap_or(baseline.provenance.factor),
            precision: acceptance.precision,
            crash: None,
            variables: Vec::new(),
            mismatches: Vec::new(),
            unchecked: Vec::new(),
            inventory: Some(baseline.reference.account()),
            waived: acceptance
                .waive
                .iter()
                .map(|waiver| allowed(&waiver.variable, &waiver.reason))
                .collect::<Result<_>>()?,
            overridden: acceptance
                .overrides
                .iter()
                .map(|loosened| allowed(&loosened.variable, &loosened.reason))
                .collect::<Result<_>>()?,
            members: baseline.provenance.members.len(),
            reliability: baseline.reliability.clone(),
            notes: Vec::new(),
        })
    }

    /// The variables that left their limits, worst first.
    pub fn failures(&self) -> impl Iterator<Item = &VariableVerdict> {
        self.variables.iter().filter(|variable| variable.first.is_some())
    }
}
