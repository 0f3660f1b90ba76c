//! The times of a file's steps.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use anyhow::{Result, ensure};
use rayon::prelude::*;

use super::{Conversion, File, calendar, mesh, with_calendar};
use crate::formats::{Axis, Buffer, Dataset, Packing, Reader, Region, Scalar, Variable, parallel};

/// In one file.
pub const MAX_STEPS: usize = 10_000_000;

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
    let (sources, mut reader) = (Sources::of(dataset), None);
    // The position of each source's clock.
    let mut known = HashMap::new();
    for field in &mut file.fields {
        let variable = &dataset.variables[field.variable];
        let dimension = field.dimensions(Axis::Time).next().map(|d| &variable.dimensions[d]);
        if dimension.is_none() && file.has_steps {
            continue;
        }
        let Some(source) = sources.best(variable.group(), dimension.map(|d| &*d.name)) else {
            continue;
        };
        if let Entry::Vacant(unread) = known.entry(source) {
            let reader = match &reader {
                Some(reader) => reader,
                None => reader.insert(dataset.open()?),
            };
            let clock = read(dataset, reader.as_ref(), source)?;
            unread.insert(clock.is_some().then_some(file.clocks.len()));
            file.clocks.extend(clock);
        }
        field.clock = known[&source]
            .filter(|&clock| file.clocks[clock].values.len() == dimension.map_or(1, |d| d.len));
    }
    Ok(())
}

/// By group and dimension, the sureness and position of the surest variable that may hold times.
struct Sources<'a>(HashMap<(&'a str, Option<&'a str>), (u8, usize)>);

impl<'a> Sources<'a> {
    fn of(dataset: &'a Dataset) -> Self {
        let mut sources = HashMap::new();
        for (position, variable) in dataset.variables.iter().enumerate() {
            let dimension = match (&variable.dimensions[..], variable.scalar == Scalar::Char) {
                ([], false) | ([_], true) => None,
                ([along], false) | ([along, _], true) => Some(&*along.name),
                ([along, ..], _) if mesh::is_ioapi_clock(variable) => Some(&*along.name),
                _ => continue,
            };
            let Some(sureness) = sureness(variable) else { continue };
            let best = sources.entry((variable.group(), dimension)).or_insert((sureness, position));
            if sureness > best.0 {
                *best = (sureness, position);
            }
        }
        Self(sources)
    }

    /// The variable with the times along `dimension`: the surest kind, in the nearest group.
    fn best(&self, group: &'a str, dimension: Option<&'a str>) -> Option<usize> {
        let ends = std::iter::once(0).chain(group.match_indices('/').map(|(at, _)| at + 1));
        let around = ends.filter_map(|end| self.0.get(&(&group[..end], dimension)));
        around.max_by_key(|(sureness, _)| sureness).map(|&(_, position)| position)
    }
}

fn sureness(variable: &Variable) -> Option<u8> {
    let name = variable.short_name().to_lowercase();
    match name.as_str() {
        _ if variable.scalar == Scalar::Char => {
            (name == "times" || name == "time" || name.starts_with("xtime")).then_some(2)
        }
        _ if variable.is_coordinate() || mesh::is_ioapi_clock(variable) => Some(6),
        "valid_time" => Some(5),
        "time" => Some(4),
        _ if variable.text("standard_name") == Some("time") => Some(3),
        _ => (!variable.dimensions.is_empty() && variable.text("units")?.contains(" since "))
            .then_some(1),
    }
}

/// Seconds from 0001-01-01 to IOAPI's YYYYDDD and HHMMSS. A file without times has zeros.
fn ioapi_seconds(date: f64, time: f64) -> Option<f64> {
    let (date, time) = (i64::from(date as i32), i64::from(time as i32));
    let days = calendar::days([date / 1000, 1, 1]) + date % 1000 - 1;
    let seconds = 3600 * (time / 10_000) + 60 * (time / 100 % 100) + time % 100;
    (date > 1000).then_some((86_400 * days + seconds) as f64)
}

/// Times that lie scattered through a file may take a call each, so all threads share them.
fn read_times(
    reader: &dyn Reader,
    position: usize,
    region: &Region,
    bytes: &mut [u8],
) -> Result<()> {
    if bytes.is_empty() || reader.small_record(position).is_none() {
        return reader.read(position, region, bytes);
    }
    let (step_bytes, steps) = (bytes.len() / region.count[0], (region.count[0] / 64).max(8));
    let parts = bytes.par_chunks_mut(steps * step_bytes).enumerate();
    let read = |(number, bytes): (usize, &mut [u8])| {
        let mut part = region.clone();
        (part.start[0], part.count[0]) = (number * steps, bytes.len() / step_bytes);
        reader.read(position, &part, bytes)
    };
    parallel::each(parts, read).map(drop)
}

fn read(dataset: &Dataset, reader: &dyn Reader, position: usize) -> Result<Option<Clock>> {
    let variable = &dataset.variables[position];
    let mut region = Region::whole(&variable.shape());
    let is_ioapi = mesh::is_ioapi_clock(variable);
    if is_ioapi {
        region.count[1] = 1;
    }
    let width = if variable.scalar == Scalar::Char {
        region.count.last().map_or(1, |&len| len.clamp(1, 128))
    } else {
        1
    };
    ensure!(
        region.cells() <= MAX_STEPS * width,
        "it has more steps than the limit of {MAX_STEPS}; write shorter files"
    );
    let mut buffer = Buffer::default();
    let bytes = buffer.bytes(region.cells() * variable.scalar.size());
    read_times(reader, position, &region, bytes)?;
    let name = variable.name.clone();
    if variable.scalar == Scalar::Char || is_ioapi {
        let values: Option<_> = if is_ioapi {
            let stamps = variable.scalar.widen_all(bytes);
            stamps.chunks(2).map(|stamp| ioapi_seconds(stamp[0], stamp[1])).collect()
        } else {
            let dates = bytes.chunks(region.count.last().map_or(1, |&len| len.max(1)));
            dates.map(|date| calendar::seconds(&String::from_utf8_lossy(date))).collect()
        };
        let units = "seconds since 0001-01-01".into();
        return Ok(values.map(|values| Clock { name, units, scalar: Scalar::I64, values }));
    }
    let mut values = variable.scalar.widen_all(bytes);
    if let Some(packing) = Packing::of(variable) {
        values.iter_mut().for_each(|time| *time = packing.unpack(*time));
    }
    let [units, calendar] = ["units", "calendar"].map(|key| variable.text(key).unwrap_or_default());
    let units = with_calendar(units, calendar);
    Ok(Some(Clock { name, units, scalar: variable.scalar, values }))
}
