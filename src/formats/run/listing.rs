//! The names in a run's folder.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use walkdir::WalkDir;

use super::inventory::{Class, Digest, Ignores, Omission};
use super::{Patterns, Reading, auxiliary, stores};
use crate::formats::arrays::zarr;

const MAX_DEPTH: usize = 16;
const MAX_FILES: usize = 1_000_000;

/// A file, a store of several files, or a folder that is not entered.
pub struct Listed {
    /// Relative to the run.
    pub name: String,
    pub path: PathBuf,
    /// Set if there is no need to look inside.
    pub class: Option<Class>,
    /// The other names that a store goes by.
    pub parts: Vec<String>,
}

impl Listed {
    fn zarr(name: &str, path: &Path) -> Self {
        let parts = vec![format!("{name}/"), format!("{name}/zarr.json")];
        Self { name: name.to_owned(), path: path.to_owned(), class: None, parts }
    }

    pub fn matches(&self, patterns: &Patterns) -> bool {
        [&self.name].into_iter().chain(&self.parts).any(|name| patterns.matches(name))
    }
}

/// All that the run may have written, in natural order. `full` is `folder` with links resolved.
pub fn list(folder: &Path, full: &Path, reading: &Reading) -> Result<Vec<Listed>> {
    let not_written: HashSet<_> =
        reading.not_written.iter().map(|name| Path::new(name.trim_start_matches("./"))).collect();
    let ignores = Ignores::new(&reading.ignored)?;
    let patterns = reading.file_patterns();
    // As elsewhere in the inventory, a star stands for the name of the run's own folder.
    let is_store = |path: &Path| !reading.manner.arrays_unread && zarr::is_node(path);
    let mut found = Vec::from_iter(is_store(folder).then(|| Listed::zarr("*", folder)));
    if is_store(folder) && zarr::is_array(folder) {
        return Ok(found);
    }
    let mut entries = WalkDir::new(folder).follow_links(true).min_depth(1).into_iter();
    while let Some(entry) = entries.next() {
        let (path, kind) = match entry {
            Ok(entry) => (entry.path().to_owned(), Some(entry.file_type())),
            Err(error) if error.loop_ancestor().is_some() => continue,
            Err(error) => match error.path().filter(|path| path.is_symlink() && !path.exists()) {
                Some(dangling) => (dangling.to_owned(), None),
                None => return Err(error).context(format!("cannot list {}", folder.display())),
            },
        };
        let relative = path.strip_prefix(folder).unwrap_or(&path);
        let name = relative.to_string_lossy().into_owned();
        let is_folder = kind.is_some_and(|kind| kind.is_dir());
        let target = (is_folder && path.is_symlink()).then(|| path.canonicalize().ok()).flatten();
        let is_foreign = not_written.contains(relative)
            || is_draft(relative)
            || target.as_ref().is_some_and(|target| full.starts_with(target))
            || kind.is_some_and(|kind| !kind.is_dir() && !kind.is_file());
        let mut class = ignores.file(&name).map(Class::LeftOut);
        if is_folder && class.is_none() && !patterns.iter().any(|own| may_enter(own, relative)) {
            class = unnamed_folder(&name, target.as_deref(), reading);
        }
        // A store accounts for its own files. Any others in its groups are listed as usual.
        let is_part = !reading.manner.arrays_unread && zarr::is_part(&path, is_folder);
        let is_read = matches!(class, None | Some(Class::LeftOut(Omission::NotNamed)));
        if is_part || (is_folder && is_read && !is_foreign && is_store(&path)) {
            found.extend((!is_part).then(|| Listed::zarr(&name, &path)));
            if is_folder && (is_foreign || zarr::is_array(&path)) {
                entries.skip_current_dir();
            }
            continue;
        }
        if is_folder && (is_foreign || class.is_some()) {
            entries.skip_current_dir();
        } else if is_folder {
            ensure!(
                relative.iter().count() <= MAX_DEPTH,
                "{} nests deeper than the limit of {MAX_DEPTH} folders; name the folder that \
                 holds the output",
                folder.display()
            );
            continue;
        }
        if !is_foreign {
            let name = if is_folder { name + "/" } else { name };
            found.push(Listed { name, path, class, parts: Vec::new() });
        }
        ensure!(
            found.len() <= MAX_FILES,
            "{} has more files than the limit of {MAX_FILES}; name the folder that holds the output",
            folder.display()
        );
    }
    if !reading.manner.arrays_unread {
        stores::gather(&mut found);
        // Tiles go by a name that none of their files has.
        for store in found.iter_mut().filter(|own| own.class.is_none() && !own.parts.is_empty()) {
            store.class = ignores.file(&store.name).map(Class::LeftOut);
        }
    }
    found.sort_by(|a, b| natord::compare(&a.name, &b.name).then(a.name.cmp(&b.name)));
    Ok(found)
}

/// What probe itself is writing there.
fn is_draft(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".probe-"))
}

/// Whether `pattern` could match a file under `folder`.
fn may_enter(pattern: &str, folder: &Path) -> bool {
    let parts: Vec<_> = pattern.trim_start_matches("./").split('/').collect();
    let fits = |(part, name): (&&str, &std::ffi::OsStr)| {
        part.contains(['*', '?', '[', '\\']) || name == *part
    };
    pattern.contains("**")
        || pattern.contains('{')
        || (parts.len() > folder.iter().count() && parts.iter().zip(folder).all(fits))
}

/// The class of a folder that no pattern leads into, unless its files have to be read.
fn unnamed_folder(name: &str, target: Option<&Path>, reading: &Reading) -> Option<Class> {
    if reading.is_narrowed() {
        return Some(Class::LeftOut(Omission::NotNamed));
    }
    // Shared inputs can be of any size. If the name misleads, the links differ, and that is an error.
    let target = target.filter(|_| auxiliary::is_named_so(name, ""))?;
    Some(Class::Link(Digest(twox_hash::XxHash3_64::oneshot(target.as_os_str().as_encoded_bytes()))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_enters_only_the_folders_that_it_could_match() {
        let enters = |pattern, folder| may_enter(pattern, Path::new(folder));
        assert!(enters("./out/*.nc", "out") && enters("*/a/x", "b/a") && enters("**/x", "a/b/c"));
        assert!(!enters("*.nc", "out") && !enters("out/*.nc", "in") && !enters("out/*", "out/a"));
    }
}
