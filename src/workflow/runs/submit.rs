//! Handing jobs to Slurm: an ensemble as an array, builds and modes one by one.
//!
//! A ticket is written before sbatch is called, so whenever probe dies, the next call knows which
//! name to ask the queue for.

use std::collections::{BTreeSet, VecDeque};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::Runner;
use super::adopt::adopt;
use super::batch::{self, JobShape, SlurmBatch};
use super::folder::unique;
use super::follow::{fail, interval, patience, query_queue};
use super::plan::RunPlan;
use super::task::Task;
use super::ticket::{Ticket, VERSION, job_folder};
use crate::experiment::{Executor, Experiment, Resources, Span};
use crate::formats::files;
use crate::runner::interrupt;
use crate::runner::slurm::{Refused, Submission, shorten_overlong};

const PREFLIGHT_TIME: Duration = Duration::from_secs(300);

pub(super) fn submit(plan: &mut RunPlan, runner: &Runner) -> Result<()> {
    let open: Vec<_> = plan.open_on(Executor::Slurm).map(|(place, ..)| place).collect();
    if open.is_empty() {
        return Ok(());
    }
    let live = match query_queue(plan, runner).and_then(|queue| adopt(plan, &open, &queue)) {
        Ok(live) => live,
        Err(error) => return fail(plan, &open, &error, runner),
    };
    let mut earlier = BTreeSet::new();
    for task in plan.tasks.iter_mut().filter(|task| task.state.is_none()) {
        if let Some(id) = task.ticket.as_ref().and_then(|ticket| ticket.id.clone()) {
            task.notes
                .push(format!("the run is Slurm's job {id}, which an earlier call submitted"));
            earlier.insert(id);
        }
    }
    if !earlier.is_empty() {
        let ids = Vec::from_iter(earlier).join(", ");
        runner.progress.note(&format!("collecting what an earlier call submitted: job {ids}"));
    }
    let declared =
        open.iter().filter_map(|&place| plan.tasks[place].request.experiment.definition.jobs);
    let cap = runner.options.jobs.or(declared.min());
    let mut submitter = Submitter {
        runner,
        cap,
        lanes: vec![live.clone(); cap.map_or(0, |cap| cap.min(open.len()))].into(),
        live,
        preflights: Vec::new(),
        full_since: None,
    };
    let mut batches = VecDeque::from(batch::batches(plan));
    while let Some(mut batch) = batches.pop_front() {
        interrupt::check()?;
        batch.places.retain(|&place| plan.tasks[place].state.is_none());
        if batch.places.is_empty() {
            continue;
        }
        if let Err(error) = submitter.send_in_waves(plan, &mut batch, &mut batches) {
            // A twin would not wait for these, so it is not submitted either.
            let is_held_back = |task: &Task| {
                task.request.is_twin()
                    && plan.before(task).iter().any(|other| batch.places.contains(other))
            };
            let twins = plan.open().filter(|(_, task, _)| is_held_back(task));
            let failed: BTreeSet<_> =
                twins.map(|(place, ..)| place).chain(batch.places.clone()).collect();
            fail(plan, &Vec::from_iter(failed), &error, runner)?;
        }
    }
    Ok(())
}

struct Submitter<'a> {
    runner: &'a Runner,
    cap: Option<usize>,
    /// Slurm caps only arrays. So single jobs queue up in `cap` lanes, each behind the jobs listed
    /// here, and an array takes all the lanes.
    lanes: VecDeque<Vec<String>>,
    /// The ids that a job may depend on. Slurm refuses those that it has forgotten.
    live: Vec<String>,
    /// Each preflight's folder and resources, and its name and id.
    preflights: Vec<((PathBuf, Resources), (String, String))>,
    /// When Slurm first had no room for a job.
    full_since: Option<Instant>,
}

