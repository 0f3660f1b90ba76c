//! How a run was read, so that the user can see what was inferred.

use std::collections::BTreeSet;

use super::text::{counted, hanging, some_kinds_of, some_of};
use crate::formats::Axis;
use crate::stats::{Role, Series, Table, Timing};

const MOST_STREAMS: usize = 8;

pub fn render(table: &Table) -> String {
    let mut streams = table.streams();
    streams.retain(|stream| stream.iter().any(|series| series.role != Role::Printed));
    let mut out: String =
        streams.iter().take(MOST_STREAMS).map(|stream| describe(table, stream)).collect();
    if streams.len() > MOST_STREAMS {
        out += &format!("and {} more\n", counted(streams.len() - MOST_STREAMS, "stream"));
    }
    let digests = table.inventory.files.iter().filter(|file| file.has_digest());
    let digests: Vec<_> = digests.map(|file| file.name.clone()).collect();
    for (lead, names) in [("by digest: ", digests), ("free text: ", table.account().free_text)] {
        out.extend((!names.is_empty()).then(|| hanging(lead, &some_kinds_of(&names, 8))));
    }
    out.extend(
        super::inventory::by_cause(&table.left_out()).map(|text| hanging("not read: ", &text)),
    );
    out
}

/// The distinct sets of dimensions of this kind that the stream's fields have, as `lat:lon`.
pub fn grids(stream: &[Series], axis: Axis) -> Vec<String> {
    let grid = |series: &Series| {
        series.extents(axis).map(|extent| extent.name.as_str()).collect::<Vec<_>>().join(":")
    };
    let grids: BTreeSet<_> =
        stream.iter().filter(|series| series.role == Role::Field).map(grid).collect();
    grids.into_iter().filter(|grid| !grid.is_empty()).collect()
}

/// The dimensions that were taken for time in this stream.
pub fn times<'a>(table: &'a Table, stream: &[Series]) -> Vec<&'a str> {
    let known = table.reading.axes.get(&stream[0].stream).or(table.reading.axes.get(""));
    let timed: BTreeSet<BTreeSet<_>> = stream
        .iter()
        .filter(|series| series.timing != Timing::Static)
        .map(|series| series.dimensions.iter().map(|extent| extent.name.as_str()).collect())
        .collect();
    let time = |(names, axes): (&'a String, &'a Vec<Axis>)| {
        let (time, others): (Vec<_>, Vec<_>) =
            names.split(',').zip(axes).partition(|(_, axis)| **axis == Axis::Time);
        timed
            .contains(&others.into_iter().map(|(name, _)| name).collect())
            .then_some(time.first()?.0)
    };
    // Unnamed dimensions are known by their variable, as in `u[*,30]`. Only the first is inferred to be time.
    let unnamed = |(key, axes): (&String, &Vec<Axis>)| {
        let (variable, _) = key.rsplit_once('[').filter(|_| axes.first() == Some(&Axis::Time))?;
        table.find(&stream[0].stream, variable).map(|_| "0")
    };
    let all = known
        .into_iter()
        .flatten()
        .filter_map(|entry| if entry.0.ends_with(']') { unnamed(entry) } else { time(entry) });
    Vec::from_iter(all.collect::<BTreeSet<_>>())
}

fn describe(table: &Table, stream: &[Series]) -> String {
    let steps = stream.iter().map(|series| series.steps.len()).max().unwrap_or(0);
    let mut parts =
        vec![format!("{}, {}", counted(stream.len(), "variable"), counted(steps, "step"))];
    let times = times(table, stream).into_iter().map(str::to_owned).collect();
    for (kind, names) in [
        ("time", times),
        ("horizontal", grids(stream, Axis::Horizontal)),
        ("levels", grids(stream, Axis::Level)),
    ] {
        parts.extend((!names.is_empty()).then(|| format!("{kind} {}", some_of(&names, 4))));
    }
    hanging("stream ", &format!("{}: {}", stream[0].stream, parts.join("; ")))
}
