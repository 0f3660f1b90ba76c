//! The arithmetic on a block of cells that are all finite and valid, written so that it vectorises.

use multiversion::multiversion;

use super::Allowance;
use crate::formats::{Number, Packing};

/// Cells in a block: few enough to stay in the first cache through several passes.
pub const BLOCK: usize = 1024;

pub const LANES: usize = 8;

/// A relative difference is at least 2⁻⁶⁴, so the product of this many is still a normal number.
const FACTORS: usize = 15;

/// A stored type, seen as a line of neighbouring values.
pub trait Ordinal: Number {
    type Distance: Copy + Ord + Default + Into<u64>;
    /// How many values lie from here to `other`. +0 and −0 are neighbours.
    fn distance(self, other: Self) -> Self::Distance;
}

macro_rules! stored {
    ($($type:ty: $distance:ty $(, $signed:ty)?;)*) => {$(
        impl Ordinal for $type {
            type Distance = $distance;
            #[inline(always)]
            fn distance(self, other: Self) -> $distance {
                let [a, b] = [self, other];
                // Negative floats count down from their sign bit, so theirs are turned round.
                $(let [a, b] = [a, b].map(|value| {
                    let bits = value.to_bits() as $signed;
                    if bits < 0 { bits ^ <$signed>::MAX } else { bits }
                });)?
                a.abs_diff(b)
            }
        }
    )*};
}

stored! {
    i8: u8; u8: u8; i16: u16; u16: u16; i32: u32; u32: u32; i64: u64; u64: u64;
    f32: u32, i32; f64: u64, i64;
}

/// |a − b| in physical units. Large integers would lose it if they were widened first.
#[inline(always)]
pub fn difference<T: Ordinal>(a: T, b: T, packing: Packing) -> f64 {
    let stored = if T::FLOAT { a.widen() - b.widen() } else { a.distance(b).into() as f64 };
    (stored * packing.scale).abs()
}

#[inline(always)]
pub fn size<T: Ordinal>(value: T, packing: Packing) -> f64 {
    packing.unpack(value.widen()).abs()
}

/// Unlike `f64::max`, this is one instruction.
#[inline(always)]
fn larger(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}

/// Whether all values lie strictly within ±`limit` and none is one of `markers`.
#[multiversion(targets("x86_64+avx512f+avx512dq+avx512bw+avx512vl", "x86_64+avx2"))]
pub fn ordinary<T: Ordinal>(values: &[T], limit: f64, markers: &[T]) -> bool {
    let (low, high) = (T::narrow(-limit), T::narrow(limit));
    let within = || values.iter().fold(true, |all, &value| all & (value > low) & (value < high));
    let absent = |&marker: &T| values.iter().fold(true, |all, &value| all & (value != marker));
    (!T::FLOAT || within()) && markers.iter().all(absent)
}

/// Copies two blocks, with zeros where both hold their fill, and counts those cells. A NaN fill
/// matches any NaN.
#[multiversion(targets("x86_64+avx512f+avx512dq+avx512bw+avx512vl", "x86_64+avx2"))]
pub fn without_fill<T: Ordinal>(from: [&[T]; 2], fills: [T; 2], to: [&mut [T]; 2]) -> usize {
    let is_nan = |value: T| value.partial_cmp(&value).is_none();
    let is = |value: T, fill: T| (value == fill) | (is_nan(value) & is_nan(fill));
    let ([a, b], [to_a, to_b], mut count) = (from, to, 0u32);
    for ((&a, &b), (to_a, to_b)) in a.iter().zip(b).zip(to_a.iter_mut().zip(to_b)) {
        let filled = is(a, fills[0]) & is(b, fills[1]);
        *to_a = if filled { T::zeroed() } else { a };
        *to_b = if filled { T::zeroed() } else { b };
        count += u32::from(filled);
    }
    count as usize
}

/// Σ |value|
#[multiversion(targets("x86_64+avx512f+avx512dq+avx512bw+avx512vl", "x86_64+avx2"))]
pub fn magnitude<T: Ordinal>(values: &[T], packing: Packing) -> f64 {
    let (chunks, rest) = values.as_chunks::<{ 4 * LANES }>();
    let mut sums = [0.0; 4 * LANES];
    for chunk in chunks {
        for lane in 0..sums.len() {
            sums[lane] += size(chunk[lane], packing);
        }
    }
    fold(sums, |a, b| a + b) + rest.iter().map(|&value| size(value, packing)).sum::<f64>()
}

