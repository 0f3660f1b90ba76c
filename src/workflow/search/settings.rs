//! What both searches are told.

use crate::experiment::Experiment;
use crate::workflow::runs::Runner;

pub struct Search<'a> {
    pub experiment: &'a Experiment,
    pub build: Option<&'a str>,
    /// The script for bash that makes a point's program.
    pub command: &'a str,
    /// A point passes if it gives the good end's bits, and not by the baseline.
    pub bits: bool,
    /// How many points to try at once.
    pub points: Option<usize>,
    pub runner: &'a Runner,
}

impl Search<'_> {
    pub(super) fn note(&self, line: &str) {
        self.runner.progress.note(line);
    }
}
