//! What probe says of itself: help, completions, manual pages, the schema, and the docs' links,
//! commands and experiment files.

mod commands;
#[path = "../common/mod.rs"]
mod common;
mod experiments;
mod pages;
mod project;

use std::process::Command;

use common::{Ended, Scratch};
use regex::Regex;

#[test]
fn every_command_has_an_example_a_manual_page_and_a_completion() {
    let scratch = Scratch::new();
    scratch.probe("generate man pages").exits(0);
    let completions = scratch.probe("generate completions bash").exits(0).stdout;
    Ended::of(Command::new("bash").arg("-n").arg(scratch.write("probe.bash", &completions)))
        .exits(0);
    let help = scratch.probe("--help").exits(0).stdout;
    let listed = help.split("Commands:").nth(1).unwrap().split("\n\n").next().unwrap();
    let command = Regex::new(r"(?m)^  (\w+) ").unwrap();
    let names: Vec<_> = command
        .captures_iter(listed)
        .map(|found| found[1].to_owned())
        .filter(|name| name != "help")
        .collect();
    assert!(names.len() >= 15, "{help}");
    for name in names {
        let help = scratch.probe(&format!("{name} --help")).exits(0).stdout;
        assert!(
            help.split("Example")
                .nth(1)
                .is_some_and(|example| example.contains(&format!("probe {name}"))),
            "{help}"
        );
        for example in help.split("Example").nth(1).unwrap().lines().skip(1) {
            commands::assert_parses(example);
        }
        assert!(
            scratch.read(&format!("pages/probe-{name}.1")).contains(".SH SYNOPSIS")
                && completions.contains(&name)
        );
    }
}

#[test]
fn the_schema_describes_experiment_files() {
    let schema = Scratch::new().probe("generate schema").exits(0).json();
    assert_eq!(schema["additionalProperties"], false);
    assert!(
        schema["$defs"]["Settings"]["properties"]["command"]["description"].is_string(),
        "{schema}"
    );
}

#[test]
fn links_in_the_docs_lead_somewhere() {
    let link = Regex::new(r"\]\(([^)#:]*)(?:#([^)]*))?\)").unwrap();
    for page in pages::all() {
        for found in link.captures_iter(&std::fs::read_to_string(&page).unwrap()) {
            let target =
                if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            assert!(target.exists(), "{}: {}", page.display(), &found[0]);
            if let Some(anchor) = found.get(2) {
                let headings =
                    std::fs::read_to_string(target).unwrap().to_lowercase().replace(' ', "-");
                assert!(
                    headings.contains(&format!("#-{}\n", anchor.as_str())),
                    "{}: {}",
                    page.display(),
                    &found[0]
                );
            }
        }
    }
}
