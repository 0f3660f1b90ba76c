//! Recording a suite, and following its items and variables over the recorded runs.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::{items::CHECK, slowdown};
use crate::formats::parallel;
use crate::outcome::Status;
use crate::outcome::history::{Entry, History, TimerTrack, Track, Trend};
use crate::outcome::suite::{Evidence, Suite};
use crate::stats::median;
use crate::store::history::{self, HistoryRow, TIMER};

/// The folder's name beside `experiments/`.
pub const FOLDER: &str = "history";

/// Twice what a member reaches at the usual factor of 5. Below it, sound builds wander freely.
const NEAR_LIMIT: f64 = 0.4;
/// How many times its early level a ratio has to be to count as creeping.
const GROWTH: f64 = 2.0;

/// Appends the suite's margins, timings and revision.
pub fn record(folder: &Path, suite: &Suite) -> Result<()> {
    let mut rows = Vec::new();
    for section in &suite.experiments {
        for item in &section.items {
            let (baseline, margins) = match &item.evidence {
                Some(Evidence::Check { baseline, variables, .. }) => {
                    (baseline.clone(), &variables[..])
                }
                Some(Evidence::Timers(timers)) => (timers.accepted.clone(), &[][..]),
                _ => (String::new(), &[][..]),
            };
            let own = HistoryRow {
                time: suite.started.clone(),
                revision: suite.revision.clone(),
                experiment: section.name.clone(),
                item: item.name.clone(),
                status: item.status.word().to_lowercase(),
                baseline,
                step: -1,
                ratio: margins.iter().map(|margin| margin.worst.ratio).fold(f64::NAN, f64::max),
                seconds: item.seconds.unwrap_or(f64::NAN),
                ..HistoryRow::default()
            };
            rows.push(own.clone());
            rows.extend(margins.iter().map(|margin| HistoryRow {
                stream: margin.stream.clone(),
                variable: margin.variable.clone(),
                statistic: margin.worst.statistic.name().to_owned(),
                step: margin.worst.step as i64,
                ratio: margin.worst.ratio,
                ..own.clone()
            }));
            if let Some(Evidence::Timers(timers)) = &item.evidence {
                rows.extend(timers.timers.iter().map(|timer| HistoryRow {
                    variable: timer.name.clone(),
                    statistic: TIMER.to_owned(),
                    step: 0,
                    ratio: timer.limit.map_or(f64::NAN, |limit| timer.seconds / limit),
                    seconds: timer.seconds,
                    ..own.clone()
                }));
            }
        }
    }
    history::append(folder, &suite.started, &rows)
}

/// An item's runs, and each variable's ratios in those of them that have it.
#[derive(Default)]
struct Gathered {
    runs: Vec<Entry>,
    ratios: HashMap<(String, String), Vec<Option<f64>>>,
    /// Each timer's rows, by their place in `runs`, as seconds and ratio.
    timers: HashMap<String, Vec<(usize, f64, f64)>>,
}

/// The `last` runs in `folder`. A file that cannot be read is named, and costs no other.
pub fn read(folder: &Path, last: usize) -> Result<History> {
    let files = history::files_in(folder)?;
    let mut items: BTreeMap<(String, String), Gathered> = BTreeMap::new();
    let mut unreadable = Vec::new();
    let files = &files[files.len().saturating_sub(last)..];
    for run in parallel::in_groups(files, |file| items_of(file)) {
        let run = run.unwrap_or_else(|error| {
            unreadable.push(format!("{error:#}"));
            Vec::new()
        });
        for (key, entry, variables) in run {
            let Gathered { runs, ratios, timers } = items.entry(key).or_default();
            for row in variables {
                if row.statistic == TIMER {
                    let own = timers.entry(row.variable).or_default();
                    own.push((runs.len(), row.seconds, row.ratio));
                    continue;
                }
                let ratios = ratios.entry((row.stream, row.variable)).or_default();
                ratios.resize(runs.len(), None);
                ratios.push(known(row.ratio));
            }
            runs.push(entry);
        }
    }
    Ok(History { items: items.into_iter().map(trend).collect(), unreadable })
}

/// The identity of the baseline that the experiment was last checked against.
pub(super) fn last_baseline(folder: &Path, experiment: &str) -> Option<String> {
    let files = history::files_in(folder).ok()?;
    let mut recorded = files.iter().rev().filter_map(|file| items_of(file).ok()).flatten();
    let checked = recorded.find(|((name, item), entry, _)| {
        name == experiment && item.starts_with(CHECK) && !entry.baseline.is_empty()
    });
    checked.map(|(_, entry, _)| entry.baseline)
}

fn known(value: f64) -> Option<f64> {
    value.is_finite().then_some(value)
}

/// An experiment's and an item's name, how that fared, and the rows of its variables.
type Recorded = ((String, String), Entry, Vec<HistoryRow>);

fn items_of(file: &Path) -> Result<Vec<Recorded>> {
    let damaged = || format!("{} is damaged; restore or remove it", file.display());
    let mut items: Vec<Recorded> = Vec::new();
    for row in history::read(file)? {
        if row.step >= 0 {
            let ((experiment, item), _, variables) = items.last_mut().with_context(damaged)?;
            ensure!(*experiment == row.experiment && *item == row.item, damaged());
            variables.push(row);
            continue;
        }
        let status =
            Status::ALL.into_iter().find(|&status| status.word().eq_ignore_ascii_case(&row.status));
        let HistoryRow { time, revision, baseline, .. } = row;
        let (ratio, seconds) = (known(row.ratio), known(row.seconds));
        let status = status.with_context(damaged)?;
        let entry = Entry { time, revision, status, ratio, seconds, baseline };
        items.push(((row.experiment, row.item), entry, Vec::new()));
    }
    Ok(items)
}

