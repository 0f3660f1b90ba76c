//! The result of `probe identity`.

use serde::Serialize;

use super::Status;
use crate::experiment::Comparison;
use crate::stats::Mismatch;

/// The results of an experiment's identity modes.
#[derive(Clone, Debug, Serialize)]
pub struct Identity {
    pub experiment: String,
    pub modes: Vec<ModeResult>,
}

/// One mode on one build.
#[derive(Clone, Debug, Serialize)]
pub struct ModeResult {
    pub mode: String,
    /// `None` for `[model]` itself.
    pub build: Option<String>,
    pub comparison: Comparison,
    #[serde(flatten)]
    pub finding: Finding,
    /// The wall time of the run that was judged.
    pub seconds: Option<f64>,
}

/// What a mode has shown.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Finding {
    pub status: Status,
    /// Its first line stands alone.
    pub summary: String,
    /// Every variable that differs, the earliest first.
    pub differences: Vec<Difference>,
    /// A convergence mode's variables, the lowest order first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub orders: Vec<Order>,
    /// What was not compared.
    pub notes: Vec<String>,
    /// The command that tells more.
    pub next: Option<String>,
}

/// A variable in which a mode's run is unlike the base run.
#[derive(Clone, Debug, Serialize)]
pub struct Difference {
    pub stream: String,
    pub variable: String,
    /// The base run's first step with other bits, from 0. `None`: the variable differs in kind.
    pub step: Option<usize>,
    pub time: Option<f64>,
    /// Reads on from the variable's name.
    pub detail: String,
}

/// How fast one variable converges.
#[derive(Clone, Debug, Serialize)]
pub struct Order {
    pub stream: String,
    pub variable: String,
    /// The root mean square of the difference between each run and the next finer one.
    pub distances: Vec<f64>,
    /// The grids differ, so `distances` are between means.
    pub by_means: bool,
    /// The observed order of the finest three runs that differ by more than rounding.
    pub order: Option<f64>,
    pub verdict: Convergence,
}

/// What an observed order shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Convergence {
    Converges,
    TooSlow,
    /// The order is high enough, but may be chance.
    NotAsymptotic,
    /// The runs differ too little to show an order.
    Rounding,
}

impl Finding {
    pub fn new(status: Status, summary: impl Into<String>) -> Self {
        Self { status, summary: summary.into(), ..Self::default() }
    }

    pub fn error(error: &anyhow::Error) -> Self {
        Self::new(Status::Error, format!("{error:#}"))
    }

    /// A failure that is summed up by its first difference.
    pub fn failed(differences: Vec<Difference>) -> Self {
        let summary = differences.first().map(Difference::to_string).unwrap_or_default();
        Self { differences, ..Self::new(Status::Failed, summary) }
    }
}

impl Difference {
    /// One that belongs to no step.
    pub fn new(stream: &str, variable: &str, detail: String) -> Self {
        Self { stream: stream.into(), variable: variable.into(), step: None, time: None, detail }
    }
}

impl From<Mismatch> for Difference {
    fn from(own: Mismatch) -> Self {
        Self::new(&own.stream, &own.variable, own.detail)
    }
}

impl std::fmt::Display for Difference {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} in {} {}", self.variable, self.stream, self.detail)
    }
}

impl ModeResult {
    /// `mode`, or `mode (build)`.
    pub fn label(&self) -> String {
        self.build.as_ref().map_or(self.mode.clone(), |build| format!("{} ({build})", self.mode))
    }
}

impl Identity {
    pub fn count(&self, status: Status) -> usize {
        self.modes.iter().filter(|mode| mode.finding.status == status).count()
    }
}
