//! The result of a check, as plain data.

use std::cmp::Ordering;
use std::fmt;

use anyhow::Result;
use serde::{Serialize, Serializer};

use super::Footprint;
use super::limits::Selector;
use crate::experiment::Precision;
use crate::experiment::acceptance::Acceptance;
use crate::stats::{Account, Change, LeftOut, Mismatch, Onset, Table};
use crate::tolerance::{Baseline, Measures, Reliability, Sensitivity, Statistic, ratio};

/// Whether a candidate passed, with the evidence and all that was not compared.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Verdict {
    pub passed: bool,
    pub candidate: String,
    pub factor: f64,
    /// What the candidate was declared to compute in.
    pub precision: Precision,
    /// Set if the candidate gave no output to judge.
    pub crash: Option<Crash>,
    /// Every variable that was compared: dense failures, those like a flip, then the rest; each
    /// group worst first. With savepoints, the failures are in the order of the run.
    pub variables: Vec<VariableVerdict>,
    /// The first savepoint that failed, if the output has several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub savepoint: Option<String>,
    /// Where the failure starts, if a variable has left its limit.
    pub footprint: Option<Footprint>,
    /// What running the candidate again has shown, if that was asked for.
    pub rerun: Option<Rerun>,
    /// What could not be compared, or is wrong whatever the spread. Each fails the candidate.
    pub mismatches: Vec<Mismatch>,
    /// What only the candidate has. It fails nothing.
    pub unchecked: Vec<Unchecked>,
    /// The attributes, and the numbers in free text, that differ and are not judged.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changed: Vec<Change>,
    /// How all that the reference wrote is judged. Other tools' references have none.
    pub inventory: Option<Account>,
    pub waived: Vec<Allowed>,
    pub overridden: Vec<Allowed>,
    /// How many members the baseline has; 0 where there is no baseline.
    pub members: usize,
    /// The factor that the baseline was derived for, and that `reliability` holds at.
    pub baseline_factor: f64,
    /// Other tools' tolerances do not say how reliable they are.
    pub reliability: Option<Reliability>,
    /// Anything else that bears on the verdict, such as a baseline that is out of date.
    pub notes: Vec<String>,
}

/// Output of the candidate that is not judged. In JSON it is a phrase.
#[derive(Clone, Debug)]
pub enum Unchecked {
    /// The reference lacks it. Here is its name, such as "variable snow".
    Added(String),
    /// The candidate's table leaves it out, and the reference's does not.
    LeftOut(LeftOut),
}

impl fmt::Display for Unchecked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Added(name) => name.fmt(f),
            Self::LeftOut(left_out) => left_out.fmt(f),
        }
    }
}

impl Serialize for Unchecked {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// Why a candidate has no output to judge.
#[derive(Clone, Debug, Serialize)]
pub struct Crash {
    /// To follow the candidate's name: "exited with status 3".
    pub cause: String,
    /// The end of its log.
    pub log: String,
}

/// What became of a failure when the build ran again with last-digit noise in its input.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "outcome", rename_all = "lowercase")]
pub enum Rerun {
    /// So many of the variables that failed did so again.
    Persists {
        variables: usize,
    },
    /// The build failed again, but in none of those variables.
    Moves,
    /// The build passed, and a third run without noise repeated the first.
    Vanishes,
    /// Those variables passed, and a third run without noise did not repeat the first.
    Intermittent,
    Unknown {
        reason: String,
    },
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
    pub first: Option<WorstStatistic>,
    /// The place of `first` in the run.
    #[serde(skip)]
    pub onset: Onset,
    /// Where it is furthest over its limit, or closest to it.
    pub worst: WorstStatistic,
    /// What `first` rests on.
    pub footprint: Option<Footprint>,
    /// Whether it failed by less than one step of single precision.
    pub within_single_precision: bool,
    #[serde(flatten)]
    pub sensitivity: Sensitivity,
    /// The reference's steps, up to the last that the candidate has.
    pub steps: Vec<StepVerdict>,
}

/// Each statistic's deviation and limit at one step.
#[derive(Clone, Debug, Serialize)]
pub struct StepVerdict {
    pub time: Option<f64>,
    /// The candidate lacks this step, so nothing was measured.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub missing: bool,
    pub deviation: Measures,
    pub limit: Measures,
    /// Where each deviation is largest.
    pub level: Measures<usize>,
}

/// The statistic that comes closest to its limit at a step, or exceeds it most.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct WorstStatistic {
    pub step: usize,
    pub level: usize,
    pub statistic: Statistic,
    pub deviation: f64,
    pub limit: f64,
    /// `deviation / limit`; above 1 fails. The largest float stands for a limit of 0.
    pub ratio: f64,
}

