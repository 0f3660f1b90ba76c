//! Did this build of a numerical model change the answer by more than rounding can explain?
//!
//! Data flows one way: input → [`perturb`] → [`runner`] → [`formats`] → [`stats`] →
//! [`tolerance`] → [`check`] → [`report`]. Each module imports only those listed above it here;
//! `tests/layers.rs` holds them to that.
//!
//! # Example
//!
//! ```no_run
#![doc = include_str!("../examples/judge.rs")]
//! ```

// Digests and the fast path take values in memory for their little-endian bytes.
#[cfg(target_endian = "big")]
compile_error!("probe needs a little-endian host");

pub mod formats;

pub mod experiment;

pub mod runner;

pub mod perturb;

pub mod stats;

pub mod tolerance;

pub mod check;

pub mod diff;

pub mod ect;

pub mod store;

pub mod report;

pub mod workflow;

pub mod model;

pub mod probtest;

pub mod cli;
