//! Which dimensions are time, which are horizontal, and which make levels.
//!
//! The format's own word comes first, then the user's, then CF and UGRID metadata, then the names
//! that models use. A level that is taken for cells would share the limit of larger ones, so in
//! doubt a dimension makes levels, until the table would grow too long.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Result, ensure};

use super::Output;
use crate::formats::{Axis, Dataset, Dimension, Region, Scalar, Variable};

const TIME_NAMES: [&str; 9] = ["time", "times", "t", "mt", "step", "nt", "ntime", "date", "record"];
const HORIZONTAL_NAMES: [&str; 45] = [
    "lat",
    "lon",
    "latitude",
    "longitude",
    "rlat",
    "rlon",
    "srlat",
    "srlon",
    "slat",
    "slon",
    "nlat",
    "nlon",
    "x",
    "y",
    "nx",
    "ny",
    "ni",
    "nj",
    "xh",
    "yh",
    "xq",
    "yq",
    "xt",
    "yt",
    "xu",
    "yu",
    "xv",
    "yv",
    "xdim",
    "ydim",
    "cell",
    "cells",
    "ncells",
    "nedges",
    "ncol",
    "column",
    "columns",
    "nod2",
    "elem",
    "gridcell",
    "lndgrid",
    "npoints",
    "ngrid",
    "lats",
    "lons",
];
const HORIZONTAL_PREFIXES: [&str; 6] =
    ["south_north", "west_east", "grid_x", "grid_y", "xaxis", "yaxis"];
/// ROMS's grid. Alone, either is more often a vertical coordinate.
const CURVILINEAR_NAMES: [&str; 2] = ["eta", "xi"];
/// Horizontal only where nothing else is, and rows are many: beside cells, `vertex` counts their corners.
const LONE_HORIZONTAL_NAMES: [&str; 15] = [
    "vertex",
    "nvertices",
    "edge",
    "edges",
    "node",
    "nodes",
    "nnodes",
    "face",
    "faces",
    "values",
    "points",
    "station",
    "pft",
    "i",
    "j",
];
const LEVEL_NAMES: [&str; 14] = [
    "lev",
    "ilev",
    "level",
    "levels",
    "nlev",
    "plev",
    "height",
    "depth",
    "z",
    "nz",
    "k",
    "layer",
    "bottom",
    "nvertlevels",
];
/// A surface has two dimensions. If more have horizontal names, the first ones make levels.
const SURFACE: usize = 2;
/// No model has more levels than this, so a longer dimension counts cells.
const PLAUSIBLE_LEVELS: usize = 512;
/// The rows that a step may take so that a dimension which could be vertical stays apart: 256 kB.
const DOUBTFUL_LEVELS: usize = 2048;
/// The rows that a step may take in any variable, unless the user named its horizontal dimensions.
const MOST_LEVELS: usize = 8192;

/// The meaning of each dimension of each variable. `known` has earlier answers and gains new ones.
pub fn assign(
    dataset: &Dataset,
    output: &Output,
    known: &mut BTreeMap<String, Vec<Axis>>,
) -> Vec<Vec<Axis>> {
    let mut evidence = None;
    let assign = |variable: &Variable| {
        let dimensions = &variable.dimensions;
        if let Some(fixed) = dimensions.iter().map(|dimension| dimension.axis).collect() {
            return fixed;
        }
        let key = dimensions
            .iter()
            .map(|dimension| dimension.name.as_str())
            .collect::<Vec<_>>()
            .join(",");
        let given = given_horizontal(dimensions, output);
        let valid = |axes: &&Vec<Axis>| {
            axes.len() == dimensions.len()
                && axes.iter().filter(|axis| **axis == Axis::Time).count() <= 1
        };
        let mut axes = match known.get(&key).filter(valid) {
            Some(axes) => axes.clone(),
            None => {
                let axes = infer(
                    dimensions,
                    output,
                    &given,
                    evidence.get_or_insert_with(|| metadata(dataset)),
                );
                if variable.scalar != Scalar::Char {
                    known.insert(key, axes.clone());
                }
                axes
            }
        };
        if given.is_empty() {
            limit_levels(dimensions, &mut axes, MOST_LEVELS, |_| true);
        }
        axes
    };
    dataset.variables.iter().map(assign).collect()
}

