//! The executor that runs jobs on this machine.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Mutex;

use anyhow::Result;

use super::plan::RunPlan;
use super::task::Task;
use super::{Runner, State};
use crate::experiment::Executor;
use crate::runner::devices::Devices;
use crate::runner::interrupt;
use crate::runner::slots::{self, Demand};

/// After this many failures in a row, the rest of an ensemble would fail too.
const HOPELESS: usize = 3;

pub(super) fn execute(plan: &mut RunPlan, runner: &Runner) -> Result<()> {
    let open: Vec<_> = plan.open_on(Executor::Local).collect();
    let demands = open.iter().map(|(_, task, _)| Demand {
        after: (plan.before(task).iter())
            .filter_map(|earlier| open.binary_search_by_key(earlier, |&(place, ..)| place).ok())
            .collect(),
        device: task.needs_gpu,
        alone: task.request.alone,
    });
    let demands: Vec<_> = demands.collect();
    let devices = if demands.iter().any(|demand| demand.device) {
        plan.devices.clone()
    } else {
        Devices::default()
    };
    let slots = runner.options.jobs.or(open.iter().map(|(_, task, _)| slots_for(task)).min());
    let failures: Mutex<HashMap<&Path, usize>> = Mutex::default();
    let failures = || failures.lock().unwrap_or_else(|poison| poison.into_inner());
    let mut states = Vec::new();
    slots::run(
        &demands,
        slots.unwrap_or(1),
        devices.ids.len(),
        |n, device| {
            let (_, task, job) = open[n];
            let ensemble =
                task.request.in_ensemble.then_some(task.request.experiment.path.as_path());
            if ensemble.is_some_and(|ensemble| failures().get(ensemble) >= Some(&HOPELESS)) {
                return task.missing();
            }
            let device = device.map(|device| (devices.variable, devices.ids[device].as_str()));
            let state = match job.perform(device).map(|record| job.folder.state(record, false)) {
                Ok(Some(state)) => state,
                Ok(None) => State::Error {
                    message: "its table was replaced at once; is another probe running?".into(),
                },
                Err(error) => State::error(&error),
            };
            if let Some(ensemble) = ensemble {
                let mut failures = failures();
                let count = failures.entry(ensemble).or_default();
                *count = if state.is_failure() { *count + 1 } else { 0 };
            }
            state
        },
        |n, state| {
            if !interrupt::requested() {
                runner.progress.ended(&open[n].1.request.label(), &state);
            }
            states.push((open[n].0, state));
        },
    )?;
    for (place, state) in states {
        plan.tasks[place].state = Some(state);
    }
    Ok(())
}

fn slots_for(task: &Task) -> usize {
    static CORES: std::sync::LazyLock<usize> =
        std::sync::LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    let experiment = task.request.experiment;
    experiment.definition.jobs.unwrap_or_else(|| *CORES / experiment.cores_per_run())
}
