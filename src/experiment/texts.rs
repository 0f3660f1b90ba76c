//! The texts of one run, each as it is on this machine and as the fingerprint has it.

use std::collections::BTreeMap;

use super::edits::Edit;
use super::shell::Scripts;
use super::template::Text;

/// The changes to each namelist file, with their values.
pub(super) type Edits = BTreeMap<String, Vec<(Edit, Text)>>;

pub(super) struct Texts {
    pub command: Scripts,
    pub env: BTreeMap<String, Text>,
    pub edits: Edits,
}

impl Texts {
    /// The environment variables and namelist keys, by name.
    pub fn values(&self) -> impl Iterator<Item = (&str, &Text)> {
        let env = self.env.iter().chain(&self.command.outside);
        let edits = self.edits.values().flatten().map(|(edit, text)| (edit.key(), text));
        env.map(|(name, text)| (name.as_str(), text)).chain(edits)
    }

    /// The scripts, which have no name, and then the values.
    pub fn all(&self) -> impl Iterator<Item = (&str, &Text)> {
        self.command.scripts.iter().map(|script| ("", script)).chain(self.values())
    }

    pub fn real_env(&self) -> BTreeMap<String, String> {
        let own = self.env.iter().map(|(name, text)| (name.clone(), text.real.clone()));
        own.chain(self.command.carried.clone()).collect()
    }

    pub fn real_edits(&self) -> BTreeMap<String, Vec<Edit>> {
        let files = self.edits.iter();
        files
            .map(|(file, edits)| (file.clone(), edits.iter().map(|own| own.0.clone()).collect()))
            .collect()
    }
}
