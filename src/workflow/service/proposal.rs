//! Comparing a proposed baseline with the accepted one, and blessing it.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::freshness::outdated;
use crate::experiment::{Experiment, quote};
use crate::report::changes::{self, Changes, Moved, Widened};
use crate::stats::{Role, Series, align};
use crate::store::{baseline, proposal};
use crate::tolerance::{Baseline, Measures, Provenance, Scale, Statistic, deviations, ratio};
use crate::workflow::derive::proposal_folder;
use crate::workflow::runs::shown;

/// A limit follows its variable's magnitude, so a smaller change than this says nothing.
const NOTABLE: f64 = 1.01;

#[derive(Debug, Serialize)]
pub struct Blessed {
    /// The file that holds the reason and the changes.
    pub record: PathBuf,
    /// `None` if an earlier call that was cut short had accepted the proposal already.
    pub changes: Option<Changes>,
    /// What has changed in the experiment since the proposal was derived.
    pub stale: Vec<&'static str>,
}

pub fn is_waiting(experiment: &Experiment) -> bool {
    baseline::is_baseline(&proposal_folder(experiment))
}

/// What has changed in the reference since the proposal was derived, as far as can be told.
pub(super) fn overtaken(experiment: &Experiment) -> Vec<&'static str> {
    let provenance = baseline::provenance(&proposal_folder(experiment));
    let mut parts = provenance.and_then(|then| outdated(experiment, &then)).unwrap_or_default();
    // `probe tolerance -n` takes other members on purpose.
    parts.retain(|part| *part != "members");
    parts
}

/// What a report should say of the proposal, if there is one.
pub fn note(experiment: &Experiment) -> Option<String> {
    is_waiting(experiment).then(|| match &overtaken(experiment)[..] {
        [] => format!("checks use the accepted baseline; a proposal waits for {}", command(experiment)),
        parts => format!(
            "a proposed baseline is older than the reference's {}; probe suite --refresh replaces it",
            parts.join(" and ")
        ),
    })
}

/// The command that accepts the experiment's proposal.
pub fn command(experiment: &Experiment) -> String {
    format!("probe bless {} --reason TEXT", argument(experiment))
}

/// How a command in the current folder names the experiment.
pub(super) fn argument(experiment: &Experiment) -> String {
    let by_name = Experiment::find(Some(&experiment.name))
        .is_ok_and(|found| found.folder == experiment.folder);
    match by_name && !experiment.name.starts_with('-') {
        true => quote(&experiment.name),
        false => quote(&PathBuf::from(".").join(&experiment.path).to_string_lossy()),
    }
}

/// Accepts the proposal, and records why. One that is outdated is taken only by `force`.
pub fn bless(experiment: &Experiment, reason: &str, force: bool) -> Result<Blessed> {
    ensure!(!reason.trim().is_empty(), "the reason is empty; say why the new numbers are right");
    let changed = overtaken(experiment);
    ensure!(
        force || changed.is_empty(),
        "the reference's {} changed after the proposal was derived; derive it again with probe suite \
         --refresh, or add --force if it comes from another machine",
        changed.join(" and ")
    );
    let place = experiment.baseline_folder();
    let (mut changes, mut stale) = (None, Vec::new());
    let record = proposal::accept(&waiting(experiment)?, &place, reason.trim(), |proposed| {
        let changes = changes.insert(against_accepted(experiment, proposed));
        stale = outdated(experiment, &proposed.provenance).unwrap_or_default();
        changes::render(changes, usize::MAX)
    })?;
    Ok(Blessed { record: shown(&place).join(record), changes, stale })
}

/// Removes the proposal.
pub fn reject(experiment: &Experiment) -> Result<()> {
    proposal::discard(&waiting(experiment)?)
}

fn waiting(experiment: &Experiment) -> Result<PathBuf> {
    ensure!(
        is_waiting(experiment),
        "no proposal is waiting for {}; probe tolerance and probe suite --refresh make one when the numbers change",
        experiment.name
    );
    Ok(proposal_folder(experiment))
}

