//! What probtest passes, or crashes on.

use crate::Project;
use crate::common::{Scratch, Transcript};
use crate::synthetic::{FILL, Run, cdl};

#[test]
fn a_sound_run_passes_and_a_failure_names_its_place_in_100_columns() {
    let _transcript = Transcript::start();
    let project = Project::derived(Run::new);
    project.check(Run::new(9)).exits(0).says("RESULT: check PASSED").snapshot_lines("note");
    let failed =
        project.check(Run::new(9).put("temp", (3, 2, 5), 400.0)).exits(1).says("temp 3 2 max");
    assert!(failed.stdout.lines().all(|line| line.chars().count() <= 100));
}

#[test]
fn a_tolerance_has_to_cover_the_reference() {
    let project = Project::derived(|seed| Run::new(seed).with("wind", |_, pattern, _| pattern));
    let sound = project.read("tolerance.csv");
    let each_line =
        |edit: fn(&str) -> String| String::from_iter(sound.lines().map(|line| edit(line) + "\n"));
    for (text, cause) in [
        (
            each_line(|line| if line.contains("wind") { "" } else { line }.to_owned()),
            "no value for wind",
        ),
        (
            each_line(|line| line.rsplitn(4, ',').last().unwrap().to_owned()),
            "no value for temp of grid:*.nc at step 4",
        ),
        (sound.replace("wind,0.0", "wind,"), "no value for wind of grid:*.nc at step 0"),
        (sound.replace("wind,0.0", "wind,inf"), "it has inf for wind"),
    ] {
        project.write("tolerance.csv", text);
        project.run("check --current-files stats_1.csv").exits(2).says(cause);
    }
}

#[test]
fn unusable_flags_are_errors() {
    let _transcript = Transcript::start();
    let project = Project::derived(Run::new);
    for factor in ["nan", "inf", "-1"] {
        project
            .run(&format!("check --current-files stats_1.csv --factor {factor}"))
            .exits(2)
            .says("--factor");
    }
    project.run("check --current-files stats_1.csv,stats_2.csv").exits(2).snapshot();
    project.run("tolerance --tolerance-files a,b").exits(2).snapshot();
    project.run("tolerance --tolerance-files stats_1.csv").exits(2).snapshot();
    project.run("stats --ensemble --stats-file-name one.csv").exits(2).says("{member_id}");
    project.run("stats --stats-file-name ref/out.nc").exits(2).snapshot();
}

#[test]
fn infinity_is_refused_in_a_member_and_in_the_reference() {
    let _transcript = Transcript::start();
    let project = Project::derived(Run::new);
    let broken = Run::new(1).put("temp", (2, 1, 0), f64::INFINITY);
    project.check(broken).exits(1).says("temp is infinite at step 2, level 1");
    project.run("check --reference-files stats_new.csv").exits(2).snapshot();
    project.write("stats_3.csv", project.read("stats_new.csv"));
    project.run("tolerance").exits(2).says("stats_3.csv: temp").snapshot();
}

#[test]
fn a_nan_in_both_runs_does_not_hide_its_level() {
    let make = |seed| Run::new(seed).put("temp", (2, 1, 0), f64::NAN);
    let project = Project::derived(make);
    project.check(make(9)).exits(0);
    project.check(make(9).put("temp", (2, 1, 7), 400.0)).exits(1).says("temp 2 1 max");
    project
        .check(make(9).put("temp", (4, 0, 7), f64::NAN))
        .exits(1)
        .says("NaN or absent at step 4");
}

#[test]
fn a_land_mask_does_not_hide_the_sea() {
    let _transcript = Transcript::start();
    for marker in [1e20, -9e33, FILL] {
        let make = |seed| {
            Run::new(seed).change("temp", |at, sea| if at.cell % 4 == 0 { marker } else { sea })
        };
        let project = Project::derived(make);
        project.check(make(9)).exits(0);
        let warmer =
            || make(9).change("temp", |_, t| if (262.0..295.0).contains(&t) { t + 3.0 } else { t });
        project.check(warmer()).exits(1);
        if marker == 1e20 {
            // Tables that probtest wrote cannot tell, and the report has to say so.
            project.edit("stats_ref.csv", |text| text[..text.find("probe:").unwrap()].to_owned());
            project.check(warmer()).exits(0).says("of temp").snapshot_lines("WARNING");
        }
    }
}

