//! Which relative paths in a command mean files beside the experiment.
//!
//! The command runs in a fresh folder, so `bin/model` has to be given its full path. Taking the
//! user's file for one that the command makes would run the wrong build, or overwrite that file.

use std::path::Path;

use anyhow::{Result, ensure};

use super::programs::{COPIERS, PRINTERS, WRAPPERS, WRITERS, among, last_part};
use super::shell::{Command, LAUNCHERS, Word, is_executable};

impl Command {
    /// The places among the words of those that surely mean a file in `folder`.
    pub fn beside(&self, folder: &Path, is_staged: &dyn Fn(&str) -> bool) -> Result<Vec<usize>> {
        let mut places = Vec::new();
        // After a `cd`, there is no telling.
        let settled = self.words.iter().take_while(|word| word.text != "cd");
        for (place, word) in settled.enumerate().filter(|(_, word)| word.statement.is_some()) {
            let text = &word.text;
            if text.starts_with('/') || !text.contains('/') || is_staged(text) {
                continue;
            }
            let (path, is_above) = (folder.join(text), text.starts_with("../"));
            let exists = if is_above { path.is_file() } else { is_executable(&path) };
            if !exists || self.makes(word) {
                continue;
            }
            ensure!(
                is_above || word.chosen || (self.only_reads(word) && self.follows_no_script(word)),
                "{text} may be the program beside the experiment file, or one that the command makes; \
                 write {{dir}}/{plain} for the first, or {{run}}/{plain} for the second",
                plain = text.trim_start_matches("./")
            );
            places.push(place);
        }
        Ok(places)
    }

    /// The name of the program whose statement `word` is in.
    pub fn program_of(&self, word: &Word) -> &str {
        let program = word.statement.and_then(|statement| self.statements[statement]);
        program.map_or("", |place| last_part(&self.words[place].text))
    }

    /// Whether the command may write or remove `path`, or anything in it.
    pub fn writes_under(&self, path: &Path) -> bool {
        // There is no telling what follows these, in a folder or on each of some files.
        let roams = |word: &Word| among("cd pushd find for", self.program_of(word));
        let places = self.words.iter().enumerate();
        let changed = places.filter(|(place, word)| self.is_written(*place) || roams(word));
        let mut changed = changed.map(|(_, word)| word).chain(&self.targets);
        changed.any(|word| Path::new(&word.assigned).starts_with(path))
    }

    /// Whether the command writes, links or removes what `word` names, or the folder it lies in.
    fn makes(&self, word: &Word) -> bool {
        let top = word.text.split('/').find(|part| !["", "."].contains(part)).unwrap_or_default();
        let names_it = |other: &Word| {
            let leads_in = other.text.trim_start_matches("./").split('/').next() == Some(top);
            other.text == word.text || (top != ".." && (leads_in || last_part(&other.text) == top))
        };
        let changes_it = |(place, other): (usize, &Word)| match self.is_written(place) {
            true => names_it(other),
            // `cp /build/model .` makes ./model.
            false => {
                other.text != word.text
                    && top != ".."
                    && last_part(&other.text) == top
                    && among(COPIERS, self.program_of(other))
            }
        };
        self.targets.iter().any(names_it) || self.words.iter().enumerate().any(changes_it)
    }

    fn is_written(&self, place: usize) -> bool {
        let word = &self.words[place];
        let program = self.program_of(word);
        let has_flag = |flag| self.beside_in_statement(word).any(|own| own.text.starts_with(flag));
        let is_last = || {
            let later = self.words[place + 1..].iter();
            let mut later = later.filter(|other| other.statement == word.statement);
            later.all(|other| other.text.starts_with('-'))
        };
        let follows = |flags: &[&str]| place > 0 && flags.contains(&&*self.words[place - 1].text);
        // `ln -s FILE` has no target.
        let operands = || self.beside_in_statement(word).filter(|own| !own.text.starts_with('-'));
        let names_target =
            program != "rsync" && self.beside_in_statement(word).any(|own| own.text == "-t");
        let is_target = || match names_target {
            true => follows(&["-t"]),
            // With a flag such as `-tr` or `-tFOLDER`, there is no telling.
            false => has_flag("-t") || (is_last() && operands().count() > 2),
        };
        among(WRITERS, program)
            || (among(COPIERS, program) && is_target())
            || (program == "sed" && has_flag("-i") && !follows(&["-f"]))
            || follows(&["-o", "--output"])
    }

    /// The words of the statement that `word` is in, itself among them.
    pub fn beside_in_statement<'a>(&'a self, word: &'a Word) -> impl Iterator<Item = &'a Word> {
        self.words.iter().filter(|other| other.statement == word.statement)
    }

    fn only_reads(&self, word: &Word) -> bool {
        let program = self.program_of(word);
        program == last_part(&word.text)
            || LAUNCHERS.contains(&program)
            || [WRAPPERS, COPIERS, PRINTERS].iter().any(|names| among(names, program))
    }

    /// Whether probe can see every file that is made before `word`'s statement.
    fn follows_no_script(&self, word: &Word) -> bool {
        let earlier = self.statements.iter().take(word.statement.unwrap_or(0)).flatten();
        earlier.map(|&place| &self.words[place]).all(|first| {
            let program = self.program_of(first);
            let copies_all = |own: &Word| own.text.contains('*') || own.text.ends_with("/.");
            // An earlier call of the same program has settled what it is.
            self.beside_in_statement(first).any(|own| own.text == word.text)
                || among(PRINTERS, program)
                || ((among(WRITERS, program) || among(COPIERS, program))
                    && !self.beside_in_statement(first).any(copies_all))
        })
    }
}
