//! From a failure to its cause: the commit ([`bisect`]) and the object files ([`blame`]).
//!
//! Both ask one question of many *points*, which are revisions or mixtures of objects: does the
//! program that is built from it pass? `binary_search` and `culprits` choose the points, and touch
//! no file. The `Tester` answers. It has the `Builder` run the user's command in an empty
//! `BuildFolder`, gives the program to the runner as a build of its own, judges the run by a
//! `Criterion`, and writes the answer into a `Journal`. The choice of points depends only on the
//! answers, so a search that was killed resumes by starting again with its journal.

mod backup;
mod binary_search;
pub mod bisect;
pub mod blame;
mod build_folder;
mod builder;
mod criterion;
mod culprits;
mod git;
mod journal;
mod mixture;
mod objects;
mod point;
mod symbols;
mod tester;
mod untracked;

use crate::experiment::Experiment;
use crate::workflow::runs::Runner;

/// What both searches are told.
pub struct Search<'a> {
    pub experiment: &'a Experiment,
    pub build: Option<&'a str>,
    /// The script for bash that makes a point's program.
    pub command: &'a str,
    /// A point passes if it gives the good end's bits, and not by the baseline.
    pub bits: bool,
    /// How many points to try at once.
    pub points: Option<usize>,
    pub runner: &'a Runner,
}
