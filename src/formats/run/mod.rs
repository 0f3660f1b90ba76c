//! A run's output as streams of files, with the meaning of every dimension settled.
//!
//! [`RunFiles::open`] finds the files (`folder`), reads their headers, infers the time and horizontal
//! dimensions (`axes`), reads the times (`clock`) and sorts the files into streams (`streams`).
//! It reads no field. Each file, in a stream or not, gets an entry in the `inventory`.

mod auxiliary;
mod axes;
pub(super) mod calendar;
mod clock;
mod folder;
pub mod inventory;
mod listing;
mod mesh;
mod names;
mod reading;
pub mod sample;
pub mod stated;
mod stores;
mod streams;
mod time_units;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::{Attribute, Axis, Dataset, HALO, Region, Variable};
use crate::formats::crew::Crew;
use crate::formats::parallel;
use crate::formats::text::{self, free};
use crate::formats::{Scalar, unformatted};
pub use auxiliary::{is_auxiliary, is_named_so};
pub use clock::{Clock, MAX_STEPS};
pub use folder::has_data_extension;
use inventory::{Class, FileEntry, Ignores, Inventory, Omission, VariableEntry};
use listing::Listed;
pub use reading::{Output, Patterns, RawFiles, Reading};
use sample::Sample;
pub use stores::{has_unread_arrays, parts_of};
pub(crate) use streams::template;
pub use time_units::{Conversion, measures_time, same_units, split_calendar, with_calendar};

/// A run's output, with headers and times read.
#[derive(Default)]
pub struct RunFiles {
    /// Sorted by name. A declared stream that has no files is left out.
    pub streams: Vec<Stream>,
    /// What was asked for, with what was inferred.
    pub reading: Reading,
    /// All but the `unscanned` files.
    pub inventory: Inventory,
    /// The files that are free text or bytes. Only a pass over each one tells which.
    pub unscanned: Vec<Unscanned>,
    /// The threads that suit its file system.
    pub crew: Crew,
}

/// A file in none of the formats that hold variables.
pub struct Unscanned {
    /// As the inventory has it.
    pub name: String,
    pub path: PathBuf,
    pub auxiliary: bool,
    /// Set if it is free text that was read as output, into this stream.
    pub stream: Option<String>,
}

/// Files that form one time series.
pub struct Stream {
    pub name: String,
    /// In order of time, or else of name.
    pub files: Vec<File>,
    /// The user's markers for missing cells.
    pub missing: Vec<f64>,
}

impl Stream {
    /// Its groups in the order in which they were written, if it has several.
    fn savepoints(&self) -> Option<Vec<String>> {
        let variables = self.files.iter().flat_map(|file| &file.dataset.variables);
        // The columns of a text may have a slash in their names.
        let binary = variables.filter(|own| own.encoding == super::Encoding::Binary);
        let groups = binary.filter_map(|own| own.group().strip_suffix('/'));
        let mut seen = HashSet::new();
        let names: Vec<_> = groups.filter(|name| seen.insert(*name)).map(str::to_owned).collect();
        (names.len() > 1).then_some(names)
    }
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
    /// The variables that the user leaves out.
    omitted: Vec<(String, Omission)>,
}

impl File {
    /// All of a dataset whose format gives the meaning of each dimension.
    pub fn whole(name: String, dataset: Dataset) -> Self {
        let fields = dataset.variables.iter().enumerate().map(|(variable, own)| Field {
            variable,
            axes: own.dimensions.iter().map(|d| d.axis.unwrap_or(Axis::Horizontal)).collect(),
            region: Region::whole(&own.shape()),
            clock: None,
        });
        let fields = fields.collect();
        Self { name, dataset, fields, clocks: Vec::new(), has_steps: true, omitted: Vec::new() }
    }

    /// Whether the field holds the times, or the values along a level dimension.
    pub fn is_label(&self, field: &Field) -> bool {
        let variable = &self.dataset.variables[field.variable];
        (variable.is_coordinate() && field.axes != [Axis::Horizontal])
            || field.clock.is_some_and(|clock| self.clocks[clock].name == variable.name)
    }
}

/// A variable as it is to be read.
#[derive(Clone)]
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

