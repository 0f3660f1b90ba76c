//! Following Slurm's jobs to their end. A job's record counts, unless Slurm cut the job short.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::plan::RunPlan;
use super::task::Task;
use super::ticket::{PREFLIGHT_PASSED, Ticket, job_folder};
use super::{Crash, Runner, State};
use crate::experiment::{Executor, Experiment};
use crate::formats::files;
use crate::runner::slurm::{self, End, Queue};
use crate::runner::{interrupt, log};

/// A job's first reason to wait may be revised by the scheduler, which by default runs each minute.
const SETTLING: Duration = Duration::from_secs(150);

/// How long the controller may be away.
pub(super) fn patience(experiment: &Experiment) -> Duration {
    experiment.definition.slurm.patience.map_or(Duration::from_secs(600), |span| span.0)
}

/// A tenth of the time waited so far: short jobs are seen soon, and long ones cost few queries.
pub(super) fn interval(experiment: &Experiment, waited: Duration) -> Duration {
    let growing = (waited / 10).clamp(Duration::from_secs(1), Duration::from_secs(60));
    experiment.definition.slurm.poll.map_or(growing, |span| span.0)
}

/// The tickets stay, since the jobs may exist after all.
pub(super) fn fail(
    plan: &mut RunPlan,
    places: &[usize],
    error: &anyhow::Error,
    runner: &Runner,
) -> Result<()> {
    interrupt::check()?;
    places.iter().for_each(|&place| plan.settle(place, State::error(error), runner));
    Ok(())
}

fn tickets<'p, 'a>(
    plan: &'p RunPlan<'a>,
) -> impl Iterator<Item = (usize, &'p Task<'a>, &'p Ticket)> {
    plan.open_on(Executor::Slurm)
        .filter_map(|(place, task, _)| Some((place, task, task.ticket.as_ref()?)))
}

fn names<'t>(tickets: impl Iterator<Item = &'t Ticket>) -> Vec<&'t str> {
    let names = tickets.flat_map(|ticket| ticket.preflight.iter().chain([&ticket.name]));
    names.map(String::as_str).collect::<BTreeSet<_>>().into_iter().collect()
}

/// What the queue has for the open tasks, in one query. Waits for a controller that is away.
pub(super) fn query_queue(plan: &RunPlan, runner: &Runner) -> Result<Queue> {
    let Some((_, task, ticket)) = tickets(plan).next() else { return Ok(Queue::default()) };
    let (experiment, start) = (task.request.experiment, Instant::now());
    let names = names(tickets(plan).map(|(_, _, ticket)| ticket));
    let mut told = false;
    loop {
        let error = match Queue::of(&names) {
            Ok(queue) => return Ok(queue),
            Err(error) => error,
        };
        if error.is::<std::io::Error>() || start.elapsed() > patience(experiment) {
            return Err(error).with_context(|| {
                format!(
                    "cannot follow the jobs that Slurm was given; run probe again to collect \
                     them, or forget them by removing the files like {}",
                    super::shown(&ticket.job.folder.ticket_file()).display()
                )
            });
        }
        if !std::mem::replace(&mut told, true) {
            runner.progress.note(&format!("waiting for Slurm's controller: {error}"));
        }
        interrupt::pause(interval(experiment, start.elapsed() * 5))?;
    }
}

pub(super) fn follow(plan: &mut RunPlan, runner: &Runner) -> Result<()> {
    let followed: Vec<_> = tickets(plan).map(|(place, ..)| place).collect();
    let start = Instant::now();
    let mut ended_at = HashMap::new();
    let mut next_note = Duration::from_secs(60);
    loop {
        let queue = match query_queue(plan, runner) {
            Ok(queue) => queue,
            Err(error) => {
                let open: Vec<_> = tickets(plan).map(|(place, ..)| place).collect();
                return fail(plan, &open, &error, runner);
            }
        };
        slurm::shorten_overlong(&queue);
        let (mut settled, mut live, mut late) = (Vec::new(), Vec::new(), false);
        let mut doomed = BTreeSet::new();
        for (place, task, ticket) in tickets(plan) {
            if let Some(message) =
                hindrance(task, ticket, &queue).or_else(|| preflight_failure(task, ticket, &queue))
            {
                doomed.extend(names([ticket].into_iter()));
                settled.push((place, State::Error { message }));
                continue;
            }
            let own = queue.job(&ticket.name, ticket.task);
            let result =
                own.is_none_or(|job| job.end().is_some()).then(|| ticket.result()).flatten();
            let job = own.or_else(|| queue.rest_of(&ticket.name).filter(|_| result.is_none()));
            if let Some(job) = job.filter(|job| job.end().is_none()) {
                ended_at.remove(&place);
                live.push(job);
                continue;
            }
            let since = ended_at.entry(place).or_insert_with(Instant::now).elapsed();
            let end = job.and_then(slurm::QueuedJob::end);
            match (end.or_else(|| ticket.end_in_output(task.request.experiment)), result) {
                (None | Some(End::Returned), Some(state)) => settled.push((place, state)),
                (None | Some(End::Returned), None) if since < ticket.job.file_delay => late = true,
                // Slurm may signal the model before the probe on its node, which then records a
                // crash, or takes a run that stopped early for a whole one.
                (end, _) => {
                    ticket.job.folder.disown(&ticket.job.attempt)?;
                    settled.push((place, without_record(task, ticket, end)));
                }
            }
        }
        // Slurm would cancel them too, but only when it next looks at their dependencies.
        doomed.iter().for_each(|name| drop(slurm::cancel(name)));
        settled.into_iter().for_each(|(place, state)| plan.settle(place, state, runner));
        let Some((_, task, _)) = tickets(plan).next() else { break };
        if runner.options.detach && !late {
            for task in plan.tasks.iter_mut().filter(|task| task.state.is_none()) {
                task.state =
                    task.ticket.as_ref().and_then(Ticket::job_id).map(|job| State::Queued { job });
            }
            // Until all have ended, every ticket stays, or the next call would submit its run again.
            return Ok(());
        }
        // After a minute, and then whenever the wait has doubled.
        if start.elapsed() > next_note && !live.is_empty() {
            runner.progress.note(&standing(&live));
            next_note *= 2;
        }
        interrupt::pause(interval(task.request.experiment, start.elapsed()))?;
    }
    followed.iter().for_each(|&place| tidy(&plan.tasks[place]));
    Ok(())
}

