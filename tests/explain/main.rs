//! `probe explain`, and the finding that it adds to a check and a suite.

#[path = "../common/mod.rs"]
mod common;
mod planted;
#[path = "../synthetic/mod.rs"]
mod synthetic;

use std::path::Path;

use common::{Ended, Scratch, Transcript};
use serde_json::json;
use synthetic::{Case, LON, Run};

/// Too warm in the last column at step 2, and everywhere after it.
fn stale_halo() -> Run {
    Run::new(77).change("temp", |at, old| match at.step {
        2 if at.cell % LON == LON - 1 => old + 1e-3,
        3.. => old + 1.0,
        _ => old,
    })
}

fn explain(case: &Case, candidate: Run, flags: &str) -> Ended {
    candidate.write(&case.scratch, "new/out.nc");
    case.scratch.probe(&format!("explain --baseline baseline --candidate new {flags}"))
}

#[test]
fn a_failure_is_told_with_its_evidence_and_a_pass_is_left_alone() {
    let _transcript = Transcript::start();
    let case = Case::derived(Run::new);
    let found = explain(&case, stale_halo(), "--reference ref --format json").exits(1).json();
    let first = &found["first"];
    assert_eq!(json!([first["step"], first["differing"], first["cells"]]), json!([2, 36, 576]));
    assert_eq!(first["furthest"]["index"][2], json!(["lon", 15]));
    let kinds = json!([found["patterns"][0]["kind"], found["patterns"][1]["kind"]]);
    assert_eq!((kinds, &found["exact_reference"]), (json!(["edge", "offset"]), &json!(true)));
    explain(&case, stale_halo(), "--reference ref").exits(1).snapshot();

    let passed = explain(&case, Run::new(77), "--reference ref --format json").exits(0).json();
    assert_eq!(
        json!([passed["passed"], passed["first"], passed["patterns"]]),
        json!([true, null, []])
    );
}

#[test]
fn a_reference_given_by_hand_has_to_pass_the_baseline() {
    let _transcript = Transcript::start();
    let case = Case::derived(Run::new);
    let member = explain(&case, stale_halo(), "--reference m1 --format json").exits(1).json();
    assert_eq!(
        json!([member["patterns"][0]["kind"], member["exact_reference"]]),
        json!(["edge", false])
    );
    case.scratch.probe("stats ref -o ref.parquet").exits(0);
    for flags in ["--reference new", "--reference ref.parquet", "--reference nowhere", ""] {
        explain(&case, stale_halo(), flags).exits(2).snapshot();
    }
}

#[test]
fn a_failure_without_cells_stays_a_failure() {
    let _transcript = Transcript::start();
    let case = Case::derived(Run::new);
    let short = Run::new(77).edit(|run| run.times.truncate(3));
    explain(&case, short, "--reference ref").exits(1).snapshot_lines("FAIL|differs|no cells");
    stale_halo().write(&case.scratch, "new/out.nc");
    case.scratch.probe("stats new -o new.parquet").exits(0);
    let of_table =
        "explain --baseline baseline --reference ref --candidate new.parquet --format json";
    let found = case.scratch.probe(of_table).exits(1).json();
    assert!(
        found["first"].is_null() && found["unexplained"].as_str().unwrap().contains("stats table")
    );
}

#[test]
fn indices_are_the_files_although_a_halo_is_left_out() {
    let case = Case::new(4, Run::new);
    case.tolerance("--halo 2").exits(0);
    let candidate = Run::new(77).put("temp", (1, 2, 5 * LON + 7), 0.0).put("temp", (0, 0, 0), 0.0);
    let found = explain(&case, candidate, "--reference ref --format json").exits(1).json();
    assert_eq!(found["first"]["furthest"]["index"], json!([["lev", 2], ["lat", 5], ["lon", 7]]));
    assert_eq!(json!([found["first"]["step"], found["patterns"][0]["cells"]]), json!([1, 1]));
}

fn two_fields(seed: u64) -> Run {
    Run::new(seed).with("wind", |_, pattern, noise| (2.0 + pattern) * (1.0 + 1e-14 * noise))
}

#[test]
fn an_edge_in_another_variable_leads_only_if_it_is_as_early() {
    let case = Case::derived(two_fields);
    for (step, lead) in [(2, ["temp", "edge"]), (3, ["wind", "everywhere"])] {
        let candidate = two_fields(77)
            .change("wind", |at, old| old + f64::from(at.step >= 2) * (at.cell as f64).sin())
            .change("temp", |at, old| old + 1e-6 * f64::from(at.step == step && at.cell < LON));
        let found = explain(&case, candidate, "--reference ref --format json").exits(1).json();
        assert_eq!([&found["first"]["variable"], &found["patterns"][0]["kind"]], lead);
    }
}

/// Explains the file that `cdl` describes, given its noise and a bug of size 0 or 1.
fn explain_cdl(cdl: impl Fn(f64, f64) -> String) -> serde_json::Value {
    let scratch = Scratch::new();
    for (run, noise) in [("ref", 0.0), ("a", 1e-14), ("b", -2e-14), ("new", 0.0)] {
        synthetic::cdl(&scratch, &format!("{run}/out.nc"), &cdl(noise, f64::from(run == "new")));
    }
    scratch.probe("tolerance --reference ref --members a b -o baseline").exits(0);
    let explain = "explain --baseline baseline --reference ref --candidate new --format json";
    scratch.probe(explain).exits(1).json()
}

