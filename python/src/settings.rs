//! Keyword arguments as the library's settings.

use std::collections::BTreeMap;

use pyo3::prelude::*;

#[pyclass(frozen, module = "probe._native")]
pub struct Reading(pub probe::Reading);

#[pymethods]
impl Reading {
    #[new]
    #[allow(clippy::too_many_arguments)]
    fn new(
        files: Vec<String>,
        ignore: BTreeMap<String, String>,
        time: Option<&str>,
        horizontal: Vec<String>,
        include: Vec<String>,
        exclude: Vec<String>,
        halo: BTreeMap<String, (usize, usize)>,
        missing: Vec<f64>,
    ) -> Self {
        let mut all = time.into_iter().fold(probe::Reading::default(), probe::Reading::time);
        all = files.iter().fold(all, |all, pattern| all.files(pattern));
        all = ignore.iter().fold(all, |all, (pattern, reason)| all.ignore(pattern, reason));
        all = horizontal.iter().fold(all, |all, grid| all.horizontal(&[grid]));
        all = include.iter().fold(all, |all, pattern| all.include(pattern));
        all = exclude.iter().fold(all, |all, pattern| all.exclude(pattern));
        all = halo.iter().fold(all, |all, (name, &(start, end))| all.halo(name, start, end));
        Self(missing.into_iter().fold(all, probe::Reading::missing))
    }
}

/// The package's `Override`.
#[derive(FromPyObject)]
struct Override {
    variable: String,
    reason: String,
    factor: Option<f64>,
    absolute: Option<f64>,
    relative: Option<f64>,
    backends: Vec<String>,
}

impl Override {
    fn wider(self) -> probe::Override {
        let mut wider = probe::Override::new(&self.variable, &self.reason);
        wider = self.factor.into_iter().fold(wider, probe::Override::factor);
        wider = self.absolute.into_iter().fold(wider, probe::Override::absolute);
        wider = self.relative.into_iter().fold(wider, probe::Override::relative);
        self.backends.iter().fold(wider, |wider, name| wider.build(name))
    }
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Allowed {
    factor: Option<f64>,
    waive: BTreeMap<String, String>,
    overrides: Vec<Override>,
    single_precision: Vec<String>,
    is_single: bool,
}

impl Allowed {
    pub fn acceptance(self) -> probe::Acceptance {
        let mut all = probe::Acceptance::default();
        all = self.factor.into_iter().fold(all, probe::Acceptance::factor);
        all = self.waive.iter().fold(all, |all, (pattern, reason)| all.waive(pattern, reason));
        all = self.overrides.into_iter().map(Override::wider).fold(all, probe::Acceptance::loosen);
        all =
            self.single_precision.iter().fold(all, |all, own| all.single_precision_variables(own));
        if self.is_single { all.single_precision_build() } else { all }
    }
}
