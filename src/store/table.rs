//! Stats tables as files. docs/stored-files.md describes the columns.

use std::collections::BTreeMap;
use std::hash::Hasher;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use super::tidy::Type::{Float, Integer, Text};
use super::tidy::{Batch, Column, Schema};
use crate::formats::run::inventory::{Basis, Class, FileEntry, Inventory, Omission};
use crate::formats::run::{Reading, has_unread_arrays};
use crate::formats::text::{LINES_OF_A_STEP, MOST_SINGLE_ROWS, is_hashed};
use crate::formats::{Axis, Scalar};
use crate::stats::{Extent, Role, Row, SKETCH, Series, Step, Storage, Table, Timing};

const SKETCHES: [&str; SKETCH] =
    ["sketch0", "sketch1", "sketch2", "sketch3", "sketch4", "sketch5", "sketch6", "sketch7"];
/// The columns that are the same throughout a series, after its stream and variable.
const DESCRIPTIONS: [&str; 6] = ["units", "storage", "role", "dimensions", "timing", "time_units"];

#[rustfmt::skip]
const SCHEMA: Schema = Schema {
    kind: "stats",
    format: 2,
    columns: &[
        ("stream", Text), ("variable", Text), ("step", Integer), ("level", Integer), ("time", Float),
        ("mean", Float), ("min", Float), ("max", Float), ("resolution", Float),
        ("valid", Integer), ("missing", Integer), ("nonfinite", Integer), ("mask", Integer),
        (SKETCHES[0], Float), (SKETCHES[1], Float), (SKETCHES[2], Float), (SKETCHES[3], Float),
        (SKETCHES[4], Float), (SKETCHES[5], Float), (SKETCHES[6], Float), (SKETCHES[7], Float),
        ("digest", Integer),
        (DESCRIPTIONS[0], Text), (DESCRIPTIONS[1], Text), (DESCRIPTIONS[2], Text),
        (DESCRIPTIONS[3], Text), (DESCRIPTIONS[4], Text), (DESCRIPTIONS[5], Text),
    ],
};

#[derive(Serialize, Deserialize)]
struct About {
    checksum: String,
    reading: Reading,
    #[serde(default)]
    inventory: Inventory,
    /// What format 1 has in place of an inventory: sentences such as `a.bin (REASON)`.
    #[serde(default, skip_serializing)]
    unread: Vec<String>,
    /// [`Series::in_every_file`], by stream and variable.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    in_every_file: BTreeMap<String, BTreeMap<String, bool>>,
    /// Set if it has long text without a clock. An older probe joined the rows of all such text.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    splits_lists: bool,
}

/// Writes CSV or Parquet, according to the name.
pub fn write(path: &Path, table: &Table) -> Result<()> {
    let (about, starts) = (serde_json::to_value(about(table))?, first_rows(table));
    let total = starts[table.series.len()];
    SCHEMA.write(path, total, about, &|wanted| columns(&series_in_rows(table, &starts, wanted)))
}

/// All that a table holds beside its rows.
fn about(table: &Table) -> About {
    let mut in_every_file = BTreeMap::<_, BTreeMap<_, _>>::new();
    for series in &table.series {
        if let Some(every) = series.in_every_file {
            let stream = in_every_file.entry(series.stream.clone()).or_default();
            stream.insert(series.variable.clone(), every);
        }
    }
    About {
        in_every_file,
        checksum: checksum(table),
        reading: table.reading.clone(),
        inventory: table.inventory.clone(),
        unread: Vec::new(),
        splits_lists: long_lists(table).next().is_some(),
    }
}

/// The row of the file at which each series starts, and then the number of rows.
fn first_rows(table: &Table) -> Vec<usize> {
    let mut starts = vec![0];
    for series in &table.series {
        starts.push(starts[starts.len() - 1] + series.rows.len());
    }
    starts
}

/// The series that hold the `wanted` rows of the file, each with the range of its own rows.
fn series_in_rows<'a>(
    table: &'a Table,
    starts: &[usize],
    wanted: Range<usize>,
) -> Vec<(&'a Series, Range<usize>)> {
    let first = starts.partition_point(|&start| start <= wanted.start) - 1;
    let end = starts.partition_point(|&start| start < wanted.end);
    Vec::from_iter((first..end).map(|at| {
        let rows =
            wanted.start.saturating_sub(starts[at])..wanted.end.min(starts[at + 1]) - starts[at];
        (&table.series[at], rows)
    }))
}

