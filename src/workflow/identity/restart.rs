//! A continued run against the part of the base run that follows the restart.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, ensure};

use super::bits::{self, key};
use crate::experiment::Settings;
use crate::formats::run::{Clock, measures_time, same_units};
use crate::outcome::Status;
use crate::outcome::identity::Finding;
use crate::stats::{Role, Series, Table, Timing, pair_streams, show_time};

/// How many steps the continued run has, by stream and variable.
type StepCounts = HashMap<(String, String), usize>;

pub(super) fn compare(
    mut base: Table,
    mut continued: Table,
    settings: &Settings,
) -> Result<Finding> {
    name_streams_alike(&base, &mut continued)?;

    let partners: StepCounts =
        continued.series.iter().map(|series| (key(series), series.steps.len())).collect();
    let whole =
        moving_fields(&base).all(|series| partners.get(&key(series)) == Some(&series.steps.len()));
    let has_past = moving_fields(&base).any(|series| begins_before_restart(series, settings.after));
    ensure!(
        !whole || !has_past,
        "the run has all of the base run's steps, so it started from the beginning; make the \
         mode read the restart file. If its command runs both the first part and the restart, set \
         compare = \"exact\""
    );
    let is_timed = moving_fields(&base).any(|series| units(series).is_some());

    count_time_alike(&mut base, &mut continued);
    let is_early = settings.after.is_some()
        && continued.series.iter().any(|series| first_after(series, None, settings.after) > 0);
    let doubt = match (whole, is_early) {
        (true, _) => Some("the base run writes nothing before the restart"),
        (_, true) => Some("the run also wrote times before `after`"),
        _ => None,
    };
    let kept = drop_earlier_steps(&mut base, &mut continued, &partners, settings.after);
    let left_out = drop_cold_start(&mut base, &partners);
    for table in [&mut base, &mut continued] {
        table.series.retain(|series| !series.steps.is_empty());
    }

    // A file without times, such as the grid, cannot show that anything follows `after`.
    let later = moving_fields(&base)
        .filter(|series| units(series).is_some() || !is_timed || settings.after.is_none());
    let steps = later.map(|series| series.steps.len()).max().unwrap_or(0);
    ensure!(
        steps > 0,
        "the run wrote no output after the restart; restart earlier, or write output more often"
    );
    let mut finding = bits::compare(&base, &continued, "the base run after the restart", &kept)?;
    ensure!(
        finding.status != Status::Passed || steps > 1 || settings.after.is_some() || !is_timed,
        "the run wrote a single time, which may be that of the restart itself; restart earlier, or give the restart's time as `after`"
    );
    if finding.status == Status::Failed {
        finding.notes.extend(advice(&base, &continued, settings));
    }
    finding.notes.extend(doubt.map(|why| format!("probe cannot confirm that it restarted: {why}")));
    finding.notes.extend(bits::left_out("written only before the restart", &left_out));
    Ok(finding)
}

fn moving_fields(table: &Table) -> impl Iterator<Item = &Series> {
    table.fields().filter(|series| series.timing != Timing::Static)
}

fn begins_before_restart(series: &Series, after: Option<f64>) -> bool {
    series.steps.len() > 1
        && after.zip(series.steps[0].time).is_none_or(|(after, first)| first <= after)
}

/// Leaves in both runs what follows the restart, and gives the steps of `base` that are left.
fn drop_earlier_steps(
    base: &mut Table,
    continued: &mut Table,
    partners: &StepCounts,
    after: Option<f64>,
) -> bits::KeptSteps {
    let mut kept = bits::KeptSteps::new();
    let mut starts = HashMap::new();
    for series in &mut base.series {
        let first = match units(series) {
            Some(units) => {
                let start =
                    *starts.entry(units.to_owned()).or_insert_with(|| first_time(continued, units));
                first_after(series, after, start)
            }
            // Without times, the two runs are taken to end together.
            None => partners
                .get(&key(series))
                .map_or(0, |&steps| series.steps.len().saturating_sub(steps)),
        };
        kept.insert(key(series), (first..series.steps.len()).collect());
        drop_steps(series, first);
    }
    for series in continued.series.iter_mut().filter(|series| units(series).is_some()) {
        drop_steps(series, first_after(series, after, None));
    }
    kept
}

/// Only a cold start writes some constant fields, and some whole streams. Takes out the former, and
/// names the fields of both kinds.
fn drop_cold_start(base: &mut Table, partners: &StepCounts) -> Vec<String> {
    let moving = base.series.iter().filter(|series| series.timing != Timing::Static);
    let timed_streams: HashSet<_> = moving.map(|series| series.stream.clone()).collect();
    let mut names = Vec::new();
    base.series.retain(|series| {
        let written_once = series.timing == Timing::Static
            && timed_streams.contains(&series.stream)
            && !partners.contains_key(&key(series));
        if series.role == Role::Field && (series.steps.is_empty() || written_once) {
            names.push(series.variable.clone());
        }
        !written_once
    });
    names
}

