//! The arithmetic that reduces a row.
//!
//! Sums are float64, with no fused multiply-add, in an order that depends on nothing but the
//! cell's index: 16 lanes within a [`BLOCK`], the blocks of a [`SEGMENT`] in turn, then the
//! segments in turn. So the same values give the same bits from any file, thread count or CPU.

use multiversion::multiversion;
use twox_hash::XxHash3_64;

use super::SKETCH;
use super::weights::{BLOCK, TABLE, mix, scatter};
use crate::formats::{Missing, Number, Packing};

/// The cells that one thread sums without a break. A longer row can be shared out.
pub const SEGMENT: usize = 1024 * BLOCK;
const LANES: usize = 2 * SKETCH;

/// How stored values become physical ones.
pub struct Meaning<T> {
    pub missing: Missing<T>,
    pub packing: Option<Packing>,
}

/// The statistics of some cells of a row.
#[derive(Clone, Copy, Debug)]
pub struct Partial {
    pub sum: f64,
    pub sketch: [f64; SKETCH],
    pub min: f64,
    pub max: f64,
    pub valid: u64,
    pub missing: u64,
    pub nonfinite: u64,
    pub digest: u64,
    pub mask: u64,
}

impl Partial {
    pub const EMPTY: Self = Self {
        sum: 0.0,
        sketch: [0.0; SKETCH],
        min: f64::INFINITY,
        max: f64::NEG_INFINITY,
        valid: 0,
        missing: 0,
        nonfinite: 0,
        digest: 0,
        mask: 0,
    };

    /// Adds the next segment.
    pub fn merge(&mut self, next: &Self) {
        self.sum += next.sum;
        self.sketch.iter_mut().zip(next.sketch).for_each(|(sum, more)| *sum += more);
        self.min = self.min.min(next.min);
        self.max = self.max.max(next.max);
        self.valid += next.valid;
        self.missing += next.missing;
        self.nonfinite += next.nonfinite;
        self.digest = self.digest.wrapping_add(next.digest);
        self.mask = self.mask.wrapping_add(next.mask);
    }
}

/// Adds `values`, which start at the row's block number `first`. Only the row's last block may be
/// incomplete.
#[multiversion(targets("x86_64+avx512f+avx512bw+avx512dq+avx512vl", "x86_64+avx2"))]
pub fn add_blocks<T: Number>(
    partial: &mut Partial,
    first: usize,
    values: &[T],
    meaning: &Meaning<T>,
) {
    for (block, values) in (first..).zip(values.chunks(BLOCK)) {
        let (low, high) = extremes(values);
        let markers = within(&meaning.missing.markers, low, high);
        // NaN and infinity show in the sum, so a block without markers needs no test per cell.
        let plain = (markers.is_empty() && meaning.packing.is_none()).then(|| sums(values));
        let (summary, hash) = match plain.filter(|sums| sums.total.is_finite()) {
            Some(sums) => (
                BlockStatistics {
                    sums,
                    min: low.widen(),
                    max: high.widen(),
                    valid: values.len(),
                    missing: 0,
                    mask: None,
                },
                hash(values),
            ),
            None => screened(values, markers, meaning),
        };
        partial.sum += summary.sums.total;
        scatter(block, summary.sums.buckets, &mut partial.sketch);
        partial.min = partial.min.min(summary.min);
        partial.max = partial.max.max(summary.max);
        partial.valid += summary.valid as u64;
        partial.missing += summary.missing as u64;
        partial.nonfinite += (values.len() - summary.valid - summary.missing) as u64;
        partial.digest = partial.digest.wrapping_add(mix(hash ^ mix(block as u64)));
        partial.mask =
            partial.mask.wrapping_add(summary.mask.map_or(0, |mask| mix(mask ^ mix(block as u64))));
    }
}

struct Sums {
    total: f64,
    buckets: [f64; SKETCH],
}

struct BlockStatistics {
    sums: Sums,
    min: f64,
    max: f64,
    valid: usize,
    missing: usize,
    /// A hash of which cells are not valid, if any.
    mask: Option<u64>,
}

#[inline(always)]
fn hash<T: Number>(values: &[T]) -> u64 {
    XxHash3_64::oneshot(bytemuck::cast_slice(values))
}

/// The part of the sorted `markers` that lies between `low` and `high`.
#[inline(always)]
fn within<T: Number>(markers: &[T], low: T, high: T) -> &[T] {
    let below = markers.iter().filter(|marker| **marker < low).count();
    let up_to = markers.iter().filter(|marker| **marker <= high).count();
    markers.get(below..up_to).unwrap_or_default()
}

