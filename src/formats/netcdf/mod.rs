//! NetCDF, read two ways that give the same values.
//!
//! The fast path parses the header (`classic`, `netcdf4`) into a `Layout` per variable, and then
//! any number of threads read and inflate by themselves (`direct`). A variable whose layout it does
//! not know goes through libnetcdf (`library`), which has one lock for the whole process.
//!
//! Plain HDF5, and a file that has anything but NetCDF's own numbers and characters, is listed by
//! [`hdf5`] instead, which then also stands in for libnetcdf.

mod attributes;
mod btree;
mod classic;
mod direct;
mod filters;
mod input;
mod library;
mod netcdf4;

use std::path::Path;

use anyhow::Result;

use super::statements::Statements;
use super::{Dataset, Scalar, Variable, catch_library_panic, hdf5};
pub(super) use attributes::{decode_attribute, matters};
use direct::Direct;
pub use filters::swap_bytes;

pub fn recognise(head: &[u8]) -> bool {
    is_classic(head) || netcdf4::recognise(head)
}

fn is_classic(head: &[u8]) -> bool {
    matches!(head, [b'C', b'D', b'F', 1 | 2 | 5, ..])
}

/// Reads the header of a file that starts with `head`.
pub(super) fn open(path: &Path, head: &[u8]) -> Result<Dataset> {
    // Parsed even when a library is to do the reading, since libnetcdf takes a cut file for zeros.
    let mut statements = Statements::default();
    let header = if is_classic(head) {
        Some((classic::header(path, &mut statements)?, hdf5::Groups::default()))
    } else {
        netcdf4::header(path, &mut statements)?
    };
    let is_slow = std::env::var_os("PROBE_READER").is_some_and(|reader| reader == "libnetcdf");
    let (mut variables, layouts, contents) = match header {
        Some((mut header, groups)) => {
            if is_slow {
                header = library::variables(path)?.into_iter().map(|found| (found, None)).collect();
            }
            groups.sort(&mut header);
            let (variables, layouts) = header.into_iter().unzip();
            (variables, layouts, None)
        }
        None => {
            let (variables, contents);
            (variables, contents, statements) = hdf5::list(path, matters)?;
            let fast = (!is_slow)
                .then(|| catch_library_panic(|| netcdf4::layouts(path, &variables, &contents)));
            let none = || variables.iter().map(|_| None).collect();
            let layouts = fast.and_then(Result::ok).unwrap_or_else(none);
            (variables, layouts, Some(contents))
        }
    };
    variables.iter_mut().for_each(honour_unsigned);
    let source = Box::new(Direct { layouts, contents, kept: Default::default() });
    Ok(Dataset { path: path.to_owned(), variables, statements, source })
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
