//! The lines of free text as series, and their numbers as variables.
//!
//! Lines with the same words form a series. Rows, which have no words, form one if they are equally
//! wide and stand below the same header. Integers count, number and date things, so they are
//! variables only in rows, and in the cells of a file that is a table but for its words. Other
//! integers are only stated, until an ensemble shows them to be answers.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::Path;

use anyhow::{Result, ensure};
use twox_hash::XxHash3_64;

use super::free::{FreeText, Lines};
use super::header::Legends;
use super::number::Format;
use super::numbers::{self, Grouping, Numbers};
use super::order;
use super::words::Split;
use super::{MOST_SINGLE_ROWS, header, labels};
use crate::formats::known::{self, Known};
use crate::formats::statements::Statements;
use crate::formats::{Attribute, Dataset, Scalar, Variable};

/// The most numbers that the distinct lines of one file may have together.
const MOST_PLACES: usize = 2_000_000;
/// A longer series has several lines in each step, so that a long log makes a small table.
const MOST_STEPS: usize = 1024;
/// The most integers between words that a file states. Those in the longest series come first.
const MOST_STATED: usize = 10_000;
/// A header may be this many lines above its rows, with units or a ruler between.
const HEADER_REACH: usize = 3;
/// Marks the variables of free text. Its value is the number of such lines in the file.
pub const LINES: &str = "free_text_lines";

#[derive(Default)]
pub struct AllSeries {
    /// By a hash of the words, and for rows of the header too.
    by_words: HashMap<u64, Series>,
    places: usize,
    split: Split,
    above: Above,
    /// The last header for each width of rows, and its hash. It outlasts a warning among the rows.
    headers: HashMap<usize, (Vec<String>, u64)>,
    /// The width of the last row, and its first number.
    last_row: (usize, f64),
    /// The lines so far.
    lines: usize,
    shape: Shape,
    joins_lists: bool,
}

/// Whether the lines with numbers are those of a CSV file, whatever words their cells hold.
#[derive(Clone, Copy, Default)]
enum Shape {
    #[default]
    Unknown,
    Cells {
        width: usize,
        rows: usize,
    },
    Ragged,
}

impl Shape {
    fn with(self, line: &[u8], split: &Split) -> Self {
        if matches!(self, Self::Ragged) || line.starts_with(b"#") || split.apart().count() == 0 {
            return self;
        }
        match (self, split.cells(line)) {
            (Self::Unknown, Some(width)) => Self::Cells { width, rows: 1 },
            (Self::Cells { width, rows }, Some(own)) if own == width => {
                Self::Cells { width, rows: rows + 1 }
            }
            _ => Self::Ragged,
        }
    }

    fn table_rows(self) -> Option<usize> {
        if let Self::Cells { rows: rows @ 2.., .. } = self { Some(rows) } else { None }
    }
}

#[derive(Default)]
struct Series {
    places: Vec<Place>,
    lines: usize,
    /// From its first line to its last.
    span: Range<usize>,
    is_row: bool,
    is_comment: bool,
    /// Follows a label that another series has too.
    context: String,
    /// The same for `q1 = 0.5` and `q2 = 0.7`, which count as a line that repeats.
    family: u64,
    /// Set for a line that is a name and then numbers, as in a summary with a line for each field.
    width_after_label: Option<usize>,
}

struct Place {
    label: String,
    numbers: Numbers,
    is_apart: bool,
    fills_cell: bool,
    /// It is no part of a word, a date, a time or a path.
    stands_alone: bool,
    is_zero_padded: bool,
    /// As `0.0E+00` has, which shows no digit of its format and is a real number all the same.
    has_point_and_exponent: bool,
}

/// The lines since the last numbers, which may name the next ones.
#[derive(Default)]
struct Above {
    lines: Vec<String>,
    legends: Legends,
}

impl AllSeries {
    pub fn new(joins_lists: bool) -> Self {
        Self { joins_lists, ..Self::default() }
    }

