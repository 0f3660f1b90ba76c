//! Members, builds and modes are all `[model]` with something laid over it.

use std::collections::HashSet;

use anyhow::Result;

use super::definition::{BaselineSettings, Members};
use super::{EnsembleSettings, Experiment, MOST_MEMBERS, Mode, Settings, Value};

/// One way to run an experiment. The default is the reference.
#[derive(Clone, Debug, Default)]
pub struct Variant {
    pub build: Option<String>,
    pub mode: Option<Mode>,
    /// From 1. The reference and the candidates are 0, and unperturbed.
    pub member: usize,
}

impl Variant {
    pub fn member(member: usize) -> Self {
        Self { member, ..Self::default() }
    }

    /// With `None`, `[model]` itself.
    pub fn build(build: Option<&str>) -> Self {
        Self { build: build.map(str::to_owned), ..Self::default() }
    }

    /// The settings that apply, the strongest last.
    pub(super) fn layers(&self, experiment: &Experiment) -> Result<Vec<Settings>> {
        let definition = &experiment.definition;
        let mut layers = vec![
            definition.model.clone(),
            definition.platform.clone(),
            definition.ensemble.settings(),
        ];
        if let Some(build) = &self.build {
            layers.push(experiment.build(build)?.clone());
        }
        layers.extend(self.mode.iter().map(|mode| mode.settings.clone()));
        layers.extend(self.mode.iter().filter_map(|mode| mode.refinement.clone()));
        Ok(layers)
    }

    /// Why the experiment says not to run this, if it does.
    pub fn skip(&self, experiment: &Experiment) -> Result<Option<String>> {
        Ok(self.layers(experiment)?.into_iter().find_map(|layer| layer.skip))
    }

    /// What the machine has to have: "gpu", or programs.
    pub fn needs(&self, experiment: &Experiment) -> Result<Vec<String>> {
        Ok(self.layers(experiment)?.into_iter().flat_map(|layer| layer.needs).collect())
    }
}

impl EnsembleSettings {
    /// The numbers that the experiment lists, if it does.
    pub(super) fn listed(&self) -> &[usize] {
        match &self.given {
            Members::Count(_) => &[],
            Members::Numbers(numbers) => numbers,
        }
    }

    /// The numbers of the first `count` members: those that are listed, then the others from 1.
    pub fn numbers(&self, count: usize) -> Vec<usize> {
        let listed: HashSet<_> = self.listed().iter().collect();
        let others = (1..).filter(|number| !listed.contains(number));
        self.listed().iter().copied().chain(others).take(count).collect()
    }

    /// The relative amplitude, unless the stored type of `fields` decides.
    pub fn nominal_amplitude(&self) -> f64 {
        self.amplitude.unwrap_or(1e-14)
    }

    /// A member's seed: positive, within 31 bits, and 0 for the reference.
    ///
    /// Neighbouring seeds give correlated streams in the simple generators that models use, so
    /// the member's number goes through a mixer. Each of its steps is a bijection on 31 bits that
    /// keeps 0, so no two members share a seed. Stored baselines depend on these values.
    pub fn seed_of(&self, member: usize) -> u32 {
        const MASK: u64 = (1 << 31) - 1;
        if member == 0 {
            return 0;
        }
        let mut x = 1 + (u64::from(self.seed) * MOST_MEMBERS as u64 + member as u64 - 1) % MASK;
        for multiplier in [0x2c1b_3c6d, 0x297a_2d39, 0x45d9_f3b1] {
            x = (x * multiplier) & MASK;
            x ^= x >> 15;
        }
        x as u32
    }

    /// A member's own amplitude, for models like CAM that draw the same noise in every run. It
    /// lies between a half and the whole of the amplitude, and its sign alternates.
    pub fn pertlim_of(&self, member: usize) -> f64 {
        if member == 0 {
            return 0.0;
        }
        // Multiples of the golden ratio keep as far apart as any sequence can.
        let place =
            (member as f64 + f64::from(self.seed) * MOST_MEMBERS as f64) * 0.618_033_988_749_895;
        let size = self.nominal_amplitude() * (0.5 + 0.5 * place.fract());
        if member % 2 == 1 { size } else { -size }
    }

    /// What `[ensemble]` lays over `[model]` in every run.
    pub(super) fn settings(&self) -> Settings {
        let Self { namelist, namelist_add, env, .. } = self.clone();
        Settings { namelist, namelist_add, env, ..Settings::default() }
    }
}

impl BaselineSettings {
    /// What turns the reference into the command that describes it.
    pub(super) fn describing(&self) -> Settings {
        Settings { command: self.describe.clone(), ..Settings::default() }
    }
}

impl Experiment {
    /// How many cores one run is taken to use: the variables `ranks` × `threads`, where they are
    /// whole numbers. `OMP_NUM_THREADS` in `env` stands in for `threads`.
    pub fn cores_per_run(&self) -> usize {
        let count = |value: Option<&Value>| match value? {
            Value::Integer(count) => usize::try_from(*count).ok().filter(|&count| count > 0),
            Value::Text(text) => text.parse().ok().filter(|&count| count > 0),
            _ => None,
        };
        let layers = [&self.definition.platform, &self.definition.model];
        let var = |name| layers.iter().find_map(|layer| layer.vars.get(name));
        let env = layers.iter().find_map(|layer| layer.env.get("OMP_NUM_THREADS"));
        let threads = count(var("threads")).or_else(|| count(env));
        count(var("ranks")).unwrap_or(1).saturating_mul(threads.unwrap_or(1))
    }
}
