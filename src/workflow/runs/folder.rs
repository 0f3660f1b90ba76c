//! The folder of one run.
//!
//! Every attempt gets a run folder of its own, so that what is left of a killed one, such as a
//! job that its script submitted, cannot write into the next. The record is written last.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Crash, Done, State};
use crate::experiment::digest_of;
use crate::formats::files;
use crate::runner::log;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RunFolder(pub PathBuf);

/// How an attempt ended.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct RunRecord {
    pub key: String,
    pub attempt: String,
    pub call: String,
    /// A twin has shown that it comes from the reference's model.
    pub confirmed: bool,
    /// The patterns for what its table leaves out.
    pub ignored: Vec<String>,
    /// See [`RunFolder::digests`].
    pub tables: [Option<u64>; 2],
    pub state: State,
}

/// Sixteen hexadecimal digits that no other call gets.
pub(super) fn unique() -> String {
    use std::hash::BuildHasher;
    format!("{:016x}", std::hash::RandomState::new().hash_one(SystemTime::now()))
}

impl RunFolder {
    pub fn log(&self) -> PathBuf {
        self.0.join("log")
    }

    pub fn table(&self) -> PathBuf {
        self.0.join("table.parquet")
    }

    /// For a mode that took files from the base run: the base run's table without those.
    pub fn base_table(&self) -> PathBuf {
        self.0.join("base.parquet")
    }

    /// A link to the last attempt's run folder.
    pub fn output(&self) -> PathBuf {
        self.0.join("run")
    }

    pub fn attempt_folder(&self, attempt: &str) -> PathBuf {
        self.0.join(format!("run.{attempt}"))
    }

    /// What Slurm itself said about a job that did not end well.
    pub fn slurm_log(&self) -> PathBuf {
        self.0.join("slurm.log")
    }

    pub fn ticket_file(&self) -> PathBuf {
        self.0.join("job.json")
    }

    fn record_file(&self) -> PathBuf {
        self.0.join("record.json")
    }

    pub(super) fn record(&self) -> Option<RunRecord> {
        read(&self.record_file())
    }

    pub(super) fn write_record(&self, record: &RunRecord) -> Result<()> {
        files::write(&self.record_file(), serde_json::to_vec_pretty(record)?)
    }

    /// Records that the run is known to come from the same model as the reference.
    pub fn confirm(&self) -> Result<()> {
        match self.record().filter(|record| !record.confirmed) {
            Some(record) => self.write_record(&RunRecord { confirmed: true, ..record }),
            None => Ok(()),
        }
    }

    pub fn forget(&self) -> Result<()> {
        files::remove_file(&self.record_file())
    }

    /// Removes the record, if it is this attempt's.
    pub fn disown(&self, attempt: &str) -> Result<()> {
        let is_its = self.record().is_some_and(|record| record.attempt == attempt);
        if is_its { self.forget() } else { Ok(()) }
    }

    /// The hashes of its table and of the base run's, where they are there.
    pub fn digests(&self) -> [Option<u64>; 2] {
        [self.table(), self.base_table()].map(|table| digest_of(&table).ok())
    }

    /// What `record` says, unless a table of a finished run is not there in full.
    pub(super) fn state(&self, record: RunRecord, reused: bool) -> Option<State> {
        let RunRecord { call, confirmed, tables, state, .. } = record;
        match state {
            State::Done(done) => (tables[0].is_some() && tables == self.digests()).then(|| {
                State::Done(Done { table: self.table(), reused, call, confirmed, ..done })
            }),
            // A node's last lines may have shown only now.
            State::Crashed(crash) => Some(self.crash(crash.cause)),
            other => Some(other),
        }
    }

    pub fn crash(&self, cause: String) -> State {
        State::Crashed(Crash { cause, tail: log::tail(&self.log()), log: self.log() })
    }

    /// Removes what earlier attempts left, the record first. Anything else here is the user's.
    pub fn clear(&self) -> Result<()> {
        files::make_folder(&self.0)?;
        for file in
            [self.record_file(), self.table(), self.base_table(), self.log(), self.slurm_log()]
        {
            files::remove_file(&file)?;
        }
        self.drop_output();
        Ok(())
    }

    /// What cannot be removed now, because something still writes to it, goes with the next attempt.
    pub fn drop_output(&self) {
        if self.output().is_symlink() {
            let _ = fs::remove_file(self.output());
        }
        for entry in fs::read_dir(&self.0).into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            let is_attempt = |id: &str| id.len() == 16 && id.bytes().all(|c| c.is_ascii_hexdigit());
            if name.strip_prefix("run.").is_some_and(is_attempt) {
                let _ = fs::remove_dir_all(entry.path());
            }
        }
        remove_abandoned_drafts(&self.0);
    }
}

/// Removes what a killed probe was writing. A fresh draft may be that of a job on another node.
pub(super) fn remove_abandoned_drafts(folder: &Path) {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let idle = || Some(now.as_secs() as i64 - entry.metadata().ok()?.ctime());
        if entry.file_name().as_encoded_bytes().starts_with(b".probe-") && idle() > Some(600) {
            let _ = fs::remove_file(entry.path());
        }
    }
}

/// A file that is missing, cut or of another version counts as none, and its run is made again.
pub(super) fn read<T: DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}
