//! The random numbers. Stored baselines name only a seed, so nothing here may ever change.

use std::f64::consts::TAU;

use multiversion::multiversion;
use twox_hash::XxHash3_64;

use super::cells::BLOCK;
use super::chacha;
use crate::experiment::Noise;
use crate::formats::{Packing, Scalar, Variable};

impl Noise {
    /// Moves a run of stored `values` that starts at the row-major position `first`.
    ///
    /// Cell n takes the n-th 64-bit word of ChaCha8, keyed with the seed and the XXH3 hash of the
    /// variable's name. So its noise does not depend on the order in which a file is walked.
    pub(super) fn apply(
        self,
        seed: u64,
        amplitude: f64,
        variable: &Variable,
        first: usize,
        values: &mut [f64],
    ) {
        let key = [seed, XxHash3_64::oneshot(variable.name.as_bytes()), 0, 0];
        let origin = stored_origin(variable);
        let mut drawn = [0; BLOCK];
        for (values, first) in values.chunks_mut(BLOCK).zip((first..).step_by(BLOCK)) {
            let drawn = &mut drawn[..values.len()];
            chacha::fill(key, first, drawn);
            move_each(self, amplitude, origin, variable.scalar, values, drawn);
        }
    }
}

#[multiversion(targets("x86_64+avx512f+avx512dq+avx512bw+avx512vl", "x86_64+avx2"))]
fn move_each(
    noise: Noise,
    amplitude: f64,
    origin: f64,
    scalar: Scalar,
    values: &mut [f64],
    words: &[u64],
) {
    let cells = values.iter_mut().zip(words);
    // The increment is formed first, since 1 + noise would itself be rounded.
    match noise {
        Noise::Uniform => {
            cells.for_each(|(x, &word)| *x += (*x - origin) * amplitude * uniform(word))
        }
        Noise::Normal => {
            cells.for_each(|(x, &word)| *x += (*x - origin) * amplitude * normal(word))
        }
        Noise::Ulps => cells
            .filter(|(x, _)| **x != origin)
            .for_each(|(x, &word)| *x = stepped(*x, steps(word, amplitude), scalar)),
    }
}

/// The stored value that stands for a physical zero.
pub(super) fn stored_origin(variable: &Variable) -> f64 {
    Packing::of(variable).map_or(0.0, |packing| -packing.offset / packing.scale)
}

/// In (-1, 1), symmetric about 0.
#[inline(always)]
fn uniform(word: u64) -> f64 {
    // The top 52 bits as a float, in a way that vector units have.
    const BASE: f64 = (1u64 << 52) as f64;
    let top = f64::from_bits(BASE.to_bits() | word >> 12) - BASE;
    (top + 0.5) / (1u64 << 51) as f64 - 1.0
}

/// Box and Muller's transform of the word's halves. `libm` rounds alike on every machine.
fn normal(word: u64) -> f64 {
    let [radius, angle] =
        [word >> 32, word & 0xffff_ffff].map(|half| (half as f64 + 0.5) / (1u64 << 32) as f64);
    (-2.0 * libm::log(radius)).sqrt() * libm::cos(TAU * angle)
}

/// One of ±1, ..., ±most.
fn steps(word: u64, most: f64) -> i64 {
    let size = 1 + (word >> 1) % most as u64;
    if word & 1 == 0 { size as i64 } else { -(size as i64) }
}

/// A step past zero or the largest float gives a non-finite value, which the caller discards.
fn stepped(value: f64, steps: i64, scalar: Scalar) -> f64 {
    match scalar {
        Scalar::F64 => f64::from_bits(value.to_bits().wrapping_add_signed(steps)),
        Scalar::F32 => {
            f32::from_bits((value as f32).to_bits().wrapping_add_signed(steps as i32)).into()
        }
        _ => value + steps as f64,
    }
}
