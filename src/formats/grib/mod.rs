//! GRIB, editions 1 and 2.
//!
//! A file is a heap of fields in any order. Those of one parameter and one type of level are
//! stacked into a variable such as `t_pressure(time, t_pressure_level, y, x)`, sorted by valid
//! time and level. Where the file has no field for a time and level, the cells are missing.
//! The rest of their headers becomes text, such as `t_pressure.reference_time(time)`.

mod bits;
mod ccsds;
mod complex;
mod definition;
mod edition1;
mod edition2;
mod field;
mod images;
mod messages;
mod names;
mod packing;
mod product;
mod reader;
mod scaling;
mod scan;
mod stack;
mod time;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use twox_hash::XxHash3_64;

use super::known::{Known, coordinate, sorted_distinct};
use super::{Attribute, Axis, Dataset, Dimension, Encoding, Scalar, Variable};
use field::{GribField, GribGrid};
use reader::{Content, Decoder, GribSource};
use stack::{Stack, level_key};

/// An attribute: what a table of format 1 calls the variable, if not by its name.
pub const FORMAT_1_NAME: &str = "probe_format_1_name";

/// How many (time, level) pairs a file may leave without a field.
const MOST_HOLES: usize = 1 << 22;

/// Whether a file that starts with `head` is GRIB of any edition.
pub fn recognise(head: &[u8]) -> bool {
    let mut starts = head.windows(8).take(scan::LONGEST_GAP + 1);
    starts.any(|start| start.starts_with(b"GRIB") && matches!(start[7], 1..=3))
}

pub fn open(path: &Path) -> Result<Dataset> {
    let described = describe(path).with_context(|| format!("cannot read {}", path.display()))?;
    let (variables, contents) = described.into_iter().unzip();
    Ok(Dataset::new(path, variables, Box::new(GribSource(contents))))
}

fn describe(path: &Path) -> Result<Vec<(Variable, Content)>> {
    let decoder = Decoder { path, file: File::open(path)? };
    let (fields, stray) = messages::fields(&decoder.file)?;
    let times = sorted_distinct(fields.iter().filter_map(|field| field.product.time));
    let mut found = Vec::new();
    if !times.is_empty() {
        let (mut time, values) = coordinate(Axis::Time, "time", times.iter().map(|&t| t as f64));
        let units = Attribute::Text("seconds since 1970-01-01 00:00:00".into());
        time.attributes.push(("units".into(), units));
        found.push((time, Content::Known(values)));
    }
    found.push(grid_checksum(&fields));
    found.extend(stray.map(stray_bytes));
    let (stacks, copies) = stack::stacks(&decoder, fields)?;
    // A rerun that appends to an old file must not be judged by the old messages alone.
    found.push(integer("most_copies", copies as u32));
    let mut holes = 0;
    for stack in stacks {
        let layout = StepsAndLevels::of(&stack.fields, &times);
        holes += layout.planes() - stack.fields.len();
        ensure!(holes <= MOST_HOLES, "its fields share too few times and levels; split the file");
        found.extend(definitions(&stack, &layout));
        found.extend(values(stack, &layout));
    }
    Ok(found)
}

/// A level's two surfaces.
type Surfaces<T> = [Option<T>; 2];

/// The steps and levels of one variable.
struct StepsAndLevels<'a> {
    /// Empty if its fields have no time.
    times: &'a [i64],
    /// Sorted, each with its key.
    levels: Vec<(Surfaces<i64>, Surfaces<f64>)>,
}

impl<'a> StepsAndLevels<'a> {
    fn of(fields: &[GribField], times: &'a [i64]) -> Self {
        let levels: BTreeMap<_, _> =
            fields.iter().map(|f| (level_key(f), f.product.level)).collect();
        let times = if fields[0].product.time.is_some() { times } else { &[] };
        Self { times, levels: levels.into_iter().collect() }
    }

    fn steps(&self) -> usize {
        self.times.len().max(1)
    }

    fn planes(&self) -> usize {
        self.steps() * self.levels.len()
    }

    fn step(&self, field: &GribField) -> usize {
        self.times.partition_point(|&time| Some(time) < field.product.time)
    }

    fn level(&self, field: &GribField) -> usize {
        self.levels.partition_point(|(key, _)| *key < level_key(field))
    }

    fn time_dimension(&self) -> Vec<Dimension> {
        let len = self.times.len();
        Vec::from_iter((len > 0).then(|| Dimension::along(Axis::Time, "time", len)))
    }
}

