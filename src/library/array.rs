//! Arrays in memory, presented as the variables of a file.

use std::collections::HashMap;
use std::fmt;

use anyhow::{Result, anyhow, ensure};
use ndarray::{ArrayView, ArrayViewD};

use super::error::OrKind;
use super::values::{Bytes, Masked, Values};
use super::{Error, ErrorKind};
use crate::formats::run::{self, RunFiles};
use crate::formats::{
    Attribute, Dataset, Dimension, MAX_RANK, Number, Reader, Region, Scalar, Source, Variable,
};
use crate::with_scalar;

/// The stream that arrays in memory make. It stands where a file's name would.
const ARRAYS: &str = "arrays";

/// A type that an [`Array`] can hold: `f32`, `f64`, or an integer of up to 64 bits.
pub trait Element: Sealed {}

/// Users cannot name this trait, so they cannot add an [`Element`].
#[doc(hidden)]
pub trait Sealed: Number {
    const SCALAR: Scalar;
}

macro_rules! elements {
    ($($type:ty: $scalar:ident),*) => {$(
        impl Element for $type {}
        impl Sealed for $type {
            const SCALAR: Scalar = Scalar::$scalar;
        }
    )*};
}

elements!(f32: F32, f64: F64, i8: I8, i16: I16, i32: I32, i64: I64);
elements!(u8: U8, u16: U16, u32: U32, u64: U64);

/// A borrowed array with a name, like a variable of a NetCDF file.
///
/// The view may have any strides, also negative ones and the zero strides of a broadcast.
pub struct Array<'a> {
    variable: Variable,
    /// How many dimensions the user named, which [`Arrays::new`] holds against the view's.
    named_dimensions: usize,
    values: Box<dyn Values + 'a>,
}

impl<'a> Array<'a> {
    /// Names `values` and each of its dimensions.
    ///
    /// As in a file, the names tell what a dimension means: `time` makes steps, `lev` makes
    /// levels, and `lat`, `lon` or `cell` are horizontal. For other names, see
    /// [`Reading`](super::Reading). An array that is named as its only dimension labels it.
    pub fn new<T: Element, D: ndarray::Dimension>(
        name: &str,
        dimensions: &[&str],
        values: ArrayView<'a, T, D>,
    ) -> Self {
        let shape = values.shape().to_vec();
        Self::of(name, dimensions, &shape, T::SCALAR, Box::new(values.into_dyn()))
    }

    /// Like [`new`](Self::new), for values that no view of `T` can hold, because they are not
    /// aligned or are big-endian. `bytes` has one more axis, which runs over the bytes of a value.
    /// Reverse that axis for big-endian values.
    pub fn from_bytes<T: Element>(
        name: &str,
        dimensions: &[&str],
        bytes: ArrayViewD<'a, u8>,
    ) -> Result<Self, Error> {
        match bytes.shape().to_vec().split_last() {
            Some((&size, shape)) if size == size_of::<T>() => {
                Ok(Self::of(name, dimensions, shape, T::SCALAR, Box::new(Bytes(bytes))))
            }
            _ => Err(anyhow!(
                "the last axis of {name} must have the {} bytes of one value",
                size_of::<T>()
            ))
            .or_kind(ErrorKind::InvalidArray),
        }
    }

    fn of(
        name: &str,
        dimensions: &[&str],
        shape: &[usize],
        scalar: Scalar,
        values: Box<dyn Values + 'a>,
    ) -> Self {
        let names = dimensions.iter().copied().chain(std::iter::repeat(""));
        let named = names.zip(shape).map(|(name, &len)| Dimension::named(name, len));
        let variable = Variable::new(name.to_owned(), scalar, named.collect());
        Self { variable, named_dimensions: dimensions.len(), values }
    }

    /// Marks as missing the cells where `mask` is not 0. It must have the array's shape.
    /// Set any fill value first.
    pub fn mask(mut self, mask: ArrayViewD<'a, u8>) -> Result<Self, Error> {
        let Variable { name, scalar, .. } = &self.variable;
        if mask.shape() != self.variable.shape() {
            return Err(anyhow!("the mask of {name} has another shape than its values"))
                .or_kind(ErrorKind::InvalidArray);
        }
        let fill = self.variable.number("_FillValue");
        let marker = with_scalar!(*scalar, T => {
            bytemuck::bytes_of(&fill.map_or(T::DEFAULT_FILL, T::narrow)).to_vec()
        });
        self.values = Box::new(Masked { values: self.values, marker, mask });
        Ok(self)
    }

