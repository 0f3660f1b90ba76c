//! Telling blow-ups and a wrong reference from honest spread, in one variable.
//!
//! `members` has each member's deviations by step.

use super::Statistic::{Field, Mean};
use super::{Deviation, Scale, Statistic};
use crate::stats::{ROUNDING, Series};

/// How much closer the other members are to one that blew up.
const ORDERS_CLOSER: f64 = 100.0;
/// How many times the reference's magnitude one more shower may be: the first drops of a sparse
/// field can be orders smaller than those of the next cloud.
const LARGEST_SHOWER: f64 = 1e4;
/// The same for a change that is spread over a sparse field, which is then well under way.
const LARGEST_RAIN: f64 = 10.0;
/// A kernel's error against stored results is rounding in the reference, and the noise in each
/// member. In float64 it stays below this.
const LARGEST_ECHO: f64 = 1e-7;
/// A change in k cells has an extreme of √(cells / k) times its `field`. This allows k = 11.
const LOCAL: f64 = 0.3;
/// A field of one sign, such as a temperature, has collapsed once its mean is off by this share.
const COLLAPSED: f64 = 0.5;
/// Noise gives each member its own distance from the reference, to within the sketch's 25%. A
/// distance this many times the noise, and shared to one part in as many, has another cause.
const APART: f64 = 1e3;

/// The member, step and distance of the first that is as far off as the variable is large.
pub fn blown_up(series: &Series, members: &[&[Deviation]]) -> Option<(usize, usize, f64)> {
    let scales = Scale::of(series);
    let overall = scales.iter().map(|scale| scale.magnitude).fold(0.0, f64::max);
    let rows = || series.rows.iter().filter(|row| row.valid > 0);
    let has_one_sign = rows().all(|row| row.min > 0.0) || rows().all(|row| row.max < 0.0);
    let is_sparse = rows().all(|row| row.min == 0.0 || row.max == 0.0);
    // A budget's residual is all rounding, and jumps by its own size.
    let is_residual = series.cells() == 1 && overall < ROUNDING;
    let is_too_far = |step: usize, deviation: &Deviation| {
        let (everywhere, somewhere) =
            (deviation.by[Field].max(deviation.by[Mean]), distance(deviation));
        let is_local = somewhere >= LOCAL * (series.cells() as f64).sqrt() * everywhere;
        match () {
            () if is_residual || (is_sparse && is_local) => somewhere > LARGEST_SHOWER * overall,
            () if series.is_integer() => somewhere > ORDERS_CLOSER * overall,
            () if is_sparse => everywhere > overall || somewhere > LARGEST_RAIN * overall,
            // A temperature that falls to zero is off by no more than its magnitude.
            () => {
                somewhere > overall
                    || (has_one_sign && deviation.by[Mean] > COLLAPSED * scales[step].magnitude)
            }
        }
    };
    (0..series.steps.len()).find_map(|step| {
        let distances = || members.iter().map(|member| distance(&member[step]));
        let (worst, furthest) = distances().enumerate().max_by(|a, b| a.1.total_cmp(&b.1))?;
        // With too few others to go by, the reference stands in for them.
        let close = distances().filter(|distance| *distance < furthest / ORDERS_CLOSER).count();
        let stands_out = 2 * close >= members.len() || furthest > LARGEST_SHOWER * overall;
        let is_echo = is_residual && close == 0 && furthest < LARGEST_ECHO;
        (stands_out && !is_echo && is_too_far(step, &members[worst][step]))
            .then_some((worst, step, furthest))
    })
}

/// The largest of the statistics that have the variable's units.
fn distance(deviation: &Deviation) -> f64 {
    Statistic::IN_UNITS.map(|statistic| deviation.by[statistic]).into_iter().fold(0.0, f64::max)
}

/// Whether at the first step the members agree with each other far better than with the reference.
pub fn is_reference_apart(series: &Series, members: &[&[Deviation]], amplitude: f64) -> bool {
    let distances = || members.iter().map(|member| member[0].by[Field]);
    let (least, most) =
        (distances().fold(f64::INFINITY, f64::min), distances().fold(0.0, f64::max));
    let resolution = series.at(0).iter().map(|row| row.resolution).fold(0.0, f64::max);
    let noise = resolution.max(amplitude.max(ROUNDING) * Scale::of(series)[0].magnitude);
    members.len() >= 3
        && !series.is_integer()
        && least > APART * noise
        && most - least < least / APART
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tolerance::Measures;
    use crate::tolerance::made_up::series;

    /// A member with one step, which is off by `everywhere` in all cells and by `somewhere` in one.
    fn off(everywhere: f64, somewhere: f64) -> [Deviation; 1] {
        let by = Measures([everywhere, everywhere, somewhere, everywhere, 0.0, 0.0]);
        [Deviation { by, bits_differ: true }]
    }

    #[test]
    fn a_blow_up_is_large_and_alone() {
        let calm = off(1e-9, 1e-9);
        let blows_up = |cells: &[f64], odd: [Deviation; 1]| {
            blown_up(&series(&[cells]), &[&calm, &odd, &calm]).is_some_and(|found| found.0 == 1)
        };
        let warm = [270.0, 290.0];
        assert!(blows_up(&warm, off(150.0, 150.0)) && !blows_up(&warm, off(140.0, 140.0)));
        let mut rain = [0.0; 10_000];
        rain[7] = 1.0;
        assert!(blows_up(&rain, off(110.0, 1.1e4)) && !blows_up(&rain, off(90.0, 9e3)));
        assert!(blows_up(&rain, off(0.9, 11.0)) && !blows_up(&rain, off(0.9, 9.0)));
        let (far, near) = (off(150.0, 150.0), off(2.0, 2.0));
        assert_eq!(blown_up(&series(&[&warm]), &[&near, &far, &near]), None);
    }

    #[test]
    fn a_residual_may_echo_the_noise_in_all_members_alike() {
        let blows_up = |distances: [f64; 3]| {
            let members = distances.map(|distance| off(distance, distance));
            blown_up(&series(&[&[2e-15]]), &members.each_ref().map(|one| &one[..])).is_some()
        };
        assert!(!blows_up([3e-10, 4e-10, 5e-10]));
        assert!(blows_up([3e-15, 4e-15, 5e-10]) && blows_up([3.0, 4.0, 5.0]));
    }

    #[test]
    fn a_reference_is_apart_if_all_members_are_equally_far() {
        let is_apart = |distances: [f64; 3]| {
            let members = distances.map(|distance| off(distance, distance));
            is_reference_apart(&series(&[&[1.0]]), &members.each_ref().map(|one| &one[..]), 1e-9)
        };
        assert!(is_apart([1e-3, 1.0005e-3, 1e-3]));
        assert!(!is_apart([1e-3, 1.002e-3, 1e-3]) && !is_apart([9e-7; 3]));
    }
}
