//! What an identity mode holds its run to.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What a mode compares.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Comparison {
    /// The run ends well.
    Status,
    /// Every bit of its output equals the base run's.
    Exact,
    /// The same, for a mode that is meant to change nothing.
    Repeat,
    /// The same, at the times after the restart.
    AfterRestart,
    /// The same, at the times that both runs write. They have to end together.
    CommonTimes,
    /// Every bit of the base run equals the reference's.
    Reference,
    /// The run passes the tolerance check.
    Tolerance,
    /// The run takes at most (reference + 2 s) × 1.04. A run of under 6 s gets less slack.
    Timing,
    /// The differences between ever finer runs fall at the expected order.
    Convergence,
}
