//! Whether a build has become slower than the reference.

use anyhow::{Context, Result};

use crate::experiment::Settings;
use crate::outcome::Status;
use crate::outcome::identity::Finding;
use crate::workflow::runs::Run;
use crate::workflow::timers::{self, TIMER_SLACK, WALL_SLACK};

/// ICON's allowance: (reference + 2 s) × 1.04.
const SLACK_SECONDS: f64 = 2.0;
const SLACK_FACTOR: f64 = 1.04;
/// Two seconds would let a short run take many times as long. It gets this share of its time.
const SHORT_RUN_SHARE: f64 = 0.25;

pub(super) fn compare(
    settings: &Settings,
    reference: Option<&Run>,
    judged: &Run,
) -> Result<Finding> {
    let reference = reference.map(|run| seconds(run, settings)).transpose()?;
    let reference = reference.or(settings.seconds).context("there is no time to compare with")?;
    let least = if settings.timer.is_some() { TIMER_SLACK } else { WALL_SLACK };
    let slack = SLACK_SECONDS.min(least + SHORT_RUN_SHARE * reference);
    let (taken, limit) = (seconds(judged, settings)?, (reference + slack) * SLACK_FACTOR);
    let status = if taken <= limit { Status::Passed } else { Status::Failed };
    Ok(Finding::new(
        status,
        format!("{taken:.2} s against the reference's {reference:.2} s; the limit is {limit:.2} s"),
    ))
}

/// The wall time, or the timer in the last line of the log that has one.
fn seconds(run: &Run, settings: &Settings) -> Result<f64> {
    let Some(timer) = &settings.timer else { return Ok(run.done()?.seconds) };
    timers::last_match(timer, run.folder.log())
}
