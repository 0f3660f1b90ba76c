//! Tables, and the comparison of two runs.

use std::path::PathBuf;

use probe::{Comparison, Side};
use pyo3::prelude::*;

use crate::buffer::{Field, arrays};
use crate::raise;
use crate::settings::Reading;
use crate::threads::detached;

#[pyclass(module = "probe._native")]
pub struct Table(pub probe::Table);

/// A variable, its units, and each dimension's name and length.
type Layout<'a> = (&'a str, &'a str, Vec<(&'a str, Option<usize>)>);

#[pymethods]
impl Table {
    #[staticmethod]
    fn read(py: Python<'_>, run: PathBuf, reading: &Reading) -> PyResult<Self> {
        detached(py, || probe::Table::read(run, &reading.0)).map(Self)
    }

    #[staticmethod]
    fn of_fields(py: Python<'_>, fields: Vec<Field>, reading: &Reading) -> PyResult<Self> {
        let arrays = arrays(&fields)?;
        detached(py, || probe::Table::from_arrays(&arrays, &reading.0)).map(Self)
    }

    fn append(&mut self, step: &Self) -> PyResult<()> {
        self.0.append(step.0.clone()).map_err(raise)
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        detached(py, || self.0.save(path))
    }

    fn reading(&self) -> Reading {
        Reading(self.0.reading())
    }

    fn layouts(&self) -> Vec<Layout<'_>> {
        self.0.layouts().into_iter().map(|own| (own.variable, own.units, own.dimensions)).collect()
    }

    fn report(&self) -> String {
        self.0.to_string()
    }
}

#[derive(FromPyObject)]
pub enum Run<'py> {
    Table(PyRef<'py, Table>),
    Path(PathBuf),
    Fields(Vec<Field>),
}

impl Run<'_> {
    fn arrays(&self) -> PyResult<Vec<probe::Array<'_>>> {
        match self {
            Self::Fields(fields) => arrays(fields),
            _ => Ok(Vec::new()),
        }
    }

    fn side<'a>(&'a self, arrays: &'a [probe::Array<'a>]) -> Side<'a> {
        match self {
            Self::Table(table) => Side::Table(&table.0),
            Self::Path(path) => Side::Path(path),
            Self::Fields(_) => Side::Arrays(arrays),
        }
    }
}

/// Whether `b` passed, the report, and the JSON.
#[pyfunction]
pub fn diff(
    py: Python<'_>,
    a: Run<'_>,
    b: Run<'_>,
    reading: &Reading,
    atol: Option<f64>,
    rtol: Option<f64>,
    ulps: Option<u64>,
) -> PyResult<(bool, String, String)> {
    let comparison = Comparison::default().reading(reading.0.clone()).bounds(atol, rtol);
    let comparison = ulps.into_iter().fold(comparison, Comparison::ulps);
    let arrays = [a.arrays()?, b.arrays()?];
    let (a, b) = (a.side(&arrays[0]), b.side(&arrays[1]));
    let found = detached(py, || comparison.compare(a, b))?;
    Ok((found.passed(), found.to_string(), serde_json::to_string(&found).map_err(raise)?))
}
