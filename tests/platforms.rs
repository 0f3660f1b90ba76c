//! One experiment on several platforms, and experiments that extend a common file.

mod common;
mod nightly;
mod shell_model;

use common::{Ended, Transcript};
use nightly::{LIMIT, case, contents, shifted, statuses};
use shell_model::Case;

/// lumi's answer is far from alps's, in the reference and in the build.
const TWO: &str = r#"
[platforms.alps]
[platforms.lumi]
vars.shift = "1e-6"
builds.new.vars.shift = "1e-6"
"#;

fn on(case: &Case, platform: &str, line: &str) -> Ended {
    Ended::of(case.command(line.split_whitespace()).env("PROBE_PLATFORM", platform))
}

#[test]
fn each_platform_has_its_own_runs_baseline_reports_and_history() {
    let case = case(TWO);
    for platform in ["alps", "lumi"] {
        on(&case, platform, "ensemble").exits(0).says(&format!("tolerance case@{platform}"));
        case.probe(&format!("tolerance --platform {platform}")).exits(0);
        on(&case, platform, "suite").exits(0);
        assert!(
            case.read(&format!("reports/{platform}/junit.xml"))
                .contains(&format!("case@{platform}"))
        );
    }
    assert!(!case.probe("ensemble case@alps").exits(0).stderr.contains("member-001"));
    case.probe("check case@lumi --build new --baseline tolerances/case@alps").exits(1);
    // A name outweighs the variable, and no platform is a platform too.
    on(&case, "lumi", "check case@alps --baseline tolerances/case@alps").exits(0);
    on(&case, "", "check").exits(2).says("tolerances/case;");
    on(&case, "lumi", "check --platform default").exits(2).says("tolerances/case;");

    shifted(&case, "suite --platform alps", 9.0).exits(1).says("probe explain case@alps");
    let runs = |line: &str| -> Vec<_> {
        let found =
            case.probe(&format!("history --item check* --format json {line}")).exits(0).json();
        let items = found["items"].as_array().unwrap().iter();
        items.map(|item| item["runs"].as_array().unwrap().len()).collect()
    };
    assert_eq!(
        [runs("--platform alps"), runs("case@lumi"), runs("case --platform lumi")],
        [[2], [1], [1]]
    );
    assert_eq!(runs("case").len(), 2);

    let alps = contents(&case, "tolerances/case@alps");
    case.edit("vars.shift = \"1e-6\"", "vars.shift = \"2e-6\"");
    on(&case, "lumi", "suite --refresh").exits(2).says("probe bless case@lumi");
    on(&case, "alps", "bless --reason moved").exits(2);
    on(&case, "lumi", "bless --reason moved").exits(0);
    assert_eq!(contents(&case, "tolerances/case@alps"), alps);
}

#[test]
fn every_command_refuses_an_unknown_platform() {
    let _transcript = Transcript::start();
    let case = case(TWO);
    for line in [
        "ensemble",
        "tolerance",
        "select",
        "check",
        "explain",
        "identity",
        "suite",
        "bless --reject",
        "bisect --make true",
        "blame --good . --bad . --link true",
    ] {
        case.probe(&format!("{line} --platform levante")).exits(2).says("[platforms.levante]");
    }
    case.probe("check case@lumy").exits(2).snapshot();
    case.probe("suite --platform ../../up").exits(2).says("reports/index.html");

    // An experiment that the suite does not run need not know the platform.
    case.write("experiments/other.toml", "model.command = 'true'");
    on(&case, "alps", "check other").exits(2).snapshot();
    on(&case, "alps", "suite --refresh --tag nightly").exits(0);
    let all = statuses(&on(&case, "alps", "suite --format json").exits(2).json());
    assert_eq!((&*all["other: setup"], &*all["case@alps: check new"]), ("error", "passed"));
    case.write("experiments/other.toml", "model.command = 'true'\nplatforms.alps.skip = 'too big'");
    on(&case, "alps", "suite --refresh").exits(0).says("too big");
}

