//! The Fortran example, with a real compiler and a real MPI.

mod common;
mod shell_model;

use std::path::Path;
use std::process::Command;

use common::{Ended, PROBE, Scratch};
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

    let [blame] = &commands_in("examples.md", "Which files")[..] else { panic!() };
    shell(&scratch, blame).exits(0).says("culprit experiments/fortran/build/fast-math/dynamics.o");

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

fn shell(scratch: &Scratch, script: &str) -> Ended {
    let own = Path::new(PROBE).parent().unwrap().display();
    let mut shell = Command::new("bash");
    shell.args(["-ec", script]).current_dir(scratch.root()).envs(MPI).env_remove("MAKEFLAGS");
    shell.env("PATH", format!("{own}:{}", std::env::var("PATH").unwrap()));
    Ended::of(shell.env("GIT_CONFIG_GLOBAL", "/dev/null"))
}

/// The blocks of shell commands in one chapter of a page in `docs/`.
fn commands_in(page: &str, heading: &str) -> Vec<String> {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs").join(page);
    let text = std::fs::read_to_string(file).unwrap();
    let mut chapters = text.split("\n##").map(|chapter| chapter.trim_start_matches(['#', ' ']));
    let chapter = chapters.find(|chapter| chapter.starts_with(heading)).unwrap();
    let blocks = chapter.split("```sh\n").skip(1);
    blocks.map(|block| block.split("```").next().unwrap().to_owned()).collect()
}

#[test]
fn the_guide_leads_from_a_failed_nightly_check_to_the_commit_the_file_and_the_cells() {
    let scratch = experiments();
    let commit = |subject: &str| {
        let git = "git -c user.name=Ada -c user.email=ada@localhost";
        shell(
            &scratch,
            &format!("git add experiments; {git} commit -q --allow-empty -m '{subject}'"),
        )
        .exits(0);
    };
    let nightly = || {
        make(&scratch, "build/fast-math/model");
        probe(&scratch, "suite fortran --build fast-math")
    };
    shell(&scratch, "git init -q").exits(0);
    commit("Add the model");
    make(&scratch, "build/reference/model");
    probe(&scratch, "ensemble fortran").exits(0);
    probe(&scratch, "tolerance fortran").exits(0);
    nightly().exits(0);
    commit("Earlier work");
    let physics = "experiments/fortran/physics.F90";
    scratch.write(physics, scratch.read(physics).replace("1004.64_wp", "1004.64"));
    commit("Tidy the constants");
    commit("Later work");
    nightly().exits(1);

    let [history, bisect, blame, explain] = &commands_in("guide.md", "5.")[..] else { panic!() };
    shell(&scratch, history).exits(0).says("first failed");
    let culprit = shell(&scratch, "git rev-parse HEAD~1").stdout;
    shell(&scratch, bisect).exits(0).says(&format!("git show {culprit:.8}"));
    shell(&scratch, blame)
        .exits(0)
        .says("1 of 8 objects")
        .says("culprit experiments/fortran/build/fast-math/physics.o")
        .says("function __physics_MOD_apply_physics");
    shell(&scratch, explain).exits(1).says("single-precision");
    assert!(scratch.path("failure.html").exists());
}

#[test]
fn it_disturbs_nothing_while_it_is_not_built() {
    let scratch = experiments();
    scratch.probe("ensemble -n 2").exits(0).says("shallow-water");
    assert!(!scratch.path("ensembles/fortran").exists());
}
