//! What a proposed baseline would change.

use serde::Serialize;

use super::text::{counted, line, number};
use crate::tolerance::Statistic;

/// How many lines of each kind a short summary has.
pub const BRIEF: usize = 6;

/// How a proposed baseline differs from the accepted one.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Changes {
    /// What differs in how the two were derived.
    pub causes: Vec<String>,
    /// The variables whose reference has other values, the furthest first.
    pub moved: Vec<Moved>,
    /// The variables with a limit that grew, the most first.
    pub widened: Vec<Widened>,
    /// The variables with limits that shrank, and none that grew.
    pub tightened: Vec<String>,
    /// What the proposal lacks, or has in another form.
    pub lost: Vec<String>,
    /// What only the proposal has.
    pub added: Vec<String>,
    /// How many variables both have.
    pub compared: usize,
}

/// A variable whose reference has other values.
#[derive(Clone, Debug, Serialize)]
pub struct Moved {
    pub stream: String,
    pub variable: String,
    pub first_step: usize,
    /// The largest root-mean-square change, as a fraction of the variable's magnitude.
    pub relative: f64,
    /// The largest change over the accepted limit; above 1, the new reference would fail.
    pub ratio: f64,
}

/// A variable whose limit has grown.
#[derive(Clone, Debug, Serialize)]
pub struct Widened {
    pub stream: String,
    pub variable: String,
    /// With `statistic`, where the limit grew most.
    pub step: usize,
    pub statistic: Statistic,
    pub from: f64,
    pub to: f64,
    /// `to / from`. The largest float stands for a limit that was 0.
    pub ratio: f64,
}

impl Changes {
    /// The whole in one line.
    pub fn headline(&self) -> String {
        let beyond = self.moved.iter().filter(|moved| moved.ratio > 1.0).count();
        format!(
            "of {}, {} moved ({beyond} beyond the accepted limits), {} widened and {} tightened",
            counted(self.compared, "variable"),
            self.moved.len(),
            self.widened.len(),
            self.tightened.len()
        )
    }

    /// At most `most` lines of each kind, each with a word for that kind.
    pub fn lines(&self, most: usize) -> Vec<(&'static str, String)> {
        let moved = self.moved.iter().map(|Moved { stream, variable, first_step, relative, ratio }| {
            format!(
                "{variable} in {stream}, from step {first_step}: by {} of its size, {} × the accepted limit",
                number(*relative),
                number(*ratio)
            )
        });
        let widened = self.widened.iter().map(
            |Widened { stream, variable, step, statistic, from, to, ratio }| {
                format!(
                    "{variable} in {stream}, by {}%: from {} to {} ({} at step {step})",
                    number(((ratio - 1.0) * 100.0).min(f64::MAX)),
                    number(*from),
                    number(*to),
                    statistic.label()
                )
            },
        );
        let kinds = [
            ("cause", self.causes.clone()),
            ("lost", self.lost.clone()),
            ("moved", moved.collect()),
            ("widened", widened.collect()),
            ("added", self.added.clone()),
        ];
        let mut lines = Vec::new();
        for (kind, all) in kinds {
            let more = all.len().checked_sub(most).filter(|&more| more > 0);
            lines.extend(all.into_iter().take(most).map(|line| (kind, line)));
            lines.extend(more.map(|more| (kind, format!("and {more} more"))));
        }
        lines
    }
}

pub fn render(changes: &Changes, most: usize) -> String {
    let lines = changes.lines(most).into_iter();
    lines.fold(line("changes", &changes.headline()), |out, (kind, text)| out + &line(kind, &text))
}
