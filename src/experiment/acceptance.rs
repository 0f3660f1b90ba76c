//! The `[check]` table: what a candidate is allowed, and what it must hold to regardless.

use anyhow::{Context, Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Precision;
use crate::formats::run::Patterns;

pub const DEFAULT_FACTOR: f64 = 5.0;

/// What a candidate is allowed, and what it has to keep to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Acceptance {
    /// A candidate passes within this many times the spread. The default is 5.
    pub factor: Option<f64>,
    /// Patterns for the variables that the model computes in single precision.
    pub single_precision: Vec<String>,
    /// What the candidate is judged at. A build declares it, and no key of this table.
    #[serde(skip)]
    pub precision: Precision,
    /// Variables that are not judged.
    pub waive: Vec<Waiver>,
    /// Variables that get a wider limit.
    #[serde(rename = "override")]
    pub overrides: Vec<Override>,
    /// What must hold in any run, with no reference.
    pub invariant: Vec<Invariant>,
}

/// Variables that are not judged, and why.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Waiver {
    /// A pattern for `VARIABLE` or `STREAM:VARIABLE`.
    pub variable: String,
    /// The builds that this is for; all, if there are none.
    #[serde(default)]
    pub builds: Vec<String>,
    pub reason: String,
}

/// The limit becomes the largest of the usual one and those given here.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Override {
    /// A pattern for `VARIABLE` or `STREAM:VARIABLE`.
    pub variable: String,
    /// The builds that this is for; all, if there are none.
    #[serde(default)]
    pub builds: Vec<String>,
    /// A multiple of the spread.
    pub factor: Option<f64>,
    /// A limit in the variable's units.
    pub absolute: Option<f64>,
    /// A limit as a fraction of the variable's largest magnitude.
    pub relative: Option<f64>,
    pub reason: String,
}

/// A physical bound that holds whatever the spread.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Invariant {
    /// A pattern for `VARIABLE` or `STREAM:VARIABLE`.
    pub variable: String,
    /// No cell is below this.
    pub min: Option<f64>,
    /// No cell is above this.
    pub max: Option<f64>,
    /// The mean over all cells and levels stays within this fraction of the first step's.
    pub conserved: Option<f64>,
}

impl Acceptance {
    /// Errors name the key at fault; the caller adds the file.
    pub fn validate(&self) -> Result<()> {
        positive("the factor", self.factor)?;
        Patterns::names(&self.single_precision)?;
        for waiver in &self.waive {
            explained("check.waive", &waiver.variable, &waiver.reason)?;
        }
        for Override { variable, factor, absolute, relative, reason, .. } in &self.overrides {
            explained("check.override", variable, reason)?;
            ensure!(
                factor.or(*absolute).or(*relative).is_some(),
                "check.override for '{variable}' loosens nothing; give it factor, absolute or relative"
            );
            for (key, value) in [("factor", factor), ("absolute", absolute), ("relative", relative)]
            {
                positive(&format!("{key} in check.override for '{variable}'"), *value)?;
            }
        }
        for Invariant { variable, min, max, conserved } in &self.invariant {
            Patterns::names(&[variable])?;
            ensure!(
                min.or(*max).or(*conserved).is_some(),
                "check.invariant for '{variable}' demands nothing; give it min, max or conserved"
            );
            ensure!(
                min.iter().chain(max).all(|bound| bound.is_finite())
                    && min.zip(*max).is_none_or(|(a, b)| a <= b),
                "check.invariant for '{variable}' needs finite bounds, with min at most max"
            );
            positive(&format!("conserved in check.invariant for '{variable}'"), *conserved)?;
        }
        Ok(())
    }

    /// The names of the builds that waivers and overrides mention.
    pub fn builds(&self) -> impl Iterator<Item = &String> {
        let waived = self.waive.iter().flat_map(|waiver| &waiver.builds);
        waived.chain(self.overrides.iter().flat_map(|loosened| &loosened.builds))
    }

    /// Only what applies to `build`. A candidate given as files is no named build.
    pub fn for_build(&self, build: Option<&str>) -> Self {
        let applies = |builds: &[String]| {
            builds.is_empty() || builds.iter().any(|name| Some(name.as_str()) == build)
        };
        let mut chosen = self.clone();
        chosen.waive.retain(|waiver| applies(&waiver.builds));
        chosen.overrides.retain(|loosened| applies(&loosened.builds));
        chosen
    }
}

fn positive(key: &str, value: Option<f64>) -> Result<()> {
    ensure!(
        value.is_none_or(|v| v.is_finite() && v > 0.0),
        "{key} must be a finite number above 0"
    );
    Ok(())
}

fn explained(table: &str, variable: &str, reason: &str) -> Result<()> {
    Patterns::names(&[variable])?;
    ensure!(
        !reason.trim().is_empty(),
        "{table} for '{variable}' needs a reason, which reports will show"
    );
    Ok(())
}

/// From `PATTERN=REASON`, for all builds.
impl std::str::FromStr for Waiver {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let parts = text.split_once('=').filter(|(_, reason)| !reason.trim().is_empty());
        let (variable, reason) = parts.context("a waiver needs a reason: PATTERN=REASON")?;
        let (variable, reason) = (variable.trim().to_owned(), reason.to_owned());
        Ok(Self { variable, reason, builds: Vec::new() })
    }
}
