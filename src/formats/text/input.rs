//! Where the numbers of a text input stand, by the names that a user may choose them by: a key, a
//! column, a section, or `SECTION/COLUMN`.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use regex::Regex;

use super::line::{Cell, Dialect, comment, is_blank};
use super::number::Printed;
use super::{HEAD, LARGEST_FILE, header};
use crate::formats::known::{self, Known};
use crate::formats::namelist::Namelist;
use crate::formats::{Dataset, Dimension, Encoding, Scalar, Variable};

/// A header may be this many lines above its rows, with units or comments between.
const HEADER_REACH: usize = 8;

/// Fewer numbers are settings, such as the coefficients of a force.
const FEWEST_OF_A_FIELD: usize = 16;

/// The bytes of one number.
type Span = Range<usize>;

pub struct Input {
    pub bytes: Vec<u8>,
    /// In the order of the file.
    pub numbers: BTreeMap<String, Vec<Span>>,
    /// Whether its decimal mark is a comma, which a cell such as `281` does not show.
    has_commas: bool,
    /// Whether a list of values may go on in the next line, as in a namelist's group.
    pub may_wrap: bool,
}

/// Whether the file starts as text does. A comment may be in any encoding.
pub fn recognise(path: &Path) -> bool {
    let mut head = Vec::new();
    let read = File::open(path).and_then(|file| file.take(HEAD as u64).read_to_end(&mut head));
    read.is_ok() && head.iter().all(|&byte| byte >= b'\t')
}

impl Input {
    /// Comments and strings may be in any encoding that extends ASCII.
    pub fn read(path: &Path) -> Result<Self> {
        let unreadable = || format!("cannot read {}", path.display());
        ensure!(
            path.metadata().with_context(unreadable)?.len() <= LARGEST_FILE,
            "{} is larger than the limit of {} MB for a text input",
            path.display(),
            LARGEST_FILE >> 20
        );
        let bytes = std::fs::read(path).with_context(unreadable)?;
        let text = as_text(&bytes);
        let namelist = Namelist::from_bytes(bytes.clone()).ok();
        let may_wrap = namelist.as_ref().is_some_and(|own| !own.has_no_groups());
        let mut numbers = match namelist.filter(Namelist::has_groups_or_overrides) {
            Some(namelist) => of_namelist(&namelist, &text),
            None => {
                of_sections(&sections(&text), &text).into_iter().chain(of_keys(&text)).collect()
            }
        };
        numbers.retain(|_, spans| !spans.is_empty());
        let has_commas = numbers.values().flatten().any(|span| text[span.clone()].contains(','));
        Ok(Self { bytes, numbers, has_commas, may_wrap })
    }

    /// The names that look like a model's state: the largest sets of real numbers, none in another.
    pub fn fields(&self) -> Vec<String> {
        let is_real = |span: &&Span| self.number(span).is_some_and(|own| !own.is_integer());
        let mut all = Vec::from_iter(&self.numbers);
        all.retain(|(_, spans)| spans.iter().filter(is_real).count() >= FEWEST_OF_A_FIELD);
        all.sort_by_key(|(name, spans)| {
            (Reverse(spans.len()), name.contains("column"), name.len())
        });
        let mut taken = HashSet::new();
        all.retain(|(_, spans)| spans.iter().all(|span| taken.insert(span.start)));
        all.into_iter().map(|(name, _)| name.clone()).collect()
    }

    /// A variable for each name. One that has only integers cannot take noise.
    pub fn dataset(&self, path: &Path) -> Dataset {
        let parts = self.numbers.iter().map(|(name, spans)| {
            let numbers: Vec<_> = spans.iter().filter_map(|span| self.number(span)).collect();
            let values = numbers.iter().map(|number| number.value);
            let (scalar, values) = match numbers.iter().all(Printed::is_integer) {
                true => (Scalar::I64, Known::of(values.map(|value| value as i64))),
                false => (Scalar::F64, Known::of(values)),
            };
            let along =
                Dimension { name: "number".into(), len: spans.len(), unlimited: false, axis: None };
            let (name, attributes, encoding) = (name.clone(), Vec::new(), Encoding::Binary);
            (Variable { name, scalar, dimensions: vec![along], attributes, encoding }, values)
        });
        known::dataset(path, parts.collect())
    }