/// The first of the user's grids that the variable has whole, or else its parts of any of them.
fn given_horizontal<'a>(dimensions: &[Dimension], output: &'a Output) -> Vec<&'a str> {
    let has = |name: &&str| dimensions.iter().any(|dimension| dimension.name == *name);
    let grids = || {
        output
            .horizontal
            .iter()
            .flat_map(|grids| grids.split(','))
            .map(|grid| grid.split(':').map(str::trim))
    };
    match grids().find(|grid| grid.clone().all(|name| has(&name))) {
        Some(grid) => grid.collect(),
        None => grids().flatten().filter(has).collect(),
    }
}

fn infer(
    dimensions: &[Dimension],
    output: &Output,
    given: &[&str],
    evidence: &HashMap<String, Axis>,
) -> Vec<Axis> {
    let guess = |dimension: &Dimension| {
        evidence.get(&dimension.name).copied().or_else(|| by_name(&dimension.name))
    };
    let free = |dimension: &Dimension| !given.contains(&dimension.name.as_str());
    let time = match &output.time {
        Some(name) => dimensions.iter().position(|dimension| dimension.name == *name),
        None => dimensions
            .iter()
            .position(|dimension| free(dimension) && guess(dimension) == Some(Axis::Time))
            .or_else(|| {
                dimensions.iter().position(|d| {
                    free(d) && d.unlimited && guess(d).is_none() && !is_lone_horizontal(d)
                })
            }),
    };
    let assign = |is_horizontal: &dyn Fn(&Dimension) -> bool| {
        let axis = |(d, dimension)| match () {
            () if Some(d) == time => Axis::Time,
            () if is_horizontal(dimension) => Axis::Horizontal,
            () => Axis::Level,
        };
        dimensions.iter().enumerate().map(axis).collect::<Vec<_>>()
    };
    if !given.is_empty() {
        return assign(&|dimension| !free(dimension));
    }
    let mut axes = assign(&|dimension| {
        guess(dimension)
            .map_or(is_curvilinear(dimension, dimensions), |axis| axis == Axis::Horizontal)
    });
    let horizontal: Vec<_> = (0..axes.len()).filter(|&d| axes[d] == Axis::Horizontal).collect();
    let named = horizontal.iter().filter(|&&d| !evidence.contains_key(&dimensions[d].name));
    named.take(horizontal.len().saturating_sub(SURFACE)).for_each(|&d| axes[d] = Axis::Level);
    if horizontal.is_empty() {
        let unknown: Vec<_> =
            dimensions.iter().map(|dimension| guess(dimension).is_none()).collect();
        choose_cells(dimensions, &mut axes, &unknown);
    }
    axes
}

/// For a variable with no known horizontal dimension, takes some of the `unknown` ones for cells.
fn choose_cells(dimensions: &[Dimension], axes: &mut [Axis], unknown: &[bool]) {
    let spatial: Vec<_> = (0..axes.len()).filter(|&d| axes[d] == Axis::Level).collect();
    let has_vertical = spatial.iter().any(|&d| !unknown[d]);
    // Models put the vertical first or last.
    let may_be_vertical = |d: usize| {
        !has_vertical
            && [spatial.first(), spatial.last()].contains(&Some(&d))
            && dimensions[d].len <= PLAUSIBLE_LEVELS
    };
    limit_levels(dimensions, axes, PLAUSIBLE_LEVELS, |d| {
        unknown[d] && is_lone_horizontal(&dimensions[d])
    });
    limit_levels(dimensions, axes, PLAUSIBLE_LEVELS, |d| unknown[d] && !may_be_vertical(d));
    limit_levels(dimensions, axes, DOUBTFUL_LEVELS, |d| unknown[d]);
}

fn is_curvilinear(dimension: &Dimension, all: &[Dimension]) -> bool {
    CURVILINEAR_NAMES.contains(&&*stem(&dimension.name))
        && CURVILINEAR_NAMES.iter().all(|name| all.iter().any(|other| stem(&other.name) == *name))
}

