//! Reducing a run to its stats table.

mod table;

pub use table::{Extent, Role, Row, SKETCH, Series, Step, Storage, Table, Timing};
