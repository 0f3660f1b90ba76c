//! What squeue says of our jobs.

use std::collections::HashMap;

use anyhow::Result;

use super::call;

/// Parts of the reasons that waiting does not cure, from Slurm's "Job Reason Codes". A job with any
/// other reason is waited for, and the reason is shown.
const FOR_GOOD: [&str; 11] = [
    "PartitionTimeLimit",
    "PartitionNodeLimit",
    "PartitionConfig",
    "BadConstraints",
    "Invalid",
    "NotAllowed",
    "PerJob",
    "PerNode",
    "QOSMin",
    "MaxMemPerLimit",
    "ReservationDeleted",
];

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
pub struct QueuedJob {
    /// For a task of an array, the array's.
    pub id: String,
    /// As squeue spells it.
    pub state: String,
    /// Why it waits.
    pub reason: String,
}

impl QueuedJob {
    pub fn end(&self) -> Option<End> {
        End::of_state(&self.state)
    }

    pub fn is_waiting(&self) -> bool {
        self.state == "PENDING"
    }

    pub fn can_never_start(&self) -> bool {
        self.is_waiting() && FOR_GOOD.iter().any(|part| self.reason.contains(part))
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
pub struct Queue(HashMap<(String, Option<usize>), QueuedJob>);

impl Queue {
    pub fn of(names: &[&str]) -> Result<Self> {
        let mut jobs = HashMap::new();
        for names in names.chunks(1000) {
            let names = format!("--name={}", names.join(","));
            let flags = [
                "--noheader",
                "--all",
                "--array",
                "--states=all",
                "--format=%F|%K|%T|%j|%r",
                &names,
            ];
            for line in call("squeue", &flags, "")?.lines().filter(|line| line.contains('|')) {
                let mut fields = line.trim().splitn(5, '|').map(str::to_owned);
                let [id, task, state, name, reason] =
                    [(); 5].map(|()| fields.next().unwrap_or_default());
                let job = QueuedJob { id, state, reason };
                for task in tasks_in(&task) {
                    jobs.insert((name.clone(), task), job.clone());
                }
            }
        }
        Ok(Self(jobs))
    }

    pub fn jobs(&self) -> impl Iterator<Item = &QueuedJob> {
        self.0.values()
    }

    pub fn job(&self, name: &str, task: Option<usize>) -> Option<&QueuedJob> {
        self.0.get(&(name.to_owned(), task))
    }

    /// The tasks of an array that were cancelled while they waited: one job, without their numbers.
    pub fn rest_of(&self, name: &str) -> Option<&QueuedJob> {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_waiting_job_that_asks_for_too_much_can_never_start() {
        let is_stuck = |state: &str, reason: &str| {
            QueuedJob { id: "1".into(), state: state.into(), reason: reason.into() }
                .can_never_start()
        };
        for reason in ["PartitionTimeLimit", "QOSMaxWallDurationPerJobLimit", "InvalidAccount"] {
            assert!(is_stuck("PENDING", reason) && !is_stuck("RUNNING", reason), "{reason}");
        }
        for reason in ["Priority", "QOSMaxJobsPerUserLimit", "AssocGrpCpuLimit", "PartitionDown"] {
            assert!(!is_stuck("PENDING", reason), "{reason}");
        }
    }
}
