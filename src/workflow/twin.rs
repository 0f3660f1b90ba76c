//! Making an ensemble whose runs all come from one model.
//!
//! No reading of a command shows every library, module and variable that a model depends on. So
//! the reference runs again after all others, and has to give its first answer.

use anyhow::Result;

use super::derive::{measure_runs, table_of};
use super::runs::{Request, Run, Runner, State};
use crate::experiment::Experiment;
use crate::tolerance::{Ensemble, ReferenceChanged, TWIN, Twin};

/// A model that is not reproducible has changed too if its reference starts this many times as far
/// from the twin as two twins start from each other.
const FURTHEST_REFERENCE: f64 = 1000.0;

/// Makes the runs that an ensemble of `members` lacks, and all of them if the stored ones are stale.
pub fn run_ensemble(experiment: &Experiment, members: usize, runner: &Runner) -> Result<Vec<Run>> {
    let requests = Request::ensemble(experiment, members);
    confirm(&requests, runner.run(&requests)?, runner)
}

/// `runs` answer `requests`, which are those of [`Request::ensemble`]. If the twin does not vouch
/// for them, they are made again or the twin's state says why.
pub fn confirm(requests: &[Request], mut runs: Vec<Run>, runner: &Runner) -> Result<Vec<Run>> {
    let experiment = requests[0].experiment;
    if !runs.iter().all(|run| matches!(run.state, State::Done(_))) {
        return Ok(runs);
    }
    let last = runs.len() - 1;
    let outcome = match is_repeated(experiment, &runs) {
        Ok(false) => {
            let second = runner.run_one(Request::second_twin(experiment))?;
            if second.done().is_err() {
                runs[last].state = second.state;
                return Ok(runs);
            }
            ensure_unchanged(experiment, [&runs[0], &runs[last], &second])
        }
        repeated => repeated.map(drop),
    };
    // Any other fault is for `probe tolerance` to report, since the runs themselves are sound.
    let Some(changed) = outcome.err().filter(|error| error.is::<ReferenceChanged>()) else {
        return Ok(runs);
    };
    if !runs[0].done()?.reused {
        runs[last].state = State::Error { message: format!("{changed:#}") };
        return Ok(runs);
    }
    runner.progress.note(&format!(
        "note: the reference of {} no longer gives its stored answer, so all runs are made again",
        experiment.name
    ));
    let mut requests = requests.to_vec();
    requests[0].fresh = true;
    confirm(&requests, runner.run(&requests)?, runner)
}

/// Measures an experiment's stored runs: `members` of them, or else as many as it asks for.
pub fn measure_stored(experiment: &Experiment, members: Option<usize>) -> Result<Ensemble> {
    let wanted = members.unwrap_or(experiment.definition.ensemble.members);
    let runner = Runner::default();
    let runs = runner.stored(&Request::ensemble(experiment, wanted))?;
    let ensemble = measure_runs(experiment, &runs)?;
    if ensemble.provenance.members.last().is_some_and(|member| member.name == TWIN) {
        let second = runner.stored(&[Request::second_twin(experiment)])?;
        ensure_unchanged(experiment, [&runs[0], &runs[runs.len() - 1], &second[0]])?;
    }
    Ok(ensemble)
}

/// Whether the twin has the reference's numbers, bit for bit.
fn is_repeated(experiment: &Experiment, runs: &[Run]) -> Result<bool> {
    let twin = compare(experiment, &runs[0], &runs[runs.len() - 1])?;
    if !twin.timers.is_empty() || !twin.irreproducible.is_empty() {
        // Only the members can tell a timer from an answer that changed.
        measure_runs(experiment, runs)?;
    }
    Ok(twin.irreproducible.is_empty())
}

/// For a twin that differs from the reference. A second twin tells chance from change.
fn ensure_unchanged(experiment: &Experiment, [reference, twin, second]: [&Run; 3]) -> Result<()> {
    let (before, since) =
        (compare(experiment, reference, twin)?, compare(experiment, twin, second)?);
    let variable = before.irreproducible.first().cloned().unwrap_or_default();
    let cause = match () {
        () if since.irreproducible.is_empty() => "a third run repeats the twin's",
        () if before.early_drift > FURTHEST_REFERENCE * since.early_drift => {
            "a third run is far closer"
        }
        () => return Ok(()),
    };
    Err(ReferenceChanged(format!("{variable} differs, and {cause}")).into())
}

fn compare(experiment: &Experiment, first: &Run, second: &Run) -> Result<Twin> {
    Twin::compare(&mut table_of(experiment, first)?, &table_of(experiment, second)?)
}
