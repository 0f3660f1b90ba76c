//! Comparing two runs of values: missing and non-finite cells first, then the numbers.

use super::Allowance;
use super::figures::{Cell, Tally, Value};
use super::kernel::{self, BLOCK, LANES, Ordinal};
use crate::formats::{Missing, Number, Packing, Variable, unformatted};

/// The markers that models do not declare, and libnetcdf's fill, all lie beyond this.
const ORDINARY_LIMIT: f64 = 9e19;

const UNPACKED: Packing = Packing { scale: 1.0, offset: 0.0 };

/// What one side's stored values mean.
pub struct Meaning<T> {
    missing: Missing<T>,
    /// What this file writes for "missing". Two files may choose differently.
    fill: T,
    packing: Packing,
    /// Whether NaNs differ by their bits: in a Fortran record they may be negative integers.
    payloads: bool,
}

impl<T: Ordinal> Meaning<T> {
    pub fn of(variable: &Variable, declared: &[f64]) -> Self {
        let missing = Missing::<T>::of(variable, declared);
        let stated = ["_FillValue", "missing_value"].iter().filter_map(|key| variable.number(key));
        let mut fills = stated.map(T::narrow).chain([T::DEFAULT_FILL]);
        // Without one, a zero stands in: it is only ever replaced by itself.
        let fill = fills.find(|&fill| missing.contains(fill)).unwrap_or(T::zeroed());
        let packing = Packing::of(variable).unwrap_or(UNPACKED);
        Self { missing, fill, packing, payloads: unformatted::is_record(variable) }
    }

    pub fn value(&self, stored: T) -> Value {
        match self.missing.contains(stored) {
            true => Value::Missing,
            // Adding an offset of 0 would lose the sign of −0.
            false if self.packing == UNPACKED => Value::Physical(stored.widen()),
            false => Value::Physical(self.packing.unpack(stored.widen())),
        }
    }
}

impl Meaning<f64> {
    /// For physical values, with the default fill in missing cells.
    pub fn physical() -> Self {
        let fill = f64::DEFAULT_FILL;
        Self {
            missing: Missing { markers: vec![fill], nan: false },
            fill,
            packing: UNPACKED,
            payloads: false,
        }
    }
}

/// Compares two sides that have the same type and packing.
pub struct Comparer<T> {
    sides: [Meaning<T>; 2],
    allowance: Allowance,
    /// The markers of either side that [`ORDINARY_LIMIT`] does not catch.
    small_markers: Vec<T>,
    /// The last two values that were found to mask a cell alike. Whether declared or not, they
    /// probably mask the next block too.
    mask: Option<[T; 2]>,
    /// Copies of a block, with zeros in the cells that are not valid in both.
    cleaned: [Vec<T>; 2],
}

impl<T: Ordinal> Comparer<T> {
    pub fn new(sides: [Meaning<T>; 2], allowance: Allowance) -> Self {
        let mut small_markers = Vec::new();
        for &marker in sides.iter().flat_map(|side| &side.missing.markers) {
            if marker.widen().abs() < ORDINARY_LIMIT && !small_markers.contains(&marker) {
                small_markers.push(marker);
            }
        }
        let is_masked = sides.iter().all(|side| side.missing.contains(side.fill));
        let mask = is_masked.then_some([sides[0].fill, sides[1].fill]);
        Self { sides, allowance, small_markers, mask, cleaned: Default::default() }
    }

    /// In the result's cells, `step` is the offset into the values; the caller knows the place.
    pub fn compare(&mut self, values: [&[T]; 2]) -> Tally {
        let mut tally = Tally { cells: values[0].len() as u64, ..Tally::default() };
        let mut cleaned = std::mem::take(&mut self.cleaned);
        let (mut first, mut worst) = (None, None);
        for start in (0..values[0].len()).step_by(BLOCK) {
            let block = values.map(|all| &all[start..all.len().min(start + BLOCK)]);
            let same =
                bytemuck::cast_slice::<T, u8>(block[0]) == bytemuck::cast_slice::<T, u8>(block[1]);
            let whole = same || block[0].len().is_multiple_of(LANES);
            let (mut numbers, mut zeroed, mut odd) = (block, 0, None);
            if !(whole && self.ordinary(block[0]) && (same || self.ordinary(block[1]))) {
                (zeroed, odd) = self.clean(block, &mut cleaned, &mut tally);
                numbers = [&cleaned[0], &cleaned[1]];
            }
            let packing = self.sides[0].packing;
            tally.valid += (numbers[0].len() - zeroed) as u64;
            tally.magnitude -= zeroed as f64 * packing.offset.abs();
            let mut found = [None; 2];
            if same {
                tally.magnitude += kernel::magnitude(numbers[0], packing);
            } else {
                found = self.measure(numbers, first.is_none(), &mut tally);
            }
            first = first.or(found[0].into_iter().chain(odd).min().map(|at| start + at));
            worst = found[1].map(|at| start + at).or(worst);
        }
        self.cleaned = cleaned;
        let cell = |at: usize| {
            let [a, b] = [0, 1].map(|side| self.sides[side].value(values[side][at]));
            Cell { step: at, a, b, ..Cell::default() }
        };
        Tally { first: first.map(cell), worst: worst.map(cell), ..tally }
    }

