//! From runs to a baseline, and where that goes.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;

use super::origin;
use super::proposal::{self, against_accepted};
use super::runs::{Run, shown};
use crate::experiment::acceptance::DEFAULT_FACTOR;
use crate::experiment::{Experiment, Noise};
use crate::formats::files::has_entries;
use crate::formats::run::Reading;
use crate::outcome::changes::Changes;
use crate::report::changes;
use crate::report::text::{line, some_of};
use crate::stats::Table;
use crate::store;
use crate::store::baseline::{self, Keeping};
use crate::store::origin::Origin;
use crate::tolerance::{Derived, MeasuredEnsemble, Member, Provenance};

/// Measures members that are given as folders, files or tables. They are read as the reference is.
pub fn measure_files(
    reference: &Path,
    twin: Option<&Path>,
    members: &[PathBuf],
    reading: &Reading,
    amplitude: f64,
) -> Result<MeasuredEnsemble> {
    let provenance =
        Provenance::new(short_names(members).into_iter().map(Member::named).collect(), amplitude);
    provenance.validate()?;

    ensure!(
        twin.is_none_or(|twin| twin.canonicalize().ok() != reference.canonicalize().ok()),
        "the twin is the reference itself; give a second run of it, made in another folder"
    );
    let reference = load(reference, reading)?;
    let reading = reference.reading.clone();
    let twin = twin.map(|twin| load(twin, &reading).context("the twin")).transpose()?;
    MeasuredEnsemble::measure_with_twin(reference, twin.as_ref(), provenance, |position, _| {
        load(&members[position], &reading)
    })
}

/// A stored table can still have more left out of it.
fn load(run: &Path, reading: &Reading) -> Result<Table> {
    let mut table = store::load(run, reading)?;
    if store::is_table(run) && !reading.ignored.is_empty() {
        let mut all = table.reading.ignored.clone();
        all.extend(reading.ignored.clone());
        table.ignore(&all)?;
    }
    Ok(table)
}

/// The shortest ends of the paths that tell them apart. A baseline holds no path of its machine.
fn short_names(paths: &[PathBuf]) -> Vec<String> {
    let end = |path: &PathBuf, parts: usize| {
        let all: Vec<_> = path.iter().map(|part| part.to_string_lossy()).collect();
        all[all.len().saturating_sub(parts)..].join("/")
    };
    let distinct = paths.iter().collect::<HashSet<_>>().len();
    let longest = paths.iter().map(|path| path.iter().count()).max().unwrap_or(0);
    let parts = (1..longest).find(|&parts| {
        paths.iter().map(|path| end(path, parts)).collect::<HashSet<_>>().len() == distinct
    });
    paths.iter().map(|path| end(path, parts.unwrap_or(longest))).collect()
}

/// The table of a finished run, without what the experiment has come to ignore since.
pub(super) fn table_of(experiment: &Experiment, run: &Run) -> Result<Table> {
    let mut table = run.table()?;
    table.ignore(&experiment.definition.ignore)?;
    Ok(table)
}