/// The variable itself, after those that hold its levels.
fn values(stack: Stack, layout: &StepsAndLevels) -> Vec<(Variable, Content)> {
    let Stack { name, format_1_name, fields } = stack;
    let (mut found, mut dimensions) = (Vec::new(), layout.time_dimension());
    let levels = || layout.levels.iter().map(|(_, level)| level);
    if levels().any(|level| *level != [None; 2]) {
        let surface = |n: usize| levels().map(move |level| level[n].unwrap_or(0.0));
        let (first, values) = coordinate(Axis::Level, &format!("{name}_level"), surface(0));
        dimensions.extend(first.dimensions.clone());
        if levels().any(|level| level[1].is_some()) {
            let second = Variable { name: format!("{name}_level_end"), ..first.clone() };
            found.push((second, Content::Known(Known::of(surface(1)))));
        }
        found.push((first, Content::Known(values)));
    }
    let outer = dimensions.len();
    dimensions.extend(horizontal(&fields[0].grid));
    let mut attributes = vec![
        ("units".into(), Attribute::Text(fields[0].product.units.into())),
        ("_FillValue".into(), Attribute::Floats(vec![f64::NAN])),
    ];
    if format_1_name != name {
        attributes.push((FORMAT_1_NAME.into(), Attribute::Text(format_1_name)));
    }
    let (mut resolution, mut planes) = (vec![0.0; layout.planes()], BTreeMap::new());
    for field in fields {
        let at = layout.step(&field) * layout.levels.len() + layout.level(&field);
        resolution[at] = field.packing.resolution();
        planes.insert(at, field);
    }
    let encoding = Encoding::Grib(resolution);
    let variable = Variable { name, scalar: Scalar::F64, dimensions, attributes, encoding };
    found.push((variable, Content::Fields { fields: planes, outer }));
    found
}

/// For each part of the definition that any of the fields has, a checksum for each step. It is
/// text, since text has to agree exactly.
fn definitions(stack: &Stack, layout: &StepsAndLevels) -> Vec<(Variable, Content)> {
    const DIGITS: usize = 16;
    let mut parts = BTreeMap::<_, Vec<u64>>::new();
    for field in &stack.fields {
        for (part, octets) in field.product.definition.parts() {
            if !octets.is_empty() {
                let sums = parts.entry(part).or_insert_with(|| vec![0; layout.steps()]);
                let sum = &mut sums[layout.step(field)];
                *sum = XxHash3_64::oneshot_with_seed(*sum ^ layout.level(field) as u64, octets);
            }
        }
    }
    let mut dimensions = layout.time_dimension();
    dimensions.push(Dimension::along(Axis::Horizontal, "string_length", DIGITS));
    let text = |(part, sums): (&str, Vec<u64>)| {
        // Letters only, so that it never looks like a date.
        let letters = sums
            .into_iter()
            .flat_map(|sum| (0..DIGITS).map(move |at| b'a' + (sum >> (4 * at) & 0xf) as u8));
        let variable =
            Variable::new(format!("{}.{part}", stack.name), Scalar::Char, dimensions.clone());
        (variable, Content::Known(Known::of(letters)))
    };
    parts.into_iter().map(text).collect()
}

fn horizontal(grid: &GribGrid) -> Vec<Dimension> {
    let sizes = grid.rectangle.map_or(vec![("cell", grid.points)], Vec::from);
    sizes.into_iter().map(|(name, len)| Dimension::along(Axis::Horizontal, name, len)).collect()
}

/// Stands in for coordinates, so that the same values on another grid do not pass.
fn grid_checksum(fields: &[GribField]) -> (Variable, Content) {
    let distinct: BTreeSet<_> = fields.iter().map(|field| field.grid.checksum).collect();
    integer("grid_checksum", distinct.into_iter().fold(0, u32::wrapping_add))
}

fn stray_bytes(checksum: u64) -> (Variable, Content) {
    let encoding = Encoding::Unsupported("bytes after the last message");
    let variable =
        Variable { encoding, ..Variable::new("stray_bytes".into(), Scalar::U64, Vec::new()) };
    (variable, Content::Known(Known::of([checksum])))
}

fn integer(name: &str, value: u32) -> (Variable, Content) {
    (Variable::new(name.into(), Scalar::U32, Vec::new()), Content::Known(Known::of([value])))
}
