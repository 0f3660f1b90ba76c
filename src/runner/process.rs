//! One shell command, from its start to the end of everything that it started.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use humantime::format_duration;
use signal_hook::low_level::signal_name;

use super::group::Group;
use super::interrupt;
use super::log_monitor::LogMonitor;
use crate::experiment::{LogWatch, find_program};

/// Stops at the first failure, even one that `| tee log` would hide.
const BASH_OPTIONS: [&str; 4] = ["-e", "-o", "pipefail", "-c"];

/// A shell command to run. Only `commands`, `folder` and `log` are needed.
#[derive(Clone, Debug, Default)]
pub struct Process {
    /// Scripts for bash. Each starts once the one before it has succeeded.
    pub commands: Vec<String>,
    pub folder: PathBuf,
    /// Laid over probe's own environment.
    pub env: BTreeMap<String, String>,
    /// Takes standard output and standard error.
    pub log: PathBuf,
    pub timeout: Option<Duration>,
    /// Without this, only the exit status counts. It keeps two hidden files beside the log.
    pub watch: Option<LogWatch>,
}

/// How a command ended.
#[derive(Clone, Debug, PartialEq)]
pub enum Ending {
    Succeeded,
    Exited(i32),
    Killed(i32),
    TimedOut(Duration),
    /// A program in it died, as this line says, and the command went on.
    HidCrash(String),
    /// With the line that matches `failed`.
    ReportedFailure(String),
    /// Nothing of it is left that could print the line that marks its end.
    Unfinished,
}

/// The name of the signal that a shell means by this exit status.
pub(super) fn signal_in(status: i32) -> Option<&'static str> {
    signal_name(status - 128)
}

/// Reads on from the run's name: "member-003 exited with status 2".
impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Succeeded => f.write_str("succeeded"),
            Self::Exited(127) => f.write_str("exited with status 127 (a program was not found)"),
            Self::Exited(status) if status == 128 + libc::SIGPIPE => write!(
                f,
                "exited with status {status} (SIGPIPE); where a pipeline is meant to end early, \
                 as with `| head`, add `|| true`"
            ),
            Self::Exited(status) => match signal_in(status) {
                Some(signal) => write!(f, "exited with status {status} ({signal})"),
                None => write!(f, "exited with status {status}"),
            },
            Self::Killed(signal) => match signal_name(signal) {
                Some(name) => write!(f, "was killed by {name}"),
                None => write!(f, "was killed by signal {signal}"),
            },
            Self::TimedOut(limit) => write!(f, "timed out after {}", format_duration(limit)),
            Self::HidCrash(ref line) => write!(
                f,
                "had a program crash: {line}; if sound runs do that too, match it with `harmless`"
            ),
            Self::ReportedFailure(ref line) => {
                write!(f, "reported a failure: {line}; that line matches `failed`")
            }
            Self::Unfinished => f.write_str("ended without the line that `finished` asks for"),
        }
    }
}

impl Process {
    /// How it ended and how long it took. No process of its group is left afterwards. An error
    /// means that it could not be started, or that probe was interrupted.
    pub fn run(&self) -> Result<(Ending, Duration)> {
        interrupt::check()?;
        let log = File::create(&self.log)
            .with_context(|| format!("cannot write {}", self.log.display()))?;
        let mut log_monitor =
            self.watch.as_ref().map(|watch| LogMonitor::new(self, watch)).transpose()?;
        // Whatever the command starts shares this lock, for as long as it can write to the log.
        let is_locked = log.try_lock().is_ok();
        let group = Group::new()?;
        let start = Instant::now();
        let mut ending = self.run_commands(&group, log, log_monitor.as_ref(), start);
        if let (Ok(Ending::Succeeded), Some(log_monitor)) = (&ending, &mut log_monitor) {
            ending = self.wait_for_end(log_monitor, start, is_locked.then_some(&group));
        }
        let took = start.elapsed();
        if !matches!(ending, Ok(Ending::Succeeded | Ending::Exited(_) | Ending::Killed(_))) {
            group.stop_gently();
        }
        drop(group);
        // A scheduler signals the model and probe together; that is no crash of the model's.
        interrupt::check()?;
        match (ending?, log_monitor) {
            (Ending::Succeeded, Some(log_monitor)) => Ok((log_monitor.search_files()?, took)),
            (ending, _) => Ok((ending, took)),
        }
    }

    fn run_commands(
        &self,
        group: &Group,
        log: File,
        log_monitor: Option<&LogMonitor>,
        start: Instant,
    ) -> Result<Ending> {
        // Another shell would hide failures that bash does not.
        let bash = find_program("bash", None).context(
            "probe runs commands with bash, which is not on the search path; install it",
        )?;
        for command in &self.commands {
            let shell = group.start(
                Command::new(&bash)
                    .args(BASH_OPTIONS)
                    .arg(command)
                    .current_dir(&self.folder)
                    .envs(super::slurm::exporting_all())
                    .envs(&self.env)
                    .envs(log_monitor.map(|log_monitor| ("BASH_ENV", log_monitor.trap.bash_env())))
                    .stdin(Stdio::null())
                    .stdout(log.try_clone()?)
                    .stderr(log.try_clone()?),
            )?;
            match self.wait_for_exit(shell, start)? {
                Ending::Succeeded => {}
                failure => return Ok(failure),
            }
        }
        Ok(Ending::Succeeded)
    }

    fn overdue(&self, start: Instant) -> Option<Ending> {
        self.timeout.filter(|&limit| start.elapsed() > limit).map(Ending::TimedOut)
    }

    fn wait_for_exit(&self, mut shell: Child, start: Instant) -> Result<Ending> {
        let (sender, exit) = mpsc::channel();
        std::thread::Builder::new().spawn(move || sender.send(shell.wait()))?;
        let status = loop {
            if let Ok(status) = exit.recv_timeout(interrupt::POLL) {
                break status?;
            }
            interrupt::check()?;
            if let Some(ending) = self.overdue(start) {
                return Ok(ending);
            }
        };
        Ok(match status.code() {
            Some(0) => Ending::Succeeded,
            Some(status) => Ending::Exited(status),
            None => Ending::Killed(status.signal().unwrap_or_default()),
        })
    }

    /// Waits for what `finished` asks. `group` is given if the log is locked, so that it can be
    /// told when nothing is left to write to it.
    fn wait_for_end(
        &self,
        log_monitor: &mut LogMonitor,
        start: Instant,
        group: Option<&Group>,
    ) -> Result<Ending> {
        loop {
            let is_silent = log_monitor.ends_in_log()
                && File::open(&self.log).is_ok_and(|log| log.try_lock_shared().is_ok())
                && group.is_some_and(Group::is_empty);
            let ending = log_monitor.ending_so_far()?.or(is_silent.then_some(Ending::Unfinished));
            if let Some(ending) = ending.or_else(|| self.overdue(start)) {
                return Ok(ending);
            }
            interrupt::pause(
                (start.elapsed() / 20).clamp(interrupt::POLL, Duration::from_secs(5)),
            )?;
        }
    }
}
