//! The runner, on shell scripts that stand in for a model.

mod common;
mod shell_model;

use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use common::{Ended, Scratch, Transcript};
use shell_model::{Case, SOLVE, alive, eventually, signal};

const NO_OUTPUT: &str = "ended without output";

/// How `ensemble` says that it had to make so many runs.
fn made(runs: usize) -> String {
    format!("({runs} run now")
}

#[test]
fn a_rerun_makes_only_what_is_missing_or_damaged() {
    let _transcript = Transcript::start();
    let case = Case::new(SOLVE, "");
    case.probe("ensemble").exits(0).says(&made(5));
    case.probe("ensemble").exits(0).says(&made(0)).says("5 stored").snapshot();
    case.probe("ensemble --members 5").exits(0).says(&made(3));
    let table = case.path("ensembles/case/member-002/table.parquet");
    let whole = std::fs::read(&table).unwrap();
    std::fs::write(&table, &whole[..whole.len() / 2]).unwrap();
    case.write("ensembles/case/member-003/record.json", "{\"key\":");
    let notes = case.write("ensembles/case/member-003/notes.txt", "mine");
    case.take_calls();
    case.probe("ensemble").exits(0);
    assert_eq!(case.take_calls(), ["member-002", "member-003", "twin"]);
    assert_eq!(std::fs::read(&table).unwrap(), whole);
    assert!(notes.exists());
    case.probe("ensemble --fresh").exits(0).says(&made(5));
}

#[test]
fn listed_members_are_those_of_the_larger_ensemble() {
    let case = Case::new(SOLVE, "");
    case.edit("members = 3", "members = [2, 5]");
    case.probe("ensemble").exits(0);
    assert_eq!(case.take_calls(), ["member-002", "member-005", "reference", "twin"]);
    case.probe("ensemble --members 5").exits(0);
    assert_eq!(case.take_calls(), ["member-001", "member-003", "member-004", "twin"]);
    case.edit("[2, 5]", "5");
    case.probe("ensemble").exits(0).says(&made(0));
}

#[test]
fn whatever_decides_the_result_invalidates_the_members() {
    let extra = "inputs = ['data', 'run.nml']\nvars.exe = '{dir}/bin/model'\ndepends = ['lib']\n\
                 env = { HELPER = '{dir}/helper', STEPS = '${STEPS:-3}' }\nnamelist.'run.nml'.dt = 1";
    let case = Case::new(&format!("{{exe}} ${{DEPTH:-1}}; on-path; {SOLVE}"), extra);
    let programs = ["experiments/bin/model", "experiments/helper", "tools/on-path"];
    programs.iter().for_each(|name| case.script(name, "true"));
    let files = ["experiments/data/deep/table", "experiments/lib/libm.so"];
    files.iter().for_each(|name| drop(case.write(name, "1")));
    case.write("experiments/run.nml", "&run dt = 2 /");
    let mut env = vec![("PATH", case.search_path("tools"))];
    let expect = |env: &[(&str, String)], runs: usize| {
        Ended::of(case.command(["ensemble", "-n1"]).envs(env.to_vec())).exits(0).says(&made(runs));
    };
    expect(&env, 3);
    for name in programs.iter().chain(&files) {
        // A new date alone is no change; new content under the old date is one.
        let text = case.read(name);
        let path = case.write(name, &text);
        expect(&env, 0);
        let date = path.metadata().unwrap().modified().unwrap();
        case.write(name, text.replace("true", ":   ").replace('1', "2"));
        std::fs::File::open(&path).unwrap().set_modified(date).unwrap();
        expect(&env, 3);
    }
    for name in ["STEPS", "DEPTH"] {
        env.push((name, "4".into()));
        expect(&env, 3);
    }
    case.edit("dt = 1", "dt = 3");
    expect(&env, 3);
    case.edit("members = 3", "members = 3\namplitude = 1e-12");
    expect(&env, 2);
    case.edit("[model]", "# A comment.\n[model]\ntimeout = '1h'");
    expect(&env, 0);
}

