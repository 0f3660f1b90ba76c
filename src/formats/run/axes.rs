//! Which dimensions are time, which are horizontal, and which make levels.
//!
//! The format's own word comes first, then the user's, then CF and UGRID metadata, then the
//! structure (`mesh`), then the `names` that models use. A level that is taken for cells would share
//! the limit of larger ones, so in doubt a dimension makes levels, until the table grows too long.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::{Result, ensure};

use super::names::{by_name, is_curvilinear, is_lone_horizontal};
use super::{Output, mesh};
use crate::formats::{Axis, Dataset, Dimension, Region, Scalar, Variable};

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
        let names = dimensions.iter().map(|dimension| dimension.name.as_str());
        // Earlier versions stored their answers for unnamed dimensions under those names too.
        let mut key = Vec::from_iter(names).join(",");
        if dimensions.iter().any(Dimension::is_unnamed) && !known.contains_key(&key) {
            key = own_key(variable);
        }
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

/// Such as `u[*,30]`. The number of an unnamed dimension changes when another dataset is added.
fn own_key(variable: &Variable) -> String {
    let len = |d: &Dimension| if d.unlimited { "*".to_owned() } else { d.len.to_string() };
    format!("{}[{}]", variable.name, Vec::from_iter(variable.dimensions.iter().map(len)).join(","))
}

/// The dimension that the user means: by its name, or by its position from 0, or from -1 for the last.
fn find(dimensions: &[Dimension], word: &str) -> Option<usize> {
    dimensions.iter().position(|dimension| dimension.name == word).or_else(|| {
        let position: isize = word.parse().ok()?;
        let start = if position < 0 { dimensions.len() } else { 0 };
        start.checked_add_signed(position).filter(|&d| d < dimensions.len())
    })
}

/// The first of the user's grids that the variable has whole, or else its parts of any of them.
fn given_horizontal(dimensions: &[Dimension], output: &Output) -> Vec<usize> {
    let is_time = |d: usize| match &output.time {
        Some(time) => find(dimensions, time) == Some(d),
        None => dimensions[d].unlimited || by_name(&dimensions[d].name) == Some(Axis::Time),
    };
    // "The last dimension" is meant for the fields, and not for their times.
    let place = |word: &str| {
        find(dimensions, word.trim()).filter(|&d| dimensions[d].name == word.trim() || !is_time(d))
    };
    let grids =
        || output.horizontal.iter().flat_map(|grids| grids.split(',')).map(|grid| grid.split(':'));
    let whole = grids().find_map(|grid| grid.map(place).collect());
    whole.unwrap_or_else(|| grids().flatten().filter_map(place).collect())
}

fn infer(
    dimensions: &[Dimension],
    output: &Output,
    given: &[usize],
    evidence: &HashMap<String, Axis>,
) -> Vec<Axis> {
    let guesses: Vec<_> = dimensions
        .iter()
        .map(|dimension| {
            evidence.get(&dimension.name).copied().or_else(|| by_name(&dimension.name))
        })
        .collect();
    let time = match &output.time {
        Some(word) => find(dimensions, word),
        None => infer_time(dimensions, &guesses, given),
    };
    let mut axes: Vec<_> = (0..dimensions.len())
        .map(|d| match guesses[d] {
            _ if Some(d) == time => Axis::Time,
            _ if given.contains(&d) => Axis::Horizontal,
            _ if !given.is_empty() => Axis::Level,
            Some(Axis::Horizontal) => Axis::Horizontal,
            None if is_curvilinear(&dimensions[d], dimensions) => Axis::Horizontal,
            _ => Axis::Level,
        })
        .collect();
    if !given.is_empty() {
        return axes;
    }
    let horizontal: Vec<_> = (0..axes.len()).filter(|&d| axes[d] == Axis::Horizontal).collect();
    let named = horizontal.iter().filter(|&&d| !evidence.contains_key(&dimensions[d].name));
    named.take(horizontal.len().saturating_sub(SURFACE)).for_each(|&d| axes[d] = Axis::Level);
    if horizontal.is_empty() {
        let unknown: Vec<_> = guesses.iter().map(Option::is_none).collect();
        choose_cells(dimensions, &mut axes, &unknown);
    }
    axes
}

/// The first dimension that is known as time, or else the first unlimited one that is known as nothing.
fn infer_time(
    dimensions: &[Dimension],
    guesses: &[Option<Axis>],
    given: &[usize],
) -> Option<usize> {
    let mut free = (0..dimensions.len()).filter(|d| !given.contains(d));
    free.clone().find(|&d| guesses[d] == Some(Axis::Time)).or_else(|| {
        free.find(|&d| {
            dimensions[d].unlimited && guesses[d].is_none() && !is_lone_horizontal(&dimensions[d])
        })
    })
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

/// What CF and UGRID attributes, or else the file's structure, say of dimensions, by name.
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
    let located = dataset.variables.iter().filter(|own| is_position(own));
    let located: HashSet<_> = located.map(|own| own.name.as_str()).collect();
    let named = dataset.variables.iter().filter_map(|own| own.text("coordinates"));
    positions.extend(named.flat_map(str::split_whitespace).filter(|name| located.contains(name)));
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
    let horizontal = horizontal.into_iter().map(|name| (name, Axis::Horizontal));
    for (name, axis) in horizontal.chain(mesh::axes(dataset)) {
        found.entry(name.to_owned()).or_insert(axis);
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
    let variables: Vec<_> = datasets.flat_map(|dataset| &dataset.variables).collect();
    let is_there = |word: &str| variables.iter().any(|own| find(&own.dimensions, word).is_some());
    let dimensions = variables.iter().flat_map(|variable| &variable.dimensions);
    let present: std::collections::BTreeSet<_> =
        dimensions.map(|dimension| dimension.name.as_str()).collect();
    // One list of grids may serve several models, so it is enough that one of them is there.
    let horizontal: Vec<_> =
        output.horizontal.iter().flat_map(|grids| grids.split([',', ':'])).map(str::trim).collect();
    if !horizontal.iter().any(|name| is_there(name)) {
        given.extend(horizontal.first());
    }
    for name in given {
        ensure!(
            is_there(name),
            "no file has a dimension '{name}'; {}",
            match Vec::from_iter(present).join(", ") {
                names if names.is_empty() => "the files hold only single numbers".into(),
                names => format!("choose from {names}, or give its position"),
            }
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
        let given =
            output.halo.iter().find(|(word, _)| find(&variable.dimensions, word) == Some(d));
        let halo = given.map(|(_, halo)| halo).or(everywhere);
        if let Some(&[start, end]) = halo.filter(|&&halo| halo != [0, 0]) {
            let (name, len) = (&dimension.name, dimension.len);
            ensure!(
                start.saturating_add(end) < len,
                "a halo of {start} and {end} cells leaves nothing of the dimension {name}, which \
                 has {len} cells in {}; give the halo for each dimension by name, as DIM=N",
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
