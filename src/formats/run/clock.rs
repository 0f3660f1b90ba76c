//! The times of a file's steps.

use anyhow::{Result, ensure};

use super::{Conversion, File, calendar, with_calendar};
use crate::formats::{Axis, Buffer, Dataset, Packing, Reader, Region, Scalar, Variable};

const MAX_STEPS: usize = 10_000_000;

/// The values along one time dimension, or the single time of a file that has none.
#[derive(Clone, Debug, PartialEq)]
pub struct Clock {
    /// Of the variable that holds the times.
    pub name: String,
    /// As [`with_calendar`] gives them.
    pub units: String,
    pub scalar: Scalar,
    pub values: Vec<f64>,
}

impl Clock {
    /// The times in other units of the same calendar, if both can be understood.
    pub fn values_in(&self, units: &str) -> Option<Vec<f64>> {
        let conversion = Conversion::between(&self.units, units)?;
        Some(self.values.iter().map(|&time| conversion.apply(time)).collect())
    }
}

/// Finds and reads the clock of each field.
pub fn attach(file: &mut File) -> Result<()> {
    let dataset = &file.dataset;
    let mut reader = None;
    // By group and time dimension.
    let mut known: Vec<(_, Option<usize>)> = Vec::new();
    for field in &mut file.fields {
        let variable = &dataset.variables[field.variable];
        let dimension = field.dimensions(Axis::Time).next().map(|d| &variable.dimensions[d]);
        if dimension.is_none() && file.has_steps {
            continue;
        }
        let key = (group(variable), dimension.map(|dimension| dimension.name.as_str()));
        if !known.iter().any(|(other, _)| *other == key) {
            let mut position = None;
            if let Some(source) = source(dataset, key.0, key.1) {
                let reader = match &reader {
                    Some(reader) => reader,
                    None => reader.insert(dataset.open()?),
                };
                if let Some(clock) = read(dataset, reader.as_ref(), source)? {
                    position = Some(file.clocks.len());
                    file.clocks.push(clock);
                }
            }
            known.push((key, position));
        }
        let found =
            known.iter().find(|(other, _)| *other == key).and_then(|(_, position)| *position);
        field.clock = found
            .filter(|&clock| file.clocks[clock].values.len() == dimension.map_or(1, |d| d.len));
    }
    Ok(())
}

fn group(variable: &Variable) -> &str {
    &variable.name[..variable.name.len() - variable.short_name().len()]
}

/// The variable with the times along `dimension`: the surest kind, in the nearest group.
fn source(dataset: &Dataset, within: &str, dimension: Option<&str>) -> Option<usize> {
    let sureness = |variable: &Variable| {
        let is_text = variable.scalar == Scalar::Char;
        let along =
            &variable.dimensions[..variable.dimensions.len().checked_sub(is_text.into())?];
        if !along.iter().map(|d| d.name.as_str()).eq(dimension)
            || !within.starts_with(group(variable))
        {
            return None;
        }
        let name = variable.short_name().to_lowercase();
        match name.as_str() {
            _ if is_text => {
                (name == "times" || name == "time" || name.starts_with("xtime")).then_some(1)
            }
            _ if variable.is_coordinate() => Some(5),
            "valid_time" => Some(4),
            "time" => Some(3),
            _ if variable.text("standard_name") == Some("time") => Some(2),
            _ => (dimension.is_some() && variable.text("units")?.contains(" since ")).then_some(0),
        }
    };
    let ranked = dataset
        .variables
        .iter()
        .enumerate()
        .rev()
        .filter_map(|(position, v)| Some(((sureness(v)?, group(v).len()), position)));
    ranked.max_by_key(|(rank, _)| *rank).map(|(_, position)| position)
}

fn read(dataset: &Dataset, reader: &dyn Reader, position: usize) -> Result<Option<Clock>> {
    let variable = &dataset.variables[position];
    let region = Region::whole(&variable.shape());
    let width = if variable.scalar == Scalar::Char {
        region.count.last().map_or(1, |&len| len.clamp(1, 128))
    } else {
        1
    };
    ensure!(region.cells() <= MAX_STEPS * width, "it has more steps than the limit of {MAX_STEPS}");
    let mut buffer = Buffer::default();
    let bytes = buffer.bytes(region.cells() * variable.scalar.size());
    reader.read(position, &region, bytes)?;
    let name = variable.name.clone();
    if variable.scalar == Scalar::Char {
        let dates = bytes.chunks(region.count.last().map_or(1, |&len| len.max(1)));
        let values: Option<_> =
            dates.map(|date| calendar::seconds(&String::from_utf8_lossy(date))).collect();
        return Ok(values.map(|values| Clock {
            name,
            units: "seconds since 0001-01-01".into(),
            scalar: Scalar::I64,
            values,
        }));
    }
    let mut values = variable.scalar.widen_all(bytes);
    if let Some(packing) = Packing::of(variable) {
        values.iter_mut().for_each(|time| *time = packing.unpack(*time));
    }
    let [units, calendar] = ["units", "calendar"].map(|key| variable.text(key).unwrap_or_default());
    let units = with_calendar(units, calendar);
    Ok(Some(Clock { name, units, scalar: variable.scalar, values }))
}
