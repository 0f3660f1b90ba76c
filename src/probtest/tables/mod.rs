//! probtest's tables and its rule, and COSMO's rule beside it. Both see only each level's mean,
//! minimum and maximum.
//!
//! A run is a set of [`Profiles`], which [`csv`] reads and writes. `comparison` measures how far
//! one run is from another and names what it lacks. [`rule`] and [`cosmo`] each say what a distance
//! is and how large it may be. `literal` applies probtest's rule to probe's own tables.

mod comparison;
pub mod cosmo;
pub mod csv;
mod literal;
pub mod number;
mod profiles;
pub mod records;
pub mod rule;

pub use comparison::Distances;
pub use literal::ProbtestRule;
pub use profiles::{MAX, MEAN, MIN, Profile, Profiles, SUPPLEMENT, Triple};
