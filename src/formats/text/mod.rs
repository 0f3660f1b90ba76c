//! Text tables of numbers, separated by blanks, commas, semicolons or tabs.
//!
//! Each column is a variable and each row a step, so every number is checked on its own. The whole
//! file is parsed on opening, since only its digits tell how finely it was printed.

pub mod free;
mod line;
mod number;
mod table;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result};

pub(super) use line::{Cell, Dialect};
pub(super) use number::{Format, Printed};
pub(super) use table::{STARS, line_ending, shortened};

use super::known::{self, Known};
use super::{Attribute, Axis, Dataset, Dimension, Encoding, Number, Scalar, Variable, files};
pub use number::real;
use table::Column;

/// The attribute of a column of words that holds the first. The values are only checksums.
pub const FIRST_WORD: &str = "first_word";
pub(super) const LARGEST_FILE: u64 = 256 << 20;

/// How much of a file is looked at first, and how much if that does not tell.
const HEAD: usize = 4096;
const LONG_HEAD: u64 = 1 << 20;

/// A first column of one of these names holds the times, if it only rises.
const TIME_NAMES: [&str; 12] = [
    "time",
    "step",
    "nstep",
    "istep",
    "timestep",
    "nt",
    "iter",
    "iteration",
    "day",
    "days",
    "hour",
    "year",
];

/// Whether a file that starts with `head` is mostly rows of numbers, unlike a log or a namelist.
pub fn recognise(head: &[u8]) -> bool {
    let text = String::from_utf8_lossy(head);
    let mut lines = table::lines(text.trim_start_matches('\u{feff}'));
    lines.retain(|(_, line)| line::comment(line).is_none());
    if head.len() >= HEAD && lines.len() > 2 {
        lines.pop();
    }
    let Some((start, dialect)) = table::first_row(&lines) else { return false };
    let is_row = |line: &str| dialect.with_point_of(line).is_row(line);
    let rows = lines[start..].iter().filter(|line| is_row(line.1)).count();
    let strays = lines.len() - start - rows;
    !head.contains(&0) && start <= rows.max(4) && 2 * strays <= rows
}

/// Like [`recognise`], but reads on if long lines or comments fill the head.
pub fn recognise_file(path: &Path, head: &[u8]) -> bool {
    let text = String::from_utf8_lossy(head);
    let content = table::lines(&text).into_iter().filter(|line| line::comment(line.1).is_none());
    let mut long = Vec::new();
    let mut read_on = || File::open(path)?.take(LONG_HEAD).read_to_end(&mut long);
    let unclear = head.len() >= HEAD && !head.contains(&0) && content.count() < 8;
    recognise(if unclear && read_on().is_ok() { &long } else { head })
}

pub fn open(path: &Path) -> Result<Dataset> {
    let (columns, above) = table::columns(&files::read_text(path, LARGEST_FILE)?)
        .with_context(|| format!("cannot read {}", path.display()))?;
    let free = Format::free(columns.iter().flat_map(|column| column.numbers.iter().flatten()));
    let rows = columns.first().map_or(0, |column| column.numbers.len() + column.words.len());
    let mut name = columns.first().filter(|first| holds_time(first)).map(|time| time.name.clone());
    let name = name.get_or_insert_with(|| {
        let taken = columns.iter().any(|column| column.name == "row");
        if taken { "row number" } else { "row" }.into()
    });
    let time = Dimension::along(Axis::Time, name, rows);
    let mut parts: Vec<_> = columns.into_iter().map(|c| variable(c, &time, free)).collect();
    if !above.is_empty() {
        let mut name = "above_table".to_owned();
        while parts.iter().any(|(variable, _)| variable.name == name) {
            name.push('#');
        }
        let (each, free) = (
            Dimension::along(Axis::Level, "number above", above.len()),
            Format::free(above.iter()),
        );
        let numbers = above.into_iter().map(Some).collect();
        parts.push(variable(Column { name, numbers, ..Column::default() }, &each, free));
    }
    Ok(known::dataset(path, parts))
}

fn holds_time(column: &Column) -> bool {
    let times = || column.numbers.iter().map(|number| number.map_or(f64::NAN, |n| n.value));
    TIME_NAMES.iter().any(|name| name.eq_ignore_ascii_case(&column.name))
        && column.words.is_empty()
        && times().all(f64::is_finite)
        && times().is_sorted_by(|earlier, later| earlier < later)
}

fn variable(column: Column, along: &Dimension, free: Format) -> (Variable, Known) {
    let Column { name, units, numbers, words, first_word } = column;
    let (scalar, encoding, values) = if words.is_empty() {
        let format = Format::of(numbers.iter().flatten(), free);
        let resolution = |number: &Option<Printed>| Some(format?.resolution(number.as_ref()?));
        let resolutions = numbers.iter().map(|number| resolution(number).unwrap_or(0.0)).collect();
        // NaN cannot be the fill, since it has to count as non-finite.
        let values = numbers.iter().map(|number| number.map_or(f64::DEFAULT_FILL, |n| n.value));
        (Scalar::F64, Encoding::Text(resolutions), Known::of(values))
    } else {
        (Scalar::U32, Encoding::Binary, Known::of(words))
    };
    let mut attributes = vec![("units".into(), Attribute::Text(units))];
    attributes.extend(first_word.map(|word| (FIRST_WORD.into(), Attribute::Text(word))));
    (Variable { name, scalar, dimensions: vec![along.clone()], attributes, encoding }, values)
}
