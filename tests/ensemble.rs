//! `probe ensemble` as a whole: perturbed input, sound builds, growth, and being killed.

mod common;
mod shell_model;

use std::process::Stdio;
use std::time::{Duration, Instant};

use rand::{RngExt, SeedableRng};
use shell_model::Case;

fn bundled(ensemble: &str) -> Case {
    let case = Case::of(&format!(
        "[model]\ncommand = '{{probe}} model --initial init.nc --nlon 32 --nlat 16 --nsteps 64 -o out.nc --variant {{variant}}'\n\
         inputs = ['init.nc']\nvars.variant = 'reference'\n[builds.fast]\nvars.variant = 'fast-math'\n\
         [ensemble]\nmembers = 3\nfields.'init.nc' = ['h', 'u']\n{ensemble}"
    ));
    case.probe("model --nlon 32 --nlat 16 --write-initial experiments/init.nc").exits(0);
    case
}

fn tables(case: &Case) -> Vec<Vec<u8>> {
    let runs = ["reference", "member-001", "member-002", "member-003"];
    runs.map(|run| {
        std::fs::read(case.root().join(format!("ensembles/case/{run}/table.parquet"))).unwrap()
    })
    .into()
}

#[test]
fn members_are_perturbed_by_their_recorded_seeds() {
    let case = bundled("keep_output = true\nbuilds = ['fast']");
    let original = std::fs::read(case.path("experiments/init.nc")).unwrap();
    let runs = case.probe("ensemble --format json").exits(0).json()["runs"].clone();
    assert_eq!((&runs[2]["amplitude"], &runs[4]["name"]), (&1e-14.into(), &"build-fast".into()));
    let read = |name: &str| std::fs::read(case.root().join(name)).unwrap();
    assert_eq!(read("experiments/init.nc"), original);
    assert_eq!(read("ensembles/case/reference/run/init.nc"), original);

    case.probe(&format!(
        "perturb experiments/init.nc -o again.nc --variables h,u --seed {}",
        runs[2]["seed"]
    ))
    .exits(0);
    let values = |name: &str| {
        netcdf::open(case.root().join(name))
            .unwrap()
            .variable("h")
            .unwrap()
            .get_values::<f64, _>(..)
            .unwrap()
    };
    assert_eq!(values("again.nc"), values("ensembles/case/member-002/run/init.nc"));
    assert_eq!(tables(&case).into_iter().collect::<std::collections::HashSet<_>>().len(), 4);
    assert_ne!(case.table("build-fast").series, case.table("reference").series);

    case.edit("'u'", "'uu'");
    case.probe("ensemble").exits(2).says("uu");
}

#[test]
fn until_stable_goes_on_after_a_surprise_and_stops_at_its_cap() {
    // Member 5 lies a thousand times further out than the rest.
    let model = "[ {member} = 5 ] && d=0000010 || d=0000000; printf 'time,t\\n0,1.5000000000000000\\n1,2.5%s%02d000000\\n' $d $(({member} > 0)) > out.csv";
    let case = Case::new(model, "");
    let grow = |cap: usize, status| {
        case.probe(&format!("ensemble --until-stable --streak 4 --max-members {cap} --format json"))
            .exits(status)
            .json()["stability"]
            .clone()
    };
    let capped = grow(8, 2);
    assert_eq!((&capped["members"], &capped["streak"]), (&8.into(), &3.into()));
    let stable = grow(50, 0);
    assert_eq!((&stable["members"], &stable["surprises"]), (&9.into(), &vec!["member-005"].into()));
    case.edit("$(({member} > 0))", "0");
    case.edit("d=0000010", "d=0000000");
    case.probe("ensemble --until-stable").exits(2);
}

#[test]
fn being_killed_at_any_moment_changes_no_table() {
    let clean = bundled("");
    let start = Instant::now();
    clean.probe("ensemble").exits(0);
    // Only the choice of moments depends on this time.
    let whole = start.elapsed().min(Duration::from_secs(1));
    let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(9);
    let case = bundled("");
    for round in 0..12 {
        let flags = if round % 3 == 0 { &["ensemble", "--fresh"][..] } else { &["ensemble"] };
        let mut probe =
            case.command(flags).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        std::thread::sleep(whole.mul_f64(random.random()));
        probe.kill().unwrap();
        probe.wait().unwrap();
        if round % 3 == 2 {
            case.probe("ensemble").exits(0);
            assert!(tables(&case) == tables(&clean), "round {round}");
        }
    }
}

#[test]
fn float32_noise_on_a_model_that_computes_in_float64_has_to_be_asked_for() {
    let case = bundled("");
    let (double, single) = (case.path("experiments/init.nc"), case.path("single.nc"));
    let (from, mut to) = (netcdf::open(&double).unwrap(), netcdf::create(&single).unwrap());
    for dimension in from.dimensions() {
        to.add_dimension(&dimension.name(), dimension.len()).unwrap();
    }
    for variable in from.variables() {
        let names = Vec::from_iter(variable.dimensions().iter().map(|own| own.name()));
        let names = Vec::from_iter(names.iter().map(String::as_str));
        let values = variable.get_values::<f32, _>(..).unwrap();
        to.add_variable::<f32>(&variable.name(), &names).unwrap().put_values(&values, ..).unwrap();
    }
    drop((from, to));
    std::fs::rename(single, double).unwrap();
    case.probe("ensemble").exits(0);
    case.probe("tolerance").exits(2).says("amplitude = 1e-6");
    assert!(!case.path("tolerances/case").exists());

    case.edit("members = 3", "members = 3\namplitude = 1e-6");
    case.probe("ensemble").exits(0);
    case.probe("tolerance").exits(0).says("coarse noise");
    // An accepted baseline has made the choice too.
    case.edit("amplitude = 1e-6", "");
    case.probe("ensemble").exits(0);
    case.probe("tolerance").exits(0).says("coarse noise");
}
