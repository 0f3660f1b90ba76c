//! The page of one check.

use std::collections::HashMap;

use anyhow::Result;
use indexmap::IndexMap;
use serde::Serialize;

use super::cells::CellsSection;
use super::heat::{Cells, Columns, LEGEND};
use super::variable::{PlotData, VariableSection};
use crate::check::{Allowed, Crash, VariableVerdict, Verdict};
use crate::experiment::Precision;
use crate::explain::Explanation;
use crate::report::baseline::false_alarms;
use crate::report::failure::extent;
use crate::report::text::{counted, number};
use crate::report::verdict::{headline, mismatches, remarks};
use crate::stats::{Table, align_at};
use crate::tolerance::{Baseline, Measures, Statistic};

/// Only the worst so many are drawn. The rest are listed by name.
const MOST_DRAWN: usize = 1000;

#[derive(Serialize)]
struct CheckPage<'a> {
    passed: bool,
    candidate: &'a str,
    factor: String,
    headline: String,
    crash: &'a Option<Crash>,
    mismatches: Vec<String>,
    remarks: Vec<(&'static str, String)>,
    /// All that the mismatches and remarks shorten to "and 3 more".
    in_full: Vec<(&'static str, String)>,
    cells: Option<CellsSection>,
    legend: [&'static str; LEGEND.len()],
    /// What to call each statistic.
    labels: Measures<&'static str>,
    maps: Vec<HeatMap<'a>>,
    variables: Vec<ShownVariable<'a>>,
    undrawn: Vec<ShownVariable<'a>>,
    provenance: Vec<(&'static str, String)>,
}

/// A stream's heat map. Each row is a position among the page's variables, and its cells.
#[derive(Serialize)]
struct HeatMap<'a> {
    stream: &'a str,
    columns: Columns,
    rows: Vec<(usize, Cells)>,
}

#[derive(Serialize)]
struct ShownVariable<'a> {
    name: &'a str,
    stream: &'a str,
    passed: bool,
    /// Its largest deviation over the limit.
    ratio: f64,
    mismatches: Vec<&'a str>,
    overrides: Vec<&'a str>,
    /// The cells and levels of its first failure.
    extent: Option<String>,
    like_flip: bool,
    reveals: Option<f64>,
    blind_from: Option<usize>,
    section: Option<VariableSection>,
}

/// One file that needs nothing else. Without a `baseline`, as under probtest's rule, it has no
/// spread bands, levels or provenance. `candidate` is empty after a crash.
pub fn check_page(
    verdict: &Verdict,
    baseline: Option<&Baseline>,
    candidate: &Table,
    explanation: Option<&Explanation>,
) -> Result<String> {
    let evidence =
        baseline.map(|baseline| evidence(baseline, candidate)).transpose()?.unwrap_or_default();
    let mut variables = variables(verdict);
    let undrawn = variables.split_off(variables.len().min(MOST_DRAWN));
    for (shown, variable) in variables.iter_mut().zip(&verdict.variables) {
        shown.section = Some(VariableSection::new(
            variable,
            evidence.get(&(shown.stream, shown.name)).copied(),
        ));
    }
    let page = CheckPage {
        passed: verdict.passed,
        candidate: &verdict.candidate,
        factor: verdict.factor.to_string(),
        headline: headline(verdict),
        crash: &verdict.crash,
        mismatches: mismatches(verdict),
        remarks: remarks(verdict),
        in_full: in_full(verdict),
        cells: explanation.map(CellsSection::new).transpose()?,
        legend: LEGEND,
        labels: Measures(Statistic::ALL.map(Statistic::label)),
        maps: maps(&verdict.variables[..variables.len()], &evidence),
        variables,
        undrawn,
        provenance: baseline.map(provenance).unwrap_or_default(),
    };
    super::render(include_str!("check.html"), &page)
}

/// By stream and variable.
fn evidence<'a>(
    baseline: &'a Baseline,
    candidate: &'a Table,
) -> Result<HashMap<(&'a str, &'a str), PlotData<'a>>> {
    // The verdict has settled which variables count.
    let partners = align_at(&baseline.reference, candidate, Precision::Single)?.partners;
    let all = baseline.reference.series.iter().zip(&baseline.spread).zip(partners);
    Ok(all
        .map(|((reference, spread), candidate)| {
            ((&*reference.stream, &*reference.variable), PlotData { reference, spread, candidate })
        })
        .collect())
}

