//! The attributes of a dataset or a group.

use std::ffi::{CStr, CString, c_char, c_void};

use anyhow::{Result, ensure};
use hdf5_sys::h5::{H5_INDEX_NAME, H5_ITER_NATIVE};
use hdf5_sys::h5a::*;
use hdf5_sys::h5i::hid_t;
use hdf5_sys::h5p::H5P_DEFAULT;
use hdf5_sys::h5s::H5Sget_simple_extent_npoints;
use hdf5_sys::h5t::{
    H5T_ENUM, H5T_REFERENCE, H5T_STRING, H5T_VLEN, H5Tdetect_class, H5Tget_class, hvl_t,
};

use super::digest::variable_text;
use super::handle::{Id, ask, call};
use super::leaves::{self, Value};
use super::read::RecordBuffer;
use super::types::{Type, TypeClass};
use crate::formats::{Attribute, Scalar};

const LARGEST: usize = 1 << 28;

pub(super) fn names(object: &Id) -> Result<Vec<CString>> {
    unsafe extern "C" fn note(
        _: hid_t,
        name: *const c_char,
        _: *const H5A_info_t,
        names: *mut c_void,
    ) -> i32 {
        // SAFETY: the library passes a C string, and `names` is the list below.
        unsafe { (*names.cast::<Vec<CString>>()).push(CStr::from_ptr(name).to_owned()) };
        0
    }
    let mut names: Vec<CString> = Vec::new();
    let list = (&raw mut names).cast();
    // SAFETY: `names` outlives the iteration.
    unsafe {
        call!(H5Aiterate2(object.0, H5_INDEX_NAME, H5_ITER_NATIVE, &mut 0, Some(note), list))?
    };
    Ok(names)
}

fn records(object: &Id, name: &CStr) -> Result<(Type, RecordBuffer)> {
    // SAFETY: the name is a C string.
    let attribute = Id(unsafe { call!(H5Aopen(object.0, name.as_ptr(), H5P_DEFAULT))? });
    let type_id = Id(ask!(H5Aget_type(attribute.0))?);
    let datatype = Type::of(&type_id)?;
    let space = Id(ask!(H5Aget_space(attribute.0))?);
    let count = ask!(H5Sget_simple_extent_npoints(space.0))? as usize;
    ensure!(
        count.saturating_mul(datatype.size) <= LARGEST,
        "the attribute {name:?} is larger than the limit of {} MB",
        LARGEST >> 20
    );
    let mut records = RecordBuffer::zeroed(type_id, &datatype, count);
    if count > 0 {
        let into = records.bytes.as_mut_ptr().cast();
        // SAFETY: there is room for all its values in that type.
        unsafe { call!(H5Aread(attribute.0, records.type_id.0, into)) }
            .inspect_err(|_| records.abandon())?;
    }
    Ok((datatype, records))
}

/// `None` for a type that CF gives no meaning.
pub(super) fn value(object: &Id, name: &CStr) -> Result<Option<Attribute>> {
    let (datatype, records) = records(object, name)?;
    let values = records.bytes.chunks(datatype.size);
    let joined = |texts: Vec<&[u8]>| String::from_utf8_lossy(&texts.join(&b' ')).into_owned();
    Ok(Some(match &datatype.kind {
        _ if ask!(H5Tget_class(records.type_id.0))? == H5T_ENUM => return Ok(None),
        TypeClass::Integer(integer) => {
            Attribute::Integers(values.map(|v| integer.value(v)).collect())
        }
        TypeClass::Real(real) => Attribute::Floats(values.map(|v| real.value(v)).collect()),
        TypeClass::Text(_) if datatype.size == 1 => Attribute::Text(joined(vec![&records.bytes])),
        TypeClass::Text(padding) => {
            Attribute::Text(joined(values.map(|v| padding.strip(v)).collect()))
        }
        TypeClass::VariableText => {
            // SAFETY: the library has just read these, and `records` frees them later.
            Attribute::Text(joined(values.map(|v| unsafe { variable_text(v) }).collect()))
        }
        _ => return Ok(None),
    }))
}

/// The values of a numeric attribute, or of one member of it.
pub(super) struct Numbers {
    pub name: String,
    pub scalar: Scalar,
    /// In the host's byte order.
    pub bytes: Vec<u8>,
}

/// Nothing for text, or for links to other objects.
pub(super) fn numbers(object: &Id, name: &CStr, shown: &str) -> Result<Vec<Numbers>> {
    // SAFETY: the name is a C string.
    let attribute = Id(unsafe { call!(H5Aopen(object.0, name.as_ptr(), H5P_DEFAULT))? });
    let type_id = Id(ask!(H5Aget_type(attribute.0))?);
    if [H5T_STRING, H5T_VLEN].contains(&ask!(H5Tget_class(type_id.0))?)
        || ask!(H5Tdetect_class(type_id.0, H5T_REFERENCE))? > 0
    {
        return Ok(Vec::new());
    }
    let (datatype, records) = records(object, name)?;
    let numbers = |leaf: leaves::Leaf| {
        let (scalar, offsets) = (leaf.value.scalar()?, leaf.offsets());
        let mut bytes =
            vec![0; records.bytes.len() / datatype.size * offsets.len() * scalar.size()];
        let values = leaf.values(&records.bytes, datatype.size, &offsets);
        for (value, cell) in values.zip(bytes.chunks_exact_mut(scalar.size())) {
            leaf.value.decode(value, cell);
        }
        let is_kept = !bytes.is_empty() && !matches!(leaf.value, Value::Remainder(_));
        is_kept.then(|| Numbers { name: format!("{shown}{}", leaf.suffix), scalar, bytes })
    };
    Ok(leaves::of(&datatype).into_iter().filter_map(numbers).collect())
}

/// From a `DIMENSION_LIST`: for each dimension, the address of its last scale.
pub(super) fn scales(object: &Id, name: &CStr) -> Result<Vec<Option<u64>>> {
    let (datatype, records) = records(object, name)?;
    let TypeClass::Sequence(base) = &datatype.kind else { return Ok(Vec::new()) };
    if !matches!(**base, Type { kind: TypeClass::Reference, size: 8 }) {
        return Ok(Vec::new());
    }
    // SAFETY: the library has just read each as an `hvl_t` that points to `len` addresses.
    let last = |list: &[u8]| unsafe {
        let hvl_t { len, p } = list.as_ptr().cast::<hvl_t>().read_unaligned();
        (len > 0 && !p.is_null()).then(|| p.cast::<u64>().add(len - 1).read_unaligned())
    };
    Ok(records.bytes.chunks(datatype.size).map(last).collect())
}
