//! How the items of a suite have fared over its runs.

use serde::Serialize;

use super::Status;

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
    /// Changes when the baseline's numbers do.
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

impl Track {
    pub fn latest(&self) -> Option<f64> {
        self.ratios.iter().rev().find_map(|ratio| *ratio)
    }
}
