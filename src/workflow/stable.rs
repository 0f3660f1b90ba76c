//! Growing an ensemble until new members no longer surprise it.

use anyhow::Result;
use serde::Serialize;

use super::runs::{Request, Run, Runner, State};
use crate::experiment::Experiment;
use crate::experiment::acceptance::DEFAULT_FACTOR;
use crate::store;
use crate::tolerance::{Ensemble, Member, Provenance, Rule};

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
    let mut envelope = None;
    let mut runs = Vec::new();
    loop {
        // No fewer than these could complete the streak, so none is run in vain.
        let judged = found.members;
        found.members = (judged + goal.streak - found.streak).min(goal.most_members).max(judged);
        let earlier = std::mem::replace(
            &mut runs,
            runner.run(&Request::ensemble(experiment, found.members))?,
        );
        runner.options.fresh = false;
        for (run, before) in
            runs.iter_mut().zip(&earlier).filter(|(run, before)| run.name == before.name)
        {
            run.state = before.state.clone();
        }
        if !runs.iter().all(|run| matches!(run.state, State::Done(_))) {
            return Ok((runs, None));
        }
        let (new, sound) = (&runs[judged + 1..=found.members], &runs[found.members + 1..]);
        let known: Vec<_> =
            runs[1..=judged].iter().chain(sound).filter(|_| envelope.is_none()).collect();
        let ensemble = measure(&runs, &known.iter().copied().chain(new).collect::<Vec<_>>())?;
        let rule = Rule::new(&ensemble.reference, ensemble.provenance.amplitude);
        let (known, deviations) = ensemble.deviations.split_at(known.len());
        let envelope = envelope.get_or_insert_with(|| rule.envelope(known));
        for (run, deviation) in new.iter().zip(deviations) {
            if rule.factor_needed(deviation, &rule.spread(envelope)) <= factor {
                found.streak += 1;
            } else {
                found.streak = 0;
                found.surprises.push(run.name.clone());
            }
            *envelope = envelope.with([deviation]);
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

/// `all` starts with the reference and the first member.
fn measure(all: &[Run], members: &[&Run]) -> Result<Ensemble> {
    let names = members.iter().map(|run| Member::named(&run.name)).collect();
    let provenance = Provenance::new(names, all[1].done()?.amplitude);
    let table = |run: &Run| store::table::read(&run.done()?.table);
    Ensemble::measure(table(&all[0])?, provenance, |place, _| table(members[place]))
}
