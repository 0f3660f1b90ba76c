//! Free text, such as a log: any text that is no table.
//!
//! Lines that are the same but for their numbers form a series, and each place in them that holds
//! a real number is a variable. Integers count, number and date things, and are no variables.

use std::collections::HashMap;
use std::fs::File;
use std::hash::Hasher;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use twox_hash::XxHash3_64;

use super::number::{Format, Printed};
use crate::formats::known::{self, Known};
use crate::formats::{Attribute, Axis, Dataset, Dimension, Encoding, Number, Scalar, Variable};

/// The most numbers that the distinct lines of one file may have together.
const MOST_PLACES: usize = 2_000_000;
/// A longer series has several lines in each step, so that a long log makes a small table.
const MOST_STEPS: usize = 1024;
/// A longer line is taken in pieces, so that a file without line ends is never held whole.
const LONGEST_LINE: u64 = 1 << 20;
/// Base64 is written in lines of at least this length.
const SHORTEST_ENCODED: usize = 64;
/// The names in a time stamp, which change as its numbers do.
const CALENDAR: &[u8] = b"MonTueWedThuFriSatSunJanFebMarAprMayJunJulAugSepOctNovDec";
/// Larger numbers are markers such as Fortran's HUGE, and would overflow in sums.
const LARGEST: f64 = 1e150;
/// Marks the variables of free text. Its value is the number of lines in the series.
const LINES: &str = "free_text_lines";

/// A file in no known format, after one pass over it.
pub struct Scanned {
    pub digest: u64,
    /// `None` if it is not text.
    pub text: Option<FreeText>,
}

pub struct FreeText {
    /// A hash of the distinct lines without their numbers.
    pub words: u64,
    pub dataset: Dataset,
}

/// How many lines a variable of free text comes from. `None` for any other variable.
pub fn lines_of(variable: &Variable) -> Option<usize> {
    variable.number(LINES).map(|lines| lines as usize)
}

/// The file's variables, if it is text with real numbers in lines that repeat.
pub fn open_as_output(path: &Path) -> Result<Option<Dataset>> {
    let dataset = scan(path)?.text.map(|text| text.dataset);
    Ok(dataset.filter(|found| found.variables.iter().any(|variable| lines_of(variable) > Some(1))))
}

pub fn scan(path: &Path) -> Result<Scanned> {
    let mut series = Series::default();
    let (digest, is_text) = read_lines(path, |line| series.add(line))
        .with_context(|| format!("cannot read {}", path.display()))?;
    Ok(Scanned { digest, text: is_text.then(|| series.into_text(path)) })
}

/// A hash of the file's bytes, and whether it is text.
pub fn digest(path: &Path) -> Result<(u64, bool)> {
    read_lines(path, |_| Ok(())).with_context(|| format!("cannot read {}", path.display()))
}

fn read_lines(path: &Path, mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<(u64, bool)> {
    let mut file = BufReader::with_capacity(1 << 18, File::open(path)?);
    let (mut hasher, mut line) = (XxHash3_64::new(), Vec::new());
    let (mut len, mut stray, mut is_binary) = (0, 0, false);
    while !is_binary && file.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line)? > 0 {
        hasher.write(&line);
        len += line.len();
        stray += line.utf8_chunks().map(|chunk| chunk.invalid().len()).sum::<usize>();
        stray += line.iter().filter(|byte| matches!(byte, 14..=26 | 28..=31 | 127)).count();
        // Text has no use for the control characters before the bell.
        is_binary = line.iter().any(|&byte| byte < 7) || is_encoded(&line);
        if !is_binary {
            take(&line)?;
        }
        line.clear();
    }
    while let rest @ [_, ..] = file.fill_buf()? {
        hasher.write(rest);
        let read = rest.len();
        file.consume(read);
    }
    // A log may have a degree sign in Latin-1. A field of numbers has far more than one in a hundred.
    Ok((hasher.finish(), !is_binary && stray * 100 <= len))
}

