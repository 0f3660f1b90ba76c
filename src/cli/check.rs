//! `probe check`.

use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;

use super::Exit;
use super::candidate::{CandidateArgs, Checked, ReportArgs};
use super::execution::ExecutionArgs;
use super::output::painted;
use crate::check::Verdict;
use crate::explain::{Depth, Explanation};
use crate::probtest;
use crate::report;
use crate::stats::Table;
use crate::tolerance::Baseline;
use crate::workflow::explain;
use crate::workflow::judge::Judged;
use crate::workflow::rerun::JudgedBuild;
use crate::workflow::runs::Runner;

/// Judge a build or a run: does it stay within factor × spread of the reference?
///
/// With neither --build nor --candidate, it runs the experiment's [model] as it is now.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  probe check --factor 5 --build gpu\n  probe check --baseline baseline/ --candidate run/ --factor 5\n  probe check --reference ref.csv --tolerance tol.csv --candidate run/"
)]
pub struct Args {
    #[command(flatten)]
    subject: CandidateArgs,
    /// Judge against probtest's stats file or COSMO's YUPRTEST in place of a baseline, by that tool's weaker rule
    #[arg(long, value_name = "FILE", requires_all = ["tolerance", "candidate"])]
    #[arg(conflicts_with_all = ["experiment", "baseline", "single_precision", "precision"])]
    reference: Option<PathBuf>,
    /// The limits for --reference: probtest's tolerance file or COSMO's TOLERANCE
    #[arg(long, value_name = "FILE", requires = "reference")]
    tolerance: Option<PathBuf>,
    /// If the build fails, run it again with last-digit noise and say whether the failure persists
    #[arg(long, conflicts_with_all = ["candidate", "detach"])]
    rerun: bool,
    #[command(flatten)]
    report: ReportArgs,
    #[command(flatten)]
    execution: ExecutionArgs,
}

#[derive(Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    verdict: &'a Verdict,
    #[serde(skip_serializing_if = "Option::is_none")]
    explanation: Option<&'a Explanation>,
}

impl Args {
    pub fn run(self) -> Result<Exit> {
        self.report.html.as_deref().map(report::html::clear_place).transpose()?;
        if let (Some(reference), Some(tolerance), Some(candidate)) =
            (&self.reference, &self.tolerance, &self.subject.candidate)
        {
            let acceptance = self.subject.acceptance(None)?;
            let verdict = probtest::judge(reference, tolerance, candidate, &acceptance)?;
            return self.report(&Judged { verdict, table: Table::default() }, None, None);
        }
        let runner = self.execution.runner();
        let mut checked = self.subject.judge(&runner)?;
        self.follow_up(&mut checked, &runner)?;
        let depth = Depth { others: false, pictures: self.report.html.is_some() };
        let experiment = checked.experiment.as_ref();
        let explanation = experiment.and_then(|own| checked.failure().at_hand(own, depth));
        self.report(&checked.judged, Some(&checked.baseline), explanation.as_ref())
    }

    /// Runs a build that failed again if that was asked for, and says how to learn more.
    fn follow_up(&self, checked: &mut Checked, runner: &Runner) -> Result<()> {
        let has_cells = checked.failure().has_cells();
        let Checked { experiment, run, baseline, acceptance, judged, .. } = checked;
        let (Some(experiment), Some(_)) = (experiment, run) else { return Ok(()) };
        let (build, verdict) = (self.subject.build.as_deref(), &mut judged.verdict);
        if self.rerun {
            verdict.rerun =
                JudgedBuild { experiment, build, baseline, acceptance, runner }.rerun(verdict)?;
        } else if verdict.is_like_flip() {
            let advice = "add --rerun to see whether the failure persists under other rounding";
            verdict.notes.push(advice.to_owned());
        }
        if has_cells {
            verdict
                .notes
                .push(format!("to look at the cells: {}", explain::command(experiment, build)));
        }
        Ok(())
    }

    fn report(
        &self,
        judged: &Judged,
        baseline: Option<&Baseline>,
        explanation: Option<&Explanation>,
    ) -> Result<Exit> {
        let verdict = &judged.verdict;
        self.report.format.print(&Report { verdict, explanation }, |_| {
            let finding = explanation.map(report::explain::brief).unwrap_or_default();
            painted(report::verdict::render(verdict) + &finding)
        })?;
        self.report.finish(judged, baseline, explanation)
    }
}
