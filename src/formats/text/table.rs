//! Finding a table's header and rows, and reading its columns.

use std::collections::HashSet;

use anyhow::{Context, Result, bail, ensure};
use twox_hash::XxHash3_64;

use super::line::{Cell, Dialect, comment, is_blank, is_date};
use super::number::Printed;

pub const STARS: &str = "stands for a number that did not fit its Fortran format; the model may \
                         have blown up, or the format needs widening";

#[derive(Default)]
pub struct Column {
    pub name: String,
    pub units: String,
    /// One for each row, if the column has any.
    pub numbers: Vec<Option<Printed>>,
    /// Or else a checksum of each row's word.
    pub words: Vec<u32>,
    pub first_word: Option<String>,
}

/// A line that is not blank, and its number from 1.
pub type Line<'a> = (usize, &'a str);

pub fn line_ending(text: &str) -> char {
    if text.contains('\n') { '\n' } else { '\r' }
}

pub fn lines(text: &str) -> Vec<Line<'_>> {
    let all = text.split(line_ending(text)).map(|line| line.trim_end_matches('\r'));
    (1..).zip(all).filter(|(_, line)| !is_blank(line)).collect()
}

/// Where the rows start among `lines`, and their dialect.
pub fn first_row(lines: &[Line]) -> Option<(usize, Dialect)> {
    let mut content = (0..).zip(lines).filter(|(_, line)| comment(line.1).is_none()).peekable();
    while let Some((at, &(_, line))) = content.next() {
        let Some(dialect) = Dialect::of_row(line) else { continue };
        let cells: Vec<_> = dialect.split(line).map(|text| dialect.cell(text)).collect();
        let whole = |cell: &Cell| match cell {
            Cell::Number(number) => number.value.fract() == 0.0,
            other => matches!(other, Cell::Word | Cell::Empty),
        };
        // "Experiment 12" and a banner of stars look like rows, but not like the rows below them.
        let wordy = cells.contains(&Cell::Word) && cells.iter().all(whole);
        let starry = cells.contains(&Cell::Stars) && !line.contains(|c: char| c.is_ascii_digit());
        let alike = |next: &str| dialect.is_row(next) && dialect.split(next).count() == cells.len();
        if !(wordy || starry) || content.peek().is_none_or(|(_, next)| alike(next.1)) {
            return Some((at, dialect));
        }
    }
    None
}

/// The columns, and the real numbers in the lines above them.
pub fn columns(text: &str) -> Result<(Vec<Column>, Vec<Printed>)> {
    let lines = lines(text);
    let (start, mut dialect) = first_row(&lines).context("it has no row of numbers")?;
    let (above, rows) = lines.split_at(start);
    // A restarted model appends its header again.
    let headings: HashSet<_> = above.iter().map(|line| line.1).collect();
    let is_row = |line: &&Line| comment(line.1).is_none() && !headings.contains(line.1);
    let rows: Vec<Line> = rows.iter().filter(is_row).copied().collect();
    if dialect.separator == Some('\t') {
        // Tabs that merely align columns come in varying numbers, or mixed with spaces.
        let tabs = |line: &Line| line.1.trim_end_matches(['\t', ' ']).matches('\t').count();
        let words = |line: &Line| Dialect::BLANKS.split(line.1).count();
        let aligned = rows.iter().any(|row| tabs(row) != tabs(&rows[0]));
        if aligned && rows.iter().all(|row| words(row) == words(&rows[0])) {
            dialect = Dialect::BLANKS;
        }
    }
    dialect = rows.iter().fold(dialect, |dialect, row| dialect.with_point_of(row.1));
    if let [.., a, b, last] = rows[..] {
        let fixed = dialect.separator.is_none()
            && rows.iter().rev().skip(1).all(|r| r.1.len() == b.1.len());
        let cut =
            fixed && a.1.starts_with(' ') && text.ends_with(last.1) && last.1.len() < b.1.len();
        ensure!(!cut, "line {} is cut short; write or copy the file again", last.0);
    }
    let mut columns = read(&rows, dialect)?;
    keep_long_integers(&mut columns, &rows, dialect);
    name(&mut columns, above, dialect)?;
    Ok((columns, reals(above)))
}

/// What looks like a title may be a result, such as `total mass = 5.1E+18`.
fn reals(lines: &[Line]) -> Vec<Printed> {
    let titles = lines.iter().filter(|line| comment(line.1).is_none());
    let words =
        titles.flat_map(|line| line.1.split([' ', '\t', '=', ',', ';', '(', ')', '[', ']']));
    let numbers = words.filter(|word| !is_date(word)).filter_map(|word| {
        let word = word.rsplit(':').next()?;
        // With an exponent it is no version or name, whatever unit follows.
        let bare = word.trim_end_matches(|c: char| c.is_alphabetic() || "/%".contains(c));
        let has_exponent = bare.contains(['+', '-']) && bare.contains(['e', 'E', 'd', 'D']);
        Printed::parse(if has_exponent { bare } else { word }, b'.')
    });
    numbers.filter(|number| !number.is_integer()).collect()
}

