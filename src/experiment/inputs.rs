//! From the `inputs` of an experiment to single files.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::{Stamp, digest_of};
use crate::formats::run::Patterns;

const MOST_FILES: usize = 100_000;

/// A file of the user's that a run depends on, as it was when the run was planned.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Staged {
    pub source: PathBuf,
    pub stamp: Stamp,
    pub digest: u64,
}

impl Staged {
    /// Fails if the file's content is no longer what was planned with.
    pub fn verify(&self) -> Result<()> {
        let untouched = self.source.metadata().is_ok_and(|file| Stamp::from(&file) == self.stamp);
        ensure!(
            untouched || digest_of(&self.source)? == self.digest,
            "{} changed after this run was planned; run again",
            self.source.display()
        );
        Ok(())
    }
}

/// A file, or with `None` a folder, and its name in the run folder.
pub(super) type StagedFile = (String, Option<PathBuf>);

pub(super) struct Listings {
    known: HashMap<(PathBuf, Option<String>), Vec<StagedFile>>,
    /// probe's own folders, which may lie inside an input.
    own: [PathBuf; 2],
}

impl Listings {
    pub fn new(root: &Path) -> Self {
        Self { known: HashMap::new(), own: [root.join("ensembles"), root.join("tolerances")] }
    }

    /// All that `source` stands for. Its last part may be a pattern.
    pub fn of(&mut self, source: PathBuf, to: Option<String>) -> Result<&[StagedFile]> {
        let key = (source, to);
        if !self.known.contains_key(&key) {
            let entries = self.list(&key.0, key.1.as_deref())?;
            self.known.insert(key.clone(), entries);
        }
        Ok(&self.known[&key])
    }

    fn list(&self, source: &Path, to: Option<&str>) -> Result<Vec<StagedFile>> {
        let mut entries = Vec::new();
        let last = source.file_name().map(Path::new).unwrap_or(Path::new(""));
        if source.exists() {
            self.walk(source, to.map_or(last, Path::new), &mut entries)?;
            return Ok(entries);
        }
        let advice = "paths are relative to the experiment file";
        let missing = || format!("{} does not exist; {advice}", source.display());
        let pattern = Patterns::paths(&[last.to_string_lossy()]).ok().with_context(missing)?;
        for entry in
            source.parent().and_then(|folder| folder.read_dir().ok()).with_context(missing)?
        {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            if pattern.matches(&name) && !name.starts_with('.') {
                let to = Path::new(to.unwrap_or_default()).join(name);
                self.walk(&entry.path(), &to, &mut entries)?;
            }
        }
        ensure!(!entries.is_empty(), missing());
        entries.sort();
        Ok(entries)
    }

    fn walk(&self, source: &Path, name: &Path, entries: &mut Vec<StagedFile>) -> Result<()> {
        let tree = walkdir::WalkDir::new(source).follow_links(true).sort_by_file_name();
        let is_own = |path: &Path| {
            let mut namesakes = self.own.iter().filter(|own| own.file_name() == path.file_name());
            namesakes.any(|own| path.canonicalize().is_ok_and(|path| path == *own))
        };
        for entry in tree.into_iter().filter_entry(|entry| !is_own(entry.path())) {
            let entry = entry.with_context(|| format!("cannot list {}", source.display()))?;
            let kind = entry.file_type();
            ensure!(
                kind.is_dir() || kind.is_file(),
                "{} is neither a file nor a folder",
                entry.path().display()
            );
            let name = inside_run(&name.join(entry.path().strip_prefix(source)?))?;
            ensure!(kind.is_dir() || !name.is_empty(), "give {} a name in `to`", source.display());
            ensure!(
                entries.len() < MOST_FILES,
                "{} holds more files than the limit of {MOST_FILES} for an input; name only the \
                 files that the model needs",
                source.display()
            );
            entries.push((name, kind.is_file().then(|| entry.into_path())));
        }
        Ok(())
    }
}

/// `name` in its plainest spelling. It may not lead out of the run folder.
pub(super) fn inside_run(name: &Path) -> Result<String> {
    let mut parts = Vec::new();
    for part in name.components() {
        match part {
            Component::CurDir => {}
            Component::Normal(part) => {
                parts.push(part.to_str().with_context(|| format!("{name:?} is not a UTF-8 name"))?);
            }
            _ => {
                bail!("{} lies outside the run folder; use the staged file's name", name.display())
            }
        }
    }
    Ok(parts.join("/"))
}
