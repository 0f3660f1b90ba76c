//! `probe identity`, on the bundled model and on shell scripts.

mod common;
mod shell_model;

use common::{Ended, Transcript};
use shell_model::Case;

/// The repository's own experiment, cut short, with a bug from `$PLANTED_BUG` in every run.
fn bundled() -> Case {
    let case = Case::of(
        "[model]\ncommand = '{probe} model model.nml --bug ${PLANTED_BUG:-none}'\ninputs = ['model.nml', 'init.nc']\n\
         [modes.r]\nfrom_base = ['restart.nc']\nnamelist.'model.nml' = { initial = 'restart.nc', restart_step = 0 }\n\
         [modes.nproma]\nnamelist.'model.nml'.nproma = 17\n[modes.PET]\nnamelist.'model.nml'.threads = 2",
    );
    for name in ["model.nml", "init.nc"] {
        let source = format!("{}/experiments/shallow-water/{name}", env!("CARGO_MANIFEST_DIR"));
        std::fs::copy(source, case.path(&format!("experiments/{name}"))).unwrap();
    }
    case
}

fn statuses(ended: &Ended) -> Vec<String> {
    let word = |mode: &serde_json::Value, key: &str| mode[key].as_str().unwrap().to_owned();
    ended.json()["modes"]
        .as_array()
        .unwrap()
        .iter()
        .map(|mode| word(mode, "mode") + " " + &word(mode, "status"))
        .collect()
}

#[test]
fn each_planted_bug_fails_its_own_mode_only() {
    let case = bundled();
    case.probe("identity --modes rno,REP,b").exits(0).says("case: 5 passed");
    for (bug, caught_by) in
        [("restart-rain", "restart"), ("remainder-loop", "nproma"), ("thread-sum", "openmp")]
    {
        let ended =
            Ended::of(case.command(["identity", "--format", "json"]).env("PLANTED_BUG", bug))
                .exits(1);
        let expected = ["restart", "nproma", "openmp"]
            .map(|mode| format!("{mode} {}", if mode == caught_by { "failed" } else { "passed" }));
        assert_eq!(statuses(&ended), expected);
    }
}

/// Writes the rows of `{rows}` as time, t and q.
fn table_model(modes: &str) -> Case {
    Case::of(&format!(
        "[output.out]\nfiles = 'out.csv'\n[model]\n\
         command = '''echo {{name}} >> {{dir}}/calls; echo saved > state; printf '%s\\n' time,t,q {{rows}} > out.csv'''\n\
         vars.rows = {BASE}\n{modes}"
    ))
}

const BASE: &str = "['0,1.5,7.5', '6,2.5,7.5', '12,3.5,7.5', '18,4.5,7.5']";

#[test]
fn a_failure_names_the_first_step_and_variable() {
    let case = table_model(
        "[modes.tiling]\nvars.rows = ['0,1.5,7.5', '6,2.5,7.6', '12,3.6,7.5', '18,4.5,7.5']\n[modes.rep]",
    );
    let ended = case
        .probe("identity")
        .exits(1)
        .says("FAILED tiling q in out differs from step 1 (time 6) t in out differs from step 2");
    ended.says(
        "probe diff ensembles/case/builds/reference/run ensembles/case/modes/reference/tiling/run",
    );
    // The twins show that t and q are no timers.
    let calls = ["reference", "repeat", "tiling", "twin-a", "twin-b"];
    assert_eq!(case.take_calls(), calls, "one base run serves all");
    case.probe("identity").exits(1);
    assert_eq!(case.take_calls().len(), 3, "nothing under test is taken from an earlier call");
}

#[test]
fn a_shorter_longer_or_crashed_run_fails() {
    for (change, words) in [
        ("vars.rows = ['0,1.5,7.5', '6,2.5,7.5']", "has 2 of 4 steps"),
        (&format!("vars.rows = [{BASE}, '24,5.5,7.5']"), "has 5 steps instead of 4"),
        ("command = '{command}; echo out of bounds; exit 4'", "exited with status 4"),
        ("command = 'true'", "ended without output"),
    ] {
        table_model(&format!("[modes.mpi]\n{change}")).probe("identity").exits(1).says(words);
    }
}