    /// The text that gives exactly `value` in place of this number, or `None` if it does so already.
    pub fn spell(&self, span: &Span, value: f64) -> Option<String> {
        self.number(span).filter(|old| old.value != value && value.is_finite())?;
        Some(spelled_like(
            &String::from_utf8_lossy(&self.bytes[span.clone()]),
            value,
            self.has_commas,
        ))
    }

    fn number(&self, span: &Span) -> Option<Printed> {
        parse(str::from_utf8(&self.bytes[span.clone()]).ok()?)
    }
}

fn parse(text: &str) -> Option<Printed> {
    Printed::parse(text, if text.contains(',') { b',' } else { b'.' })
}

/// With all the digits that it needs, and the exponent letter of `old`.
fn spelled_like(old: &str, value: f64, has_comma: bool) -> String {
    let letter = old.matches(char::is_alphabetic).next();
    let mut new = if letter.is_some() { format!("{value:e}") } else { format!("{value:?}") };
    // YAML takes it for a string unless it has both a point and a sign in the exponent.
    if let Some((digits, power)) = new.split_once('e') {
        let point = if digits.contains('.') { "" } else { ".0" };
        let sign = if power.starts_with('-') { "" } else { "+" };
        new = format!("{digits}{point}{}{sign}{power}", letter.unwrap_or("e"));
    }
    if has_comma { new.replace('.', ",") } else { new }
}

/// With the same offsets as the bytes, and blanks for a byte order mark.
fn as_text(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text += &chunk.valid().replace('\u{feff}', "   ");
        text.extend(chunk.invalid().iter().map(|_| '?'));
    }
    text
}

fn span_of(part: &str, text: &str) -> Span {
    let start = part.as_ptr().addr() - text.as_ptr().addr();
    start..start + part.len()
}

/// A list may mix counts with reals, so its integers stay, unless it has nothing else.
fn reals_among(mut spans: Vec<Span>, text: &str) -> Vec<Span> {
    if spans.iter().any(|span| is_real(span, text)) {
        spans.retain(|span| is_real(span, text));
    }
    spans
}

fn is_real(span: &Span, text: &str) -> bool {
    parse(&text[span.clone()]).is_some_and(|number| !number.is_integer())
}

/// Each key as `key` and `group/key`, in lower case and as the file spells it.
fn of_namelist(namelist: &Namelist, text: &str) -> BTreeMap<String, Vec<Span>> {
    let mut found = BTreeMap::<_, Vec<_>>::new();
    let mut spellings = BTreeSet::new();
    for (group, key, values) in namelist.assignments() {
        let array = key.split('(').next().filter(|_| !key.contains('%')).unwrap_or(&key);
        let mut names = BTreeSet::from([key.clone(), array.to_owned()]);
        names.extend(
            [&key, array]
                .map(|own| format!("{group}/{own}"))
                .into_iter()
                .filter(|_| !group.is_empty()),
        );
        let numbers =
            values.iter().filter(|span| text.get((*span).clone()).and_then(parse).is_some());
        for name in &names {
            found.entry(name.to_lowercase()).or_default().extend(numbers.clone().cloned());
        }
        spellings.extend(names);
        spellings.extend((!group.is_empty()).then(|| format!("{}/{array}", group.to_uppercase())));
    }
    let names = spellings.into_iter().flat_map(|name| [name.to_lowercase(), name]);
    names
        .map(|name| (name.clone(), reals_among(found[&name.to_lowercase()].clone(), text)))
        .collect()
}

/// The numbers after `key =` or `key:`, or after a key that starts its line.
fn of_keys(text: &str) -> BTreeMap<String, Vec<Span>> {
    static KEY: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"([\pL_][\w.%-]*)["']?\s*[=:]|^\s*([\pL_][\w.%-]*)\s"#).expect("it is valid")
    });
    let mut found = BTreeMap::<_, Vec<_>>::new();
    for line in text.split(['\n', '\r']).filter(|line| comment(line).is_none()).map(without_comment)
    {
        for key in KEY.captures_iter(line) {
            let (whole, [name]) = key.extract();
            let after = line[span_of(whole, line).end..].split(';').next().unwrap_or_default();
            let items = after.split(|c: char| c.is_whitespace() || ",[](){}".contains(c));
            let items = items.filter(|item| !item.is_empty());
            let numbers = items.take_while(|item| parse(item).is_some());
            found.entry(name.to_owned()).or_default().extend(numbers.map(|own| span_of(own, text)));
        }
    }
    found.retain(|_, spans| !spans.is_empty());
    found.into_iter().map(|(name, spans)| (name, reals_among(spans, text))).collect()
}

