//! NetCDF files, by a specification of their time and horizontal dimensions.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use serde::Deserialize;

use super::piece::Piece;
use crate::formats::crew::Crew;
use crate::formats::parallel;
use crate::formats::run::{Field, File, NoOutput, Output, Reading, RunFiles, Stream};
use crate::formats::{Axis, Buffer, Dataset, Packing, Reader, Region, Scalar, Variable};
use crate::probtest::tables::{MEAN, MIN};
use crate::stats::{self, RawField, Role, Series};

#[derive(Deserialize)]
pub struct Fields {
    time_dim: Option<String>,
    horizontal_dims: Option<Vec<String>>,
    /// The attribute that holds the one value to leave out.
    fill_value_key: Option<String>,
    /// Whether to add rows for what probtest's own cannot show.
    #[serde(default = "always")]
    pub supplement: bool,
}

fn always() -> bool {
    true
}

impl Fields {
    /// The same in probe's terms.
    pub fn output(&self, pattern: &str) -> Output {
        Output {
            files: vec![pattern.to_owned()],
            time: Some(self.time_dim.clone().unwrap_or("none".to_owned())),
            horizontal: self.horizontal_dims.clone().unwrap_or_default(),
            ..Output::default()
        }
    }

    /// The file `start`, or the files in it that match `pattern`. There may be none.
    pub fn open(&self, start: &Path, pattern: &str) -> Result<Stream> {
        ensure!(
            self.fill_value_key
                .as_deref()
                .is_none_or(|key| ["", "_FillValue", "missing_value"].contains(&key)),
            "fill_value_key in file_specification is _FillValue or missing_value"
        );
        let streams = [("files".to_owned(), self.output(pattern))].into();
        let reading = Reading { streams, streams_only: true, ..Reading::default() };
        let run = match start.exists().then(|| RunFiles::open(start, &reading)) {
            Some(Err(error)) if error.is::<NoOutput>() => RunFiles::default(),
            run => run.transpose()?.unwrap_or_default(),
        };
        let files = run.streams.into_iter().flat_map(|stream| stream.files).collect();
        Ok(Stream { name: String::new(), files, missing: Vec::new() })
    }

    pub(super) fn read(&self, start: &Path, pattern: &str) -> Result<Vec<Piece>> {
        let files = self.open(start, pattern)?.files;
        let crew = files.first().map(|file| Crew::for_files_like(&file.dataset.path));
        let reduce = |(position, file): (usize, File)| {
            let path = file.dataset.path.clone();
            self.pieces(position, file).with_context(|| format!("cannot reduce {}", path.display()))
        };
        let pieces = crew
            .unwrap_or_default()
            .run(|| parallel::each(files.into_par_iter().enumerate(), reduce))?;
        Ok(pieces.into_iter().flatten().collect())
    }

    /// Whether probtest's own tables have this variable.
    pub fn has_row(&self, variable: &Variable, field: &Field) -> bool {
        let has_time = self.time_dim.is_none() || field.axes.contains(&Axis::Time);
        has_time && !variable.name.contains('/') && self.is_on_grid(variable, field)
    }

