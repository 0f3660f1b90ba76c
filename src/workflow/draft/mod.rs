//! A first experiment file, from what a run's folder holds.

mod ensemble;
mod fields;
mod setup;
mod unreadable;

use std::collections::{BTreeSet, HashSet};
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use regex::Regex;

use crate::experiment::quote;
use crate::formats::arrays::zarr;
use crate::formats::run::{
    Output, Patterns, RawFiles, Reading, RunFiles, Stream, is_auxiliary, parts_of,
};
use crate::formats::text::free;
use crate::formats::{Axis, Encoding, UNNAMED, files, unformatted};
use crate::report::reading::{grids, times};
use crate::report::text::{counted, plain, some_of};
use crate::stats::{self, Role, Series, Table, Timing};
use setup::Setup;

const ANY_NUMBER: &str = "[0-9]*";
/// More `[output]` tables would bury the lines that the user has to edit.
const MOST_TABLES: usize = 12;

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
    if let Some(store) = run.file_name().filter(|_| zarr::is_node(run)) {
        let (mut narrowed, folder) = (reading.clone(), files::folder_of(run));
        narrowed.inferred.files = vec![globset::escape(&store.to_string_lossy())];
        return experiment(folder, &narrowed, home);
    }
    let folder = if run.is_dir() { run } else { files::folder_of(run) };
    let (opened, setup, table) = match survey(run, folder, reading, Vec::new()) {
        Err(error) if run.is_dir() => {
            // If what is left is no run either, the first error says more.
            survey(run, folder, reading, unreadable::files(run, reading)).map_err(|_| error)?
        }
        surveyed => surveyed?,
    };
    let written = || opened.streams.iter().flat_map(|stream| &stream.files).map(|file| &file.name);
    let outputs: HashSet<_> = written().flat_map(|name| parts_of(folder, name)).collect();
    let mut all = files_in(folder);
    all.retain(|name| !outputs.contains(name));
    all.extend(written().cloned());

    let inputs = setup.inputs(&outputs);
    let noise = ensemble::table(&setup, &inputs, &RawFiles::new(&reading.raw)?, &table);
    let mut text = model(&setup, &inputs, home)? + &noise;
    let mut names = HashSet::new();
    let needs_tables = opened.streams.len() <= MOST_TABLES || reading.inferred != Output::default();
    if !needs_tables {
        writeln!(
            text,
            "\n# probe judges all {} streams of output without a table for each.",
            opened.streams.len()
        )?;
    }
    for series in table.streams().into_iter().filter(|_| needs_tables) {
        let Ok(found) =
            opened.streams.binary_search_by(|stream| stream.name.cmp(&series[0].stream))
        else {
            continue;
        };
        let stream = &opened.streams[found];
        let patterns = patterns(stream, &all);
        let name = table_name(stream, &patterns, &mut names);
        text += &output_table(&name, &patterns, stream, &table, series, &reading.inferred)?;
    }
    if !reading.raw.is_empty() {
        write!(text, "\n[raw]\n{}", toml::to_string(&reading.raw)?)?;
    }
    text += "\n# All else that a run writes is judged too. To leave a file out, give the reason:\n[ignore]\n";
    for (pattern, reason) in &reading.ignored {
        writeln!(text, "{} = {}", toml::Value::from(&**pattern), toml::Value::from(&**reason))?;
    }
    text += "# \"restart*.bin\" = \"a checkpoint, which the output covers\"\n";
    text += "\n# A build to test, as its changes to [model]: probe check --build candidate\n\
             # [builds.candidate]\n# vars = { exe = \"${CANDIDATE_BUILD}/model\" }\n";
    text += "\n# Another machine or compiler, with a baseline of its own: probe suite --platform cluster\n\
             # [platforms.cluster]\n# executor = \"slurm\"\n";
    Ok((text, table))
}

fn files_in(folder: &Path) -> BTreeSet<String> {
    let entries = walkdir::WalkDir::new(folder).max_depth(4).into_iter().flatten();
    let files = entries.filter(|entry| entry.path().is_file());
    files
        .filter_map(|file| Some(file.path().strip_prefix(folder).ok()?.to_string_lossy().into()))
        .collect()
}

