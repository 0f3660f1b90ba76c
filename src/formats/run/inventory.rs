//! What becomes of each file of a run, and of each variable that is left out of its table.
//!
//! Reading a run gives every file a [`Class`]. Deriving a baseline then measures which of them
//! are volatile, and the reference's inventory keeps the result.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fmt;
use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Patterns;
use super::sample::{Sample, gzip_digest};
use super::stated::AllStated;
use super::streams::template;

/// The files of a run, and the variables that have no series.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Inventory {
    pub files: Vec<FileEntry>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub variables: Vec<VariableEntry>,
    /// By stream and name, the variables that hold the date or the host of this run.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub stamps: BTreeSet<(String, String)>,
    /// By stream and name, the numbers in text whose rows the file shows to be successive times.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub in_time: BTreeSet<(String, String)>,
    /// By stream and name, what a table of format 1 calls a GRIB variable, if not the same.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub format_1_names: BTreeSet<(String, String, String)>,
    /// For each stream that has several groups, those in the order in which they were written.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub savepoints: BTreeMap<String, Vec<String>>,
    /// Attributes, and numbers in free text that have no series. An older probe kept none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stated: Option<AllStated>,
    /// By stream and name, the short text variables, for messages.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub texts: BTreeMap<String, BTreeMap<String, String>>,
    /// How far it has been measured.
    pub basis: Basis,
}

/// What an inventory's classes rest on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    /// One run was read. Nothing is known to be volatile.
    #[default]
    OneRun,
    /// It was held against its twin, and no members.
    TwoRuns,
    /// It was held against its members.
    Members,
    /// And against its twin.
    Twin,
    /// A table of format 1, which has no digests and lists only some of what it left out.
    Format1,
}

/// One file of a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileEntry {
    /// Relative to the run, with `*` for the name of the run's own folder.
    pub name: String,
    pub class: Class,
    /// It looks like an input or a restart file, so it never stands in for other output.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub auxiliary: bool,
    /// Another run may lack it. If that run has it, it is judged.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub optional: bool,
    /// Of a gzip file with its header, which an older baseline has in its class. A new one has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub whole: Option<Digest>,
    /// Of a file that probe cannot read. A baseline has none.
    #[serde(default, skip_serializing_if = "Sample::is_empty")]
    pub sample: Sample,
}

/// How a file is judged.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Class {
    /// Its variables are series of this stream.
    Numbers {
        stream: String,
    },
    /// probe cannot read it, so all its bytes are compared.
    Digest(Digest),
    /// A link to a folder of inputs. The same target means the same files.
    Link(Digest),
    /// Text that is no table. Its real numbers are series of this stream.
    FreeText {
        stream: String,
        /// Only for `probe diff`. A baseline has none if they differ from run to run.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        digests: Option<TextDigests>,
    },
    LeftOut(Omission),
}

/// Hashes of a file of free text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TextDigests {
    pub bytes: Digest,
    /// Of its distinct lines without their numbers.
    pub words: Digest,
}

/// A 64-bit hash. It is stored as text, since many readers of JSON would round it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Digest(pub u64);

impl From<Digest> for String {
    fn from(digest: Digest) -> Self {
        format!("{:016x}", digest.0)
    }
}

impl TryFrom<String> for Digest {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        u64::from_str_radix(&text, 16).map(Self)
    }
}

/// A variable that is not judged.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct VariableEntry {
    pub stream: String,
    pub variable: String,
    pub omission: Omission,
}

/// Why a file or a variable is not judged.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Omission {
    /// The two runs of the reference differ in it by more than rounding.
    DiffersInTwin,
    /// It is text or an attribute, and the members differ in it as they would in a timer.
    DiffersInMembers,
    /// It holds the date on which it was written, or the name of the host.
    Stamp,
    /// The user ignores it.
    Ignored { pattern: String, reason: String },
    /// `--files` does not match it.
    NotNamed,
    /// `include` or `exclude` leaves it out.
    Excluded,
    /// The cells that a file declares to be the halo of a variable.
    Halo,
    /// An executable, an object file or a library, by its first bytes.
    Program,
    /// A table that probe wrote.
    Table,
    /// A stream without a step, or a link that leads nowhere.
    NoValues,
    /// A table of format 1 left it out, with these words.
    Format1(String),
}

