//! How an identity mode or an item of a suite ended.

use serde::Serialize;

/// How a mode or an item of a suite ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Passed,
    Failed,
    /// probe could not judge.
    #[default]
    Error,
    /// The experiment waives it, or this machine lacks what it needs.
    Skipped,
    /// It waits for Slurm, or for a baseline. That is not a pass.
    Pending,
}

impl Status {
    pub const ALL: [Self; 5] =
        [Self::Passed, Self::Failed, Self::Error, Self::Skipped, Self::Pending];
}
