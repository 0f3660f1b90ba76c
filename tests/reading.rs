//! Runs are read with no configuration: dimensions, streams, order, and what is not output.

mod common;
mod synthetic;

use common::{Scratch, Transcript};
use synthetic::{Run, cdl, rows};

/// A file of one step, whose field `name` is `value` in both cells.
fn step(scratch: &Scratch, file: &str, units: &str, time: f64, name: &str, value: f64) {
    let body = format!(
        "dimensions: time = UNLIMITED; ncells = 2; variables: double time(time); time:units = \"{units}\";
         double {name}(time, ncells); double ground(ncells); data: time = {time}; {name} = {value}, {value}; ground = 1, 2;"
    );
    cdl(scratch, file, &body);
}

const HOURS: &str = "hours since 2024-01-01";

/// The given columns of a variable's rows.
fn found(scratch: &Scratch, line: &str, variable: &str, columns: &[&str]) -> String {
    scratch.probe(&format!("stats {line} -o table.csv")).exits(0);
    let of_variable =
        rows(scratch, "table.csv").into_iter().filter(|row| row["variable"] == variable);
    of_variable
        .map(|row| columns.iter().map(|column| row[*column].as_str()).collect::<Vec<_>>().join(" "))
        .collect::<Vec<_>>()
        .join(", ")
}

#[test]
fn dimensions_come_from_metadata_then_names_then_size() {
    let cases = [
        (
            "a = 2; b = 3; c = 4; d = 5; variables: float a(a); a:units = \"days since 2000-1-1\"; float b(b); b:positive = \"up\";
             float c(c); c:units = \"degrees_north\"; float d(d); d:axis = \"X\"; float f(a, b, c, d);",
            "",
            "b=3//c=4/d=5",
            6,
        ),
        ("p = 3; q = 4; r = 2; variables: float la(p, q); la:standard_name = \"latitude\"; float f(r, p, q); f:coordinates = \"la\";", "", "r=2//p=3/q=4", 2),
        ("m = 7; s = 2; variables: int mesh; mesh:cf_role = \"mesh_topology\"; mesh:face_dimension = \"m\"; float f(m, s);", "", "s=2//m=7", 2),
        ("Time = 2; nCells = 5; nVertLevels = 3; variables: float f(Time, nCells, nVertLevels);", "", "nVertLevels=3//nCells=5", 6),
        ("ncells = 5; vertex = 3; variables: float f(ncells, vertex);", "", "vertex=3//ncells=5", 3),
        ("u = 4; v = 5000; variables: float f(u, v);", "", "u=4//v=5000", 4),
        ("time = 2; lat = 3; lon = 4; variables: float f(time, lat, lon);", "--time none --horizontal lon", "time=2/lat=3//lon=4", 6),
        ("n = 2; lat = 5; lon = 6; variables: float f(n, lat, lon);", "--time n --halo 1,lon=0:2", "//lat=3/lon=4", 2),
    ];
    for (body, flags, dimensions, count) in cases {
        let scratch = Scratch::new();
        cdl(&scratch, "lfff00010000c", &format!("dimensions: {body}"));
        assert_eq!(
            found(&scratch, &format!("lfff00010000c {flags}"), "f", &["dimensions"]),
            vec![dimensions; count].join(", "),
            "{body}"
        );
    }
}

#[test]
fn a_misspelt_dimension_or_pattern_is_refused() {
    let _transcript = Transcript::start();
    let scratch = Scratch::new();
    Run::new(0).write(&scratch, "out.nc");
    scratch.probe("stats out.nc --time tim").exits(2).snapshot();
    scratch.probe("stats out.nc --horizontal ncells").exits(2).says("'ncells'");
    scratch.probe("stats out.nc --include tmp").exits(2).snapshot();
    scratch.probe("stats out.nc --halo 6").exits(2).snapshot();
    scratch.probe("stats out.nc -o table.txt").exits(2).snapshot();
    scratch.probe("stats https://localhost/out.nc").exits(2).says("No such file");
}