#[test]
fn a_full_disk_is_no_verdict() {
    let case = table_model("[modes.mpi]\ncommand = 'LC_ALL=C cp /bin/sh /dev/full'");
    case.probe("identity").exits(2).says("ran out of disk space");
}

fn restarted(rows: &str, after: &str) -> Ended {
    table_model(&format!("[modes.ERP]\nfrom_base = ['state']\nvars.rows = {rows}\n{after}"))
        .probe("identity --modes restart-layout")
}

#[test]
fn a_restart_is_compared_after_the_restart_and_there_has_to_be_something() {
    let _transcript = Transcript::start();
    for (rows, after, status, words) in [
        ("['12,3.5,7.5', '18,4.5,7.5']", "", 0, ", 2 steps"),
        ("['12,3.5,7.5', '18,4.6,7.5']", "", 1, "t in out differs from step 3 (time 18)"),
        ("['6,2.5,7.5', '12,3.5,7.5']", "", 1, "has 2 of 3 steps"),
        ("['6,2.5,7.5', '18,4.5,7.5']", "", 1, "has 2 of 3 steps"),
        ("['12,0.0,0.0', '18,4.5,7.5']", "", 1, "differs from step 2"),
        ("['12,0.0,0.0', '18,4.5,7.5']", "after = 12", 0, ", 1 step"),
        ("['12,3.5,7.5', '18,4.5,7.5']", "after = 0", 1, "has 2 of 3 steps"),
        ("['6,2.5,7.5', '12,3.5,7.5']", "after = 12", 1, "is missing"),
    ] {
        restarted(rows, after).exits(status).says(words);
    }
    for (rows, after) in [
        ("['12,3.5,7.5', '18,4.5,7.5']", "after = 18"),
        ("['24,3.5,7.5', '30,4.5,7.5']", ""),
        (BASE, ""),
        (BASE, "after = 6"),
    ] {
        restarted(rows, after).exits(2).given(&format!("{rows} {after}")).snapshot();
    }
    let case = table_model("[modes.restart]\nfrom_base = ['restart_*']");
    case.probe("identity").exits(2).snapshot();
}

#[test]
fn a_restart_may_write_other_files_and_count_time_from_its_own_start() {
    let _transcript = Transcript::start();
    let case = Case::of(
        "[model]\ncommand = 'cp {dir}/{leg}/* .; echo saved > state'\nvars.leg = 'base'\n\
         [modes.restart]\nfrom_base = ['state']\nvars.leg = 'continued'",
    );
    let write = |name: &str, day: u32, hours: f64, value: f64| {
        let mut file = netcdf::create(case.path(&format!("experiments/{name}"))).unwrap();
        file.add_unlimited_dimension("time").unwrap();
        file.add_dimension("ncells", 2).unwrap();
        let mut time = file.add_variable::<f64>("time", &["time"]).unwrap();
        time.put_attribute("units", format!("hours since 2020-01-0{day} 00:00:00")).unwrap();
        time.put_values(&[hours], 0..1).unwrap();
        file.add_variable::<f64>("T", &["time", "ncells"])
            .unwrap()
            .put_values(&[value, 1.0], (0..1, ..))
            .unwrap();
    };
    (0..4).for_each(|day| {
        write(&format!("base/out_0{day}.nc"), 1, 24.0 * f64::from(day), f64::from(day))
    });
    write("continued/out_13.nc", 3, 24.0, 3.0);
    case.probe("identity").exits(2).snapshot();
    write("continued/out_12.nc", 3, 0.0, 2.0);
    case.probe("identity").exits(0).says(", 2 steps");
    write("continued/out_13.nc", 3, 24.0, 3f64.next_up());
    case.probe("identity").exits(1).says("differs from step 3 (time 72)");
}

