//! Running the user's command for one point, and seeing which of the experiment's paths it made.

use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Result, bail, ensure};
use regex::{Captures, Regex};

use super::Search;
use super::bench::Point;
use super::journal::Journal;
use super::own_programs::{OwnPrograms, is_program};
use super::workshop::{Workshop, remove_folder, respelled};
use crate::experiment::{NamedPath, quote};
use crate::formats::files;
use crate::outcome::search::{Outcome, Trial};
use crate::report::text::some_of;
use crate::runner::{Ending, Process, interrupt, log};
use crate::workflow::runs::shown;

/// Puts what a point is made from into an empty workshop, and gives the command for it.
pub(super) type Lay<'a> = Rc<dyn Fn(&Workshop) -> Result<String> + 'a>;

pub(super) enum Made {
    /// The point's own counterparts of the paths that the journal has as moved.
    Program(Vec<PathBuf>),
    Nothing(Trial),
}

#[derive(Clone)]
pub(super) struct Maker<'a> {
    search: &'a Search<'a>,
    /// The checkout, or else the current folder.
    source: PathBuf,
    /// The paths that the build's settings name.
    named: Vec<NamedPath>,
    /// Those of them that a point may bring along unmade, as a revision does a model in Python.
    versioned: Vec<PathBuf>,
    exe: Option<PathBuf>,
}

impl<'a> Maker<'a> {
    pub fn new(search: &'a Search, source: &Path) -> Result<Self> {
        let mut named = search.experiment.paths_of(search.build)?;
        // Such as /tmp, or the / of a division.
        named.retain(|named| named.path == source || !source.starts_with(&named.path));
        let exe = search.experiment.exe_of(search.build)?;
        ensure!(
            exe.is_some() || !search.command.contains("{exe}"),
            "the command has {{exe}}, but the build has no path in vars.exe"
        );
        Ok(Self { search, source: source.to_owned(), named, versioned: Vec::new(), exe })
    }

    /// Lets each point have its own of all that is neither an input nor in the experiment's folder.
    pub fn with_versioned_files(mut self) -> Self {
        let folder = &self.search.experiment.folder;
        let has_own_folder = !self.source.starts_with(folder);
        let is_case = |path: &Path| {
            self.named.iter().any(|named| named.is_input && named.path == path)
                || (has_own_folder && respelled(path, &self.source).starts_with(folder))
        };
        self.versioned = self.named().filter(|path| !is_case(path)).map(Path::to_owned).collect();
        self
    }

    pub fn named(&self) -> impl Iterator<Item = &Path> {
        self.named.iter().map(|named| named.path.as_path())
    }

    /// Makes the point's program in the workshop of this `lane`, unless it lies there already.
    /// A job that Slurm still has would be replaced if its program changed.
    pub fn make(&self, point: &Point, lane: usize, journal: &mut Journal) -> Result<Made> {
        let folder = journal.work().join(lane.to_string());
        let workshop = Workshop { folder, source: self.source.clone() };
        let label = workshop.folder.with_extension("made");
        if fs::read_to_string(&label).ok().as_ref() != Some(&point.id) {
            self.search.runner.progress.note(&format!("building {}", point.label));
            files::write(&label, "")?;
            remove_folder(&workshop.folder)?;
            let log = journal.logs().join(format!("{}.build.log", point.id));
            let is_first = journal.notes.moved.is_none();
            let kept = journal.folder.join("kept");
            let own = is_first.then(|| OwnPrograms::keep(self.named(), &kept)).transpose()?;
            let made = self.build(point, &workshop, &log);
            own.map(OwnPrograms::restore).transpose()?;
            interrupt::check()?;
            if let Err(error) = made.and_then(|made| self.accept(made, &mut journal.notes.moved)) {
                let (reason, log) = (format!("{error:#}"), log.exists().then_some(log));
                return Ok(Made::Nothing(Trial { outcome: Outcome::NotBuilt, reason, log }));
            }
            journal.save()?;
            files::write(&label, &point.id)?;
        }
        let moved = journal.notes.moved.iter().flatten();
        Ok(Made::Program(moved.map(|path| workshop.place_of(path)).collect()))
    }

    /// The named paths that the point has its own of, once the command has run.
    fn build(&self, point: &Point, workshop: &Workshop, log: &Path) -> Result<Vec<PathBuf>> {
        let command = self.with_exe(&(point.lay)(workshop)?, workshop)?;
        // A program that was committed may be older than its sources.
        for place in self.named().map(|path| workshop.place_of(path)) {
            if workshop.holds(&place) && is_program(&place) && !log::is_text(&place) {
                fs::remove_file(place)?;
            }
        }
        let before: Vec<_> = self.named().map(|path| workshop.files_at(path)).collect();
        // One argument has no room for thousands of objects.
        let script = workshop.folder.with_extension("sh");
        files::write(&script, command)?;
        let folder = workshop.place_of(&std::env::current_dir()?);
        fs::create_dir_all(&folder)?;
        let commands = vec![format!(". {}", quote(&script.to_string_lossy()))];
        let process = Process { commands, folder, log: log.to_owned(), ..Process::default() };
        let (ending, _) = process.run()?;
        ensure!(ending == Ending::Succeeded, "the command {ending}");
        let own = self.named().zip(before).filter(|(path, before)| {
            let now = workshop.files_at(path);
            !now.is_subset(before)
                || (!now.is_empty() && self.versioned.iter().any(|own| own == path))
        });
        let mut own: Vec<_> = own.map(|(path, _)| path.to_owned()).collect();
        own.dedup();
        Ok(own)
    }

    /// `command` with the workshop's program for `{exe}`, and for that path written out.
    fn with_exe(&self, command: &str, workshop: &Workshop) -> Result<String> {
        let Some(exe) = &self.exe else { return Ok(command.to_owned()) };
        let (place, written) = (workshop.place_of(exe), regex::escape(&exe.to_string_lossy()));
        if command.contains("{exe}") {
            fs::create_dir_all(files::folder_of(&place))?;
        }
        let mention = Regex::new(&format!(r"\{{exe\}}|((?:^|\s)-o\s*){written}(\s|;|$)"))?;
        let place = quote(&place.to_string_lossy());
        let replaced = mention.replace_all(command, |found: &Captures| {
            let [lead, end] = [1, 2].map(|group| found.get(group).map_or("", |own| own.as_str()));
            format!("{lead}{place}{end}")
        });
        Ok(replaced.into_owned())
    }

    /// Every point has to make what the first one did. The user's file never stands in.
    fn accept(&self, made: Vec<PathBuf>, moved: &mut Option<Vec<PathBuf>>) -> Result<()> {
        ensure!(
            !made.is_empty() || moved.is_some(),
            "the command made nothing that the build names ({}); have it write to such a path, \
             relative to the current folder, or to {{exe}}",
            some_of(&Vec::from_iter(self.named().map(|path| shown(path).to_string_lossy())), 6)
        );
        let moved = moved.get_or_insert_with(|| made.clone());
        if let Some(path) = moved.iter().find(|path| !made.contains(path)) {
            bail!("the command made no {}", shown(path).display());
        }
        // A helper script that came after the good end is taken from the start, for all points.
        let is_script = |path: &PathBuf| path.is_file() && log::is_text(path);
        let is_new = |path: &&PathBuf| !moved.contains(path) && !is_script(path);
        if let Some(path) = made.iter().find(is_new) {
            bail!("it has {}, which the good end lacks", shown(path).display());
        }
        Ok(())
    }
}
