//! An experiment once its file is read, and where its things lie.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::suggestion::suggestion;
use super::{Definition, Settings};
use crate::formats::run::Reading;

/// A validated experiment file.
#[derive(Clone, Debug)]
pub struct Experiment {
    /// The file's name without `.toml`. Like `path`, it ends in `@PLATFORM` on a platform, and
    /// then in `@single` at single precision.
    pub name: String,
    /// The file, as it was named or found.
    pub path: PathBuf,
    /// The absolute folder of the file, which its paths are relative to.
    pub folder: PathBuf,
    /// The absolute folder that holds `ensembles/` and `tolerances/`.
    pub root: PathBuf,
    pub definition: Definition,
    pub platform: Option<String>,
    /// `path` without what follows the file's name.
    pub(super) file: PathBuf,
}

impl Experiment {
    /// Its file, whatever the platform and the precision.
    pub fn file(&self) -> &Path {
        &self.file
    }

    /// Where this experiment's runs and tables go: `ensembles/NAME`.
    pub fn ensemble_folder(&self) -> PathBuf {
        self.root.join("ensembles").join(&self.name)
    }

    /// Where its baseline lies: `tolerances/NAME`.
    pub fn baseline_folder(&self) -> PathBuf {
        self.root.join("tolerances").join(self.baseline_name())
    }

    /// The settings of a build that the file declares.
    pub fn build(&self, name: &str) -> Result<&Settings> {
        let builds = &self.definition.builds;
        builds.get(name).with_context(|| {
            let advice = suggestion(name, builds.keys().map(String::as_str));
            format!("{} has no [builds.{name}]; {advice}", self.path.display())
        })
    }

    /// How its runs are read. The runner adds the inputs that a run left unchanged.
    pub fn reading(&self) -> Reading {
        Reading {
            streams: self.definition.output.clone(),
            ignored: self.definition.ignore.clone(),
            raw: self.definition.raw.clone(),
            ..Reading::default()
        }
    }
}

/// The name that an experiment takes from its file.
pub(super) fn name_of(path: &Path) -> &str {
    path.file_stem().and_then(|stem| stem.to_str()).unwrap_or_default()
}
