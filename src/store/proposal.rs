//! A baseline that waits beside the accepted one, and its way into that one's place.

use std::fs;
use std::path::Path;

use anyhow::Result;

use super::baseline::{self, FILES, Keeping};
use super::folder;
use super::origin::Origin;
use crate::tolerance::{Baseline, Derived};

/// Tells a reader of the proposal's folder what it would change.
const SUMMARY: &str = "changes.txt";

fn own_files() -> Vec<&'static str> {
    [&FILES[..], &[SUMMARY]].concat()
}

/// Writes the proposal, or replaces the one that is there, together with its summary.
/// Its tables stay in its folder, so that it can be carried to another machine.
pub fn write(path: &Path, derived: &Derived, origin: Option<Origin>, summary: &str) -> Result<()> {
    folder::replace(path, &own_files(), |draft| {
        baseline::fill(draft, derived, &Keeping { origin, store: None })?;
        Ok(fs::write(draft.join(SUMMARY), summary)?)
    })
}

/// Removes the proposal in one step, so that a crash cannot leave a part of it or an earlier one.
pub fn discard(path: &Path) -> Result<()> {
    if folder::current(path).is_dir() {
        folder::replace(path, &own_files(), |_| Ok(()))?;
        // It stays if it holds files of the user's.
        let _ = fs::remove_dir(path);
    }
    Ok(())
}

/// Puts the proposal in `place`, with a record of the reason and of what `describe` says of it. One
/// rename shows both, so no blessed baseline lacks its reason. Returns the name of the record's file.
pub fn accept(
    path: &Path,
    place: &Path,
    reason: &str,
    store: Option<&str>,
    describe: impl FnOnce(&Baseline) -> Result<String>,
) -> Result<String> {
    baseline::check_place(place)?;
    let (reason, mut number) = (format!("{reason}\n\n"), 0);
    folder::replace(place, &FILES, |draft| {
        let source = folder::current(path);
        let proposed = baseline::read_whole(&source)?.baseline;
        baseline::gather(&source, draft)?;
        baseline::store_tables(draft, store)?;
        number = last_blessing(place)?;
        // A call that was killed just before it removed the proposal has made the record already.
        let is_same =
            |file: &&str| fs::read(draft.join(file)).ok() == fs::read(place.join(file)).ok();
        let last = fs::read_to_string(place.join(blessing(number))).unwrap_or_default();
        if !(last.starts_with(&reason) && FILES.iter().all(is_same)) {
            number += 1;
            fs::write(draft.join(blessing(number)), reason + &describe(&proposed)?)?;
        }
        Ok(())
    })?;
    discard(path)?;
    Ok(blessing(number))
}

/// Each blessing has a file of its own, which nothing ever rewrites.
fn blessing(number: u64) -> String {
    format!("blessing-{number:03}.txt")
}

/// 0 if there has been none.
fn last_blessing(place: &Path) -> Result<u64> {
    if !place.exists() {
        return Ok(0);
    }
    let number =
        |name: &str| name.strip_prefix("blessing-")?.strip_suffix(".txt")?.parse::<u32>().ok();
    let entries: Vec<_> = fs::read_dir(place)?.collect::<Result<_, _>>()?;
    let numbers = entries.iter().filter_map(|entry| number(entry.file_name().to_str()?));
    Ok(numbers.max().unwrap_or(0).into())
}
