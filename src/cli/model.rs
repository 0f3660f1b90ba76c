//! `probe model`.

use std::path::PathBuf;

use anyhow::Result;
use clap::{Arg, ArgMatches, Command};

use super::{Exit, output};
use crate::model::{self, KEYS, Key, ModelSettings};

/// Run the bundled model: two layers of moist shallow water, with sound variants and planted bugs
#[derive(clap::Args)]
#[command(after_help = "Example:\n  probe model --bug single-literal -o buggy.nc")]
pub struct Args {
    /// A Fortran namelist with any of the settings below, spelt with _ for -
    namelist: Option<PathBuf>,
    /// List the sound variants and planted bugs: kind, name and description, between tabs
    #[arg(long, exclusive = true)]
    list: bool,
    /// Write the built-in initial state for this grid, and stop
    #[arg(long, value_name = "FILE")]
    write_initial: Option<String>,
    #[command(flatten)]
    flags: Flags,
}

impl Args {
    pub fn run(self) -> Result<Exit> {
        if self.list {
            let line = |(kind, name, help): (model::Detection, _, _)| {
                format!("{}\t{name}\t{help}\n", kind.name())
            };
            output::print(&model::catalogue().into_iter().map(line).collect::<String>())?;
            return Ok(Exit::Passed);
        }
        let (namelist, Flags(mut flags)) = (self.namelist.as_deref(), self.flags);
        if let Some(file) = self.write_initial {
            flags.extend([("initial", String::new()), ("output", file)]);
            model::write_initial(&ModelSettings::new(namelist, &flags)?)?;
            return Ok(Exit::Passed);
        }
        let settings = ModelSettings::new(namelist, &flags)?;
        let model::Completion { steps, engine, stepping } = model::run(&settings)?;
        let (model::Grid { nlon, nlat, .. }, seconds) = (settings.grid, stepping.as_secs_f64());
        output::print(&format!(
            "{steps} steps of {nlon} x {nlat} cells on {engine}: {seconds:.4} s\n"
        ))?;
        Ok(Exit::Passed)
    }
}

/// The settings given as flags. There is one for each namelist key.
struct Flags(Vec<(&'static str, String)>);

fn flag(key: &Key) -> Arg {
    let help = match key.default {
        "" => key.help.to_owned(),
        default => format!("{} [default: {default}]", key.help),
    };
    let flag = Arg::new(key.name).long(key.name.replace('_', "-")).value_name(key.value);
    let flag = flag.help(help).help_heading("Settings").overrides_with(key.name);
    match (key.name, key.value) {
        ("output", _) => flag.short('o'),
        (_, "BOOL") => flag.num_args(0..=1).default_missing_value("true"),
        _ => flag,
    }
}

impl clap::Args for Flags {
    fn augment_args(command: Command) -> Command {
        command.args(KEYS.iter().map(flag))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for Flags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = |key: &Key| Some((key.name, matches.get_one::<String>(key.name)?.clone()));
        Ok(Self(KEYS.iter().filter_map(given).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.0.extend(Self::from_arg_matches(matches)?.0);
        Ok(())
    }
}
