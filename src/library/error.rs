//! The one error type of the library.

use std::fmt;

use crate::formats::run::NoOutput;
use crate::tolerance::ReferenceChanged;

/// Why probe could not do what was asked. Its text names the cause and the next step.
///
/// A candidate that differs is not an error. It gets a [`Verdict`](super::Verdict) that fails.
#[derive(thiserror::Error)]
#[error("{cause:#}")]
pub struct Error {
    kind: ErrorKind,
    cause: anyhow::Error,
}

/// What an [`Error`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The arrays do not fit their description. For example, two of them have the same name.
    InvalidArray,
    /// A run, a table or a baseline is missing or damaged, or cannot be read in the way asked for.
    Read,
    /// A run's folder holds no model output.
    NoOutput,
    /// The noise cannot be added. For example, the type of the values would round it away.
    Perturb,
    /// The twin has other variables, shapes or steps than the reference.
    ReferenceChanged,
    /// The ensemble cannot give a baseline that would catch a wrong build.
    Derive,
    /// A table or a baseline cannot be written.
    Write,
    /// The candidate cannot be judged. For example, every field is waived.
    Judge,
    /// Two runs cannot be compared. For example, a table is given a bound for its cells.
    Compare,
}

impl Error {
    /// What the error is about.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

/// Turns the errors of the layers below into the library's. A cause may have a kind of its own.
pub(super) trait OrKind<T> {
    fn or_kind(self, kind: ErrorKind) -> Result<T, Error>;
}

impl<T> OrKind<T> for anyhow::Result<T> {
    fn or_kind(self, kind: ErrorKind) -> Result<T, Error> {
        self.map_err(|cause| match () {
            () if cause.is::<NoOutput>() => Error { kind: ErrorKind::NoOutput, cause },
            () if cause.is::<ReferenceChanged>() => {
                Error { kind: ErrorKind::ReferenceChanged, cause }
            }
            () => Error { kind, cause },
        })
    }
}

// `unwrap` and `main` show this form, so it has the whole text too.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind)
    }
}
