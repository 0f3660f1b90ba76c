//! `run-ensemble`: a run script for each member, and their submission.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use super::members::{self, fill};
use super::{CommandSettings, Level, Log};
use crate::experiment::quote;
use crate::formats::files;
use crate::formats::namelist::Namelist;
use crate::runner::slots::{self, Demand};
use crate::runner::{Ending, Process};

const LARGEST_SCRIPT: u64 = 16 << 20;

/// `key=new`, wherever the old value holds `old`.
pub struct Assignment {
    pub key: String,
    pub new: String,
    pub old: Option<String>,
}

pub fn assignments(settings: &CommandSettings) -> Result<Vec<Assignment>> {
    let (pairs, mut old) = (settings.lists(["lhs", "rhs-new"])?, settings.list("rhs-old")?);
    if old.iter().all(|old| old == "None") {
        old = vec![String::new(); pairs.len()];
    }
    ensure!(old.len() == pairs.len(), "--rhs-old needs a value or None for each of --lhs");
    let assignments = pairs.into_iter().zip(old).map(|([key, new], old)| Assignment {
        key,
        new,
        old: Some(old).filter(|old| !["", "None"].contains(&old.as_str())),
    });
    Ok(assignments.collect())
}

impl Assignment {
    fn value(&self, seed: u32) -> String {
        self.new.replace("{seed}", &seed.to_string())
    }

    fn replaces(&self, old: &str) -> bool {
        self.old.as_ref().is_none_or(|part| old.contains(part))
    }

    /// Whether `line` assigns this key and no other.
    fn owns(&self, line: &str) -> bool {
        let sides = line.split_once('=').filter(|(_, right)| !right.contains('='));
        sides.is_some_and(|(left, right)| left.trim() == self.key && self.replaces(right))
    }

    /// The script with the key set, where it shares its line with others or is in another case.
    fn in_namelist(&self, script: &str, seed: u32) -> Option<String> {
        let mut namelist = Namelist::parse(script).ok()?;
        namelist.get(&self.key).ok()?.filter(|old| self.replaces(old))?;
        namelist.set(&self.key, &self.value(seed)).ok()?;
        Some(namelist.text())
    }
}

pub fn run(settings: &CommandSettings, log: &mut dyn Log) -> Result<bool> {
    let folder = std::path::absolute(settings.path("run-dir")?)?;
    let script = folder.join(settings.text("run-script-name")?);
    let text = files::read_text(&script, LARGEST_SCRIPT)?;
    let (assignments, members) = (assignments(settings)?, members::of(settings)?);
    let (name, renamed) =
        (settings.text("experiment-name")?, settings.text("perturbed-experiment-name")?);
    let (home, file) =
        (settings.text("perturbed-run-dir")?, settings.text("perturbed-run-script-name")?);
    if members.len() > 1 && !home.contains("{member_id}") {
        members::distinct("perturbed-run-script-name", file.clone())?;
    }
    let mut jobs = vec![(folder.clone(), script.clone())];
    for member in &members {
        let home = folder.join(fill(&home, &member.name));
        let path = home.join(fill(&file, &member.name));
        ensure!(
            !files::replaces(&path, &script),
            "{} is the reference's script; choose another --perturbed-run-script-name",
            path.display()
        );
        let names = [name.as_str(), &fill(&renamed, &member.name)];
        let edited = edit(&text, &assignments, member.seed()?, names, log)
            .with_context(|| format!("cannot perturb {}", script.display()))?;
        log.info(&format!("writing model run script to: {}", path.display()));
        files::replace(&path, |draft| {
            std::fs::write(draft, edited)?;
            Ok(std::fs::set_permissions(draft, script.metadata()?.permissions())?)
        })?;
        jobs.push((home, path));
    }
    if settings.switch("dry")? {
        return Ok(true);
    }
    submit(&jobs, &settings.text("submit-command")?, settings.switch("parallel")?, log)
}

/// The script with the assignments made, and the experiment's `name` changed on all other lines.
fn edit(
    text: &str,
    assignments: &[Assignment],
    seed: u32,
    [name, renamed]: [&str; 2],
    log: &mut dyn Log,
) -> Result<String> {
    let mut is_set = vec![false; assignments.len()];
    let mut out = String::new();
    for line in text.split_inclusive('\n') {
        match assignments.iter().position(|assignment| assignment.owns(line)) {
            Some(which) => {
                is_set[which] = true;
                out += &format!("{}={}\n", assignments[which].key, assignments[which].value(seed));
            }
            None if name.is_empty() => out += line,
            None => out += &line.replace(name, renamed),
        }
    }
    for (assignment, is_set) in assignments.iter().zip(&mut is_set).filter(|(_, is_set)| !**is_set)
    {
        let key = &assignment.key;
        match assignment.in_namelist(&out, seed) {
            Some(edited) => (out, *is_set) = (edited, true),
            None if assignment.new.contains("{seed}") => {
                bail!(
                    "it does not assign {key}, so no member would get its seed; correct --lhs or --rhs-old"
                )
            }
            None => log.warn(&format!("the script does not assign {key}")),
        }
    }
    ensure!(is_set.contains(&true), "it assigns none of --lhs; correct that, or --rhs-old");
    Ok(out)
}

/// `jobs` are scripts, each with the folder to start it in. Tells whether all succeeded.
fn submit(
    jobs: &[(PathBuf, PathBuf)],
    command: &str,
    at_once: bool,
    log: &mut dyn Log,
) -> Result<bool> {
    let logs = tempfile::tempdir().context("cannot make a temporary folder; set TMPDIR")?;
    let mut processes = Vec::new();
    for (number, (folder, script)) in jobs.iter().enumerate() {
        let script = script.to_string_lossy();
        let words: Vec<_> = command.split_whitespace().chain([&*script]).map(quote).collect();
        log.info(&format!("running the model with '{}'", words.join(" ")));
        processes.push(Process {
            commands: vec![words.join(" ")],
            folder: folder.clone(),
            log: logs.path().join(number.to_string()),
            ..Process::default()
        });
    }
    let mut endings = Vec::new();
    let slots = if at_once { jobs.len() } else { 1 };
    let demands = vec![Demand::default(); jobs.len()];
    slots::run(
        &demands,
        slots,
        0,
        |job, _| processes[job].run(),
        |job, ended| {
            let _ = crate::runner::log::scan(&processes[job].log, 0, |line| log.pass_on(line));
            if let Some((ending, _)) =
                ended.as_ref().ok().filter(|(how, _)| *how != Ending::Succeeded)
            {
                log.write(Level::Error, &format!("ERROR: {} {ending}", jobs[job].1.display()));
            }
            endings.push(ended.map(|(ending, _)| ending));
        },
    )?;
    let endings = endings.into_iter().collect::<Result<Vec<_>>>()?;
    let succeeded = endings.iter().all(|ending| *ending == Ending::Succeeded);
    if succeeded {
        log.info("model finished!");
    }
    Ok(succeeded)
}
