//! Growing an ensemble until new members no longer surprise it.

use anyhow::Result;
use serde::Serialize;

use super::derive::measure_runs;
use super::runs::{Run, Runner};
use super::twin::run_ensemble;
use crate::experiment::Experiment;
use crate::experiment::acceptance::DEFAULT_FACTOR;
use crate::tolerance::Rule;

/// When to stop.
#[derive(Clone, Copy, Debug)]
pub struct Goal {
    /// How many new members in a row have to pass.
    pub streak: usize,
    pub most_members: usize,
}

/// Whether more members would still change the baseline.
#[derive(Clone, Debug, Serialize)]
pub struct Stability {
    pub stable: bool,
    /// The perturbed members that were run.
    pub members: usize,
    pub factor: f64,
    /// How many of the last members passed.
    pub streak: usize,
    /// The members that failed against the spread of those before them.
    pub surprises: Vec<String>,
}

/// Starts from `members`, and holds each further one against all before it, as a check would hold
/// a sound build. There is no [`Stability`] while a run is queued or has failed.
pub fn grow(
    experiment: &Experiment,
    members: usize,
    goal: Goal,
    runner: &mut Runner,
) -> Result<(Vec<Run>, Option<Stability>)> {
    let factor = experiment.definition.check.factor.unwrap_or(DEFAULT_FACTOR);
    let mut found = Stability { stable: false, members, factor, streak: 0, surprises: Vec::new() };
    let mut runs = Vec::new();
    loop {
        // No fewer than these could complete the streak, so none is run in vain.
        let judged = found.members;
        found.members = (judged + goal.streak - found.streak).min(goal.most_members).max(judged);
        let earlier =
            std::mem::replace(&mut runs, run_ensemble(experiment, found.members, runner)?);
        runner.options.fresh = false;
        for (run, before) in runs.iter_mut().zip(&earlier).filter(|(run, before)| {
            run.name == before.name && run.done().is_ok_and(|done| done.reused)
        }) {
            run.state = before.state.clone();
        }
        if !runs.iter().all(|run| run.state.is_done()) {
            return Ok((runs, None));
        }
        let ensemble = measure_runs(experiment, &runs)?;
        let rule = Rule::new(&ensemble.reference, ensemble.provenance.amplitude);
        let (perturbed, sound) = ensemble.deviations.split_at(found.members);
        let mut envelope = rule.envelope(perturbed[..judged].iter().chain(sound));
        for (run, deviation) in runs[judged + 1..].iter().zip(&perturbed[judged..]) {
            if rule.factor_needed(deviation, &rule.spread(&envelope)) <= factor {
                found.streak += 1;
            } else {
                found.streak = 0;
                found.surprises.push(run.name.clone());
            }
            envelope = envelope.with([deviation]);
        }
        // An ensemble that no baseline can come from, such as one that never moves, is not stable.
        if earlier.is_empty() {
            ensemble.derive()?;
        }
        found.stable = found.streak >= goal.streak;
        if found.stable || found.members >= goal.most_members {
            return Ok((runs, Some(found)));
        }
    }
}