fn trend(((experiment, item), gathered): ((String, String), Gathered)) -> Trend {
    let Gathered { runs, ratios, timers } = gathered;
    let variables = variable_tracks(&runs, ratios);
    let statuses: Vec<_> = runs.iter().map(|run| run.status).collect();
    let mut timers: Vec<_> = timers.into_iter().map(|timer| timer_track(&runs, timer)).collect();
    timers.sort_by(|a, b| {
        let latest = |track: &TimerTrack| track.latest().unwrap_or(0.0);
        (b.slowdown.is_some().cmp(&a.slowdown.is_some()))
            .then(latest(b).total_cmp(&latest(a)))
            .then_with(|| a.name.cmp(&b.name))
    });
    Trend { experiment, item, first_failed: first_failed(&statuses), runs, variables, timers }
}

/// The variables that are nearest their limits come first.
fn variable_tracks(
    runs: &[Entry],
    ratios: impl IntoIterator<Item = ((String, String), Vec<Option<f64>>)>,
) -> Vec<Track> {
    let compared = runs.iter().rposition(|run| run.ratio.is_some()).unwrap_or(0);
    // Ratios to the limits of another baseline say nothing about a trend.
    let other_baseline =
        |run: &Entry| run.ratio.is_some() && run.baseline != runs[compared].baseline;
    let since = runs[..compared].iter().rposition(other_baseline).map_or(0, |place| place + 1);
    let track = |((stream, variable), mut ratios): (_, Vec<_>)| {
        ratios.resize(runs.len(), None);
        Track { stream, variable, creeps_from: creeps_from(&ratios[since..=compared]), ratios }
    };
    let mut variables: Vec<Track> = ratios.into_iter().map(track).collect();
    variables.sort_by(|a, b| {
        let latest = |track: &Track| track.ratios[compared].unwrap_or(-1.0);
        latest(b)
            .total_cmp(&latest(a))
            .then_with(|| (&a.stream, &a.variable).cmp(&(&b.stream, &b.variable)))
    });
    variables
}

fn timer_track(runs: &[Entry], (name, rows): (String, Vec<(usize, f64, f64)>)) -> TimerTrack {
    let (mut seconds, mut limits) = (vec![None; runs.len()], vec![None; runs.len()]);
    for (place, taken, ratio) in rows.into_iter().filter(|(_, taken, _)| *taken >= 0.0) {
        (seconds[place], limits[place]) = (known(taken), known(taken / ratio));
    }
    let slowdown = runs.last().zip(limits.last().copied().flatten()).and_then(|(latest, limit)| {
        slowdown::find(&slowdown::nights(runs, &seconds, &latest.baseline), limit)
    });
    TimerTrack { name, seconds, limits, slowdown }
}

/// The median of the first third of the ratios, if the latest is within the limit, near it, and
/// well above that median.
fn creeps_from(ratios: &[Option<f64>]) -> Option<f64> {
    let latest = (*ratios.last()?)?;
    let mut early: Vec<_> = ratios.iter().flatten().copied().collect();
    early.truncate(early.len() / 3);
    let usual = median(early)?;
    ((NEAR_LIMIT..=1.0).contains(&latest) && latest >= GROWTH * usual).then_some(usual)
}

/// Where the latest row of failures begins. Only a pass ends a row.
fn first_failed(statuses: &[Status]) -> Option<usize> {
    let latest = statuses.iter().rposition(|&status| status == Status::Failed)?;
    let passed =
        statuses[..latest].iter().rposition(|&status| status == Status::Passed).unwrap_or(0);
    (passed..=latest).find(|&place| statuses[place] == Status::Failed)
}

/// Adds to the suite's items since when they fail, and which of their variables creep.
pub fn annotate(suite: &mut Suite, history: &History) {
    for section in &mut suite.experiments {
        for item in &mut section.items {
            let Some(trend) = history.trend(&section.name, &item.name) else { continue };
            let remark = match item.status {
                // Timers say themselves since when they are slow.
                _ if !trend.timers.is_empty() => None,
                Status::Failed if trend.runs.len() > 1 => trend.failure(),
                Status::Passed => trend.creep(),
                _ => None,
            };
            item.remarks.extend(remark.map(|remark| format!("history: {remark}")));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Status::{Error, Failed, Passed, Skipped};

    #[test]
    fn only_a_pass_ends_a_row_of_failures() {
        assert_eq!(first_failed(&[Failed, Passed, Error, Failed, Skipped, Failed]), Some(3));
        assert_eq!(first_failed(&[Failed, Failed, Passed]), Some(0));
        assert_eq!(first_failed(&[Passed, Error]), None);
    }

    #[test]
    fn a_variable_under_another_item_is_damage() {
        let folder = tempfile::tempdir().unwrap();
        let row = |item: &str, step| HistoryRow {
            item: item.into(),
            status: "passed".into(),
            step,
            ..HistoryRow::default()
        };
        history::append(folder.path(), "2027", &[row("a", -1), row("b", 0)]).unwrap();
        let found = read(folder.path(), 1).unwrap();
        assert!(found.items.is_empty() && found.unreadable[0].contains("is damaged"));
    }

    #[test]
    fn a_slow_rise_creeps_and_a_level_does_not() {
        let creeps = |ratios: Vec<f64>| creeps_from(&Vec::from_iter(ratios.into_iter().map(Some)));
        assert_eq!(creeps((1..=60).map(|night| f64::from(night) / 100.0).collect()), Some(0.11));
        assert_eq!(creeps(vec![0.9; 30]), None);
        assert_eq!(creeps(vec![0.01, 0.1, 0.2]), None);
        assert_eq!(creeps(vec![0.1, 0.5, 1.1]), None);
        assert_eq!(creeps(vec![0.1, 0.9]), None);
    }
}