#[test]
fn a_shared_baseline_judges_and_only_its_owner_changes_it() {
    let _transcript = Transcript::start();
    let case = case("[platforms.alps]\n[platforms.lumi]\nenv.A = 'b'\nbaseline.from = 'alps'");
    on(&case, "lumi", "suite --refresh").exits(2).snapshot_lines("pending|next|note");
    assert!(!case.root().join("tolerances").exists());
    on(&case, "alps", "suite --refresh").exits(0);
    let accepted = contents(&case, "tolerances/case@alps");
    on(&case, "lumi", "suite --refresh").exits(0);
    shifted(&case, "check --build new --platform lumi", 3.0).exits(1).says("baseline of case@alps");

    case.edit("shift = \"0\"", &format!("shift = \"{:e}\"", 9.0 * LIMIT));
    on(&case, "alps", "suite --refresh").exits(2);
    on(&case, "lumi", "suite --refresh").exits(0);
    on(&case, "lumi", "ensemble").exits(0);
    on(&case, "lumi", "tolerance").exits(2).snapshot();
    for line in ["bless --reason mine", "bless --reject"] {
        on(&case, "lumi", line).exits(2).says("case@alps");
    }
    assert_eq!(contents(&case, "tolerances/case@alps"), accepted);
    assert!(case.root().join("tolerances/case@alps.proposed").exists());

    case.edit("from = 'alps'", "from = 'default'");
    on(&case, "lumi", "check").exits(2).says("case@default");
    on(&case, "lumi", "suite case@default --refresh").exits(1);
    on(&case, "lumi", "check").exits(0);
}

#[test]
fn single_precision_builds_share_the_other_platforms_loud_baseline() {
    let case =
        case("precision = 'single'\n[platforms.alps]\n[platforms.lumi]\nbaseline.from = 'alps'");
    case.edit("\"1e-14\"", "'{amplitude}'");
    on(&case, "alps", "suite --refresh").exits(0);
    assert!(case.root().join("tolerances/case@alps@single").is_dir());
    on(&case, "lumi", "check --build new").exits(0).says("baseline of case@alps@single");
    on(&case, "lumi", "tolerance @single").exits(2).says("case@lumi@single");
    case.probe("tolerance case@alps@single").exits(0);
}

#[test]
fn a_platform_lies_between_the_model_and_the_build() {
    let case = Case::of(
        r#"
        [model]
        command = "echo {launcher} {a} {b} $SITE $LOADED > {dir}/seen; printf 'time,t\n0,1.5\n' > out.csv"
        vars = { a = "model", b = "model" }
        [builds.new]
        vars.b = "build"
        [modes.repeat]
        [platforms.lumi]
        command = "LOADED=yes; {command}"
        vars = { launcher = ["srun"], a = "lumi", b = "lumi" }
        env.SITE = "csc"
        "#,
    );
    on(&case, "lumi", "identity --build new").exits(0);
    assert_eq!(case.read("experiments/seen"), "srun lumi build csc yes\n");
    case.probe("identity").exits(2).says("--platform (lumi)").says("{launcher}");
}

#[test]
fn a_platform_cannot_turn_a_build_into_the_reference() {
    let _transcript = Transcript::start();
    for (model, platform) in [
        ("command = '{exe}'", "command = '/opt/model'"),
        ("command = '{path}'\nvars.path = '{exe}'", "vars.path = '/opt/model'"),
        ("command = 'true'\nenv.LIB = '{exe}'", "env.LIB = '/opt/model'"),
        ("command = 'true'\ninputs = [{ from = '{exe}', to = 'a' }]", "inputs = ['a']"),
    ] {
        let case = Case::of(&format!(
            "[model]\n{model}\nvars.exe = 'a'\n[builds.new]\nvars.exe = 'b'\n[modes.repeat]\n[platforms.lumi]\n{platform}"
        ));
        for name in ["experiments/a", "experiments/b"] {
            case.write(name, name);
        }
        on(&case, "lumi", "identity --build new")
            .given(platform)
            .exits(2)
            .says("{exe}")
            .snapshot_lines("exe");
    }
}

#[test]
fn a_faulty_platform_is_an_error_on_every_machine() {
    let _transcript = Transcript::start();
    for table in [
        "[platforms.lumi]\ncomand = 'x'",
        "[platforms.lumi]\nvars.shiftt = '1'",
        "[platforms.lumi.builds.new]\ntimeout = 5",
        "[platforms.lumi]\njobs = 0",
        "[platforms.lumi]\nbaseline.from = 'alp'",
        "[platforms.a]\nbaseline.from = 'b'\n[platforms.b]\nbaseline.from = 'a'",
        "[platforms.single]",
        "[platforms.'a/b']",
        "[platforms]\nlumi = 1",
    ] {
        on(&case(&format!("{table}\n[platforms.alps]")), "alps", "check")
            .given(table)
            .exits(2)
            .snapshot();
    }
}

