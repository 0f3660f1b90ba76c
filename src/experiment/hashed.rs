//! What goes into a recipe's fingerprint and key. Stored baselines hold the fingerprint, so a change
//! to its parts or their order would make each of them stale.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;

use super::digests::hash;
use super::texts::Texts;
use super::{Experiment, Fingerprint, Recipe, Staged};
use crate::formats::run::Reading;

pub(super) struct Hashed<'a> {
    pub experiment: &'a Experiment,
    pub member: usize,
    pub recipe: &'a Recipe,
    pub texts: &'a Texts,
    /// The files that the run uses where they lie.
    pub named: &'a [Staged],
}

impl Hashed<'_> {
    /// [`Recipe::fingerprint`] and [`Recipe::key`], for a run in `folder`.
    pub fn fingerprint_and_key(&self, folder: &Path) -> Result<(Fingerprint, String)> {
        let fingerprint = Fingerprint {
            executable: self.files(|file| file.stamp.executable)?,
            inputs: self.files(|file| !file.stamp.executable)?,
            settings: self.settings(self.experiment.reading())?,
        };
        // A baseline depends on `[ignore]`. A stored run does not, as it is applied to its table.
        let unignored = Reading { ignored: BTreeMap::new(), ..self.experiment.reading() };
        let of_run = Fingerprint { settings: self.settings(unignored)?, ..fingerprint.clone() };
        let (run, root) = (folder.to_string_lossy(), self.experiment.root.to_string_lossy());
        let local =
            self.texts.all().map(|(_, text)| &text.real).chain(self.texts.command.carried.values());
        let local: Vec<_> = local.map(|text| text.replace(&*run, "").replace(&*root, "")).collect();
        let order: Vec<_> = self.named.iter().map(|file| file.digest).collect();
        let key =
            hash(&(of_run, local, order, &self.recipe.watch.harmless, env!("CARGO_PKG_VERSION")))?;
        Ok((fingerprint, key))
    }

    fn files(&self, wanted: fn(&Staged) -> bool) -> Result<String> {
        let staged = self.recipe.inputs.iter().map(|(name, file)| (name.as_str(), file));
        let all = staged.chain(self.named.iter().map(|file| ("", file)));
        hash(&BTreeSet::from_iter(
            all.filter(|(_, file)| wanted(file)).map(|(name, file)| (name, file.digest)),
        ))
    }

    fn settings(&self, reading: Reading) -> Result<String> {
        let Recipe { fields, resources, watch, .. } = self.recipe;
        let ensemble = &self.experiment.definition.ensemble;
        let noise = (self.member > 0)
            .then(|| (ensemble.seed_of(self.member), ensemble.amplitude, ensemble.noise, fields));
        let layout = [resources.nodes, resources.tasks, resources.cpus_per_task, resources.gpus];
        let portable: Vec<_> =
            self.texts.all().map(|(name, text)| (name, &text.portable)).collect();
        hash(&(portable, noise, layout, reading, &watch.finished, &watch.failed))
    }
}
