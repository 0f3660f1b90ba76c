//! Filling placeholders into a shell command, so that their values stay text.
//!
//! A value with anything but harmless characters never enters the command: it travels in an
//! environment variable, which the shell expands but does not parse. Following the command's
//! quotes only decides how that variable has to be quoted to stay one word.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::template::{Scope, Text, escaped_at, home, is_name, name_at, placeholder_at};

/// How the names of the variables that carry values begin.
pub(super) const CARRIER: &str = "PROBE_VALUE_";

/// Words that may stand before a statement's program.
pub(super) const KEYWORDS: [&str; 12] =
    ["if", "then", "elif", "else", "fi", "while", "until", "do", "done", "{", "}", "!"];

pub(super) const LAUNCHERS: [&str; 4] = ["mpirun", "mpiexec", "srun", "aprun"];

pub(super) const SYSTEM: [&str; 4] = ["/bin", "/usr/bin", "/sbin", "/usr/sbin"];

/// `text` as one word of a shell command.
pub fn quote(text: &str) -> String {
    if is_harmless(text) { text.to_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

fn is_harmless(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "/._-+:@%".contains(c))
}

pub(super) fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

/// The system's own tools are not the model, and differ between machines.
pub(super) fn is_system_tool(path: &Path) -> bool {
    SYSTEM.iter().any(|own| path.starts_with(own))
}

/// Where a shell finds `name` on `search_path`, which by default is `$PATH`.
pub fn find_program(name: &str, search_path: Option<&str>) -> Option<PathBuf> {
    let folders = search_path.map(Into::into).or_else(|| std::env::var_os("PATH"))?;
    let places = std::env::split_paths(&folders).map(|folder| folder.join(name));
    places.filter(|path| path.is_absolute()).find(|path| is_executable(path))
}

/// The name and value in `NAME=VALUE`.
pub(super) fn assignment(word: &str) -> Option<(&str, &str)> {
    word.split_once('=').filter(|(name, _)| is_name(name))
}

/// A word of the command, as far as can be told without running it.
#[derive(Default)]
pub(super) struct Word {
    pub text: String,
    /// The same, with the values that the command itself last gave its variables.
    pub assigned: String,
    /// It holds a placeholder or a variable, or is the first: it may well be the model.
    pub chosen: bool,
    /// Its place in [`Command::statements`]. The words of a here-document have none.
    pub statement: Option<usize>,
    /// It stands inside brackets or backticks.
    pub nested: bool,
    /// Where it starts in the command.
    pub start: usize,
}

#[derive(Default)]
pub(super) struct Command {
    pub text: Text,
    /// The environment variables that carry values.
    pub carried: BTreeMap<String, String>,
    /// The variables that it reads from probe's own environment.
    pub outside: BTreeMap<String, Text>,
    /// Without the targets of redirections.
    pub words: Vec<Word>,
    pub targets: Vec<Word>,
    /// For each simple command, the place of its program among the words.
    pub statements: Vec<Option<usize>>,
    /// The operators and brackets between statements, with their starts. Any closing one is `)`.
    pub joints: Vec<(usize, String)>,
    /// It has syntax that is not followed here, so its words may be cut wrongly.
    pub is_obscure: bool,
}

impl Command {
    /// Puts `folder` before the word at `place`.
    pub fn prefix(&mut self, place: usize, folder: &str) {
        let (carried, at) = (self.carry(folder, None), self.words[place].start);
        self.text.real.insert_str(at, &carried);
        self.words[place].text.insert_str(0, folder);
        self.words[place].assigned.insert_str(0, folder);
        let words = self.words.iter_mut().chain(&mut self.targets).map(|word| &mut word.start);
        let starts = words.chain(self.joints.iter_mut().map(|joint| &mut joint.0));
        starts.filter(|start| **start > at).for_each(|start| *start += carried.len());
    }

    fn carry(&mut self, value: &str, within: Option<&Within>) -> String {
        if is_harmless(value) {
            return value.to_owned();
        }
        let name = format!("{CARRIER}{}", self.carried.len() + 1);
        self.carried.insert(name.clone(), value.to_owned());
        match within {
            Some(Within::Single) => format!("'\"${{{name}}}\"'"),
            Some(Within::Double | Within::HereDocument { .. }) => format!("${{{name}}}"),
            _ => format!("\"${{{name}}}\""),
        }
    }

    /// The path of the program that starts before anything could have made it: the first word, or
    /// `exe` right behind a launcher and its options. `None` if only the shell can tell.
    pub fn first_program(&self, exe: Option<&str>) -> Option<String> {
        let mut words = self.words.iter().map(|word| word.text.as_str());
        let mut program = words.next()?;
        if LAUNCHERS.contains(&program) {
            let is_option = |word: &&str| word.starts_with('-') || word.parse::<u32>().is_ok();
            let mut rest = words.skip_while(|word| is_option(word) && !word.contains("container"));
            program = rest.next().filter(|word| Some(*word) == exe)?;
        }
        (program.contains('/') && is_harmless(program)).then(|| program.to_owned())
    }
}

#[derive(Clone, PartialEq)]
enum Within {
    Single,
    Double,
    /// Brackets or backticks, inside which quoting starts afresh.
    Nested(char),
    Comment,
    HereDocument {
        end: String,
        expands: bool,
    },
}

struct Filler<'a> {
    scope: &'a Scope<'a>,
    env: &'a BTreeMap<String, Text>,
    command: Command,
    stack: Vec<Within>,
    /// The here-document that starts on the next line.
    announced: Option<Within>,
    word: Option<Word>,
    redirected: bool,
    /// The next word ends a here-document.
    closing: bool,
    statement: usize,
    /// What each open bracket interrupts: a statement, perhaps a word, and whether that is a target.
    outer: Vec<(usize, Option<Word>, bool)>,
    variables: BTreeMap<String, String>,
}

