//! `init`: a configuration from a template.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use minijinja::value::ValueKind;
use minijinja::{AutoEscape, Environment, UndefinedBehavior, Value};

use super::settings::Configuration;
use super::tables::number;
use super::{CommandSettings, Log, members};
use crate::formats::files;

const LARGEST_TEMPLATE: u64 = 1 << 20;

pub fn run(settings: &CommandSettings, log: &mut dyn Log) -> Result<bool> {
    let path = settings.path("config")?;
    let text = serde_json::to_string_pretty(&render(settings)?)?;
    files::write(&path, text + "\n")?;
    log.info(&format!("wrote the configuration {}", path.display()));
    Ok(true)
}

/// Whether `path` names the template that came with probtest, which has been removed since.
pub fn stands_for_icon(path: &Path) -> bool {
    path.ends_with("templates/ICON.jinja") && !path.exists()
}

/// What `init` writes when it is given no flags.
pub fn icon_defaults() -> Configuration {
    render(&CommandSettings::of("init", &Configuration::new())).unwrap_or_default()
}

fn render(settings: &CommandSettings) -> Result<Configuration> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    environment.set_formatter(|out, _, value| Ok(out.write_str(&printed(value))?));
    let own = settings.path("template-name").ok().filter(|path| !stands_for_icon(path));
    let source = match &own {
        Some(path) => {
            let config = settings.path("config")?;
            ensure!(!files::replaces(&config, path), "--config is the template; choose another");
            environment.set_loader(minijinja::path_loader(files::folder_of(path)));
            files::read_text(path, LARGEST_TEMPLATE)?
        }
        None => include_str!("icon.jinja").to_owned(),
    };
    let name = own.map_or("ICON's template".into(), |path| path.display().to_string());
    let text = environment
        .render_named_str(&name, &source, variables(settings)?)
        .with_context(|| format!("cannot fill in {name}"))?;
    let mut configuration: Configuration = serde_json::from_str(&text)
        .with_context(|| format!("{name} does not give a JSON object; correct it"))?;
    let default = configuration.entry("default").or_insert(Configuration::new().into());
    let default =
        default.as_object_mut().with_context(|| format!("'default' in {name} is no object"))?;
    default.remove("member_num");
    default.insert("file_id".into(), serde_json::to_value(settings.file_ids()?)?);
    default.insert("member_ids".into(), members::ids(settings)?.into());
    default.insert("factor".into(), settings.number("factor", 0.0)?.into());
    Ok(configuration)
}

fn variables(settings: &CommandSettings) -> Result<BTreeMap<String, Value>> {
    let mut all = vec![("append-time", Value::from(settings.switch("append-time")?))];
    for name in ["experiment-name", "member-type", "timing-current", "timing-reference"] {
        all.push((name, settings.text(name)?.into()));
    }
    for name in ["codebase-install", "reference"] {
        let path = settings.path(name)?;
        let full = path.canonicalize().or_else(|_| std::path::absolute(&path))?;
        all.push((name, full.to_string_lossy().into_owned().into()));
    }
    for name in ["factor", "perturb-amplitude"] {
        all.push((name, settings.number(name, 0.0)?.into()));
    }
    for name in ["member-ids", "member-num"] {
        all.push((name, members::ids(settings)?.into()));
    }
    Ok(all.into_iter().map(|(name, value)| (name.replace('-', "_"), value)).collect())
}

/// As Jinja in Python prints it.
fn printed(value: &Value) -> String {
    let is_real = value.kind() == ValueKind::Number && !value.is_integer();
    f64::try_from(value.clone()).ok().filter(|_| is_real).map_or(value.to_string(), number::text)
}
