//! Numbers in text: tables, [`free`] text such as logs, and the [`input`] of a model.
//!
//! A table's cells are separated by blanks, commas, semicolons or tabs. Each column is a variable and
//! each row a step. The whole file is parsed on opening, since only its digits tell how finely it
//! was printed.

mod columns;
pub mod free;
mod hashed;
mod header;
pub mod input;
mod labels;
mod line;
mod number;
mod numbers;
mod order;
mod rows;
mod series;
mod table;
mod words;

use std::fs::File;
use std::io::{Cursor, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;

pub(super) use columns::{STARS, shortened};
pub(super) use line::{Cell, Dialect};
pub(super) use number::{Format, Printed, Tally};
pub(super) use table::line_ending;

use super::known::{self, Known};
use super::{Attribute, Axis, Dataset, Dimension, Encoding, Number, Scalar, Variable};
use columns::Column;
pub use hashed::is_hashed;
pub use number::real;
use numbers::Grouping;
pub use numbers::LINES_OF_A_STEP;
pub use order::is_in_time;

/// The attribute of a column of words that holds the first. The values are only checksums.
pub const FIRST_WORD: &str = "first_word";
pub(super) const LARGEST_FILE: u64 = 256 << 20;
const LARGEST_TABLE: u64 = 4 << 30;

/// A longer table has several rows in each step. The statistics of a step take 128 bytes, which is
/// far more than the text of one number.
pub const MOST_SINGLE_ROWS: usize = 50_000;
const ROWS_PER_STEP: usize = 64;
/// A stream of tables with more numbers than this is a field, and no list of things.
const MOST_LISTED: usize = 1_000_000;

/// How much of a file is looked at first, and how much if that does not tell.
const HEAD: usize = 4096;
const LONG_HEAD: u64 = 1 << 20;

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
    let head = if unclear && read_on().is_ok() { &long } else { head };
    recognise(head) && !both_ends(path, head).is_some_and(|ends| is_free_text(&ends))
}

/// The whole lines among the first and the last bytes of a file.
fn both_ends(path: &Path, head: &[u8]) -> Option<String> {
    let file = File::open(path).ok()?;
    let len = file.metadata().ok()?.len();
    let from = len.saturating_sub(HEAD as u64).max(head.len() as u64);
    let mut tail = vec![0; len.saturating_sub(from) as usize];
    file.read_exact_at(&mut tail, from).ok()?;
    let (mut head, mut tail) = (head, &tail[..]);
    if from > head.len() as u64 {
        head = &head[..head.iter().rposition(|&byte| byte == b'\n')?];
        tail = &tail[tail.iter().position(|&byte| byte == b'\n').unwrap_or(tail.len())..];
    }
    Some(String::from_utf8_lossy(&[head, tail].concat()).into_owned())
}

/// Whether rows of numbers were never meant as one table, unlike those of a damaged table: they have
/// labels among the numbers, come in sections of different widths, or a sentence follows them.
fn is_free_text(text: &str) -> bool {
    let lines = table::lines(text);
    let Some((start, dialect)) = table::first_row(&lines) else { return false };
    let cells = |line| dialect.split(line).map(|text| dialect.cell(text));
    let first = lines[start].1;
    let is_label = |text: &str| {
        text.starts_with(char::is_alphabetic)
            && !matches!(dialect.cell(text), Cell::Number(_) | Cell::Empty)
    };
    let has_labels =
        cells(first).any(|cell| cell == Cell::Garbled) && dialect.split(first).any(is_label);
    let content = lines[start..].iter().filter(|line| line::comment(line.1).is_none());
    let mut widths: Vec<_> =
        content.map(|line| dialect.is_row(line.1).then(|| cells(line.1).count())).collect();
    widths.dedup();
    let has_sections = widths.windows(3).any(|three| three[1].is_none() && three[0] != three[2]);
    let alternates = widths.iter().flatten().count() > 3;
    let has_sentence = lines[start..].iter().any(|(_, line)| is_sentence(line, dialect));
    (has_labels || has_sections || alternates || has_sentence)
        && !lines[start..].iter().any(|line| cells(line.1).any(|cell| cell == Cell::Stars))
        && table::columns(Cursor::new(text)).is_err()
}

/// Such as `Loop time of 2.2`. A row with a flaw has no two words on end.
fn is_sentence(line: &str, dialect: Dialect) -> bool {
    let is_word = |text: &&str| text.starts_with(char::is_alphabetic) && real(text).is_none();
    let words = Vec::from_iter(line.split_whitespace());
    line::comment(line).is_none()
        && dialect.separator.is_none_or(|separator| !line.contains(separator))
        && !dialect.is_row(line)
        && words.windows(2).any(|two| two.iter().all(is_word))
}

pub fn open(path: &Path) -> Result<Dataset> {
    open_with(path, MOST_SINGLE_ROWS)
}

/// Takes the column `name` for the times of each table, unless some file has such a dimension.
pub fn choose_time(datasets: &mut [(String, Dataset)], name: &str) {
    let variables = datasets.iter().flat_map(|(_, dataset)| &dataset.variables);
    if variables.flat_map(|own| &own.dimensions).any(|dimension| dimension.name == name) {
        return;
    }
    for (_, table) in datasets.iter_mut().filter(|(_, own)| !free::is_free_text(own)) {
        let column = table.position(name).map(|at| &table.variables[at]);
        if column.is_some_and(|own| matches!(own.encoding, Encoding::Text(_))) {
            let dimensions = table.variables.iter_mut().flat_map(|own| &mut own.dimensions);
            let rows = dimensions.filter(|own| own.axis == Some(Axis::Time));
            rows.for_each(|own| own.name = name.to_owned());
            table.variables.iter_mut().for_each(order::mark_in_time);
        }
    }
}

