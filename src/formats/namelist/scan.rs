//! Where the groups, keys and values of a namelist lie in its bytes.

use std::ops::Range;

use anyhow::{Error, Result, anyhow};

use super::script::{here_documents, lines};

/// No key with its indices and components is longer. It bounds how far the scanner looks ahead.
const LONGEST_KEY: usize = 256;

#[derive(Clone, Debug, Default)]
pub struct Group {
    /// In lower case. Empty for the assignments of a file without groups.
    pub name: String,
    pub entries: Vec<Entry>,
    /// Where the closing `/` or `&end` starts.
    pub end: Option<usize>,
}

#[derive(Clone, Debug)]
pub struct Entry {
    /// In lower case and without blanks.
    pub key: String,
    pub start: usize,
    /// From the first item to the last. A null value is an empty span after the `=`.
    pub value: Range<usize>,
    /// What lies between the items and is no part of the value, such as comments.
    pub asides: Vec<Range<usize>>,
}

/// The groups in `text`, and whether it is a shell script.
pub fn scan(text: &[u8]) -> Result<(Vec<Group>, bool)> {
    let mut parts = here_documents(text);
    let script = !parts.is_empty() || text.starts_with(b"#!");
    if parts.is_empty() {
        parts.push(if text.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 }..text.len());
    }
    let mut scanner = Scanner { text, at: 0, script, groups: Vec::new(), open: false };
    for part in &parts {
        (scanner.text, scanner.at) = (&text[..part.end], part.start);
        scanner.groups()?;
    }
    // Only the shell knows how a script's pieces add up.
    if scanner.open && !script {
        return Err(scanner.unclosed());
    }
    if scanner.groups.is_empty() {
        scanner.groups.push(Group::default());
        for part in &parts {
            (scanner.text, scanner.at) = (&text[..part.end], part.start);
            scanner.body()?;
        }
        scanner.groups.retain(|group| !group.entries.is_empty());
    }
    Ok((scanner.groups, script))
}

/// The length of the key, such as `a(1, 2)%b`, that `text` starts with, blanks after it included.
pub fn key_len(text: &[u8]) -> Option<usize> {
    let text = &text[..text.len().min(LONGEST_KEY)];
    let blanks = |at: usize| at + text[at..].iter().take_while(|b| b" \t".contains(b)).count();
    let mut at = 0;
    loop {
        at = blanks(at + name_len(&text[at..])?);
        while text.get(at) == Some(&b'(') {
            at = blanks(at + text[at..].iter().position(|&byte| byte == b')')? + 1);
        }
        if text.get(at) != Some(&b'%') {
            return Some(at);
        }
        at = blanks(at + 1);
    }
}

pub fn name_len(text: &[u8]) -> Option<usize> {
    let len = text.iter().take_while(|&&byte| byte.is_ascii_alphanumeric() || byte == b'_').count();
    text.first().is_some_and(u8::is_ascii_alphabetic).then_some(len)
}

/// A name as Fortran compares it.
pub fn folded(name: &[u8]) -> String {
    String::from_utf8_lossy(name).to_ascii_lowercase().split_whitespace().collect()
}

struct Scanner<'a> {
    /// Up to the end of the part being scanned.
    text: &'a [u8],
    at: usize,
    script: bool,
    groups: Vec<Group>,
    /// Whether the last group goes on. In a script it may, from one here-document to the next.
    open: bool,
}