    fn add_line(&mut self, line: &[u8]) -> Result<()> {
        let Self { by_words, places, split, above, headers, last_row, lines, shape, .. } = self;
        split.read(line);
        *lines += 1;
        *shape = shape.with(line, split);
        let (width, is_row) = (split.apart().count(), split.is_row());
        if is_row {
            let first = split.numbers[0].number.value;
            // Where the steps go on, a line with as many words as columns was only a warning.
            let goes_on = width > 1 && width == last_row.0 && first > last_row.1;
            if let Some(names) = above.names(width).filter(|_| !goes_on || above.has_mark()) {
                let hash = XxHash3_64::oneshot(names.join("\n").as_bytes());
                headers.insert(width, (names, hash));
            }
            *last_row = (width, first);
        }
        let header = headers.get(&width).filter(|_| is_row);
        let key = XxHash3_64::oneshot(&split.words) ^ header.map_or(0, |header| header.1);
        let series = by_words.entry(key).or_insert_with(|| {
            *places += split.numbers.len();
            let names = header.map(|header| header.0.clone());
            Series::new(line, split, &names.or_else(|| above.names(width)).unwrap_or_default())
        });
        series.span = if series.lines == 0 { *lines } else { series.span.start }..*lines;
        series.lines += 1;
        for (place, found) in series.places.iter_mut().zip(&split.numbers) {
            place.numbers.push(&found.number);
        }
        above.follow(line, width > 0);
        ensure_few_places(*places)
    }

    fn has_reals_in(&self, repeats: &HashMap<u64, usize>) -> bool {
        let mut repeated = self.by_words.iter().filter(|(key, _)| repeats[key] > 1);
        repeated.any(|(_, series)| series.places.iter().any(Place::holds_reals))
    }

    /// For each series, how many lines are like its own. A summary counts as lines that repeat only
    /// where nothing else does: beside a model's steps it is more likely a table of timers.
    fn repeats(&self) -> HashMap<u64, usize> {
        if let Some(rows) = self.table_rows() {
            let own = |series: &Series| if series.is_comment { 1 } else { rows };
            return self.by_words.iter().map(|(key, series)| (*key, own(series))).collect();
        }
        let repeats = self.lines_by(|series| series.family);
        if self.has_reals_in(&repeats) {
            return repeats;
        }
        self.lines_by(|series| series.width_after_label.map_or(series.family, |width| width as u64))
    }

    /// How many rows the file has, if it is a table but for some words.
    fn table_rows(&self) -> Option<usize> {
        self.shape.table_rows().or_else(|| self.rows_in_columns())
    }

    /// The same for any separator: most lines are rows, and all with numbers have equally many.
    fn rows_in_columns(&self) -> Option<usize> {
        let width = |own: &Series| own.places.iter().filter(|place| place.is_apart).count();
        let mut all = self.by_words.values().filter(|own| !own.is_comment && width(own) > 0);
        let rows = all.clone().find(|own| own.is_row && 2 * own.lines > self.lines)?;
        (width(rows) > 1 && all.all(|own| width(own) == width(rows))).then_some(rows.lines)
    }

    fn lines_by(&self, kind: impl Fn(&Series) -> u64) -> HashMap<u64, usize> {
        let mut lines = HashMap::<_, usize>::new();
        self.by_words.values().for_each(|own| *lines.entry(kind(own)).or_default() += own.lines);
        self.by_words.iter().map(|(key, series)| (*key, lines[&kind(series)])).collect()
    }
}

pub fn ensure_few_places(places: usize) -> Result<()> {
    ensure!(
        places <= MOST_PLACES,
        "its distinct lines hold more numbers than the limit of {MOST_PLACES}; ignore the file"
    );
    Ok(())
}

impl Lines for AllSeries {
    fn add(&mut self, line: &[u8]) -> Result<()> {
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii_end();
        // A progress bar, and an old Mac, end their lines with a carriage return alone.
        line.split(|&byte| byte == b'\r').try_for_each(|line| self.add_line(line))
    }

    fn has_repeated_reals(&self) -> bool {
        self.has_reals_in(&self.repeats())
    }