#[test]
fn a_failed_member_is_named_with_the_end_of_its_log() {
    let fail = "if [ {member} = 2 ] && [ ! -e {dir}/mended ]; then seq 500; echo CFL violated; exit 3; fi | cat";
    let case = Case::new(&format!("{fail}; {SOLVE}"), "");
    let ended = case
        .probe("ensemble")
        .exits(2)
        .says("member-002 exited with status 3")
        .says("| CFL violated");
    assert!(ended.stdout.lines().count() < 20 && ended.stdout.contains("4 of 5 runs are done"));
    assert!(!ended.stderr.contains(['\r', '\x1b']), "no bar belongs in a log");
    case.edit("[ ! -e {dir}/mended ]", "false");
    case.probe("ensemble").exits(0);
}

#[test]
fn every_way_to_fail_is_noticed() {
    for (command, extra, words) in [
        (format!("{SOLVE}; kill -SEGV $$"), "", "was killed by SIGSEGV"),
        (format!("false\n{SOLVE}"), "", "exited with status 1"),
        ("no-such-model {seed}".into(), "", "a program was not found"),
        ("echo {seed}".into(), "", NO_OUTPUT),
        (
            format!("{SOLVE}; echo ' STOP blew up'"),
            "failed = '^ *STOP'",
            "reported a failure: STOP blew up",
        ),
        (format!("{SOLVE}; sh -c 'echo STOP' > a.$$.log 2>&1"), "failed = 'STOP'", "STOP (in a."),
        (format!("{SOLVE}; mkdir a; echo STOP > a/rsl.error.0001"), "failed = 'STOP'", "(in a/rsl"),
        (format!("{SOLVE}; L=x; sh -c 'echo STOP' > $L"), "failed = 'STOP'", "(in x)"),
        (format!("{SOLVE}; sh -c 'echo STOP' | tee x > /dev/null"), "failed = 'STOP'", "(in x)"),
        (format!("{SOLVE}; sh -c 'echo STOP' | sed s/^/0/ > x"), "failed = 'STOP'", "(in x)"),
        (format!("{SOLVE}; sh -c 'echo STOP' > {{dir}}/x"), "failed = 'STOP'", "/x)"),
        (format!("{SOLVE}; sh -c 'echo STOP' >> ../x"), "failed = 'STOP'", "(in ../x)"),
        (format!("{SOLVE}; sh -c 'echo STOP' > x.$(date +%s).y"), "failed = 'STOP'", ".y)"),
        (format!("{SOLVE}; sh -c 'echo STOP' > x; chmod +x x"), "failed = 'STOP'", "(in x)"),
        (format!("{SOLVE}; printf 'a\\1\\0\\nSTOP\\n' > fort.6"), "failed = 'STOP'", "(in fort.6)"),
        (SOLVE.into(), "finished.line = 'normal end'", "ended without the line"),
        (SOLVE.into(), "needs = ['no-such-tool']", "it needs no-such-tool"),
    ] {
        let case = Case::new(&command, extra);
        case.probe("ensemble --members 30 --jobs 1").exits(2).says(words);
        assert!(case.take_calls().len() <= 3, "a hopeless ensemble is given up");
    }
}

#[test]
fn a_timeout_stops_even_children_that_ignore_sigterm() {
    let stubborn =
        "(trap '' TERM; echo $BASHPID > {dir}/pid-{name}; exec sleep 300) & wait; echo {seed}";
    let case = Case::new(stubborn, "timeout = '1s'");
    case.probe("ensemble -n1 -j2").exits(2).says("timed out after 1s");
    case.pids().into_iter().for_each(|pid| eventually("the child is gone", || !alive(pid)));
}

