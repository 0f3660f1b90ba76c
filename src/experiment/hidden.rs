//! Finding the programs of a command whose failure the shell would hide.
//!
//! `bash -e` goes on after `a` fails in `a && b` or in `a & wait`. Such a program is run through
//! a shell function that notes its status, unless the command asks about it with `||`, `if` or `!`.

use std::ops::Range;

use super::shell::{Command, KEYWORDS, Word};

/// The variable that names the file to which the statuses of hidden failures are added.
pub const FAILURES: &str = "PROBE_FAILURES";
const WATCH: &str = "probe_watch";

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Failure {
    Stops,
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
    function: Option<String>,
}

#[derive(Default)]
struct Flow<'a> {
    calls: Vec<(&'a Word, Failure)>,
    blocks: Vec<Block>,
    functions: Vec<(String, Range<usize>)>,
}

impl Flow<'_> {
    fn mark(&mut self, calls: Range<usize>, failure: Failure) {
        let weaker = self.calls[calls].iter_mut().filter(|call| call.1 < failure);
        weaker.for_each(|call| call.1 = failure);
    }

    fn mark_list(&mut self, failure: Failure) {
        self.mark(self.blocks.last().map_or(0, |block| block.list)..self.calls.len(), failure);
    }

    fn end_list(&mut self) {
        self.blocks.last_mut().into_iter().for_each(|block| block.list = self.calls.len());
    }

    fn open(&mut self, asks: bool, function: Option<String>) {
        self.blocks.push(Block { first: self.calls.len(), list: self.calls.len(), asks, function });
    }

    fn close(&mut self) {
        let Some(block) = self.blocks.pop() else { return };
        let calls = block.first..self.calls.len();
        self.functions.extend(block.function.map(|name| (name, calls.clone())));
        if block.asks {
            self.mark(calls, Failure::Expected);
        }
    }
}

impl Command {
    /// The command with its hidden failures noted in the file that [`FAILURES`] names, if it has any.
    pub fn watched(&self) -> Option<String> {
        let mut starts = self.hidden_calls();
        if starts.is_empty() {
            return None;
        }
        starts.sort_unstable();
        let mut text = self.text.real.clone();
        starts.iter().rev().for_each(|&start| text.insert_str(start, &format!("{WATCH} ")));
        // On the first line, so that the shell's messages keep their line numbers.
        let note = format!("set -- $?; echo $1 >> \"${FAILURES}\"; return $1");
        Some(format!("{WATCH}() {{ \"$@\" || {{ {note}; }}; }}; {text}"))
    }

    /// Where the programs start whose failure nothing would notice.
    fn hidden_calls(&self) -> Vec<usize> {
        let says = |texts: &[&str]| self.words.iter().any(|word| texts.contains(&&*word.text));
        if says(&["+e"]) {
            return Vec::new();
        }
        // What is meant to be killed has to get the signal itself, and ends with a bad status.
        let kills = says(&["kill", "pkill", "killall"]);
        let words = self.words.iter().enumerate().filter(|(_, word)| word.statement.is_some());
        let words = words.map(|(place, word)| (word.start, word.text.as_str(), Some(place)));
        let joints = self.joints.iter().map(|(start, text)| (*start, text.as_str(), None));
        let mut tokens: Vec<_> = words.chain(joints).collect();
        tokens.sort_by_key(|&(start, _, place)| (start, place));

        let mut flow = Flow::default();
        flow.open(false, None);
        let (mut before, mut function) = ("", None);
        for (n, &(start, text, place)) in tokens.iter().enumerate() {
            let next = |by: usize| tokens.get(n + by).map_or("", |token| token.1);
            let glued = |to: &[char]| self.text.real[..start].ends_with(to);
            match (text, place) {
                ("&&", None) => flow.mark_list(Failure::Hidden),
                ("||", None) => flow.mark_list(Failure::Expected),
                ("\n", None) if ["&&", "||", "|"].contains(&before) => continue,
                ("&", None) if !kills => {
                    flow.mark_list(Failure::Hidden);
                    flow.end_list();
                }
                ("\n" | ";" | "&", None) => flow.end_list(),
                ("(", None) if next(1) == ")" => flow.open(false, None),
                ("(", None) => {
                    flow.open(next(1) == "(" || glued(&['=', '<', '>']), function.take())
                }
                ("$(" | "`", None) => flow.open(true, None),
                (")", None) | ("]]", _) => flow.close(),
                (_, None) => {}
                ("{", _) if function.is_some() => flow.open(false, function.take()),
                _ if before == "function" || (next(1), next(2)) == ("(", ")") => {
                    function = Some(text.to_owned());
                }
                (_, Some(place)) if !self.leads(place) => {}
                ("if", _) => [false, true].into_iter().for_each(|asks| flow.open(asks, None)),
                ("elif" | "while" | "until" | "[[" | "case", _) => flow.open(true, None),
                ("for" | "select" | "{", _) => flow.open(false, None),
                ("then" | "fi" | "done" | "esac" | "}", _) => flow.close(),
                ("do", _) => {
                    flow.close();
                    flow.open(false, None);
                }
                (_, Some(place)) if self.may_be_model(place) => {
                    let failure = if before == "!" { Failure::Expected } else { Failure::Stops };
                    flow.calls.push((&self.words[place], failure));
                }
                _ => {}
            }
            before = text;
        }

        let hidden = |call: &&(&Word, Failure)| call.1 == Failure::Hidden;
        // Inside the watcher a function would run without `-e`, so its statements are watched instead.
        let functions = std::mem::take(&mut flow.functions);
        for (name, body) in functions.iter().rev() {
            if flow.calls.iter().filter(hidden).any(|call| call.0.text == *name) {
                flow.mark(body.clone(), Failure::Hidden);
            }
        }
        let calls = flow.calls.iter().filter(hidden).map(|call| call.0);
        let programs = calls.filter(|word| functions.iter().all(|(name, _)| word.text != *name));
        programs.map(|word| word.start).collect()
    }

    /// Whether the word at `place` stands where the shell looks for a keyword or a program.
    fn leads(&self, place: usize) -> bool {
        let word = &self.words[place];
        let earlier = self.words[..place].iter().filter(|other| other.statement == word.statement);
        let earlier: Vec<_> = earlier.map(|other| other.text.as_str()).collect();
        // A function's name stands before its brace.
        let body = earlier.rsplit(|text| *text == "{").next().unwrap_or_default();
        let mut earlier = body.iter().copied().skip_while(|text| KEYWORDS.contains(text));
        let is_prefix = |text: &str| ["time", "-p"].contains(&text) || text.contains('=');
        earlier.all(is_prefix)
            && !is_prefix(&word.text)
            && !self.text.real[..word.start].trim_end_matches(' ').ends_with('<')
    }
}
