//! `make bench`: how fast probe is beside its peers, and how often its rule is right.

mod scoreboard;
mod speed;
mod timing;
mod workload;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, Subcommand};

const PROBE: &str = env!("CARGO_BIN_EXE_probe");

/// With no part named, it runs all. Scratch files go under TMPDIR.
#[derive(Parser)]
struct Args {
    #[command(subcommand)]
    part: Option<Part>,
    /// Cargo passes this.
    #[arg(long, global = true, hide = true)]
    bench: bool,
}

#[derive(Subcommand)]
enum Part {
    /// `probe stats` on each shape of output, beside a bare read, cdo, and probtest if $PROBTEST starts it
    Speed {
        /// The workloads [default: all]
        names: Vec<String>,
        /// Multiplies the size of each
        #[arg(long, default_value_t = 1.0)]
        scale: f64,
    },
    #[command(hide = true)]
    Write { name: String, scale: f64, member: u64, folder: PathBuf },
    /// Every other command, on small and large input
    Commands {
        /// Multiplies the size of the large input
        #[arg(long, default_value_t = 1.0)]
        scale: f64,
    },
    /// False alarms and bugs caught, for probe's rule and probtest's
    Scoreboard {
        /// Folders of runs named ref, member*, sound* or legit*, and bug* [default: the bundled model]
        folders: Vec<PathBuf>,
        /// The amplitude of those members
        #[arg(long, default_value_t = 1e-14)]
        amplitude: f64,
    },
}

fn main() -> Result<()> {
    match Args::parse().part {
        Some(Part::Speed { names, scale }) => speed::stats(&names, scale),
        Some(Part::Commands { scale }) => speed::commands(scale),
        Some(Part::Write { name, scale, member, folder }) => {
            workload::Workload::named(&name)?.scaled(scale).write(&folder, member)
        }
        Some(Part::Scoreboard { folders, amplitude }) => scoreboard::print(&folders, amplitude),
        None => speed::stats(&[], 1.0)
            .and_then(|()| speed::commands(1.0))
            .and_then(|()| scoreboard::print(&[], 0.0)),
    }
}
