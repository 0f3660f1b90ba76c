//! `probe._native`: the library's calls, for the Python package beside it.
//!
//! The package turns a user's objects into flat lists of buffers, and results into its own types.
//! `probe/_native.pyi` describes this module to it.

#![deny(clippy::undocumented_unsafe_blocks)]

mod archive;
mod baseline;
mod buffer;
mod settings;
mod table;
mod threads;

pyo3::create_exception!(
    probe,
    Error,
    pyo3::exceptions::PyException,
    "probe could not do what was asked. A result that differs is not an error."
);

fn raise(error: impl std::fmt::Display) -> pyo3::PyErr {
    Error::new_err(error.to_string())
}

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use super::Error;
    #[pymodule_export]
    use super::archive::Archive;
    #[pymodule_export]
    use super::baseline::{Baseline, Verdict};
    #[pymodule_export]
    use super::buffer::perturb;
    #[pymodule_export]
    use super::settings::Reading;
    #[pymodule_export]
    use super::table::{Table, diff};
    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
