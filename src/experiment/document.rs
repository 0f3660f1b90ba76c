//! The text of an experiment: its own file, laid over the files that it extends.
//!
//! Each file is parsed as if it began where the one before it ended. So a place in the merged
//! table still tells the file and the line that a value came from.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer};

use super::Names;
use super::command::INNER;
use super::suggestion::suggestion;
use crate::formats::files::{folder_of, read_text};

pub(super) const LARGEST_FILE: u64 = 1 << 20;
const MOST_FILES: usize = 16;

/// Keys that speak of one file, and are not handed on to those that extend it.
const OWN_KEYS: [&str; 3] = ["extends", "common", "default"];
/// Lists of separate items. Any other list is one value, such as a command or a halo.
const JOINED_LISTS: [&str; 9] =
    ["tags", "inputs", "writable", "depends", "needs", "options", "waive", "override", "invariant"];
/// Tables whose keys the user names.
const USERS_TABLES: [&str; 6] = ["vars", "env", "namelist", "namelist_add", "fields", "halo"];

struct Source {
    path: PathBuf,
    /// `start` spaces, then the file's text.
    padded: String,
    start: usize,
}

pub(super) struct Document {
    /// The experiment's own file is the first.
    sources: Vec<Source>,
    /// Places in `sources`, the strongest last.
    order: Vec<usize>,
}

impl Document {
    /// Reads the files that `text` extends.
    pub fn new(path: &Path, text: &str) -> Result<Self> {
        let mut document = Self { sources: Vec::new(), order: Vec::new() };
        document.add(path, text)?;
        Ok(document)
    }

    fn add(&mut self, path: &Path, text: &str) -> Result<()> {
        #[derive(Deserialize)]
        struct Head {
            extends: Option<Names>,
        }
        let own = self.sources.len();
        ensure!(
            own < MOST_FILES,
            "an experiment is made of at most {MOST_FILES} files; merge some of those that it \
             extends"
        );
        let start = self.sources.last().map_or(0, |last| last.padded.len() + 1);
        self.sources.push(Source { path: path.into(), padded: " ".repeat(start) + text, start });
        let Head { extends } = self.read(self.parse(own)?)?;
        for name in extends.iter().flat_map(Names::all) {
            let base = folder_of(path).join(name);
            let context = || format!("{}: extends", path.display());
            let text = read_text(&base, LARGEST_FILE).with_context(context)?;
            let real = base.canonicalize().ok();
            match self.sources.iter().position(|known| known.path.canonicalize().ok() == real) {
                None => self.add(&base, &text)?,
                Some(known) => ensure!(
                    self.order.contains(&known),
                    "{} extends {name}, which leads back to it; remove one `extends`",
                    path.display()
                ),
            }
        }
        self.order.push(own);
        Ok(())
    }