fn variables<'a>(verdict: &'a Verdict) -> Vec<ShownVariable<'a>> {
    let mut wrong: HashMap<(&str, &str), Vec<&str>> = HashMap::new();
    for mismatch in &verdict.mismatches {
        wrong.entry((&mismatch.stream, &mismatch.variable)).or_default().push(&mismatch.detail);
    }
    let mut reasons: HashMap<&str, Vec<&str>> = HashMap::new();
    for Allowed { variables, reason, .. } in &verdict.overridden {
        variables.iter().for_each(|variable| reasons.entry(variable).or_default().push(reason));
    }
    reasons.values_mut().for_each(Vec::dedup);
    let describe = |variable: &'a VariableVerdict| {
        let (stream, name) = (variable.stream.as_str(), variable.variable.as_str());
        let mismatches = wrong.get(&(stream, name)).cloned().unwrap_or_default();
        ShownVariable {
            name,
            stream,
            passed: variable.first.is_none() && mismatches.is_empty(),
            ratio: variable.worst.ratio,
            mismatches,
            overrides: reasons.get(name).cloned().unwrap_or_default(),
            extent: variable.footprint.as_ref().map(extent),
            like_flip: variable.footprint.is_some_and(|footprint| footprint.like_flip),
            reveals: variable.sensitivity.reveals,
            blind_from: variable.sensitivity.blind_from,
            section: None,
        }
    };
    verdict.variables.iter().map(describe).collect()
}

/// Streams in the order of their worst variables. Within each, what failed earliest comes first,
/// since that is nearest to the cause.
fn maps<'a>(
    variables: &'a [VariableVerdict],
    evidence: &HashMap<(&str, &str), PlotData>,
) -> Vec<HeatMap<'a>> {
    let mut streams = IndexMap::<&str, Vec<usize>>::new();
    (variables.iter().zip(0..))
        .for_each(|(own, at)| streams.entry(&own.stream).or_default().push(at));
    let maps = streams.into_iter().map(|(stream, mut members)| {
        members.sort_by_key(|&at| (variables[at].first.is_none(), variables[at].onset));
        // The reference's steps, so that a run that stops early leaves a gap.
        let steps = members.iter().map(|&at| {
            let known = evidence.get(&(stream, &*variables[at].variable));
            known.map_or(variables[at].steps.len(), |own| own.reference.steps.len())
        });
        let columns = Columns::new(steps.max().unwrap_or(0));
        let rows = members.iter().map(|&at| (at, columns.cells(&ratios(&variables[at]))));
        HeatMap { stream, rows: rows.collect(), columns }
    });
    maps.collect()
}

/// Deviation over limit at each step that the candidate has.
fn ratios(VariableVerdict { steps, .. }: &VariableVerdict) -> Vec<Option<f64>> {
    steps.iter().map(|own| (!own.missing).then(|| own.deviation.worst(&own.limit).1)).collect()
}

fn in_full(verdict: &Verdict) -> Vec<(&'static str, String)> {
    let allowed = |allowed: &Allowed| {
        format!("{} ({}): {}", allowed.pattern, allowed.variables.join(", "), allowed.reason)
    };
    let differs = verdict.mismatches.iter().map(|wrong| ("differs", wrong.sentence()));
    differs
        .chain(verdict.unchecked.iter().map(|unchecked| ("unchecked", unchecked.to_string())))
        .chain(verdict.changed.iter().map(|change| ("changed", change.to_string())))
        .chain(verdict.inventory.iter().flat_map(|account| {
            let volatile = account.volatile.iter().map(|own| ("volatile", own.to_string()));
            volatile.chain(account.ignored.iter().map(|own| ("ignored", own.to_string())))
        }))
        .chain(verdict.waived.iter().map(|waived| ("waived", allowed(waived))))
        .chain(verdict.overridden.iter().map(|loosened| ("overridden", allowed(loosened))))
        .collect()
}

fn provenance(
    Baseline { reference, provenance, reliability, .. }: &Baseline,
) -> Vec<(&'static str, String)> {
    let names = provenance.members.iter().map(|member| match member.seed {
        Some(seed) => format!("{} (seed {seed})", member.name),
        None => member.name.clone(),
    });
    let streams = counted(reference.streams().len(), "stream");
    let mut lines = vec![
        ("reference", format!("{} in {streams}", counted(reference.series.len(), "variable"))),
        ("members", format!("{}: {}", provenance.members.len(), Vec::from_iter(names).join(", "))),
        ("amplitude", format!("{:e}", provenance.amplitude)),
        ("false alarms", false_alarms(reliability, provenance.factor)),
    ];
    let least = reliability.smallest_factor.map_or("none".to_owned(), number);
    lines.push(("least factor", format!("{least} lets each member pass against the others")));
    if let Some(hashes) = &provenance.fingerprint {
        let parts = [
            ("executable", &hashes.executable),
            ("inputs", &hashes.inputs),
            ("settings", &hashes.settings),
        ];
        lines.extend(parts.map(|(part, hash)| (part, format!("hash {hash}"))));
    }
    lines
}
