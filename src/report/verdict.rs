//! A check's verdict for the terminal: 100 columns and about one screen.

use indexmap::IndexMap;

use super::baseline::{false_alarms, weakness};
use super::failure;
use super::sensitivity::{Sharpness, coverage};
use super::text::{
    WIDTH, clip, counted, distinct_names, excused, first_lines, hanging, number,
    some_kinds_with_causes, some_of,
};
use crate::check::{Allowed, Unchecked, VariableVerdict, Verdict};
use crate::experiment::Precision;
use crate::stats::{Mismatch, MismatchKind};

const MOST_MISMATCHES: usize = 5;

pub fn render(verdict: &Verdict) -> String {
    let mut out = hanging(
        if verdict.passed { "PASS  " } else { "FAIL  " },
        &format!("{}: {}", verdict.candidate, headline(verdict)),
    );
    if let Some(crash) = &verdict.crash {
        let lines = crash.log.lines().map(|line| format!("      | {}\n", clip(line, WIDTH - 8)));
        return out + &String::from_iter(lines);
    }
    match verdict.variables.first() {
        Some(closest) if verdict.passed => out += &hanging("      ", &margin(closest)),
        _ => out += &failures(verdict),
    }
    let differs = first_lines(mismatches(verdict), MOST_MISMATCHES, more_ways);
    out + "\n" + &lines(differs.into_iter().map(|own| ("differs", own)).chain(remarks(verdict)))
}

pub(super) fn more_ways(more: usize) -> String {
    format!("in {more} more ways; --format json lists all")
}

