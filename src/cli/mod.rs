//! The command line: a file per command, and the only code that prints or exits.

mod exit;
pub mod output;
pub mod reading;

mod ect;
mod generate;
mod on_experiments;
mod on_files;
mod on_inputs;
mod on_model;
mod probtest;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

pub use exit::Exit;

/// Did this build of a numerical model change the answer by more than rounding can explain?
#[derive(Parser)]
#[command(name = "probe", version, max_term_width = 100)]
#[command(
    after_help = "Exit status: 0 passed, 1 the candidate differs, 2 probe could not judge.\n\nExample:\n  probe demo"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
#[allow(clippy::large_enum_variant)]
enum Command {
    #[command(flatten)]
    Experiments(on_experiments::Command),
    #[command(flatten)]
    Files(on_files::Command),
    #[command(flatten)]
    Inputs(on_inputs::Command),
    #[command(flatten)]
    Ect(ect::Command),
    #[command(flatten)]
    Probtest(probtest::Command),
    #[command(flatten)]
    Model(on_model::Command),
    Generate(generate::Args),
}

pub fn main() -> ExitCode {
    let command =
        probtest::by_program_name().map_or_else(|| Cli::parse().command, Command::Probtest);
    // A panic must never read as a verdict, nor end the process with a status of its own.
    let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| match command {
        Command::Experiments(command) => command.run(),
        Command::Files(command) => command.run(),
        Command::Inputs(command) => command.run(),
        Command::Ect(command) => command.run(),
        Command::Probtest(command) => command.run(),
        Command::Model(command) => command.run(),
        Command::Generate(args) => args.run(),
    }));
    let result = result
        .unwrap_or_else(|_| Err(anyhow::anyhow!("probe has a bug; please report the lines above")));
    let exit = result.unwrap_or_else(|error| {
        output::note(format_args!("error: {error:#}"));
        Exit::CannotJudge
    });
    ExitCode::from(exit as u8)
}
