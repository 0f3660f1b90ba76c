//! Hashes of files' content, each computed once.

use std::collections::HashMap;
use std::fs::{self, File, Metadata};
use std::hash::Hasher;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use crate::formats::files;

/// Reading a smaller file costs no more than remembering it.
const WORTH_REMEMBERING: u64 = 64 << 20;

/// What any write to a file changes, even one that puts its old date back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stamp {
    pub len: u64,
    pub executable: bool,
    inode: u64,
    modified: (i64, i64),
    changed: (i64, i64),
}

impl From<&Metadata> for Stamp {
    fn from(file: &Metadata) -> Self {
        Self {
            len: file.len(),
            executable: file.mode() & 0o111 != 0,
            inode: file.ino(),
            modified: (file.mtime(), file.mtime_nsec()),
            changed: (file.ctime(), file.ctime_nsec()),
        }
    }
}

/// A hash of the file's bytes.
pub fn digest_of(path: &Path) -> Result<u64> {
    (|| {
        let mut file = File::open(path)?;
        let mut hasher = XxHash3_64::new();
        let mut buffer = vec![0; 128 << 10];
        loop {
            match file.read(&mut buffer)? {
                0 => return anyhow::Ok(hasher.finish()),
                len => hasher.write(&buffer[..len]),
            }
        }
    })()
    .with_context(|| format!("cannot read {}", path.display()))
}

/// A hash of plain data, as 16 hexadecimal digits.
pub(super) fn hash(data: &impl Serialize) -> Result<String> {
    Ok(format!("{:016x}", XxHash3_64::oneshot(&serde_json::to_vec(data)?)))
}

pub(super) struct Digests {
    known: HashMap<PathBuf, (Stamp, u64)>,
    /// Where the digests of large files outlast this process, once the experiment has been run.
    memory: PathBuf,
}

impl Digests {
    pub fn new(ensemble_folder: &Path) -> Self {
        Self { known: HashMap::new(), memory: ensemble_folder.join(".digests") }
    }

    pub fn of(&mut self, path: &Path) -> Result<(Stamp, u64)> {
        if let Some(&known) = self.known.get(path) {
            return Ok(known);
        }
        let file = fs::metadata(path).with_context(|| format!("cannot read {}", path.display()))?;
        let stamp = Stamp::from(&file);
        let digest =
            if stamp.len < WORTH_REMEMBERING { digest_of(path)? } else { self.large(path, stamp)? };
        self.known.insert(path.to_owned(), (stamp, digest));
        Ok((stamp, digest))
    }

    fn large(&self, path: &Path, stamp: Stamp) -> Result<u64> {
        let note = self.memory.join(hash(&path.to_string_lossy())?);
        let noted = fs::read(&note).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        if let Some((_, digest)) = noted.filter(|(then, _): &(Stamp, u64)| *then == stamp) {
            return Ok(digest);
        }
        // Some file systems keep whole seconds, so a fresh file could change and keep its stamp.
        let changed = SystemTime::UNIX_EPOCH + Duration::from_secs(stamp.changed.0.max(0) as u64);
        let settled = changed.elapsed().is_ok_and(|age| age.as_secs() > 2);
        let digest = digest_of(path)?;
        if settled && files::folder_of(&self.memory).is_dir() {
            // Where this cannot be written, the next call only has to read the file again.
            let _ = files::write(&note, serde_json::to_vec(&(stamp, digest))?);
        }
        Ok(digest)
    }
}
