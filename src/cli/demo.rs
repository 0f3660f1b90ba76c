//! `probe demo`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, ensure};
use signal_hook::consts::SIGINT;

use super::{Exit, output};
use crate::formats::files;
use crate::formats::files::has_entries;
use crate::model::cuda;
use crate::runner::devices::Devices;

/// The repository's own experiment, by its files' places.
const EXPERIMENT: [(&str, &[u8]); 3] = [
    ("shallow-water.toml", include_bytes!("../../experiments/shallow-water.toml")),
    ("shallow-water/model.nml", include_bytes!("../../experiments/shallow-water/model.nml")),
    ("shallow-water/init.nc", include_bytes!("../../experiments/shallow-water/init.nc")),
];

/// The variable by which the experiment lets a bug be planted in a build.
const PLANTED_BUG: &str = "PLANTED_BUG";

struct DemoStep {
    story: &'static str,
    arguments: &'static str,
    /// With a bug, the step has to fail.
    bug: Option<&'static str>,
}

const ON_CPU: [DemoStep; 6] = [
    DemoStep {
        story: "Run the trusted build, and again ten times with noise of 1e-14 in its input.",
        arguments: "ensemble",
        bug: None,
    },
    DemoStep { story: "Measure how far those runs spread.", arguments: "tolerance", bug: None },
    DemoStep {
        story: "A build with fast math gives other bits, but it only rounds differently.",
        arguments: "check --build fast-math --factor 5",
        bug: None,
    },
    DemoStep {
        story: "The same build with gravity as a single-precision literal, off by 2 parts in 1e8.",
        arguments: "check --build fast-math --factor 5",
        bug: Some("single-literal"),
    },
    DemoStep {
        story: "A restart, another block length or more threads may not change a single bit.",
        arguments: "identity --modes restart,nproma,openmp",
        bug: None,
    },
    DemoStep {
        story: "With half the time step, the error has to fall at the order of the scheme.",
        arguments: "identity --modes convergence",
        bug: None,
    },
];

const ON_GPU: [DemoStep; 2] = [
    DemoStep {
        story: "The CUDA port, against the same baseline from the CPU.",
        arguments: "check --build gpu --factor 5",
        bug: None,
    },
    DemoStep {
        story: "The port with expf where exp was meant.",
        arguments: "check --build gpu --factor 5",
        bug: Some("single-intrinsic"),
    },
];

/// Derive a baseline for the bundled model, accept a sound build and reject a buggy one
#[derive(clap::Args)]
#[command(after_help = "Example:\n  probe demo --keep playground")]
pub struct Args {
    /// Work in this new or empty folder, and keep the files
    #[arg(long, value_name = "FOLDER")]
    keep: Option<PathBuf>,
}

impl Args {
    pub fn run(self) -> Result<Exit> {
        let scratch;
        let folder = match &self.keep {
            Some(folder) => {
                let unused = !has_entries(folder);
                ensure!(unused, "{} is not empty; name a new folder", folder.display());
                folder.as_path()
            }
            None => {
                let made = tempfile::Builder::new().prefix("probe-demo-").tempdir();
                scratch = made.context("cannot make a scratch folder; name one with --keep")?;
                scratch.path()
            }
        };
        for (name, content) in EXPERIMENT {
            files::write(&folder.join("experiments").join(name), content)?;
        }
        // Ctrl-C reaches the running command too. Outliving it lets the scratch folder be removed.
        let interrupted = Arc::new(AtomicBool::new(false));
        signal_hook::flag::register(SIGINT, Arc::clone(&interrupted))?;

        let card = cuda::card().ok().filter(|_| !Devices::detect().ids.is_empty());
        for step in ON_CPU.iter().chain(ON_GPU.iter().filter(|_| card.is_some())) {
            let played = step.play(folder);
            ensure!(!interrupted.load(Ordering::Relaxed), "interrupted");
            played?;
        }
        let port = match card {
            Some(card) => format!("The port ran on {card}."),
            None => "The CUDA port was left out: it needs an NVIDIA GPU, nvidia-smi and NVRTC."
                .to_owned(),
        };
        let files = match &self.keep {
            Some(folder) => format!("The files are in {}.", folder.display()),
            None => "To look at the files, run `probe demo --keep FOLDER`.".to_owned(),
        };
        output::print(&format!(
            "The sound build passed and the buggy one failed, as they should.\n{port}\n{files}\n\
             For your own model, start with `probe init OUTPUT_FOLDER`.\n"
        ))?;
        Ok(Exit::Passed)
    }
}

impl DemoStep {
    /// Shows the command, and runs it as a user would.
    fn play(&self, folder: &Path) -> Result<()> {
        let Self { story, arguments, bug } = self;
        let planted = bug.map(|bug| format!("{PLANTED_BUG}={bug} ")).unwrap_or_default();
        let line = format!("{planted}probe {arguments}");
        let (bold, plain) = if output::colour() { ("\x1b[1m", "\x1b[0m") } else { ("", "") };
        output::print(&format!("# {story}\n{bold}$ {line}{plain}\n"))?;

        let mut command = Command::new(std::env::current_exe()?);
        command.args(arguments.split(' ')).current_dir(folder);
        // Other nodes may not see the folder.
        command.env_remove("PROBE_EXECUTOR").env_remove("PROBE_PLATFORM");
        let status = command.env(PLANTED_BUG, bug.unwrap_or("none")).status()?;
        let expected = Exit::passed_if(bug.is_none()) as i32;
        ensure!(status.code() == Some(expected), "`{line}` should exit with {expected}: {status}");
        output::print("\n")
    }
}