/// Each fact after a word for its kind.
pub(super) fn lines(facts: impl IntoIterator<Item = (&'static str, String)>) -> String {
    facts.into_iter().map(|(kind, text)| hanging(&format!("{kind:>10}  "), &text)).collect()
}

/// The verdict in a few words, without the candidate's name.
pub fn headline(verdict: &Verdict) -> String {
    let (all, factor) = (counted(verdict.variables.len(), "variable"), verdict.factor);
    let at = if verdict.precision == Precision::Single { ", at single precision" } else { "" };
    let from = verdict.savepoint.as_ref().map(|name| format!(", first at savepoint {name}"));
    let mut kinds = verdict.mismatches.iter().map(|mismatch| mismatch.kind);
    let words = match (&verdict.crash, verdict.failures().count()) {
        (Some(crash), _) => crash.cause.clone(),
        (None, 0) if verdict.passed => {
            let sensitivities = verdict.variables.iter().map(|variable| &variable.sensitivity);
            format!("{all} within {factor} × spread{at}; {}", coverage(sensitivities))
        }
        (None, 0) if kinds.all(|kind| kind == MismatchKind::Invariant) => {
            "an invariant is broken".into()
        }
        (None, 0) => "incomplete, or unlike the reference".to_owned(),
        (None, failed) => format!("{failed} of {all} beyond {factor} × spread{at}"),
    };
    words + &from.unwrap_or_default()
}

pub fn margin(closest: &VariableVerdict) -> String {
    let worst = &closest.worst;
    if worst.ratio == 0.0 {
        return "no statistic differs from the reference's at all".to_owned();
    }
    format!(
        "margin {}×: closest is {} ({} at step {}, level {}), {} against a limit of {}",
        number(1.0 / worst.ratio),
        closest.variable,
        worst.statistic.label(),
        worst.step,
        worst.level,
        number(worst.deviation),
        number(worst.limit)
    )
}

/// Of the variables, in their order.
fn names(verdict: &Verdict) -> Vec<String> {
    distinct_names(verdict.variables.iter().map(|own| (&*own.stream, &*own.variable)))
}

/// What `describe` makes of how sharp the check was.
pub fn sharpness<T>(verdict: &Verdict, describe: impl Fn(&Sharpness) -> T) -> T {
    let sensitivities = verdict.variables.iter().map(|variable| &variable.sensitivity);
    describe(&Sharpness::of(names(verdict).iter().zip(sensitivities)))
}

fn failures(verdict: &Verdict) -> String {
    let named = names(verdict).into_iter().zip(&verdict.variables);
    failure::table(&Vec::from_iter(named.filter(|(_, variable)| variable.first.is_some())))
}

/// A line for each thing that is wrong, with the variables that it is wrong in.
pub fn mismatches(verdict: &Verdict) -> Vec<String> {
    grouped(&verdict.mismatches, 5)
}

/// A line for each way in which variables differ, naming at `most` so many of them.
pub(super) fn grouped(mismatches: &[Mismatch], most: usize) -> Vec<String> {
    let mut groups = IndexMap::<&str, Vec<&str>>::new();
    mismatches.iter().for_each(|own| groups.entry(&own.detail).or_default().push(&own.variable));
    let line = |(detail, variables): (&str, Vec<&str>)| match &variables[1..] {
        [] => format!("{} {detail}", variables[0]),
        others => {
            format!("{} {detail}; the same for {}", variables[0], some_of(others, most.max(2) - 1))
        }
    };
    groups.into_iter().map(line).collect()
}

/// All that a reader has to know beside the failures, each with a word for its kind.
pub fn remarks(verdict: &Verdict) -> Vec<(&'static str, String)> {
    let allowed = |own: &Allowed| excused(&own.pattern, &own.variables, &own.reason);
    let named = Vec::from_iter(names(verdict).into_iter().zip(&verdict.variables));
    let single =
        Vec::from_iter(named.iter().filter(|own| own.1.within_single_precision).map(|own| &own.0));
    let blind = Vec::from_iter(named.iter().filter_map(|(name, variable)| {
        Some(format!("{name} from step {}", variable.sensitivity.blind_from?))
    }));
    let reveals = verdict.passed.then(|| sharpness(verdict, |all| all.sentence())).flatten();

    let mut remarks = Vec::from_iter(failure::remarks(verdict));
    remarks.extend(reveals.map(|text| ("reveals", text)));
    remarks.extend((!blind.is_empty()).then(|| ("blind", some_of(&blind, 4))));
    remarks.extend(verdict.inventory.iter().flat_map(super::inventory::lines));
    let unchecked = verdict.unchecked.iter().map(|own| match own {
        Unchecked::Added(name) => (name, None),
        Unchecked::LeftOut(left_out) => (&left_out.name, Some(&left_out.cause)),
    });
    remarks
        .extend((unchecked.len() > 0).then(|| ("unchecked", some_kinds_with_causes(unchecked, 6))));
    remarks.extend((!verdict.changed.is_empty()).then(|| {
        let changes = super::inventory::changes(&verdict.changed, 4);
        (
            "changed",
            format!("{changes}; not judged, since the ensemble does not show it to be an answer"),
        )
    }));
    remarks.extend(verdict.waived.iter().map(|waived| ("waived", allowed(waived))));
    remarks.extend(verdict.overridden.iter().map(|loosened| ("overridden", allowed(loosened))));
    let weaknesses = verdict.reliability.iter().flat_map(|known| &known.weaknesses);
    remarks.extend(weaknesses.map(|weak| ("weak", weakness(weak))));
    remarks.extend((!single.is_empty()).then(|| {
        let advice = "off by less than one float32 step; if the model computes in single precision, declare that \
                      (single_precision in [check], or --single-precision)";
        ("hint", format!("{}: {advice}", some_of(&single, 4)))
    }));
    let whole = |found: &&Mismatch| found.kind == MismatchKind::File;
    remarks.extend(verdict.mismatches.iter().find(whole).map(|found| {
        let advice = "has to be identical, since no member changed it. If it is not a result of the \
             model, ignore it and derive the baseline again";
        ("hint", format!("{} {advice}", found.stream))
    }));
    remarks.extend(verdict.notes.iter().map(|note| ("note", note.clone())));
    if let Some(reliability) = &verdict.reliability {
        remarks.push(("baseline", false_alarms(reliability, verdict.baseline_factor)));
    }
    remarks
}
