//! How far a cell may differ. With nothing allowed, it may not differ by a bit.

use anyhow::Result;
use serde::Serialize;

use crate::formats::run::Patterns;

/// A cell passes if `|a − b| ≤ atol + rtol × |a|`, or if it is at most `ulps` values away.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Allowance {
    pub atol: Option<f64>,
    pub rtol: Option<f64>,
    pub ulps: Option<u64>,
}

impl Allowance {
    pub fn is_exact(&self) -> bool {
        *self == Self::default()
    }

    /// A test of (|a − b|, |a|, distance in ULPs) that compiles without branches.
    #[inline(always)]
    pub(super) fn exceeded(self) -> impl Fn(f64, f64, u64) -> bool + Copy {
        // Below zero, so that +0 against −0 is beyond it too.
        let atol = self.atol.or(self.rtol.map(|_| 0.0)).unwrap_or(-1.0);
        let (rtol, most) = (self.rtol.unwrap_or(0.0), self.ulps.unwrap_or(0));
        move |difference, size, ulps| {
            let within = difference <= atol + rtol * size;
            (ulps > most) & !within
        }
    }
}

/// One bound, for the variables that match a pattern or for all.
#[derive(Clone, Debug)]
pub struct Bound<T> {
    pattern: Option<(String, Patterns)>,
    value: T,
}

impl<T> Bound<T> {
    pub fn new(pattern: Option<&str>, value: T) -> Result<Self> {
        let compiled =
            |pattern: &str| anyhow::Ok((pattern.to_owned(), Patterns::names(&[pattern])?));
        Ok(Self { pattern: pattern.map(compiled).transpose()?, value })
    }
}

/// All bounds that the user gave.
#[derive(Clone, Debug, Default)]
pub struct Allowances {
    pub atol: Vec<Bound<f64>>,
    pub rtol: Vec<Bound<f64>>,
    pub ulps: Vec<Bound<u64>>,
}

impl Allowances {
    pub fn is_empty(&self) -> bool {
        self.atol.is_empty() && self.rtol.is_empty() && self.ulps.is_empty()
    }

    /// With `is_general`, the bounds without a pattern count too. A bound with a pattern goes before
    /// those, and a later one before an earlier one.
    pub(super) fn of(&self, variable: &str, is_general: bool) -> Allowance {
        Allowance {
            atol: last(&self.atol, variable, is_general),
            rtol: last(&self.rtol, variable, is_general),
            ulps: last(&self.ulps, variable, is_general),
        }
    }

    /// A pattern that matches none of `variables`, and so is probably misspelt.
    pub(super) fn unused(&self, variables: &[&str]) -> Option<&str> {
        let floats = self.atol.iter().chain(&self.rtol).map(|bound| &bound.pattern);
        let mut patterns = floats.chain(self.ulps.iter().map(|bound| &bound.pattern)).flatten();
        let unused = patterns.find(|p| !variables.iter().any(|variable| p.1.matches(variable)));
        unused.map(|(text, _)| text.as_str())
    }
}

fn last<T: Copy>(bounds: &[Bound<T>], variable: &str, is_general: bool) -> Option<T> {
    let named =
        bounds.iter().rfind(|own| own.pattern.as_ref().is_some_and(|p| p.1.matches(variable)));
    let general = bounds.iter().rfind(|own| is_general && own.pattern.is_none());
    named.or(general).map(|bound| bound.value)
}
