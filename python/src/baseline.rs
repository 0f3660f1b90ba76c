//! Baselines and their verdicts.

use std::path::PathBuf;

use probe::{Ensemble, Kept};
use pyo3::prelude::*;

use crate::raise;
use crate::settings::Allowed;
use crate::table::Table;
use crate::threads::detached;

#[pyclass(frozen, module = "probe._native")]
pub struct Baseline(probe::Baseline);

#[pymethods]
impl Baseline {
    #[staticmethod]
    fn derive(
        py: Python<'_>,
        reference: &Table,
        twin: &Table,
        members: Vec<PyRef<'_, Table>>,
        amplitude: f64,
        factor: Option<f64>,
        settings: &str,
    ) -> PyResult<Self> {
        let mut ensemble =
            Ensemble::new(reference.0.clone(), amplitude).twin(twin.0.clone()).settings(settings);
        ensemble = factor.into_iter().fold(ensemble, Ensemble::factor);
        for (seed, member) in (1..).zip(&members) {
            ensemble = ensemble.member(&format!("seed {seed}"), member.0.clone());
        }
        detached(py, || ensemble.derive()).map(Self)
    }

    #[staticmethod]
    fn load(py: Python<'_>, folder: PathBuf) -> PyResult<Self> {
        detached(py, || probe::Baseline::load(folder)).map(Self)
    }

    fn finer_than_noise(&self) -> Vec<String> {
        self.0.finer_than_noise()
    }

    fn save(&self, py: Python<'_>, folder: PathBuf) -> PyResult<()> {
        detached(py, || self.0.save(folder))
    }

    fn propose(&self, py: Python<'_>, folder: PathBuf) -> PyResult<&'static str> {
        Ok(match detached(py, || self.0.propose(folder))? {
            Kept::Written => "written",
            Kept::Unchanged => "unchanged",
            Kept::Proposed => "proposed",
        })
    }

    #[staticmethod]
    fn proposal_folder(folder: PathBuf) -> PathBuf {
        probe::Baseline::proposal_folder(folder)
    }

    #[staticmethod]
    fn bless(py: Python<'_>, folder: PathBuf, reason: &str) -> PyResult<PathBuf> {
        detached(py, || probe::Baseline::bless(folder, reason))
    }

    fn judge(
        &self,
        py: Python<'_>,
        name: &str,
        candidate: &Table,
        allowed: Allowed,
    ) -> PyResult<Verdict> {
        detached(py, || self.0.judge_with(name, &candidate.0, &allowed.acceptance())).map(Verdict)
    }

    fn judge_run(
        &self,
        py: Python<'_>,
        name: &str,
        candidate: PathBuf,
        allowed: Allowed,
    ) -> PyResult<(Verdict, Table)> {
        detached(py, || self.0.judge_run(name, candidate, &allowed.acceptance()))
            .map(|(verdict, table)| (Verdict(verdict), Table(table)))
    }

    fn reference(&self) -> Table {
        Table(self.0.reference())
    }

    fn settings(&self) -> Option<&str> {
        self.0.settings()
    }

    fn volatile(&self) -> Vec<&str> {
        self.0.volatile().collect()
    }

    fn report(&self) -> String {
        self.0.to_string()
    }
}

#[pyclass(frozen, module = "probe._native")]
pub struct Verdict(probe::Verdict);

#[pymethods]
impl Verdict {
    fn passed(&self) -> bool {
        self.0.passed()
    }

    fn unchecked(&self) -> Vec<&str> {
        self.0.unchecked().collect()
    }

    fn report(&self) -> String {
        self.0.to_string()
    }

    fn json(&self) -> PyResult<String> {
        serde_json::to_string(&self.0).map_err(raise)
    }

    fn html(&self, py: Python<'_>, baseline: &Baseline, candidate: &Table) -> PyResult<String> {
        detached(py, || self.0.html(&baseline.0, &candidate.0))
    }
}
