//! What a run's files say about its end.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Result, ensure};
use regex::{Regex, RegexSet};

use super::trap::Trap;
use super::{Ending, Process, crashes, log};
use crate::experiment::{LogWatch, Stamp};
use crate::formats::run::Patterns;

/// Deeper than the reader looks.
const DEEPEST: usize = 20;

pub(super) struct LogMonitor<'a> {
    process: &'a Process,
    watch: &'a LogWatch,
    pub trap: Trap,
    file: Option<&'a String>,
    line: Option<Regex>,
    failed: RegexSet,
    harmless: RegexSet,
    /// How far each log has been read.
    offsets: HashMap<PathBuf, u64>,
    /// By the file system's clock.
    begun: SystemTime,
    /// The files that were there before the run, and that their dates do not give away.
    before: HashMap<PathBuf, Stamp>,
}

impl<'a> LogMonitor<'a> {
    pub fn new(process: &'a Process, watch: &'a LogWatch) -> Result<Self> {
        let finished = watch.finished.as_ref();
        let users_file =
            process.env.get("BASH_ENV").cloned().or_else(|| std::env::var("BASH_ENV").ok());
        let mut log_monitor = Self {
            process,
            watch,
            trap: Trap::set(&process.log, &users_file.unwrap_or_default())?,
            file: finished.and_then(|finished| finished.file.as_ref()),
            line: finished.and_then(|end| end.line.as_deref()).map(Regex::new).transpose()?,
            failed: RegexSet::new(&watch.failed)?,
            harmless: RegexSet::new(&watch.harmless)?,
            offsets: HashMap::new(),
            begun: process.log.metadata()?.modified()?,
            before: HashMap::new(),
        };
        log_monitor.before = log_monitor.written_inside().into_iter().collect();
        for (name, appends) in &watch.outer_paths {
            let path = process.folder.join(name);
            let Ok(old) = path.metadata() else { continue };
            log_monitor.offsets.extend(appends.then(|| (path.clone(), old.len())));
            log_monitor.before.insert(path, Stamp::from(&old));
        }
        ensure!(
            finished.is_none() || log_monitor.ending_so_far()? != Some(Ending::Succeeded),
            "the file or line that `finished` waits for is already in the inputs, so it cannot \
             mark the end of the run; remove it from the inputs"
        );
        Ok(log_monitor)
    }

    /// Whether the line that marks the end is to come in the command's own output.
    pub fn ends_in_log(&self) -> bool {
        self.file.is_none() && self.line.is_some()
    }

    /// How the run ended, if its log and the files in `finished` tell that yet.
    pub fn ending_so_far(&mut self) -> Result<Option<Ending>> {
        let Process { folder, log, .. } = self.process;
        let names = files_matching(folder, self.file.cloned().as_slice())?;
        let mut finished = self.line.is_none() && (self.file.is_none() || !names.is_empty());
        let mut failure = None;
        let marked = names.iter().map(|name| (folder.join(name), true));
        // A mark without a line may well be the model's output, and large.
        let marked = marked.filter(|(path, _)| self.line.is_some() || log::is_text(path));
        for (path, may_finish) in Vec::from_iter(marked.chain([(log.clone(), self.file.is_none())]))
        {
            let offset = log::scan(&path, self.offset(&path), |text| {
                finished |=
                    may_finish && self.line.as_ref().is_some_and(|line| line.is_match(text));
                failure = failure.take().or_else(|| self.failure_in(text, None));
            })?;
            self.offsets.insert(path, offset);
        }
        let death = self.trap.deaths()?.into_iter().find(|line| !self.harmless.is_match(line));
        let death = death.map(|line| Ending::HidCrash(log::printable(&line)));
        Ok(death.or(failure).or(finished.then_some(Ending::Succeeded)))
    }

    /// How a run that seems to have succeeded ended, by all the text files that it wrote.
    pub fn search_files(&self) -> Result<Ending> {
        let folder = &self.process.folder;
        let inside = self.written_inside().into_iter().map(|(path, _)| (path, true));
        // Other runs may write to these too, so they count only for what the user asks.
        let outside = self.watch.outer_paths.iter().filter(|_| !self.failed.is_empty());
        let outside = outside.map(|(name, _)| folder.join(name));
        let outside = outside.filter(|path| self.stamp_if_written(path).is_some());
        let files = inside.chain(outside.map(|path| (path, false)));
        for (path, is_inside) in files.filter(|(path, _)| log::is_text(path)) {
            let name = path.strip_prefix(folder).unwrap_or(&path);
            let mut failure = None;
            log::scan(&path, self.offset(&path), |text| {
                if failure.is_none() && (is_inside || self.failed.is_match(text)) {
                    failure = self.failure_in(text, Some(name));
                }
            })?;
            if let Some(failure) = failure {
                return Ok(failure);
            }
        }
        Ok(Ending::Succeeded)
    }

    fn offset(&self, path: &Path) -> u64 {
        self.offsets.get(path).copied().unwrap_or(0)
    }

    fn failure_in(&self, line: &str, file: Option<&Path>) -> Option<Ending> {
        let ending = match () {
            () if self.failed.is_match(line) => Ending::ReportedFailure,
            () if crashes::is_report(line) => Ending::HidCrash,
            () => return None,
        };
        let place = file.map(|file| log::printable(&format!(" (in {})", file.display())));
        let shown = log::printable(line.trim()) + &place.unwrap_or_default();
        (!self.harmless.is_match(line)).then(|| ending(shown))
    }

    fn written_inside(&self) -> Vec<(PathBuf, Stamp)> {
        let tree = walkdir::WalkDir::new(&self.process.folder).follow_links(true);
        let entries = tree.max_depth(DEEPEST).sort_by_file_name().into_iter().flatten();
        let paths = entries.map(walkdir::DirEntry::into_path);
        paths.filter_map(|path| self.stamp_if_written(&path).map(|stamp| (path, stamp))).collect()
    }

    /// An older file that a script links in is none of this run's.
    fn stamp_if_written(&self, path: &Path) -> Option<Stamp> {
        let file = path.metadata().ok().filter(|file| file.is_file() && file.len() > 0)?;
        let stamp = Stamp::from(&file);
        (file.modified().ok()? >= self.begun && self.before.get(path) != Some(&stamp))
            .then_some(stamp)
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
