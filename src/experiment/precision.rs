//! Builds that compute in a lower precision than the reference.
//!
//! They need a baseline from louder noise, and the other builds must not get its blunt limits. So
//! each file holds a second experiment, `NAME@single`: the same reference with that noise. Having
//! a name of its own, it has its own runs, baseline, proposals and history.

use std::borrow::Cow;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Experiment, Noise};

/// The default noise for float32: at least 8 steps. With one step, a sound build flips a threshold
/// in the physics as often as a member does, and ten members miss it. Much more would hide small bugs.
pub const SINGLE_NOISE: f64 = 1e-6;
/// Noise below four float32 steps is no louder than a sound build's rounding.
pub const LEAST_SINGLE_NOISE: f64 = 4.0 * f32::EPSILON as f64;
/// What follows an experiment's name or path to name it at single precision.
pub(super) const SINGLE_SUFFIX: &str = "@single";

/// The precision that a candidate is judged at. Coarser ones are greater.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    clap::ValueEnum,
    JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    /// That of the reference
    #[default]
    Reference,
    /// Float32, in all of the model or in parts of it
    #[serde(alias = "mixed")]
    #[value(alias = "mixed")]
    Single,
}

impl Precision {
    /// The lowest precision whose rounding noise of this relative size can stand for.
    pub fn of_noise(amplitude: f64) -> Self {
        if amplitude >= LEAST_SINGLE_NOISE { Self::Single } else { Self::Reference }
    }
}

impl Experiment {
    /// What its baseline is for.
    pub fn precision(&self) -> Precision {
        self.definition.check.precision
    }

    /// What a build declares. `None` is `[model]`.
    pub fn precision_of(&self, build: Option<&str>) -> Precision {
        let settings = build.and_then(|name| self.definition.builds.get(name));
        settings.and_then(|settings| settings.precision).unwrap_or_default()
    }

    /// The experiment whose baseline judges this build.
    pub fn for_build(&self, build: Option<&str>) -> Cow<'_, Self> {
        self.at(self.precision_of(build))
    }

    /// The experiment whose baseline judges a candidate of this precision.
    pub fn at(&self, precision: Precision) -> Cow<'_, Self> {
        if precision <= self.precision() {
            return Cow::Borrowed(self);
        }
        let mut single = self.clone();
        single.name += SINGLE_SUFFIX;
        single.path.as_mut_os_string().push(SINGLE_SUFFIX);
        single.definition.check.precision = precision;
        let ensemble = &mut single.definition.ensemble;
        // A step of a float64 input is no measure of float32's rounding.
        if ensemble.noise == Noise::Ulps {
            (ensemble.noise, ensemble.amplitude) = (Noise::Uniform, None);
        }
        let usual = ensemble.nominal_amplitude().max(SINGLE_NOISE);
        ensemble.amplitude = Some(ensemble.single_amplitude.unwrap_or(usual));
        ensemble.builds.append(&mut ensemble.single_builds);
        Cow::Owned(single)
    }

    /// The experiment at single precision, if a build needs that and this is not it.
    pub fn companion(&self) -> Option<Self> {
        let mut builds = self.definition.builds.keys();
        builds.find_map(|build| match self.for_build(Some(build)) {
            Cow::Owned(single) => Some(single),
            Cow::Borrowed(_) => None,
        })
    }

    /// Keeps sound builds of single precision from widening the limits of the others.
    pub(super) fn set_single_builds_aside(&mut self) {
        let sound = std::mem::take(&mut self.definition.ensemble.builds).into_iter();
        let parts = sound.partition(|build| self.precision_of(Some(build)) == Precision::Single);
        (self.definition.ensemble.single_builds, self.definition.ensemble.builds) = parts;
    }
}
