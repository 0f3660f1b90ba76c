//! NetCDF through libnetcdf: slower, and able to read every layout and filter of numbers and characters.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use netcdf::AttributeValue;
use netcdf::types::{FloatType, IntType, NcVariableType};

use super::attributes::{fill, fill_bytes, matters};
use crate::formats::hdf5::{self, MAX_DEPTH};
use crate::formats::watch::{Watch, work_of};
use crate::formats::{
    Attribute, Buffer, Dimension, Encoding, Region, Scalar, Variable, catch_library_panic,
};

/// Call this on a thread before libnetcdf, which turns HDF5's messages off only on the first.
fn quiet_hdf5() {
    drop(hdf5::prepare());
}

pub struct Library {
    file: netcdf::File,
    path: PathBuf,
}

pub fn variables(path: &Path) -> Result<Vec<Variable>> {
    let Library { file, .. } = Library::open(path)?;
    let _watch = Watch::header(path);
    let mut found = Vec::new();
    catch_library_panic(|| match file.root() {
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

fn describe(stored: &netcdf::Variable, prefix: &str, found: &mut Vec<Variable>) -> Result<()> {
    let dimension = |d: &netcdf::Dimension| Dimension {
        name: d.name(),
        len: d.len(),
        unlimited: d.is_unlimited(),
        axis: None,
    };
    let attributes = stored.attributes().filter(|attribute| matters(attribute.name()));
    found.push(Variable {
        name: format!("{prefix}{}", stored.name()),
        scalar: scalar(&stored.vartype()).with_context(|| {
            format!("{} has a user-defined type; unset PROBE_READER", stored.name())
        })?,
        dimensions: stored.dimensions().iter().map(dimension).collect(),
        attributes: attributes
            .filter_map(|a| Some((a.name().to_owned(), attribute(a.value().ok()?))))
            .collect(),
        encoding: Encoding::Binary,
    });
    Ok(())
}

fn scalar(stored: &NcVariableType) -> Option<Scalar> {
    Some(match stored {
        NcVariableType::Int(IntType::I8) => Scalar::I8,
        NcVariableType::Int(IntType::U8) => Scalar::U8,
        NcVariableType::Int(IntType::I16) => Scalar::I16,
        NcVariableType::Int(IntType::U16) => Scalar::U16,
        NcVariableType::Int(IntType::I32) => Scalar::I32,
        NcVariableType::Int(IntType::U32) => Scalar::U32,
        NcVariableType::Int(IntType::I64) => Scalar::I64,
        NcVariableType::Int(IntType::U64) => Scalar::U64,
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
        let _watch = Watch::header(path);
        // libnetcdf takes some relative paths for URLs.
        let file = netcdf::open(path.canonicalize()?).context("libnetcdf cannot open it")?;
        Ok(Self { file, path: path.to_owned() })
    }

    fn find(&self, variable: &Variable) -> Option<netcdf::Variable<'_>> {
        quiet_hdf5();
        self.file.variable(&variable.name)
    }

    pub fn chunk(&self, variable: &Variable) -> Option<Vec<usize>> {
        let _watch = Watch::start(&self.path, 0);
        let chunk = catch_library_panic(|| {
            Ok(self.find(variable).and_then(|stored| stored.chunking().ok()?))
        })
        .ok()??;
        (chunk.len() == variable.dimensions.len() && !chunk.contains(&0)).then_some(chunk)
    }

    pub fn read(&self, variable: &Variable, region: &Region, bytes: &mut [u8]) -> Result<()> {
        // libnetcdf 4.9.0 puts the fill of a partly written variable in the wrong cells unless the
        // unlimited dimension comes first, so any other is read one index at a time.
        let mut tile: Vec<_> = (0..region.count.len()).map(|d| region.end(d).max(1)).collect();
        (1..tile.len())
            .filter(|&d| variable.dimensions[d].unlimited && region.count[d] > 1)
            .for_each(|d| tile[d] = 1);
        let (size, mut buffer) = (variable.scalar.size(), Buffer::default());
        let watch =
            Watch::start(&self.path, work_of(region, self.chunk(variable).as_deref(), size));
        for part in region.tiles(&tile).map(|tile| tile.intersection(region)) {
            watch.renew();
            if part == *region {
                return catch_library_panic(|| self.read_at_once(variable, region, bytes));
            }
            let piece = buffer.bytes(part.cells() * size);
            catch_library_panic(|| self.read_at_once(variable, &part, piece))?;
            part.copy(size, (&part, piece), (region, bytes));
        }
        Ok(())
    }

    fn read_at_once(&self, variable: &Variable, region: &Region, bytes: &mut [u8]) -> Result<()> {
        let stored = self.find(variable).context("libnetcdf does not find the variable")?;
        // In no-fill mode, libnetcdf leaves cells that were never written as they are.
        fill(bytes, &fill_bytes(variable));
        let extents = (&region.start[..], &region.count[..]);
        stored.get_raw_values_into(bytes, extents).context(
            "libnetcdf cannot read it; if it is compressed with a plugin, set HDF5_PLUGIN_PATH",
        )
    }
}