#[test]
fn children_do_not_outlive_probe_and_a_half_written_member_is_made_again() {
    for (name, status) in [("INT", Some(2)), ("KILL", None)] {
        let hang = "if [ {member} = 2 ] && [ ! -d {dir}/go ]; then echo $$ > {dir}/pid-2; exec sleep 300; fi";
        let case = Case::new(&format!("{SOLVE}; {hang}"), "");
        let mut probe = case.command(["ensemble", "-j1"]).stderr(Stdio::null()).spawn().unwrap();
        eventually("member 2 hangs", || !case.pids().is_empty());
        signal(probe.id(), name);
        assert_eq!(probe.wait().unwrap().code(), status);
        eventually("the child is gone", || !alive(case.pids()[0]));
        case.write("experiments/go/on", "");
        case.take_calls();
        case.probe("ensemble").exits(0);
        assert_eq!(case.take_calls(), ["member-002", "member-003", "twin"]);
    }
}

#[test]
fn two_probes_on_one_experiment_make_each_member_once() {
    let case = Case::new(SOLVE, "");
    let start = || {
        case.command(["ensemble", "-n12"])
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap()
    };
    for mut probe in [start(), start(), start()] {
        assert!(probe.wait().unwrap().success());
    }
    assert_eq!(case.take_calls().len(), 14);
}

#[test]
fn a_second_probe_waits_for_the_same_build_only() {
    let hold = "if [ {name} = a ]; then mkdir {dir}/busy; until [ -e {dir}/go ]; do sleep 0.05; done; rmdir {dir}/busy; fi";
    let case = Case::new(&format!("{hold}; {SOLVE}"), "[builds.a]\n[builds.b]");
    case.probe("ensemble").exits(0);
    case.probe("tolerance").exits(0);
    let start = |log: &str| {
        let log = std::fs::File::create(case.path(log)).unwrap();
        case.command(["check", "--build", "a"]).stdout(Stdio::null()).stderr(log).spawn().unwrap()
    };
    let first = start("first");
    eventually("the first runs", || case.path("experiments/busy").exists());
    let second = start("second");
    eventually("the second waits", || case.read("second").contains("waiting for another probe"));
    case.probe("check --build b").exits(0);
    case.write("experiments/go", "");
    for mut probe in [first, second] {
        assert!(probe.wait().unwrap().success());
    }
}

#[test]
fn a_script_that_only_submits_is_waited_for() {
    let _transcript = Transcript::start();
    let late = "(echo time,t > out.csv; sleep 0.3; echo 0,1.{seed} >> out.csv; echo 1,2.5 >> out.csv; END) &";
    for (end, finished) in [
        ("touch done", "file = 'done'"),
        ("echo Script run successfully", "line = 'run successfully'"),
        ("echo all OK > LOG.1.o", "file = 'LOG.*.o', line = 'OK$'"),
    ] {
        let case = Case::new(&late.replace("END", end), &format!("finished = {{ {finished} }}"));
        case.probe("ensemble -n1 -j2").exits(0);
        assert_eq!(case.steps("member-001"), 2);
    }
    let case = Case::new(SOLVE, "inputs = ['done']\nfinished.file = 'done'");
    case.write("experiments/done", "");
    case.probe("ensemble").exits(2).snapshot_lines("^reference");
}

#[test]
fn old_output_among_the_inputs_is_never_taken_for_new() {
    let case = Case::new("echo {seed}", "inputs = [{ from = 'setup', to = '.' }]");
    let old = "time,t\n0,1.5\n1,2.5\n2,3.5\n";
    case.write("experiments/setup/out.csv", old);
    case.probe("ensemble").exits(2).says(NO_OUTPUT);
    case.edit("echo {seed}", "echo 3,4.{seed} >> out.csv");
    case.probe("ensemble").exits(0);
    assert_eq!(case.steps("member-001"), 4);
    assert_eq!(case.read("experiments/setup/out.csv"), old);
}

