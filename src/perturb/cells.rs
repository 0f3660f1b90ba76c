//! Which cells of a variable take their noise, wherever the values come from and go to.

use anyhow::{Result, ensure};

use crate::formats::{Missing, Number, Packing, Reader, Region, Variable};

/// About how many cells are in memory at once.
const SLAB_CELLS: usize = 1 << 19;

/// What became of one variable.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Changed {
    pub variable: String,
    pub cells: usize,
    /// Cells that are finite, not missing and not zero.
    pub movable: usize,
    pub changed: usize,
}

/// A part of a variable, with its new values.
pub(super) struct Slab<'a, T> {
    pub region: &'a Region,
    pub values: &'a [T],
    pub has_changed: bool,
}

/// One variable that is to change.
pub(super) struct Edit<'a> {
    pub reader: &'a dyn Reader,
    pub position: usize,
    pub variable: &'a Variable,
    pub missing: &'a [f64],
}

impl Edit<'_> {
    /// Reads the variable in slabs of whole `chunk`s, moves their cells, and hands each to `put`.
    pub fn run<T: Number>(
        &self,
        chunk: Option<&[usize]>,
        change: &mut dyn FnMut(&Variable, usize, &mut [f64]),
        mut put: impl FnMut(Slab<T>) -> Result<()>,
    ) -> Result<Changed> {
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
        for region in whole.slabs(chunk, SLAB_CELLS) {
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
            put(Slab { region: &region, values: &values, has_changed: changed > before })?;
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

pub(super) fn changeable(variable: &Variable) -> Result<()> {
    let scalar = variable.scalar;
    ensure!(
        scalar.is_float() || Packing::of(variable).is_some(),
        "it holds plain {scalar} values, which have no rounding; choose a floating-point variable"
    );
    Ok(())
}
