//! Finding the programs of a command whose failure the shell would hide.
//!
//! `bash -e` goes on after `a` fails in `a && b` or in `a & wait`. Such a program is run through
//! a shell function that notes its status, unless the command asks about it with `||`, `if` or `!`.
//!
//! A word in the wrong place could change what a command does. So one with any syntax that
//! `shell` does not follow exactly is left as it is.

use super::programs::may_be_model;
use super::shell::{Command, KEYWORDS, Word, assignment};

/// The variable that names the file to which the statuses of hidden failures are added.
pub const FAILURES: &str = "PROBE_FAILURES";
const WATCH: &str = "probe_watch";
/// Words that bring a grammar of their own, or with which the user takes over.
const UNFOLLOWED: [&str; 6] = ["case", "coproc", "function", "alias", "select", "+e"];

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Failure {
    Stops,
    InBackground,
    Hidden,
    Expected,
}

/// A bracket or a pair of keywords that is open.
struct Block {
    /// The first of its calls, and the first of those that are joined to the latest by `&&`.
    first: usize,
    list: usize,
    /// It is a condition, or holds something other than statements.
    asks: bool,
}

#[derive(Default)]
struct Flow<'a> {
    calls: Vec<(&'a Word, Failure)>,
    blocks: Vec<Block>,
}

impl Flow<'_> {
    fn mark(&mut self, first: usize, failure: Failure) {
        let weaker = self.calls[first..].iter_mut().filter(|call| call.1 < failure);
        weaker.for_each(|call| call.1 = failure);
    }

    fn mark_list(&mut self, failure: Failure) {
        self.mark(self.blocks.last().map_or(0, |block| block.list), failure);
    }

    fn end_list(&mut self) {
        if let Some(block) = self.blocks.last_mut() {
            block.list = self.calls.len();
        }
    }

    fn open(&mut self, asks: bool) {
        self.blocks.push(Block { first: self.calls.len(), list: self.calls.len(), asks });
    }

    fn close(&mut self) {
        if let Some(block) = self.blocks.pop().filter(|block| block.asks) {
            self.mark(block.first, Failure::Expected);
        }
    }
}

