//! What a search tries, and what it learns from that.

use std::rc::Rc;

use anyhow::Result;

use super::build_folder::BuildFolder;

/// A revision, or a mixture of objects.
#[derive(Clone)]
pub(super) struct Point<'a> {
    /// It tells the point from all others of its search, and suits a file's name.
    pub id: String,
    /// For the user.
    pub label: String,
    pub prepare: Prepare<'a>,
}

/// Puts a point's sources or objects into an empty folder, and gives the command that builds it.
type Prepare<'a> = Rc<dyn Fn(&BuildFolder) -> Result<String> + 'a>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Answer {
    Passes,
    Fails,
    /// It did not build, or could not be judged.
    Unknown,
}
