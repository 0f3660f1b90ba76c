//! Bit identity from stats tables alone, so that no old output has to be kept.

use anyhow::Result;
use serde::Serialize;

use super::{Allowances, Diff, Differing, Evidence, OtherFiles, structure};
use crate::stats::{Row, Series, Table, Timing};

/// What two tables can tell of a variable's differences.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct DigestFigures {
    pub steps: usize,
    pub differing_steps: usize,
    /// The first level whose statistics differ in the first differing step. None if the variable
    /// has one level, or the difference is too small to move them.
    pub first_level: Option<usize>,
    /// The largest difference in a level's mean, minimum or maximum, at any step.
    pub max_statistic_difference: f64,
    /// Whether other cells are missing or non-finite.
    pub mask_differs: bool,
}

/// Compares each step's digest, which every bit of its values goes into. With a `step` of table A,
/// only that step's digests are compared.
pub fn tables(a: &Table, b: &Table, step: Option<usize>) -> Result<Diff> {
    super::ensure_step(a, step)?;
    let structure = structure::of(a, b)?;
    let differing = structure.pairs.iter().filter_map(|&[a, b]| series(a, b, step)).collect();
    let mut diff = Diff::new(
        [a, b],
        structure.pairs.len(),
        structure.mismatches,
        differing,
        &Allowances::default(),
    )?;
    diff.add_files(OtherFiles::of_inventories(&a.inventory, &b.inventory));
    Ok(Diff { by_digest: true, ..diff })
}

fn series(a: &Series, b: &Series, step: Option<usize>) -> Option<Differing> {
    let steps = || a.step_pairs(b).filter(|&(own, _)| step.is_none_or(|step| own == step));
    let differing: Vec<_> = steps().filter(|&pair| differs(a, b, pair)).collect();
    let &first = differing.first()?;
    let all = differing.iter().flat_map(|&pair| rows(a, b, pair));
    let figures = DigestFigures {
        steps: steps().count(),
        differing_steps: differing.len(),
        first_level: rows(a, b, first)
            .position(|(x, y)| bytemuck::bytes_of(x) != bytemuck::bytes_of(y))
            .filter(|_| a.levels() > 1),
        max_statistic_difference: all
            .clone()
            .flat_map(|(x, y)| [x.mean - y.mean, x.min - y.min, x.max - y.max])
            .map(f64::abs)
            .fold(0.0, f64::max),
        mask_differs: all.clone().any(|(x, y)| x.mask != y.mask),
    };
    Some(Differing {
        stream: a.stream.clone(),
        variable: a.variable.clone(),
        units: a.units.clone(),
        first_step: Some(if a.timing == Timing::Static { first.0.max(first.1) } else { first.0 }),
        first_time: a.steps[first.0].time,
        evidence: Evidence::Digests(figures),
    })
}

/// Each level's rows, at a step of either series.
fn rows<'a>(
    a: &'a Series,
    b: &'a Series,
    (i, j): (usize, usize),
) -> impl Iterator<Item = (&'a Row, &'a Row)> + Clone {
    a.at(i).iter().zip(b.at(j))
}

/// The same bits are other values if the files declare other markers.
fn differs(a: &Series, b: &Series, (i, j): (usize, usize)) -> bool {
    a.steps[i].digest != b.steps[j].digest || rows(a, b, (i, j)).any(|(x, y)| x.valid != y.valid)
}
