//! The dimensions that a variable of a table had as an array.

use crate::formats::Axis;
use crate::formats::run::Reading;
use crate::stats::{Extent, Series};

/// The dimensions and units that an [`Array`](super::Array) needs to stand for a table's variable.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Layout<'a> {
    /// The variable's name.
    pub variable: &'a str,
    /// Its units, or an empty text.
    pub units: &'a str,
    /// Each dimension's name, and its length with any halo. Time may have any length.
    pub dimensions: Vec<(&'a str, Option<usize>)>,
}

impl<'a> Layout<'a> {
    /// A series does not keep the order of its dimensions, but the reading has every order that the
    /// run used.
    pub(super) fn all_of(series: &'a Series, reading: &'a Reading) -> Vec<Self> {
        let declared = reading.streams.get(&series.stream);
        let halos = &declared.unwrap_or(&reading.inferred).halo;
        let length = |Extent { name, len, axis }: &Extent| {
            let halo = halos.get(name).or(halos.get("*")).filter(|_| *axis == Axis::Horizontal);
            len + halo.map_or(0, |[start, end]| start + end)
        };
        let layout = |(names, axes): (&'a String, &Vec<Axis>)| {
            let dimension = |(name, axis): (&'a str, &Axis)| match axis {
                Axis::Time => Some((name, None)),
                _ => (series.dimensions.iter().find(|extent| extent.name == name))
                    .map(|extent| (name, Some(length(extent)))),
            };
            let dimensions = names.split(',').zip(axes).map(dimension).collect::<Option<_>>()?;
            let in_space = axes.iter().filter(|axis| **axis != Axis::Time).count();
            (in_space == series.dimensions.len()).then(|| Self {
                variable: &series.variable,
                units: &series.units,
                dimensions,
            })
        };
        let orders = reading.axes.get(if declared.is_some() { &*series.stream } else { "" });
        orders.into_iter().flatten().filter_map(layout).collect()
    }
}
