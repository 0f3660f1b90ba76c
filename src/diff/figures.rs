//! What is told of one variable's differences, and the running sums behind it.

use serde::{Serialize, Serializer};

/// cprnc's figures, with d = |a − b| in physical units over the cells that are valid in both.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Figures {
    pub cells: u64,
    /// Cells that differ in any way.
    pub differing: u64,
    /// Of those, the ones that no bound allows.
    pub beyond: u64,
    /// Of those, the ones missing in one run only, or marked in another way.
    pub mask: u64,
    /// And the ones where NaN or an infinity meets something else.
    pub nonfinite: u64,
    pub max_difference: f64,
    /// The largest d / max(|a|, |b|).
    pub max_relative: f64,
    /// The largest distance in stored values. None where the two are stored differently.
    pub max_ulps: Option<u64>,
    pub rms: f64,
    /// `rms` over the average of the two runs' mean magnitudes.
    pub normalized_rms: f64,
    /// The mean of −log10(d / max(|a|, |b|)) over the cells where d is not 0.
    pub digits: Option<f64>,
    /// The first cell that no bound allows.
    pub first: Option<Cell>,
    /// The cell with the largest d.
    pub worst: Option<Cell>,
}

/// One cell that differs.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Cell {
    /// From 0, through all files of the stream.
    pub step: usize,
    /// From 0, in stored order, without the time dimension. A halo is counted.
    pub index: Vec<usize>,
    /// On request, the same from 1 and in reverse, with the step last.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fortran_index: Option<Vec<usize>>,
    pub a: Value,
    pub b: Value,
}

impl Cell {
    fn place(&self) -> (usize, &[usize]) {
        (self.step, &self.index)
    }
}

/// In JSON a number, or else a word.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Value {
    #[default]
    Missing,
    Physical(f64),
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::Missing => out.serialize_str("missing"),
            Self::Physical(value) if value.is_finite() => out.serialize_f64(value),
            Self::Physical(value) => out.collect_str(&value),
        }
    }
}

/// Sums over some of a variable's cells.
#[derive(Clone, Debug, Default)]
pub(super) struct Tally {
    pub cells: u64,
    /// Valid in both.
    pub valid: u64,
    pub differing: u64,
    pub beyond: u64,
    pub mask: u64,
    pub nonfinite: u64,
    /// Σ (|a| + |b|) / 2
    pub magnitude: f64,
    /// √Σ d², kept as a root so that it cannot overflow.
    pub norm: f64,
    /// Cells where d is not 0, and Σ log2(d / max(|a|, |b|)) over them.
    pub unequal: u64,
    pub log_relative: f64,
    pub max_difference: f64,
    pub max_relative: f64,
    pub max_ulps: u64,
    pub first: Option<Cell>,
    pub worst: Option<Cell>,
}

impl Tally {
    pub fn add(&mut self, other: Self) {
        self.cells += other.cells;
        self.valid += other.valid;
        self.differing += other.differing;
        self.beyond += other.beyond;
        self.mask += other.mask;
        self.nonfinite += other.nonfinite;
        self.magnitude += other.magnitude;
        self.norm = libm::hypot(self.norm, other.norm);
        self.unequal += other.unequal;
        self.log_relative += other.log_relative;
        self.max_relative = self.max_relative.max(other.max_relative);
        self.max_ulps = self.max_ulps.max(other.max_ulps);
        self.first = earlier(self.first.take(), other.first);
        if other.max_difference > self.max_difference {
            (self.max_difference, self.worst) = (other.max_difference, other.worst);
        } else if other.max_difference == self.max_difference {
            self.worst = earlier(self.worst.take(), other.worst);
        }
    }

    pub fn figures(self, stored_alike: bool) -> Figures {
        let valid = self.valid.max(1) as f64;
        let rms = self.norm / valid.sqrt();
        let mean_log = (self.unequal > 0).then(|| self.log_relative / self.unequal as f64);
        Figures {
            cells: self.cells,
            differing: self.differing,
            beyond: self.beyond,
            mask: self.mask,
            nonfinite: self.nonfinite,
            max_difference: self.max_difference,
            max_relative: self.max_relative,
            max_ulps: stored_alike.then_some(self.max_ulps),
            rms,
            normalized_rms: if rms > 0.0 { rms / (self.magnitude / valid) } else { 0.0 },
            digits: mean_log.map(|log| 0.0 - log * std::f64::consts::LOG10_2),
            first: self.first,
            worst: self.worst,
        }
    }
}

fn earlier(a: Option<Cell>, b: Option<Cell>) -> Option<Cell> {
    a.into_iter().chain(b).min_by(|a, b| a.place().cmp(&b.place()))
}
