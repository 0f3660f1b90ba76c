//! Any HDF5 file, through the HDF5 library. libnetcdf passes over what its data model lacks, such
//! as complex numbers; here every dataset becomes one [`Variable`] or more.
//!
//! `walk` lists the objects, and `dimensions` names their dimensions. `types` says what a record
//! holds, and `leaves` cuts that into variables. `read` gets records from the library, and
//! `numbers` and `digest` turn them into a variable's values. `write` stores new ones in a copy.

mod attributes;
mod digest;
mod dimensions;
mod handle;
mod leaves;
mod lzf;
mod numbers;
mod order;
mod read;
mod types;
mod walk;
mod write;

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::netcdf::decode_attribute;
use super::statements::Statements;
use super::watch::Watch;
use super::{Attribute, Axis, Dimension, Encoding, Scalar, Variable};
use attributes::Numbers;
pub use handle::prepare;
pub use leaves::REMAINDER;
use leaves::{Leaf, Value};
pub use numbers::Real;
pub use order::Groups;
pub use read::OpenFile;
use walk::{DatasetHeader, Object};
pub use walk::{MAX_DEPTH, MAX_GROUPS, is_netcdf_mark};
pub use write::Editor;

/// Strings are shown as characters along one more dimension, of this name.
const STRING_LENGTH: &str = "string_length";
/// Likewise for the bytes of anything else that has no numbers.
const BYTES: &str = "byte_count";
/// A longer attribute is taken for a field, and not for a list of unrelated numbers.
const MOST_UNRELATED: usize = 512;
const LARGEST_RECORD: usize = 1 << 28;

/// Where the values of a file's variables are.
pub struct Contents {
    places: Vec<ValueSource>,
    /// The path of each object by its address, which is what a reference holds.
    paths: HashMap<u64, Vec<u8>>,
}

enum ValueSource {
    Dataset {
        stored: Arc<DatasetHeader>,
        leaf: Leaf,
    },
    /// All that there is to say of an object without records, such as a link's target or an attribute.
    Bytes(Vec<u8>),
}

impl Contents {
    /// The path and address of a variable that is a whole dataset of this file, stored as the
    /// variable's own type.
    pub fn plain_dataset(&self, variable: usize) -> Option<(&str, u64)> {
        let ValueSource::Dataset { stored, .. } = &self.places[variable] else { return None };
        let path =
            stored.path.to_str().ok().filter(|_| stored.is_plain() && !stored.is_external)?;
        Some((path, stored.identity.address))
    }

    /// Whether the variable is only a part of each record of its dataset.
    pub fn is_member(&self, variable: usize) -> bool {
        matches!(&self.places[variable], ValueSource::Dataset { leaf, .. } if !leaf.suffix.is_empty())
    }
}

/// A file's variables with those attributes that are `wanted`, and what else it states.
pub fn list(
    path: &Path,
    wanted: fn(&str) -> bool,
) -> Result<(Vec<Variable>, Contents, Statements)> {
    let file = OpenFile::open(path)?;
    let tree = {
        let _lock = prepare();
        walk::tree(&file.id, wanted, &Watch::start(path, file.heap_work()))?
    };
    let dimensions = dimensions::name(&tree.objects, tree.is_netcdf);
    let mut found = Vec::new();
    for (Object { name, content, .. }, dimensions) in tree.objects.into_iter().zip(dimensions) {
        match content {
            walk::Content::Dataset(stored) if stored.is_dimension_only => {}
            walk::Content::Dataset(stored) => {
                let stored = Arc::<DatasetHeader>::from(stored);
                for leaf in leaves::of(&stored.datatype) {
                    let variable = describe(&file, &name, &stored, &leaf, dimensions.clone())
                        .with_context(|| format!("in the dataset {name}"))?;
                    found.push((variable, ValueSource::Dataset { stored: stored.clone(), leaf }));
                }
            }
            walk::Content::Other { kind, bytes } => {
                let own =
                    Variable::new(name, Scalar::Char, vec![Dimension::named(BYTES, bytes.len())]);
                let variable = Variable { encoding: Encoding::Unsupported(kind), ..own };
                found.push((variable, ValueSource::Bytes(bytes)));
            }
        }
    }
    let mut statements = tree.statements;
    for (owner, numbers) in tree.numbers {
        // Plain HDF5 has no coordinates and keeps times and grid spacings in attributes, so those
        // are variables. No ensemble can tell an integer time from a layout.
        if tree.is_netcdf {
            let Numbers { name, scalar, bytes } = numbers;
            statements.add_attribute(
                &owner,
                &name,
                scalar,
                &decode_attribute(scalar, bytes, false),
            );
        } else {
            found.push(of_attribute(&owner, numbers));
        }
    }
    make_unique(found.iter_mut().map(|(variable, _)| &mut variable.name));
    tree.groups.sort(&mut found);
    let (variables, places) = found.into_iter().unzip();
    Ok((variables, Contents { places, paths: tree.paths }, statements))
}

