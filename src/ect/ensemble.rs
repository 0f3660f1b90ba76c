//! The members' means, vetted and sorted into free, dependent and constant variables.

use std::collections::HashSet;

use anyhow::{Context, Result, bail, ensure};
use nalgebra::DMatrix;

use super::components::{Components, Standard, independent};
use super::triples::COMPONENTS_TO_FAIL;
use super::{Averaging, Breach, Mean, RunMeans};

/// With fewer, the members that are held out say too little about false alarms.
const FEWEST_MEMBERS: usize = 30;
/// Members beyond one for each variable. Without them, any variable would seem to follow from the rest.
const SPARE_MEMBERS: usize = 10;
const MOST_VARIABLES: usize = 2000;
/// A variable with fewer distinct values than this share of the members has no usable deviation.
const DISTINCT: f64 = 0.03;
/// A member this many times further out than nine in ten is broken.
const BLOWN_UP: f64 = 1000.0;

/// The members' global means, ready to judge runs by.
pub struct MemberMeans {
    pub(super) members: Vec<RunMeans>,
    /// They are scored.
    pub(super) free: Vec<String>,
    /// They vary, but follow from the free ones.
    pub(super) dependent: Vec<String>,
    /// Nine members in ten agree on them to within rounding, or they take very few values.
    pub(super) constant: Vec<String>,
    pub(super) components: Components,
    pub(super) notes: Vec<String>,
}

impl MemberMeans {
    /// An ensemble that could not catch a wrong build, or not bound its false alarms, is an error.
    pub fn new(mut members: Vec<RunMeans>) -> Result<Self> {
        let names =
            Vec::from_iter(members.first().context("there are no members")?.means.keys().cloned());
        members.iter().try_for_each(|member| complete(member, &members[0]))?;
        same_averaging(&members)?;
        let mut notes = Vec::new();
        let (given, mut seen) = (members.len(), HashSet::new());
        members.retain(|member| seen.insert(member.bits()));
        let count = members.len();
        if count < given {
            notes.push(format!(
                "{} of the {given} members repeat another's means, and are left out",
                given - count
            ));
        }
        let too_small = |needed: usize, why: &str| {
            let repeats =
                if count < given { format!(" that differ, of {given}") } else { String::new() };
            format!(
                "the ensemble is too small: it has {count} members{repeats}, and {why} at least {needed}. Add members, each with its own perturbation"
            )
        };
        ensure!(count >= FEWEST_MEMBERS, too_small(FEWEST_MEMBERS, "the test needs"));

        let (mut varying, mut constant) = (Vec::new(), Vec::new());
        for name in names {
            if members[0].means[&name].nonfinite > 0 {
                notes.push(format!(
                    "{name} has NaN or infinite cells in every member; they are only counted"
                ));
            }
            if varies(&members, &name)? { varying.push(name) } else { constant.push(name) }
        }
        ensure!(
            varying.len() <= MOST_VARIABLES,
            "{} variables vary, and the limit is {MOST_VARIABLES}; choose some with --include",
            varying.len()
        );
        let values = matrix(&members, &varying);
        let anomalies = Standard::of(&values).apply(&values);
        ensure!(
            anomalies.iter().all(|anomaly| anomaly.is_finite()),
            "the members' means are too large to compute with; declare markers with --missing"
        );
        let chosen = if varying.is_empty() { Vec::new() } else { independent(&anomalies) };
        ensure!(
            chosen.len() >= COMPONENTS_TO_FAIL,
            "only {} variables have means that vary independently, and the test needs at least \
             {COMPONENTS_TO_FAIL}. Write more variables, take a later step, or use `probe check`",
            chosen.len()
        );
        // Where the members ran out first, the true number of free variables is unknown.
        let unknowns = if chosen.len() + 1 < count { chosen.len() } else { varying.len() };
        ensure!(
            count >= unknowns + SPARE_MEMBERS,
            too_small(unknowns + SPARE_MEMBERS, &format!("{unknowns} varying variables need"))
        );

        let free: Vec<_> = chosen.iter().map(|&at| varying[at].clone()).collect();
        varying.retain(|name| free.binary_search(name).is_err());
        let components = Components::fit(&values.select_columns(&chosen));
        Ok(Self { members, free, dependent: varying, constant, components, notes })
    }

