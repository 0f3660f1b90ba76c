//! What either edition's header says of a field.

use std::ops::Range;

use anyhow::{Result, ensure};
use twox_hash::XxHash3_64;

use super::definition::Definition;
use super::packing::{Method, Packing};
use super::scaling::TOO_FEW;

/// A global grid of 1 km has fewer.
const MOST_POINTS: usize = 1 << 29;

/// One level of one variable at one time.
#[derive(Clone, Debug)]
pub struct GribField {
    /// The number of its message in the file, from 1.
    pub message: usize,
    pub product: Product,
    pub grid: GribGrid,
    pub packing: Packing,
    /// Positions in the file.
    pub bitmap: Option<Range<u64>>,
    pub data: Range<u64>,
}

/// What a field is, and where and when it is valid.
#[derive(Clone, Debug, Default)]
pub struct Product {
    /// Depends on this message alone, so that every file of a run uses the same.
    pub name: String,
    pub units: &'static str,
    /// Seconds since 1970, if probe can find it. For a sum or an extreme, the end of its period.
    pub time: Option<i64>,
    /// The first and second fixed surface.
    pub level: [Option<f64>; 2],
    /// Orders fields that agree in all of the above: the member's number, the period's length.
    pub rank: [usize; 2],
    /// All of the header that the above do not stand for.
    pub definition: Definition,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct GribGrid {
    pub points: usize,
    /// The dimensions of a rectangular grid, the slower one first.
    pub rectangle: Option<[(&'static str, usize); 2]>,
    /// Of its definition.
    pub checksum: u32,
}

impl GribGrid {
    /// `shape` has the lengths along x and y and the scanning mode, for the kinds that state them.
    pub fn new(points: usize, shape: Option<[usize; 3]>, definition: &[u8]) -> Result<Self> {
        ensure!(
            (1..=MOST_POINTS).contains(&points),
            "its grid has {points} points; probe reads from 1 to {MOST_POINTS}"
        );
        // A reduced grid has rows of different lengths.
        let rectangle = shape.filter(|[x, y, _]| x * y == points).map(|[x, y, scanning_mode]| {
            let by_columns = scanning_mode & 0x20 != 0;
            if by_columns { [("x", x), ("y", y)] } else { [("y", y), ("x", x)] }
        });
        Ok(Self { points, rectangle, checksum: XxHash3_64::oneshot(definition) as u32 })
    }
}

impl GribField {
    /// Checks that the sections agree, and adds the grid to the definition.
    pub fn completed(mut self) -> Result<Self> {
        self.product.definition.product.extend(self.grid.checksum.to_be_bytes());
        let bits = |span: &Range<u64>| 8 * (span.end - span.start) as usize;
        let (points, Packing { count, width, .. }) = (self.grid.points, &self.packing);
        let covered = match &self.bitmap {
            Some(bitmap) => *count <= points && bits(bitmap) >= points,
            None => *count == points,
        };
        ensure!(covered, "its {count} values do not fit its grid of {points} points");
        let simple = matches!(self.packing.method, Method::Simple);
        ensure!(!simple || count * *width as usize <= bits(&self.data), TOO_FEW);
        Ok(self)
    }

    /// Whether a part of it can be read without the rest.
    pub fn is_direct(&self) -> bool {
        self.bitmap.is_none() && self.packing.is_direct()
    }
}
