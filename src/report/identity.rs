//! The result of `probe identity`, for the terminal.

use std::fmt::Write;

use super::text::{clip, first_lines, hanging};
use crate::outcome::Status;
use crate::outcome::identity::{Difference, Finding, Identity};

/// How many differences of one mode the terminal shows.
const SHOWN: usize = 5;

pub fn render(identity: &Identity) -> String {
    let mut text = String::new();
    let width =
        identity.modes.iter().map(|mode| mode.label().chars().count()).max().unwrap_or(0).min(30);
    for mode in &identity.modes {
        let Finding { status, summary, differences, notes, next, .. } = &mode.finding;
        let mut lines = summary.lines();
        let head = format!("{:>7}  {:<width$}  ", status.word(), clip(&mode.label(), width));
        text += &hanging(&head, lines.next().unwrap_or_default());
        let indent = " ".repeat(9);
        let others = differences.iter().skip(1).map(Difference::to_string);
        let others = first_lines(others, SHOWN - 1, |more| {
            format!("and {more} more; --format json lists all")
        });
        for line in lines.map(str::to_owned).chain(others).chain(notes.clone()) {
            text += &hanging(&indent, &line);
        }
        if let Some(next) = next {
            // Not wrapped, so that it can be pasted.
            let _ = writeln!(text, "{indent}next: {next}");
        }
    }
    let statuses = identity.modes.iter().map(|mode| mode.finding.status);
    text + &format!("{}: {}\n", identity.experiment, Status::tally(statuses))
}
