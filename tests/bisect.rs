//! `probe bisect`, with a real git and a real compiler.

mod c_model;
mod common;
mod shell_model;

use std::process::Stdio;

use c_model::{EXPERIMENT, Project, ROUNDED, SOUND, WRONG};
use common::{Ended, Transcript};
use serde_json::{Value, json};
use shell_model::{eventually, signal};

const MAKE: &str = "cc *.c -o new";
const BROKEN: &str = "return x *";
const CRASHING: &str = "*(volatile int *)0 = 1; return x;";

/// Only the sources are committed, so the hashes are always the same.
fn repository() -> Project {
    let project = Project::new(2);
    project.write(".gitignore", "/*\n!*.c\n!*.sh\n");
    project.shell("git init -q -b main");
    project
}

fn commit(project: &Project, subject: &str) -> String {
    project.shell(&format!(
        "git add -A; git commit -q --allow-empty -m '{subject}'; git rev-parse HEAD"
    ))
}

/// A commit for each letter: sound, rounded otherwise, wrong, broken or crashing.
fn commits(project: &Project, letters: &str) -> Vec<String> {
    let bodies = [('s', SOUND), ('r', ROUNDED), ('w', WRONG), ('b', BROKEN), ('c', CRASHING)];
    let mut hashes = Vec::new();
    for (number, letter) in letters.chars().enumerate() {
        project.part(1, bodies.iter().find(|(own, _)| *own == letter).unwrap().1);
        hashes.push(commit(project, &format!("Step {number}")));
    }
    hashes
}

fn bisect(project: &Project, flags: &str, make: &str) -> Ended {
    Ended::of(&mut project.search(&format!("bisect --build new {flags} --make"), make))
}

#[track_caller]
fn found(project: &Project, good: &str, make: &str) -> Value {
    bisect(project, &format!("--good {good} --format json"), make).exits(0).json()
}

fn hashes(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|commit| commit["hash"].as_str().unwrap()).collect()
}

#[test]
fn it_finds_the_commit_past_broken_ones_and_touches_nothing_of_the_users() {
    let (_transcript, project) = (Transcript::start(), repository());
    let all = commits(&project, "sssrrrbbcrrwwwww");
    project.shell(&format!("{MAKE}; echo '// staged' >> main.c; git add main.c"));
    project.part(0, BROKEN);
    project.write("build.sh", MAKE);
    let state = "git --no-optional-locks status --short; find . -type f ! -path './ensembles/*' \
                 -printf '%p %T@ %i\\n' | sort";
    let before = project.shell(state);
    let result = found(&project, &all[0], "sh build.sh");
    assert_eq!(
        (&result["commit"], &result["last_good"]["hash"]),
        (&json!(all[11]), &json!(all[10]))
    );
    assert!(hashes(&result["skipped"]).contains(&&*all[7]));
    assert!(hashes(&result["skipped"]).iter().all(|hash| all[6..9].iter().any(|own| own == hash)));
    bisect(&project, &format!("--good {}", all[0]), "sh build.sh").exits(0).snapshot();
    assert_eq!(project.shell(state), before);
    assert_eq!(
        project.shell("ls ensembles/case/bisect/new ensembles/case/builds | grep -v :"),
        "logs"
    );
}

#[test]
fn skipped_commits_next_to_the_failure_leave_a_range() {
    let (_transcript, project) = (Transcript::start(), repository());
    let all = commits(&project, "ssbcww");
    let result = bisect(&project, "--good HEAD~5 --points 2 --format json", MAKE).exits(2).json();
    assert!(result["commit"].is_null());
    assert_eq!(hashes(&result["suspects"]), all[2..5]);
    bisect(&project, "--good HEAD~5", MAKE).exits(2).snapshot_lines("^[^!]");
}

#[test]
fn a_crash_counts_if_the_bad_end_crashes() {
    let project = repository();
    let all = commits(&project, "sssccc");
    assert_eq!(found(&project, &all[0], MAKE)["commit"], all[3]);
}

