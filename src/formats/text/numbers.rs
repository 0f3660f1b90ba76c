//! The numbers of one column, in ten bytes each.

use super::number::{Digits, Format, Printed, Tally};
use super::order::{self, Grouping};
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
    #[inline]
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

    /// The cycle that they repeat in, if they are integers and so may number things.
    pub fn cycle(&self, longest: usize) -> Option<usize> {
        (!self.has_real).then(|| order::cycle(&self.values, longest)).flatten()
    }

    /// The coarsest printed digit of each step, and the values.
    pub fn in_steps(self, grouping: Grouping, free: Format) -> (Encoding, Known) {
        let format = self.tally.format(free);
        let values = grouping.arrange(self.values, MISSING);
        let digits = grouping.arrange(self.digits, Digits::default());
        let steps = values.chunks(grouping.per_step).zip(digits.chunks(grouping.per_step));
        let resolutions = steps.map(|(values, digits)| {
            let present = values.iter().zip(digits).filter(|(value, _)| **value != MISSING);
            let each = present.filter_map(|(value, own)| Some(format?.resolution(*value, *own)));
            each.fold(0.0, f64::max)
        });
        (Encoding::Text(resolutions.collect()), Known::of(values))
    }
}

/// `name` is that of the time dimension.
pub fn dimensions(name: &str, lines: usize, grouping: Grouping) -> Vec<Dimension> {
    let steps = Dimension::along(Axis::Time, name, grouping.steps(lines));
    let cells = Dimension::along(Axis::Horizontal, LINES_OF_A_STEP, grouping.per_step);
    if grouping.per_step > 1 { vec![steps, cells] } else { vec![steps] }
}
