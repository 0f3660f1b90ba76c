//! The settings for reading a run.

use crate::formats::run;

/// How to read a run. The default infers everything, as the command line does.
///
/// Each method does what the flag of the same name does for `probe stats`. Read the twin, the
/// members and the candidates with [`Table::reading`](super::Table::reading) of the reference, or
/// with [`Baseline::reading`](super::Baseline::reading).
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Reading(pub(super) run::Reading);

impl Reading {
    /// Reads only the files of a folder that match. Call it once for each pattern.
    pub fn files(mut self, pattern: &str) -> Self {
        self.0.inferred.files.push(pattern.to_owned());
        self
    }

    /// Leaves out the files, or `FILE:VARIABLE`, that match. Reports show the reason.
    pub fn ignore(mut self, pattern: &str, reason: &str) -> Self {
        self.0.ignored.insert(pattern.to_owned(), reason.to_owned());
        self
    }

    /// Names the time dimension, or says with `"none"` that there is none.
    pub fn time(mut self, dimension: &str) -> Self {
        self.0.inferred.time = Some(dimension.to_owned());
        self
    }

    /// Names the dimensions of a horizontal grid. Call it once for each grid.
    pub fn horizontal(mut self, dimensions: &[&str]) -> Self {
        self.0.inferred.horizontal.push(dimensions.join(":"));
        self
    }

    /// Reads only the variables that match. Call it once for each pattern.
    pub fn include(mut self, pattern: &str) -> Self {
        self.0.inferred.include.push(pattern.to_owned());
        self
    }

    /// Leaves out the variables that match.
    pub fn exclude(mut self, pattern: &str) -> Self {
        self.0.inferred.exclude.push(pattern.to_owned());
        self
    }

    /// Leaves out cells at the start and the end of a horizontal dimension, or of all with `"*"`.
    pub fn halo(mut self, dimension: &str, start: usize, end: usize) -> Self {
        self.0.inferred.halo.insert(dimension.to_owned(), [start, end]);
        self
    }

    /// Adds a value that marks a missing cell in every variable.
    pub fn missing(mut self, value: f64) -> Self {
        self.0.inferred.missing.push(value);
        self
    }
}
