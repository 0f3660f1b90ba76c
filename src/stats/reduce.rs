//! From a run's files to its table.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::rows::Rows;
use super::stamps::{self, is_stamp, short_text};
use super::{Extent, Role, Series, Step, Storage, Table, Timing};
use crate::formats::grib::FORMAT_1_NAME;
use crate::formats::run::inventory::{Class, Digest, FileEntry, Ignores, Inventory, TextDigests};
use crate::formats::run::{Field, File, Reading, RunFiles, Stream, Unscanned};
use crate::formats::statements::Statements;
use crate::formats::text::{self, free};
use crate::formats::{
    Axis, Dataset, Encoding, Packing, Reader, Scalar, StepBatches, parallel, unformatted,
};

/// The most rows that a table may have. Each takes 128 bytes.
pub const MAX_ROWS: usize = 20_000_000;
/// Files are reduced in groups of about this many rows, since their rows are copied into the table.
const GROUP_ROWS: usize = 1 << 18;
/// A table keeps a text variable of up to this many bytes, so that a failure can show it.
const LONGEST_KEPT_TEXT: usize = 1024;

/// Reads and reduces a folder or a file.
pub fn reduce(run: &Path, reading: &Reading) -> Result<Table> {
    reduce_run(&RunFiles::open(run, reading)?).with_context(|| format!("in {}", run.display()))
}

/// Reduces a run that is open already.
pub fn reduce_run(run: &RunFiles) -> Result<Table> {
    run.crew.run(|| table_of(run))
}

fn rows_of(field: &Field) -> usize {
    field.len(Axis::Time) * field.len(Axis::Level)
}

/// The series of all files that hold variables. What they tell of the inventory is added to it.
fn reduce_files(run: &RunFiles, inventory: &mut Inventory) -> Result<Vec<Series>> {
    let mut all = BTreeMap::<_, (&Stream, usize, Option<Series>)>::new();
    let (mut groups, mut rows, mut group_start) = (vec![Vec::new()], 0usize, 0);
    for (stream, file) in run.files() {
        if rows - group_start >= GROUP_ROWS {
            groups.push(Vec::new());
            group_start = rows;
        }
        groups.last_mut().expect("it starts with one").push((stream, file));
        for field in &file.fields {
            let key = (&*stream.name, &*file.dataset.variables[field.variable].name);
            let (_, own_rows, _) = all.entry(key).or_insert((stream, 0, None));
            *own_rows = own_rows.saturating_add(rows_of(field));
            rows = rows.saturating_add(rows_of(field));
        }
    }
    ensure!(
        rows <= MAX_ROWS,
        "its table would have {rows} rows, and the limit is {MAX_ROWS}; name the horizontal dimensions, or include fewer variables"
    );
    for files in groups {
        let parts = parallel::each(&files, |(stream, file)| reduce_file(stream, file))?;
        for ((stream, file), parts) in files.into_iter().zip(parts) {
            inventory.format_1_names.extend(file.dataset.variables.iter().filter_map(|own| {
                Some((stream.name.clone(), own.name.clone(), own.text(FORMAT_1_NAME)?.to_owned()))
            }));
            for Part { name, series: mut part, is_stamp, is_in_time, text } in parts {
                if let Some(text) = text {
                    let texts = inventory.texts.entry(stream.name.clone()).or_default();
                    texts.entry(name.to_owned()).or_insert(text);
                }
                inventory
                    .in_time
                    .extend(is_in_time.then(|| (stream.name.clone(), name.to_owned())));
                inventory.stamps.extend(is_stamp.then(|| (stream.name.clone(), name.to_owned())));
                let (_, rows, joined) = all.get_mut(&(&*stream.name, name)).expect("counted above");
                if let Some(series) = joined {
                    ensure_alike(series, &part)
                        .with_context(|| format!("variable {name} in {}", file.name))?;
                    series.append(part);
                } else {
                    part.rows.reserve_exact(*rows - part.rows.len().min(*rows));
                    *joined = Some(part);
                }
            }
        }
    }
    let joined = all.into_values().filter_map(|(stream, _, series)| Series::joined(stream, series));
    Ok(joined.filter(|series| !series.rows.is_empty()).collect())
}

