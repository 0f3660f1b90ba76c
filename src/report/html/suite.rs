//! The index of a suite: every item, links to the checks' pages, and each check's history.

use anyhow::Result;
use serde::Serialize;

use super::plot::{LinearAxis, LogAxis, Plot, Point};
use crate::outcome::Status;
use crate::outcome::history::{Entry, History, TimerTrack, Track, Trend};
use crate::outcome::suite::{Item, Section, Suite};

/// How many variables of a check are drawn, beside those that creep.
const DRAWN: usize = 2;
const MOST_DRAWN: usize = 6;
const LATEST_RUNS: usize = 110;
const BY_DAY: &str = "suite run, by month and day";

#[derive(Serialize)]
struct SuitePage<'a> {
    suite: &'a Suite,
    word: String,
    tally: String,
    sections: Vec<(&'a Section, Vec<ItemRow<'a>>)>,
    unreadable: &'a [String],
}

#[derive(Serialize)]
struct ItemRow<'a> {
    item: &'a Item,
    word: &'static str,
    lines: Vec<String>,
    plots: Vec<Plot>,
}

pub fn suite_page(suite: &Suite, history: &History) -> Result<String> {
    let rows = |section| rows(section, history);
    let page = SuitePage {
        suite,
        word: suite.status.word().to_uppercase(),
        tally: suite.tally(),
        sections: suite.experiments.iter().map(|section| (section, rows(section))).collect(),
        unreadable: &history.unreadable,
    };
    super::render(include_str!("suite.html"), &page)
}

fn rows<'a>(section: &'a Section, history: &History) -> Vec<ItemRow<'a>> {
    let row = |item: &'a Item| {
        let trend = history.trend(&section.name, &item.name);
        let plots = trend.filter(|_| item.status != Status::Skipped).map(plots).unwrap_or_default();
        ItemRow { item, word: item.status.word(), lines: item.lines(), plots }
    };
    section.items.iter().map(row).collect()
}

fn plots(trend: &Trend) -> Vec<Plot> {
    let (variables, timers) = trend.notable(DRAWN, MOST_DRAWN);
    let variables = variables.filter_map(|track| plot(trend, track));
    variables.chain(timers.filter_map(|track| timer_plot(trend, track))).collect()
}

/// All runs are drawn against the latest limit, so that the first one over it shows.
fn timer_plot(trend: &Trend, track: &TimerTrack) -> Option<Plot> {
    let limit = (*track.limits.last()?)?;
    let start = trend.runs.len().saturating_sub(LATEST_RUNS);
    let points = track.seconds[start..].iter().map(|&value| Point { value, limit, spread: None });
    let name = |place: usize| day(&trend.runs[start + place]);
    let caption = format!("{}: seconds, and the limit", track.name);
    Some(Plot::on::<LinearAxis>(caption, BY_DAY, &Vec::from_iter(points), name))
}

fn day(run: &Entry) -> String {
    run.time.chars().skip(5).take(5).collect()
}

/// One run makes no history.
fn plot(trend: &Trend, track: &Track) -> Option<Plot> {
    let judged =
        trend.runs.iter().zip(&track.ratios).filter_map(|(run, ratio)| Some((run, (*ratio)?)));
    let judged: Vec<_> = judged.collect();
    let judged = &judged[judged.len().saturating_sub(LATEST_RUNS)..];
    let point = |&(_, ratio)| Point { value: Some(ratio), limit: 1.0, spread: None };
    let points = Vec::from_iter(judged.iter().map(point));
    let caption = format!("{} in {}: deviation over limit", track.variable, track.stream);
    let name = |place: usize| day(judged[place].0);
    (points.len() > 1).then(|| Plot::on::<LogAxis>(caption, BY_DAY, &points, name))
}
