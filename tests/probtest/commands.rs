//! Each command's results, flags and configuration.

use std::process::Command;

use serde_json::{Value, json};

use crate::Project;
use crate::common::{Ended, PROBE, Scratch, Transcript};
use crate::synthetic::{Run, cdl};

#[test]
fn stats_are_in_probtests_layout_and_ordered_by_time() {
    let project = Project::new();
    for (name, time, values) in [("a", 6, "1, 2, 6, 10, 20, 60"), ("b", 0, "0, 0, 3e-5, 1, 1, 1")] {
        let body = format!(
            "dimensions: time = 1; lev = 2; cell = 3;
             variables: int time(time); float lev(lev); double t(time, lev, cell);
             data: time = {time}; lev = 0.1, 2; t = {values};"
        );
        cdl(&project, &format!("ref/{name}.nc"), &body);
    }
    project.run("stats").exits(0);
    assert_eq!(
        project.read("stats_ref.csv"),
        "time,,,0,0,0,1,1,1\nstatistic,,,mean,max,min,mean,max,min\nfile_ID,variable,height,,,,,,\n\
         grid:*.nc,t,0.1,1e-05,3e-05,0.0,3.0,6.0,1.0\ngrid:*.nc,t,2.0,1.0,1.0,1.0,30.0,60.0,10.0\n"
    );
}

#[test]
fn only_the_named_fill_is_left_out_of_probtests_rows() {
    let project = Project::new();
    let body =
        "dimensions: time = 1; cell = 3; variables: float t(time, cell); t:_FillValue = -9.f;
                double unwritten(time, cell); data: t = 1, _, 5;";
    cdl(&project, "ref/out.nc", body);
    project.run("stats --file-id grid out.nc --file-id masked *.nc").exits(0);
    let fill = ",9.969209968386869e+36".repeat(3);
    let expected = [
        "grid:out.nc,t,-1,-1.0,5.0,-9.0",
        &format!("grid:out.nc,unwritten,-1{fill}"),
        "probe:grid:out.nc,t,-1,3.0,5.0,1.0",
        "masked:*.nc,t,-1,3.0,5.0,1.0",
        &format!("masked:*.nc,unwritten,-1{fill}"),
    ];
    assert_eq!(project.rows("stats_ref.csv"), expected);

    project.edit("probtest.json", |text| {
        text.replace("\"time\",", "\"time\", \"supplement\": false,")
    });
    project.run("stats").exits(0);
    assert!(!project.read("stats_ref.csv").contains("probe:"));
}

#[test]
fn masked_short_integers_have_float32_means() {
    let project = Project::new();
    let body = "dimensions: time = 1; cell = 4; variables: short n(time, cell); n:_FillValue = -9s;
                data: n = 0, 0, _, 1;";
    cdl(&project, "ref/out.nc", body);
    project.run("stats --file-id masked *.nc").exits(0);
    assert_eq!(project.rows("stats_ref.csv"), ["masked:*.nc,n,-1,0.3333333432674408,1.0,0.0"]);
    project.write("stats_1.csv", project.read("stats_ref.csv"));
    project.run("tolerance --member-ids 1").exits(0);
    for (mean, status) in [("0.3333333134651184", 0), ("0.33334", 1)] {
        project.write(
            "stats_new.csv",
            project.read("stats_ref.csv").replace("0.3333333432674408", mean),
        );
        project.run("check").exits(status);
    }
}

#[test]
fn means_along_a_slow_dimension_are_running_sums() {
    let project = Project::new();
    let body = format!(
        "dimensions: time = 1; cell = 1000; lev = 2; variables: double t(time, cell, lev); data: t = {};",
        ["0.1, 0.5"; 1000].join(", ")
    );
    cdl(&project, "ref/out.nc", &body);
    project.run("stats").exits(0);
    let mean = (0..1000).fold(0.0, |sum, _| sum + 0.1) / 1000.0;
    assert_eq!(
        project.rows("stats_ref.csv"),
        [&format!("grid:*.nc,t,0,{mean},0.1,0.1"), "grid:*.nc,t,1,0.5,0.5,0.5"]
    );
}

