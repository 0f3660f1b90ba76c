//! The files that two folders have beside their output: restart files, inputs, other formats.
//!
//! A tolerance check leaves these out. In a comparison of bits, a file that both runs have counts.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;

use crate::formats::run::{Patterns, Reading, Run};
use crate::formats::{Encoding, Format, Sniffed};

/// In the names of text tables that hold the wall clock.
const TIMINGS: [&str; 4] = ["timing", "timer", "profiling", "walltime"];

enum Pair {
    /// The same bytes, or nothing that was asked for.
    Settled,
    Read(Box<[Run; 2]>),
    /// Binary data in a format that probe does not read.
    OtherBytes,
    /// Other bytes, but probably no result of the model.
    Doubtful,
}

/// Adds to `runs`, which were read from `folders`, each such file that both have with other bytes.
/// Gives the names of those that can only be told to differ.
pub fn add_namesakes(mut runs: [&mut Run; 2], folders: [&Path; 2]) -> Result<Vec<String>> {
    let reading = runs[0].reading.clone();
    if !reading.inferred.files.is_empty() || !folders.iter().all(|folder| folder.is_dir()) {
        return Ok(Vec::new());
    }
    let (ours, theirs) = (runs[0].left_out(folders[0])?, runs[1].left_out(folders[1])?);
    let theirs: HashMap<_, _> = theirs.into_iter().collect();
    // File names often start with the folder's.
    let prefix = |folder: &Path| {
        let full = folder.canonicalize().unwrap_or_default();
        full.file_name().unwrap_or_default().to_string_lossy().into_owned()
    };
    let [our_prefix, their_prefix] = folders.map(prefix);
    let compare = |(name, path): &(String, PathBuf)| {
        let renamed = || theirs.get_key_value(&name.replacen(&our_prefix, &their_prefix, 1));
        let (their_name, their_path) = theirs.get_key_value(name).or_else(renamed)?;
        let pair = Pair::of(name, [path, their_path], &reading);
        Some(pair.map(|pair| ([name.clone(), their_name.clone()], pair)))
    };
    let pairs: Vec<_> = ours.par_iter().filter_map(compare).collect();

    let (mut other_bytes, mut doubtful, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
    for pair in pairs {
        let (names, pair) = pair?;
        match pair {
            Pair::Settled => {}
            Pair::Read(files) => {
                for (run, mut file) in runs.iter_mut().zip(*files) {
                    file.streams.iter_mut().for_each(|stream| stream.name.clone_from(&names[0]));
                    run.streams.extend(file.streams);
                    run.unread.extend(file.unread);
                }
            }
            Pair::OtherBytes => other_bytes.push(names[0].clone()),
            Pair::Doubtful => {
                doubtful.push(format!("{} (differs, but may be no output)", names[0]))
            }
        }
        seen.extend(names);
    }
    for run in &mut runs {
        run.streams.sort_by(|a, b| a.name.cmp(&b.name));
        run.unread
            .retain(|line| line.rsplit_once(" (").is_none_or(|(name, _)| !seen.contains(name)));
    }
    runs[0].unread.extend(doubtful);
    Ok(other_bytes)
}

impl Pair {
    fn of(name: &str, paths: [&Path; 2], reading: &Reading) -> Result<Self> {
        if same_bytes(paths)? {
            return Ok(Self::Settled);
        }
        let sniffed = Sniffed::new(paths[0])?;
        let is_timing = TIMINGS.iter().any(|word| name.to_lowercase().contains(word));
        let dataset = match sniffed.format {
            Some(Format::Table) if sniffed.is_binary_data() => None,
            Some(Format::Table) => return Ok(Self::Settled),
            Some(Format::Text) if is_timing => return Ok(Self::Doubtful),
            // What merely starts like a table is a log, and like a record a file without marks.
            None | Some(Format::Text | Format::Unformatted) => sniffed.open().ok(),
            Some(_) => Some(sniffed.open()?),
        };
        let include = &reading.inferred.include;
        let Some(dataset) = dataset else {
            let is_data = include.is_empty() && sniffed.is_binary_data();
            return Ok(if is_data { Self::OtherBytes } else { Self::Doubtful });
        };
        let (wanted, unwanted) =
            (Patterns::names(include)?, Patterns::names(&reading.inferred.exclude)?);
        let is_wanted =
            |name: &str| (include.is_empty() || wanted.matches(name)) && !unwanted.matches(name);
        if !dataset.variables.iter().any(|variable| is_wanted(&variable.name)) {
            return Ok(Self::Settled);
        }
        let ours = Run::open(paths[0], reading)?;
        let theirs = Run::open(paths[1], &ours.reading)?;
        Ok(Self::Read(Box::new([ours, theirs])))
    }
}

/// Refuses runs with variables that were not read, unless their files are the same byte for byte.
pub fn ensure_all_read(runs: [&Run; 2]) -> Result<()> {
    let [ours, theirs] = runs.map(|run| {
        let mut holders = Vec::new();
        for file in run.streams.iter().flat_map(|stream| &stream.files) {
            let unread = file.dataset.variables.iter().find(|variable| match variable.encoding {
                Encoding::Unsupported(kind) => {
                    run.unread.contains(&format!("variable {} ({kind})", variable.name))
                }
                _ => false,
            });
            holders.extend(unread.map(|variable| (&variable.name, &*file.dataset.path)));
        }
        holders
    });
    for (at, (name, path)) in ours.iter().chain(theirs.iter().skip(ours.len())).enumerate() {
        let same = ours.get(at).zip(theirs.get(at)).map(|(a, b)| same_bytes([a.1, b.1]));
        ensure!(
            same.transpose()? == Some(true),
            "{name} in {} has a type that probe cannot compare, and all else agrees; \
             leave it out with --exclude {name}",
            path.display()
        );
    }
    Ok(())
}

fn same_bytes(paths: [&Path; 2]) -> Result<bool> {
    let compare = || -> std::io::Result<bool> {
        let (a, b) = (paths[0].metadata()?, paths[1].metadata()?);
        if a.len() != b.len() || (a.dev(), a.ino()) == (b.dev(), b.ino()) {
            return Ok(a.len() == b.len());
        }
        let open = |path| File::open(path).map(|file| BufReader::with_capacity(1 << 18, file));
        let (mut a, mut b) = (open(paths[0])?, open(paths[1])?);
        loop {
            let (ours, theirs) = (a.fill_buf()?, b.fill_buf()?);
            let len = ours.len().min(theirs.len());
            if len == 0 || ours[..len] != theirs[..len] {
                return Ok(ours.is_empty() && theirs.is_empty());
            }
            a.consume(len);
            b.consume(len);
        }
    };
    compare().with_context(|| {
        format!("cannot compare {} with {}", paths[0].display(), paths[1].display())
    })
}