impl Submitter<'_> {
    /// Where the user may have no more jobs, an array is halved, and its rest goes to the front of
    /// `later`. A single job waits for room.
    fn send_in_waves(
        &mut self,
        plan: &mut RunPlan,
        batch: &mut SlurmBatch,
        later: &mut VecDeque<SlurmBatch>,
    ) -> Result<()> {
        let experiment = plan.tasks[batch.places[0]].request.experiment;
        let mut stuck_since: Option<Instant> = None;
        loop {
            let error = match self.send(plan, batch) {
                Err(error) if error.downcast_ref().is_some_and(|no: &Refused| no.is_queue_full) => {
                    error
                }
                sent => return sent,
            };
            if let Some(rest) = batch.split() {
                later.push_front(rest);
                continue;
            }
            // Only a refusal ends the wait: an empty queue may mean that there is room now.
            if stuck_since.is_some_and(|since| since.elapsed() > patience(experiment)) {
                let advice = "no job ended to make room; run probe again once you have fewer jobs";
                return Err(error.context(advice));
            }
            if self.full_since.is_none() {
                let note = "Slurm allows no more jobs for now; the rest follow as jobs end";
                self.runner.progress.note(note);
            }
            let waited = self.full_since.get_or_insert_with(Instant::now).elapsed();
            interrupt::pause(interval(experiment, waited))?;
            let queue = query_queue(plan, self.runner)?;
            shorten_overlong(&queue);
            let live = || queue.jobs().filter(|job| job.end().is_none());
            self.live = live().map(|job| job.id.clone()).collect();
            let is_stuck = self.live.is_empty() || live().any(|job| job.can_never_start());
            stuck_since = is_stuck.then(|| stuck_since.unwrap_or_else(Instant::now));
        }
    }

    fn send(&mut self, plan: &mut RunPlan, batch: &SlurmBatch) -> Result<()> {
        let (group, is_array) = (&batch.places[..], batch.shape == JobShape::Array);
        let first = &plan.tasks[group[0]];
        let (experiment, label) = (first.request.experiment, first.request.label());
        let before = group.iter().flat_map(|&place| plan.before(&plan.tasks[place]));
        let before: Vec<_> =
            before.filter_map(|other| plan.tasks[other].ticket.as_ref()?.id.clone()).collect();
        let jobs: Vec<_> =
            group.iter().filter_map(|&place| plan.tasks[place].job.clone()).collect();
        let folder = job_folder(experiment);
        files::make_folder(&folder)?;
        let preflight = self.preflight(first)?;

        let lanes = if is_array { self.lanes.len() } else { self.lanes.len().min(1) };
        let earlier = self.lanes.iter().take(lanes).flatten().cloned();
        let after: BTreeSet<_> =
            earlier.chain(before).filter(|id| self.live.contains(id)).collect();
        let (resources, least_time) = batch.resources(plan);
        let submission = Submission {
            name: submission_name(experiment),
            folder,
            script: batch.script(experiment, &jobs)?,
            resources,
            least_time,
            array: is_array.then_some((jobs.len(), self.cap)),
            after_success: preflight.clone().map(|(_, id)| id).filter(|id| self.live.contains(id)),
            after: after.into_iter().collect(),
        };
        for (n, (job, &place)) in jobs.into_iter().zip(group).enumerate() {
            let ticket = Ticket {
                job,
                name: submission.name.clone(),
                task: is_array.then_some(n),
                takes_turns: batch.shape == JobShape::Turns && group.len() > 1,
                version: VERSION.to_owned(),
                id: None,
                preflight: preflight.as_ref().map(|(name, _)| name.clone()),
                detached: self.runner.options.detach,
            };
            ticket.job.folder.write_ticket(&ticket)?;
            plan.tasks[place].ticket = Some(ticket);
        }
        let id = submission.submit(patience(experiment)).inspect_err(|error| {
            for &place in group.iter().filter(|_| error.is::<Refused>()) {
                plan.tasks[place].ticket = None;
                let _ = files::remove_file(&plan.tasks[place].request.folder().ticket_file());
            }
        })?;
        for &place in group {
            if let Some(ticket) = &mut plan.tasks[place].ticket {
                ticket.id = Some(id.clone());
                ticket.job.folder.write_ticket(ticket)?;
            }
        }
        let what = if group.len() > 1 {
            format!("{} runs of {}", group.len(), experiment.name)
        } else {
            label
        };
        self.runner.progress.note(&format!("submitted {what} as job {id}"));
        self.lanes.drain(..lanes);
        self.lanes.extend(vec![vec![id.clone()]; lanes]);
        self.live.push(id);
        Ok(())
    }

    /// The name and id of the short job that goes before all that ask for these resources.
    fn preflight(&mut self, task: &Task) -> Result<Option<(String, String)>> {
        let (experiment, settings) =
            (task.request.experiment, &task.request.experiment.definition.slurm);
        // One allocation is for those who want to wait in the queue only once.
        let is_wanted = settings.preflight.unwrap_or(!settings.one_allocation);
        let Some(job) = task.job.as_ref().filter(|_| is_wanted) else { return Ok(None) };
        let key = (job_folder(experiment), batch::resources(task).0);
        if let Some((_, known)) = self.preflights.iter().find(|(other, _)| *other == key) {
            return Ok(Some(known.clone()));
        }
        let (folder, mut resources) = key.clone();
        let limits = [resources.time, job.recipe.timeout].into_iter().flatten().take(1);
        resources.time = Some(Span(limits.fold(PREFLIGHT_TIME, |least, time| least.min(time.0))));
        let name = submission_name(experiment) + "-preflight";
        let script = batch::preflight_script(experiment, job)?;
        let submission =
            Submission { name: name.clone(), folder, script, resources, ..Submission::default() };
        let known = (name, submission.submit(patience(experiment))?);
        self.live.push(known.1.clone());
        self.preflights.push((key, known.clone()));
        Ok(Some(known))
    }
}

/// Only characters that mean nothing to squeue's lists or to sbatch's file patterns.
fn submission_name(experiment: &Experiment) -> String {
    let plain =
        experiment.name.chars().take(40).map(|c| if c.is_ascii_alphanumeric() { c } else { '-' });
    format!("probe-{}-{}", plain.collect::<String>(), &unique()[..12])
}
