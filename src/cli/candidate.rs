//! The flags that name a candidate and its baseline, shared by `check` and `explain`.

use std::path::{Path, PathBuf};

use anyhow::{Error, Result, ensure};

use super::Exit;
use super::output::FormatArg;
use super::platform::ExperimentArg;
use crate::experiment::acceptance::{Acceptance, Waiver};
use crate::experiment::{Experiment, Precision};
use crate::explain::Explanation;
use crate::formats::files;
use crate::report::html::check_page;
use crate::store::baseline;
use crate::tolerance::Baseline;
use crate::workflow::explain::JudgedRun;
use crate::workflow::judge::{self, Judged};
use crate::workflow::runs::{Request, Run, Runner};

#[derive(clap::Args)]
pub struct CandidateArgs {
    #[command(flatten)]
    experiment: ExperimentArg,
    /// Run and judge this build of the experiment
    #[arg(long, value_name = "NAME", conflicts_with = "candidate")]
    pub build: Option<String>,
    /// Judge this folder, file or stats table
    #[arg(long, value_name = "RUN")]
    pub candidate: Option<PathBuf>,
    /// The baseline's folder [default: the experiment's]
    #[arg(long)]
    baseline: Option<PathBuf>,
    /// A deviation passes if it is at most FACTOR times the spread [default: the experiment's, or the baseline's]
    #[arg(long, allow_hyphen_values = true)]
    factor: Option<f64>,
    /// Do not judge the variables that match; every report shows the reason (repeatable)
    #[arg(long, value_name = "PATTERN=REASON")]
    waive: Vec<Waiver>,
    /// Judge at this precision; single needs a baseline from noise of 1e-6 [default: the build's]
    #[arg(long, value_enum)]
    precision: Option<Precision>,
    /// The variables that the model computes in single precision
    #[arg(long, value_name = "PATTERN", value_delimiter = ',')]
    single_precision: Vec<String>,
}

/// Where the result of `check` or `explain` goes.
#[derive(clap::Args)]
pub struct ReportArgs {
    /// Also write the verdict as one self-contained page, with plots and with maps of the cells
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
    #[command(flatten)]
    pub format: FormatArg,
}

impl ReportArgs {
    /// Writes the page, if one is asked for, and gives the verdict's exit status.
    pub fn finish(
        &self,
        Judged { verdict, table }: &Judged,
        baseline: Option<&Baseline>,
        explanation: Option<&Explanation>,
    ) -> Result<Exit> {
        if let Some(file) = &self.html {
            files::write(file, check_page(verdict, baseline, table, explanation)?)?;
        }
        Ok(Exit::passed_if(verdict.passed))
    }
}

/// A verdict, with all that it came from.
pub struct Checked {
    pub experiment: Option<Experiment>,
    pub acceptance: Acceptance,
    pub baseline: Baseline,
    pub judged: Judged,
    output: PathBuf,
    /// If probe made it. No other probe touches its output while this lives.
    pub run: Option<Run>,
}

impl Checked {
    pub fn failure(&self) -> JudgedRun<'_> {
        let Self { baseline, acceptance, judged, output, .. } = self;
        JudgedRun { baseline, acceptance, judged, output }
    }
}

impl CandidateArgs {
    pub fn acceptance(&self, experiment: Option<&Experiment>) -> Result<Acceptance> {
        let mut acceptance = experiment
            .map(|experiment| experiment.definition.check.for_build(self.build.as_deref()))
            .unwrap_or_default();
        acceptance.factor = self.factor.or(acceptance.factor);
        acceptance.precision = acceptance.precision.max(self.precision.unwrap_or_default());
        acceptance.waive.extend_from_slice(&self.waive);
        acceptance.single_precision.extend_from_slice(&self.single_precision);
        acceptance.validate()?;
        Ok(acceptance)
    }

    /// Whether no experiment is involved.
    pub fn is_files_alone(&self) -> bool {
        self.experiment.name().is_none() && self.baseline.is_some() && self.candidate.is_some()
    }

    pub fn judge(&self, runner: &Runner) -> Result<Checked> {
        let experiment = self.experiment()?;
        let acceptance = self.acceptance(experiment.as_ref())?;
        let needed =
            experiment.as_ref().ok_or("give an experiment, or both --baseline and --candidate");
        let baseline = match &self.baseline {
            Some(folder) => baseline::read(folder)?,
            None => judge::baseline_of(needed.map_err(Error::msg)?)?,
        };
        let (mut judged, output, run) = match &self.candidate {
            Some(path) => {
                let name = path.display().to_string();
                (judge::files(&baseline, &name, path, &acceptance)?, path.clone(), None)
            }
            None => {
                let (experiment, build) = (needed.map_err(Error::msg)?, self.build.as_deref());
                let run = runner.run_one(Request::build(experiment, build))?;
                let which = build.map_or("its [model] build".into(), |own| format!("build {own}"));
                let name = format!("{}, {which}", experiment.name);
                (judge::run(&baseline, &name, &run, &acceptance)?, run.folder.output(), Some(run))
            }
        };
        if let Some(experiment) = experiment.as_ref().filter(|_| self.baseline.is_none()) {
            judged.verdict.notes.extend(judge::notes(experiment, &baseline));
        }
        Ok(Checked { experiment, acceptance, baseline, judged, output, run })
    }

    fn experiment(&self) -> Result<Option<Experiment>> {
        let is_run_missing = self.baseline.is_some() && self.candidate.is_none();
        if let Some(run) = self.experiment.name().filter(|_| is_run_missing) {
            ensure!(
                !Path::new(run).exists() || run.ends_with(".toml"),
                "{run} is not an experiment; to judge it, give it as --candidate {run}"
            );
        }
        if self.is_files_alone() {
            return Ok(None);
        }
        let found = self.experiment.find()?;
        let precision = self.precision.unwrap_or(found.precision_of(self.build.as_deref()));
        Ok(Some(found.at(precision).into_owned()))
    }
}