impl Omission {
    pub fn is_volatile(&self) -> bool {
        matches!(self, Self::DiffersInTwin | Self::DiffersInMembers | Self::Stamp)
    }
}

impl fmt::Display for Omission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::DiffersInTwin => "differs between two runs of the reference",
            Self::DiffersInMembers => "text that differs among the members",
            Self::Stamp => "holds the date or the host of the run",
            Self::Ignored { reason, .. } | Self::Format1(reason) => reason,
            Self::NotNamed => "--files does not match it",
            Self::Excluded => "left out by include or exclude",
            Self::Halo => "the halo that the file declares",
            Self::Program => "a program",
            Self::Table => "a table of probe's",
            Self::NoValues => "holds no values",
        })
    }
}

impl FileEntry {
    pub fn new(name: String, class: Class) -> Self {
        Self {
            name,
            class,
            auxiliary: false,
            optional: false,
            whole: None,
            sample: Sample::default(),
        }
    }

    /// For a file that probe cannot read, from the hash of all its bytes.
    pub fn of_bytes(name: String, path: &Path, whole: Digest) -> Result<Self> {
        let content = gzip_digest(path)?.map(Digest);
        let entry = Self::new(name, Class::Digest(content.unwrap_or(whole)));
        Ok(Self { whole: content.and(Some(whole)), sample: Sample::of_file(path)?, ..entry })
    }

    /// Whether `other` has this file's digest, counted as either this or an older probe does.
    pub fn has_digest_of(&self, other: &Self) -> bool {
        let is_older =
            |a: &Self, b: &Self| b.whole.is_some_and(|whole| a.class == Class::Digest(whole));
        self.has_digest()
            && other.has_digest()
            && (self.class == other.class || is_older(self, other) || is_older(other, self))
    }

    /// The stream that its numbers belong to.
    pub fn stream(&self) -> Option<&str> {
        match &self.class {
            Class::Numbers { stream } | Class::FreeText { stream, .. } => Some(stream),
            _ => None,
        }
    }

    /// Whether it is judged as a whole, and not by series.
    pub fn has_digest(&self) -> bool {
        matches!(self.class, Class::Digest(_) | Class::Link(_))
    }

    pub fn text_digests(&self) -> Option<TextDigests> {
        if let Class::FreeText { digests, .. } = self.class { digests } else { None }
    }

    /// Why other runs' files of this name are not judged either. Having no values is no such cause.
    pub fn lasting_omission(&self) -> Option<&Omission> {
        self.omission().filter(|omission| **omission != Omission::NoValues)
    }

    pub fn omission(&self) -> Option<&Omission> {
        match &self.class {
            Class::LeftOut(omission) => Some(omission),
            _ => None,
        }
    }
}

impl Inventory {
    /// The streams of the files for which `test` holds.
    pub fn streams(&self, test: impl Fn(&FileEntry) -> bool) -> HashSet<&str> {
        self.files.iter().filter(|file| test(file)).filter_map(FileEntry::stream).collect()
    }

    /// The streams of the files of free text.
    pub fn free_text(&self) -> HashSet<&str> {
        self.streams(|file| matches!(file.class, Class::FreeText { .. }))
    }

    /// The files that are judged by their digests.
    pub fn digests(&self) -> impl Iterator<Item = &Class> {
        self.files.iter().filter(|file| file.has_digest()).map(|file| &file.class)
    }

    /// Whether members have shown which numbers of its free text are judged.
    pub fn is_settled(&self) -> bool {
        matches!(self.basis, Basis::Members | Basis::Twin)
    }

    /// From now on, these files of free text are compared only in their numbers.
    pub fn forget_text_digests(&mut self, which: impl Fn(&FileEntry) -> bool) {
        for file in self.files.iter_mut().filter(|file| which(file)) {
            if let Class::FreeText { digests, .. } = &mut file.class {
                *digests = None;
            }
        }
    }

