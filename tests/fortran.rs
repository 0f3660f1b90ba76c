//! The Fortran example, with a real compiler and a real MPI.

mod common;
mod shell_model;

use std::path::Path;
use std::process::Command;

use common::{Ended, Scratch};
use shell_model::MPI;

/// The repository's experiments, with nothing built.
fn experiments() -> Scratch {
    let (scratch, root) = (Scratch::new(), Path::new(env!("CARGO_MANIFEST_DIR")));
    let sources = walkdir::WalkDir::new(root.join("experiments"))
        .into_iter()
        .filter_entry(|entry| entry.file_name() != "build");
    for file in sources.map(|entry| entry.unwrap().into_path()).filter(|path| path.is_file()) {
        scratch.write(
            file.strip_prefix(root).unwrap().to_str().unwrap(),
            std::fs::read(&file).unwrap(),
        );
    }
    scratch
}

fn make(scratch: &Scratch, target: &str) {
    let mut make = Command::new("make");
    make.args(["--silent", "-j2", target])
        .env_remove("MAKEFLAGS")
        .current_dir(scratch.path("experiments/fortran"));
    assert_eq!(Ended::of(&mut make).exits(0).stderr, "", "the model must compile without warnings");
}

fn probe(scratch: &Scratch, line: &str) -> Ended {
    Ended::of(scratch.command(line.split(' ')).envs(MPI))
}

#[test]
fn sound_builds_pass_a_single_precision_literal_fails_and_every_mode_holds() {
    let scratch = experiments();
    make(&scratch, "all");
    probe(&scratch, "identity fortran").exits(0).says("5 passed");
    probe(&scratch, "ensemble fortran").exits(0);
    probe(&scratch, "tolerance fortran").exits(0).says("blind at no step");
    probe(&scratch, "check fortran --factor 5 --build debug").exits(0);
    let fast =
        probe(&scratch, "check fortran --factor 5 --build fast-math --format json").exits(0).json();
    assert!(
        fast["variables"][0]["worst"]["ratio"].as_f64().unwrap() > 0.0,
        "-ffast-math changed no bit"
    );
    probe(&scratch, "check fortran --factor 5 --build single-literal")
        .exits(1)
        .says("12 of 12 variables");

    // The experiment says nothing about the log, with its dates, timers and compiler flags.
    let log = |run: &str| scratch.read(&format!("ensembles/fortran/{run}/run/model.log"));
    let (reference, debug) = (log("reference"), log("builds/debug"));
    assert!(reference.lines().zip(debug.lines()).take(3).all(|(ours, theirs)| ours != theirs));
    assert!(!scratch.read("experiments/fortran.toml").contains("ignore"));

    let modes = probe(&scratch, "identity fortran").exits(0).stdout;
    for mode in ["restart", "nproma", "mpi", "openmp", "restart-layout"] {
        assert!(
            modes.lines().any(|line| line.split_whitespace().take(2).eq(["passed", mode])),
            "{mode} in\n{modes}"
        );
    }

    // The modes can fail: here the restart reads the wrong tendency.
    let source = scratch.read("experiments/fortran/files.f90");
    let broken =
        source.replace("id(names(n)//'_tendency'), old_tendency", "id('q_tendency'), old_tendency");
    assert_ne!(source, broken);
    scratch.write("experiments/fortran/files.f90", broken);
    make(&scratch, "build/debug/model");
    probe(&scratch, "identity fortran --build debug --modes restart").exits(1);
}

#[test]
fn it_disturbs_nothing_while_it_is_not_built() {
    let scratch = experiments();
    scratch.probe("ensemble -n 2").exits(0).says("shallow-water");
    assert!(!scratch.path("ensembles/fortran").exists());
}
