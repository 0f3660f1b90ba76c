//! Timers over the nights. The model prints its own, so that no test depends on the wall time.

mod common;
mod nightly;
mod shell_model;

use common::{Ended, Transcript};
use serde_json::Value;
use shell_model::Case;

const NO_WALL_TIME: &str = "[timers]\nwaive.'run time' = 'tests share the machine'\n";

/// The build `new` runs `script` after the model.
fn case(script: &str, timers: &str) -> Case {
    let case = nightly::with_baseline(&format!("command = '{{command}}; {{dir}}/clock'\n{timers}"));
    case.script("experiments/clock", script);
    case
}

fn night(case: &Case, number: usize, seconds: f64, flags: &str) -> Ended {
    let line = format!("suite --revision r{number} {flags}");
    Ended::of(case.command(line.split_whitespace()).env("T", seconds.to_string()))
}

fn timer(suite: &Value, name: &str) -> Value {
    let timers = suite["experiments"][0]["items"][1]["timers"].as_array().unwrap();
    timers.iter().find(|timer| timer["name"] == name).cloned().unwrap_or_default()
}

#[test]
fn a_step_fails_from_its_third_night_until_it_is_accepted() {
    let _transcript = Transcript::start();
    let case = case(
        "echo dynamics: 1; echo dynamics: $T",
        &format!("{NO_WALL_TIME}named.dyn = 'dynamics: (.*)'"),
    );
    night(&case, 0, 10.0, "").exits(0).snapshot_lines("timer");
    for (number, seconds) in (1..).zip([10.2, 9.9, 10.0, 10.1, 30.0, 10.0, 9.9]) {
        night(&case, number, seconds, "").exits(0);
    }
    night(&case, 8, 15.0, "").exits(0).says("dyn took 15.0 s").snapshot_lines("timer|dyn");
    night(&case, 9, 15.1, "").exits(0);
    night(&case, 10, 14.9, "").exits(1).snapshot_lines("timer");
    let suite = serde_json::from_str(&case.read("reports/suite.json")).unwrap();
    let slowdown = &timer(&suite, "dyn")["slowdown"];
    assert!(slowdown["kind"] == "step" && slowdown["first_bad"]["revision"] == "r8", "{slowdown}");
    assert!(case.read("reports/index.html").contains("dyn: seconds, and the limit"));
    assert!(case.read("reports/junit.xml").contains("<failure message=\"dyn stepped up"));
    case.probe("history --item timers*")
        .exits(0)
        .says("(revision r8), after")
        .snapshot_lines("dyn");
    case.probe("history --variable dyn --last 2").exits(0).says("r9 passed - 15.1 s");

    night(&case, 11, 15.0, "--no-history").exits(0);
    case.edit("[timers]", "[timers]\naccepted = 'a better solver'");
    for number in 11..18 {
        night(&case, number, 15.0, "").exits(0);
    }
    let limit =
        timer(&night(&case, 18, 15.0, "--format json").exits(0).json(), "dyn")["limit"].as_f64();
    assert!((limit.unwrap() - 18.0).abs() < 1e-9);
}

/// Two ranks' reports, mixed, behind `srun --label`.
const ICON: &str = r#"cat <<END
0:  name        # calls   t_min   min rank   t_max   total min (s)   total max (s)   # PEs
7:  name        # calls   t_min   t_avg   t_max   total max (s)   total avg (s)
0:  total             8  27m37s   [1]   27m37s    1657.464    1657.476   8
7:  wrt_output        2  0.0s   7.1s   14.3s    14.332    1.791
0:   L radiation     16  0.03s    [4]    0.42s       0.064    $T   8
0:   L wrt_output    16  0.03s    [4]    0.42s       0.064    0.799   8
0:      L exchange   16  0.03s    [4]    0.42s       0.064    0.$T   8
END"#;

#[test]
fn icons_reports_and_the_run_time_need_no_setting() {
    let case = case(ICON, "");
    assert!(!night(&case, 0, 100.0, "").exits(0).stdout.contains("timer"));
    for number in 1..7 {
        night(&case, number, if number < 5 { 100.0 } else { 900.0 }, "").exits(0);
    }
    let suite = night(&case, 7, 900.0, "--format json").exits(0).json();
    assert_eq!(timer(&suite, "radiation")["slowdown"]["first_bad"]["revision"], "r5");
    assert_eq!(timer(&suite, "total")["seconds"], 1657.476);
    assert_eq!(timer(&suite, "wrt_output")["seconds"], 14.332);
    // Nine times as long, but too short to matter.
    assert!(
        timer(&suite, "exchange")["seconds"] == 0.9
            && timer(&suite, "exchange")["slowdown"].is_null()
    );
    assert!(timer(&suite, "run time")["limit"].as_f64().unwrap() > 0.5);
    // A busy machine looks the same, so the suite fails only if it is asked to.
    night(&case, 8, 900.0, "").exits(0).says("radiation stepped up");
    case.edit("[ensemble]", "[timers]\n[ensemble]");
    night(&case, 9, 900.0, "").exits(1).says("radiation stepped up");
}

#[test]
fn a_pattern_reads_a_table_from_a_file_and_never_misses_in_silence() {
    let _transcript = Transcript::start();
    let case = case(
        r"printf ' ice  1.5D+01 sec\r\n sea  2m03s sec\r\n' > atm.log",
        "[timers]\nfiles = ['*.log']\nnamed.part = '^ (\\w+) +(\\S+) sec$'",
    );
    let suite = night(&case, 0, 0.0, "--format json").exits(0).json();
    assert!(
        timer(&suite, "part:ice")["seconds"] == 15.0
            && timer(&suite, "part:sea")["seconds"] == 123.0
    );
    for (old, new) in [
        ("sec$", "seconds$"),
        (r"(\w+) +(\S+)", r"(\w+) +\S+"),
        (r"(\w+) +(\S+)", r"\w+"),
        ("*.log", "ocean.log"),
        ("[timers]", "[timers]\nbound = 0"),
    ] {
        let text = case.read("experiments/case.toml");
        case.edit(old, new);
        night(&case, 1, 0.0, "").exits(2).given(new).snapshot_lines("ERROR +(timers|setup)");
        case.write("experiments/case.toml", text);
    }
}

#[test]
fn a_run_that_stops_early_sets_no_standard() {
    let case = case("echo total 1; sed -i '$d' out.csv", "[timers]\nnamed.total = 'total (.*)'");
    assert!(!night(&case, 0, 0.0, "").exits(1).stdout.contains("timers"));
    case.probe("history --item timers*").exits(2);
}

#[test]
fn a_run_that_has_not_passed_sets_no_standard() {
    let case = case("echo total $T", &format!("{NO_WALL_TIME}named.total = 'total (.*)'"));
    for _ in 0..3 {
        let mut wrong_and_fast = case.command(["suite"]);
        Ended::of(wrong_and_fast.env("SHIFT", "1").env("T", "2")).exits(1);
    }
    for number in 0..5 {
        night(&case, number, 10.0, "").exits(0);
    }
    std::fs::remove_dir_all(case.path("tolerances")).unwrap();
    assert!(!night(&case, 5, 2.0, "").exits(2).stdout.contains("timers"));
}
