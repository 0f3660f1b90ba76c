//! PyCECT's files of global means, and its way of taking them from CAM's and MPAS's output.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::ect::{Averaging, Mean, RunMeans};
use crate::formats::{self, Buffer, Dataset, Encoding, Format, Reader, Region, Scalar, Sniffed};

/// The means by (variable, run): in a summary, and in the `savefile.nc` of a test.
const MEANS: [&str; 2] = ["global_mean", "gm"];
const NAMES: &str = "vars";
/// The weights of MPAS's cells, edges and vertices, of CAM's columns, and of its latitudes.
const WEIGHTS: [&str; 5] = ["areaCell", "dvEdge", "areaTriangle", "area", "gw"];
const MOST_MEANS: usize = 10_000_000;
const SLAB_CELLS: usize = 1 << 20;

/// A NetCDF file, which may be PyCECT's own or a model's.
pub struct NetcdfFile(Dataset);

impl NetcdfFile {
    /// `None` for a folder or another format.
    pub fn open(path: &Path) -> Result<Option<Self>> {
        let is_netcdf = path.is_file() && Sniffed::new(path)?.format == Some(Format::Netcdf);
        is_netcdf.then(|| formats::open(path).map(Self)).transpose()
    }

    /// The runs of a summary or a saved test; `None` for any other file.
    pub fn runs(&self) -> Result<Option<Vec<RunMeans>>> {
        let Self(dataset) = self;
        let (Some(names), Some(means)) =
            (dataset.position(NAMES), MEANS.iter().find_map(|name| dataset.position(name)))
        else {
            return Ok(None);
        };
        let damaged =
            || format!("cannot read {} as PyCECT's means; write it again", dataset.path.display());
        self.read_runs(names, means).map(Some).with_context(damaged)
    }

    fn read_runs(&self, names: usize, means: usize) -> Result<Vec<RunMeans>> {
        let Self(dataset) = self;
        let (name_shape, shape) =
            (dataset.variables[names].shape(), dataset.variables[means].shape());
        ensure!(
            shape.len() == 2 && name_shape.first() == shape.first() && !shape.contains(&0),
            "it has no row of means for each name in {NAMES}"
        );
        ensure!(
            [&name_shape, &shape].iter().all(|shape| Region::whole(shape).cells() <= MOST_MEANS),
            "it has over {MOST_MEANS} values"
        );
        let reader = dataset.open()?;
        let (names, values) =
            (self.names(&*reader, names)?, self.values(&*reader, means, &Region::whole(&shape))?);
        let runs = Vec::from_iter((0..shape[1]).map(|run| {
            let means = values.chunks(shape[1]).map(|row| Mean::given(row[run]));
            by_area(
                format!("{}#{}", dataset.path.display(), run + 1),
                names.iter().cloned().zip(means).collect(),
            )
        }));
        ensure!(runs[0].means.len() == shape[0], "a name in {NAMES} is there twice");
        Ok(runs)
    }

    /// Summaries have padded characters, and saved tests have strings.
    fn names(&self, reader: &dyn Reader, position: usize) -> Result<Vec<String>> {
        let variable = &self.0.variables[position];
        let (Encoding::Binary, Scalar::Char, shape @ &[count, len @ (1..)]) =
            (&variable.encoding, variable.scalar, &variable.shape()[..])
        else {
            anyhow::bail!("{NAMES} is not a list of names")
        };
        let mut bytes = vec![0; count * len];
        reader.read(position, &Region::whole(shape), &mut bytes)?;
        let names = bytes.chunks(len).map(String::from_utf8_lossy);
        Ok(names.map(|name| name.trim_matches([' ', '\0']).to_owned()).collect())
    }

    /// Physical values; NaN for a missing cell.
    fn values(&self, reader: &dyn Reader, position: usize, region: &Region) -> Result<Vec<f64>> {
        let variable = &self.0.variables[position];
        ensure!(
            variable.encoding == Encoding::Binary && variable.scalar != Scalar::Char,
            "{} does not hold numbers",
            variable.name
        );
        let mut buffer = Buffer::default();
        let bytes = buffer.bytes(region.cells() * variable.scalar.size());
        reader.read(position, region, bytes)?;
        Ok(variable.physical(bytes, &[]))
    }

    /// The means of those of `variables` that a model's file has, weighted by area, at `step` of
    /// their first dimension. `None` if it holds no areas.
    pub fn weighted<'a>(
        &self,
        variables: impl Iterator<Item = &'a String>,
        step: usize,
    ) -> Result<Option<RunMeans>> {
        let Self(dataset) = self;
        let reader = dataset.open()?;
        let mut areas = Vec::new();
        for position in WEIGHTS.iter().filter_map(|name| dataset.position(name)) {
            if let [dimension] = &dataset.variables[position].dimensions[..] {
                let weights = self.values(&*reader, position, &Region::whole(&[dimension.len]))?;
                areas.push((&dimension.name, weights));
            }
        }
        if areas.is_empty() {
            return Ok(None);
        }
        let mut run = by_area(dataset.path.display().to_string(), BTreeMap::new());
        for (name, position) in variables.filter_map(|name| Some((name, dataset.position(name)?))) {
            let dimensions = &dataset.variables[position].dimensions;
            let along = |name: &String| dimensions.iter().position(|own| own.name == *name);
            let found = areas.iter().find_map(|(name, weights)| Some((along(name)?, weights)));
            let context = || format!("cannot average {name} in {}", run.name);
            let (axis, weights) = found.with_context(|| {
                format!("{}: it has none of the weights {}", context(), WEIGHTS.join(", "))
            })?;
            ensure!(
                axis > 0 && weights.len() == dimensions[axis].len,
                "{}: time must be its first dimension",
                context()
            );
            ensure!(
                step < dimensions[0].len,
                "{}: it has {} steps, counted from 0; choose an earlier --step",
                context(),
                dimensions[0].len
            );
            let mean = self.mean(&*reader, position, step, axis, weights).with_context(context)?;
            run.means.insert(name.clone(), mean);
        }
        Ok(Some(run))
    }

    /// Levels weigh alike. A missing cell makes it NaN: PyCECT's means are over whole fields.
    fn mean(
        &self,
        reader: &dyn Reader,
        position: usize,
        step: usize,
        axis: usize,
        weights: &[f64],
    ) -> Result<Mean> {
        let mut region = Region::whole(&self.0.variables[position].shape());
        (region.start[0], region.count[0]) = (step, 1);
        let (mut sum, mut total) = (0.0, 0.0);
        for slab in region.slabs(reader.unit(position).as_deref(), SLAB_CELLS) {
            let values = self.values(reader, position, &slab)?;
            let same_weight = values.chunks(slab.count[axis + 1..].iter().product());
            for (values, weight) in
                same_weight.zip(weights[slab.start[axis]..slab.end(axis)].iter().cycle())
            {
                sum += weight * values.iter().sum::<f64>();
                total += weight * values.len() as f64;
            }
        }
        Ok(Mean::given(sum / total))
    }
}

fn by_area(name: String, means: BTreeMap<String, Mean>) -> RunMeans {
    RunMeans { name, means, averaging: Averaging::Area, ..RunMeans::default() }
}
