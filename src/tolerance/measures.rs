//! The six ways in which two runs are compared at a step.

use std::ops::{Index, IndexMut};

use serde::{Deserialize, Serialize};

/// What is compared between two runs at one step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Statistic {
    Mean,
    Min,
    Max,
    /// The root-mean-square difference between the two fields.
    Field,
    /// The same, as a fraction of each level's own magnitude.
    Level,
    /// The difference in the number of valid cells; at least 1 if the mask differs.
    Cells,
}

impl Statistic {
    pub const ALL: [Self; 6] =
        [Self::Mean, Self::Min, Self::Max, Self::Field, Self::Level, Self::Cells];
    /// Those that have the variable's units.
    pub const IN_UNITS: [Self; 4] = [Self::Mean, Self::Min, Self::Max, Self::Field];

    /// As reports show it, where `level` and `cells` have other meanings.
    pub fn label(self) -> &'static str {
        ["mean", "min", "max", "RMS", "relative RMS", "mask"][self as usize]
    }

    /// As stored files and JSON have it.
    pub fn name(self) -> &'static str {
        ["mean", "min", "max", "field", "level", "cells"][self as usize]
    }
}

/// A value for each [`Statistic`].
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Measures<T = f64>(pub [T; 6]);

impl Measures {
    pub fn max(self, other: Self) -> Self {
        Self(std::array::from_fn(|at| self.0[at].max(other.0[at])))
    }

    pub fn min(self, other: Self) -> Self {
        Self(std::array::from_fn(|at| self.0[at].min(other.0[at])))
    }

    pub fn scaled(self, factor: f64) -> Self {
        Self(self.0.map(|value| value * factor))
    }

    /// The statistic in which these are furthest over `limit`, and their [`ratio`] there.
    pub fn worst(&self, limit: &Self) -> (Statistic, f64) {
        let ratios =
            Statistic::ALL.map(|statistic| (statistic, ratio(self[statistic], limit[statistic])));
        ratios
            .into_iter()
            .reduce(|worst, next| if next.1 > worst.1 { next } else { worst })
            .expect("there are statistics")
    }
}

/// `deviation / limit`, as a finite number that is at most 1 only for a deviation within its limit.
pub fn ratio(deviation: f64, limit: f64) -> f64 {
    // `min` takes the number where the other is NaN.
    if deviation == 0.0 { 0.0 } else { (deviation / limit).min(f64::MAX) }
}

impl<T> Index<Statistic> for Measures<T> {
    type Output = T;

    fn index(&self, statistic: Statistic) -> &T {
        &self.0[statistic as usize]
    }
}

impl<T> IndexMut<Statistic> for Measures<T> {
    fn index_mut(&mut self, statistic: Statistic) -> &mut T {
        &mut self.0[statistic as usize]
    }
}

impl<T: Serialize> Serialize for Measures<T> {
    fn serialize<S: serde::Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        output.collect_map(Statistic::ALL.map(|statistic| (statistic.name(), &self[statistic])))
    }
}
