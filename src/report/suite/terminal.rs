//! A suite's result in 100 columns.

use std::fmt::Write;

use crate::outcome::suite::Suite;
use crate::report::text::{WIDTH, clip, hanging, plain};

const INDENT: &str = "         ";

pub fn render(suite: &Suite) -> String {
    let mut out = String::new();
    for section in &suite.experiments {
        out += &hanging("", &section.name);
        section.notes.iter().for_each(|note| out += &hanging("   note  ", note));
        let width =
            section.items.iter().map(|item| item.name.chars().count()).max().unwrap_or(0).min(30);
        for item in &section.items {
            let head = format!("{:>7}  {:<width$}  ", item.status.word(), clip(&item.name, width));
            out += &hanging(&head, &item.summary);
            item.log
                .iter()
                .for_each(|line| out += &format!("{INDENT}{}\n", clip(line, WIDTH - INDENT.len())));
            item.lines().iter().for_each(|line| out += &hanging(INDENT, line));
            if let Some(next) = &item.next {
                // Not wrapped, so that it can be pasted.
                let _ = writeln!(out, "{INDENT}next: {}", plain(next));
            }
        }
        out.push('\n');
    }
    let at =
        if suite.revision.is_empty() { String::new() } else { format!(" at {}", suite.revision) };
    let lead = format!("{}  ", suite.status.word().to_uppercase());
    out + &hanging(&lead, &format!("{} in {:.1} s{at}", suite.tally(), suite.seconds))
}
