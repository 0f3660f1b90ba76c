//! Reducing a run to its stats table, and pairing one table with another.

mod account;
mod align;
mod feed;
mod files;
mod kernel;
mod omit;
mod onset;
mod pairing;
mod quantile;
mod reduce;
mod rows;
mod slabs;
mod stamps;
mod stated;
mod steps;
mod stored;
mod table;
mod weights;

pub use account::{Account, LeftOut};
pub use align::{Alignment, Mismatch, MismatchKind, ROUNDING, align, align_at};
pub use omit::keep;
pub use onset::{Onset, Timeline};
pub use pairing::pair_streams;
pub use quantile::{median, quantile};
pub use reduce::{MAX_ROWS, reduce, reduce_run};
pub use stated::{Change, contrast};
pub use steps::has_single_digits;
pub use stored::RawField;
pub use table::{Extent, Role, Row, SKETCH, Series, Step, Storage, Table, Timing, show_time};