fn describe(
    file: &OpenFile,
    name: &str,
    stored: &DatasetHeader,
    leaf: &Leaf,
    mut dimensions: Vec<Dimension>,
) -> Result<Variable> {
    let size = stored.datatype.size;
    ensure!(
        size <= LARGEST_RECORD,
        "one record has {size} bytes, and the limit is {LARGEST_RECORD}"
    );
    let arrays = leaf.arrays.iter().enumerate();
    dimensions.extend(
        arrays.map(|(at, axis)| Dimension::named(&format!("array{at}_of_{}", axis.len), axis.len)),
    );
    let mut attributes = stored.attributes.clone();
    let (scalar, encoding) = match &leaf.value {
        Value::Integer(integer) => (integer.scalar(), Encoding::Binary),
        Value::Real(real) => {
            // A half float is rounded more coarsely than the float32 that holds it.
            if real.mantissa.len() + 1 < f32::MANTISSA_DIGITS as usize {
                let bits = Attribute::Integers(vec![real.mantissa.len() as i128]);
                attributes.push(("quantization_nsb".to_owned(), bits));
            }
            (real.scalar(), Encoding::Binary)
        }
        Value::Remainder(_) => {
            attributes = vec![("add_offset".to_owned(), Attribute::Floats(vec![1.0]))];
            (Scalar::F64, Encoding::Binary)
        }
        Value::Text { .. } if leaf.size == 1 => (Scalar::Char, Encoding::Binary),
        Value::Text { .. } => {
            dimensions.push(Dimension::named(STRING_LENGTH, leaf.size));
            (Scalar::Char, Encoding::Binary)
        }
        Value::VariableText => {
            dimensions
                .push(Dimension::named(STRING_LENGTH, file.longest_text(stored, leaf)?.max(1)));
            (Scalar::Char, Encoding::Binary)
        }
        Value::Digest(datatype) => {
            dimensions.push(Dimension::named(BYTES, digest::SIZE));
            (Scalar::Char, Encoding::Unsupported(datatype.description()))
        }
    };
    Ok(Variable {
        name: format!("{name}{}", leaf.suffix),
        scalar,
        dimensions,
        attributes,
        encoding,
    })
}

fn of_attribute(owner: &str, Numbers { name, scalar, bytes }: Numbers) -> (Variable, ValueSource) {
    let name = format!("{owner}@{name}");
    let len = bytes.len() / scalar.size();
    let axis = if len > MOST_UNRELATED { Axis::Horizontal } else { Axis::Level };
    let dimensions = Vec::from_iter((len > 1).then(|| Dimension::along(axis, "index", len)));
    (Variable::new(name, scalar, dimensions), ValueSource::Bytes(bytes))
}

/// Whether a variable of this name stands for an attribute, unless a dataset is named so.
pub fn is_attribute(variable: &str) -> bool {
    variable.rsplit('/').next().is_some_and(|name| name.contains('@'))
}

/// A dataset `a.x` may stand beside a compound `a` with a member `x`. The later gets a number.
fn make_unique<'a>(names: impl Iterator<Item = &'a mut String>) {
    let mut taken = HashSet::new();
    for name in names {
        let (stem, mut number) = (name.len(), 1);
        while !taken.insert(name.clone()) {
            number += 1;
            name.replace_range(stem.., &format!("#{number}"));
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn equal_names_are_numbered() {
        let mut names = ["a.x", "a.x#2", "a.x", "b"].map(String::from);
        super::make_unique(names.iter_mut());
        assert_eq!(names, ["a.x", "a.x#2", "a.x#3", "b"]);
    }
}
