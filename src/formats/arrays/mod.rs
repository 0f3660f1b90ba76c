//! Formats that are little more than arrays in files: Zarr, NumPy, Serialbox and raw binary.
//!
//! Each parser fills an [`Arrays`]. An array is some [`RecordStore`], which find the stored bytes, and
//! an [`Element`], which says what one record holds. Each member of the element is a variable.
//!
//! docs/formats.md says why the headers are parsed here, and not by a crate for each format.

mod element;
mod flat;
mod json;
pub mod mitgcm;
pub mod numpy;
pub mod raw;
pub mod serialbox;
pub mod zarr;

use std::any::Any;
use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use super::known::Known;
use super::{Attribute, Dataset, Dimension, MAX_RANK, Reader, Region, Source, Variable};
use element::{Element, Member};

const MOST_VARIABLES: usize = 1 << 22;

type Attributes = Vec<(String, Attribute)>;

/// An array of stored records. `path` is that of the dataset, or of a copy of it.
trait RecordStore: Send + Sync {
    /// As [`Reader::unit`].
    fn unit(&self) -> Option<Vec<usize>> {
        None
    }

    /// Fills `bytes` with the region's records in row-major order, each as it is stored.
    fn read(&self, path: &Path, region: &Region, bytes: &mut [u8]) -> Result<()>;

    /// The shape of what must be written as a whole.
    fn write_unit(&self) -> Option<Vec<usize>> {
        self.unit()
    }

    /// Has `edit` change the records of a region that is made of whole write units.
    fn update(&self, path: &Path, region: &Region, edit: &dyn Fn(&mut [u8])) -> Result<()>;
}

enum ArrayValues {
    Known(Known),
    Stored(StoredArray),
}

struct StoredArray {
    records: Arc<dyn RecordStore>,
    record_size: usize,
    member: Member,
}

/// The variables of a dataset, while a parser finds them.
#[derive(Default)]
struct Arrays(Vec<(Variable, ArrayValues)>);

impl Arrays {
    fn add(
        &mut self,
        name: &str,
        dimensions: &[Dimension],
        attributes: &Attributes,
        element: &Element,
        records: impl RecordStore + 'static,
    ) {
        let records: Arc<dyn RecordStore> = Arc::new(records);
        for member in &element.members {
            let variable = member.variable(name, dimensions, attributes);
            let (records, member) = (records.clone(), member.clone());
            let stored = StoredArray { records, record_size: element.size, member };
            self.0.push((variable, ArrayValues::Stored(stored)));
        }
    }

    fn add_known(&mut self, (variable, values): (Variable, Known)) {
        self.0.push((variable, ArrayValues::Known(values)));
    }

    fn check_count(&self) -> Result<()> {
        ensure!(
            self.0.len() <= MOST_VARIABLES,
            "it has more variables than the limit of {MOST_VARIABLES}; write fewer"
        );
        Ok(())
    }

    fn finish(self, path: &Path) -> Result<Dataset> {
        self.check_count()?;
        let (variables, values): (Vec<Variable>, Vec<_>) = self.0.into_iter().unzip();
        let mut names = HashSet::new();
        if let Some(twice) = variables.iter().find(|variable| !names.insert(&variable.name)) {
            bail!("it has two variables named {}; rename one", twice.name);
        }
        Ok(Dataset::new(path, variables, Box::new(values)))
    }
}

/// The bytes that an array takes. Every later product of these sizes is then safe.
fn bytes_of(shape: &[usize], record_size: usize) -> Result<usize> {
    ensure!(shape.len() <= MAX_RANK, "an array has more dimensions than the limit of {MAX_RANK}");
    let most =
        shape.iter().try_fold(record_size.max(1), |bytes, len| bytes.checked_mul(*len.max(&1)));
    ensure!(most.is_some_and(|bytes| bytes < 1 << 60), "the shape {shape:?} is far too large");
    Ok(shape.iter().product::<usize>() * record_size)
}

