//! A variable's values, from the records that the library reads.

use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use hdf5_sys::h5d::{H5Dget_space, H5Dget_type, H5Dopen2, H5Dread};
use hdf5_sys::h5f::{H5F_ACC_RDONLY, H5Fopen};
use hdf5_sys::h5p::{H5P_CLS_DATASET_ACCESS, H5P_DEFAULT, H5Pcreate, H5Pset_efile_prefix};
use hdf5_sys::h5t::{H5T_DIR_ASCEND, H5Tget_native_type, H5Tget_size};

use super::digest::{self, Targets, variable_text};
use super::handle::{Id, ask, call, prepare};
use super::leaves::{Leaf, Value};
use super::types::Type;
use super::walk::DatasetHeader;
use super::{Contents, ValueSource};
use crate::formats::watch::{Watch, work_of};
use crate::formats::{Region, Variable};

/// How many bytes of records are held at a time, unless one chunk has more.
const SLAB: usize = 1 << 21;
/// The work that a virtual dataset may need to open its other files.
const VIRTUAL_WORK: u64 = 1 << 28;
const CHANGED: &str = "the file changed while it was read";

/// An open file.
pub struct OpenFile {
    pub(super) id: Id,
    path: PathBuf,
    len: u64,
}

/// Records in memory, with whatever the library has allocated for them.
pub(super) struct RecordBuffer {
    pub bytes: Vec<u8>,
    pub type_id: Id,
    with_pointers: usize,
}

impl RecordBuffer {
    pub fn zeroed(type_id: Id, datatype: &Type, count: usize) -> Self {
        let with_pointers = if datatype.has_pointers() { count } else { 0 };
        Self { bytes: vec![0; count * datatype.size], type_id, with_pointers }
    }

    /// After a failed read the bytes may be anything, so no pointer in them may be freed.
    pub fn abandon(&mut self) {
        self.with_pointers = 0;
    }
}

impl Drop for RecordBuffer {
    // Its successor needs version 1.12 of the library.
    #[allow(deprecated)]
    fn drop(&mut self) {
        use hdf5_sys::h5d::H5Dvlen_reclaim;
        if self.with_pointers > 0
            && let Ok(space) = Id::space(&[self.with_pointers])
        {
            let records = self.bytes.as_mut_ptr().cast();
            // SAFETY: that many records are zeros, or as the library wrote them.
            let _ =
                unsafe { call!(H5Dvlen_reclaim(self.type_id.0, space.0, H5P_DEFAULT, records)) };
        }
    }
}

impl OpenFile {
    pub fn open(path: &Path) -> Result<Self> {
        Self::with_access(path, H5F_ACC_RDONLY)
    }

    pub(super) fn with_access(path: &Path, access: u32) -> Result<Self> {
        let name = CString::new(path.as_os_str().as_bytes())?;
        let len = path.metadata()?.len();
        let (_lock, _watch) = (prepare(), Watch::start(path, 0));
        // SAFETY: the name is a C string.
        let id = Id(unsafe { call!(H5Fopen(name.as_ptr(), access, H5P_DEFAULT))? });
        Ok(Self { id, path: path.to_owned(), len })
    }

    /// The work that a call may need for what lies in the file's heaps: names and values of
    /// variable length. Those are copied, which is far faster than decoding.
    pub(super) fn heap_work(&self) -> u64 {
        (self.len / 16).min(32 << 20)
    }

    /// Leaves the cells that were never written as they are in `bytes`.
    pub fn read(
        &self,
        (contents, position): (&Contents, usize),
        variable: &Variable,
        region: &Region,
        bytes: &mut [u8],
    ) -> Result<()> {
        let (stored, leaf) = match &contents.places[position] {
            ValueSource::Dataset { stored, leaf } => (stored, leaf),
            ValueSource::Bytes(all) => {
                let whole = Region::whole(&variable.shape());
                region.copy(variable.scalar.size(), (&whole, all), (region, bytes));
                return Ok(());
            }
        };
        let (rank, shape, size) = (stored.shape.len(), variable.shape(), variable.scalar.size());
        let written = region.leading(rank).intersection(&Region::whole(&stored.shape));
        if written.cells() == 0 || region.cells() == 0 {
            return Ok(());
        }
        if stored.is_plain() {
            return self.read_plain(stored, &written, region, bytes);
        }
        let offsets = leaf.offsets();
        let per_record = shape[rank..].iter().product::<usize>() * size;
        let mut values = Vec::new();
        self.each_slab(stored, &written, per_record, |dataset, watch, slab, records| {
            let targets = Targets { dataset, watch, paths: &contents.paths };
            values.clear();
            values.resize(slab.cells() * per_record, 0);
            let cells = values.chunks_exact_mut(per_record / offsets.len());
            for (value, cell) in leaf.values(records, stored.datatype.size, &offsets).zip(cells) {
                // SAFETY: the library has just read these records, and frees them after this.
                unsafe { convert(&leaf.value, value, &targets, cell)? };
            }
            let mut held = Region::whole(&shape);
            held.start[..rank].copy_from_slice(&slab.start);
            held.count[..rank].copy_from_slice(&slab.count);
            held.intersection(region).copy(size, (&held, &values), (region, bytes));
            Ok(())
        })
    }

    pub(super) fn longest_text(&self, stored: &DatasetHeader, leaf: &Leaf) -> Result<usize> {
        let whole = Region::whole(&stored.shape);
        let offsets = leaf.offsets();
        // Each string that was written has a place of 16 bytes, which deflate can shrink 1032 times.
        ensure!(
            whole.cells().saturating_mul(offsets.len()) as u64 <= (self.len * 64).max(1 << 20),
            "it has the shape {:?}, far more than the file can hold; it is corrupt or was never filled",
            stored.shape
        );
        let mut longest = 0;
        self.each_slab(stored, &whole, 0, |_, _, _, records| {
            // SAFETY: the library has just read these records, and frees them after this.
            let len = |value| unsafe { variable_text(value) }.len();
            longest = leaf
                .values(records, stored.datatype.size, &offsets)
                .map(len)
                .fold(longest, usize::max);
            Ok(())
        })?;
        Ok(longest)
    }

