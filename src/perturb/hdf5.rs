//! A copy of a NetCDF or HDF5 file.
//!
//! The file is copied byte for byte and then edited, so its format, types, attributes, groups and
//! compression stay as they were without our having to know them.

use std::path::Path;

use anyhow::{Context, Result};

use super::cells::NewValues;
use super::ranges;
use crate::formats::hdf5::Editor;

pub(super) fn write(values: &NewValues, draft: &Path) -> Result<()> {
    let (mut placed, mut others) = (Vec::new(), Vec::new());
    for &position in values.chosen {
        match values.reader.placement(position)? {
            Some(placement) => placed.push((position, placement)),
            None => others.push(position),
        }
    }
    let input = &values.dataset.path;
    ranges::write(values, &placed, input, draft)?;
    if others.is_empty() {
        return Ok(());
    }
    // A classic file has nothing but placed variables.
    let editor = Editor::open(input, draft)?;
    for position in others {
        let name = &values.dataset.variables[position].name;
        let target = editor.target(name).with_context(|| format!("cannot perturb {name}"))?;
        values.each_slab(position, target.unit().as_deref(), |region, bytes| {
            target.put(region, bytes).with_context(|| format!("cannot perturb {name}"))
        })?;
    }
    editor.close()
}