impl<'a> Scanner<'a> {
    fn rest(&self) -> &'a [u8] {
        &self.text[self.at..]
    }

    fn line_end(&self) -> usize {
        self.at + self.rest().iter().take_while(|byte| !b"\r\n".contains(byte)).count()
    }

    fn error(&self, cause: &str) -> Error {
        anyhow!("line {}: {cause}", lines(self.text, 0..self.text.len().min(self.at + 1)).count())
    }

    fn unclosed(&self) -> Error {
        let name = self.groups.last().map_or("", |group| &group.name);
        self.error(&format!("the group &{name} is not closed; end it with a /"))
    }

    /// Like Fortran, this skips whatever stands between groups.
    fn groups(&mut self) -> Result<()> {
        while self.at < self.text.len() {
            if self.open {
                self.body()?;
            } else if self.rest()[0].is_ascii_whitespace() {
                self.at += 1;
            } else if let Some(len) = self.opening() {
                self.groups.push(Group { name: folded(&self.rest()[1..len]), ..Group::default() });
                self.at += len;
                self.open = true;
            } else {
                self.at = self.line_end();
            }
        }
        Ok(())
    }

    /// The length of the `&name` or `$name` here. In a script, the latter is the shell's.
    fn opening(&self) -> Option<usize> {
        let (&sign, rest) = self.rest().split_first()?;
        let opens = sign == b'&' || (sign == b'$' && !self.script);
        (opens && self.closing().is_none()).then(|| Some(1 + name_len(rest)?))?
    }

    /// The length of the `/`, `&end`, `$end` or lone `$` here.
    fn closing(&self) -> Option<usize> {
        let (&sign, rest) = self.rest().split_first()?;
        let word = &rest[..name_len(rest).unwrap_or(0)];
        match sign {
            b'/' => Some(1),
            b'&' | b'$' if word.eq_ignore_ascii_case(b"end") => Some(4),
            b'&' | b'$' if rest.first().is_none_or(u8::is_ascii_whitespace) => Some(1),
            _ => None,
        }
    }

    /// Reads assignments into the last group, up to its end or the part's.
    fn body(&mut self) -> Result<()> {
        // Whether items still belong to the last entry, and whether one would start a line.
        let (mut listing, mut fresh_line) = (false, true);
        // Without groups, a list goes on to the next line only after a comma or the `=`.
        let mut expects_item = false;
        let mut asides = Vec::new();
        while let Some(&byte) = self.rest().first() {
            let start = self.at;
            if byte.is_ascii_whitespace() || byte == b',' {
                self.at += 1;
                fresh_line |= b"\r\n".contains(&byte);
                expects_item |= byte == b',';
                continue;
            }
            if self.open {
                if let Some(len) = self.closing() {
                    self.last_group().end = Some(start);
                    (self.at, self.open) = (start + len, false);
                    return Ok(());
                }
                if byte == b'&' && self.opening().is_some() {
                    self.open = false;
                    return if self.script { Ok(()) } else { Err(self.unclosed()) };
                }
            }
            if byte == b'!' || (byte == b'#' && fresh_line) {
                self.at = self.line_end();
                asides.push(start..self.at);
            } else if let Some(len) = self.assignment() {
                let key = folded(&self.rest()[..len - 1]);
                self.at += len;
                let entry = Entry { key, start, value: self.at..self.at, asides: Vec::new() };
                self.last_group().entries.push(entry);
                (listing, expects_item) = (true, true);
                asides.clear();
            } else if !self.open && fresh_line && !(listing && expects_item) {
                self.at = self.line_end();
                listing = false;
            } else {
                self.item()?;
                let end = self.at;
                // A placeholder on a line of its own stands for further assignments.
                let stands_alone = fresh_line && b"${".contains(&byte);
                match self.last_group().entries.last_mut().filter(|_| listing) {
                    Some(entry) if entry.value.is_empty() => entry.value = start..end,
                    Some(_) if stands_alone => listing = false,
                    Some(entry) => {
                        entry.value.end = end;
                        entry.asides.append(&mut asides);
                    }
                    None => {}
                }
                asides.clear();
                expects_item = false;
            }
            fresh_line = false;
        }
        Ok(())
    }

    fn last_group(&mut self) -> &mut Group {
        self.groups.last_mut().expect("a body follows its group's start")
    }

    /// The length of the `key =` here.
    fn assignment(&self) -> Option<usize> {
        let len = key_len(self.rest())?;
        let gap = self.rest()[len..].iter().take_while(|byte| byte.is_ascii_whitespace()).count();
        (self.rest().get(len + gap) == Some(&b'=')).then_some(len + gap + 1)
    }

    /// Passes one item of a value, with any strings and placeholders in it.
    fn item(&mut self) -> Result<()> {
        let start = self.at;
        while let Some(&byte) = self.rest().first() {
            let ends = byte.is_ascii_whitespace() || b",!".contains(&byte);
            if self.at > start && (ends || (self.open && self.closing().is_some())) {
                break;
            }
            self.at += match self.rest() {
                [b'\'' | b'"' | b'`', rest @ ..] => {
                    let len = rest.iter().position(|&other| other == byte);
                    2 + len.ok_or_else(|| self.error("a string starts here and is never closed"))?
                }
                [b'{', ..] => self.bracketed(b'{', b'}')?,
                [b'$', b'(', ..] => self.bracketed(b'(', b')')?,
                _ => 1,
            };
        }
        Ok(())
    }

    /// The length of a placeholder such as `${a//b}` or `$((n / 2))`, whose `/` closes nothing.
    fn bracketed(&self, open: u8, close: u8) -> Result<usize> {
        let mut depth = 0;
        let closes = |&byte: &u8| {
            depth += i32::from(byte == open) - i32::from(byte == close);
            depth == 0 && byte == close
        };
        let len = self.rest().iter().position(closes);
        Ok(1 + len.ok_or_else(|| self.error("a bracket opens here and is never closed"))?)
    }
}