fn wavy(len: u32, error: impl Fn(u32) -> f64) -> String {
    Vec::from_iter((0..len).map(|at| (2.0 + f64::from(at).sin() + error(at)).to_string())).join(",")
}

#[test]
fn a_single_number_that_fails_earlier_is_named_beside_the_field() {
    let found = explain_cdl(|noise, bug| {
        let mass = wavy(3, |step| noise + bug * f64::from(step >= 1));
        let temp = wavy(60, |at| noise + bug * f64::from(at >= 40));
        format!(
            "dimensions: time = UNLIMITED; x = 20; variables: double mass(time); double temp(time, x);
             data: mass = {mass}; temp = {temp};"
        )
    });
    assert_eq!(
        json!([found["first"]["variable"], found["first"]["step"], found["earlier"]]),
        json!(["temp", 2, "mass in out.nc"])
    );
}

#[test]
fn levels_of_several_dimensions_are_searched_along_each() {
    let found = &explain_cdl(|noise, bug| {
        let q = wavy(400, |at| noise + bug * f64::from(at / 20 % 5 == 4));
        format!(
            "dimensions: tracer = 4; lev = 5; ncells = 20; variables: double q(tracer, lev, ncells);
             data: q = {q};"
        )
    })["patterns"][0];
    assert_eq!(
        json!([found["kind"], found["dimension"], found["level"]]),
        json!(["level", "lev", 4])
    );
}

/// The bundled experiment with its committed baseline and no runs, as a CI job finds it.
fn fresh_clone() -> Scratch {
    let scratch = Scratch::new();
    let folders =
        ["experiments", "tolerances"].map(|own| Path::new(env!("CARGO_MANIFEST_DIR")).join(own));
    Ended::of(std::process::Command::new("cp").arg("-r").args(folders).arg(scratch.root()))
        .exits(0);
    scratch
}

fn with_bug(scratch: &Scratch, bug: &str, line: &str) -> Ended {
    Ended::of(scratch.command(line.split_whitespace()).env("PLANTED_BUG", bug))
}

#[test]
fn a_fresh_clone_runs_the_reference_once_and_then_checks_explain_too() {
    let _transcript = Transcript::start();
    let scratch = fresh_clone();
    let check = "check --build fast-math --format json";
    assert!(with_bug(&scratch, "last-row", check).exits(1).json()["explanation"].is_null());
    with_bug(&scratch, "last-row", "explain --build fast-math")
        .exits(1)
        .says("runs [model] again")
        .snapshot_lines("^!|pattern|cause");

    let bugs = [
        ("halo-corners", "edge"),
        ("half-life", "scale"),
        ("shifted-rain", "shift"),
        ("flipped-gas", "flip"),
        ("stale-rain", "mask"),
        ("integer-division", "level"),
        ("single-accumulator", "single-precision"),
        ("wrong-neighbour", "everywhere"),
    ];
    for (bug, kind) in bugs {
        let ended = with_bug(&scratch, bug, "explain --build fast-math --format json").exits(1);
        assert_eq!(ended.json()["patterns"][0]["kind"], kind, "{bug}");
        assert!(!ended.stderr.contains("runs [model] again"));
        with_bug(&scratch, bug, "check --build fast-math")
            .exits(1)
            .snapshot_lines("^ +(pattern|cause) ");
    }
    let found = with_bug(&scratch, "last-row", check).exits(1).json();
    assert_eq!(found["explanation"]["patterns"][0]["sides"][0]["dimension"], "lat");

    let suite = "suite shallow-water --build fast-math --reports reports";
    with_bug(&scratch, "last-row", suite)
        .exits(1)
        .says("the last cell of lat")
        .says("probe explain");
    assert!(scratch.read("reports/check.shallow-water.fast-math.html").contains("data:image/png"));

    // Output that is damaged explains nothing, and changes no verdict.
    scratch.write("ensembles/shallow-water/reruns/reference/repeat/run/output.nc", "CDF\x01");
    assert!(with_bug(&scratch, "last-row", check).exits(1).json()["explanation"].is_null());
    with_bug(&scratch, "none", check).exits(0);
}

#[test]
fn a_model_that_has_changed_or_is_gone_cannot_stand_for_the_reference() {
    let _transcript = Transcript::start();
    let scratch = fresh_clone();
    let file = "experiments/shallow-water.toml";
    let original = scratch.read(file);
    for bug in ["half-life", "no-such-bug"] {
        scratch.write(file, original.replace(r#"bug = "none""#, &format!(r#"bug = "{bug}""#)));
        let found = with_bug(&scratch, "last-row", "explain --build fast-math --format json")
            .exits(1)
            .json();
        assert!(found["first"].is_null(), "{found}");
        Transcript::add(bug, found["unexplained"].as_str().unwrap().lines().next().unwrap());
    }
}
