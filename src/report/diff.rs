//! A [`Diff`] for the terminal. Its length does not grow with the number of cells that differ.

use std::fmt::Write;

use super::inventory::some_left_out;
use super::text::{at_time, counted, first_lines, hanging, some_of};
use crate::diff::{
    Attributes, Cell, Diff, Differing, DigestFigures, Evidence, Figures, Likeness, OtherFiles,
    Value,
};
use crate::stats::Mismatch;

/// Of variables, of kinds of mismatch, and of names in a list.
const MOST_LISTED: usize = 10;

/// With `all`, no list is cut short.
pub fn text(diff: &Diff, all: bool) -> String {
    details(diff, &diff.variables, all) + &summary(diff)
}

/// With the variables of `part`, which holds one `step`. The verdict is that on all steps.
pub fn text_at(diff: &Diff, part: &Diff, step: usize, all: bool) -> String {
    let count = counted(part.variables.len(), "variable");
    let details = details(diff, &part.variables, all);
    format!("{details}step {step} has differences in {count}; over all steps:\n{}", summary(diff))
}

fn details(diff: &Diff, variables: &[Differing], all: bool) -> String {
    let most = if all { usize::MAX } else { MOST_LISTED };
    let mut lines = mismatches(&diff.mismatches, most);
    for variable in variables.iter().take(most) {
        let mut title = variable.variable.clone();
        if !variable.units.is_empty() {
            let _ = write!(title, " [{}]", variable.units);
        }
        if diff.streams > 1 {
            let _ = write!(title, " in {}", variable.stream);
        }
        match &variable.evidence {
            Evidence::Cells { dimensions, figures, .. } => {
                lines.extend(cells(&title, dimensions, figures))
            }
            Evidence::Digests(figures) => lines.extend(digests(&title, variable, figures)),
        }
    }
    if variables.len() > most {
        lines.push(format!("and {} more variables; --all lists them\n", variables.len() - most));
    }
    let Attributes { differing, within_bounds, text } = &diff.attributes;
    for (lead, changes) in [
        ("other attributes: ", differing),
        ("attributes within bounds: ", within_bounds),
        ("other text in attributes, which does not count: ", text),
    ] {
        if !changes.is_empty() {
            lines.push(hanging("", &format!("{lead}{}", super::inventory::changes(changes, most))));
        }
    }
    if !differing.is_empty() {
        lines.push("to leave an attribute out: --ignore 'FILE:NAME=REASON'\n".into());
    }
    let OtherFiles { other_bytes, only_in_a, only_in_b, logs, numbers_only } = &diff.files;
    let kinds = [
        ("other bytes: ", other_bytes),
        ("only in A: ", only_in_a),
        ("only in B: ", only_in_b),
        ("differs; not compared, because it looks like a log: ", logs),
        ("free text, compared only in the numbers that are judged: ", numbers_only),
    ];
    for (lead, files) in kinds.into_iter().filter(|(_, files)| !files.is_empty()) {
        lines.push(hanging("", &format!("{lead}{}", some_of(files, most))));
    }
    if diff.files.differ() {
        lines.push("to leave a file out: --ignore 'PATTERN=REASON'\n".into());
    }
    if !diff.unread.is_empty() {
        let unread = Vec::from_iter(diff.unread.iter().map(ToString::to_string));
        lines.push(hanging(
            "not compared: ",
            &if all { unread.join(", ") } else { some_left_out(&diff.unread, most) },
        ));
    }
    if !lines.is_empty() {
        lines.push("\n".into());
    }
    lines.concat()
}

/// One line for all the variables that differ in the same way.
fn mismatches(all: &[Mismatch], most: usize) -> Vec<String> {
    let groups = super::verdict::grouped(all, most).into_iter().map(|line| hanging("  ", &line));
    let mut lines = first_lines(groups, most, |more| {
        format!("  and {more} more such lines; --all lists them\n")
    });
    if !lines.is_empty() {
        lines.insert(0, "B is not laid out like A:\n".into());
    }
    lines
}

