//! The order in which a file's groups were created, which for savepoints is that of execution.

use std::collections::HashMap;

use crate::formats::Variable;

/// The groups of a file, each before those in it.
#[derive(Default)]
pub struct Groups {
    /// Each path with a final slash, and the highest address of what lies directly in the group.
    all: Vec<(String, u64)>,
    /// Set if some group does not record the order of the groups in it.
    pub(super) is_untracked: bool,
}

impl Groups {
    pub fn add(&mut self, prefix: &str, highest_address: u64) {
        self.all.push((prefix.to_owned(), highest_address));
    }

    /// Sorts variables by group, and by name within each. Without a record, addresses tell the
    /// order: the library adds to the end of a file, except where a small object fits into a gap.
    pub fn sort<T>(mut self, variables: &mut [(Variable, T)]) {
        if self.is_untracked {
            self.all.sort_by_key(|(prefix, address)| (!prefix.is_empty(), *address));
        }
        let ranks: HashMap<_, _> = self.all.iter().map(|(prefix, _)| &**prefix).zip(0..).collect();
        variables
            .sort_by_cached_key(|(own, _)| (ranks.get(own.group()).copied(), own.name.clone()));
    }
}
