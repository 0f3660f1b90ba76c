//! Other tools' rules, which see only each level's mean, minimum and maximum.
//!
//! A run is a [`Summary`]. `comparison` measures how far one is from another and names what it
//! lacks; [`probtest`] and [`cosmo`] each say what a distance is and how large it may be.

mod comparison;
pub mod cosmo;
mod literal;
pub mod probtest;
mod summary;

pub use comparison::Comparison;
pub use literal::ProbtestRule;
pub use summary::{MAX, MEAN, MIN, Profile, SUPPLEMENT, Summary, Triple};
