//! A run as probtest's tables hold it.

use std::collections::HashMap;

use crate::formats::Scalar;
use crate::stats::Row;

/// Mean, minimum and maximum. NaN stands for an empty cell of the table.
pub type Triple = [f64; 3];
pub const MEAN: usize = 0;
pub const MIN: usize = 1;
pub const MAX: usize = 2;

/// Starts the file id of the rows that probe adds where probtest's own see nothing: static fields,
/// groups, and the physical values of the valid cells beside a mask or a NaN.
pub const SUPPLEMENT: &str = "probe:";

/// The mean, minimum and maximum of each variable, level and step.
#[derive(Clone, Debug, Default)]
pub struct Profiles {
    pub steps: usize,
    pub profiles: Vec<Profile>,
    /// The type that all heights had, if they had the same. It decides how they are printed.
    pub labels: Option<Scalar>,
    /// It was reduced just now, so it has every supplement that the run calls for.
    pub is_fresh: bool,
}

/// One variable of one set of files. In a table of tolerances it has a single level.
#[derive(Clone, Debug)]
pub struct Profile {
    pub file_id: String,
    pub variable: String,
    pub heights: Vec<f64>,
    /// Level by level, with steps varying fastest.
    pub values: Vec<Triple>,
}

impl Profiles {
    /// The profiles by file id and variable.
    pub fn index(&self) -> HashMap<(&str, &str), &Profile> {
        self.profiles.iter().map(|profile| (profile.key(), profile)).collect()
    }
}

impl Profile {
    /// With no value yet.
    pub fn empty(file_id: &str, variable: &str, heights: Vec<f64>, steps: usize) -> Self {
        let values = vec![[f64::NAN; 3]; heights.len() * steps];
        Self { file_id: file_id.to_owned(), variable: variable.to_owned(), heights, values }
    }

    /// Sets one step, level by level.
    pub fn set(&mut self, step: usize, levels: impl Iterator<Item = Triple>) {
        let steps = self.steps();
        self.values.chunks_mut(steps).zip(levels).for_each(|(level, new)| level[step] = new);
    }

    pub fn key(&self) -> (&str, &str) {
        (&self.file_id, &self.variable)
    }

    pub fn steps(&self) -> usize {
        self.values.len() / self.heights.len().max(1)
    }

    /// The steps of one level.
    pub fn level(&self, level: usize) -> &[Triple] {
        &self.values[level * self.steps()..][..self.steps()]
    }

    /// The levels of one step.
    pub fn at(&self, step: usize) -> impl Iterator<Item = &Triple> {
        self.values.iter().skip(step).step_by(self.steps().max(1))
    }

    /// Every statistic of every level and step.
    pub fn numbers(&self) -> impl Iterator<Item = f64> {
        self.values.as_flattened().iter().copied()
    }

    /// The largest over all levels and steps.
    pub fn magnitude(&self) -> f64 {
        self.values.iter().map(magnitude).fold(0.0, f64::max)
    }

    pub fn is_supplement(&self) -> bool {
        self.file_id.starts_with(SUPPLEMENT)
    }

    /// Its name in reports.
    pub fn name(&self) -> String {
        format!("{} of {}", self.variable, self.file_id)
    }
}

/// The larger magnitude of the two extremes; 0 if there are none.
pub fn magnitude(values: &Triple) -> f64 {
    0f64.max(values[MIN].abs()).max(values[MAX].abs())
}

/// A row of probe's own tables. It is empty if it has no valid cell, or any that is not finite.
pub fn triple(row: &Row) -> Triple {
    if row.valid == 0 || row.nonfinite > 0 { [f64::NAN; 3] } else { [row.mean, row.min, row.max] }
}
