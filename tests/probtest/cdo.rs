//! `cdo-table` and `cdo-table-reader`.

use crate::Project;
use crate::common::Transcript;
use crate::synthetic::cdl;

const WRITE: &str = "cdo-table --cdo-table-file tables/cdo.csv";
const READ: &str = "cdo-table-reader --cdo-table-file tables/cdo.csv";

fn write_step(project: &Project, name: &str, time: u32, t: &str, q: &str) {
    let body = format!(
        "dimensions: time = UNLIMITED; lev = 2; cell = 2;
         variables: double time(time), T(time, lev, cell), height(cell); float Q(time, cell);
           T:_FillValue = -9.;
         data: time = {time}; height = 1, 2; T = {t}; Q = {q};"
    );
    cdl(project, name, &body);
}

/// The names are not in the order of time.
fn with_runs() -> Project {
    let project = Project::new();
    write_step(&project, "ref/b.nc", 0, "280, 290, _, 1e-17", "0.1, 0.2");
    write_step(&project, "ref/a.nc", 6, "281, -291, _, 3", "0.3, 0");
    write_step(&project, "m1/b.nc", 0, "280.00000000001, 290, _, 5e-17", "0.1, 0.2000001");
    write_step(&project, "m1/a.nc", 6, "281.000001, -291.1, _, 4", "0.30001, 0");
    project
}

#[test]
fn the_table_is_probtests() {
    let project = with_runs();
    project.run(WRITE).exits(0);
    // As probtest 3.5 wrote it for these files.
    let expected = "time,,0,0,0,0,0,0,0,0,0,1,1,1,1,1,1,1,1,1\n\
        statistic,,rel_diff,1e-14,1e-12,1e-10,1e-08,1e-06,0.0001,0.01,1,rel_diff,1e-14,1e-12,1e-10,1e-08,1e-06,0.0001,0.01,1\n\
        file_ID,variable,,,,,,,,,,,,,,,,,,\n\
        grid:*.nc,Q,5.21540641784668e-07,0.5,0.0,0.0,0.0,0.5,0.0,0.0,0.0,3.3279258786933497e-05,0.5,0.0,0.0,0.0,0.0,0.5,0.0,0.0\n\
        grid:*.nc,T,3.573014899822218e-14,0.75,0.25,0.0,0.0,0.0,0.0,0.0,0.0,0.3333333333333333,0.25,0.0,0.0,0.25,0.0,0.0,0.25,0.25\n";
    assert_eq!(project.read("tables/cdo.csv"), expected);
}

#[test]
fn no_difference_is_hidden() {
    let project = with_runs();
    // probtest takes a value that vanishes or goes missing for equal, and leaves out those beyond 1.
    for (t, largest) in [
        ("0, 290, _, 0", 1),
        ("_, 290, _, 0", 999),
        ("280, 290, _, 1", 999),
        ("1120, 290, _, 0", 3),
    ] {
        write_step(&project, "m1/b.nc", 0, t, "0.1, 0.2");
        project.run(WRITE).exits(0);
        let row = &project.rows("tables/cdo.csv")[1];
        let start = format!("grid:*.nc,T,{largest}.0,0.75,0.0,0.0,0.0,0.0,0.0,0.0,0.25,");
        assert!(row.starts_with(&start), "{row}");
    }
}

#[test]
fn runs_that_do_not_match_are_refused() {
    let _transcript = Transcript::start();
    let project = with_runs();
    project.run("cdo-table --cdo-table-file m1/a.nc").exits(2).snapshot();
    project.run(&format!("{WRITE} --member-id 2")).exits(2).snapshot();
    cdl(
        &project,
        "m1/a.nc",
        "dimensions: time = 1; cell = 2; variables: double time(time), Q(time, cell); data: time = 6;",
    );
    project.run(WRITE).exits(2).snapshot();
    std::fs::remove_file(project.path("m1/a.nc")).unwrap();
    project.run(WRITE).exits(2).snapshot();
    assert!(!project.root().join("tables/cdo.csv").exists());
}

#[test]
fn the_reader_prints_what_is_asked_for() {
    let _transcript = Transcript::start();
    let project = with_runs();
    project.run(WRITE).exits(0);
    let chosen =
        project.run(&format!("{READ} --variables T --times 1 --file-id grid:*.nc")).exits(0);
    assert_eq!(chosen.says("T 1 3.33e-1").stdout.lines().count(), 3);
    // The command reads the sections that its name starts with.
    project.edit("probtest.json", |text| {
        text.replacen('{', r#"{"cdo-table": {"histogram": true},"#, 1)
    });
    let all = project.run(READ).exits(0).snapshot();
    project.edit("tables/cdo.csv", |text| {
        text.replace(',', ";").replace("1e-08", "1,00E-08").replace('\n', "\r\n")
    });
    assert_eq!(project.run(READ).exits(0).stdout, all.stdout);
    project.run(&format!("{READ} --variables T,U")).exits(2).snapshot();
    project.run(&format!("{READ} --times 2")).exits(2).snapshot();
}
