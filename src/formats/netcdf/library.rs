//! NetCDF through libnetcdf: slower, and able to read every layout, filter and type.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use netcdf::AttributeValue;
use netcdf::types::{EnumTypeValues, FloatType, IntType, NcVariableType};

use super::hdf5::MAX_DEPTH;
use super::{fill, fill_bytes, matters};
use crate::formats::{
    Attribute, Buffer, Dimension, Encoding, Region, Scalar, Variable, contained, unravel,
};

/// Strings are shown as characters along one more dimension, of this name.
const STRING_LENGTH: &str = "string_length";
const MAX_STRINGS: usize = 1 << 20;

pub struct Library(netcdf::File);

pub fn variables(path: &Path) -> Result<Vec<Variable>> {
    let Library(file) = Library::open(path)?;
    let mut found = Vec::new();
    contained(|| match file.root() {
        Some(root) => collect(&root, "", 0, &mut found),
        None => file.variables().try_for_each(|variable| describe(&variable, "", &mut found)),
    })?;
    Ok(found)
}

fn collect(
    group: &netcdf::Group,
    prefix: &str,
    depth: usize,
    found: &mut Vec<Variable>,
) -> Result<()> {
    ensure!(depth <= MAX_DEPTH, "its groups nest deeper than the limit of {MAX_DEPTH}");
    group.variables().try_for_each(|variable| describe(&variable, prefix, found))?;
    group.groups().try_for_each(|child| {
        collect(&child, &format!("{prefix}{}/", child.name()), depth + 1, found)
    })
}

/// A compound becomes one variable for each member, named `variable.member`.
fn describe(stored: &netcdf::Variable, prefix: &str, found: &mut Vec<Variable>) -> Result<()> {
    let dimension = |d: &netcdf::Dimension| Dimension {
        name: d.name(),
        len: d.len(),
        unlimited: d.is_unlimited(),
        axis: None,
    };
    let attributes = stored.attributes().filter(|attribute| matters(attribute.name()));
    let mut variable = Variable {
        name: format!("{prefix}{}", stored.name()),
        scalar: Scalar::Char,
        dimensions: stored.dimensions().iter().map(dimension).collect(),
        attributes: attributes
            .filter_map(|a| Some((a.name().to_owned(), attribute(a.value().ok()?))))
            .collect(),
        encoding: Encoding::Binary,
    };
    let typed = |variable: Variable, scalar: Option<Scalar>| match scalar {
        Some(scalar) => Variable { scalar, ..variable },
        None => Variable { encoding: Encoding::Unsupported("a user-defined type"), ..variable },
    };
    match stored.vartype() {
        NcVariableType::Compound(compound) => found.extend(compound.fields.iter().map(|member| {
            let named =
                Variable { name: format!("{}.{}", variable.name, member.name), ..variable.clone() };
            typed(named, scalar(&member.basetype).filter(|_| member.arraydims.is_none()))
        })),
        NcVariableType::String if stored.len() <= MAX_STRINGS => {
            let len = strings(stored, &Region::whole(&variable.shape()))?
                .iter()
                .map(String::len)
                .max()
                .unwrap_or(0);
            variable.dimensions.push(Dimension {
                name: STRING_LENGTH.to_owned(),
                len,
                unlimited: false,
                axis: None,
            });
            found.push(variable);
        }
        other => found.push(typed(variable, scalar(&other))),
    }
    Ok(())
}

fn strings(stored: &netcdf::Variable, region: &Region) -> Result<Vec<String>> {
    let string = |position| {
        let index: Vec<_> = unravel(position, &region.count)
            .iter()
            .zip(&region.start)
            .map(|(i, start)| i + start)
            .collect();
        Ok(stored.get_string(index)?)
    };
    (0..region.cells()).map(string).collect()
}

fn scalar(stored: &NcVariableType) -> Option<Scalar> {
    macro_rules! integer {
        ($value:expr, $kind:ident $payload:tt) => {
            match $value {
                $kind::I8 $payload => Scalar::I8,
                $kind::U8 $payload => Scalar::U8,
                $kind::I16 $payload => Scalar::I16,
                $kind::U16 $payload => Scalar::U16,
                $kind::I32 $payload => Scalar::I32,
                $kind::U32 $payload => Scalar::U32,
                $kind::I64 $payload => Scalar::I64,
                $kind::U64 $payload => Scalar::U64,
            }
        };
    }
    Some(match stored {
        NcVariableType::Int(integer) => integer!(integer, IntType { .. }),
        NcVariableType::Enum(enumeration) => {
            integer!(enumeration.fieldvalues, EnumTypeValues { .. })
        }
        NcVariableType::Float(FloatType::F32) => Scalar::F32,
        NcVariableType::Float(FloatType::F64) => Scalar::F64,
        NcVariableType::Char => Scalar::Char,
        _ => return None,
    })
}

