//! A consistency test's verdict for the terminal.

use std::collections::{BTreeMap, BTreeSet};

use super::text::{clip, counted, first_lines, hanging, line, number, some_of};
use super::verdict::more_ways;
use crate::ect::{COMPONENTS_TO_FAIL, EctVerdict, FAILING_SHARE, FALSE_ALARM_GOAL, Suspect};

const MOST_SUSPECTS: usize = 8;
const SMALLEST_SHARE: f64 = 0.02;
const MOST_BREACHES: usize = 6;

pub fn render(verdict: &EctVerdict) -> String {
    let (word, relation) =
        if verdict.passed { ("PASS  ", "are consistent with") } else { ("FAIL  ", "differ from") };
    let mut out = hanging(
        word,
        &format!("{} candidates {relation} the {} members", verdict.candidates, verdict.members),
    );
    out += &suspects(&verdict.suspects);
    out.push('\n');

    let mut lines = breaches(verdict);
    let numbers = verdict.components_out.iter().map(|component| component.number);
    let listed = if numbers.len() == 0 { "none".to_owned() } else { some_of(numbers, 16) };
    match verdict.triples {
        0 => {}
        1 => {
            let rule = format!("the test fails at {COMPONENTS_TO_FAIL} or more");
            lines.push(("components", format!("out in two of the three runs: {listed}; {rule}")))
        }
        all => {
            let (passed, least) = (verdict.triples_passed, 100.0 - 100.0 * FAILING_SHARE);
            lines.push(("triples", format!("{passed} of {all} pass; at least {least}% must pass")));
            lines.push(("components", format!("out in half of the runs or more: {listed}")));
        }
    }
    let (variables, explained) =
        (counted(verdict.variables.len(), "variable"), verdict.explained * 100.0);
    lines.push((
        "scored",
        format!(
            "{} components, with {explained:.0}% of the variance of {variables}; out beyond {} σ",
            verdict.components, verdict.sigma
        ),
    ));
    let percent = verdict.false_alarm_rate * 100.0;
    let mut text = format!("about {percent:.1}%, estimated from members that were left out");
    if verdict.false_alarm_rate > 2.0 * FALSE_ALARM_GOAL {
        text += "; leave out --sigma to have it chosen";
    }
    lines.push(("false alarms", text));
    for (lead, names, how) in [
        ("constant", &verdict.constant, "; they have to stay near the members' range"),
        ("dependent", &verdict.dependent, "; they have to keep their relation to the others"),
        ("unchecked", &verdict.unchecked, ""),
    ] {
        lines.extend((!names.is_empty()).then(|| (lead, some_of(names, 4) + how)));
    }
    lines.extend(verdict.waived.iter().map(|waived| ("waived", waived.clone())));
    lines.extend(verdict.notes.iter().map(|note| ("note", note.clone())));
    lines.iter().fold(out, |out, (kind, text)| out + &line(kind, text))
}

fn suspects(suspects: &[Suspect]) -> String {
    let shown: Vec<_> = suspects
        .iter()
        .take(MOST_SUSPECTS)
        .filter(|suspect| suspect.share >= suspects[0].share * SMALLEST_SHARE)
        .collect();
    let Some(width) =
        shown.iter().map(|suspect| suspect.variable.chars().count().clamp(8, 50)).max()
    else {
        return String::new();
    };
    let row = |name: &str, share: &str, shift: &str| {
        format!("  {:<width$}  {share:>20}  {shift:>13}\n", clip(name, width))
    };
    let rows = shown.iter().map(|Suspect { variable, share, shift }| {
        row(variable, &format!("{:.0}%", share * 100.0), &format!("{} σ", number(*shift)))
    });
    format!(
        "\n{}{}",
        row("variable", "share of the failure", "mean moved by"),
        String::from_iter(rows)
    )
}

/// A line for each thing that is wrong, with the variables and runs that it is wrong in.
fn breaches(verdict: &EctVerdict) -> Vec<(&'static str, String)> {
    let mut groups: BTreeMap<&str, [BTreeSet<&str>; 2]> = BTreeMap::new();
    for breach in &verdict.breaches {
        let [variables, runs] = groups.entry(&breach.detail).or_default();
        variables.insert(&breach.variable);
        runs.insert(&breach.run);
    }

    let line = |(detail, [variables, runs]): (&str, [BTreeSet<&str>; 2])| {
        let each = if variables.len() > 1 { "each of " } else { "" };
        format!("{each}{} {detail} (in {})", some_of(&variables, 5), some_of(&runs, 3))
    };
    let lines = first_lines(groups.into_iter().map(line), MOST_BREACHES, more_ways);
    lines.into_iter().map(|line| ("differs", line)).collect()
}
