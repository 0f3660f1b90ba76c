//! What every file format looks like to the rest of probe.
//!
//! A [`Dataset`] is a parsed header: plain data about [`Variable`]s, with no open file, so a run
//! may have thousands. [`Dataset::open`] gives a [`Reader`], which many threads can ask for
//! rectangular [`Region`]s of a variable, in the stored type.

use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::statements::Statements;
use super::{Placement, Region, Scalar};

/// The header of one file.
pub struct Dataset {
    pub path: PathBuf,
    /// Groups come in the order of their creation, where the format tells it.
    pub variables: Vec<Variable>,
    pub statements: Statements,
    pub source: Box<dyn Source>,
}

impl Dataset {
    /// One that states nothing beside its variables.
    pub fn new(path: &Path, variables: Vec<Variable>, source: Box<dyn Source>) -> Self {
        Self { path: path.to_owned(), variables, statements: Statements::default(), source }
    }

    pub fn open(&self) -> Result<Box<dyn Reader + '_>> {
        self.source.open(self)
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.variables.iter().position(|variable| variable.name == name)
    }
}

/// Whatever a format has to remember of a header in order to find the values.
pub trait Source: Send + Sync {
    fn open<'a>(&'a self, dataset: &'a Dataset) -> Result<Box<dyn Reader + 'a>>;

    /// For a format that needs its source back in order to edit a copy.
    fn as_any(&self) -> Option<&dyn std::any::Any> {
        None
    }
}

/// An open file. Variables are given by their position in [`Dataset::variables`].
pub trait Reader: Sync {
    /// The shape of what must be decoded as a whole, such as a compressed chunk or a GRIB
    /// message. Regions made of whole units decode nothing twice. `None`: any region is cheap.
    fn unit(&self, _variable: usize) -> Option<Vec<usize>> {
        None
    }

    /// Fills `bytes` with the region's values: row-major, stored type, the host's byte order.
    /// `bytes` has exactly the region's size and is aligned for any scalar.
    fn read(&self, variable: usize, region: &Region, bytes: &mut [u8]) -> Result<()>;

    /// Set if the variable has a small record for each index of its first dimension, with those of
    /// other variables between them: the bytes of one record. See [`super::StepBatches`].
    fn small_record(&self, _variable: usize) -> Option<usize> {
        None
    }

    /// The same reader, with these small records of `variables` fetched in a few large reads.
    /// `None` if that fails or gains nothing.
    fn holding(
        &self,
        _variables: &[usize],
        _records: Range<usize>,
    ) -> Option<Box<dyn Reader + '_>> {
        None
    }

    /// Where the values can be overwritten in a copy of the file, if they are stored as they are.
    fn placement(&self, _variable: usize) -> Result<Option<Placement>> {
        Ok(None)
    }
}

/// What a file's header says of one array.
#[derive(Clone, Debug, PartialEq)]
pub struct Variable {
    /// `group/name` for a variable in a group.
    pub name: String,
    pub scalar: Scalar,
    pub dimensions: Vec<Dimension>,
    /// With their CF meanings: `units`, `_FillValue`, `scale_factor` and so on.
    pub attributes: Vec<(String, Attribute)>,
    pub encoding: Encoding,
}

impl Variable {
    /// Binary, and without attributes.
    pub fn new(name: String, scalar: Scalar, dimensions: Vec<Dimension>) -> Self {
        Self { name, scalar, dimensions, attributes: Vec::new(), encoding: Encoding::Binary }
    }

    pub fn shape(&self) -> Vec<usize> {
        self.dimensions.iter().map(|dimension| dimension.len).collect()
    }

    pub fn attribute(&self, name: &str) -> Option<&Attribute> {
        self.attributes.iter().find(|(key, _)| key == name).map(|(_, value)| value)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        match self.attribute(name)? {
            Attribute::Text(text) => {
                Some(text.trim_matches(|c: char| c == '\0' || c.is_whitespace()))
            }
            _ => None,
        }
    }

    pub fn number(&self, name: &str) -> Option<f64> {
        match self.attribute(name)? {
            Attribute::Floats(values) => values.first().copied(),
            Attribute::Integers(values) => values.first().map(|&value| value as f64),
            Attribute::Text(text) => text.trim().parse().ok(),
        }
    }

    /// The name without its group.
    pub fn short_name(&self) -> &str {
        self.name.rsplit('/').next().unwrap_or_default()
    }

    /// The path of its group with a final slash, or nothing.
    pub fn group(&self) -> &str {
        &self.name[..self.name.len() - self.short_name().len()]
    }

    /// Whether this holds the labels of its own, single dimension, as `lev(lev)` does.
    pub fn is_coordinate(&self) -> bool {
        matches!(&self.dimensions[..], [only] if only.name == self.short_name())
    }
}

/// The attribute in which a format gives the cells of halo at both ends of each dimension.
pub const HALO: &str = "probe_halo";

/// The value of a variable's attribute.
#[derive(Clone, Debug, PartialEq)]
pub enum Attribute {
    Text(String),
    Floats(Vec<f64>),
    Integers(Vec<i128>),
}

/// How finely the file holds a variable's values.
#[derive(Clone, Debug, PartialEq)]
pub enum Encoding {
    /// As finely as the scalar type, or `scale_factor` on integers, says.
    Binary,
    /// Decoded to float64 from GRIB packing. It has the distance between neighbouring packed
    /// values for each (step, level), levels varying fastest.
    Grib(Vec<f64>),
    /// Parsed to float64 from decimal text. It has the value of the last printed digit for each
    /// (step, level), levels varying fastest.
    Text(Vec<f64>),
    /// Like `Text`, for a field that the model reduced itself: the single horizontal dimension
    /// holds its mean, minimum and maximum, in that order.
    Summary(Vec<f64>),
    /// Of a type that probe cannot read, named here. Reports list such a variable as unchecked.
    Unsupported(&'static str),
}

/// One axis of a variable, as the file names it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Dimension {
    pub name: String,
    pub len: usize,
    pub unlimited: bool,
    /// Set where the format itself says what the dimension is; nothing overrides that.
    pub axis: Option<Axis>,
}

/// How the name of a dimension starts if the file gives it none. The rest of it means nothing.
pub const UNNAMED: &str = "phony_dim_";

impl Dimension {
    pub fn is_unnamed(&self) -> bool {
        self.name.starts_with(UNNAMED)
    }

    /// One whose meaning is still to be inferred.
    pub fn named(name: &str, len: usize) -> Self {
        Self { name: name.to_owned(), len, unlimited: false, axis: None }
    }

    pub fn along(axis: Axis, name: &str, len: usize) -> Self {
        Self { name: name.to_owned(), len, unlimited: false, axis: Some(axis) }
    }
}

/// What a dimension means to the statistics: horizontal ones are reduced, the others make rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Axis {
    Time,
    Level,
    Horizontal,
}
