//! The user's command: it runs as written, and no crash in it goes unseen.

mod common;
mod shell_model;

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use common::{Ended, Transcript};
use shell_model::{Case, SOLVE};

/// The rest of this message quotes the shell or the compiler, so it is in no snapshot.
const CRASHED: &str = "had a program crash";

/// `command` comes before a good run. `./crash [SIGNAL]` dies, and `./job` is `script`.
fn before_a_run(command: &str, script: &str, extra: &str) -> Case {
    let inputs = "inputs = ['crash', 'job']";
    let case = Case::new(&format!("{command}\n{SOLVE}"), &format!("{inputs}\n{extra}"));
    case.script("experiments/crash", "ulimit -c 0; kill -${1:-SEGV} $$");
    let job = case.write("experiments/job", format!("{script}\n"));
    std::fs::set_permissions(job, PermissionsExt::from_mode(0o755)).unwrap();
    case
}

fn in_command(command: &str) -> Ended {
    before_a_run(command, "", "").probe("ensemble -n1")
}

fn in_script(shell: &str, script: &str) -> Ended {
    before_a_run("./job", &format!("#!/usr/bin/env {shell}\n{script}"), "").probe("ensemble -n1")
}

#[test]
fn a_crash_in_the_command_is_seen_where_bash_goes_on() {
    for command in [
        "./crash SEGV case && echo done",
        "./crash FPE || true",
        "./crash KILL && true",
        "set +e; ./crash ABRT; set -e",
        "if ./crash BUS; then :; fi",
        "go() { ./crash 2>&1 | cat && true; }; go 2> /dev/null || true",
        "./crash & wait",
        "for n in 1 2; do env N=$n ./crash & done; wait",
        "echo $(./crash; echo done)",
        "eval './crash && true' || true",
    ] {
        in_command(command).exits(2).says(CRASHED);
    }
}

#[test]
fn a_crash_inside_a_script_is_seen() {
    for (shell, script) in [
        ("bash", "./crash; echo finished"),
        ("bash", "./crash | tee log"),
        ("bash", "./crash KILL; echo finished"),
        ("bash", "exec > /dev/null 2>&1; set -u; IFS=:; ./crash; true"),
        ("bash", "go() { ./crash | cat; }; go"),
        ("bash", "(cd .; ./crash | cat; true)"),
        ("bash", "trap 'echo bye' EXIT; ./crash | cat"),
        ("bash", "text=$(./crash); exit 0"),
        ("bash", "./crash & wait"),
        ("bash", "bash -c './crash | cat; true'"),
        ("bash", "env -i bash -c './crash; true'"),
        ("sh", "./crash; echo finished"),
        ("sh", "printf 'half a line'; ./crash; true"),
        ("sh", "mkdir a; { ./crash ABRT; } > a/anything 2>&1; true"),
    ] {
        in_script(shell, script).exits(2).says(CRASHED);
    }
}

/// Each of these also shows by its own tests that bash behaves as it does without probe.
#[test]
fn a_sound_script_passes_and_does_what_it_always_did() {
    for script in [
        "yes | head -1",
        "sleep 60 & kill $!; wait $!; true",
        "sleep 60 & kill -9 $!; wait $!; echo stopped | cat; true",
        "stop() { kill -9 $1; wait $1; }; while :; do sleep 0.1; done & stop $!; true",
        "sleep 60 & kill -9 $!; wait $!; true & wait",
        "f() { return 3; }; f; test $? = 3 && echo 'f; true' > part && . ./part",
        "timeout 0.05 sleep 60; grep -q nothing crash; true",
        "set -x; grep 'Segmentation fault' crash; cp job copy; echo >> copy",
        "echo a b; test $_ = b",
        "false | true; test \"${PIPESTATUS[*]} $?\" = '1 0 0'",
        "[[ ab =~ a(.) ]]; true; test ${BASH_REMATCH[1]} = b",
        "set -eu; set -- a b; true; test $# = 2",
        "n=0; g() { :; }; f() { trap 'n=$((n + 1))' RETURN; g; g; }; f; test $n = 1",
        "bash -c 'sh -c \"echo \\$\\$\"' > pid & wait $!; test $(cat pid) = $!",
        "test \"$( (set -x; true) 2>&1)\" = '++ true'",
    ] {
        let alone = before_a_run("", &format!("#!/usr/bin/env bash\n{script}"), "");
        Ended::of(Command::new("bash").arg("job").current_dir(alone.path("experiments"))).exits(0);
        in_script("bash", script).exits(0);
    }
    in_script("sh", "sleep 60 & kill -9 $!; wait $!; yes | head -1").exits(0);
    in_command("sleep 60 & kill -9 $!; wait $! || true; yes | head -1 || true").exits(0);
    in_command("yes | head -1").exits(2).says("|| true");
}

#[test]
fn a_crash_can_be_declared_harmless_and_others_still_count() {
    let tidy = "cp crash tidy; ./tidy || true";
    before_a_run(tidy, "", "harmless = 'tidy'").probe("ensemble -n1").exits(0);
    for rest in ["./crash || true", "./crash | cat || true"] {
        let both = before_a_run(&format!("{tidy}; {rest}"), "", "harmless = 'tidy'");
        both.probe("ensemble -n1").exits(2).says(CRASHED);
    }
}