#[test]
fn a_command_that_succeeds_without_a_program_never_leaves_an_old_one_to_be_judged() {
    let project = repository();
    let all = commits(&project, "ssbbbsww");
    project.shell(MAKE);
    let result = found(&project, &all[0], "cc *.c -o new || true");
    assert_eq!(result["commit"], all[6]);
    assert_eq!(result["skipped"][0]["outcome"], "not-built");

    // Nor is a program that was committed.
    project.shell("git add -f new");
    let all = commits(&project, "ssw");
    assert_eq!(found(&project, &all[0], "test -e new || cc *.c -o new")["commit"], all[2]);
}

#[test]
fn bad_ends_and_commands_are_refused() {
    let (_transcript, project) = (Transcript::start(), repository());
    commits(&project, "ssww");
    project.shell("git branch side $(git commit-tree -p HEAD~3 -m Side HEAD^{tree})");
    for (flags, make) in [
        ("--good HEAD~1", MAKE),
        ("--good HEAD~3 --bad HEAD~2", MAKE),
        ("--good HEAD~3", "echo no compiler; false"),
        ("--good HEAD~3", "cc *.c -o other"),
        ("--good HEAD", MAKE),
        ("--good HEAD --bad HEAD~3", MAKE),
        ("--good side", MAKE),
        ("--good v9", MAKE),
        ("", MAKE),
    ] {
        bisect(&project, flags, make).exits(2).snapshot_lines("^! (error| )");
    }
}

#[test]
fn a_script_that_overwrites_the_users_program_is_stopped_and_the_program_put_back() {
    let project = repository();
    let all = commits(&project, "ssww");
    let look = "cksum new; stat -c '%y %a' new";
    let (before, own) = (project.shell(&format!("{MAKE}; {look}")), project.path("new"));
    project.write("build.sh", format!("cc *.c -o {}", own.display()));
    bisect(&project, "--good HEAD~3", "sh build.sh").exits(2).says("put it back");
    assert_eq!(found(&project, &all[0], "cc *.c -o {exe}")["commit"], all[2]);
    assert_eq!(project.shell(look), before);
}

#[test]
fn the_experiment_its_inputs_and_the_baseline_are_those_of_the_start() {
    let project = repository();
    project.write(".gitignore", "/trusted\n/new\n");
    project.shell("mv experiments tolerances ensembles");
    let mut all = commits(&project, "ssww");
    project.shell("mv ensembles/{experiments,tolerances} .");
    // The program is staged, beside an input that the old commits lack.
    project.write("data/grid", "1");
    project.edit(
        "vars.exe = '{dir}/../new'",
        "inputs = ['../new', '../data']\ncommand = 'test -e data/grid; ./new 0'",
    );
    all.push(commit(&project, "Add the experiment"));
    assert_eq!(found(&project, &all[0], MAKE)["commit"], all[2]);
}

#[test]
fn the_program_may_lie_outside_the_checkout_and_a_library_may_hold_the_fault() {
    let project = repository();
    let all = commits(&project, "sssww");
    let outside = common::Scratch::new();
    project.edit(
        "'{dir}/../new'",
        "'${BUILD}/my model'\nenv.LD_LIBRARY_PATH = '{dir}/../lib:/usr/lib'",
    );
    project.shell("mkdir lib; cc -shared -fPIC part*.c -o lib/libparts.so");
    let make =
        "mkdir lib; cc -shared -fPIC part*.c -o lib/libparts.so; cc main.c -Llib -lparts -o {exe}";
    let mut bisect = project.search("bisect --build new --good HEAD~4 --format json --make", make);
    assert_eq!(Ended::of(bisect.env("BUILD", outside.root())).exits(0).json()["commit"], all[3]);
    assert_eq!(outside.root().read_dir().unwrap().count(), 0);
}

#[test]
fn a_model_that_is_a_script_needs_no_build() {
    let project = repository();
    project.shell("cc *.c -o sound; sed -i s/1.01/1.02/ part1.c; cc *.c -o wrong");
    project.edit("vars.exe = '{dir}/../new'", "command = 'sh {dir}/../model.sh'");
    let all = ["sound", "sound", "wrong", "wrong"].map(|program| {
        project.write("model.sh", format!("{} 0", project.path(program).display()));
        commit(&project, program)
    });
    assert_eq!(found(&project, &all[0], "true")["commit"], all[2]);
}

