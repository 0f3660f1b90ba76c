//! A first experiment file, from what a run's folder holds.

use std::collections::HashSet;
use std::fmt::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::experiment::quote;
use crate::formats::namelist::Namelist;
use crate::formats::run::{Output, Patterns, Reading, Run, Stream};
use crate::formats::{self, Axis, files};
use crate::report::reading::{grids, times};
use crate::report::text::{counted, plain, some_of};
use crate::stats::{self, Table};

/// A name for the experiment that needs no quoting.
pub fn name_for(run: &Path) -> String {
    let full = run.canonicalize().unwrap_or(run.to_owned());
    let name = if full.is_dir() { full.file_name() } else { full.file_stem() };
    word(&name.unwrap_or_default().to_string_lossy(), "experiment")
}

fn word(text: &str, fallback: &str) -> String {
    let parts: Vec<_> = text
        .split(|c: char| !(c.is_ascii_alphanumeric() || c == '-'))
        .filter(|part| !part.is_empty())
        .collect();
    if parts.is_empty() { fallback.to_owned() } else { parts.join("_") }
}

fn list<S: AsRef<str>>(items: &[S]) -> String {
    toml::Value::Array(items.iter().map(|item| item.as_ref().into()).collect()).to_string()
}

/// The text of a file that is to lie in `home`, and the run's table.
pub fn experiment(run: &Path, reading: &Reading, home: &Path) -> Result<(String, Table)> {
    let opened = Run::open(run, reading)?;
    let table = stats::reduce_run(&opened).with_context(|| format!("in {}", run.display()))?;
    let folder = if run.is_dir() { run } else { files::folder_of(run) };
    let outputs: HashSet<_> = opened
        .streams
        .iter()
        .flat_map(|stream| &stream.files)
        .map(|file| file.name.as_str())
        .collect();
    let listed = walkdir::WalkDir::new(folder)
        .max_depth(4)
        .sort_by_file_name()
        .into_iter()
        .flatten()
        .filter(|entry| entry.path().is_file());
    let all: Vec<_> = listed
        .filter_map(|entry| {
            Some(entry.path().strip_prefix(folder).ok()?.to_string_lossy().into_owned())
        })
        .collect();
    let others: Vec<_> = all
        .iter()
        .map(String::as_str)
        .filter(|name| !outputs.contains(name) && !name.starts_with('.'))
        .collect();

    let mut text = model_and_ensemble(folder, &others, home)?;
    let mut names = HashSet::new();
    for series in table.streams() {
        let Some(stream) = opened.streams.iter().find(|stream| stream.name == series[0].stream)
        else {
            continue;
        };
        let stem = word(stream.name.trim_end_matches(".nc"), "output");
        let name = (1..)
            .map(|n| if n == 1 { stem.clone() } else { format!("{stem}_{n}") })
            .find(|name| names.insert(name.clone()));
        let variables: Vec<_> = series.iter().map(|series| series.variable.as_str()).collect();
        writeln!(
            text,
            "\n# {}: {}",
            counted(stream.files.len(), "file"),
            plain(&some_of(&variables, 6))
        )?;
        writeln!(
            text,
            "[output.{}]\nfiles = {}",
            name.unwrap_or_default(),
            list(&patterns(stream, &all)?)
        )?;
        let given = Output { files: Vec::new(), ..reading.inferred.clone() };
        for (key, value) in toml::Table::try_from(&given)? {
            writeln!(text, "{key} = {value}")?;
        }
        if let (None, [time]) = (&given.time, &times(&table, series)[..]) {
            writeln!(text, "# time = {}  # inferred", toml::Value::from(*time))?;
        }
        if given.horizontal.is_empty() {
            writeln!(
                text,
                "# horizontal = {}  # inferred",
                list(&grids(series, Axis::Horizontal))
            )?;
        }
    }
    text += "\n# A build to test, as its changes to [model]: probe check --build candidate\n\
             # [builds.candidate]\n# vars = { exe = \"${CANDIDATE_BUILD}/model\" }\n";
    Ok((text, table))
}

