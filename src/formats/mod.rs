//! File formats: model output behind one reader interface, and Fortran namelists.

pub mod arrays;
mod batches;
mod cells;
pub(crate) mod crew;
mod dataset;
mod detect;
pub mod files;
pub mod grib;
pub(crate) mod hdf5;
pub mod icon_timers;
pub(crate) mod known;
mod library_panic;
pub mod namelist;
pub mod netcdf;
pub(crate) mod parallel;
mod placement;
mod region;
pub mod run;
mod scalar;
mod slabs;
mod spelling;
pub mod statements;
pub mod text;
pub mod unformatted;
pub(crate) mod watch;
pub mod yuprtest;

pub use batches::StepBatches;
pub use cells::{Missing, Packing};
pub use dataset::{
    Attribute, Axis, Dataset, Dimension, Encoding, HALO, Reader, Source, UNNAMED, Variable,
};
pub use detect::{Format, LABEL_KEY, MAX_RANK, Sniffed, open};
pub use library_panic::catch_library_panic;
pub use placement::Placement;
pub use region::{Buffer, Region, unravel};
pub use scalar::{Number, Scalar};
pub use slabs::grow;
pub(crate) use spelling::nearest;
