//! Each limit that the docs state, tried just past it. Large files are sparse or never filled.
//!
//! The limits of Zarr and of NumPy's header are tested in `damage.rs`, and GRIB's in `grib.rs`.

mod common;
mod shell_model;
mod synthetic;

use std::fs::File;

use common::{Ended, Scratch};
use shell_model::{Case, SOLVE};

/// Writes `start`, and extends the file to `len` bytes with a hole.
fn sparse(scratch: &Scratch, name: &str, start: impl AsRef<[u8]>, len: u64) {
    File::options().write(true).open(scratch.write(name, start)).unwrap().set_len(len).unwrap();
}

#[track_caller]
fn refused(scratch: &Scratch, name: &str, limit: &str) {
    for command in [format!("stats {name}"), format!("diff {name} {name}")] {
        scratch.probe(&command).exits(2).says(name).says(limit);
    }
}

#[test]
fn a_netcdf_file_has_limits_on_steps_rows_dimensions_groups_and_unfilled_values() {
    let scratch = Scratch::new();
    let nested = format!("{} variables: double t; {}", "group: g {".repeat(33), "}".repeat(33));
    for (body, limit) in [
        ("dimensions: time = 10000001; variables: float t(time);", "limit of 10000000"),
        (&nested, "limit of 32"),
        (
            "dimensions: y = 641; x = 6700417; variables: float t(y, x); t:_ChunkSizes = 1, 1000;",
            "far more than",
        ),
    ] {
        synthetic::cdl(&scratch, "out.nc", body);
        refused(&scratch, "out.nc", limit);
    }
    let mut file = netcdf::create_with(scratch.path("rank.nc"), netcdf::Options::empty()).unwrap();
    file.add_dimension("a", 1).unwrap();
    file.add_variable::<f32>("t", &["a"; 33]).unwrap();
    drop(file);
    refused(&scratch, "rank.nc", "the limit is 32");

    let rows = "dimensions: time = 10000000; variables: float t(time), q(time), ground;";
    synthetic::cdl(&scratch, "out.nc", rows);
    scratch.probe("stats out.nc").exits(2).says("20000001 rows");
}

#[test]
fn an_array_that_is_read_whole_may_have_4_gib() {
    let scratch = Scratch::new();
    let header = "{'descr': '<f8', 'fortran_order': True, 'shape': (3, 178956971)}";
    let start = [b"\x93NUMPY\x01\0\x76\0", format!("{header:118}").as_bytes()].concat();
    sparse(&scratch, "a.npy", start, 128 + (4 << 30) + 8);
    refused(&scratch, "a.npy", "4 GiB");
    scratch.probe("perturb a.npy -o b.npy --variables values --seed 1").exits(2).says("4 GiB");
}

#[test]
fn metadata_has_a_limit_on_its_size() {
    let scratch = Scratch::new();
    sparse(&scratch, "a.zarr/.zarray", "{", (1 << 30) + 1);
    refused(&scratch, "a.zarr", "1024 MB");

    let meta = "nDims = [ 1 ]; dimList = [ 2, 1, 2 ]; dataprec = [ 'float64' ]; nrecords = [ 1 ];";
    let meta = meta.to_owned() + &" ".repeat((1 << 20) - meta.len());
    scratch.write("mitgcm/T.data", [0; 16]);
    scratch.write("mitgcm/T.meta", &meta);
    scratch.probe("stats mitgcm").exits(0);
    scratch.write("mitgcm/T.meta", meta + " ");
    refused(&scratch, "mitgcm", "T.meta is larger than the limit of 1 MB");
}

#[test]
fn text_has_limits_on_its_size() {
    let scratch = Scratch::new();
    let rows = "time,t\n".to_owned() + &"1,1.5\n".repeat(30_000);
    sparse(&scratch, "out.csv", &rows, (4 << 30) + 1);
    refused(&scratch, "out.csv", "4 GB");
    sparse(&scratch, "in.csv", &rows, (256 << 20) + 1);
    scratch.probe("perturb in.csv -o copy.csv --variables t --seed 1").exits(2).says("256 MB");
    sparse(&scratch, "model.nml", "&run /\n", (16 << 20) + 1);
    scratch.probe("model model.nml").exits(2).says("model.nml").says("16 MB");
}

