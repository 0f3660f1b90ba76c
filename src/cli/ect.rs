//! `probe ect`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::Exit;
use super::output::{FormatArg, painted};
use super::reading::ReadingArgs;
use crate::check::Selector;
use crate::ect::{GivenParameters, MemberMeans, RunMeans, SideOutput, with_means};
use crate::experiment::acceptance::Waiver;
use crate::formats::parallel;
use crate::formats::run::NoOutput;
use crate::report::text::excused;
use crate::stats::Table;
use crate::store::pycect;
use crate::{report, store};

/// Test whether a build's runs could be members of an ensemble, by their global means
///
/// This is PyCECT's ensemble consistency test, for runs too long for `probe check`. A RUN is a
/// folder, a file, a stats table, or a summary or savefile.nc of PyCECT's with many runs.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  probe ect --members ensembles/NAME/member-*/table.parquet --candidates gpu1/ gpu2/ gpu3/\n  \
    probe ect --members summary.nc --candidates history.*.nc --step 3 --components 26 --sigma 2"
)]
pub struct Args {
    /// Perturbed runs of the trusted build: at least 30, and 10 more than there are variables
    #[arg(long, value_name = "RUN", num_args = 1.., required = true)]
    members: Vec<PathBuf>,
    /// At least three runs of the new build, each with its own perturbation
    #[arg(long, value_name = "RUN", num_args = 1.., required = true)]
    candidates: Vec<PathBuf>,
    /// The step to test, from 0 [default: the last; with PyCECT's summary, the first]
    #[arg(long, visible_alias = "tslice")]
    step: Option<usize>,
    /// How many principal components to score [default: those with 95% of the variance]
    #[arg(long, visible_alias = "nPC", value_name = "N")]
    components: Option<usize>,
    /// A component is out if its score is beyond this many standard deviations [default: chosen to give 0.5% false alarms]
    #[arg(long, visible_alias = "sigMul", allow_hyphen_values = true)]
    sigma: Option<f64>,
    /// Do not judge the variables that match; the report shows the reason (repeatable)
    #[arg(long, value_name = "PATTERN=REASON")]
    waive: Vec<Waiver>,
    #[command(flatten)]
    format: FormatArg,
    #[command(flatten)]
    reading: ReadingArgs,
}

impl Args {
    pub fn run(self) -> Result<Exit> {
        let mut loader = Loader { step: self.step, first: None, summarised: Vec::new() };
        let mut members = loader.first_member(&self.members[0], &self.reading)?;
        members.extend(load_all(&self.members[1..], |path| loader.load(path))?);
        let mut candidates = load_all(&self.candidates, |path| match loader.load(path) {
            // For a candidate that is a verdict: it lacks every variable.
            Err(error) if error.is::<NoOutput>() => {
                Ok(vec![RunMeans { name: path.display().to_string(), ..RunMeans::default() }])
            }
            runs => runs,
        })?;
        let waived = self.waive.iter().map(|waiver| waive(waiver, &mut members, &mut candidates));
        let waived = waived.collect::<Result<_>>()?;
        let given = GivenParameters { components: self.components, sigma: self.sigma };
        let mut verdict = MemberMeans::new(members)?.judge(&candidates, given)?;
        verdict.waived = waived;
        self.format.print(&verdict, |verdict| painted(report::ect::render(verdict)))?;
        Ok(Exit::passed_if(verdict.passed))
    }
}

/// Takes the variables out of every run, and says so.
fn waive(waiver: &Waiver, members: &mut [RunMeans], candidates: &mut [RunMeans]) -> Result<String> {
    let Waiver { variable: pattern, reason, .. } = waiver;
    let selector = Selector::new(pattern)?;
    let removed: Vec<_> =
        members.iter_mut().chain(candidates).map(|run| run.waive(&selector)).collect();
    Ok(excused(pattern, &removed[0], reason))
}

/// Reads every run as the first member was read.
struct Loader {
    step: Option<usize>,
    /// None if it is PyCECT's.
    first: Option<FirstMember>,
    /// If it is: its variables.
    summarised: Vec<String>,
}

impl Loader {
    fn first_member(&mut self, path: &Path, flags: &ReadingArgs) -> Result<Vec<RunMeans>> {
        if let Some(runs) =
            pycect::NetcdfFile::open(path)?.map(|file| file.runs()).transpose()?.flatten()
        {
            ensure!(
                !flags.is_given(),
                "{} holds means, so flags for reading do not apply; leave variables out with --waive",
                path.display()
            );
            self.summarised = runs[0].means.keys().cloned().collect();
            return Ok(runs);
        }
        let table = store::load(path, &flags.for_run(path)?)?;
        let first = self.first.insert(FirstMember::new(table.clone()));
        Ok(vec![first.means(path, table, self.step)?])
    }

    fn load(&self, path: &Path) -> Result<Vec<RunMeans>> {
        if let Some(file) = pycect::NetcdfFile::open(path)? {
            if let Some(runs) = file.runs()? {
                return Ok(runs);
            }
            if self.first.is_none()
                && let Some(run) = file.weighted(self.summarised.iter(), self.step.unwrap_or(0))?
            {
                return Ok(vec![run]);
            }
        }
        let first = self.first.as_ref();
        let reading = first.map(|first| first.whole.reading.clone()).unwrap_or_default();
        let table = store::load(path, &reading)?;
        let run = match first {
            Some(first) => first.means(path, table, self.step),
            None => FirstMember::new(table.clone()).means(path, table, self.step.or(Some(0))),
        };
        Ok(vec![run.with_context(|| format!("cannot use {}", path.display()))?])
    }
}

/// The first member's table, and the part of it that has global means.
struct FirstMember {
    whole: Table,
    with_means: Table,
}

impl FirstMember {
    fn new(mut whole: Table) -> Self {
        // All members may have run on one day or host.
        whole.omit_stamps();
        Self { with_means: with_means(whole.clone()), whole }
    }

    fn means(&self, path: &Path, table: Table, step: Option<usize>) -> Result<RunMeans> {
        let (name, side) = (path.display().to_string(), SideOutput::of(&table, &self.whole)?);
        Ok(RunMeans {
            side,
            ..RunMeans::of_table(name, &with_means(table), &self.with_means, step)?
        })
    }
}

fn load_all(
    paths: &[PathBuf],
    load: impl Fn(&Path) -> Result<Vec<RunMeans>> + Sync,
) -> Result<Vec<RunMeans>> {
    let runs = parallel::in_groups(paths, |path| load(path)).collect::<Result<Vec<_>>>()?;
    Ok(runs.into_iter().flatten().collect())
}
