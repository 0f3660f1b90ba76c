//! All that probe knows of probtest: its command line here, and its rule and files in [`tables`].
//!
//! `flags` declares the commands. [`run`] lays a command's flags over `probtest.json` to give its
//! `CommandSettings`, and hands them to the module of that name, which speaks only through a [`Log`].

mod cdo;
mod check;
mod configuration;
mod flags;
mod fof;
mod init;
mod log;
mod members;
mod migrate;
mod performance;
mod perturb;
mod plot;
mod run_ensemble;
mod select;
mod settings;
mod stats;
pub mod tables;
mod tolerance;

use anyhow::{Result, bail};
use clap::ArgMatches;

pub use check::judge;
pub use flags::subcommands;
pub use log::{Level, Log};
pub use migrate::experiment;
use settings::CommandSettings;

/// Runs one of the [`subcommands`], and tells whether what it judged has passed.
pub fn run(name: &str, matches: &ArgMatches, log: &mut dyn Log) -> Result<bool> {
    let run = match name {
        "init" => init::run,
        "perturb" => perturb::run,
        "run-ensemble" => run_ensemble::run,
        "stats" => stats::run,
        "tolerance" => tolerance::run,
        "select-members" => select::run,
        "check" => check::run,
        "check-plot" => plot::check::run,
        "fof-compare" => fof::compare,
        "cdo-table" => cdo::write,
        "cdo-table-reader" => cdo::print,
        "performance-plot" => plot::timers::by_date,
        "performance-meta-data" => plot::timers::by_revision,
        "performance" => performance::store,
        "performance-check" => performance::check,
        _ => bail!("there is no command '{name}'"),
    };
    let result = configuration::load(name, matches, log).and_then(|given| run(&given, log));
    if result.is_err() && name.ends_with("check") {
        log.result(&format!("{} CRASHED", name.replace('-', "_")));
    }
    result
}