/// Combines lanes pairwise, which is quicker than one after the other.
#[inline(always)]
fn fold<const N: usize>(mut lanes: [f64; N], combine: impl Fn(f64, f64) -> f64) -> f64 {
    let mut len = N;
    while len > 1 {
        len /= 2;
        for lane in 0..len {
            lanes[lane] = combine(lanes[lane], lanes[lane + len]);
        }
    }
    lanes[0]
}

/// The number of cells whose bits differ, and the largest distance.
#[multiversion(targets("x86_64+avx512f+avx512dq+avx512bw+avx512vl", "x86_64+avx2"))]
pub fn distances<T: Ordinal>(a: &[T], b: &[T]) -> (u64, u64) {
    let (mut count, mut largest) = (0u32, T::Distance::default());
    for (&a, &b) in a.iter().zip(b) {
        let distance = a.distance(b);
        count += u32::from(distance != T::Distance::default());
        largest = largest.max(distance);
    }
    (count.into(), largest.into())
}

/// The number of cells that `allowance` does not cover.
#[multiversion(targets("x86_64+avx512f+avx512dq+avx512bw+avx512vl", "x86_64+avx2"))]
pub fn beyond<T: Ordinal>(a: &[T], b: &[T], packing: Packing, allowance: Allowance) -> u64 {
    let exceeded = allowance.exceeded();
    // A loop, since a closure here is called for each cell instead of being vectorised.
    let mut count = 0;
    for (&a, &b) in a.iter().zip(b) {
        let ulps = a.distance(b).into();
        count += u64::from(exceeded(difference(a, b, packing), size(a, packing), ulps));
    }
    count
}

/// Sums over d = |a − b| and r = d / max(|a|, |b|).
pub struct Spread {
    pub magnitude: f64,
    pub squares: f64,
    pub largest: f64,
    pub largest_relative: f64,
    /// Cells where d is not 0, and Σ log2 r over them.
    pub unequal: u64,
    pub log_relative: f64,
}

/// The blocks hold a whole number of [`LANES`].
#[multiversion(targets("x86_64+avx512f+avx512dq+avx512bw+avx512vl", "x86_64+avx2"))]
pub fn spread<T: Ordinal>(a: &[T], b: &[T], packing: Packing) -> Spread {
    let [mut sizes, mut squares, mut largest, mut relative, mut unequal] = [[0.0; LANES]; 5];
    // A logarithm for each cell would cost more than all the rest. The ratios are multiplied
    // instead, and the products' exponents are moved out before they can underflow.
    let (mut products, mut exponents) = ([1.0; LANES], [0u64; LANES]);
    let mut rounds = 0;
    for (a, b) in a.chunks(FACTORS * LANES).zip(b.chunks(FACTORS * LANES)) {
        for (a, b) in a.as_chunks::<LANES>().0.iter().zip(b.as_chunks::<LANES>().0) {
            for lane in 0..LANES {
                let (size_a, size_b) = (size(a[lane], packing), size(b[lane], packing));
                let d = difference(a[lane], b[lane], packing);
                let r = d / larger(size_a, size_b);
                sizes[lane] += size_a + size_b;
                squares[lane] += d * d;
                largest[lane] = larger(d, largest[lane]);
                relative[lane] = larger(r, relative[lane]);
                unequal[lane] += if d > 0.0 { 1.0 } else { 0.0 };
                products[lane] *= if d > 0.0 { r } else { 1.0 };
            }
        }
        for lane in 0..LANES {
            let bits = f64::to_bits(products[lane]);
            exponents[lane] += bits >> 52;
            products[lane] = f64::from_bits(bits & ((1 << 52) - 1) | 1.0f64.to_bits());
        }
        rounds += 1;
    }
    let exponent = exponents.iter().sum::<u64>() as f64 - (1023 * LANES * rounds) as f64;
    Spread {
        magnitude: fold(sizes, |a, b| a + b) / 2.0,
        squares: fold(squares, |a, b| a + b),
        largest: fold(largest, larger),
        largest_relative: fold(relative, larger),
        unequal: fold(unequal, |a, b| a + b) as u64,
        log_relative: exponent + libm::log2(fold(products, |a, b| a * b)),
    }
}
