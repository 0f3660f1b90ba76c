//! Advice on a text variable or an attribute that differs.
//!
//! Noise moves neither the name of a compiler nor the names of the tracers, so no ensemble can tell
//! whether a text may change. The candidate fails, and the user decides.

use std::collections::BTreeSet;

use super::Verdict;
use crate::formats::statements::Kind;
use crate::stats::{Mismatch, MismatchKind, Role, Table, contrast};
use crate::tolerance::how_to_ignore;

/// `renamed` has the candidate's names for the reference's streams, where they differ.
pub fn advice(
    [reference, candidate]: [&Table; 2],
    mismatches: &[Mismatch],
    renamed: &[(String, String)],
) -> Option<String> {
    let is_text = |found: &&Mismatch| {
        let series = reference.find(&found.stream, &found.variable);
        matches!(found.kind, MismatchKind::Bits | MismatchKind::Shape)
            && series.is_some_and(|own| own.role == Role::Text)
    };
    let Mismatch { stream, variable, .. } = mismatches.iter().find(is_text)?;
    let their_stream = renamed.iter().find(|(ours, _)| ours == stream).map_or(stream, |own| &own.1);
    let texts = reference.text(stream, variable).zip(candidate.text(their_stream, variable));
    let shown = texts.filter(|(was, is)| was != is).map_or("differs".to_owned(), |(was, is)| {
        let [was, is] = contrast([was, is]);
        format!("is '{is}' instead of '{was}'")
    });
    let names = mismatches.iter().filter(is_text);
    let names = BTreeSet::from_iter(names.map(|own| format!("{}:{}", own.stream, own.variable)));
    Some(format!(
        "the text {variable} {shown}. If it only describes the build, derive the baseline again and {}",
        how_to_ignore(&names)
    ))
}

/// For a candidate that fails in attributes alone. A long version number or a timer that the twin
/// repeats looks like an answer.
pub fn advice_on_attributes(reference: &Table, verdict: &Verdict) -> Option<String> {
    let beyond = verdict.failures().map(|own| (&own.stream, &own.variable));
    let failed = beyond.chain(verdict.mismatches.iter().map(|own| (&own.stream, &own.variable)));
    let names = failed.map(|(stream, name)| {
        let is_attribute = match reference.inventory.find_stated(stream, name) {
            Some(stated) => stated.kind != Kind::Printed,
            None => name.contains('@'),
        };
        is_attribute.then(|| format!("{stream}:{name}"))
    });
    let names = names.collect::<Option<BTreeSet<_>>>().filter(|names| !names.is_empty())?;
    Some(format!(
        "only attributes fail. If one describes the build or the machine and is no answer, derive \
         the baseline again and {}",
        how_to_ignore(&names)
    ))
}
