//! How the items of a suite have fared over its runs.

use serde::Serialize;

use super::Status;
use super::timers::Slowdown;

/// The recorded suites, item by item.
#[derive(Clone, Debug, Default, Serialize)]
pub struct History {
    pub items: Vec<Trend>,
    /// Why each file that was left out could not be read.
    pub unreadable: Vec<String>,
}

/// One item through time.
#[derive(Clone, Debug, Serialize)]
pub struct Trend {
    pub experiment: String,
    pub item: String,
    /// The runs that had this item, the oldest first.
    pub runs: Vec<Entry>,
    /// The first run of its latest row of failures, as a place in `runs`.
    pub first_failed: Option<usize>,
    /// The closest to its limit in the latest comparison comes first.
    pub variables: Vec<Track>,
    /// Those that have become slower come first, and then the longest.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub timers: Vec<TimerTrack>,
}

/// How an item fared in one suite.
#[derive(Clone, Debug, Serialize)]
pub struct Entry {
    pub time: String,
    pub revision: String,
    pub status: Status,
    /// The largest deviation over its limit.
    pub ratio: Option<f64>,
    pub seconds: Option<f64>,
    /// Changes when the baseline's numbers do. For timers it is their `accepted` text.
    pub baseline: String,
}

/// One variable's distance from its limit, suite by suite.
#[derive(Clone, Debug, Serialize)]
pub struct Track {
    pub stream: String,
    pub variable: String,
    /// Its largest deviation over its limit, for each of the item's runs.
    pub ratios: Vec<Option<f64>>,
    /// If it is creeping towards its limit, the ratio that used to be usual.
    pub creeps_from: Option<f64>,
}

/// One timer, suite by suite.
#[derive(Clone, Debug, Serialize)]
pub struct TimerTrack {
    pub name: String,
    /// For each of the item's runs.
    pub seconds: Vec<Option<f64>>,
    /// The limit that it had in each of them.
    pub limits: Vec<Option<f64>>,
    pub slowdown: Option<Slowdown>,
}

impl History {
    pub fn trend(&self, experiment: &str, item: &str) -> Option<&Trend> {
        self.items.iter().find(|trend| trend.experiment == experiment && trend.item == item)
    }
}

impl TimerTrack {
    pub fn latest(&self) -> Option<f64> {
        self.seconds.iter().rev().find_map(|seconds| *seconds)
    }
}

impl Track {
    pub fn latest(&self) -> Option<f64> {
        self.ratios.iter().rev().find_map(|ratio| *ratio)
    }
}
