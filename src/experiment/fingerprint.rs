//! What tells whether a stored run or baseline still stands for its experiment.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::digests::hash;
use super::{Experiment, Resolver, Variant};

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

impl Experiment {
    /// The fingerprint of the whole ensemble, whatever its size: the reference, the perturbation
    /// and the sound builds. It reads their files and runs nothing.
    pub fn fingerprint(&self) -> Result<Fingerprint> {
        let sound = self.definition.ensemble.builds.iter().map(|build| Variant::build(Some(build)));
        let mut resolver = Resolver::new(self);
        let mut all = Vec::new();
        for variant in [Variant::default(), Variant::member(1)].into_iter().chain(sound) {
            if variant.skip(self)?.is_none() {
                all.push(
                    resolver
                        .resolve(&variant, "run", &self.ensemble_folder().join("run"))?
                        .fingerprint,
                );
            }
        }
        let part =
            |part: fn(&Fingerprint) -> &String| hash(&all.iter().map(part).collect::<Vec<_>>());
        Ok(Fingerprint {
            executable: part(|one| &one.executable)?,
            inputs: part(|one| &one.inputs)?,
            settings: part(|one| &one.settings)?,
        })
    }
}
