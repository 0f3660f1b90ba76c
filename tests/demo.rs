//! `probe demo`, and the bundled experiment that it plays.

mod common;

use common::{Ended, Scratch, Transcript};

const EXPERIMENTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/experiments");

/// Runs probe as on a machine with no GPU.
fn probe(scratch: &Scratch, bug: &str, line: &str) -> Ended {
    let mut command = scratch.command(line.split_whitespace());
    Ended::of(command.env("CUDA_VISIBLE_DEVICES", "").env("PLANTED_BUG", bug))
}

fn with_experiment() -> Scratch {
    let scratch = Scratch::new();
    for name in ["shallow-water.toml", "shallow-water/model.nml", "shallow-water/init.nc"] {
        let content = std::fs::read(format!("{EXPERIMENTS}/{name}")).unwrap();
        scratch.write(&format!("experiments/{name}"), content);
    }
    scratch
}

#[test]
fn the_demo_needs_nothing_and_leaves_nothing() {
    let scratch = Scratch::new();
    let mut demo = scratch.command(["demo"]);
    demo.env("TMPDIR", scratch.root()).env("CUDA_VISIBLE_DEVICES", "");
    // Settings meant for the user's own work do not reach it.
    demo.env("PROBE_EXECUTOR", "slurm").env("PLANTED_BUG", "half-life");
    let shown = Ended::of(&mut demo).exits(0).says("The CUDA port was left out").stdout;
    let story = [
        "$ probe ensemble",
        "$ probe tolerance",
        "$ probe check --build fast-math --factor 5\nPASS",
        "$ PLANTED_BUG=single-literal probe check --build fast-math --factor 5\nFAIL",
        "$ probe identity",
    ];
    assert!(story.map(|part| shown.find(part).expect(part)).is_sorted(), "{shown}");
    assert!(shown.lines().all(|line| line.chars().count() <= 100), "{shown}");
    assert_eq!(scratch.root().read_dir().unwrap().count(), 0);
}

#[test]
fn the_demo_keeps_out_of_a_folder_in_use() {
    let _transcript = Transcript::start();
    let scratch = Scratch::new();
    scratch.write("experiments/shallow-water.toml", "mine");
    scratch.probe("demo --keep .").exits(2).snapshot();
    assert_eq!(scratch.read("experiments/shallow-water.toml"), "mine");
}

#[test]
fn the_experiment_starts_from_the_built_in_state() {
    let scratch = with_experiment();
    scratch.probe("model --write-initial init.nc").exits(0);
    scratch.probe("diff init.nc experiments/shallow-water/init.nc").exits(0);
}

#[test]
fn bare_commands_accept_every_sound_variant_and_reject_every_bug() {
    let scratch = with_experiment();
    for line in ["ensemble", "tolerance", "check --factor 5"] {
        // A planted bug never reaches the trusted build.
        probe(&scratch, "half-life", line).exits(0);
    }
    for line in scratch.probe("model --list").stdout.lines() {
        let (flag, name, status) = match line.split('\t').collect::<Vec<_>>()[..] {
            ["sound", name, _] => ("variant", name, 0),
            ["bug", name, _] => ("bug", name, 1),
            _ => continue,
        };
        scratch.probe(&format!("model --{flag} {name} -o {name}/output.nc")).exits(0);
        scratch.probe(&format!("check --factor 5 --candidate {name}")).exits(status);
    }
}

#[test]
fn each_identity_mode_catches_its_own_bug_and_no_other() {
    let scratch = with_experiment();
    let namelist = scratch.read("experiments/shallow-water/model.nml");
    let shorter = namelist.replace("1152", "192").replace("475", "45");
    scratch.write("experiments/shallow-water/model.nml", shorter);
    let modes_that = |status: &str, ended: &Ended| {
        let report = ended.json();
        let modes = report["modes"].as_array().unwrap().iter().filter(|it| it["status"] == status);
        modes.map(|mode| mode["mode"].as_str().unwrap().to_owned()).collect::<Vec<_>>().join(" ")
    };

    let sound = probe(&scratch, "", "identity --format json").exits(0).says("needs a GPU");
    assert_eq!(modes_that("passed", &sound), "repeat restart nproma openmp convergence");
    assert_eq!(modes_that("skipped", &sound), "graph sanitizer block-size gpu-repeat");

    for (bug, mode) in
        [("restart-rain", "restart"), ("thread-sum", "openmp"), ("remainder-loop", "nproma")]
    {
        let line = "identity --build fast-math --modes repeat,restart,nproma,openmp --format json";
        assert_eq!(modes_that("failed", &probe(&scratch, bug, line).exits(1)), mode);
    }
    let line = "identity --build fast-math --modes convergence";
    probe(&scratch, "stage-weight", line).exits(1).says("where 3 is expected");
}
