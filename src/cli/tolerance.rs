//! `probe tolerance`.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use serde::Serialize;

use super::Exit;
use super::output::FormatArg;
use super::pool::PoolArgs;

use crate::experiment::Experiment;
use crate::report;
use crate::store::baseline;
use crate::tolerance::Assessment;
use crate::workflow::derive;

/// Derive a baseline from a reference and its members, and say how reliable it is
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  probe tolerance\n  probe tolerance --reference ref/ --members member*/ --amplitude 1e-14 -o baseline/"
)]
pub struct Args {
    /// The folder to write; other numbers in it move to BASELINE.previous [default: the
    /// experiment's, which changes only through a proposal]
    #[arg(short, long, value_name = "BASELINE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    format: FormatArg,
    #[command(flatten)]
    pool: PoolArgs,
}

#[derive(Serialize)]
struct ToleranceReport {
    #[serde(flatten)]
    stored: derive::Destination,
    #[serde(flatten)]
    assessment: Assessment,
}

const NO_PLACE: &str = "without an experiment, say where the baseline goes: -o BASELINE";

impl Args {
    pub fn run(self) -> Result<Exit> {
        ensure!(self.output.is_some() || self.pool.has_experiment(), NO_PLACE);
        self.output.as_deref().map(baseline::check_place).transpose()?;
        if self.output.is_none() {
            self.pool.experiment()?.as_ref().map(Experiment::ensure_own_baseline).transpose()?;
        }
        let (ensemble, experiment) = self.pool.measure()?;
        let derived = ensemble.derive()?;
        let stored = match (self.output, &experiment) {
            (Some(output), _) => derive::write_to(&output, &derived, experiment.as_ref())?,
            (None, Some(own)) => derive::keep_for(own, &derived, Some(own), None)?,
            (None, None) => bail!(NO_PLACE),
        };
        let summary = ToleranceReport { stored, assessment: derived.baseline.assessment() };
        self.format.print(&summary, |ToleranceReport { stored, assessment }| {
            report::baseline::assessment(assessment) + &stored.render()
        })?;
        Ok(Exit::Passed)
    }
}
