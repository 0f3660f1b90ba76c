//! Serialbox archives.

use std::path::PathBuf;

use probe::{Element, Field};
use pyo3::exceptions::PyKeyError;
use pyo3::prelude::*;
use pyo3::types::PyByteArray;

use crate::raise;
use crate::threads::detached;

#[pyclass(module = "probe._native", frozen)]
pub struct Archive(probe::Archive);

#[pymethods]
impl Archive {
    #[new]
    fn open(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        detached(py, || probe::Archive::open(path)).map(Self)
    }

    /// As JSON.
    fn savepoints(&self) -> PyResult<String> {
        serde_json::to_string(self.0.savepoints()).map_err(raise)
    }

    /// The bytes of a field in Fortran's order.
    fn read<'py>(
        &self,
        py: Python<'py>,
        savepoint: usize,
        field: &str,
    ) -> PyResult<Bound<'py, PyByteArray>> {
        let mut fields = self.0.savepoints().get(savepoint).into_iter().flat_map(|own| &own.fields);
        let found = fields.find(|own| own.name == field);
        let field = found.ok_or_else(|| PyKeyError::new_err(field.to_owned()))?;
        match field.element.as_str() {
            "float64" => self.bytes::<f64>(py, field),
            "float32" => self.bytes::<f32>(py, field),
            "int64" => self.bytes::<i64>(py, field),
            "int32" => self.bytes::<i32>(py, field),
            _ => self.bytes::<u8>(py, field),
        }
    }
}

impl Archive {
    fn bytes<'py, T: Element>(
        &self,
        py: Python<'py>,
        field: &Field,
    ) -> PyResult<Bound<'py, PyByteArray>> {
        let (values, _) = detached(py, || self.0.read::<T>(field))?.into_raw_vec_and_offset();
        Ok(PyByteArray::new(py, bytemuck::cast_slice(&values)))
    }
}
