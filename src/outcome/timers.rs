//! A run's timers, held against their history.

use serde::Serialize;

/// The timers of one build in one suite.
#[derive(Clone, Debug, Serialize)]
pub struct Timers {
    /// The experiment's `accepted` text. Only times that were taken under it count.
    pub accepted: String,
    /// The longest first.
    pub timers: Vec<Timer>,
    /// The experiment has no `[timers]`, and there is nothing to report.
    #[serde(skip)]
    pub is_quiet: bool,
}

/// One timer of one run.
#[derive(Clone, Debug, Serialize)]
pub struct Timer {
    pub name: String,
    pub seconds: f64,
    /// `None` if it is waived, or while its history is too short.
    pub limit: Option<f64>,
    pub slowdown: Option<Slowdown>,
}

/// A timer that has stayed over its limit.
#[derive(Clone, Debug, Serialize)]
pub struct Slowdown {
    pub kind: Rise,
    /// The seconds that it used to take.
    pub usual: f64,
    /// The median of the latest runs.
    pub now: f64,
    /// For a step, the run before it. For a creep, the last run at the usual time.
    pub last_good: Night,
    /// For a step, the run that has it. For a creep, the run that crossed the limit.
    pub first_bad: Night,
}

/// How a timer has risen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Rise {
    Step,
    Creep,
}

/// A timer's time in one suite.
#[derive(Clone, Debug, Serialize)]
pub struct Night {
    pub time: String,
    pub revision: String,
    pub seconds: f64,
}
