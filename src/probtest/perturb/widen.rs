//! A copy of a NetCDF file in which some float32 variables are float64, and all else is the same.
//!
//! The `netcdf` crate cannot ask for a file's format or a variable's compression, changes text
//! attributes that are not UTF-8, and hides the ids that would let it be mixed with raw calls. So
//! this speaks to libnetcdf itself.

use std::collections::HashMap;
use std::ffi::{CStr, CString, c_char, c_int};
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::ptr::null_mut;

use anyhow::{Result, ensure};
use netcdf_sys::*;

use crate::formats::{Buffer, Region};

const SLAB_CELLS: usize = 1 << 20;
type Name = [c_char; NC_MAX_NAME as usize + 1];
const NO_NAME: Name = [0; _];

/// Makes one call under libnetcdf's lock, and gives its status as a `Result`. The library checks
/// ids itself, so each call has only its pointers to answer for.
fn locked(call: impl FnOnce() -> c_int) -> Result<()> {
    let _lock = libnetcdf_lock.lock();
    let status = call();
    ensure!(status == NC_NOERR, netcdf::Error::from(status));
    Ok(())
}

struct OpenNetcdf(c_int);

impl Drop for OpenNetcdf {
    fn drop(&mut self) {
        // SAFETY: it takes no pointer, and no other value closes this id.
        let _ = locked(|| unsafe { nc_close(self.0) });
    }
}

/// A variable that is defined in the copy and waits for its values.
struct Pending {
    /// The ids of its group and of itself.
    from: (c_int, c_int),
    to: (c_int, c_int),
    kind: nc_type,
    shape: Vec<usize>,
    chunk: Option<Vec<usize>>,
    is_widened: bool,
}

struct Copy<'a> {
    widen: &'a [&'a str],
    is_hdf5: bool,
    /// The copy's id for each of the original's, and the length.
    dimensions: HashMap<c_int, (c_int, usize)>,
    pending: Vec<Pending>,
}

pub fn copy(input: &Path, output: &Path, widen: &[&str]) -> Result<()> {
    let full =
        |path: &Path| anyhow::Ok(CString::new(path.canonicalize()?.into_os_string().into_vec())?);
    let (input, output) = (full(input)?, full(output)?);
    let (mut id, mut format) = (0, 0);
    // SAFETY: the path is a C string.
    locked(|| unsafe { nc_open(input.as_ptr(), NC_NOWRITE, &mut id) })?;
    let from = OpenNetcdf(id);
    // SAFETY: it writes one integer.
    locked(|| unsafe { nc_inq_format(from.0, &mut format) })?;
    let mode = match format {
        NC_FORMAT_NETCDF4 => NC_NETCDF4,
        NC_FORMAT_NETCDF4_CLASSIC => NC_NETCDF4 | NC_CLASSIC_MODEL,
        NC_FORMAT_64BIT_DATA => NC_64BIT_DATA,
        NC_FORMAT_CLASSIC => 0,
        _ => NC_64BIT_OFFSET,
    };
    // SAFETY: the path is a C string.
    locked(|| unsafe { nc_create(output.as_ptr(), mode, &mut id) })?;
    let to = OpenNetcdf(id);
    let mut copy = Copy {
        widen,
        is_hdf5: mode & NC_NETCDF4 != 0,
        dimensions: HashMap::new(),
        pending: Vec::new(),
    };
    copy.define_group(from.0, to.0, "")?;
    // SAFETY: it takes no pointer.
    locked(|| unsafe { nc_enddef(to.0) })?;
    copy.pending.iter().try_for_each(Pending::fill)?;
    // SAFETY: it takes no pointer.
    locked(|| unsafe { nc_sync(to.0) })?;
    Ok(())
}

/// The ids that `ask` lists. It gets a place for their number, and a list: first null, then with
/// room for that number.
fn listed(ask: impl Fn(&mut c_int, *mut c_int) -> c_int) -> Result<Vec<c_int>> {
    let mut count = 0;
    locked(|| ask(&mut count, null_mut()))?;
    let mut ids = vec![0; count as usize];
    locked(|| ask(&mut count, ids.as_mut_ptr()))?;
    Ok(ids)
}

