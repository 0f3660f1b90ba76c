//! The timer reports in an ICON log, and when and from what revision the run was made.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use regex::Regex;
use serde_json::{Map, Value, json};

use super::database::{Database, FINISHED, Node, TIMER, TimerTable};

/// Shorter tables are those of the output ranks.
const FEWEST_TIMERS: usize = 6;
const DEEPEST: usize = 32;
const MONTHS: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];

struct Timer {
    name: String,
    depth: usize,
    values: Vec<f64>,
}

pub fn read(path: &Path) -> Result<Database> {
    let mut tables: Vec<(Vec<String>, Vec<Timer>)> = Vec::new();
    let (mut dates, mut revision, mut branch) = (Vec::new(), None, None);
    for (number, line) in (1..).zip(BufReader::new(std::fs::File::open(path)?).split(b'\n')) {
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

/// The headings after `name`. They have single blanks inside, and more between them.
fn heading(line: &str) -> Option<Vec<String>> {
    let rest = line.trim_start().strip_prefix("name ").filter(|rest| rest.contains("calls"))?;
    Some(
        rest.split("  ")
            .map(str::trim)
            .filter(|name| !name.is_empty())
            .map(str::to_owned)
            .collect(),
    )
}

fn timer(line: &str) -> Option<Timer> {
    let text = line.trim_start();
    let text = text.strip_prefix("L ").unwrap_or(text).trim_start();
    let mut words = text.split_whitespace();
    let name =
        words.next().filter(|name| name.starts_with(|c: char| c.is_alphabetic() || c == '_'))?;
    let values: Vec<_> = words.map(seconds).collect::<Option<_>>()?;
    // Each level is three columns further in.
    let depth = (line.len() - text.len()) / 3;
    (values.len() >= 6 && line.starts_with(' ')).then(|| Timer {
        name: name.to_owned(),
        depth,
        values,
    })
}

/// From `1h02m03s`, `2m03s`, `3.5s`, a plain number, or a rank in brackets.
fn seconds(word: &str) -> Option<f64> {
    let part = |part: &str| {
        let unit = [('h', 3600.0), ('m', 60.0)].into_iter().find(|(mark, _)| part.ends_with(*mark));
        let digits = part.trim_end_matches(['h', 'm', 's']);
        let number: f64 =
            digits.parse().ok().filter(|_| digits.starts_with(|c: char| c.is_ascii_digit()))?;
        Some(number * unit.map_or(1.0, |(_, unit)| unit))
    };
    word.trim_matches(['[', ']']).split_inclusive(['h', 'm']).map(part).sum()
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