#[test]
fn old_output_that_a_script_links_in_is_never_taken_for_new() {
    for link in ["ln -s {dir}/work/out.csv .", "ln -s {dir}/work .", "cp -p {dir}/work/out.csv ."] {
        let case = Case::new(&format!("{link}; echo {{seed}}"), "");
        case.edit("files = 'out.csv'", "files = '**/out.csv'");
        let old = case.write("experiments/work/out.csv", "time,t\n0,1.5\n1,2.5\n");
        let earlier = std::time::SystemTime::now() - std::time::Duration::from_secs(2);
        std::fs::File::open(old).unwrap().set_modified(earlier).unwrap();
        case.probe("ensemble -n1").exits(2).says(NO_OUTPUT);
    }
}

#[test]
fn a_large_input_is_safe_from_the_model() {
    let case =
        Case::new(&format!("{SOLVE}; chmod u+w grid; echo spoilt >> grid"), "inputs = ['grid']");
    let grid = case.path("experiments/grid");
    std::fs::File::create(&grid).unwrap().set_len(32 << 20).unwrap();
    let ended = case.probe("ensemble -n1 -j1");
    // Where the file system shares blocks, each run has a copy of its own anyway.
    if ended.status != 0 {
        ended.exits(2).says("add writable = [\"grid\"]");
    }
    case.edit("inputs", "writable = ['grid']\ninputs");
    case.probe("ensemble -n1").exits(0);
    let file = grid.metadata().unwrap();
    assert_eq!((file.len(), file.permissions().mode() & 0o200), (32 << 20, 0o200));
}

#[test]
fn an_executable_that_is_rebuilt_meanwhile_spoils_no_member() {
    let _transcript = Transcript::start();
    let case = Case::new(&format!("{{dir}}/bin/model; {SOLVE}"), "");
    case.script("experiments/bin/model", "echo '# rebuilt' >> \"$0\"");
    case.probe("ensemble -n1").exits(2).snapshot_lines("^reference");
}

#[test]
fn output_is_dropped_unless_it_is_asked_for() {
    let case = Case::new(SOLVE, "");
    let kept = |name: &str| case.root().join(format!("ensembles/case/{name}/run/out.csv")).exists();
    case.probe("ensemble -n1").exits(0);
    case.probe("ensemble -n2 --keep-output").exits(0);
    assert_eq!([kept("reference"), kept("member-001"), kept("member-002")], [true, false, true]);
}

#[test]
fn slots_are_capped_and_each_has_its_own_gpu() {
    let _transcript = Transcript::start();
    let claim = "mkdir {dir}/gpu$CUDA_VISIBLE_DEVICES; echo $CUDA_VISIBLE_DEVICES >> {dir}/used; sleep 0.05";
    let case = Case::new(
        &format!("{claim}; rmdir {{dir}}/gpu$CUDA_VISIBLE_DEVICES; {SOLVE}"),
        "needs = ['gpu']",
    );
    let on = |devices: &str, line: &str| {
        Ended::of(case.command(line.split(' ')).env("CUDA_VISIBLE_DEVICES", devices))
    };
    on("", "ensemble").exits(2).snapshot_lines("^reference");
    on("4,7", "ensemble -n7 -j8").exits(0);
    let used = case.read("experiments/used");
    assert_eq!(used.lines().collect::<std::collections::BTreeSet<_>>(), ["4", "7"].into());
    // Without a device each, two runs at once would claim the same folder.
    case.edit("needs = ['gpu']", "");
    on("0", "ensemble -j1").exits(0);
}

#[test]
fn a_dry_run_shows_the_plan_and_touches_nothing() {
    let case = Case::new(SOLVE, "");
    case.probe("ensemble --dry-run").exits(0).says("to run member-003").says("5 of 5 runs to make");
    assert!(!case.root().join("ensembles").exists());
    case.probe("ensemble -n1").exits(0);
    case.probe("ensemble --dry-run").exits(0).says("stored member-001").says("3 of 5 runs");
}