fn columns(pieces: &[(&Series, Range<usize>)]) -> Vec<Column> {
    let mut rows = Vec::new();
    for (series, range) in pieces {
        let levels = series.levels();
        rows.extend(
            range
                .clone()
                .map(|at| (&series.rows[at], at / levels, at % levels, &series.steps[at / levels])),
        );
    }
    let text = |value: &dyn Fn(&Series) -> String| {
        Column::Text(pieces.iter().map(|(series, range)| (value(series), range.len())).collect())
    };
    macro_rules! column {
        ($kind:ident, $pattern:pat => $value:expr) => {
            Column::$kind(rows.iter().map(|&$pattern| $value).collect())
        };
    }
    let mut columns = vec![
        text(&|series| series.stream.clone()),
        text(&|series| series.variable.clone()),
        column!(Integer, (_, step, ..) => step as i64),
        column!(Integer, (_, _, level, _) => level as i64),
        column!(Float, (.., step) => step.time.unwrap_or(f64::NAN)),
        column!(Float, (row, ..) => row.mean),
        column!(Float, (row, ..) => row.min),
        column!(Float, (row, ..) => row.max),
        column!(Float, (row, ..) => row.resolution),
        column!(Integer, (row, ..) => row.valid as i64),
        column!(Integer, (row, ..) => row.missing as i64),
        column!(Integer, (row, ..) => row.nonfinite as i64),
        column!(Integer, (row, ..) => row.mask as i64),
    ];
    columns.extend((0..SKETCH).map(|bucket| column!(Float, (row, ..) => row.sketch[bucket])));
    columns.push(column!(Integer, (.., step) => step.digest as i64));
    let described: Vec<_> =
        pieces.iter().map(|(series, range)| (describe(series), range.len())).collect();
    let description = |at: usize| {
        Column::Text(described.iter().map(|(texts, rows)| (texts[at].clone(), *rows)).collect())
    };
    columns.extend((0..DESCRIPTIONS.len()).map(description));
    columns
}

const ROLES: [(Role, &str); 6] = [
    (Role::Field, "field"),
    (Role::Coordinate, "coordinate"),
    (Role::Label, "label"),
    (Role::Printed, "printed"),
    (Role::Text, "text"),
    (Role::Bytes, "bytes"),
];

/// The series' [`DESCRIPTIONS`]. NetCDF forbids a slash in a name, so that parts dimensions: the
/// levels, two slashes, then the horizontal ones.
fn describe(series: &Series) -> [String; 6] {
    let extents = |axis| {
        series
            .extents(axis)
            .map(|extent| format!("{}={}", extent.name.replace('/', "_"), extent.len))
            .collect::<Vec<_>>()
            .join("/")
    };
    let (timing, time_units) = match &series.timing {
        Timing::Static => ("static".to_owned(), String::new()),
        Timing::Counted => ("counted".to_owned(), String::new()),
        Timing::Timed { units, scalar } => (scalar.to_string(), units.clone()),
    };
    let role = ROLES.iter().find(|(role, _)| *role == series.role).map_or("", |(_, name)| name);
    let dimensions = format!("{}//{}", extents(Axis::Level), extents(Axis::Horizontal));
    [
        series.units.clone(),
        series.storage.to_string(),
        role.to_owned(),
        dimensions,
        timing,
        time_units,
    ]
}

/// A series with no steps yet.
fn described(
    stream: String,
    variable: String,
    [units, storage, role, dimensions, timing, time_units]: [String; 6],
) -> Option<Series> {
    let mut storages = Scalar::NUMERIC
        .into_iter()
        .flat_map(|s| [Storage::Plain(s), Storage::Packed(s)])
        .chain([Storage::Grib, Storage::Text, Storage::Plain(Scalar::Char)]);
    let (levels, horizontal) = dimensions.split_once("//")?;
    let extents = [(levels, Axis::Level), (horizontal, Axis::Horizontal)].into_iter().flat_map(
        |(list, axis)| {
            list.split_terminator('/').map(move |extent| {
                let (name, len) = extent.rsplit_once('=')?;
                Some(Extent { name: name.to_owned(), len: len.parse().ok()?, axis })
            })
        },
    );
    Some(Series {
        stream,
        variable,
        units,
        role: ROLES.iter().find(|(_, name)| *name == role)?.0,
        storage: storages.find(|known| known.to_string() == storage)?,
        dimensions: extents.collect::<Option<_>>()?,
        timing: match timing.as_str() {
            "static" => Timing::Static,
            "counted" => Timing::Counted,
            _ => Timing::Timed {
                units: time_units,
                scalar: Scalar::NUMERIC.into_iter().find(|s| s.to_string() == timing)?,
            },
        },
        in_every_file: None,
        steps: Vec::new(),
        rows: Vec::new(),
    })
}

