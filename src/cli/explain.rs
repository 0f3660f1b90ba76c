//! `probe explain`.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::Exit;
use super::candidate::{CandidateArgs, Checked, ReportArgs};
use super::execution::ExecutionArgs;
use super::output::painted;
use crate::explain::{Depth, Explanation, RunOutput};
use crate::report;
use crate::runner::interrupt;
use crate::workflow::runs::Runner;

/// Say which cells a failure starts in, what pattern they form, and what usually causes that
///
/// It judges as `probe check` does, and has the same exit status. It needs the reference's output,
/// and runs the experiment's [model] again if that is not there.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  probe explain --build gpu --html gpu.html\n  probe explain --baseline baseline/ --reference ref/ --candidate run/"
)]
pub struct Args {
    #[command(flatten)]
    subject: CandidateArgs,
    /// The output of the run that the baseline was derived from [default: the experiment's]
    #[arg(long, value_name = "RUN")]
    reference: Option<PathBuf>,
    #[command(flatten)]
    report: ReportArgs,
    #[command(flatten)]
    execution: ExecutionArgs,
}

#[derive(Serialize)]
struct Report<'a> {
    passed: bool,
    candidate: &'a str,
    savepoint: Option<&'a str>,
    #[serde(flatten)]
    findings: Findings,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Findings {
    Some(Box<Explanation>),
    /// With the keys that a script looks for, and the reason if a failure has no explanation.
    None {
        first: (),
        patterns: [(); 0],
        unexplained: Option<String>,
    },
}

impl Args {
    pub fn run(self) -> Result<Exit> {
        ensure!(
            self.reference.is_some() || !self.subject.is_files_alone(),
            "a baseline holds no cell values, so probe needs the reference's output; give it \
             with --reference RUN"
        );
        self.report.html.as_deref().map(report::html::clear_place).transpose()?;
        let runner = self.execution.runner();
        let checked = self.subject.judge(&runner)?;
        let (verdict, findings) = (&checked.judged.verdict, self.findings(&checked, &runner)?);
        let (candidate, savepoint) = (&verdict.candidate, verdict.savepoint.as_deref());
        let report = Report { passed: verdict.passed, candidate, savepoint, findings };
        let (explanation, reason) = match &report.findings {
            Findings::Some(explanation) => (Some(&**explanation), None),
            Findings::None { unexplained, .. } => (None, unexplained.as_deref()),
        };
        self.report
            .format
            .print(&report, |_| painted(report::explain::render(verdict, explanation, reason)))?;
        self.report.finish(&checked.judged, Some(&checked.baseline), explanation)
    }

    /// Only a wrong `--reference` and an interrupt are errors. All else leaves the verdict as it is.
    fn findings(&self, checked: &Checked, runner: &Runner) -> Result<Findings> {
        let (failure, pictures) = (checked.failure(), self.report.html.is_some());
        let given = self.reference.as_deref().map(|path| Ok((path, failure.verify(path)?)));
        let given = Option::<Result<_>>::transpose(given).context("cannot use --reference")?;
        let depth = Depth { others: true, pictures };
        let explanation = match (&given, &checked.experiment) {
            _ if !failure.has_cells() => None,
            (Some((path, table)), _) => Some(failure.explain(RunOutput { path, table }, depth)),
            (None, own) => own.as_ref().map(|own| failure.by_experiment(own, runner, depth)),
        };
        interrupt::check()?;
        let unexplained = match explanation {
            Some(Ok(explanation)) => return Ok(Findings::Some(Box::new(explanation))),
            Some(Err(error)) => Some(format!("{error:#}")),
            None if checked.judged.verdict.passed => None,
            None => {
                Some("no variable is beyond its limit, so there are no cells to look at".into())
            }
        };
        Ok(Findings::None { first: (), patterns: [], unexplained })
    }
}
