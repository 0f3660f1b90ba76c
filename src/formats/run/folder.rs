//! Which files of a folder are the run's output.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use walkdir::WalkDir;

use super::streams::template;
use super::{Patterns, Reading, Run};
use crate::formats::parallel;
use crate::formats::{Dataset, Format, Sniffed, open};

const MAX_DEPTH: usize = 16;
const MAX_FILES: usize = 1_000_000;
const DATA_EXTENSIONS: [&str; 7] = ["nc", "nc4", "cdf", "grb", "grb2", "grib", "grib2"];
const ARCHIVES: [&str; 4] = [".gz", ".zip", ".npz", ".bz2"];
/// Words in the names of restart files and inputs.
const NOT_OUTPUT: [&str; 17] = [
    "restart",
    "restarts",
    "rst",
    "wrfrst",
    "checkpoint",
    "init",
    "initial",
    "input",
    "inputs",
    "wrfinput",
    "wrfbdy",
    "wrflowinp",
    "extpar",
    "lrff",
    "laf",
    "lbff",
    "lbfd",
];
/// The same for FMS and CESM, whose marks count only between dots.
const NOT_OUTPUT_MARKS: [&str; 6] = [".res.", ".r.", ".rs.", ".rh0.", ".rh1.", ".i."];

/// Why a file of output may be left out.
pub const BY_NAME: &str = "named or linked like a restart file or an input";

const FOREIGN: &str = "in a format that probe does not read";

pub struct Found {
    /// By declared stream, or "" if none are declared: each file's relative name and header.
    pub groups: BTreeMap<String, Vec<(String, Dataset)>>,
    pub unread: Vec<String>,
    /// The folder's own name, which file names often repeat.
    pub run_name: String,
}

pub fn find(path: &Path, reading: &Reading) -> Result<Found> {
    let full = path.canonicalize().with_context(|| format!("cannot read {}", path.display()))?;
    let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let mut found = Found { groups: BTreeMap::new(), unread: Vec::new(), run_name: String::new() };
    if !full.is_dir() {
        let declared = declared_streams(reading)?;
        let matching = declared.iter().find(|(_, patterns)| patterns.matches(&name(path)));
        let stream = matching
            .or(declared.first().filter(|_| declared.len() == 1))
            .map(|(stream, _)| stream.to_string());
        found.groups.insert(stream.unwrap_or_default(), vec![(name(path), open(path)?)]);
        return Ok(found);
    }
    found.run_name = name(&full);
    let files = list(path, &full, reading, &mut found.unread)?;
    let mut chosen = BTreeMap::new();
    if reading.streams.is_empty() && reading.inferred.files.is_empty() {
        chosen.insert("", guess(&files, &full, &found.run_name, &mut found.unread)?);
    }
    for (stream, patterns) in declared_streams(reading)? {
        let matching = files.iter().filter(|(name, _)| patterns.matches(name));
        chosen.insert(stream, matching.collect());
    }
    for (stream, files) in chosen.into_iter().filter(|(_, files)| !files.is_empty()) {
        let opened = parallel::each(&files, |(name, path)| Ok((name.clone(), open(path)?)))?;
        found.groups.insert(stream.to_owned(), opened);
    }
    Ok(found)
}

impl Run {
    /// The files of `folder`, from which it was opened, that are neither in it nor logs: each
    /// one's relative name and its path.
    pub fn left_out(&self, folder: &Path) -> Result<Vec<(String, PathBuf)>> {
        let files = self.streams.iter().flat_map(|stream| &stream.files);
        let read: HashSet<_> = files.map(|file| &file.name).collect();
        let mut files = list(folder, &folder.canonicalize()?, &self.reading, &mut Vec::new())?;
        files.retain(|(name, path)| !read.contains(name) && !is_log(name) && path.exists());
        Ok(files)
    }
}

fn declared_streams(reading: &Reading) -> Result<Vec<(&str, Patterns)>> {
    let mut declared: Vec<_> =
        reading.streams.iter().map(|(name, output)| (name.as_str(), output)).collect();
    if declared.is_empty() && !reading.inferred.files.is_empty() {
        declared.push(("", &reading.inferred));
    }
    declared.into_iter().map(|(name, output)| Ok((name, Patterns::paths(&output.files)?))).collect()
}

type Listed = (String, PathBuf);

