//! What a proposed baseline would change.

use anyhow::{Context, Result};

use crate::outcome::changes::{Changes, Moved, Widened};
use crate::stats::{Mismatch, Role, Series, align};
use crate::tolerance::{Baseline, Measures, Provenance, Scale, Statistic, deviations, ratio};

/// A limit follows its variable's magnitude, so a smaller change than this says nothing.
const NOTABLE: f64 = 1.01;

pub fn between(accepted: &Baseline, proposed: &Baseline) -> Result<Changes> {
    let alignment = align(&accepted.reference, &proposed.reference)?;
    let lost = alignment.mismatches.iter().map(Mismatch::sentence);
    let mut changes = Changes {
        causes: causes(&accepted.provenance, &proposed.provenance),
        lost: lost.collect(),
        added: alignment.extras,
        ..Changes::default()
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
            let (from, to) = (before[statistic], after[statistic]);
            Widened { stream, variable, step, statistic, from, to, ratio }
        });
        let widened = widened.filter(|widened| widened.ratio > NOTABLE);
        match widened.max_by(|a, b| a.ratio.total_cmp(&b.ratio)) {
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

fn limits(baseline: &Baseline, place: usize) -> Vec<Measures> {
    baseline.spread[place].iter().map(|spread| spread.scaled(baseline.provenance.factor)).collect()
}

fn moved(old: &Series, new: &Series, limits: &[Measures]) -> Option<Moved> {
    let scales = Scale::of(old);
    let found: Vec<_> = deviations(old, &scales, new).iter().map(|found| found.deviation).collect();
    let first_step =
        found.iter().position(|own| own.bits_differ || own.by != Measures::default())?;
    let (mut relative, mut worst) = (0f64, 0f64);
    for ((found, scale), limit) in found.iter().zip(&scales).zip(limits) {
        relative = relative.max(ratio(found.by[Statistic::Field], scale.magnitude));
        worst = worst.max(found.by.worst(limit).1);
    }
    let (stream, variable) = (old.stream.clone(), old.variable.clone());
    Some(Moved { stream, variable, first_step, relative, ratio: worst })
}

fn causes(old: &Provenance, new: &Provenance) -> Vec<String> {
    let both = old.fingerprint.as_ref().zip(new.fingerprint.as_ref());
    let parts = both.map(|(old, new)| old.differences(new).join(" and ")).unwrap_or_default();
    let (before, after) = (old.members.len(), new.members.len());
    let causes = [
        (!parts.is_empty()).then(|| format!("the reference's {parts} changed")),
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
