//! How the candidate's values follow from the reference's: shifted, scaled, offset or rounded.

use anyhow::Result;

use super::layer::Dimension;
use super::pattern::Pattern;
use super::survey::{Cell, CellSurvey};
use crate::stats::quantile;

/// A rule with one free number says little about fewer cells.
const LEAST_CELLS: usize = 8;
/// More would only slow the search for a shift.
const MOST_CELLS: usize = 2048;
/// Cells that are barely beyond one limit are all alike, whatever moved them. So the median cell
/// has to be this many limits out.
const CLEAR: f64 = 2.0;
/// A rule has to hold in this share of the cells, and to leave at most [`MISFIT`] of each one's
/// difference. The noise alone takes that much of a difference of four limits.
const MOST: f64 = 0.9;
const MISFIT: f64 = 0.05;
/// A rule has to say something of this share of the cells. With only half, three levels in reverse
/// order would pass for a shift by two.
const KNOWN: f64 = 0.6;
/// A rule that leaves this many times as much as another is not the cause.
const WORSE: f64 = 3.0;
/// An index that is off by a halo's width is off by up to so many cells.
const FURTHEST_SHIFT: isize = 3;
/// Rounding to float32 is off by up to 6e-8. A literal can be 30 times closer by luck, and a sum
/// of rounded terms 16 times further.
const SINGLE_SIZES: std::ops::Range<f64> = 2e-9..1e-6;

/// Gives the reference's values so many steps later, at some positions; `None` if it has no such step.
pub type Gather<'a> = &'a dyn Fn(isize, &[usize]) -> Result<Option<Vec<f64>>>;

/// Best first.
pub fn find(survey: &CellSurvey, gather: Gather) -> Result<Vec<Pattern>> {
    let finite = survey.differing.cells.iter().filter(|cell| cell.excess.is_finite());
    let every = survey.differing.cells.len().div_ceil(MOST_CELLS).max(1);
    let cells = Vec::from_iter(finite.step_by(every).copied());
    let is_clear = quantile(cells.iter().map(|cell| cell.excess), 0.5) >= CLEAR;
    if cells.len() < LEAST_CELLS || !is_clear || 2 * survey.invalid > survey.differing.count {
        return Ok(Vec::new());
    }
    if let Some(constant) = one_value(&cells) {
        return Ok(vec![constant]);
    }
    let positions = Vec::from_iter(cells.iter().map(|cell| cell.position));
    let (before, after) = (gather(-1, &positions)?, gather(1, &positions)?);
    let mut fits = constants(&cells);
    fits.extend(shifts(&cells, &survey.grid.0, gather)?);
    for (by, values) in [(1, &before), (-1, &after)] {
        let misfit = values.as_ref().map_or(f64::NAN, |values| misfit(&cells, values));
        fits.push((misfit, Pattern::Shift { dimension: None, by, misfit }));
    }
    fits.extend(before.and_then(|before| tendency(&cells, &before)));
    fits.retain(|fit| fit.0 <= MISFIT);
    fits.sort_by(|a, b| a.0.total_cmp(&b.0));
    let best = fits.first().map_or(0.0, |fit| fit.0);
    let fits = fits.into_iter().take_while(|fit| fit.0 <= WORSE * best);
    let mut patterns = Vec::from_iter(fits.map(|fit| fit.1));
    let single = single_precision(survey, &cells, patterns.is_empty());
    patterns.extend(single);
    Ok(patterns)
}

/// The share of its difference by which a cell misses its `expected` value; [`MOST`] cells do
/// better. Cells for which NaN is expected do not count, but [`KNOWN`] must remain.
fn misfit(cells: &[Cell], expected: &[f64]) -> f64 {
    let known = cells.iter().zip(expected).filter(|(_, expected)| !expected.is_nan());
    let misses =
        Vec::from_iter(known.map(|(own, at)| ((own.candidate - at) / own.difference()).abs()));
    let is_known = misses.len() as f64 >= KNOWN * cells.len() as f64;
    if is_known { quantile(misses, MOST) } else { f64::NAN }
}

/// The k for which each cell's difference is most nearly k × its term, and the misfit.
fn proportion(cells: &[Cell], terms: &[f64]) -> (f64, f64) {
    let pairs = cells.iter().zip(terms);
    let k = quantile(pairs.clone().map(|(cell, term)| cell.difference() / term), 0.5);
    (k, misfit(cells, &Vec::from_iter(pairs.map(|(cell, term)| cell.reference + k * term))))
}

