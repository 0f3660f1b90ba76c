//! Filling placeholders into a shell command, so that their values stay text.
//!
//! A value with anything but harmless characters never enters the command: it travels in an
//! environment variable, which the shell expands but does not parse. Following the command's
//! quotes decides how that variable has to be quoted to stay one word. Nothing else is changed.
//!
//! The [`Word`]s that fall out on the way are guesses. They may add a file to the fingerprint or
//! raise an error early, and nothing may pass because of them.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use super::template::{Scope, Text, escaped_at, home, name_at, placeholder_at};

/// How the names of the variables that carry values begin.
pub(super) const CARRIER: &str = "PROBE_VALUE_";
const LONGEST: usize = 100_000;

/// `text` as one word of a shell command.
pub fn quote(text: &str) -> String {
    if is_harmless(text) { text.to_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

pub(super) fn is_harmless(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "/._-+:@%".contains(c))
}

/// A word of the command, as far as can be told without running it.
#[derive(Default)]
pub(super) struct Word {
    pub text: String,
    /// It holds a placeholder or a variable, or is the first: it may well be the model.
    pub chosen: bool,
    /// Words with no `;`, `&`, `|` or line end between them have the same number.
    pub statement: usize,
    /// It stands inside brackets, backticks or a here-document.
    pub nested: bool,
    /// How many `>` stand before it.
    pub arrows: usize,
}

/// The scripts of one run, with their placeholders filled.
#[derive(Default)]
pub(super) struct Scripts {
    pub scripts: Vec<Text>,
    /// The environment variables that carry values.
    pub carried: BTreeMap<String, String>,
    /// The variables that it reads from probe's own environment.
    pub outside: BTreeMap<String, Text>,
    pub words: Vec<Word>,
}

#[derive(Clone, PartialEq)]
enum Within {
    Single,
    Double,
    /// Brackets or backticks, inside which quoting starts afresh.
    Nested {
        close: char,
        outer_statement: usize,
    },
    Comment,
    HereDocument {
        end: String,
        expands: bool,
    },
}

struct Filler<'a> {
    scope: &'a Scope<'a>,
    env: &'a BTreeMap<String, Text>,
    command: &'a mut Scripts,
    text: Text,
    stack: Vec<Within>,
    /// The here-document that starts on the next line.
    announced: Option<Within>,
    word: Option<Word>,
    arrows: usize,
    statement: usize,
}

