//! What `tolerance` and `select` say of the baseline that they have stored.

use std::path::PathBuf;

use serde::Serialize;

use crate::outcome::changes::Changes;
use crate::report::changes::{self, BRIEF};
use crate::report::text::line;
use crate::tolerance::Baseline;
use crate::workflow::derive::{Destination, Kept};
use crate::workflow::proposal;
use crate::workflow::runs::shown;

#[derive(Serialize)]
pub struct StoredReport {
    baseline: PathBuf,
    kept: Kept,
    /// Where the baseline that it replaced is now.
    #[serde(skip_serializing_if = "Option::is_none")]
    previous: Option<PathBuf>,
    /// What a proposal would change.
    #[serde(skip_serializing_if = "Option::is_none")]
    changes: Option<Changes>,
    #[serde(skip)]
    next: Option<String>,
}

impl StoredReport {
    pub fn new(
        Destination { place, kept, owner, previous }: Destination,
        baseline: &Baseline,
    ) -> Self {
        let owner = owner.as_ref().filter(|_| kept == Kept::Proposed);
        Self {
            baseline: shown(&place).to_owned(),
            kept,
            previous,
            changes: owner.map(|own| proposal::against_accepted(&own.baseline_folder(), baseline)),
            next: owner.map(proposal::command),
        }
    }

    pub fn render(&self) -> String {
        let place = self.baseline.display();
        let outcome = match (self.kept, &self.previous) {
            (Kept::Written, None) => format!("written to {place}"),
            (Kept::Written, Some(previous)) => {
                format!("written to {place}; the one before it is in {}", previous.display())
            }
            (Kept::Unchanged, _) => format!("{place} has these numbers already"),
            (Kept::Proposed, _) => format!("differs from the accepted one, and waits in {place}"),
        };
        let changes = self.changes.as_ref().map(|changes| changes::render(changes, BRIEF));
        let next = self.next.as_ref().map(|command| line("next", command));
        line("baseline", &outcome) + &changes.unwrap_or_default() + &next.unwrap_or_default()
    }
}
