//! `{name}` placeholders and `${ENV}` references.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::Value;

/// The placeholders that probe fills itself.
pub(super) const BUILT_IN: [&str; 8] =
    ["seed", "amplitude", "pertlim", "member", "name", "run", "dir", "probe"];

/// Variables that refer to each other could otherwise ask for any amount of work.
const DEEPEST: usize = 16;
const MOST_EXPANSIONS: usize = 100_000;
const LONGEST: usize = 1 << 20;

/// Text as a run gets it, and as a fingerprint takes it: without this machine's paths.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Text {
    pub real: String,
    pub portable: String,
}

impl Text {
    pub fn plain(text: impl ToString) -> Self {
        Self { real: text.to_string(), portable: text.to_string() }
    }

    pub fn local(real: impl ToString) -> Self {
        Self { real: real.to_string(), portable: "<local>".to_owned() }
    }

    /// The value of an environment variable.
    pub fn outside(value: String) -> Self {
        if value.starts_with('/') { Self::local(value) } else { Self::plain(value) }
    }

    pub fn push(&mut self, other: &Self) {
        self.real += &other.real;
        self.portable += &other.portable;
    }

    pub fn joined(items: &[Self], separator: &str) -> Self {
        let join =
            |part: fn(&Self) -> &str| items.iter().map(part).collect::<Vec<_>>().join(separator);
        Self { real: join(|text| &text.real), portable: join(|text| &text.portable) }
    }
}

pub(super) fn home() -> Option<String> {
    std::env::var("HOME").ok().filter(|home| home.starts_with('/'))
}

/// A value is quoted, so no shell would expand its `~`.
fn at_home(mut text: Text) -> Text {
    if let Some(home) = home().filter(|_| text.real.starts_with("~/")) {
        text.real.replace_range(..1, &home);
    }
    text
}

/// A path that may hold `~/` and `${ENV}`, and means the same from any folder.
pub fn absolute_path(text: &str) -> Result<PathBuf> {
    let scope = Scope::new(BTreeMap::new(), Default::default(), Path::new("/"));
    let path = PathBuf::from(scope.expand(text)?.real);
    ensure!(path.is_absolute(), "'{}' is not a full path; start it with / or ~/", path.display());
    Ok(path)
}

fn endless(name: &str) -> String {
    let chain = format!("a chain of more than {DEEPEST} variables");
    format!("{{{name}}} refers to itself, or to {chain}; write out its value")
}

pub(super) fn is_name(text: &str) -> bool {
    !text.is_empty() && name_at(text).len() == text.len()
}

/// The name that `text` starts with, which may be empty.
pub(super) fn name_at(text: &str) -> &str {
    let end = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len());
    if text.starts_with(|c: char| c.is_ascii_digit()) { "" } else { &text[..end] }
}

/// The name in a `{name}` at the start of `text`.
pub(super) fn placeholder_at(text: &str) -> Option<&str> {
    let name = name_at(text.strip_prefix('{')?);
    (!name.is_empty() && text[1 + name.len()..].starts_with('}')).then_some(name)
}

/// The `{name}` in a `{{name}}` at the start of `text`.
pub(super) fn escaped_at(text: &str) -> Option<&str> {
    let inner = text.strip_prefix('{')?;
    let (braced, rest) = inner.split_at(placeholder_at(inner)?.len() + 2);
    rest.starts_with('}').then_some(braced)
}

/// The names of the placeholders in `text`.
pub(super) fn placeholders(text: &str) -> impl Iterator<Item = &str> {
    text.match_indices('{').filter_map(|(at, _)| {
        let escaped = text[..at].ends_with('{') && escaped_at(&text[at - 1..]).is_some();
        placeholder_at(&text[at..]).filter(|_| !escaped && !text[..at].ends_with('$'))
    })
}

/// The variables of one variant.
pub(super) struct Scope<'a> {
    vars: BTreeMap<&'a str, &'a Value>,
    built_in: BTreeMap<&'static str, Text>,
    /// The experiment's folder.
    folder: &'a Path,
    used: RefCell<BTreeSet<String>>,
    expansions: Cell<usize>,
    /// A value that starts with `../` and exists as seen from the experiment file.
    above: RefCell<Option<String>>,
}

impl<'a> Scope<'a> {
    pub fn new(vars: BTreeMap<&'a str, &'a Value>, built_in: [Text; 8], folder: &'a Path) -> Self {
        let built_in = BUILT_IN.into_iter().zip(built_in).collect();
        let (used, expansions, above) = Default::default();
        Self { vars, built_in, folder, used, expansions, above }
    }

