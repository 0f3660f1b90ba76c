//! A process group that cannot outlive probe.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process_group};

use super::interrupt;

/// Leads the command's process group and waits on a pipe from probe. However probe ends, even by
/// kill -9, the pipe closes and the group is stopped; mpirun gets two seconds to stop its ranks.
const WATCHDOG: &str = "trap '' HUP INT TERM; read -r _; kill -s TERM 0; sleep 2; kill -s KILL 0";

const GRACE: Duration = Duration::from_secs(2);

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
pub(super) struct Group(Child);

impl Group {
    pub fn new() -> Result<Self> {
        let mut watchdog = Command::new("/bin/sh");
        watchdog.args(["-c", WATCHDOG]).current_dir("/").process_group(0);
        watchdog.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Ok(Self(spawn(&mut watchdog)?))
    }

    /// Starts `command` as a member.
    pub fn start(&self, command: &mut Command) -> Result<Child> {
        spawn(command.process_group(self.0.id() as i32))
    }

    /// Whether only the watchdog is left.
    pub fn is_empty(&self) -> bool {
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

    /// Asks the members to end, and gives them time for it.
    pub fn stop_gently(&self) {
        self.signal(Signal::TERM);
        let start = Instant::now();
        while !self.is_empty() && start.elapsed() < GRACE {
            std::thread::sleep(interrupt::POLL);
        }
    }

    fn signal(&self, signal: Signal) {
        // The leader is not reaped, so the id is still ours.
        let _ = kill_process_group(Pid::from_child(&self.0), signal);
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
        let _ = self.0.wait();
    }
}
