//! From a run's files to its table.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::kernel::{Meaning, Partial};
use super::stamps::is_stamp;
use super::weights::mix;
use super::{Extent, Role, Row, Series, Step, Storage, Table, Timing, slabs};
use crate::formats::grib::FORMAT_1_NAME;
use crate::formats::run::inventory::{Class, Digest, FileEntry, Ignores, TextDigests};
use crate::formats::run::{Field, File, Reading, RunFiles, Stream, Unscanned};
use crate::formats::text::{self, free};
use crate::formats::{Axis, Encoding, Missing, Packing, Reader, Region, Scalar, Variable};
use crate::formats::{parallel, unformatted};
use crate::with_scalar;

/// The most rows that a table may have. Each takes 128 bytes.
pub const MAX_ROWS: usize = 20_000_000;

/// Reads and reduces a folder or a file.
pub fn reduce(run: &Path, reading: &Reading) -> Result<Table> {
    reduce_run(&RunFiles::open(run, reading)?).with_context(|| format!("in {}", run.display()))
}

/// Reduces a run that is open already.
pub fn reduce_run(run: &RunFiles) -> Result<Table> {
    let files: Vec<_> = run.files().collect();
    let fields = files.iter().flat_map(|(_, file)| &file.fields);
    let rows = fields.fold(0usize, |rows, field| {
        rows.saturating_add(field.len(Axis::Time) * field.len(Axis::Level))
    });
    ensure!(
        rows <= MAX_ROWS,
        "its table would have {rows} rows, and the limit is {MAX_ROWS}; name the horizontal dimensions, or include fewer variables"
    );
    let parts = parallel::each(&files, |(stream, file)| reduce_file(stream, file))?;
    let mut inventory = run.inventory.clone();
    let mut all: BTreeMap<_, (&Stream, Vec<Series>)> = BTreeMap::new();
    for ((stream, file), parts) in files.iter().zip(parts) {
        inventory.format_1_names.extend(file.dataset.variables.iter().filter_map(|own| {
            Some((stream.name.clone(), own.name.clone(), own.text(FORMAT_1_NAME)?.to_owned()))
        }));
        for Part { name, series: part, is_stamp, is_in_time } in parts {
            inventory.in_time.extend(is_in_time.then(|| (stream.name.clone(), name.to_owned())));
            inventory.stamps.extend(is_stamp.then(|| (stream.name.clone(), name.to_owned())));
            let (_, earlier) = all.entry((&stream.name, name)).or_insert((stream, Vec::new()));
            if let Some(first) = earlier.first() {
                ensure_alike(first, &part)
                    .with_context(|| format!("variable {name} in {}", file.name))?;
            }
            earlier.push(part);
        }
    }
    let joined = all.into_values().filter_map(|(stream, parts)| Series::joined(stream, parts));
    let mut series: Vec<_> = joined.filter(|series| !series.rows.is_empty()).collect();
    for (entry, printed) in parallel::each(&run.unscanned, |file| scan(file, run.reading.naming()))?
    {
        inventory.files.push(entry);
        for (own, is_in_time) in printed {
            inventory
                .in_time
                .extend(is_in_time.then(|| (own.stream.clone(), own.variable.clone())));
            series.push(own);
        }
    }
    series.sort_by(|a, b| (&a.stream, &a.variable).cmp(&(&b.stream, &b.variable)));
    let mut table = Table { reading: run.reading.clone(), series, inventory };
    // The variables of free text are known only now.
    let ignores = Ignores::new(&run.reading.ignored)?;
    table.omit(|_, own| ignores.variable(&own.stream, &own.variable));
    Ok(table)
}

/// The entry of a file of free text or bytes, and the series of its numbers, each with whether its
/// lines are successive times.
fn scan(file: &Unscanned, naming: free::Naming) -> Result<(FileEntry, Vec<(Series, bool)>)> {
    let free::Scanned { digest, text } = free::scan(&file.path, naming)?;
    let (digest, auxiliary) = (Digest(digest), file.auxiliary);
    let Some(free::FreeText { words, is_table, dataset }) = text else {
        let entry = FileEntry::of_bytes(file.name.clone(), &file.path, digest)?;
        return Ok((FileEntry { auxiliary, ..entry }, Vec::new()));
    };
    let name = file.stream.as_ref().unwrap_or(&file.name).clone();
    let stream = Stream { name, files: Vec::new(), missing: Vec::new() };
    let mut printed = Vec::new();
    if file.stream.is_none() {
        let whole = File::whole(file.name.clone(), dataset);
        // Seconds since 1970 differ so little between runs that they would pass for an answer.
        for part in reduce_file(&stream, &whole)?.into_iter().filter(|part| !part.is_stamp) {
            let role = if is_table { part.series.role } else { Role::Printed };
            printed.push((Series { role, ..part.series }, part.is_in_time));
        }
    }
    let digests = Some(TextDigests { bytes: digest, words: Digest(words) });
    let class = Class::FreeText { stream: stream.name, digests };
    Ok((FileEntry { auxiliary, ..FileEntry::new(file.name.clone(), class) }, printed))
}

