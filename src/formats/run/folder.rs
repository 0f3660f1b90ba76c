//! How each file of a run's folder is read. Its content decides, and no file is passed over.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rayon::prelude::*;

use super::auxiliary::is_auxiliary;
use super::inventory::{Class, Omission};
use super::listing::{self, Listed};
use super::streams::template;
use super::{Patterns, RawFiles, Reading};
use crate::formats::arrays::raw::Raw;
use crate::formats::crew::Crew;
use crate::formats::text::free::{self, Naming};
use crate::formats::{Dataset, Format, Sniffed, files, parallel};

/// A file with one of these endings that cannot be read is damaged, and so an error.
const DATA_EXTENSIONS: [&str; 9] =
    ["npy", "npz", "nc", "nc4", "cdf", "grb", "grb2", "grib", "grib2"];

/// A run's files, with the headers of those that hold variables.
#[derive(Default)]
pub struct Found {
    /// By declared stream, or "" for the others: each file's relative name and header.
    pub groups: BTreeMap<String, Vec<(String, Dataset)>>,
    /// The other files. Without a class, one is free text or bytes.
    pub others: Vec<Listed>,
    /// The names of the files that look like inputs or restart files.
    pub auxiliary: HashSet<String>,
    /// The folder's own name, which file names often repeat.
    pub run_name: String,
    pub crew: Crew,
}

pub fn find(path: &Path, reading: &Reading) -> Result<Found> {
    let full = path.canonicalize().with_context(|| format!("cannot read {}", path.display()))?;
    let raw = RawFiles::new(&reading.raw)?;
    if !full.is_dir() {
        let crew = Crew::for_files_like(path);
        let dataset = open_named(path, raw.of(&file_name(path)), reading.manner.naming())?;
        return Ok(Found { crew, ..single(file_name(path), dataset, reading)? });
    }
    let listed = listing::list(path, &full, reading)?;
    let first = listed.iter().find(|file| file.class.is_none());
    let crew = Crew::for_files_like(first.map_or(path, |file| &file.path));
    let found = crew.run(|| open_listed(listed, &full, reading, &raw))?;
    Ok(Found { crew, ..found })
}

/// `full` is the run's folder with links resolved.
fn open_listed(
    listed: Vec<Listed>,
    full: &Path,
    reading: &Reading,
    raw: &RawFiles,
) -> Result<Found> {
    let declared = declared_streams(reading)?;
    let mut found = Found { run_name: file_name(full), ..Found::default() };
    let (mut named, mut unnamed) = (BTreeMap::<_, Vec<(String, PathBuf)>>::new(), Vec::new());
    let auxiliary = listed.par_iter().map(|file| is_auxiliary(&file.name, &file.path, full));
    let auxiliary: Vec<_> = auxiliary.collect();
    for (mut file, is_auxiliary) in listed.into_iter().zip(auxiliary) {
        let streams = declared.iter().filter(|(_, patterns)| file.matches(patterns));
        let streams: Vec<_> = streams.filter(|_| file.class.is_none()).collect();
        for (stream, _) in &streams {
            named.entry(*stream).or_default().push((file.name.clone(), file.path.clone()));
        }
        if !streams.is_empty() {
            continue;
        }
        if is_auxiliary {
            found.auxiliary.insert(file.name.clone());
        }
        if reading.is_narrowed() {
            file.class.get_or_insert(Class::LeftOut(Omission::NotNamed));
        }
        let is_unread =
            file.class.is_some() || (reading.manner.arrays_unread && is_array(&file.path));
        if is_unread { &mut found.others } else { &mut unnamed }.push(file);
    }
    for (stream, files) in named {
        let opened = parallel::each(&files, |(name, path)| {
            Ok((name.clone(), open_named(path, raw.of(name), reading.manner.naming())?))
        })?;
        found.groups.insert(stream.to_owned(), opened);
    }
    found.add_unnamed(unnamed, reading, raw)?;
    Ok(found)
}

