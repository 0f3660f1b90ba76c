//! The result of `probe suite`.

use serde::Serialize;

use super::Status;
use super::changes::Changes;
use super::identity::{Difference, Order};
use super::timers::Timers;
use crate::check::{Allowed, Footprint, Rerun, WorstStatistic};

/// The result of a scheduled job.
#[derive(Clone, Debug, Serialize)]
pub struct Suite {
    /// The version of probe that ran it.
    pub probe: &'static str,
    /// The worst of the items'. It is never `Skipped`.
    pub status: Status,
    /// In RFC 3339 and UTC.
    pub started: String,
    pub seconds: f64,
    /// Of the code under test; empty if unknown.
    pub revision: String,
    /// Slurm still has some of its runs.
    pub queued: bool,
    pub experiments: Vec<Section>,
}

/// The items of one experiment.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Section {
    pub name: String,
    pub description: String,
    /// What has changed since its baseline was derived.
    pub stale: Vec<&'static str>,
    /// On the state of its baseline.
    pub notes: Vec<String>,
    pub items: Vec<Item>,
}

/// One check, mode or refresh of a suite.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Item {
    /// `check BUILD`, `timers BUILD`, `mode NAME`, `mode NAME (BUILD)`, `refresh`, or `setup` for a fault that kept
    /// the others from running.
    pub name: String,
    pub status: Status,
    /// One line: the verdict, or the reason why there is none.
    pub summary: String,
    /// What failed, the worst first.
    pub details: Vec<String>,
    /// What a reader has to know whatever the status, such as waivers and overrides.
    pub remarks: Vec<String>,
    /// The end of the log of a run that crashed.
    pub log: Vec<String>,
    /// The command that tells more, or mends it.
    pub next: Option<String>,
    /// The wall time of the run that was judged.
    pub seconds: Option<f64>,
    /// The check's page, beside the index.
    pub page: Option<String>,
    #[serde(flatten)]
    pub evidence: Option<Evidence>,
}

/// The figures behind an item, by its kind.
#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub enum Evidence {
    Check {
        /// Changes when the baseline's numbers do.
        baseline: String,
        factor: f64,
        waived: Vec<Allowed>,
        overridden: Vec<Allowed>,
        footprint: Option<Footprint>,
        /// All that is wrong starts in a few cells.
        like_flip: bool,
        rerun: Option<Rerun>,
        /// In the verdict's order.
        variables: Vec<Margin>,
    },
    Mode {
        differences: Vec<Difference>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        orders: Vec<Order>,
    },
    Timers(Timers),
    Proposal {
        changes: Changes,
    },
}

/// Where a variable came closest to its limit.
#[derive(Clone, Debug, Serialize)]
pub struct Margin {
    pub stream: String,
    pub variable: String,
    #[serde(flatten)]
    pub worst: WorstStatistic,
}

impl Item {
    /// The lines of `text` after the first are taken for a log's.
    pub fn new(name: impl Into<String>, status: Status, text: &str) -> Self {
        let mut lines = text.lines().map(str::to_owned);
        let summary = lines.next().unwrap_or_default();
        Self { name: name.into(), status, summary, log: lines.collect(), ..Self::default() }
    }

    pub fn error(name: impl Into<String>, error: &anyhow::Error) -> Self {
        Self::new(name, Status::Error, &format!("{error:#}"))
    }

    pub fn with_next(self, command: String) -> Self {
        Self { next: Some(command), ..self }
    }

    /// Such a failure is listed after the other checks.
    pub fn is_like_flip(&self) -> bool {
        matches!(self.evidence, Some(Evidence::Check { like_flip: true, .. }))
    }
}

impl Suite {
    /// Takes out the timers that only the history needs.
    pub fn drop_quiet_timers(&mut self) {
        let is_quiet =
            |item: &Item| matches!(&item.evidence, Some(Evidence::Timers(own)) if own.is_quiet);
        self.experiments.iter_mut().for_each(|section| section.items.retain(|own| !is_quiet(own)));
    }

    pub fn items(&self) -> impl Iterator<Item = &Item> {
        self.experiments.iter().flat_map(|section| &section.items)
    }
}