/// What one file holds of one variable.
struct Part<'a> {
    name: &'a str,
    series: Series,
    is_stamp: bool,
    is_in_time: bool,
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
    let variables = &file.dataset.variables;
    let describing = variables.iter().flat_map(|variable| {
        ["coordinates", "bounds", "climatology"].map(|name| variable.text(name))
    });
    let coordinates: HashSet<_> = describing.flatten().flat_map(str::split_whitespace).collect();
    let reduce = |field: &Field| {
        let variable = &variables[field.variable];
        let role = match () {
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
        };
        let unreadable = || format!("cannot read {} from {}", variable.name, file.name);
        let series =
            reduce_field(stream, file, reader.as_ref(), field, role).with_context(unreadable)?;
        let is_stamp = is_stamp(file, reader.as_ref(), field, &series).with_context(unreadable)?;
        Ok(Part { name: &variable.name, series, is_stamp, is_in_time: text::is_in_time(variable) })
    };
    parallel::each(&file.fields, reduce)
}

fn reduce_field(
    stream: &Stream,
    file: &File,
    reader: &dyn Reader,
    field: &Field,
    role: Role,
) -> Result<Series> {
    let variable = &file.dataset.variables[field.variable];
    let packing = Packing::of(variable);
    let partials = with_scalar!(variable.scalar, T => {
        slabs::reduce(reader, field, &Meaning { missing: Missing::<T>::of(variable, &stream.missing), packing })?
    });
    let mut rows: Vec<_> = partials
        .iter()
        .enumerate()
        .map(|(number, partial)| row(variable, packing, number, partial))
        .collect();
    if let Encoding::Summary(_) = variable.encoding {
        take_stored_means(reader, field, &mut rows)?;
    }

    // The same integers mean other values under another packing.
    let seed =
        packing.map_or(0, |packing| mix(mix(packing.scale.to_bits()) ^ packing.offset.to_bits()));
    let mut series = Series { rows, ..Series::header(stream, file, field, role) };
    for (step, levels) in
        series.steps.iter_mut().zip(partials.chunks(field.len(Axis::Level).max(1)))
    {
        step.digest = levels.iter().fold(seed, |digest, level| mix(digest ^ level.digest));
    }
    if variable.scalar == Scalar::Char {
        // Characters have no statistics, and the longest string may differ from file to file.
        series.dimensions.clear();
        series.rows = vec![Row { valid: 1, ..Row::default() }; series.steps.len()];
    }
    Ok(series)
}

impl Series {
    /// One variable's series, from what each file of `stream` holds of it, in order of time. A
    /// static field that is the same in all its files has one step.
    pub fn joined(stream: &Stream, parts: impl IntoIterator<Item = Self>) -> Option<Self> {
        let mut parts = parts.into_iter();
        let mut series = parts.next()?;
        for part in parts {
            if series.timing == Timing::Static {
                series.timing = part.timing;
            }
            series.steps.extend(part.steps);
            series.rows.extend(part.rows);
        }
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

fn row(variable: &Variable, packing: Option<Packing>, number: usize, partial: &Partial) -> Row {
    let &Partial { sum, sketch, min, max, valid, missing, nonfinite, mask, .. } = partial;
    // Sums can overflow to a NaN, whose sign would depend on the CPU.
    let settled = |sum: f64| if sum.is_nan() { f64::NAN } else { sum };
    let sketch = sketch.map(settled);
    let mut row = Row {
        mean: f64::NAN,
        min: f64::NAN,
        max: f64::NAN,
        resolution: 0.0,
        sketch,
        valid,
        missing,
        nonfinite,
        mask,
    };
    if valid == 0 {
        return row;
    }
    // Adding 0 turns -0 into 0: which of the two is the extreme depends on the lane they meet in.
    (row.min, row.max) = (min + 0.0, max + 0.0);
    // Rounding can put the mean of a constant field beside it.
    row.mean = settled((sum / valid as f64).clamp(row.min, row.max));
    let offset = packing.map_or(0.0, |packing| packing.offset);
    row.resolution = match &variable.encoding {
        Encoding::Grib(steps) | Encoding::Text(steps) | Encoding::Summary(steps) => {
            steps.get(number).copied().unwrap_or(0.0)
        }
        _ if variable.scalar.is_float() => {
            let step = variable.scalar.epsilon().max(variable.quantization().unwrap_or(0.0))
                * (min - offset).abs().max((max - offset).abs());
            step.max(variable.decimal_quantization().unwrap_or(0.0))
        }
        _ => packing.map_or(0.0, |packing| packing.scale.abs()),
    };
    row
}

/// The model wrote each row's mean itself, as the first of its three cells.
fn take_stored_means(reader: &dyn Reader, field: &Field, rows: &mut [Row]) -> Result<()> {
    let mut means = Region::clone(&field.region);
    field.dimensions(Axis::Horizontal).for_each(|d| means.count[d] = 1);
    let mut values = vec![0f64; means.cells()];
    reader.read(field.variable, &means, bytemuck::cast_slice_mut(&mut values))?;
    rows.iter_mut()
        .zip(values)
        .filter(|(row, _)| row.valid == 3)
        .for_each(|(row, mean)| row.mean = mean);
    Ok(())
}
