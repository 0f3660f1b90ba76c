//! What a run that was made by hand was given, as opposed to what it wrote.
//!
//! Nobody watched that run, so links and dates are the evidence: a model writes its output after
//! its program and namelists were put in place.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::ensemble::is_state;
use super::fields::holds_fields;
use crate::experiment::is_executable;
use crate::formats::arrays::zarr;
use crate::formats::namelist::Namelist;
use crate::formats::run::{Stream, is_named_so, parts_of};
use crate::formats::text::free::is_free_text;

const SHORTEST_RUN: Duration = Duration::from_millis(10);
const LOG_ENDINGS: [&str; 4] = [".log", ".out", ".err", ".o"];

pub(super) struct Setup<'a> {
    pub folder: &'a Path,
    /// The files and folders directly in it, by name.
    entries: Vec<String>,
    pub namelists: Vec<(String, Namelist)>,
    /// The likeliest to be the model comes first.
    pub programs: Vec<String>,
    /// The files that probe cannot read.
    pub unreadable: Vec<String>,
    /// When the last of the namelists and programs was changed, if any output is newer.
    start: Option<SystemTime>,
    /// When the first output after that was written.
    first_output: Option<SystemTime>,
}

impl<'a> Setup<'a> {
    /// `streams` are all that could be output.
    pub fn of(folder: &'a Path, streams: &[Stream], unreadable: Vec<String>) -> Self {
        let written = streams.iter().flat_map(|stream| &stream.files);
        let data: HashSet<_> = written.flat_map(|file| parts_of(folder, &file.name)).collect();
        let listed = folder.read_dir().into_iter().flatten().flatten();
        let mut entries: Vec<_> =
            listed.filter_map(|entry| entry.file_name().into_string().ok()).collect();
        entries.retain(|name| !name.starts_with('.') && folder.join(name).exists());
        entries.sort();
        let files =
            entries.iter().filter(|name| !data.contains(*name) && folder.join(name).is_file());
        let namelists: Vec<_> = files
            .clone()
            .filter_map(|name| Some((name.clone(), namelist(folder, name)?)))
            .collect();
        let programs =
            programs(folder, files.filter(|name| namelists.iter().all(|(own, _)| own != *name)));

        let prepared = namelists.iter().map(|(name, _)| name).chain(programs.first());
        let start = prepared.filter_map(|name| modified(&folder.join(name))).max();
        let start = start.or_else(|| before_log(folder, streams));
        let plain = data.iter().map(|name| folder.join(name)).filter(|path| !path.is_symlink());
        let written: Vec<_> = plain.filter_map(|path| modified(&path)).collect();
        // Otherwise a namelist was edited since, or the folder was copied.
        let start = start.filter(|&start| written.iter().any(|&date| date > start));
        let first_output = written.into_iter().filter(|&date| Some(date) > start).min();
        Self { folder, entries, namelists, programs, unreadable, start, first_output }
    }

    /// Whether the dates show that some unreadable file is the run's own, and so damaged output.
    pub fn wrote_unreadable(&self) -> bool {
        self.unreadable.iter().any(|name| self.was_written(name) && !is_named_so(name, ""))
    }

    /// Whether the dates show that the run wrote a file.
    fn was_written(&self, name: &str) -> bool {
        let path = self.folder.join(name);
        self.start.is_some() && !path.is_symlink() && modified(&path) >= self.first_output
    }

    /// Whether a file was there before the run.
    pub fn was_given(&self, name: impl AsRef<Path>) -> bool {
        let path = self.folder.join(name);
        let Some(date) = modified(&path) else { return false };
        // Dates are coarse, so what was copied with the namelist may have its very date.
        Some(date) <= self.start || (path.is_symlink() && Some(date) < self.first_output)
    }