/// Models number or qualify their second grid: ncells_2, x_grid_T, time_counter.
fn stem(name: &str) -> String {
    name.split('_').next().unwrap_or_default().to_lowercase()
}

/// Makes the longest level dimensions horizontal until at most `most` levels are left.
fn limit_levels(
    dimensions: &[Dimension],
    axes: &mut [Axis],
    most: usize,
    may_change: impl Fn(usize) -> bool,
) {
    loop {
        let levels = || (0..axes.len()).filter(|&d| axes[d] == Axis::Level);
        let too_many = levels().map(|d| dimensions[d].len).product::<usize>() > most;
        match levels().filter(|&d| too_many && may_change(d)).max_by_key(|&d| dimensions[d].len) {
            Some(longest) => axes[longest] = Axis::Horizontal,
            None => return,
        }
    }
}

fn is_lone_horizontal(dimension: &Dimension) -> bool {
    LONE_HORIZONTAL_NAMES.contains(&dimension.name.to_lowercase().as_str())
}

fn by_name(name: &str) -> Option<Axis> {
    let name = name.to_lowercase();
    let stem = &*stem(&name);
    match () {
        () if TIME_NAMES.contains(&name.as_str()) || name.ends_with("_time") => Some(Axis::Time),
        () if name.contains("bnd") || name.contains("bound") => None,
        () if stem == "time" => Some(Axis::Time),
        () if HORIZONTAL_NAMES.contains(&stem)
            || HORIZONTAL_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) =>
        {
            Some(Axis::Horizontal)
        }
        () if LEVEL_NAMES.contains(&stem) => Some(Axis::Level),
        () => None,
    }
}

/// What CF and UGRID attributes say of dimensions, by name.
fn metadata(dataset: &Dataset) -> HashMap<String, Axis> {
    let mut found = HashMap::new();
    for variable in dataset.variables.iter().filter(|variable| variable.is_coordinate()) {
        let (axis, units) =
            (variable.text("axis").unwrap_or_default(), variable.text("units").unwrap_or_default());
        let axis = match axis.to_uppercase().as_str() {
            "X" | "Y" => Axis::Horizontal,
            "Z" => Axis::Level,
            "T" => Axis::Time,
            _ if is_position(variable) => Axis::Horizontal,
            _ if units.contains(" since ") || variable.text("standard_name") == Some("time") => {
                Axis::Time
            }
            _ if variable.attribute("positive").is_some() => Axis::Level,
            _ => continue,
        };
        found.insert(variable.dimensions[0].name.clone(), axis);
    }
    let mut horizontal: Vec<&str> = Vec::new();
    let mut positions = Vec::new();
    for variable in &dataset.variables {
        if variable.text("cf_role") == Some("mesh_topology") {
            for place in ["node", "edge", "face"] {
                horizontal.extend(variable.text(&format!("{place}_dimension")));
                positions.extend(
                    variable
                        .text(&format!("{place}_coordinates"))
                        .unwrap_or_default()
                        .split_whitespace(),
                );
            }
        }
    }
    // Only what fields name as their coordinates: bounds have degrees too, and a dimension more.
    positions.extend(
        dataset
            .variables
            .iter()
            .flat_map(|v| v.text("coordinates").unwrap_or_default().split_whitespace())
            .filter(|name| {
                dataset
                    .variables
                    .binary_search_by(|v| v.name.as_str().cmp(name))
                    .is_ok_and(|at| is_position(&dataset.variables[at]))
            }),
    );
    positions.sort_unstable();
    for variable in &dataset.variables {
        if positions.binary_search(&variable.name.as_str()).is_ok()
            || (variable.dimensions.len() == 1 && is_position(variable))
        {
            let spatial = variable
                .dimensions
                .iter()
                .filter(|d| by_name(&d.name).is_none_or(|axis| axis == Axis::Horizontal));
            horizontal.extend(spatial.map(|dimension| dimension.name.as_str()));
        }
    }
    for name in horizontal {
        found.entry(name.to_owned()).or_insert(Axis::Horizontal);
    }
    found
}