/// How many runs are running and waiting, and what for.
fn standing(live: &[&slurm::QueuedJob]) -> String {
    let waiting: Vec<_> =
        live.iter().filter(|job| job.is_waiting()).map(|job| &*job.reason).collect();
    let line =
        format!("Slurm has {} running and {} waiting", live.len() - waiting.len(), waiting.len());
    let reasons = Vec::from_iter(BTreeSet::from_iter(waiting)).join(", ");
    if reasons.is_empty() { line } else { format!("{line} ({reasons})") }
}

/// Why the job, or its preflight, would wait for ever.
fn hindrance(task: &Task, ticket: &Ticket, queue: &Queue) -> Option<String> {
    let preflight = ticket.preflight.as_ref().and_then(|name| queue.job(name, None));
    let mut jobs = preflight.into_iter().chain(queue.job(&ticket.name, ticket.task));
    let slurm::QueuedJob { id, reason, .. } = jobs.find(|job| job.can_never_start())?;
    let age =
        ticket.job.folder.ticket_file().metadata().and_then(|file| file.modified()).ok()?.elapsed();
    age.ok().filter(|&age| age > SETTLING.min(patience(task.request.experiment)))?;
    Some(format!(
        "job {id} can never start ({reason}), so it was cancelled; change `timeout` or [slurm] to \
         what the partition and the account allow"
    ))
}

fn preflight_failure(task: &Task, ticket: &Ticket, queue: &Queue) -> Option<String> {
    let name = ticket.preflight.as_ref()?;
    let log = ticket.preflight_log(&job_folder(task.request.experiment))?;
    let own = queue.job(&ticket.name, ticket.task);
    let is_passed = || !log.exists() || log::tail(&log).iter().any(|line| line == PREFLIGHT_PASSED);
    let cause = match queue.job(name, None) {
        Some(job) if job.end().is_none() || job.state == "COMPLETED" => return None,
        Some(job) => format!("ended as {}", job.state),
        // Slurm has forgotten it. Only a job that left no trace can have been held back by it.
        None if own.is_some_and(|job| job.state != "CANCELLED") || is_passed() => return None,
        None => "failed".to_owned(),
    };
    let advice = "the nodes have to see probe, the model and the experiment's folder";
    let crash = Crash { cause: format!("{cause}; {advice}"), tail: log::tail(&log), log };
    Some(format!("the preflight job {crash}"))
}

/// The state of a job that is over and left no record to go by.
fn without_record(task: &Task, ticket: &Ticket, end: Option<End>) -> State {
    let (folder, tail) = (&ticket.job.folder, ticket.output_tail(task.request.experiment));
    let id = ticket.job_id().unwrap_or_default();
    let cause = match end {
        // Any of the runs may have used up the time or the memory.
        Some(End::Exceeded(cause)) if ticket.takes_turns => cause,
        Some(End::Exceeded(cause)) => return folder.crash(format!("{cause} (job {id})")),
        Some(End::Lost(cause)) => cause,
        Some(End::Returned) => "ended without a result",
        None => "vanished from the queue without a result",
    };
    let cause = format!("{cause}; run probe again to resubmit it");
    State::Error { message: format!("job {id} {}", Crash { cause, log: folder.slurm_log(), tail }) }
}

/// Ends the life of a collected ticket. Should that fail, the next call collects it again.
fn tidy(task: &Task) {
    let Some(ticket) = &task.ticket else { return };
    let (jobs, folder) = (job_folder(task.request.experiment), &ticket.job.folder);
    let _ = files::remove_file(&folder.ticket_file());
    let output = jobs.join(ticket.output_name());
    if task.state.as_ref().is_some_and(State::is_failure) {
        let _ = std::fs::rename(output, folder.slurm_log());
    } else {
        let _ = files::remove_file(&output);
        ticket.preflight_log(&jobs).inspect(|log| _ = files::remove_file(log));
    }
}

/// After Ctrl-C. Members that have finished keep their records.
pub(super) fn cancel(plan: &RunPlan, runner: &Runner) {
    let names = names(tickets(plan).map(|(_, _, ticket)| ticket));
    if names.is_empty() {
        return;
    }
    match names.iter().try_for_each(|name| slurm::cancel(name)) {
        Ok(()) => {
            plan.tasks.iter().filter(|task| task.job.is_some()).for_each(tidy);
            runner.progress.note("cancelled Slurm's jobs");
        }
        Err(error) => runner
            .progress
            .note(&format!("cannot cancel the jobs named {}: {error:#}", names.join(", "))),
    }
}
