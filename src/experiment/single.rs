//! Builds that compute in a lower precision than the reference.
//!
//! They need a baseline from louder noise, and the other builds must not get its blunt limits. So
//! each file holds a second experiment, `NAME@single`: the same reference with that noise. Having
//! a name of its own, it has its own runs, baseline, proposals and history.

use std::borrow::Cow;

use super::{Experiment, Noise, Precision, SINGLE_NOISE};

/// What follows an experiment's name or path to name it at single precision.
pub(super) const SINGLE_SUFFIX: &str = "@single";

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
