//! The folder in which one point's program is built.
//!
//! It stands for the root of the file system: what the user has at `/a/b` is at `FOLDER/a/b`. So a
//! relative path in the user's command, even `../bin/model`, means what it always does and stays
//! inside. The folder starts empty for each point, so it never holds an earlier point's program.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use walkdir::WalkDir;

use crate::experiment::Stamp;

/// How far above the current folder a link command finds the user's files.
const LEVELS_UP: usize = 3;

pub(super) struct BuildFolder {
    pub root: PathBuf,
    /// The checkout, or else the current folder, with its links resolved.
    pub source: PathBuf,
}

/// `path` with `source` in the place of any other way to spell that folder.
pub(super) fn respelled(path: &Path, source: &Path) -> PathBuf {
    let mut folders = path.ancestors();
    let same = folders.find(|folder| folder.canonicalize().is_ok_and(|real| real == source));
    let inside = same.and_then(|folder| path.strip_prefix(folder).ok());
    inside.map_or_else(|| path.to_owned(), |inside| source.join(inside).components().collect())
}

impl BuildFolder {
    /// The folder's counterpart of an absolute path.
    pub fn place_of(&self, path: &Path) -> PathBuf {
        let path = respelled(path, &self.source);
        self.root.join(path.strip_prefix("/").unwrap_or(&path))
    }

    /// Whether something is at `place`, and not by a link to the user's folders.
    pub fn holds(&self, place: &Path) -> bool {
        matches!((place.canonicalize(), self.root.canonicalize()),
            (Ok(real), Ok(own)) if real.starts_with(&own))
    }

    /// The files at or under the counterpart of `path`, as they are now.
    pub fn files_at(&self, path: &Path) -> HashSet<(PathBuf, Stamp)> {
        let place = self.place_of(path);
        if !self.holds(&place) {
            return HashSet::new();
        }
        let entries = WalkDir::new(place).into_iter().flatten();
        let files = entries.filter(|entry| !entry.file_type().is_dir());
        files
            .filter_map(|file| Some((file.path().to_owned(), Stamp::from(&file.metadata().ok()?))))
            .collect()
    }

    /// Fills it with links to what lies in and around the source folder, such as libraries and
    /// scripts. The files in `named` are left out, and the folders on the way to them are real
    /// ones, so that a command which writes one of them cannot reach the user's.
    pub fn mirror<'a>(&self, named: impl Iterator<Item = &'a Path>) -> Result<()> {
        let top = self.source.ancestors().take(LEVELS_UP + 1).last().unwrap_or(&self.source);
        let named = named.map(|path| respelled(path, &self.source)).chain([self.source.clone()]);
        let named: Vec<_> = named.collect();
        let on_the_way: BTreeSet<_> = named.iter().flat_map(|path| path.ancestors()).collect();
        for folder in on_the_way.iter().filter(|path| path.starts_with(top) && path.is_dir()) {
            let place = self.place_of(folder);
            fs::create_dir_all(&place)?;
            for entry in folder.read_dir().into_iter().flatten().flatten() {
                if !on_the_way.contains(entry.path().as_path()) {
                    std::os::unix::fs::symlink(entry.path(), place.join(entry.file_name()))?;
                }
            }
        }
        Ok(())
    }
}
