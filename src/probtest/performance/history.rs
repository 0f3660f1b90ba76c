//! The last weeks of one table in a timing database.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::database::{Database, FINISHED, Node, TIMER, TimerTable, text};
use crate::formats::icon_timers::TOTAL;

/// They end a day after the latest run.
pub const WEEKS: u32 = 20;
const DAY: Duration = Duration::from_secs(24 * 3600);

pub struct TimerHistory {
    start: SystemTime,
    /// In the order of their ends.
    pub runs: Vec<TimedRun>,
    table: TimerTable,
}

pub struct TimedRun {
    finished: String,
    /// When it ended, as a share of the [`WEEKS`].
    pub share: f64,
    pub revision: String,
}

pub struct TimerSeries {
    pub name: String,
    /// By run. A run may lack the timer.
    pub seconds: Vec<Option<f64>>,
}

impl TimerHistory {
    /// A negative `table` counts from the end.
    pub fn read(base: &str, table: isize) -> Result<Self> {
        Self::of(Database::read(base)?, table).with_context(|| format!("cannot use {base}"))
    }

    fn of(mut database: Database, table: isize) -> Result<Self> {
        let (mut dated, revisions) = (Vec::new(), database.each("revision"));
        for (position, finished) in database.each("finish_time").iter().enumerate() {
            let text = finished.as_str().unwrap_or_default();
            let time = humantime::parse_rfc3339_weak(text).ok();
            let time = time.filter(|time| *time >= SystemTime::UNIX_EPOCH + 7 * WEEKS * DAY);
            let time = time.with_context(|| {
                format!(
                    "its finish_time {finished} is not a date; write it again with `performance`"
                )
            })?;
            let revision = revisions.get(position).and_then(Value::as_str).unwrap_or("unknown");
            dated.push((time, text.to_owned(), revision.to_owned()));
        }
        dated.sort_by_key(|(time, ..)| *time);
        let start = dated.last().context("it has no run")?.0 + DAY - 7 * WEEKS * DAY;
        let runs = dated.into_iter().filter_map(|(time, finished, revision)| {
            let since = time.duration_since(start).ok().filter(|since| !since.is_zero())?;
            Some(TimedRun { finished, share: since.div_duration_f64(7 * WEEKS * DAY), revision })
        });
        let position = database.position(table)?;
        Ok(Self { start, runs: runs.collect(), table: database.tables.swap_remove(position) })
    }

    /// The day on which this week starts, counted from 0.
    pub fn date_of_week(&self, week: u32) -> String {
        let mut date = String::new();
        // It stays empty beyond the year 9999.
        let time = humantime::format_rfc3339_seconds(self.start + 7 * week * DAY);
        let _ = std::fmt::write(&mut date, format_args!("{time}"));
        date.truncate("2022-06-26".len());
        date
    }

    /// The first timer of this name, and then its children.
    pub fn family(&self, name: &str) -> Result<Vec<TimerSeries>> {
        let all = Vec::from_iter(self.table.tree.children.iter().flat_map(Node::flattened));
        let found = all.iter().find(|node| node.name == name);
        let members = found.into_iter().flat_map(|&node| [node].into_iter().chain(&node.children));
        let family = Vec::from_iter(members.map(|node| {
            let before = all.iter().take_while(|other| !std::ptr::eq(**other, node));
            self.series(&node.name, before.filter(|other| other.name == node.name).count())
        }));
        ensure!(
            family.first().is_some_and(|timer| timer.seconds.iter().any(Option::is_some)),
            "it has no '{TOTAL}' for the timer {name}; correct --timing-names or --i-table"
        );
        Ok(family)
    }

    /// A name may be under several parents. Its samples then come in the order of the tree.
    fn series(&self, name: &str, namesakes_before: usize) -> TimerSeries {
        let mut by_run: HashMap<_, Vec<_>> = HashMap::new();
        for sample in &self.table.samples {
            if text(sample, TIMER) == name {
                let finished = text(sample, FINISHED);
                by_run.entry(finished).or_default().push(sample.get(TOTAL).and_then(Value::as_f64));
            }
        }
        let seconds =
            self.runs.iter().map(|run| *by_run.get(&*run.finished)?.get(namesakes_before)?);
        TimerSeries { name: name.to_owned(), seconds: seconds.collect() }
    }

    /// For each revision that has the timer, how much its mean is above that of the one before.
    pub fn changes(&self, timer: &TimerSeries) -> Vec<(&str, f64)> {
        let mut revisions = indexmap::IndexMap::<&str, Vec<f64>>::new();
        for (run, seconds) in self.runs.iter().zip(&timer.seconds) {
            let Some(seconds) = *seconds else { continue };
            revisions.entry(&run.revision).or_default().push(seconds);
        }
        let (mut before, mut changes) = (None, Vec::new());
        for (revision, all) in revisions {
            let mean = all.iter().sum::<f64>() / all.len() as f64;
            changes.push((revision, mean - before.replace(mean).unwrap_or(mean)));
        }
        changes
    }
}
