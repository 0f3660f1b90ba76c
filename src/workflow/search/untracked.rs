//! The user's untracked files, such as a build script, which every revision gets too.
//!
//! They are copied once, when a search starts. All revisions then get the same ones, and a log that
//! grows among them does not keep the search from resuming.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use walkdir::WalkDir;

use super::backup::copy;
use crate::experiment::digest_of;
use crate::formats::files;

/// The folder with the copies, laid out as the checkout is.
pub(super) struct Untracked(PathBuf);

impl Untracked {
    /// Copies `files` from the checkout at `top`, unless an earlier call has filled `folder`.
    pub fn keep(files: &[PathBuf], top: &Path, folder: PathBuf) -> Result<Self> {
        if !folder.exists() {
            let draft = folder.with_extension("draft");
            files::remove_folder(&draft)?;
            fs::create_dir_all(&draft)?;
            for file in files {
                copy(file, &draft.join(file.strip_prefix(top)?))?;
            }
            fs::rename(draft, &folder)?;
        }
        Ok(Self(folder))
    }

    /// Adds those that the revision at `top` lacks.
    pub fn add_to(&self, top: &Path) -> Result<()> {
        for entry in WalkDir::new(&self.0) {
            let entry = entry?;
            let place = top.join(entry.path().strip_prefix(&self.0)?);
            if entry.file_type().is_file() && !place.exists() {
                copy(entry.path(), &place)?;
            }
        }
        Ok(())
    }
}

/// The digests of the files that `command` names. A user who edits one of them wants a new search.
pub(super) fn digests_of_named(files: &[PathBuf], command: &str) -> Vec<u64> {
    let named = files.iter().filter(|file| {
        file.file_name().is_some_and(|name| command.contains(&*name.to_string_lossy()))
    });
    named.filter_map(|file| digest_of(file).ok()).collect()
}
