//! Processes: on this machine, and as Slurm jobs. Nothing here knows what they compute.
//!
//! A [`Process`] is a shell command with a log and a time limit, and a `LogMonitor` looks for the
//! failures that its exit status hides. [`slots::run`] keeps a number
//! of tasks going side by side, and [`slurm`] speaks to the scheduler. While an
//! [`interrupt::Guard`] lives, Ctrl-C makes all of them stop what they started.

mod crashes;
pub mod devices;
mod group;
pub mod interrupt;
pub mod log;
mod log_monitor;
mod process;
pub mod slots;
pub mod slurm;
mod trap;

pub use log_monitor::files_matching;
pub use process::{Ending, Process};
