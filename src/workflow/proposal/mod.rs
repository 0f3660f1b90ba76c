//! A baseline that waits beside the accepted one, and its blessing.

mod compare;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::freshness::outdated;
use super::origin::here;
use super::runs::shown;
use crate::experiment::{Experiment, quote};
use crate::outcome::changes::Changes;
use crate::report::changes;
use crate::store::origin::{self, Origin};
use crate::store::{baseline, proposal};
use crate::tolerance::Baseline;

/// What accepting a proposal has done.
#[derive(Debug, Serialize)]
pub struct Blessed {
    /// The file that holds the reason and the changes.
    pub record: PathBuf,
    /// `None` if an earlier call that was cut short had accepted the proposal already.
    pub changes: Option<Changes>,
    /// What has changed in the experiment since the proposal was derived.
    pub stale: Vec<&'static str>,
}

/// Where a different baseline waits until it is blessed.
pub fn folder(experiment: &Experiment) -> PathBuf {
    folder_for(&experiment.baseline_folder())
}

/// The folder for a proposal to the baseline in `place`.
pub fn folder_for(place: &Path) -> PathBuf {
    with_suffix(place, ".proposed")
}

pub(super) fn with_suffix(place: &Path, suffix: &str) -> PathBuf {
    // Without a closing slash, which would put the new folder inside.
    let mut name = place.components().as_path().as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

pub fn is_waiting(experiment: &Experiment) -> bool {
    experiment.shared_baseline().is_none() && baseline::is_baseline(&folder(experiment))
}

/// What has changed in the reference since the proposal was derived, as far as can be told.
pub(super) fn overtaken(experiment: &Experiment) -> Vec<&'static str> {
    let provenance = baseline::provenance(&folder(experiment));
    let mut parts = provenance.and_then(|then| outdated(experiment, &then)).unwrap_or_default();
    // `probe tolerance -n` takes other members on purpose.
    parts.retain(|part| *part != "members");
    parts
}

/// What a report should say of the proposal, if there is one.
pub fn note(experiment: &Experiment) -> Option<String> {
    is_waiting(experiment).then(|| match &overtaken(experiment)[..] {
        [] => format!("checks use the accepted baseline; a proposal waits for {}", command(experiment)),
        parts => format!(
            "a proposed baseline is older than the reference's {}; probe suite --refresh replaces it",
            parts.join(" and ")
        ),
    })
}

/// The command that accepts the experiment's proposal.
pub fn command(experiment: &Experiment) -> String {
    format!("probe bless {} --reason TEXT", argument(experiment))
}

/// How a command in the current folder names the experiment.
pub fn argument(experiment: &Experiment) -> String {
    let by_name = Experiment::find(Some(&experiment.name), None)
        .is_ok_and(|found| found.folder == experiment.folder);
    quote(&match by_name && !experiment.name.starts_with('-') {
        true => experiment.pinned(&experiment.name),
        false => experiment.pinned(&Path::new(".").join(&experiment.path).to_string_lossy()),
    })
}

/// Accepts the proposal, and records why. One that is outdated is taken only by `force`.
pub fn bless(experiment: &Experiment, reason: &str, force: bool) -> Result<Blessed> {
    explained(reason)?;
    let (waiting, changed) = (waiting(experiment)?, overtaken(experiment));
    ensure!(
        force || changed.is_empty(),
        "the reference's {} changed after the proposal was derived; derive it again with probe suite \
         --refresh, or add --force if it comes from another machine",
        changed.join(" and ")
    );
    let proposed = baseline::provenance(&waiting)?;
    let store = experiment.definition.baseline.store.as_deref();
    let blessed = accept(shown(&experiment.baseline_folder()), reason, store)?;
    Ok(Blessed { stale: outdated(experiment, &proposed).unwrap_or_default(), ..blessed })
}

/// Puts the proposal for `place` there, with a record of the reason, the changes and both origins.
pub fn accept(place: &Path, reason: &str, store: Option<&str>) -> Result<Blessed> {
    #[derive(Serialize)]
    struct Origins {
        blessed: Origin,
        derived: Option<Origin>,
    }
    let (waiting, mut changes) = (folder_for(place), None);
    let record = proposal::accept(&waiting, place, explained(reason)?, store, |proposed| {
        let changes =
            changes::render(changes.insert(against_accepted(place, proposed)), usize::MAX);
        let origins = Origins { blessed: here(&waiting), derived: origin::read(&waiting) };
        Ok(format!("{changes}\n{}", toml::to_string(&origins)?))
    })?;
    Ok(Blessed { record: place.join(record), changes, stale: Vec::new() })
}

/// The reason for a blessing, as it is recorded.
fn explained(reason: &str) -> Result<&str> {
    ensure!(!reason.trim().is_empty(), "the reason is empty; say why the new numbers are right");
    Ok(reason.trim())
}

/// Removes the proposal.
pub fn reject(experiment: &Experiment) -> Result<()> {
    proposal::discard(&waiting(experiment)?)
}

fn waiting(experiment: &Experiment) -> Result<PathBuf> {
    experiment.ensure_own_baseline()?;
    ensure!(
        is_waiting(experiment),
        "no proposal is waiting for {}; probe tolerance and probe suite --refresh make one when the numbers change",
        experiment.name
    );
    Ok(folder(experiment))
}

/// What `proposed` would change in `place`. A damaged baseline has to be replaceable too.
pub fn against_accepted(place: &Path, proposed: &Baseline) -> Changes {
    let accepted = baseline::read(place).ok().context("it is missing or damaged");
    accepted.and_then(|accepted| compare::between(&accepted, proposed)).unwrap_or_else(|error| {
        Changes {
            causes: vec![format!("cannot compare with the accepted baseline: {error:#}")],
            ..Changes::default()
        }
    })
}
