//! Telling markers, blow-ups and a wrong reference from honest spread, in one variable.
//!
//! `members` has each member's deviations by step.

use anyhow::{Result, ensure};

use super::Statistic::{Field, Max, Mean, Min};
use super::{Deviation, Scale, Statistic, Weakness};
use crate::stats::{ROUNDING, Row, Series};

/// No physical field is likely to reach this by the same bits in every run.
const MARKER_SIZE: f64 = 1e19;
/// The smallest marker that models use, such as -999.
const SMALLEST_MARKER: f64 = 999.0;
/// How much closer the other members are to one that blew up.
const ORDERS_CLOSER: f64 = 100.0;
/// How many times the reference's magnitude one more shower may be.
const LARGEST_SHOWER: f64 = 1e4;

/// Refuses an extreme beyond [`MARKER_SIZE`] that looks like a marker, and warns of a lesser one.
pub fn marker(series: &Series, members: &[&[Deviation]]) -> Result<Option<Weakness>> {
    let rows = || series.rows.iter().filter(|row| row.valid > 0);
    let [low, high]: [fn(&Row) -> f64; 2] = [|row| row.min, |row| row.max];
    let mut weakness = None;
    for (statistic, of, opposite) in [(Min, low, high), (Max, high, low)] {
        let extreme = rows().map(of).max_by(|a, b| a.abs().total_cmp(&b.abs())).unwrap_or(0.0);
        let moves =
            |deviation: &Deviation| deviation.by[statistic] >= f64::EPSILON * extreme.abs() / 4.0;
        if extreme.abs() < SMALLEST_MARKER || members.iter().all(|member| member.iter().any(moves))
        {
            continue;
        }
        let (variable, advice) =
            (&series.variable, format!("missing = [{extreme:e}] or --missing {extreme:e}"));
        // A marker recurs, to within the rounding of an average; a physical extreme varies.
        let mut huge: Vec<_> = rows().map(of).filter(|value| value.abs() > MARKER_SIZE).collect();
        let count = huge.len();
        huge.sort_by(f64::total_cmp);
        huge.dedup_by(|a, b| (*a / *b - 1.0).abs() < 1e-5);
        // A large constant, such as the ocean's mass, has nothing small beside it to hide.
        let hides =
            count > 0 && rows().any(|row| row.min.abs().min(row.max.abs()) < 1e-6 * extreme.abs());
        ensure!(
            !(hides && huge.len() <= count.div_ceil(2)),
            "{variable} has the extreme {extreme:e} in every run. That is probably a marker for missing cells, and \
             would blind the check: declare it ({advice}), or exclude the variable"
        );
        let dwarfs = |row: &Row| {
            of(row) == extreme && opposite(row) != 0.0 && opposite(row).abs() < 1e-3 * extreme.abs()
        };
        if !series.is_integer() && series.rows.len() > 1 && extreme < 0.0 && rows().all(dwarfs) {
            weakness = Some(Weakness::LikelyMarker { variable: variable.clone(), value: extreme });
        }
    }
    Ok(weakness)
}

/// The member, step and distance of the first that is as far off as the variable is large.
pub fn blown_up(series: &Series, members: &[&[Deviation]]) -> Option<(usize, usize, f64)> {
    let scales = Scale::of(series);
    let overall = scales.iter().map(|scale| scale.magnitude).fold(0.0, f64::max);
    let rows = || series.rows.iter().filter(|row| row.valid > 0);
    let has_one_sign = rows().all(|row| row.min > 0.0) || rows().all(|row| row.max < 0.0);
    let is_sparse = rows().all(|row| row.min == 0.0 || row.max == 0.0);
    // A budget's residual is all rounding, and jumps by its own size.
    let is_residual = series.cells() == 1 && overall < ROUNDING;
    let distance = |deviation: &Deviation| {
        Statistic::IN_UNITS.map(|statistic| deviation.by[statistic]).into_iter().fold(0.0, f64::max)
    };
    let is_too_far = |step: usize, deviation: &Deviation| {
        let (everywhere, somewhere) =
            (deviation.by[Field].max(deviation.by[Mean]), distance(deviation));
        let is_local = somewhere >= 0.3 * (series.cells() as f64).sqrt() * everywhere;
        match () {
            () if is_residual || (is_sparse && is_local) => somewhere > LARGEST_SHOWER * overall,
            () if series.is_integer() => somewhere > ORDERS_CLOSER * overall,
            () if is_sparse => everywhere > overall || somewhere > 10.0 * overall,
            // A temperature that falls to zero is off by no more than its magnitude.
            () => {
                somewhere > overall
                    || (has_one_sign && deviation.by[Mean] > 0.5 * scales[step].magnitude)
            }
        }
    };
    (0..series.steps.len()).find_map(|step| {
        let distances = || members.iter().map(|member| distance(&member[step]));
        let (worst, furthest) = distances().enumerate().max_by(|a, b| a.1.total_cmp(&b.1))?;
        // With too few others to go by, the reference stands in for them.
        let close = distances().filter(|distance| *distance < furthest / ORDERS_CLOSER).count();
        let stands_out = 2 * close >= members.len() || furthest > LARGEST_SHOWER * overall;
        (stands_out && is_too_far(step, &members[worst][step])).then_some((worst, step, furthest))
    })
}

/// Whether at the first step the members agree with each other far better than with the reference.
pub fn is_reference_apart(series: &Series, members: &[&[Deviation]], amplitude: f64) -> bool {
    let distances = || members.iter().map(|member| member[0].by[Field]);
    let (least, most) =
        (distances().fold(f64::INFINITY, f64::min), distances().fold(0.0, f64::max));
    let resolution = series.at(0).iter().map(|row| row.resolution).fold(0.0, f64::max);
    let noise = resolution.max(amplitude.max(ROUNDING) * Scale::of(series)[0].magnitude);
    members.len() >= 3 && !series.is_integer() && least > 1e3 * noise && most - least < 1e-3 * least
}
