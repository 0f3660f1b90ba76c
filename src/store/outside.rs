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
/// Its first line. The format covers the layout of the store too.
const HEADING: &str = "# probe store, format 1";

/// The folder that has the tables of `baseline`, which are stored under `key` if they are outside.
pub(super) fn tables(baseline: &Path, key: &str) -> Result<PathBuf> {
    let pointer = baseline.join(POINTER);
    if !pointer.exists() {
        return Ok(baseline.to_owned());
    }
    let text = files::read_text(&pointer, 1 << 20)?;
    let store = text.trim_start_matches('\u{feff}').strip_prefix(HEADING);
    let store = store.filter(|rest| rest.starts_with(['\r', '\n'])).with_context(|| {
        format!(
            "{} does not start with '{HEADING}'; restore it, or upgrade probe",
            pointer.display()
        )
    })?;
    let store = absolute_path(store.trim())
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
    // The writer of the draft holds that folder's lock, and would wait for itself.
    ensure!(
        root.canonicalize()? != files::folder_of(draft).canonicalize()?,
        "the store {} is the folder of the baselines themselves; choose another, or remove \
         baseline.store",
        root.display()
    );
    let place = root.join(key);
    // Other baselines rely on what is there, so only a whole set may take its place.
    let mut is_stored = true;
    for name in names {
        let own = fs::read(draft.join(name)).with_context(|| format!("cannot read its {name}"))?;
        is_stored &= fs::read(place.join(name)).is_ok_and(|stored| stored == own);
    }
    if !is_stored {
        folder::replace(&place, names, |stored| folder::copy(draft, names, stored))?;
    }
    names.iter().try_for_each(|name| fs::remove_file(draft.join(name)))?;
    files::write(&draft.join(POINTER), format!("{HEADING}\n{store}\n"))
}
