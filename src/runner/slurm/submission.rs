//! One call of sbatch.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::{MAX_WALL, Queue, call};
use crate::experiment::{Resources, Span};
use crate::runner::interrupt;

/// What the commands say when the controller is away or busy, in lower case.
const PASSING_FAULTS: [&str; 8] = [
    "unable to contact slurm controller",
    "socket timed out",
    "connection refused",
    "temporarily unavailable",
    "temporarily unable",
    "zero bytes were transmitted",
    "standby mode",
    "communication connection failure",
];

/// The error after which it is certain that there is no job.
#[derive(Debug, thiserror::Error)]
#[error("the job was not submitted")]
pub struct Refused {
    /// The user or the account has as many jobs as `MaxSubmitJobs` or `GrpSubmitJobs` allows.
    pub is_queue_full: bool,
}

/// One call of sbatch.
#[derive(Clone, Debug, Default)]
pub struct Submission {
    pub name: String,
    /// The job's working folder, which takes its [`output_name`] file.
    pub folder: PathBuf,
    pub script: String,
    pub resources: Resources,
    /// Slurm may lower the time limit to this, where the partition or the QOS allows no more.
    pub least_time: Option<Span>,
    /// For an array: its length, and the most tasks that may run at once.
    pub array: Option<(usize, Option<usize>)>,
    /// A job that has to succeed first; if it fails, this one is cancelled.
    pub after_success: Option<String>,
    /// Jobs that have to end first.
    pub after: Vec<String>,
}

/// The file that takes the output of a job, or of one task of an array.
pub fn output_name(name: &str, task: Option<impl std::fmt::Display>) -> String {
    task.map_or_else(|| format!("{name}.out"), |task| format!("{name}_{task}.out"))
}

fn minutes(time: Span) -> String {
    time.0.as_secs().div_ceil(60).max(1).to_string()
}

impl Submission {
    /// Slurm reads `%` in the whole path as a pattern, and cannot write to one with a backslash.
    fn output_pattern(&self) -> String {
        let folder = self.folder.to_string_lossy().replace('%', "%%");
        let name = output_name(&self.name, self.array.map(|_| "%a"));
        if folder.contains('\\') { "/dev/null".to_owned() } else { format!("{folder}/{name}") }
    }

    fn arguments(&self) -> Vec<String> {
        let Resources {
            account, partition, nodes, tasks, cpus_per_task, gpus, time, options, ..
        } = &self.resources;
        let number = |count: &Option<u32>| count.map(|count| count.to_string());
        let after = self.after.iter().map(|id| format!("afterany:{id}"));
        let after: Vec<_> =
            self.after_success.iter().map(|id| format!("afterok:{id}")).chain(after).collect();
        let array = self.array.map(|(len, cap)| {
            format!("0-{}{}", len - 1, cap.map(|cap| format!("%{cap}")).unwrap_or_default())
        });
        let flags = [
            ("account", account.clone()),
            ("partition", partition.clone()),
            ("nodes", number(nodes)),
            ("ntasks", number(tasks)),
            ("cpus-per-task", number(cpus_per_task)),
            ("gpus", number(&gpus.filter(|&gpus| gpus > 0))),
            ("time", time.map(minutes)),
            ("time-min", self.least_time.map(minutes)),
            ("job-name", Some(self.name.clone())),
            ("chdir", Some(self.folder.display().to_string())),
            ("output", Some(self.output_pattern())),
            ("array", array),
            ("dependency", (!after.is_empty()).then(|| after.join(","))),
            ("kill-on-invalid-dep", (!after.is_empty()).then(|| "yes".to_owned())),
        ];
        let flags =
            flags.into_iter().filter_map(|(flag, value)| Some(format!("--{flag}={}", value?)));
        // It overrides a site's default, and the user's own options override it.
        let first = ["--parsable", "--export=ALL"].map(str::to_owned);
        first.into_iter().chain(options.iter().cloned()).chain(flags).collect()
    }

    /// The job's id. A controller that is away is waited for, for at most `patience`.
    pub fn submit(&self, patience: Duration) -> Result<String> {
        let start = Instant::now();
        loop {
            let error = match call("sbatch", &self.arguments(), &self.script) {
                Ok(said) => {
                    let mut ids = said.lines().filter_map(|line| line.trim().split(';').next());
                    let id = ids.rfind(|id| id.parse::<u64>().is_ok()).map(str::to_owned);
                    return id.with_context(|| format!("sbatch gave no job id: {said}"));
                }
                Err(error) => error,
            };
            if self.least_time.is_some() && error.to_string().contains(MAX_WALL) {
                let resources = Resources { time: self.least_time, ..self.resources.clone() };
                return Self { resources, least_time: None, ..self.clone() }.submit(patience);
            }
            let said = error.to_string().to_lowercase();
            if !PASSING_FAULTS.iter().any(|fault| said.contains(fault)) {
                let error = match said.contains("time-min") {
                    true => error.context(
                        "`timeout` is longer than Slurm allows here; lower it, or set [slurm] time",
                    ),
                    false => error,
                };
                return Err(error.context(Refused { is_queue_full: said.contains("submitjob") }));
            }
            // The request may have arrived although its answer did not.
            let queue = loop {
                interrupt::pause(
                    (start.elapsed() / 2).clamp(Duration::from_secs(1), Duration::from_secs(30)),
                )?;
                match Queue::of(&[&self.name]) {
                    Ok(queue) => break queue,
                    Err(error) if start.elapsed() > patience => return Err(error),
                    Err(_) => {}
                }
            };
            if let Some(job) = queue.jobs().next() {
                return Ok(job.id.clone());
            }
            if start.elapsed() > patience {
                return Err(error);
            }
        }
    }
}
