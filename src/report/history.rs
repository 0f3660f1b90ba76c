//! A suite's history, for the terminal.

use std::fmt::Write;

use super::text::{WIDTH, clip, counted, hanging, number, some_of};
use super::timers;
use crate::outcome::Status;
use crate::outcome::history::{Entry, History, TimerTrack, Track, Trend};
use crate::stats::median;

/// How many of an item's variables the overview shows, beside those that creep.
const SHOWN: usize = 3;
/// The length of a strip of runs.
const STRIP: usize = 30;

impl Entry {
    fn label(&self) -> String {
        label(&self.time, &self.revision)
    }
}

fn minute(time: &str) -> String {
    time.chars().take(16).collect::<String>().replace('T', " ")
}

/// Names a recorded suite.
pub(super) fn label(time: &str, revision: &str) -> String {
    match revision {
        "" => minute(time),
        revision => format!("{} (revision {revision})", minute(time)),
    }
}

impl Trend {
    /// When its latest row of failures began and ended.
    pub fn failure(&self) -> Option<String> {
        let (before, since) = self.runs.split_at(self.first_failed?);
        let passed = |run: &&Entry| run.status == Status::Passed;
        let mut text = format!("first failed {}", since[0].label());
        if let Some(run) = before.iter().rfind(passed) {
            let _ = write!(text, ", after a pass {}", run.label());
        }
        if let Some(run) = since.iter().find(passed) {
            let _ = write!(text, "; passes again since {}", run.label());
        }
        Some(text)
    }

    pub fn creep(&self) -> Option<String> {
        let creeping = self.variables.iter().filter_map(|track| {
            let (from, to) = (number(track.creeps_from?), number(track.latest()?));
            Some(format!("{} from {from} to {to}", track.variable))
        });
        let creeping: Vec<_> = creeping.collect();
        (!creeping.is_empty()).then(|| {
            format!("creeping towards the limit (deviation / limit): {}", some_of(&creeping, 4))
        })
    }

    /// The `first` variables and timers, and any that creep or have slowed; at `most` so many of each.
    pub(super) fn notable(
        &self,
        first: usize,
        most: usize,
    ) -> (impl Iterator<Item = &Track>, impl Iterator<Item = &TimerTrack>) {
        let (variables, timers) = (self.variables.iter().zip(0..), self.timers.iter().zip(0..));
        let variables = variables.filter(move |(own, at)| *at < first || own.creeps_from.is_some());
        let timers = timers.filter(move |(own, at)| *at < first || own.slowdown.is_some());
        (variables.map(|own| own.0).take(most), timers.map(|own| own.0).take(most))
    }

    fn timing(&self) -> Option<String> {
        let seconds = self.runs.iter().filter_map(|run| run.seconds);
        let latest = seconds.clone().next_back()?;
        Some(format!("the latest run took {latest:.1} s, the median {:.1} s", median(seconds)?))
    }
}

/// A bar that grows with the ratio.
fn bar(ratio: Option<f64>) -> char {
    match ratio {
        None => ' ',
        Some(ratio) if ratio > 1.0 => 'X',
        Some(ratio) => ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'][(ratio * 7.0).round() as usize],
    }
}

fn or_dash(value: Option<f64>) -> String {
    value.map_or("-".to_owned(), number)
}

/// A few lines for each item.
pub fn overview(history: &History) -> String {
    let mut out = String::new();
    for trend in &history.items {
        let start = trend.runs.len().saturating_sub(STRIP);
        let mark = |run: &Entry| match run.status {
            Status::Passed => '.',
            Status::Failed => 'X',
            Status::Error => 'E',
            Status::Skipped => '-',
            Status::Pending => '?',
        };
        let marks: String = trend.runs[start..].iter().map(mark).collect();
        out += &heading(trend);
        let _ = writeln!(out, "{:9}{:<24}  {marks}", "", counted(trend.runs.len(), "run"));
        let (variables, timers) = trend.notable(SHOWN, 3 * SHOWN);
        for track in variables {
            let bars: String = track.ratios[start..].iter().copied().map(bar).collect();
            let (name, latest) = (clip(&track.variable, 24), or_dash(track.latest()));
            let _ = writeln!(out, "{:9}{name:<24}  {bars}  {latest} × its limit", "");
        }
        for track in timers {
            let seconds = &track.seconds[start..];
            let longest = seconds.iter().flatten().copied().fold(f64::MIN_POSITIVE, f64::max);
            let bars: String =
                seconds.iter().map(|own| bar(own.map(|own| own / longest))).collect();
            let (name, latest) = (clip(&track.name, 24), track.latest().map(timers::seconds));
            let _ = writeln!(out, "{:9}{name:<24}  {bars}  {}", "", latest.unwrap_or_default());
        }
        out += &findings(trend);
    }
    out + "\nruns: . passed  X failed  E error  - skipped  ? pending\nbars: a full one is a variable's limit, or a timer's longest time\n"
}

/// A line for each run, with each variable's ratio or each timer's seconds, as far as they fit.
pub fn by_run(history: &History) -> String {
    const FIXED: usize = 52;
    const COLUMN: usize = 10;
    let mut out = String::new();
    for trend in &history.items {
        let ratios = trend.variables.iter().map(|track| {
            (&track.variable, Vec::from_iter(track.ratios.iter().copied().map(or_dash)))
        });
        let times = trend.timers.iter().map(|track| {
            let shown = |own: &Option<f64>| own.map_or("-".to_owned(), timers::seconds);
            (&track.name, Vec::from_iter(track.seconds.iter().map(shown)))
        });
        let tracks: Vec<_> = ratios.chain(times).take((WIDTH - FIXED) / (COLUMN + 2)).collect();
        let row = |[time, revision, status, seconds]: [&str; 4], cells: Vec<String>| {
            let line =
                format!("  {time:<16}  {:<14}  {status:<7}  {seconds:>7}", clip(revision, 14));
            cells
                .iter()
                .fold(line, |line, cell| line + &format!("  {:>COLUMN$}", clip(cell, COLUMN)))
                + "\n"
        };
        out += &heading(trend);
        let names = tracks.iter().map(|(name, _)| (*name).clone());
        out += &row(["time (UTC)", "revision", "status", "seconds"], names.collect());
        for (place, run) in trend.runs.iter().enumerate() {
            let cells = tracks.iter().map(|(_, cells)| cells[place].clone());
            let time = clip(&minute(&run.time), 16);
            out += &row(
                [&time, &run.revision, run.status.word(), &or_dash(run.seconds)],
                cells.collect(),
            );
        }
        let more = trend.variables.len() + trend.timers.len() - tracks.len();
        if more > 0 {
            let _ = writeln!(out, "  and {more} more; --format json lists all");
        }
        out += &findings(trend);
    }
    out
}

fn heading(trend: &Trend) -> String {
    let latest = trend.runs.last().map_or("", |run| run.status.word());
    hanging(&format!("{latest:>7}  "), &format!("{}: {}", trend.experiment, trend.item))
}

fn findings(trend: &Trend) -> String {
    let failure = trend.failure().filter(|_| trend.timers.is_empty());
    let slow =
        trend.timers.iter().filter_map(|own| Some(own.slowdown.as_ref()?.describe(&own.name)));
    let lines =
        [failure, trend.creep(), trend.timing()].into_iter().flatten().chain(slow.take(SHOWN));
    lines.map(|line| hanging(&" ".repeat(9), &line)).collect()
}
