//! GRIB edition 2.
//!
//! A file is a heap of fields in any order. Those of one parameter and one type of level are
//! stacked into a variable such as `t_pressure(time, t_pressure_level, y, x)`, sorted by valid
//! time and level. Where the file has no field for a time and level, the cells are missing.

mod bits;
mod ccsds;
mod complex;
mod names;
mod packing;
mod product;
mod reader;
mod scaling;
mod scan;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::known::{Known, coordinate, sorted_distinct};
use super::{Attribute, Axis, Dataset, Dimension, Encoding, Scalar, Variable};
use reader::{Content, Contents};
use scan::{Field, Grid};

/// How many (time, level) pairs a file may leave without a field.
const MOST_HOLES: usize = 1 << 22;

/// Whether a file that starts with `head` is GRIB of any edition.
pub fn recognise(head: &[u8]) -> bool {
    let mut starts = head.windows(8).take(scan::LONGEST_GAP + 1);
    starts.any(|start| start.starts_with(b"GRIB") && matches!(start[7], 1..=3))
}

pub fn open(path: &Path) -> Result<Dataset> {
    let (variables, contents) = (|| describe(scan::fields(File::open(path)?)?))()
        .with_context(|| format!("cannot read {}", path.display()))?
        .into_iter()
        .unzip();
    Ok(Dataset { path: path.to_owned(), variables, source: Box::new(Contents(contents)) })
}

fn describe(fields: Vec<Field>) -> Result<Vec<(Variable, Content)>> {
    let times = sorted_distinct(fields.iter().map(|field| field.product.time));
    let (mut time, values) = coordinate(Axis::Time, "time", times.iter().map(|&t| t as f64));
    let units = Attribute::Text("seconds since 1970-01-01 00:00:00".into());
    time.attributes.push(("units".into(), units));
    let mut found = vec![(time, Content::Known(values)), grid_checksum(&fields)];
    let (stacks, copies) = stacks(fields);
    // A rerun that appends to an old file must not be judged by the old messages alone.
    found.push(integer("most_copies", copies as u32));
    let mut holes = 0;
    for (name, fields) in stacks {
        let level_of = |field: &Field| field.product.level.map(|value| value.map(ordered));
        let levels: BTreeMap<_, _> =
            fields.iter().map(|f| (level_of(f), f.product.level)).collect();
        holes += times.len() * levels.len() - fields.len();
        ensure!(holes <= MOST_HOLES, "its fields share too few times and levels; split the file");
        let mut dimensions = found[0].0.dimensions.clone();
        if levels.keys().any(|level| *level != [None; 2]) {
            let surface = |n: usize| levels.values().map(move |level| level[n].unwrap_or(0.0));
            let (first, values) = coordinate(Axis::Level, &format!("{name}_level"), surface(0));
            dimensions.extend(first.dimensions.clone());
            if levels.keys().any(|level| level[1].is_some()) {
                let second = Variable { name: format!("{name}_level_end"), ..first.clone() };
                found.push((second, Content::Known(Known::of(surface(1)))));
            }
            found.push((first, Content::Known(values)));
        }
        let outer = dimensions.len();
        dimensions.extend(horizontal(&fields[0].grid));
        let attributes = vec![
            ("units".into(), Attribute::Text(fields[0].product.units.into())),
            ("_FillValue".into(), Attribute::Floats(vec![f64::NAN])),
        ];
        let levels: Vec<_> = levels.into_keys().collect();
        let mut resolution = vec![0.0; times.len() * levels.len()];
        let place = |field: Field| {
            let step = times.partition_point(|&time| time < field.product.time);
            let at = step * levels.len() + levels.partition_point(|&l| l < level_of(&field));
            resolution[at] = field.packing.resolution();
            (at, field)
        };
        let fields = fields.into_iter().map(place).collect();
        let encoding = Encoding::Grib(resolution);
        let variable = Variable { name, scalar: Scalar::F64, dimensions, attributes, encoding };
        found.push((variable, Content::Fields { fields, outer }));
    }
    Ok(found)
}

/// The fields of each variable. Fields that would take the same place, or have the same name on
/// another grid, go into `name#2` and so on, so that none is lost. Also the most that take one place.
fn stacks(mut fields: Vec<Field>) -> (Vec<(String, Vec<Field>)>, usize) {
    fields.sort_by_key(|field| field.product.rank);
    let mut seen = BTreeMap::<_, usize>::new();
    let mut stacks = BTreeMap::<_, Vec<Field>>::new();
    for field in fields {
        let kind = (field.product.name.clone(), field.grid.points, field.grid.rectangle);
        let place = (field.product.time, field.product.level.map(|value| value.map(ordered)));
        let copies = seen.entry((kind.clone(), place)).or_default();
        *copies += 1;
        stacks.entry((kind, *copies)).or_default().push(field);
    }
    let mut uses = BTreeMap::<_, usize>::new();
    let named = stacks.into_iter().map(|(((name, ..), _), fields)| {
        let count = *uses.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1);
        (if count == 1 { name } else { format!("{name}#{count}") }, fields)
    });
    (named.collect(), seen.into_values().max().unwrap_or(0))
}

/// An integer that sorts as `value` does.
fn ordered(value: f64) -> i64 {
    let bits = value.to_bits() as i64;
    if bits < 0 { -(bits & i64::MAX) } else { bits }
}

fn horizontal(grid: &Grid) -> Vec<Dimension> {
    let sizes = grid.rectangle.map_or(vec![("cell", grid.points)], Vec::from);
    sizes.into_iter().map(|(name, len)| Dimension::along(Axis::Horizontal, name, len)).collect()
}

/// Stands in for coordinates, so that the same values on another grid do not pass.
fn grid_checksum(fields: &[Field]) -> (Variable, Content) {
    let distinct: BTreeSet<_> = fields.iter().map(|field| field.grid.checksum).collect();
    integer("grid_checksum", distinct.into_iter().fold(0, u32::wrapping_add))
}

fn integer(name: &str, value: u32) -> (Variable, Content) {
    let variable = Variable {
        name: name.into(),
        scalar: Scalar::U32,
        dimensions: Vec::new(),
        attributes: Vec::new(),
        encoding: Encoding::Binary,
    };
    (variable, Content::Known(Known::of([value])))
}
