//! The renderings of a suite, other than the page.

pub mod junit;
pub mod markdown;
pub mod terminal;

use crate::outcome::Status;
use crate::outcome::suite::{Item, Suite};
use crate::report::text::first_lines;

/// How many of an item's details a report shows. JSON has all.
const SHOWN: usize = 6;

impl Item {
    /// The first details, and every remark.
    pub fn lines(&self) -> Vec<String> {
        let rest = |more| format!("and {more} more; the JSON report lists all");
        [first_lines(self.details.clone(), SHOWN, rest), self.remarks.clone()].concat()
    }
}

impl Suite {
    /// "3 passed, 1 failed".
    pub fn tally(&self) -> String {
        Status::tally(self.items().map(|item| item.status))
    }
}