#[test]
fn awkward_values_reach_the_model_as_they_are() {
    let folder = "it's a \"$HOME\" `id` 100%;";
    let value = "a  b 'c' \"d\" $(touch pwned) `touch pwned` $HOME \\ * <x> ; & é =1";
    let scratch = Scratch::new();
    let command = r#"
# Don't let this apostrophe open a string.
printf '%s\n' {v} "{v}" '{v}' x{v} "$(printf %s {v})" "$V" {list} {none} > words
cat >> words <<END
it's {v}
END
cat >> words <<'END'
{v}
END
echo one two | awk '{{print}}' >> words
{dir}/bin/model {v} >> words
printf 'time,t\n0,1.{seed}\n1,2.5\n' > out.csv
"#;
    let text = format!(
        "[model]\ncommand = '''{command}'''\nvars = {{ v = '''{value}''', list = ['x y', 2], none = [] }}\n\
         env.V = '{{v}}'\n[output.out]\nfiles = 'out.csv'"
    );
    let file = scratch.write(&format!("{folder}/{folder}.toml"), text);
    let model = scratch.write(&format!("{folder}/bin/model"), "#!/bin/sh\nprintf '%s\\n' \"$1\"");
    std::fs::set_permissions(model, PermissionsExt::from_mode(0o755)).unwrap();
    Ended::of(scratch.command(["ensemble", "-n1"]).arg(file)).exits(0);
    let words = scratch.read(&format!("{folder}/ensembles/{folder}/reference/run/words"));
    let v = value;
    assert_eq!(
        words,
        format!("{v}\n{v}\n{v}\nx{v}\n{v}\n{v}\nx y\n2\nit's {v}\n{v}\none two\n{v}\n")
    );
}

#[test]
fn a_mistyped_program_is_found_before_anything_runs_and_is_no_verdict() {
    let _transcript = Transcript::start();
    for command in ["{exe} {seed}", "srun -n 2 {exe} {seed}"] {
        let case = Case::new(command, "vars.exe = '{dir}/../bin/solver'");
        case.probe("ensemble --dry-run").exits(2).says("/../bin/solver; build it");
        case.script("bin/solver", "");
        case.probe("ensemble --dry-run").exits(0);
    }
    let made = format!("cp /bin/true {{run}}/solver; {{exe}}; {SOLVE}");
    let builds = "vars.exe = './solver'\n[builds.typo]\ncommand = '/no/solver'";
    let case = Case::new(&made, builds);
    case.probe("ensemble").exits(0);
    case.probe("tolerance").exits(0);
    case.probe("check --build typo").exits(2).snapshot();
    case.probe("select -n 5").exits(2).snapshot();
}

#[test]
fn a_stream_without_files_stops_the_ensemble_and_identity() {
    let _transcript = Transcript::start();
    let case = Case::new(SOLVE, "[output.rain]\nfiles = 'rian.csv'\n[modes.repeat]");
    case.probe("ensemble -n 30 -j 1").exits(2).says("'rain'").snapshot_lines("^reference");
    assert_eq!(case.take_calls().len(), 3);
    case.probe("identity").exits(2).says("'rain'").snapshot_lines("'rain'");
}

#[test]
fn a_copy_of_the_trusted_program_is_pointed_out() {
    let _transcript = Transcript::start();
    let builds =
        "vars.exe = '{dir}/../old/solver'\n[builds.new]\nvars.exe = '{dir}/../new build/solver'";
    let case = Case::new(&format!("{{exe}}; {SOLVE}"), builds);
    ["old/solver", "new build/solver"].iter().for_each(|name| case.script(name, ":"));
    case.probe("ensemble").exits(0);
    case.probe("tolerance").exits(0);
    case.probe("check --build new").exits(0).snapshot_lines("note");
    case.probe("suite").exits(0);
    assert!(case.read("reports/summary.md").contains("is it the build you meant?"));
    case.script("new build/solver", "true");
    assert!(!case.probe("check --build new").exits(0).stdout.contains("you meant"));
}