const CHANGED: &str = "its content does not match its checksum, so it was edited, sorted or rounded, \
                       as spreadsheets do; restore it, or write it again with `probe stats`";

/// Reads CSV or Parquet, according to the content.
pub fn read(path: &Path) -> Result<Table> {
    Ok(read_with_checksum(path)?.0)
}

pub(super) fn read_with_checksum(path: &Path) -> Result<(Table, String)> {
    let mut series = Vec::new();
    let label = SCHEMA.read_each(path, pieces, |pieces| join(&mut series, pieces))?;
    let changed = || format!("cannot read {}: {CHANGED}", path.display());
    let about: About = serde_json::from_value(label.about).with_context(changed)?;
    let mut table = Table { reading: about.reading, series, inventory: about.inventory };
    if label.format == 1 {
        table.reading.streams_only = !table.reading.streams.is_empty();
        table.inventory = inventory_of_format_1(&about.unread);
    }
    for series in &mut table.series {
        let stream = about.in_every_file.get(&series.stream);
        series.in_every_file = stream.and_then(|known| known.get(&series.variable)).copied();
    }
    let whole = |series: &Series| {
        !series.steps.is_empty()
            && series.steps.len().checked_mul(series.levels()) == Some(series.rows.len())
    };
    let sorted =
        table.series.is_sorted_by(|a, b| (&a.stream, &a.variable) < (&b.stream, &b.variable));
    let expected = if label.format == 1 { rows_checksum(&table) } else { checksum(&table) };
    ensure!(expected == about.checksum && sorted && table.series.iter().all(whole), changed());
    note_older_reading(&mut table, about.splits_lists);
    Ok((table, about.checksum))
}

/// Adds the [`pieces`] of the next batch.
fn join(all: &mut Vec<Series>, pieces: Vec<(bool, Series)>) {
    for (continues, piece) in pieces {
        match all.last_mut() {
            Some(series) if continues => {
                series.steps.extend(piece.steps);
                series.rows.extend(piece.rows);
            }
            last => {
                last.into_iter().for_each(|series| series.rows.shrink_to_fit());
                all.push(piece);
            }
        }
    }
}

fn has_joined_rows(series: &Series) -> bool {
    series.dimensions.iter().any(|own| own.name == LINES_OF_A_STEP)
}

fn long_lists(table: &Table) -> impl Iterator<Item = &Series> {
    let is_long = |own: &&Series| has_joined_rows(own) || own.steps.len() > MOST_SINGLE_ROWS;
    table.series.iter().filter(is_long).filter(|own| table.may_list_things(own))
}

/// Other runs are read as this table's was, and an older probe read some files otherwise.
fn note_older_reading(table: &mut Table, splits_lists: bool) {
    table.reading.manner.lists_joined |= !splits_lists && long_lists(table).any(has_joined_rows);
    let Table { reading: Reading { axes, manner, .. }, series, inventory } = table;
    // Some tables of format 2 say so by an entry among their axes that is no stream's.
    let mut says = |marker: &str| axes.remove(marker).is_some();
    let text = || series.iter().filter(|own| own.storage == Storage::Text);
    let has_single_rows =
        !text().any(has_joined_rows) && text().any(|own| own.steps.len() > MOST_SINGLE_ROWS);
    manner.step_per_row |= says("long text tables") || !splits_lists && has_single_rows;
    let free_text = inventory.free_text();
    manner.hashed_names |= says("free text named by hashes")
        || text().any(|own| free_text.contains(&*own.stream) && is_hashed(&own.variable));
    manner.arrays_unread |= says("arrays judged by digest") || has_unread_arrays(inventory);
}

