//! `stats`: a run's files as probtest's table.
//!
//! `fields` and `columns` give each file's variables as `Piece`s, and `steps` puts those of one
//! file id into the order of time.

mod columns;
mod fields;
mod piece;
mod steps;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::{Map, Value};
use walkdir::WalkDir;

use super::members::{self, fill};
use super::tables::csv::{self, TableKind};
use super::tables::{Profile, Profiles};
use super::{CommandSettings, Log, init};
use crate::formats::files;
use crate::formats::parallel;
use crate::formats::run::Patterns;
pub use fields::Fields;
pub use steps::{Times, places};

/// How many folders `**` goes down.
const DEEPEST: usize = 16;

pub fn run(settings: &CommandSettings, log: &mut dyn Log) -> Result<bool> {
    let (specifications, ids) = (Specifications::of(settings)?, settings.file_ids()?);
    ensure!(!ids.is_empty(), "--file-id is needed; give it here or to init");
    let (folder, mut template) =
        (settings.path("model-output-dir")?, settings.text("stats-file-name")?);
    let mut runs = Vec::new();
    if settings.switch("ensemble")? {
        template = members::distinct("stats-file-name", template)?;
        let perturbed = settings.text("perturbed-model-output-dir")?;
        let perturbed = members::distinct("perturbed-model-output-dir", perturbed)?;
        let members = members::of(settings)?.into_iter().filter(|member| member.id > 0);
        runs.extend(
            members.map(|member| (PathBuf::from(fill(&perturbed, &member.name)), member.name)),
        );
        runs.push((folder, "ref".to_owned()));
    } else {
        let name = folder.file_name().unwrap_or(".".as_ref()).to_string_lossy().into_owned();
        runs.push((folder, name));
    }
    let reduced = parallel::each(&runs, |(folder, name)| {
        let path = PathBuf::from(fill(&template, name));
        reduce(&specifications, &ids, folder, &path).map(|absent| (path, absent))
    })?;
    for ((folder, _), (path, absent)) in runs.iter().zip(reduced) {
        for pattern in absent {
            log.warn(&format!(
                "no file in {} matches {pattern}; a check fails if its reference had any",
                folder.display()
            ));
        }
        log.info(&format!("writing stats file to {}", path.display()));
    }
    Ok(true)
}

/// Writes a run's table to `path`, and gives the patterns that match nothing.
fn reduce(
    specifications: &Specifications,
    ids: &[(String, String)],
    folder: &Path,
    path: &Path,
) -> Result<Vec<String>> {
    refuse_output(path, "stats-file-name", folder, ids)?;
    let (summary, absent) = specifications.summarise(folder, ids)?;
    ensure!(
        !summary.profiles.is_empty(),
        "no file in {} matches {}; correct --file-id",
        folder.display(),
        absent.join(", ")
    );
    files::write(path, csv::render(&summary, TableKind::Stats))?;
    Ok(absent)
}

/// Refuses a run without a folder, and a table at `path` that would replace the run's output.
pub fn refuse_output(
    path: &Path,
    flag: &str,
    folder: &Path,
    ids: &[(String, String)],
) -> Result<()> {
    ensure!(
        folder.is_dir(),
        "there is no folder {}; see whether that run was made",
        folder.display()
    );
    if path.metadata().is_ok_and(|old| old.len() > 0) && !csv::recognise(path) {
        for (_, pattern) in ids {
            let (start, rest) = split_pattern(folder, pattern);
            let is_output = matching(&start, &rest)?.iter().any(|file| files::replaces(path, file));
            ensure!(!is_output, "{} is model output; choose another --{flag}", path.display());
        }
    }
    Ok(())
}

/// How to read each type of file.
pub struct Specifications(Map<String, Value>);

pub enum Specification {
    Fields(Fields),
    Columns(Box<columns::Columns>),
}

impl Specifications {
    pub fn of(settings: &CommandSettings) -> Result<Self> {
        let given = match settings.optional("file-specification") {
            Some(Value::String(text)) => {
                serde_json::from_str(text).context("--file-specification is not JSON")?
            }
            Some(value) => value.clone(),
            None => Value::Object(init::icon_defaults())["default"]["file_specification"].clone(),
        };
        let types = given.get(0).unwrap_or(&given).as_object().cloned();
        types
            .map(Self)
            .context("file_specification is a list of one object, with a key for each type of file")
    }

