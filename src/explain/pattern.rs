//! What can be seen in a difference, with the evidence for it.

use serde::Serialize;

/// Indices are the file's and count from 0. A `misfit` is the share of a cell's difference that the
/// pattern leaves unexplained; nine cells in ten fit better.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Pattern {
    /// Along the sides of the domain, or along `seams` within it. With neither, along thin lines
    /// across the map of an unstructured grid.
    Edge {
        sides: Vec<Side>,
        seams: Vec<Seams>,
        #[serde(flatten)]
        evidence: Confinement,
    },
    /// In `width` cells of every `period`, starting at `first`.
    Stride {
        /// Several if the cells are counted through them as through one.
        dimensions: Vec<String>,
        period: usize,
        first: usize,
        width: usize,
        #[serde(flatten)]
        evidence: Confinement,
    },
    FewCells {
        cells: usize,
        /// The share of their columns that have no neighbour among the others.
        isolated: f64,
        among: Among,
    },
    Level {
        /// Set if the levels have several dimensions, and `level` is an index of this one.
        dimension: Option<String>,
        level: usize,
        of_levels: usize,
        #[serde(flatten)]
        evidence: Confinement,
    },
    /// The candidate has at index i what the reference has at i − `by`. The dimension is `None`
    /// for steps.
    Shift {
        dimension: Option<String>,
        by: isize,
        misfit: f64,
    },
    /// The candidate has the reference's values in reverse order.
    Flip {
        dimension: String,
        misfit: f64,
    },
    /// The candidate has this one value, whatever the reference has.
    Constant {
        value: f64,
    },
    /// The candidate is the reference times 1 + `change`.
    Scale {
        change: f64,
        digit: u32,
        misfit: f64,
    },
    Offset {
        offset: f64,
        misfit: f64,
    },
    /// The candidate has changed 1 + `change` times as much as the reference since the last step.
    Tendency {
        change: f64,
        digit: u32,
        misfit: f64,
    },
    SinglePrecision {
        /// The largest difference over the field's largest magnitude.
        size: f64,
        /// The candidate's values are float32 numbers, and the reference's are not.
        rounded: bool,
    },
    /// Where another variable of the reference has, or has not, a certain value.
    Mask {
        variable: String,
        /// `None` stands for missing.
        value: Option<f64>,
        equal: bool,
        #[serde(flatten)]
        evidence: Confinement,
    },
    /// No pattern, and most cells differ.
    Everywhere,
    /// No pattern, and most cells do not differ.
    None,
}

impl Pattern {
    pub fn is_claim(&self) -> bool {
        !matches!(self, Self::Everywhere | Self::None)
    }

    /// Whether only code makes it. Physics, too, can keep an error to a level or a cloud.
    pub fn is_of_indices(&self) -> bool {
        matches!(
            self,
            Self::Edge { .. } | Self::Stride { .. } | Self::Shift { .. } | Self::Flip { .. }
        )
    }
}

/// The first or last `width` cells of a dimension.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Side {
    pub dimension: String,
    pub last: bool,
    /// `None` if `dimension` is a coordinate of an unstructured grid.
    pub width: Option<usize>,
}

/// Whole rows or columns.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Seams {
    pub dimension: String,
    pub indices: Vec<usize>,
}

/// How closely some cells keep to a part of the field.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Confinement {
    pub among: Among,
    /// The share of those cells that lie in the part.
    pub inside: f64,
    /// The part's share of the field.
    pub area: f64,
    /// The share of the part that those cells fill.
    pub filled: f64,
}

/// The cells that a pattern was seen in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Among {
    /// All that are beyond their limits.
    Differing,
    /// Those within a factor of ten of the furthest.
    Core,
}
