//! What is recorded of the machine and the code when a baseline is derived or blessed.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};

use super::git::Checkout;
use crate::experiment::Experiment;
use crate::runner::{Ending, Process, log};
use crate::store::origin::{FORMAT, Origin};

const TIME_LIMIT: Duration = Duration::from_secs(120);
const LONGEST_OUTPUT: u64 = 1 << 16;

/// Now, on this machine, with the commit of the checkout that holds `folder`.
pub fn here(folder: &Path) -> Origin {
    let given = || std::env::var("PROBE_REVISION").ok().filter(|text| !text.is_empty());
    Origin {
        format: FORMAT,
        date: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
        commit: commit_of(folder, 64).or_else(given),
        host: host().unwrap_or_default(),
        probe: env!("CARGO_PKG_VERSION").to_owned(),
        ..Origin::default()
    }
}

/// The origin of a baseline that is derived from the experiment's runs now.
pub fn of(experiment: &Experiment) -> Result<Origin> {
    let describe = experiment.definition.baseline.describe.as_ref();
    let output = describe.map(|_| description(experiment)).transpose();
    Ok(Origin {
        platform: experiment.platform.clone(),
        describe: describe.map(|commands| commands.all().join("\n")),
        output: output
            .with_context(|| format!("{}: baseline.describe", experiment.file().display()))?,
        ..here(&experiment.folder)
    })
}

fn description(experiment: &Experiment) -> Result<String> {
    let (recipe, scratch) = (experiment.describing_recipe()?, tempfile::tempdir()?);
    let process = Process {
        commands: recipe.commands,
        folder: experiment.folder.clone(),
        env: recipe.env,
        log: scratch.path().join("output"),
        timeout: Some(TIME_LIMIT),
        ..Process::default()
    };
    let (ending, _) = process.run()?;
    ensure!(
        ending == Ending::Succeeded,
        "it {ending}; fix it and run probe again (the finished runs are kept){}",
        log::tail(&process.log).iter().map(|line| format!("\n  | {line}")).collect::<String>()
    );
    ensure!(
        process.log.metadata()?.len() <= LONGEST_OUTPUT,
        "it printed more than {} kB; have it print less",
        LONGEST_OUTPUT >> 10
    );
    Ok(String::from_utf8_lossy(&std::fs::read(&process.log)?).into_owned())
}

/// The commit that `folder` is checked out at, with `-dirty` if tracked files differ from it.
pub fn commit_of(folder: &Path, digits: usize) -> Option<String> {
    let checkout = Checkout(folder.to_owned());
    let commit = checkout.head(digits).ok()?;
    Some(if checkout.has_changes().unwrap_or(false) { commit + "-dirty" } else { commit })
}

fn host() -> Option<String> {
    let asked = Command::new("uname").arg("-n").output().ok()?;
    Some(String::from_utf8_lossy(&asked.stdout).trim().to_owned())
}