#[test]
fn the_distinct_lines_of_a_log_may_hold_two_million_numbers() {
    let scratch = Scratch::new();
    let line = |number: usize| {
        let letter = |digit| char::from(b'a' + (number / 26usize.pow(digit) % 26) as u8);
        String::from_iter((0..4).map(letter)) + &" x 1.5".repeat(100) + "\n"
    };
    scratch.write("out.txt", String::from_iter((0..20_001).map(line)).repeat(2));
    scratch.probe("stats out.txt").exits(2).says("out.txt").says("limit of 2000000");
}

#[test]
fn a_fortran_file_has_a_limit_on_its_records() {
    let scratch = Scratch::new();
    let mark = 8u32.to_le_bytes();
    let record = [&mark[..], &1.5f64.to_le_bytes(), &mark].concat();
    scratch.write("out.bin", record.repeat((1 << 20) + 1));
    scratch.probe("stats out.bin").exits(2).says("out.bin").says("limit of 1048576");
}

#[test]
fn the_folders_of_a_run_may_nest_16_deep() {
    let scratch = Scratch::new();
    let write = |depth| scratch.write(&format!("run/{}out.csv", "a/".repeat(depth)), "t\n1.5\n");
    write(16);
    scratch.probe("stats run").exits(0);
    write(17);
    refused(&scratch, "run", "limit of 16");
}

fn planned(command: &str, extra: &str) -> Ended {
    Case::new(command, extra).probe("ensemble --dry-run")
}

#[test]
fn an_experiment_has_limits_on_its_size_command_members_and_chains_of_variables() {
    planned(SOLVE, &"#".repeat(1 << 20)).exits(2).says("case.toml").says("1 MB");
    planned(&"x".repeat(100_001), "").exits(2).says("case.toml").says("100 kB");
    let case = Case::new(SOLVE, "");
    case.probe("ensemble --dry-run -n 100001").exits(2).says("100000");
    case.edit("members = 3", "members = 100001");
    case.probe("ensemble --dry-run").exits(2).says("100000");

    let chain = |last: usize| {
        let links = (1..last).map(|at| format!("vars.v{at} = '{{v{}}}'\n", at + 1));
        planned("echo {seed} {v1}", &format!("{}vars.v{last} = 1", String::from_iter(links)))
    };
    chain(16).exits(0);
    chain(17).exits(2).says("more than 16");
}

#[test]
fn a_run_may_have_2000_timers() {
    let timers = "[timers]\nnamed.part = '^part(\\d+) took (\\S+)'\n[builds.new]\nenv.NEW = 1";
    let case = Case::new(&format!("{SOLVE}; seq -f 'part%g took 1.5' 2001"), timers);
    case.probe("suite --refresh").exits(2).says("limit of 2000");
}

#[test]
fn the_consistency_test_takes_2000_variables_and_200_candidates() {
    let scratch = Scratch::new();
    let summary = |name: &str, variables: usize, runs: usize| {
        let names = Vec::from_iter((0..variables).map(|at| format!("\"v{at}\""))).join(",");
        let mean = |at: usize| format!("{:e}", (at as f64).powi(2).sin());
        let means = Vec::from_iter((0..variables * runs).map(mean)).join(",");
        let body = format!(
            "dimensions: nvars = {variables}; runs = {runs};
             variables: string vars(nvars); double gm(nvars, runs);
             data: vars = {names}; gm = {means};"
        );
        synthetic::cdl(&scratch, name, &body);
        scratch.probe(&format!("ect --members {name} --candidates {name}")).exits(2)
    };
    summary("wide.nc", 2001, 30).says("the limit is 2000");
    summary("many.nc", 5, 201).says("3 to 200 candidates");
}

#[test]
fn the_bundled_model_has_limits_on_its_grid_and_blocks() {
    let scratch = Scratch::new();
    scratch.probe("model --nlat 4097").exits(2).says("4096");
    scratch.probe("model --block-size 513").exits(2).says("512");
}
