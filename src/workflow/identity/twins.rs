//! What is volatile, where no baseline says so.
//!
//! Two runs of the trusted build show it. The build under test cannot, since a race would look the same.

use anyhow::Result;

use super::unfinished;
use crate::experiment::Experiment;
use crate::outcome::Status;
use crate::outcome::identity::Finding;
use crate::stats::Table;
use crate::tolerance::Twin;
use crate::workflow::derive::table_of;
use crate::workflow::runs::{Request, Runner};

pub(super) enum Twins {
    /// The first run, without what the second shows to be volatile.
    Measured(Box<Table>),
    /// Slurm has them.
    Pending(Finding),
    /// They show nothing to go by, so everything counts.
    Silent,
}

impl Twins {
    pub fn run(experiment: &Experiment, runner: &Runner) -> Result<Self> {
        // The ensemble's reference may be older than a change in the model, which would look volatile.
        let mut requests = ["a", "b"].map(|name| Request::member(experiment, 0).again(name));
        loop {
            let runs = runner.run(&requests)?;
            let mut findings = runs.iter().filter_map(|run| unfinished(run, "a twin of [model]"));
            if let Some(pending) = findings.find(|finding| finding.status == Status::Pending) {
                return Ok(Self::Pending(pending));
            }
            if runs[0].done()?.call != runs[1].done()?.call && !requests[0].fresh {
                requests[0].fresh = true;
                continue;
            }
            let mut first = table_of(experiment, &runs[0])?;
            Twin::compare(&mut first, &table_of(experiment, &runs[1])?)?;
            let has_answer = first.fields().next().is_some();
            return Ok(if has_answer { Self::Measured(Box::new(first)) } else { Self::Silent });
        }
    }
}
