//! Handing jobs to Slurm: an ensemble as an array, builds and modes one by one.
//!
//! A ticket is written before sbatch is called, so whenever probe dies, the next call knows which
//! name to ask the queue for.

use std::collections::{BTreeSet, VecDeque};
use std::fmt::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};

use super::Runner;
use super::follow::{fail, look, patience};
use super::job::Job;
use super::plan::{Plan, Task};
use super::slot::{remove_file, unique};
use super::ticket::{PREFLIGHT_PASSED, Ticket, job_folder};
use crate::experiment::{Executor, Experiment, Resources, Span, quote};
use crate::runner::interrupt;
use crate::runner::slurm::{self, Queue, Refused, Submission};

const PREFLIGHT_TIME: Duration = Duration::from_secs(300);
/// A script has a line for each task, and Slurm takes none over 4 MB.
const LONGEST_ARRAY: usize = 5000;

pub(super) fn submit(plan: &mut Plan, runner: &Runner) -> Result<()> {
    let open: Vec<_> = plan.open_on(Executor::Slurm).map(|(place, ..)| place).collect();
    if open.is_empty() {
        return Ok(());
    }
    let live = match look(plan, runner).and_then(|queue| adopt(plan, &open, &queue)) {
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
    };
    for (group, is_array) in groups(plan) {
        interrupt::check()?;
        if plan.tasks[group[0]].state.is_some() {
            continue;
        }
        if let Err(error) = submitter.send(plan, &group, is_array) {
            // A twin would not wait for these, so it is not submitted either.
            let is_held_back =
                |task: &Task| task.request.is_twin() && plan.before(task).contains(&group[0]);
            let twins = plan.open().filter(|(_, task, _)| is_held_back(task));
            let failed: Vec<_> =
                group.iter().copied().chain(twins.map(|(place, ..)| place)).collect();
            fail(plan, &failed, &error, runner)?;
        }
    }
    Ok(())
}

/// Cancels and forgets the jobs that this call replaces, which would write where its own runs do.
pub(super) fn abandon(plan: &mut Plan, runner: &Runner) -> Result<()> {
    let old = plan.open().filter_map(|(place, task, _)| {
        Some((place, (task.abandoned.as_ref()?, job_folder(task.request.experiment))))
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
        old.iter().try_for_each(|(ticket, folder)| {
            remove_file(&folder.join(ticket.output_name()))
                .and(remove_file(&ticket.job.slot.ticket_file()))
        })
    };
    let forgotten = forget().with_context(|| {
        format!(
            "cannot cancel what an earlier call left with Slurm; once that has ended, remove the files like {}",
            super::shown(&first.job.slot.ticket_file()).display()
        )
    });
    forgotten.or_else(|error| fail(plan, &places, &error, runner))
}

/// Keeps the tickets that answer this call's requests, and cancels the rest. Returns the ids of
/// the kept jobs that have not ended.
fn adopt(plan: &mut Plan, open: &[usize], queue: &Queue) -> Result<Vec<String>> {
    let (mut live, mut outdated, mut dropped) = (BTreeSet::new(), Vec::new(), Vec::new());
    for &place in open {
        let base = plan.tasks[place].after.and_then(|base| plan.tasks[base].job.as_ref());
        let base_attempt = base.map(|base| base.attempt.clone());
        // A twin has to run after all others, also after those that are submitted again.
        let is_early = plan.tasks[place].request.is_twin()
            && plan
                .before(&plan.tasks[place])
                .iter()
                .any(|&other| plan.tasks[other].ticket.is_none());
        let Task { request, job: Some(job), ticket, .. } = &mut plan.tasks[place] else { continue };
        if let Some((base, attempt)) = job.base.as_mut().zip(base_attempt) {
            base.attempt = attempt;
        }
        let Some(mut old) = ticket.take() else { continue };
        let queued = queue.job(&old.name, old.task);
        old.id = old.id.or(queued.map(|job| job.id.clone()));
        let is_live = queued.is_some_and(|job| job.end().is_none());
        let same = old.job.recipe.key == job.recipe.key
            && old.job.base == job.base
            && old.job.reading == job.reading;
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
            dropped.push((
                job_folder(request.experiment).join(old.output_name()),
                job.slot.ticket_file(),
            ));
        }
    }
    slurm::cancel_jobs(&outdated)?;
    plan.forget_outdated()?;
    dropped.iter().try_for_each(|(output, ticket)| remove_file(output).and(remove_file(ticket)))?;
    Ok(live.into_iter().collect())
}

/// The tasks that need a submission, by submission, each with whether it is an array.
fn groups(plan: &Plan) -> Vec<(Vec<usize>, bool)> {
    let longest = std::cell::LazyCell::new(|| slurm::longest_array().min(LONGEST_ARRAY));
    let mut groups: Vec<(Vec<usize>, bool)> = Vec::new();
    for (place, task, job) in
        plan.open_on(Executor::Slurm).filter(|(_, task, _)| task.ticket.is_none())
    {
        // A cluster may have arrays turned off.
        let is_array = task.request.in_ensemble && !task.request.is_twin() && *longest > 0;
        let fits = |(group, other_is_array): &&mut (Vec<usize>, bool)| {
            let first = &plan.tasks[group[0]];
            is_array
                && *other_is_array
                && group.len() < *longest
                && first.request.experiment.path == task.request.experiment.path
                && first
                    .job
                    .as_ref()
                    .is_some_and(|first| first.recipe.resources == job.recipe.resources)
        };
        match groups.iter_mut().rev().find(fits) {
            Some((group, _)) => group.push(place),
            None => groups.push((vec![place], is_array)),
        }
    }
    groups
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
}

