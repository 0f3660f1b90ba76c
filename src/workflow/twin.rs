//! Making an ensemble whose runs all come from one model.
//!
//! No reading of a command shows every library, module and variable that a model depends on. So
//! the reference runs again after all others, and has to give its first answer.

use anyhow::{Result, ensure};

use super::derive::{ensure_noise_suits, measure_runs, table_of};
use super::runs::{Request, Run, Runner, State};
use crate::experiment::Experiment;
use crate::tolerance::{MeasuredEnsemble, ReferenceChanged, Rule, TWIN, Twin};

/// A model that is not reproducible has changed too if its reference starts this many times as far
/// from the twin as two twins start from each other.
const FURTHEST_REFERENCE: f64 = 1000.0;
/// Or if a member lies this many times as far out as it does when it runs again.
const FURTHEST_REPEAT: f64 = 10.0;

/// Makes the runs that an ensemble of `members` lacks, and all of them if the stored ones are stale.
pub fn run_ensemble(experiment: &Experiment, members: usize, runner: &Runner) -> Result<Vec<Run>> {
    let requests = Request::ensemble(experiment, members);
    confirm(&requests, runner.run(&requests)?, runner)
}

/// `runs` answer `requests`, which are those of [`Request::ensemble`]. If the twin does not vouch
/// for them, they are made again or the twin's state says why.
pub fn confirm(requests: &[Request], mut runs: Vec<Run>, runner: &Runner) -> Result<Vec<Run>> {
    if !runs.iter().all(|run| run.state.is_done()) {
        return Ok(runs);
    }
    let last = runs.len() - 1;
    match examine(requests, &runs, runner) {
        Ok(None) => runs.iter().try_for_each(|run| run.folder.confirm())?,
        Ok(Some(unfinished)) => runs[last].state = unfinished.state,
        Err(error) if !error.is::<ReferenceChanged>() => return Err(error),
        Err(changed) if !runs[0].done()?.reused => {
            runs[last].state = State::Error { message: format!("{changed:#}") };
        }
        Err(_) => {
            runner.progress.note(&format!(
                "note: {} no longer gives its stored answers, so all runs are made again",
                requests[0].experiment.name
            ));
            let mut requests = requests.to_vec();
            requests[0].fresh = true;
            return confirm(&requests, runner.run(&requests)?, runner);
        }
    }
    Ok(runs)
}

/// Measures an experiment's stored runs: `members` of them, or else as many as it asks for.
pub fn measure_stored(experiment: &Experiment, members: Option<usize>) -> Result<MeasuredEnsemble> {
    let wanted = members.unwrap_or(experiment.definition.ensemble.members);
    let runner = Runner::default();
    let runs = runner.stored(&Request::ensemble(experiment, wanted))?;
    let ensemble = measure_runs(experiment, &runs)?;
    if !is_reproducible(&ensemble) {
        let second = runner.stored(&[Request::second_twin(experiment)])?;
        ensure_unchanged(experiment, [&runs[0], &runs[runs.len() - 1], &second[0]])?;
    }
    runs.iter().try_for_each(|run| run.confirmed().map(drop))?;
    ensure_noise_suits(experiment, &ensemble)?;
    Ok(ensemble)
}

/// Fails with [`ReferenceChanged`] if the finished `runs` come from more than one model. It may
/// need a further run to tell, and returns that if it has not ended well.
fn examine(requests: &[Request], runs: &[Run], runner: &Runner) -> Result<Option<Run>> {
    let (experiment, twin) = (requests[0].experiment, &runs[runs.len() - 1]);
    let is_repeated = match is_repeated(experiment, runs) {
        // Such a fault is for `probe tolerance` to report, which looks at the twin again.
        Err(error) if !error.is::<ReferenceChanged>() => true,
        repeated => repeated?,
    };
    if !is_repeated {
        let second = runner.run_one(Request::second_twin(experiment))?;
        if second.done().is_err() {
            return Ok(Some(second));
        }
        ensure_unchanged(experiment, [&runs[0], twin, &second])?;
    }
    examine_left_over(requests, runs, runner)
}

/// A call that was killed, or had a failure, leaves members that no twin has confirmed. The model
/// may have been another one then, and have changed back. So the one of them that would widen the
/// limits most runs again.
fn examine_left_over(requests: &[Request], runs: &[Run], runner: &Runner) -> Result<Option<Run>> {
    let (experiment, twin) = (requests[0].experiment, runs[runs.len() - 1].done()?);
    let (left_over, trusted): (Vec<_>, Vec<_>) = (1..runs.len() - 1)
        .partition(|&at| runs[at].done().is_ok_and(|own| !own.confirmed && own.call != twin.call));
    if left_over.is_empty() {
        return Ok(None);
    }
    let ensemble = measure_runs(experiment, runs)?;
    let needed = factors_needed(&ensemble, &trusted);
    // A sound build is far out by right, so it must not stand in for the members.
    let furthest = [true, false].map(|is_member| {
        let far =
            left_over.iter().filter(|&&at| (runs[at].seed != 0) == is_member && needed[at] > 1.0);
        far.max_by(|&&a, &&b| needed[a].total_cmp(&needed[b]))
    });
    for &at in furthest.into_iter().flatten() {
        let again = runner.run_one(requests[at].again(&runs[at].name))?;
        if again.done().is_err() {
            return Ok(Some(again));
        }
        let mut runs = runs.to_vec();
        runs[at].state = again.state;
        let repeated = measure_runs(experiment, &runs)?;
        let is_same = match is_reproducible(&ensemble) {
            true => ensemble.deviations[at - 1] == repeated.deviations[at - 1],
            false => needed[at] <= FURTHEST_REPEAT * factors_needed(&repeated, &trusted)[at],
        };
        ensure!(is_same, ReferenceChanged(format!("{} gives another answer now", runs[at].name)));
    }
    Ok(None)
}

/// For each run, the reference first, the factor that it needs against the `trusted` ones.
fn factors_needed(ensemble: &MeasuredEnsemble, trusted: &[usize]) -> Vec<f64> {
    let rule = Rule::new(&ensemble.reference, ensemble.provenance.amplitude);
    let spread = rule.spread(&rule.envelope(trusted.iter().map(|at| &ensemble.deviations[at - 1])));
    let members = ensemble.deviations.iter().map(|member| rule.factor_needed(member, &spread));
    [0.0].into_iter().chain(members).collect()
}

fn is_reproducible(ensemble: &MeasuredEnsemble) -> bool {
    ensemble.provenance.members.last().is_none_or(|member| member.name != TWIN)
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
