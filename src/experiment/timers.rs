//! The `[timers]` table.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

/// The timers that a suite follows from night to night. The run time and ICON's reports need no setting.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TimerSettings {
    /// Regular expressions for lines of a log, by the timer's name. One group is the seconds; two are a name and the seconds.
    pub named: BTreeMap<String, String>,
    /// Patterns for the logs in the run folder to search, besides the command's own output.
    pub files: Vec<String>,
    /// By what fraction a timer may always rise. On a noisy machine its scatter allows more.
    pub bound: f64,
    /// Patterns for the timers that are recorded but not judged, each with the reason.
    pub waive: BTreeMap<String, String>,
    /// Why the present times are right. When this text changes, earlier times no longer count.
    pub accepted: String,
}

impl TimerSettings {
    /// The name of the wall time of the whole command.
    pub const RUN_TIME: &str = "run time";
}

impl Default for TimerSettings {
    fn default() -> Self {
        let (named, files, waive, accepted) = Default::default();
        Self { bound: 0.2, named, files, waive, accepted }
    }
}