    fn pieces(&self, position: usize, mut file: File) -> Result<Vec<Piece>> {
        let variables = &file.dataset.variables;
        file.fields.retain(|field| self.is_on_grid(&variables[field.variable], field));
        // Alone, since a step of this table is a time, and not every file has every variable.
        let stream = Stream { name: String::new(), files: vec![file], missing: Vec::new() };
        let run = RunFiles { streams: vec![stream], ..RunFiles::default() };
        let table = stats::reduce_run(&run)?;
        let File { dataset, fields, .. } = &run.streams[0].files[0];
        let reader = dataset.open()?;
        let mut pieces = Vec::new();
        for field in fields {
            let variable = &dataset.variables[field.variable];
            let Some(series) = table.find("", &variable.name) else { continue };
            let is_seen = self.has_row(variable, field);
            if is_seen || series.role == Role::Field {
                let (heights, labels) = heights(dataset, &*reader, variable, series)?;
                let mut piece = Piece {
                    file: position,
                    variable: variable.name.clone(),
                    heights,
                    labels,
                    times: series.steps.iter().map(|step| step.time).collect(),
                    stored: None,
                    physical: series.rows.iter().map(|row| [row.mean, row.min, row.max]).collect(),
                    adds_something: series.rows.iter().any(|row| row.valid > 0),
                };
                if is_seen {
                    self.add_stored(&mut piece, &*reader, variable, field, series)?;
                }
                pieces.push(piece);
            }
        }
        ensure!(
            !pieces.is_empty(),
            "it has no values along the dimensions that file_specification names; correct that, or the pattern"
        );
        Ok(pieces)
    }

    fn is_on_grid(&self, variable: &Variable, field: &Field) -> bool {
        let Some(grids) = &self.horizontal_dims else {
            return field.axes.contains(&Axis::Horizontal);
        };
        let mut names = grids.iter().flat_map(|grid| grid.split(':'));
        names.any(|name| variable.dimensions.iter().any(|dimension| dimension.name == name))
    }

    fn add_stored(
        &self,
        piece: &mut Piece,
        reader: &dyn Reader,
        variable: &Variable,
        field: &Field,
        series: &Series,
    ) -> Result<()> {
        let fill = self.fill_value_key.as_ref().and_then(|key| variable.number(key));
        let view = RawField { reader, field, scalar: variable.scalar, fill };
        let is_plain = Packing::of(variable).is_none()
            && series.rows.iter().all(|row| row.missing + row.nonfinite == 0);
        let mut rows = if is_plain { piece.physical.clone() } else { view.statistics()? };
        // Without its empty row, a field that is all NaN would look like one in probtest's own table.
        let is_lost = series.rows.iter().all(|row| row.valid == 0)
            && rows.iter().all(|row| row[MIN].is_nan());
        let mut pairs = rows.iter().zip(&piece.physical);
        piece.adds_something =
            is_lost || pairs.any(|(stored, own)| !own[MIN].is_nan() && stored != own);
        if let Some(means) = view.running_means()? {
            rows.iter_mut().zip(means).for_each(|(row, mean)| row[MEAN] = mean);
        }
        // A mask makes xarray turn such integers into float32.
        if fill.is_some() && variable.scalar.size() <= 2 {
            rows.iter_mut().for_each(|row| row[MEAN] = f64::from(row[MEAN] as f32));
        }
        piece.stored = Some(rows);
        Ok(())
    }
}

/// The values along the one level dimension; -1 with none; else the levels' numbers.
fn heights(
    dataset: &Dataset,
    reader: &dyn Reader,
    variable: &Variable,
    series: &Series,
) -> Result<(Vec<f64>, Scalar)> {
    let levels = series.levels();
    let labels = match Vec::from_iter(series.extents(Axis::Level))[..] {
        [] => return Ok((vec![-1.0], Scalar::I64)),
        [only] => {
            let group = variable.group();
            dataset.position(&format!("{group}{}", only.name)).or(dataset.position(&only.name))
        }
        _ => None,
    };
    let fits = |labels: &Variable| {
        labels.is_coordinate() && labels.shape() == [levels] && labels.scalar != Scalar::Char
    };
    let Some(position) = labels.filter(|&position| fits(&dataset.variables[position])) else {
        return Ok(((0..levels).map(|level| level as f64).collect(), Scalar::I64));
    };
    let (scalar, mut buffer) = (dataset.variables[position].scalar, Buffer::default());
    let bytes = buffer.bytes(levels * scalar.size());
    reader.read(position, &Region::whole(&[levels]), bytes)?;
    let values = scalar.widen_all(bytes);
    Ok((values, if scalar.is_float() { scalar } else { Scalar::I64 }))
}