#[test]
fn a_tiny_field_cannot_hide_in_the_slack() {
    let make = |seed| {
        Run::new(seed).with("trace", |_, pattern, noise| 1e-18 * (1.5 + pattern + 1e-14 * noise))
    };
    let project = Project::derived(make);
    project.check(make(9)).exits(0);
    for factor in [400.0, 2.0, 0.0] {
        project.check(make(9).change("trace", |_, value| value * factor)).exits(1).says("trace");
    }
}

#[test]
fn whatever_a_run_lacks_fails() {
    let _transcript = Transcript::start();
    let make = |seed| Run::new(seed).with("wind", |_, pattern, _| pattern);
    let project = Project::derived(make);
    project.check(Run::new(9)).exits(1).says("wind is missing");
    project
        .check(make(9).edit(|run| run.times.truncate(1)))
        .exits(1)
        .says("only 1 of the reference's steps");
    project
        .check(make(9).edit(|run| run.levels[1] = 0.6))
        .exits(1)
        .says("lacks the level at height 0.5");
    project.write("stats_2.csv", project.read("stats_new.csv"));
    project.run("tolerance").exits(2).says("stats_2.csv");

    make(0).write(&project, "ref/more");
    let ids = "--file-id grid *.nc --file-id grid more";
    project.run(&format!("stats {ids}")).exits(0);
    project.write("stats_1.csv", project.read("stats_ref.csv"));
    project.run("tolerance --member-ids 1").exits(0);
    project.run(&format!("stats {ids} --model-output-dir m1")).exits(0).snapshot();
    project
        .run("check --current-files stats_m1.csv --factor 1e20")
        .exits(1)
        .says("missing from grid:more");
}

#[test]
fn levels_in_another_type_are_still_compared() {
    let project = Project::derived(Run::new);
    let single = || Run::new(9).edit(|run| run.single_levels = true).with("flat", |_, _, _| 1.0);
    project.check(single()).exits(0).says("unchecked flat");
    project.edit("stats_new.csv", |text| text.replace(",0.1,", ",0.10000000149011612,"));
    project.run("check").exits(0);
    project.check(single().put("temp", (1, 0, 0), 400.0)).exits(1).says("temp 1 0 max");
}

#[test]
fn static_fields_groups_and_packing_count() {
    let write = |scratch: &Scratch, name: &str, [height, grouped, scale]: [f64; 3]| {
        let body = format!(
            "dimensions: time = 1; cell = 2;
             variables: double height(cell); short p(time, cell); p:scale_factor = {scale:?};
             data: height = 1, {height:?}; p = 2, 4;
             group: sea {{ variables: double t(time, cell); data: t = 0, {grouped:?}; }}"
        );
        cdl(scratch, name, &body);
    };
    let project = Project::reduced(|scratch, name, _| write(scratch, name, [3.0, 8.0, 0.5]));
    let rows = project.rows("stats_ref.csv");
    assert_eq!(rows[0], "grid:*.nc,p,-1,3.0,4.0,2.0");
    assert_eq!(rows[2], "probe:grid:*.nc,p,-1,1.5,2.0,1.0");
    project.run("tolerance").exits(0);
    for (values, status, words) in [
        ([3.0 + 1e-14, 8.0, 0.5], 0, "PASSED"),
        ([3.001, 8.0, 0.5], 1, "height 0 0"),
        ([3.0, 9.0, 0.5], 1, "sea/t 0 0"),
        ([3.0, 8.0, 0.25], 1, "probe:grid:*.nc:p"),
    ] {
        write(&project, "new/out.nc", values);
        project.check_folder().exits(status).says(words);
    }
}

