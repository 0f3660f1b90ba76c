//! A run's output as streams of files.

mod reading;

pub use reading::{Output, Patterns, Reading};
