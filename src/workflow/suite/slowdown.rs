//! Whether a timer has become slower than it used to be, and when.
//!
//! A machine's noise multiplies times and has a long tail, so all of this works on logarithms
//! and medians. docs/suite.md gives the rates that the tests below measure.

use crate::outcome::history::Entry;
use crate::outcome::timers::{Night, Rise, Slowdown};
use crate::stats;

/// A timer has to be over its limit in this many runs in a row. One or two may be a busy machine.
pub const IN_A_ROW: usize = 3;
/// The runs that a limit needs, before those that it judges.
const FEWEST: usize = 5;
/// The runs that a timer needs in all.
pub const NEEDED: usize = FEWEST + IN_A_ROW;
/// The most runs in a window. A quiet week is less than half of it, and so sets no standard.
const MOST_IN_WINDOW: usize = 15;
/// The latest runs that show the scatter, and the most that a rise is fitted to.
const SEASON: usize = 90;
/// How many standard deviations the limit is above the usual time, where that is over the bound.
const DEVIATIONS: f64 = 3.0;
/// The median of |a − b| for two normal numbers, in standard deviations: 0.6745 × √2.
const MEDIAN_CHANGE: f64 = 0.954;
/// Stands in for a time of 0, which has no logarithm.
const SHORTEST: f64 = 1e-6;

/// A timer's times since `accepted` became the experiment's text.
pub fn nights(runs: &[Entry], seconds: &[Option<f64>], accepted: &str) -> Vec<Night> {
    let since = runs.iter().rposition(|run| run.baseline != accepted).map_or(0, |place| place + 1);
    let night = |(run, seconds): (&Entry, &Option<f64>)| {
        Some(Night { time: run.time.clone(), revision: run.revision.clone(), seconds: (*seconds)? })
    };
    runs.iter().zip(seconds).skip(since).filter_map(night).collect()
}

/// The seconds that the latest nights may take: the usual time plus the largest of `bound` times
/// that, three standard deviations, and `slack` seconds.
pub fn limit(nights: &[Night], bound: f64, slack: f64) -> Option<f64> {
    let logs = logarithms(nights);
    let before = earlier(&logs)?;
    let usual = usual(before).1.exp();
    let factor = (DEVIATIONS * scatter(before)).exp().max(1.0 + bound);
    Some((usual * factor).max(usual + slack).min(f64::MAX))
}

/// The slowdown, if the latest nights are all over `limit`.
pub fn find(nights: &[Night], limit: f64) -> Option<Slowdown> {
    let logs = logarithms(nights);
    let (start, level) = usual(earlier(&logs)?);
    if nights[nights.len() - IN_A_ROW..].iter().any(|night| night.seconds <= limit) {
        return None;
    }
    let crossed = start + crossing(&logs[start..], limit.ln()).max(1);
    // What comes long after the crossing would only change the story from night to night.
    let (from, to) = (crossed.saturating_sub(SEASON), logs.len().min(crossed + 2 * IN_A_ROW));
    let from = from.max(start);
    let (kind, began) = shape(&logs[from..to], level);
    let (began, crossed) = (from + began, crossed.max(from + began));
    Some(Slowdown {
        kind,
        usual: level.exp(),
        now: median(&logs[logs.len() - IN_A_ROW..]).exp(),
        last_good: nights[began - 1].clone(),
        first_bad: nights[if kind == Rise::Step { began } else { crossed }].clone(),
    })
}

fn logarithms(nights: &[Night]) -> Vec<f64> {
    nights.iter().map(|night| night.seconds.max(SHORTEST).ln()).collect()
}

/// All but the runs that are judged, if they are enough.
fn earlier(logs: &[f64]) -> Option<&[f64]> {
    (logs.len() >= NEEDED).then(|| &logs[..logs.len() - IN_A_ROW])
}

fn median(values: &[f64]) -> f64 {
    stats::median(values.iter().copied()).unwrap_or(f64::NAN)
}

