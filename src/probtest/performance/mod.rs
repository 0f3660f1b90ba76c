//! `performance` and `performance-check`: ICON's timers, stored and judged.

mod database;
pub mod history;
mod report;

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::stats::{matching, split_pattern};
use super::{CommandSettings, Log};
use crate::formats::icon_timers::TOTAL;
use database::{Among, Database};

pub fn store(settings: &CommandSettings, log: &mut dyn Log) -> Result<bool> {
    let (pattern, base) = (settings.text("log_file")?, settings.text("timing-database")?);
    let (start, rest) = split_pattern(Path::new("."), &pattern);
    let path = match &matching(&start, &rest)?[..] {
        [only] => only.clone(),
        [] => bail!("no file matches {pattern}; correct --log_file"),
        all => bail!("{} files match {pattern}; narrow --log_file to one", all.len()),
    };
    let mut new = report::read(&path)
        .with_context(|| format!("cannot read the timers of {}", path.display()))?;
    if settings.switch("append-time")? && Database::exists(&base) {
        let old = Database::read(&base)?;
        if old.holds(&new) {
            log.info(&format!("{base} has this log already"));
            return Ok(true);
        }
        for backup in old.save_changed_trees(&new, &base)? {
            log.info(&format!("some timers are gone; their tree is kept as {backup}"));
        }
        new = old
            .followed_by(new)
            .with_context(|| format!("cannot add {} to {base}", path.display()))?;
    }
    new.write(&base)?;
    log.info(&format!("wrote the timers of {} to {base}", path.display()));
    Ok(true)
}

fn seconds(base: &str, table: isize, timers: &[String], among: Among) -> Result<Vec<f64>> {
    let database = Database::read(base)?;
    let all = timers.iter().map(|timer| database.seconds(table, timer, TOTAL, among));
    all.collect::<Result<_>>().with_context(|| format!("cannot use {base}"))
}

pub fn check(settings: &CommandSettings, log: &mut dyn Log) -> Result<bool> {
    let uncertainty = settings.number("measurement-uncertainty", 0.0)?;
    let factor = settings.number("tolerance-factor", 1.0)?;
    let threshold = settings.number("new-reference-threshold", 0.0)?;
    let (table, timers) = (settings.whole("i-table")?, settings.list("timer-sections")?);
    ensure!(!timers.is_empty(), "--timer-sections is empty; name a timer, such as total");
    // A timer that the latest run lacks must not be taken from an earlier one.
    let current = seconds(&settings.text("timing-current")?, table, &timers, Among::Latest)?;
    let reference = seconds(&settings.text("timing-reference")?, table, &timers, Among::All)?;
    let (mut slow, mut fast) = (Vec::new(), Vec::new());
    for (timer, (now, then)) in timers.iter().zip(current.into_iter().zip(reference)) {
        let allowed = (then + uncertainty) * factor;
        log.info(&format!(
            "{timer:<12} current={now:8.3}  reference={then:8.3}  allowed={allowed:8.3}"
        ));
        slow.extend((now > allowed).then_some(timer.as_str()));
        fast.extend((now < then * threshold).then_some(timer.as_str()));
    }
    if slow.is_empty() {
        log.result("performance_check PASSED!");
    } else {
        log.result(&format!("performance_check FAILED (regions: {})", slow.join(", ")));
    }
    if slow.is_empty() && !fast.is_empty() {
        log.info(&format!(
            "much faster than the reference, which may be due for renewal: {}",
            fast.join(", ")
        ));
    }
    Ok(slow.is_empty())
}
