//! What a search has learnt so far, in a file that outlasts a kill.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use crate::formats::files;
use crate::outcome::search::Trial;
use crate::workflow::runs::shown;

pub(super) struct Journal {
    /// Holds `logs`, and `work` for as long as the search is not over.
    pub folder: PathBuf,
    pub notes: Notes,
    _lock: File,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Notes {
    /// A hash of all that the answers and this file's format depend on, probe's version included.
    pub key: String,
    /// The experiment's paths that lead into each point's folder. The first build shows which they are.
    pub moved: Option<Vec<PathBuf>>,
    /// By the points' ids.
    pub trials: BTreeMap<String, Trial>,
}

/// Sixteen hexadecimal digits.
pub(super) fn hash(data: impl std::fmt::Debug) -> String {
    format!("{:016x}", XxHash3_64::oneshot(format!("{data:?}").as_bytes()))
}

impl Journal {
    /// The journal in `folder` if it has this key, and else an empty one.
    pub fn open(folder: &Path, key: String) -> Result<Self> {
        files::write(&folder.join(".gitignore"), "*\n")?;
        let lock = File::options().append(true).create(true).open(folder.join(".lock"));
        let lock = lock.with_context(|| format!("cannot write to {}", folder.display()))?;
        // A file system without locks is no reason not to search.
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            bail!("another probe is searching in {}; wait for it to end", shown(folder).display());
        }
        let mut journal = Self { folder: folder.to_owned(), notes: Notes::default(), _lock: lock };
        let stored = fs::read(journal.file()).ok();
        let stored = stored.and_then(|bytes| serde_json::from_slice::<Notes>(&bytes).ok());
        match stored.filter(|notes| notes.key == key) {
            Some(notes) => journal.notes = notes,
            None => {
                journal.forget()?;
                files::remove_folder(&journal.logs())?;
                journal.notes.key = key;
            }
        }
        files::make_folder(&journal.work())?;
        files::make_folder(&journal.logs())?;
        Ok(journal)
    }

    pub fn work(&self) -> PathBuf {
        self.folder.join("work")
    }

    pub fn logs(&self) -> PathBuf {
        self.folder.join("logs")
    }

    fn file(&self) -> PathBuf {
        self.work().join("journal.json")
    }

    pub fn save(&self) -> Result<()> {
        files::write(&self.file(), serde_json::to_vec_pretty(&self.notes)?)
    }

    /// Ends the search, so that the next one tries every point anew. The logs stay.
    pub fn forget(&self) -> Result<()> {
        let _ = fs::remove_file(self.file());
        files::remove_folder(&self.work())
    }
}
