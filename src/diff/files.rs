//! The files of two runs that hold no variables. Their bytes count, unless they are logs.

use std::collections::HashSet;
use std::path::Path;

use anyhow::Result;
use serde::Serialize;

use crate::formats::run::RunFiles;
use crate::formats::run::inventory::{Class, Digest, FileEntry, Inventory, TextDigests};
use crate::formats::{parallel, text::free};

/// How the files of run B differ from those of run A.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct OtherFiles {
    /// Those that both have, with other bytes.
    pub other_bytes: Vec<String>,
    pub only_in_a: Vec<String>,
    pub only_in_b: Vec<String>,
    /// The logs that differ in one of these ways. They do not count.
    pub logs: Vec<String>,
    /// Free text of which only the numbers were compared.
    pub numbers_only: Vec<String>,
}

impl OtherFiles {
    pub fn differ(&self) -> bool {
        !(self.other_bytes.is_empty() && self.only_in_a.is_empty() && self.only_in_b.is_empty())
    }

    /// From the runs themselves. With `has_bounds`, text that was read as numbers may differ.
    pub fn of_runs(runs: [&RunFiles; 2], has_bounds: bool) -> Result<Self> {
        let [a, b] = runs.map(|run| with_digests(run, has_bounds));
        Ok(Self::of_inventories(&a?, &b?))
    }

    pub fn of_inventories(a: &Inventory, b: &Inventory) -> Self {
        let mut found = Self::default();
        let pairs = a.pair_files(b);
        for (our, their) in a.files.iter().zip(&pairs) {
            let their = their.map(|at| &b.files[at]);
            match their {
                _ if is_unknown(our) || their.is_some_and(is_unknown) => {
                    found.numbers_only.push(our.name.clone())
                }
                None if digest(our).is_some() && !our.optional => {
                    found.note(our, |own| &mut own.only_in_a)
                }
                Some(their) if our.has_digest_of(their) => {}
                Some(their) if our.omission().is_none() && digest(our) != digest(their) => {
                    found.note(our, |own| &mut own.other_bytes);
                }
                _ => {}
            }
        }
        let paired: HashSet<_> = pairs.into_iter().flatten().collect();
        for (_, their) in b.files.iter().enumerate().filter(|(at, _)| !paired.contains(at)) {
            if digest(their).is_some() {
                found.note(their, |own| &mut own.only_in_b);
            }
        }
        found
    }

    fn note(&mut self, file: &FileEntry, list: fn(&mut Self) -> &mut Vec<String>) {
        let is_log = matches!(file.class, Class::FreeText { .. }) && is_log(&file.name);
        if is_log { &mut self.logs } else { list(self) }.push(file.name.clone());
    }
}

fn digest(file: &FileEntry) -> Option<Digest> {
    match file.class {
        Class::Digest(digest) | Class::Link(digest) => Some(digest),
        _ => file.text_digests().map(|digests| digests.bytes),
    }
}

/// A baseline keeps no digest of free text that differs from run to run.
fn is_unknown(file: &FileEntry) -> bool {
    matches!(file.class, Class::FreeText { digests: None, .. })
}

/// Whether free text calls itself a log. Two runs alone cannot tell a timer from an answer.
pub fn is_log(name: &str) -> bool {
    let name = Path::new(name).file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let mut words = name.split(|c: char| !c.is_ascii_alphabetic());
    words.any(|word| ["log", "logfile", "stdout", "stderr", "slurm", "rsl"].contains(&word))
}

fn with_digests(run: &RunFiles, has_bounds: bool) -> Result<Inventory> {
    let entries = parallel::each(&run.unscanned, |file| {
        let (digest, is_text) = free::digest(&file.path)?;
        let digests = TextDigests { bytes: Digest(digest), ..TextDigests::default() };
        let digests = Some(digests).filter(|_| !(has_bounds && file.stream.is_some()));
        let text = Class::FreeText { stream: file.name.clone(), digests };
        match is_text {
            true => Ok(FileEntry::new(file.name.clone(), text)),
            false => FileEntry::of_bytes(file.name.clone(), &file.path, Digest(digest)),
        }
    })?;
    Ok(Inventory { files: [run.inventory.files.clone(), entries].concat(), ..Inventory::default() })
}
