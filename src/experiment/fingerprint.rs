//! What tells whether a stored run or baseline still stands for its experiment.

use serde::{Deserialize, Serialize};

/// Hashes of what decides a result. They hold no path of this machine and no time.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint {
    /// The content of the programs that the experiment names or stages.
    pub executable: String,
    /// The content of its other files.
    pub inputs: String,
    /// The command, environment, namelist keys, perturbation and output streams.
    pub settings: String,
}

impl Fingerprint {
    /// The names of the parts in which `other` differs.
    pub fn differences(&self, other: &Self) -> Vec<&'static str> {
        let parts = [
            ("executable", self.executable != other.executable),
            ("inputs", self.inputs != other.inputs),
            ("settings", self.settings != other.settings),
        ];
        parts.into_iter().filter_map(|(name, differs)| differs.then_some(name)).collect()
    }
}