pub(super) fn read(
    templates: &[impl AsRef<str>],
    scope: &Scope,
    env: &BTreeMap<String, Text>,
) -> Result<Scripts> {
    let mut command = Scripts::default();
    for template in templates {
        let mut filler = Filler {
            scope,
            env,
            command: &mut command,
            text: Text::default(),
            stack: Vec::new(),
            announced: None,
            word: None,
            arrows: 0,
            statement: 0,
        };
        let mut rest = template.as_ref();
        while let Some(next) = rest.chars().next() {
            rest = &rest[filler.step(next, rest)?..];
            ensure!(
                filler.text.real.len() < LONGEST,
                "it is longer than the limit of 100 kB; put it in a script"
            );
        }
        filler.end_word();
        let script = filler.text;
        command.scripts.push(script);
    }
    Ok(command)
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
                    let len = 1 + rest[1..].find('\n').unwrap_or(rest.len() - 1);
                    self.stack.pop();
                    return Ok(self.emit(&rest[..len]));
                }
                self.emit(this)
            }
            (Some(Within::Single | Within::HereDocument { .. }), _) => self.take(this, this),
            (_, '\\') => {
                let len = rest[1..].chars().next().map_or(0, char::len_utf8);
                let escaped = &rest[1..][..len];
                if escaped == "\n" { self.emit("\\\n") } else { self.take(&rest[..=len], escaped) }
            }
            (Some(Within::Nested { close, outer_statement }), _) if *close == next => {
                self.end_word();
                self.stack.pop();
                self.statement = *outer_statement;
                // What follows at once goes on from what the brackets print, which is not known.
                self.take(this, "$")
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
        self.word.take_if(|word| next == '>' && !word.chosen && word.text.parse::<u8>().is_ok());
        self.end_word();
        self.arrows += usize::from(next == '>');
        let redirects = self.arrows > 0 || rest.starts_with("&>") || self.text.real.ends_with('<');
        if ";&|\n".contains(next) && !redirects {
            self.statement = self.text.real.len() + 1;
        }
        if rest.starts_with("<<<") {
            return self.emit("<<<");
        }
        if let Some(after) = rest.strip_prefix("<<") {
            let marker = after.trim_start_matches(['-', ' ']);
            let bare = marker.trim_start_matches(['\'', '"', '\\']);
            let (end, expands) = (name_at(bare).to_owned(), bare.len() == marker.len());
            self.announced = (!end.is_empty()).then_some(Within::HereDocument { end, expands });
            return self.emit("<<");
        }
        if next == '\n' {
            self.stack.extend(self.announced.take());
        }
        self.emit(&rest[..1])
    }

    fn nest(&mut self, close: char, opening: &str) -> usize {
        self.word = None;
        self.arrows = 0;
        self.stack.push(Within::Nested { close, outer_statement: self.statement });
        self.emit(opening)
    }

    /// The shell expands its own variables. Their values are noted, since they decide the run too.
    fn dollar(&mut self, rest: &str) -> usize {
        if rest.starts_with("$(")
            && !matches!(self.stack.last(), Some(Within::Comment | Within::HereDocument { .. }))
        {
            return self.nest(')', "$(");
        }
        let braced = rest.starts_with("${");
        let start = 1 + usize::from(braced);
        let name = name_at(&rest[start..]);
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
        self.word.get_or_insert_default().chosen = true;
        self.take(&rest[..end], value.as_deref().unwrap_or("$"))
    }

    fn place(&mut self, name: &str) -> Result<()> {
        let words = self.scope.words(name)?;
        let apart = matches!(self.stack.last(), None | Some(Within::Nested { .. }));
        let words = if apart { words } else { vec![Text::joined(&words, " ")] };
        for (n, word) in words.iter().enumerate() {
            if n > 0 {
                self.end_word();
                self.emit(" ");
            }
            let real = self.carry(name, &word.real)?;
            self.text.push(&Text { real, portable: quote(&word.portable) });
            self.word.get_or_insert_default().chosen = true;
            self.take("", &word.real);
        }
        Ok(())
    }

    /// What stands in the command for `value`, which is that of `{name}`.
    fn carry(&mut self, name: &str, value: &str) -> Result<String> {
        let within = self.stack.last();
        if is_harmless(value) || matches!(within, Some(Within::HereDocument { expands: false, .. }))
        {
            ensure!(!value.contains('\n'), "{{{name}}} would break its here-document");
            return Ok(value.to_owned());
        }
        let carrier = format!("{CARRIER}{}", self.command.carried.len() + 1);
        self.command.carried.insert(carrier.clone(), value.to_owned());
        Ok(match within {
            Some(Within::Single) => format!("'\"${{{carrier}}}\"'"),
            Some(Within::Double | Within::HereDocument { .. }) => format!("${{{carrier}}}"),
            _ => format!("\"${{{carrier}}}\""),
        })
    }

    /// Copies `source` into the command, where it adds `meaning` to the current word.
    fn take(&mut self, source: &str, meaning: &str) -> usize {
        self.word.get_or_insert_default().text += meaning;
        self.emit(source)
    }

    fn emit(&mut self, source: &str) -> usize {
        self.text.push(&Text::plain(source));
        source.len()
    }

    fn end_word(&mut self) {
        let Some(word) = self.word.take() else { return };
        self.command.words.push(Word {
            chosen: word.chosen || self.command.words.is_empty(),
            statement: self.statement,
            nested: !self.stack.is_empty(),
            arrows: std::mem::take(&mut self.arrows),
            ..word
        });
    }
}