#[test]
fn the_halo_and_excluded_variables_are_not_judged_in_the_candidate_either() {
    let case = synthetic::Case::new(10, |seed| Run::new(seed).with("clock", |_, _, noise| noise));
    case.tolerance("--halo 1 --exclude cl*")
        .exits(0)
        .says("time time; horizontal lat:lon; levels lev");
    case.check(Run::new(11).put("temp", (2, 1, 3), 0.0)).exits(0);
    case.check(Run::new(11).put("temp", (2, 1, synthetic::LON + 1), 0.0)).exits(1);
}

#[test]
fn files_are_ordered_by_time_whatever_their_names_and_origins() {
    let scratch = Scratch::new();
    step(&scratch, "run/out_1.nc", "days since 2024-03-01", 0.5, "t", 3.0);
    step(&scratch, "run/out_2.nc", "hours since 2024-02-28", 0.0, "t", 1.0);
    step(&scratch, "run/out_3.nc", "hours since 2024-02-28", 6.0, "t", 2.0);
    assert_eq!(
        found(&scratch, "run", "t", &["stream", "time", "mean"]),
        "out_*.nc 0.0 1.0, out_*.nc 6.0 2.0, out_*.nc 60.0 3.0"
    );
    assert_eq!(found(&scratch, "run", "ground", &["step", "timing"]), "0 static");
}

#[test]
fn files_without_times_are_in_natural_order_and_wrf_dates_count() {
    let scratch = Scratch::new();
    for number in [1, 2, 10] {
        cdl(
            &scratch,
            &format!("plain/out{number}"),
            &format!("dimensions: x = 1; variables: float f(x); data: f = {number};"),
        );
        let wrf = format!(
            "dimensions: Time = UNLIMITED; n = 19; west_east = 1; variables: char Times(Time, n); float f(Time, west_east);
             data: Times = \"0001-01-01_00:{:02}:00\"; f = {number};",
            20 - number
        );
        cdl(&scratch, &format!("wrf/wrfout_{number}"), &wrf);
    }
    assert_eq!(found(&scratch, "plain", "f", &["step", "mean"]), "0 1.0, 1 2.0, 2 10.0");
    assert_eq!(
        found(&scratch, "wrf", "f", &["time", "mean"]),
        "600.0 10.0, 1080.0 2.0, 1140.0 1.0"
    );
}

/// Two domains and a 2-D stream, named after `label`, among what else a run leaves behind.
fn icon_like(scratch: &Scratch, folder: &str, label: &str, noise: f64) {
    for hour in 0..3 {
        for (part, name, value) in
            [("3d_DOM01", "t", 1.0), ("3d_DOM02", "t", 2.0), ("2d_DOM01", "ps", 3.0)]
        {
            step(
                scratch,
                &format!("{folder}/{label}_{part}_{hour:04}.nc"),
                HOURS,
                hour.into(),
                name,
                value * (1.0 + noise),
            );
        }
    }
    step(scratch, &format!("{folder}/{label}_restart_0002.nc"), HOURS, 2.0, "t", 4.0 + noise);
    step(scratch, &format!("{folder}/init.nc"), HOURS, 0.0, "t", 5.0 + noise);
    scratch.write(&format!("{folder}/timers.txt"), format!("step seconds\n1 {noise}\n2 0.5\n"));
    scratch.write(&format!("{folder}/model.nml"), "&run nsteps = 3 /\n");
}

#[test]
fn streams_are_found_and_matched_whatever_the_runs_are_called() {
    let scratch = Scratch::new();
    icon_like(&scratch, "ref", "control", 0.0);
    icon_like(&scratch, "m1", "seed17", 1e-14);
    icon_like(&scratch, "gpu", "daint", -1e-14);
    scratch
        .probe("stats ref")
        .exits(0)
        .says("control_3d_DOM02_*.nc: 3 variables, 3 steps")
        .says("stream init.nc");
    assert_eq!(found(&scratch, "ref", "t", &["mean"]), "1.0, 1.0, 1.0, 2.0, 2.0, 2.0, 4.0, 5.0");
    scratch.probe("tolerance --reference ref --members m1 -o baseline").exits(0);
    let check = || scratch.probe("check --baseline baseline --candidate gpu");
    check().exits(0).says("judged daint_2d_DOM01_*.nc as the reference's control_2d_DOM01_*.nc");

    step(&scratch, "gpu/daint_3d_DOM02_0001.nc", HOURS, 1.0, "t", 2.001);
    check().exits(1).says("control_3d_DOM02_*.nc:t");
    scratch.write("gpu/daint_3d_DOM02_0001.nc", "");
    check().exits(2).says("daint_3d_DOM02_0001.nc is empty");
    (0..3).for_each(|hour| {
        std::fs::remove_file(scratch.path(&format!("gpu/daint_3d_DOM02_{hour:04}.nc"))).unwrap()
    });
    check().exits(1).says("is missing, with all of stream control_3d_DOM02_*.nc");
}

