//! Whether a baseline still stands for its experiment.

use anyhow::Result;

use super::runs::Request;
use crate::experiment::Experiment;
use crate::store::baseline;
use crate::tolerance::{Provenance, TWIN};

/// How a baseline stands to its experiment as that is now.
pub enum Freshness {
    /// There is no baseline.
    Missing,
    Fresh,
    /// It is that of this experiment on another platform, where it is derived.
    Shared(String),
    /// The names of what has changed: "executable", "inputs", "settings", "members".
    Stale(Vec<&'static str>),
    /// Why there is no telling. The reference build need not be installed where a suite runs.
    Unknown(String),
}

impl Freshness {
    pub fn of(experiment: &Experiment) -> Self {
        if experiment.shared_baseline().is_some() {
            return Self::Shared(experiment.baseline_owner());
        }
        let folder = experiment.baseline_folder();
        if !baseline::is_baseline(&folder) {
            return Self::Missing;
        }
        match baseline::read(&folder).and_then(|found| outdated(experiment, &found.provenance)) {
            Ok(parts) if parts.is_empty() => Self::Fresh,
            Ok(parts) => Self::Stale(parts),
            Err(error) => Self::Unknown(format!("{error:#}")),
        }
    }

    /// What a report should say, if anything.
    pub fn note(&self) -> Option<String> {
        match self {
            Self::Missing | Self::Fresh => None,
            Self::Shared(owner) => Some(format!("it uses the baseline of {owner}")),
            Self::Stale(parts) => Some(format!(
                "the baseline was derived before the reference's {} changed; probe suite --refresh derives it again",
                parts.join(" and ")
            )),
            Self::Unknown(cause) => {
                Some(format!("cannot tell whether the baseline is fresh: {cause}"))
            }
        }
    }
}

/// The names of what has changed in the experiment since a baseline was derived from it.
pub fn outdated(experiment: &Experiment, provenance: &Provenance) -> Result<Vec<&'static str>> {
    let Some(then) = &provenance.fingerprint else {
        anyhow::bail!("it was derived from files, not from the experiment's runs")
    };
    let mut parts = then.differences(&experiment.fingerprint()?);
    let ensemble = ensemble(experiment);
    let wanted = ensemble.iter().skip(1).map(|request| &request.name);
    let found = provenance.members.iter().map(|member| &member.name);
    if !wanted.filter(|name| *name != TWIN).eq(found.filter(|name| *name != TWIN)) {
        parts.push("members");
    }
    Ok(parts)
}

/// The runs that the experiment's baseline is derived from.
pub(super) fn ensemble(experiment: &Experiment) -> Vec<Request<'_>> {
    Request::ensemble(experiment, experiment.definition.ensemble.members)
}