/// If the reference is flat too, a factor or an offset says more.
fn one_value(cells: &[Cell]) -> Option<Pattern> {
    let usual = |side: fn(&Cell) -> f64| {
        let median = quantile(cells.iter().map(side), 0.5);
        let count = cells.iter().filter(|cell| side(cell) == median).count();
        (count as f64 >= MOST * cells.len() as f64).then_some(median)
    };
    let value = usual(|cell| cell.candidate)?;
    usual(|cell| cell.reference).is_none().then_some(Pattern::Constant { value })
}

fn constants(cells: &[Cell]) -> Vec<(f64, Pattern)> {
    let (change, misfit) =
        proportion(cells, &Vec::from_iter(cells.iter().map(|own| own.reference)));
    let scale = (misfit, Pattern::Scale { change, digit: digit(change), misfit });
    let (offset, misfit) = proportion(cells, &vec![1.0; cells.len()]);
    vec![scale, (misfit, Pattern::Offset { offset, misfit })]
}

/// A field that has not changed at all is a step late, which says more.
fn tendency(cells: &[Cell], before: &[f64]) -> Option<(f64, Pattern)> {
    let changes = Vec::from_iter(cells.iter().zip(before).map(|(own, then)| own.reference - then));
    let (change, misfit) = proportion(cells, &changes);
    ((1.0 + change).abs() > MISFIT)
        .then_some((misfit, Pattern::Tendency { change, digit: digit(change), misfit }))
}

/// The significant digit in which a constant is wrong, if it is off by the share `change`.
fn digit(change: f64) -> u32 {
    (-change.abs().log10()).ceil().max(1.0) as u32
}

/// Along each dimension, the field moved by a few cells, or reversed.
fn shifts(cells: &[Cell], dimensions: &[Dimension], gather: Gather) -> Result<Vec<(f64, Pattern)>> {
    let moves: Vec<_> = (dimensions.iter().filter(|own| own.len > 1))
        .flat_map(|own| (-FURTHEST_SHIFT..=FURTHEST_SHIFT).map(move |by| (own, by)))
        .collect();
    let sources = moves.iter().flat_map(|&(along, by)| {
        cells.iter().map(move |cell| source(cell.position, along, by).unwrap_or(usize::MAX))
    });
    let values = gather(0, &Vec::from_iter(sources))?.unwrap_or_default();
    let fits = moves.iter().zip(values.chunks(cells.len())).map(|(&(along, by), values)| {
        let (dimension, misfit) = (along.name.clone(), misfit(cells, values));
        match by {
            0 => (misfit, Pattern::Flip { dimension, misfit }),
            _ => (misfit, Pattern::Shift { dimension: Some(dimension), by, misfit }),
        }
    });
    Ok(fits.collect())
}

/// Where a value was before it moved `by` so many cells, or with 0 before a reversal. Nothing is
/// assumed of what comes in from outside.
fn source(position: usize, along: &Dimension, by: isize) -> Option<usize> {
    let index = along.index(position);
    let from = if by == 0 { along.len - 1 - index } else { index.checked_add_signed(-by)? };
    (from < along.len).then(|| position - index * along.stride + from * along.stride)
}

/// Its size alone counts only in an error that is `unexplained` and fills much of the field.
fn single_precision(survey: &CellSurvey, cells: &[Cell], unexplained: bool) -> Option<Pattern> {
    let share = |holds: fn(&Cell) -> bool| {
        cells.iter().filter(|cell| holds(cell)).count() as f64 / cells.len() as f64
    };
    let magnitude = quantile(survey.field.cells.iter().map(|cell| cell.reference.abs()), 1.0);
    let size = quantile(cells.iter().map(|cell| cell.difference().abs()), 1.0) / magnitude;
    let rounded = share(|cell| needs_single(cell.candidate)) >= MOST;
    let is_wide = 2 * survey.differing.count >= survey.field.count;
    let is_double = share(|cell| f64::from(cell.reference as f32) != cell.reference) >= MOST;
    (is_double && (rounded || unexplained && is_wide && SINGLE_SIZES.contains(&size)))
        .then_some(Pattern::SinglePrecision { size, rounded })
}

