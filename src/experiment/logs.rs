//! The files that a command sends its programs' output to.

use serde::{Deserialize, Serialize};

use super::programs::{PRINTERS, among, last_part};
use super::shell::{Command, Word};

/// Where a command sends its programs' output.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Logs {
    /// For files in the run folder.
    pub patterns: Vec<String>,
    /// Those that may lie outside it, each with whether it is added to.
    pub paths: Vec<(String, bool)>,
}

impl Command {
    /// The files that take a program's output in place of probe's log.
    pub fn logs(&self) -> Logs {
        let is_piped = |word: &Word| {
            let start = self.beside_in_statement(word).map(|own| own.start).min().unwrap_or(0);
            self.joints
                .iter()
                .rfind(|joint| joint.0 < start && joint.1 != "\n")
                .is_some_and(|joint| joint.1 == "|")
        };
        let targets = self.targets.iter();
        let targets =
            targets.filter(|word| !among(PRINTERS, self.program_of(word)) || is_piped(word));
        let teed = self.words.iter().filter(|word| {
            self.program_of(word) == "tee"
                && last_part(&word.text) != "tee"
                && !word.text.starts_with('-')
        });
        let mut logs = Logs::default();
        for word in targets.chain(teed).filter(|word| !word.assigned.starts_with("/dev/")) {
            if word.assigned.starts_with('/') || word.assigned.starts_with("../") {
                let appends = self.text.real[..word.start].trim_end().ends_with(">>")
                    || self
                        .beside_in_statement(word)
                        .any(|own| ["-a", "--append"].contains(&&*own.text));
                logs.paths.push((word.assigned.clone(), appends));
            }
            let wild = |c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c);
            let mut name: Vec<_> =
                last_part(&word.assigned).chars().map(|c| if wild(c) { '*' } else { c }).collect();
            name.dedup_by(|a, b| *a == '*' && *b == '*');
            logs.patterns
                .extend((name != ['*']).then(|| format!("**/{}", String::from_iter(name))));
        }
        logs
    }
}
