//! Judging a candidate's table by a baseline.

mod footprint;
mod invariants;
mod limits;
mod precision;
mod text;
mod verdict;

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};

use anyhow::{Result, ensure};
use rayon::prelude::*;

use crate::experiment::acceptance::Acceptance;
use crate::stats::{Mismatch, MismatchKind, Role, Series, Table, Timeline, align_at};
use crate::tolerance::{
    Baseline, Breach, Measures, Safeguard, Scale, deviations, is_exact, sensitivity,
};
pub use footprint::Footprint;
use limits::LimitRules;
pub(crate) use limits::Selector;
pub use verdict::{
    Allowed, Crash, Rerun, StepVerdict, Unchecked, VariableVerdict, Verdict, WorstStatistic,
};

/// `acceptance` must hold only what applies to this candidate; see [`Acceptance::for_build`].
pub fn judge(
    baseline: &Baseline,
    name: &str,
    candidate: &Table,
    acceptance: &Acceptance,
) -> Result<Verdict> {
    let mut verdict = Verdict::empty(baseline, name, acceptance)?;
    let reference = &baseline.reference;
    let allowances = LimitRules::new(acceptance, verdict.factor)?;
    ensure!(
        reference.series.iter().any(|series| series.role == Role::Field
            && !allowances.waives(&series.stream, &series.variable)),
        "every field is waived, so there is nothing to judge; narrow the waivers"
    );
    let mut candidate = Cow::Borrowed(candidate);
    if candidate.is_newer_than(reference) {
        candidate.to_mut().narrow_to_format_1(reference);
    }
    ensure!(
        candidate.inventory.stated.is_some() || reference.inventory.judged_names().is_empty(),
        "the baseline judges attributes or counts, and this table is from an older probe, which kept \
         none; give the run's folder in place of its table, or use --fresh"
    );
    if candidate.is_unprepared_for(reference) {
        candidate.to_mut().prepare_for(reference);
    }
    let candidate = &*candidate;
    precision::ensure_noise_fits(baseline, acceptance.precision)?;
    reference.ensure_text_like(candidate)?;
    let alignment = align_at(reference, candidate, acceptance.precision)?;
    verdict.notes.extend(precision::note(baseline, acceptance.precision, &alignment));
    let safeguards: HashMap<_, _> =
        baseline.safeguards.iter().map(|guard| ((&guard.stream, &guard.variable), guard)).collect();
    let timeline = Timeline::of(reference);
    let pairs = reference.series.par_iter().zip(&baseline.spread).zip(&alignment.partners);
    let judged: Vec<_> = pairs
        .filter(|((ours, _), _)| !allowances.waives(&ours.stream, &ours.variable))
        .filter_map(|((ours, spread), theirs)| {
            let safeguard = safeguards.get(&(&ours.stream, &ours.variable)).copied();
            Some(judge_variable(ours, spread, safeguard, (*theirs)?, &allowances, &timeline))
        })
        .collect();

    verdict.mismatches = alignment.mismatches;
    verdict.mismatches.retain(|mismatch| !allowances.waives(&mismatch.stream, &mismatch.variable));
    for (variable, mismatch) in judged {
        verdict.variables.extend(variable);
        verdict.mismatches.extend(mismatch);
    }
    verdict.mismatches.extend(invariants::broken(
        &acceptance.invariant,
        reference,
        &alignment.partners,
        candidate,
    )?);
    verdict.variables.sort_by(VariableVerdict::by_urgency);
    let start = |own: &VariableVerdict| {
        Some((reference.find(&own.stream, &own.variable)?, own.first?.step))
    };
    verdict.savepoint =
        timeline.first_savepoint(verdict.failures().filter_map(start), &verdict.mismatches);
    if verdict.savepoint.is_some() {
        verdict.variables.sort_by_key(|own| (own.first.is_none(), own.onset));
    }
    verdict.footprint = Footprint::at_start(&verdict.variables);
    if let [(ours, theirs), rest @ ..] = &alignment.renamed[..] {
        let more = if rest.is_empty() {
            String::new()
        } else {
            format!(", and {} more likewise", rest.len())
        };
        verdict.notes.push(format!("judged {theirs} as the reference's {ours}{more}"));
    }
    verdict.notes.extend(text::advice(
        [reference, candidate],
        &verdict.mismatches,
        &alignment.renamed,
    ));
    verdict.notes.extend(text::advice_on_attributes(reference, &verdict));
    verdict.changed = reference.unjudged_changes(candidate)?;
    verdict.unchecked = alignment.extras.into_iter().map(Unchecked::Added).collect();
    let known: BTreeSet<_> = reference.left_out().into_iter().collect();
    let unread = candidate.left_out().into_iter().filter(|own| !known.contains(own));
    verdict.unchecked.extend(unread.map(Unchecked::LeftOut));
    verdict.passed = verdict.mismatches.is_empty()
        && verdict.variables.iter().all(|variable| variable.first.is_none());
    Ok(verdict)
}

