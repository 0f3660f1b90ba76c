//! Where the groups, keys and values of a namelist lie in its bytes.

use anyhow::{Error, Result, anyhow};

use super::entry::Assignment;
use super::mom6::{self, Form};
use super::script::{here_documents, lines};

/// No key with its indices and components is longer. It bounds how far the scanner looks ahead.
const LONGEST_KEY: usize = 256;

/// Of MOM6's parameter blocks within each other.
const DEEPEST_BLOCK: usize = 16;

#[derive(Clone, Debug, Default)]
pub struct Group {
    /// In lower case. Empty for the assignments of a file without groups.
    pub name: String,
    pub entries: Vec<Assignment>,
    /// Where the closing `/` or `&end` starts.
    pub end: Option<usize>,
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

/// The length of the `1.0, 2.0` of a complex number, up to its closing bracket.
fn complex_len(text: &[u8]) -> Option<usize> {
    let is_part = |byte: &u8| byte.is_ascii_alphanumeric() || b" \t\r\n+-.,".contains(byte);
    text.iter().position(|byte| !is_part(byte)).filter(|&len| text[len] == b')')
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
        // Without groups, a list goes on to the next line only after a comma, the `=` or a `&`.
        let mut expects_item = false;
        let mut blocks = Vec::new();
        while let Some(&byte) = self.rest().first() {
            let start = self.at;
            if byte.is_ascii_whitespace() {
                self.at += 1;
                fresh_line |= b"\r\n".contains(&byte);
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
            if byte == b',' {
                self.at += 1;
                expects_item = true;
                if let Some(entry) = self.last_entry(listing) {
                    entry.commas.push(start);
                }
                continue;
            }
            if let Some(mut entry) = self.entry(fresh_line) {
                if !blocks.is_empty() && !entry.key.contains('%') {
                    (entry.key, entry.in_block) = (blocks.join("%") + "%" + &entry.key, true);
                }
                (listing, expects_item) = (!entry.form.is_directive(), true);
                self.last_group().entries.push(entry);
            } else if let Some(end) = self.comment_end(fresh_line) {
                self.at = end;
                if let Some(entry) = self.last_entry(listing) {
                    entry.comments.push(start..end);
                }
            } else if !self.open && fresh_line && !(listing && expects_item) {
                self.at = self.line_end();
                listing = false;
                mom6::follow_block(&self.text[start..self.at], &mut blocks);
                if blocks.len() > DEEPEST_BLOCK {
                    return Err(self.error("too many blocks are open; close each with %NAME"));
                }
            } else {
                self.item()?;
                let end = self.at;
                // A placeholder on a line of its own stands for further assignments.
                let stands_alone = fresh_line && b"${".contains(&byte);
                match self.last_entry(listing) {
                    Some(entry) if stands_alone && !entry.items.is_empty() => listing = false,
                    Some(entry) => entry.items.push(start..end),
                    None => {}
                }
                expects_item = b"&\\".contains(&self.text[end - 1]);
            }
            fresh_line = false;
        }
        Ok(())
    }

    /// Passes the `key =` here, or one of MOM6's lines that start with `#`.
    fn entry(&mut self, fresh_line: bool) -> Option<Assignment> {
        let (start, mut rest, mut form) = (self.at, self.rest(), Form::Assignment);
        if fresh_line && !self.open {
            if let Some((form, key)) = mom6::directive(rest) {
                self.at = self.line_end();
                return Some(Assignment {
                    key,
                    form,
                    start,
                    list_start: self.at,
                    ..Assignment::default()
                });
            }
            if let Some(assignment) = rest.strip_prefix(mom6::OVERRIDE) {
                (rest, form) = (assignment.trim_ascii_start(), Form::Override);
            }
        }
        let (key, rest) = rest.split_at(key_len(rest)?);
        self.at = self.text.len() - rest.trim_ascii_start().strip_prefix(b"=")?.len();
        Some(Assignment {
            key: folded(key),
            form,
            start,
            list_start: self.at,
            ..Assignment::default()
        })
    }

    /// Where the comment that starts here ends. MOM6 has C's comments too.
    fn comment_end(&self, fresh_line: bool) -> Option<usize> {
        match self.rest() {
            [b'!', ..] => Some(self.line_end()),
            [b'#', ..] if fresh_line => Some(self.line_end()),
            [b'/', b'*', rest @ ..] if !self.script => {
                let len = rest.windows(2).position(|pair| pair == b"*/");
                Some(len.map_or(self.text.len(), |len| self.at + len + 4))
            }
            _ => None,
        }
    }

    fn last_entry(&mut self, listing: bool) -> Option<&mut Assignment> {
        self.last_group().entries.last_mut().filter(|_| listing)
    }

    fn last_group(&mut self) -> &mut Group {
        self.groups.last_mut().expect("a body follows its group's start")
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
                [b'(', rest @ ..] => complex_len(rest).map_or(1, |len| len + 2),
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