/// Measures finished runs, of which the first is the reference and the last its twin.
pub fn measure_runs(experiment: &Experiment, runs: &[Run]) -> Result<MeasuredEnsemble> {
    let [reference, members @ .., twin] = runs else { bail!("an ensemble needs its twin") };
    let done = runs.iter().map(Run::done).collect::<Result<Vec<_>>>()?;
    let member = |run: &Run| Member {
        name: run.name.clone(),
        seed: (run.seed != 0).then_some(run.seed.into()),
    };
    // A factor that was given to `probe tolerance` and accepted stays in force.
    let accepted = baseline::provenance(&experiment.baseline_folder()).ok().map(|old| old.factor);
    let provenance = Provenance {
        amplitude: done.iter().map(|done| done.amplitude).fold(0.0, f64::max),
        factor: experiment.definition.check.factor.or(accepted).unwrap_or(DEFAULT_FACTOR),
        members: members.iter().map(member).collect(),
        fingerprint: Some(experiment.fingerprint()?),
    };
    ensure!(
        provenance.amplitude > 0.0,
        "{} has no perturbed member; see [ensemble] in its file",
        experiment.name
    );
    let reference = table_of(experiment, reference).context("the reference")?;
    let twin = table_of(experiment, twin).context("the twin")?;
    let steps = |table: &Table| table.series.iter().map(|own| own.steps.len()).sum::<usize>();
    let (ignored, known) = (reference.reading.not_written.clone(), steps(&reference));
    MeasuredEnsemble::measure_with_twin(reference, Some(&twin), provenance, |position, _| {
        let member = table_of(experiment, &members[position])?;
        // Output that the reference seems not to have written would never be checked.
        let lost = ignored.iter().find(|name| !member.reading.not_written.contains(name));
        if let Some(name) = lost.filter(|_| steps(&member) > known) {
            bail!(
                "the reference's {name} is identical to an input file; remove old output from \
                 `inputs`"
            );
        }
        Ok(member)
    })
}

/// Refuses noise of float32's size on a model that computes in float64, unless the user has chosen
/// it: in the experiment, or by accepting a baseline with it. Its limits would be 1e8 times too wide.
pub(super) fn ensure_noise_suits(
    experiment: &Experiment,
    ensemble: &MeasuredEnsemble,
) -> Result<()> {
    let amplitude = ensemble.provenance.amplitude;
    let is_chosen = experiment.definition.ensemble.amplitude.is_some()
        || baseline::provenance(&experiment.baseline_folder())
            .is_ok_and(|accepted| accepted.amplitude == amplitude);
    let fields = if is_chosen { Vec::new() } else { ensemble.finer_than_noise() };
    ensure!(
        fields.is_empty(),
        "{} perturbs a float32 input, so the noise is {amplitude:e}. But the model computes {} in \
         float64, where a bug can be far smaller than that, and would pass\n\
         next: in [ensemble], perturb only float64 input, such as a restart file. If the model \
         computes mainly in float32, or you accept such wide limits, set amplitude there: \
         amplitude = {}",
        experiment.name,
        some_of(&fields, 4),
        if experiment.definition.ensemble.noise == Noise::Ulps { "1" } else { "1e-6" }
    );
    Ok(())
}

/// What became of a newly derived baseline.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kept {
    /// There was none before.
    Written,
    /// It has the numbers of the one that is there. Only the provenance was brought up to date.
    Unchanged,
    /// It differs from the one that is or was there, and waits for a blessing.
    Proposed,
}

/// Where a newly derived baseline has gone.
#[derive(Serialize)]
pub struct Destination {
    /// The baseline's folder, or the proposal's.
    baseline: PathBuf,
    pub kept: Kept,
    /// Where the other baseline that it replaced is now.
    #[serde(skip_serializing_if = "Option::is_none")]
    previous: Option<PathBuf>,
    /// What a proposal would change.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changes: Option<Changes>,
    /// The command that accepts a proposal.
    #[serde(skip)]
    pub next: Option<String>,
}

impl Destination {
    pub fn render(&self) -> String {
        let place = self.baseline.display();
        let outcome = match (self.kept, &self.previous) {
            (Kept::Written, None) => format!("written to {place}"),
            (Kept::Written, Some(previous)) => {
                format!("written to {place}; the one before it is in {}", previous.display())
            }
            (Kept::Unchanged, _) => format!("{place} has these numbers already"),
            (Kept::Proposed, _) => format!("differs from the accepted one, and waits in {place}"),
        };
        let changes = self.changes.as_ref().map(|changes| changes::render(changes, changes::BRIEF));
        let next = self.next.as_ref().map(|command| line("next", command));
        line("baseline", &outcome) + &changes.unwrap_or_default() + &next.unwrap_or_default()
    }
}