impl Command {
    /// The command with its hidden failures noted in the file that [`FAILURES`] names, if it has any.
    pub fn watched(&self) -> Option<String> {
        let mut starts = self.hidden_calls().filter(|starts| !starts.is_empty())?;
        starts.sort_unstable();
        let mut text = self.text.real.clone();
        starts.iter().rev().for_each(|&start| text.insert_str(start, &format!("{WATCH} ")));
        // Before `||`, a function that the command has sourced would run without `-e`.
        let plain = r#"if declare -F -- "$1" > /dev/null 2>&1; then "$@"; return; fi"#;
        let note = format!(r#"set -- $?; echo $1 >> "${FAILURES}"; return $1"#);
        // On the first line, so that the shell's messages keep their line numbers.
        Some(format!(r#"{WATCH}() {{ {plain}; "$@" || {{ {note}; }}; }}; {text}"#))
    }

    /// Where the programs start whose failure nothing would notice, if that can be told.
    fn hidden_calls(&self) -> Option<Vec<usize>> {
        let says = |texts: &[&str]| self.words.iter().any(|word| texts.contains(&&*word.text));
        let may_hide = self.joints.iter().any(|(_, joint)| joint.starts_with('&'));
        if !may_hide || self.is_obscure || says(&UNFOLLOWED) {
            return None;
        }
        let flow = self.flow().filter(|flow| flow.blocks.len() == 1)?;
        // What is meant to be killed has to get the signal itself, and ends with a bad status.
        // What nobody waits for is a monitor, or has its end marked by `finished`.
        let is_minded = says(&["kill", "pkill", "killall"])
            || !says(&["wait"])
            || flow.calls.iter().any(|call| call.0.text == "wait" && call.1 == Failure::Expected);
        let hidden = flow.calls.iter().filter(|(word, failure)| {
            let is_lost = *failure == Failure::InBackground && !is_minded;
            word.text != "wait" && (*failure == Failure::Hidden || is_lost)
        });
        Some(hidden.map(|call| call.0.start).collect())
    }

    /// What would follow from each program's failure. `None` if the command defines a function.
    fn flow(&self) -> Option<Flow<'_>> {
        let words = self.words.iter().filter(|word| word.statement.is_some());
        let words = words.map(|word| (word.start, self.as_syntax(word), Some(word)));
        let joints = self.joints.iter().map(|(start, text)| (*start, text.as_str(), None));
        let mut tokens: Vec<_> = words.chain(joints).collect();
        tokens.sort_by_key(|&(start, _, word)| (start, word.is_none()));

        let mut flow = Flow::default();
        flow.open(false);
        let mut before = "";
        for (n, &(start, text, word)) in tokens.iter().enumerate() {
            let next = tokens.get(n + 1).map_or("", |token| token.1);
            match (text, word) {
                ("&&", None) => flow.mark_list(Failure::Hidden),
                ("||", None) => flow.mark_list(Failure::Expected),
                ("\n", None) if ["&&", "||", "|"].contains(&before) => continue,
                ("&", None) => {
                    flow.mark_list(Failure::InBackground);
                    flow.end_list();
                }
                ("\n" | ";", None) => flow.end_list(),
                ("(", None) if next == ")" && !before.ends_with('=') => return None,
                ("(", None) => flow.open(next == "(" || before == "!" || !self.parts_at(start)),
                ("$(" | "`", None) => flow.open(true),
                (")", None) | ("]]", _) => flow.close(),
                (_, None) => {}
                (_, Some(word)) if !self.leads(word) => {}
                ("if", _) => {
                    // The whole statement, and then its condition.
                    flow.open(false);
                    flow.open(true);
                }
                ("elif" | "while" | "until" | "[[", _) => flow.open(true),
                ("for" | "{", _) => flow.open(before == "!"),
                ("then" | "fi" | "done" | "}", _) => flow.close(),
                ("do", _) => {
                    flow.close();
                    flow.open(false);
                }
                (_, Some(word)) if text == "wait" || may_be_model(&word.text) => {
                    let is_negated = self.earlier(word).any(|text| text == "!");
                    flow.calls
                        .push((word, if is_negated { Failure::Expected } else { Failure::Stops }));
                }
                _ => {}
            }
            before = text;
        }
        Some(flow)
    }

    /// Whether a new word can begin at this place in the text.
    fn parts_at(&self, start: usize) -> bool {
        start == 0 || self.text.real[..start].ends_with([' ', '\t', '\n', ';', '&', '|', '('])
    }

    /// The words before `word` in its statement.
    fn earlier<'a>(&'a self, word: &'a Word) -> impl Iterator<Item = &'a str> {
        let earlier = self.beside_in_statement(word).filter(|other| other.start < word.start);
        earlier.map(|other| self.as_syntax(other))
    }

    /// The word's text, unless it only looks like a keyword or an assignment once it is expanded.
    fn as_syntax<'a>(&self, word: &'a Word) -> &'a str {
        let head = word.text.split_inclusive('=').next().unwrap_or_default();
        if self.text.real[word.start..].starts_with(head) { &word.text } else { "" }
    }

    /// Whether `word` stands where the shell looks for a keyword or a program.
    fn leads(&self, word: &Word) -> bool {
        let is_keyword = |text: &&str| KEYWORDS.contains(text) || ["time", "-p"].contains(text);
        let earlier: Vec<_> = self.earlier(word).skip_while(is_keyword).collect();
        // After an assignment, `time` is a program.
        let times = ["time", "-p"].contains(&self.as_syntax(word)) && earlier.is_empty();
        earlier.iter().all(|text| assignment(text).is_some())
            && assignment(&word.text).is_none()
            && !times
            && self.parts_at(word.start)
            && !self.text.real[..word.start].trim_end_matches([' ', '\t', '&']).ends_with('<')
    }
}
