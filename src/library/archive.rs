//! The savepoints of a Serialbox archive, as inputs for a port.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use ndarray::ArrayD;
use serde::Serialize;

use super::error::OrKind;
use super::{Element, Error, ErrorKind};
use crate::formats::arrays::serialbox::{self, SavedField, SavepointContents};
use crate::formats::{Dataset, Region};

/// The binary Serialbox archives of a folder, or one of them. Opening reads no values.
pub struct Archive {
    dataset: Dataset,
    savepoints: Vec<Savepoint>,
}

/// A place in a model at which it wrote some fields.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Savepoint {
    /// As the model calls it. Several savepoints may have the same name.
    pub name: String,
    /// As reports call it, such as `flux@step=2`. No other savepoint has the same label.
    pub label: String,
    /// What the model says of it, such as the step.
    pub meta_info: BTreeMap<String, serde_json::Value>,
    /// In the order of their names.
    pub fields: Vec<Field>,
}

/// One field at one [`Savepoint`].
#[derive(Clone, Debug, Serialize)]
pub struct Field {
    /// As the model calls it.
    pub name: String,
    /// `bool`, `int32`, `int64`, `float32` or `float64`. A `bool` is read as `u8`.
    pub element: String,
    /// In Serialbox's order, which is Fortran's, and with the halo.
    pub shape: Vec<usize>,
    #[serde(skip)]
    variable: usize,
}

impl Archive {
    /// Opens a folder, or the `MetaData` file of one archive.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let unreadable = || format!("cannot read {}", path.display());
        Self::describe(path).with_context(unreadable).or_kind(ErrorKind::Read)
    }

    fn describe(path: &Path) -> Result<Self> {
        // Fields are read later, perhaps from another working directory.
        let (dataset, contents) = serialbox::open_with_savepoints(&std::path::absolute(path)?)?;
        ensure!(
            !contents.is_empty(),
            "it holds no savepoint of a binary Serialbox archive; name the folder that has the MetaData file"
        );
        let savepoints = Vec::from_iter(contents.into_iter().map(
            |SavepointContents { name, label, meta_info, fields }| {
                let fields = fields.into_iter().map(|place| Field::at(place, &dataset)).collect();
                Savepoint { name, label, meta_info, fields }
            },
        ));
        Ok(Self { dataset, savepoints })
    }

    /// In the order of execution, archive by archive.
    pub fn savepoints(&self) -> &[Savepoint] {
        &self.savepoints
    }

    /// The values of one of this archive's fields. `T` has to be the type that it is stored in.
    pub fn read<T: Element>(&self, field: &Field) -> Result<ArrayD<T>, Error> {
        self.values(field).or_kind(ErrorKind::Read)
    }

    fn values<T: Element>(&self, field: &Field) -> Result<ArrayD<T>> {
        let variable = self.dataset.variables.get(field.variable);
        let variable = variable
            .filter(|own| own.short_name() == field.name && own.scalar == T::SCALAR)
            .with_context(|| format!("the archive has no {} field {}", T::SCALAR, field.name))?;
        let whole = Region::whole(&variable.shape());
        let mut values = vec![T::zeroed(); whole.cells()];
        self.dataset.open()?.read(field.variable, &whole, bytemuck::cast_slice_mut(&mut values))?;
        Ok(ArrayD::from_shape_vec(whole.count, values)?.reversed_axes())
    }
}

impl fmt::Debug for Archive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Archive").field(&self.dataset.path).finish()
    }
}

impl Field {
    fn at(SavedField { name, variable, is_boolean }: SavedField, dataset: &Dataset) -> Self {
        let own = &dataset.variables[variable];
        let element = if is_boolean { "bool".into() } else { own.scalar.to_string() };
        Self { name, element, shape: own.shape().into_iter().rev().collect(), variable }
    }
}