#[test]
fn it_works_in_a_linked_worktree_and_in_a_shallow_clone() {
    let project = repository();
    let all = commits(&project, "ssssww");
    for copy in ["git worktree add -q --detach copy", "git clone -q --depth 5 file://$PWD copy"] {
        project.shell(&format!("rm -rf copy; {copy}; cp -r experiments tolerances copy"));
        let mut bisect =
            project.search("bisect --build new --good HEAD~4 --format json --make", MAKE);
        assert_eq!(
            Ended::of(bisect.current_dir(project.path("copy"))).exits(0).json()["commit"],
            all[4]
        );
    }
}

#[test]
fn submodules_are_at_each_commits_revision() {
    let project = repository();
    project.write(".gitignore", "/*\n!*.c\n!/physics\n");
    project.shell("git init -q physics; mv part1.c physics");
    let all = ["1.01", "1.01", "1.02", "1.02"].map(|gain| {
        project
            .write("physics/part1.c", format!("double part1(double x) {{ return x * {gain}; }}"));
        project.shell("cd physics; git add -A; git commit -q --allow-empty -m Physics");
        commit(&project, "Update the physics")
    });
    assert_eq!(found(&project, &all[0], "cc *.c physics/*.c -o new")["commit"], all[2]);
}

#[test]
fn the_good_end_is_the_historys_last_pass() {
    let project = repository();
    let mut all = Vec::new();
    for (letters, status) in [("s", 0), ("ss", 0), ("sww", 1)] {
        all.extend(commits(&project, letters));
        project.shell(MAKE);
        project.probe("suite").exits(status);
    }
    let ended = bisect(&project, "--format json", MAKE).exits(0);
    assert_eq!(ended.says(&format!("the good end is {}", &all[2][..8])).json()["commit"], all[4]);
}

#[test]
fn a_platform_has_its_own_build_baseline_and_last_pass() {
    let project = repository();
    project.use_platform();
    let mut all = commits(&project, "s");
    project.shell(MAKE);
    project.probe("suite --platform alps").exits(0);
    all.extend(commits(&project, "sww"));
    assert_eq!(
        bisect(&project, "--platform alps --format json", MAKE).exits(0).json()["commit"],
        all[2]
    );
}

#[test]
fn a_platform_that_shares_a_baseline_keeps_its_own_program_and_last_pass() {
    let (project, make) = (repository(), "cc *.c -o lumi");
    // The platform alone names the program's folder, and its build the program.
    project.edit(
        "[ensemble]",
        "[platforms.lumi]\nbaseline.from = 'default'\ncommand = '{dir}/../{exe} {seed}'\n\
         vars.exe = 'trusted'\nbuilds.new.vars.exe = 'lumi'\n[ensemble]",
    );
    let mut all = commits(&project, "ss");
    project.shell(make);
    project.probe("suite --platform lumi").exits(0);
    all.extend(commits(&project, "s"));
    project.shell(MAKE);
    project.probe("suite").exits(0);
    all.extend(commits(&project, "sww"));
    let ended = bisect(&project, "--platform lumi --format json", make).exits(0);
    assert_eq!(ended.says(&format!("the good end is {}", &all[1][..8])).json()["commit"], all[4]);
}

#[test]
fn bits_find_a_change_that_the_baseline_allows_and_need_no_baseline() {
    let project = repository();
    let all = commits(&project, "sssrrw");
    assert_eq!(found(&project, &all[0], MAKE)["commit"], all[5]);
    assert_eq!(found(&project, "HEAD~5 --bits", MAKE)["commit"], all[3]);
    project.shell("rm -r tolerances");
    project.edit("{exe} {seed}", "{exe} {seed}; date +%N-%N > stamp.txt");
    assert_eq!(found(&project, "HEAD~5 --bits", MAKE)["commit"], all[3]);
    // The good end's bits count, and not those of the trusted build.
    assert_eq!(found(&project, "HEAD~2 --bits", MAKE)["commit"], all[5]);
    // Each run gets another seed, even where two run at once.
    project.edit("{exe} {seed}", "{exe} $$");
    bisect(&project, "--good HEAD~5 --bits", MAKE).exits(2).says("without --bits");
}

