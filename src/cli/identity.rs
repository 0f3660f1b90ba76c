//! `probe identity`.

use anyhow::{Result, ensure};

use super::Exit;
use super::execution::ExecutionArgs;
use super::output::FormatArg;
use super::platform::ExperimentArg;
use crate::outcome::Status;
use crate::outcome::identity::Identity;
use crate::report::identity::render;
use crate::workflow::identity;

/// Check that restarts, block lengths, ranks or threads change no bit of the output
#[derive(clap::Args)]
#[command(after_help = "Modes, with ICON's letters and CIME's names:
  base b SMS   repeat REP   update u   restart r ERS   restart-layout ERP   nproma n
  mpi m PEM    openmp o PET graph g    sanitizer c     tolerance t          performance p
  convergence

Examples:
  probe identity --modes restart,mpi
  probe identity aquaplanet --build gpu --modes rnmo")]
pub struct Args {
    #[command(flatten)]
    experiment: ExperimentArg,
    /// Names of modes, or ICON's letters such as rnmo [default: all that the experiment declares]
    #[arg(long, value_name = "MODES", value_delimiter = ',')]
    modes: Vec<String>,
    /// The build to test [default: the first that each mode names, or else [model]]
    #[arg(long, value_name = "NAME")]
    build: Option<String>,
    #[command(flatten)]
    format: FormatArg,
    #[command(flatten)]
    execution: ExecutionArgs,
}

impl Args {
    pub fn run(self) -> Result<Exit> {
        let experiment = self.experiment.find()?;
        let build = self.build.as_deref();
        build.map(|build| experiment.build(build)).transpose()?;
        let modes = match self.modes.is_empty() {
            true => identity::declared_modes(&experiment, build),
            false => experiment.modes_named(&self.modes)?,
        };
        ensure!(
            !modes.is_empty(),
            "{} declares no mode to run; add one such as [modes.repeat]",
            experiment.path.display()
        );
        let result = identity::run(&experiment, build, &modes, &self.execution.runner())?;
        self.format.print(&result, render)?;
        Ok(exit(&result, modes.iter().all(|mode| mode.settings.skip.is_some())))
    }
}

/// With nothing passed, only the experiment's own waivers make for a pass; a missing GPU does not.
fn exit(result: &Identity, all_waived: bool) -> Exit {
    let any = |status| result.count(status) > 0;
    if any(Status::Error) {
        Exit::CannotJudge
    } else if any(Status::Failed) {
        Exit::Failed
    } else if any(Status::Pending) || !(any(Status::Passed) || all_waived) {
        Exit::CannotJudge
    } else {
        Exit::Passed
    }
}
