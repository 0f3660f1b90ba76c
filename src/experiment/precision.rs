//! The precision of a build, and the noise that suits it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The default noise for float32: at least 8 steps. With one step, a sound build flips a threshold
/// in the physics as often as a member does, and ten members miss it. Much more would hide small bugs.
pub const SINGLE_NOISE: f64 = 1e-6;
/// Noise below four float32 steps is no louder than a sound build's rounding.
pub const LEAST_SINGLE_NOISE: f64 = 4.0 * f32::EPSILON as f64;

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
    /// The same precision as the reference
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
