//! What the commands on experiments do, from the file to the verdict.

pub mod derive;
pub mod draft;
pub mod identity;
pub mod judge;
pub mod runs;
pub mod service;
pub mod stable;
