//! COSMO's YUPRTEST: the minimum, maximum and mean of each variable, step and level.
//!
//! The places of the extremes are left out: where two cells tie, rounding decides between them.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::known::{self, Known, coordinate, sorted_distinct};
use super::text::{
    Cell, Dialect, Format, LARGEST_FILE, Printed, STARS, Tally, line_ending, shortened,
};
use super::{Axis, Dataset, Dimension, Encoding, Number, Scalar, Variable, files};

const COLUMNS: [&str; 10] =
    ["var", "nt", "lev", "min", "imin", "jmin", "max", "imax", "jmax", "mean"];

/// How many (step, level) pairs a file may leave without a line.
const MOST_HOLES: usize = 1 << 22;

/// The mean, minimum and maximum of one variable by (step, level).
type Lines = BTreeMap<(i64, i64), [Printed; 3]>;

/// Whether a file that starts with `head` has YUPRTEST's header.
pub fn recognise(head: &[u8]) -> bool {
    String::from_utf8_lossy(head).split(['\n', '\r']).any(|line| {
        let names = line.trim_start_matches(['\u{feff}', ' ']).strip_prefix('#');
        names.is_some_and(|names| names.split_whitespace().eq(COLUMNS))
    })
}

pub fn open(path: &Path) -> Result<Dataset> {
    let parts = parse(&files::read_text(path, LARGEST_FILE)?).and_then(describe);
    Ok(known::dataset(path, parts.with_context(|| format!("cannot read {}", path.display()))?))
}

fn parse(text: &str) -> Result<BTreeMap<&str, Lines>> {
    let mut variables = BTreeMap::<_, Lines>::new();
    let (mut width, ending) = (0, line_ending(text));
    for (number, line) in (1..).zip(text.split_inclusive(ending)) {
        if line.trim().is_empty() || line.trim_start().starts_with('#') {
            continue;
        }
        // The lines have one width, so a shorter last one has lost digits.
        let cut = !line.ends_with(ending) && line.len() < width;
        ensure!(!cut, "line {number} is cut short; write or copy the file again");
        width = line.trim_end().len();
        let (name, place, values) = row(line).with_context(|| format!("line {number}"))?;
        ensure!(
            variables.entry(name).or_default().insert(place, values).is_none(),
            "line {number} repeats step {} and level {} of {name}; remove the file before a rerun",
            place.0,
            place.1
        );
    }
    ensure!(!variables.is_empty(), "it has a header but no values; the model stopped early");
    Ok(variables)
}

fn row(line: &str) -> Result<(&str, (i64, i64), [Printed; 3])> {
    let texts: Vec<_> = line.split_whitespace().collect();
    if let Some(stars) = texts.iter().find(|text| text.contains("**")) {
        bail!("'{}' {STARS}", shortened(stars));
    }
    let [name, step, level, min, _, _, max, _, _, mean] = texts[..] else {
        bail!("it has {} columns, not the ten of YUPRTEST; the file may be cut", texts.len());
    };
    let index = |text: &str| {
        text.parse().ok().with_context(|| format!("'{}' is not a step or level", shortened(text)))
    };
    let value = |text| match Dialect::BLANKS.cell(text) {
        Cell::Number(number) => Ok(number),
        _ => bail!("'{}' is not a number", shortened(text)),
    };
    Ok((name, (index(step)?, index(level)?), [value(mean)?, value(min)?, value(max)?]))
}

fn describe(variables: BTreeMap<&str, Lines>) -> Result<Vec<(Variable, Known)>> {
    let steps = sorted_distinct(variables.values().flat_map(Lines::keys).map(|place| place.0));
    let free = Format::free([Tally::of(variables.values().flat_map(Lines::values).flatten())]);
    let mut found = vec![coordinate(Axis::Time, "nt", steps.iter().map(|&step| step as f64))];
    let mut holes = 0;
    for (name, lines) in variables {
        let levels = sorted_distinct(lines.keys().map(|place| place.1));
        holes += steps.len() * levels.len() - lines.len();
        ensure!(holes <= MOST_HOLES, "its variables share too few steps and levels");
        let level =
            coordinate(Axis::Level, &format!("{name}_level"), levels.iter().map(|&l| l as f64));
        let format = Tally::of(lines.values().flatten()).format(free).unwrap_or(free);
        let (mut values, mut resolutions) = (Vec::new(), Vec::new());
        for place in steps.iter().flat_map(|&step| levels.iter().map(move |&level| (step, level))) {
            let line = lines.get(&place);
            values.extend(line.map_or([f64::DEFAULT_FILL; 3], |line| line.map(|n| n.value)));
            let each = line.into_iter().flatten().map(|n| format.resolution(n.value, n.into()));
            resolutions.push(each.fold(0.0, f64::max));
        }
        let summary = Dimension::along(Axis::Horizontal, "mean_min_max", 3);
        let variable = Variable {
            name: name.to_owned(),
            scalar: Scalar::F64,
            dimensions: [&found[0].0.dimensions[..], &level.0.dimensions, &[summary]].concat(),
            attributes: Vec::new(),
            encoding: Encoding::Summary(resolutions),
        };
        found.extend([level, (variable, Known::of(values))]);
    }
    Ok(found)
}