#[test]
fn modes_that_are_undeclared_waived_or_idle() {
    let _transcript = Transcript::start();
    let case = table_model(
        "inputs = ['n']\nvars.unit = 2\nenv.UNIT = '{unit}'\n[modes.openmp]\nskip = 'not thread-safe yet'\n[modes.mpi]\nvars.unit = 2\n\
         [modes.nproma]\nnamelist.n = { nproma = 16, on = true }\n[modes.graph]\nneeds = ['gpu']\nenv.GRAPH = 1",
    );
    case.write("experiments/n", "&run nproma = +16, on = T /");
    case.probe("identity --modes r").exits(2).snapshot();
    case.probe("identity --modes nprome").exits(2).snapshot();
    case.probe("identity --modes o").exits(0).snapshot();
    for mode in ["mpi", "nproma"] {
        case.probe(&format!("identity --modes {mode}")).exits(2).snapshot();
    }
    assert!(case.take_calls().is_empty());
    let without_gpu = |modes| {
        Ended::of(case.command(["identity", "--modes", modes]).env("CUDA_VISIBLE_DEVICES", ""))
    };
    without_gpu("g").exits(2).snapshot();
    without_gpu("bg").exits(0).says("1 passed, 1 skipped");
}

#[test]
fn the_sanitizer_fails_a_run_that_exits_with_zero() {
    let case =
        table_model("[modes.c]\ncommand = '{command}; echo ========= ERROR SUMMARY: 0 errors'");
    case.probe("identity").exits(0);
    case.edit("0 errors", "20 errors");
    case.probe("identity").exits(1).says("ERROR SUMMARY: 20 errors");
}

#[test]
fn a_timer_is_held_to_the_reference_plus_two_seconds_and_four_percent() {
    let _transcript = Transcript::start();
    let case = table_model(
        "env.T = '98.0'\n[builds.new]\nenv.T = '1.04D+02'\n[modes.p]\ntimer = 'total +(\\S+)'",
    );
    case.edit("echo saved", "echo total 1; echo total $T; echo saved");
    case.probe("identity --build new").exits(0).says("the limit is 104.00 s");
    case.edit("1.04D+02", "104.01");
    case.probe("identity --build new").exits(1).says("104.01 s against the reference's 98.00 s");
    case.edit("98.0", "0.51");
    case.edit("104.01", "2.41");
    case.probe("identity --build new").exits(1).says("the limit is 0.77 s");
    case.edit("0.51", "98.0");
    case.probe("identity").exits(2).snapshot();
    case.edit("[modes.p]", "[modes.p]\nseconds = 90");
    case.probe("identity").exits(1);
    case.edit("'total +", "'elapsed +");
    case.probe("identity").exits(2).snapshot();
    case.edit("seconds = 90\ntimer", "seconds = 3600\n#");
    case.probe("identity").exits(0);
}

#[test]
fn update_and_tolerance_hold_a_build_against_the_reference() {
    let case = Case::new(
        "printf 'time,t\\n0,1.5000000000000000\\n1,2.{digits}{member}\\n' > out.csv",
        "vars.digits = '500000000000000'\n[builds.same]\nenv.X = 1\n[builds.near]\nvars.digits = '500000000000001'\n\
         [builds.far]\nvars.digits = '600000000000000'",
    );
    let identity = |build: &str, status| {
        statuses(&case.probe(&format!("identity --modes ut --format json {build}")).exits(status))
    };
    assert_eq!(identity("", 2), ["update pending", "tolerance pending"]);
    assert_eq!(identity("--build near", 1), ["update failed", "tolerance pending"]);
    case.probe("ensemble").exits(0);
    case.probe("tolerance").exits(0);
    assert_eq!(identity("--build same", 0), ["update passed", "tolerance passed"]);
    assert_eq!(identity("--build near", 1), ["update failed", "tolerance passed"]);
    assert_eq!(identity("--build far", 1), ["update failed", "tolerance failed"]);
}

