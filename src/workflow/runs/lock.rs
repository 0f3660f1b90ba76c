//! Two probes on one experiment take turns. The system frees a lock when its holder dies.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};

use anyhow::{Context, Result};

use super::{Progress, Request, shown};
use crate::formats::files::folder_of;

#[derive(Debug)]
pub(super) struct Lock(#[expect(dead_code, reason = "it is held, not read")] File);

/// The locks that this process holds. Asking the system for one again would wait for ever.
static HELD: Mutex<BTreeMap<PathBuf, Weak<Lock>>> = Mutex::new(BTreeMap::new());

/// The lock of each request. They are taken in one order, so that two probes cannot block each other.
pub(super) fn take(requests: &[Request], progress: &dyn Progress) -> Result<Vec<Arc<Lock>>> {
    let mut held = HELD.lock().unwrap_or_else(|poison| poison.into_inner());
    let mut taken = BTreeMap::new();
    for path in requests.iter().map(Request::lock_file).collect::<BTreeSet<_>>() {
        let lock = match held.get(&path).and_then(Weak::upgrade) {
            Some(lock) => lock,
            None => Arc::new(
                wait_for(&path, progress)
                    .with_context(|| format!("cannot lock {}", path.display()))?,
            ),
        };
        held.insert(path.clone(), Arc::downgrade(&lock));
        taken.insert(path, lock);
    }
    Ok(requests.iter().map(|request| taken[&request.lock_file()].clone()).collect())
}

fn wait_for(path: &Path, progress: &dyn Progress) -> Result<Lock> {
    fs::create_dir_all(folder_of(path))?;
    // A convenience, which is not worth failing for.
    let _ = File::create_new(path.with_file_name(".gitignore"))
        .and_then(|mut file| file.write_all(b"*\n"));
    let file = File::options().append(true).create(true).open(path)?;
    let folder = shown(folder_of(path)).display();
    match file.try_lock() {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => {
            progress.note(&format!("waiting for another probe that is working in {folder}"));
            file.lock()?;
        }
        // Lustre may be mounted without locks. Runs never share a folder, and a record names its
        // table's hash, so the worst that a second probe can do is to make this one fail.
        Err(TryLockError::Error(error))
            if [Some(libc::ENOSYS), Some(libc::ENOLCK), Some(libc::EOPNOTSUPP)]
                .contains(&error.raw_os_error()) =>
        {
            progress.note(&format!("{folder} cannot be locked; run one probe at a time there"));
        }
        Err(TryLockError::Error(error)) => return Err(error.into()),
    }
    Ok(Lock(file))
}
