//! Values that are known once a header is parsed: all of a text file's, and made-up coordinates.

use anyhow::Result;

use crate::formats::{Axis, Dataset, Dimension, Number, Reader, Region, Scalar, Source, Variable};

/// All values of one variable.
pub struct Known {
    values: Box<dyn Bytes>,
    size: usize,
}

/// Lets a vector of any type stay where it is, since a long table fills much of the memory.
trait Bytes: Send + Sync {
    fn bytes(&self) -> &[u8];
}

impl<T: Number> Bytes for Vec<T> {
    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(self)
    }
}

impl Known {
    pub fn of<T: Number>(values: impl IntoIterator<Item = T>) -> Self {
        Self { values: Box::new(Vec::from_iter(values)), size: size_of::<T>() }
    }

    pub fn read(&self, shape: &[usize], region: &Region, bytes: &mut [u8]) {
        region.copy(self.size, (&Region::whole(shape), self.values.bytes()), (region, bytes));
    }
}

/// The variable that labels a new dimension of its own name.
pub fn coordinate(axis: Axis, name: &str, values: impl Iterator<Item = f64>) -> (Variable, Known) {
    let values = Known::of(values);
    let dimensions = vec![Dimension::along(axis, name, values.values.bytes().len() / values.size)];
    (Variable::new(name.to_owned(), Scalar::F64, dimensions), values)
}

pub fn sorted_distinct<T: Ord>(values: impl Iterator<Item = T>) -> Vec<T> {
    std::collections::BTreeSet::from_iter(values).into_iter().collect()
}

/// A dataset that needs its file no more.
pub fn dataset(path: &std::path::Path, parts: Vec<(Variable, Known)>) -> Dataset {
    let (variables, values): (_, Vec<_>) = parts.into_iter().unzip();
    Dataset::new(path, variables, Box::new(values))
}

impl Source for Vec<Known> {
    fn open<'a>(&'a self, dataset: &'a Dataset) -> Result<Box<dyn Reader + 'a>> {
        Ok(Box::new(InMemory(dataset, self)))
    }
}

struct InMemory<'a>(&'a Dataset, &'a [Known]);

impl Reader for InMemory<'_> {
    fn read(&self, variable: usize, region: &Region, bytes: &mut [u8]) -> Result<()> {
        self.1[variable].read(&self.0.variables[variable].shape(), region, bytes);
        Ok(())
    }
}
