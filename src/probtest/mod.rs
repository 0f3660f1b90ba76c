//! probtest's command line, on probe's library.
//!
//! `flags` declares the commands. [`run`] lays a command's flags over `probtest.json` to give its
//! `Settings`, and hands them to the module of that name, which speaks only through a [`Log`].

mod check;
mod flags;
mod init;
mod members;
mod migrate;
mod performance;
mod perturb;
mod plot;
mod run_ensemble;
mod select;
mod settings;
mod stats;
mod tolerance;

use anyhow::{Context, Result, bail};
use clap::ArgMatches;

pub use check::judge;
pub use flags::subcommands;
pub use migrate::experiment;
use settings::Settings;

/// How urgent a line of the log is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Level {
    Debug,
    Info,
    #[value(alias = "warn")]
    Warning,
    Error,
    Critical,
}

/// Takes a command's messages.
pub trait Log {
    fn write(&mut self, level: Level, text: &str);

    /// A line that the model printed. It is shown, but kept out of the log file.
    fn pass_on(&mut self, line: &str);

    fn info(&mut self, text: &str) {
        self.write(Level::Info, text);
    }

    fn warn(&mut self, text: &str) {
        self.write(Level::Warning, &format!("WARNING: {text}"));
    }

    /// Scripts look for these lines, so no level hides them.
    fn result(&mut self, text: &str) {
        self.write(Level::Critical, &format!("RESULT: {text}"));
    }
}

/// Runs one of the [`subcommands`], and tells whether what it judged has passed.
pub fn run(name: &str, matches: &ArgMatches, log: &mut dyn Log) -> Result<bool> {
    if let Some((_, instead)) = flags::LEFT_OUT.iter().find(|(left_out, _)| *left_out == name) {
        bail!("probe does not have probtest's {name}; the nearest is {instead}");
    }
    let command = flags::find(name).with_context(|| format!("there is no command '{name}'"))?;
    let result = Settings::load(command, matches, log).and_then(|given| (command.run)(&given, log));
    if result.is_err() && name.ends_with("check") {
        log.result(&format!("{} CRASHED", name.replace('-', "_")));
    }
    result
}