    fn parse(&self, source: usize) -> Result<DeTable<'_>> {
        let parsed = DeTable::parse(&self.sources[source].padded);
        Ok(parsed.map_err(|error| self.explain(&error))?.into_inner())
    }

    /// All files as one table.
    pub fn merged(&self) -> Result<DeTable<'_>> {
        let mut merged = DeTable::new();
        for &source in &self.order {
            OWN_KEYS.iter().for_each(|key| _ = merged.remove(*key));
            self.lay(&mut merged, self.parse(source)?, true)?;
        }
        Ok(merged)
    }

    /// Merges tables key by key, joins lists of items, and replaces anything else. Without
    /// `has_our_keys`, the user names the keys.
    pub fn lay<'a>(
        &self,
        base: &mut DeTable<'a>,
        top: DeTable<'a>,
        has_our_keys: bool,
    ) -> Result<()> {
        for (key, value) in top {
            let (name, span) = (&**key.get_ref(), value.span());
            if has_our_keys && name == "command" && wraps(value.get_ref()) {
                base.get(name).map_or(Ok(()), |lost| Err(self.lost_command(&value, lost)))?;
            }
            match (base.get_mut(name).map(Spanned::get_mut), value.into_inner()) {
                (Some(DeValue::Table(below)), DeValue::Table(above)) => {
                    self.lay(below, above, has_our_keys && !USERS_TABLES.contains(&name))?;
                }
                (Some(DeValue::Array(below)), DeValue::Array(above))
                    if has_our_keys && JOINED_LISTS.contains(&name) =>
                {
                    above.into_iter().for_each(|item| below.push(item));
                }
                (_, value) => _ = base.insert(key, Spanned::new(span, value)),
            }
        }
        Ok(())
    }

    /// A build that lost its own command would run the reference, which passes.
    fn lost_command(&self, wrapper: &Spanned<DeValue>, lost: &Spanned<DeValue>) -> anyhow::Error {
        let [wrapper, lost] = [wrapper, lost].map(|own| self.line_at(Some(own.span().start)).0);
        anyhow!(
            "{wrapper}: this command replaces the one in {lost}, so its {INNER} cannot stand for \
             that one; write the whole command, or put a variable such as {{launcher}} in the \
             other and set it in vars"
        )
    }

    /// A table of this document as a typed value.
    pub fn read<'a, T: Deserialize<'a>>(&self, table: DeTable<'a>) -> Result<T> {
        T::deserialize(Deserializer::from(Spanned::new(0..0, table)))
            .map_err(|error| self.explain(&error))
    }

    /// The file and line of the deepest part of `key` that `table` has.
    pub fn place_of(&self, table: &DeTable, key: &[&str]) -> String {
        let found = key.iter().scan(Some(table), |table, part| {
            let value = (*table)?.get(*part)?;
            *table = value.get_ref().as_table();
            Some(value.span().start)
        });
        self.line_at(found.last()).0
    }

    /// "FILE, line N", and that line.
    fn line_at(&self, offset: Option<usize>) -> (String, &str) {
        let Some(offset) = offset else { return (self.sources[0].path.display().to_string(), "") };
        let Source { path, padded, start } =
            &self.sources[self.sources.partition_point(|source| source.start <= offset) - 1];
        let above = padded.bytes().take(offset).filter(|&byte| byte == b'\n').count();
        let line = padded[*start..].lines().nth(above).unwrap_or_default();
        (format!("{}, line {}", path.display(), above + 1), line)
    }

    fn explain(&self, error: &toml::de::Error) -> anyhow::Error {
        let mut message = error.message().trim().to_owned();
        let quoted: Vec<_> = error.message().split('`').skip(1).step_by(2).collect();
        for (prefix, noun) in [("unknown field", "key"), ("unknown variant", "value")] {
            if let (true, [word, known @ ..]) = (message.starts_with(prefix), &quoted[..]) {
                message = format!("unknown {noun} '{word}'; {}", suggestion(word, known.to_vec()));
            }
        }
        let (place, line) = self.line_at(error.span().map(|span| span.start));
        if error.span().is_none() {
            return anyhow!("{place}: {message}");
        }
        let shown: String = line.trim().chars().filter(|c| !c.is_control()).take(90).collect();
        anyhow!("{place}: {message}{}\n    {shown}", hint(line))
    }
}

fn hint(line: &str) -> &'static str {
    if line.contains(['“', '”', '‘', '’']) {
        "; replace the curly quotes with straight ones"
    } else if line.contains('\u{a0}') {
        "; replace the no-break spaces with plain ones"
    } else if line.trim_end_matches('\r').contains('\r') {
        "; save the file with LF or CRLF line ends"
    } else if line.contains('\0') {
        "; save the file as UTF-8"
    } else if line.to_lowercase().contains(".true.") || line.to_lowercase().contains(".false.") {
        "; TOML writes true and false without dots"
    } else {
        ""
    }
}

/// Whether a command, or an item of a list of them, has `{command}`.
fn wraps(command: &DeValue) -> bool {
    match command {
        DeValue::Array(items) => items.iter().any(|item| wraps(item.get_ref())),
        script => script.as_str().is_some_and(|script| script.contains(INNER)),
    }
}
