//! Files of bare values, whose type and shape the user gives.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use anyhow::{Context, Error, Result, ensure};
use serde::{Deserialize, Serialize};

use super::flat::Flat;
use super::{Arrays, Element, bytes_of, numpy, unnamed};
use crate::formats::{Dataset, Dimension, Scalar, files, unformatted};

const BIG_ENDIAN: &str = "big-endian";

/// What a raw file holds, written as `big-endian float32 50x40x30`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Raw {
    scalar: Scalar,
    big_endian: bool,
    /// Of one step, with the fastest dimension last. With none, all values are one step.
    shape: Vec<usize>,
}

impl FromStr for Raw {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parse = || {
            let mut words = text.split_whitespace().peekable();
            let order = words.next_if(|word| [BIG_ENDIAN, "little-endian"].contains(word));
            let name = words.next()?;
            let scalar = Scalar::NUMERIC.into_iter().find(|scalar| scalar.to_string() == name)?;
            let sizes = words.next().into_iter().flat_map(|shape| shape.split('x'));
            let shape = sizes.map(|len| len.parse().ok().filter(|len| *len > 0));
            let (shape, big_endian) = (shape.collect::<Option<_>>()?, order == Some(BIG_ENDIAN));
            words.next().is_none().then_some(Self { scalar, big_endian, shape })
        };
        parse().with_context(|| {
            format!("'{text}' is no type and shape; write it like 'float64 40x30' or 'big-endian float32 50x40x30'")
        })
    }
}

impl fmt::Display for Raw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let order = if self.big_endian { BIG_ENDIAN } else { "" };
        let shape = Vec::from_iter(self.shape.iter().map(usize::to_string)).join("x");
        f.write_str(format!("{order} {} {shape}", self.scalar).trim())
    }
}

impl From<Raw> for String {
    fn from(raw: Raw) -> Self {
        raw.to_string()
    }
}

impl TryFrom<String> for Raw {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl Raw {
    pub fn open(&self, path: &Path) -> Result<Dataset> {
        files::refuse_lfs_pointer(path)?;
        self.describe(path).with_context(|| format!("cannot read {}", path.display()))
    }

    fn describe(&self, path: &Path) -> Result<Dataset> {
        let (file, element) = (path.metadata()?, Element::plain(self.scalar, self.big_endian));
        ensure!(file.is_file(), "it is not a plain file");
        // Each value would be made of the halves of two, and noise would land in their first digits.
        ensure!(
            !unformatted::is_misaligned(path, element.size),
            "it is a Fortran sequential file, whose record marks are no {} values; write it with \
             access='stream'",
            self.scalar
        );
        let (len, step) = (file.len() as usize, bytes_of(&self.shape, element.size)?);
        ensure!(
            len > 0 && len % step == 0,
            "it has {len} bytes, and {self} takes a multiple of {step}; correct the type or the shape, \
             or write the file again"
        );
        let first = if self.shape.is_empty() { "cell" } else { "record" };
        let dimensions = [vec![Dimension::named(first, len / step)], unnamed(&self.shape)].concat();
        let shape = dimensions.iter().map(|dimension| dimension.len).collect();
        let records = Flat { file: None, offset: 0, shape, record_size: element.size };
        let mut arrays = Arrays::default();
        arrays.add(numpy::ONLY_NAME, &dimensions, &Vec::new(), &element, records);
        arrays.finish(path)
    }
}

#[cfg(test)]
mod tests {
    use super::Raw;

    #[test]
    fn it_is_written_as_it_is_read() {
        for text in ["float64", "int16 7", "big-endian float32 50x40x30"] {
            assert_eq!(text.parse::<Raw>().unwrap().to_string(), text);
        }
        for text in ["", "real 3", "float32 3x0", "float32 3 4", "float32 big-endian"] {
            assert!(text.parse::<Raw>().is_err(), "{text}");
        }
    }
}
