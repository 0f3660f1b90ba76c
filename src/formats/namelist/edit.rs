//! Changing a value, or adding one.

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};

use super::{Entry, Group, Key, Namelist, qualified};

/// Bytes to replace, and what with.
type Splice = (Range<usize>, Vec<u8>);

impl Namelist {
    /// Gives `key` the Fortran text `value`, wherever its group assigns it. For an element of an
    /// array that is assigned as a whole, an assignment to the element is put after that one.
    pub fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let parsed = Key::parse(key)?;
        let groups = self.holders(&parsed)?;
        ensure!(!groups.is_empty(), "it has no key '{key}'{}", self.suggestion(&parsed));
        let splices = self.assign(&groups, &parsed, value.trim())?;
        self.apply(splices, key, value.trim())
    }

    /// Like [`Self::set`], but a key that is not there is added, with its group if need be.
    pub fn add(&mut self, key: &str, value: &str) -> Result<()> {
        let parsed = Key::parse(key)?;
        if !self.holders(&parsed)?.is_empty() {
            return self.set(key, value);
        }
        let splices = self
            .insert(&parsed, &format!("{} = {}", parsed.spelling, value.trim()))
            .with_context(|| format!("cannot add '{key}'"))?;
        self.apply(splices, key, value.trim())
    }

    fn assign(&self, groups: &[&Group], key: &Key, value: &str) -> Result<Vec<Splice>> {
        let mut splices = Vec::new();
        for group in groups {
            let exact = group.entries.iter().filter(|entry| entry.key == key.name);
            splices.extend(exact.map(|entry| self.replacement(entry, value)));
            // The last assignment wins, so ours has to be that one.
            let last = group.entries.iter().rfind(|entry| key.overlaps(&entry.key));
            if let Some(last) = last.filter(|last| last.key != key.name) {
                ensure!(
                    key.is_indexed() || key.name.contains('%'),
                    "'{}' is assigned in parts; name the part, as in '{}'",
                    key.spelling,
                    last.key
                );
                let text = format!(", {} = {value}", key.spelling);
                splices.push((last.value.end..last.value.end, text.into()));
            }
        }
        Ok(splices)
    }

    /// Comments among the old value's items stay, each on its line.
    fn replacement(&self, entry: &Entry, value: &str) -> Splice {
        let (mut span, mut text) = (entry.value.clone(), Vec::from(value));
        for aside in &entry.asides {
            text.extend([b" ", &self.bytes[aside.clone()], self.newline().as_bytes()].concat());
        }
        // At the start of a line, the old comma would be one more, null item.
        span.end +=
            usize::from(!entry.asides.is_empty() && self.bytes.get(span.end) == Some(&b','));
        if span.is_empty() && self.bytes.get(span.end).is_some_and(u8::is_ascii_alphabetic) {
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
        let holds = |edited: &Self| edited.get(key).is_ok_and(|found| found == Some(value));
        let edited = Self::from_bytes(bytes).ok().filter(|new| !value.is_empty() && holds(new));
        *self = edited.with_context(|| {
            format!("\"{value}\" is not a Fortran value for '{key}'; put text in single quotes")
        })?;
        Ok(())
    }

    fn suggestion(&self, key: &Key) -> String {
        let all =
            self.groups.iter().flat_map(|group| group.entries.iter().map(move |e| (group, e)));
        crate::formats::nearest(&key.name, all, |(_, entry)| &entry.key)
            .map(|(group, entry)| format!("; did you mean '{}'?", qualified(group, entry)))
            .unwrap_or_default()
    }
}
