//! A checksum of a value that has no numbers for probe. It covers what the value means, and not
//! the addresses and padding, which differ between two files that hold the same.

use std::collections::HashMap;
use std::ffi::{CStr, c_char};

use anyhow::{Result, bail};
use hdf5_sys::h5r::{H5R_type_t, H5Rdereference2, H5Rget_region};
use hdf5_sys::h5s::*;
use hdf5_sys::{h5p::H5P_DEFAULT, h5t::hvl_t};
use twox_hash::XxHash3_64;

use super::handle::{Id, ask, call};
use super::types::{Type, TypeClass};
use crate::formats::watch::Watch;

/// The bytes of a checksum.
pub const SIZE: usize = 8;
const OBJECT_REFERENCE: usize = 8;
const REGION_REFERENCE: usize = 12;

/// What is needed to follow a dataset's references.
pub(super) struct Targets<'a> {
    pub dataset: &'a Id,
    pub watch: &'a Watch<'a>,
    pub paths: &'a HashMap<u64, Vec<u8>>,
}

/// # Safety
///
/// The library read `value` as a variable-length string, and has not yet freed it.
pub(super) unsafe fn variable_text(value: &[u8]) -> &[u8] {
    let text = std::ptr::with_exposed_provenance::<c_char>(bytemuck::pod_read_unaligned(value));
    // SAFETY: by the caller's promise it is null or a C string.
    if text.is_null() { &[] } else { unsafe { CStr::from_ptr(text) }.to_bytes() }
}

impl Targets<'_> {
    /// # Safety
    ///
    /// The library read `value` as `datatype`, and has not yet freed what it points to.
    pub unsafe fn digest(&self, datatype: &Type, value: &[u8]) -> Result<[u8; SIZE]> {
        // One value may hold a great deal, or send the library through the file.
        self.watch.renew();
        let mut meaning = Vec::new();
        // SAFETY: the caller's promise.
        unsafe { self.append(datatype, value, &mut meaning)? };
        Ok(XxHash3_64::oneshot(&meaning).to_le_bytes())
    }

    /// # Safety
    ///
    /// As for [`Self::digest`].
    unsafe fn append(&self, datatype: &Type, value: &[u8], out: &mut Vec<u8>) -> Result<()> {
        let mut parts: Vec<(&Type, &[u8])> = Vec::new();
        match &datatype.kind {
            TypeClass::Integer(integer) => out.extend(integer.value(value).to_le_bytes()),
            TypeClass::Real(real) => out.extend(bytemuck::cast_slice::<_, u8>(&real.fields(value))),
            TypeClass::Text(padding) => counted(padding.strip(value), out),
            // SAFETY: the caller's promise.
            TypeClass::VariableText => counted(unsafe { variable_text(value) }, out),
            TypeClass::Opaque => out.extend(value),
            TypeClass::Reference => self.append_reference(value, out)?,
            TypeClass::Compound(members) => {
                parts.extend(members.iter().map(|member| {
                    (&member.datatype, &value[member.offset..][..member.datatype.size])
                }))
            }
            TypeClass::Array(_, base) => {
                parts.extend(value.chunks(base.size).map(|one| (&**base, one)))
            }
            TypeClass::Sequence(base) => {
                // SAFETY: by the caller's promise, this is an `hvl_t` that points to `len` values.
                let items = unsafe {
                    let hvl_t { len, p } = value.as_ptr().cast::<hvl_t>().read_unaligned();
                    if p.is_null() {
                        &[]
                    } else {
                        std::slice::from_raw_parts(p.cast(), len * base.size)
                    }
                };
                out.extend((items.len() / base.size).to_le_bytes());
                parts.extend(items.chunks(base.size).map(|one| (&**base, one)));
            }
        }
        // SAFETY: the promise for a value holds for its parts.
        parts
            .into_iter()
            .try_for_each(|(datatype, part)| unsafe { self.append(datatype, part, out) })
    }

    /// The path of the target, and then the cells that it selects, if any.
    fn append_reference(&self, value: &[u8], out: &mut Vec<u8>) -> Result<()> {
        let path = |address| self.paths.get(&address).map_or(&b"deleted"[..], Vec::as_slice);
        match value.len() {
            _ if value.iter().all(|&byte| byte == 0) => counted(&[], out),
            OBJECT_REFERENCE => counted(path(bytemuck::pod_read_unaligned(value)), out),
            REGION_REFERENCE => {
                let (dataset, value) = (self.dataset.0, value.as_ptr().cast());
                // SAFETY: 1 is the kind for regions, whose name differs between versions of the
                // library, and `value` has the size of such a reference.
                let (target, selection) = unsafe {
                    let kind = std::mem::transmute::<i32, H5R_type_t>(1);
                    let target = Id(call!(H5Rdereference2(dataset, H5P_DEFAULT, kind, value))?);
                    (target, Id(call!(H5Rget_region(dataset, kind, value))?))
                };
                counted(path(target.identity()?.address), out);
                out.push(ask!(H5Sget_select_type(selection.0))? as u8);
                counted(bytemuck::cast_slice(&corners(&selection)?), out);
            }
            _ => bail!(
                "it has references of the kind that HDF5 1.12 added, which probe cannot follow; \
                 leave the dataset out with --exclude"
            ),
        }
        Ok(())
    }
}

/// The selected points, or the corners of the selected blocks.
fn corners(selection: &Id) -> Result<Vec<u64>> {
    let (space, rank) = (selection.0, selection.extent()?.0.len());
    let mut indices = Vec::new();
    match ask!(H5Sget_select_type(space))? {
        H5S_SEL_POINTS => {
            let points = ask!(H5Sget_select_elem_npoints(space))? as u64;
            indices.resize((points as usize).saturating_mul(rank), 0);
            // SAFETY: there is room for each point's indices.
            unsafe { call!(H5Sget_select_elem_pointlist(space, 0, points, indices.as_mut_ptr()))? };
        }
        H5S_SEL_HYPERSLABS => {
            let blocks = ask!(H5Sget_select_hyper_nblocks(space))? as u64;
            indices.resize((blocks as usize).saturating_mul(2 * rank), 0);
            // SAFETY: there is room for two corners of each block.
            unsafe {
                call!(H5Sget_select_hyper_blocklist(space, 0, blocks, indices.as_mut_ptr()))?
            };
        }
        _ => {}
    }
    Ok(indices)
}

/// With its length first, so that "ab", "c" is not "a", "bc".
fn counted(bytes: &[u8], out: &mut Vec<u8>) {
    out.extend(bytes.len().to_le_bytes());
    out.extend(bytes);
}
