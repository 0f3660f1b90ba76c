//! What the readers give, before it is put into the order of time.

use crate::formats::Scalar;
use crate::probtest::tables::Triple;

/// One variable of one file.
pub struct Piece {
    /// The file's position among those of its id.
    pub file: usize,
    pub variable: String,
    pub heights: Vec<f64>,
    /// The type of the heights, with any integer as `I64`.
    pub labels: Scalar,
    pub times: Vec<Option<f64>>,
    /// By probtest's definitions, with levels varying fastest. `None` if probtest leaves it out.
    pub stored: Option<Vec<Triple>>,
    /// The physical values of the valid cells, likewise.
    pub physical: Vec<Triple>,
    /// Whether these show anything that `stored` does not.
    pub adds_something: bool,
}
