//! Changing a value, or adding one.

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};

use super::script::lines;
use super::target::{Target, is_element};
use super::{Assignment, Group, Key, Namelist, qualified};

/// Bytes to replace, and what with.
type Splice = (Range<usize>, Vec<u8>);

impl Namelist {
    /// Gives `key` the Fortran text `value`, wherever its group assigns it. Elements that `key`
    /// does not name keep their values. Where that needs it, a further assignment is written.
    pub fn set(&mut self, key: &str, value: &str) -> Result<()> {
        self.apply(self.assign(key, value.trim())?, key, value.trim())
    }

    /// Like [`Self::set`], but a key that is not there is added, with its group if need be.
    pub fn add(&mut self, key: &str, value: &str) -> Result<()> {
        let parsed = self.resolve(key)?;
        if !self.holders(&parsed)?.is_empty() {
            return self.set(key, value);
        }
        let splices = self
            .insert(&parsed, &format!("{} = {}", parsed.spelling, value.trim()))
            .with_context(|| format!("cannot add '{key}'"))?;
        self.apply(splices, key, value.trim())
    }

    /// Each text that [`Self::set`] would replace. It is empty where an assignment would be added.
    pub fn replaced(&self, key: &str, value: &str) -> Result<Vec<String>> {
        let text = |(span, _): Splice| String::from_utf8_lossy(&self.bytes[span]).into_owned();
        Ok(self.assign(key, value.trim())?.into_iter().map(text).collect())
    }

    fn assign(&self, name: &str, value: &str) -> Result<Vec<Splice>> {
        let key = self.resolve(name)?;
        let groups = self.holders(&key)?;
        ensure!(!groups.is_empty(), "it has no key '{name}'{}", self.suggestion(&key));
        let new = Target { key: &key.name, is_single: is_one_item(value) };
        let mut splices = Vec::new();
        for group in groups {
            // The last assignment wins, so ours has to be that one.
            let mut rival = None;
            for entry in group.entries.iter().filter(|e| e.target(&self.bytes).overlaps(new)) {
                self.ensure_assignment(entry, &key)?;
                let splice = self.in_place(entry, new, value);
                rival = splice.is_none().then_some(entry);
                splices.extend(splice);
            }
            if let Some(rival) = rival {
                ensure!(
                    key.is_indexed() || key.name.contains('%'),
                    "'{}' is assigned in parts; name the part, as in '{}'",
                    key.spelling,
                    rival.key
                );
                splices.push(after(rival, &format!("{} = {value}", key.spelling)));
            }
        }
        Ok(splices)
    }

    fn ensure_assignment(&self, entry: &Assignment, key: &Key) -> Result<()> {
        ensure!(
            !entry.form.is_directive(),
            "line {} sets it with define, undef or absent; write that line as '{} = value'",
            lines(&self.bytes, 0..entry.start + 1).count(),
            key.spelling
        );
        Ok(())
    }

    /// How to make `entry` itself assign the value, if that leaves all other elements as they are.
    fn in_place(&self, entry: &Assignment, new: Target, value: &str) -> Option<Splice> {
        if entry.key != new.key {
            return None;
        }
        if !is_element(new.key) || entry.target(&self.bytes).is_single {
            return Some(self.replacement(entry, value));
        }
        let (count, repeated) = entry.first_item(&self.bytes).filter(|_| new.is_single)?;
        let mut text = Vec::from(value);
        if count > 1 {
            text.extend([format!(", {}*", count - 1).as_bytes(), repeated].concat());
        }
        Some((entry.items[0].clone(), text))
    }

    /// Replaces the whole list. Comments among its items stay, each on its line.
    fn replacement(&self, entry: &Assignment, value: &str) -> Splice {
        let (mut span, mut text) = (entry.value(), Vec::from(value));
        if entry.starts_with_comment() {
            span.start = entry.list_start;
        }
        // After a longer list or at the start of a line, old commas would be null values too many.
        let trailing = entry.commas.iter().filter(|&&comma| comma >= span.end).count();
        if trailing > 1 || entry.comments.iter().any(|comment| span.contains(&comment.start)) {
            span.end = entry.list_end();
        }
        let newline = self.newline().as_bytes();
        for comment in entry.comments.iter().filter(|comment| span.contains(&comment.start)) {
            let comment = &self.bytes[comment.clone()];
            // A `#` starts a comment only at the start of a line.
            let gap = if comment.starts_with(b"#") { newline } else { b" " };
            text.extend([gap, comment, newline].concat());
        }
        if self.bytes.get(span.end).is_some_and(u8::is_ascii_alphabetic) {
            text.push(b' ');
        }
        (span, text)
    }

