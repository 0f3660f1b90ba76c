//! A baseline's tables in a store outside the repository.
//!
//! The baseline's folder keeps its index, whose checksums pin the tables, and a line that says
//! where the store is. There, each set of tables has a folder named after those checksums. probe
//! removes none, so every commit and branch still finds its own.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::folder;
use crate::experiment::absolute_path;
use crate::formats::files;

/// Holds the store's path as the experiment has it, so that each machine fills in its own variables.
pub(super) const POINTER: &str = "store.txt";

/// The folder that has the tables of `baseline`, which are stored under `key` if they are outside.
pub(super) fn tables(baseline: &Path, key: &str) -> Result<PathBuf> {
    let pointer = baseline.join(POINTER);
    if !pointer.exists() {
        return Ok(baseline.to_owned());
    }
    let store = absolute_path(files::read_text(&pointer, 1 << 20)?.trim())
        .with_context(|| format!("cannot find the store that {} names", pointer.display()))?;
    let place = folder::current(&store.join(key));
    ensure!(
        place.is_dir(),
        "the tables of {} should be in {}; mount that store, or copy the folder from the machine \
         that derived them",
        baseline.display(),
        place.display()
    );
    Ok(place)
}

/// Moves the files in `names` from a baseline's draft to the store.
pub(super) fn move_tables(draft: &Path, names: &[&str], store: &str, key: &str) -> Result<()> {
    let root = absolute_path(store).context("baseline.store")?;
    // A store that is not mounted must not be replaced by a folder that no one else can see.
    ensure!(root.is_dir(), "the store {} is not there; mount it, or make it", root.display());
    let place = root.join(key);
    let is_stored = |name: &&str| matches!((fs::read(place.join(name)), fs::read(draft.join(name))), (Ok(a), Ok(b)) if a == b);
    if !names.iter().all(is_stored) {
        folder::replace(&place, names, |stored| folder::copy(draft, names, stored))?;
    }
    names.iter().try_for_each(|name| fs::remove_file(draft.join(name)))?;
    files::write(&draft.join(POINTER), format!("{store}\n"))
}
