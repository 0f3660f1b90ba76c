//! The item that holds a build's timers against their history.

use anyhow::Result;

use super::slowdown::{self, IN_A_ROW, NEEDED};
use crate::experiment::{Experiment, TimerSettings};
use crate::formats::run::Patterns;
use crate::outcome::Status;
use crate::outcome::history::{History, Trend};
use crate::outcome::suite::{Evidence, Item};
use crate::outcome::timers::{Night, Timer, Timers};
use crate::report::text::{counted, excused, some_of};
use crate::report::timers::seconds;
use crate::workflow::runs::Run;
use crate::workflow::timers::{self, TIMER_SLACK, Times, WALL_SLACK};

/// A model has hundreds of short, noisy timers. Each has to rise by this share of the longest.
const SHARE_OF_LONGEST: f64 = 0.02;

/// Judges the timers of one suite.
pub(super) struct TimerJudge<'a> {
    pub past: &'a History,
    pub time: &'a str,
    pub revision: &'a str,
}

impl TimerJudge<'_> {
    /// `None` unless the check passed. Any other run may have left out work, and its times would
    /// become a false standard.
    pub fn item(&self, experiment: &Experiment, check: &Item, run: &Run) -> Option<Item> {
        if check.status != Status::Passed {
            return None;
        }
        let name = format!("timers {}", run.name);
        let declared = experiment.definition.timers.as_ref();
        let settings = declared.cloned().unwrap_or_default();
        let trend = self.past.trend(&experiment.name, &name);
        let (item, timers) = match self.judge(run, &settings, trend) {
            Ok((timers, waivers)) => {
                let mut item = report(&name, &timers, declared.is_some());
                item.remarks.extend(waivers);
                (item, timers)
            }
            Err(error) => (Item::error(&name, &error), Vec::new()),
        };
        let is_quiet =
            declared.is_none() && item.status == Status::Passed && item.remarks.is_empty();
        let timers = Timers { accepted: settings.accepted, timers, is_quiet };
        Some(Item { evidence: Some(Evidence::Timers(timers)), ..item })
    }

    /// Each timer with its limit, the longest first, and a remark for each waiver.
    fn judge(
        &self,
        run: &Run,
        settings: &TimerSettings,
        trend: Option<&Trend>,
    ) -> Result<(Vec<Timer>, Vec<String>)> {
        let mut times = timers::of(run, settings)?;
        let longest = times.values().copied().fold(0.0, f64::max);
        times.insert(TimerSettings::RUN_TIME.to_owned(), run.done()?.seconds);
        let (waived, remarks) = waived(settings, &times)?;
        let mut timers = Vec::new();
        for (name, seconds) in times {
            let slack = match name == TimerSettings::RUN_TIME {
                true => WALL_SLACK,
                false => TIMER_SLACK.max(SHARE_OF_LONGEST * longest),
            };
            let nights = self.nights(trend, &name, seconds, &settings.accepted);
            let limit =
                slowdown::limit(&nights, settings.bound, slack).filter(|_| !waived.contains(&name));
            let slowdown = limit.and_then(|limit| slowdown::find(&nights, limit));
            timers.push(Timer { name, seconds, limit, slowdown });
        }
        timers.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        Ok((timers, remarks))
    }

    /// The times that count, with tonight's last.
    fn nights(
        &self,
        trend: Option<&Trend>,
        timer: &str,
        seconds: f64,
        accepted: &str,
    ) -> Vec<Night> {
        let recorded = trend.and_then(|trend| {
            let track = trend.timers.iter().find(|track| track.name == timer)?;
            Some(slowdown::nights(&trend.runs, &track.seconds, accepted))
        });
        let mut nights = recorded.unwrap_or_default();
        nights.push(Night { time: self.time.into(), revision: self.revision.into(), seconds });
        nights
    }
}

/// The timers that are let off, and a remark for each waiver.
fn waived(settings: &TimerSettings, times: &Times) -> Result<(Vec<String>, Vec<String>)> {
    let (mut waived, mut remarks) = (Vec::new(), Vec::new());
    for (pattern, reason) in &settings.waive {
        let wanted = Patterns::names(&[pattern])?;
        let names: Vec<_> = times.keys().filter(|name| wanted.matches(name)).cloned().collect();
        remarks.push(format!("waived: {}", excused(pattern, &names, reason)));
        waived.extend(names);
    }
    Ok((waived, remarks))
}

/// Only an experiment that asks for it fails by its timers. Nothing tells slower code from a machine
/// that has been busy for some nights.
fn report(name: &str, timers: &[Timer], may_fail: bool) -> Item {
    let slow = timers.iter().filter_map(|own| Some(own.slowdown.as_ref()?.describe(&own.name)));
    let slow: Vec<_> = slow.collect();
    if !may_fail && !slow.is_empty() {
        let summary = format!(
            "{} slower, from the code or a busy machine; with a [timers] table, the suite would fail",
            counted(slow.len(), "timer")
        );
        return Item { remarks: slow, ..Item::new(name, Status::Passed, &summary) };
    }
    if let [first, others @ ..] = &slow[..] {
        let next = "if that is expected, set accepted = \"REASON\" in [timers], with a new reason";
        let item = Item::new(name, Status::Failed, first).with_next(next.into());
        return Item { details: others.to_vec(), ..item };
    }
    let over = timers.iter().filter_map(|timer| {
        let limit = seconds(timer.limit.filter(|&limit| timer.seconds > limit)?);
        Some(format!("{} took {} (limit {limit})", timer.name, seconds(timer.seconds)))
    });
    let over: Vec<_> = over.collect();
    let summary = match timers.iter().filter(|timer| timer.limit.is_some()).count() {
        0 => format!(
            "recorded {}; a timer is judged from its {NEEDED}th run",
            counted(timers.len(), "timer")
        ),
        judged => format!("no lasting slowdown in {}", counted(judged, "timer")),
    };
    let remark = (!over.is_empty()).then(|| {
        format!(
            "slow in this run: {}; {IN_A_ROW} slow runs in a row {}",
            some_of(&over, 3),
            if may_fail { "fail" } else { "are a slowdown" }
        )
    });
    Item { remarks: Vec::from_iter(remark), ..Item::new(name, Status::Passed, &summary) }
}
