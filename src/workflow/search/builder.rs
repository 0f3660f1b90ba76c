//! Running the user's command for one point, and seeing which of the experiment's paths it made.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use super::Search;
use super::backup::Backup;
use super::build_folder::{BuildFolder, respelled};
use super::journal::Journal;
use super::point::Point;
use crate::experiment::{NamedPath, is_executable, quote};
use crate::formats::files;
use crate::outcome::search::{Outcome, Trial};
use crate::report::text::some_of;
use crate::runner::{Ending, Process, interrupt, log};
use crate::workflow::runs::shown;

const EXE: &str = "{exe}";

pub(super) enum Made {
    /// The point's own counterparts of the paths that the journal has as moved.
    Program(Vec<PathBuf>),
    Nothing(Trial),
}

#[derive(Clone)]
pub(super) struct Builder<'a> {
    search: &'a Search<'a>,
    /// The checkout, or else the current folder.
    source: PathBuf,
    /// The paths that the build's settings name.
    named: Vec<NamedPath>,
    /// Those of them that a revision may hold without a build, such as a model in Python.
    versioned: Vec<PathBuf>,
    exe: Option<PathBuf>,
}

impl<'a> Builder<'a> {
    pub fn new(search: &'a Search, source: &Path) -> Result<Self> {
        let mut named = search.experiment.paths_of(search.build)?;
        // Such as /tmp, or the / of a division.
        named.retain(|named| named.path == source || !source.starts_with(&named.path));
        let exe = search.experiment.exe_of(search.build)?;
        ensure!(
            exe.is_some() || !search.command.contains(EXE),
            "the command has {{exe}}, but the build has no path in vars.exe"
        );
        Ok(Self { search, source: source.to_owned(), named, versioned: Vec::new(), exe })
    }

    /// Takes every named file from the revision, except inputs and the experiment's own folder.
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

    /// Builds the point's program in the folder of this `slot`, unless it lies there already.
    /// A job that Slurm still has would be replaced if its program changed.
    pub fn make(&self, point: &Point, slot: usize, journal: &mut Journal) -> Result<Made> {
        let root = journal.work().join(slot.to_string());
        let folder = BuildFolder { root, source: self.source.clone() };
        let label = folder.root.with_extension("made");
        if fs::read_to_string(&label).ok().as_ref() != Some(&point.id) {
            self.search.runner.progress.note(&format!("building {}", point.label));
            files::write(&label, "")?;
            files::remove_folder(&folder.root)?;
            let log = journal.logs().join(format!("{}.build.log", point.id));
            let is_first = journal.notes.moved.is_none();
            let kept = journal.folder.join("kept");
            let own = is_first.then(|| Backup::keep(self.named(), &kept)).transpose()?;
            let made = self.build(point, &folder, &log);
            own.map(Backup::restore).transpose()?;
            interrupt::check()?;
            if let Err(error) = made.and_then(|made| self.accept(made, &mut journal.notes.moved)) {
                let (reason, log) = (format!("{error:#}"), log.exists().then_some(log));
                return Ok(Made::Nothing(Trial { outcome: Outcome::NotBuilt, reason, log }));
            }
            journal.save()?;
            files::write(&label, &point.id)?;
        }
        let moved = journal.notes.moved.iter().flatten();
        Ok(Made::Program(moved.map(|path| folder.place_of(path)).collect()))
    }

    /// Runs the command, and gives the named paths that it wrote or that the revision holds.
    fn build(&self, point: &Point, folder: &BuildFolder, log: &Path) -> Result<Vec<PathBuf>> {
        let command = self.with_exe((point.prepare)(folder)?, folder)?;
        // A program that was committed may be older than its sources.
        for place in self.named().map(|path| folder.place_of(path)) {
            if folder.holds(&place) && is_executable(&place) && !log::is_text(&place) {
                fs::remove_file(place)?;
            }
        }
        let before: Vec<_> = self.named().map(|path| folder.files_at(path)).collect();
        // One argument has no room for thousands of objects.
        let script = folder.root.with_extension("sh");
        files::write(&script, command)?;
        let here = folder.place_of(&std::env::current_dir()?);
        fs::create_dir_all(&here)?;
        let commands = vec![format!(". {}", quote(&script.to_string_lossy()))];
        let process = Process { commands, folder: here, log: log.to_owned(), ..Process::default() };
        let (ending, _) = process.run()?;
        ensure!(ending == Ending::Succeeded, "the command {ending}");
        let own = self.named().zip(before).filter(|(path, before)| {
            let now = folder.files_at(path);
            !now.is_subset(before)
                || (!now.is_empty() && self.versioned.iter().any(|own| own == path))
        });
        let mut own: Vec<_> = own.map(|(path, _)| path.to_owned()).collect();
        own.dedup();
        Ok(own)
    }

    /// `command` with the point's own program for `{exe}`.
    fn with_exe(&self, command: String, folder: &BuildFolder) -> Result<String> {
        let Some(exe) = self.exe.as_ref().filter(|_| command.contains(EXE)) else {
            return Ok(command);
        };
        let place = folder.place_of(exe);
        fs::create_dir_all(files::folder_of(&place))?;
        Ok(command.replace(EXE, &quote(&place.to_string_lossy())))
    }

    /// Every point has to make what the first one did. The user's file never stands in.
    fn accept(&self, made: Vec<PathBuf>, moved: &mut Option<Vec<PathBuf>>) -> Result<()> {
        ensure!(
            !made.is_empty() || moved.is_some(),
            "the command wrote none of the files that the build uses ({}); write the program to \
             {{exe}}, or use a relative path",
            some_of(self.named().map(|path| shown(path).to_string_lossy()), 6)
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
