//! Did this build of a numerical model change the answer by more than rounding can explain?
//!
//! 1. A [`Perturbation`] puts noise in the last digits of the model's input.
//! 2. Each run becomes a [`Table`] of statistics, from its files or from [`Array`]s in memory.
//! 3. An [`Ensemble`] of such tables gives a [`Baseline`], which you can save and load.
//! 4. The baseline judges the table of a new build, and gives a [`Verdict`].
//!
//! The `probe` command runs the same code, and reads and writes the same files.
//!
//! # Example
//!
//! A model cools the air. One port of it only rounds differently, and another has a wrong constant.
//!
//! ```
//! use probe::ndarray::Array2;
//! use probe::{Array, Baseline, Ensemble, Perturbation, Reading, Table};
//!
//! fn named(temperature: &Array2<f64>) -> [Array<'_>; 1] {
//!     [Array::new("T", &["lev", "cell"], temperature.view()).units("K")]
//! }
//! let model = |input: &Array2<f64>| input.mapv(|t| t - 0.1 * (t - 250.0));
//! let port = |input: &Array2<f64>| input.mapv(|t| 0.9 * t + 25.0);
//! let bug = |input: &Array2<f64>| input.mapv(|t| 0.9 * t + 25.000_001);
//! let input = Array2::from_shape_fn((4, 500), |(k, i)| 280.0 - k as f64 + (i as f64).sin());
//!
//! // Run the reference twice, and ten members with noise in their input.
//! let reference = Table::from_arrays(&named(&model(&input)), &Reading::default())?;
//! let reading = reference.reading();
//! let twin = Table::from_arrays(&named(&model(&input)), &reading)?;
//! let mut ensemble = Ensemble::new(reference, 1e-14).twin(twin);
//! for seed in 1..=10 {
//!     let noisy = Perturbation::new(seed).amplitude(1e-14).apply(&named(&input))?.take("T")?;
//!     let member = Table::from_arrays(&named(&model(&noisy)), &reading)?;
//!     ensemble = ensemble.member(&format!("seed {seed}"), member);
//! }
//! # let scratch = tempfile::tempdir().unwrap();
//! # let folder = scratch.path().join("baseline");
//! ensemble.derive()?.save(&folder)?;
//!
//! // Later, judge other builds.
//! let baseline = Baseline::load(&folder)?;
//! let table = Table::from_arrays(&named(&port(&input)), &baseline.reading())?;
//! let verdict = baseline.judge("port", &table)?;
//! assert!(verdict.passed(), "{verdict}");
//!
//! let table = Table::from_arrays(&named(&bug(&input)), &baseline.reading())?;
//! let verdict = baseline.judge("bug", &table)?;
//! assert!(!verdict.passed());
//! assert_eq!(verdict.failures().next().unwrap().variable, "T");
//! # Ok::<(), probe::Error>(())
//! ```
//!
//! For output on disk, use [`Table::read`] and [`Perturbation::apply_to_file`].

#![deny(missing_docs, clippy::undocumented_unsafe_blocks)]

// Digests and the fast path take values in memory for their little-endian bytes.
#[cfg(target_endian = "big")]
compile_error!("probe needs a little-endian host");

pub use experiment::Noise;
pub use library::{
    Acceptance, Archive, Array, Baseline, Comparison, Difference, Element, Ensemble, Error,
    ErrorKind, Failure, Field, Layout, Mismatch, Override, Perturbation, Perturbed, Reading, Row,
    Savepoint, Side, Table, Verdict,
};
/// The version of `ndarray` whose views an [`Array`] takes.
pub use ndarray;
pub use workflow::derive::Kept;

#[doc(hidden)]
pub mod internal;
mod library;

// The layers, as docs/ARCHITECTURE.md draws them. `missing_docs` would ask for a comment on every
// field that `internal` can reach, although users see none of them.
#[allow(missing_docs)]
mod check;
mod cli;
mod diff;
#[allow(missing_docs)]
mod ect;
#[allow(missing_docs)]
mod experiment;
mod explain;
#[allow(missing_docs)]
mod formats;
#[allow(missing_docs)]
mod model;
#[allow(missing_docs)]
mod outcome;
mod perturb;
#[allow(missing_docs)]
mod probtest;
#[allow(missing_docs)]
mod report;
mod runner;
#[allow(missing_docs)]
mod stats;
#[allow(missing_docs)]
mod store;
#[allow(missing_docs)]
mod tolerance;
#[allow(missing_docs)]
mod workflow;