#[test]
fn a_copy_of_the_reference_beside_the_output_is_not_judged_in_its_place() {
    let _transcript = Transcript::start();
    let case = synthetic::Case::derived(Run::new);
    Run::new(11).change("temp", |_, value| value + 1.0).write(&case.scratch, "candidate/gpu.nc");
    case.check(Run::new(0)).exits(2).snapshot();
}

#[test]
fn a_static_field_is_compared_in_every_file() {
    let scratch = Scratch::new();
    for (run, noise) in [("ref", 0.0), ("m1", 1e-14), ("new", 0.0)] {
        (0..3).for_each(|hour| {
            step(&scratch, &format!("{run}/out{hour}.nc"), HOURS, hour.into(), "t", 1.0 + noise)
        });
    }
    let mut last = netcdf::append(scratch.path("new/out2.nc")).unwrap();
    last.variable_mut("ground").unwrap().put_values(&[2.0, 1.0], ..).unwrap();
    drop(last);
    scratch.probe("tolerance --reference ref --members m1 -o baseline").exits(0);
    scratch.probe("check --baseline baseline --candidate new").exits(1).says("ground");
}

#[test]
fn a_static_field_may_not_be_lost_from_some_files() {
    let _transcript = Transcript::start();
    let scratch = Scratch::new();
    for (run, noise) in [("ref", 0.0), ("m1", 1e-14), ("new", 0.0)] {
        for hour in 0..3 {
            step(&scratch, &format!("{run}/out{hour}.nc"), HOURS, hour.into(), "t", 1.0 + noise);
        }
    }
    let body = format!(
        "dimensions: time = UNLIMITED; ncells = 2; variables: double time(time);
         time:units = \"{HOURS}\"; double t(time, ncells); data: time = 2; t = 1, 1;"
    );
    cdl(&scratch, "new/out2.nc", &body);
    scratch.probe("tolerance --reference ref --members m1 -o baseline").exits(0);
    scratch.probe("stats new -o new.csv").exits(0);
    for line in ["check --baseline baseline --candidate", "diff baseline"] {
        for run in ["new", "new.csv"] {
            scratch.probe(&format!("{line} {run}")).exits(1).snapshot_lines("ground is");
        }
    }
    scratch.probe("diff ref new").exits(1).says("ground");
    scratch.probe("diff new new.csv").exits(0);
}

/// `ref` and `m1` with two hours in `a0.nc` and `a1.nc`, and their baseline.
fn two_hours() -> Scratch {
    let scratch = Scratch::new();
    for (run, noise) in [("ref", 0.0), ("m1", 1e-14)] {
        for hour in 0..2 {
            step(&scratch, &format!("{run}/a{hour}.nc"), HOURS, hour.into(), "t", 1.0 + noise);
        }
    }
    scratch.probe("tolerance --reference ref --members m1 -o baseline").exits(0);
    scratch
}

#[test]
fn a_reference_that_stopped_early_gives_no_baseline() {
    for (file, name, words) in [("a2.nc", "t", "steps 2 to 2"), ("sea.nc", "s", "stream sea.nc")] {
        let scratch = two_hours();
        step(&scratch, &format!("m1/{file}"), HOURS, 2.0, name, 1.0);
        scratch.probe("tolerance --reference ref --members m1 -o short").exits(2).says(words);
    }
}

