//! Other tools' tables: probtest's CSV files and COSMO's TOLERANCE.

pub mod cosmo;
pub mod number;
pub mod probtest;
