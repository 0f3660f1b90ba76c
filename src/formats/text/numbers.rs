//! The numbers of one column, in ten bytes each.

use super::number::{Digits, Format, Printed, Tally};
use crate::formats::known::Known;
use crate::formats::{Axis, Dimension, Encoding, Number};

/// The horizontal dimension of long text. Its cells are successive values of a scalar.
pub const LINES_OF_A_STEP: &str = "lines in a step";
/// NaN cannot mark an empty cell, since it has to count as non-finite.
const MISSING: f64 = f64::DEFAULT_FILL;

#[derive(Default)]
pub struct Numbers {
    pub values: Vec<f64>,
    pub tally: Tally,
    digits: Vec<Digits>,
    missing: usize,
    has_real: bool,
}

impl Numbers {
    pub fn with_room(rows: usize) -> Self {
        Self {
            values: Vec::with_capacity(rows),
            digits: Vec::with_capacity(rows),
            ..Self::default()
        }
    }

    #[inline(always)]
    pub fn push(&mut self, number: &Printed) {
        self.values.push(number.value);
        self.digits.push(number.into());
        self.tally.add(number);
        self.has_real |= !number.is_integer();
    }

    pub fn push_missing(&mut self) {
        self.values.push(MISSING);
        self.digits.push(Digits::default());
        self.missing += 1;
    }

    pub fn append(&mut self, later: &Self) {
        self.values.extend(&later.values);
        self.digits.extend(&later.digits);
        self.tally.merge(later.tally);
        self.missing += later.missing;
        self.has_real |= later.has_real;
    }

    pub fn has_any(&self) -> bool {
        self.values.len() > self.missing
    }

    pub fn has_real(&self) -> bool {
        self.has_real
    }

    /// Whether they are integers, and float64 cannot hold them all.
    pub fn are_long_integers(&self) -> bool {
        let is_long = |value: f64| value.abs() >= (1u64 << f64::MANTISSA_DIGITS) as f64;
        !self.has_real && self.values.iter().any(|&value| value != MISSING && is_long(value))
    }

    pub fn are_rising(&self) -> bool {
        self.missing == 0
            && self.values.iter().all(|value| value.is_finite())
            && self.values.is_sorted_by(|earlier, later| earlier < later)
    }

    /// The coarsest printed digit of each step, and the values.
    pub fn in_steps(self, grouping: Grouping, free: Format) -> (Encoding, Known) {
        let format = self.tally.format(free);
        let values = grouping.arrange(self.values, MISSING);
        let digits = grouping.arrange(self.digits, Digits::default());
        let steps = values.chunks(grouping.per_step).zip(digits.chunks(grouping.per_step));
        let resolutions = steps.map(|(values, digits)| {
            let present = values.iter().zip(digits).filter(|(value, _)| **value != MISSING);
            format.map_or(0.0, |format| format.coarsest(present.map(|(value, own)| (*value, *own))))
        });
        (Encoding::Text(resolutions.collect()), Known::of(values))
    }
}

/// How the rows of a text make steps.
#[derive(Clone, Copy)]
pub struct Grouping {
    pub per_step: usize,
    /// The rows of a step lie this far apart, so that they are of one thing. A step has one limit,
    /// and a large thing would hide a small one in it.
    pub cycle: usize,
}

impl Grouping {
    pub const SINGLE: Self = Self { per_step: 1, cycle: 1 };

    pub fn steps(self, rows: usize) -> usize {
        let block = self.per_step * self.cycle;
        rows / block * self.cycle + (rows % block).min(self.cycle)
    }

    /// The values step by step, with `fill` where the last steps have no row.
    pub fn arrange<T: Copy>(self, mut values: Vec<T>, fill: T) -> Vec<T> {
        let Self { per_step, cycle } = self;
        let len = self.steps(values.len()) * per_step;
        values.resize(values.len().next_multiple_of(per_step * cycle), fill);
        for block in values.chunks_mut(per_step * cycle).filter(|_| cycle > 1) {
            let in_order = block.to_vec();
            for (at, value) in in_order.into_iter().enumerate() {
                block[at % cycle * per_step + at / cycle] = value;
            }
        }
        values.truncate(len);
        values
    }
}

/// `name` is that of the time dimension.
pub fn dimensions(name: &str, lines: usize, grouping: Grouping) -> Vec<Dimension> {
    let steps = Dimension::along(Axis::Time, name, grouping.steps(lines));
    let cells = Dimension::along(Axis::Horizontal, LINES_OF_A_STEP, grouping.per_step);
    if grouping.per_step > 1 { vec![steps, cells] } else { vec![steps] }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_holds_the_rows_of_one_thing() {
        let arranged = Grouping { per_step: 2, cycle: 3 }.arrange(b"abcABCxy".to_vec(), b'.');
        assert_eq!(arranged, b"aAbBcCx.y.");
    }
}
