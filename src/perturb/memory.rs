//! Copies in memory, with the noise that a file of the same variables would get.

use std::sync::Mutex;

use anyhow::{Context, Result};

use super::cells::{Change, Edit, changeable};
use super::{Amplitude, Applied, Perturbation, took_effect};
use crate::formats::{Number, Reader, Region, Variable};

/// Perturbs all variables of a reader, one by one, since each may have another type.
pub struct InMemory<'a> {
    perturbation: &'a Perturbation,
    reader: &'a dyn Reader,
    variables: &'a [&'a Variable],
    applied: Applied,
}

impl<'a> InMemory<'a> {
    pub fn new(
        perturbation: &'a Perturbation,
        reader: &'a dyn Reader,
        variables: &'a [&'a Variable],
    ) -> Result<Self> {
        for variable in variables {
            changeable(variable).with_context(|| format!("cannot perturb {}", variable.name))?;
        }
        let amplitude = Amplitude::resolve(perturbation.amplitude, perturbation.noise, variables)?;
        let applied = Applied { amplitude, variables: Vec::new() };
        Ok(Self { perturbation, reader, variables, applied })
    }

    /// The new values of one variable in row-major order. `T` is its stored type.
    pub fn copy<T: Number>(&mut self, position: usize) -> Result<Vec<T>> {
        let (reader, variable) = (self.reader, self.variables[position]);
        let Perturbation { noise, seed, missing, .. } = self.perturbation;
        let amplitude = self.applied.amplitude.value;
        let mut copy = Vec::new();
        let whole = Region::whole(&variable.shape());
        // A broadcast array can have far more cells than there is memory.
        copy.try_reserve_exact(whole.cells())
            .with_context(|| format!("there is no memory for a copy of {}", variable.name))?;
        copy.resize(whole.cells(), T::DEFAULT_FILL);
        let shared = Mutex::new(&mut copy);
        let change: &Change =
            &|variable, first, values| noise.apply(*seed, amplitude, variable, first, values);
        let edit = Edit { reader, position, variable, missing, change };
        let changed = edit.run(None, &|region, values| {
            // Without a unit, a slab is one run of cells.
            let mut copy = shared.lock().expect("no thread panics with it");
            copy[whole.offset_of(&region.start)..][..values.len()].copy_from_slice(values);
            Ok(())
        })?;
        self.applied.variables.push(changed);
        Ok(copy)
    }

    /// Fails if the noise had no effect.
    pub fn finish(self) -> Result<Applied> {
        took_effect(&self.applied.variables)?;
        Ok(self.applied)
    }
}
