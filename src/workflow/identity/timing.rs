//! Whether a build has become slower than the reference.

use anyhow::{Context, Result};
use regex::Regex;

use crate::experiment::Settings;
use crate::outcome::Status;
use crate::outcome::identity::Finding;
use crate::runner::log;
use crate::workflow::runs::{Run, shown};

/// ICON's allowance: (reference + 2 s) × 1.04.
const SLACK_SECONDS: f64 = 2.0;
const SLACK_FACTOR: f64 = 1.04;

pub(super) fn compare(
    settings: &Settings,
    reference: Option<&Run>,
    judged: &Run,
) -> Result<Finding> {
    let reference = reference.map(|run| seconds(run, settings)).transpose()?;
    let reference = reference.or(settings.seconds).context("there is no time to compare with")?;
    let (taken, limit) = (seconds(judged, settings)?, (reference + SLACK_SECONDS) * SLACK_FACTOR);
    let status = if taken <= limit { Status::Passed } else { Status::Failed };
    Ok(Finding::new(
        status,
        format!("{taken:.2} s against the reference's {reference:.2} s; the limit is {limit:.2} s"),
    ))
}

/// The wall time, or the timer in the last line of the log that has one.
fn seconds(run: &Run, settings: &Settings) -> Result<f64> {
    let Some(timer) = &settings.timer else { return Ok(run.done()?.seconds) };
    let (pattern, log) = (Regex::new(timer)?, run.log());
    let mut last = None;
    log::scan(&log, 0, |line| {
        if let Some(number) = pattern.captures(line).and_then(|groups| groups.get(1)) {
            last = Some(number.as_str().to_owned());
        }
    })?;
    let log = shown(&log).display();
    let text = last.with_context(|| format!("no line of {log} matches the timer '{timer}'"))?;
    crate::formats::text::real(text.trim())
        .filter(|seconds| seconds.is_finite() && *seconds >= 0.0)
        .with_context(|| format!("the timer '{text}' in {log} is not a number of seconds"))
}