fn inventory_of_format_1(unread: &[String]) -> Inventory {
    let entry = |sentence: &String| {
        let (name, words) =
            sentence.trim_end_matches(')').rsplit_once(" (").unwrap_or((sentence, ""));
        let omission = match words {
            "holds no values" => Omission::NoValues,
            _ => Omission::Format1(words.to_owned()),
        };
        FileEntry::new(name.to_owned(), Class::LeftOut(omission))
    };
    Inventory {
        files: unread.iter().map(entry).collect(),
        basis: Basis::Format1,
        ..Inventory::default()
    }
}

/// The columns of a batch that make rows and steps.
struct Numbers {
    values: Vec<Vec<f64>>,
    sketch: Vec<Vec<f64>>,
    counts: Vec<Vec<i64>>,
}

impl Numbers {
    fn of(batch: &dyn Batch) -> Result<Self> {
        let values = ["mean", "min", "max", "resolution", "time"];
        let counts = ["valid", "missing", "nonfinite", "mask", "digest"];
        Ok(Self {
            values: values.iter().map(|name| batch.floats(name)).collect::<Result<_>>()?,
            sketch: SKETCHES.iter().map(|name| batch.floats(name)).collect::<Result<_>>()?,
            counts: counts.iter().map(|name| batch.integers(name)).collect::<Result<_>>()?,
        })
    }

    #[inline]
    fn row(&self, at: usize) -> Row {
        let [mean, min, max, resolution] = std::array::from_fn(|column| self.values[column][at]);
        let [valid, missing, nonfinite, mask] =
            std::array::from_fn(|column| self.counts[column][at] as u64);
        let sketch = std::array::from_fn(|bucket| self.sketch[bucket][at]);
        Row { mean, min, max, resolution, sketch, valid, missing, nonfinite, mask }
    }

    fn step(&self, at: usize) -> Step {
        let time = Some(self.values[4][at]).filter(|time| !time.is_nan());
        Step { time, digest: self.counts[4][at] as u64 }
    }
}

/// The batch's part of each series, and whether that goes on from the batch before.
fn pieces(batch: &dyn Batch) -> Result<Vec<(bool, Series)>> {
    let (step, level) = (batch.integers("step")?, batch.integers("level")?);
    let opens = |row: usize| step[row] == 0 && level[row] == 0;
    let mut bounds: Vec<_> = (0..batch.rows()).filter(|&row| row == 0 || opens(row)).collect();
    let texts = |column| batch.texts(column, &bounds);
    let (streams, variables) = (texts("stream")?, texts("variable")?);
    let descriptions = DESCRIPTIONS.into_iter().map(texts).collect::<Result<Vec<_>>>()?;
    bounds.push(batch.rows());

    let numbers = Numbers::of(batch)?;
    let piece = |(at, (stream, variable)): (usize, (String, String))| {
        let mut series = described(
            stream,
            variable,
            std::array::from_fn(|column| descriptions[column][at].clone()),
        )
        .context(CHANGED)?;
        let range = bounds[at]..bounds[at + 1];
        series.steps =
            range.clone().filter(|&at| level[at] == 0).map(|at| numbers.step(at)).collect();
        series.rows = range.map(|at| numbers.row(at)).collect();
        Ok((!opens(bounds[at]), series))
    };
    streams.into_iter().zip(variables).enumerate().map(piece).collect()
}

/// A hash of all that the table holds: its rows, how the run was read, and its inventory.
pub fn checksum(table: &Table) -> String {
    let in_every_file: Vec<_> = table.series.iter().map(|series| series.in_every_file).collect();
    let all = (rows_checksum(table), &table.reading, &table.inventory, in_every_file);
    let bytes = serde_json::to_vec(&all).expect("its maps have text as keys");
    format!("{:016x}", XxHash3_64::oneshot(&bytes))
}

/// A hash of everything in the table's rows.
pub fn rows_checksum(table: &Table) -> String {
    let mut hasher = XxHash3_64::new();
    for series in &table.series {
        for text in [&series.stream, &series.variable].into_iter().chain(&describe(series)) {
            hasher.write(text.as_bytes());
            hasher.write(&[0]);
        }
        for step in &series.steps {
            hasher.write(bytemuck::cast_slice(&[
                step.time.map_or(u64::MAX, f64::to_bits),
                step.digest,
            ]));
        }
        hasher.write(bytemuck::cast_slice(&series.rows));
    }
    format!("{:016x}", hasher.finish())
}