/// Whether a line holds data as letters, as VTK's files do in base64.
fn is_encoded(line: &[u8]) -> bool {
    let mut words = line.split(|c| !(c.is_ascii_alphanumeric() || b"+/".contains(c)));
    let count = |word: &[u8], test: fn(&u8) -> bool| word.iter().filter(|c| test(c)).count();
    // A path has fewer capitals, and a ruler has no letters.
    line.len() >= SHORTEST_ENCODED
        && words.any(|word| {
            word.len() >= SHORTEST_ENCODED
                && 4 * count(word, u8::is_ascii_uppercase) > word.len()
                && count(word, u8::is_ascii_lowercase) > 0
        })
}

/// The lines so far, by the hash of their words.
#[derive(Default)]
struct Series {
    by_words: HashMap<u32, Vec<Place>>,
    places: usize,
    words: Vec<u8>,
    /// Each number of the current line, and where it stands in `words`.
    numbers: Vec<(Printed, usize)>,
}

struct Place {
    label: String,
    numbers: Vec<Printed>,
}

impl Series {
    fn add(&mut self, line: &[u8]) -> Result<()> {
        self.split(line);
        let Self { by_words, places, words, numbers } = self;
        let own = by_words.entry(XxHash3_64::oneshot(words) as u32).or_default();
        for (place, &(number, at)) in numbers.iter().enumerate() {
            if place == own.len() {
                own.push(Place { label: label(&words[..at]), numbers: Vec::new() });
                *places += 1;
            }
            own[place].numbers.push(number);
        }
        ensure!(
            *places <= MOST_PLACES,
            "its distinct lines hold more numbers than the limit of {MOST_PLACES}; ignore the file"
        );
        Ok(())
    }

    /// Blanks count only between letters, since a sign or another digit may take their place.
    fn split(&mut self, line: &[u8]) {
        self.words.clear();
        self.numbers.clear();
        let mut rest = line;
        while let [first, tail @ ..] = rest {
            match leading_number(rest) {
                Some((number, len)) => {
                    self.numbers.push((number, self.words.len()));
                    self.words.push(0);
                    rest = &rest[len..];
                }
                None if !self.words.last().is_some_and(u8::is_ascii_alphabetic)
                    && starts_with_date_name(rest) =>
                {
                    rest = &rest[3..];
                }
                None => {
                    let parts_words = self.words.last().is_some_and(u8::is_ascii_alphabetic)
                        && tail.first().is_some_and(u8::is_ascii_alphabetic);
                    match first.is_ascii_whitespace() {
                        true => self.words.extend(parts_words.then_some(b' ')),
                        false => self.words.push(*first),
                    }
                    rest = tail;
                }
            }
        }
    }

    fn into_text(self, path: &Path) -> FreeText {
        let mut keys: Vec<_> = self.by_words.keys().copied().collect();
        keys.sort_unstable();
        let mut parts = Vec::new();
        for (key, places) in &self.by_words {
            for (Place { label, numbers }, place) in places.iter().zip(1..) {
                if !numbers.iter().all(Printed::is_integer) {
                    parts.push(variable(format!("{label}#{key:08x}.{place}"), numbers));
                }
            }
        }
        parts.sort_by(|a, b| a.0.name.cmp(&b.0.name));
        let words = XxHash3_64::oneshot(bytemuck::cast_slice(&keys));
        FreeText { words, dataset: known::dataset(path, parts) }
    }
}

/// The number that `text` starts with, and its length.
fn leading_number(text: &[u8]) -> Option<(Printed, usize)> {
    let digits =
        |from: usize| from + text[from..].iter().take_while(|c| c.is_ascii_digit()).count();
    let signed = |from: usize| from + usize::from(matches!(text.get(from), Some(b'+' | b'-')));
    let start = signed(0);
    let mut end = digits(start);
    let has_point = text.get(end) == Some(&b'.');
    if has_point {
        end = digits(end + 1);
    }
    if end - start <= usize::from(has_point) {
        return None;
    }
    let with_exponent = match text.get(end) {
        Some(b'e' | b'E' | b'd' | b'D') => digits(signed(end + 1)),
        // Fortran drops the letter to make room for a third digit.
        Some(b'+' | b'-') if has_point => digits(end + 1),
        _ => end,
    };
    [with_exponent, end].into_iter().find_map(|len| {
        let number = Printed::parse(str::from_utf8(&text[..len]).ok()?, b'.')?;
        (number.value.abs() < LARGEST).then_some((number, len))
    })
}

