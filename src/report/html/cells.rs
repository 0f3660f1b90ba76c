//! The part of a check's page that shows where a failure starts.

use anyhow::Result;
use serde::Serialize;

use super::map::Map;
use crate::explain::{CLASSES, Explanation, Pictures, Start};
use crate::report::explain::facts;
use crate::report::text::in_units;

/// The largest share of the cells in each shade of the histogram but the last.
const SHADES: [f64; 3] = [0.001, 0.05, 0.5];

#[derive(Serialize)]
pub struct CellsSection {
    facts: Vec<(&'static str, String)>,
    variable: String,
    step: usize,
    maps: Vec<Map>,
    /// The histogram's columns, and its rows from the largest differences down.
    steps: Vec<usize>,
    classes: Vec<(String, Vec<Option<Count>>)>,
}

#[derive(Serialize)]
struct Count {
    cells: usize,
    percent: String,
    shade: usize,
}

impl CellsSection {
    pub fn new(explanation: &Explanation) -> Result<Self> {
        let (first, pictures) = (&explanation.lead.first, explanation.pictures.as_ref());
        let histogram = pictures.map_or(&[][..], |own| &own.histogram);
        Ok(Self {
            facts: facts(explanation),
            variable: first.variable.clone(),
            step: first.step,
            maps: pictures
                .filter(|_| first.cells > 1)
                .map_or(Ok(Vec::new()), |own| maps(own, first))?,
            steps: histogram.iter().map(|(step, _)| *step).collect(),
            classes: classes(histogram),
        })
    }
}

fn maps(pictures: &Pictures, Start { variable, step, units, .. }: &Start) -> Result<Vec<Map>> {
    let units = in_units(units);
    let (level, any) = match pictures.level {
        Some(level) => (format!(", level {level}"), ", in the worst cell of each column"),
        None => Default::default(),
    };
    Ok(vec![
        Map::of_reference(
            pictures,
            format!("The reference's {variable}{units} at step {step}{level}"),
        )?,
        Map::of_difference(pictures, format!("The size of the difference{units}{any}"))?,
    ])
}

/// Equal cells, and all classes from the smallest that has cells to the largest.
fn classes(histogram: &[(usize, [usize; CLASSES])]) -> Vec<(String, Vec<Option<Count>>)> {
    let used =
        Vec::from_iter((1..CLASSES).filter(|&class| histogram.iter().any(|own| own.1[class] > 0)));
    let shown = used.first().zip(used.last()).into_iter().flat_map(|(&low, &high)| low..=high);
    let rows = [0].into_iter().chain(shown).rev().map(|class| {
        let name = match class {
            0 => "equal".to_owned(),
            _ if class == CLASSES - 1 => "1 or more".to_owned(),
            _ => format!("from 1e-{}", CLASSES - 1 - class),
        };
        (name, histogram.iter().map(|(_, all)| count(all[class], all.iter().sum())).collect())
    });
    rows.collect()
}

fn count(cells: usize, all: usize) -> Option<Count> {
    let share = cells as f64 / all as f64;
    let percent = match 100.0 * share {
        ..0.1 => "<0.1".to_owned(),
        percent @ ..9.95 => format!("{percent:.1}"),
        percent => format!("{:.0}", if cells < all { percent.min(99.0) } else { percent }),
    };
    let shade = SHADES.partition_point(|&largest| largest < share);
    (cells > 0).then_some(Count { cells, percent, shade })
}