#[test]
fn another_output_interval_is_compared_at_the_common_times() {
    for (rows, status, words) in [
        ("'0,1.5,7.5', '18,4.5,7.5'", 0, "2 fields, 2 steps"),
        ("'0,1.5,7.5', '3,9.5,9.5', '12,3.5,7.5', '18,4.5,7.5'", 0, "2 fields, 3 steps"),
        ("'0,1.5,7.5', '18,4.6,7.5'", 1, "t in out differs from step 3 (time 18)"),
        ("'0,1.5,7.5', '12,3.5,7.5'", 1, "2 of 4 steps"),
        ("'0,1.5,7.5', '6,2.5,7.5', '12,3.5,7.5', '18,4.5,7.50'", 2, "write at the same times"),
    ] {
        let case = table_model(&format!("[modes.output]\nvars.rows = [{rows}]"));
        case.probe("identity").exits(status).says(words);
    }
}

#[test]
fn a_restart_that_restarted_nothing_is_no_pass() {
    let _transcript = Transcript::start();
    for mode in [
        "from_base = ['out.csv']\ncommand = 'touch out.csv'",
        "from_base = ['out.csv']\ncommand = 'echo >> out.csv'\nafter = 6",
        "from_base = ['out.csv']",
        "env.RESTART = 1",
        "env.RESTART = 1\nafter = 6",
    ] {
        let case = table_model(&format!("[modes.restart]\n{mode}"));
        case.probe("identity").exits(2).given(mode).snapshot();
    }
    let early = "vars.rows = ['6,2.5,7.5', '12,3.5,7.5', '18,4.5,7.5']\nafter = 12";
    let case = table_model(&format!("[modes.restart]\n{early}"));
    case.probe("identity").exits(0).snapshot();
}

#[test]
fn words_around_a_command_have_to_reach_the_model() {
    for (model, wrapper, status) in [
        ("{dir}/model", "env A=1 {command}", 0),
        ("{dir}/model $(echo 1) 2>&1 | tee log", "A=1 {command}", 0),
        ("mkdir out; {dir}/model", "export A=1; {command}", 0),
        ("mkdir out; {dir}/model", "sh -c \"{command}\"", 0),
        ("mkdir out; {dir}/model", "A=1 {command}", 2),
        ("B=1\n{dir}/model", "env {command}", 2),
        ("{dir}/model && echo done", "{command} --threads 1", 2),
    ] {
        let case = Case::new(model, &format!("[modes.openmp]\ncommand = '{wrapper}'"));
        case.script("experiments/model", r"printf 'time,t\n0,1.5\n1,2.5\n' > out.csv");
        let ended = case.probe("identity").exits(status);
        assert_eq!(ended.stdout.contains("{launcher}"), status == 2, "{ended:?}");
    }
}

#[test]
fn a_build_that_stops_early_with_status_zero_passes_no_mode() {
    let _transcript = Transcript::start();
    let case = Case::new(
        "{dir}/model {seed} {lines}",
        "vars.lines = 3\n[builds.short]\nvars.lines = 2\n[builds.mute]\ncommand = 'echo STOP'\n\
         [modes.sanitizer]\ncommand = 'env {command}'\nenv.CUDA_LAUNCH_BLOCKING = 1\n[modes.openmp]\nenv.THREADS = 1",
    );
    let model = r#"printf 'time,t\n0,1.5\n1,2.5000000000000%s\n' "$1" | head -n "$2" > out.csv"#;
    case.script("experiments/model", model);
    case.probe("identity --build mute --modes c").exits(1).snapshot_lines("^ FAILED");
    case.probe("identity --build short --modes p").exits(1).says("has 1 of 2 steps");
    case.probe("ensemble").exits(0);
    case.probe("tolerance").exits(0);
    case.probe("identity --modes boc").exits(0);
    case.probe("identity --build short --modes bocp").exits(1).says("0 passed, 4 failed");
}