    fn ordinary(&self, block: &[T]) -> bool {
        kernel::ordinary(block, ORDINARY_LIMIT, &self.small_markers)
    }

    /// Settles the cells that are not valid in both, and pads the copies for the kernel. Gives the
    /// number of zeros put in, and the first such cell that differs.
    fn clean(
        &mut self,
        block: [&[T]; 2],
        cleaned: &mut [Vec<T>; 2],
        tally: &mut Tally,
    ) -> (usize, Option<usize>) {
        let (len, [a, b]) = (block[0].len(), cleaned);
        for (copy, values) in [&mut *a, &mut *b].into_iter().zip(block) {
            copy.clear();
            copy.extend_from_slice(values);
            copy.resize(len.next_multiple_of(LANES), T::zeroed());
        }
        let mut zeroed = a.len() - len;
        if let Some(mask) = self.mask {
            zeroed += kernel::without_fill(block, mask, [a, b]);
        }
        if self.ordinary(a) && self.ordinary(b) {
            return (zeroed, None);
        }
        let fills = [self.sides[0].fill, self.sides[1].fill];
        let (mut zeroed, mut first) = (a.len() - len, None);
        for at in 0..len {
            let stored = block.map(|values| values[at]);
            let missing = [0, 1].map(|side| self.sides[side].missing.contains(stored[side]));
            if missing == [false; 2] && stored.iter().all(|value| value.widen().is_finite()) {
                continue;
            }
            (a[at], b[at]) = (T::zeroed(), T::zeroed());
            zeroed += 1;
            let is_nan = |value: T| value.widen().is_nan();
            let alike = |x: T, y: T| match self.sides[0].payloads {
                true => bytemuck::bytes_of(&x) == bytemuck::bytes_of(&y),
                false => x == y || (is_nan(x) && is_nan(y)),
            };
            let filled =
                missing == [true; 2] && alike(stored[0], fills[0]) && alike(stored[1], fills[1]);
            let equal =
                alike(stored[0], stored[1]) && (missing[0] == missing[1] || is_nan(stored[0]));
            if !filled && !equal {
                *if missing == [false; 2] { &mut tally.nonfinite } else { &mut tally.mask } += 1;
                tally.differing += 1;
                tally.beyond += 1;
                first = first.or(Some(at));
            } else if !self.sides[0].payloads {
                self.mask = Some(stored);
            }
        }
        (zeroed, first)
    }

    /// Adds valid cells to `tally`. Gives the first that is beyond the allowance, if that is
    /// wanted, and the worst if it is the worst so far.
    fn measure(&self, [a, b]: [&[T]; 2], seek: bool, tally: &mut Tally) -> [Option<usize>; 2] {
        let packing = self.sides[0].packing;
        let (differing, ulps) = kernel::distances(a, b);
        let beyond = match self.allowance.is_exact() {
            true => differing,
            false => kernel::beyond(a, b, packing, self.allowance),
        };
        let spread = kernel::spread(a, b, packing);
        let difference = |at: usize| kernel::difference(a[at], b[at], packing);
        // The squares of very large or small differences are out of float64's range.
        let norm = match spread.largest == 0.0 || (1e-140..1e140).contains(&spread.largest) {
            true => spread.squares.sqrt(),
            false => (0..a.len()).map(difference).fold(0.0, libm::hypot),
        };
        let exceeded = self.allowance.exceeded();
        let is_beyond = |&at: &usize| {
            exceeded(difference(at), kernel::size(a[at], packing), a[at].distance(b[at]).into())
        };
        let first = (seek && beyond > 0).then(|| (0..a.len()).find(is_beyond));
        let worst = (spread.largest > tally.max_difference)
            .then(|| (0..a.len()).find(|&at| difference(at) == spread.largest));
        tally.differing += differing;
        tally.beyond += beyond;
        tally.add(Tally {
            magnitude: spread.magnitude,
            norm,
            unequal: spread.unequal,
            log_relative: spread.log_relative,
            max_difference: spread.largest,
            max_relative: spread.largest_relative,
            max_ulps: ulps,
            ..Tally::default()
        });
        [first.flatten(), worst.flatten()]
    }
}
