//! `select-members`: a few members whose tolerance passes all the others.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Result, ensure};
use rayon::prelude::*;

use super::members::MemberId;
use super::tables::rule::{Reference, Tolerance};
use super::tables::{Distances, Triple};
use super::tolerance::{self, StatsFiles};
use super::{CommandSettings, Level, Log};
use crate::formats::files;
use crate::report::text::some_of;

/// The search grows with the cube of this.
const MOST_MEMBERS: usize = 1000;
const FACTOR_STEP: f64 = 5.0;

pub fn run(settings: &CommandSettings, log: &mut dyn Log) -> Result<bool> {
    let total: usize = settings.whole("total-member-count")?;
    ensure!(
        (1..=MOST_MEMBERS).contains(&total),
        "--total-member-count goes from 1 to {MOST_MEMBERS}"
    );
    let kind = settings.text("member-type")?;
    let members: Vec<_> = (1..=total).map(|id| MemberId::new(&kind, id)).collect();
    let output = settings.only("tolerance-files")?;
    let ensemble = StatsFiles::open(settings.only("ensemble-files")?)?;
    let reference = &ensemble.reference;
    if settings.switch("enable-check-only")? {
        let (factor, tolerance) =
            (settings.number("factor", 0.0)?, tolerance::stored(reference, output.as_ref())?);
        let found =
            ensemble.measure(&members, |reference, member| Ok(reference.compare(member)))?;
        let pool = Pool { reference, members: &found };
        let failed = pool.failing(&tolerance, factor, 0..total).len();
        log.info(&format!("... {} member(s) out of {total} pass.", total - failed));
        return Ok(true);
    }

    let (fewest, most): (usize, usize) =
        (settings.whole("min-member-num")?, settings.whole("max-member-count")?);
    ensure!(
        fewest.max(1) <= most && most < total,
        "--max-member-count has to be at least {} and below --total-member-count, {total}",
        fewest.max(1)
    );
    let least_factor = settings.number("min-factor", 0.0)?;
    let most_factor = settings.number("max-factor", 0.0)?.max(least_factor);
    let list = settings.path("selected-members-file-name")?;
    let found = ensemble.measure(&members, Reference::member)?;
    let pool = Pool { reference, members: &found };
    let chosen = pool.choose(fewest, most, least_factor);
    let tolerance = pool.tolerance(&chosen);
    let Some(factor) = pool.smallest_factor(&tolerance, least_factor, most_factor) else {
        let limits = reference.limits(&tolerance, most_factor);
        let names = found.iter().flat_map(|member| reference.breaches(member, &limits));
        let names = some_of(BTreeSet::from_iter(names), 12);
        let text = format!(
            "ERROR: no {most} members pass all the others at a factor of up to {most_factor}; \
             allow more, or leave out the most sensitive variables: {names}"
        );
        log.write(Level::Error, &text);
        return Ok(false);
    };
    ensemble.write(Path::new(&output), &tolerance, &members, log)?;
    let ids: Vec<_> = chosen.iter().map(|&position| members[position].id.to_string()).collect();
    let ids = ids.join(",");
    log.info(&format!(
        "Writing selected members {ids} with tolerance factor {factor} to file {}",
        list.display()
    ));
    files::write(&list, format!("{ids}\nexport FACTOR={factor}"))?;
    Ok(true)
}

/// Members are given by their positions.
struct Pool<'a> {
    reference: &'a Reference,
    members: &'a [Distances],
}

impl Pool<'_> {
    fn tolerance(&self, chosen: &[usize]) -> Tolerance {
        let chosen: Vec<_> = chosen.iter().map(|&member| &self.members[member]).collect();
        self.reference.tolerance(&chosen, 0.0)
    }

    fn failing(
        &self,
        tolerance: &Tolerance,
        factor: f64,
        among: impl Iterator<Item = usize>,
    ) -> Vec<usize> {
        let limits = self.reference.limits(tolerance, factor);
        among.filter(|&member| self.fails(&self.members[member], &limits)).collect()
    }

    fn fails(&self, member: &Distances, limits: &[Vec<Triple>]) -> bool {
        !member.mismatches.is_empty() || self.reference.breaches(member, limits).next().is_some()
    }

    /// The first of `least`, `least + 5` and so on up to `most` at which every member passes.
    fn smallest_factor(&self, tolerance: &Tolerance, least: f64, most: f64) -> Option<f64> {
        let end = (((most - least) / FACTOR_STEP) as u64).saturating_add(1);
        let (mut low, mut high) = (0, end);
        while low < high {
            let middle = low.midpoint(high);
            let factor = least + FACTOR_STEP * middle as f64;
            match self.failing(tolerance, factor, 0..self.members.len()).is_empty() {
                true => high = middle,
                false => low = middle + 1,
            }
        }
        (low < end).then_some(least + FACTOR_STEP * low as f64)
    }

    /// Adds, in turn, the failing member that leaves the fewest failing; of equals, the first.
    fn choose(&self, fewest: usize, most: usize, factor: f64) -> Vec<usize> {
        let mut chosen = Vec::new();
        let mut failing = Vec::from_iter(0..self.members.len());
        while chosen.len() < most && !failing.is_empty() {
            let (added, left) = self.best(&chosen, &failing, factor);
            chosen.push(added);
            failing = left;
        }
        // Members that are wanted beyond the need are those that cover the most with no factor.
        while chosen.len() < fewest {
            let others: Vec<_> = (0..self.members.len()).filter(|m| !chosen.contains(m)).collect();
            chosen.push(self.best(&chosen, &others, 1.0).0);
        }
        chosen.sort_unstable();
        chosen
    }

    /// The best of `open` to add to `chosen`, and those of `open` that still fail then.
    fn best(&self, chosen: &[usize], open: &[usize], factor: f64) -> (usize, Vec<usize>) {
        let trials = open.par_iter().map(|&added| {
            let tolerance = self.tolerance(&[chosen, &[added]].concat());
            (added, self.failing(&tolerance, factor, open.iter().copied().filter(|&m| m != added)))
        });
        let best = trials.min_by_key(|(added, left)| (left.len(), *added));
        best.expect("some member is open")
    }
}
