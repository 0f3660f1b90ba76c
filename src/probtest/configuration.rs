//! Finding and reading `probtest.json`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::ArgMatches;

use super::settings::{CommandSettings, Configuration};
use super::{Log, flags, init};
use crate::formats::files;

const LARGEST_CONFIGURATION: u64 = 16 << 20;

/// The flags of the command `name`, laid over the configuration.
pub fn load(name: &str, matches: &ArgMatches, log: &mut dyn Log) -> Result<CommandSettings> {
    let configuration = match name {
        "init" => Configuration::new(),
        _ => configured()?.unwrap_or_else(|| {
            log.info(&format!("there is no {}, so only flags apply", configured_path().display()));
            Configuration::new()
        }),
    };
    let command = flags::find(name);
    Ok(CommandSettings::new(command, command.given(matches), &configuration))
}

pub fn read(path: &Path) -> Result<Configuration> {
    serde_json::from_str(&files::read_text(path, LARGEST_CONFIGURATION)?).with_context(|| {
        format!("{} is not a JSON object; correct it, or write it again with init", path.display())
    })
}

fn configured_path() -> PathBuf {
    std::env::var_os("PROBTEST_CONFIG").map_or("probtest.json".into(), PathBuf::from)
}

/// The configuration that the environment names or the current folder holds, if any.
pub fn configured() -> Result<Option<Configuration>> {
    match configured_path() {
        path if path.is_file() => read(&path).map(Some),
        path if init::stands_for_icon(&path) => Ok(Some(init::icon_defaults())),
        _ => Ok(None),
    }
}
