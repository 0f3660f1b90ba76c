//! The flags that name a reference and its members, shared by `tolerance` and `select`.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::output::note;
use super::platform::PlatformArg;
use super::reading::ReadingArgs;
use crate::experiment::Experiment;
use crate::tolerance::MeasuredEnsemble;
use crate::workflow::{derive, twin};
use crate::{report, store};

#[derive(clap::Args)]
pub struct PoolArgs {
    /// The experiment's name or file [default: the only one, or the one with default = true]
    #[arg(conflicts_with_all = ["reference", "from"])]
    experiment: Option<String>,
    #[command(flatten)]
    platform: PlatformArg,
    /// How many of the experiment's members to use [default: `members` in its file]
    #[arg(short = 'n', long, value_name = "N", conflicts_with_all = ["reference", "from"])]
    count: Option<usize>,
    /// Without an experiment: the unperturbed run, as a folder, a file or a stats table
    #[arg(long, value_name = "RUN", requires = "members")]
    reference: Option<PathBuf>,
    /// A second run of the reference, made in another folder. probe uses it to find clocks and timers in the output
    #[arg(long, value_name = "RUN", requires = "reference")]
    twin: Option<PathBuf>,
    /// The perturbed runs of the reference, and any runs of builds that you know are sound
    #[arg(long, value_name = "RUN", num_args = 1.., requires = "reference")]
    members: Vec<PathBuf>,
    /// The relative size of the members' perturbation
    #[arg(long, default_value = "1e-14", requires = "reference")]
    amplitude: f64,
    /// Derive a new baseline from the deviations stored in this one; this needs no runs
    #[arg(long, value_name = "BASELINE", conflicts_with = "reference")]
    from: Option<PathBuf>,
    /// The factor that the baseline is meant for [default: the experiment's, or 5]
    #[arg(long)]
    factor: Option<f64>,
    #[command(flatten)]
    reading: ReadingArgs,
}

impl PoolArgs {
    pub fn has_experiment(&self) -> bool {
        self.reference.is_none() && self.from.is_none()
    }

    /// The experiment whose runs are meant, if any is.
    pub fn experiment(&self) -> Result<Option<Experiment>> {
        self.has_experiment().then(|| self.platform.find(self.experiment.as_deref())).transpose()
    }

    /// The measured members, and the experiment if they are an experiment's.
    pub fn measure(&self) -> Result<(MeasuredEnsemble, Option<Experiment>)> {
        ensure!(
            self.reference.is_some() || !self.reading.is_given(),
            "the flags for reading runs go with --reference; an experiment has them in its [output] and [ignore] tables"
        );
        let (mut ensemble, experiment) = match (&self.reference, &self.from) {
            (Some(reference), _) => {
                let ensemble = derive::measure_files(
                    reference,
                    self.twin.as_deref(),
                    &self.members,
                    &self.reading.for_ensemble(reference)?,
                    self.amplitude,
                )?;
                note(report::reading::render(&ensemble.reference).trim_end());
                (ensemble, None)
            }
            (_, Some(from)) => (store::baseline::read_whole(from)?.into(), None),
            _ => {
                let experiment = self.platform.find(self.experiment.as_deref())?;
                (twin::measure_stored(&experiment, self.count)?, Some(experiment))
            }
        };
        ensemble.provenance.factor = self.factor.unwrap_or(ensemble.provenance.factor);
        ensemble.provenance.validate()?;
        Ok((ensemble, experiment))
    }
}
