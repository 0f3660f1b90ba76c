//! Experiment files.

pub mod acceptance;