/// Every file that is neither hidden nor ignored, in natural order.
fn list(
    folder: &Path,
    full: &Path,
    reading: &Reading,
    unread: &mut Vec<String>,
) -> Result<Vec<Listed>> {
    let relative = |path: &Path| path.strip_prefix(folder).unwrap_or(path).to_owned();
    let ignored: HashSet<PathBuf> =
        reading.ignore.iter().map(|name| name.trim_start_matches("./").into()).collect();
    let outputs = reading.streams.values().chain([&reading.inferred]);
    let patterns: Vec<_> = outputs
        .flat_map(|output| &output.files)
        .map(|pattern| pattern.trim_start_matches("./"))
        .collect();
    let depth = |pattern: &&str| {
        if pattern.contains("**") { usize::MAX } else { pattern.split('/').count() }
    };
    let deepest = patterns.iter().map(depth).max().unwrap_or(usize::MAX);
    let wanted = |entry: &walkdir::DirEntry| {
        let name = relative(entry.path());
        if entry.depth() == 0 || !(entry.path_is_symlink() && entry.file_type().is_dir()) {
            return entry.depth() == 0
                || !(entry.file_name().as_encoded_bytes().starts_with(b".")
                    || ignored.contains(&name));
        }
        // Output is often linked to a scratch disk, but so are shared inputs of any size.
        let is_input = patterns.is_empty() && is_not_output(&name.to_string_lossy(), "");
        unread.extend(
            is_input.then(|| format!("{}/ (named like a folder of inputs)", name.display())),
        );
        !(is_input
            || ignored.contains(&name)
            || entry.path().canonicalize().is_ok_and(|target| full.starts_with(target)))
    };
    let mut files = Vec::new();
    for entry in
        WalkDir::new(folder).follow_links(true).max_depth(deepest).into_iter().filter_entry(wanted)
    {
        let path = match entry {
            Ok(entry) if entry.file_type().is_dir() => {
                ensure!(
                    entry.depth() <= MAX_DEPTH,
                    "{} nests deeper than the limit of {MAX_DEPTH} folders",
                    folder.display()
                );
                continue;
            }
            Ok(entry) if entry.file_type().is_file() => entry.into_path(),
            Ok(_) => continue,
            Err(error) if error.loop_ancestor().is_some() => continue,
            Err(error) => match error.path().filter(|path| path.is_symlink() && !path.exists()) {
                Some(dangling) => dangling.to_owned(),
                None => {
                    return Err(error).with_context(|| format!("cannot list {}", folder.display()));
                }
            },
        };
        files.push((relative(&path).to_string_lossy().into_owned(), path));
        ensure!(
            files.len() <= MAX_FILES,
            "{} has more files than the limit of {MAX_FILES}",
            folder.display()
        );
    }
    files.sort_by(|a, b| natord::compare(&a.0, &b.0).then(a.0.cmp(&b.0)));
    Ok(files)
}

/// The output among `files`, when nobody said which that is.
fn guess<'a>(
    files: &'a [Listed],
    full: &Path,
    run_name: &str,
    unread: &mut Vec<String>,
) -> Result<Vec<&'a Listed>> {
    let sniff = |(name, path): &Listed| match Sniffed::new(path) {
        Ok(sniffed) => {
            let is_foreign = matches!(sniffed.format, None | Some(Format::Table))
                && (ARCHIVES.iter().any(|end| name.ends_with(end)) || sniffed.is_binary_data());
            Ok((sniffed.format, is_foreign && !is_log(name)))
        }
        // A link that leads nowhere is judged by its name, like a file of unknown content.
        Err(_) if !path.exists() || is_log(name) => Ok((None, false)),
        Err(error) => Err(error),
    };
    let (formats, foreign): (Vec<_>, Vec<_>) = parallel::each(files, sniff)?.into_iter().unzip();
    let has_extension = |name: &str| {
        name.rsplit_once('.')
            .is_some_and(|(_, end)| DATA_EXTENSIONS.contains(&end.to_lowercase().as_str()))
    };
    let leads_out = |path: &Path| {
        path.is_symlink() && path.canonicalize().is_ok_and(|target| !target.starts_with(full))
    };
    let kind = |((name, path), format): (&Listed, &Option<Format>)| match format {
        Some(Format::Table) => Kind::NoData,
        _ if matches!(format, Some(Format::Netcdf | Format::Grib | Format::Yuprtest))
            || has_extension(name) =>
        {
            if is_not_output(name, run_name) || leads_out(path) {
                Kind::Doubtful(BY_NAME)
            } else {
                Kind::Output
            }
        }
        Some(_) if !is_log(name) => {
            Kind::Doubtful("beside NetCDF or GRIB, other formats have to be named")
        }
        _ => Kind::NoData,
    };
    let kinds: Vec<_> = files.iter().zip(&formats).map(kind).collect();
    let any_sure = kinds.contains(&Kind::Output);
    let is_read =
        |kind: &Kind| if any_sure { *kind == Kind::Output } else { *kind != Kind::NoData };
    // A damaged file of a series must be an error, so it is chosen by its siblings' names.
    let series: HashSet<_> = files
        .iter()
        .zip(&kinds)
        .filter(|(_, kind)| is_read(kind))
        .map(|(file, _)| template(&file.0))
        .collect();
    let mut chosen = Vec::new();
    for (((file, kind), format), is_foreign) in files.iter().zip(kinds).zip(formats).zip(foreign) {
        match kind {
            _ if format != Some(Format::Table) && series.contains(&template(&file.0)) => {
                chosen.push(file)
            }
            Kind::Doubtful(reason) => unread.push(format!("{} ({reason})", file.0)),
            _ if is_foreign => unread.push(format!("{} ({FOREIGN})", file.0)),
            _ if format == Some(Format::Text) => {
                unread.push(format!("{} (named like a log)", file.0))
            }
            _ => {}
        }
    }
    Ok(chosen)
}

#[derive(PartialEq)]
enum Kind {
    Output,
    /// Read only if nothing is surely output, and else left out for this reason.
    Doubtful(&'static str),
    NoData,
}

fn is_log(name: &str) -> bool {
    let name = name.rsplit('/').next().unwrap_or_default().to_lowercase();
    name.ends_with(".log") || ["log.", "slurm-", "rsl."].iter().any(|start| name.starts_with(start))
}

fn is_not_output(name: &str, run_name: &str) -> bool {
    // An experiment called "restart_test" writes restart_test_atm.nc.
    // But in a folder called "init", init.nc is still an input.
    let rest = name
        .strip_prefix(run_name)
        .filter(|rest| rest.starts_with(['_', '-']) || rest.matches('.').count() > 1);
    let name = rest.unwrap_or(name).to_lowercase();
    NOT_OUTPUT_MARKS.iter().any(|mark| name.contains(mark))
        || name.split(|c: char| !c.is_ascii_alphabetic()).any(|word| NOT_OUTPUT.contains(&word))
}
