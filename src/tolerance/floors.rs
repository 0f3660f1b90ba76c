//! What rounding may do to a variable even where the members show nothing.
//!
//! Each floor is a fraction of the values that it judges: never of a marker beside them, of the
//! distant origin of a date, or of a 1 that stands in for a variable without values.

use std::borrow::Cow;

use super::marker::Marker;
use super::{Deviation, Measures, Scale};
use crate::experiment::acceptance::DEFAULT_FACTOR;
use crate::formats::Scalar;
use crate::stats::{ROUNDING, Row, Series, Storage};

/// How many cells of a level may round the other way when they are stored.
const FLIPPING_CELLS: f64 = 4.0;
/// Beside a marker, a floor may be this many times the first movement of the other cells.
const MOVEMENT_MARGIN: f64 = 4.0;
/// The limit of a whole number that may be rounded, in last digits. Rounding changes it by one.
const WHOLE_NUMBER_LIMIT: f64 = 1.5;
/// A gridded field is rarely more than this many times its range: sea water's density is 30 times.
const MAGNITUDE_OVER_RANGE: f64 = 100.0;
/// By how many float32 epsilons of a field's largest value a sound build may move its small cells,
/// which are often differences of large ones.
const CANCELLATION: f64 = 4.0;
const SINGLE_EPSILON: f64 = f32::EPSILON as f64;

/// The floors of each step.
pub struct Floors {
    /// If some member moves the variable.
    pub reached: Vec<Measures>,
    /// If none does. It may then be a date, whose magnitude says nothing of its rounding.
    pub unreached: Vec<Measures>,
    /// A suspect, and what is left of `reached` without it.
    marked: Option<(Marker, Vec<Measures>)>,
}

impl Floors {
    pub fn of(series: &Series, amplitude: f64) -> Self {
        let suspect = Marker::suspected(series);
        let mut floors =
            Self::without_marker(suspect.filter(|own| own.is_evident), series, amplitude);
        // Output that rounds the noise away does not show how large the moving cells are.
        floors.marked = suspect.filter(|_| shows(series, amplitude)).map(|mut marker| {
            if marker.may_be_cap {
                let step = series.rows.iter().map(|row| row.resolution).fold(0.0, f64::max);
                marker.rest = marker.rest.max(step / amplitude.max(ROUNDING));
            }
            (marker, Self::without_marker(Some(marker), series, amplitude).reached)
        });
        if is_whole_text(series) {
            let share = WHOLE_NUMBER_LIMIT / DEFAULT_FACTOR;
            floors.unreached.iter_mut().for_each(|floor| *floor = floor.scaled(share));
        }
        floors
    }

    fn without_marker(marker: Option<Marker>, series: &Series, amplitude: f64) -> Self {
        let largest = series.rows.iter().map(Row::magnitude).fold(0.0, f64::max);
        let largest = marker.map_or(largest, |marker| marker.rest);
        let variation =
            range(&series.rows) * if series.cells() > 1 { MAGNITUDE_OVER_RANGE } else { 1.0 };
        let own_rounding = if is_single(series) { SINGLE_EPSILON.min(amplitude) } else { 0.0 };
        let both = |(step, scale): (usize, &Scale)| {
            let size = scale.magnitude.min(largest);
            let least =
                storage(series.at(step), scale, marker).max(rounding(series, size, amplitude));
            let unreached = (amplitude * size.min(variation)).max(own_rounding * size);
            let reached = noise(series.at(step), size, amplitude);
            (least.max(reached), least.max(uniform(unreached, 0.0)))
        };
        let (reached, unreached) = Scale::of(series).iter().enumerate().map(both).unzip();
        Self { reached, unreached, marked: None }
    }

    /// `first` is the members' largest deviation at the first step that they move. An extreme that
    /// stays in place raises no floor far above what they do to the other cells.
    pub fn given(&self, first: Option<&Deviation>) -> Cow<'_, [Measures]> {
        let Some(first) = first else { return Cow::Borrowed(&self.unreached) };
        let Some((marker, least)) = &self.marked else { return Cow::Borrowed(&self.reached) };
        let justified = uniform(MOVEMENT_MARGIN * marker.movement(first), f64::MAX);
        let both = self.reached.iter().zip(least);
        both.map(|(floor, least)| floor.min(justified).max(*least)).collect()
    }
}

/// Whether any of the series is stored finely enough to show noise of this amplitude: that has to
/// reach a tenth of the last stored digit.
pub fn shows(series: &Series, amplitude: f64) -> bool {
    let is_fine = |row: &Row| row.resolution < 10.0 * amplitude * row.magnitude();
    series.rows.iter().any(|row| row.resolution > 0.0 && is_fine(row))
}

/// Whether it is text of whole numbers that may be rounded, or may be counts.
fn is_whole_text(series: &Series) -> bool {
    let is_whole = |row: &Row| row.min.fract() == 0.0 && row.max.fract() == 0.0;
    let mut rows = series.rows.iter().filter(|row| row.magnitude() > 0.0).peekable();
    series.storage == Storage::Text
        && rows.peek().is_some()
        && rows.all(|row| is_whole(row) && row.resolution > 0.0 && row.resolution <= 1.0)
        && series.rows.iter().any(|row| row.resolution == 1.0)
}

/// The floor of each step if it were a variable by itself.
pub fn of_steps_alone(series: &Series, amplitude: f64) -> Vec<Measures> {
    let alone = |(step, scale): (usize, &Scale)| {
        let (rows, size) = (series.at(step), series.magnitude(step));
        storage(rows, scale, None)
            .max(rounding(series, size, amplitude))
            .max(noise(rows, size, amplitude))
    };
    Scale::of(series).iter().enumerate().map(alone).collect()
}

