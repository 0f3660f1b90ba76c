//! The small values of an experiment file.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The value of a variable, an environment variable or a namelist key.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a string, a number, true, false, or a list of these")]
pub enum Value {
    Logical(bool),
    Integer(i64),
    Real(f64),
    Text(String),
    /// In a command, each item is one word.
    List(Vec<Value>),
    /// In a namelist, the keys of one group.
    Group(BTreeMap<String, Value>),
}

impl Value {
    /// The strings in it, however deep.
    pub(super) fn texts(&self) -> Vec<&String> {
        match self {
            Self::Text(text) => vec![text],
            Self::List(items) => items.iter().flat_map(Self::texts).collect(),
            Self::Group(keys) => keys.values().flat_map(Self::texts).collect(),
            _ => Vec::new(),
        }
    }
}

/// One name, or a list of them.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a name, or a list of names")]
pub enum Names {
    One(String),
    Many(Vec<String>),
}

impl Names {
    pub fn all(&self) -> &[String] {
        match self {
            Self::One(name) => std::slice::from_ref(name),
            Self::Many(names) => names,
        }
    }
}

/// One script for bash, or a list of them. Each of a list has its own shell and has to succeed.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a command, or a list of commands")]
pub enum Commands {
    One(String),
    Many(Vec<String>),
}

impl Commands {
    pub fn all(&self) -> &[String] {
        match self {
            Self::One(script) => std::slice::from_ref(script),
            Self::Many(scripts) => scripts,
        }
    }
}

/// Something to stage into the run folder.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields)]
#[serde(expecting = "expected a path, or { from = \"PATH\", to = \"NAME\" }")]
pub enum Input {
    /// Staged under the last part of its path.
    Path(String),
    /// Staged under another name. With `to = "."`, a folder's content lands in the run folder.
    Renamed { from: String, to: String },
}

/// A length of time: "90s", "10min", "1h 30min", or Slurm's "HH:MM:SS" and "D-HH:MM:SS".
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "toml::Value", into = "String")]
#[schemars(with = "String")]
pub struct Span(pub Duration);

const YEAR: Duration = Duration::from_secs(366 * 86_400);

impl TryFrom<toml::Value> for Span {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        let text = value.as_str().unwrap_or_default().trim();
        let span = humantime::parse_duration(text).ok().or_else(|| clock(text));
        span.filter(|span| !span.is_zero() && *span <= YEAR).map(Self).ok_or_else(|| {
            format!(
                "{value} is not a length of time between 0 and a year; write it with its unit and \
                 in quotes, as in \"90s\", \"10min\" or \"01:30:00\""
            )
        })
    }
}

impl From<Span> for String {
    fn from(span: Span) -> Self {
        humantime::format_duration(span.0).to_string()
    }
}

/// "30:00" is left out, since people read it as hours and Slurm as minutes.
fn clock(text: &str) -> Option<Duration> {
    let (days, time) = text.split_once('-').unwrap_or(("0", text));
    let number = |part: &str| part.parse::<u32>().ok().map(u64::from);
    let [hours, minutes, seconds] = time.split(':').map(number).collect::<Option<Vec<_>>>()?[..]
    else {
        return None;
    };
    Some(Duration::from_secs(((number(days)? * 24 + hours) * 60 + minutes) * 60 + seconds))
}