#[test]
fn text_tables_follow_their_parser_arguments() {
    let _transcript = Transcript::start();
    let project = Project(Scratch::new());
    let tracers = "step hour tracer\n1 0.5 1 10 0\n1 0.5 2 2.0D+01 0\n2 1.0 1 30 0\n2 1.0 2 40 0\n";
    project.write("out/tracers.dat", tracers);
    project.write("out/totals.dat", "title\r\n\r\na\r\nb\r\n  7  1 2 3 4 5 6 0.7E+01\r\n");
    let line = "stats --model-output-dir out --stats-file-name s --file-id tracer_total_integrals \
                tracers.dat --file-id total_integrals tot*.dat";
    project.run(line).exits(0);
    let rows = project.rows("s");
    for row in [
        "tracer_total_integrals:tracers.dat,total,1,20.0,20.0,20.0,40.0,40.0,40.0",
        "total_integrals:tot*.dat,msp,-1,7.0,7.0,7.0,,,",
    ] {
        assert!(rows.iter().any(|found| found == row), "{row} in {rows:?}");
    }
    assert_eq!(rows.len(), 3 * 2 + 7);
    project.write("out/tracers.dat", &tracers[..tracers.len() - 4]);
    project.run(line).exits(2).says("line 5").says("4 cells").snapshot();
}

