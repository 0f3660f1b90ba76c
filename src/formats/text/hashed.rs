//! Free text as the first tables of format 2 have it, so that their baselines give the same verdicts.
//!
//! A name there is the word before a number, a hash of the line's words, and the number's place in
//! the line, such as `En#1a2b3c4d.2`. Headers and the digits in labels tell no lines apart.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;
use twox_hash::XxHash3_64;

use super::free::{FreeText, Lines};
use super::numbers::Numbers;
use super::series::{ensure_few_places, variable};
use super::words::{NUMBER, Split};
use crate::formats::known;

/// A label is looked for among this many bytes before its number.
const LABEL_BYTES: usize = 40;

pub fn is_hashed(name: &str) -> bool {
    static NAME: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^[A-Za-z_]+#[0-9a-f]{8}\.[0-9]+$").expect("it is valid"));
    NAME.is_match(name)
}

#[derive(Default)]
pub struct HashedSeries {
    by_words: BTreeMap<u32, Vec<(String, Numbers)>>,
    places: usize,
    split: Split,
}

impl Lines for HashedSeries {
    fn add(&mut self, line: &[u8]) -> Result<()> {
        self.split.read_digits_only(line);
        let words = &self.split.words;
        let key = XxHash3_64::oneshot(words) as u32;
        let places = self.by_words.entry(key).or_insert_with(|| {
            self.places += self.split.numbers.len();
            let starts = (0..words.len()).filter(|&at| words[at] == NUMBER).zip(1..);
            let names = starts.map(|(at, n)| format!("{}#{key:08x}.{n}", last_word(&words[..at])));
            names.map(|name| (name, Numbers::default())).collect()
        });
        for ((_, numbers), found) in places.iter_mut().zip(&self.split.numbers) {
            numbers.push(&found.number);
        }
        ensure_few_places(self.places)
    }

    fn has_repeated_reals(&self) -> bool {
        self.by_words.values().flatten().any(|(_, own)| own.has_real() && own.values.len() > 1)
    }

    fn into_text(self: Box<Self>, path: &Path) -> FreeText {
        let keys = Vec::from_iter(self.by_words.keys().copied());
        let mut parts = Vec::new();
        for (name, numbers) in self.by_words.into_values().flatten().filter(|own| own.1.has_real())
        {
            let lines = numbers.values.len();
            let (mut variable, values) = variable(name, numbers, lines, 1);
            for (dimension, name) in variable.dimensions.iter_mut().zip(["line", "lines"]) {
                dimension.name = name.into();
            }
            parts.push((variable, values));
        }
        parts.sort_by(|a, b| a.0.name.cmp(&b.0.name));
        let words = XxHash3_64::oneshot(bytemuck::cast_slice(&keys));
        FreeText { words, is_table: false, dataset: known::dataset(path, parts) }
    }
}

fn last_word(before: &[u8]) -> String {
    let near = &before[before.len().saturating_sub(LABEL_BYTES)..];
    let mut words = near.rsplit(|&c| !(c.is_ascii_alphabetic() || c == b'_'));
    String::from_utf8_lossy(words.find(|word| !word.is_empty()).unwrap_or(b"number")).into_owned()
}
