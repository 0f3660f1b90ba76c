//! What the crate's root exports: thin types over the layers below, which stay free to change.

mod array;
mod baseline;
mod error;
mod perturbation;
mod reading;
mod table;
mod verdict;

pub use array::{Array, Element};
pub use baseline::{Baseline, Ensemble};
pub use error::{Error, ErrorKind};
pub use perturbation::{Perturbation, Perturbed};
pub use reading::Reading;
pub use table::{Row, Table};
pub use verdict::{Acceptance, Failure, Mismatch, Verdict};