/// Which long tables get a step for each row.
#[derive(Clone, Copy, PartialEq)]
pub enum Splitting {
    All,
    /// Those whose rows may be different things, since a large one would hide a small one in its step.
    Lists,
    /// Those that go on in a short file, as in any case: the files of a stream have one shape.
    Needed,
}

pub fn split_steps(datasets: &mut [(String, Dataset)], splitting: Splitting) -> Result<()> {
    let is_long = |dataset: &Dataset| {
        let first = dataset.variables.first().filter(|_| !free::is_free_text(dataset));
        first.is_some_and(|own| own.dimensions.iter().any(|d| d.name == LINES_OF_A_STEP))
    };
    let names =
        |dataset: &Dataset| Vec::from_iter(dataset.variables.iter().map(|v| v.name.clone()));
    let long: Vec<_> = (0..datasets.len()).filter(|&at| is_long(&datasets[at].1)).collect();
    let columns = || long.iter().flat_map(|&at| &datasets[at].1.variables);
    let numbers: usize = columns().map(|own| own.shape().iter().product::<usize>()).sum();
    let is_list = long.iter().all(|&at| order::may_be_list(&datasets[at].1.variables[0]))
        && numbers <= MOST_LISTED;
    let always = splitting == Splitting::All || splitting == Splitting::Lists && is_list;
    for at in long {
        let own = names(&datasets[at].1);
        if always || datasets.iter().any(|(_, other)| !is_long(other) && names(other) == own) {
            datasets[at].1 = open_with(&datasets[at].1.path, usize::MAX)?;
        }
    }
    Ok(())
}

fn open_with(path: &Path, most_single_rows: usize) -> Result<Dataset> {
    let (columns, above) =
        read_columns(path).with_context(|| format!("cannot read {}", path.display()))?;
    let free = Format::free(columns.iter().map(|column| column.numbers.tally));
    let rows = columns.first().map_or(0, |column| column.numbers.values.len() + column.words.len());
    let mut name = columns.first().filter(|first| holds_time(first)).map(|time| time.name.clone());
    let name = name.get_or_insert_with(|| {
        let taken = columns.iter().any(|column| column.name == "row");
        if taken { "row number" } else { "row" }.into()
    });
    let is_in_time = columns.first().is_some_and(holds_time)
        || columns.iter().any(|column| order::is_clock(&column.name, &column.numbers));
    let grouping = match rows > most_single_rows {
        true if is_in_time => Grouping { per_step: ROWS_PER_STEP, cycle: 1 },
        true => Grouping { per_step: ROWS_PER_STEP, cycle: cycle(&columns) },
        false => Grouping::SINGLE,
    };
    let along = numbers::dimensions(name, rows, grouping);
    let mut parts: Vec<_> =
        columns.into_par_iter().map(|column| variable(column, &along, grouping, free)).collect();
    if is_in_time {
        parts.iter_mut().for_each(|(variable, _)| order::mark_in_time(variable));
    }
    if grouping.cycle > 1 {
        parts.iter_mut().for_each(|(variable, _)| order::mark_in_cycle(variable));
    }
    if !above.is_empty() {
        let mut column = Column { name: "above_table".into(), ..Column::default() };
        while parts.iter().any(|(variable, _)| variable.name == column.name) {
            column.name.push('#');
        }
        above.iter().for_each(|number| column.numbers.push(number));
        let free = Format::free([column.numbers.tally]);
        parts.push(variable(
            column,
            &[Dimension::along(Axis::Level, "number above", above.len())],
            Grouping::SINGLE,
            free,
        ));
    }
    Ok(known::dataset(path, parts))
}

fn read_columns(path: &Path) -> Result<(Vec<Column>, Vec<Printed>)> {
    let file = super::files::stream(path)?;
    let limit = LARGEST_TABLE >> 30;
    ensure!(
        file.get_ref().metadata()?.len() <= LARGEST_TABLE,
        "it is over the limit of {limit} GB for a table"
    );
    table::columns(file)
}

fn holds_time(column: &Column) -> bool {
    order::is_time_name(&column.name) && column.words.is_empty() && column.numbers.are_rising()
}

/// The longest cycle among the columns that may name things.
fn cycle(columns: &[Column]) -> usize {
    let numbers = Vec::from_iter(columns.iter().map(|own| (&*own.name, &own.numbers)));
    let names = columns
        .iter()
        .filter(|own| own.first_word.as_ref().is_some_and(|(_, word)| !line::is_date(word)));
    let cycles = names.filter_map(|own| order::cycle(&own.words, MOST_SINGLE_ROWS));
    cycles.chain(order::cycle_of_numbers(&numbers, MOST_SINGLE_ROWS)).max().unwrap_or(1)
}

fn variable(
    column: Column,
    along: &[Dimension],
    grouping: Grouping,
    free: Format,
) -> (Variable, Known) {
    let Column { name, units, numbers, words, first_word } = column;
    let (scalar, (encoding, values)) = match words.is_empty() {
        true => (Scalar::F64, numbers.in_steps(grouping, free)),
        false => {
            (Scalar::U32, (Encoding::Binary, Known::of(grouping.arrange(words, u32::DEFAULT_FILL))))
        }
    };
    let mut attributes = vec![("units".into(), Attribute::Text(units))];
    attributes.extend(first_word.map(|(_, word)| (FIRST_WORD.into(), Attribute::Text(word))));
    (Variable { name, scalar, dimensions: along.to_vec(), attributes, encoding }, values)
}
