//! Which cells of a variable take their noise, wherever the values come from and go to.

use std::collections::HashMap;
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};
use multiversion::multiversion;
use rayon::prelude::*;

use crate::formats::{Dataset, Missing, Number, Packing, Reader, Region, Variable};
use crate::with_scalar;

/// About how many cells a thread has in memory at once.
pub(super) const SLAB_CELLS: usize = 1 << 17;
/// How many cells take their noise at once, so that they stay in the fastest cache.
pub(super) const BLOCK: usize = 1 << 10;

/// `change(variable, first, values)` is given each run of stored values once, with the row-major
/// position of its first cell. One variable's runs come on any thread and in any order. A cell
/// keeps its old value if it is, or would become, missing or non-finite.
pub type Change<'a> = dyn Fn(&Variable, usize, &mut [f64]) + Sync + 'a;

/// What became of one variable.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Changed {
    pub variable: String,
    pub cells: usize,
    /// Cells that are finite, not missing and not zero.
    pub movable: usize,
    pub changed: usize,
}

/// The perturbed values of the `chosen` variables of an input, for its format to store.
pub(super) struct NewValues<'a> {
    pub dataset: &'a Dataset,
    pub reader: &'a dyn Reader,
    /// Positions in the dataset. Each has to be asked for.
    pub chosen: &'a [usize],
    missing: &'a [f64],
    change: &'a Change<'a>,
    changes: Mutex<HashMap<usize, Changed>>,
}

impl<'a> NewValues<'a> {
    pub fn new(
        dataset: &'a Dataset,
        reader: &'a dyn Reader,
        chosen: &'a [usize],
        missing: &'a [f64],
        change: &'a Change<'a>,
    ) -> Self {
        Self { dataset, reader, chosen, missing, change, changes: Mutex::default() }
    }

    /// Calls `put(region, bytes)` on all cores, for regions of whole `unit`s that cover the
    /// variable. The bytes are as [`Reader::read`] gives them, and `put` may spoil them.
    pub fn each_slab(
        &self,
        position: usize,
        unit: Option<&[usize]>,
        put: impl Fn(&Region, &mut [u8]) -> Result<()> + Sync,
    ) -> Result<()> {
        let Self { reader, missing, change, .. } = *self;
        let variable = &self.dataset.variables[position];
        let edit = Edit { reader, position, variable, missing, change };
        let changed = with_scalar!(variable.scalar, T => edit.run::<T>(unit, &|region, values| {
            put(region, bytemuck::cast_slice_mut(values))
        }))?;
        self.changes.lock().expect("no thread panics with it").insert(position, changed);
        Ok(())
    }

    pub fn changes(&self) -> Result<Vec<Changed>> {
        let mut changes = self.changes.lock().expect("no thread panics with it");
        let name = |position: usize| &self.dataset.variables[position].name;
        let of =
            |at: &usize| changes.remove(at).with_context(|| format!("{} got no noise", name(*at)));
        self.chosen.iter().map(of).collect()
    }
}

/// One variable that is to change.
pub(super) struct Edit<'a> {
    pub reader: &'a dyn Reader,
    pub position: usize,
    pub variable: &'a Variable,
    pub missing: &'a [f64],
    pub change: &'a Change<'a>,
}

type Put<'a, T> = dyn Fn(&Region, &mut [T]) -> Result<()> + Sync + 'a;

impl Edit<'_> {
    /// Reads the variable in slabs of whole `unit`s, moves their cells, and hands each to `put`.
    pub fn run<T: Number>(&self, unit: Option<&[usize]>, put: &Put<T>) -> Result<Changed> {
        let whole = Region::whole(&self.variable.shape());
        let missing = Missing::<T>::of(self.variable, self.missing);
        let origin = super::noise::stored_origin(self.variable);
        // Threads take slabs in the file's order, which suits a disk.
        let slabs = whole.slabs(unit, SLAB_CELLS).into_iter().par_bridge();
        let counts = slabs.map_init(Vec::new, |values, region| {
            values.resize(region.cells(), T::DEFAULT_FILL);
            self.reader.read(self.position, &region, bytemuck::cast_slice_mut(values))?;
            let (mut counts, mut moved) = ([0; 2], [0.0; BLOCK]);
            region.runs(&whole, &region, |first, at, len| {
                for (number, old) in values[at..][..len].chunks_mut(BLOCK).enumerate() {
                    let new = &mut moved[..old.len()];
                    new.iter_mut().zip(&*old).for_each(|(new, old)| *new = old.widen());
                    (self.change)(self.variable, first + number * BLOCK, new);
                    counts = add(counts, take_over_valid(old, new, origin, &missing));
                }
            });
            put(&region, values).map(|()| counts)
        });
        let [movable, changed] = counts.try_reduce(|| [0; 2], |a, b| Ok(add(a, b)))?;
        Ok(Changed { variable: self.variable.name.clone(), cells: whole.cells(), movable, changed })
    }
}

fn add(a: [usize; 2], b: [usize; 2]) -> [usize; 2] {
    [a[0] + b[0], a[1] + b[1]]
}

#[multiversion(targets("x86_64+avx512f+avx512dq+avx512bw+avx512vl", "x86_64+avx2"))]
fn take_over_valid<T: Number>(
    values: &mut [T],
    moved: &[f64],
    origin: f64,
    missing: &Missing<T>,
) -> [usize; 2] {
    // Markers are mostly huge, so one comparison clears most cells.
    let ordinary =
        missing.markers.iter().map(|marker| marker.widen().abs()).fold(f64::INFINITY, f64::min);
    let is_ordinary = |value: T| value.widen().abs() < ordinary;
    let pairs = values.iter().zip(moved);
    if pairs.fold(true, |all, (&old, &new)| all & is_ordinary(old) & is_ordinary(as_stored(new))) {
        return take_over(values, moved, origin, |_| true);
    }
    take_over(values, moved, origin, |value| {
        is_ordinary(value) || (value.widen().is_finite() && !missing.contains(value))
    })
}

#[inline(always)]
fn as_stored<T: Number>(value: f64) -> T {
    T::narrow(if T::FLOAT { value } else { value.round() })
}

/// Gives each cell its new value if both are valid. Returns how many could move, and how many did.
/// It has no branches, since noise near the rounding moves about every other cell.
#[inline(always)]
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

pub(super) fn changeable(variable: &Variable) -> Result<()> {
    let scalar = variable.scalar;
    ensure!(
        scalar.is_float() || Packing::of(variable).is_some(),
        "it holds plain {scalar} values, which have no rounding; choose a floating-point variable"
    );
    Ok(())
}