/// Whether the variable holds latitudes, longitudes or projected positions.
fn is_position(variable: &Variable) -> bool {
    let units =
        variable.text("units").unwrap_or_default().to_lowercase().replace("degrees", "degree");
    let standard = variable.text("standard_name").unwrap_or_default();
    ["degree_north", "degree_east", "degree_n", "degree_e"].contains(&units.as_str())
        || ["latitude", "longitude", "grid_latitude", "grid_longitude"].contains(&standard)
        || standard.starts_with("projection_")
}

/// Refuses dimensions that the user named and no file has.
pub fn check_names<'a>(output: &Output, datasets: impl Iterator<Item = &'a Dataset>) -> Result<()> {
    let mut given: Vec<&str> =
        output.time.as_deref().filter(|time| *time != "none").into_iter().collect();
    given.extend(output.halo.keys().map(String::as_str).filter(|name| *name != "*"));
    if given.is_empty() && output.horizontal.is_empty() {
        return Ok(());
    }
    let dimensions =
        datasets.flat_map(|dataset| &dataset.variables).flat_map(|variable| &variable.dimensions);
    let present: std::collections::BTreeSet<_> =
        dimensions.map(|dimension| dimension.name.as_str()).collect();
    // One list of grids may serve several models, so it is enough that one of them is there.
    let horizontal: Vec<_> =
        output.horizontal.iter().flat_map(|grids| grids.split([',', ':'])).map(str::trim).collect();
    if !horizontal.iter().any(|name| present.contains(name)) {
        given.extend(horizontal.first());
    }
    for name in given {
        ensure!(
            present.contains(name),
            "no file has a dimension '{name}'; choose from {}",
            Vec::from_iter(present).join(", ")
        );
    }
    Ok(())
}

pub fn without_halo(variable: &Variable, axes: &[Axis], output: &Output) -> Result<Region> {
    let mut region = Region::whole(&variable.shape());
    for (d, dimension) in
        variable.dimensions.iter().enumerate().filter(|(d, _)| axes[*d] == Axis::Horizontal)
    {
        let everywhere = output
            .halo
            .get("*")
            .filter(|_| !matches!(variable.encoding, crate::formats::Encoding::Summary(_)));
        if let Some(&[start, end]) = output.halo.get(&dimension.name).or(everywhere) {
            let (name, len) = (&dimension.name, dimension.len);
            ensure!(
                start.saturating_add(end) < len,
                "a halo of {start} and {end} cells leaves nothing of {name}, which has {len} in {}; give it for each dimension by name",
                variable.name
            );
            (region.start[d], region.count[d]) = (start, len - start - end);
        }
    }
    Ok(region)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The initial of each axis that `name=length` gets from names and sizes alone.
    fn inferred(shape: &str) -> String {
        let dimensions = shape.split(' ').flat_map(|one| one.split_once('=')).map(|(name, len)| {
            Dimension { name: name.into(), len: len.parse().unwrap(), unlimited: false, axis: None }
        });
        let axes = infer(&Vec::from_iter(dimensions), &Output::default(), &[], &HashMap::new());
        axes.iter().map(|axis| format!("{axis:?}").remove(0)).collect()
    }

    #[test]
    fn a_doubtful_name_keeps_rows_apart() {
        assert_eq!(inferred("time=2 eta=3 lat=12 lon=16"), "TLHH");
        assert_eq!(inferred("eta=60 ncol=48"), "LH");
        assert_eq!(inferred("s_rho=30 eta_rho=80 xi_rho=40"), "LHH");
        assert_eq!(inferred("elem=5 lat=12 lon=16"), "LHH");
        assert_eq!(inferred("pft=17"), "L");
        assert_eq!(inferred("hybrid=137 station=10"), "LH");
    }

    #[test]
    fn sizes_decide_only_when_rows_are_too_many() {
        assert_eq!(inferred("a=512"), "L");
        assert_eq!(inferred("a=513"), "H");
        assert_eq!(inferred("a=137 b=10"), "LL");
        assert_eq!(inferred("a=400 b=55"), "HL");
        assert_eq!(inferred("a=40 b=20 c=30"), "LHL");
        assert_eq!(inferred("a=50 b=300 c=200"), "LHH");
        assert_eq!(inferred("lev=50 a=30 b=20"), "LHH");
    }
}
