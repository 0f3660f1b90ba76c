//! What the order of a text's rows means. They may be successive times, different things such as
//! the terms of a budget, or both: a cycle of things for each time.

use super::numbers::Numbers;
use crate::formats::{Attribute, Variable};

/// Marks a variable whose rows the file shows to be successive times.
const IN_TIME: &str = "rows_are_times";
/// A rising column of one of these names holds the times.
const TIME_NAMES: [&str; 12] = [
    "time",
    "step",
    "nstep",
    "istep",
    "timestep",
    "nt",
    "iter",
    "iteration",
    "day",
    "days",
    "hour",
    "year",
];
/// Printed times are rounded, so their intervals differ by up to this share.
const UNEVEN: f64 = 1e-3;
/// Each length that is tried may take a pass over the column.
const MOST_TRIES: usize = 64;

pub fn mark_in_time(variable: &mut Variable) {
    variable.attributes.push((IN_TIME.into(), Attribute::Integers(vec![1])));
}

pub fn is_in_time(variable: &Variable) -> bool {
    variable.attribute(IN_TIME).is_some()
}

pub fn is_time_name(name: &str) -> bool {
    TIME_NAMES.iter().any(|known| known.eq_ignore_ascii_case(name))
}

/// Whether these numbers are the model's steps or times. The wall clock rises too, but not evenly.
pub fn is_clock(label: &str, numbers: &Numbers) -> bool {
    let word = label.rsplit(' ').next().and_then(|word| word.split('_').next());
    let is_named = word.is_some_and(|word| is_time_name(word) || word == "it" || word == "t");
    let values = &numbers.values;
    if !is_named || values.len() < 3 || !numbers.are_rising() {
        return false;
    }
    let usual = values[2] - values[1];
    let even = values.windows(2).filter(|two| (two[1] - two[0] - usual).abs() <= UNEVEN * usual);
    2 * even.count() >= values.len()
}

/// After how many rows these keys start again, if they do so throughout, within `longest` rows.
pub fn cycle<T: PartialEq>(keys: &[T], longest: usize) -> Option<usize> {
    let longest = longest.min(keys.len() / 2);
    let changed = keys[..longest].iter().position(|key| *key != keys[0])?;
    let mut lengths = (changed..=longest).filter(|&len| keys[len] == keys[0]).take(MOST_TRIES);
    lengths.find(|&len| keys[len..] == keys[..keys.len() - len])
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
            for (at, value) in block.to_vec().into_iter().enumerate() {
                block[at % cycle * per_step + at / cycle] = value;
            }
        }
        values.truncate(len);
        values
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cycle_holds_throughout_and_may_be_cut() {
        let of = |keys: &str| cycle(keys.as_bytes(), 9);
        assert_eq!([of("abcabca"), of("aabbaabb"), of("abacabac")], [Some(3), Some(4), Some(4)]);
        assert_eq!([of("aaaa"), of("ababac"), of("aabb"), of("")], [None; 4]);
    }

    #[test]
    fn a_step_holds_the_rows_of_one_thing() {
        let arranged = Grouping { per_step: 2, cycle: 3 }.arrange(b"abcABCxy".to_vec(), b'.');
        assert_eq!(arranged, b"aAbBcCx.y.");
    }
}