fn text(name: &Name) -> String {
    let bytes = CStr::from_bytes_until_nul(bytemuck::cast_slice(name)).unwrap_or_default();
    bytes.to_string_lossy().into_owned()
}

impl Copy<'_> {
    fn define_group(&mut self, from: c_int, to: c_int, prefix: &str) -> Result<()> {
        // SAFETY: `ids` is null or has room for the group's unlimited dimensions.
        let unlimited = listed(|count, ids| unsafe { nc_inq_unlimdims(from, count, ids) })?;
        let mut name = NO_NAME;
        // SAFETY: `ids` is null or has room for the group's own dimensions.
        for id in listed(|count, ids| unsafe { nc_inq_dimids(from, count, ids, 0) })? {
            let (mut len, mut new) = (0, 0);
            // SAFETY: `name` has room for the longest name.
            locked(|| unsafe { nc_inq_dim(from, id, name.as_mut_ptr(), &mut len) })?;
            // SAFETY: the library has ended `name` with a zero.
            locked(|| unsafe {
                nc_def_dim(
                    to,
                    name.as_ptr(),
                    if unlimited.contains(&id) { 0 } else { len },
                    &mut new,
                )
            })?;
            self.dimensions.insert(id, (new, len));
        }
        copy_attributes((from, NC_GLOBAL), (to, NC_GLOBAL), false)?;
        // SAFETY: `ids` is null or has room for the group's variables.
        for id in listed(|count, ids| unsafe { nc_inq_varids(from, count, ids) })? {
            self.define_variable((from, id), to, prefix)?;
        }
        // SAFETY: `ids` is null or has room for the group's children.
        for group in listed(|count, ids| unsafe { nc_inq_grps(from, count, ids) })? {
            let mut new = 0;
            // SAFETY: `name` has room for the longest name.
            locked(|| unsafe { nc_inq_grpname(group, name.as_mut_ptr()) })?;
            // SAFETY: the library has ended `name` with a zero.
            locked(|| unsafe { nc_def_grp(to, name.as_ptr(), &mut new) })?;
            self.define_group(group, new, &format!("{prefix}{}/", text(&name)))?;
        }
        Ok(())
    }

    fn define_variable(
        &mut self,
        (from, id): (c_int, c_int),
        to: c_int,
        prefix: &str,
    ) -> Result<()> {
        let (mut name, mut kind, mut new) = (NO_NAME, 0, 0);
        // SAFETY: `ids` is null or has room for the rank, and the other null outputs are skipped.
        let dimensions = listed(|rank, ids| unsafe {
            nc_inq_var(from, id, null_mut(), null_mut(), rank, ids, null_mut())
        })?;
        // SAFETY: `name` has room for the longest name, and null outputs are skipped.
        locked(|| unsafe {
            nc_inq_var(from, id, name.as_mut_ptr(), &mut kind, null_mut(), null_mut(), null_mut())
        })?;
        let path = format!("{prefix}{}", text(&name));
        ensure!(
            kind <= NC_STRING,
            "{path} has a type of the file's own; store the variables to perturb as float64"
        );
        let is_widened = self.widen.contains(&path.as_str());
        let kind = if is_widened { NC_DOUBLE } else { kind };
        let (ids, shape): (Vec<_>, Vec<_>) =
            dimensions.iter().filter_map(|id| self.dimensions.get(id).copied()).unzip();
        ensure!(ids.len() == dimensions.len(), "{path} has a dimension of another group");
        // SAFETY: `name` ends with a zero, and the rank given is the length of `ids`.
        locked(|| unsafe {
            nc_def_var(to, name.as_ptr(), kind, ids.len() as c_int, ids.as_ptr(), &mut new)
        })?;
        let (mut storage, mut chunk) = (NC_CONTIGUOUS, vec![0; ids.len()]);
        if self.is_hdf5 {
            // SAFETY: `chunk` has room for a size along each dimension.
            locked(|| unsafe { nc_inq_var_chunking(from, id, &mut storage, chunk.as_mut_ptr()) })?;
        }
        let chunk = (storage == NC_CHUNKED).then_some(chunk);
        if let Some(chunk) = &chunk {
            let (mut shuffle, mut deflate, mut level) = (0, 0, 0);
            // SAFETY: the new variable has the old one's rank, which is the length of `chunk`.
            locked(|| unsafe { nc_def_var_chunking(to, new, NC_CHUNKED, chunk.as_ptr()) })?;
            // SAFETY: it writes three integers.
            locked(|| unsafe {
                nc_inq_var_deflate(from, id, &mut shuffle, &mut deflate, &mut level)
            })?;
            if shuffle + deflate > 0 {
                // SAFETY: it takes no pointer.
                locked(|| unsafe { nc_def_var_deflate(to, new, shuffle, deflate, level) })?;
            }
        }
        copy_attributes((from, id), (to, new), is_widened)?;
        self.pending.push(Pending {
            from: (from, id),
            to: (to, new),
            kind,
            shape,
            chunk,
            is_widened,
        });
        Ok(())
    }
}