#[test]
fn repeated_column_names_are_numbered_as_pandas_does() {
    let project = Project(Scratch::new());
    let spec = r#"[{"t": {"format": "csv", "parser_args": {"index_col": 0}}}]"#;
    project.write("probtest.json", format!(r#"{{"default": {{"file_specification": {spec}}}}}"#));
    project.write("out/d.csv", "time,min,min,min\n1,2.5,3.5,4.5\n");
    project.run("stats --model-output-dir out --stats-file-name s --file-id t d.csv").exits(0);
    let expected = ["min,-1,2.5,2.5,2.5", "min.1,-1,3.5,3.5,3.5", "min.2,-1,4.5,4.5,4.5"];
    assert_eq!(project.rows("s"), expected.map(|row| format!("t:d.csv,{row}")));
}

#[test]
fn the_tolerance_is_the_largest_deviation_and_never_shrinks() {
    let project = Project::new();
    project.table("stats_ref.csv", &[1.0, -3.0, 7.0, 0.0]);
    project.table("stats_dp_1.csv", &[1.0, -2.0, 7.0, 0.125]);
    project.table("stats_dp_2.csv", &[1.0, -3.5, 8.0, 0.5]);
    project.run("tolerance --member-ids 1,2 --member-type dp --minimum-tolerance 1e-7").exits(0);
    let expected = "time,,0,0,0,1,1,1,2,2,2,3,3,3\n\
                    statistic,,max,mean,min,max,mean,min,max,mean,min,max,mean,min\n\
                    file_ID,variable,,,,,,,,,,,,\n\
                    N:*.nc,v,1e-07,1e-07,1e-07,0.25,0.25,0.25,0.25,0.25,0.25,0.5,0.5,0.5\n";
    assert_eq!(project.read("tolerance.csv"), expected);

    project.table("stats_new.csv", &[1.0, -3.0, 11.0, 0.0]);
    project.run("check --factor 2").exits(0);
    project
        .run("check --factor 1.99 --verbose")
        .exits(1)
        .says("step 2 level 0 max 5.00e-1 > 4.98e-1");
}

#[test]
fn a_zero_tolerance_allows_the_slack_and_another_order_of_summation() {
    let _transcript = Transcript::start();
    let project = Project::new();
    let table = |name: &str, values: &str| {
        project.write(name, format!("time,,,0,0,0\nstatistic,,,mean,max,min\nN:a,u,1,{values}\n"));
    };
    ["stats_ref.csv", "stats_1.csv"].iter().for_each(|name| table(name, "0.0,1000.0,0.0"));
    project.run("tolerance --member-ids 1").exits(0).snapshot();
    for (values, status) in [
        ("0.0,1000.0,9e-16", 0),
        ("0.0,1000.0,2e-15", 1),
        ("1e-12,1000.0,0.0", 0),
        ("1e-10,1000.0,0.0", 1),
        ("1e-12,1000.0,9e-16", 1),
    ] {
        table("stats_new.csv", values);
        project.run("check").exits(status);
    }
}

#[test]
fn icons_older_spellings_and_its_log_work_under_probtests_name() {
    let project = Project::derived(Run::new);
    std::os::unix::fs::symlink(PROBE, project.path("probtest.py")).unwrap();
    let run = |line: &str| {
        let mut command = Command::new(project.path("probtest.py"));
        let command = command.current_dir(project.root()).env("PROBTEST_CONFIG", "none.json");
        Ended::of(command.args(line.split_whitespace()))
    };
    run("tolerance --stats-file-name stats_{member_id}.csv --tolerance-file-name t/old --member-num 4").exits(0);
    assert_eq!(project.read("t/old"), project.read("tolerance.csv"));
    let check = "--log-level ERROR --log-file my.log check --input-file-ref stats_ref.csv \
                 --tolerance-file-name t/old --input-file-cur";
    run(&format!("{check} stats_2.csv")).exits(0);
    assert_eq!(project.read("my.log"), "RESULT: check PASSED for stats_2.csv\n");
    run(&format!("{check} stats_2.csv --factor 0.01")).exits(1);
    assert_eq!(project.read("my.log"), "RESULT: check FAILED for stats_2.csv\n");
    run(&format!("{check} absent.csv")).exits(2).says("absent.csv");
    assert!(project.read("my.log").starts_with("RESULT: check CRASHED\n"));
}

#[test]
fn flags_win_over_sections_and_sections_over_the_default() {
    let project = Project::derived(Run::new);
    let configuration = json!({
        "default": { "factor": 1000, "tolerance_file_name": "tolerance.csv", "input_file_cur": "x" },
        "check": { "factor": "0.01", "input_file_ref": "stats_ref.csv", "current_files": ["stats_1.csv"] },
    });
    project.write("probtest.json", configuration.to_string());
    project.run("check").exits(1);
    project.run("check --factor 0.01 --factor 1").exits(0);
    project.write("probtest.json", "{ \"check\": ");
    project.run("check").exits(2).says("probtest.json");
}

#[test]
fn init_fills_in_icons_settings_or_a_users_template() {
    let project = Project(Scratch::new());
    let read = |name: &str| serde_json::from_str::<Value>(&project.read(name)).unwrap();
    let line = "init --codebase-install /icon --experiment-name amip --file-id NetCDF *3d*.nc --member-num 3";
    project.run(line).exits(0);
    let icon = read("probtest.json");
    assert_eq!(
        icon["default"]["perturbed_model_output_dir"],
        "/icon/experiments/amip_member_id_{member_id}"
    );
    assert_eq!(icon["default"]["file_id"], json!([["NetCDF", "*3d*.nc"]]));
    assert_eq!(icon["default"]["member_ids"], json!([1, 2, 3]));
    assert_eq!(icon["run"]["rhs_new"], json!(["{seed}", "1e-14"]));

    let template = r#"{"default": {"a": "{{experiment_name}} {{factor * 2}} {{append_time}}", "b": {{member_ids}} }}"#;
    project.write("own.jinja", template);
    project
        .run("init --template-name own.jinja --experiment-name x --member-ids 4,9 --config c")
        .exits(0);
    assert_eq!(
        [&read("c")["default"]["a"], &read("c")["default"]["b"]],
        [&json!("x 10.0 False"), &json!([4, 9])]
    );
    project.run("init --template-name own.jinja --config own.jinja").exits(2);
    project.write("own.jinja", "{{ unknown }}");
    project.run("init --template-name own.jinja").exits(2).says("own.jinja");
}

/// Member `n` is off by `sizes[n]` at the one step, of three, that its number gives.
fn uneven(sizes: &[f64]) -> Project {
    let project = Project::new();
    let header = "time,,,0,0,0\nstatistic,,,mean,max,min\n";
    let write = |name: String, number: usize, size: f64| {
        let row = |v: usize| {
            format!(
                "N:a,v{v},1{}\n",
                format!(",{}", if v == number % 3 { size } else { 0.0 }).repeat(3)
            )
        };
        project.write(&name, header.to_owned() + &String::from_iter((0..3).map(row)));
    };
    write("stats_ref.csv".into(), 0, 0.0);
    (1..).zip(sizes).for_each(|(id, &size)| write(format!("stats_{id}.csv"), id, size));
    project
}

#[test]
fn the_selection_is_written_with_its_own_tolerance_and_its_exact_factor() {
    let _transcript = Transcript::start();
    let project = uneven(&[0.001, 0.5, 0.001, 0.25, 0.001, 0.125, 0.001]);
    let select = "select-members --total-member-count 7 --selected-members-file-name chosen";
    project.run(&format!("{select} --max-member-count 4 --min-factor 2.5")).exits(0);
    assert_eq!(project.read("chosen"), "2,4,6\nexport FACTOR=2.5");
    project.run("tolerance --member-ids 2,4,6 --tolerance-files again").exits(0);
    assert_eq!(project.read("tolerance.csv"), project.read("again"));
    project
        .run(&format!("{select} --enable-check-only"))
        .exits(0)
        .says("7 member(s) out of 7 pass");
    project.run(&format!("{select} --test-tolerance --factor 0.5")).says("4 member(s) out of 7");

    project.run(&format!("{select} --min-member-num 5 --max-member-num 6")).exits(0);
    assert_eq!(project.read("chosen"), "1,2,3,4,6\nexport FACTOR=5");
    project.run(&format!("{select} --max-member-count 2")).exits(1).says(": v0").snapshot();
    project.run(&format!("{select} --max-member-count 7")).exits(2);
}

#[test]
fn the_factor_rises_when_the_members_do_not_suffice() {
    let project = Project::new();
    let write = |id: &str, a: f64, b: f64| {
        let text = format!("time,,,0,0,0\nstatistic,,,mean,max,min\nN:a,v,1,{a},{b},0\n");
        project.write(&format!("stats_{id}.csv"), text);
    };
    write("ref", 0.0, 0.0);
    write("1", 0.12, 0.01);
    write("2", 0.01, 0.12);
    let line = "select-members --total-member-count 2 --max-member-count 1 --selected-members-file-name chosen";
    project.run(line).exits(0);
    assert_eq!(project.read("chosen"), "1\nexport FACTOR=15");
}

#[test]
fn the_plot_marks_a_failure_in_red() {
    let project = Project::derived(Run::new);
    let plot = "check-plot --current-files stats_1.csv --savedir plots --factor";
    project.run(&format!("{plot} 5")).exits(0);
    assert!(project.pixels("plots/check_plot.png", [200, 0, 0]).is_empty());
    project.run(&format!("{plot} 0.01")).exits(0);
    assert!(project.pixels("plots/check_plot.png", [200, 0, 0]).len() > 100);
}

#[test]
fn the_factor_of_a_selection_may_be_large() {
    let project = Project::new();
    // Each member moves another step, so one of them alone covers little of the other.
    project.table("stats_ref.csv", &[0.0, 0.0]);
    project.table("stats_1.csv", &[1e-9, 1.0]);
    project.table("stats_2.csv", &[2.61722e-5, 0.0]);
    let select = "select-members --total-member-count 2 --max-member-count 1 \
                  --selected-members-file-name chosen --max-factor";
    project.run(&format!("{select} 1e300")).exits(0);
    assert_eq!(project.read("chosen"), "1\nexport FACTOR=26175");
    project.run(&format!("{select} 26174")).exits(1);
}
