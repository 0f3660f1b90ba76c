//! `probe bless`.

use anyhow::Result;

use super::Exit;
use super::output::FormatArg;
use super::platform::ExperimentArg;
use crate::formats::files::folder_of;
use crate::report::changes::{self, BRIEF};
use crate::report::text::line;
use crate::workflow::proposal::{self, Blessed};

/// Accept the proposed baseline of an experiment, and record why
#[derive(clap::Args)]
#[command(after_help = "Example:\n  probe bless aquaplanet --reason 'New ozone climatology'")]
pub struct Args {
    #[command(flatten)]
    experiment: ExperimentArg,
    /// Why the new numbers are right; it is kept in the baseline's folder
    #[arg(
        long,
        value_name = "TEXT",
        allow_hyphen_values = true,
        required_unless_present = "reject"
    )]
    reason: Option<String>,
    /// Accept the proposal even if it was derived from another reference, as on another machine
    #[arg(long, conflicts_with = "reject")]
    force: bool,
    /// Remove the proposal instead
    #[arg(long, conflicts_with = "reason")]
    reject: bool,
    #[command(flatten)]
    format: FormatArg,
}

impl Args {
    pub fn run(self) -> Result<Exit> {
        let experiment = self.experiment.find()?;
        match &self.reason {
            Some(reason) => {
                self.format.print(&proposal::bless(&experiment, reason, self.force)?, render)?
            }
            None => {
                proposal::reject(&experiment)?;
                let result = serde_json::json!({ "rejected": experiment.name });
                self.format
                    .print(&result, |_| line("rejected", "the accepted baseline stays as it is"))?;
            }
        }
        Ok(Exit::Passed)
    }
}

fn render(Blessed { record, changes, stale }: &Blessed) -> String {
    let mut out =
        changes.as_ref().map(|changes| changes::render(changes, BRIEF)).unwrap_or_default();
    if !stale.is_empty() {
        let parts = stale.join(" and ");
        out += &line(
            "note",
            &format!("this baseline was derived before the reference's {parts} changed"),
        );
    }
    out + &line("blessed", &format!("the reason is in {}", record.display()))
        + &line("next", &format!("commit {}", folder_of(record).display()))
}
