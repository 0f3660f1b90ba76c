//! Metadata in JSON, and its values as attributes or as variables.

use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use regex::{Captures, Regex};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::unnamed;
use crate::formats::known::Known;
use crate::formats::{Attribute, Dimension, Scalar, Variable, files};

const LARGEST_FILE: u64 = 1 << 30;

/// Python writes NaN and Infinity as bare words, which JSON does not have. They become strings.
pub fn read<T: DeserializeOwned>(path: &Path) -> Result<T> {
    static WORD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#""(?:[^"\\]|\\.)*"|(NaN|-?Infinity)"#).expect("it is valid"));
    // Opening a pipe would wait for a writer.
    anyhow::ensure!(path.is_file(), "{} is missing; write or copy it again", path.display());
    let text = files::read_text(path, LARGEST_FILE)?;
    let quoted = |found: &Captures| match found.get(1) {
        Some(word) => format!("\"{}\"", word.as_str()),
        None => found[0].to_owned(),
    };
    serde_json::from_str(&text)
        .or_else(|_| serde_json::from_str(&WORD.replace_all(&text, quoted)))
        .with_context(|| format!("{} is cut short or corrupt; write it again", path.display()))
}

pub fn float(value: &Value) -> Option<f64> {
    match value.as_str() {
        Some(word @ ("NaN" | "Infinity" | "-Infinity")) => word.parse().ok(),
        _ => value.as_f64(),
    }
}

/// Whatever is no number or list of numbers is text.
pub fn attribute(value: &Value) -> Attribute {
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    let integer = |item: &Value| item.as_number()?.as_i128();
    let integers = items.iter().map(|item| integer(item).or(item.as_bool().map(i128::from)));
    if let Some(integers) = integers.collect() {
        Attribute::Integers(integers)
    } else if let Some(floats) = items.iter().map(float).collect() {
        Attribute::Floats(floats)
    } else {
        Attribute::Text(value.as_str().map_or_else(|| value.to_string(), str::to_owned))
    }
}

/// All numbers and lists of numbers in `value`, however deep, each named by its path: `name.a.0`.
pub fn numbers(name: String, value: &Value) -> Vec<(String, Attribute)> {
    let within = |(key, item): (String, &Value)| numbers(format!("{name}.{key}"), item);
    match (attribute(value), value) {
        (Attribute::Text(_), Value::Object(items)) => {
            items.iter().map(|(key, item)| (key.clone(), item)).flat_map(within).collect()
        }
        (Attribute::Text(_), Value::Array(items)) => {
            (0..items.len()).map(|at| at.to_string()).zip(items).flat_map(within).collect()
        }
        (Attribute::Text(_), _) => Vec::new(),
        (numbers, _) => vec![(name, numbers)],
    }
}

/// A piece of metadata that is to be compared.
pub fn variable(name: String, value: Attribute) -> (Variable, Known) {
    let list = |len| if len == 1 { Vec::new() } else { unnamed(&[len]) };
    let (scalar, dimensions, values) = match value {
        Attribute::Integers(all) => {
            (Scalar::I64, list(all.len()), Known::of(all.into_iter().map(|one| one as i64)))
        }
        Attribute::Floats(all) => (Scalar::F64, list(all.len()), Known::of(all)),
        Attribute::Text(text) => {
            // Empty text would have no cell, and so nothing to compare.
            let text = if text.is_empty() { "\0".into() } else { text };
            (
                Scalar::Char,
                vec![Dimension::named("string_length", text.len())],
                Known::of(text.bytes()),
            )
        }
    };
    (Variable::new(name, scalar, dimensions), values)
}
