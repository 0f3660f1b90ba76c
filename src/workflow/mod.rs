//! What the commands on experiments do, from the file to the verdict.
//!
//! Each module uses only those listed before it.

pub mod runs;

pub mod compare;

pub mod draft;

mod git;

pub mod origin;

pub mod freshness;

pub mod proposal;

pub mod derive;

pub mod twin;

pub mod stable;

pub mod judge;

pub mod explain;

pub mod rerun;

mod timers;

pub mod identity;

pub mod suite;

pub mod search;
