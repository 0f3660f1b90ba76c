//! Wall time and peak memory of shell commands.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Result, ensure};

const ROUNDS: usize = 5;
/// A command that takes longer than this is timed three times only.
const SLOW_SECONDS: f64 = 1.0;

#[derive(Clone, Copy)]
pub struct Cost {
    pub seconds: f64,
    pub megabytes: f64,
}

pub fn is_installed(program: &str) -> bool {
    probe::internal::find_program(program, None).is_some()
}

/// `$PROBE` in the command is the binary. Status 1, "differs", is as good as 0.
pub fn once(command: &str, folder: &Path) -> Result<Cost> {
    let started = Instant::now();
    let mut shell = Command::new("sh");
    shell.args(["-c", command]).env("PROBE", crate::PROBE).current_dir(folder);
    let child = shell.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    // SAFETY: plain data, which wait4 fills in for a child of ours.
    let (mut status, mut usage) = (0, unsafe { std::mem::zeroed::<libc::rusage>() });
    unsafe { libc::wait4(child.id() as i32, &mut status, 0, &mut usage) };
    ensure!(
        libc::WIFEXITED(status) && libc::WEXITSTATUS(status) <= 1,
        "failed in {}: {command}",
        folder.display()
    );
    Ok(Cost {
        seconds: started.elapsed().as_secs_f64(),
        megabytes: usage.ru_maxrss as f64 / 1024.0,
    })
}

/// The median of each. They take turns, so that a drift in the machine's speed hits all alike.
/// Files named `new.*` are removed before each turn.
pub fn medians(commands: &[&str], folder: &Path) -> Result<Vec<Cost>> {
    let mut costs: Vec<Vec<Cost>> = vec![Vec::new(); commands.len()];
    for round in 0..ROUNDS {
        for (command, costs) in commands.iter().zip(&mut costs) {
            if round < 3 || costs[0].seconds < SLOW_SECONDS {
                once("rm -f new.*", folder)?;
                costs.push(once(command, folder)?);
            }
        }
    }
    let median = |mut costs: Vec<Cost>| {
        costs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
        costs[costs.len() / 2]
    };
    Ok(costs.into_iter().map(median).collect())
}
