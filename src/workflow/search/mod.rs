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
mod journal;
mod mixture;
mod objects;
mod point;
mod settings;
mod symbols;
mod tester;
mod untracked;

pub use settings::Search;
