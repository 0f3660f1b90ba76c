//! Finding a run that can stand for the baseline's reference, so that cells can be compared.
//!
//! A baseline holds no cells. Whatever is offered as the reference is judged like a candidate first.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use anyhow::{Result, anyhow, ensure};

use super::judge::{self, Judged};
use super::proposal::argument;
use super::runs::{Request, Runner, shown};
use crate::experiment::acceptance::Acceptance;
use crate::experiment::{Experiment, quote};
use crate::explain::{Depth, Explanation, RunOutput, explain};
use crate::report::verdict::headline;
use crate::stats::Table;
use crate::store;
use crate::tolerance::Baseline;

/// A candidate that has been judged.
pub struct JudgedRun<'a> {
    pub baseline: &'a Baseline,
    pub acceptance: &'a Acceptance,
    pub judged: &'a Judged,
    /// What the model wrote.
    pub output: &'a Path,
}

impl JudgedRun<'_> {
    /// Whether some variable has left its limit. A crash or a missing file has no cells to look at.
    pub fn has_cells(&self) -> bool {
        self.judged.verdict.failures().next().is_some()
    }

    /// For a check, whose verdict stands whatever happens here. It runs nothing, and after a pass it
    /// reads nothing.
    pub fn at_hand(&self, experiment: &Experiment, depth: Depth) -> Option<Explanation> {
        let stored = AssertUnwindSafe(|| self.by_stored(experiment, depth)?.ok());
        let found = self.has_cells().then(|| catch_unwind(stored).ok()?)?;
        // Of a single number, the verdict has said all.
        found.filter(|own| own.lead.first.cells > 1)
    }

    /// Runs the reference again if no stored run is the baseline's. The new run has a folder of its
    /// own, so it cannot outdate the ensemble.
    pub fn by_experiment(
        &self,
        experiment: &Experiment,
        runner: &Runner,
        depth: Depth,
    ) -> Result<Explanation> {
        self.ensure_fields()?;
        if let Some(explanation) = self.by_stored(experiment, depth) {
            return explanation;
        }
        runner
            .progress
            .note("note: the reference's output is not stored here, so probe runs [model] again");
        let run = runner.run_one(Request::rerun(experiment, None, 0))?;
        let table =
            run.done().and_then(|_| self.verify(&run.folder.output())).map_err(|error| {
                anyhow!(
                    "probe ran [model] again to get the reference's output, but {error:#}\n\
                 next: build the revision that the baseline came from, or give that revision's \
                 output with --reference"
                )
            })?;
        self.explain(RunOutput { path: &run.folder.output(), table: &table }, depth)
    }

    /// The table of a run that passes the baseline. Its bits may be others than the reference's, as
    /// on another machine.
    pub fn verify(&self, reference: &Path) -> Result<Table> {
        let name = shown(reference).display().to_string();
        ensure!(
            !store::is_table(reference),
            "{name} is a stats table, which holds no cell values; give the model's output"
        );
        let Judged { verdict, table } =
            judge::files(self.baseline, &name, reference, self.acceptance)?;
        ensure!(verdict.passed, "{name} does not match the baseline ({})", headline(&verdict));
        Ok(table)
    }

    /// `reference` has to be [verified](Self::verify).
    pub fn explain(&self, reference: RunOutput, depth: Depth) -> Result<Explanation> {
        self.ensure_fields()?;
        let candidate = RunOutput { path: self.output, table: &self.judged.table };
        explain(&self.judged.verdict, &self.baseline.reference, reference, candidate, depth)
    }

    fn ensure_fields(&self) -> Result<()> {
        ensure!(
            !store::is_table(self.output),
            "{} is a stats table, which holds no cell values; give the model's output",
            self.output.display()
        );
        Ok(())
    }

    /// `None` unless the ensemble or an earlier explanation has left the reference's output.
    fn by_stored(&self, experiment: &Experiment, depth: Depth) -> Option<Result<Explanation>> {
        let places = [Request::member(experiment, 0), Request::rerun(experiment, None, 0)];
        places.into_iter().find_map(|request| {
            let path = Runner::default().preview(&[request]).pop()?.folder.output();
            let table = self.verify(&path).ok()?;
            Some(self.explain(RunOutput { path: &path, table: &table }, depth))
        })
    }
}

/// The command that explains a build's failure.
pub fn command(experiment: &Experiment, build: Option<&str>) -> String {
    let build = build.map(|build| format!(" --build {}", quote(build))).unwrap_or_default();
    format!("probe explain {}{build}", argument(experiment))
}