/// probtest's tables hold no times, units or positions. The native check of the same runs fails.
#[test]
fn what_the_tables_cannot_show_is_said_and_fails_natively() {
    let project = Project::derived(Run::new);
    project.probe("tolerance --reference ref --members m1 m2 m3 m4 -o baseline").exits(0);
    for run in [
        Run::new(1).edit(|run| run.times[4] = 9.0),
        Run::new(1).edit(|run| run.units = "degC"),
        Run::new(1).edit(|run| run.fields.get_mut("temp").unwrap()[..192].reverse()),
    ] {
        project.check(run).exits(0).says("not moved cells, times or units");
        project.probe("check --baseline baseline --candidate new").exits(1);
    }
}

#[test]
fn a_cut_file_is_an_error() {
    let _transcript = Transcript::start();
    let project = Project::new();
    let mut file =
        netcdf::create_with(project.path("ref/out.nc"), netcdf::Options::empty()).unwrap();
    file.add_dimension("time", 20).unwrap();
    file.add_dimension("cell", 20).unwrap();
    file.add_variable::<f64>("t", &["time", "cell"]).unwrap();
    file.enddef().unwrap();
    file.close().unwrap();
    project.run("stats").exits(0);
    let bytes = std::fs::read(project.path("ref/out.nc")).unwrap();
    project.write("ref/out.nc", &bytes[..bytes.len() - 100]);
    project.run("stats").exits(2).snapshot();
}

#[test]
fn any_order_and_number_of_dimensions_is_reduced() {
    let project = Project::new();
    let body = "dimensions: time = 2; lev = 2; tile = 2; cell = 1;
        variables: double a(lev, time, cell); double b(time, tile, lev, cell);
        data: a = 1, 2, 3, 4; b = 1, 2, 3, 4, 5, 6, 7, 8;";
    cdl(&project, "ref/out.nc", body);
    project.run("stats").exits(0);
    let rows = project.rows("stats_ref.csv");
    assert_eq!(rows[0], "grid:*.nc,a,0,1.0,1.0,1.0,2.0,2.0,2.0");
    assert_eq!(rows[5], "grid:*.nc,b,3,4.0,4.0,4.0,8.0,8.0,8.0");
}

#[test]
fn files_without_time_values_are_steps_in_order_of_name() {
    let project = Project::new();
    for (name, value) in [("wrf_9", 1), ("wrf_10", 2)] {
        let body = format!(
            "dimensions: time = 1; cell = 1; variables: float t(time, cell); data: t = {value};"
        );
        cdl(&project, &format!("ref/{name}"), &body);
    }
    cdl(&project, "ref/grid", "dimensions: cell = 2; variables: int h(cell); data: h = 1, 2;");
    project.run("stats --file-id grid wrf_* --file-id still grid").exits(0);
    assert_eq!(
        project.rows("stats_ref.csv"),
        ["grid:wrf_*,t,-1,1.0,1.0,1.0,2.0,2.0,2.0", "still:grid,h,-1,1.5,2.0,1.0,,,"]
    );
}

#[test]
fn words_in_a_path_mean_nothing() {
    let project = Project::derived(Run::new);
    let template = "fof_ekf/reference/{member_id}";
    project.run(&format!("stats --ensemble --stats-file-name {template}")).exits(0);
    project.run(&format!("tolerance --ensemble-files {template} --tolerance-files fof")).exits(0);
    assert_eq!(project.read("fof"), project.read("tolerance.csv"));
}

#[test]
fn a_run_cannot_pass_by_losing_its_added_rows() {
    let masked =
        |seed| Run::new(seed).change("temp", |at, t| if at.cell == 0 { f64::NAN } else { t });
    let project = Project::derived(masked);
    project.check(masked(9)).exits(0);
    project.check(masked(9).change("temp", |_, _| f64::NAN)).exits(1).says("NaN or absent");

    let write = |scratch: &Scratch, name: &str, packing: &str| {
        let head = "dimensions: time = 1; cell = 2; variables: short p(time, cell);";
        cdl(scratch, name, &format!("{head} {packing} data: p = 2, 4;"));
    };
    let project =
        Project::reduced(|scratch, name, _| write(scratch, name, "p:scale_factor = 0.5;"));
    project.run("tolerance --tolerance-files tol.csv").exits(0);
    write(&project, "new/out.nc", "");
    let line = "check --reference stats_ref.csv --tolerance tol.csv --candidate new";
    project.probe(line).exits(1).says("p is missing");
}
