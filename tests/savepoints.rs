//! A failure is told where it began in the run, whatever the names of groups and files.

mod common;
mod hdf5_files;
mod synthetic;

use common::Scratch;
use hdf5_files::{Storage, Writer};

/// In the order of execution, which is not the alphabet's.
const SAVEPOINTS: [&str; 5] = ["zeta", "step9", "step10", "mid", "alpha"];

/// The bug starts at the third savepoint, and grows.
fn values(savepoint: usize, member: u32, has_bug: bool) -> Vec<f64> {
    let bug = if has_bug && savepoint >= 2 { 1e-10 * 10f64.powi(savepoint as i32) } else { 0.0 };
    let noise = |cell: u32| 1e-12 * f64::from(cell * member).sin();
    (0..600).map(|cell| 280.0 + f64::from(cell).cos() + noise(cell) + bug).collect()
}

fn hdf5(scratch: &Scratch, run: &str, member: u32, has_bug: bool) {
    let file = Writer::create(&scratch.path(&format!("{run}/out.h5")));
    for (number, name) in SAVEPOINTS.iter().enumerate() {
        file.doubles(
            &format!("{name}/u"),
            &[600],
            Storage::Contiguous,
            &values(number, member, has_bug),
        );
    }
}

fn netcdf(scratch: &Scratch, run: &str, member: u32, has_bug: bool) {
    let group = |(number, name)| {
        let values = Vec::from_iter(values(number, member, has_bug).iter().map(f64::to_string));
        format!("group: {name} {{ variables: double u(x); data: u = {}; }}\n", values.join(","))
    };
    let groups: String = SAVEPOINTS.iter().enumerate().map(group).collect();
    synthetic::cdl(scratch, &format!("{run}/out.nc"), &format!("dimensions: x = 600; {groups}"));
}

#[test]
fn the_first_savepoint_that_fails_is_named() {
    for write in [hdf5, netcdf] {
        let scratch = Scratch::new();
        (0..5).for_each(|member| write(&scratch, &format!("m{member}"), member, false));
        write(&scratch, "bug", 0, true);
        scratch.probe("tolerance --reference m0 --members m1 m2 m3 m4 -o baseline").exits(0);
        let check = "check --baseline baseline --candidate bug";
        scratch.probe(check).exits(1).says("savepoint step10");
        let explain = "explain --baseline baseline --reference m0 --candidate bug --format json";
        let found = scratch.probe(explain).exits(1).json();
        assert_eq!([&found["savepoint"], &found["first"]["variable"]], ["step10", "step10/u"]);
        assert_eq!(found["patterns"][0]["kind"], "offset");
        assert!(found["others"][0].is_null(), "{found}");
        for line in [check, "diff m0 bug", "diff baseline bug"] {
            let json = scratch.probe(&format!("{line} --format json")).exits(1).json();
            let names = [0, 1, 2].map(|at| json["variables"][at]["variable"].as_str().unwrap());
            assert_eq!(names, ["step10/u", "mid/u", "alpha/u"], "{line}");
            assert_eq!(json["savepoint"], "step10", "{line}");
        }
    }
}

/// The history differs from its third step on, and so does a restart file that was written later.
fn with_restart(scratch: &Scratch, restart_time: &str) {
    for (run, late) in [("a", 1), ("b", 2)] {
        let time = "dimensions: time = UNLIMITED; variables: double time(time);";
        let history = format!(
            "{time} time:units = \"hours since 2000-01-01\"; double u(time); double v(time);
             data: time = 0, 1, 2, 3, 4; u = 1, 1, {late}, {late}, {late}; v = 1, 1, 1, {late}, 1;"
        );
        synthetic::cdl(scratch, &format!("{run}/history.nc"), &history);
        let restart = format!("{time} double p(time); {restart_time} p = {late};");
        synthetic::cdl(scratch, &format!("{run}/a_restart.nc"), &restart);
    }
}

#[test]
fn a_restart_file_takes_its_place_in_time() {
    for (restart_time, expected) in [
        ("time:units = \"minutes since 2000-01-01\"; data: time = 150;", ["u", "p", "v"]),
        ("data: time = 0;", ["u", "v", "p"]),
    ] {
        let scratch = Scratch::new();
        with_restart(&scratch, restart_time);
        let json = scratch.probe("diff a b --format json").exits(1).json();
        assert_eq!(
            [0, 1, 2].map(|at| json["variables"][at]["variable"].as_str().unwrap()),
            expected
        );
    }
}

#[test]
fn one_step_narrows_the_report_and_not_the_verdict() {
    let scratch = Scratch::new();
    with_restart(&scratch, "data: time = 0;");
    scratch.probe("stats a -o a.parquet").exits(0);
    for reference in ["a", "a.parquet"] {
        let listed = |flags: &str| {
            let ended =
                scratch.probe(&format!("diff {reference} b {flags}")).exits(1).says("DIFFERENT");
            ["u", "v"].map(|name| ended.stdout.contains(&format!("{name} in history.nc: 1 of 1 ")))
        };
        assert_eq!(listed("--step 1"), [false, false]);
        assert_eq!(listed("--step 3"), [true, true]);
        assert_eq!(listed("--step 3 --fortran"), [true, false]);
        scratch.probe(&format!("diff {reference} b --step 5")).exits(2).says("5 steps");
    }
}
