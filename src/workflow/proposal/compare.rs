//! What a proposed baseline would change.

use anyhow::{Context, Result};

use crate::outcome::changes::{Changes, Moved, Widened};
use crate::stats::{Role, Series, align};
use crate::tolerance::{Baseline, Measures, Provenance, Scale, Statistic, deviations, ratio};

/// A limit follows its variable's magnitude, so a smaller change than this says nothing.
const NOTABLE: f64 = 1.01;

pub fn between(accepted: &Baseline, proposed: &Baseline) -> Result<Changes> {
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
            .then(|| "the baseline uses other members".to_owned()),
        (old.amplitude != new.amplitude)
            .then(|| format!("the amplitude went from {:e} to {:e}", old.amplitude, new.amplitude)),
        (old.factor != new.factor)
            .then(|| format!("the factor went from {} to {}", old.factor, new.factor)),
    ];
    causes.into_iter().flatten().collect()
}
