//! What a failure rests on: the table of variables, and what a second run found.

use super::text::{WIDTH, clip, counted, hanging, number, plain, some_of};
use crate::check::{Footprint, Rerun, VariableVerdict, Verdict};

const MOST_ROWS: usize = 8;
const NAME_WIDTH: usize = 28;
const COLUMNS: usize = 10;
const HEADINGS: [&str; COLUMNS] = [
    "variable",
    "step",
    "level",
    "statistic",
    "deviation",
    "limit",
    "ratio",
    "peak",
    "levels",
    "cells",
];

/// A row for each of the first few `failures`, which come with their names.
pub(super) fn table(failures: &[(String, &VariableVerdict)]) -> String {
    if failures.is_empty() {
        return String::new();
    }
    let (shown, rest) = failures.split_at(failures.len().min(MOST_ROWS));
    let mut rows = vec![HEADINGS.map(String::from)];
    rows.extend(shown.iter().map(|(name, failure)| row(name, failure)));
    // Other tools' tables cannot tell levels and cells.
    let columns = if shown[0].1.footprint.is_some() { COLUMNS } else { COLUMNS - 2 };
    let mut out = format!("\n{}", aligned(&rows, columns));
    if !rest.is_empty() {
        let names = rest.iter().map(|(name, _)| name);
        out += &hanging("  ", &format!("also {}; --format json lists all", some_of(names, 8)));
    }
    out + "  each row is the first step that fails; ratio = deviation / limit; peak = the largest ratio\n"
}

fn row(name: &str, failure: &VariableVerdict) -> [String; COLUMNS] {
    let first = failure.first.unwrap_or(failure.worst);
    let (levels, cells) = failure.footprint.map_or_else(Default::default, |footprint| {
        let cells = footprint.cells.map_or("many".to_owned(), |cells| format!("about {cells}"));
        (format!("{}/{}", footprint.levels, footprint.of_levels), cells)
    });
    [
        name.to_owned(),
        first.step.to_string(),
        first.level.to_string(),
        first.statistic.label().to_owned(),
        number(first.deviation),
        number(first.limit),
        number(first.ratio),
        number(failure.worst.ratio),
        levels,
        cells,
    ]
}

/// The names get the room that the other columns leave.
fn aligned(rows: &[[String; COLUMNS]], columns: usize) -> String {
    let widest = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: Vec<_> = (0..columns).filter_map(widest).collect();
    let taken: usize = widths[1..].iter().map(|width| width + 2).sum();
    let name =
        widths[0].min(NAME_WIDTH).min(WIDTH.saturating_sub(taken + 2)).max(HEADINGS[0].len());
    let mut out = String::new();
    for row in rows {
        out += &format!("  {:<name$}", clip_stream(&row[0], name));
        out.extend(
            row.iter().zip(&widths).skip(1).map(|(text, width)| format!("  {text:>width$}")),
        );
        out.push('\n');
    }
    out
}

/// Shortens `STREAM:VARIABLE` in its stream, since the variable says more.
fn clip_stream(name: &str, width: usize) -> String {
    let (stream, variable) = name.split_at(name.rfind(':').unwrap_or(0));
    match width.checked_sub(variable.chars().count()).filter(|room| *room > 2) {
        Some(room) => clip(stream, room) + &plain(variable),
        None => clip(name, width),
    }
}

/// "about 3 cells on 2 levels".
pub fn extent(footprint: &Footprint) -> String {
    let cells = match footprint.cells {
        Some(cells) => format!("about {}", counted(cells as usize, "cell")),
        None => "many cells".to_owned(),
    };
    format!("{cells} on {}", counted(footprint.levels, "level"))
}

/// Where a failure starts and what a second run found, each with a word for its kind.
pub(super) fn remarks(verdict: &Verdict) -> impl Iterator<Item = (&'static str, String)> {
    let start = verdict.footprint.map(|footprint| {
        let variables = counted(footprint.variables, "variable");
        let likeness = match footprint.like_flip {
            true => "; the cause may be a threshold that flipped, or a local bug",
            false => "",
        };
        ("starts", format!("in {} of {variables}{likeness}", extent(&footprint)))
    });
    let failed = verdict.failures().count();
    start.into_iter().chain(verdict.rerun.as_ref().map(|found| ("rerun", rerun(found, failed))))
}

fn rerun(found: &Rerun, failed: usize) -> String {
    match found {
        Rerun::Persists { variables } => format!(
            "the failure persists with last-digit noise in the input, in {variables} of {}",
            counted(failed, "variable")
        ),
        Rerun::Moves => "with last-digit noise in the input, the build fails in another way".into(),
        Rerun::Vanishes => {
            "the failure vanishes with last-digit noise in the input, and repeats without it. \
                            A threshold may have flipped, or only this input reaches a bug"
                .into()
        }
        Rerun::Intermittent => {
            "the failure does not return with last-digit noise, and the same input gives \
                                other numbers each time. Look for a race or an uninitialised value"
                .into()
        }
        Rerun::Unknown { reason } => format!("a run with last-digit noise tells nothing: {reason}"),
    }
}

#[cfg(test)]
mod tests {
    use super::clip_stream;

    #[test]
    fn a_long_name_keeps_its_variable() {
        assert_eq!(clip_stream("state.t001.nc:PHIHYD", 14), "sta….nc:PHIHYD");
        assert_eq!(clip_stream("surfExpan_salt_mean", 9), "surf…mean");
    }
}