#[test]
fn an_old_copy_does_not_stand_in_for_empty_output() {
    let scratch = Scratch::new();
    for (file, noise) in [("ref/atm.nc", 0.0), ("m1/atm.nc", 1e-14), ("new/kept/atm.nc", 0.0)] {
        let body = format!(
            "dimensions: time = UNLIMITED; ncells = 1; variables: double t(time, ncells); data: t = {}, 2;",
            1.0 + noise
        );
        cdl(&scratch, file, &body);
    }
    scratch.probe("tolerance --reference ref --members m1 -o baseline").exits(0);
    let check = "check --baseline baseline --candidate new";
    scratch.probe(check).exits(0).says("judged kept/atm.nc as the reference's atm.nc");
    cdl(
        &scratch,
        "new/atm.nc",
        "dimensions: time = UNLIMITED; ncells = 1; variables: double t(time, ncells);",
    );
    scratch.probe(check).exits(1).says("atm.nc (holds no values)");
    scratch.probe("diff ref new").exits(1);
}

#[test]
fn what_only_the_candidate_has_is_listed() {
    let scratch = two_hours();
    let raw: Vec<_> = (1..400).flat_map(|n| f64::from(n).to_be_bytes()).collect();
    for name in ["sea.01.data", "sea.02.data", "sea.03.data"] {
        scratch.write(&format!("m1/{name}"), &raw);
    }
    scratch.write("m1/ice.nc.gz", b"\x1f\x8b\x08\0");
    scratch.write("m1/energy.log", "1 2.5\n2 3.5\n");
    scratch.probe("stats ref -o m1/own.parquet").exits(0);
    let files = "ice.nc.gz, sea.01.data";
    let ended = scratch.probe("check --baseline baseline --candidate m1").exits(0);
    ended.says(&format!("unchecked stream energy.log, {files} and 2 like it"));
    let ended = scratch.probe("diff ref m1 --rtol 1e-9").exits(1);
    ended.says(&format!("only in B: {files}")).says("with all of stream energy.log");
}

#[test]
fn a_table_never_replaces_a_file_of_the_run() {
    let _transcript = Transcript::start();
    let scratch = Scratch::new();
    scratch.write("run/budget.csv", "time,energy\n0,1.5\n1,2.5\n");
    scratch.probe("stats run -o run/budget.csv").exits(2).snapshot();
    for _ in 0..2 {
        scratch.probe("stats run -o run/table.csv").exits(0).says("wrote 4 rows");
    }
}

#[test]
fn init_writes_an_experiment_that_runs() {
    let _transcript = Transcript::start();
    let scratch = Scratch::new();
    scratch.probe("model --write-initial first/init.nc").exits(0);
    let script = format!(
        "#!/bin/sh\nexec '{}' model --nsteps 64 --initial init.nc -o 'atm [a].nc'\n",
        common::PROBE
    );
    std::fs::set_permissions(
        scratch.write("first/run.sh", script),
        std::os::unix::fs::PermissionsExt::from_mode(0o755),
    )
    .unwrap();
    common::Ended::of(
        std::process::Command::new("sh").arg("run.sh").current_dir(scratch.path("first")),
    )
    .exits(0);
    scratch.probe("init first --name jet").exits(0).says("wrote experiments/jet.toml");
    scratch.probe("init first --name jet").exits(2).snapshot();
    for command in ["ensemble -n 3", "tolerance -n 3", "check"] {
        scratch.probe(command).exits(0);
    }
}

#[test]
fn each_rank_is_paired_with_its_own() {
    for (reference, member, candidate) in [
        ("ref/ref_#.nc", "m1/mem_1_#.nc", "new/gpu_1_#.nc"),
        ("0000/o.nc.000#", "0001/o.nc.000#", "0002/o.nc.000#"),
    ] {
        let scratch = Scratch::new();
        let write = |name: &str, rank: u32, factor: f64| {
            step(
                &scratch,
                &name.replace('#', &rank.to_string()),
                HOURS,
                0.0,
                "t",
                f64::from(280 + rank) * factor,
            )
        };
        for (name, noise) in [(reference, 0.0), (member, 1e-14), (candidate, -1e-14)] {
            (0..12).for_each(|rank| write(name, rank, 1.0 + noise));
        }
        let [reference, member, folder] =
            [reference, member, candidate].map(|name| name.split('/').next().unwrap());
        scratch
            .probe(&format!("tolerance --reference {reference} --members {member} -o baseline"))
            .exits(0);
        let check = || scratch.probe(&format!("check --baseline baseline --candidate {folder}"));
        check().exits(0);
        write(candidate, 11, 1.0 + 1e-9);
        check().exits(1).says("11");
    }
}

