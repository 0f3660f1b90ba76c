//! The timer reports in an ICON log, and when and from what revision the run was made.

use std::io::BufRead;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use regex::Regex;
use serde_json::{Map, Value, json};

use super::database::{Database, FINISHED, Node, TIMER, TimerTable};
use crate::formats::icon_timers::{Timer, heading, timer};

/// Shorter tables are those of the output ranks.
const FEWEST_TIMERS: usize = 6;
const DEEPEST: usize = 32;
const MONTHS: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];

pub fn read(path: &Path) -> Result<Database> {
    let mut tables: Vec<(Vec<String>, Vec<Timer>)> = Vec::new();
    let (mut dates, mut revision, mut branch) = (Vec::new(), None, None);
    for (number, line) in (1..).zip(crate::formats::files::stream(path)?.split(b'\n')) {
        let line = line?;
        let line = String::from_utf8_lossy(&line);
        if let Some(columns) = heading(&line) {
            tables.push((columns, Vec::new()));
        } else if let Some(((columns, timers), timer)) =
            tables.last_mut().and_then(|table| Some((table, timer(&line)?)))
        {
            ensure!(
                timer.values.len() == columns.len(),
                "line {number} has {} values under {} headings; the log may be cut, or mixed with another rank's",
                timer.values.len(),
                columns.len()
            );
            timers.push(timer);
        } else if let Some((key, value)) = line.split_once(':') {
            dates.extend(date(&line));
            match key.trim().to_lowercase().as_str() {
                "revision" => revision = revision.or(Some(value.trim().to_owned())),
                "branch" => branch = branch.or(Some(value.trim().to_owned())),
                _ => {}
            }
        }
    }
    tables.retain(|(_, timers)| timers.len() >= FEWEST_TIMERS);
    ensure!(
        !tables.is_empty(),
        "it has no timer report; see whether the run finished, with ltimer on"
    );
    let [start, .., finish] = &dates[..] else {
        anyhow::bail!(
            "it needs the output of `date` before and after the run, each on a line of its own"
        );
    };
    let meta = json!({
        "start_time": start,
        "finish_time": finish,
        "revision": revision,
        "branch": branch,
        "n_tables": tables.len(),
        "entries": Vec::from_iter(tables.iter().map(|(_, timers)| timers.len())),
    });
    let tables = tables.iter().map(|(columns, timers)| table(columns, timers, finish));
    Ok(Database { meta: serde_json::from_value(meta)?, tables: tables.collect::<Result<_>>()? })
}

/// The time that a line holds, if it holds nothing else. Its zone is left out.
fn date(line: &str) -> Option<String> {
    static FORMS: LazyLock<[Regex; 4]> = LazyLock::new(|| {
        let clock = r"(?<hour>[0-9]{1,2}):(?<rest>[0-9]{2}:[0-9]{2})(?:\.[0-9]+)?(?: (?<half>[AP]M))?(?: ?[A-Z]{1,5})?(?: ?[-+][0-9:]{2,5})?";
        let (day, month, year) =
            ("(?<day>[0-9]{1,2})", "(?<month>[A-Za-z]{3,9})", "(?<year>[0-9]{4})");
        [
            format!("{month} {day} {clock} {year}"),
            format!(r"{day}\.? {month} {clock} {year}"),
            format!(r"{day}\.? {month} {year} {clock}"),
            format!("{year}-(?<month>[0-9]{{2}})-{day}[T ]{clock}"),
        ]
        .map(|form| Regex::new(&format!("^(?:[A-Za-z]{{2,9}},? )?{form}$")).expect("it is valid"))
    });
    if line.len() > 64 || line.matches(':').count() < 2 {
        return None;
    }
    let line = Vec::from_iter(line.split_whitespace()).join(" ");
    let found = FORMS.iter().find_map(|form| form.captures(&line))?;
    let by_name = || MONTHS.iter().position(|name| found["month"].to_lowercase().starts_with(name));
    let month = found["month"].parse().ok().or_else(|| Some(by_name()? + 1))?;
    let hour: u32 = found["hour"].parse().ok()?;
    let hour = found
        .name("half")
        .map_or(hour, |half| hour % 12 + if half.as_str() == "PM" { 12 } else { 0 });
    Some(format!(
        "{}-{month:02}-{:0>2}T{hour:02}:{}",
        &found["year"], &found["day"], &found["rest"]
    ))
}

fn table(columns: &[String], timers: &[Timer], finish: &str) -> Result<TimerTable> {
    let mut tree = Node { name: "root".to_owned(), ancestry: Vec::new(), children: Vec::new() };
    let mut samples = Vec::new();
    for Timer { name, depth, values } in timers {
        let parent = (0..*depth)
            .try_fold(&mut tree, |node, _| node.children.last_mut())
            .filter(|_| *depth <= DEEPEST);
        let parent = parent.with_context(|| {
            format!("the timer {name} is indented further than its report allows")
        })?;
        let ancestry = [&parent.ancestry[..], std::slice::from_ref(&parent.name)].concat();
        parent.children.push(Node { name: name.clone(), ancestry, children: Vec::new() });
        let keys = [(TIMER, name.as_str()), (FINISHED, finish)]
            .map(|(key, text)| (key.to_owned(), Value::from(text)));
        let values = columns.iter().cloned().zip(values.iter().map(|&value| value.into()));
        samples.push(Map::from_iter(keys.into_iter().chain(values)));
    }
    Ok(TimerTable { tree, samples })
}