/// Float64 would drop the last digits of a model's 64-bit checksums, so they are taken as words.
fn keep_long_integers(columns: &mut [Column], rows: &[Line], dialect: Dialect) {
    let is_long = |column: &Column| {
        let numbers = || column.numbers.iter().flatten();
        numbers().all(Printed::is_integer)
            && numbers().any(|number| number.value.abs() >= (1u64 << f64::MANTISSA_DIGITS) as f64)
    };
    let long: Vec<_> = columns.iter().map(is_long).collect();
    if !long.contains(&true) {
        return;
    }
    for row in rows {
        let cells = columns.iter_mut().zip(dialect.split(row.1)).zip(&long);
        for ((column, text), _) in cells.filter(|(_, long)| **long) {
            column.numbers.clear();
            column.words.push(checksum(text));
        }
    }
}

fn checksum(word: &str) -> u32 {
    XxHash3_64::oneshot(word.as_bytes()) as u32
}

fn read(rows: &[Line], dialect: Dialect) -> Result<Vec<Column>> {
    let first = *rows.first().context("it has no row of numbers")?;
    let mut columns: Vec<_> = dialect.split(first.1).map(|_| Column::default()).collect();
    let mut texts = Vec::new();
    for (row, &(number, line)) in rows.iter().enumerate() {
        texts.clear();
        texts.extend(dialect.split(line));
        let cells = texts.iter().map(|text| (text, dialect.cell(text)));
        for (position, (text, cell)) in cells.enumerate() {
            ensure!(cell != Cell::Stars, "line {number}: '{}' {STARS}", shortened(text));
            let Some(column) = columns.get_mut(position) else { break };
            match cell {
                Cell::Number(value) if column.words.is_empty() => column.numbers.push(Some(value)),
                Cell::Empty if column.words.is_empty() => column.numbers.push(None),
                Cell::Word | Cell::Empty if column.numbers.iter().all(Option::is_none) => {
                    column.numbers.clear();
                    column.words.resize(row, 0);
                    column.first_word.get_or_insert_with(|| (*text).to_owned());
                    column.words.push(checksum(text));
                }
                Cell::Number(_) => bail!(
                    "column {} has text in line {} but a number in line {number}; correct the \
                     cell, or start the line with # if it is a title or header",
                    position + 1,
                    rows[column.words.iter().position(|&word| word != 0).unwrap_or(0)].0
                ),
                _ => bail!(
                    "line {number}: '{}' in column {} is not a number; write plain numbers with a \
                     separator between them, and start other lines with #",
                    shortened(text),
                    position + 1
                ),
            }
        }
        let (found, expected) = (texts.len(), columns.len());
        ensure!(
            found >= expected && texts[expected..].iter().all(|text| text.is_empty()),
            "line {number} has {found} columns where line {} has {expected}; the file may be cut, \
             or a line that is no row needs a # before it",
            first.0
        );
    }
    Ok(columns)
}

/// Names the columns from the nearest line above that has a name for each, and drops empty ones.
fn name(columns: &mut Vec<Column>, above: &[Line], dialect: Dialect) -> Result<()> {
    let used =
        |column: &Column| !column.words.is_empty() || column.numbers.iter().any(Option::is_some);
    let needed = columns.iter().rposition(used).map_or(0, |last| last + 1)..=columns.len();
    let header = above.iter().rev().find_map(|&(_, line)| {
        let mut readings = [dialect, Dialect::BLANKS].into_iter();
        readings.find_map(|dialect| {
            let names = headings(comment(line).unwrap_or(line), dialect);
            needed.contains(&names.len()).then_some(names)
        })
    });
    // A first row with a flaw has few enough numbers to pass for a header.
    if let Some(&(number, line)) = above.last().filter(|line| comment(line.1).is_none()) {
        let broken = |text: &str| match dialect.cell(text) {
            Cell::Number(number) => number.value.fract() != 0.0,
            _ => false,
        };
        ensure!(
            dialect.split(line).count() != columns.len() || !dialect.split(line).any(broken),
            "line {number} mixes numbers and text; start it with # if it is a title or header"
        );
    }
    for (column, (name, units)) in columns.iter_mut().zip(header.unwrap_or_default()) {
        (column.name, column.units) = (name, units);
    }
    columns.retain(|column| used(column) || !column.name.is_empty());
    let mut taken = HashSet::new();
    for (position, column) in (1..).zip(columns) {
        if column.name.is_empty() {
            column.name = format!("column{position}");
        }
        while !taken.insert(column.name.clone()) {
            column.name += &format!("#{position}");
        }
    }
    Ok(())
}

/// Names and units, from `T [K]` or `T`. A line of units alone has no names.
fn headings(line: &str, dialect: Dialect) -> Vec<(String, String)> {
    let mut found: Vec<(String, String)> = Vec::new();
    let mut in_units = false;
    for text in dialect.split(line) {
        let bracket = |(at, c): &(usize, char)| {
            *c == '[' || (*c == '(' && (*at == 0 || text[..*at].ends_with(' ')))
        };
        let at = text.char_indices().find(bracket).map_or(text.len(), |(at, _)| at);
        let (name, units) = text.split_at(if in_units { 0 } else { at });
        if !name.is_empty() || units.is_empty() {
            found.push((name.trim().to_owned(), String::new()));
        }
        if let Some((_, all)) = found.last_mut().filter(|_| !units.is_empty()) {
            *all += if in_units { " " } else { "" };
            *all += units.trim_matches(['[', ']', '(', ')']);
            in_units = dialect.separator.is_none() && !units.ends_with([']', ')']);
        }
    }
    let len = found.iter().rposition(|(name, _)| !name.is_empty()).map_or(0, |last| last + 1);
    found.truncate(len);
    found
}

pub fn shortened(text: &str) -> String {
    text.chars().take(40).collect()
}
