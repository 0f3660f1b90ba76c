//! The timers that a run printed.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use regex::Regex;

use super::runs::{Run, shown};
use crate::experiment::TimerSettings;
use crate::formats::{icon_timers, text};
use crate::report::text::some_of;
use crate::runner::{files_matching, log};

/// A rise of the wall time by less than this many seconds may be the start of a process.
pub const WALL_SLACK: f64 = 0.5;
/// A rise of a model's own timer by less than this many seconds may be one tick of its clock.
pub const TIMER_SLACK: f64 = 0.1;
const MOST_TIMERS: usize = 2000;

/// Seconds by the timer's name.
pub type Times = BTreeMap<String, f64>;

/// The timers of ICON's reports, and the named ones.
pub fn of(run: &Run, settings: &TimerSettings) -> Result<Times> {
    let mut logs = vec![run.folder.log()];
    for pattern in &settings.files {
        let folder = run.folder.output();
        let names = files_matching(&folder, std::slice::from_ref(pattern))?;
        ensure!(
            !names.is_empty(),
            "{} has no {pattern}; correct files in [timers]",
            shown(&folder).display()
        );
        logs.extend(names.iter().map(|name| folder.join(name)));
    }
    let mut times = Times::new();
    for path in &logs {
        add_icon_reports(path, &mut times)?;
    }
    for (name, pattern) in &settings.named {
        let pattern = Regex::new(pattern)?;
        for (part, seconds) in last_matches(&pattern, pattern.captures_len() > 2, &logs)? {
            times.insert(
                part.map_or_else(|| name.clone(), |part| format!("{name}:{part}")),
                seconds,
            );
        }
    }
    ensure!(
        times.len() <= MOST_TIMERS,
        "the run has more timers than the limit of {MOST_TIMERS}; narrow the patterns in [timers]"
    );
    Ok(times)
}

/// The seconds in the first group of the last line that matches.
pub fn last_match(pattern: &str, log: PathBuf) -> Result<f64> {
    Ok(last_matches(&Regex::new(pattern)?, false, &[log])?[0].1)
}

/// The last seconds for each name, and at least one. With `has_names`, a name's group comes first.
fn last_matches(
    pattern: &Regex,
    has_names: bool,
    logs: &[PathBuf],
) -> Result<Vec<(Option<String>, f64)>> {
    let mut last = BTreeMap::new();
    for path in logs {
        log::scan(path, 0, |line| {
            let Some(groups) = pattern.captures(line) else { return };
            let name =
                groups.get(1).filter(|_| has_names).map(|own| own.as_str().trim().to_owned());
            if let Some(number) =
                groups.get(1 + usize::from(has_names)).filter(|_| last.len() <= MOST_TIMERS)
            {
                last.insert(name, (number.as_str().to_owned(), path));
            }
        })?;
    }
    let names = logs.iter().map(|log| shown(log).display());
    ensure!(!last.is_empty(), "no line of {} matches the timer '{pattern}'", some_of(names, 3));
    last.into_iter().map(|(name, (number, path))| Ok((name, parse(&number, path)?))).collect()
}

fn parse(number: &str, log: &Path) -> Result<f64> {
    (text::real(number.trim()).or_else(|| icon_timers::seconds(number.trim())))
        .filter(|seconds| is_time(*seconds) && !number.trim().is_empty())
        .with_context(|| {
            format!("the timer '{number}' in {} is not a number of seconds", shown(log).display())
        })
}

fn is_time(seconds: f64) -> bool {
    (0.0..1e12).contains(&seconds)
}

/// A name that stands in several places gets its longest time. Ranks may mix the lines of their
/// reports, so a row belongs to the latest heading of its own width.
fn add_icon_reports(path: &Path, times: &mut Times) -> Result<()> {
    /// What `srun --label` or a time stamp puts before each line.
    static LABEL: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^ *[0-9][-0-9T:. ]*: ").expect("it is valid"));
    let mut totals_by_width = BTreeMap::new();
    log::scan(path, 0, |line| {
        if totals_by_width.is_empty() && !line.contains(icon_timers::TOTAL) {
            return;
        }
        let line = &line[LABEL.find(line).map_or(0, |label| label.end())..];
        if let Some(columns) = icon_timers::heading(line) {
            let total = columns.iter().position(|name| name == icon_timers::TOTAL);
            totals_by_width.insert(columns.len(), total);
        } else if let Some(timer) = icon_timers::timer(line)
            && let Some(&Some(total)) = totals_by_width.get(&timer.values.len())
            && is_time(timer.values[total])
            && times.len() <= MOST_TIMERS
        {
            let longest = times.entry(timer.name).or_default();
            *longest = timer.values[total].max(*longest);
        }
    })
    .map(drop)
}