pub(super) fn read(template: &str, scope: &Scope, env: &BTreeMap<String, Text>) -> Result<Command> {
    let mut filler = Filler {
        scope,
        env,
        command: Command { statements: vec![None], ..Command::default() },
        stack: Vec::new(),
        announced: None,
        word: None,
        redirected: false,
        closing: false,
        statement: 0,
        outer: Vec::new(),
        variables: BTreeMap::new(),
    };
    let mut rest = template;
    while let Some(next) = rest.chars().next() {
        rest = &rest[filler.step(next, rest)?..];
        ensure!(filler.command.text.real.len() < 100_000, "it is longer than 100 kB; use a script");
    }
    filler.end_word();
    filler.command.is_obscure |= filler.stack.iter().any(|open| *open != Within::Comment);
    Ok(filler.command)
}

impl Filler<'_> {
    /// Takes in what `rest` starts with, and returns its length.
    fn step(&mut self, next: char, rest: &str) -> Result<usize> {
        if let Some(braced) = escaped_at(rest) {
            self.take(braced, braced);
            return Ok(braced.len() + 2);
        }
        if let Some(name) = placeholder_at(rest) {
            self.place(name)?;
            return Ok(name.len() + 2);
        }
        let this = &rest[..next.len_utf8()];
        let within = self.stack.last().cloned();
        Ok(match (&within, next) {
            (_, '$') if rest.starts_with("${") || within != Some(Within::Single) => {
                self.dollar(rest)
            }
            (Some(Within::Single), '\'') | (Some(Within::Double), '"') => {
                self.stack.pop();
                self.take(this, "")
            }
            (Some(Within::Comment), '\n') => {
                self.stack.pop();
                0
            }
            (Some(Within::Comment), _) => self.emit(this),
            (Some(Within::HereDocument { end, .. }), '\n') => {
                self.end_word();
                if rest[1..].lines().next().is_some_and(|line| line.trim() == end) {
                    self.stack.pop();
                    self.closing = true;
                }
                self.emit(this)
            }
            (Some(Within::Single | Within::HereDocument { .. }), _) => self.take(this, this),
            (_, '\\') => {
                let len = rest[1..].chars().next().map_or(0, char::len_utf8);
                let escaped = &rest[1..][..len];
                if escaped == "\n" { self.emit("\\\n") } else { self.take(&rest[..=len], escaped) }
            }
            (Some(Within::Nested(close)), _) if *close == next => {
                self.end_word();
                self.stack.pop();
                (self.statement, self.word, self.redirected) = self.outer.pop().unwrap_or_default();
                self.joint(")");
                self.emit(this)
            }
            (_, '`') => self.nest('`', this),
            (Some(Within::Double), _) => self.take(this, this),
            (_, '\'' | '"') => {
                self.stack.push(if next == '"' { Within::Double } else { Within::Single });
                self.take(this, "")
            }
            (_, '~') if self.word.is_none() && rest.starts_with("~/") => {
                let own = self.env.get("HOME").map(|text| text.real.clone());
                self.take(this, own.or_else(home).as_deref().unwrap_or(this))
            }
            (_, '(') => self.nest(')', this),
            (_, '#') if self.word.is_none() => {
                self.stack.push(Within::Comment);
                self.emit(this)
            }
            (_, ' ' | '\t' | '\n' | ';' | '&' | '|' | '<' | '>' | ')') => {
                self.separator(next, rest)
            }
            _ => self.take(this, this),
        })
    }

    fn separator(&mut self, next: char, rest: &str) -> usize {
        // The 2 of `2>` is no word.
        if next == '>' {
            self.word.take_if(|word| !word.chosen && word.text.parse::<u8>().is_ok());
        }
        self.end_word();
        self.redirected |= next == '>';
        let redirects =
            self.redirected || rest.starts_with("&>") || self.command.text.real.ends_with('<');
        if ";&|\n)".contains(next) && !redirects {
            self.begin_statement();
            if let Some(pair) = rest.get(..2).filter(|pair| ["&&", "||", "|&"].contains(pair)) {
                self.joint(if pair == "|&" { "|" } else { pair });
                return self.emit(pair);
            }
            // A lone bracket ends a pattern of `case`.
            self.joint(if next == ')' { ";" } else { &rest[..1] });
        }
        if rest.starts_with("<<<") {
            return self.emit("<<<");
        }
        if let Some(after) = rest.strip_prefix("<<") {
            let marker = after.trim_start_matches(['-', ' ']);
            let bare = marker.trim_start_matches(['\'', '"', '\\']);
            let (end, expands) = (name_at(bare).to_owned(), bare.len() == marker.len());
            let is_whole =
                bare[end.len()..].trim_start_matches(['\'', '"']).starts_with([' ', '\n']);
            self.command.is_obscure |= end.is_empty() || !is_whole || self.announced.is_some();
            self.announced = (!end.is_empty()).then_some(Within::HereDocument { end, expands });
            return self.emit("<<");
        }
        if next == '\n' {
            self.stack.extend(self.announced.take());
        }
        self.emit(&rest[..1])
    }

    fn joint(&mut self, text: &str) {
        self.command.joints.push((self.command.text.real.len(), text.to_owned()));
    }

    fn begin_statement(&mut self) {
        self.statement = self.command.statements.len();
        self.command.statements.push(None);
    }

    fn nest(&mut self, close: char, opening: &str) -> usize {
        match opening {
            "(" => self.end_word(),
            // What it prints becomes part of the word.
            _ => drop(self.take("", "$")),
        }
        self.joint(opening);
        self.outer.push((self.statement, self.word.take(), std::mem::take(&mut self.redirected)));
        self.begin_statement();
        self.stack.push(Within::Nested(close));
        self.emit(opening)
    }

    /// The shell expands its own variables. Their values are noted, since they decide the run too.
    fn dollar(&mut self, rest: &str) -> usize {
        let braced = rest.starts_with("${");
        let start = 1 + usize::from(braced);
        let name = name_at(&rest[start..]);
        if rest.starts_with("$(")
            && !matches!(self.stack.last(), Some(Within::Comment | Within::HereDocument { .. }))
        {
            return self.nest(')', "$(");
        }
        let volatile = name.starts_with("SLURM") || ["", "PWD", "OLDPWD", "TMPDIR"].contains(&name);
        let mut value = self.env.get(name).map(|text| text.real.clone());
        if value.is_none() && !volatile {
            value = std::env::var(name).ok();
            self.command.outside.extend(value.clone().map(|v| (name.to_owned(), Text::outside(v))));
        }
        let mut end = start + name.len();
        if braced && rest[end..].starts_with('}') {
            end += 1;
        } else if let Some(tail) = rest[end..].strip_prefix(":-").filter(|_| braced) {
            // The default counts only where the variable is not set.
            if let Some(close) =
                tail.find(['}', '{', '$', '\'', '"']).filter(|&at| tail[at..].starts_with('}'))
            {
                value = value.or(Some(tail[..close].to_owned()));
                end += 2 + close + 1;
            }
        }
        let is_plain = |text: &str| {
            text.chars().all(|c| c.is_ascii_alphanumeric() || "@#%*/:._-,+[]".contains(c))
        };
        let is_open = braced && !rest[..end].ends_with('}');
        self.command.is_obscure |= rest.starts_with("$'")
            || rest.starts_with("$[")
            || (is_open
                && !rest[end..].split_once('}').is_some_and(|(inside, _)| is_plain(inside)));
        let value = value.as_deref().unwrap_or("$");
        let own = self.variables.get(name).filter(|_| !is_open).cloned();
        let word = self.current();
        word.text += value;
        word.assigned += own.as_deref().unwrap_or(value);
        word.chosen = true;
        self.emit(&rest[..end]);
        end
    }

    fn place(&mut self, name: &str) -> Result<()> {
        let words = self.scope.words(name)?;
        let within = self.stack.last().cloned();
        let apart = matches!(within, None | Some(Within::Nested(_)));
        let words = if apart { words } else { vec![Text::joined(&words, " ")] };
        for (n, word) in words.iter().enumerate() {
            if n > 0 {
                self.end_word();
                self.emit(" ");
            }
            let real = match within {
                Some(Within::HereDocument { expands: false, .. }) => {
                    ensure!(!word.real.contains('\n'), "{{{name}}} would break its here-document");
                    word.real.clone()
                }
                _ => self.command.carry(&word.real, within.as_ref()),
            };
            let current = self.current();
            current.text += &word.real;
            current.assigned += &word.real;
            current.chosen = true;
            self.command.text.push(&Text { real, portable: quote(&word.portable) });
        }
        Ok(())
    }

    fn current(&mut self) -> &mut Word {
        let start = self.command.text.real.len();
        self.word.get_or_insert_with(|| Word { start, ..Word::default() })
    }

    /// Copies `source` into the command, where it adds `meaning` to the current word.
    fn take(&mut self, source: &str, meaning: &str) -> usize {
        self.current().text += meaning;
        self.current().assigned += meaning;
        self.emit(source)
    }

    fn emit(&mut self, source: &str) -> usize {
        self.command.text.push(&Text::plain(source));
        source.len()
    }

    fn end_word(&mut self) {
        let Some(mut word) = self.word.take() else { return };
        let is_bare = matches!(self.stack.last(), None | Some(Within::Nested(_)));
        word.statement = (!std::mem::take(&mut self.closing) && is_bare).then_some(self.statement);
        word.nested = !self.outer.is_empty();
        if std::mem::take(&mut self.redirected) {
            return self.command.targets.push(word);
        }
        let assigns = assignment(&word.assigned);
        self.variables.extend(assigns.map(|(name, value)| (name.to_owned(), value.to_owned())));
        if word.statement.is_some() && assigns.is_none() && !KEYWORDS.contains(&&*word.text) {
            self.command.statements[self.statement].get_or_insert(self.command.words.len());
        }
        self.command.words.push(word);
    }
}
