//! The results of `probe bisect` and `probe blame`.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// What became of one revision, or of one mixture of objects.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trial {
    pub outcome: Outcome,
    /// Empty for a pass.
    pub reason: String,
    /// The log of the build or the run that went wrong.
    pub log: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Passed,
    Failed,
    Crashed,
    NotBuilt,
    NotJudged,
}

/// Reads on from the name of what was tried.
impl fmt::Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reason = &self.reason;
        match self.outcome {
            Outcome::Passed => f.write_str("passes"),
            Outcome::Failed => write!(f, "fails: {reason}"),
            Outcome::Crashed => write!(f, "crashes: it {reason}"),
            Outcome::NotBuilt => write!(f, "does not build: {reason}"),
            Outcome::NotJudged => write!(f, "cannot be judged: {reason}"),
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Commit {
    pub hash: String,
    pub author: String,
    pub date: String,
    pub subject: String,
}

/// Where in the history a failure starts.
#[derive(Clone, Debug, Serialize)]
pub struct Bisection {
    /// The first commit that fails. `None` if skipped commits leave several suspects.
    pub commit: Option<String>,
    /// The oldest first. The last one fails, and the others were skipped.
    pub suspects: Vec<Commit>,
    /// How the last suspect fails.
    pub failure: Trial,
    /// The parent of the first suspect.
    pub last_good: Commit,
    /// Set if the commit is a merge.
    pub merge: Option<Merge>,
    /// The merge that brought the suspects into the line from the good end to the bad one.
    pub merged_by: Option<Commit>,
    pub skipped: Vec<Skipped>,
    pub tried: usize,
}

/// Why the search ends at a merge.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Merge {
    ParentsPass,
    /// Neither the start nor the end of the merged branch passes.
    BranchNotSearched,
}

#[derive(Clone, Debug, Serialize)]
pub struct Skipped {
    #[serde(flatten)]
    pub commit: Commit,
    #[serde(flatten)]
    pub trial: Trial,
}

/// The objects of a bad build that make it fail.
#[derive(Clone, Debug, Serialize)]
pub struct Blame {
    /// Those of all culprits.
    pub objects: Vec<String>,
    pub culprits: Vec<Culprit>,
    /// The objects that cannot be linked or judged without a culprit.
    pub untested: Vec<String>,
    /// How many other objects differ. A run with all of them has passed.
    pub innocent: usize,
    /// How many objects have the same bytes in both builds.
    pub identical: usize,
    /// The mixtures that gave no answer.
    pub skipped: Vec<Trial>,
    pub tried: usize,
}

/// Objects of the bad build that fail among those of the good one.
#[derive(Clone, Debug, Serialize)]
pub struct Culprit {
    pub objects: Vec<String>,
    /// It passes without any one of them. If not, they could not be tried apart.
    pub all_needed: bool,
    pub failure: Trial,
    pub functions: Functions,
}

/// What is known of the functions behind a culprit.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "outcome", rename_all = "kebab-case")]
pub enum Functions {
    /// Each group of symbols fails. The symbols in neither list pass together.
    Found { groups: Vec<Vec<String>>, untested: Vec<String> },
    /// The objects are not ELF, hold only code for link-time optimization, or are in one build only.
    NoSymbols,
    /// Mixtures of their functions do not link, or do not behave as the whole objects do.
    Inseparable,
}
