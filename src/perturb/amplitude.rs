//! Which amplitudes a stored type can hold, and which it gets by default.

use anyhow::{Result, bail, ensure};

use super::Noise;
use super::noise::stored_origin;
use crate::experiment::SINGLE_NOISE;
use crate::formats::{Number, Scalar, Variable};
use crate::with_scalar;

/// The default for float64: at least 45 steps of the type.
const DOUBLE_NOISE: f64 = 1e-14;
/// More is no longer rounding, and could wrap a float32 around.
const MOST_ULPS: f64 = 1e6;

/// The size of a perturbation, with the default filled in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Amplitude {
    /// As the user would give it: a fraction, or a number of ULPs.
    pub value: f64,
    /// As a fraction of the values, whatever the noise. The spread's floor needs this one.
    pub relative: f64,
}

impl Amplitude {
    /// The coarsest of `variables`, of which there is at least one, decides.
    pub(super) fn resolve(
        given: Option<f64>,
        noise: Noise,
        variables: &[&Variable],
    ) -> Result<Self> {
        let coarsest = variables.iter().max_by(|a, b| spacing(a).total_cmp(&spacing(b)));
        let Some(&coarsest) = coarsest else { bail!("name at least one variable to perturb") };
        let (name, scalar, spacing) = (&coarsest.name, coarsest.scalar, spacing(coarsest));
        if noise == Noise::Ulps {
            let value = given.unwrap_or(1.0);
            ensure!(
                value.fract() == 0.0 && (1.0..=MOST_ULPS).contains(&value),
                "with noise in ULPs the amplitude is a whole number from 1 to {MOST_ULPS}, \
                 not {value:e}"
            );
            return Ok(Self { value, relative: value * spacing });
        }
        let value = match (given, scalar) {
            (Some(value), _) => value,
            (None, Scalar::F64) => DOUBLE_NOISE,
            (None, Scalar::F32) => SINGLE_NOISE,
            // Noise this large would make loose tolerances, so it has to be asked for.
            (None, _) => bail!(
                "{name} is packed into {scalar}, which holds no noise below {spacing:.0e}; \
                 perturb a floating-point variable, give an amplitude, or use noise in ULPs"
            ),
        };
        ensure!(
            value > 0.0 && value < 1.0,
            "the amplitude is a fraction of each value, above 0 and below 1, not {value}"
        );
        ensure!(
            value >= spacing / 2.0,
            "{name} is stored as {scalar}, which would round an amplitude of {value:e} away; \
             use {:.0e} or more, noise in ULPs, or an input in higher precision",
            if scalar == Scalar::F32 { SINGLE_NOISE } else { spacing }
        );
        Ok(Self { value, relative: value })
    }
}

/// The distance between neighbouring stored values, relative to their size. For packed integers
/// that is taken at the largest physical value that they can stand for.
fn spacing(variable: &Variable) -> f64 {
    if variable.scalar.is_float() {
        return variable.scalar.epsilon();
    }
    let largest = with_scalar!(variable.scalar, T => T::narrow(f64::MAX).widen());
    1.0 / (largest + stored_origin(variable).abs())
}
