//! `probe probtest`, which is also what the binary is under the names `probtest` and `probtest.py`.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::{ArgMatches, FromArgMatches, Parser};

use super::{Exit, output};
use crate::probtest::{self, Level, Log};

/// probtest's own command line, configuration and files
#[derive(Parser)]
#[command(name = "probtest", version, max_term_width = 100, args_override_self = true)]
#[command(
    after_help = "Flags that are not given come from probtest.json, or from $PROBTEST_CONFIG.\n\n\
    Example:\n  probe probtest check --reference-files ref.csv --current-files gpu.csv \
    --tolerance-files tol.csv"
)]
pub struct Args {
    /// Leave out messages below this level
    #[arg(long, value_name = "LEVEL", default_value = "info", ignore_case = true)]
    log_level: Level,
    /// Takes the messages too, and the RESULT lines
    #[arg(long, value_name = "FILE", default_value = "probtest.log")]
    log_file: PathBuf,
    #[command(subcommand)]
    command: Chosen,
}

/// A command's name and flags. The configuration has to be read before they can be given types.
struct Chosen(String, ArgMatches);

impl FromArgMatches for Chosen {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let chosen = matches.subcommand().map(|(name, flags)| Self(name.to_owned(), flags.clone()));
        chosen.ok_or(clap::Error::new(clap::error::ErrorKind::MissingSubcommand))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|chosen| *self = chosen)
    }
}

impl clap::Subcommand for Chosen {
    fn augment_subcommands(command: clap::Command) -> clap::Command {
        command.subcommands(probtest::subcommands())
    }

    fn augment_subcommands_for_update(command: clap::Command) -> clap::Command {
        Self::augment_subcommands(command)
    }

    fn has_subcommand(name: &str) -> bool {
        probtest::subcommands().any(|command| command.get_name() == name)
    }
}

/// The command, if the binary was started under one of probtest's names.
pub fn by_program_name() -> Option<Args> {
    let program = std::env::args_os().next()?;
    let name = Path::new(&program).file_name()?;
    (name == "probtest" || name == "probtest.py").then(Args::parse)
}

/// Standard output and the log file.
struct Logger {
    level: Level,
    file: File,
    /// The first failure to write. A log without its RESULT line must not go with a status of 0.
    written: Result<()>,
}

impl Log for Logger {
    fn write(&mut self, level: Level, text: &str) {
        if level >= self.level {
            self.pass_on(text);
            self.keep(text);
        }
    }

    fn pass_on(&mut self, line: &str) {
        if self.written.is_ok() {
            self.written = output::print(&format!("{line}\n"));
        }
    }
}

impl Logger {
    fn keep(&mut self, text: &str) {
        if let Err(error) = self.file.write_all(format!("{text}\n").as_bytes()) {
            self.written = Err(error).context("cannot write to --log-file");
        }
    }
}

impl Args {
    pub fn run(self) -> Result<Exit> {
        let Self { log_level, log_file, command: Chosen(name, flags) } = self;
        // Emptied at once, so that an earlier run's RESULT cannot outlive a crash.
        let file = File::create(&log_file).with_context(|| {
            format!("cannot write {}; choose another --log-file", log_file.display())
        })?;
        let mut log = Logger { level: log_level, file, written: Ok(()) };
        let passed = probtest::run(&name, &flags, &mut log);
        let passed = passed.inspect_err(|error| log.keep(&format!("ERROR: {error:#}")))?;
        log.written.map(|()| Exit::passed_if(passed))
    }
}