/// A run that is one file.
pub fn single(name: String, dataset: Dataset, reading: &Reading) -> Result<Found> {
    let declared = declared_streams(reading)?;
    let matching = declared.iter().find(|(_, patterns)| patterns.matches(&name));
    let stream = matching.or(declared.first().filter(|_| declared.len() == 1));
    let stream = stream.map_or("", |(stream, _)| stream).to_owned();
    Ok(Found { groups: [(stream, vec![(name, dataset)])].into(), ..Found::default() })
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn declared_streams(reading: &Reading) -> Result<Vec<(&str, Patterns)>> {
    let mut declared: Vec<_> =
        reading.streams.iter().map(|(name, output)| (name.as_str(), output)).collect();
    if declared.is_empty() && !reading.inferred.files.is_empty() {
        declared.push(("", &reading.inferred));
    }
    declared.into_iter().map(|(name, output)| Ok((name, Patterns::paths(&output.files)?))).collect()
}

/// The user says that this file is output, so it has to hold numbers.
fn open_named(path: &Path, raw: Option<&Raw>, naming: Naming) -> Result<Dataset> {
    if let Some(raw) = raw {
        return raw.open(path);
    }
    let sniffed = Sniffed::new(path)?;
    if sniffed.format.is_none()
        && !has_data_extension(&file_name(path))
        && let Some(dataset) = free::open_as_output(path, naming)?
    {
        return Ok(dataset);
    }
    sniffed.open()
}

fn is_array(path: &Path) -> bool {
    let format = Sniffed::new(path).ok().and_then(|sniffed| sniffed.format);
    matches!(format, Some(Format::Numpy | Format::Serialbox | Format::Mitgcm))
}

pub fn has_data_extension(name: &str) -> bool {
    let extension = name.rsplit_once('.').map(|(_, end)| end.to_lowercase());
    extension.is_some_and(|end| DATA_EXTENSIONS.contains(&end.as_str()))
}

/// What the first look into a file shows.
enum Content {
    Variables(Format, Dataset),
    /// In no format that probe reads, or else damaged.
    Unread(Option<Format>, anyhow::Error),
    LeftOut(Omission),
}

impl Content {
    fn of(path: &Path, raw: Option<&Raw>) -> Result<Self> {
        if let Some(raw) = raw {
            return Ok(Self::Variables(Format::Raw, raw.open(path)?));
        }
        let sniffed = match Sniffed::new(path) {
            Err(error) if !path.exists() => return Ok(Self::Unread(None, error)),
            sniffed => sniffed?,
        };
        Ok(match sniffed.format {
            None if sniffed.is_program() => Self::LeftOut(Omission::Program),
            Some(Format::LfsPointer) => return Err(files::lfs_error(path)),
            // No digest could stand in for a damaged store, which is more than this one file.
            Some(store @ (Format::Zarr | Format::Serialbox | Format::Mitgcm)) => {
                Self::Variables(store, sniffed.open()?)
            }
            _ if sniffed.is_own_table() => Self::LeftOut(Omission::Table),
            format => match (format, sniffed.open()) {
                (Some(format), Ok(dataset)) => Self::Variables(format, dataset),
                (_, opened) => Self::Unread(format, opened.err().context("no format")?),
            },
        })
    }

    /// Whether its first bytes say that it is data. Text and Fortran records only look like it.
    fn has_signature(&self) -> bool {
        let format = match self {
            Self::Variables(format, _) | Self::Unread(Some(format), _) => format,
            _ => return false,
        };
        !matches!(format, Format::Text | Format::Unformatted | Format::Table)
    }
}

impl Found {
    /// Reads the files that no pattern names. A damaged file of output is an error. Whatever else
    /// cannot be read is still judged, as free text or by its digest.
    fn add_unnamed(&mut self, files: Vec<Listed>, reading: &Reading, raw: &RawFiles) -> Result<()> {
        let contents = parallel::each(&files, |file| Content::of(&file.path, raw.of(&file.name)))?;
        let pairs = || files.iter().zip(&contents);
        let is_data = |(file, content): &(&Listed, &Content)| {
            content.has_signature() || has_data_extension(&file.name)
        };
        let is_main = |(file, _): &(&Listed, &Content)| !self.auxiliary.contains(&file.name);
        let mut output: Vec<_> = pairs().filter(is_data).filter(is_main).collect();
        if output.is_empty() && self.groups.is_empty() {
            output = pairs()
                .filter(|pair| is_data(pair) || matches!(pair.1, Content::Variables(..)))
                .collect();
        }
        let output: HashSet<_> = output.iter().map(|(file, _)| template(&file.name)).collect();

        let (mut misread, mut first_error) = (HashSet::new(), None);
        for (mut file, content) in files.into_iter().zip(contents) {
            file.class = match content {
                Content::Variables(_, dataset) => {
                    self.groups.entry(String::new()).or_default().push((file.name, dataset));
                    continue;
                }
                Content::Unread(_, error) if output.contains(&template(&file.name)) => {
                    return Err(error);
                }
                Content::Unread(..) if !file.path.exists() => {
                    Some(Class::LeftOut(Omission::NoValues))
                }
                Content::Unread(Some(Format::Text | Format::Unformatted), error) => {
                    misread.insert(template(&file.name));
                    first_error.get_or_insert(error);
                    None
                }
                Content::Unread(..) if reading.inferred.include.is_empty() => None,
                Content::Unread(..) => Some(Class::LeftOut(Omission::Excluded)),
                Content::LeftOut(omission) => Some(Class::LeftOut(omission)),
            };
            self.others.push(file);
        }
        if self.groups.is_empty() && reading.streams.is_empty() {
            self.take_free_text_as_output(reading.manner.naming())?;
        }
        // What starts like a table and is the only output is a damaged table, not a log.
        let mut names = self.groups.values().flatten().map(|(name, _)| template(name));
        let is_alone = misread.len() == 1 && names.all(|name| misread.contains(&name));
        first_error.filter(|_| is_alone).map_or(Ok(()), Err)
    }

    fn take_free_text_as_output(&mut self, naming: Naming) -> Result<()> {
        for file in std::mem::take(&mut self.others) {
            let opened = file.class.is_none().then(|| free::open_as_output(&file.path, naming));
            match opened.transpose()?.flatten() {
                Some(dataset) => {
                    self.groups.entry(String::new()).or_default().push((file.name, dataset))
                }
                None => self.others.push(file),
            }
        }
        Ok(())
    }
}
