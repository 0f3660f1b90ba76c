//! Processes: on this machine, and as Slurm jobs. Nothing here knows what they compute.
//!
//! A [`Process`] is one shell command with a log and a time limit. [`slots::run`] keeps a number
//! of tasks going side by side, and [`slurm`] speaks to the scheduler. While an
//! [`interrupt::Guard`] lives, Ctrl-C makes all of them stop what they started.

pub mod devices;
pub mod interrupt;
pub mod log;
mod process;
mod signs;
pub mod slots;
pub mod slurm;

pub use process::{Ending, Process};
pub use signs::files_matching;
