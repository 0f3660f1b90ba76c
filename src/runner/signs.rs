//! What a run's files say about its end.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use regex::{Regex, RegexSet};

use super::{Ending, Process, log};
use crate::experiment::Stamp;
use crate::formats::run::Patterns;
use crate::formats::{Format, Sniffed};

/// What models, their run scripts and Slurm call their logs.
const USUAL_LOGS: &str =
    "*.log *.log.* log log.* LOG.* *.out *.err rsl.* STDOUT* STDERR* ocean.output";

pub(super) struct Signs<'a> {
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
    pub fn new(process: &'a Process) -> Result<Self> {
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
            for (name, _) in process.logs.paths.iter().filter(|(_, appends)| *appends) {
                let path = process.folder.join(name);
                signs.offsets.extend(path.metadata().ok().map(|old| (path, old.len())));
            }
        }
        Ok(signs)
    }

    /// The logs in the run folder. An older file that a script links in is none of this run's.
    fn logs(&self) -> Result<Vec<(String, Stamp)>> {
        let Process { folder, logs, .. } = self.process;
        let usual = USUAL_LOGS.split(' ').map(|pattern| format!("**/{pattern}"));
        let names =
            files_matching(folder, &usual.chain(logs.patterns.clone()).collect::<Vec<_>>())?;

        let redirected = Patterns::paths(&logs.patterns)?;
        let stamped = |name: String| {
            let path = folder.join(&name);
            let file = path.metadata().ok()?;
            let stamp = Stamp::from(&file);
            // A usual name may also be a program's or a data file's, as `a.out` is.
            let is_data =
                |found: Sniffed| found.format.is_some_and(|format| format != Format::Text);
            let is_log = redirected.matches(&name)
                || !(stamp.executable || Sniffed::new(&path).is_ok_and(is_data));
            (file.modified().ok()? >= self.begun && is_log).then_some((name, stamp))
        };
        Ok(names.into_iter().filter_map(stamped).collect())
    }

    pub fn look(&mut self) -> Result<Option<Ending>> {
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
            let inside = self.logs()?.into_iter().filter(|log| !self.staged.contains(log));
            let outside = self.process.logs.paths.iter().map(|(name, _)| name.clone());
            let outside = outside.filter(|name| folder.join(name).is_file());
            for name in inside.map(|(name, _)| name).chain(outside) {
                let path = folder.join(&name);
                log::scan(&path, self.offsets.get(&path).copied().unwrap_or(0), |text| {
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
