//! `probe check`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::Exit;
use super::execution::ExecutionArgs;
use super::output::{Format, painted};
use crate::experiment::acceptance::{Acceptance, Waiver};
use crate::experiment::{Experiment, Precision};
use crate::formats::files;
use crate::probtest;
use crate::report;
use crate::stats::Table;
use crate::store::baseline;
use crate::tolerance::Baseline;
use crate::workflow::judge::{self, Judged};
use crate::workflow::rerun::Trial;
use crate::workflow::runs::Request;

/// Judge a build or a run: does it stay within factor × spread of the reference?
///
/// With neither --build nor --candidate, it runs the experiment's [model] as it is now.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  probe check --factor 5 --build gpu\n  probe check --baseline baseline/ --candidate run/ --factor 5\n  probe check --reference ref.csv --tolerance tol.csv --candidate run/"
)]
pub struct Args {
    /// The experiment's name or file [default: the only one, or the one with default = true]
    experiment: Option<String>,
    /// Run and judge this build of the experiment
    #[arg(long, value_name = "NAME", conflicts_with = "candidate")]
    build: Option<String>,
    /// Judge this folder, file or stats table
    #[arg(long, value_name = "RUN")]
    candidate: Option<PathBuf>,
    /// The baseline's folder [default: the experiment's]
    #[arg(long)]
    baseline: Option<PathBuf>,
    /// In place of a baseline: probtest's stats file or COSMO's YUPRTEST, for their weaker rules
    #[arg(long, value_name = "FILE", requires_all = ["tolerance", "candidate"])]
    #[arg(conflicts_with_all = ["experiment", "baseline", "single_precision", "precision"])]
    reference: Option<PathBuf>,
    /// What goes with --reference: probtest's tolerance file or COSMO's TOLERANCE
    #[arg(long, value_name = "FILE", requires = "reference")]
    tolerance: Option<PathBuf>,
    /// How many times the spread a deviation may be [default: the experiment's, or the baseline's]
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
    /// If the build fails, run it again with last-digit noise and say whether the failure persists
    #[arg(long, conflicts_with_all = ["candidate", "detach"])]
    rerun: bool,
    /// Also write the verdict, with plots, as one self-contained page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    execution: ExecutionArgs,
}

impl Args {
    pub fn run(self) -> Result<Exit> {
        self.html.as_deref().map(report::html::clear_place).transpose()?;
        let (judged, baseline) = match (&self.reference, &self.tolerance, &self.candidate) {
            (Some(reference), Some(tolerance), Some(candidate)) => {
                let verdict =
                    probtest::judge(reference, tolerance, candidate, &self.acceptance(None)?)?;
                (Judged { verdict, table: Table::default() }, None)
            }
            _ => self.by_baseline().map(|(judged, baseline)| (judged, Some(baseline)))?,
        };
        self.format.print(&judged.verdict, |verdict| painted(report::verdict::render(verdict)))?;
        if let Some(file) = &self.html {
            let page = report::html::check_page(&judged.verdict, baseline.as_ref(), &judged.table)?;
            files::write(file, page)?;
        }
        Ok(Exit::passed_if(judged.verdict.passed))
    }

    fn acceptance(&self, experiment: Option<&Experiment>) -> Result<Acceptance> {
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

    fn by_baseline(&self) -> Result<(Judged, Baseline)> {
        if let Some(run) = self
            .experiment
            .as_deref()
            .filter(|_| self.baseline.is_some() && self.candidate.is_none())
        {
            ensure!(
                !Path::new(run).exists() || run.ends_with(".toml"),
                "{run} is no experiment; to judge it, give it as --candidate {run}"
            );
        }
        let files_alone =
            self.experiment.is_none() && self.baseline.is_some() && self.candidate.is_some();
        let experiment =
            (!files_alone).then(|| Experiment::find(self.experiment.as_deref())).transpose()?;
        let build = self.build.as_deref();
        let experiment = experiment.map(|found| {
            found.at(self.precision.unwrap_or(found.precision_of(build))).into_owned()
        });
        let acceptance = self.acceptance(experiment.as_ref())?;
        let experiment_needed = || {
            experiment.as_ref().context("give an experiment, or both --baseline and --candidate")
        };
        let baseline = match &self.baseline {
            Some(folder) => baseline::read(folder)?,
            None => judge::baseline_of(experiment_needed()?)?,
        };
        let mut judged = match &self.candidate {
            Some(candidate) => {
                judge::files(&baseline, &candidate.display().to_string(), candidate, &acceptance)?
            }
            None => {
                let experiment = experiment_needed()?;
                let runner = self.execution.runner();
                let run = runner.run_one(Request::build(experiment, build))?;
                let name = format!(
                    "{}, {}",
                    experiment.name,
                    build.map_or("its [model] build".to_owned(), |build| format!("build {build}"))
                );
                let mut judged = judge::run(&baseline, &name, &run, &acceptance)?;
                if self.rerun {
                    let (baseline, acceptance, runner) = (&baseline, &acceptance, &runner);
                    let trial = Trial { experiment, build, baseline, acceptance, runner };
                    judged.verdict.rerun = trial.rerun(&judged.verdict)?;
                } else if judged.verdict.is_like_flip() {
                    let advice =
                        "add --rerun to see whether the failure persists under other rounding";
                    judged.verdict.notes.push(advice.to_owned());
                }
                if judged.verdict.failures().next().is_some() {
                    judged.verdict.notes.extend(judge::where_to_look(experiment, &run));
                }
                judged
            }
        };
        if let Some(experiment) = experiment.as_ref().filter(|_| self.baseline.is_none()) {
            judged.verdict.notes.extend(judge::notes(experiment, &baseline));
        }
        Ok((judged, baseline))
    }
}
