//! The history that suites append to.

mod common;
mod nightly;
mod shell_model;

use std::path::Path;
use std::process::{Command, Stdio};

use common::{Ended, Scratch, Transcript};
use nightly::{contents, shifted, with_baseline};
use rand::{RngExt, SeedableRng};

const STORED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/format-1/history");

#[test]
fn it_shows_a_creeping_variable_and_the_first_failure() {
    let _transcript = Transcript::start();
    let case = with_baseline("");
    case.probe("history").exits(2).snapshot();
    let night =
        |number: usize, ratio: f64| shifted(&case, &format!("suite --revision r{number}"), ratio);
    night(0, 0.1).exits(0);
    assert!(!night(1, 0.3).exits(0).stdout.contains("creeping"));
    night(2, 0.6).exits(0).says("t from").snapshot_lines("history:");
    assert!(case.read("reports/index.html").contains("t in out: deviation over limit"));
    case.probe("history").exits(0).says("creeping");
    night(3, 1.2).exits(1);
    night(4, 2.0).exits(1).says("(revision r3), after a pass");
    shifted(&case, "suite --no-history", 0.0).exits(0);

    let trend = &case.probe("history case --format json").exits(0).json()["items"][0];
    assert!(trend["first_failed"] == 3 && trend["runs"][3]["revision"] == "r3");
    assert!(trend["runs"][3]["seconds"].as_f64().unwrap() > 0.0);
    let ratios: Vec<f64> = serde_json::from_value(trend["variables"][0]["ratios"].clone()).unwrap();
    // The sketch weighs a single cell by up to 1.5, the same in every run.
    let weight = ratios[4] / 2.0;
    assert!(ratios.len() == 5 && (0.999..1.5).contains(&weight), "{ratios:?}");
    assert!(
        ratios
            .iter()
            .zip([0.1, 0.3, 0.6, 1.2])
            .all(|(ratio, planted)| (ratio / weight - planted).abs() < 1e-3)
    );
    let listed = case.probe("history --variable t --last 2").exits(0).says("r3 FAILED");
    assert!(!listed.stdout.contains("r2"));
    case.probe("history --variable x").exits(2).snapshot();
    case.probe("history other").exits(2).snapshot();
    night(5, 0.0).exits(0);
    case.probe("history experiments/case.toml --item check*")
        .exits(0)
        .says("...XX.")
        .snapshot_lines("revision");
}

#[test]
fn a_new_baseline_starts_a_new_trend() {
    let case = with_baseline("");
    for _ in 0..2 {
        shifted(&case, "suite", 0.1).exits(0);
    }
    case.edit("1e-14", "1e-11");
    shifted(&case, "suite --refresh", 0.1).exits(2);
    case.probe("bless --reason wider").exits(0);
    assert!(!shifted(&case, "suite", 0.6).exits(0).stdout.contains("creeping"));
}

#[test]
fn suites_append_side_by_side_under_their_commit() {
    let case = with_baseline("");
    let git = |line: &str| {
        Ended::of(Command::new("git").args(line.split(' ')).current_dir(case.root())).exits(0)
    };
    git("init -q");
    git("add experiments");
    git("-c user.name=a -c user.email=a@example.org -c commit.gpgsign=false commit -qm start");
    let start =
        |_| case.command(["suite"]).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    for mut suite in (0..4).map(start).collect::<Vec<_>>() {
        assert!(suite.wait().unwrap().success());
    }
    case.edit("[model]", "[model] ");
    case.probe("suite").exits(0);
    let runs = &case.probe("history --format json").exits(0).json()["items"][0]["runs"];
    let commit = git("rev-parse --short=8 HEAD").stdout.trim().to_owned();
    assert_eq!(runs.as_array().unwrap().len(), 5);
    assert!(runs[3]["revision"] == commit && runs[4]["revision"] == commit + "-dirty", "{runs}");
}

#[test]
fn the_order_holds_when_the_clock_goes_back() {
    let case = with_baseline("");
    case.probe("suite --revision first").exits(0);
    let first = probe::internal::history_files(&case.path("history")).unwrap().remove(0);
    std::fs::rename(first, case.path("history/suite-29991231T235959.999999Z-0.parquet")).unwrap();
    shifted(&case, "suite --revision second", 2.0).exits(1).says("(revision second), after a pass");
    shifted(&case, "suite --revision third", 2.0).exits(1);
    let runs = &case.probe("history --format json").exits(0).json()["items"][0]["runs"];
    assert_eq!([0, 1, 2].map(|run| &runs[run]["revision"]), ["first", "second", "third"]);
}

#[test]
fn a_bad_history_costs_no_verdict() {
    let case = with_baseline("");
    case.write("history/suite-cut.parquet", "PAR1");
    case.probe("suite").exits(0).says("left out of the history");
    case.probe("history").exits(0).says("suite-cut.parquet").says("1 run");
    case.write("taken", "");
    case.probe("suite --history taken")
        .exits(2)
        .says("passed check new")
        .says("cannot write taken");
    assert!(contents(&case, "reports").contains_key("junit.xml"));
}

#[test]
fn format_1_stays_readable() {
    let history = Ended::of(&mut Scratch::new().command([
        "history",
        "--history",
        STORED,
        "--format",
        "json",
    ]))
    .exits(0)
    .json();
    let trend = &history["items"][0];
    assert!(
        trend["experiment"] == "case" && trend["item"] == "check new" && trend["first_failed"] == 1
    );
    assert!(trend["runs"][0]["status"] == "passed" && trend["runs"][1]["revision"] == "second");
    assert!(trend["variables"][0]["variable"] == "t" && trend["variables"][1]["ratios"][1] == 0.0);
    assert!((trend["variables"][0]["ratios"][1].as_f64().unwrap() - 362.0).abs() < 0.5, "{trend}");
}

#[test]
fn a_cut_or_mutated_file_never_panics() {
    let whole =
        std::fs::read(&probe::internal::history_files(Path::new(STORED)).unwrap()[0]).unwrap();
    let (scratch, mut random) = (Scratch::new(), rand_chacha::ChaCha8Rng::seed_from_u64(7));
    for round in 0..1500 {
        let (mut bytes, at) = (whole.clone(), random.random_range(0..whole.len()));
        let is_cut = round % 10 == 0;
        if is_cut {
            bytes.truncate(at)
        } else {
            bytes[at] = random.random()
        }
        scratch.write("suite-1.parquet", bytes);
        let history = probe::internal::read_history(scratch.root(), 1).unwrap();
        assert!(!is_cut || history.unreadable.len() == 1);
        probe::internal::history_overview(&history);
        probe::internal::history_by_run(&history);
    }
}