fn starts_with_date_name(text: &[u8]) -> bool {
    text[0].is_ascii_uppercase()
        && CALENDAR.chunks(3).any(|name| text.starts_with(name))
        && !text.get(3).is_some_and(u8::is_ascii_alphabetic)
}

/// The last word before a number.
fn label(before: &[u8]) -> String {
    let near = &before[before.len().saturating_sub(40)..];
    let mut words = near.rsplit(|&c| !(c.is_ascii_alphabetic() || c == b'_'));
    let word = words.find(|word| !word.is_empty()).unwrap_or(b"number");
    String::from_utf8_lossy(word).into_owned()
}

fn variable(name: String, numbers: &[Printed]) -> (Variable, Known) {
    let per_step = numbers.len().div_ceil(MOST_STEPS).next_power_of_two();
    let steps = numbers.len().div_ceil(per_step);
    let format = Format::of(numbers.iter(), Format::free(numbers.iter()));
    let resolutions = numbers.chunks(per_step).map(|step| {
        step.iter().filter_map(|number| Some(format?.resolution(number))).fold(0.0, f64::max)
    });
    let values = numbers.iter().map(|number| number.value);
    let values = values.chain(std::iter::repeat(f64::DEFAULT_FILL)).take(steps * per_step);
    let mut dimensions = vec![Dimension::along(Axis::Time, "line", steps)];
    dimensions
        .extend((per_step > 1).then(|| Dimension::along(Axis::Horizontal, "lines", per_step)));
    let attributes = vec![(LINES.into(), Attribute::Integers(vec![numbers.len() as i128]))];
    let encoding = Encoding::Text(resolutions.collect());
    (Variable { name, scalar: Scalar::F64, dimensions, attributes, encoding }, Known::of(values))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_found_as_fortran_prints_them() {
        let mut series = Series::default();
        series.split(b"step=12, En -1.25D+03-2.5e-1 dt .5 q 1.0-103 e3x 4.e end.");
        let values: Vec<_> = series.numbers.iter().map(|(number, _)| number.value).collect();
        assert_eq!(values, [12.0, -1250.0, -0.25, 0.5, 1e-103, 3.0, 4.0]);
    }

    #[test]
    fn the_names_in_a_time_stamp_are_no_words() {
        let words = |line: &str| {
            let mut series = Series::default();
            series.split(line.as_bytes());
            series.words
        };
        assert_eq!(words("at Sat Jan  2 10:15 e=1.5"), words("at Mon Feb 14 09:00 e=1.6"));
        assert_ne!(words("Sun e=1.5"), words("Sunlight e=1.5"));
    }

    #[test]
    fn base64_is_no_text_but_a_long_path_or_ruler_is() {
        assert!(is_encoded("AAAAAACAcUDnOY7jOIZxQA".repeat(3).as_bytes()));
        assert!(!is_encoded("/home/Me/run7".repeat(9).as_bytes()) && !is_encoded(&[b'X'; 80]));
    }

    #[test]
    fn lines_that_differ_only_in_numbers_and_blanks_are_one_series() {
        let mut series = Series::default();
        for line in ["  9, En  1.50, on node3", " 10, En -2.00, on node12", "done in 3.1 s"] {
            series.add(line.as_bytes()).unwrap();
        }
        let variables = series.into_text(Path::new("log")).dataset.variables;
        let found = variables.iter().map(|own| (own.name.split('#').next(), lines_of(own)));
        assert_eq!(Vec::from_iter(found), [(Some("En"), Some(2)), (Some("in"), Some(1))]);
    }
}
