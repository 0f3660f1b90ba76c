//! What an earlier call left with Slurm is taken over, or else cancelled.

use std::collections::BTreeSet;

use anyhow::{Context, Result};

use super::Runner;
use super::follow::fail;
use super::plan::RunPlan;
use super::task::Task;
use super::ticket::Ticket;
use crate::runner::slurm::{self, Queue};

/// Cancels and forgets the jobs that this call replaces, which would write where its own runs do.
pub(super) fn abandon(plan: &mut RunPlan, runner: &Runner) -> Result<()> {
    let old = plan.open().filter_map(|(place, task, _)| {
        Some((place, (task.abandoned.as_ref()?, task.request.experiment)))
    });
    let (places, old): (Vec<_>, Vec<_>) = old.unzip();
    let Some((first, _)) = old.first() else { return Ok(()) };
    let forget = || {
        let names: BTreeSet<_> = old.iter().map(|(ticket, _)| ticket.name.as_str()).collect();
        let queue = Queue::of(&Vec::from_iter(names))?;
        let live = old.iter().filter_map(|(ticket, _)| {
            let job = queue.job(&ticket.name, ticket.task).filter(|job| job.end().is_none())?;
            Ticket { id: Some(job.id.clone()), ..(*ticket).clone() }.job_id()
        });
        slurm::cancel_jobs(&live.collect::<Vec<_>>())?;
        old.iter().try_for_each(|(ticket, experiment)| ticket.discard(experiment))
    };
    let forgotten = forget().with_context(|| {
        format!(
            "cannot cancel what an earlier call left with Slurm; once that has ended, remove the files like {}",
            super::shown(&first.job.folder.ticket_file()).display()
        )
    });
    forgotten.or_else(|error| fail(plan, &places, &error, runner))
}

/// Keeps the tickets that answer this call's requests, and cancels the rest. Returns the ids of
/// the kept jobs that have not ended.
pub(super) fn adopt(plan: &mut RunPlan, open: &[usize], queue: &Queue) -> Result<Vec<String>> {
    let (mut live, mut outdated, mut dropped) = (BTreeSet::new(), Vec::new(), Vec::new());
    // To cancel one run of an allocation is to cancel them all.
    let broken: BTreeSet<_> = (open.iter().map(|&place| &plan.tasks[place]))
        .filter_map(|task| task.ticket.as_ref().zip(task.job.as_ref()))
        .filter(|(old, job)| old.takes_turns && !old.job.is_same_run(job))
        .map(|(old, _)| old.name.clone())
        .collect();
    for &place in open {
        let base = plan.tasks[place].after.and_then(|base| plan.tasks[base].job.as_ref());
        let base_attempt = base.map(|base| base.attempt.clone());
        // A twin has to run after all others, also after those that are submitted again.
        let (own, is_due) = (&plan.tasks[place], |&at: &usize| plan.tasks[at].ticket.is_none());
        let is_early = own.request.is_twin() && plan.before(own).iter().any(is_due);
        let Task { request, job: Some(job), ticket, .. } = &mut plan.tasks[place] else { continue };
        if let Some((base, attempt)) = job.base.as_mut().zip(base_attempt) {
            base.attempt = attempt;
        }
        let Some(mut old) = ticket.take() else { continue };
        let queued = queue.job(&old.name, old.task);
        old.id = old.id.or(queued.map(|job| job.id.clone()));
        let is_live = queued.is_some_and(|job| job.end().is_none());
        let same =
            old.job.is_same_run(job) && old.job.base == job.base && !broken.contains(&old.name);
        let has_result = old.result().is_some();
        // A build under test is taken only from a call that said it would come back for it. If
        // nobody waits for a member that was lost, it is simply submitted again.
        let wanted = old.detached || (request.in_ensemble && (is_live || has_result));
        if same && wanted && !is_early && (old.id.is_some() || has_result) {
            live.extend(old.id.clone().filter(|_| is_live));
            *job = old.job.clone();
            *ticket = Some(old);
        } else {
            outdated.extend(old.job_id().filter(|_| is_live));
            dropped.push((old, request.experiment));
        }
    }
    slurm::cancel_jobs(&outdated)?;
    plan.forget_outdated()?;
    dropped.iter().try_for_each(|(ticket, experiment)| ticket.discard(experiment))?;
    Ok(live.into_iter().collect())
}