/// The least and the greatest value, NaN aside.
#[inline(always)]
fn extremes<T: Number>(values: &[T]) -> (T, T) {
    const WIDTH: usize = 32;
    let least = |a: T, b: T| if a < b { a } else { b };
    let greatest = |a: T, b: T| if a > b { a } else { b };
    let (mut low, mut high) =
        ([T::narrow(f64::INFINITY); WIDTH], [T::narrow(f64::NEG_INFINITY); WIDTH]);
    let (groups, rest) = values.as_chunks::<WIDTH>();
    let one_by_one = |start| {
        rest.iter().fold(start, |(low, high), &value| (least(value, low), greatest(value, high)))
    };
    if groups.is_empty() {
        return one_by_one((low[0], high[0]));
    }
    for group in groups {
        for lane in 0..WIDTH {
            low[lane] = least(group[lane], low[lane]);
            high[lane] = greatest(group[lane], high[lane]);
        }
    }
    // Hidden from the optimiser, which would else keep the lanes apart to suit the folding below.
    let (mut low, mut high) = std::hint::black_box((low, high));
    for half in [16, 8, 4, 2, 1] {
        for lane in 0..half {
            low[lane] = least(low[lane + half], low[lane]);
            high[lane] = greatest(high[lane + half], high[lane]);
        }
    }
    one_by_one((low[0], high[0]))
}

#[inline(always)]
fn sums<T: Number>(values: &[T]) -> Sums {
    let (mut plain, mut weighted) = ([0.0; LANES], [0.0; LANES]);
    let (groups, rest) = values.as_chunks::<LANES>();
    for (group, weights) in groups.iter().zip(TABLE.0.as_chunks::<LANES>().0) {
        for lane in 0..LANES {
            let value = group[lane].widen();
            plain[lane] += value;
            weighted[lane] += weights[lane] * value;
        }
    }
    let (mut plain, mut weighted) = std::hint::black_box((plain, weighted));
    for (lane, (value, weight)) in
        rest.iter().zip(&TABLE.0[values.len() - rest.len()..]).enumerate()
    {
        plain[lane] += value.widen();
        weighted[lane] += weight * value.widen();
    }
    for half in [8, 4, 2, 1] {
        for lane in 0..half {
            plain[lane] += plain[lane + half];
        }
    }
    Sums {
        total: plain[0],
        buckets: std::array::from_fn(|bucket| weighted[bucket] + weighted[bucket + SKETCH]),
    }
}

/// A block that is packed, or may have missing or non-finite cells. Those count as 0 in the sums.
#[inline(always)]
fn screened<T: Number>(
    values: &[T],
    markers: &[T],
    meaning: &Meaning<T>,
) -> (BlockStatistics, u64) {
    let mut physical = [0.0; BLOCK];
    let physical = &mut physical[..values.len()];
    let cells = physical.iter_mut().zip(values);
    match meaning.packing {
        Some(packing) => cells.for_each(|(cell, value)| *cell = packing.unpack(value.widen())),
        None => cells.for_each(|(cell, value)| *cell = value.widen()),
    }
    #[allow(clippy::eq_op)]
    let is_nan = |value: &T| value != value;
    let nans = count(values, is_nan);
    let mut missing = if meaning.missing.nan { nans } else { 0 };
    for &marker in markers {
        let marked = count(values, |value| *value == marker);
        if marked > 0 {
            missing += marked;
            physical
                .iter_mut()
                .zip(values)
                .for_each(|(cell, &value)| *cell = if value == marker { f64::NAN } else { *cell });
        }
    }
    let (mut min, mut max) = extremes(physical);
    if min == f64::NEG_INFINITY || max == f64::INFINITY {
        physical.iter_mut().filter(|cell| cell.is_infinite()).for_each(|cell| *cell = f64::NAN);
        (min, max) = extremes(physical);
    }
    let valid = count(physical, |cell| !cell.is_nan());
    // Not in a closure, which would be compiled without the wide instructions.
    let mut mask = None;
    if valid < values.len() {
        mask = Some(hash_mask(values, physical, &meaning.missing, valid + missing < values.len()));
    }
    physical.iter_mut().for_each(|cell| *cell = if cell.is_nan() { 0.0 } else { *cell });
    let summary = BlockStatistics { sums: sums(physical), min, max, valid, missing, mask };
    if nans == 0 {
        return (summary, hash(values));
    }
    let mut canonical = [T::zeroed(); BLOCK];
    for (cell, value) in canonical.iter_mut().zip(values) {
        *cell = if is_nan(value) { T::NAN } else { *value };
    }
    (summary, hash(&canonical[..values.len()]))
}

/// Of which cells are missing, NaN, or infinite with either sign. All those are NaN in `physical`.
#[inline(always)]
fn hash_mask<T: Number>(
    values: &[T],
    physical: &[f64],
    missing: &Missing<T>,
    any_nonfinite: bool,
) -> u64 {
    let mut kinds = [0u8; BLOCK];
    kinds.iter_mut().zip(physical).for_each(|(kind, cell)| *kind = cell.is_nan().into());
    if any_nonfinite {
        for (kind, &value) in kinds
            .iter_mut()
            .zip(values)
            .filter(|(kind, value)| **kind == 1 && !missing.contains(**value))
        {
            *kind = if value.widen().is_nan() { 2 } else { 3 + u8::from(value.widen() < 0.0) };
        }
    }
    hash(&kinds[..values.len()])
}

#[inline(always)]
fn count<T>(values: &[T], test: impl Fn(&T) -> bool) -> usize {
    // A narrow counter keeps more lanes in a register.
    values.iter().map(|value| u32::from(test(value))).sum::<u32>() as usize
}
