//! From TOML values to changes in Fortran namelists.

use std::sync::LazyLock;

use anyhow::{Result, bail};
use regex::Regex;
use serde::{Deserialize, Serialize};

use super::Value;
use super::template::{Scope, Text};
use crate::formats::namelist::Namelist;

/// Numbers and logicals, with repeat counts, in a list. `1.d-14` and `3*0.5` are Fortran already.
static LITERALS: LazyLock<Regex> = LazyLock::new(|| {
    let one =
        r"([0-9]+\*)?([+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([ed][+-]?[0-9]+)?|\.?(t|f|true|false)\.?)";
    Regex::new(&format!(r"(?i-u)^ *{one}([ ,]+{one})*[ ,]*$")).expect("the pattern is valid")
});

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Edit {
    /// In lower case.
    key: String,
    /// As the user wrote it, since MOM6 would not know an added key in another case.
    spelling: String,
    items: Vec<EditItem>,
    /// The key need not be there.
    add: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum EditItem {
    Fortran(String),
    /// A TOML string, which may or may not stand for a Fortran one.
    Text(String),
}

impl Edit {
    /// Appends the edits that `key = value` asks for, each with its value for the fingerprint.
    pub fn collect(
        key: &str,
        value: &Value,
        add: bool,
        scope: &Scope,
        edits: &mut Vec<(Self, Text)>,
    ) -> Result<()> {
        let values = match value {
            Value::Group(keys) => {
                return keys.iter().try_for_each(|(inner, value)| {
                    Self::collect(&format!("{key}/{inner}"), value, add, scope, edits)
                });
            }
            Value::List(values) if values.is_empty() => bail!("the list for {key} is empty"),
            Value::List(values) => values.as_slice(),
            one => std::slice::from_ref(one),
        };
        let texts = values.iter().map(|value| scope.text(value)).collect::<Result<Vec<_>>>()?;
        let items = values.iter().zip(&texts).map(|(value, text)| match value {
            Value::Logical(value) => EditItem::Fortran(format!(".{value}.")),
            Value::Text(_) => EditItem::Text(text.real.clone()),
            _ => EditItem::Fortran(text.real.clone()),
        });
        let edit =
            Self { key: key.to_lowercase(), spelling: key.into(), items: items.collect(), add };
        edits.push((edit, Text::joined(&texts, ",")));
        Ok(())
    }

    pub fn key(&self) -> &str {
        &self.key
    }

    pub fn apply(&self, namelist: &mut Namelist) -> Result<()> {
        let key = &self.spelling;
        let quote = namelist.quote(key);
        let items: Vec<_> = self.items.iter().map(|item| item.fortran(quote)).collect();
        let value = items.join(", ");
        // Another spelling of the same value would pass for a change.
        let is_same = |old: &String| !old.is_empty() && meaning(old) == meaning(&value);
        if namelist.replaced(key, &value).is_ok_and(|olds| olds.iter().all(is_same)) {
            return Ok(());
        }
        if self.add { namelist.add(key, &value) } else { namelist.set(key, &value) }
    }
}

impl EditItem {
    /// `quote` is the one around the value that this replaces.
    fn fortran(&self, quote: Option<char>) -> String {
        match self {
            Self::Fortran(text) => text.clone(),
            Self::Text(text) => {
                let quoted =
                    |mark| text.len() > 1 && text.starts_with(mark) && text.ends_with(mark);
                if quoted('\'') || quoted('"') || (quote.is_none() && LITERALS.is_match(text)) {
                    return match text.as_str() {
                        "true" | "false" => format!(".{text}."),
                        _ => text.clone(),
                    };
                }
                let mark = quote.unwrap_or('\'');
                format!("{mark}{}{mark}", text.replace(mark, &format!("{mark}{mark}")))
            }
        }
    }
}

/// One spelling for equal numbers and for equal logicals.
fn meaning(value: &str) -> String {
    let has_null = value.replace(' ', "").contains(",,");
    if has_null || !LITERALS.is_match(value) {
        return value.to_owned();
    }
    let items = value.split([' ', ',']).filter(|item| !item.is_empty()).map(|item| {
        let item = item.to_lowercase().replace('d', "e");
        match (item.parse::<i64>(), item.parse::<f64>()) {
            (Ok(whole), _) => whole.to_string(),
            (_, Ok(real)) => real.to_string(),
            _ => item.trim_matches('.').replace("true", "t").replace("false", "f"),
        }
    });
    items.collect::<Vec<_>>().join(",")
}