impl Allowed {
    fn of(pattern: &str, reason: &str, table: &Table) -> Result<Self> {
        let selector = Selector::new(pattern)?;
        let series = table.series.iter().filter(|own| selector.matches(&own.stream, &own.variable));
        let variables = series.map(|series| series.variable.clone()).collect();
        Ok(Self { pattern: pattern.to_owned(), reason: reason.to_owned(), variables })
    }
}

impl VariableVerdict {
    /// A flip can be far over its limit and mean little, so it comes after any dense failure.
    pub(super) fn by_urgency(&self, other: &Self) -> Ordering {
        let group = |own: &Self| {
            (own.first.is_none(), own.footprint.is_some_and(|footprint| footprint.like_flip))
        };
        group(self).cmp(&group(other)).then(other.worst.ratio.total_cmp(&self.worst.ratio))
    }
}

impl StepVerdict {
    /// The statistic that is furthest over its limit at this step, whose number is `step`.
    pub fn finding(&self, step: usize) -> WorstStatistic {
        self.measure(step, self.deviation.worst(&self.limit).0)
    }

    pub fn measure(&self, step: usize, statistic: Statistic) -> WorstStatistic {
        let (level, deviation, limit) =
            (self.level[statistic], self.deviation[statistic], self.limit[statistic]);
        WorstStatistic { step, level, statistic, deviation, limit, ratio: ratio(deviation, limit) }
    }
}

impl Verdict {
    /// A failure with nothing compared yet.
    pub(crate) fn new(name: &str, factor: f64) -> Self {
        Self { candidate: name.to_owned(), factor, baseline_factor: factor, ..Self::default() }
    }

    /// The same, with what the baseline and the user's allowances say.
    pub(crate) fn empty(baseline: &Baseline, name: &str, acceptance: &Acceptance) -> Result<Self> {
        acceptance.validate()?;
        let (waivers, overrides) = (acceptance.waive.iter(), acceptance.overrides.iter());
        let reference = &baseline.reference;
        let waived = waivers.map(|own| Allowed::of(&own.variable, &own.reason, reference));
        let overridden = overrides.map(|own| Allowed::of(&own.variable, &own.reason, reference));
        Ok(Self {
            precision: acceptance.precision,
            inventory: Some(baseline.reference.account()),
            waived: waived.collect::<Result<_>>()?,
            overridden: overridden.collect::<Result<_>>()?,
            members: baseline.provenance.members.len(),
            baseline_factor: baseline.provenance.factor,
            reliability: Some(baseline.reliability.clone()),
            ..Self::new(name, acceptance.factor.unwrap_or(baseline.provenance.factor))
        })
    }

    /// Whether all that is wrong starts in a few cells, as a threshold that flipped does.
    pub fn is_like_flip(&self) -> bool {
        self.mismatches.is_empty() && self.footprint.is_some_and(|footprint| footprint.like_flip)
    }

    /// The variable that left its limit earliest in the run: by time, then by savepoint. Of
    /// several at once, it is the most urgent. Its `first` is set.
    pub fn first_failure(&self) -> Option<&VariableVerdict> {
        self.failures().min_by_key(|own| (own.onset, own.first.map(|first| first.step)))
    }

    /// The variables that left their limits, in the order of `variables`.
    pub fn failures(&self) -> impl Iterator<Item = &VariableVerdict> {
        self.variables.iter().filter(|variable| variable.first.is_some())
    }
}