/// Whether this is a float32 that uses its digits. Numbers like 0 and 1.5 fit any type.
fn needs_single(value: f64) -> bool {
    f64::from(value as f32) == value && (value as f32).to_bits().trailing_zeros() < 12
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::explain::made_up::{kinds, survey, uniform};

    const LIMIT: f64 = 1e-12;

    /// A row of values near 2, at a step.
    fn value(step: isize, x: usize) -> f64 {
        2.0 + uniform(x) + 0.1 * step as f64 * uniform(x + 9999)
    }

    fn patterns(len: usize, candidate: impl Fn(usize, f64) -> f64) -> Vec<Pattern> {
        let mut survey = survey([1, 1, len], |[.., x]| {
            (value(0, x), (candidate(x, value(0, x)) - value(0, x)) / LIMIT)
        });
        for cell in &mut survey.differing.cells {
            cell.candidate = candidate(cell.position, cell.reference);
        }
        let at = |step, &x: &usize| if x < len { value(step, x) } else { f64::NAN };
        find(&survey, &|step, xs| Ok(Some(xs.iter().map(|x| at(step, x)).collect()))).unwrap()
    }

    fn found(candidate: impl Fn(usize, f64) -> f64) -> String {
        kinds(&patterns(200, candidate))
    }

    #[test]
    fn a_factor_comes_with_its_digit() {
        let found = patterns(200, |_, old| old * 9.81 / 9.80665);
        assert!(
            matches!(found[..], [Pattern::Scale { change, digit: 4, .. }] if (change - 3.416e-4).abs() < 1e-7)
        );
        assert_eq!([digit(0.44), digit(-2.0), digit(1.3e-10)], [1, 1, 10]);
    }

    #[test]
    fn a_rule_holds_closely_in_nine_cells_of_ten() {
        assert_eq!(found(|x, old| old + 1e-3 * (1.0 + 0.04 * uniform(x + 500))), "offset");
        assert_eq!(found(|x, old| old + 1e-3 * (1.0 + 0.07 * uniform(x + 500))), "");
        assert_eq!(found(|x, old| old + if x < 20 { 1.0 } else { 1e-3 }), "offset");
        assert_eq!(found(|x, old| old + if x < 21 { 1.0 } else { 1e-3 }), "");
    }

    #[test]
    fn few_or_faint_cells_prove_no_rule() {
        assert_eq!([7, 8].map(|len| patterns(len, |_, old| old + 1e-3).len()), [0, 1]);
        assert_eq!([1.9, 2.1].map(|size| found(|_, old| old + size * LIMIT)), ["", "offset"]);
    }

    #[test]
    fn rules_that_fit_alike_are_all_given() {
        let nearly_flat = |spread: f64| {
            let survey = survey([1, 1, 200], |[.., x]| {
                (300.0 + spread * uniform(x), 100.0 + 0.2 * uniform(x + 500))
            });
            find(&survey, &|_, _| Ok(None)).unwrap().len()
        };
        assert_eq!((nearly_flat(0.1), nearly_flat(6.0)), (2, 1));
    }

    #[test]
    fn shifts_are_found_in_space_and_time() {
        let by = |found: Vec<Pattern>| match &found[..] {
            [Pattern::Shift { dimension, by, .. }] => Some((dimension.is_some(), *by)),
            _ => None,
        };
        assert_eq!(by(patterns(200, |x, _| value(0, x + 3))), Some((true, -3)));
        assert_eq!(by(patterns(200, |x, _| value(0, x + 4))), None);
        assert_eq!(by(patterns(200, |x, _| value(-1, x))), Some((false, 1)));
        assert_eq!(found(|x, _| value(0, 199 - x)), "flip");
        assert_eq!(found(|x, old| old + 1e-3 * (old - value(-1, x))), "tendency");
    }

    #[test]
    fn single_precision_shows_in_the_bits_or_in_the_size() {
        let rounded = patterns(200, |_, old| f64::from(old as f32));
        assert!(matches!(rounded[..], [Pattern::SinglePrecision { rounded: true, .. }]));
        let sized = |size: f64| found(|x, old| old + 3.0 * size * uniform(x + 500));
        assert_eq!(
            [1e-9, 3e-9, 9e-7, 2e-6].map(sized),
            ["", "single-precision", "single-precision", ""]
        );
        assert_eq!(found(|x, old| old + 1e-7 * uniform(x + 500) * f64::from(x < 90)), "");
        assert_eq!(found(|x, _| 1.5 + (x % 2) as f64), "");
    }
}
