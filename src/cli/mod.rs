//! The command line: a file per command, and the only code that prints or exits.

mod bisect;
mod blame;
mod bless;
mod check;
mod demo;
mod diff;
mod ect;
mod ensemble;
mod explain;
mod generate;
mod history;
mod identity;
mod init;
mod model;
mod perturb;
mod probtest;
mod select;
mod stats;
mod suite;
mod tolerance;
mod work;

// What several commands share.
mod candidate;
mod execution;
mod exit;
mod fatal;
mod output;
mod platform;
mod pool;
mod reading;
mod search;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

pub use exit::Exit;
pub use fatal::Allocator;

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

// In the order of a user's first steps, which `--help` keeps.
#[derive(Subcommand)]
#[allow(clippy::large_enum_variant)]
enum Command {
    Demo(demo::Args),
    Init(init::Args),
    Ensemble(ensemble::Args),
    Tolerance(tolerance::Args),
    Check(check::Args),
    Explain(explain::Args),
    Identity(identity::Args),
    Suite(suite::Args),
    Bless(bless::Args),
    History(history::Args),
    Bisect(bisect::Args),
    Blame(blame::Args),
    Select(select::Args),
    Stats(stats::Args),
    Perturb(perturb::Args),
    Diff(diff::Args),
    Ect(ect::Args),
    Probtest(probtest::Args),
    Model(model::Args),
    Generate(generate::Args),
    #[command(hide = true)]
    Work(work::Args),
}

/// Runs the command that the arguments name.
pub fn main() -> ExitCode {
    let command =
        probtest::by_program_name().map_or_else(|| Cli::parse().command, Command::Probtest);
    // A panic must never read as a verdict, nor end the process with a status of its own.
    let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        fatal::prepare()?;
        run(command)
    }));
    let result = result
        .unwrap_or_else(|_| Err(anyhow::anyhow!("probe has a bug; please report the lines above")));
    let exit = result.unwrap_or_else(|error| {
        output::note(format_args!("error: {error:#}"));
        Exit::CannotJudge
    });
    ExitCode::from(exit as u8)
}

fn run(command: Command) -> anyhow::Result<Exit> {
    match command {
        Command::Demo(args) => args.run(),
        Command::Init(args) => args.run(),
        Command::Ensemble(args) => args.run(),
        Command::Tolerance(args) => args.run(),
        Command::Check(args) => args.run(),
        Command::Explain(args) => args.run(),
        Command::Identity(args) => args.run(),
        Command::Suite(args) => args.run(),
        Command::Bless(args) => args.run(),
        Command::History(args) => args.run(),
        Command::Bisect(args) => args.run(),
        Command::Blame(args) => args.run(),
        Command::Select(args) => args.run(),
        Command::Stats(args) => args.run(),
        Command::Perturb(args) => args.run(),
        Command::Diff(args) => args.run(),
        Command::Ect(args) => args.run(),
        Command::Probtest(args) => args.run(),
        Command::Model(args) => args.run(),
        Command::Generate(args) => args.run(),
        Command::Work(args) => args.run(),
    }
}