    fn into_text(self: Box<Self>, path: &Path) -> FreeText {
        let (is_table, has_columns) =
            (self.table_rows().is_some(), self.rows_in_columns().is_some());
        let repeats = self.repeats();
        let mut all: Vec<_> = self.by_words.into_iter().collect();
        all.sort_unstable_by_key(|(key, _)| *key);
        let keys: Vec<_> = all.iter().map(|(key, _)| *key).collect();

        let clocks: HashMap<_, _> = all
            .iter()
            .filter(|(_, own)| own.has_clock())
            .map(|(_, own)| (own.lines, own.span.clone()))
            .collect();
        let cycle = |(_, series): &(u64, Series)| series.cycle(&clocks, self.joins_lists);
        let cycles = Vec::from_iter(all.iter().map(cycle));
        let mut integers = Vec::new();
        for (key, Series { places, is_row, lines, context, .. }) in &mut all {
            let is_cell = |own: &Place| is_table && own.fills_cell || has_columns && own.is_apart;
            let others =
                places.extract_if(.., |own| !(*is_row || own.holds_reals() || is_cell(own)));
            let places = Vec::from_iter(others.filter(|own| own.stands_alone));
            if !places.is_empty() {
                let (lines, context) = (*lines, context.clone());
                integers.push((*key, Series { places, lines, context, ..Series::default() }));
            }
        }
        let names = unique_names(&all);
        let statements = state(integers, &names);
        let mut names = names.into_iter();
        let mut parts = Vec::new();
        for ((key, Series { places, .. }), cycle) in all.into_iter().zip(cycles) {
            for (place, name) in places.into_iter().zip(&mut names) {
                let mut part = variable(name, place.numbers, repeats[&key], cycle.unwrap_or(1));
                if cycle.is_none() {
                    order::mark_in_time(&mut part.0);
                }
                parts.push(part);
            }
        }
        parts.sort_by(|a, b| a.0.name.cmp(&b.0.name));
        let words = XxHash3_64::oneshot(bytemuck::cast_slice(&keys));
        FreeText { words, is_table, dataset: Dataset { statements, ..known::dataset(path, parts) } }
    }
}

impl Series {
    fn new(line: &[u8], split: &Split, header: &[String]) -> Self {
        if split.numbers.is_empty() {
            return Self::default();
        }
        let labelled = labels::of_line(line, split, header).into_iter().zip(&split.numbers);
        let places = labelled.map(|(label, found)| Place {
            label,
            numbers: Numbers::default(),
            is_apart: !found.is_in_word,
            fills_cell: found.fills_cell(line),
            stands_alone: found.stands_alone(line),
            is_zero_padded: line[found.span.clone()].starts_with(b"000"),
            has_point_and_exponent: found.number.is_integer()
                && line[found.span.clone()].contains(&b'.'),
        });
        let is_row = split.is_row();
        let context = match header {
            _ if !is_row => labels::first_words(&String::from_utf8_lossy(line)),
            [] => format!("of {}", split.numbers.len()),
            names => labels::clean(&names.join(" ")),
        };
        let mut family: Vec<_> =
            split.words.iter().filter(|c| !c.is_ascii_digit()).copied().collect();
        family.extend(context.bytes().filter(|_| is_row));
        let family = XxHash3_64::oneshot(&family);
        let width_after_label = split.width_after_label();
        let (places, is_comment) = (places.collect(), line.starts_with(b"#"));
        Self { places, is_row, is_comment, context, family, width_after_label, ..Self::default() }
    }

    fn has_clock(&self) -> bool {
        self.places.iter().any(|place| order::is_clock(&place.label, &place.numbers))
    }

    /// How many things its lines give in turn. `None` if they are successive times: they hold a
    /// clock, or stand among as many lines that do. `clocks` has the span of those by their number.
    /// Lines that number things in no cycle are each a thing of their own.
    fn cycle(&self, clocks: &HashMap<usize, Range<usize>>, joins_lists: bool) -> Option<usize> {
        let is_among =
            |clock: &Range<usize>| clock.start < self.span.end && self.span.start < clock.end;
        if self.has_clock() || clocks.get(&self.lines).is_some_and(is_among) {
            return None;
        }
        let columns = Vec::from_iter(self.places.iter().map(|own| (&*own.label, &own.numbers)));
        let is_list = !joins_lists && self.lines <= MOST_SINGLE_ROWS && order::has_key(&columns);
        let cycle = order::cycle_of_numbers(&columns, MOST_STEPS).or(is_list.then_some(self.lines));
        Some(cycle.filter(|_| self.lines > MOST_STEPS).unwrap_or(1))
    }
}

