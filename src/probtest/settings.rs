//! A command's settings: its flags, then its sections of the configuration, then the defaults.

use std::iter::successors;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value};

use super::flags::{self, Subcommand};

/// The sections of `probtest.json`.
pub type Configuration = Map<String, Value>;

pub struct CommandSettings {
    command: &'static Subcommand,
    /// The first that has a key decides. Keys have hyphens for underscores.
    layers: Vec<Map<String, Value>>,
}

impl CommandSettings {
    /// What the command `name` would get with no flags.
    pub fn of(name: &str, configuration: &Configuration) -> Self {
        Self::new(flags::find(name), Map::new(), configuration)
    }

    /// `cdo-table-reader` reads the sections `cdo-table-reader`, `cdo-table`, `cdo` and `default`.
    pub fn new(
        command: &'static Subcommand,
        given: Map<String, Value>,
        file: &Configuration,
    ) -> Self {
        let names = successors(Some(command.name), |name| Some(name.rsplit_once('-')?.0));
        let sections = names.chain(["default"]).filter_map(|name| file.get(name)?.as_object());
        let defaults = command.defaults();
        let layers = [&given].into_iter().chain(sections).chain([&defaults]);
        Self { command, layers: layers.map(hyphenated).collect() }
    }

    /// Whichever of these flags is set in the highest layer.
    pub fn first_of<'a>(&self, names: &[&'a str]) -> Option<(&'a str, &Value)> {
        self.layers.iter().find_map(|layer| {
            names.iter().find_map(|&name| {
                let flag = self.command.flags.iter().find(|flag| flag.names[0] == name);
                let mut spellings = flag.expect("the command has this flag").names.iter();
                Some((name, spellings.find_map(|key| layer.get(&key.replace('_', "-")))?))
            })
        })
    }

    pub fn optional(&self, name: &str) -> Option<&Value> {
        self.first_of(&[name]).map(|(_, value)| value)
    }

    fn required(&self, name: &str) -> Result<&Value> {
        self.optional(name).with_context(|| {
            format!(
                "--{name} is needed; give it, or set {} in probtest.json",
                name.replace('-', "_")
            )
        })
    }

    pub fn text(&self, name: &str) -> Result<String> {
        Ok(plain(self.required(name)?))
    }

    pub fn path(&self, name: &str) -> Result<PathBuf> {
        self.text(name).map(|text| if text.is_empty() { ".".into() } else { text.into() })
    }

    /// From a JSON list, or from text with commas.
    pub fn list(&self, name: &str) -> Result<Vec<String>> {
        Ok(match self.required(name)? {
            Value::Array(items) => items.iter().map(plain).collect(),
            text => {
                plain(text).split(',').filter(|item| !item.is_empty()).map(str::to_owned).collect()
            }
        })
    }

    pub fn only(&self, name: &str) -> Result<String> {
        match &self.list(name)?[..] {
            [only] => Ok(only.clone()),
            all => bail!("--{name} takes one file here, not {}", all.len()),
        }
    }

    /// A finite number of at least `least`.
    pub fn number(&self, name: &str, least: f64) -> Result<f64> {
        let text = self.text(name)?;
        let number =
            text.trim().parse().ok().filter(|number| (least..f64::INFINITY).contains(number));
        number.with_context(|| {
            format!("--{name} takes a finite number of at least {least}, not '{text}'")
        })
    }

    pub fn whole<T: std::str::FromStr>(&self, name: &str) -> Result<T> {
        whole(name, &self.text(name)?)
    }

    pub fn switch(&self, name: &str) -> Result<bool> {
        match self.text(name)?.trim().to_lowercase().as_str() {
            "true" | "t" | "yes" | "y" | "on" | "1" => Ok(true),
            "false" | "f" | "no" | "n" | "off" | "0" | "" => Ok(false),
            other => bail!("--{name} is true or false, not '{other}'"),
        }
    }

    /// Each type of file with its pattern.
    pub fn file_ids(&self) -> Result<Vec<(String, String)>> {
        let pairs = self.optional("file-id").cloned().unwrap_or(Value::Array(Vec::new()));
        serde_json::from_value(pairs).context("file_id is a list of [TYPE, PATTERN]")
    }

    /// Lists that go together item by item.
    pub fn lists<const N: usize>(&self, names: [&str; N]) -> Result<Vec<[String; N]>> {
        let lists = names.iter().map(|name| self.list(name)).collect::<Result<Vec<_>>>()?;
        ensure!(!lists[0].is_empty(), "--{} is empty; give at least one", names[0]);
        for (name, list) in names.iter().zip(&lists) {
            let (first, wanted, given) = (names[0], lists[0].len(), list.len());
            ensure!(
                given == wanted,
                "--{first} lists {wanted}, but --{name} {given}; give as many of each"
            );
        }
        Ok((0..lists[0].len())
            .map(|item| std::array::from_fn(|list| lists[list][item].clone()))
            .collect())
    }
}

pub fn whole<T: std::str::FromStr>(name: &str, text: &str) -> Result<T> {
    text.trim().parse().ok().with_context(|| format!("--{name} takes whole numbers, not '{text}'"))
}

/// The keys that are set, spelled as flags are.
fn hyphenated(section: &Map<String, Value>) -> Map<String, Value> {
    let set = section.iter().filter(|(_, value)| !value.is_null());
    set.map(|(key, value)| (key.replace('_', "-"), value.clone())).collect()
}

fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => "None".to_owned(),
        other => other.to_string(),
    }
}
