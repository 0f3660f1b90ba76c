//! Free text, such as a log: any text that is no table.
//!
//! Each line is split into `words` and numbers. Lines with the same words form a `series`, each place
//! in them that holds a real number is a variable, and the `labels` beside it give its name.

use std::hash::Hasher;
use std::io::{BufRead, Read};
use std::path::Path;

use anyhow::{Context, Result};
use twox_hash::XxHash3_64;

use super::hashed::HashedSeries;
use super::numbers::Numbers;
use super::series::{self, AllSeries, LINES};
use super::words::Split;
use crate::formats::known::Known;
use crate::formats::{Dataset, Variable};

/// A longer line is taken in pieces, so that a file without line ends is never held whole.
const LONGEST_LINE: u64 = 1 << 20;
/// Base64 is written in lines of at least this length.
const SHORTEST_ENCODED: usize = 64;

/// A file in no known format, after one pass over it.
pub struct Scanned {
    pub digest: u64,
    /// `None` if it is not text.
    pub text: Option<FreeText>,
}

pub struct FreeText {
    /// A hash of the distinct lines without their numbers.
    pub words: u64,
    /// Its lines are cells between separators, so it is output and no log.
    pub is_table: bool,
    pub dataset: Dataset,
}

/// How the numbers of free text get their names.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Naming {
    /// Older tables have several lines in a step even where those are different things.
    Labels { joins_lists: bool },
    /// As in the first tables of format 2.
    Hashes,
}

/// Gathers the lines of one file into series.
pub(super) trait Lines {
    fn add(&mut self, line: &[u8]) -> Result<()>;
    fn has_repeated_reals(&self) -> bool;
    fn into_text(self: Box<Self>, path: &Path) -> FreeText;
}

/// How many lines a variable of free text comes from. `None` for any other variable.
pub fn lines_of(variable: &Variable) -> Option<usize> {
    variable.number(LINES).map(|lines| lines as usize)
}

pub fn is_free_text(dataset: &Dataset) -> bool {
    dataset.variables.first().and_then(lines_of).is_some()
}

/// The name of a variable of free text, without what tells it from others with that label.
pub fn label_of(name: &str) -> &str {
    name.split(" (").next().unwrap_or(name)
}

/// The numbers in these texts as one variable, if there are any.
pub fn numbers_in<'a>(
    name: &str,
    texts: impl Iterator<Item = &'a str>,
) -> Option<(Variable, Known)> {
    let (mut split, mut numbers) = (Split::default(), Numbers::default());
    for text in texts {
        split.read(text.as_bytes());
        split.apart().for_each(|found| numbers.push(&found.number));
    }
    numbers.has_any().then(|| series::variable(name.to_owned(), numbers, 1, 1))
}

/// A text without its numbers.
pub fn words_of(text: &str) -> Vec<u8> {
    let mut split = Split::default();
    split.read_digits_only(text.as_bytes());
    split.words
}

/// The file's variables, if it is text with real numbers in lines that repeat.
pub fn open_as_output(path: &Path, naming: Naming) -> Result<Option<Dataset>> {
    let (_, series) = read_series(path, naming)?;
    Ok(series.filter(|own| own.has_repeated_reals()).map(|series| series.into_text(path).dataset))
}

pub fn scan(path: &Path, naming: Naming) -> Result<Scanned> {
    let (digest, series) = read_series(path, naming)?;
    Ok(Scanned { digest, text: series.map(|series| series.into_text(path)) })
}

fn read_series(path: &Path, naming: Naming) -> Result<(u64, Option<Box<dyn Lines>>)> {
    let mut series: Box<dyn Lines> = match naming {
        Naming::Labels { joins_lists } => Box::new(AllSeries::new(joins_lists)),
        Naming::Hashes => Box::<HashedSeries>::default(),
    };
    let (digest, is_text) = read_lines(path, |line| series.add(line))
        .with_context(|| format!("cannot read {}", path.display()))?;
    Ok((digest, is_text.then_some(series)))
}

/// A hash of the file's bytes, and whether it is text.
pub fn digest(path: &Path) -> Result<(u64, bool)> {
    read_lines(path, |_| Ok(())).with_context(|| format!("cannot read {}", path.display()))
}

fn read_lines(path: &Path, mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<(u64, bool)> {
    let mut file = crate::formats::files::stream(path)?;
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn base64_is_no_text_but_a_long_path_or_ruler_is() {
        assert!(is_encoded("AAAAAACAcUDnOY7jOIZxQA".repeat(3).as_bytes()));
        assert!(!is_encoded("/home/Me/run7".repeat(9).as_bytes()) && !is_encoded(&[b'X'; 80]));
    }
}