fn other_digest(ours: &Series, theirs: &Series) -> Option<Mismatch> {
    let (step, _) =
        ours.step_pairs(theirs).find(|&(a, b)| ours.steps[a].digest != theirs.steps[b].digest)?;
    let content = if ours.role == Role::Text { "text" } else { "bytes" };
    Some(Mismatch::of(ours, MismatchKind::Bits, format!("has other {content} at step {step}")))
}

fn judge_variable(
    ours: &Series,
    spread: &[Measures],
    safeguard: Option<&Safeguard>,
    theirs: &Series,
    allowances: &LimitRules,
    timeline: &Timeline,
) -> (Option<VariableVerdict>, Option<Mismatch>) {
    if ours.role.is_digest() {
        return (None, other_digest(ours, theirs));
    }
    let scales = Scale::of(ours);
    let found = deviations(ours, &scales, theirs);
    let mut mismatch = found.iter().enumerate().find_map(|(step, found)| {
        let (level, cells) = found.nonfinite?;
        let detail = format!(
            "has {cells} new NaN or infinite cell{} at step {step}, level {level}",
            if cells == 1 { "" } else { "s" }
        );
        Some(Mismatch::of(ours, MismatchKind::NonFinite, detail))
    });
    mismatch = mismatch.or_else(|| {
        let (step, level) = found.iter().enumerate().find_map(|(step, found)| Some((step, found.remasked?)))?;
        let detail = format!("has most cells missing where the reference has values, or the reverse, at step {step}, level {level}");
        Some(Mismatch::of(ours, MismatchKind::Mask, detail))
    });
    // Alignment has compared its values.
    if ours.role == Role::Label {
        return (None, mismatch);
    }
    let allowance = allowances.of(ours, theirs);
    let limits = allowance.limits(ours, &scales, spread);
    let steps: Vec<_> = (found.iter().zip(&limits).zip(&ours.steps))
        .map(|((found, &limit), step)| StepVerdict {
            time: step.time,
            missing: !found.is_paired,
            deviation: found.deviation.by,
            limit,
            level: found.level,
        })
        .collect();
    let findings = || steps.iter().enumerate().map(|(number, step)| step.finding(number));
    let first = findings().find(|finding| finding.ratio > 1.0);
    let worst = findings()
        .reduce(|worst, next| if next.ratio > worst.ratio { next } else { worst })
        .expect("a series has a step");
    // Large integers can differ by less than their statistics resolve.
    let other_bits =
        (0..found.len()).find(|&step| found[step].deviation.bits_differ && is_exact(&limits[step]));
    if let Some(step) = other_bits.filter(|_| first.is_none() && ours.storage == theirs.storage) {
        mismatch.get_or_insert(Mismatch::of(
            ours,
            MismatchKind::Bits,
            format!(
                "has other integers than the reference at step {step}, although no member \
                 changes them"
            ),
        ));
    }
    if let Some(safeguard) = safeguard.filter(|_| first.is_none() && mismatch.is_none()) {
        let breach = safeguard.breach(ours, &scales, theirs, |step, magnitude, spread| {
            allowance.limit(&scales[step], magnitude, spread)
        });
        mismatch = breach.map(|breach| breached(ours, breach));
    }
    let variable = VariableVerdict {
        stream: ours.stream.clone(),
        variable: ours.variable.clone(),
        units: ours.units.clone(),
        within_single_precision: first.is_some()
            && limits::within_single_precision(ours, &scales, &steps),
        footprint: first.and_then(|WorstStatistic { step, .. }| {
            Footprint::of(ours, theirs, step, &scales[step], &limits[step])
        }),
        sensitivity: sensitivity(ours, &limits),
        onset: first.map(|first| timeline.onset(ours, first.step)).unwrap_or_default(),
        first,
        worst,
        steps,
    };
    (Some(variable), mismatch)
}

fn breached(series: &Series, breach: Breach) -> Mismatch {
    let detail = match breach {
        Breach::Flat { step, level } => {
            format!(
                "has one value in all cells at step {step}, level {level}, but varies in the \
                 reference and in all members"
            )
        }
        Breach::SmallValue { step, level, expected, found } => {
            format!(
                "is {found:e} instead of {expected:e} at step {step}, level {level}; all members \
                 are far closer to the reference"
            )
        }
    };
    Mismatch::of(series, MismatchKind::Invariant, detail)
}
