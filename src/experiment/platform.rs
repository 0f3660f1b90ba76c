//! One experiment on several machines and compilers.
//!
//! `[platforms.NAME]` holds keys of two kinds. Those of `[model]` are a layer between `[model]` and
//! the builds. Those of the top level, such as `slurm` and `builds`, are merged into it. The result
//! is an experiment named `EXPERIMENT@NAME`, and by that name it has its own runs, baseline,
//! proposals and history.

use std::sync::LazyLock;

use anyhow::{Result, bail, ensure};
use serde_json::{Map, Value};
use toml::de::DeTable;

use super::document::Document;
use super::single::SINGLE_SUFFIX;
use super::suggestion::suggestion;
use super::{Definition, Experiment, Precision, Resources, Settings};

/// Names the experiment without any platform.
pub(super) const DEFAULT_PLATFORM: &str = "default";

/// Top-level keys that are the same on every platform.
const FIXED_KEYS: [&str; 7] =
    ["description", "default", "tags", "extends", "common", "platforms", "model"];

static SCHEMA: LazyLock<Value> = LazyLock::new(|| schemars::schema_for!(Definition).to_value());

/// The experiment does not declare the platform that was asked for.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UnknownPlatform(String);

fn is_top_level(key: &str) -> bool {
    !FIXED_KEYS.contains(&key) && SCHEMA["properties"].get(key).is_some()
}

impl Definition {
    /// The JSON Schema of experiment files.
    pub fn schema() -> Value {
        let properties = |of: &Value| of["properties"].as_object().cloned().unwrap_or_default();
        let mut schema = SCHEMA.clone();
        let mut keys: Map<_, _> = properties(&schema["$defs"]["Settings"]);
        keys.extend(properties(&schema).into_iter().filter(|(key, _)| is_top_level(key)));
        schema["properties"]["platforms"]["additionalProperties"] = serde_json::json!({
            "type": "object", "properties": keys, "additionalProperties": false
        });
        schema
    }
}

/// The definition on a platform that `table` declares, and the table that it was read from.
pub(super) fn define<'a>(
    document: &Document,
    mut table: DeTable<'a>,
    name: &str,
) -> Result<(Definition, DeTable<'a>)> {
    let place = document.place_of(&table, &["platforms", name]);
    ensure!(
        is_platform_name(name),
        "{place}: a platform's name must start with a letter or digit, and may contain only \
         letters, digits, '-', '_' and '.'. The names 'default' and 'single' are reserved"
    );
    let own = table.get("platforms").and_then(|all| all.get_ref().get(name)?.get_ref().as_table());
    let Some(own) = own.cloned() else { bail!("{place}: write it as a table, [platforms.{name}]") };
    let (top, layer): (DeTable, DeTable) =
        own.into_iter().partition(|(key, _)| is_top_level(key.get_ref()));
    let resources = document.read::<Definition>(only(&top, "slurm"))?.slurm.resources();
    document.lay(&mut table, top, true)?;
    let mut definition: Definition = document.read(table.clone())?;
    // Again in the layer, to count above `[model]`'s own. The options are joined already.
    let slurm = Resources { options: Vec::new(), ..resources };
    definition.platform = Settings { slurm, ..document.read(layer)? };
    Ok((definition, table))
}

/// Whether a platform may be called so. The name becomes part of folders' names.
pub fn is_platform_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        && ![DEFAULT_PLATFORM, &SINGLE_SUFFIX[1..]].contains(&name)
}

fn only<'a>(table: &DeTable<'a>, key: &str) -> DeTable<'a> {
    table.clone().into_iter().filter(|(own, _)| own.get_ref() == key).collect()
}

/// What follows an experiment's name on a platform.
pub(super) fn suffix(platform: Option<&str>) -> String {
    let platform = platform.filter(|platform| *platform != DEFAULT_PLATFORM);
    platform.map(|platform| format!("@{platform}")).unwrap_or_default()
}

/// The experiment, the platform if the name holds one, and whether it is at single precision.
fn parts(name: &str) -> (&str, Option<&str>, bool) {
    let plain = name.trim_end_matches(SINGLE_SUFFIX);
    let (experiment, platform) = plain.rsplit_once('@').unzip();
    (experiment.unwrap_or(plain), platform, plain != name)
}

/// Whether a name in a history is one that a command's `name` and `platform` stand for. Without
/// any platform, a name stands for the experiment on all.
pub fn is_meant(recorded: &str, name: Option<&str>, platform: Option<&str>) -> bool {
    let (experiment, own, is_single) = parts(recorded);
    let asked = name.map(parts);
    let platform = asked.and_then(|(_, platform, _)| platform).or(platform);
    asked.is_none_or(|(name, _, single)| (name, single) == (experiment, is_single))
        && platform.is_none_or(|platform| platform == own.unwrap_or(DEFAULT_PLATFORM))
}

impl Experiment {
    pub(super) fn ensure_platform(&self, name: &str) -> Result<()> {
        let known = &self.definition.platforms;
        if name == DEFAULT_PLATFORM || known.contains_key(name) {
            return Ok(());
        }
        let advice = match known.is_empty() {
            true => "add that table, which may be empty, or unset PROBE_PLATFORM".to_owned(),
            false => suggestion(name, known.keys().map(String::as_str)),
        };
        let file = self.file().display();
        bail!(UnknownPlatform(format!("{file} has no [platforms.{name}]; {advice}")))
    }

    /// Its name or its path as an argument that means it in this environment, where `$PROBE_PLATFORM`
    /// may name a platform that the caller has overruled.
    pub fn pinned(&self, argument: &str) -> String {
        let is_set = std::env::var_os("PROBE_PLATFORM").is_some_and(|name| !name.is_empty());
        if self.platform.is_some() || !is_set {
            return argument.to_owned();
        }
        let plain = argument.trim_end_matches(SINGLE_SUFFIX);
        format!("{plain}@{DEFAULT_PLATFORM}{}", &argument[plain.len()..])
    }

    /// The platform whose baseline it uses, if that is another.
    pub fn shared_baseline(&self) -> Option<&str> {
        let own = self.platform.as_deref().unwrap_or(DEFAULT_PLATFORM);
        self.definition.baseline.from.as_deref().filter(|from| *from != own)
    }

    /// The name of the experiment that its baseline is derived from, as a command takes it.
    pub fn baseline_owner(&self) -> String {
        match self.shared_baseline() {
            Some(DEFAULT_PLATFORM) => self.name_with(&format!("@{DEFAULT_PLATFORM}")),
            Some(_) => self.baseline_name(),
            None => self.pinned(&self.name),
        }
    }

    pub(super) fn baseline_name(&self) -> String {
        self.shared_baseline().map_or(self.name.clone(), |own| self.name_with(&suffix(Some(own))))
    }

    fn name_with(&self, platform: &str) -> String {
        let precision = if self.precision() == Precision::Single { SINGLE_SUFFIX } else { "" };
        format!("{}{platform}{precision}", super::loaded::name_of(self.file()))
    }

    /// Fails if its baseline is another platform's, which only that one may change.
    pub fn ensure_own_baseline(&self) -> Result<()> {
        ensure!(
            self.shared_baseline().is_none(),
            "{} uses the baseline of {}; derive and bless it on that platform",
            self.name,
            self.baseline_owner()
        );
        Ok(())
    }
}