impl Submitter<'_> {
    fn send(&mut self, plan: &mut Plan, group: &[usize], is_array: bool) -> Result<()> {
        let first = &plan.tasks[group[0]];
        let (experiment, label) = (first.request.experiment, first.request.label());
        let before = plan.before(first).into_iter();
        let before: Vec<_> =
            before.filter_map(|other| plan.tasks[other].ticket.as_ref()?.id.clone()).collect();
        let jobs: Vec<_> =
            group.iter().filter_map(|&place| plan.tasks[place].job.clone()).collect();
        let folder = job_folder(experiment);
        std::fs::create_dir_all(&folder)
            .with_context(|| format!("cannot make {}", folder.display()))?;
        let preflight = self.preflight(experiment, &jobs[0])?;

        let lanes = if is_array { self.lanes.len() } else { self.lanes.len().min(1) };
        let earlier = self.lanes.iter().take(lanes).flatten().cloned();
        let after: BTreeSet<_> =
            earlier.chain(before.into_iter().filter(|id| self.live.contains(id))).collect();
        let submission = Submission {
            name: submission_name(experiment),
            folder,
            script: script(&jobs)?,
            resources: jobs[0].recipe.resources.clone(),
            array: is_array.then_some((jobs.len(), self.cap)),
            after_success: preflight.as_ref().map(|(_, id)| id.clone()),
            after: after.into_iter().collect(),
        };
        for (n, (job, &place)) in jobs.into_iter().zip(group).enumerate() {
            let ticket = Ticket {
                job,
                name: submission.name.clone(),
                task: is_array.then_some(n),
                id: None,
                preflight: preflight.as_ref().map(|(name, _)| name.clone()),
                detached: self.runner.options.detach,
            };
            ticket.job.slot.write_ticket(&ticket)?;
            plan.tasks[place].ticket = Some(ticket);
        }
        let id = submission.submit(patience(experiment)).inspect_err(|error| {
            for &place in group.iter().filter(|_| error.is::<Refused>()) {
                let _ = remove_file(&plan.tasks[place].request.slot().ticket_file());
            }
        })?;
        for &place in group {
            if let Some(ticket) = &mut plan.tasks[place].ticket {
                ticket.id = Some(id.clone());
                ticket.job.slot.write_ticket(ticket)?;
            }
        }
        let what =
            if is_array { format!("{} runs of {}", group.len(), experiment.name) } else { label };
        self.runner.progress.note(&format!("submitted {what} as job {id}"));
        self.lanes.drain(..lanes);
        self.lanes.extend(vec![vec![id.clone()]; lanes]);
        self.live.push(id);
        Ok(())
    }

    /// The name and id of the short job that goes before all that ask for these resources.
    fn preflight(
        &mut self,
        experiment: &Experiment,
        job: &Job,
    ) -> Result<Option<(String, String)>> {
        if experiment.definition.slurm.preflight == Some(false) {
            return Ok(None);
        }
        let key = (job_folder(experiment), job.recipe.resources.clone());
        if let Some((_, known)) = self.preflights.iter().find(|(other, _)| *other == key) {
            return Ok(Some(known.clone()));
        }
        let (folder, mut resources) = key.clone();
        resources.time =
            Some(Span(resources.time.map_or(PREFLIGHT_TIME, |time| time.0.min(PREFLIGHT_TIME))));
        let name = submission_name(experiment) + "-preflight";
        let script = preflight_script(job, &folder.to_string_lossy())?;
        let submission = Submission {
            name: name.clone(),
            folder,
            script,
            resources,
            array: None,
            after_success: None,
            after: Vec::new(),
        };
        let known = (name, submission.submit(patience(experiment))?);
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

fn own_path() -> Result<String> {
    Ok(quote(
        &std::env::current_exe().context("cannot tell where probe itself lies")?.to_string_lossy(),
    ))
}

fn script(jobs: &[Job]) -> Result<String> {
    let arguments =
        |job: &Job| format!("set -- {} {}", quote(&job.slot.0.to_string_lossy()), job.attempt);
    let mut script = "#!/bin/sh\n".to_owned();
    if let [only] = jobs {
        writeln!(script, "{}", arguments(only))?;
    } else {
        script += "case $SLURM_ARRAY_TASK_ID in\n";
        for (task, job) in jobs.iter().enumerate() {
            writeln!(script, "{task}) {} ;;", arguments(job))?;
        }
        script += "esac\n";
    }
    writeln!(
        script,
        "exec {} work --file-delay {} \"$@\"",
        own_path()?,
        jobs[0].file_delay.as_secs()
    )?;
    Ok(script)
}

fn preflight_script(job: &Job, folder: &str) -> Result<String> {
    let mut script =
        "#!/bin/sh\nfail() { printf 'this node cannot %s %s\\n' \"$1\" \"$2\"; exit 1; }\n"
            .to_owned();
    writeln!(script, "{0} --version || fail start {0}", own_path()?)?;
    writeln!(script, "command -v bash > /dev/null || fail start bash")?;
    writeln!(script, "[ -w {0} ] || fail 'write to' {0}", quote(folder))?;
    for file in job.recipe.programs.iter().chain(job.recipe.inputs.values()).take(100) {
        writeln!(script, "[ -r {0} ] || fail read {0}", quote(&file.source.to_string_lossy()))?;
    }
    writeln!(script, "echo {PREFLIGHT_PASSED}")?;
    Ok(script)
}