/// The dimensions of an array that does not name them.
fn unnamed(shape: &[usize]) -> Vec<Dimension> {
    (0..).zip(shape).map(|(d, &len)| Dimension::named(&format!("phony_dim_{d}"), len)).collect()
}

impl Source for Vec<ArrayValues> {
    fn open<'a>(&'a self, dataset: &'a Dataset) -> Result<Box<dyn Reader + 'a>> {
        Ok(Box::new(ArrayReader { dataset, values: self }))
    }

    fn as_any(&self) -> Option<&dyn Any> {
        Some(self)
    }
}

struct ArrayReader<'a> {
    dataset: &'a Dataset,
    values: &'a [ArrayValues],
}

impl Reader for ArrayReader<'_> {
    fn unit(&self, variable: usize) -> Option<Vec<usize>> {
        let ArrayValues::Stored(stored) = &self.values[variable] else { return None };
        Some([stored.records.unit()?, stored.member.shape.clone()].concat())
    }

    fn read(&self, variable: usize, region: &Region, bytes: &mut [u8]) -> Result<()> {
        match &self.values[variable] {
            _ if bytes.is_empty() => {}
            ArrayValues::Known(known) => {
                known.read(&self.dataset.variables[variable].shape(), region, bytes)
            }
            ArrayValues::Stored(stored) => stored.read(&self.dataset.path, region, bytes)?,
        }
        Ok(())
    }
}

impl StoredArray {
    /// The records that a region of the variable touches.
    fn records_of(&self, region: &Region) -> Region {
        region.leading(region.start.len() - self.member.shape.len())
    }

    fn read(&self, path: &Path, region: &Region, bytes: &mut [u8]) -> Result<()> {
        let (member, mut records) = (&self.member, self.records_of(region));
        if member.is_all_of(self.record_size) {
            self.records.read(path, &records, bytes)?;
            member.swap(bytes);
            return Ok(());
        }
        let mut stored = vec![0; records.cells() * self.record_size];
        self.records.read(path, &records, &mut stored)?;
        let values = member.gather(&stored, self.record_size);
        records.start.resize(region.start.len(), 0);
        records.count.extend(&member.shape);
        region.copy(member.scalar.size(), (&records, &values), (region, bytes));
        Ok(())
    }
}

/// Gives new values to one variable of a dataset, in a copy that shares no file with it.
pub struct Editor<'a> {
    stored: &'a StoredArray,
    rank: usize,
    copy: &'a Path,
}

impl<'a> Editor<'a> {
    pub fn new(dataset: &'a Dataset, variable: usize, copy: &'a Path) -> Result<Self> {
        let values = dataset.source.as_any().and_then(<dyn Any>::downcast_ref::<Vec<ArrayValues>>);
        let ArrayValues::Stored(stored) = &values.context("it is not an array")?[variable] else {
            bail!("it is metadata, not an array");
        };
        let variable = &dataset.variables[variable];
        ensure!(
            stored.member.is_number() && variable.quantization().is_none(),
            "it is stored so coarsely that the noise would be lost; store it as plain float32 or float64"
        );
        Ok(Self { stored, rank: variable.dimensions.len(), copy })
    }

    /// What the regions for [`Self::put`] have to be made of.
    pub fn unit(&self) -> Vec<usize> {
        let inner = &self.stored.member.shape;
        let outer = self.stored.records.write_unit();
        [&outer.unwrap_or_else(|| vec![1; self.rank - inner.len()])[..], inner].concat()
    }

    /// `bytes` are as [`Reader::read`] gives them, and are spoilt.
    pub fn put(&self, region: &Region, bytes: &mut [u8]) -> Result<()> {
        let StoredArray { records, record_size, member } = self.stored;
        member.swap(bytes);
        let edit = |stored: &mut [u8]| member.scatter(bytes, stored, *record_size);
        records.update(self.copy, &self.stored.records_of(region), &edit)
    }
}
