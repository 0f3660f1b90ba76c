//! sbatch, squeue and scancel. Nothing here needs the accounting database.
//!
//! Every submission has a name of its own and is looked up by that. So a job is found again even
//! if its id never came back, and an id that Slurm has used again is never taken for ours.

mod environment;
mod queue;
mod submission;

use std::collections::BTreeSet;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};

pub use environment::exporting_all;
pub use queue::{End, Queue, QueuedJob};
pub use submission::{Refused, Submission, output_name};

/// In the reason for a job that asks for more time than its QOS or account allows.
const MAX_WALL: &str = "MaxWallDurationPerJob";

/// Whether Slurm has chosen the job that this process runs in for preemption.
pub fn is_being_preempted() -> bool {
    let Ok(id) = std::env::var("SLURM_JOB_ID") else { return false };
    let shown = call("scontrol", &["show", "job", &id], "").unwrap_or_default();
    // The last task of an array has the array's id, so all tasks may be shown.
    let own = shown.split("\n\n").find(|job| job.trim_start().starts_with(&format!("JobId={id} ")));
    own.and_then(|own| field(own, "PreemptTime")).is_some_and(|time| time != "None")
}

/// Lowers the time limit of each job that waits because of `MaxWall` to its `--time-min`. Slurm
/// does this itself for a partition's limit, but not for that of a QOS or an account.
pub fn shorten_overlong(queue: &Queue) {
    let overlong = queue.jobs().filter(|job| job.is_waiting() && job.reason.contains(MAX_WALL));
    for id in BTreeSet::from_iter(overlong.map(|job| &job.id)) {
        let shown = call("scontrol", &["show", "job", id], "").unwrap_or_default();
        let least = field(&shown, "TimeMin").filter(|&least| least != "N/A");
        if let Some(least) = least.filter(|_| least != field(&shown, "TimeLimit")) {
            // If Slurm refuses, the job is reported as one that can never start.
            let change = ["update", &format!("JobId={id}"), &format!("TimeLimit={least}")];
            let _ = call("scontrol", &change, "");
        }
    }
}

/// A value in the output of `scontrol show job`.
fn field<'a>(shown: &'a str, key: &str) -> Option<&'a str> {
    shown.split_whitespace().find_map(|field| field.strip_prefix(key)?.strip_prefix('='))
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
    for name in environment::withheld() {
        command.env_remove(name);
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