#[test]
fn a_merge_is_entered_only_if_its_branch_starts_well() {
    let project = repository();
    let merge = |branch: &str| {
        project.shell(&format!(
            "git checkout -q main; git merge -q --no-ff -m Merge {branch}; git rev-parse HEAD"
        ))
    };
    let start = commits(&project, "s").remove(0);
    project.shell("git checkout -q -b faulty");
    let branch = commits(&project, "ssww");
    project.shell("git checkout -q main");
    commit(&project, "Meanwhile");
    let merged = merge("faulty");
    commit(&project, "Later");
    let result = found(&project, &start, MAKE);
    assert_eq!(
        (&result["commit"], &result["merged_by"]["hash"]),
        (&json!(branch[2]), &json!(merged))
    );

    // This branch starts where the model gave another answer, and is innocent of that.
    project.shell("git checkout -q -b old");
    commit(&project, "Innocent");
    project.part(0, WRONG);
    commit(&project, "Faulty");
    project.shell("git checkout -q main");
    let mended = commits(&project, "s").remove(0);
    let merged = merge("old");
    let result = found(&project, &mended, MAKE);
    assert_eq!(
        (&result["commit"], &result["merge"]),
        (&json!(merged), &json!("branch-not-searched"))
    );

    // Here each side passes alone.
    project.part(0, SOUND);
    project.write("gain.c", "double gain = 1.01;");
    let start = commit(&project, "Mend");
    project.shell("git checkout -q -b user");
    project.part(0, "extern double gain; return x * gain;");
    commit(&project, "Use the gain");
    project.shell("git checkout -q main");
    project.write("gain.c", "double gain = 2;");
    commit(&project, "Change the unused gain");
    let merged = merge("user");
    let result = found(&project, &start, MAKE);
    assert_eq!((&result["commit"], &result["merge"]), (&json!(merged), &json!("parents-pass")));
}

#[test]
fn it_resumes_after_a_kill_unless_the_experiment_has_changed() {
    let project = repository();
    let all = commits(&project, "ssssssssssswwwww");
    project.write(".gitignore", "/*\n!*.c\n!*.log\n");
    let (builds, hold) = (project.path("builds"), project.path("hold"));
    let make = format!(
        "git rev-parse HEAD >> {0}; if [ -e {1} ] && [ $(wc -l < {0}) = 5 ]; then sleep 300; fi; {MAKE}",
        builds.display(),
        hold.display()
    );
    for (name, changes, repeated) in [("KILL", false, 1), ("INT", false, 1), ("KILL", true, 5)] {
        project.shell("touch hold; : > builds");
        let mut search = project.search("bisect --build new --good HEAD~15 --make", &make);
        let mut probe = search.stderr(Stdio::null()).spawn().unwrap();
        eventually("the fifth build starts", || project.read("builds").lines().count() == 5);
        bisect(&project, "--good HEAD~15", &make).exits(2).says("another probe");
        signal(probe.id(), name);
        probe.wait().unwrap();
        // A batch job leaves its log in the checkout.
        project.shell("rm hold; echo killed >> job.log");
        if changes {
            project.write(EXPERIMENT, project.read(EXPERIMENT) + "[check]\nfactor = 6\n");
        }
        let result = found(&project, &all[0], &make);
        assert_eq!(result["commit"], all[11]);
        assert_eq!(result["tried"], project.read("builds").lines().count() - repeated);
    }
}

#[test]
#[ignore = "needs Slurm; see make test-all"]
fn on_slurm_it_tries_three_commits_at_once_and_can_be_left_alone() {
    let project = repository();
    let all = commits(&project, "sssssssssssswwwww");
    project.use_slurm();
    // Each build differs from the last, as with a date in the program.
    let make = "echo \"long made = $(date +%s%N);\" > made.c; cc *.c -o new";
    let ended = bisect(&project, "--good HEAD~16 --format json", make).exits(0);
    assert_eq!(
        ended.says("16 commits left, about 2 rounds").says("[3/3]").json()["commit"],
        all[12]
    );
    let builds = std::cell::Cell::new(0);
    eventually("the detached search ends", || {
        let ended = bisect(&project, "--good HEAD~16 --detach", make);
        builds.set(builds.get() + ended.stderr.matches("building").count());
        match ended.status {
            0 => ended.says(&all[12][..8]).status == 0,
            _ => ended.exits(2).says("run probe again").status == 0,
        }
    });
    assert_eq!(builds.get(), 8);
}