fn table_of(run: &RunFiles) -> Result<Table> {
    let mut inventory = run.inventory.clone();
    let mut series = reduce_files(run, &mut inventory)?;
    stamps::note_stated(run, &mut inventory);
    for (entry, printed, statements) in
        parallel::each(&run.unscanned, |file| scan(file, run.reading.manner.naming()))?
    {
        if let Some(stream) = entry.stream() {
            inventory.add_stated(stream, statements.iter());
        }
        inventory.files.push(entry);
        for (own, is_in_time) in printed {
            inventory
                .in_time
                .extend(is_in_time.then(|| (own.stream.clone(), own.variable.clone())));
            series.push(own);
        }
    }
    series.sort_by(|a, b| (&a.stream, &a.variable).cmp(&(&b.stream, &b.variable)));
    // An attribute may be a number in one file and text in the next. Its series must stay.
    let taken = HashSet::<_>::from_iter(series.iter().map(|own| (&*own.stream, &*own.variable)));
    inventory.retain_stated(|stream, name, _| !taken.contains(&(stream, name)));
    let mut table = Table { reading: run.reading.clone(), series, inventory };
    // The variables of free text are known only now.
    let ignores = Ignores::new(&run.reading.ignored)?;
    table.omit(|_, own| ignores.variable(&own.stream, &own.variable));
    table.inventory.omit_stated(|stream, name, _| ignores.variable(stream, name));
    table.inventory.limit_stated()?;
    Ok(table)
}

/// The series of a dataset that is no file, and whose format gives the meaning of each dimension.
pub(super) fn series_of(stream: &str, dataset: Dataset) -> Result<Vec<Series>> {
    let file = File::whole(stream.to_owned(), dataset);
    let stream = Stream { name: stream.to_owned(), files: Vec::new(), missing: Vec::new() };
    Ok(reduce_file(&stream, &file)?.into_iter().map(|part| part.series).collect())
}

/// The entry of a file of free text or bytes; the series of its numbers, each with whether its
/// lines are successive times; and its integers, unless it has been read as output already.
type Scanned = (FileEntry, Vec<(Series, bool)>, Option<Statements>);

fn scan(file: &Unscanned, naming: free::Naming) -> Result<Scanned> {
    let free::Scanned { digest, text } = free::scan(&file.path, naming)?;
    let (digest, auxiliary) = (Digest(digest), file.auxiliary);
    let Some(free::FreeText { words, is_table, dataset }) = text else {
        let entry = FileEntry::of_bytes(file.name.clone(), &file.path, digest)?;
        return Ok((FileEntry { auxiliary, ..entry }, Vec::new(), None));
    };
    let name = file.stream.as_ref().unwrap_or(&file.name).clone();
    let stream = Stream { name, files: Vec::new(), missing: Vec::new() };
    let (mut printed, mut statements) = (Vec::new(), None);
    if file.stream.is_none() {
        let whole = File::whole(file.name.clone(), dataset);
        // Seconds since 1970 differ so little between runs that they would pass for an answer.
        for part in reduce_file(&stream, &whole)?.into_iter().filter(|part| !part.is_stamp) {
            let role = if is_table { part.series.role } else { Role::Printed };
            printed.push((Series { role, ..part.series }, part.is_in_time));
        }
        statements = Some(whole.dataset.statements);
    }
    let digests = Some(TextDigests { bytes: digest, words: Digest(words) });
    let class = Class::FreeText { stream: stream.name, digests };
    Ok((FileEntry { auxiliary, ..FileEntry::new(file.name.clone(), class) }, printed, statements))
}

