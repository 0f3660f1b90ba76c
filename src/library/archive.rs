//! The savepoints of a Serialbox archive, as inputs for a port.

use std::fmt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use ndarray::ArrayD;

use super::error::OrKind;
use super::{Element, Error, ErrorKind};
use crate::formats::arrays::serialbox;
pub use crate::formats::arrays::serialbox::{Field, Savepoint};
use crate::formats::{Dataset, Region};

/// The binary Serialbox archives of a folder, or one of them. Opening reads no values.
pub struct Archive {
    dataset: Dataset,
    savepoints: Vec<Savepoint>,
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
        let (dataset, savepoints) = serialbox::open_with_savepoints(&std::path::absolute(path)?)?;
        ensure!(
            !savepoints.is_empty(),
            "it holds no savepoint of a binary Serialbox archive; name the folder that has the MetaData file"
        );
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
