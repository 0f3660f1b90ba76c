//! One shell command, from its start to the end of everything that it started.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{LazyLock, Mutex, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::signs::Signs;
use super::{interrupt, log};
use crate::experiment::{FAILURES, Finished, Logs, find_program};

/// Stops at the first failure, even one that `| tee log` would hide.
static SHELL: LazyLock<(PathBuf, &[&str])> = LazyLock::new(|| match find_program("bash", None) {
    Some(bash) => (bash, &["-e", "-o", "pipefail", "-c"]),
    None => ("/bin/sh".into(), &["-e", "-c"]),
});

/// Leads the command's process group and waits on a pipe from probe. However probe ends, even by
/// kill -9, the pipe closes and the group is stopped; mpirun gets two seconds to stop its ranks.
const WATCHDOG: &str = "trap '' HUP INT TERM; read -r _; kill -s TERM 0; sleep 2; kill -s KILL 0";

/// A shell command to run. Only `command`, `folder` and `log` are needed.
#[derive(Clone, Debug, Default)]
pub struct Process {
    pub command: String,
    pub folder: PathBuf,
    /// Laid over probe's own environment.
    pub env: BTreeMap<String, String>,
    /// Takes standard output and standard error.
    pub log: PathBuf,
    pub timeout: Option<Duration>,
    /// What to wait for once the command has returned.
    pub finished: Option<Finished>,
    /// Regular expressions for log lines that mean failure.
    pub failed: Vec<String>,
    /// Where else, besides the usual logs, `failed` is looked for at the end.
    pub logs: Logs,
}

/// How a command ended.
#[derive(Clone, Debug, PartialEq)]
pub enum Ending {
    Succeeded,
    Exited(i32),
    Killed(i32),
    TimedOut(Duration),
    /// With the line that said so.
    ReportedFailure(String),
    /// Nothing of it is left that could print the line that marks its end.
    Unfinished,
}

/// Reads on from the run's name: "member-003 exited with status 2".
impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Succeeded => f.write_str("succeeded"),
            Self::Exited(127) => f.write_str("exited with status 127 (a program was not found)"),
            Self::Exited(status) => match signal_hook::low_level::signal_name(status - 128) {
                Some(signal) => write!(f, "exited with status {status} ({signal})"),
                None => write!(f, "exited with status {status}"),
            },
            Self::Killed(signal) => match signal_hook::low_level::signal_name(signal) {
                Some(name) => write!(f, "was killed by {name}"),
                None => write!(f, "was killed by signal {signal}"),
            },
            Self::TimedOut(limit) => {
                write!(f, "timed out after {}", humantime::format_duration(limit))
            }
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
        let _ = std::fs::remove_file(self.failures());
        let mut signs = Signs::new(self)?;
        ensure!(
            self.finished.is_none() || signs.look()? != Some(Ending::Succeeded),
            "what `finished` waits for is among the inputs, so it cannot mark the end; leave it out"
        );
        // Whatever the command starts shares this lock, for as long as it can write to the log.
        let is_locked = log.try_lock().is_ok();
        let mut group = Group::new()?;
        let start = Instant::now();
        let mut shell = Command::new(&SHELL.0);
        shell
            .args(SHELL.1)
            .arg(&self.command)
            .current_dir(&self.folder)
            .envs(&self.env)
            .env(FAILURES, std::path::absolute(self.failures())?)
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log)
            .process_group(group.0.id() as i32);
        let mut child = spawn(&mut shell)?;
        drop(shell);
        let (sender, exit) = mpsc::channel();
        std::thread::Builder::new().spawn(move || sender.send(child.wait()))?;
        let ending = self.wait(&exit, &mut signs, start, is_locked.then_some(&group));
        let took = start.elapsed();
        if !matches!(ending, Ok(Ending::Succeeded | Ending::Exited(_) | Ending::Killed(_))) {
            group.stop_gently();
        }
        // A scheduler signals the model and probe together; that is no crash of the model's.
        interrupt::check()?;
        Ok((ending?, took))
    }

    /// Where the command notes the statuses that its shell would hide.
    fn failures(&self) -> PathBuf {
        self.log.with_extension("failures")
    }

    /// `group` is given if the log is locked, so that it can be told when nothing is left to write to it.
    fn wait(
        &self,
        exit: &mpsc::Receiver<std::io::Result<ExitStatus>>,
        signs: &mut Signs,
        start: Instant,
        group: Option<&Group>,
    ) -> Result<Ending> {
        let overdue =
            || self.timeout.filter(|&limit| start.elapsed() > limit).map(Ending::TimedOut);
        let status = loop {
            if let Ok(status) = exit.recv_timeout(interrupt::GLANCE) {
                break status?;
            }
            interrupt::check()?;
            if let Some(ending) = overdue() {
                return Ok(ending);
            }
        };
        if !status.success() {
            let killed = || Ending::Killed(status.signal().unwrap_or_default());
            return Ok(status.code().map_or_else(killed, Ending::Exited));
        }
        loop {
            let is_silent = self.finished.as_ref().is_some_and(|finished| finished.file.is_none())
                && File::open(&self.log).is_ok_and(|log| log.try_lock_shared().is_ok())
                && group.is_some_and(Group::is_empty);
            let hidden = log::tail(&self.failures()).first().and_then(|line| line.parse().ok());
            if let Some(ending) = hidden
                .map(Ending::Exited)
                .or(signs.look()?)
                .or(is_silent.then_some(Ending::Unfinished))
                .or_else(overdue)
            {
                return Ok(ending);
            }
            interrupt::pause(
                (start.elapsed() / 20).clamp(interrupt::GLANCE, Duration::from_secs(5)),
            )?;
        }
    }
}

