//! What a candidate is allowed, and how it fared.

use std::fmt;

use super::error::OrKind;
use super::{Baseline, Error, ErrorKind, Table};
use crate::experiment::Precision;
use crate::experiment::acceptance::{self, Waiver};
use crate::{check, report};

/// What a candidate is allowed. The default is the baseline's factor, with no exceptions.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Acceptance(acceptance::Acceptance);

/// A wider limit for some variables. The limit becomes the largest of the usual one and those given
/// here, so an override never tightens it.
#[derive(Clone, Debug)]
#[must_use]
pub struct Override(acceptance::Override);

impl Override {
    /// For the variables that match. The report shows the reason.
    pub fn new(pattern: &str, reason: &str) -> Self {
        let (variable, reason) = (pattern.to_owned(), reason.to_owned());
        Self(acceptance::Override { variable, reason, ..Default::default() })
    }

    /// Allows so many times the spread.
    pub fn factor(mut self, factor: f64) -> Self {
        self.0.factor = Some(factor);
        self
    }

    /// Allows so much, in the variable's units.
    pub fn absolute(mut self, limit: f64) -> Self {
        self.0.absolute = Some(limit);
        self
    }

    /// Allows this fraction of the variable's largest magnitude.
    pub fn relative(mut self, fraction: f64) -> Self {
        self.0.relative = Some(fraction);
        self
    }

    /// Applies only to a candidate that is judged under this name. Call it once for each build.
    pub fn build(mut self, name: &str) -> Self {
        self.0.builds.push(name.to_owned());
        self
    }
}

impl Acceptance {
    /// Sets how many times the spread a deviation may be.
    pub fn factor(mut self, factor: f64) -> Self {
        self.0.factor = Some(factor);
        self
    }

    /// Does not judge the variables that match. The report shows the reason.
    pub fn waive(mut self, pattern: &str, reason: &str) -> Self {
        let (variable, reason) = (pattern.to_owned(), reason.to_owned());
        self.0.waive.push(Waiver { variable, reason, builds: Vec::new() });
        self
    }

    /// Adds an override.
    pub fn loosen(mut self, wider: Override) -> Self {
        self.0.overrides.push(wider.0);
        self
    }

    /// What applies to one candidate. A fault in another build's override is an error too.
    pub(super) fn for_build(&self, name: &str) -> anyhow::Result<acceptance::Acceptance> {
        self.0.validate()?;
        Ok(self.0.for_build(Some(name)))
    }

    /// Says that the model computes the variables that match in single precision.
    pub fn single_precision_variables(mut self, pattern: &str) -> Self {
        self.0.single_precision.push(pattern.to_owned());
        self
    }

    /// Says that the whole candidate computes in single precision. The baseline must then come
    /// from noise of 1e-6.
    pub fn single_precision_build(mut self) -> Self {
        self.0.precision = Precision::Single;
        self
    }
}

/// Whether a candidate passed, and the evidence.
///
/// Printed with `{}`, it is the report of `probe check`. Serialized, it is that command's JSON.
#[derive(Clone, Debug, serde::Serialize)]
#[serde(transparent)]
#[must_use = "a verdict may be a failure; look at `passed`"]
pub struct Verdict(check::Verdict, #[serde(skip)] Vec<String>);

/// A variable that left its limit.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Failure<'a> {
    /// The series of files that holds the variable, or `arrays`.
    pub stream: &'a str,
    /// The variable's name.
    pub variable: &'a str,
    /// The first step at which it is over its limit, counted from 0.
    pub first_step: usize,
    /// The step at which it is furthest over its limit.
    pub step: usize,
    /// The level at which it is furthest over its limit.
    pub level: usize,
    /// The deviation at that step and level, divided by the limit.
    pub ratio: f64,
}

/// A difference that no limit excuses, such as a missing variable, another shape or a new NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Mismatch<'a> {
    /// The series of files that holds the variable, or `arrays`.
    pub stream: &'a str,
    /// The name of the variable or the file.
    pub variable: &'a str,
    /// What is wrong, in words that follow the name.
    pub detail: &'a str,
}

impl Verdict {
    /// Words what is unchecked now, since [`Self::unchecked`] lends it.
    pub(super) fn new(verdict: check::Verdict) -> Self {
        let unchecked = verdict.unchecked.iter().map(ToString::to_string).collect();
        Self(verdict, unchecked)
    }

    /// Whether the candidate has no failure and no mismatch.
    pub fn passed(&self) -> bool {
        self.0.passed
    }

    /// The variables that left their limits, in the order of the report.
    pub fn failures(&self) -> impl Iterator<Item = Failure<'_>> {
        self.0.variables.iter().filter_map(|own| {
            Some(Failure {
                stream: &own.stream,
                variable: &own.variable,
                first_step: own.first?.step,
                step: own.worst.step,
                level: own.worst.level,
                ratio: own.worst.ratio,
            })
        })
    }

    /// What could not be compared, or is wrong whatever the limits are.
    pub fn mismatches(&self) -> impl Iterator<Item = Mismatch<'_>> {
        self.0.mismatches.iter().map(|own| Mismatch {
            stream: &own.stream,
            variable: &own.variable,
            detail: &own.detail,
        })
    }

    /// The page of `probe check --html`, with its plots. Give what was judged, and by what.
    pub fn html(&self, baseline: &Baseline, candidate: &Table) -> Result<String, Error> {
        report::html::check_page(&self.0, Some(&baseline.0.baseline), &candidate.0, None)
            .or_kind(ErrorKind::Judge)
    }

    /// What only the candidate has. It is not judged, and does not fail the candidate.
    pub fn unchecked(&self) -> impl Iterator<Item = &str> {
        self.1.iter().map(String::as_str)
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&report::verdict::render(&self.0))
    }
}
