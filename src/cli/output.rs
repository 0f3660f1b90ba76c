//! Results go to standard output, progress to standard error.

use std::io::{ErrorKind, IsTerminal, Write};

use anyhow::{Context, Result};

#[derive(Clone, Copy, clap::Args)]
pub struct FormatArg {
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
}

impl FormatArg {
    /// Prints `result` as JSON, or else as `render` has it.
    pub fn print<T: serde::Serialize>(
        self,
        result: &T,
        render: impl FnOnce(&T) -> String,
    ) -> Result<()> {
        match self.format {
            Format::Text => print(&render(result)),
            Format::Json => print(&(serde_json::to_string_pretty(result)? + "\n")),
        }
    }
}

/// Writes to standard output. A closed pipe is no error, so the verdict still sets the status.
pub fn print(text: &str) -> Result<()> {
    let mut out = std::io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}

/// Writes a line to standard error.
pub fn note(line: impl std::fmt::Display) {
    // There is nowhere left to report a failure to.
    let _ = writeln!(std::io::stderr(), "{line}");
}

/// Whether standard output may have colour.
pub fn colour() -> bool {
    std::io::stdout().is_terminal()
        && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// `report`, with the status word at its start in green for PASS and else in red.
pub fn painted(report: String) -> String {
    match report.split_once(' ').filter(|_| colour()) {
        Some((word, rest)) => {
            format!("\x1b[1;{}m{word}\x1b[0m {rest}", if word == "PASS" { 32 } else { 31 })
        }
        None => report,
    }
}
