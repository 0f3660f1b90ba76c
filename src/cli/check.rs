//! `probe check`.

use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;

use super::Exit;
use super::candidate::{CandidateArgs, Checked};
use super::execution::ExecutionArgs;
use super::output::{Format, painted};
use crate::check::Verdict;
use crate::explain::{Depth, Explanation};
use crate::formats::files;
use crate::probtest;
use crate::report;
use crate::stats::Table;
use crate::tolerance::Baseline;
use crate::workflow::explain;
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
    /// Also write the verdict, with plots, as one self-contained page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    execution: ExecutionArgs,
}

#[derive(Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    verdict: &'a Verdict,
    #[serde(skip_serializing_if = "Option::is_none")]
    explanation: Option<Explanation>,
}

impl Args {
    pub fn run(self) -> Result<Exit> {
        self.html.as_deref().map(report::html::clear_place).transpose()?;
        if let (Some(reference), Some(tolerance), Some(candidate)) =
            (&self.reference, &self.tolerance, &self.subject.candidate)
        {
            let acceptance = self.subject.acceptance(None)?;
            let verdict = &probtest::judge(reference, tolerance, candidate, &acceptance)?;
            return self.report(Report { verdict, explanation: None }, None, &Table::default());
        }
        let runner = self.execution.runner();
        let mut checked = self.subject.judge(&runner)?;
        self.follow_up(&mut checked, &runner)?;
        let depth = Depth { others: false, pictures: self.html.is_some() };
        let experiment = checked.experiment.as_ref();
        let explanation = experiment.and_then(|own| checked.failure().at_hand(own, depth));
        let report = Report { verdict: &checked.judged.verdict, explanation };
        self.report(report, Some(&checked.baseline), &checked.judged.table)
    }

    /// Runs a build that failed again if that was asked for, and says how to learn more.
    fn follow_up(&self, checked: &mut Checked, runner: &Runner) -> Result<()> {
        let has_cells = checked.failure().has_cells();
        let Checked {
            experiment: Some(experiment),
            run: Some(_),
            baseline,
            acceptance,
            judged,
            ..
        } = checked
        else {
            return Ok(());
        };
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

    fn report(&self, found: Report, baseline: Option<&Baseline>, table: &Table) -> Result<Exit> {
        let (verdict, explanation) = (found.verdict, found.explanation.as_ref());
        self.format.print(&found, |_| {
            let finding = explanation.map(report::explain::brief).unwrap_or_default();
            painted(report::verdict::render(verdict) + &finding)
        })?;
        if let Some(file) = &self.html {
            files::write(file, report::html::check_page(verdict, baseline, table, explanation)?)?;
        }
        Ok(Exit::passed_if(verdict.passed))
    }
}