    pub(super) fn watch(&self, stored: &DatasetHeader, region: &Region) -> Watch<'_> {
        let work = work_of(region, stored.chunk.as_deref(), stored.datatype.size);
        let extra = if stored.is_virtual { VIRTUAL_WORK } else { self.heap_work() };
        Watch::start(&self.path, work.saturating_add(extra))
    }

    pub(super) fn dataset(&self, stored: &DatasetHeader) -> Result<Id> {
        let access = Id(ask!(H5Pcreate(*H5P_CLS_DATASET_ACCESS))?);
        // SAFETY: both names are C strings.
        unsafe {
            // Values in external files would be looked for in probe's own working folder.
            call!(H5Pset_efile_prefix(access.0, c"${ORIGIN}".as_ptr()))?;
            call!(H5Dopen2(self.id.0, stored.path.as_ptr(), access.0)).map(Id)
        }
    }

    fn read_plain(
        &self,
        stored: &DatasetHeader,
        part: &Region,
        region: &Region,
        bytes: &mut [u8],
    ) -> Result<()> {
        let (_lock, _watch) = (prepare(), self.watch(stored, part));
        let dataset = self.dataset(stored)?;
        let stored_type = Id(ask!(H5Dget_type(dataset.0))?);
        let native = Id(ask!(H5Tget_native_type(stored_type.0, H5T_DIR_ASCEND))?);
        ensure!(ask!(H5Tget_size(native.0))? * region.cells() == bytes.len(), CHANGED);
        let from = Id(ask!(H5Dget_space(dataset.0))?).select(&part.start, &part.count)?;
        // What was written starts where the region does.
        let to = Id::space(&region.count)?.select(&vec![0; part.start.len()], &part.count)?;
        let into = bytes.as_mut_ptr().cast();
        // SAFETY: `bytes` has the size of the space `to` in that type.
        unsafe { call!(H5Dread(dataset.0, native.0, to.0, from.0, H5P_DEFAULT, into)).map(drop) }
    }

    pub(super) fn records(
        dataset: &Id,
        stored: &DatasetHeader,
        slab: &Region,
    ) -> Result<RecordBuffer> {
        let type_id = Id(ask!(H5Dget_type(dataset.0))?);
        ensure!(ask!(H5Tget_size(type_id.0))? == stored.datatype.size, CHANGED);
        let mut records = RecordBuffer::zeroed(type_id, &stored.datatype, slab.cells());
        let from = Id(ask!(H5Dget_space(dataset.0))?).select(&slab.start, &slab.count)?;
        let (to, into) = (Id::space(&slab.count)?, records.bytes.as_mut_ptr().cast());
        // SAFETY: the records have the size of the space `to` in that type.
        unsafe { call!(H5Dread(dataset.0, records.type_id.0, to.0, from.0, H5P_DEFAULT, into)) }
            .inspect_err(|_| records.abandon())?;
        Ok(records)
    }

    /// Calls `take(dataset, watch, slab, records)` for slabs that cover `region`. `take` needs `needed`
    /// bytes for each record.
    fn each_slab(
        &self,
        stored: &DatasetHeader,
        region: &Region,
        needed: usize,
        mut take: impl FnMut(&Id, &Watch, &Region, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let size = stored.datatype.size;
        let unit = stored.chunk.as_deref().filter(|_| stored.is_filtered);
        for slab in region.slabs(unit, SLAB / size.max(needed)) {
            let (lock, watch) = (prepare(), self.watch(stored, &slab));
            let dataset = self.dataset(stored)?;
            let records = Self::records(&dataset, stored, &slab)?;
            drop(lock);
            take(&dataset, &watch, &slab, &records.bytes)?;
        }
        Ok(())
    }
}

impl Contents {
    /// As [`crate::formats::Reader::unit`].
    pub fn unit(&self, position: usize, variable: &Variable) -> Option<Vec<usize>> {
        let ValueSource::Dataset { stored, .. } = &self.places[position] else { return None };
        let rank = stored.shape.len();
        let within = variable.dimensions[rank..].iter().map(|dimension| dimension.len);
        let records = match stored.chunk.as_ref().filter(|_| stored.is_filtered) {
            Some(chunk) => chunk.clone(),
            None if within.len() > 0 => vec![1; rank],
            None => return None,
        };
        Some(records.into_iter().chain(within).collect())
    }
}

/// Puts one stored value into `cell`, which holds zeros.
///
/// # Safety
///
/// The library read `value` as that kind, and has not yet freed what it points to.
unsafe fn convert(kind: &Value, value: &[u8], targets: &Targets, cell: &mut [u8]) -> Result<()> {
    let mut put = |bytes: &[u8]| {
        cell.get_mut(..bytes.len()).map(|cell| cell.copy_from_slice(bytes)).context(CHANGED)
    };
    match kind {
        Value::Integer(_) | Value::Real(_) | Value::Remainder(_) => {
            kind.decode(value, cell);
            Ok(())
        }
        Value::Text { padding } => put(padding.strip(value)),
        // SAFETY: the caller's promise.
        Value::VariableText => put(unsafe { variable_text(value) }),
        Value::Digest(datatype) => {
            // SAFETY: the caller's promise.
            let checksum: [u8; digest::SIZE] = unsafe { targets.digest(datatype, value)? };
            put(&checksum)
        }
    }
}
