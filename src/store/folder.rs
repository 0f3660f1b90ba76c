//! Replacing a folder of probe's files as a whole.
//!
//! Cluster file systems cannot swap two folders in one step. So the old one is first renamed to a
//! hidden neighbour, where readers still find it, and the next writer finishes or undoes whatever
//! a crash left.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::formats::files::{self, folder_of};

fn neighbour(path: &Path, purpose: &str) -> PathBuf {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    folder_of(path).join(format!(".{name}.probe-{purpose}"))
}

/// Where the folder's content is now.
pub fn current(path: &Path) -> PathBuf {
    let old = neighbour(path, "old");
    if !path.exists() && old.is_dir() { old } else { path.to_owned() }
}

/// Has `fill` write the files named in `ours` into an empty folder, which then becomes `path`.
/// Any other file in the old folder is kept.
pub fn replace(path: &Path, ours: &[&str], fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    // A link to the folder stays a link.
    let path = &path.canonicalize().unwrap_or(path.to_owned());
    let (new, old) = (neighbour(path, "new"), neighbour(path, "old"));
    let settle = || match (old.is_dir(), path.exists()) {
        (true, true) => dissolve(&old, ours, path),
        (true, false) => Ok(fs::rename(&old, path)?),
        (false, _) => Ok(()),
    };
    (|| {
        fs::create_dir_all(folder_of(path))?;
        let parent = File::open(folder_of(path))?;
        // Not every file system locks folders; those that do keep two writers apart.
        let _ = parent.lock();
        settle()?;
        files::remove_folder(&new)?;
        fs::create_dir(&new)?;
        let filled = fill(&new).and_then(|()| {
            fs::read_dir(&new)?.try_for_each(|file| Ok(File::open(file?.path())?.sync_all()?))
        });
        if let Err(error) = filled {
            fs::remove_dir_all(&new)?;
            return Err(error);
        }
        if path.exists() {
            // So that a crash hides none of the other files. What cannot be linked is moved later.
            for entry in fs::read_dir(path)? {
                let name = entry?.file_name();
                if ours.iter().all(|our| name != *our) {
                    let _ = fs::hard_link(path.join(&name), new.join(&name));
                }
            }
            fs::rename(path, &old)?;
        }
        fs::rename(&new, path)?;
        settle()
    })()
    .with_context(|| format!("cannot write {}", path.display()))
}

/// Copies those of the files in `names` that `from` has.
pub fn copy(from: &Path, names: &[&str], to: &Path) -> Result<()> {
    for name in names.iter().filter(|name| from.join(name).exists()) {
        let file = from.join(name);
        fs::copy(&file, to.join(name))
            .with_context(|| format!("cannot copy {}", file.display()))?;
    }
    Ok(())
}

/// Deletes the files named in `ours`, moves any others to `heir`, and removes the folder.
fn dissolve(folder: &Path, ours: &[&str], heir: &Path) -> Result<()> {
    ours.iter().try_for_each(|name| files::remove_file(&folder.join(name)))?;
    let others: Vec<_> = fs::read_dir(folder)?.collect::<Result<_, _>>()?;
    for other in others {
        let place = heir.join(other.file_name());
        match place.symlink_metadata() {
            Ok(_) => fs::remove_file(other.path())?,
            Err(_) => fs::rename(other.path(), place)?,
        }
    }
    Ok(fs::remove_dir(folder)?)
}
