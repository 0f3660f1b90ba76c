//! Where a baseline came from, for whoever has to build its reference again.
//!
//! It has a file of its own, which no checksum covers, so the numbers' files hold no date.

use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::folder;
use crate::formats::files;

pub(super) const FILE: &str = "origin.toml";
pub const FORMAT: u32 = 1;

/// When and where something was done.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Origin {
    pub format: u32,
    /// In RFC 3339 and UTC.
    pub date: String,
    /// With `-dirty` if tracked files differed from it.
    pub commit: Option<String>,
    pub host: String,
    /// The version of probe.
    pub probe: String,
    pub platform: Option<String>,
    /// The experiment's `baseline.describe`, as it is written there.
    pub describe: Option<String>,
    /// What that printed.
    pub output: Option<String>,
}

/// `None` for a baseline of an earlier release, or one that was made without an experiment.
pub fn read(baseline: &Path) -> Option<Origin> {
    toml::from_str(&files::read_text(&folder::current(baseline).join(FILE), 1 << 20).ok()?).ok()
}

pub(super) fn write(baseline: &Path, origin: &Origin) -> Result<()> {
    files::write(&baseline.join(FILE), toml::to_string(origin)?)
}
