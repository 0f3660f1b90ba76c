//! The scheduled job.
//!
//! [`suite::run`] gives the builds and modes of the [`choice`] of experiments to the runner in one
//! batch, and judges them (`items`). [`freshness`] says what no longer matches a baseline; a
//! refreshed one that differs becomes a [`proposal`]. [`history`] remembers each suite, and
//! [`reports`] writes its files.

pub mod choice;
pub mod freshness;
pub mod history;
mod items;
pub mod proposal;
pub mod reports;
pub mod suite;