/// What `proposed` would change. An accepted baseline that is damaged has to be replaceable too.
pub fn against_accepted(experiment: &Experiment, proposed: &Baseline) -> Changes {
    let accepted =
        baseline::read(&experiment.baseline_folder()).ok().context("it is missing or damaged");
    accepted.and_then(|accepted| between(&accepted, proposed)).unwrap_or_else(|error| Changes {
        causes: vec![format!("cannot compare with the accepted baseline: {error:#}")],
        ..Changes::default()
    })
}

fn between(accepted: &Baseline, proposed: &Baseline) -> Result<Changes> {
    let alignment = align(&accepted.reference, &proposed.reference)?;
    let lost = alignment
        .mismatches
        .iter()
        .map(|lost| format!("{} in {} {}", lost.variable, lost.stream, lost.detail));
    let mut changes = Changes {
        causes: causes(&accepted.provenance, &proposed.provenance),
        lost: lost.collect(),
        added: alignment.extras,
        ..Changes::default()
    };
    let limits = |baseline: &Baseline, place: usize| -> Vec<_> {
        baseline.spread[place]
            .iter()
            .map(|spread| spread.scaled(baseline.provenance.factor))
            .collect()
    };
    for (place, (old, new)) in accepted.reference.series.iter().zip(alignment.partners).enumerate()
    {
        let Some(new) = new.filter(|_| old.role != Role::Label) else { continue };
        let new_place =
            proposed.reference.series.element_offset(new).context("a series of another table")?;
        let (before, after) = (limits(accepted, place), limits(proposed, new_place));
        let pairs =
            || old.step_pairs(new).map(|(step, new_step)| (step, &before[step], &after[new_step]));
        changes.compared += 1;
        changes.moved.extend(moved(old, new, &before));
        let widened = pairs().map(|(step, before, after)| {
            let (statistic, ratio) = after.worst(before);
            let (stream, variable) = (old.stream.clone(), old.variable.clone());
            Widened {
                stream,
                variable,
                step,
                statistic,
                from: before[statistic],
                to: after[statistic],
                ratio,
            }
        });
        match widened
            .filter(|widened| widened.ratio > NOTABLE)
            .max_by(|a, b| a.ratio.total_cmp(&b.ratio))
        {
            Some(widened) => changes.widened.push(widened),
            None if pairs().any(|(_, before, after)| before.worst(after).1 > NOTABLE) => {
                changes.tightened.push(old.variable.clone());
            }
            None => {}
        }
    }
    changes.moved.sort_by(|a, b| b.ratio.total_cmp(&a.ratio));
    changes.widened.sort_by(|a, b| b.ratio.total_cmp(&a.ratio));
    Ok(changes)
}

fn moved(old: &Series, new: &Series, limits: &[Measures]) -> Option<Moved> {
    let scales = Scale::of(old);
    let found: Vec<_> = deviations(old, &scales, new).iter().map(|found| found.deviation).collect();
    let relative = found
        .iter()
        .zip(&scales)
        .map(|(found, scale)| ratio(found.by[Statistic::Field], scale.magnitude));
    Some(Moved {
        stream: old.stream.clone(),
        variable: old.variable.clone(),
        first_step: found
            .iter()
            .position(|found| found.bits_differ || found.by != Measures::default())?,
        relative: relative.fold(0.0, f64::max),
        ratio: found
            .iter()
            .zip(limits)
            .map(|(found, limit)| found.by.worst(limit).1)
            .fold(0.0, f64::max),
    })
}

fn causes(old: &Provenance, new: &Provenance) -> Vec<String> {
    let parts = old
        .fingerprint
        .as_ref()
        .zip(new.fingerprint.as_ref())
        .map(|(old, new)| old.differences(new));
    let (before, after) = (old.members.len(), new.members.len());
    let causes = [
        parts
            .filter(|parts| !parts.is_empty())
            .map(|parts| format!("the reference's {} changed", parts.join(" and "))),
        (before != after).then(|| format!("the members went from {before} to {after}")),
        (before == after && old.members != new.members)
            .then(|| "the members are others".to_owned()),
        (old.amplitude != new.amplitude)
            .then(|| format!("the amplitude went from {:e} to {:e}", old.amplitude, new.amplitude)),
        (old.factor != new.factor)
            .then(|| format!("the factor went from {} to {}", old.factor, new.factor)),
    ];
    causes.into_iter().flatten().collect()
}
