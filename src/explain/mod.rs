//! From a failure to the cells behind it, and to what they suggest. It never shapes a verdict.
//!
//! An error spreads until it looks like any other, so only the first failing step or savepoint is read. There, a
//! `CellSurvey` tells the cells that differ from rounding noise by the verdict's limits, and keeps a
//! sample of them. `place` and `mask` ask where those cells lie, and `values` how they changed. Each
//! gives a [`Pattern`] with its evidence, or nothing.

mod comparison;
mod edge;
mod layer;
mod lines;
#[cfg(test)]
mod made_up;
mod marked;
mod mask;
mod pattern;
mod pictures;
mod place;
mod projection;
mod roughness;
mod stride;
mod survey;
mod values;

use std::path::Path;

use anyhow::{Context, Result};
use serde::Serialize;

use crate::check::{VariableVerdict, Verdict};
use crate::formats::parallel;
use crate::stats::Table;
use comparison::{FailingVariable, Runs};
pub use layer::Layer;
pub use pattern::{Among, Confinement, Pattern, Seams, Side};
pub use pictures::{CLASSES, Pictures};
pub use projection::MapAxis;
pub use survey::Cell;

/// How many of the variables that fail first are examined. The rest mostly repeat these.
const VARIABLES: usize = 4;

/// What the cells of a failure show.
#[derive(Clone, Debug, Serialize)]
pub struct Explanation {
    /// Of the variables that fail first, the one that is furthest over its limit. If that has no
    /// pattern, one that points to a wrong index takes its place.
    #[serde(flatten)]
    pub lead: Examined,
    /// The next of them.
    pub others: Vec<Examined>,
    /// A single number that fails before any field does, with its stream.
    pub earlier: Option<String>,
    /// Whether the run that stood for the reference has the baseline's bits. If not, it is within
    /// the baseline's limits.
    pub exact_reference: bool,
    #[serde(skip)]
    pub pictures: Option<Pictures>,
}

/// One variable at its first failing step.
#[derive(Clone, Debug, Serialize)]
pub struct Examined {
    pub first: Start,
    /// Best first, and never empty.
    pub patterns: Vec<Pattern>,
}

/// The cells in which a variable first fails.
#[derive(Clone, Debug, Serialize)]
pub struct Start {
    pub stream: String,
    pub variable: String,
    pub units: String,
    pub step: usize,
    /// How many have a value, how many of those are beyond rounding, and how many of those form the
    /// core: they are within a factor of ten of the furthest.
    pub cells: usize,
    pub differing: usize,
    pub core: usize,
    /// How many are missing, NaN or infinite in only one run.
    pub invalid: usize,
    pub furthest: IndexedCell,
}

/// A cell, with its index in each dimension of the file.
#[derive(Clone, Debug, Serialize)]
pub struct IndexedCell {
    pub index: Vec<(String, usize)>,
    /// Counted through all level dimensions, as in a verdict.
    pub level: usize,
    pub reference: f64,
    pub candidate: f64,
    /// The largest difference that counts as rounding on its level.
    pub limit: f64,
}

/// How much to read.
#[derive(Clone, Copy)]
pub struct Depth {
    /// Also the next few of the variables that fail first.
    pub others: bool,
    pub pictures: bool,
}

/// A run's output, with its table.
pub struct RunOutput<'a> {
    pub path: &'a Path,
    pub table: &'a Table,
}

/// `verdict` is the candidate's under a baseline whose table is `expected`. The caller vouches for
/// `reference`.
pub fn explain(
    verdict: &Verdict,
    expected: &Table,
    reference: RunOutput,
    candidate: RunOutput,
    depth: Depth,
) -> Result<Explanation> {
    let runs = Runs::open(expected, &reference, &candidate)?;
    let mut comparisons =
        most_telling(verdict, expected).into_iter().filter_map(|own| runs.comparison(own));
    let first = comparisons.next().context("no variable that fails can be read by cell")?;
    let onset = first.verdict.onset;
    let followers = comparisons.take_while(|own| own.verdict.onset == onset);
    let mut found = vec![(first.examine()?, first)];
    let is_unclear = !found[0].0.patterns[0].is_claim();
    let followers = followers.take(VARIABLES - 1).filter(|_| depth.others || is_unclear);
    found.extend(parallel::each(Vec::from_iter(followers), |own| Ok((follower(&own)?, own)))?);
    let telling = found.iter().position(|own| is_unclear && own.0.patterns[0].is_of_indices());
    let (lead, comparison) = found.remove(telling.unwrap_or(0));
    let earlier = verdict.first_failure().filter(|own| own.onset < onset);
    Ok(Explanation {
        others: found.into_iter().map(|own| own.0).filter(|_| depth.others).collect(),
        earlier: earlier.map(|own| format!("{} in {}", own.variable, own.stream)),
        exact_reference: runs.is_exact(),
        pictures: depth
            .pictures
            .then(|| Pictures::of(&comparison, lead.first.furthest.level))
            .transpose()?,
        lead,
    })
}

/// An error shrinks as it passes from one variable to the next, so there its size says nothing.
fn follower(comparison: &FailingVariable) -> Result<Examined> {
    let mut examined = comparison.examine()?;
    if let [only @ Pattern::SinglePrecision { rounded: false, .. }] = &mut examined.patterns[..] {
        *only = Pattern::Everywhere;
    }
    Ok(examined)
}

/// The failures in the order of the run, and then furthest over their limits first. Single numbers
/// come last: they have no pattern, and usually sum up a field that has one.
fn most_telling<'a>(verdict: &'a Verdict, expected: &Table) -> Vec<&'a VariableVerdict> {
    let ratio = |own: &VariableVerdict| own.first.map_or(0.0, |first| first.ratio);
    let mut failures = Vec::from_iter(verdict.failures());
    failures.sort_by(|a, b| ratio(b).total_cmp(&ratio(a)));
    failures.sort_by_cached_key(|own| {
        let series = expected.find(&own.stream, &own.variable);
        (series.is_none_or(|series| series.levels() * series.cells() == 1), own.onset)
    });
    failures
}
