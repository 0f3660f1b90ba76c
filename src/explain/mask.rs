//! Errors that keep to the cells which a field marks, such as land or cloud.

use std::collections::HashMap;

use anyhow::Result;

use super::layer::Layer;
use super::marked::Marked;
use super::pattern::{Confinement, Pattern};
use crate::stats::Series;
use crate::stats::quantile;

/// Any patch lies within some larger mask, so the cells have to fill this much of one.
const FILLED: f64 = 0.5;
/// Each mask costs a read of its field.
pub const MOST_MASKS: usize = 32;

/// Whether the step may hold classes, missing cells, or an amount that is 0 in places.
pub fn may_be_mask(series: &Series, step: usize) -> bool {
    series.is_integer()
        || series.at(step).iter().any(|row| row.missing > 0 || row.min == 0.0 || row.max == 0.0)
}

/// The mask among `layers` that the cells fill best.
pub fn find(sets: &[Marked], layers: &[Layer]) -> Result<Option<Pattern>> {
    let Some(survey) = sets.first().map(|marked| marked.survey) else { return Ok(None) };
    let samples = [&survey.field, &survey.differing, &survey.core];
    let positions =
        Vec::from_iter(samples.iter().flat_map(|own| &own.cells).map(|own| own.position));
    let mut found = Vec::new();
    for layer in layers {
        let cells = layer.grid.levels() * layer.grid.columns();
        let own = Vec::from_iter(positions.iter().map(|position| position % cells));
        let values = HashMap::from_iter(positions.iter().copied().zip(layer.gather(&own)?));
        let fit = sets.iter().find_map(|marked| fit(marked, &values, layers.len()));
        found.extend(fit.map(|fit| (layer.variable.name.clone(), fit)));
    }
    let best = found.into_iter().min_by(|a, b| b.1.2.filled.total_cmp(&a.1.2.filled));
    Ok(best.map(|(variable, (value, equal, evidence))| Pattern::Mask {
        variable,
        value: Some(value).filter(|value| !value.is_nan()),
        equal,
        evidence,
    }))
}

/// The value that the mask has, or has not, in the cells. `values` are the mask's, by position.
fn fit(
    marked: &Marked,
    values: &HashMap<usize, f64>,
    masks: usize,
) -> Option<(f64, bool, Confinement)> {
    let usual = quantile(marked.sample.cells.iter().map(|cell| values[&cell.position]), 0.5);
    let tests = [(usual, true), (0.0, false), (f64::NAN, false)];
    tests.into_iter().find_map(|(value, equal)| {
        let evidence = marked.confined(masks * tests.len(), |position| {
            let own = values[&position];
            if equal {
                own == value || own.is_nan() && value.is_nan()
            } else {
                own != value && !own.is_nan()
            }
        })?;
        (evidence.filled >= FILLED).then_some((value, equal, evidence))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::explain::made_up::marks;

    /// What a `mask` along 400 cells has where the first `differing` of them differ.
    fn follows(differing: usize, mask: impl Fn(usize) -> f64) -> Option<String> {
        let survey = marks([1, 1, 400], |[.., x]| x < differing);
        let values = (0..400).map(|x| (x, mask(x))).collect();
        fit(&Marked::of(&survey)[0], &values, 1).map(|(value, equal, _)| format!("{value} {equal}"))
    }

    #[test]
    fn a_mask_is_a_class_an_amount_or_missing_cells() {
        assert_eq!(follows(100, |x| (3 + x / 100) as f64).unwrap(), "3 true");
        assert_eq!(follows(100, |x| 100_usize.saturating_sub(x) as f64).unwrap(), "0 false");
        assert_eq!(follows(100, |x| if x < 100 { f64::NAN } else { 1.0 }).unwrap(), "NaN true");
    }

    #[test]
    fn the_cells_fill_half_of_it() {
        assert!(follows(101, |x| f64::from(x < 200)).is_some());
        assert!(follows(99, |x| f64::from(x < 200)).is_none());
    }
}
