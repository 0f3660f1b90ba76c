//! Finding and parsing experiment files.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::definition::Members;
use super::single::SINGLE_SUFFIX;
use super::suggestion::suggestion;
use super::validate::{line_at, validate};
use super::{Definition, Experiment, Precision};
use crate::formats::files::{folder_of, read_text};

const LARGEST_FILE: u64 = 1 << 20;

impl Experiment {
    /// The experiment of this name or path, as seen from the current folder. With neither, the
    /// only one, or the one that says `default = true`. With `@single` at its end, it is that
    /// experiment at single precision.
    pub fn find(name: Option<&str>) -> Result<Self> {
        if let Some(plain) = name.and_then(|name| name.strip_suffix(SINGLE_SUFFIX)) {
            let found = Self::find(Some(plain).filter(|plain| !plain.is_empty()))?;
            return Ok(found.at(Precision::Single).into_owned());
        }
        if let Some(path) = name.map(Path::new).filter(|path| is_toml(path) || path.is_file()) {
            // An executable may well have its experiment's name.
            if is_toml(path) || path.components().count() > 1 {
                return Self::load(path);
            }
        }
        let folder = Self::nearest_folder()?;
        let files = Self::files_in(&folder)?;
        let names = || files.iter().map(|file| name_of(file));
        if let Some(name) = name {
            let Some(file) = files.iter().find(|file| name_of(file) == name) else {
                bail!(
                    "{} has no experiment '{name}'; {}",
                    folder.display(),
                    suggestion(name, names())
                )
            };
            return Self::load(file);
        }
        let mut all = Self::all_in(&folder)?;
        if all.len() > 1 {
            all.retain(|experiment| experiment.definition.default);
        }
        ensure!(
            all.len() == 1,
            "name an experiment ({}), or put default = true at the top of exactly one",
            names().collect::<Vec<_>>().join(", ")
        );
        Ok(all.remove(0))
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
    pub fn all_in(folder: &Path) -> Result<Vec<Self>> {
        Self::files_in(folder)?.iter().map(|file| Self::load(file)).collect()
    }

    /// The files that [`Self::all_in`] loads, for callers that carry on past a bad one.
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
            if is_toml(path) && path.is_file() && (entry.depth() == 1 || is_experiment(path)) {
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

    pub fn load(path: &Path) -> Result<Self> {
        Self::parse(path, &read_text(path, LARGEST_FILE)?)
    }

    /// The experiment that a file at `path` would be if it held `text`. The folder has to exist.
    pub fn parse(path: &Path, text: &str) -> Result<Self> {
        let mut definition: Definition =
            toml::from_str(text).map_err(|error| explain(path, text, &error))?;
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
        let mut experiment = Self { name, path: path.to_owned(), folder, root, definition };
        validate(&experiment, text)?;
        experiment.set_single_builds_aside();
        Ok(experiment)
    }
}

fn is_toml(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
}

fn name_of(path: &Path) -> &str {
    path.file_stem().and_then(|stem| stem.to_str()).unwrap_or_default()
}

/// Among a case's inputs there may be TOML files of the model's own. One that cannot be read, or
/// that looks like an experiment with a misspelt key, counts as one, so that its fault is reported.
fn is_experiment(path: &Path) -> bool {
    let Some(file) =
        read_text(path, LARGEST_FILE).ok().and_then(|text| text.parse::<toml::Table>().ok())
    else {
        return true;
    };
    let is_command = |key: &String| strsim::osa_distance(&key.to_lowercase(), "command") <= 1;
    let known = ["model", "command", "tags", "ensemble", "builds", "modes"];
    let model = file.get("model").and_then(toml::Value::as_table);
    let mut inner = file.values().filter_map(toml::Value::as_table);
    inner.any(|table| table.keys().any(is_command))
        || file.keys().filter(|key| known.contains(&&*key.to_lowercase())).count() > 1
        || model.is_some_and(|model| {
            ["cmd", "inputs", "vars"].iter().any(|key| model.contains_key(*key))
        })
}

fn explain(path: &Path, text: &str, error: &toml::de::Error) -> anyhow::Error {
    let mut message = error.message().trim().to_owned();
    let quoted: Vec<_> = error.message().split('`').skip(1).step_by(2).collect();
    for (prefix, noun) in [("unknown field", "key"), ("unknown variant", "value")] {
        if let (true, [word, known @ ..]) = (message.starts_with(prefix), &quoted[..]) {
            message = format!("unknown {noun} '{word}'; {}", suggestion(word, known.to_vec()));
        }
    }
    let Some(span) = error.span() else { return anyhow!("{}: {message}", path.display()) };
    let number = line_at(text, span.start);
    let line = text.lines().nth(number - 1).unwrap_or_default();
    let hint = if line.contains(['“', '”', '‘', '’']) {
        "; replace the curly quotes with straight ones"
    } else if line.contains('\u{a0}') {
        "; replace the no-break spaces with plain ones"
    } else if line.trim_end_matches('\r').contains('\r') {
        "; save the file with LF or CRLF line ends"
    } else if line.contains('\0') {
        "; save the file as UTF-8"
    } else if line.to_lowercase().contains(".true.") || line.to_lowercase().contains(".false.") {
        "; TOML writes true and false without dots"
    } else {
        ""
    };
    let shown: String = line.trim().chars().filter(|c| !c.is_control()).take(90).collect();
    anyhow!("{}, line {number}: {message}{hint}\n    {shown}", path.display())
}