    pub fn get(&self, kind: &str) -> Result<Specification> {
        let given = self.0.get(kind).with_context(|| {
            let known: Vec<_> = self.0.keys().map(String::as_str).collect();
            format!(
                "file_specification has no type '{kind}'; add it, or choose from {}",
                known.join(", ")
            )
        })?;
        match given["format"].as_str().unwrap_or_default().to_lowercase().as_str() {
            "netcdf" => Fields::deserialize(given).map(Specification::Fields),
            "csv" => Box::deserialize(&given["parser_args"]).map(Specification::Columns),
            other => bail!(
                "the format of '{kind}' in file_specification is netcdf or csv, not '{other}'"
            ),
        }
        .with_context(|| format!("cannot use '{kind}' of file_specification"))
    }

    /// The table of a folder or of one file, and the patterns that match nothing.
    pub fn summarise(
        &self,
        run: &Path,
        ids: &[(String, String)],
    ) -> Result<(Profiles, Vec<String>)> {
        let (mut profiles, mut absent) = (Vec::<Profile>::new(), Vec::new());
        let mut types = HashSet::new();
        for (kind, pattern) in ids {
            let id = format!("{kind}:{pattern}");
            if profiles.iter().any(|profile| profile.file_id == id) {
                continue;
            }
            let (start, rest) = match run.is_file() && ids.len() == 1 {
                true => (run.to_owned(), String::new()),
                false => split_pattern(run, pattern),
            };
            let (pieces, is_supplemented) = match self.get(kind)? {
                Specification::Fields(fields) => (fields.read(&start, &rest)?, fields.supplement),
                Specification::Columns(columns) => {
                    (columns.read(&matching(&start, &rest)?)?, false)
                }
            };
            types.extend(
                pieces.iter().filter(|piece| piece.stored.is_some()).map(|piece| piece.labels),
            );
            if pieces.is_empty() {
                absent.push(pattern.clone());
            }
            let found = steps::arrange(&id, &pieces, is_supplemented);
            profiles.extend(
                found.with_context(|| format!("cannot reduce {pattern} in {}", run.display()))?,
            );
        }
        let steps = profiles.iter().map(Profile::steps).max().unwrap_or(0);
        let profiles = profiles.iter().map(|profile| padded(profile, steps)).collect();
        let labels = types.iter().next().copied().filter(|_| types.len() == 1);
        Ok((Profiles { steps, labels, is_fresh: true, profiles }, absent))
    }
}

fn padded(short: &Profile, steps: usize) -> Profile {
    let mut long = Profile::empty(&short.file_id, &short.variable, short.heights.clone(), steps);
    (0..short.steps()).for_each(|step| long.set(step, short.at(step).copied()));
    long
}

/// As far as `pattern` leads from `folder` without a wildcard, and the rest of it.
pub fn split_pattern(folder: &Path, pattern: &str) -> (PathBuf, String) {
    let wild = pattern.find(['*', '?', '[']);
    let cut =
        wild.map_or(pattern.len(), |wild| pattern[..wild].rfind('/').map_or(0, |slash| slash + 1));
    (folder.join(&pattern[..cut]), pattern[cut..].replace('{', "\\{").replace('}', "\\}"))
}

/// The files that the two halves of a pattern name, in natural order.
pub fn matching(start: &Path, rest: &str) -> Result<Vec<PathBuf>> {
    if rest.is_empty() {
        return Ok(Vec::from_iter(start.is_file().then(|| start.to_owned())));
    }
    let (pattern, depth) = (Patterns::paths(&[rest])?, rest.split('/').count());
    let depth = if rest.contains("**") { DEEPEST } else { depth };
    let walk = WalkDir::new(start).follow_links(true).max_depth(depth);
    let is_wanted = |path: &PathBuf| {
        path.is_file()
            && pattern.matches(&path.strip_prefix(start).unwrap_or(path).to_string_lossy())
    };
    let mut found: Vec<_> =
        walk.into_iter().flatten().map(|entry| entry.into_path()).filter(is_wanted).collect();
    found.sort_by(|a, b| natord::compare(&a.to_string_lossy(), &b.to_string_lossy()));
    Ok(found)
}