/// The start and the median of the fastest window. A level that followed the times would follow a
/// creep too, and the first level would hide the loss of a later gain.
fn usual(logs: &[f64]) -> (usize, f64) {
    // The first windows are short and stay, so that a slowdown never becomes usual by lasting.
    let windows = (FEWEST..=logs.len()).map(|end| end.saturating_sub(MOST_IN_WINDOW)..end);
    let medians = windows.map(|window| (window.start, median(&logs[window])));
    medians.min_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or_default()
}

/// The standard deviation, from the changes between nights, which a step or a creep hardly moves.
fn scatter(logs: &[f64]) -> f64 {
    let latest = &logs[logs.len().saturating_sub(SEASON)..];
    let changes: Vec<_> = latest.windows(2).map(|pair| (pair[1] - pair[0]).abs()).collect();
    median(&changes) / MEDIAN_CHANGE
}

/// The place from which the runs over `limit` outnumber the others by most.
fn crossing(logs: &[f64], limit: f64) -> usize {
    let leads = logs.iter().enumerate().rev().scan(0, |lead, (place, &log)| {
        *lead += if log > limit { 1 } else { -1 };
        Some((*lead, place))
    });
    leads.max().map_or(0, |(_, place)| place)
}

/// Which fits better, a step or a straight rise from `level`, and its first place after 0.
fn shape(logs: &[f64], level: f64) -> (Rise, usize) {
    let misfit = |(kind, began): (Rise, usize)| {
        let (before, after) = logs.split_at(began);
        let growth = |place: usize| if kind == Rise::Step { 1.0 } else { place as f64 + 1.0 };
        let rates = after.iter().enumerate().map(|(place, log)| (log - level) / growth(place));
        let rate = median(&Vec::from_iter(rates));
        let misses =
            after.iter().enumerate().map(|(place, log)| log - level - rate * growth(place));
        before.iter().map(|log| log - level).chain(misses).map(f64::abs).sum::<f64>()
    };
    let starts = 1..(logs.len() + 1).saturating_sub(IN_A_ROW).max(2);
    let shapes = [Rise::Step, Rise::Creep]
        .into_iter()
        .flat_map(|kind| starts.clone().map(move |at| (kind, at)));
    let fits = shapes.map(|shape| (misfit(shape), shape));
    fits.min_by(|a, b| a.0.total_cmp(&b.0)).map_or((Rise::Step, 1), |(_, shape)| shape)
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    /// A standard deviation, its share that lasts into the next night, and the share of nights that
    /// take up to three times as long.
    type Machine = (f64, f64, f64);

    /// The revisions are the nights' numbers.
    fn series(seconds: impl Iterator<Item = f64>) -> Vec<Night> {
        let night = |(number, seconds): (usize, f64)| Night {
            time: String::new(),
            revision: number.to_string(),
            seconds,
        };
        seconds.enumerate().map(night).collect()
    }

    fn noisy(
        seed: u64,
        (deviation, memory, busy): Machine,
        len: usize,
        truth: fn(usize) -> f64,
    ) -> Vec<Night> {
        let (mut random, mut noise) = (ChaCha8Rng::seed_from_u64(seed), 0.0);
        series((0..len).map(|night| {
            let normal = (0..12).map(|_| random.random::<f64>()).sum::<f64>() - 6.0;
            noise = memory * noise + (1.0 - memory * memory).sqrt() * deviation * normal;
            let load = if random.random_bool(busy) { 3_f64.powf(random.random()) } else { 1.0 };
            100.0 * truth(night) * noise.exp() * load
        }))
    }

    fn judged(nights: &[Night]) -> Option<Slowdown> {
        find(nights, limit(nights, 0.2, 0.5)?)
    }

    /// The alarms on the nights from `first` on.
    fn alarms(nights: &[Night], first: usize) -> impl Iterator<Item = Slowdown> {
        (first..nights.len()).filter_map(|night| judged(&nights[..=night]))
    }

    #[test]
    fn a_step_needs_three_nights_and_names_the_first() {
        let nights = series([[10.0; 9], [13.0; 9]].concat().into_iter());
        assert!(judged(&nights[..11]).is_none());
        for found in [&nights[..12], &nights].map(|nights| judged(nights).unwrap()) {
            assert_eq!(
                (found.kind, &*found.last_good.revision, &*found.first_bad.revision),
                (Rise::Step, "8", "9")
            );
            assert!((found.usual - 10.0).abs() < 1e-9 && (found.now - 13.0).abs() < 1e-9);
        }
    }

    #[test]
    fn a_slowdown_stays_however_long_it_lasts() {
        let nights = series([vec![10.0; 5], vec![13.0; 200]].concat().into_iter());
        assert_eq!(alarms(&nights, 0).filter(|own| own.first_bad.revision == "5").count(), 198);
    }

    #[test]
    fn a_creep_names_its_start_and_its_crossing() {
        let found =
            judged(&series((0..60).map(|night| 10.0 * 1.01_f64.powi(0.max(night - 20))))).unwrap();
        // 1.01¹⁸ < 1.2 < 1.01¹⁹
        assert_eq!(
            (found.kind, &*found.last_good.revision, &*found.first_bad.revision),
            (Rise::Creep, "20", "39")
        );
    }

    #[test]
    fn a_gain_that_is_lost_again_counts_but_a_quiet_week_does_not() {
        let with_gain =
            |len| series([vec![10.0; 30], vec![5.0; len], vec![10.0; 30]].concat().into_iter());
        assert_eq!(alarms(&with_gain(7), 0).count(), 0);
        assert_eq!(judged(&with_gain(20)).unwrap().first_bad.revision, "50");
    }

    #[test]
    fn times_of_zero_and_rises_within_the_slack_raise_nothing() {
        assert!(judged(&series([[0.0; 9], [0.4; 9]].concat().into_iter())).is_none());
        assert!(judged(&series([[0.0; 9], [0.6; 9]].concat().into_iter())).is_some());
    }

    /// Of 200 series: the false alarms in 50 nights each, and how many rises of each kind are found.
    fn rates(machine: Machine) -> [usize; 6] {
        let all = |len, truth| (0..200).map(move |seed| noisy(seed, machine, len, truth));
        let found = |len, truth| all(len, truth).filter_map(|own| alarms(&own, 20).next());
        let doubled = Vec::from_iter(found(27, |night| if night < 20 { 1.0 } else { 2.0 }));
        let is_named = |own: &&Slowdown| own.kind == Rise::Step && own.first_bad.revision == "20";
        [
            all(57, |_| 1.0).map(|own| alarms(&own, 0).count()).sum(),
            found(27, |night| if night < 20 { 1.0 } else { 1.3 }).count(),
            doubled.len(),
            doubled.iter().filter(is_named).count(),
            found(80, |night| 1.01_f64.powi(night.saturating_sub(19) as i32)).count(),
            found(30, |night| 10_f64.powf(night as f64 / 29.0)).count(),
        ]
    }

    /// The table in docs/suite.md.
    #[test]
    fn the_rates_on_noisy_machines() {
        assert_eq!(rates((0.02, 0.0, 0.0)), [0, 200, 200, 200, 200, 200]);
        assert_eq!(rates((0.05, 0.7, 0.0)), [3, 199, 200, 200, 200, 200]);
        assert_eq!(rates((0.05, 0.0, 0.1)), [9, 167, 199, 165, 200, 200]);
        assert_eq!(rates((0.1, 0.0, 0.0)), [2, 64, 200, 187, 200, 200]);
        assert_eq!(rates((0.3, 0.0, 0.0)), [4, 4, 47, 19, 43, 200]);
    }
}
