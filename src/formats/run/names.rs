//! What the names that models give their dimensions suggest.

use crate::formats::{Axis, Dimension};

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

pub fn is_curvilinear(dimension: &Dimension, all: &[Dimension]) -> bool {
    CURVILINEAR_NAMES.contains(&&*stem(&dimension.name))
        && CURVILINEAR_NAMES.iter().all(|name| all.iter().any(|other| stem(&other.name) == *name))
}

/// Models number or qualify their second grid: ncells_2, x_grid_T, time_counter.
fn stem(name: &str) -> String {
    name.split('_').next().unwrap_or_default().to_lowercase()
}

pub fn is_lone_horizontal(dimension: &Dimension) -> bool {
    LONE_HORIZONTAL_NAMES.contains(&dimension.name.to_lowercase().as_str())
}

pub fn by_name(name: &str) -> Option<Axis> {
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
