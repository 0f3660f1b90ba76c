//! How far a run has come, and how it ended.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// How far a requested run has come.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "lowercase")]
pub enum State {
    Done(Done),
    /// The model failed, timed out or wrote nothing. For a candidate, that is a verdict.
    Crashed(Crash),
    /// probe could not run it, or could not read what it wrote.
    Error {
        message: String,
    },
    Skipped {
        reason: String,
    },
    /// Slurm has it, and a later call will collect it.
    Queued {
        job: String,
    },
    /// It has not been run, or its recipe has changed since.
    Missing {
        command: String,
    },
}

/// A run that ended well.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Done {
    pub table: PathBuf,
    /// The model's wall time.
    pub seconds: f64,
    /// The relative size of its perturbation; 0 if it had none.
    pub amplitude: f64,
    /// An earlier call made it.
    pub reused: bool,
    /// It is the same for all runs that one call planned together.
    #[serde(skip)]
    pub call: String,
    /// See [`super::folder::RunFolder::confirm`].
    #[serde(skip)]
    pub confirmed: bool,
}

/// A run that the model did not finish.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Crash {
    /// Reads on from the run's name: "exited with status 2".
    pub cause: String,
    pub log: PathBuf,
    /// The log's last lines.
    pub tail: Vec<String>,
}

impl std::fmt::Display for Crash {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.cause)?;
        if !self.tail.is_empty() {
            write!(f, "\n  the end of {}:", shown(&self.log).display())?;
        }
        self.tail.iter().try_for_each(|line| write!(f, "\n  | {line}"))
    }
}

/// `path` as seen from the current folder, if it lies inside that.
pub fn shown(path: &Path) -> &Path {
    std::env::current_dir().ok().and_then(|here| path.strip_prefix(here).ok()).unwrap_or(path)
}

/// [`shown`] as one word of a command.
pub fn argument_of(path: &Path) -> String {
    crate::experiment::quote(&shown(path).to_string_lossy())
}

impl State {
    pub(super) fn error(error: &anyhow::Error) -> Self {
        Self::Error { message: format!("{error:#}") }
    }

    pub fn is_done(&self) -> bool {
        matches!(self, Self::Done(_))
    }

    pub fn is_failure(&self) -> bool {
        matches!(self, Self::Crashed(_) | Self::Error { .. })
    }
}
