//! Judging a single-precision build against a float64 reference.

mod common;
mod shell_model;

use common::Transcript;
use shell_model::Case;

const SINGLE: &str = "--precision single --output-precision single";
const SHORT: &str = "--initial init.nc --nsteps 32 --output-steps 0,2,8";

/// A float64 build and a single-precision one. `$BUG` plants a bug in both.
fn side_by_side() -> Case {
    let case = Case::of(&format!(
        r#"
        [model]
        command = "{{probe}} model {SHORT} --bug {{bug}} {{flags}}"
        inputs = ["init.nc"]
        vars = {{ bug = "none", flags = [] }}
        [ensemble]
        members = 5
        fields = {{ "init.nc" = ["h", "u", "v", "q"] }}
        [builds.fma]
        vars = {{ bug = "${{BUG:-none}}", flags = ["--variant", "fma"] }}
        [builds.sp]
        precision = "single"
        vars = {{ bug = "${{BUG:-none}}", flags = {:?} }}
        "#,
        Vec::from_iter(SINGLE.split(' '))
    ));
    case.probe("model --write-initial experiments/init.nc").exits(0);
    case
}

fn with_bug(case: &Case, bug: &str, line: &str) -> common::Ended {
    common::Ended::of(case.command(line.split(' ')).env("BUG", bug))
}

#[test]
fn each_build_is_judged_at_its_own_precision() {
    let _transcript = Transcript::start();
    let case = side_by_side();
    case.probe("ensemble").exits(0);
    case.probe("tolerance").exits(0);
    case.probe("check --build sp").exits(2).says("probe ensemble").says("case@single");
    case.probe("check --build sp --baseline tolerances/case").exits(2).snapshot();
    case.probe("ensemble case@single").exits(0);
    case.probe("tolerance experiments/case.toml@single").exits(0);
    case.probe("check --build sp --html sp.html").exits(0).says("at single precision");
    assert!(case.read("sp.html").contains("at single precision"));
    with_bug(&case, "half-life", "check --build sp").exits(1);

    assert_eq!(
        case.probe("check --build fma --format json").exits(0).json()["precision"],
        "reference"
    );
    with_bug(&case, "single-literal", "check --build fma").exits(1);

    case.edit("precision = \"single\"", "");
    case.probe("check --build sp")
        .exits(1)
        .says("stored as float32")
        .snapshot_lines("hint|note.*precision");
}

#[test]
fn a_suite_derives_both_baselines_and_a_sound_single_build_widens_only_its_own() {
    let case = side_by_side();
    case.edit("members = 5", "members = 5\nbuilds = ['sp']");
    case.edit("[builds.fma]", "[modes.near]\ncompare = 'tolerance'\nbuild = 'sp'\n[builds.fma]");
    let suite = case.probe("suite --refresh --format json").exits(0).json();
    let items = |at: usize| {
        let items = suite["experiments"][at]["items"].as_array().unwrap().iter();
        Vec::from_iter(items.map(|item| item["name"].as_str().unwrap()))
    };
    assert_eq!(items(0), ["refresh", "check fma"]);
    assert_eq!(items(1), ["refresh", "check sp", "mode near (sp)"]);
    case.probe("identity --build sp --modes near").exits(0);
    assert_eq!(case.probe("check --build sp --format json").json()["members"], 6);
    assert_eq!(
        with_bug(&case, "single-literal", "check --build fma --format json").exits(1).json()["members"],
        5
    );
}

#[test]
fn a_misplaced_or_too_fine_declaration_is_refused() {
    let _transcript = Transcript::start();
    let case = side_by_side();
    case.edit("members = 5", "single_amplitude = 1e-9");
    case.probe("ensemble --dry-run").exits(2).says("single_amplitude").says("at least 5e-7");
    case.edit("single_amplitude = 1e-9", "");
    case.edit("[model]", "[model]\nprecision = 'single'");
    case.probe("ensemble --dry-run").exits(2).snapshot();
}

#[test]
fn runs_made_by_hand_need_the_flag_and_the_noise() {
    let _transcript = Transcript::start();
    let case = Case::of("");
    let run = |initial: &str, name: &str, flags: &str| {
        let output = case.path(&format!("{name}/out.nc"));
        let short = SHORT.replace("init.nc", initial);
        case.probe(&format!("model {short} {flags} -o {}", output.display())).exits(0);
    };
    case.probe("model --write-initial init.nc").exits(0);
    run("init.nc", "ref", "");
    for (baseline, amplitude) in [("fine", 1e-14), ("loud", 1e-6)] {
        for seed in 1..=5 {
            let noise = format!("--variables h,u,v,q --seed {seed} --amplitude {amplitude:e}");
            case.probe(&format!("perturb init.nc -o noisy.nc {noise}")).exits(0);
            run("noisy.nc", &format!("m{seed}"), "");
        }
        let runs = "--reference ref --members m1 m2 m3 m4 m5";
        case.probe(&format!("tolerance {runs} --amplitude {amplitude:e} -o {baseline}")).exits(0);
    }
    let check = |baseline: &str, flags: &str| {
        case.probe(&format!("check --candidate new --baseline {baseline} {flags}"))
    };
    run("init.nc", "new", SINGLE);
    check("loud", "--precision single").exits(0).says("noise of 1e-6");
    check("loud", "")
        .exits(1)
        .says("stored as float32 instead of float64")
        .says("--precision single");
    check("fine", "--precision single").exits(2).snapshot().says("--amplitude 1e-6");
    case.probe("tolerance --reference ref --members m1 new -o no")
        .exits(2)
        .says("stored as float32");

    run("init.nc", "new", "--precision single");
    check("loud", "--precision mixed").exits(0);
    check("fine", "").exits(1);
    case.probe(&format!(
        "model --initial init.nc --nsteps 8 --output-steps 0,2 {SINGLE} -o new/out.nc"
    ))
    .exits(0);
    check("loud", "--precision single").exits(1).says("incomplete");
}

