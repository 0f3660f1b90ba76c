//! What the order of a text's rows means. They may be successive times, different things such as
//! the terms of a budget, or both: a cycle of things for each time.

use super::numbers::Numbers;
use crate::formats::{Attribute, Variable};

/// Marks a variable whose rows the file shows to be successive times.
const IN_TIME: &str = "rows_are_times";
/// Marks a variable whose steps each hold the rows of one thing of a cycle.
const IN_CYCLE: &str = "rows_repeat_in_a_cycle";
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

pub fn mark_in_cycle(variable: &mut Variable) {
    variable.attributes.push((IN_CYCLE.into(), Attribute::Integers(vec![1])));
}

/// Whether nothing shows that neighbouring rows are of one thing.
pub fn may_be_list(variable: &Variable) -> bool {
    !is_in_time(variable) && variable.attribute(IN_CYCLE).is_none()
}

pub fn is_time_name(name: &str) -> bool {
    TIME_NAMES.iter().any(|known| known.eq_ignore_ascii_case(name))
}

fn names_time(label: &str) -> bool {
    let word = label.rsplit(' ').next().and_then(|word| word.split('_').next());
    word.is_some_and(|word| is_time_name(word) || word == "it" || word == "t")
}

/// Whether these numbers are the model's steps or times. The wall clock rises too, but not evenly.
pub fn is_clock(label: &str, numbers: &Numbers) -> bool {
    let values = &numbers.values;
    if !names_time(label) || values.len() < 3 || !numbers.are_rising() {
        return false;
    }
    let usual = values[2] - values[1];
    let even = values.windows(2).filter(|two| (two[1] - two[0] - usual).abs() <= UNEVEN * usual);
    2 * even.count() >= values.len()
}

/// The longest cycle of the integers that may number things, among columns with their labels.
/// A table that is sorted by thing has a cycle of times instead. Where no column is named as the
/// time, the things are taken to be fewer than the times.
pub fn cycle_of_numbers(columns: &[(&str, &Numbers)], longest: usize) -> Option<usize> {
    let has_times = columns.iter().any(|(label, _)| names_time(label));
    let keys = columns.iter().filter(|(label, own)| !names_time(label) && !own.has_real());
    let cycles = keys.filter_map(|(_, Numbers { values, .. })| {
        cycle(values, if has_times { longest } else { longest.min(values.len().isqrt()) })
    });
    cycles.max()
}

/// Whether a column of integers that is no time tells rows apart.
pub fn has_key(columns: &[(&str, &Numbers)]) -> bool {
    let varies = |own: &Numbers| own.values.iter().any(|value| *value != own.values[0]);
    columns.iter().any(|(label, own)| !names_time(label) && !own.has_real() && varies(own))
}

/// After how many rows these keys start again, if they do so throughout, within `longest` rows.
pub fn cycle<T: PartialEq>(keys: &[T], longest: usize) -> Option<usize> {
    let longest = longest.min(keys.len() / 2);
    let changed = keys[..longest].iter().position(|key| *key != keys[0])?;
    let mut lengths = (changed..=longest).filter(|&len| keys[len] == keys[0]).take(MOST_TRIES);
    lengths.find(|&len| keys[len..] == keys[..keys.len() - len])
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
}
