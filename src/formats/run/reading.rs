//! How a run is to be read. Whatever is left open is inferred.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, anyhow};
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use serde::{Deserialize, Serialize};

use crate::formats::Axis;
use crate::formats::arrays::raw::Raw;
use crate::formats::text::Splitting;
use crate::formats::text::free::Naming;

/// Stored with every table, so that a candidate is read as its reference was.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Reading {
    /// The declared streams by name. The other files make inferred streams.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub streams: BTreeMap<String, Output>,
    /// For inferred streams. Its `files` narrow the folder, unless there are none.
    pub inferred: Output,
    /// Read only the files of `streams`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub streams_only: bool,
    /// Files and folders, relative to the run, that it did not write, such as staged inputs.
    #[serde(rename = "ignore", skip_serializing_if = "Vec::is_empty")]
    pub not_written: Vec<String>,
    /// The user's patterns for what is not to be judged, each with the reason.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub ignored: BTreeMap<String, String>,
    /// Patterns for files of bare values, each with their type and shape.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub raw: BTreeMap<String, Raw>,
    /// What was inferred: by declared stream (or ""), then by a variable's dimensions joined by
    /// commas, the meaning of each.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub axes: BTreeMap<String, BTreeMap<String, Vec<Axis>>>,
    #[serde(skip_serializing_if = "Manner::is_usual")]
    pub manner: Manner,
}

/// Where a run is read otherwise than usual, and not because the user says so: as an older probe
/// read its reference, or for a comparison of cells.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Manner {
    /// Each row of a text table is a step, however long the table is.
    pub step_per_row: bool,
    /// The rows of all long text are joined in steps, even if they may be different things.
    pub lists_joined: bool,
    /// The numbers of free text are named by hashes of their lines.
    pub hashed_names: bool,
    /// The files of `formats::arrays` are judged one by one, as bytes or as free text.
    pub arrays_unread: bool,
    /// A halo that only a file declares is read with the rest.
    pub whole_fields: bool,
}

impl Manner {
    fn is_usual(&self) -> bool {
        *self == Self::default()
    }

    pub fn naming(self) -> Naming {
        match self.hashed_names {
            true => Naming::Hashes,
            false => Naming::Labels { joins_lists: self.lists_joined },
        }
    }
}

impl Reading {
    /// Which long tables get a step for each row.
    pub fn splitting(&self, output: &Output) -> Splitting {
        match () {
            () if output.time.is_some() || self.manner.step_per_row => Splitting::All,
            () if self.manner.lists_joined => Splitting::Needed,
            () => Splitting::Lists,
        }
    }

    /// For a comparison of cells, which leaves out only the halo that the user names.
    pub fn with_whole_fields(mut self) -> Self {
        self.manner.whole_fields = true;
        self
    }

    /// The patterns of all declared streams, and of `--files`.
    pub fn file_patterns(&self) -> Vec<&String> {
        self.streams.values().chain([&self.inferred]).flat_map(|output| &output.files).collect()
    }

    /// Whether files that no pattern names are left out.
    pub fn is_narrowed(&self) -> bool {
        self.streams_only || !self.inferred.files.is_empty()
    }

    /// The settings that change a row's values and not only its shape, in words.
    pub fn left_out(&self) -> String {
        let mut parts = BTreeSet::new();
        for output in self.streams.values().chain([&self.inferred]) {
            parts.extend(output.missing.iter().map(|marker| format!("missing {marker:e}")));
            parts.extend(
                output.halo.iter().map(|(name, [start, end])| format!("halo {name}={start}:{end}")),
            );
        }
        if parts.is_empty() {
            "no halo and no declared missing values".into()
        } else {
            Vec::from_iter(parts).join(", ")
        }
    }
}

/// [`Reading::raw`], ready to be asked.
pub struct RawFiles<'a>(Vec<(Patterns, &'a Raw)>);

impl<'a> RawFiles<'a> {
    pub fn new(raw: &'a BTreeMap<String, Raw>) -> Result<Self> {
        let mut all = Vec::from_iter(raw);
        all.sort_by_key(|(pattern, _)| pattern.len());
        let compiled = all.into_iter().map(|(own, raw)| Ok((Patterns::paths(&[own])?, raw)));
        compiled.collect::<Result<_>>().map(Self)
    }

    /// The longest pattern that matches decides.
    pub fn of(&self, name: &str) -> Option<&'a Raw> {
        self.0.iter().rfind(|(patterns, _)| patterns.matches(name)).map(|(_, raw)| *raw)
    }
}

/// One `[output.NAME]` table of an experiment, or the same settings from the command line.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Output {
    /// Patterns for the files of the stream, relative to the run folder.
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany")]
    pub files: Vec<String>,
    /// The time dimension, or "none".
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<String>,
    /// The horizontal grids, each as its dimensions joined by colons: ["lat:lon", "ncells"].
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany")]
    pub horizontal: Vec<String>,
    /// Patterns for the variables to read. With none, all are read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub include: Vec<String>,
    /// Patterns for the variables to leave out.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub exclude: Vec<String>,
    /// Cells to leave out at the [start, end] of horizontal dimensions, by name or "*" for all.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub halo: BTreeMap<String, [usize; 2]>,
    /// Stored values that mark a missing cell although the file does not say so; `nan` is one.
    #[serde(skip_serializing_if = "Vec::is_empty", with = "markers")]
    #[schemars(with = "Vec<f64>")]
    pub missing: Vec<f64>,
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(untagged, expecting = "expected a string or a list of strings")]
enum OneOrMany {
    One(String),
    Many(Vec<String>),
}

fn one_or_many<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    Ok(match OneOrMany::deserialize(input)? {
        OneOrMany::One(one) => vec![one],
        OneOrMany::Many(many) => many,
    })
}

/// JSON has no NaN or infinity, so markers are stored as text.
mod markers {
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a number")]
    enum Marker {
        Number(f64),
        Text(String),
    }

    pub fn serialize<S: Serializer>(markers: &[f64], output: S) -> Result<S::Ok, S::Error> {
        output.collect_seq(markers.iter().map(|marker| format!("{marker:e}")))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<f64>, D::Error> {
        let number = |marker| match marker {
            Marker::Number(number) => Ok(number),
            Marker::Text(text) => text.parse().map_err(D::Error::custom),
        };
        Vec::deserialize(input)?.into_iter().map(number).collect()
    }
}

/// Shell-like patterns (`*`, `?`, `[ab]`, `{a,b}`).
#[derive(Clone, Debug)]
pub struct Patterns(GlobSet);

impl Patterns {
    /// For names of variables or streams: `*` matches anything.
    pub fn names<S: AsRef<str>>(patterns: &[S]) -> Result<Self> {
        Self::new(patterns, false)
    }

    /// For relative paths: `*` stays within a folder, and `**` crosses folders.
    pub fn paths<S: AsRef<str>>(patterns: &[S]) -> Result<Self> {
        Self::new(patterns, true)
    }

    fn new<S: AsRef<str>>(patterns: &[S], literal_separator: bool) -> Result<Self> {
        let mut set = GlobSetBuilder::new();
        for pattern in patterns.iter().map(AsRef::as_ref) {
            let glob = GlobBuilder::new(pattern.trim_start_matches("./"))
                .literal_separator(literal_separator)
                .build();
            let invalid = |error: globset::Error| {
                anyhow!("'{pattern}' is not a valid pattern: {}", error.kind())
            };
            set.add(glob.map_err(invalid)?);
        }
        Ok(Self(set.build()?))
    }

    pub fn matches(&self, name: &str) -> bool {
        self.0.is_match(name)
    }
}