fn without_comment(line: &str) -> &str {
    line.split(['#', '!']).next().unwrap_or_default()
}

/// Rows with no other text between them.
struct Section<'a> {
    /// The last line above them that is no comment.
    title: &'a str,
    header: Vec<String>,
    dialect: Dialect,
    /// The cells that hold numbers.
    columns: Vec<Vec<Span>>,
}

fn sections(text: &str) -> Vec<Section<'_>> {
    let (mut found, mut above) = (Vec::<Section>::new(), Vec::<&str>::new());
    let mut is_open = false;
    for line in text.split(['\n', '\r']).filter(|line| !is_blank(line)) {
        let content = if comment(line).is_some() { "" } else { without_comment(line) };
        let open = found.last().filter(|_| is_open).filter(|last| last.takes(content));
        let Some(dialect) = open.map(|last| last.dialect).or_else(|| Dialect::of_row(content))
        else {
            is_open &= content.is_empty();
            above.push(line);
            continue;
        };
        let cells: Vec<_> = dialect.split(content).collect();
        let mut near = above.iter().rev().take(HEADER_REACH);
        let header = near.find_map(|line| header::names_for(line, cells.len()));
        // A comment among the rows may happen to have as many words as there are columns.
        if open.is_none() {
            let title = above.iter().rfind(|line| comment(line).is_none());
            let title = title.map(|line| without_comment(line).trim());
            let title = title.or(found.last().map(|last| last.title)).unwrap_or_default();
            let columns = vec![Vec::new(); cells.len()];
            found.push(Section { title, header: header.unwrap_or_default(), dialect, columns });
        }
        let section = found.last_mut().expect("one is open");
        section.dialect = section.dialect.with_point_of(content);
        for (column, cell) in section.columns.iter_mut().zip(cells) {
            let is_number = matches!(section.dialect.cell(cell), Cell::Number(_));
            column.extend(is_number.then(|| span_of(cell, text)));
        }
        (is_open, above) = (true, Vec::new());
    }
    found
}

impl Section<'_> {
    /// Whether the line is one more row, even if it has many words.
    fn takes(&self, line: &str) -> bool {
        let dialect = self.dialect.with_point_of(line);
        dialect.split(line).count() == self.columns.len()
            && dialect.split(line).any(|text| matches!(dialect.cell(text), Cell::Number(_)))
    }
}

/// A section stands for those of its columns that have a real number.
fn of_sections(sections: &[Section], text: &str) -> BTreeMap<String, Vec<Span>> {
    let mut found = BTreeMap::<_, Vec<_>>::new();
    let is_one_table = sections.iter().all(|own| own.title == sections[0].title);
    for Section { title, header, columns, .. } in sections {
        // The header of a single column is no title of a section.
        let has_title = !title.is_empty() && header.first().is_none_or(|name| name != title);
        for (at, spans) in columns.iter().enumerate() {
            let numbered = format!("column{}", at + 1);
            let mut names = BTreeSet::from_iter(header.get(at).cloned());
            if has_title {
                names.insert(format!("{title}/{numbered}"));
                names.extend(header.get(at).map(|name| format!("{title}/{name}")));
                let has_real = spans.iter().any(|span| is_real(span, text));
                names.extend(has_real.then(|| title.to_string()));
            }
            names.extend(is_one_table.then_some(numbered));
            for name in names {
                found.entry(name).or_default().extend(spans.iter().cloned());
            }
        }
    }
    found.values_mut().for_each(|spans| spans.sort_by_key(|span| span.start));
    found
}

#[cfg(test)]
mod tests {
    use super::spelled_like;

    #[test]
    fn a_new_value_has_all_its_digits_in_the_old_style() {
        let value = 280.000_000_000_001_1;
        assert_eq!(spelled_like("280.", value, false), "280.0000000000011");
        assert_eq!(spelled_like("2.8D+02", value, false), "2.800000000000011D+2");
        assert_eq!(spelled_like("0.0000001", 1e-7, false), "1.0e-7");
        assert_eq!(spelled_like("280", value, true), "280,0000000000011");
    }
}
