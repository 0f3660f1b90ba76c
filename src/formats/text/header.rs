//! The lines above a table: the names of its columns, and results in its title.

use std::collections::HashSet;

use anyhow::{Result, ensure};

use super::columns::Column;
use super::line::{Cell, Dialect, comment, is_date};
use super::number::Printed;
use super::table::Line;

/// Names the columns from the nearest line above that has a name for each, and drops empty ones.
pub fn name(columns: &mut Vec<Column>, above: &[Line], dialect: Dialect) -> Result<()> {
    let used = |column: &Column| !column.words.is_empty() || column.numbers.has_any();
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

/// The names in a line that stands above rows of `columns` numbers in other text, if it has one for
/// each. They may follow a mark such as `#`, or a tag such as `ITEM: ATOMS`.
pub fn names_for(line: &str, columns: usize) -> Option<Vec<String>> {
    let line = comment(line).unwrap_or(line);
    let separators = [';', '\t', ',', '|'].into_iter().filter(|mark| line.contains(*mark));
    separators.map(Some).chain([None]).find_map(|separator| {
        let found = headings(line, Dialect { separator, point: b'.' });
        let mut names: Vec<_> = found.into_iter().map(|(name, _)| name).collect();
        let tag: Vec<_> = names.drain(..names.len().checked_sub(columns)?).collect();
        let is_capitals = |word: &str| !word.contains(char::is_lowercase);
        // `WARNING: bond too long` is a sentence.
        let is_tag = tag.is_empty()
            || tag[0].ends_with(':')
                && (is_capitals(line) || tag.len() == 2 && is_capitals(&tag.concat()));
        let is_name = |name: &String| name.contains(char::is_alphabetic) && !name.ends_with(':');
        (is_tag && names.iter().all(is_name)).then_some(names)
    })
}

/// Whether a line is a comment, or has a tag of two words such as `ITEM: ATOMS`.
pub fn is_marked(line: &str) -> bool {
    let mut words = line.split_whitespace();
    let tag = words.next().filter(|first| first.ends_with(':')).zip(words.next());
    comment(line).is_some() || tag.is_some_and(|(_, second)| !second.contains(char::is_lowercase))
}

/// The quoted ends of the last lines, if they start alike, as the legends of a plot do.
#[derive(Default)]
pub struct Legends {
    start: String,
    ends: Vec<String>,
}

impl Legends {
    pub fn follow(&mut self, line: &[u8]) {
        let quoted = line.trim_ascii_end().strip_suffix(b"\"").map(String::from_utf8_lossy);
        let Some((start, end)) = quoted.as_ref().and_then(|text| text.split_once('"')) else {
            return self.ends.clear();
        };
        let start = start.replace(|c: char| c.is_ascii_digit(), "");
        if start != self.start {
            (self.start, self.ends) = (start, Vec::new());
        }
        // A header of quoted names is no legend.
        self.ends.extend((!end.contains('"') && !self.start.is_empty()).then(|| end.to_owned()));
    }

    /// A plot has no legend for its first column.
    pub fn names(&self, columns: usize) -> Option<Vec<String>> {
        let fits = columns > 1 && self.ends.len() == columns - 1;
        fits.then(|| [&[String::new()], &self.ends[..]].concat())
    }
}

/// What looks like a title may be a result, such as `total mass = 5.1E+18`.
pub fn reals(lines: &[Line]) -> Vec<Printed> {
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

#[cfg(test)]
mod tests {
    use super::names_for;

    #[test]
    fn a_header_has_a_name_for_each_column_after_any_tag() {
        let names = |line, columns| names_for(line, columns).map(|names| names.join("+"));
        assert_eq!(names("# t [s]  E", 2).unwrap(), "t+E");
        assert_eq!(names("Step, Total Mass", 2).unwrap(), "Step+Total Mass");
        assert_eq!(names("ITEM: ATOMS id x", 2).unwrap(), "id+x");
        for line in ["WARNING: bond too long", "Note: too long", "the run has ended"] {
            assert_eq!(names(line, 3), None, "{line}");
        }
    }
}
