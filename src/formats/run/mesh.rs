//! The dimensions of files that follow neither CF nor UGRID, from how their variables are built.

use std::collections::{HashMap, HashSet};

use super::names::by_name;
use crate::formats::{Axis, Dataset, Dimension, Scalar, Variable};

/// The units by which IOAPI marks its dates and times.
const IOAPI_DATES: &str = "<YYYYDDD,HHMMSS>";

/// Whether it is IOAPI's `TFLAG(step, variable, 2)`.
pub fn is_ioapi_clock(variable: &Variable) -> bool {
    variable.text("units") == Some(IOAPI_DATES)
        && matches!(variable.shape()[..], [_, variables, 2] if variables > 0)
}

/// What the file's structure says of dimensions, by name.
pub fn axes(dataset: &Dataset) -> HashMap<&str, Axis> {
    match dataset.variables.iter().find(|own| is_ioapi_clock(own)) {
        Some(clock) => ioapi(dataset, clock),
        None => unstructured(dataset),
    }
}

/// Each of IOAPI's variables has its steps, its layers, and then a grid or a perimeter.
fn ioapi<'a>(dataset: &'a Dataset, clock: &Variable) -> HashMap<&'a str, Axis> {
    let stepped = |own: &&Variable| own.dimensions.first() == clock.dimensions.first();
    let mut found = HashMap::new();
    for variable in dataset.variables.iter().filter(stepped) {
        for (position, dimension) in variable.dimensions.iter().enumerate() {
            let axis = match position {
                0 => Axis::Time,
                2.. if !is_ioapi_clock(variable) => Axis::Horizontal,
                _ => Axis::Level,
            };
            found.entry(&*dimension.name).or_insert(axis);
        }
    }
    found
}

/// As in Exodus II and TUFLOW FV. A mesh has a table of each cell's nodes, and positions. Beside it, a dimension whose entries
/// have names lists unrelated things, such as Exodus's global variables.
fn unstructured(dataset: &Dataset) -> HashMap<&str, Axis> {
    let tables =
        fixed_variables(dataset).filter(|own| own.dimensions.len() == 2 && !own.scalar.is_float());
    let (texts, integers): (Vec<_>, Vec<_>) = tables.partition(|own| own.scalar == Scalar::Char);
    if integers.is_empty() {
        return HashMap::new();
    }
    let lists: HashSet<_> = texts.iter().map(|names| &names.dimensions[0]).collect();
    let elements = integers.iter().filter(|table| table.attribute("elem_type").is_some());
    let mut places: HashSet<_> = elements.map(|table| &table.dimensions[0]).collect();
    // Only a file with a table of elements gives its lists a meaning.
    let element_lists = if places.is_empty() { HashSet::new() } else { lists.clone() };
    places.extend(dimensions_with_positions(dataset, &element_lists));
    places.retain(|place| !lists.contains(place) && by_name(&place.name) != Some(Axis::Level));
    let Some(fewest) = places.iter().map(|place| place.len).min() else { return HashMap::new() };

    let cells = places.into_iter().chain(flattened_layers(dataset, fewest));
    let cells = cells.map(|d| (&*d.name, Axis::Horizontal));
    cells.chain(element_lists.into_iter().map(|d| (&*d.name, Axis::Level))).collect()
}

/// The variables whose dimensions all have names, and are not time.
fn fixed_variables(dataset: &Dataset) -> impl Iterator<Item = &Variable> {
    let variables = dataset.variables.iter();
    variables.filter(|own| own.dimensions.iter().all(|d| !is_time(d) && !d.is_unnamed()))
}

/// Positions are a pair of variables, or one variable whose components are one of `lists`.
fn dimensions_with_positions<'a>(
    dataset: &'a Dataset,
    lists: &HashSet<&Dimension>,
) -> Vec<&'a Dimension> {
    let reals = fixed_variables(dataset).filter(|own| own.scalar.is_float());
    let reals: HashMap<_, _> = reals.map(|own| (&*own.name, own)).collect();
    let found = reals.values().filter_map(|own| match &own.dimensions[..] {
        [along] if is_x_of_pair(own, &reals) => Some(along),
        [components, along] if components.len <= 3 && lists.contains(components) => Some(along),
        _ => None,
    });
    found.collect()
}

/// The dimensions that hold the cells of all layers in one row. A vertical dimension is no such
/// row, since it occurs together with others.
fn flattened_layers(dataset: &Dataset, fewest_cells: usize) -> impl Iterator<Item = &Dimension> {
    let (alone, together): (Vec<_>, Vec<_>) = dataset
        .variables
        .iter()
        .partition(|own| own.dimensions.iter().filter(|d| !is_time(d)).count() == 1);
    let together: HashSet<_> = together.into_iter().flat_map(|own| &own.dimensions).collect();
    alone.into_iter().flat_map(|own| &own.dimensions).filter(move |d| {
        !is_time(d) && d.len >= fewest_cells && !together.contains(d) && by_name(&d.name).is_none()
    })
}

fn is_time(dimension: &Dimension) -> bool {
    dimension.unlimited || by_name(&dimension.name) == Some(Axis::Time)
}

/// Whether it is the first of a pair of positions, such as `coordx` and `coordy`.
fn is_x_of_pair(variable: &Variable, reals: &HashMap<&str, &Variable>) -> bool {
    let is_distance = variable.text("units").is_none_or(|units| {
        ["m", "km", "ft"].contains(&units) || units.contains("degree") || units.starts_with("met")
    });
    let partner = [('x', 'y'), ('X', 'Y')]
        .into_iter()
        .find_map(|(x, y)| reals.get(&*format!("{}{y}", variable.name.strip_suffix(x)?)));
    is_distance && partner.is_some_and(|y| y.dimensions == variable.dimensions)
}