#[test]
fn an_output_that_is_staged_as_an_input_does_not_go_unchecked() {
    let case = Case::new(&format!("{SOLVE}; cp out.csv sea.csv"), "inputs = ['sea.csv']");
    case.write("experiments/sea.csv", "time,t\n0,1.5\n");
    case.probe("ensemble").exits(0);
    case.probe("tolerance").exits(0);
    case.probe("check").exits(0);
    case.edit(
        "inputs = ['sea.csv']",
        "inputs = ['sea.csv']\n[builds.off]\ncommand = ['{command}', 'sed -i s/1.5/1.6/ sea.csv']",
    );
    case.probe("check --build off").exits(1).says("sea.csv");
}

#[test]
fn runs_that_fail_alike_are_told_once() {
    let ended = Case::new("echo 'No such file' # {seed}", "").probe("ensemble -j 1").exits(2);
    assert_eq!(ended.stdout.matches("No such file").count(), 1, "{ended:?}");
    ended.says("no new file matches [\"out.csv\"]").says("[3/5]");
}

#[test]
fn a_copy_of_a_staged_input_is_no_output() {
    let _transcript = Transcript::start();
    for copy in ["cp -r case/. .", "cp -r {dir}/case/. .", "cat case/out.csv > out.csv"] {
        let case = Case::new(&format!("{copy}; echo {{seed}}"), "inputs = ['case']");
        case.write("experiments/case/out.csv", "time,t\n0,1.5\n1,2.5\n");
        case.probe("ensemble -n1").exits(2).says("case/out.csv").snapshot_lines("^reference");
    }
    // The reference gives the old output again, and its stream must not drop out of the baseline.
    let command = format!("{SOLVE}; sed s/1.5/3.5/ out.csv > sea.csv");
    let case = Case::of(&format!("[model]\ncommand = '''{command}'''\ninputs = ['case']"));
    case.write("experiments/case/out.csv", "time,t\n0,1.5\n1,2.50000000000000\n");
    case.probe("ensemble -n3").exits(0);
    case.probe("tolerance -n3").exits(2).snapshot();
}

#[test]
fn a_program_in_the_home_folder_is_fingerprinted_and_an_unseen_one_is_pointed_out() {
    let _transcript = Transcript::start();
    for (command, extra) in [("~/bin/model", ""), ("{exe}", "vars.exe = '~/bin/model'")] {
        let case = Case::new(&format!("{command}; {SOLVE}"), extra);
        for body in ["true", ":"] {
            case.script("bin/model", body);
            let ended = Ended::of(case.command(["ensemble", "-n1"]).env("HOME", case.root()));
            assert!(!ended.exits(0).says(&made(3)).stderr.contains("note:"));
        }
    }
    let case = Case::new(&format!("sh -c '\"$0\"ef/model' {{dir}}/r; {SOLVE}"), "");
    case.script("experiments/ref/model", "true");
    case.probe("ensemble -n1").exits(0).snapshot_lines("note");
}

#[test]
fn a_log_outside_the_run_folder_is_read_whole_if_it_is_written_anew() {
    let command = format!("echo STOP > {{dir}}/all; echo done >> {{dir}}/all; {SOLVE}");
    let case = Case::new(&command, "failed = 'STOP'");
    case.write("experiments/all", "fine\ndone\n");
    case.probe("ensemble -n1 -j1").exits(2).says("reference reported a failure");
}

#[test]
fn an_earlier_runs_log_fails_nothing() {
    let command =
        format!("ln -s {{dir}}/all.log linked.log; sh -c 'echo fine' >> {{dir}}/all; {SOLVE}");
    let case = Case::new(&command, "failed = 'STOP'\ninputs = ['all.log']");
    for name in ["experiments/all.log", "experiments/all"] {
        case.write(name, "STOP\n");
    }
    case.probe("ensemble").exits(0);
}

#[test]
fn a_background_job_that_opens_the_log_anew_is_waited_for() {
    let command = format!("(sleep 0.3; {SOLVE}; echo the end) >> /dev/stdout 2>&1 &");
    Case::new(&command, "finished.line = 'the end'").probe("ensemble -n1").exits(0);
}