fn table_name(stream: &Stream, patterns: &[String], taken: &mut HashSet<String>) -> String {
    let named = match patterns {
        [only] => only.replace(ANY_NUMBER, ""),
        _ => stream.name.clone(),
    };
    let stem = word(named.replace("[0-9]", "").trim_end_matches(".nc"), "output");
    let mut names = (1..).map(|n| if n == 1 { stem.clone() } else { format!("{stem}_{n}") });
    names.find(|name| taken.insert(name.clone())).unwrap_or_default()
}

fn output_table(
    name: &str,
    patterns: &[String],
    stream: &Stream,
    table: &Table,
    series: &[Series],
    inferred: &Output,
) -> Result<String> {
    let mut text = String::new();
    let mut fields: Vec<_> = series.iter().filter(|one| one.role == Role::Field).collect();
    fields.sort_by_key(|field| field.timing == Timing::Static);
    let variables: Vec<_> = fields.iter().map(|field| field.variable.as_str()).collect();
    writeln!(
        text,
        "\n# {}: {}",
        counted(stream.files.len(), "file"),
        plain(&some_of(&variables, 6))
    )?;
    writeln!(text, "[output.{name}]\nfiles = {}", list(patterns))?;
    let given = Output { files: Vec::new(), ..inferred.clone() };
    for (key, value) in toml::Table::try_from(&given)? {
        writeln!(text, "{key} = {value}")?;
    }
    if let (None, [time]) = (&given.time, &times(table, series)[..]) {
        writeln!(text, "# time = {}  # inferred", toml::Value::from(*time))?;
    }
    if stream.files.iter().all(|file| free::is_free_text(&file.dataset)) {
        text += "# If the model prints this, end the command with > and the file's name.\n";
    } else if given.horizontal.is_empty() {
        text += &horizontal_hint(series);
    }
    Ok(text)
}

/// The number in the name of an unnamed dimension changes when another dataset is added.
fn horizontal_hint(series: &[Series]) -> String {
    let grids = grids(series, Axis::Horizontal);
    if grids.iter().any(|grid| grid.contains(UNNAMED)) {
        return "# horizontal = [\"-2:-1\"]  # an example: unnamed dimensions go by position\n"
            .into();
    }
    format!("# horizontal = {}  # inferred\n", list(&grids))
}

/// Tells the output from what the run was given, which the `unreadable` files are taken to be.
fn survey<'a>(
    run: &Path,
    folder: &'a Path,
    reading: &Reading,
    unreadable: Vec<String>,
) -> Result<(RunFiles, Setup<'a>, Table)> {
    let mut reading = Reading { not_written: unreadable.clone(), ..reading.clone() };
    let mut opened = main_output(run, &reading)?;
    // Files that the user named are output, whatever their dates.
    let may_choose = run.is_dir() && reading.inferred.files.is_empty();
    if may_choose && let Some(other) = behind_inputs(folder, &opened, &reading) {
        (opened, reading) = other;
    }
    let setup = Setup::of(folder, &opened.streams, unreadable);
    ensure!(!setup.wrote_unreadable(), "the run wrote a file that probe cannot read");
    let is_given = |stream: &&Stream| {
        stream.files.iter().all(|file| setup.was_given(&parts_of(folder, &file.name)[0]))
    };
    let given = opened.streams.iter().filter(is_given).flat_map(|stream| &stream.files);
    let given: Vec<_> = given.flat_map(|file| parts_of(folder, &file.name)).collect();
    if !given.is_empty() && may_choose {
        reading.not_written.extend(given);
        opened = main_output(run, &reading)?;
    }
    let table = stats::reduce_run(&opened).with_context(|| format!("in {}", run.display()))?;
    Ok((opened, setup, table))
}

/// The run's text as its output, if all that stands `in_front` was there before. A kernel may read
/// its fields from files, and only print what it finds.
fn behind_inputs(
    folder: &Path,
    in_front: &RunFiles,
    reading: &Reading,
) -> Option<(RunFiles, Reading)> {
    let (full, mut reading) = (folder.canonicalize().ok()?, reading.clone());
    let files = in_front.streams.iter().flat_map(|stream| &stream.files);
    let names: Vec<_> = files.flat_map(|file| parts_of(folder, &file.name)).collect();
    names.iter().all(|name| is_auxiliary(name, &folder.join(name), &full)).then_some(())?;
    reading.not_written.extend(names.clone());
    let behind = main_output(folder, &reading).ok()?;
    let setup = Setup::of(folder, &behind.streams, Vec::new());
    names.iter().all(|name| setup.is_older_than_run(name)).then_some((behind, reading))
}