/// What to try if the runs' steps do not line up for a reason that is no fault of the model's.
fn advice(base: &Table, continued: &Table, settings: &Settings) -> Option<String> {
    let starts_again =
        |own: &&Series| own.times().skip(1).flatten().any(|time| Some(time) == own.steps[0].time);
    if let Some(Series { stream, .. }) = continued.series.iter().find(starts_again) {
        return Some(format!(
            "{stream} repeats its times, as tiles do; give each tile an [output] table of its own"
        ));
    }

    let theirs: HashMap<_, _> =
        continued.series.iter().map(|series| (key(series), series)).collect();
    let lacks_first = |ours: &&Series| {
        theirs.get(&key(ours)).is_some_and(|theirs| ours.times().skip(1).eq(theirs.times()))
    };
    let late = base.series.iter().filter(|_| settings.after.is_none()).find(lacks_first)?;
    let time = show_time(late.steps[0].time?);
    Some(format!(
        "{} lacks only time {time}; if that is the time of the restart, set after = {time}",
        late.stream
    ))
}

/// Inferred names hold the numbers of the files, which a continued run starts elsewhere.
pub(super) fn name_streams_alike(base: &Table, continued: &mut Table) -> Result<()> {
    let (ours, theirs) = (base.streams(), continued.streams());
    let pairs = pair_streams(base, continued)?.into_iter().zip(&ours);
    let names: HashMap<_, _> = pairs
        .filter_map(|(pair, our)| Some((theirs[pair?][0].stream.clone(), our[0].stream.clone())))
        .collect();
    for series in &mut continued.series {
        if let Some(name) = names.get(&series.stream) {
            series.stream.clone_from(name);
        }
    }
    continued.series.sort_by(|a, b| (&a.stream, &a.variable).cmp(&(&b.stream, &b.variable)));
    Ok(())
}

fn units(series: &Series) -> Option<&str> {
    match &series.timing {
        Timing::Timed { units, .. } => Some(units),
        _ => None,
    }
}

fn times_in(series: &Series, wanted: &str) -> Option<Vec<f64>> {
    let Timing::Timed { units, scalar } = &series.timing else { return None };
    let values = series.steps.iter().map(|step| step.time.unwrap_or(f64::NAN)).collect();
    Clock { name: String::new(), units: units.clone(), scalar: *scalar, values }.values_in(wanted)
}

/// Puts the continued run's times in the base run's units. Where that changes them, the variables
/// that hold times are other numbers, so they are dropped and the steps' times stand for them.
pub(super) fn count_time_alike(base: &mut Table, continued: &mut Table) {
    let wanted: HashMap<_, _> =
        base.series.iter().filter_map(|series| Some((key(series), units(series)?))).collect();
    let mut recounted = HashSet::new();
    for series in &mut continued.series {
        let Some(&wanted) = wanted.get(&key(series)) else { continue };
        if let Some(times) = times_in(series, wanted)
            && let Timing::Timed { units, .. } = &mut series.timing
            && !same_units(units, wanted)
        {
            *units = wanted.to_owned();
            series.set_times(&times);
            recounted.insert(series.stream.clone());
        }
    }
    // The bounds of a time coordinate need no units of their own.
    let holds_times = |series: &Series| {
        series.role != Role::Field
            && units(series).is_some()
            && (series.units.is_empty() || measures_time(&series.units))
    };
    for table in [base, continued] {
        table.series.retain(|series| !(recounted.contains(&series.stream) && holds_times(series)));
    }
}

/// The earliest time in any stream.
fn first_time(table: &Table, units: &str) -> Option<f64> {
    table.series.iter().filter_map(|own| times_in(own, units)?.first().copied()).reduce(f64::min)
}

/// The first step that is later than `after` or, without that, not earlier than `start`.
fn first_after(series: &Series, after: Option<f64>, start: Option<f64>) -> usize {
    let times = || series.times().flatten();
    let gap =
        times().zip(times().skip(1)).map(|(a, b)| (b - a).abs()).fold(f64::INFINITY, f64::min);
    let epsilon = match &series.timing {
        Timing::Timed { scalar, .. } => scalar.epsilon(),
        _ => 0.0,
    };
    // Enough for the time's type and for a time typed with seven digits, unless those are a date's.
    let slack = |time: f64| (time.abs() * 1e-7).min(1e-5).max(time.abs() * epsilon).min(gap / 4.0);
    let is_before = |time: f64| match (after, start) {
        (Some(after), _) => time <= after + slack(after),
        (None, Some(start)) => time < start - slack(start),
        (None, None) => false,
    };
    series.steps.iter().take_while(|step| step.time.is_some_and(is_before)).count()
}

fn drop_steps(series: &mut Series, count: usize) {
    series.rows.drain(..count * series.levels());
    series.steps.drain(..count);
}