#[test]
fn a_nest_that_starts_later_is_a_stream_of_its_own() {
    let scratch = Scratch::new();
    for (domain, hour) in [(1, 0), (1, 2), (2, 1), (2, 3)] {
        step(
            &scratch,
            &format!("new_init/new_init.out_d0{domain}_{hour}.nc"),
            HOURS,
            hour.into(),
            "t",
            1.0,
        );
    }
    step(&scratch, "new_init/other.nc", HOURS, 0.0, "u", 1.0);
    let streams = "*.out_d01_*.nc 0, *.out_d01_*.nc 1, *.out_d02_*.nc 0, *.out_d02_*.nc 1";
    assert_eq!(found(&scratch, "new_init", "t", &["stream", "step"]), streams);
}

#[test]
fn linked_output_is_read_and_never_overwritten() {
    let _transcript = Transcript::start();
    let scratch = Scratch::new();
    step(&scratch, "scratch/sea.nc", HOURS, 0.0, "salt", 35.0);
    scratch.write("data/budget.csv", "time,energy\n0,1.5\n1,2.5\n");
    for (target, link) in [
        ("scratch", "run/ocean"),
        ("scratch", "run/input"),
        (".", "run/up"),
        ("data/budget.csv", "text/budget.csv"),
        ("scratch/sea.nc", "run/land.nc"),
    ] {
        std::os::unix::fs::symlink(scratch.root().join(target), scratch.path(link)).unwrap();
    }
    assert_eq!(found(&scratch, "run", "salt", &["stream"]), "land.nc, ocean/sea.nc");
    scratch.probe("stats run").says("by digest: input/");
    scratch.probe("stats text -o data/budget.csv").exits(2).snapshot();
}

#[test]
fn a_marker_that_the_type_cannot_hold_masks_nothing() {
    let scratch = Scratch::new();
    cdl(
        &scratch,
        "out.nc",
        "dimensions: x = 3; variables: byte b(x); b:missing_value = -999; data: b = 2, 25, 3;",
    );
    assert_eq!(found(&scratch, "out.nc", "b", &["mean", "valid"]), "10.0 3");
}

#[test]
fn text_output_is_not_hidden_by_a_netcdf_input() {
    let scratch = Scratch::new();
    step(&scratch, "run/init.nc", HOURS, 0.0, "t", 1.0);
    scratch.write("run/budget.csv", "time,energy\n0,1.5\n1,2.5\n");
    assert_eq!(found(&scratch, "run", "energy", &["mean"]), "1.5, 2.5");
}

#[test]
fn a_run_appended_to_the_old_output_is_not_judged_by_the_old_rows() {
    let _transcript = Transcript::start();
    let scratch = Scratch::new();
    let rows = |last: &str| format!("1.5000000000000000\n2.500000000000{last}\n");
    scratch.write("ref/energy", rows("0000"));
    scratch.write("m1/energy", rows("0100"));
    scratch.probe("tolerance --reference ref --members m1 -o baseline").exits(0);
    scratch.write("new/energy", rows("0000") + "1.5\n9.9\n");
    scratch
        .probe("check --baseline baseline --candidate new")
        .exits(1)
        .says("at step 2")
        .snapshot_lines("differs");
    scratch.write("new/energy", rows("0000") + "3.5\n");
    scratch
        .probe("check --baseline baseline --candidate new")
        .exits(0)
        .says("unchecked steps 2 to 2");
    scratch.probe("check --baseline baseline new").exits(2).says("--candidate new");
}
