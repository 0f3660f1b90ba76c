//! What a proposed baseline would change, in words.

use super::text::{counted, first_lines, line, number};
use crate::outcome::changes::{Changes, Moved, Widened};

/// How many lines of each kind a short summary has.
pub const BRIEF: usize = 6;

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
        let lines = kinds.into_iter().flat_map(|(kind, all)| {
            let shown = first_lines(all, most, |more| format!("and {more} more"));
            shown.into_iter().map(move |line| (kind, line))
        });
        lines.collect()
    }
}

pub fn render(changes: &Changes, most: usize) -> String {
    let lines = changes.lines(most).into_iter();
    lines.fold(line("changes", &changes.headline()), |out, (kind, text)| out + &line(kind, &text))
}
