//! The runs that go to Slurm in one submission, and what that asks for.

use std::fmt::Write;
use std::time::Duration;

use anyhow::{Context, Result};

use super::job::Job;
use super::plan::RunPlan;
use super::task::Task;
use super::ticket::{PREFLIGHT_PASSED, job_folder};
use crate::experiment::{Executor, Experiment, Resources, Span, quote};
use crate::runner::slurm;

/// A script has a line for each run, and Slurm takes none over 4 MB.
const MOST_RUNS: usize = 5000;
/// What a run gets beyond the model's timeout, to stage and to reduce.
const MARGIN: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum JobShape {
    Single,
    Array,
    /// One job, in which the runs take turns. Each has all of it, as it would have alone.
    Turns,
}

pub(super) struct SlurmBatch {
    /// In the plan.
    pub places: Vec<usize>,
    pub shape: JobShape,
}

/// The tasks that need a submission. None waits for a later batch.
pub(super) fn batches(plan: &RunPlan) -> Vec<SlurmBatch> {
    let longest = std::cell::LazyCell::new(|| slurm::longest_array().min(MOST_RUNS));
    let mut batches: Vec<SlurmBatch> = Vec::new();
    for (place, task, _) in
        plan.open_on(Executor::Slurm).filter(|(_, task, _)| task.ticket.is_none())
    {
        let (shape, room) = match &task.request {
            own if own.experiment.definition.slurm.one_allocation => (JobShape::Turns, MOST_RUNS),
            // A cluster may have arrays turned off.
            own if own.in_ensemble && !own.is_twin() && *longest > 0 => (JobShape::Array, *longest),
            _ => (JobShape::Single, 1),
        };
        let before = plan.before(task);
        let earliest = batches
            .iter()
            .rposition(|batch| before.iter().any(|other| batch.places.contains(other)));
        let fitting = batches[earliest.unwrap_or(0)..].iter_mut().rfind(|batch| {
            batch.shape == shape
                && batch.places.len() < room
                && is_alike(&plan.tasks[batch.places[0]], task)
        });
        match fitting {
            Some(batch) => batch.places.push(place),
            None => batches.push(SlurmBatch { places: vec![place], shape }),
        }
    }
    batches
}

fn is_alike(one: &Task, other: &Task) -> bool {
    one.request.experiment.path == other.request.experiment.path
        && resources(one) == resources(other)
}

/// What a task asks for, with its model's timeout.
pub(super) fn resources(task: &Task) -> (Resources, Option<Span>) {
    let Some(Job { recipe, .. }) = &task.job else { return Default::default() };
    let mut resources = recipe.resources.clone();
    let names_gpus =
        |option: &String| ["--gres", "--gpus", "-G"].iter().any(|flag| option.starts_with(flag));
    if task.needs_gpu && resources.gpus.is_none() && !resources.options.iter().any(names_gpus) {
        // Slurm refuses a job with fewer GPUs than nodes.
        resources.options.push("--gpus-per-node=1".to_owned());
    }
    (resources, recipe.timeout)
}

impl SlurmBatch {
    /// Its resources, and the time that it has to get at least.
    pub fn resources(&self, plan: &RunPlan) -> (Resources, Option<Span>) {
        let (mut resources, timeout) = resources(&plan.tasks[self.places[0]]);
        let Some(Span(timeout)) = timeout.filter(|_| resources.time.is_none()) else {
            return (resources, None);
        };
        let turns = if self.shape == JobShape::Turns { self.places.len() as u32 } else { 1 };
        resources.time = Some(Span(timeout.saturating_mul(turns).saturating_add(MARGIN)));
        (resources, Some(Span(timeout.saturating_mul(turns))))
    }

    /// Its second half, if it is an array that can be made shorter.
    pub fn split(&mut self) -> Option<Self> {
        let half = self.places.len() / 2;
        (self.shape == JobShape::Array && half > 0)
            .then(|| Self { places: self.places.split_off(half), shape: self.shape })
    }

    /// It is for bash, since dash would drop exported functions such as `module`.
    pub fn script(&self, experiment: &Experiment, jobs: &[Job]) -> Result<String> {
        let (probe, delay) = (probe_for(experiment, &jobs[0])?, jobs[0].file_delay.as_secs());
        let mut script = format!("#!/usr/bin/env bash\nwork=({probe} work --file-delay {delay})\n");
        for (n, job) in jobs.iter().enumerate() {
            let work = format!(
                r#""${{work[@]}}" {} {}"#,
                quote(&job.folder.0.to_string_lossy()),
                job.attempt
            );
            match self.shape {
                JobShape::Single => writeln!(script, "exec {work}"),
                JobShape::Array => {
                    writeln!(script, "[[ $SLURM_ARRAY_TASK_ID != {n} ]] || exec {work}")
                }
                // A run that fails leaves the others their turn. An interrupted one does not.
                JobShape::Turns => writeln!(script, "{work} || (($? == 1)) || exit"),
            }?;
        }
        Ok(script)
    }
}

fn probe_for(experiment: &Experiment, job: &Job) -> Result<String> {
    let path = match &job.recipe.resources.probe {
        Some(path) => experiment.folder.join(path),
        None => std::env::current_exe().context("cannot tell where probe itself lies")?,
    };
    Ok(quote(&path.to_string_lossy()))
}

pub(super) fn preflight_script(experiment: &Experiment, job: &Job) -> Result<String> {
    let mut script =
        "#!/bin/sh\nfail() { printf 'this node cannot %s %s\\n' \"$1\" \"$2\"; exit 1; }\n"
            .to_owned();
    writeln!(script, "{0} --version || fail start {0}", probe_for(experiment, job)?)?;
    writeln!(script, "command -v bash > /dev/null || fail start bash")?;
    writeln!(
        script,
        "[ -w {0} ] || fail 'write to' {0}",
        quote(&job_folder(experiment).to_string_lossy())
    )?;
    for file in job.recipe.programs.iter().chain(job.recipe.inputs.values()).take(100) {
        writeln!(script, "[ -r {0} ] || fail read {0}", quote(&file.source.to_string_lossy()))?;
    }
    writeln!(script, "echo {PREFLIGHT_PASSED}")?;
    Ok(script)
}