fn attribute(value: AttributeValue) -> Attribute {
    macro_rules! convert {
        ($($kind:ident: $($one:ident $many:ident)*;)*) => {
            match value {
                AttributeValue::Str(text) => Attribute::Text(text),
                AttributeValue::Strs(texts) => Attribute::Text(texts.join(" ")),
                $($(
                    AttributeValue::$one(one) => Attribute::$kind(vec![one.into()]),
                    AttributeValue::$many(many) => Attribute::$kind(many.into_iter().map(Into::into).collect()),
                )*)*
            }
        };
    }
    convert! {
        Floats: Float Floats Double Doubles;
        Integers: Uchar Uchars Schar Schars Ushort Ushorts Short Shorts Uint Uints Int Ints Ulonglong Ulonglongs Longlong Longlongs;
    }
}

impl Library {
    pub fn open(path: &Path) -> Result<Self> {
        quiet_hdf5();
        // libnetcdf takes some relative paths for URLs.
        Ok(Self(netcdf::open(path.canonicalize()?).context("libnetcdf cannot open it")?))
    }

    /// The stored variable, and the member's name if it is a compound.
    fn find<'a>(&self, variable: &'a Variable) -> Option<(netcdf::Variable<'_>, &'a str)> {
        quiet_hdf5();
        let splits = variable
            .name
            .match_indices('.')
            .map(|(at, _)| (&variable.name[..at], &variable.name[at + 1..]));
        let compound = |(name, member)| Some((self.0.variable(name)?, member));
        let whole = self.0.variable(&variable.name).map(|stored| (stored, ""));
        whole.or_else(|| {
            splits
                .filter_map(compound)
                .find(|(stored, _)| matches!(stored.vartype(), NcVariableType::Compound(_)))
        })
    }

    pub fn chunk(&self, variable: &Variable) -> Option<Vec<usize>> {
        let chunk =
            contained(|| Ok(self.find(variable).and_then(|(stored, _)| stored.chunking().ok()?)))
                .ok()??;
        (chunk.len() == variable.dimensions.len()).then_some(chunk)
    }

    pub fn read(&self, variable: &Variable, region: &Region, bytes: &mut [u8]) -> Result<()> {
        // libnetcdf 4.9.0 puts the fill of a partly written variable in the wrong cells unless the
        // unlimited dimension comes first, so any other is read one index at a time.
        let mut tile: Vec<_> = (0..region.count.len()).map(|d| region.end(d).max(1)).collect();
        (1..tile.len())
            .filter(|&d| variable.dimensions[d].unlimited && region.count[d] > 1)
            .for_each(|d| tile[d] = 1);
        let (size, mut buffer) = (variable.scalar.size(), Buffer::default());
        for part in region.tiles(&tile).map(|tile| tile.intersection(region)) {
            if part == *region {
                return contained(|| self.read_at_once(variable, region, bytes));
            }
            let piece = buffer.bytes(part.cells() * size);
            contained(|| self.read_at_once(variable, &part, piece))?;
            part.copy(size, (&part, piece), (region, bytes));
        }
        Ok(())
    }

    fn read_at_once(&self, variable: &Variable, region: &Region, bytes: &mut [u8]) -> Result<()> {
        let (stored, member) =
            self.find(variable).context("libnetcdf does not find the variable")?;
        // In no-fill mode, libnetcdf leaves cells that were never written as they are.
        fill(bytes, &fill_bytes(variable));
        let extents = (&region.start[..], &region.count[..]);
        match stored.vartype() {
            NcVariableType::String => {
                let last = region.start.len() - 1;
                let outer = Region {
                    start: region.start[..last].to_vec(),
                    count: region.count[..last].to_vec(),
                };
                for (text, cells) in
                    strings(&stored, &outer)?.iter().zip(bytes.chunks_mut(region.count[last]))
                {
                    text.bytes()
                        .skip(region.start[last])
                        .zip(cells)
                        .for_each(|(byte, cell)| *cell = byte);
                }
            }
            NcVariableType::Compound(compound) => {
                let field = compound
                    .fields
                    .iter()
                    .find(|field| field.name == member)
                    .context("no such member")?;
                let size = variable.scalar.size();
                let records = stored.get_raw_values(extents)?;
                for (record, cell) in records.chunks(compound.size).zip(bytes.chunks_mut(size)) {
                    cell.copy_from_slice(&record[field.offset..][..size]);
                }
            }
            _ => stored.get_raw_values_into(bytes, extents).context(
                "libnetcdf cannot read it; if it is compressed with a plugin, set HDF5_PLUGIN_PATH",
            )?,
        }
        Ok(())
    }
}

/// Call this before libnetcdf on any thread. It turns HDF5's messages off only on the first, and
/// on the others each optional attribute that it looks for would print a stack trace.
pub fn quiet_hdf5() {
    unsafe extern "C" {
        fn H5Eset_auto2(
            stack: i64,
            handler: *const libc::c_void,
            data: *const libc::c_void,
        ) -> libc::c_int;
    }
    let _lock = netcdf_sys::libnetcdf_lock.lock();
    // SAFETY: this is its signature since HDF5 1.10; 0 is the default stack, and no handler is "off".
    unsafe { H5Eset_auto2(0, std::ptr::null(), std::ptr::null()) };
}