fn rounding(series: &Series, size: f64, amplitude: f64) -> Measures {
    uniform((ROUNDING * size).max(underflow(series)), amplitude.max(ROUNDING))
}

/// What noise of this amplitude does to a step of magnitude `size`. An extreme moves by that share
/// of itself. Sums move by that share of a typical cell, which in a sparse field is far less.
fn noise(rows: &[Row], size: f64, amplitude: f64) -> Measures {
    let typical = rows.iter().map(root_mean_square).fold(0.0, f64::max).min(size);
    let sums = (amplitude * typical).max(amplitude.min(CANCELLATION * SINGLE_EPSILON) * size);
    Measures([sums, amplitude * size, amplitude * size, sums, 0.0, 0.0])
}

/// As the sketch estimates it, within the bounds that the mean and the extremes set.
pub fn root_mean_square(row: &Row) -> f64 {
    let magnitude = row.magnitude();
    if magnitude == 0.0 {
        return 0.0;
    }
    let squares: f64 = row.sketch.iter().map(|sum| (sum / magnitude).powi(2)).sum();
    (magnitude * (squares / row.valid as f64).sqrt().min(1.0)).max(row.mean.abs())
}

/// The same amount for every statistic that has units, and nothing for `cells`.
pub fn uniform(in_units: f64, level: f64) -> Measures {
    Measures([in_units, in_units, in_units, in_units, level, 0.0])
}

/// From the least to the greatest valid value; 0 if there is none.
pub fn range(rows: &[Row]) -> f64 {
    let valid = || rows.iter().filter(|row| row.valid > 0);
    let least = valid().map(|row| row.min).fold(f64::INFINITY, f64::min);
    valid().map(|row| row.max - least).fold(0.0, f64::max)
}

/// What storing the values may do: a whole step to an extreme, and less to a sum of many cells.
fn storage(rows: &[Row], scale: &Scale, marker: Option<Marker>) -> Measures {
    let of_row = |row: &Row| {
        let (step, sums) = match marker.filter(|marker| marker.value.abs() == row.magnitude()) {
            Some(own) => (row.resolution * (own.rest / own.value.abs()), own.rounding_of_sums()),
            None => (row.resolution, 0.0),
        };
        let diluted = (step * (FLIPPING_CELLS / row.valid as f64).sqrt().min(1.0)).max(sums);
        Measures([diluted, step, step, diluted, diluted / scale.of_level(row), 0.0])
    };
    rows.iter().filter(|row| row.valid > 0).map(of_row).fold(Measures::default(), Measures::max)
}

/// One build flushes to zero what another keeps as a subnormal number.
fn underflow(series: &Series) -> f64 {
    match series.storage {
        Storage::Plain(Scalar::F32) => f32::MIN_POSITIVE.into(),
        _ => f64::MIN_POSITIVE,
    }
}

/// Whether the values were computed in single precision, however they are stored. Whole numbers and
/// quarters, as dates are, fit a float32 by chance and show nothing.
pub(super) fn is_single(series: &Series) -> bool {
    let ends = || {
        let valid = series.rows.iter().filter(|row| row.valid > 0);
        valid.flat_map(|row| [(row.min, row.resolution), (row.max, row.resolution)])
    };
    series.storage == Storage::Plain(Scalar::F32)
        || ends().all(|(value, step)| (f64::from(value as f32) - value).abs() <= step)
            && ends().any(|(value, _)| (4.0 * value).fract() != 0.0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tolerance::Statistic::{Max, Mean};
    use crate::tolerance::made_up::{row, series};

    #[test]
    fn the_amplitude_counts_of_the_variation_where_no_noise_reaches() {
        let dates = Floors::of(&series(&[&[20241231.0], &[20250101.0]]), 1e-6);
        assert!(dates.reached[0][Mean] > 20.0 && dates.unreached[0][Mean] < 0.01);
        let density = Floors::of(&series(&[&[1020.1, 1050.1]]), 1e-6);
        assert_eq!(density.unreached[0][Max], density.reached[0][Max]);
        let widened = Floors::of(&series(&[&[1361.1_f32.into()]]), 1e-6);
        assert!((1.6e-4..1.7e-4).contains(&widened.unreached[0][Mean]));
    }

    #[test]
    fn sums_of_a_sparse_field_have_a_lower_floor_than_its_extremes() {
        let mut shower = [0.0; 100];
        shower[7] = 1.0;
        let floors = |amplitude| noise(&[row(&shower)], 1.0, amplitude);
        assert_eq!((floors(1e-3)[Max], floors(1e-3)[Mean]), (1e-3, 1e-4));
        assert_eq!((floors(1e-6)[Mean], floors(1e-7)[Mean]), (4.0 * SINGLE_EPSILON, 1e-7));
    }

    #[test]
    fn zero_has_no_size_but_a_start_from_rest_has_that_of_what_follows() {
        assert_eq!(Floors::of(&series(&[&[0.0; 2]]), 1e-6).reached[0][Max], f64::MIN_POSITIVE);
        assert_eq!(Floors::of(&series(&[&[0.0], &[1.0]]), 1e-6).reached[0][Max], 1e-6);
    }

    #[test]
    fn a_storage_step_is_diluted_in_sums_and_a_marker_does_not_set_it() {
        let scale = Scale { magnitude: 1e10 };
        let coarse = [Row { resolution: 1e3, ..row(&[1e10; 400]) }];
        let plain = storage(&coarse, &scale, None);
        assert_eq!((plain[Max], plain[Mean]), (1e3, 1e2));
        let land = Marker { value: 1e10, rest: 300.0, is_evident: true, may_be_cap: false };
        let marked = storage(&coarse, &scale, Some(land));
        assert!(marked[Max] < 4e-5 && marked[Mean] == 4e10 * f64::EPSILON);
    }
}