#[test]
fn the_users_own_bash_env_is_read_by_every_bash() {
    let script = "#!/usr/bin/env bash\nmodule && bash -c \"module && ./crash $1 | cat; module\"";
    for (signal, status) in [("0", 0), ("SEGV", 2)] {
        let case = before_a_run(&format!("module; ./job {signal}"), script, "");
        case.write("my env", "module() { :; }; export BASH_ENV=$SITE/'my env'");
        let mut probe = case.command(["ensemble", "-n1"]);
        probe.env("SITE", case.root()).env("BASH_ENV", "$SITE/my env");
        let ended = Ended::of(&mut probe).exits(status);
        assert_eq!(ended.stdout.contains("SIGSEGV"), status == 2, "{ended:?}");
    }
}

#[test]
fn a_crash_is_seen_in_a_folder_with_an_awkward_name() {
    let case = before_a_run("./job", "#!/usr/bin/env bash\n./crash | cat", "");
    let folder = case.root().join("it's \"$HOME\" `id` \\ $(id)");
    std::fs::rename(case.path("experiments"), &folder).unwrap();
    let mut probe = case.command(["ensemble", "-n1"]);
    Ended::of(probe.arg(folder.join("case.toml"))).exits(2).says("SIGSEGV");
}

#[test]
fn what_gfortran_and_mpirun_report_is_seen_inside_a_script() {
    const SOURCE: &str = "character(9) how\nreal, volatile :: x = 0
        call get_command_argument(1, how)
        if (how == 'error') error stop 3
        if (how == 'open') open(9, file='none', status='old')
        x = 1/x\nstop\nend";
    let case =
        before_a_run("./job {dir}/model $HOW", "#!/bin/sh\n$LAUNCH \"$@\" > text 2>&1; true", "");
    case.write("experiments/model.f90", SOURCE);
    let mut compiler = Command::new("gfortran");
    compiler.args(["model.f90", "-o", "model"]).current_dir(case.path("experiments"));
    Ended::of(&mut compiler).exits(0);
    let run = |launch: &str, how: &str| {
        let mut probe = case.command(["ensemble", "-n1", "--fresh"]);
        Ended::of(probe.envs(shell_model::MPI).env("LAUNCH", launch).env("HOW", how))
    };
    run("", "sound").exits(0);
    assert!(case.read("ensembles/case/reference/run/text").contains("exceptions are signalling"));
    run("", "error").exits(2).says("ERROR STOP 3 (in text)");
    run("", "open").exits(2).says("Fortran runtime error");
    run("mpirun -n 1", "sound").exits(0);
    run("mpirun -n 1 false", "").exits(2).says(CRASHED);
    run("mpirun -n 1 ./crash SEGV", "").exits(2).says(CRASHED);
}

#[test]
fn each_command_of_a_list_has_to_succeed() {
    let _transcript = Transcript::start();
    let case = Case::of(&format!(
        "[model]\ncommand = ['mkdir {{a}}; cd {{a}}', 'test {{ok}} = 1 && true', '''{SOLVE}''']\n\
         vars = {{ a = 'a b', ok = 1 }}\n[ensemble]\nmembers = 3\n\
         [builds.hidden]\nvars.ok = 0\n\
         [builds.longer]\ncommand = ['touch first', '{{command}}', 'test -f first -a -d {{a}}']\n\
         [builds.wrapped]\ncommand = 'env {{command}}'"
    ));
    case.probe("ensemble").exits(0);
    case.probe("tolerance").exits(0);
    case.take_calls();
    case.probe("check --build hidden").exits(1).says("exited with status 1");
    assert!(case.take_calls().is_empty());
    case.probe("check --build longer").exits(0);
    case.probe("check --build wrapped").exits(2).snapshot();
}

#[test]
fn a_missing_bash_is_an_error() {
    let _transcript = Transcript::start();
    let case = Case::new(SOLVE, "");
    let mut probe = case.command(["ensemble"]);
    Ended::of(probe.env("PATH", case.root())).exits(2).snapshot_lines("^reference");
}

#[test]
fn a_path_from_the_experiment_file_is_refused_with_what_to_write() {
    for (command, extra, advice) in [
        ("tee ../data/final < /dev/null", "", "{dir}/../data/final"),
        ("rm -rf {out}", "vars.out = '../data'", "{dir}/../data"),
        ("true", "env.LD_LIBRARY_PATH = '../data'", "{dir}/../data"),
        ("bin/model", "", "{dir}/bin/model"),
        ("mpirun -n 2 {exe}", "vars.exe = 'bin/model'", "{dir}/bin/model"),
        ("mkdir out; env A=1 ./bin/model || true", "", "{dir}/bin/model"),
    ] {
        let case = Case::new(&format!("{command}; {SOLVE}"), extra);
        case.write("data/final", "mine");
        case.script("experiments/bin/model", "true");
        case.probe("ensemble -n1").exits(2).says(&format!("write {advice} "));
        assert_eq!(case.read("data/final"), "mine");
    }
}

#[test]
fn a_relative_path_starts_in_the_run_folder() {
    let extra = "inputs = ['{data}/final']\nvars = { data = '../data', exe = '{dir}/new' }";
    let command = "cp {exe} model; ./model; mkdir data a; cd a; ../model > ../data/final; cd ..";
    let case = Case::new(&format!("{command}; {SOLVE}"), extra);
    case.write("data/final", "mine");
    case.script("experiments/model", "exit 1");
    case.script("experiments/new", "echo new");
    case.probe("ensemble -n1").exits(0);
    assert_eq!(case.read("ensembles/case/reference/run/data/final"), "new\n");
    assert_eq!(case.read("data/final"), "mine");
}
