//! A month of nightly suites on two platforms, as a group's maintainer lives through it.

mod common;
mod nightly;
mod shell_model;

use std::collections::BTreeMap;

use common::Ended;
use serde_json::Value;
use shell_model::Case;

/// The trusted build and the one under test. `$1` is the seed. Each platform rounds in its own way.
const EXPERIMENT: &str = r#"[output.out]
files = "out.csv"
[ensemble]
members = 3
[model]
command = "{dir}/{program} {seed}"
vars.program = "trusted"
[builds.main]
vars.program = "main"
[platforms.alps]
env.OFFSET = 0
[platforms.lumi]
env.OFFSET = 0.25
[timers]
named.radiation = 'radiation (\S+)'
waive."run time" = "tests share the machine"
"#;

/// The radiation takes twice as long on both platforms, and the group accepts that.
const SLOWDOWN: usize = 9;
const ACCEPTED: usize = 13;
/// The answer changes. The trusted build follows, and the platforms are blessed a night apart.
const CHANGE: usize = 15;
const TRUSTED: usize = 17;
const BLESSED: [(&str, usize); 2] = [("alps", 18), ("lumi", 19)];
/// After this night, lumi alone loses 4 % a night: 1.04⁵ is over the bound of 1.2.
const CREEP: usize = 22;
const OVER_LIMIT: usize = CREEP + 5;

fn build(case: &Case, program: &str, answer: f64) {
    let script = format!(
        r#"echo radiation $RADIATION
awk -v seed=$1 'BEGIN {{ printf "time,t\n0,1.5\n1,%.17e\n", {answer} + ENVIRON["OFFSET"] + seed % 1000 * 1e-16 }}' > out.csv"#
    );
    case.script(&format!("experiments/{program}"), &script);
}

fn radiation(platform: &str, night: usize) -> f64 {
    let step = if night >= SLOWDOWN { 2.0 } else { 1.0 };
    let noise = 1.0 + 0.002 * (night as f64 * 2.4).sin();
    match platform {
        // Night 6 is busy.
        "alps" => 40.0 * step * noise * if night == 6 { 3.0 } else { 1.0 },
        _ => 100.0 * step * noise * 1.04_f64.powi(night.saturating_sub(CREEP) as i32),
    }
}

/// The status of each item.
fn expected(platform: &str, night: usize, blessed: usize) -> BTreeMap<String, String> {
    let is_slow =
        (SLOWDOWN + 2..ACCEPTED).contains(&night) || platform == "lumi" && night >= OVER_LIMIT + 2;
    let word = |fails| if fails { "failed" } else { "passed" };
    let differs = (CHANGE..blessed).contains(&night);
    let mut items = vec![("check main", word(differs))];
    items.extend((!differs).then_some(("timers main", word(is_slow))));
    items.extend((night == 1).then_some(("refresh", "passed")));
    items.extend((TRUSTED..blessed).contains(&night).then_some(("refresh", "pending")));
    items
        .iter()
        .map(|(item, status)| (format!("case@{platform}: {item}"), (*status).into()))
        .collect()
}

/// Each failure names the revision that caused it.
fn assert_causes(suite: &Value, night: usize) {
    let items = suite["experiments"][0]["items"].as_array().unwrap();
    for item in items.iter().filter(|item| item["status"] == "failed") {
        if item["name"] == "check main" {
            let remarks = item["remarks"].to_string();
            assert!(remarks.contains(&format!("(revision r{CHANGE}), after a pass")), "{item}");
            continue;
        }
        let (kind, good, bad) = match night < ACCEPTED {
            true => ("step", SLOWDOWN - 1, SLOWDOWN),
            false => ("creep", CREEP, OVER_LIMIT),
        };
        let found = &item["timers"][0]["slowdown"];
        assert_eq!(found["kind"], kind, "{item}");
        assert_eq!(found["last_good"]["revision"], format!("r{good}"), "{item}");
        assert_eq!(found["first_bad"]["revision"], format!("r{bad}"), "{item}");
    }
}

#[test]
fn each_night_has_the_right_report() {
    let case = Case::of(EXPERIMENT);
    build(&case, "trusted", 2.5);
    build(&case, "main", 2.5 + 1e-15);
    for night in 1..=30 {
        match night {
            ACCEPTED => case.edit("[timers]", "[timers]\naccepted = 'more spectral bands'"),
            CHANGE => build(&case, "main", 2.6 + 1e-15),
            TRUSTED => build(&case, "trusted", 2.6),
            _ => {}
        }
        for (platform, blessed) in BLESSED {
            if night == blessed {
                case.probe(&format!("bless --platform {platform} --reason warmer")).exits(0);
            }
            let line =
                format!("suite --refresh --platform {platform} --revision r{night} --format json");
            let mut command = case.command(line.split(' '));
            let ended = Ended::of(command.env("RADIATION", radiation(platform, night).to_string()));
            let (suite, expected) = (ended.json(), expected(platform, night, blessed));
            assert_eq!(nightly::statuses(&suite), expected, "night {night}: {}", ended.stdout);
            ended.exits(expected.values().any(|status| status == "failed").into());
            assert_causes(&suite, night);
        }
    }
    assert!(case.read("reports/lumi/index.html").contains("radiation: seconds, and the limit"));
    case.probe("history --platform lumi").exits(0).says("radiation crept up");
    assert!(!case.probe("history --platform alps").exits(0).stdout.contains("crept"));
}