/// Stores a baseline as the experiment's, or as a proposal for it. `source` has made its runs.
pub fn keep_for(
    owner: &Experiment,
    derived: &Derived,
    source: Option<&Experiment>,
    lost: Option<&str>,
) -> Result<Destination> {
    owner.ensure_own_baseline()?;
    let origin = source.map(origin::of).transpose()?;
    let keeping = Keeping { origin, store: owner.definition.baseline.store.clone() };
    let kept = keep(&owner.baseline_folder(), derived, keeping, lost)?;
    let proposed = (kept == Kept::Proposed).then_some(owner);
    Ok(Destination {
        baseline: shown(&proposed.map_or(owner.baseline_folder(), proposal::folder)).to_owned(),
        kept,
        previous: None,
        changes: proposed.map(|own| against_accepted(&own.baseline_folder(), &derived.baseline)),
        next: proposed.map(proposal::command),
    })
}

/// Stores a baseline in a folder that the user has named. An experiment's accepted numbers stay.
/// Any other baseline there is replaced, and is kept beside it if its numbers were others.
pub fn write_to(
    place: &Path,
    derived: &Derived,
    source: Option<&Experiment>,
) -> Result<Destination> {
    baseline::check_place(place)?;
    if let Some(owner) = Experiment::owning(place)? {
        return keep_for(&owner, derived, source, None);
    }
    let keeping = Keeping { origin: source.map(origin::of).transpose()?, store: None };
    let is_other = baseline::is_baseline(place)
        && !baseline::read(place).is_ok_and(|old| old.has_numbers_of(&derived.baseline));
    let previous = is_other.then(|| proposal::with_suffix(place, ".previous"));
    previous.iter().try_for_each(|previous| baseline::copy(place, previous))?;
    baseline::write(place, derived, &keeping)?;
    let baseline = shown(place).to_owned();
    Ok(Destination { baseline, kept: Kept::Written, previous, changes: None, next: None })
}

/// Stores a baseline in `place`, without ever changing the numbers of an accepted one.
/// `lost` is the identity of a baseline that is known to have been there.
pub fn keep(
    place: &Path,
    derived: &Derived,
    mut keeping: Keeping,
    lost: Option<&str>,
) -> Result<Kept> {
    let proposal = proposal::folder_for(place);
    ensure!(
        baseline::is_baseline(place) || !has_entries(place),
        "{} holds files, but no complete baseline; restore it from version control, or move the \
         folder away and derive a new baseline",
        shown(place).display()
    );
    let kept = match baseline::is_baseline(place).then(|| baseline::read(place)) {
        None if lost.is_some_and(|lost| lost != baseline::identity(&derived.baseline)) => {
            Kept::Proposed
        }
        None => Kept::Written,
        Some(Ok(old)) if old.has_numbers_of(&derived.baseline) => Kept::Unchanged,
        Some(_) => Kept::Proposed,
    };
    let target = if kept == Kept::Proposed { &proposal } else { place };
    keeping.origin = lasting_origin(target, derived, &keeping).or(keeping.origin);
    if kept == Kept::Proposed {
        let summary = changes::render(&against_accepted(place, &derived.baseline), usize::MAX);
        store::proposal::write(&proposal, derived, keeping.origin, &summary)?;
    } else {
        // First, or a crash would leave a proposal that the experiment has gone back on.
        store::proposal::discard(&proposal)?;
        baseline::write(place, derived, &keeping)?;
    }
    Ok(kept)
}

/// The origin in `place`, if that baseline is this one. The first record is the nearest in time to
/// the reference's build, and deriving again then changes no file.
fn lasting_origin(place: &Path, derived: &Derived, keeping: &Keeping) -> Option<Origin> {
    let (origin, old) = (store::origin::read(place)?, baseline::read(place).ok()?);
    let is_same = old.provenance == derived.baseline.provenance
        && old.has_numbers_of(&derived.baseline)
        && keeping.origin.as_ref().is_none_or(|new| new.describe == origin.describe);
    is_same.then_some(origin)
}