/// Takes the halo that the file declares off the horizontal dimensions. Tells if there was any.
fn cut_own_halo(variable: &Variable, axes: &[Axis], region: &mut Region) -> bool {
    let Some(Attribute::Integers(widths)) = variable.attribute(HALO) else { return false };
    let cells = region.cells();
    for (d, &[start, end]) in widths.as_chunks().0.iter().enumerate() {
        if axes[d] == Axis::Horizontal && start + end < region.count[d] as i128 {
            region.start[d] = start as usize;
            region.count[d] -= (start + end) as usize;
        }
    }
    region.cells() < cells
}

/// The error for a folder with nothing to read, which for a candidate is a verdict.
#[derive(Debug)]
pub struct NoOutput(pub PathBuf);

impl std::fmt::Display for NoOutput {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{} holds no model output that probe can read; check that the run wrote output, and \
             that the file patterns match it",
            self.0.display()
        )
    }
}

impl std::error::Error for NoOutput {}

impl RunFiles {
    /// Every file with its stream, stream by stream.
    pub fn files(&self) -> impl Iterator<Item = (&Stream, &File)> {
        self.streams.iter().flat_map(|stream| stream.files.iter().map(move |file| (stream, file)))
    }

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
        found.crew.clone().run(|| Self::assemble(path, found, reading))
    }

    /// A run of one dataset, which need not be a file.
    pub fn of_dataset(dataset: Dataset, reading: &Reading) -> Result<Self> {
        let path = dataset.path.clone();
        let found = folder::single(path.display().to_string(), dataset, reading)?;
        Self::assemble(&path, found, reading)
    }

    fn assemble(path: &Path, found: folder::Found, reading: &Reading) -> Result<Self> {
        let mut run = Self { reading: reading.clone(), crew: found.crew, ..Self::default() };
        for (declared, datasets) in found.groups {
            let output = reading.streams.get(&declared).unwrap_or(&reading.inferred);
            let files = run
                .describe(&declared, output, datasets)
                .with_context(|| format!("in {}", path.display()))?;
            let groups = match declared.as_str() {
                "" => streams::infer(files, &found.run_name),
                _ => vec![(declared, files)],
            };
            for (mut name, mut files) in groups {
                streams::order(&mut files)?;
                if output.files.is_empty() && reading.streams.contains_key(&name) {
                    name = format!("./{name}");
                }
                run.streams.push(Stream { name, files, missing: output.missing.clone() });
            }
        }
        if run.streams.is_empty() {
            return Err(NoOutput(path.to_owned()).into());
        }
        run.streams.sort_by(|a, b| a.name.cmp(&b.name));
        run.reading.axes.retain(|_, known| !known.is_empty());
        run.take_inventory(found.others, &found.auxiliary, &found.run_name)?;
        run.take_statements()?;
        Ok(run)
    }

    /// Adds to the inventory what the files state, unless the user leaves it out.
    fn take_statements(&mut self) -> Result<()> {
        let (Reading { streams, inferred, ignored, .. }, inventory) =
            (&self.reading, &mut self.inventory);
        let mut rules = HashMap::new();
        for Stream { name, files, .. } in &self.streams {
            inventory.add_stated(name, files.iter().map(|file| &file.dataset.statements));
            let output = streams.get(name).unwrap_or(inferred);
            let patterns = [Patterns::names(&output.include)?, Patterns::names(&output.exclude)?];
            rules.insert(&**name, (&*files[0].name, output.include.is_empty(), patterns));
        }
        inventory.drop_orphans();
        inventory.retain_stated(|stream, name, _| {
            let (_, takes_all, [include, _]) = &rules[stream];
            *takes_all || include.matches(name) || include.matches(stated::owner(name))
        });
        let ignores = Ignores::new(ignored)?;
        inventory.omit_stated(|stream, name, _| {
            let (file, _, [_, exclude]) = &rules[stream];
            let ignored = [file, stream].into_iter().find_map(|own| ignores.variable(own, name));
            ignored.or(exclude.matches(name).then_some(Omission::Excluded))
        });
        Ok(())
    }

    fn take_inventory(
        &mut self,
        others: Vec<Listed>,
        auxiliary: &HashSet<String>,
        run_name: &str,
    ) -> Result<()> {
        let is_auxiliary =
            |stream: &Stream| stream.files.iter().all(|file| auxiliary.contains(&file.name));
        // Files that are the run's only output are no inputs, whatever their names.
        let has_other_output = !self.streams.iter().all(is_auxiliary);
        let Inventory { files, variables, savepoints, .. } = &mut self.inventory;
        for stream in &self.streams {
            let fields = || stream.files.iter().flat_map(|file| &file.fields);
            let class = match fields().any(|field| field.len(Axis::Time) > 0) {
                true => Class::Numbers { stream: stream.name.clone() },
                false => Class::LeftOut(Omission::NoValues),
            };
            let auxiliary = has_other_output && is_auxiliary(stream);
            savepoints.extend(stream.savepoints().map(|names| (stream.name.clone(), names)));
            for file in &stream.files {
                let name = streams::without_run_name(&file.name, run_name);
                if free::is_free_text(&file.dataset) {
                    let (path, stream) = (file.dataset.path.clone(), Some(stream.name.clone()));
                    self.unscanned.push(Unscanned { name, path, auxiliary, stream });
                } else {
                    let mut entry = FileEntry { auxiliary, ..FileEntry::new(name, class.clone()) };
                    if unformatted::is_unformatted(&file.dataset) {
                        entry.sample = Sample::of_file(&file.dataset.path)?;
                    }
                    files.push(entry);
                }
                variables.extend(file.omitted.iter().cloned().map(|(variable, omission)| {
                    VariableEntry { stream: stream.name.clone(), variable, omission }
                }));
            }
        }
        variables.sort();
        variables.dedup();
        for Listed { name, path, class, .. } in others {
            let auxiliary = auxiliary.contains(&name);
            let name = streams::without_run_name(&name, run_name);
            match class {
                Some(class) => files.push(FileEntry { auxiliary, ..FileEntry::new(name, class) }),
                None => self.unscanned.push(Unscanned { name, path, auxiliary, stream: None }),
            }
        }
        Ok(())
    }

    fn describe(
        &mut self,
        stream: &str,
        output: &Output,
        mut datasets: Vec<(String, Dataset)>,
    ) -> Result<Vec<File>> {
        text::split_steps(&mut datasets, self.reading.splitting(output))?;
        if let Some(time) = &output.time {
            text::choose_time(&mut datasets, time);
        }
        let (include, exclude) =
            (Patterns::names(&output.include)?, Patterns::names(&output.exclude)?);
        // A misspelt name is caught on the reference. In a candidate it is a difference to report.
        if self.reading.axes.get(stream).is_none_or(|known| known.is_empty()) {
            axes::check_names(output, datasets.iter().map(|(_, dataset)| dataset))?;
        }
        let ignores = Ignores::new(&self.reading.ignored)?;
        let cuts_own_halos = output.halo.is_empty() && !self.reading.manner.whole_fields;
        let known = self.reading.axes.entry(stream.to_owned()).or_default();
        let mut described = Vec::new();
        for (name, dataset) in datasets {
            let all = axes::assign(&dataset, output, known);
            let (mut fields, mut omitted) = (Vec::new(), Vec::new());
            for (position, (variable, axes)) in dataset.variables.iter().zip(&all).enumerate() {
                let own = &variable.name;
                let is_wanted =
                    (output.include.is_empty() || include.matches(own)) && !exclude.matches(own);
                let ignored =
                    [&name, stream].into_iter().find_map(|holder| ignores.variable(holder, own));
                if let Some(omission) = ignored.or((!is_wanted).then_some(Omission::Excluded)) {
                    omitted.push((own.clone(), omission));
                    continue;
                }
                let mut region = axes::without_halo(variable, axes, output)?;
                if cuts_own_halos && cut_own_halo(variable, axes, &mut region) {
                    omitted.push((format!("{own}.halo"), Omission::Halo));
                }
                fields.push(Field { variable: position, axes: axes.clone(), region, clock: None });
            }
            ensure!(
                fields.iter().all(|field| field.len(Axis::Time) <= MAX_STEPS),
                "{name} has more steps than the limit of {MAX_STEPS}; write shorter files"
            );
            let has_steps = all.iter().any(|axes| axes.contains(&Axis::Time));
            described.push(File { name, dataset, fields, clocks: Vec::new(), has_steps, omitted });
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
            // In a log, `time` is as likely a timer.
            let timed = described.iter_mut().filter(|file| !free::is_free_text(&file.dataset));
            parallel::each(Vec::from_iter(timed), wind)?;
        }
        Ok(described)
    }
}
