//! Noise in the last digits of a model's input, in a file or in memory.

use std::any::Any;
use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Context;
use ndarray::ArrayD;

use super::array::Arrays;
use super::error::OrKind;
use super::{Array, Element, Error, ErrorKind};
use crate::perturb::{self, Noise};
use crate::with_scalar;

/// The noise for one member.
///
/// A cell's noise depends only on the seed, the variable's name and the cell's index. So it is the
/// same on every machine, in a file and in memory. Zero, missing and non-finite cells do not change.
#[derive(Clone, Debug)]
#[must_use]
pub struct Perturbation(perturb::Perturbation);

impl Perturbation {
    /// Uniform noise of the default size. Give each member its own seed.
    pub fn new(seed: u64) -> Self {
        Self(perturb::Perturbation { seed, ..Default::default() })
    }

    /// Sets the size of the noise, as a fraction of each value or as a number of ULPs. The default
    /// is 1e-14, or 1e-6 if any of the variables is `f32`, or 1 ULP.
    pub fn amplitude(mut self, amplitude: f64) -> Self {
        self.0.amplitude = Some(amplitude);
        self
    }

    /// Sets how values are moved.
    pub fn noise(mut self, noise: Noise) -> Self {
        self.0.noise = noise;
        self
    }

    /// Adds a value that marks a missing cell in every variable.
    pub fn missing(mut self, value: f64) -> Self {
        self.0.missing.push(value);
        self
    }

    /// Writes a copy of a NetCDF file with noise in `variables`, as `probe perturb` does. Returns
    /// the relative size of the noise, for [`Ensemble::new`](super::Ensemble::new).
    pub fn apply_to_file(
        &self,
        input: impl AsRef<Path>,
        output: impl AsRef<Path>,
        variables: &[&str],
    ) -> Result<f64, Error> {
        let variables = variables.iter().map(|&name| name.to_owned()).collect();
        let perturbation = perturb::Perturbation { variables, ..self.0.clone() };
        perturb::perturb_file(input.as_ref(), output.as_ref(), &perturbation)
            .map(|applied| applied.amplitude.relative)
            .or_kind(ErrorKind::Perturb)
    }

    /// Makes a copy of each array with noise in it. The arrays must hold `f32` or `f64`.
    pub fn apply(&self, arrays: &[Array<'_>]) -> Result<Perturbed, Error> {
        let arrays = Arrays::new(arrays).or_kind(ErrorKind::InvalidArray)?;
        self.copy(&arrays).or_kind(ErrorKind::Perturb)
    }

    fn copy(&self, arrays: &Arrays) -> anyhow::Result<Perturbed> {
        let variables = arrays.variables();
        let mut copier = perturb::InMemory::new(&self.0, arrays, &variables)?;
        let mut copies = BTreeMap::new();
        for (position, variable) in variables.iter().enumerate() {
            let copy: Box<dyn Any + Send + Sync> = with_scalar!(variable.scalar, T => {
                Box::new(ArrayD::from_shape_vec(variable.shape(), copier.copy::<T>(position)?)?)
            });
            copies.insert(variable.name.clone(), copy);
        }
        Ok(Perturbed { amplitude: copier.finish()?.amplitude.relative, copies })
    }
}

/// The copies that [`Perturbation::apply`] made.
#[derive(Debug)]
pub struct Perturbed {
    amplitude: f64,
    /// Each is an `ArrayD` of its own element type.
    copies: BTreeMap<String, Box<dyn Any + Send + Sync>>,
}

impl Perturbed {
    /// The relative size of the noise, for [`Ensemble::new`](super::Ensemble::new).
    pub fn amplitude(&self) -> f64 {
        self.amplitude
    }

    /// Takes out the copy of one array. It has the original's type and shape, in row-major order.
    pub fn take<T: Element, D: ndarray::Dimension>(
        &mut self,
        name: &str,
    ) -> Result<ndarray::Array<T, D>, Error> {
        let wanted = self.copies.get_mut(name).and_then(|copy| copy.downcast_mut::<ArrayD<T>>());
        let copy = wanted
            .filter(|copy| D::NDIM.is_none_or(|rank| rank == copy.ndim()))
            .and_then(|copy| std::mem::replace(copy, empty()).into_dimensionality().ok())
            .with_context(|| {
                format!(
                    "there is no {} array {name} with that number of dimensions; take each array \
                     once, with the type that it was given in",
                    T::SCALAR
                )
            })
            .or_kind(ErrorKind::InvalidArray)?;
        self.copies.remove(name);
        Ok(copy)
    }
}

fn empty<T>() -> ArrayD<T> {
    ndarray::Array1::from_vec(Vec::new()).into_dyn()
}