/// Streams `a` and `b` with the given rows, in the base run and after the restart.
fn two_streams(base: [&str; 2], continued: [&str; 2], extra: &str) -> Ended {
    let vars = |[a, b]: [&str; 2]| format!("vars = {{ a = '{a}', b = '{b}' }}");
    let command = r"echo > state; printf 'time,t\n%b\n' {a} > a.csv; printf '%b\n' {b} > b.csv";
    let outputs = "[output.a]\nfiles = 'a.csv'\n[output.b]\nfiles = 'b.csv'";
    let (base, continued) = (vars(base), vars(continued));
    Case::of(&format!(
"{outputs}\n[model]\ncommand = \'\'\'{command}\'\'\'\n{base}\n[modes.restart]\nfrom_base = ['state']\n{continued}\n{extra}"
)).probe("identity")
}

#[test]
fn a_restart_is_judged_by_times_that_are_dates() {
    let base = [r"20200101.0,1.5\n20200101.5,2.5\n20200101.75,3.5", r"time,rain\n20200101.75,8.5"];
    for (rain, status) in [("8.5", 0), ("4.5", 1)] {
        let continued =
            [r"20200101.5,2.5\n20200101.75,3.5", &format!(r"time,rain\n20200101.75,{rain}")];
        two_streams(base, continued, "after = 20200101.25").exits(status);
    }
}

#[test]
fn a_file_without_times_does_not_make_a_restart_pass() {
    let _transcript = Transcript::start();
    let (base, continued) =
        ([r"0,1.5\n6,2.5\n12,3.5", r"depth\n9.5"], [r"6,0.5\n12,0.5", r"depth\n9.5"]);
    two_streams(base, continued, "after = 12").exits(2).snapshot();
}

#[test]
fn a_stream_that_lacks_the_restarts_own_time_gets_advice() {
    let _transcript = Transcript::start();
    let base = [r"0,1.5\n6,2.5\n12,3.5", r"time,mean\n6,2.25\n12,3.25"];
    let continued = [r"6,2.5\n12,3.5", r"time,mean\n12,3.25"];
    two_streams(base, continued, "").exits(1).says("after = 6").snapshot();
    two_streams(base, continued, "after = 6").exits(0);
}

#[test]
fn a_model_that_turned_into_nan_passes_no_mode() {
    let _transcript = Transcript::start();
    let case = table_model("[modes.base]\n[modes.repeat]");
    case.edit("'18,4.5,7.5'", "'18,NaN,7.5'");
    case.probe("identity").exits(1).says("0 passed, 2 failed").says("at step 3").snapshot();
}

#[test]
fn a_mode_may_waive_variables_with_a_reason() {
    let rows = BASE.replace("7.5", "7.6");
    for (waive, status, words) in [
        ("q = 'summed over ranks'", 0, "waived: q: summed over ranks"),
        ("z = 'gone'", 1, "z, which matches nothing"),
        ("q = ' '", 2, "give each pattern a reason"),
        ("'*' = 'all'", 2, "only coordinates"),
    ] {
        let case = table_model(&format!("[modes.mpi]\nvars.rows = {rows}\nwaive = {{ {waive} }}"));
        case.probe("identity").exits(status).says(words);
    }
}

#[test]
fn a_mode_with_its_own_program_is_no_test_of_a_build() {
    let _transcript = Transcript::start();
    let extra = "vars.exe = '{dir}/serial'\n[builds.new]\nvars.exe = '{dir}/new'\n[modes.mpi]\nvars.exe = '{dir}/parallel'";
    let case = Case::new(&format!("{{exe}}; {}", shell_model::SOLVE), extra);
    for name in ["serial", "new", "parallel"] {
        case.script(&format!("experiments/{name}"), &format!("# {name}"));
    }
    case.probe("identity").exits(0);
    case.probe("identity --build new").exits(2).snapshot();
    case.script("experiments/bind", "\"$@\"");
    case.edit("[builds.new]", "[builds.new]\ncommand = '{dir}/bind true; {command}'");
    case.probe("identity --build new").exits(2).snapshot();
    case.edit("[modes.mpi]", "[modes.mpi]\nbuild = 'new'");
    case.probe("identity").exits(0);
}
