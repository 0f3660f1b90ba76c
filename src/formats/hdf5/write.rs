//! New values for the datasets of a copy.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use hdf5_sys::h5d::{H5Dget_create_plist, H5Dget_space, H5Dwrite};
use hdf5_sys::h5f::{H5F_ACC_RDWR, H5F_SCOPE_LOCAL, H5Fflush};
use hdf5_sys::h5p::{H5P_DEFAULT, H5Pget_external_count};

use super::handle::{Id, ask, call, prepare};
use super::leaves::{Leaf, Value};
use super::walk::DatasetHeader;
use super::{Contents, OpenFile, ValueSource};
use crate::formats::{Region, Variable};

/// A copy that is open for writing.
pub struct Editor {
    file: OpenFile,
    variables: Vec<Variable>,
    contents: Contents,
}

/// One variable of the copy.
pub struct Target<'a> {
    editor: &'a Editor,
    position: usize,
    stored: &'a DatasetHeader,
    leaf: &'a Leaf,
    big_endian: bool,
}

impl Editor {
    /// It lists the `original`, since the library would open the files behind the copy's links
    /// for writing too.
    pub fn open(original: &Path, copy: &Path) -> Result<Self> {
        let (variables, contents, _) = super::list(original, |_| false)?;
        Ok(Self { file: OpenFile::with_access(copy, H5F_ACC_RDWR)?, variables, contents })
    }

    pub fn target(&self, name: &str) -> Result<Target<'_>> {
        const ELSEWHERE: &str = "its values lie in another file; perturb that file instead";
        let position = self.variables.iter().position(|variable| variable.name == name);
        let position = position.context("the HDF5 library does not find it")?;
        let ValueSource::Dataset { stored, leaf } = &self.contents.places[position] else {
            bail!("it is an attribute, and probe writes only datasets")
        };
        ensure!(!stored.is_external && !stored.is_virtual, ELSEWHERE);
        let _lock = prepare();
        let dataset = self.file.dataset(stored)?;
        let properties = Id(ask!(H5Dget_create_plist(dataset.0))?);
        ensure!(ask!(H5Pget_external_count(properties.0))? == 0, ELSEWHERE);
        let big_endian = match &leaf.value {
            Value::Real(real) if real.is_standard(leaf.size) => real.big_endian,
            Value::Integer(integer) if integer.is_standard(leaf.size) => integer.big_endian,
            _ => bail!("probe writes only float32, float64 and packed integers; store it as one"),
        };
        Ok(Target { editor: self, position, stored, leaf, big_endian })
    }

    /// Unlike dropping it, this reports a full disk.
    pub fn close(self) -> Result<()> {
        let _lock = prepare();
        ask!(H5Fflush(self.file.id.0, H5F_SCOPE_LOCAL)).map(drop)
    }
}

impl Target<'_> {
    fn variable(&self) -> &Variable {
        &self.editor.variables[self.position]
    }

    /// What [`Self::put`] has to get whole.
    pub fn unit(&self) -> Option<Vec<usize>> {
        self.editor.contents.unit(self.position, self.variable())
    }

    /// Stores the region's values, which are in the host's byte order. It reads the records and
    /// writes them back, so the other members of a compound stay.
    pub fn put(&self, region: &Region, bytes: &[u8]) -> Result<()> {
        let Self { editor: Editor { file, contents, .. }, stored, leaf, .. } = self;
        let rank = stored.shape.len();
        let written = region.leading(rank).intersection(&Region::whole(&stored.shape));
        if written.cells() == 0 || region.cells() == 0 {
            return Ok(());
        }
        let (lock, watch) = (prepare(), file.watch(stored, &written));
        let dataset = file.dataset(stored)?;
        let mut records = OpenFile::records(&dataset, stored, &written)?;
        let (offsets, outer) = (leaf.offsets(), region.leading(rank));
        written.runs(&outer, &written, |from, to, len| {
            let mut values = bytes[from * offsets.len() * leaf.size..].chunks_exact(leaf.size);
            for record in records.bytes.chunks_exact_mut(stored.datatype.size).skip(to).take(len) {
                for (&at, value) in offsets.iter().zip(&mut values) {
                    record[at..][..leaf.size].copy_from_slice(value);
                    if self.big_endian {
                        record[at..][..leaf.size].reverse();
                    }
                }
            }
        });
        let to = Id(ask!(H5Dget_space(dataset.0))?).select(&written.start, &written.count)?;
        let (from, source) = (Id::space(&written.count)?, records.bytes.as_ptr().cast());
        // Compressing can be far slower than the decoding that a watch allows for.
        drop(watch);
        // SAFETY: the records have the size of the space `from` in that type, and their pointers
        // are as the library wrote them.
        unsafe {
            call!(H5Dwrite(dataset.0, records.type_id.0, from.0, to.0, H5P_DEFAULT, source))?
        };
        // Closing the dataset sends its chunks through their filters.
        drop((dataset, lock));
        let mut kept = bytes.to_vec();
        file.read((contents, self.position), self.variable(), region, &mut kept)?;
        ensure!(kept == bytes, "its compression loses digits; store it without that filter");
        Ok(())
    }
}