/// Starts a child that holds none of the files which other threads are staging. It would keep
/// HDF5's lock on a perturbed input, or keep a staged program from starting ("Text file busy").
fn spawn(command: &mut Command) -> Result<Child> {
    // A child has those files until its exec, which `spawn` waits for. So once a thread has this
    // lock, no child has the files that the thread closed before.
    static STARTING: Mutex<()> = Mutex::new(());
    // SAFETY: the closure only makes system calls, which is allowed between fork and exec.
    unsafe {
        command.pre_exec(|| {
            #[cfg(target_os = "linux")]
            if libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) == 0 {
                return Ok(());
            }
            for file in 3..4096 {
                libc::fcntl(file, libc::F_SETFD, libc::FD_CLOEXEC);
            }
            Ok(())
        })
    };
    let _turn = STARTING.lock();
    command.spawn().with_context(|| format!("cannot start {}", command.get_program().display()))
}

/// A process group, held open by its watchdog so that its id cannot pass to another.
struct Group(Child);

impl Group {
    fn new() -> Result<Self> {
        let mut watchdog = Command::new("/bin/sh");
        watchdog.args(["-c", WATCHDOG]).current_dir("/").process_group(0);
        watchdog.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Ok(Self(spawn(&mut watchdog)?))
    }

    /// Whether only the watchdog is left.
    fn is_empty(&self) -> bool {
        let leader = self.0.id().to_string();
        let is_member = |process: std::fs::DirEntry| {
            let stat = std::fs::read_to_string(process.path().join("stat")).unwrap_or_default();
            // After the name: the state, the parent and the group.
            let fields =
                Vec::from_iter(stat.rsplit(") ").next().unwrap_or_default().split(' ').take(3));
            process.file_name() != *leader
                && matches!(fields[..], [state, _, group] if state != "Z" && group == leader)
        };
        std::fs::read_dir("/proc").is_ok_and(|all| !all.flatten().any(is_member))
    }

    fn stop_gently(&mut self) {
        // This closes the pipe first.
        let _ = self.0.wait();
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        if self.0.stdin.is_some() {
            // SAFETY: kill has no memory effects, and the leader is not reaped, so the id is ours.
            unsafe { libc::kill(-(self.0.id() as i32), libc::SIGKILL) };
            let _ = self.0.wait();
        }
    }
}
