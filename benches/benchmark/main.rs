//! `make bench`: how fast probe is beside its peers, and how often its rule is right.

mod commands;
mod peers;
mod readers;
mod scoreboard;
mod slow_disk;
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
    /// Multiplies the size of the input
    #[arg(long, global = true, default_value_t = 1.0)]
    scale: f64,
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
    },
    /// `probe stats` on the other formats, beside their libraries in $PYTHON or else python3
    Readers {
        /// The formats [default: all]
        names: Vec<String>,
    },
    /// `probe stats` and `diff` where each call on a file takes a millisecond, with their calls and bytes
    SlowDisk {
        /// The workloads [default: all]
        names: Vec<String>,
    },
    #[command(hide = true)]
    Write { name: String, member: u64, folder: PathBuf },
    /// Every command that reads output, on each shape of it
    Commands {
        /// The workloads [default: all]
        names: Vec<String>,
    },
    /// The commands on tables, on the bundled model, and on many runs
    Workflow,
    /// `probe diff` beside cdo and nccmp
    Diff,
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
    let Args { part, scale, .. } = Args::parse();
    let workflow = || {
        commands::on_tables(scale)?;
        commands::on_the_model()?;
        commands::on_many_runs(scale)
    };
    match part {
        Some(Part::Speed { names }) => peers::stats(&names, scale),
        Some(Part::Readers { names }) => readers::stats(&names, scale),
        Some(Part::Commands { names }) => commands::on_output(&names, scale),
        Some(Part::SlowDisk { names }) => slow_disk::print(&names, scale),
        Some(Part::Workflow) => workflow(),
        Some(Part::Diff) => peers::diff(scale),
        Some(Part::Scoreboard { folders, amplitude }) => scoreboard::print(&folders, amplitude),
        Some(Part::Write { name, member, folder }) => {
            workload::Workload::named(&name)?.scaled(scale).write(&folder, member)
        }
        None => {
            peers::stats(&[], scale)?;
            readers::stats(&[], scale)?;
            peers::diff(scale)?;
            slow_disk::print(&[], scale)?;
            commands::on_output(&[], scale)?;
            workflow()?;
            scoreboard::print(&[], 0.0)
        }
    }
}
