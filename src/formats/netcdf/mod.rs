//! NetCDF, read two ways that give the same values.
//!
//! The fast path parses the header (`classic`, `netcdf4`) into a [`Layout`] per variable, and then
//! any number of threads read and inflate by themselves (`direct`). A variable whose layout it does
//! not know goes through libnetcdf (`library`), which has one lock for the whole process.
//!
//! A file that has anything but NetCDF's own numbers and characters is listed by [`hdf5`] instead,
//! which then also stands in for libnetcdf.

mod ahead;
mod btree;
mod classic;
mod direct;
mod filters;
mod library;
mod netcdf4;

use std::path::Path;

use anyhow::Result;

use super::watch::Watch;
use super::{Dataset, Scalar, Variable, contained, hdf5};
use direct::{Direct, Layout};

/// Call this on a thread before libnetcdf, which turns HDF5's messages off only on the first.
pub fn quiet_hdf5() {
    drop(hdf5::prepare());
}

pub fn recognise(head: &[u8]) -> bool {
    is_classic(head) || netcdf4::recognise(head)
}

fn is_classic(head: &[u8]) -> bool {
    matches!(head, [b'C', b'D', b'F', 1 | 2 | 5, ..])
}

/// Reads the header of a file that starts with `head`.
pub(super) fn open(path: &Path, head: &[u8]) -> Result<Dataset> {
    // Parsed even when a library is to do the reading, since libnetcdf takes a cut file for zeros.
    let header =
        if is_classic(head) { Some(classic::header(path)?) } else { netcdf4::header(path)? };
    let is_slow = std::env::var_os("PROBE_READER").is_some_and(|reader| reader == "libnetcdf");
    let (mut variables, layouts, contents) = match header {
        Some(mut header) => {
            if is_slow {
                header = library::variables(path)?.into_iter().map(|found| (found, None)).collect();
            }
            header.sort_by(|a, b| a.0.name.cmp(&b.0.name));
            let (variables, layouts) = header.into_iter().unzip();
            (variables, layouts, None)
        }
        None => {
            let (variables, contents) = hdf5::list(path, matters)?;
            let _watch = Watch::header(path);
            let fast =
                (!is_slow).then(|| contained(|| netcdf4::layouts(path, &variables, &contents)));
            let none = || variables.iter().map(|_| None).collect();
            let layouts = fast.and_then(Result::ok).unwrap_or_else(none);
            (variables, layouts, Some(contents))
        }
    };
    variables.iter_mut().for_each(honour_unsigned);
    Ok(Dataset { path: path.to_owned(), variables, source: Box::new(Direct { layouts, contents }) })
}

/// A variable without a layout is read by a library.
type Header = Vec<(Variable, Option<Layout>)>;

/// Whether an attribute bears on the values or their axes. The rest would only cost memory.
fn matters(attribute: &str) -> bool {
    const NAMES: [&str; 14] = [
        "units",
        "_FillValue",
        "missing_value",
        "scale_factor",
        "add_offset",
        "_Unsigned",
        "axis",
        "standard_name",
        "positive",
        "calendar",
        "coordinates",
        "bounds",
        "climatology",
        "cf_role",
    ];
    NAMES.contains(&attribute)
        || attribute == "least_significant_digit"
        || attribute.starts_with("_Quantize")
        || attribute.starts_with("quantization_")
        || attribute.ends_with("_dimension")
        || attribute.ends_with("_coordinates")
}

/// Classic files have no unsigned types, and say so in an attribute instead.
fn honour_unsigned(variable: &mut Variable) {
    if variable.text("_Unsigned").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
        variable.scalar = match variable.scalar {
            Scalar::I8 => Scalar::U8,
            Scalar::I16 => Scalar::U16,
            Scalar::I32 => Scalar::U32,
            other => other,
        };
    }
}

/// An attribute from its stored bytes.
fn decode_attribute(scalar: Scalar, mut bytes: Vec<u8>, big_endian: bool) -> super::Attribute {
    use super::{Attribute, Number};
    if scalar == Scalar::Char {
        return Attribute::Text(String::from_utf8_lossy(&bytes).trim_end_matches('\0').to_owned());
    }
    if big_endian {
        filters::swap_bytes(&mut bytes, scalar.size());
    }
    let items = bytes.chunks_exact(scalar.size());
    crate::with_scalar!(scalar, T => {
        let values = items.map(bytemuck::pod_read_unaligned::<T>);
        #[allow(clippy::unnecessary_cast)]
        if T::FLOAT {
            Attribute::Floats(values.map(T::widen).collect())
        } else {
            Attribute::Integers(values.map(|value| value as i128).collect())
        }
    })
}

/// What a cell that was never written reads as, in the host's byte order.
fn fill_bytes(variable: &Variable) -> Vec<u8> {
    use super::{Attribute, Number};
    if variable.scalar == Scalar::Char {
        return vec![0];
    }
    crate::with_scalar!(variable.scalar, T => match variable.attribute("_FillValue") {
        Some(Attribute::Floats(values)) if !values.is_empty() => T::narrow(values[0]),
        Some(Attribute::Integers(values)) if !values.is_empty() => T::wrap(values[0]),
        _ => T::DEFAULT_FILL,
    }
    .to_ne_bytes()
    .to_vec())
}

fn fill(bytes: &mut [u8], value: &[u8]) {
    bytes.chunks_exact_mut(value.len()).for_each(|cell| cell.copy_from_slice(value));
}

fn cut_short(actual: u64, promised: u64) -> anyhow::Error {
    anyhow::anyhow!(
        "it is cut short: {actual} bytes, where its header promises {promised}. \
         Wait for the run or the copy to finish, or write the file again"
    )
}
