//! An experiment whose distance from its limits is known in closed form.

// Each test program uses its own part of this.
#![allow(dead_code)]

use std::collections::BTreeMap;

use serde_json::Value;

use crate::common::Ended;
use crate::shell_model::Case;

/// The members stay below the rounding floor, so this is the limit of `t` at its second step.
pub const LIMIT: f64 = 5.0 * 1024.0 * f64::EPSILON * 2.5;

/// Its arguments are the seed, what to add to `t`, and the size of a member's noise in `q`.
const MODEL: &str = r#"awk -v seed="$1" -v shift="$2" -v noise="$3" 'BEGIN {
    own = seed % 1000 / 1000
    printf "time,t,q\n0,1.5,1.0\n1,%.17e,%.17e\n", 2.5 + own * 1e-13 + shift, 1 + own * noise
}' > out.csv"#;

pub const EXPERIMENT: &str = r#"tags = ["nightly"]
[output.out]
files = "out.csv"
[ensemble]
members = 3
[model]
command = "{exe} {seed} {shift} {noise}"
vars = { exe = "{dir}/model", shift = "0", noise = "1e-14" }
[builds.new]
vars = { shift = "${SHIFT:-0}" }
"#;

/// `extra` goes on in `[builds.new]`.
pub fn case(extra: &str) -> Case {
    let case = Case::of(&format!("{EXPERIMENT}{extra}\n"));
    rebuild(&case, "");
    case
}

pub fn with_baseline(extra: &str) -> Case {
    let case = case(extra);
    case.probe("ensemble").exits(0);
    case.probe("tolerance").exits(0);
    case
}

/// Another executable that gives the same numbers.
pub fn rebuild(case: &Case, comment: &str) {
    case.script("experiments/model", &format!("# {comment}\n{MODEL}"));
}

/// Runs probe with the build `new` off by `ratio` times its limit.
pub fn shifted(case: &Case, line: &str, ratio: f64) -> Ended {
    Ended::of(case.command(line.split_whitespace()).env("SHIFT", format!("{:e}", ratio * LIMIT)))
}

/// The status of each "EXPERIMENT: ITEM" of a suite's JSON report.
pub fn statuses(suite: &Value) -> BTreeMap<String, String> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let mut found = BTreeMap::new();
    for section in suite["experiments"].as_array().unwrap() {
        for item in section["items"].as_array().unwrap() {
            found.insert(
                format!("{}: {}", text(&section["name"]), text(&item["name"])),
                text(&item["status"]),
            );
        }
    }
    found
}

/// The files in a folder that are not hidden, without the dates in its records.
pub fn contents(case: &Case, folder: &str) -> BTreeMap<String, Vec<u8>> {
    let entries = case.root().join(folder).read_dir().into_iter().flatten().flatten();
    let named = entries.map(|entry| (entry.file_name().into_string().unwrap(), entry.path()));
    let visible = named.filter(|(name, _)| !name.starts_with('.'));
    let date = regex::bytes::Regex::new(r#"(?m)^date = ".*"$"#).unwrap();
    let undated = |path| date.replace_all(&std::fs::read(path).unwrap(), b"").into_owned();
    visible.map(|(name, path)| (name, undated(path))).collect()
}
