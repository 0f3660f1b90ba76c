//! A suite's result for a merge request.

use std::fmt::Write;

use indexmap::IndexMap;

use crate::outcome::Status;
use crate::outcome::suite::{Evidence, Suite};
use crate::report::text::clip;

/// The start of every summary.
pub const MARK: &str = "<!-- Written by probe. -->";

/// Only inside a code span do forges leave markup, links, @names and #numbers alone.
fn code(text: &str) -> String {
    let text = clip(text, 1000);
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let (fence, pad) =
        ("`".repeat(longest + 1), if longest > 0 || text.is_empty() { " " } else { "" });
    format!("{fence}{pad}{text}{pad}{fence}")
}

pub fn render(suite: &Suite) -> String {
    let mut out = format!("{MARK}\n### probe suite: {}\n\n{}", suite.status.word(), suite.tally());
    if !suite.revision.is_empty() {
        let _ = write!(out, " at {}", code(&suite.revision));
    }
    out += ".\n";
    for section in &suite.experiments {
        let _ = writeln!(out, "\n#### {}\n", code(&section.name));
        // Items with the same thing to say share a line, and a mode that passed has nothing to say.
        let mut groups = IndexMap::<(Status, Vec<String>), Vec<String>>::new();
        for item in &section.items {
            let is_plain_pass = item.status == Status::Passed
                && matches!(item.evidence, Some(Evidence::Mode { .. }));
            let summary = (!is_plain_pass).then(|| item.summary.clone());
            let next = item.next.iter().map(|next| format!("next: {next}"));
            let said = summary.into_iter().chain(item.lines()).chain(next).collect();
            groups.entry((item.status, said)).or_default().push(code(&item.name));
        }
        // Passes last.
        groups.sort_by_key(|(status, _), _| (*status == Status::Passed, *status as usize));
        for ((status, said), names) in groups {
            let _ = writeln!(out, "- **{}** {}", status.word(), names.join(", "));
            said.iter().for_each(|line| out += &format!("  - {}\n", code(line)));
        }
        section.notes.iter().for_each(|note| out += &format!("- note: {}\n", code(note)));
    }
    out
}
