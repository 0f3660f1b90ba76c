//! Reducing a run to its stats table, and pairing one table with another.

mod align;
mod feed;
mod kernel;
mod pairing;
mod reduce;
mod slabs;
mod steps;
mod stored;
mod table;
mod weights;

pub use align::{Alignment, Mismatch, MismatchKind, ROUNDING, align};
pub use pairing::{pair_streams, unread};
pub use reduce::{MAX_ROWS, reduce, reduce_run};
pub use stored::Stored;
pub use table::{Extent, Role, Row, SKETCH, Series, Step, Storage, Table, Timing, show_time};
