//! Finding and parsing experiment files.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use toml::de::DeTable;

use super::definition::Members;
use super::document::{Document, LARGEST_FILE};
use super::loaded::name_of;
use super::platform::{self, DEFAULT_PLATFORM};
use super::single::SINGLE_SUFFIX;
use super::suggestion::suggestion;
use super::validate::validate;
use super::{Definition, Experiment, Precision};
use crate::formats::files::{folder_of, read_text};

impl Experiment {
    /// The experiment of this name or path, as seen from the current folder. With neither, the
    /// only one, or the one that says `default = true`. The name may end in `@PLATFORM`, which
    /// takes the place of `platform`, and then in `@single` for single precision.
    pub fn find(name: Option<&str>, platform: Option<&str>) -> Result<Self> {
        Self::find_by(name.unwrap_or_default(), platform, &Self::locate)
    }

    /// The experiment whose accepted baseline belongs in `place`, if there is one.
    pub fn owning(place: &Path) -> Result<Option<Self>> {
        let place = std::path::absolute(place)?;
        // `tolerances/` or the baseline may be a link, and so may the path that was given.
        for place in [place.clone()].into_iter().chain(place.canonicalize()) {
            let Some(root) =
                place.parent().filter(|own| own.ends_with("tolerances")).and_then(Path::parent)
            else {
                continue;
            };
            let files = Self::files_in(&root.join("experiments")).unwrap_or_default();
            let file_of = |name: &str| {
                let in_root = Some(root.join(format!("{name}.toml")));
                let in_root = in_root.filter(|file| file.is_file() && is_experiment(file, true));
                files.iter().find(|file| name_of(file) == name).cloned().or(in_root)
            };
            let name = place.file_name().unwrap_or_default().to_string_lossy();
            let mut names = name.match_indices('@').map(|(at, _)| &name[..at]).chain([&*name]);
            if names.any(|name| file_of(name).is_some()) {
                let locate = |name: &str| file_of(name).context("there is no such experiment");
                return Self::find_by(&name, None, &locate).map(Some);
            }
        }
        Ok(None)
    }

    fn find_by(
        name: &str,
        platform: Option<&str>,
        locate: &dyn Fn(&str) -> Result<PathBuf>,
    ) -> Result<Self> {
        if let Some(plain) = name.strip_suffix(SINGLE_SUFFIX) {
            return Ok(Self::find_by(plain, platform, locate)?.at(Precision::Single).into_owned());
        }
        match (locate(name), name.rsplit_once('@')) {
            (Err(_), Some((plain, own))) => Self::load_on(&locate(plain)?, Some(own)),
            (file, _) => Self::load_on(&file?, platform),
        }
    }

    /// The file of the experiment with this name or path, which may be empty.
    fn locate(name: &str) -> Result<PathBuf> {
        let path = Path::new(name);
        // An executable may well have its experiment's name.
        if is_toml(path) || path.is_file() && path.components().count() > 1 {
            return Ok(path.to_owned());
        }
        let folder = Self::nearest_folder()?;
        let files = Self::files_in(&folder)?;
        let names = || files.iter().map(|file| name_of(file));
        if !name.is_empty() {
            return files.iter().find(|file| name_of(file) == name).cloned().with_context(|| {
                let advice = suggestion(name, names());
                format!("{} has no experiment '{name}'; {advice}", folder.display())
            });
        }
        let mut chosen = Vec::new();
        for file in &files {
            if files.len() == 1 || Definition::of(file)?.default {
                chosen.push(file.clone());
            }
        }
        ensure!(
            chosen.len() == 1,
            "name an experiment ({}), or put default = true at the top of exactly one",
            names().collect::<Vec<_>>().join(", ")
        );
        Ok(chosen.remove(0))
    }

    /// The `experiments/` folder in the current folder, or in the nearest one above it.
    pub fn nearest_folder() -> Result<PathBuf> {
        let here = std::env::current_dir().context("cannot tell the current folder")?;
        let mut folders = here.ancestors().map(|folder| folder.join("experiments"));
        let found = folders.find(|folder| folder.is_dir()).context(
            "there is no experiments/ folder here or above; give the path of an experiment file, \
             or write one with probe init",
        )?;
        Ok(found.strip_prefix(&here).map_or_else(|_| found.clone(), Path::to_owned))
    }

