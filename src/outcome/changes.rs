//! What a proposed baseline would change.

use serde::Serialize;

use crate::tolerance::Statistic;

/// How a proposed baseline differs from the accepted one.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Changes {
    /// What differs in how the two were derived.
    pub causes: Vec<String>,
    /// The variables whose reference has other values, the furthest first.
    pub moved: Vec<Moved>,
    /// The variables with a limit that grew, the most first.
    pub widened: Vec<Widened>,
    /// The variables with limits that shrank, and none that grew.
    pub tightened: Vec<String>,
    /// What the proposal lacks, or has in another form.
    pub lost: Vec<String>,
    /// What only the proposal has.
    pub added: Vec<String>,
    /// How many variables both have.
    pub compared: usize,
}

/// A variable whose reference has other values.
#[derive(Clone, Debug, Serialize)]
pub struct Moved {
    pub stream: String,
    pub variable: String,
    pub first_step: usize,
    /// The largest root-mean-square change, as a fraction of the variable's magnitude.
    pub relative: f64,
    /// The largest change over the accepted limit; above 1, the new reference would fail.
    pub ratio: f64,
}

/// A variable whose limit has grown.
#[derive(Clone, Debug, Serialize)]
pub struct Widened {
    pub stream: String,
    pub variable: String,
    /// With `statistic`, where the limit grew most.
    pub step: usize,
    pub statistic: Statistic,
    pub from: f64,
    pub to: f64,
    /// `to / from`. The largest float stands for a limit that was 0.
    pub ratio: f64,
}