impl Place {
    /// An unchanging `0000.0001` is two integers, such as a rank and a thread.
    fn holds_reals(&self) -> bool {
        let values = &self.numbers.values;
        (self.numbers.has_real() || self.has_point_and_exponent)
            && !(self.is_zero_padded && values.iter().all(|value| *value == values[0]))
    }
}

impl Above {
    fn follow(&mut self, line: &[u8], has_numbers: bool) {
        if line.is_empty() {
            return;
        }
        self.legends.follow(line);
        if has_numbers {
            return self.lines.clear();
        }
        self.lines.drain(..(self.lines.len() + 1).saturating_sub(HEADER_REACH));
        self.lines.push(String::from_utf8_lossy(line).into_owned());
    }

    /// Whether the last line is marked as a header, as `# t x` and `ITEM: ATOMS id x` are.
    fn has_mark(&self) -> bool {
        self.lines.last().is_some_and(|line| header::is_marked(line))
    }

    fn names(&self, width: usize) -> Option<Vec<String>> {
        let mut nearest = self.lines.iter().rev().filter(|_| width > 0);
        let header = || nearest.find_map(|line| header::names_for(line, width));
        let names = self.legends.names(width).or_else(header)?;
        Some(names.iter().map(|name| labels::clean(name)).collect())
    }
}

/// The integers between words, by names that none of the `variables` has. A long series gives the
/// sums of groups of its lines.
fn state(mut integers: Vec<(u64, Series)>, variables: &[String]) -> Statements {
    integers.sort_by_key(|(_, series)| std::cmp::Reverse(series.lines));
    integers.truncate(MOST_STATED);
    let (taken, mut statements) = (HashSet::<_>::from_iter(variables), Statements::default());
    let places = integers.iter().flat_map(|(_, series)| &series.places);
    for (place, mut name) in places.zip(unique_names(&integers)).take(MOST_STATED) {
        if taken.contains(&name) {
            name += " (integer)";
        }
        let values = &place.numbers.values;
        let groups = values.chunks(values.len().div_ceil(MOST_STEPS).max(1));
        statements.add_printed(&name, &Vec::from_iter(groups.map(|own| own.iter().sum())));
    }
    statements
}

/// A name for each place of each series. Where series share a label, the one with the most lines
/// has it alone, so that one more warning in another run seldom changes a name.
fn unique_names(all: &[(u64, Series)]) -> Vec<String> {
    let places = || all.iter().flat_map(|own| own.1.places.iter().map(move |place| (own, place)));
    // For each label, the most lines that a series has, and how many series have as many.
    let mut longest = HashMap::<_, (usize, usize)>::new();
    for ((_, series), place) in places() {
        let (lines, count) = longest.entry(&place.label).or_default();
        *count =
            if series.lines > *lines { 1 } else { *count + usize::from(series.lines == *lines) };
        *lines = series.lines.max(*lines);
    }
    let mut names: Vec<_> = places()
        .map(|((_, series), Place { label, .. })| match longest[label] == (series.lines, 1) {
            true => label.clone(),
            false => format!("{label} ({})", series.context),
        })
        .collect();
    let mut seen = HashSet::new();
    let shared: HashSet<_> = names.iter().filter(|name| !seen.insert(*name)).cloned().collect();
    let mut counts = HashMap::<_, usize>::new();
    for (name, ((key, _), _)) in names.iter_mut().zip(places()) {
        if shared.contains(name) {
            let count = counts.entry((name.clone(), key)).and_modify(|n| *n += 1).or_insert(1);
            *name = format!("{name}#{:08x}.{count}", *key as u32);
        }
    }
    names
}

pub fn variable(name: String, numbers: Numbers, repeats: usize, cycle: usize) -> (Variable, Known) {
    let lines = numbers.values.len();
    let per_step = lines.div_ceil(MOST_STEPS).next_power_of_two();
    let grouping = if cycle >= lines { Grouping::SINGLE } else { Grouping { per_step, cycle } };
    let dimensions = numbers::dimensions("line of text", lines, grouping);
    let attributes = vec![(LINES.into(), Attribute::Integers(vec![repeats as i128]))];
    let free = Format::free([numbers.tally]);
    let (encoding, values) = numbers.in_steps(grouping, free);
    (Variable { name, scalar: Scalar::F64, dimensions, attributes, encoding }, values)
}