    /// The experiments in `folder` and in the folders directly inside it, by name.
    pub fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
        let entries = walkdir::WalkDir::new(folder).min_depth(1).max_depth(2).follow_links(true);
        let visible =
            |entry: &walkdir::DirEntry| !entry.file_name().as_encoded_bytes().starts_with(b".");
        let mut files = Vec::new();
        for entry in entries.into_iter().filter_entry(visible) {
            let entry = match entry {
                Ok(entry) => entry,
                // A dangling link to an input is for the experiment that stages it to report.
                Err(error) if error.depth() > 0 && !error.path().is_some_and(is_toml) => continue,
                Err(error) => bail!("cannot list {}: {error}", folder.display()),
            };
            let path = entry.path();
            if is_toml(path) && path.is_file() && is_experiment(path, entry.depth() > 1) {
                files.push(entry.into_path());
            }
        }
        ensure!(
            !files.is_empty(),
            "{} holds no experiment file (*.toml); write one with probe init",
            folder.display()
        );
        files.sort_by(|a, b| name_of(a).cmp(name_of(b)));
        if let Some([a, b]) = files.array_windows().find(|[a, b]| name_of(a) == name_of(b)) {
            bail!("{} and {} would share one baseline; rename one", a.display(), b.display());
        }
        Ok(files)
    }

    /// The experiment in this file, without a platform.
    pub fn load(path: &Path) -> Result<Self> {
        Self::load_on(path, None)
    }

    pub fn load_on(path: &Path, platform: Option<&str>) -> Result<Self> {
        Self::parse_on(path, &read_text(path, LARGEST_FILE)?, platform)
    }

    /// The experiment that a file at `path` would be if it held `text`. The folder has to exist.
    pub fn parse(path: &Path, text: &str) -> Result<Self> {
        Self::parse_on(path, text, None)
    }

    fn parse_on(path: &Path, text: &str, platform: Option<&str>) -> Result<Self> {
        let document = Document::new(path, text)?;
        let table = document.merged()?;
        let plain = Self::new(path, document.read(table.clone())?, None)?;
        let names: Vec<_> = plain.definition.platforms.keys().cloned().collect();
        // A fault shows on every machine, and not only in the night on the one that it is for.
        let mut all = Vec::new();
        for name in &names {
            let (definition, table) = platform::define(&document, table.clone(), name)?;
            all.push(Self::new(path, definition, Some(name))?.checked(&document, &table)?);
        }
        ensure_direct_sharing(&plain, &all)?;
        plain.ensure_platform(platform.unwrap_or(DEFAULT_PLATFORM))?;
        if let Some(chosen) = all.into_iter().find(|own| own.platform.as_deref() == platform) {
            return Ok(chosen);
        }
        let checked = plain.checked(&document, &table);
        match names.is_empty() {
            true => checked,
            false => checked.with_context(|| {
                format!("give --platform ({}), since it cannot run without one", names.join(", "))
            }),
        }
    }

    fn checked(mut self, document: &Document, table: &DeTable) -> Result<Self> {
        validate(&self, &|key| document.place_of(table, key))?;
        self.set_single_builds_aside();
        Ok(self)
    }

    fn new(path: &Path, mut definition: Definition, platform: Option<&str>) -> Result<Self> {
        ensure!(
            !definition.common,
            "{} says common = true, so it only holds shared settings; name an experiment that \
             extends it",
            path.display()
        );
        definition.ensemble.members = match &definition.ensemble.given {
            Members::Count(count) => *count,
            Members::Numbers(numbers) => numbers.len(),
        };
        let folder = fs::canonicalize(folder_of(path))
            .with_context(|| format!("cannot find the folder of {}", path.display()))?;
        ensure!(folder.to_str().is_some(), "{} is not a UTF-8 path; rename it", folder.display());
        let home = folder.ancestors().take(2).find(|folder| folder.ends_with("experiments"));
        let root = home.and_then(Path::parent).unwrap_or(&folder).to_owned();
        let name = name_of(path).to_owned();
        ensure!(!name.is_empty() && !name.starts_with('.'), "give {} a name", path.display());
        ensure!(
            !name.ends_with(SINGLE_SUFFIX),
            "{} would share a baseline with another experiment's single-precision builds; rename it",
            path.display()
        );
        let suffix = platform::suffix(platform);
        let (name, mut named) = (name + &suffix, path.to_owned());
        named.as_mut_os_string().push(suffix);
        ensure!(
            platform.is_none() || !folder.join(format!("{name}.toml")).exists(),
            "{name}.toml would share a baseline with a platform of {}; rename it",
            path.display()
        );
        let (file, platform) = (path.to_owned(), platform.map(str::to_owned));
        Ok(Self { name, path: named, folder, root, definition, platform, file })
    }
}

impl Definition {
    /// What a file and those that it extends say, unchecked and without a platform.
    pub fn of(path: &Path) -> Result<Self> {
        let document = Document::new(path, &read_text(path, LARGEST_FILE)?)?;
        document.read(document.merged()?)
    }
}

/// A platform that uses another's baseline has none to share.
fn ensure_direct_sharing(plain: &Experiment, platforms: &[Experiment]) -> Result<()> {
    let all = || platforms.iter().chain([plain]);
    for lender in all().filter(|lender| lender.shared_baseline().is_some()) {
        let name = lender.platform.as_deref().unwrap_or(DEFAULT_PLATFORM);
        ensure!(
            all().all(|other| other.shared_baseline() != Some(name)),
            "{}: baseline.from names {name}, which has no baseline of its own; name a platform that has",
            plain.path.display()
        );
    }
    Ok(())
}

fn is_toml(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
}

/// Among a case's inputs there may be TOML files of the model's own. One that cannot be read, or
/// that looks like an experiment with a misspelt key, counts as one, so that its fault is reported.
fn is_experiment(path: &Path, is_among_inputs: bool) -> bool {
    let Some(file) =
        read_text(path, LARGEST_FILE).ok().and_then(|text| text.parse::<toml::Table>().ok())
    else {
        return true;
    };
    if file.get("common").and_then(toml::Value::as_bool) == Some(true) {
        return false;
    }
    let is_command = |key: &String| strsim::osa_distance(&key.to_lowercase(), "command") <= 1;
    let known = ["model", "command", "tags", "ensemble", "builds", "modes", "platforms"];
    let model = file.get("model").and_then(toml::Value::as_table);
    let mut inner = file.values().filter_map(toml::Value::as_table);
    !is_among_inputs
        || file.contains_key("extends")
        || inner.any(|table| table.keys().any(is_command))
        || file.keys().filter(|key| known.contains(&&*key.to_lowercase())).count() > 1
        || model.is_some_and(|model| {
            ["cmd", "inputs", "vars"].iter().any(|key| model.contains_key(*key))
        })
}
