//! A copy of a NetCDF file in which only some variables' values differ.
//!
//! The file is copied byte for byte and then edited, so its format, types, attributes, groups and
//! compression stay as they were without our having to know them.

use std::fs::{self, File};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use bytemuck::cast_slice;
use netcdf::NcTypeDescriptor;
use netcdf::types::{IntType, NcVariableType};

use super::cells::{Changed, Edit, changeable};
use crate::formats::{self, Dataset, Format, Number, Region, Sniffed, Variable, files};
use crate::with_scalar;

/// The variables of an input file that are to change.
pub struct Targets {
    dataset: Dataset,
    chosen: Vec<usize>,
    missing: Vec<f64>,
}

impl Targets {
    /// `missing` are stored values that mark a missing cell although the file does not say so.
    pub fn find(input: &Path, names: &[String], missing: &[f64]) -> Result<Self> {
        files::refuse_lfs_pointer(input)?;
        let sniffed = Sniffed::new(input)?;
        ensure!(
            sniffed.format == Some(Format::Netcdf),
            "{} is not NetCDF, and only NetCDF can be perturbed; convert the file, or let the model or a \
             script of yours add the noise from {{seed}} and {{amplitude}}",
            input.display()
        );
        let dataset = sniffed.open()?;
        let mut chosen = Vec::new();
        for name in names.iter().map(|name| name.trim().trim_start_matches('/')) {
            let position = dataset.position(name).with_context(|| absent(&dataset, name))?;
            changeable(&dataset.variables[position])
                .with_context(|| format!("cannot perturb {name} in {}", input.display()))?;
            if !chosen.contains(&position) {
                chosen.push(position);
            }
        }
        Ok(Self { dataset, chosen, missing: missing.to_vec() })
    }

    pub fn variables(&self) -> Vec<&Variable> {
        self.chosen.iter().map(|&position| &self.dataset.variables[position]).collect()
    }

    /// Writes the copy, unless `accept` objects to what was changed.
    ///
    /// `change(variable, first, values)` is given each run of stored values once, with the
    /// row-major position of its first cell. Variables come in turn, but a chunked one's runs come
    /// chunk by chunk. A cell keeps its old value if it is, or would become, missing or non-finite.
    pub fn write(
        &self,
        output: &Path,
        mut change: impl FnMut(&Variable, usize, &mut [f64]),
        accept: impl FnOnce(&[Changed]) -> Result<()>,
    ) -> Result<Vec<Changed>> {
        let input = &self.dataset.path;
        ensure!(
            !files::replaces(output, input),
            "{} is the input, which probe never overwrites; choose another output",
            output.display()
        );
        formats::netcdf::quiet_hdf5();
        let reader = self.dataset.open()?;
        let mut changes = Vec::new();
        files::replace(output, |draft| {
            std::io::copy(&mut File::open(input)?, &mut files::open_draft(draft)?)?;
            let watch = formats::watch::Watch::header(input);
            let mut copy = netcdf::append(fs::canonicalize(draft)?)
                .with_context(|| format!("libnetcdf cannot edit a copy of {}", input.display()))?;
            drop(watch);
            for (&position, variable) in self.chosen.iter().zip(self.variables()) {
                let mut stored = copy.variable_mut(&variable.name).with_context(|| {
                    format!("{} is part of a compound, which cannot be perturbed", variable.name)
                })?;
                let edit = Edit { reader: &*reader, position, variable, missing: &self.missing };
                changes.push(with_scalar!(variable.scalar, T => {
                    rewrite::<T>(&edit, &mut stored, &mut change)?
                }));
            }
            copy.close()?;
            accept(&changes)
        })?;
        Ok(changes)
    }
}

fn rewrite<T: Number + NcTypeDescriptor>(
    edit: &Edit,
    stored: &mut netcdf::VariableMut,
    change: &mut dyn FnMut(&Variable, usize, &mut [f64]),
) -> Result<Changed> {
    ensure!(
        !stored.attributes().any(|attribute| attribute.name().starts_with("_Quantize")),
        "libnetcdf quantizes {}, which would remove the noise; store it without that",
        edit.variable.name
    );
    edit.run::<T>(stored.chunking()?.as_deref(), change, |slab| match slab.has_changed {
        true => put(stored, slab.region, slab.values),
        false => Ok(()),
    })
}

/// Integers that `_Unsigned` marks are stored as signed ones, which libnetcdf would not convert to.
fn put<T: Number + NcTypeDescriptor>(
    stored: &mut netcdf::VariableMut,
    region: &Region,
    values: &[T],
) -> Result<()> {
    let extents = (&region.start[..], &region.count[..]);
    Ok(match stored.vartype() {
        NcVariableType::Int(IntType::I8) => stored.put_values::<i8, _>(cast_slice(values), extents),
        NcVariableType::Int(IntType::I16) => {
            stored.put_values::<i16, _>(cast_slice(values), extents)
        }
        NcVariableType::Int(IntType::I32) => {
            stored.put_values::<i32, _>(cast_slice(values), extents)
        }
        _ => stored.put_values(values, extents),
    }?)
}

fn absent(dataset: &Dataset, name: &str) -> String {
    let advice =
        crate::formats::nearest(name, &dataset.variables, |variable| variable.short_name())
            .map_or("`ncdump -h` lists them".into(), |near| {
                format!("did you mean '{}'?", near.name)
            });
    format!("{} has no variable '{name}'; {advice}", dataset.path.display())
}
