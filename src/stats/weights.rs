//! The sketch's weights: a fixed pseudo-random function of a cell's index.
//!
//! A cell's weight is a table entry for its place in the block, times a factor for the block and
//! the bucket. It has a random sign, a magnitude between 0.58 and 1.47, and a mean square of 1.
//! Stored tables depend on every number here.

use super::SKETCH;

/// The cells that are summed together, by index.
pub const BLOCK: usize = 1024;

/// The output function of SplitMix64 (Steele, Lea and Flood, 2014).
pub const fn mix(value: u64) -> u64 {
    let z = value.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ (z >> 31)
}

/// A sign from the lowest bit, and a magnitude within `1 ± half_width` from the other 31.
const fn signed(bits: u32, half_width: f64) -> f64 {
    let magnitude =
        1.0 - half_width + (bits >> 1) as f64 * (2.0 * half_width / (1u64 << 31) as f64);
    f64::from_bits(magnitude.to_bits() | (bits as u64) << 63)
}

/// √((1 + 0.3²/3) (1 + 0.15²/3)): the root mean square of the product of both parts.
const NORM: f64 = 1.018_687_881_541_74;

#[repr(align(64))]
pub struct Weights(pub [f64; BLOCK]);

pub static TABLE: Weights = {
    let mut table = [0.0; BLOCK];
    let mut cell = 0;
    while cell < BLOCK {
        table[cell] = signed(mix(cell as u64) as u32, 0.3) / NORM;
        cell += 1;
    }
    Weights(table)
};

/// Adds a block's sums to the sketch. They are rotated at random, so that a column of a grid whose
/// width is a multiple of 8 does not fall into a single bucket.
#[inline(always)]
pub fn scatter(block: usize, sums: [f64; SKETCH], sketch: &mut [f64; SKETCH]) {
    let seed = mix(!(block as u64));
    for (bucket, sum) in sums.into_iter().enumerate() {
        let factor = signed(mix(seed.wrapping_add(bucket as u64)) as u32, 0.15);
        sketch[(bucket + (seed >> 61) as usize) % SKETCH] += factor * sum;
    }
}