    fn insert(&self, key: &Key, assignment: &str) -> Result<Vec<Splice>> {
        let groups = self.named(key);
        let grouped = self.groups.iter().any(|group| !group.name.is_empty());
        if grouped && !groups.is_empty() {
            ensure!(
                groups.iter().all(|group| group.name == groups[0].name),
                "there are several groups; name one, as in {}/{}",
                groups[0].name,
                key.spelling
            );
            return groups.iter().map(|group| self.before_end(group, assignment)).collect();
        }
        ensure!(!self.script, "the script has no such group; write the key into it first");
        ensure!(key.occurrence.is_none(), "there are not so many groups of that name");
        let newline = self.newline();
        let lines = match key.group {
            None => format!("{assignment}{newline}"),
            Some(group) if grouped || self.groups.is_empty() => {
                format!("&{group}{newline}  {assignment}{newline}/{newline}")
            }
            Some(_) => bail!("the file has no groups; write just '{}'", key.spelling),
        };
        let unfinished = self.bytes.last().is_some_and(|&byte| byte != b'\n');
        let text = [if unfinished { newline } else { "" }, &lines].concat();
        Ok(vec![(self.bytes.len()..self.bytes.len(), text.into())])
    }

    fn before_end(&self, group: &Group, assignment: &str) -> Result<Splice> {
        let end = group.end.with_context(|| format!("the group &{} has no end", group.name))?;
        let Some(margin) = self.margin(end) else {
            return Ok((end..end, format!(" {assignment} ").into()));
        };
        let indent = group.entries.last().and_then(|entry| self.margin(entry.start));
        let indent = indent.map_or(&b"  "[..], |span| &self.bytes[span]);
        let line = [indent, assignment.as_bytes(), self.newline().as_bytes()].concat();
        Ok((margin.start..margin.start, line))
    }

    /// The blanks before `at`, if nothing else is before it on its line.
    fn margin(&self, at: usize) -> Option<Range<usize>> {
        let before = self.bytes[..at].iter().rposition(|byte| !b" \t".contains(byte))?;
        (self.bytes[before] == b'\n').then_some(before + 1..at)
    }

    fn newline(&self) -> &'static str {
        let first = self.bytes.iter().position(|&byte| byte == b'\n').unwrap_or(0);
        if self.bytes[..first].ends_with(b"\r") { "\r\n" } else { "\n" }
    }

    /// Reads the result back, so that a value that would break out of its place changes nothing.
    fn apply(&mut self, splices: Vec<Splice>, key: &str, value: &str) -> Result<()> {
        let (mut bytes, mut kept) = (Vec::with_capacity(self.bytes.len()), 0);
        for (span, text) in splices {
            bytes.extend(&self.bytes[kept..span.start]);
            bytes.extend(text);
            kept = span.end;
        }
        bytes.extend(&self.bytes[kept..]);
        let edited = Self::from_bytes(bytes).ok().filter(|edited| edited.assigns(key, value));
        *self = edited.with_context(|| {
            format!("\"{value}\" is not a Fortran value for '{key}'; put text in single quotes")
        })?;
        Ok(())
    }

    /// Whether, in each group, the last list for `key` starts with the whole items in `value`.
    fn assigns(&self, key: &str, value: &str) -> bool {
        let Ok(key) = self.resolve(key) else { return false };
        let starts_so = |entry: &Assignment| {
            let start = entry.value().start;
            self.bytes[start..].starts_with(value.as_bytes())
                && entry.items.iter().any(|item| item.end == start + value.len())
        };
        let groups = self.holders(&key).unwrap_or_default();
        let mut lasts = groups.iter().map(|g| g.entries.iter().rfind(|e| e.key == key.name));
        !groups.is_empty() && lasts.all(|last| last.is_some_and(starts_so))
    }

    fn suggestion(&self, key: &Key) -> String {
        let all =
            self.groups.iter().flat_map(|group| group.entries.iter().map(move |e| (group, e)));
        crate::formats::nearest(&key.name, all, |(_, entry)| &entry.key)
            .map(|(group, entry)| format!("; did you mean '{}'?", qualified(group, entry)))
            .unwrap_or_default()
    }
}

/// Puts an assignment after all of an entry's items and commas.
fn after(entry: &Assignment, assignment: &str) -> Splice {
    let end = entry.list_end();
    let ends_with_comma = end > entry.value().end;
    let text = if ends_with_comma { format!(" {assignment},") } else { format!(", {assignment}") };
    (end..end, text.into())
}

fn is_one_item(value: &str) -> bool {
    Namelist::parse(&format!("key = {value}"))
        .is_ok_and(|one| one.entries().all(|entry| entry.target(&one.bytes).is_single))
}