    /// Sets an attribute of the CF conventions, such as `calendar`, `axis` or `scale_factor`.
    /// Give a number as text.
    pub fn attribute(self, name: &str, value: &str) -> Self {
        self.with_attribute(name, Attribute::Text(value.to_owned()))
    }

    /// Sets the units. A candidate must have the same units as the reference.
    pub fn units(self, units: &str) -> Self {
        self.attribute("units", units)
    }

    /// Sets the value that marks a missing cell, like `_FillValue` in a file. It may be NaN.
    pub fn fill_value(self, value: f64) -> Self {
        self.with_attribute("_FillValue", Attribute::Floats(vec![value]))
    }

    fn with_attribute(mut self, name: &str, value: Attribute) -> Self {
        self.variable.attributes.retain(|(other, _)| other != name);
        self.variable.attributes.push((name.to_owned(), value));
        self
    }
}

impl fmt::Debug for Array<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Array").field(&self.variable).finish()
    }
}

/// Arrays that one NetCDF file could hold, in order of name as a file's header has them.
#[derive(Clone)]
pub(super) struct Arrays<'a>(Vec<&'a Array<'a>>);

impl<'a> Arrays<'a> {
    pub fn new(arrays: &'a [Array<'a>]) -> Result<Self> {
        ensure!(!arrays.is_empty(), "give at least one array");
        let mut lengths = HashMap::new();
        for Array { variable, named_dimensions, .. } in arrays {
            let (name, rank) = (&variable.name, variable.dimensions.len());
            ensure!(!name.is_empty(), "give every array a name");
            ensure!(
                rank == *named_dimensions,
                "{name} has the shape {:?}, so give {rank} names of dimensions, not {named_dimensions}",
                variable.shape()
            );
            ensure!(rank <= MAX_RANK, "{name} has {rank} dimensions, and the limit is {MAX_RANK}");
            for Dimension { name: dimension, len, .. } in &variable.dimensions {
                let (first, known) = *lengths.entry(dimension).or_insert((name, len));
                ensure!(
                    known == len,
                    "dimension '{dimension}' has length {known} in {first} and {len} in {name}; \
                     give the two dimensions different names"
                );
            }
        }
        let mut sorted = Vec::from_iter(arrays);
        sorted.sort_by_key(|array| &array.variable.name);
        for pair in sorted.windows(2) {
            let name = &pair[0].variable.name;
            ensure!(*name != pair[1].variable.name, "two arrays are named {name}; rename one");
        }
        Ok(Self(sorted))
    }

    pub fn variables(&self) -> Vec<&'a Variable> {
        self.0.iter().map(|array| &array.variable).collect()
    }

    /// The arrays as a run of one file.
    ///
    /// # Safety
    ///
    /// The run borrows the arrays, although its type does not say so. Drop it before `'a` ends.
    pub unsafe fn into_run(self, reading: &run::Reading) -> Result<RunFiles> {
        let variables = self.variables().into_iter().cloned().collect();
        let source: Box<dyn Source + 'a> = Box::new(self);
        // SAFETY: only the lifetime changes, and the caller keeps to the real one.
        let source =
            unsafe { std::mem::transmute::<Box<dyn Source + 'a>, Box<dyn Source>>(source) };
        RunFiles::of_dataset(Dataset::new(ARRAYS.as_ref(), variables, source), reading)
    }
}

impl Source for Arrays<'_> {
    fn open<'a>(&'a self, _: &'a Dataset) -> Result<Box<dyn Reader + 'a>> {
        Ok(Box::new(self.clone()))
    }
}

impl Reader for Arrays<'_> {
    fn unit(&self, variable: usize) -> Option<Vec<usize>> {
        self.0[variable].values.unit()
    }

    fn read(&self, variable: usize, region: &Region, bytes: &mut [u8]) -> Result<()> {
        self.0[variable].values.read(region, bytes)
    }
}
