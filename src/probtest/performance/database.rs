//! probtest's timing database: `BASE_meta.json`, and for each table of timers `BASE_N_tree.json`
//! and `BASE_N_data.json`, the latter in pandas' table layout.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use indexmap::IndexSet;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::formats::files;
use crate::report::text::counted;

const LARGEST_FILE: u64 = 1 << 30;
/// The keys of a sample for its timer's name, and for the time at which its run finished.
pub const TIMER: &str = "level_0";
pub const FINISHED: &str = "level_1";

pub struct Database {
    /// With several runs, each value but `n_tables` is a list.
    pub meta: Map<String, Value>,
    pub tables: Vec<TimerTable>,
}

pub struct TimerTable {
    pub tree: Node,
    pub samples: Vec<Map<String, Value>>,
}

#[derive(Serialize, Deserialize)]
pub struct Node {
    pub name: String,
    pub ancestry: Vec<String>,
    pub children: Vec<Node>,
}

#[derive(Deserialize)]
struct Frame {
    data: Vec<Map<String, Value>>,
}

/// Which of a database's runs count.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Among {
    All,
    Latest,
}

/// A sample's [`TIMER`] or [`FINISHED`].
pub fn text<'a>(sample: &'a Map<String, Value>, key: &str) -> &'a str {
    sample.get(key).and_then(Value::as_str).unwrap_or_default()
}

fn load<T: DeserializeOwned>(path: String) -> Result<T> {
    serde_json::from_str(&files::read_text(path.as_ref(), LARGEST_FILE)?)
        .with_context(|| format!("{path} is damaged; write it again with `performance`"))
}

fn save(path: &str, content: &impl Serialize) -> Result<()> {
    files::write(path.as_ref(), serde_json::to_string_pretty(content)?)
}

impl Database {
    pub fn exists(base: &str) -> bool {
        Path::new(&format!("{base}_meta.json")).exists()
    }

    pub fn read(base: &str) -> Result<Self> {
        let meta: Map<String, Value> = load(format!("{base}_meta.json"))?;
        let count = meta.get("n_tables").and_then(Value::as_u64);
        let count =
            count.with_context(|| format!("{base}_meta.json lacks n_tables; write it again"))?;
        let table = |number| {
            let frame: Frame = load(format!("{base}_{number}_data.json"))?;
            Ok(TimerTable {
                tree: load(format!("{base}_{number}_tree.json"))?,
                samples: frame.data,
            })
        };
        Ok(Self { tables: (0..count).map(table).collect::<Result<_>>()?, meta })
    }

    pub fn write(&self, base: &str) -> Result<()> {
        for (number, table) in self.tables.iter().enumerate() {
            let columns =
                IndexSet::<_>::from_iter(table.samples.iter().flat_map(Map::keys)).into_iter();
            let kind =
                |name: &str| if [TIMER, FINISHED].contains(&name) { "string" } else { "number" };
            let fields: Vec<_> =
                columns.map(|name| json!({ "name": name, "type": kind(name) })).collect();
            let schema = json!({ "fields": fields, "primaryKey": [TIMER, FINISHED], "pandas_version": "1.4.0" });
            let frame = json!({ "schema": schema, "data": table.samples });
            save(&format!("{base}_{number}_data.json"), &frame)?;
            save(&format!("{base}_{number}_tree.json"), &table.tree)?;
        }
        save(&format!("{base}_meta.json"), &self.meta)
    }

    /// One value for each run.
    pub fn each(&self, key: &str) -> Vec<Value> {
        match (self.meta.get("finish_time"), self.meta.get(key).unwrap_or(&Value::Null)) {
            (Some(Value::Array(_)), Value::Array(values)) => values.clone(),
            (_, value) => vec![value.clone()],
        }
    }

    fn latest(&self) -> String {
        let times = self.each("finish_time");
        times.last().and_then(Value::as_str).unwrap_or_default().to_owned()
    }

    /// Whether it has the single run of `other`.
    pub fn holds(&self, other: &Self) -> bool {
        let runs = |of: &Self| of.each("finish_time").into_iter().zip(of.each("revision"));
        runs(other).all(|run| runs(self).any(|known| known == run))
    }

    /// Keeps a copy of each tree that has timers which `next` lacks, and returns the files' names.
    pub fn save_changed_trees(&self, next: &Self, base: &str) -> Result<Vec<String>> {
        let mut saved = Vec::new();
        for (number, (old, new)) in self.tables.iter().zip(&next.tables).enumerate() {
            if !old.tree.all().is_subset(&new.tree.all()) {
                let path = format!("{base}_{}_{number}_tree.json", self.latest().replace('/', "-"));
                save(&path, &old.tree)?;
                saved.push(path);
            }
        }
        Ok(saved)
    }

    pub fn followed_by(self, mut next: Self) -> Result<Self> {
        let (before, now) = (self.tables.len(), next.tables.len());
        ensure!(
            before == now,
            "it has {now} tables of timers, and the database {before}; start another"
        );
        let joined = |(key, value): (&String, &Value)| match key.as_str() {
            "n_tables" => (key.clone(), value.clone()),
            _ => (key.clone(), [self.each(key), next.each(key)].concat().into()),
        };
        next.meta = next.meta.iter().map(joined).collect();
        for (old, new) in self.tables.into_iter().zip(&mut next.tables) {
            new.samples.splice(..0, old.samples);
            new.samples.sort_by_cached_key(|sample| {
                [TIMER, FINISHED].map(|key| sample.get(key).map(Value::to_string))
            });
        }
        Ok(next)
    }

    /// Where a table is, counted from the end if negative.
    pub fn position(&self, table: isize) -> Result<usize> {
        let count = self.tables.len();
        let position =
            if table < 0 { count.checked_add_signed(table) } else { Some(table as usize) };
        let position = position.filter(|&position| position < count);
        position.with_context(|| format!("it has {}; correct --i-table", counted(count, "table")))
    }

    /// The timer's first value in a table.
    pub fn seconds(&self, table: isize, timer: &str, measure: &str, among: Among) -> Result<f64> {
        let samples = &self.tables[self.position(table)?].samples;
        let latest = self.latest();
        let mut own = samples.iter().filter(|sample| {
            text(sample, TIMER) == timer
                && (among == Among::All || text(sample, FINISHED) == latest)
        });
        own.find_map(|sample| sample.get(measure)?.as_f64()).with_context(|| {
            format!(
                "it has no '{measure}' for the timer {timer}; correct --timer-sections or --i-table"
            )
        })
    }
}

impl Node {
    /// This timer and all below it, in the order of the log.
    pub fn flattened(&self) -> Vec<&Self> {
        [self].into_iter().chain(self.children.iter().flat_map(Self::flattened)).collect()
    }

    fn all(&self) -> HashSet<(&Vec<String>, &String)> {
        self.flattened().into_iter().map(|own| (&own.ancestry, &own.name)).collect()
    }
}
