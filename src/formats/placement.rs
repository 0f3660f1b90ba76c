//! Where in a file a variable's values lie, if they lie there as they are.

/// The bytes of a variable that is stored without compression, in row-major chunks.
pub struct Placement {
    /// What is stored of the variable's shape. Any other cell is missing.
    pub extent: Vec<usize>,
    pub chunk: Vec<usize>,
    /// The offset of each chunk that touches the extent, in row-major order.
    pub addresses: Vec<u64>,
    pub big_endian: bool,
}
