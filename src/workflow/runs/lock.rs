//! Two probes on one ensemble or build take turns. The system frees a lock when its holder dies.
//!
//! A suite holds a lock for each of its builds, which may be more than it can have open files. So
//! a lock is one byte of a file that all experiments share, `ensembles/.locks/all`.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::{Context, Result};
use twox_hash::XxHash3_64;

use super::{Progress, Request, shown};
use crate::formats::files::folder_of;

/// The file and the byte in it.
type LockByte = (PathBuf, u32);

#[derive(Debug)]
pub(super) struct Lock(LockByte);

/// The files that this process has locks in, with how often it holds each byte. The system counts
/// neither: it frees a byte at the first unlock, and all of them when any copy of the file is closed.
type Held = BTreeMap<PathBuf, (File, BTreeMap<u32, usize>)>;

fn held() -> MutexGuard<'static, Held> {
    static HELD: Mutex<Held> = Mutex::new(BTreeMap::new());
    HELD.lock().unwrap_or_else(|poison| poison.into_inner())
}

/// The lock of each request. They are taken in one order, so that two probes cannot block each other.
pub(super) fn take(requests: &[Request], progress: &dyn Progress) -> Result<Vec<Arc<Lock>>> {
    let (mut places, mut folders) = (Vec::new(), BTreeMap::new());
    let mut known = BTreeMap::<_, LockByte>::new();
    for request in requests {
        let key = (request.experiment.ensemble_folder(), request.lock_name());
        if !known.contains_key(&key) {
            let place = place_of(&key.0, key.1).with_context(|| unlockable(&key.0))?;
            folders.insert(place.clone(), key.0.clone());
            known.insert(key.clone(), place);
        }
        places.push(known[&key].clone());
    }
    let mut taken = BTreeMap::new();
    for (place, folder) in folders {
        let lock = wait_for(&place, &folder, progress).with_context(|| unlockable(&folder))?;
        taken.insert(place, Arc::new(lock));
    }
    Ok(places.iter().map(|place| taken[place].clone()).collect())
}

fn unlockable(folder: &Path) -> String {
    format!("cannot lock {}", folder.display())
}

/// Where the lock of a build, or with `None` of the ensemble, lies. Names that share a byte by
/// chance only wait for each other.
fn place_of(ensemble_folder: &Path, build: Option<&str>) -> Result<LockByte> {
    make_ignored(ensemble_folder)?;
    // Two projects may link to one folder, and the folder above that one may be closed.
    let real = ensemble_folder.canonicalize()?;
    let shared = real.with_file_name(".locks");
    let file = if make_ignored(&shared).is_ok() { shared.join("all") } else { real.join(".lock") };
    let name = Path::new(real.file_name().unwrap_or_default()).join(build.unwrap_or_default());
    // Old NFS takes no more than 31 bits.
    Ok((file, (XxHash3_64::oneshot(name.as_os_str().as_encoded_bytes()) >> 34) as u32))
}

/// Makes a folder that git leaves out.
fn make_ignored(folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    // A convenience, which is not worth failing for.
    let _ = File::create_new(folder.join(".gitignore")).and_then(|mut file| file.write_all(b"*\n"));
    Ok(())
}

fn wait_for((path, byte): &LockByte, folder: &Path, progress: &dyn Progress) -> Result<Lock> {
    let mut held = held();
    let (file, counts) = match held.entry(path.clone()) {
        Entry::Occupied(known) => known.into_mut(),
        Entry::Vacant(new) => {
            let file = File::options().append(true).create(true).open(path);
            let above = || format!("cannot write to {}", folder_of(path).display());
            new.insert((file.with_context(above)?, BTreeMap::new()))
        }
    };
    let folder = shown(folder).display();
    if let Err(error) = set(file, *byte, libc::F_WRLCK as _, libc::F_SETLK) {
        match error.raw_os_error().unwrap_or_default() {
            libc::EAGAIN | libc::EACCES => {
                progress.note(&format!("waiting for another probe that is working in {folder}"));
                set(file, *byte, libc::F_WRLCK as _, libc::F_SETLKW)?;
            }
            // Lustre may be mounted without locks, and Cray's DVS has an error number of its own. Runs
            // never share a folder, and a record names its table's hash, so the worst that a second
            // probe can do is to make this one fail.
            _ => {
                progress.note(&format!("{folder} cannot be locked; run one probe at a time there"))
            }
        }
    }
    *counts.entry(*byte).or_default() += 1;
    Ok(Lock((path.clone(), *byte)))
}

impl Drop for Lock {
    fn drop(&mut self) {
        let ((path, byte), mut held) = (&self.0, held());
        let Some((file, counts)) = held.get_mut(path) else { return };
        counts.entry(*byte).and_modify(|count| *count -= 1);
        if counts.get(byte) == Some(&0) {
            counts.remove(byte);
            let _ = set(file, *byte, libc::F_UNLCK as _, libc::F_SETLK);
        }
        if counts.is_empty() {
            held.remove(path);
        }
    }
}

/// Locks or unlocks one byte, as fcntl(2) describes.
fn set(file: &File, byte: u32, kind: libc::c_short, command: libc::c_int) -> io::Result<()> {
    // SAFETY: flock is plain data, for which zeros are valid.
    let mut range: libc::flock = unsafe { std::mem::zeroed() };
    (range.l_type, range.l_whence) = (kind, libc::SEEK_SET as _);
    (range.l_start, range.l_len) = (byte.into(), 1);
    // SAFETY: the file is open, and these commands only read the range.
    match unsafe { libc::fcntl(file.as_raw_fd(), command, &range) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}