/// The streams that a draft names. The rest is judged without a name, or drafted as input.
fn main_output(run: &Path, reading: &Reading) -> Result<RunFiles> {
    let mut opened = RunFiles::open(run, reading)?;
    let auxiliary = opened.inventory.streams(|file| file.auxiliary);
    opened.streams.retain(|stream| !auxiliary.contains(&*stream.name));
    let is_gridded = |stream: &Stream| {
        let mut variables = stream.files.iter().flat_map(|file| &file.dataset.variables);
        !variables
            .any(|own| matches!(own.encoding, Encoding::Text(_)) || unformatted::is_record(own))
    };
    if reading.inferred.files.is_empty() && opened.streams.iter().any(is_gridded) {
        opened.streams.retain(is_gridded);
    }
    opened.unscanned.clear();
    Ok(opened)
}

fn model(setup: &Setup, inputs: &[&str], home: &Path) -> Result<String> {
    let home = std::path::absolute(home)?;
    let mut staged = String::new();
    for name in inputs {
        let source = relative(&setup.source(name)?, &home);
        let from = toml::Value::from(&*source.to_string_lossy());
        match source.ends_with(name) {
            true => writeln!(staged, "    {from},")?,
            false => {
                writeln!(staged, "    {{ from = {from}, to = {} }},", toml::Value::from(*name))?
            }
        }
    }
    if !setup.unreadable.is_empty() {
        let names = plain(&some_of(&setup.unreadable, 6));
        writeln!(staged, "    # probe cannot read these, and takes them for inputs: {names}")?;
    }
    let exe = match setup.programs.first() {
        Some(name) => Path::new("{dir}").join(relative(&setup.source(name)?, &home)),
        None => "${REFERENCE_BUILD}/model".into(),
    };
    Ok(format!(
        "# A probe experiment, from the run in {}. Paths are relative to this file.\n\
         tags = [\"nightly\"]\n\n\
         [model]\n\
         command = \"{{exe}}\"  # EDIT: runs the model in a fresh folder, such as \"mpirun -n 4 {{exe}} model.nml\"\n\
         vars = {{ exe = {} }}  # EDIT: the build that you trust\n\
         inputs = [  # EDIT: all that it needs in that folder\n{staged}]\n\
         timeout = \"1h\"\n\
         failed = '^ *STOP +([^0 N]|N[^O]|NO[^R])'  # any STOP \"text\" but NORMAL END, since it exits with 0\n",
        plain(&quote(&relative(&setup.folder.canonicalize()?, &home).to_string_lossy())),
        toml::Value::from(&*exe.to_string_lossy()),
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
fn patterns(stream: &Stream, all: &BTreeSet<String>) -> Vec<String> {
    let own: HashSet<_> = stream.files.iter().map(|file| &file.name).collect();
    let pieces: Vec<_> = stream.name.split('*').map(globset::escape).collect();
    let is_exact = |pattern: &String| {
        let start = pattern.split(['*', '[', '\\']).next().unwrap_or_default();
        let mut near = all.range(start.to_owned()..).take_while(|name| name.starts_with(start));
        Patterns::paths(&[pattern]).is_ok_and(|matcher| {
            own.iter().all(|name| matcher.matches(name))
                && near.all(|name| own.contains(name) || !matcher.matches(name))
        })
    };
    let stars = ["*", "*[0-9]", ANY_NUMBER, "[0-9]*[0-9]"].map(|star| pieces.join(star));
    if let Some(mut pattern) = stars.into_iter().find(is_exact) {
        // A date or a count in a name is another one after a restart, or with other ranks.
        static COUNTER: LazyLock<Regex> =
            LazyLock::new(|| Regex::new("[0-9]{4,}([-_:][0-9]{2,})*").expect("it is valid"));
        let literal = pattern.clone();
        for number in Vec::from_iter(COUNTER.find_iter(&literal)).into_iter().rev() {
            let mut wider = pattern.clone();
            wider.replace_range(number.range(), ANY_NUMBER);
            pattern = Some(wider).filter(is_exact).unwrap_or(pattern);
        }
        return vec![pattern];
    }
    stream.files.iter().map(|file| globset::escape(&file.name)).collect()
}
