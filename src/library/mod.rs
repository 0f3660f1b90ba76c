//! What the crate's root exports: thin types over the layers below, which stay free to change.

mod archive;
mod array;
mod baseline;
mod comparison;
mod error;
mod layout;
mod perturbation;
mod reading;
mod table;
mod values;
mod verdict;

pub use archive::{Archive, Field, Savepoint};
pub use array::{Array, Element};
pub use baseline::{Baseline, Ensemble};
pub use comparison::{Comparison, Difference, Side};
pub use error::{Error, ErrorKind};
pub use layout::Layout;
pub use perturbation::{Perturbation, Perturbed};
pub use reading::Reading;
pub use table::{Row, Table};
pub use verdict::{Acceptance, Failure, Mismatch, Override, Verdict};
