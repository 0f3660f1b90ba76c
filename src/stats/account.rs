//! A table's inventory as reports give it.

use serde::Serialize;

use super::Table;
use crate::formats::run::inventory::{Basis, Class, Omission};

/// How much of a run's output is in each class.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Account {
    /// Variables.
    pub by_numbers: usize,
    /// Variables of text or of an unreadable type, and files that probe cannot read.
    pub by_digest: usize,
    pub volatile: Vec<LeftOut>,
    pub ignored: Vec<LeftOut>,
    /// The files in which only the numbers that the noise moves are judged.
    pub free_text: Vec<String>,
    pub basis: Basis,
}

/// A file, or `STREAM:VARIABLE`, that is not judged.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct LeftOut {
    pub name: String,
    pub cause: Omission,
}

impl Table {
    pub fn account(&self) -> Account {
        let files = &self.inventory.files;
        let digests = self.series.iter().filter(|series| series.role.is_digest()).count();
        let free_text = files.iter().filter(|file| matches!(file.class, Class::FreeText { .. }));
        let (volatile, ignored) =
            self.left_out().into_iter().partition(|own| own.cause.is_volatile());
        Account {
            by_numbers: self.series.len() - digests,
            by_digest: digests + files.iter().filter(|file| file.has_digest()).count(),
            volatile,
            ignored,
            free_text: free_text.map(|file| file.name.clone()).collect(),
            basis: self.inventory.basis,
        }
    }

    /// All that is not judged. The variables of a file that is left out whole are not named again.
    pub fn left_out(&self) -> Vec<LeftOut> {
        let judged = self.inventory.streams(|_| true);
        let files = self.inventory.files.iter();
        let files = files.filter_map(|file| {
            Some(LeftOut { name: file.name.clone(), cause: file.omission()?.clone() })
        });
        let variables = self.inventory.variables.iter().filter(|own| judged.contains(&*own.stream));
        let variables = variables.map(|own| LeftOut {
            name: format!("{}:{}", own.stream, own.variable),
            cause: own.omission.clone(),
        });
        files.chain(variables).collect()
    }
}

impl std::fmt::Display for LeftOut {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} ({})", self.name, self.cause)
    }
}