/// `others` are the files of `folder` that are not output.
fn model_and_ensemble(folder: &Path, others: &[&str], home: &Path) -> Result<String> {
    let near: Vec<_> = others.iter().copied().filter(|name| !name.contains('/')).collect();
    let is_program = |name: &&str| {
        folder.join(name).metadata().is_ok_and(|file| file.permissions().mode() & 0o111 != 0)
    };
    let is_namelist = |name: &&str| {
        let lower = name.to_lowercase();
        ["nml", "namelist", "input_"].iter().any(|mark| lower.contains(mark))
            && Namelist::read(&folder.join(name)).is_ok()
    };
    let fields = |name: &&str| {
        let dataset = formats::open(&folder.join(name)).ok()?;
        let gridded = dataset.variables.into_iter().filter(|v| {
            v.scalar.is_float() && v.dimensions.len() > 1 && v.encoding == formats::Encoding::Binary
        });
        Some((name.to_string(), gridded.map(|variable| variable.name).take(4).collect::<Vec<_>>()))
            .filter(|(_, names)| !names.is_empty())
    };
    // A restart file in the folder is more likely the run's product than its input.
    let is_restart =
        |name: &&str| ["restart", "rst"].iter().any(|mark| name.to_lowercase().contains(mark));
    let states: Vec<_> = near.iter().filter(|name| !is_restart(name)).filter_map(fields).collect();
    let from_home = relative(&folder.canonicalize()?, &std::path::absolute(home)?);
    let place = |name: &str| from_home.join(name).to_string_lossy().into_owned();
    let inputs: Vec<_> = near
        .iter()
        .copied()
        .filter(is_namelist)
        .chain(states.iter().map(|(name, _)| name.as_str()))
        .map(place)
        .collect();
    let exe = near
        .iter()
        .copied()
        .find(is_program)
        .map_or("${REFERENCE_BUILD}/model".to_owned(), |name| format!("{{dir}}/{}", place(name)));
    let perturbation = match states
        .iter()
        .find(|(name, _)| name.to_lowercase().contains("ini"))
        .or(states.first())
    {
        Some((name, variables)) => format!(
            "fields = {{ {} = {} }}  # EDIT: what gets the noise",
            toml::Value::from(name.as_str()),
            list(variables)
        ),
        None => "fields = { \"init.nc\" = [\"T\"] }  # EDIT: what gets the noise".to_owned(),
    };
    Ok(format!(
        "# A probe experiment, from the run in {}. Paths are relative to this file.\n\
         tags = [\"nightly\"]\n\n\
         [model]\n\
         command = \"{{exe}}\"  # EDIT: runs the model in a fresh folder, such as \"mpirun -n 4 {{exe}} model.nml\"\n\
         vars = {{ exe = {} }}  # EDIT: the build that you trust\n\
         inputs = {}  # EDIT: what it needs in that folder\n\
         timeout = \"1h\"\n\n\
         [ensemble]\n\
         members = 10\n\
         {perturbation}\n\
         # For a model that perturbs itself, instead:\n\
         # amplitude = 1e-14\n\
         # namelist = {{ \"model.nml\" = {{ pinit_seed = \"{{seed}}\", pinit_amplitude = \"{{amplitude}}\" }} }}\n",
        plain(&quote(&from_home.to_string_lossy())),
        toml::Value::from(exe),
        list(&inputs)
    ))
}

/// `path` as seen from `home`, unless they share nothing but the root. Both are absolute.
fn relative(path: &Path, home: &Path) -> PathBuf {
    match path.iter().zip(home).take_while(|(a, b)| a == b).count() {
        shared if shared > 1 && !home.iter().any(|part| part == "..") => home
            .iter()
            .skip(shared)
            .map(|_| "..".as_ref())
            .chain(path.iter().skip(shared))
            .collect(),
        _ => path.to_owned(),
    }
}

/// Patterns that match the stream's files among `all`, and no other.
fn patterns(stream: &Stream, all: &[String]) -> Result<Vec<String>> {
    let own: HashSet<_> = stream.files.iter().map(|file| &file.name).collect();
    let pieces: Vec<_> = stream.name.split('*').map(globset::escape).collect();
    for star in ["*", "*[0-9]", "[0-9]*", "[0-9]*[0-9]"] {
        let pattern = [pieces.join(star)];
        let matcher = Patterns::paths(&pattern)?;
        if all.iter().all(|name| matcher.matches(name) == own.contains(name)) {
            return Ok(pattern.into());
        }
    }
    Ok(stream.files.iter().map(|file| globset::escape(&file.name)).collect())
}