fn cells(title: &str, dimensions: &[String], figures: &Figures) -> Vec<String> {
    let Figures { cells, differing, beyond, mask, nonfinite, .. } = *figures;
    let mut counts = format!("{title}: {differing} of {cells} cells differ");
    if beyond == 0 {
        counts += ", all within bounds";
    } else if beyond < differing {
        let _ = write!(counts, ", {beyond} beyond bounds");
    }
    for (count, how) in [(mask, "in being missing"), (nonfinite, "by NaN or infinity")] {
        if count > 0 {
            let _ = write!(counts, ", {count} {how}");
        }
    }
    let mut lines = vec![hanging("", &counts)];
    if let Some(digits) = figures.digits {
        let Figures { max_difference, max_relative, rms, normalized_rms, .. } = figures;
        let ulps = figures.max_ulps.map_or(String::new(), |ulps| match ulps {
            ..1_000_000 => format!(", {ulps} ULP"),
            _ => format!(", {:.1e} ULP", ulps as f64),
        });
        let text = format!(
            "{max_difference:.3e} (relative {max_relative:.1e}{ulps}), \
             RMS {rms:.3e} (normalized {normalized_rms:.1e}), {digits:.1} digits"
        );
        lines.push(hanging("  max    ", &text));
    }
    let worst = figures.worst.as_ref().filter(|&worst| Some(worst) != figures.first.as_ref());
    for (label, cell) in [("first", figures.first.as_ref()), ("worst", worst)] {
        lines.extend(cell.map(|cell| {
            let text =
                format!("{}: {} -> {}", place(cell, dimensions), value(cell.a), value(cell.b));
            hanging(&format!("  {label}  "), &text)
        }));
    }
    lines
}

fn place(cell: &Cell, dimensions: &[String]) -> String {
    let mut names: Vec<_> =
        ["step"].into_iter().chain(dimensions.iter().map(String::as_str)).collect();
    let indices = match &cell.fortran_index {
        Some(indices) => {
            names.reverse();
            indices.clone()
        }
        None => [&[cell.step], &cell.index[..]].concat(),
    };
    let pairs: Vec<_> =
        names.iter().zip(indices).map(|(name, at)| format!("{name}={at}")).collect();
    let [open, close] = if cell.fortran_index.is_some() { ['(', ')'] } else { ['[', ']'] };
    format!("{open}{}{close}", pairs.join(", "))
}

fn value(value: Value) -> String {
    match value {
        Value::Missing => "missing".into(),
        Value::Physical(number) => format!("{number:?}"),
    }
}

fn digests(title: &str, variable: &Differing, figures: &DigestFigures) -> [String; 2] {
    let DigestFigures { steps, differing_steps, max_statistic_difference: largest, .. } = *figures;
    let step = variable.first_step.unwrap_or(0);
    let level = figures.first_level.map_or(String::new(), |level| format!(", level {level}"));
    let mask = if figures.mask_differs { "; the masks differ too" } else { "" };
    let head =
        format!("{title}: {differing_steps} of {steps} steps differ, first step {step}{level}");
    [
        hanging("", &head),
        format!("  a level's mean, min or max differs by up to {largest:.3e}{mask}\n"),
    ]
}

fn summary(diff: &Diff) -> String {
    let compared = counted(diff.compared, "variable");
    let from_one = diff.variables.first().is_some_and(|first| match &first.evidence {
        Evidence::Cells { figures, .. } => {
            figures.first.as_ref().is_some_and(|cell| cell.fortran_index.is_some())
        }
        Evidence::Digests(_) => false,
    });
    match diff.verdict {
        Likeness::Identical if diff.by_digest => {
            format!("IDENTICAL  {compared}, by their digests\n")
        }
        Likeness::Identical => format!("IDENTICAL  {compared}, bit for bit\n"),
        Likeness::WithinBounds if diff.variables.is_empty() => {
            format!("WITHIN BOUNDS  {compared} bit for bit, but not their attributes\n")
        }
        Likeness::WithinBounds => {
            format!("WITHIN BOUNDS  {} of {compared} not bit for bit\n", diff.variables.len())
        }
        Likeness::Different => {
            let failing = diff.variables.iter().filter(|v| v.first_step.is_some()).count();
            let mut parts = Vec::new();
            if let Some(Differing { variable, first_step: Some(step), first_time, .. }) =
                diff.variables.first()
            {
                let (step, time) = (step + usize::from(from_one), at_time(*first_time));
                parts.push(format!(
                    "in {failing} of {compared}, first in {variable} at step {step}{time}"
                ));
            }
            if !diff.mismatches.is_empty() {
                parts.push("in layout".into());
            }
            if !diff.attributes.differing.is_empty() {
                parts.push("in attributes".into());
            }
            if diff.files.differ() {
                parts.push("in files that hold no variables".into());
            }
            let savepoint = diff
                .savepoint
                .as_ref()
                .map(|name| format!("; the first savepoint that differs is {name}"));
            hanging("DIFFERENT  ", &(parts.join(", and ") + &savepoint.unwrap_or_default()))
        }
    }
}
