//! A run's output as streams of files, with the meaning of every dimension settled.
//!
//! [`Run::open`] finds the files (`folder`), reads their headers, infers the time and horizontal
//! dimensions (`axes`), reads the times (`clock`) and sorts the files into streams (`streams`).
//! It reads no field.

mod axes;
pub(super) mod calendar;
mod clock;
mod folder;
mod reading;
mod streams;
mod time_units;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::{Axis, Dataset, Encoding, Region};
use crate::formats::parallel;
use crate::formats::{Scalar, unformatted};
pub use clock::Clock;
pub use folder::BY_NAME;
pub use reading::{Output, Patterns, Reading};
pub use time_units::{Conversion, measures_time, same_units, split_calendar, with_calendar};

/// A run's output, with headers and times read.
pub struct Run {
    /// Sorted by name. A declared stream that has no files is left out.
    pub streams: Vec<Stream>,
    /// What was asked for, with what was inferred.
    pub reading: Reading,
    /// The files and variables that hold data but are not read, each with the reason.
    pub unread: Vec<String>,
}

/// Files that form one time series.
pub struct Stream {
    pub name: String,
    /// In order of time, or else of name.
    pub files: Vec<File>,
    /// The user's markers for missing cells.
    pub missing: Vec<f64>,
}

/// One file of a stream.
pub struct File {
    /// Relative to the run.
    pub name: String,
    pub dataset: Dataset,
    /// The variables that were asked for, text among them.
    pub fields: Vec<Field>,
    pub clocks: Vec<Clock>,
    /// Whether any variable has a time dimension. If none does, the file is one step.
    pub has_steps: bool,
}

impl File {
    /// Whether the field holds the times, or the values along a level dimension.
    pub fn is_label(&self, field: &Field) -> bool {
        let variable = &self.dataset.variables[field.variable];
        (variable.is_coordinate() && field.axes != [Axis::Horizontal])
            || field.clock.is_some_and(|clock| self.clocks[clock].name == variable.name)
    }
}

/// A variable as it is to be read.
pub struct Field {
    /// Its position in the dataset.
    pub variable: usize,
    /// The meaning of each dimension; at most one is time.
    pub axes: Vec<Axis>,
    /// All of it but the halo.
    pub region: Region,
    /// The position of its times in [`File::clocks`].
    pub clock: Option<usize>,
}

impl Field {
    /// The number of steps, levels or cells.
    pub fn len(&self, axis: Axis) -> usize {
        self.dimensions(axis).map(|d| self.region.count[d]).product()
    }

    /// The positions of the dimensions that have this meaning.
    pub fn dimensions(&self, axis: Axis) -> impl DoubleEndedIterator<Item = usize> + '_ {
        (0..self.axes.len()).filter(move |&d| self.axes[d] == axis)
    }
}

/// The error for a folder with nothing to read, which for a candidate is a verdict.
#[derive(Debug)]
pub struct NoOutput(pub PathBuf);

impl std::fmt::Display for NoOutput {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{} holds no model output; see whether the run wrote any, and that the file patterns match it",
            self.0.display()
        )
    }
}

impl std::error::Error for NoOutput {}

impl Run {
    /// Takes the records of its Fortran unformatted files as `scalar`s. Gives the number of those files.
    pub fn retype_records(&mut self, scalar: Scalar) -> Result<usize> {
        let mut count = 0;
        let files = self.streams.iter_mut().flat_map(|stream| &mut stream.files);
        for file in files.filter(|file| unformatted::is_unformatted(&file.dataset)) {
            let typed = unformatted::open_as(&file.dataset.path, scalar)?;
            for field in &mut file.fields {
                let shapes = [&file.dataset, &typed]
                    .map(|d| d.variables.get(field.variable).map(|v| v.shape()));
                ensure!(
                    shapes[0].as_ref() == Some(&field.region.count),
                    "--records cannot go with --halo"
                );
                field.region.count =
                    shapes[1].clone().context("a file changed while it was read")?;
            }
            file.dataset = typed;
            count += 1;
        }
        Ok(count)
    }

    /// Opens a folder or a single file.
    pub fn open(path: &Path, reading: &Reading) -> Result<Self> {
        let found = folder::find(path, reading)?;
        let mut run = Self { streams: Vec::new(), reading: reading.clone(), unread: found.unread };
        for (declared, datasets) in found.groups {
            let output = reading.streams.get(&declared).unwrap_or(&reading.inferred);
            let files = run
                .describe(&declared, output, datasets)
                .with_context(|| format!("in {}", path.display()))?;
            let groups = match declared.as_str() {
                "" => streams::infer(files, &found.run_name),
                _ => vec![(declared, files)],
            };
            for (name, mut files) in groups {
                streams::order(&mut files)?;
                run.streams.push(Stream { name, files, missing: output.missing.clone() });
            }
        }
        if run.streams.is_empty() {
            return Err(NoOutput(path.to_owned()).into());
        }
        run.streams.sort_by(|a, b| a.name.cmp(&b.name));
        run.reading.axes.retain(|_, known| !known.is_empty());
        run.unread.sort();
        run.unread.dedup();
        Ok(run)
    }

    fn describe(
        &mut self,
        stream: &str,
        output: &Output,
        datasets: Vec<(String, Dataset)>,
    ) -> Result<Vec<File>> {
        let (include, exclude) =
            (Patterns::names(&output.include)?, Patterns::names(&output.exclude)?);
        // A misspelt name is caught on the reference. In a candidate it is a difference to report.
        if self.reading.axes.get(stream).is_none_or(|known| known.is_empty()) {
            axes::check_names(output, datasets.iter().map(|(_, dataset)| dataset))?;
        }
        let known = self.reading.axes.entry(stream.to_owned()).or_default();
        let mut described = Vec::new();
        for (name, dataset) in datasets {
            let all = axes::assign(&dataset, output, known);
            let mut fields = Vec::new();
            for (position, (variable, axes)) in dataset.variables.iter().zip(&all).enumerate() {
                if exclude.matches(&variable.name)
                    || !(output.include.is_empty() || include.matches(&variable.name))
                {
                    continue;
                }
                if let Encoding::Unsupported(kind) = variable.encoding {
                    self.unread.push(format!("variable {} ({kind})", variable.name));
                    continue;
                }
                let region = axes::without_halo(variable, axes, output)?;
                fields.push(Field { variable: position, axes: axes.clone(), region, clock: None });
            }
            let has_steps = all.iter().any(|axes| axes.contains(&Axis::Time));
            described.push(File { name, dataset, fields, clocks: Vec::new(), has_steps });
        }
        ensure!(
            output.include.is_empty() || described.iter().any(|file| !file.fields.is_empty()),
            "no variable is left by include = {:?}; correct the patterns",
            output.include
        );
        if output.time.as_deref() != Some("none") {
            let wind = |file: &mut File| {
                clock::attach(file)
                    .with_context(|| format!("cannot read the times of {}", file.name))
            };
            parallel::each(&mut described, wind)?;
        }
        Ok(described)
    }
}