    /// For each file, the position of the other run's file of that name. A name may hold a job's
    /// number or start with the case's name, so the rest are paired in order with those that differ
    /// only in that, if both runs have equally many.
    pub fn pair_files(&self, other: &Self) -> Vec<Option<usize>> {
        let mut pairs = vec![None; self.files.len()];
        let mut is_taken = vec![false; other.files.len()];
        let keys: [fn(&str) -> String; 3] = [str::to_owned, template, ending];
        for key in keys {
            let mut alike: HashMap<_, [Vec<usize>; 2]> = HashMap::new();
            for (at, file) in self.files.iter().enumerate().filter(|(at, _)| pairs[*at].is_none()) {
                alike.entry(key(&file.name)).or_default()[0].push(at);
            }
            for (at, file) in other.files.iter().enumerate().filter(|(at, _)| !is_taken[*at]) {
                alike.entry(key(&file.name)).or_default()[1].push(at);
            }
            for [ours, theirs] in
                alike.into_values().filter(|[ours, theirs]| ours.len() == theirs.len())
            {
                for (our, their) in ours.into_iter().zip(theirs) {
                    (pairs[our], is_taken[their]) = (Some(their), true);
                }
            }
        }
        pairs
    }
}

/// The last two words of a name, such as `u bin` for `case7_u.0001.bin`.
fn ending(name: &str) -> String {
    let words = name.rsplit(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty());
    Vec::from_iter(words.take(2)).join(" ")
}

/// The user's patterns for what is not to be judged: `FILE`, or `FILE:VARIABLE`.
pub struct Ignores(Vec<Ignore>);

struct Ignore {
    file: Patterns,
    /// A file's name may hold a colon too, so such a pattern is tried both ways.
    variable: Option<[Patterns; 2]>,
    omission: Omission,
}

impl Ignores {
    pub fn new(reasons: &BTreeMap<String, String>) -> Result<Self> {
        let mut ignores = Vec::new();
        for (pattern, reason) in reasons {
            let variable = pattern.rsplit_once(':').and_then(|(file, variable)| {
                Some([Patterns::paths(&[file]).ok()?, Patterns::names(&[variable]).ok()?])
            });
            let folder = pattern.trim_end_matches('/');
            ignores.push(Ignore {
                file: Patterns::paths(&[folder, &format!("{folder}/**")])?,
                variable,
                omission: Omission::Ignored { pattern: pattern.clone(), reason: reason.clone() },
            });
        }
        Ok(Self(ignores))
    }

    pub fn file(&self, name: &str) -> Option<Omission> {
        self.0.iter().find(|ignore| ignore.file.matches(name)).map(|ignore| ignore.omission.clone())
    }

    /// `holder` is the name of a file or of a stream.
    pub fn variable(&self, holder: &str, name: &str) -> Option<Omission> {
        let matches =
            |[file, variable]: &[Patterns; 2]| file.matches(holder) && variable.matches(name);
        let found = self.0.iter().find(|ignore| ignore.variable.as_ref().is_some_and(matches));
        found.map(|ignore| ignore.omission.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn inventory(names: &[&str]) -> Inventory {
        let entry = |name: &&str| FileEntry::new((*name).into(), Class::Digest(Digest(0)));
        Inventory { files: names.iter().map(entry).collect(), ..Inventory::default() }
    }

    #[test]
    fn files_pair_by_name_then_by_numbers_then_by_ending() {
        let ours = inventory(&["fort.10", "fort.11", "p.77", "old_u.bin", "job.1"]);
        let theirs = inventory(&["new_u.bin", "fort.11", "p.812", "job.2", "job.3"]);
        assert_eq!(ours.pair_files(&theirs), [None, Some(1), Some(2), Some(0), None]);
    }

    #[test]
    fn a_pattern_names_a_file_a_folder_or_a_variable() {
        let patterns = ["out_00:00", "plots/", "*.nc:host*"];
        let ignores = Ignores::new(&patterns.map(|own| (own.into(), "why".into())).into()).unwrap();
        assert!(ignores.file("out_00:00").is_some() && ignores.file("plots/a/b.png").is_some());
        assert!(ignores.file("a.nc").is_none() && ignores.variable("a.nc", "T").is_none());
        assert!(ignores.variable("a.nc", "hostname").is_some());
    }
}