/// A fill value has to have its variable's type, so a widened one's float32 attributes follow it.
fn copy_attributes(from: (c_int, c_int), to: (c_int, c_int), is_widened: bool) -> Result<()> {
    let mut count = 0;
    // SAFETY: it writes one integer.
    locked(|| unsafe { nc_inq_varnatts(from.0, from.1, &mut count) })?;
    for number in 0..count {
        let (mut name, mut kind, mut len) = (NO_NAME, 0, 0);
        // SAFETY: `name` has room for the longest name.
        locked(|| unsafe { nc_inq_attname(from.0, from.1, number, name.as_mut_ptr()) })?;
        // SAFETY: the library has ended `name` with a zero.
        locked(|| unsafe { nc_inq_att(from.0, from.1, name.as_ptr(), &mut kind, &mut len) })?;
        if is_widened && kind == NC_FLOAT {
            let mut values = vec![0f64; len];
            // SAFETY: `values` has room for the attribute's `len` numbers.
            locked(|| unsafe {
                nc_get_att_double(from.0, from.1, name.as_ptr(), values.as_mut_ptr())
            })?;
            // SAFETY: `values` holds `len` numbers.
            locked(|| unsafe {
                nc_put_att_double(to.0, to.1, name.as_ptr(), NC_DOUBLE, len, values.as_ptr())
            })?;
        } else {
            // SAFETY: its only pointer is `name`, which ends with a zero.
            locked(|| unsafe { nc_copy_att(from.0, from.1, name.as_ptr(), to.0, to.1) })?;
        }
    }
    Ok(())
}

impl Pending {
    fn fill(&self) -> Result<()> {
        let (Self { from, to, .. }, whole) = (self, Region::whole(&self.shape));
        let mut buffer = Buffer::default();
        for slab in whole
            .slabs(self.chunk.as_deref(), SLAB_CELLS)
            .into_iter()
            .filter(|slab| slab.cells() > 0)
        {
            // No value of these types, nor a string's pointer, is larger than 8 bytes.
            let values = buffer.bytes(8 * slab.cells()).as_mut_ptr();
            let (start, count) = (slab.start.as_ptr(), slab.count.as_ptr());
            if self.is_widened {
                // SAFETY: `start` and `count` have the variable's rank, and `values` 8 bytes a cell.
                locked(|| unsafe {
                    nc_get_vara_double(from.0, from.1, start, count, values.cast())
                })?;
            } else {
                // SAFETY: `start` and `count` have that rank, and no cell is larger than 8 bytes.
                locked(|| unsafe { nc_get_vara(from.0, from.1, start, count, values.cast()) })?;
            }
            // SAFETY: `values` now holds the slab, in the type of the copy's variable.
            locked(|| unsafe { nc_put_vara(to.0, to.1, start, count, values.cast()) })?;
            if self.kind == NC_STRING {
                // SAFETY: the library allocated a string for each cell, and they are not used again.
                locked(|| unsafe { nc_free_string(slab.cells(), values.cast()) })?;
            }
        }
        Ok(())
    }
}
