//! Tables and baselines come back whole, or not at all.

mod common;
mod synthetic;

use std::path::Path;

use common::{Scratch, Transcript};
use synthetic::{Case, Run};

fn bytes(scratch: &Scratch, name: &str) -> Vec<u8> {
    std::fs::read(scratch.path(name)).unwrap()
}

#[test]
fn csv_and_parquet_hold_the_same_table() {
    let scratch = Scratch::new();
    // More rows than a batch, extreme floats, and text that a spreadsheet would run.
    let values: Vec<_> =
        (0..9000).map(|i| format!("{:e}", 1.1f64.powi(i % 7000 - 7400 * (i % 2)))).collect();
    let body = format!(
        "dimensions: time = 3000; lev = 3; variables: double a(time, lev); a:units = \"=1+1,\\\"m\\\"\\n#\"; float b(lev);
         data: a = {}; b = NaN, _, -0.0;",
        values.join(", ")
    );
    synthetic::cdl(&scratch, "=out, 'x'.nc", &body);
    common::Ended::of(&mut scratch.command(["stats", "=out, 'x'.nc", "-o", "first.csv"])).exits(0);
    scratch.probe("stats first.csv -o table.parquet").exits(0);
    scratch.probe("stats table.parquet -o second.csv").exits(0);
    assert!(bytes(&scratch, "first.csv") == bytes(&scratch, "second.csv"));
    let rows = synthetic::rows(&scratch, "second.csv");
    assert!(
        rows.iter().zip(&values).all(|(row, value)| row["mean"].parse::<f64>() == value.parse())
    );
    assert_eq!((&*rows[0]["stream"], &*rows[0]["units"]), ("'=out, 'x'.nc", "'=1+1,\"m\"\n#"));
}

#[test]
fn a_table_is_read_as_saved_again_or_refused_if_changed() {
    let _transcript = Transcript::start();
    let case = Case::derived(Run::new);
    case.scratch.probe("stats m1 -o table.csv").exits(0);
    let table = case.scratch.read("table.csv");
    let check = |text: String| {
        case.scratch.write("saved", text);
        case.scratch.probe("check --baseline baseline --candidate saved")
    };
    check(table.replace('\n', "\r\n")).exits(0);
    check(format!("\u{feff}{table}\n,,,\n")).exits(0);
    check(table.lines().take(12).map(|line| format!("{line}\n")).collect())
        .exits(2)
        .says("23 rows")
        .snapshot();
    check(format!("Member 1\n\n{table}")).exits(0);
    check(format!("sep=;\n{}", table.replace(',', ";"))).exits(2).snapshot();
    check(table.replace(",192,", ",191,")).exits(2).says("checksum");
    check(table.split_once('\n').unwrap().1.to_owned()).exits(2).snapshot();
    check(table.replace("\"format\":2", "\"format\":1")).exits(2).says("checksum");
    check(table.replace("\"format\":2", "\"format\":3")).exits(2).snapshot();
}

const FILES: [&str; 5] =
    ["baseline.json", "reference.parquet", "spread.csv", "spread.parquet", "members.parquet"];

#[test]
fn the_same_runs_give_the_same_baseline_in_any_form() {
    let _transcript = Transcript::start();
    let case = Case::derived(Run::new);
    let scratch = &case.scratch;
    let first = FILES.map(|name| bytes(scratch, &format!("baseline/{name}")));
    let is_same =
        |folder: &str| FILES.map(|name| bytes(scratch, &format!("{folder}/{name}"))) == first;
    scratch.write("baseline/NOTES", "mine");
    case.tolerance("").exits(0);
    assert!(is_same("baseline") && scratch.read("baseline/NOTES") == "mine");
    scratch.probe("tolerance --from baseline -o again").exits(0);
    assert!(is_same("again"));

    for (number, run) in ["ref"].into_iter().chain(case.members.split_whitespace()).enumerate() {
        let table = ["table.csv", "table.parquet"][number % 2];
        scratch.probe(&format!("stats {run} -o {table}")).exits(0);
        std::fs::rename(scratch.path(table), scratch.path(&format!("tables/{run}"))).unwrap();
    }
    scratch
        .probe(&format!(
            "tolerance --reference tables/ref --members {} -o tabled",
            case.members.replace('m', "tables/m")
        ))
        .exits(0);
    assert!(is_same("tabled"));
    scratch.write("mine/baseline.json", "{}");
    scratch.probe("tolerance --from baseline -o mine").exits(2).snapshot();
    scratch.probe("tolerance --from baseline -o .").exits(2).snapshot();
    scratch.probe("tolerance --from baseline -o ref").exits(2).snapshot();
}

#[test]
fn an_edited_spread_is_an_error_and_never_a_pass() {
    let case = Case::derived(Run::new);
    let spread = case.scratch.read("baseline/spread.csv");
    let line = spread.lines().find(|line| line.contains("temp,4,field")).unwrap();
    let (key, _) = line.rsplit_once(',').unwrap();
    for edited in ["", "inf", "NaN", "-1", "1e9"]
        .map(|value| format!("{key},{value}"))
        .into_iter()
        .chain([String::new()])
    {
        case.scratch.write("baseline/spread.csv", spread.replace(line, &edited));
        case.check(Run::new(11)).exits(2).says("spread.csv");
    }
    case.scratch.write("baseline/spread.csv", spread.replace('\n', "\r\n"));
    case.check(Run::new(11)).exits(0);
}

