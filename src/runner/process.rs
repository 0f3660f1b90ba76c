//! One shell command, from its start to the end of everything that it started.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;
use std::fs::File;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{LazyLock, Mutex, mpsc};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, ensure};
use regex::{Regex, RegexSet};

use super::{interrupt, log};
use crate::experiment::{FAILURES, Finished, Stamp, find_program};
use crate::formats::run::Patterns;

/// Stops at the first failure, even one that `| tee log` would hide.
static SHELL: LazyLock<(PathBuf, &[&str])> = LazyLock::new(|| match find_program("bash", None) {
    Some(bash) => (bash, &["-e", "-o", "pipefail", "-c"]),
    None => ("/bin/sh".into(), &["-e", "-c"]),
});

/// Leads the command's process group and waits on a pipe from probe. However probe ends, even by
/// kill -9, the pipe closes and the group is stopped; mpirun gets two seconds to stop its ranks.
const WATCHDOG: &str = "trap '' HUP INT TERM; read -r _; kill -s TERM 0; sleep 2; kill -s KILL 0";

/// What models, their run scripts and Slurm call their logs.
const USUAL_LOGS: &str =
    "*.log *.log.* log log.* LOG.* *.out *.err rsl.* STDOUT* STDERR* ocean.output";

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
    /// Patterns for logs in `folder`, besides the usual names, in which `failed` is looked for at the end.
    pub logs: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Ending {
    Succeeded,
    Exited(i32),
    Killed(i32),
    TimedOut(Duration),
    /// With the line that said so.
    ReportedFailure(String),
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
            Self::ReportedFailure(ref line) => write!(f, "reported a failure: {line}"),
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
        let (sender, exit) = mpsc::channel();
        std::thread::Builder::new().spawn(move || sender.send(child.wait()))?;
        let ending = self.wait(&exit, &mut signs, start);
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

    fn wait(
        &self,
        exit: &mpsc::Receiver<std::io::Result<ExitStatus>>,
        signs: &mut Signs,
        start: Instant,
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
            let hidden = log::tail(&self.failures()).first().and_then(|line| line.parse().ok());
            if let Some(ending) = hidden.map(Ending::Exited).or(signs.look()?).or_else(overdue) {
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

/// What a run's files say about its end.
struct Signs<'a> {
    process: &'a Process,
    file: Option<&'a String>,
    line: Option<Regex>,
    failed: RegexSet,
    /// How far each log has been read.
    offsets: HashMap<PathBuf, u64>,
    /// By the file system's clock.
    begun: SystemTime,
    /// The logs that were there before the run.
    staged: HashSet<(String, Stamp)>,
}

impl<'a> Signs<'a> {
    fn new(process: &'a Process) -> Result<Self> {
        let finished = process.finished.as_ref();
        let line =
            finished.and_then(|finished| finished.line.as_deref()).map(Regex::new).transpose()?;
        let file = finished.and_then(|finished| finished.file.as_ref());
        let failed = RegexSet::new(&process.failed)?;
        let begun = process.log.metadata()?.modified()?;
        let mut signs = Self {
            process,
            begun,
            file,
            line,
            failed,
            offsets: HashMap::new(),
            staged: HashSet::new(),
        };
        if !signs.failed.is_empty() {
            signs.staged = signs.logs()?.into_iter().collect();
        }
        Ok(signs)
    }

    /// The logs in the run folder. An older file that a script links in is none of this run's.
    fn logs(&self) -> Result<Vec<(String, Stamp)>> {
        let Process { folder, logs, .. } = self.process;
        let usual = USUAL_LOGS.split(' ').map(|pattern| format!("**/{pattern}"));
        let names = files_matching(folder, &usual.chain(logs.clone()).collect::<Vec<_>>())?;

        let stamped = |name: String| {
            let file = folder.join(&name).metadata().ok()?;
            let stamp = Stamp::from(&file);
            (file.modified().ok()? >= self.begun && !stamp.executable).then_some((name, stamp))
        };
        Ok(names.into_iter().filter_map(stamped).collect())
    }

    fn look(&mut self) -> Result<Option<Ending>> {
        let Process { folder, log, .. } = self.process;
        let names = files_matching(folder, self.file.cloned().as_slice())?;
        let mut finished = self.line.is_none() && (self.file.is_none() || !names.is_empty());
        let mut failure = None;
        let marked = names.iter().map(|name| (folder.join(name), true));
        for (path, may_finish) in marked.chain([(log.clone(), self.file.is_none())]) {
            if self.line.is_none() && self.failed.is_empty() {
                break;
            }
            let offset = self.offsets.entry(path.clone()).or_default();
            *offset = log::scan(&path, *offset, |text| {
                finished |=
                    may_finish && self.line.as_ref().is_some_and(|line| line.is_match(text));
                if failure.is_none() && self.failed.is_match(text) {
                    failure = Some(Ending::ReportedFailure(log::printable(text.trim())));
                }
            })?;
        }
        if finished && !self.failed.is_empty() {
            for name in
                self.logs()?.into_iter().filter(|log| !self.staged.contains(log)).map(|log| log.0)
            {
                log::scan(&folder.join(&name), 0, |text| {
                    if failure.is_none() && self.failed.is_match(text) {
                        let line = log::printable(&format!("{} (in {name})", text.trim()));
                        failure = Some(Ending::ReportedFailure(line));
                    }
                })?;
            }
        }
        Ok(failure.or(finished.then_some(Ending::Succeeded)))
    }
}

/// The relative names of the files under `folder` that match, or lie in a folder that does.
pub fn files_matching(folder: &Path, patterns: &[String]) -> Result<Vec<String>> {
    if patterns.is_empty() {
        return Ok(Vec::new());
    }
    let patterns = Patterns::paths(patterns)?;
    // A run that is under way may take a file away at any moment.
    let entries = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().flatten();
    let names = entries.filter(|entry| entry.path().is_file()).filter_map(|entry| {
        let name = entry.path().strip_prefix(folder).ok()?;
        let mut parts = name.ancestors().filter_map(Path::to_str).filter(|part| !part.is_empty());
        parts.any(|part| patterns.matches(part)).then(|| name.to_string_lossy().into_owned())
    });
    Ok(names.collect())
}
