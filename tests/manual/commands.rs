//! The commands of the manual. Each block runs in a fresh copy of [the project](crate::project).
//!
//! If a new example names a file, build or mode that the project lacks, add it in `project/`.

use regex::Regex;

use crate::common::{Ended, Scratch};
use crate::pages::{self, Code};
use crate::project::{Project, shell};

/// Commands that are only parsed: words in them, and why they cannot run here.
const NOT_RUN: [(&str, &str); 4] = [
    ("--detach", "it needs Slurm; tests/slurm.rs runs it"),
    ("--executor slurm", "it needs Slurm; tests/slurm.rs runs it"),
    ("summary.nc", "it needs PyCECT's summary and CAM's output; tests/ect.rs makes both"),
    (" probtest ", "it needs ICON's scripts, logs or feedback files; tests/probtest makes them"),
];

/// Commands that follow an event which the text describes: words in them, and that event.
const AFTER: [(&str, &str); 2] = [
    ("--name", "rm -r experiments tolerances ensembles"),
    ("probe bless", "probe tolerance aquaplanet --factor 6"),
];

#[test]
fn the_commands_in_blocks_run() {
    let (project, mut faults) = (Project::new(), Vec::new());
    for Code { place, text } in pages::blocks("sh|console") {
        let Some(script) = script(&text) else { continue };
        let Ended { status, stdout, stderr, .. } = project.run(&script);
        if status != 0 {
            let last = stderr.rsplit("$ probe").next().unwrap();
            faults.push(format!("{place}\n{stdout}$ probe{last}"));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert_eq!(project.run(&script("probe check --build none").unwrap()).status, 2);
}

/// Words such as `N` stand for values there, so only the names of commands and flags are tested.
#[test]
fn the_commands_in_sentences_and_tables_exist() {
    let scratch = Scratch::new();
    for Code { place, text } in pages::matches(r"`probe ([a-z][^`\n]*)`") {
        let mut words = text.split_whitespace();
        let command = words.next().unwrap();
        let help = scratch.probe(&format!("{command} --help"));
        assert_eq!(help.status, 0, "{place}: probe {text}");
        for flag in words.filter(|word| word.starts_with("--") && command != "probtest") {
            let mut known = help.stdout.split([' ', '\n', ',', ']']);
            assert!(known.any(|known| known == flag), "{place}: probe {text}");
        }
    }
}

/// The command line stops at `--help`, after it has parsed all that comes before.
#[track_caller]
pub fn assert_parses(line: &str) {
    let stand_ins =
        r#"probe() { command probe "$@" --help; }; probtest() { probe probtest "$@"; }"#;
    let (scratch, line) = (Scratch::new(), line.split(" > ").next().unwrap());
    let ended = shell(&scratch, &format!("{stand_ins}\n{line}"));
    assert_eq!(ended.status, 0, "{line}\n{}", ended.stderr);
}

/// What is to run of a block. Lines that build, install or copy are left out.
fn script(block: &str) -> Option<String> {
    let statement = Regex::new(
        r"(?mx) ^\ * (?:\$\ )? (?:
            (?<call> (?:\w+=\S*\ +)* (?:probe|probtest)\ (?:.*\\\n)*.* )
          | (?<setting> export\ .* | cat\ >\ \S+\ <<END\n(?s:.*?)\nEND ) )",
    );
    let is_console = block.starts_with("$ ");
    let (mut script, mut calls) = (String::new(), 0);
    for found in statement.unwrap().captures_iter(block) {
        let Some(call) = found.name("call").map(|call| call.as_str()) else {
            script += &format!("{}\n", &found["setting"]);
            continue;
        };
        if is_console && !found[0].starts_with("$ ") {
            continue;
        }
        if NOT_RUN.iter().any(|(words, _)| format!(" {call}").contains(words)) {
            assert_parses(call);
            continue;
        }
        for (_, event) in AFTER.iter().filter(|(words, _)| call.contains(words)) {
            script += &format!("{event}\n");
        }
        script += &format!("{}\n", call.replace(" /scratch/", " scratch/"));
        calls += 1;
    }
    // Status 1 is a verdict, which some examples are meant to give.
    let judged =
        r#"probe() { echo "\$ probe $*" >&2; command probe "$@" || (($? == 1)) || exit 2; }"#;
    (calls > 0).then(|| format!("{judged}\n{script}"))
}