    /// Whether anything has asked for `{name}` so far.
    pub fn has_used(&self, name: &str) -> bool {
        self.used.borrow().contains(name)
    }

    /// A value since the last call of this that leads up to something of the user's, but only as
    /// seen from the experiment file.
    pub fn take_path_above(&self) -> Option<String> {
        self.above.take()
    }

    /// The words that `{name}` stands for.
    pub fn words(&self, name: &str) -> Result<Vec<Text>> {
        self.lookup(name, 0)
    }

    pub fn expand(&self, text: &str) -> Result<Text> {
        self.expand_at(text, 0).map(at_home)
    }

    /// A value as one text, with a list's items apart by spaces.
    pub fn text(&self, value: &Value) -> Result<Text> {
        Ok(Text::joined(&self.items(value, 0)?, " "))
    }

    fn lookup(&self, name: &str, depth: usize) -> Result<Vec<Text>> {
        self.used.borrow_mut().insert(name.to_owned());
        let count = self.expansions.replace(self.expansions.get() + 1) + 1;
        ensure!(depth < DEEPEST && count < MOST_EXPANSIONS, endless(name));
        if let Some(text) = self.built_in.get(name) {
            return Ok(vec![text.clone()]);
        }
        let value = self.vars.get(name);
        let value =
            value.with_context(|| format!("{{{name}}} has no value here; add it to vars"))?;
        self.items(value, depth + 1)
    }

    fn items(&self, value: &Value, depth: usize) -> Result<Vec<Text>> {
        let one = match value {
            Value::Logical(value) => Text::plain(value),
            Value::Integer(value) => Text::plain(value),
            Value::Real(value) => Text::plain(format!("{value:?}")),
            Value::Text(text) => self.noted(at_home(self.expand_at(text, depth)?)),
            Value::List(items) => {
                let mut all = Vec::new();
                for item in items {
                    all.extend(self.items(item, depth)?);
                    ensure!(
                        all.iter().map(|text| 1 + text.real.len()).sum::<usize>() <= LONGEST,
                        "a list is longer than 1 MB"
                    );
                }
                return Ok(all);
            }
            Value::Group(_) => bail!("a table cannot stand where a value belongs"),
        };
        Ok(vec![one])
    }

    fn noted(&self, text: Text) -> Text {
        if text.real.starts_with("../") && self.folder.join(&text.real).exists() {
            self.above.replace(Some(text.real.clone()));
        }
        text
    }

    fn expand_at(&self, mut rest: &str, depth: usize) -> Result<Text> {
        let mut text = Text::default();
        while let Some(at) = rest.find(['{', '$']) {
            text.push(&Text::plain(&rest[..at]));
            rest = &rest[at..];
            let (piece, len) = if rest.starts_with("$${") {
                (Text::plain("${"), 3)
            } else if rest.starts_with("${") {
                self.environment(rest, depth)?
            } else if let Some(braced) = escaped_at(rest) {
                (Text::plain(braced), braced.len() + 2)
            } else if let Some(name) = placeholder_at(rest) {
                (Text::joined(&self.lookup(name, depth)?, " "), name.len() + 2)
            } else {
                (Text::plain(&rest[..1]), 1)
            };
            text.push(&piece);
            ensure!(text.real.len() <= LONGEST, "a value is longer than 1 MB");
            rest = &rest[len..];
        }
        text.push(&Text::plain(rest));
        Ok(text)
    }

    /// The value and the length of the `${NAME}` or `${NAME:-default}` that `text` starts with.
    fn environment(&self, text: &str, depth: usize) -> Result<(Text, usize)> {
        let mut open = 0;
        let end = text.find(|c| {
            open += i32::from(c == '{') - i32::from(c == '}');
            c == '}' && open == 0
        });
        let end = end.with_context(|| format!("'{text}' lacks its closing brace"))?;
        let inside = &text[2..end];
        let (name, default) = inside.split_once(":-").map_or((inside, None), |(a, b)| (a, Some(b)));
        ensure!(is_name(name), "write ${{{inside}}} as ${{NAME}} or ${{NAME:-default}}");
        ensure!(depth < DEEPEST, "${}", endless(name));
        let value = match (std::env::var(name).ok().filter(|value| !value.is_empty()), default) {
            (Some(value), _) => Text::outside(value),
            (None, Some(default)) => self.expand_at(default, depth + 1)?,
            (None, None) => bail!(
                "the environment variable {name} is not set; set it, or write ${{{name}:-DEFAULT}}"
            ),
        };
        Ok((value, end + 1))
    }
}