    /// Whether a file is older than the program, or than the link that leads to it.
    pub fn is_older_than_run(&self, name: &str) -> bool {
        let path = self.folder.join(name);
        let linked = path.symlink_metadata().and_then(|link| link.modified()).ok();
        modified(&path) <= self.start.max(linked.filter(|_| path.is_symlink()))
    }

    /// The files and whole folders that a new run is likely to need, without the program.
    pub fn inputs(&self, outputs: &HashSet<String>) -> Vec<&str> {
        let written: HashSet<_> =
            outputs.iter().filter_map(|name| name.split('/').next()).collect();
        let is_input = |name: &&String| {
            let path = self.folder.join(name);
            if written.contains(name.as_str())
                || self.programs.contains(name)
                || LOG_ENDINGS.iter().any(|ending| name.ends_with(ending))
            {
                return false;
            }
            if path.is_dir() && !zarr::is_node(&path) {
                let tree = walkdir::WalkDir::new(&path).into_iter().flatten();
                let mut files = tree.filter(|entry| entry.path().is_file()).peekable();
                let relative = |path: &Path| path.strip_prefix(self.folder).map(Path::to_owned);
                return path.is_symlink()
                    || (files.peek().is_some()
                        && files
                            .all(|file| relative(file.path()).is_ok_and(|f| self.was_given(f))));
            }
            // A restart file that is not known to be old is more likely the run's product.
            let may_be_read = || {
                !["restart", "rst"].iter().any(|mark| name.to_lowercase().contains(mark))
                    && (is_state(name) || !self.was_written(name))
                    && holds_fields(&path)
            };
            self.was_given(name)
                || self.unreadable.contains(name)
                || self.namelists.iter().any(|(namelist, _)| namelist == *name)
                || may_be_read()
        };
        // The file that names a store decides for all of its parts.
        let mut stores = HashMap::new();
        for parts in self.entries.iter().map(|name| parts_of(self.folder, name)) {
            stores.extend(parts[1..].iter().map(|part| (part.clone(), parts[0].clone())));
        }
        let inputs =
            self.entries.iter().filter(|name| is_input(&stores.get(*name).unwrap_or(name)));
        inputs.map(String::as_str).collect()
    }

    /// Where an entry really lies. Run scripts delete their folder, and the links with it.
    pub fn source(&self, name: &str) -> std::io::Result<PathBuf> {
        self.folder.join(name).canonicalize()
    }
}

/// Where no namelist or program dates the start: the last change before the run opened its log,
/// which is the free text that it wrote to last.
fn before_log(folder: &Path, streams: &[Stream]) -> Option<SystemTime> {
    let files = || streams.iter().flat_map(|stream| &stream.files);
    let dated = || files().filter_map(|file| Some((modified(&folder.join(&file.name))?, file)));
    let (end, log) = dated().max_by_key(|(date, _)| *date)?;
    let opened = folder.join(&log.name).metadata().ok()?.created().ok()?;
    // A copy is written at once.
    let is_log = is_free_text(&log.dataset) && opened + SHORTEST_RUN < end;
    let entries = folder.read_dir().ok()?.flatten().filter_map(|entry| modified(&entry.path()));
    entries.filter(|date| is_log && *date < opened).max()
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().ok()?.modified().ok()
}

fn namelist(folder: &Path, name: &str) -> Option<Namelist> {
    let lower = name.to_lowercase();
    ["nml", "namelist", "input_", "user_nl_"].iter().find(|mark| lower.contains(*mark))?;
    Namelist::read(&folder.join(name)).ok()
}

/// The programs among `files`, largest first: a script that lies beside the model is smaller than it.
fn programs<'a>(folder: &Path, files: impl Iterator<Item = &'a String>) -> Vec<String> {
    let mut names: Vec<_> = files.cloned().collect();
    names.retain(|name| is_executable(&folder.join(name)) && !holds_fields(&folder.join(name)));
    names.sort_by_key(|name| {
        std::cmp::Reverse(folder.join(name).metadata().map_or(0, |file| file.len()))
    });
    names
}
