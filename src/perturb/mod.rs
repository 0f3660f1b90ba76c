//! Noise in the last digits of a model's input.
//!
//! [`perturb_file`] finds the [`Targets`] in a file, settles the [`Amplitude`] from their stored
//! types, and writes a copy in which [`Noise`] has moved them. Other random numbers can be put
//! through [`Targets::write`]. [`InMemory`] gives arrays the same noise.

mod amplitude;
mod arrays;
mod cells;
mod chacha;
mod copy;
mod hdf5;
mod memory;
mod noise;
mod ranges;
mod text;

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

pub use crate::experiment::Noise;
use crate::formats::arrays::raw::Raw;
pub use amplitude::Amplitude;
pub use cells::Changed;
pub use copy::Targets;
pub use memory::InMemory;

/// What to do to one file for one member.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Perturbation {
    /// `group/name` for a variable in a group.
    pub variables: Vec<String>,
    /// With none, it follows the coarsest stored type: 1e-14, 1e-6 for float32, or 1 ULP.
    pub amplitude: Option<f64>,
    pub noise: Noise,
    pub seed: u64,
    /// Stored values that mark a missing cell although the file does not say so.
    pub missing: Vec<f64>,
    /// Set if the file holds bare values.
    pub raw: Option<Raw>,
}

/// What [`perturb_file`] did.
#[derive(Clone, Debug, PartialEq)]
pub struct Applied {
    pub amplitude: Amplitude,
    pub variables: Vec<Changed>,
}

impl Perturbation {
    /// Checks what the header of `input` can tell, and writes nothing.
    pub fn resolve(&self, input: &Path) -> Result<Amplitude> {
        Ok(self.prepare(input)?.1)
    }

    fn prepare(&self, input: &Path) -> Result<(Targets, Amplitude)> {
        let targets = Targets::find(input, self.raw.as_ref(), &self.variables, &self.missing)?;
        let amplitude = Amplitude::resolve(self.amplitude, self.noise, &targets.variables())
            .with_context(|| format!("cannot perturb {}", input.display()))?;
        Ok((targets, amplitude))
    }
}

/// Writes to `output` a copy of `input` with noise in the named variables.
pub fn perturb_file(input: &Path, output: &Path, perturbation: &Perturbation) -> Result<Applied> {
    let (targets, amplitude) = perturbation.prepare(input)?;
    let Perturbation { noise, seed, .. } = *perturbation;
    let variables = targets.write(
        output,
        &|variable, first, values| noise.apply(seed, amplitude.value, variable, first, values),
        took_effect,
    )?;
    Ok(Applied { amplitude, variables })
}

fn took_effect(variables: &[Changed]) -> Result<()> {
    if let Some(Changed { variable, .. }) = variables.iter().find(|found| found.movable == 0) {
        bail!("{variable} is zero or missing everywhere, so noise cannot change it; leave it out");
    }
    // One small variable may stay as it was by chance, but not a field.
    let stuck = |found: &&Changed| found.changed == 0 && found.movable >= 100;
    let advice = "use a larger amplitude, or noise in ULPs";
    if let Some(Changed { variable, .. }) = variables.iter().find(stuck) {
        bail!("the noise changed no value of {variable}; {advice}");
    }
    ensure!(variables.iter().any(|found| found.changed > 0), "the noise changed nothing; {advice}");
    Ok(())
}
