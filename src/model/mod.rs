//! The bundled model: two layers of moist, rotating shallow water on a doubly periodic plane.
//!
//! Radiation keeps up a pair of jets, and rain lifts mass from the lower layer to the upper one,
//! which drives convection that amplifies rounding noise by many orders within days.
//!
//! [`ModelSettings`] describe a run and [`run`] does it. A `State` is what files hold. An `Engine`
//! advances its own copy of it, on the CPU or with CUDA, by two per-cell kernels: `dynamics` and
//! `physics`. A [`Build`] says how those round, and which bug is planted in them.
//!
//! The CPU engine uses only IEEE arithmetic and the `libm` crate, so it gives the same bits on
//! every machine.

mod build;
mod constants;
mod cpu;
pub mod cuda;
mod dynamics;
mod engine;
mod files;
mod initial;
mod physics;
mod radiation;
mod real;
mod settings;
mod simulation;
mod state;

pub use build::{Bug, Build, Detection, Variant, catalogue};
pub use settings::{Device, KEYS, Key, ModelSettings, Precision};
pub use simulation::{Completion, run, write_initial};
pub use state::Grid;
use state::{Prognostic, State};
