//! sbatch, squeue and scancel. Nothing here needs the accounting database.
//!
//! Every submission has a name of its own and is looked up by that. So a job is found again even
//! if its id never came back, and an id that Slurm has used again is never taken for ours.

use std::collections::HashMap;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use super::interrupt;
use crate::experiment::Resources;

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
#[derive(Debug)]
pub struct Refused;

impl std::fmt::Display for Refused {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("the job was not submitted")
    }
}

/// One call of sbatch.
#[derive(Clone, Debug)]
pub struct Submission {
    pub name: String,
    /// The job's working folder, which takes its [`output_name`] file.
    pub folder: PathBuf,
    pub script: String,
    pub resources: Resources,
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

impl Submission {
    /// Slurm reads `%` in the whole path as a pattern, and cannot write to one with a backslash.
    fn output_pattern(&self) -> String {
        let folder = self.folder.to_string_lossy().replace('%', "%%");
        let name = output_name(&self.name, self.array.map(|_| "%a"));
        if folder.contains('\\') { "/dev/null".to_owned() } else { format!("{folder}/{name}") }
    }

    fn arguments(&self) -> Vec<String> {
        let Resources { account, partition, nodes, tasks, cpus_per_task, gpus, time, options } =
            &self.resources;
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
            ("time", time.map(|time| time.0.as_secs().div_ceil(60).max(1).to_string())),
            ("job-name", Some(self.name.clone())),
            ("chdir", Some(self.folder.display().to_string())),
            ("output", Some(self.output_pattern())),
            ("array", array),
            ("dependency", (!after.is_empty()).then(|| after.join(","))),
            ("kill-on-invalid-dep", (!after.is_empty()).then(|| "yes".to_owned())),
        ];
        let flags =
            flags.into_iter().filter_map(|(flag, value)| Some(format!("--{flag}={}", value?)));
        options.iter().cloned().chain(flags).chain(["--parsable".to_owned()]).collect()
    }

