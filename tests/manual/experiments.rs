//! Each TOML block of the manual is an experiment, or a part of one.

use probe::internal::Experiment;
use regex::Regex;
use toml::{Table, Value};

use crate::common::Scratch;
use crate::pages;

#[test]
fn the_toml_blocks_are_accepted() {
    let blocks = pages::blocks("toml");
    let blocks = blocks.iter().filter(|block| !block.text.contains("[dependencies]"));
    let faults = Vec::from_iter(
        blocks.filter_map(|block| Some(format!("{}: {:#}", block.place, load(&block.text).err()?))),
    );
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn a_wrong_key_or_value_would_be_noticed() {
    assert!(load("[ensemble]\nmembers = 3").is_ok());
    for text in ["[ensemble]\nmember = 3", "[ensemble]\nmembers = 0", "timeout = 5", "[model"] {
        assert!(load(text).is_err(), "{text}");
    }
}

/// Loads the text as a file that extends another, which has what a part may take for granted.
fn load(text: &str) -> anyhow::Result<Experiment> {
    let mut part: Table = text.parse()?;
    part.remove("common");
    part.insert("extends".into(), "rest.toml".into());
    if let Some(command) = part.remove("command") {
        part.insert("model".into(), Table::from_iter([("command".into(), command)]).into());
    }
    let scratch = Scratch::new();
    scratch.write("rest.toml", rest(text, &part.clone().into()));
    Experiment::load(&scratch.write("part.toml", part.to_string()))
}

/// A model whose command uses each variable that the part sets, with a value for each usual one.
fn rest(text: &str, part: &Value) -> String {
    let command = String::from_iter(variables(part).iter().map(|name| format!(" {{{name}}}")));
    let usual = Regex::new(r"\{(exe|ranks|launcher)\}").unwrap();
    let used = usual.captures_iter(text).map(|found| (found[1].to_owned(), Value::from("1")));
    let values = Value::from(Table::from_iter(used));
    format!("[model]\ncommand = 'model{command}'\nvars = {values}\n[builds.gpu]\n[platforms.alps]")
}

/// The keys of each `vars` table, at any depth.
fn variables(value: &Value) -> Vec<&String> {
    match value {
        Value::Table(table) => {
            let own = table.get("vars").and_then(Value::as_table).into_iter().flat_map(Table::keys);
            own.chain(table.values().flat_map(variables)).collect()
        }
        Value::Array(items) => items.iter().flat_map(variables).collect(),
        _ => Vec::new(),
    }
}