    /// The names of the members' variables.
    pub fn variables(&self) -> impl Iterator<Item = &String> {
        self.members[0].means.keys()
    }

    /// Each member's mean of a variable.
    pub(super) fn means<'a>(&'a self, variable: &'a str) -> impl Iterator<Item = &'a Mean> + Clone {
        self.members.iter().map(move |member| &member.means[variable])
    }
}

/// A row for each run and a column for each of `variables`, which every run must have.
pub fn matrix<R: std::borrow::Borrow<RunMeans>>(runs: &[R], variables: &[String]) -> DMatrix<f64> {
    DMatrix::from_fn(runs.len(), variables.len(), |run, variable| {
        runs[run].borrow().means[&variables[variable]].value
    })
}

pub fn same_averaging<'a>(runs: impl IntoIterator<Item = &'a RunMeans> + Clone) -> Result<()> {
    let with = |averaging| runs.clone().into_iter().find(|run| run.averaging == averaging);
    if let (Some(area), Some(equal)) = (with(Averaging::Area), with(Averaging::Equal)) {
        bail!(
            "{} has PyCECT's means, weighted by area, and {} has means that weigh all cells alike. \
             Give model output on both sides, or PyCECT's files with NetCDF files that hold the cells' areas",
            area.name,
            equal.name
        );
    }
    Ok(())
}

fn complete(member: &RunMeans, first: &RunMeans) -> Result<()> {
    let unusable = |run: &RunMeans, what: String| {
        anyhow::anyhow!("member {} is unusable: {what}. Run it again or leave it out", run.name)
    };
    if let Some(Breach { variable, detail, .. }) = member.breaches.first() {
        return Err(unusable(member, format!("{variable} {detail}, compared with {}", first.name)));
    }
    if let Some(more) = member.extras.first() {
        return Err(unusable(first, format!("it lacks {more}, which {} has", member.name)));
    }
    for (lacking, other) in [(member, first), (first, member)] {
        for (name, theirs) in &other.means {
            let Some(ours) = lacking.means.get(name) else {
                return Err(unusable(lacking, format!("{name} is missing")));
            };
            if ours.nonfinite > theirs.nonfinite || !ours.value.is_finite() {
                return Err(unusable(lacking, format!("{name} has NaN or infinite values")));
            }
        }
    }
    Ok(())
}

/// Whether a variable has a deviation to be scored by. A member that would make it up alone is an error.
fn varies(members: &[RunMeans], variable: &str) -> Result<bool> {
    let mut sorted: Vec<_> =
        members.iter().map(|member| (member.means[variable], &member.name)).collect();
    sorted.sort_by(|a, b| a.0.value.total_cmp(&b.0.value));
    let distinct = sorted.chunk_by(|a, b| a.0.value == b.0.value).count();
    let Mean { value: median, rounding, .. } = sorted[sorted.len() / 2].0;

    let mut distances: Vec<_> =
        sorted.iter().map(|(mean, name)| ((mean.value - median).abs(), name)).collect();
    distances.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (usual, (furthest, name)) =
        (distances[distances.len() * 9 / 10].0, distances[distances.len() - 1]);
    // Something that seldom happens at all, such as hail, is no sign of a broken member.
    let is_rare = usual <= rounding && (median == 0.0 || furthest < median.abs());
    ensure!(
        is_rare || furthest <= BLOWN_UP * usual.max(rounding),
        "member {name} is over {BLOWN_UP} times further from the middle than most members in \
         {variable}, so the test would miss errors. Leave it out, or take a later step"
    );
    Ok(usual > rounding && distinct as f64 >= DISTINCT * members.len() as f64)
}