    /// The job's id. A controller that is away is waited for, for at most `patience`.
    pub fn submit(&self, patience: Duration) -> Result<String> {
        let start = Instant::now();
        loop {
            let error = match call("sbatch", &self.arguments(), &self.script) {
                Ok(said) => {
                    let id = said.lines().rev().filter_map(|line| line.trim().split(';').next());
                    let mut id = id.filter(|id| id.parse::<u64>().is_ok());
                    return id
                        .next()
                        .map(str::to_owned)
                        .with_context(|| format!("sbatch gave no job id: {said}"));
                }
                Err(error) => error,
            };
            let said = error.to_string().to_lowercase();
            if !PASSING_FAULTS.iter().any(|fault| said.contains(fault)) {
                return Err(error.context(Refused));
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
            if let Some(job) = queue.0.into_values().next() {
                return Ok(job.id);
            }
            if start.elapsed() > patience {
                return Err(error);
            }
        }
    }
}

/// How a job ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// Its script ran to the end, well or not.
    Returned,
    /// It went over a limit, as told here.
    Exceeded(&'static str),
    /// It was taken away through no fault of its own, as told here.
    Lost(&'static str),
}

/// A job as the queue shows it.
#[derive(Clone, Debug)]
pub struct Job {
    /// For a task of an array, the array's.
    pub id: String,
    /// As squeue spells it.
    pub state: String,
}

impl Job {
    pub fn end(&self) -> Option<End> {
        End::of_state(&self.state)
    }
}

impl End {
    /// From JOB STATE CODES in squeue(1). Any other state may still lead to a run.
    pub fn of_state(state: &str) -> Option<Self> {
        Some(match state {
            "COMPLETED" | "FAILED" => End::Returned,
            "TIMEOUT" => End::Exceeded("timed out at Slurm's limit"),
            "OUT_OF_MEMORY" => End::Exceeded("ran out of memory"),
            "CANCELLED" => End::Lost("was cancelled"),
            "DEADLINE" => End::Lost("missed its deadline"),
            "NODE_FAIL" | "BOOT_FAIL" => End::Lost("lost its node"),
            "PREEMPTED" => End::Lost("was preempted"),
            _ => return None,
        })
    }
}

/// What the controller still knows of some submissions. It forgets ended jobs after minutes.
#[derive(Debug, Default)]
pub struct Queue(HashMap<(String, Option<usize>), Job>);

impl Queue {
    pub fn of(names: &[&str]) -> Result<Self> {
        let mut jobs = HashMap::new();
        for names in names.chunks(1000) {
            let names = format!("--name={}", names.join(","));
            let flags =
                ["--noheader", "--all", "--array", "--states=all", "--format=%F|%K|%T|%j", &names];
            for line in call("squeue", &flags, "")?.lines() {
                let [id, task, state, name] = line.trim().splitn(4, '|').collect::<Vec<_>>()[..]
                else {
                    continue;
                };
                let job = Job { id: id.to_owned(), state: state.to_owned() };
                for task in tasks_in(task) {
                    jobs.insert((name.to_owned(), task), job.clone());
                }
            }
        }
        Ok(Self(jobs))
    }

    pub fn job(&self, name: &str, task: Option<usize>) -> Option<&Job> {
        self.0.get(&(name.to_owned(), task))
    }

    /// The tasks of an array that were cancelled while they waited: one job, without their numbers.
    pub fn rest_of(&self, name: &str) -> Option<&Job> {
        self.job(name, None)
    }
}

/// "3", "0-4,7%2", or "N/A" for a job that is no array.
fn tasks_in(text: &str) -> Vec<Option<usize>> {
    let ranges = text.split('%').next().unwrap_or_default().split(',').filter_map(|range| {
        let (range, step) = range.split_once(':').unwrap_or((range, "1"));
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let last = last.parse::<usize>().ok()?.min(4_000_000);
        Some((first.parse().ok()?..=last).step_by(step.parse::<usize>().ok()?.max(1)))
    });
    let tasks: Vec<_> = ranges.flatten().map(Some).collect();
    if tasks.is_empty() { vec![None] } else { tasks }
}

/// Cancels a whole submission.
pub fn cancel(name: &str) -> Result<()> {
    call("scancel", &[format!("--name={name}")], "").map(drop)
}

/// Cancels jobs by id, and tasks of arrays as `ID_TASK`.
pub fn cancel_jobs(ids: &[String]) -> Result<()> {
    ids.chunks(1000).try_for_each(|ids| call("scancel", ids, "").map(drop))
}

/// The most tasks that one array may have. Slurm's default stands in where it will not say.
pub fn longest_array() -> usize {
    let settings = call("scontrol", &["show", "config"], "").unwrap_or_default();
    let number_after = |key: &str| {
        let rest = settings.split_once(key)?.1.trim_start_matches([' ', '=']);
        rest.split(|c: char| !c.is_ascii_digit()).next()?.parse::<usize>().ok()
    };
    let size = number_after("MaxArraySize").unwrap_or(1001);
    size.min(number_after("max_array_tasks").unwrap_or(size))
}

fn call(program: &str, arguments: &[impl AsRef<std::ffi::OsStr>], input: &str) -> Result<String> {
    let mut command = Command::new(program);
    // A user's defaults could hide our jobs from us, or send them where we do not look.
    for (name, _) in std::env::vars_os() {
        let hides = ["SQUEUE_", "SCANCEL_", "SBATCH_ARRAY_INX", "SBATCH_CLUSTERS"];
        if name == "SBATCH_WAIT"
            || hides.iter().any(|prefix| name.as_encoded_bytes().starts_with(prefix.as_bytes()))
        {
            command.env_remove(name);
        }
    }
    // In a group of its own, it is not cut off by Ctrl-C between a submission and its answer.
    command.args(arguments).env("SLURM_BITSTR_LEN", "0").process_group(0);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().with_context(|| {
        format!(
            "cannot start {program}; run probe where Slurm's commands are, or use --executor local"
        )
    })?;
    // One that refuses its arguments reads nothing, and says why below.
    let _ = child.stdin.take().map(|mut stdin| stdin.write_all(input.as_bytes()));
    let output = child.wait_with_output()?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        bail!("{program} failed: {}", said.trim().lines().collect::<Vec<_>>().join("; "));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