#[test]
fn an_experiment_is_laid_over_the_files_that_it_extends() {
    let case = Case::of(
        "extends = ['site.toml', 'parts/model.toml']\ntags = ['own']\n\
         [model]\ninputs = ['b']\nvars.options = ['own']\n[platforms.lumi]\nvars.who = 'own-lumi'",
    );
    case.write(
        "experiments/site.toml",
        "\u{feff}common = true\r\n[platforms.lumi]\r\nvars.who = 'site'\r\nenv.SITE = 'csc'\r\n",
    );
    case.write(
        "experiments/parts/model.toml",
        r#"common = true
        extends = "../site.toml"
        tags = ["nightly"]
        modes.repeat = {}
        [model]
        command = "echo {options} {who} $SITE $(cat a b) > {dir}/seen; printf 'time,t\n0,1.5\n' > out.csv"
        inputs = ["a"]
        vars.options = ["common"]"#,
    );
    for name in ["a", "b"] {
        case.write(&format!("experiments/{name}"), name);
    }
    for line in ["identity", "suite --tag nightly", "suite --tag own"] {
        on(&case, "lumi", line).exits(0);
    }
    assert_eq!(case.read("experiments/seen"), "own own-lumi csc ab\n");
}

#[test]
fn a_fault_is_reported_in_the_file_that_has_it() {
    let _transcript = Transcript::start();
    let case = Case::of("extends = 'common.toml'\n[model]\ncommand = 'true'\n");
    case.probe("check case").exits(2).snapshot();
    for text in
        ["[model]\ntimout = '1s'", "\njobs = 0", "[model", "extends = 'case.toml'", "extends = 1"]
    {
        case.write("experiments/common.toml", format!("common = true\n{text}"));
        case.probe("check case").given(text).exits(2).says("common.toml").snapshot();
    }
    case.write("experiments/common.toml", "common = true");
    case.probe("check experiments/common.toml").exits(2).snapshot();
    for n in 0..20 {
        case.write(&format!("chain/{n}.toml"), format!("extends = '{}.toml'", n + 1));
    }
    case.probe("check chain/0.toml").exits(2).says("at most 16");
}

#[test]
fn the_schema_knows_both_kinds_of_a_platforms_keys() {
    let schema = case("").probe("generate schema").exits(0).json();
    let keys = &schema["properties"]["platforms"]["additionalProperties"]["properties"];
    assert!(
        ["env", "command", "builds", "baseline", "executor"]
            .iter()
            .all(|key| keys[key].is_object())
    );
    assert!(keys["tags"].is_null() && keys["slurm"]["$ref"] == "#/$defs/Slurm", "{keys}");
}

#[test]
fn a_wrapper_never_takes_the_place_of_a_builds_own_command() {
    for own in ["'{exe} {seed} 1{shift} {noise}'", "['{command}', 'false']"] {
        let case = case(&format!("command = {own}"));
        for wrapper in ["'export A=1; {command}'", "['true', '{command}']"] {
            for table in ["builds.new", "platforms.lumi.builds.new"] {
                let text = format!("extends = 'case.toml'\n[{table}]\ncommand = {wrapper}");
                case.write("experiments/child.toml", text);
                let ended = case.probe("ensemble child --dry-run");
                ended.exits(2).says("child.toml, line 3").says("case.toml, line 11");
            }
        }
    }
    let case = nightly::with_baseline("[platforms.lumi]\nbuilds.new.command = 'true; {command}'");
    case.probe("check --build new").exits(0);
}

#[test]
fn a_model_that_runs_against_a_shared_baseline_is_checked() {
    let case = nightly::with_baseline(
        "[modes.repeat]\n[platforms.lumi]\nbaseline.from = 'default'\nvars.shift = '1'\n\
         builds.new.skip = 'not ported'",
    );
    let suite = on(&case, "lumi", "suite --format json").exits(1).json();
    assert_eq!(statuses(&suite)["case@lumi: check reference"], "failed");
    // A machine that only tests a build needs no reference.
    case.edit("[modes.repeat]\n", "");
    case.edit("builds.new.skip = 'not ported'", "");
    on(&case, "lumi", "suite").exits(0);
}

#[test]
fn advice_means_the_platform_of_its_call_whatever_the_variable_says() {
    let case = nightly::with_baseline("[platforms.alps]");
    case.edit("shift = \"0\"", "shift = \"1\"");
    let on_alps =
        |line: &str| Ended::of(case.command(line.split(' ')).env("PROBE_PLATFORM", "alps"));
    on_alps("tolerance --platform default").exits(2).says("case.toml@default");
    on_alps("ensemble --platform default").exits(0).says("probe tolerance case@default");
    on_alps("tolerance case@default").exits(0).says("probe bless case@default ");
    on_alps("bless case@default --reason moved").exits(0).says("tolerances/case/");
}