/// Sea temperatures beside an undeclared land value that float32 holds exactly.
fn write_sea<T: netcdf::NcTypeDescriptor>(case: &Case, run: &str, sea: impl Fn(f64) -> f64) {
    let mut file = netcdf::create(case.path(&format!("{run}/out.nc"))).unwrap();
    file.add_dimension("time", 2).unwrap();
    file.add_dimension("ncells", 400).unwrap();
    let value = |at: usize| if at.is_multiple_of(4) { 1e8 } else { sea(290.0 + (at as f64).sin()) };
    let mut sst = file.add_variable::<T>("sst", &["time", "ncells"]).unwrap();
    sst.put_values(&Vec::from_iter((0..800).map(value)), ..).unwrap();
}

#[test]
fn a_marker_does_not_set_the_rounding_of_float32() {
    let case = Case::of("");
    write_sea::<f64>(&case, "ref", |sst| sst);
    for seed in 1..=3 {
        let noisy = |sst: f64| sst * (1.0 + 1e-6 * (1e4 * sst * f64::from(seed)).sin());
        write_sea::<f64>(&case, &format!("m{seed}"), noisy);
    }
    case.probe("tolerance --reference ref --members m1 m2 m3 --amplitude 1e-6 -o loud").exits(0);
    for (warming, status) in [(0.0, 0), (1.0, 1)] {
        write_sea::<f32>(&case, "new", |sst| sst + warming);
        case.probe("check --baseline loud --candidate new --precision single").exits(status);
    }
}

/// All in float64: a field with noise from `seed`, its times, and the constants `g`, `area` and `date`.
fn write_timed(case: &Case, run: &str, seed: f64, units: &str, times: &[f64], constants: [f64; 3]) {
    let mut file = netcdf::create(case.path(&format!("{run}/out.nc"))).unwrap();
    file.add_unlimited_dimension("time").unwrap();
    file.add_dimension("ncells", 50).unwrap();
    let mut time = file.add_variable::<f64>("time", &["time"]).unwrap();
    time.put_attribute("units", units).unwrap();
    time.put_values(times, 0..times.len()).unwrap();
    let cells = (0..50 * times.len()).map(|at| (at % 50) as f64);
    let cells = cells.map(|at| (290.0 + at.sin()) * (1.0 + 1e-6 * (seed * at).sin()));
    let mut field = file.add_variable::<f64>("T", &["time", "ncells"]).unwrap();
    field.put_values(&Vec::from_iter(cells), (0..times.len(), ..)).unwrap();
    for (name, value) in ["g", "area", "date"].into_iter().zip(constants) {
        file.add_variable::<f64>(name, &["ncells"]).unwrap().put_values(&[value; 50], ..).unwrap();
    }
}

#[test]
fn times_and_constants_may_come_from_float32_but_steps_may_not_move() {
    let exact = [9.80665, 5.100_644_719e14, 20_241_230.0];
    let single = exact.map(|value| f64::from(value as f32));
    // A float32 clock after that many time steps of 0.1.
    let clock = |steps: &[usize]| {
        Vec::from_iter(steps.iter().map(|&count| f64::from((0..count).fold(0f32, |t, _| t + 0.1))))
    };
    for units in ["seconds since 2000-01-01", "1"] {
        let case = Case::of("");
        for (seed, run) in (0..).zip(["ref", "m1", "m2", "m3"]) {
            write_timed(&case, run, seed.into(), units, &[0.0, 30.0, 60.0, 90.0], exact);
        }
        case.probe("tolerance --reference ref --members m1 m2 m3 --amplitude 1e-6 -o loud")
            .exits(0);
        let check = |times: &[f64], constants, flags: &str| {
            write_timed(&case, "new", 4.0, units, times, constants);
            case.probe(&format!("check --baseline loud --candidate new {flags}"))
        };
        let (sound, declared) = (clock(&[0, 300, 600, 900]), "--precision single");
        check(&sound, single, declared).exits(0);
        check(&sound, exact, "").exits(1);
        check(&[0.0, 30.0, 60.0, 90.0], single, "").exits(1);
        for steps in [&[0, 300, 600, 901][..], &[0, 300, 900], &[300, 600, 900, 1200]] {
            check(&clock(steps), single, declared).exits(1);
        }
        check(&[0.0, 30.0, 60.0, 90.0001], single, declared).exits(1);
        check(&sound, [9.807_f32.into(), single[1], single[2]], declared).exits(1);
        check(&sound, [single[0], single[1], 20_241_228.0], declared).exits(1).says("date");
    }
}
