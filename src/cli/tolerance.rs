//! `probe tolerance`.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use serde::Serialize;

use super::Exit;
use super::output::Format;
use super::pool::PoolArgs;
use crate::experiment::Experiment;
use crate::outcome::changes::Changes;
use crate::report;
use crate::report::changes::{self, BRIEF};
use crate::report::text::line;
use crate::store::baseline;
use crate::tolerance::Assessment;
use crate::workflow::derive::{self, Kept};
use crate::workflow::proposal;
use crate::workflow::runs::shown;

/// Derive a baseline from a reference and its members, and say how reliable it is
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  probe tolerance\n  probe tolerance --reference ref/ --members member*/ --amplitude 1e-14 -o baseline/"
)]
pub struct Args {
    /// The folder to write [default: the experiment's, or a proposal beside it]
    #[arg(short, long, value_name = "BASELINE")]
    output: Option<PathBuf>,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    pool: PoolArgs,
}

#[derive(Serialize)]
struct ToleranceReport {
    baseline: PathBuf,
    kept: Kept,
    #[serde(flatten)]
    assessment: Assessment,
    /// What a proposal would change.
    #[serde(skip_serializing_if = "Option::is_none")]
    changes: Option<Changes>,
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
        let (place, kept) = match (self.output, &experiment) {
            (Some(output), _) => {
                baseline::write(&output, &derived).map(|()| (output, Kept::Written))?
            }
            (None, Some(experiment)) => {
                match derive::keep(&experiment.baseline_folder(), &derived, None)? {
                    Kept::Proposed => (proposal::folder(experiment), Kept::Proposed),
                    kept => (experiment.baseline_folder(), kept),
                }
            }
            (None, None) => bail!(NO_PLACE),
        };
        let proposed = experiment.as_ref().filter(|_| kept == Kept::Proposed);
        let summary = ToleranceReport {
            changes: proposed.map(|experiment| {
                proposal::against_accepted(&experiment.baseline_folder(), &derived.baseline)
            }),
            baseline: shown(&place).to_owned(),
            kept,
            assessment: derived.baseline.assessment(),
        };
        self.format.print(
            &summary,
            |ToleranceReport { baseline, kept, assessment, changes }| {
                let place = baseline.display();
                let outcome = match kept {
                    Kept::Written => format!("written to {place}"),
                    Kept::Unchanged => format!("{place} has these numbers already"),
                    Kept::Proposed => {
                        format!("differs from the accepted one, and waits in {place}")
                    }
                };
                let changes = changes.as_ref().map(|changes| changes::render(changes, BRIEF));
                let next = proposed.map(|experiment| line("next", &proposal::command(experiment)));
                report::baseline::assessment(assessment)
                    + &line("baseline", &outcome)
                    + &changes.unwrap_or_default()
                    + &next.unwrap_or_default()
            },
        )?;
        Ok(Exit::Passed)
    }
}
