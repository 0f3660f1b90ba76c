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

use crate::formats::{
    self, Dataset, Format, Missing, Number, Packing, Reader, Region, Sniffed, Variable, files,
};
use crate::with_scalar;

/// About how many cells are in memory at once.
const SLAB_CELLS: usize = 1 << 19;

/// The variables of an input file that are to change.
pub struct Targets {
    dataset: Dataset,
    chosen: Vec<usize>,
    missing: Vec<f64>,
}

/// What became of one variable.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Changed {
    pub variable: String,
    pub cells: usize,
    /// Cells that are finite, not missing and not zero.
    pub movable: usize,
    pub changed: usize,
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
                    edit.run::<T>(&mut stored, &mut change)?
                }));
            }
            copy.close()?;
            accept(&changes)
        })?;
        Ok(changes)
    }
}

struct Edit<'a> {
    reader: &'a dyn Reader,
    position: usize,
    variable: &'a Variable,
    missing: &'a [f64],
}

impl Edit<'_> {
    fn run<T: Number + NcTypeDescriptor>(
        &self,
        stored: &mut netcdf::VariableMut,
        change: &mut dyn FnMut(&Variable, usize, &mut [f64]),
    ) -> Result<Changed> {
        ensure!(
            !stored.attributes().any(|attribute| attribute.name().starts_with("_Quantize")),
            "libnetcdf quantizes {}, which would remove the noise; store it without that",
            self.variable.name
        );
        let shape = self.variable.shape();
        let whole = Region::whole(&shape);
        let missing = Missing::<T>::of(self.variable, self.missing);
        // Markers are mostly huge, so one comparison clears most cells.
        let ordinary =
            missing.markers.iter().map(|marker| marker.widen().abs()).fold(f64::INFINITY, f64::min);
        let is_ordinary = |value: T| value.widen().abs() < ordinary;
        let valid = |value: T| {
            is_ordinary(value) || (value.widen().is_finite() && !missing.contains(value))
        };
        let origin = super::noise::stored_origin(self.variable);
        let (mut movable, mut changed) = (0, 0);
        let (mut values, mut moved) = (Vec::new(), Vec::new());
        for region in whole.slabs(stored.chunking()?.as_deref(), SLAB_CELLS) {
            values.resize(region.cells(), T::DEFAULT_FILL);
            self.reader.read(self.position, &region, bytemuck::cast_slice_mut(&mut values))?;
            moved.clear();
            moved.extend(values.iter().map(|value| value.widen()));
            region.runs(&whole, &region, |first, at, len| {
                change(self.variable, first, &mut moved[at..][..len]);
            });
            let before = changed;
            for (old, new) in values.chunks_mut(256).zip(moved.chunks(256)) {
                let pairs = old.iter().zip(new);
                let all_valid = pairs.fold(true, |all, (&old, &new)| {
                    all & is_ordinary(old) & is_ordinary(as_stored(new))
                });
                let counts = match all_valid {
                    true => take_over(old, new, origin, |_| true),
                    false => take_over(old, new, origin, valid),
                };
                (movable, changed) = (movable + counts[0], changed + counts[1]);
            }
            if changed > before {
                put(stored, &region, &values)?;
            }
        }
        Ok(Changed { variable: self.variable.name.clone(), cells: whole.cells(), movable, changed })
    }
}

fn as_stored<T: Number>(value: f64) -> T {
    T::narrow(if T::FLOAT { value } else { value.round() })
}

/// Gives each cell its new value if both are valid. Returns how many could move, and how many did.
/// It has no branches, since noise near the rounding moves about every other cell.
fn take_over<T: Number>(
    values: &mut [T],
    moved: &[f64],
    origin: f64,
    valid: impl Fn(T) -> bool,
) -> [usize; 2] {
    let mut counts = [0; 2];
    for (value, &new) in values.iter_mut().zip(moved) {
        let (old, new) = (*value, as_stored::<T>(new));
        let moves = valid(old) & valid(new) & (new.widen() != old.widen());
        *value = if moves { new } else { old };
        counts[0] += usize::from(valid(old) & (old.widen() != origin));
        counts[1] += usize::from(moves);
    }
    counts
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

fn changeable(variable: &Variable) -> Result<()> {
    let scalar = variable.scalar;
    ensure!(
        scalar.is_float() || Packing::of(variable).is_some(),
        "it holds plain {scalar} values, which have no rounding; choose a floating-point variable"
    );
    Ok(())
}

fn absent(dataset: &Dataset, name: &str) -> String {
    let advice =
        crate::formats::nearest(name, &dataset.variables, |variable| variable.short_name())
            .map_or("`ncdump -h` lists them".into(), |near| {
                format!("did you mean '{}'?", near.name)
            });
    format!("{} has no variable '{name}'; {advice}", dataset.path.display())
}