#[test]
fn edited_settings_are_an_error_and_another_layout_is_none() {
    let _transcript = Transcript::start();
    let case = Case::derived(Run::new);
    let text = case.scratch.read("baseline/baseline.json");
    let check = |text: String| {
        case.scratch.write("baseline/baseline.json", text);
        case.scratch.probe("check --baseline baseline --candidate m1")
    };
    let edited = |edit: fn(&mut serde_json::Value)| {
        let mut index = serde_json::from_str(&text).unwrap();
        edit(&mut index);
        check(index.to_string())
    };
    edited(|index| index.sort_all_objects()).exits(0);
    check(text.replace('\n', "\r\n").replace("\"factor\": 5.0", "\"factor\": 5")).exits(0);
    let edits: [fn(&mut serde_json::Value); 6] = [
        |index| index["factor"] = 5e12.into(),
        |index| index["amplitude"] = 1e-3.into(),
        |index| index["reliability"]["false_alarms"]["tried"] = 300.into(),
        |index| index["format"] = 1.into(),
        |index| index["checksums"]["settings"] = ().into(),
        |index| (index["format"], index["checksums"]["settings"]) = (1.into(), ().into()),
    ];
    edits.into_iter().for_each(|edit| drop(edited(edit).exits(2).says("checksum")));
    edited(|index| index["format"] = 3.into()).exits(2).snapshot();
}

#[test]
fn a_crash_between_the_renames_loses_nothing() {
    let case = Case::derived(Run::new);
    case.scratch.write("baseline/NOTES", "mine");
    case.scratch.write(".baseline.probe-new/spread.csv", "half");
    std::fs::rename(case.scratch.path("baseline"), case.scratch.path(".baseline.probe-old"))
        .unwrap();
    case.check(Run::new(11)).exits(0);
    case.tolerance("").exits(0);
    assert_eq!(case.scratch.read("baseline/NOTES"), "mine");
    assert!(
        !case.scratch.path(".baseline.probe-old").exists()
            && !case.scratch.path(".baseline.probe-new").exists()
    );
}

/// What a released probe wrote must open in every later one, and today's kernel must still give
/// the same rows, or stored sketches and digests would mean something else.
#[test]
fn format_1_opens_and_the_kernel_has_not_changed() {
    let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format-1");
    let scratch = Scratch::new();
    std::os::unix::fs::symlink(stored, scratch.path("stored")).unwrap();
    for table in ["stored/table.csv", "stored/table.parquet", "stored/run.nc"] {
        let verdict = scratch
            .probe(&format!("check --baseline stored/baseline --candidate {table} --format json"))
            .exits(0)
            .json();
        assert_eq!(verdict["variables"].as_array().unwrap().len(), 4);
        assert_eq!(verdict["variables"][0]["worst"]["ratio"], 0.0);
        scratch.probe(&format!("diff stored/baseline {table}")).exits(0);
    }
    scratch.probe("tolerance --from stored/baseline -o again").exits(0).says("from 3 members");
}

/// Stored digests, and the names of the numbers in free text, must keep their meaning too.
#[test]
fn format_2_opens_with_its_inventory() {
    let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format-2");
    let scratch = Scratch::new();
    std::os::unix::fs::symlink(stored, scratch.path("stored")).unwrap();
    for run in ["stored/table.csv", "stored/table.parquet", "stored/run"] {
        let ended = scratch.probe(&format!("check --baseline stored/baseline --candidate {run}"));
        ended.exits(0).says("2 judged by numbers, 2 by digest, 1 volatile, 1 ignored");
        scratch.probe(&format!("diff stored/baseline {run}")).exits(0).says("3 variables");
    }
    // The number in its log has a name of an older kind.
    std::fs::create_dir(scratch.path("new")).unwrap();
    for file in scratch.path("stored/run").read_dir().unwrap().map(Result::unwrap) {
        std::fs::copy(file.path(), scratch.path("new").join(file.file_name())).unwrap();
    }
    scratch.probe("stats new --ignore scratch.bin=none -o new.csv").exits(0);
    scratch
        .probe("check --baseline stored/baseline --candidate new.csv")
        .exits(2)
        .says("older probe");
    scratch.write("new/notes.txt", scratch.read("new/notes.txt").replace("is ", "is 9"));
    scratch
        .probe("check --baseline stored/baseline --candidate new")
        .exits(1)
        .says("is#53f4ec7a.1");
    scratch.probe("tolerance --from stored/baseline -o again").exits(0).says("out.nc:wall");
}

/// A baseline finds its tables by a name that every release has to work out alike.
#[test]
fn a_stored_baseline_finds_its_tables_and_a_history_its_timers() {
    let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format-2-store");
    let scratch = Scratch::new();
    std::os::unix::fs::symlink(&stored, scratch.path("stored")).unwrap();
    let mut check =
        scratch.command("check --baseline stored/baseline --candidate stored/run".split(' '));
    common::Ended::of(check.env("STORE", stored.join("store"))).exits(0);
    let line = "history --history stored/history --platform alps --item timers* --format json";
    let physics = &scratch.probe(line).exits(0).json()["items"][0]["timers"][0];
    assert_eq!(physics["seconds"], serde_json::json!([10.0, 12.5]));
}