/// What one file holds of one variable.
struct Part<'a> {
    name: &'a str,
    series: Series,
    is_stamp: bool,
    is_in_time: bool,
    /// What it holds, if that is a short text.
    text: Option<String>,
}

fn ensure_alike(series: &Series, next: &Series) -> Result<()> {
    // Times and their bounds may count from each file's own start.
    let same_units = series.units == next.units
        || series.units.contains(" since ") && next.units.contains(" since ");
    let (before, now) = match () {
        () if series.dimensions != next.dimensions => (series.shape(), next.shape()),
        () if series.storage != next.storage => {
            (series.storage.to_string(), next.storage.to_string())
        }
        () if !same_units => (format!("in '{}'", series.units), format!("in '{}'", next.units)),
        () => return Ok(()),
    };
    bail!(
        "it is {now}, but {before} in the stream's earlier files; choose the files of one series by a narrower pattern"
    )
}

fn reduce_file<'a>(stream: &Stream, file: &'a File) -> Result<Vec<Part<'a>>> {
    let reader = file.dataset.open().with_context(|| format!("cannot read {}", file.name))?;
    let coordinates = named_coordinates(file);
    let fields: Vec<_> = file.fields.iter().collect();
    let mut batched = reduce_in_batches(stream, file, &*reader, &fields)?;
    let untimed = StepBatches::hold_untimed(&*reader, &fields);
    let reader = untimed.as_deref().unwrap_or(&*reader);
    let with_rows = file.fields.iter().map(|field| (field, batched.remove(&field.variable)));
    parallel::each(Vec::from_iter(with_rows), |(field, batched)| {
        reduce_field(stream, file, reader, field, role_of(file, field, &coordinates), batched)
    })
}

/// The variables that others name as their coordinates or bounds.
fn named_coordinates(file: &File) -> HashSet<&str> {
    let attributes = file.dataset.variables.iter().flat_map(|variable| {
        ["coordinates", "bounds", "climatology"].map(|name| variable.text(name))
    });
    attributes.flatten().flat_map(str::split_whitespace).collect()
}

fn role_of(file: &File, field: &Field, coordinates: &HashSet<&str>) -> Role {
    let variable = &file.dataset.variables[field.variable];
    match () {
        () if matches!(variable.encoding, Encoding::Unsupported(_)) => Role::Bytes,
        () if unformatted::is_record(variable) => Role::Bytes,
        () if variable.scalar == Scalar::Char => Role::Text,
        () if free::lines_of(variable) == Some(1) => Role::Printed,
        () if file.is_label(field) => Role::Label,
        // A pressure or a depth that the model computes is a field, whatever names it.
        () if field.axes.contains(&Axis::Time) && field.axes.contains(&Axis::Horizontal) => {
            Role::Field
        }
        () if variable.is_coordinate() || coordinates.contains(variable.short_name()) => {
            Role::Coordinate
        }
        () => Role::Field,
    }
}

/// `batched` has the field's rows, if they were read together with those of others.
fn reduce_field<'a>(
    stream: &Stream,
    file: &'a File,
    reader: &dyn Reader,
    field: &Field,
    role: Role,
    batched: Option<Rows>,
) -> Result<Part<'a>> {
    let variable = &file.dataset.variables[field.variable];
    let unreadable = || unreadable(file, field);
    let rows = match batched {
        Some(rows) => rows,
        None => {
            let rows = Rows::new(field, variable, &stream.missing);
            rows.fill(reader).with_context(unreadable)?;
            rows
        }
    };
    let header = Series::header(stream, file, field, role);
    let series = rows.finish(reader, header).with_context(unreadable)?;
    let text = short_text(reader, field, &series).with_context(unreadable)?;
    let is_stamp = is_stamp(file, field, &series, text.as_deref()).with_context(unreadable)?;
    let text = text.map(|own| Vec::from_iter(own.split_whitespace()).join(" "));
    let text = text.filter(|own| own.len() <= LONGEST_KEPT_TEXT);
    let is_in_time = text::is_in_time(variable);
    Ok(Part { name: &variable.name, series, is_stamp, is_in_time, text })
}

fn unreadable(file: &File, field: &Field) -> String {
    format!("cannot read {} from {}", file.dataset.variables[field.variable].name, file.name)
}

/// The rows of the fields that are best read together, by the position of their variable.
fn reduce_in_batches<'a>(
    stream: &'a Stream,
    file: &'a File,
    reader: &dyn Reader,
    fields: &[&'a Field],
) -> Result<BTreeMap<usize, Rows<'a>>> {
    let batches = StepBatches::of(reader, fields);
    let own: Vec<_> = fields.iter().filter(|field| batches.has(field)).collect();
    let steps = own.iter().map(|field| field.region.end(0)).max().unwrap_or(0);
    let all = parallel::each(own, |field| {
        Ok(Rows::new(field, &file.dataset.variables[field.variable], &stream.missing))
    })?;
    parallel::each(batches.cut(0..steps), |steps| {
        let held = reader.holding(&batches.variables, steps.clone());
        let reader = held.as_deref().unwrap_or(reader);
        parallel::each(&all, |rows| {
            rows.fill_steps(reader, &steps).with_context(|| unreadable(file, rows.field))
        })
    })?;
    Ok(all.into_iter().map(|rows| (rows.field.variable, rows)).collect())
}

impl Series {
    /// One variable's series, from what each file of `stream` holds of it, in order of time. A
    /// static field that is the same in all its files has one step.
    pub fn joined(stream: &Stream, parts: impl IntoIterator<Item = Self>) -> Option<Self> {
        let mut parts = parts.into_iter();
        let mut series = parts.next()?;
        parts.for_each(|part| series.append(part));
        if series.timing == Timing::Static {
            let files = stream.files.len();
            series.in_every_file = (files > 1).then_some(series.steps.len() == files);
            if series.steps.iter().all(|step| step.digest == series.steps[0].digest) {
                series.rows.truncate(series.levels());
                series.steps.truncate(1);
            }
        }
        Some(series)
    }

    fn append(&mut self, part: Self) {
        if self.timing == Timing::Static {
            self.timing = part.timing;
        }
        self.steps.extend(part.steps);
        self.rows.extend(part.rows);
    }

    /// What the header of one file says of a field: no rows, and steps without digests.
    pub fn header(stream: &Stream, file: &File, field: &Field, role: Role) -> Self {
        let variable = &file.dataset.variables[field.variable];
        let clock = field.clock.map(|clock| &file.clocks[clock]);
        let time =
            |step: usize| clock.map(|clock| clock.values[step]).filter(|time| time.is_finite());
        let extent = |d: usize| Extent {
            name: variable.dimensions[d].name.clone(),
            len: field.region.count[d],
            axis: field.axes[d],
        };
        let is_packed = Packing::of(variable).is_some() && !variable.scalar.is_float();
        Self {
            stream: stream.name.clone(),
            variable: variable.name.clone(),
            units: variable.text("units").unwrap_or_default().to_owned(),
            role,
            storage: match variable.encoding {
                Encoding::Grib(_) => Storage::Grib,
                Encoding::Text(_) | Encoding::Summary(_) => Storage::Text,
                _ if is_packed => Storage::Packed(variable.scalar),
                _ => Storage::Plain(variable.scalar),
            },
            dimensions: field
                .dimensions(Axis::Level)
                .chain(field.dimensions(Axis::Horizontal))
                .map(extent)
                .collect(),
            timing: match clock {
                Some(clock) => Timing::Timed { units: clock.units.clone(), scalar: clock.scalar },
                None if file.has_steps && !field.axes.contains(&Axis::Time) => Timing::Static,
                None => Timing::Counted,
            },
            in_every_file: None,
            steps: (0..field.len(Axis::Time))
                .map(|step| Step { time: time(step), digest: 0 })
                .collect(),
            rows: Vec::new(),
        }
    }
}
