//! The twin: it keeps runs of two models out of one baseline, and shows what is volatile.

mod common;
mod shell_model;

use std::process::Stdio;

use common::Ended;
use shell_model::{Case, SOLVE, eventually, signal};

/// Its arguments are the seed and a factor that stands for a bug. `library` holds another factor,
/// which probe cannot see, and `$JITTER` the size of a noise that differs from run to run.
const MODEL: &str = r#"here=$(dirname "$0")
row() {
    awk -v seed="$1" -v bug="$2" -v step="$3" -v library="$(cat "$here/library")" -v luck=$$ \
        -v jitter="${JITTER:-0}" 'BEGIN {
        noise = 1 + seed % 997 * 1e-15 + luck % 991 * jitter
        for (cell = 1; cell <= 4; cell++)
            printf "%s%.17e", (cell > 1 ? "," : ""), (280 + cell / 7 + step / 3) * library * bug * noise
    }'
}
a=$(row "$1" "$2" 1) b=$(row "$1" "$2" 2) c=$(row "$1" "$2" 3)
"#;

const GRIDDED: &str = r#"echo "netcdf out { dimensions: time = unlimited; x = 4;
variables: double time(time); double t(time, x); data: time = 1, 2, 3; t = $a, $b, $c; }" | ncgen -o out.nc"#;
const ONE_COLUMN: &str =
    r#"printf 'time,t\n1,%s\n2,%s\n3,%s\n' ${a%%,*} ${b%%,*} ${c%%,*} > out.csv"#;
const COLUMNS: &str = r#"printf 'time,t,u,v,w\n1,%s\n2,%s\n3,%s\n' $a $b $c > out.csv"#;
/// Only one column depends on the library.
const ONE_OF_TWO: &str = r#"printf 'time,t,u\n1,%s,1.50000000000%s\n2,%s,2.5\n3,%s,3.5\n' \
    ${a%%,*} $(printf %05d $(($1 % 7))) ${b%%,*} ${c%%,*} > out.csv"#;
const FREE_TEXT: &str = r#"for row in $a $b $c; do echo "the energy is now ${row%%,*} joules"; done > out.txt
echo 'All went well.' >> out.txt"#;
const OUTPUTS: [&str; 5] = [GRIDDED, ONE_COLUMN, COLUMNS, ONE_OF_TWO, FREE_TEXT];

/// A log, a table of timers and a variable each, with times, a date and a host.
const CLUTTER: &str = r#"
now() { echo "$(($$ % 7 + 1)).$(date +%N | cut -c 2-7)"; }
host=${NODE:-node}$$
{
    echo "Started on $host at $(date '+%Y-%m-%d %H:%M:%S.%N') in $PWD, built by ${COMPILER:-gcc 12.2}"
    echo "job $$ began at $(date +%s.%N)"
    for step in 1 2 3; do echo "step $step took $(now) s"; done
} | tee model.log
printf 'time,seconds\n1,%s\n2,%s\n3,%s\n' $(now) $(now) $(now) > timers.csv
echo "netcdf info { dimensions: n = 40; variables: char host(n); char made(n); double wall; double grid;
    :history = \"$(date)\"; data: host = \"$host\"; made = \"$(date +%F)\"; wall = $(now); grid = 4; }" | ncgen -o info.nc
"#;

/// Before a run, `hooks/NAME` is run if it is there. The build `off` is 0.1% wrong.
fn case(output: &str, extra: &str) -> Case {
    let case = Case::of(&format!(
        "[ensemble]\nmembers = 3\n[builds.off]\nvars.bug = 1.001\n[builds.same]\nenv.NODE = 'far'\nenv.COMPILER = 'nvhpc 24.1'\n\
         [model]\nvars.bug = 1\ncommand = '''echo {{name}} >> {{dir}}/calls\n\
         [ ! -e {{dir}}/hooks/{{name}} ] || (cd {{dir}}; . hooks/{{name}})\n{{dir}}/model {{seed}} {{bug}}'''\n{extra}\n"
    ));
    case.script("experiments/model", &format!("{MODEL}{output}"));
    library(&case, "1");
    case
}

fn library(case: &Case, factor: &str) {
    case.write("experiments/library", factor);
}

/// The hook runs only once.
fn before(case: &Case, run: &str, script: &str) {
    case.write(&format!("experiments/hooks/{run}"), format!("rm hooks/{run}; {script}"));
}

/// Kills a call when it comes to `run`.
fn kill_at(case: &Case, line: &str, run: &str) {
    before(case, run, "touch stuck; sleep 300");
    let mut probe = case.command(line.split(' ')).stderr(Stdio::null()).spawn().unwrap();
    eventually("the run hangs", || std::fs::remove_file(case.path("experiments/stuck")).is_ok());
    signal(probe.id(), "KILL");
    probe.wait().unwrap();
}

/// Derives a baseline from `members`, and holds it against one that was made in peace.
#[track_caller]
fn assert_not_widened(case: &Case, members: usize) {
    let derive = |folder: &str| {
        case.probe(&format!("tolerance -n {members} -o {folder}")).exits(0);
        case.read(&format!("{folder}/spread.csv"))
    };
    let found = derive("tolerances/case");
    case.probe("check --build same").exits(0);
    case.probe("check --build off").exits(1);
    case.probe(&format!("ensemble -n {members} --fresh")).exits(0);
    assert_eq!(found, derive("in-peace"));
}

#[test]
fn the_twin_starts_after_every_member_has_ended() {
    let slow = "echo start {name} >> {dir}/order; [ {member} != 2 ] || sleep 0.5";
    let case = Case::new(&format!("{slow}; {SOLVE}; echo end {{name}} >> {{dir}}/order"), "");
    for line in ["ensemble -n2 -j8", "ensemble -n5 -j8"] {
        case.probe(line).exits(0);
        assert!(case.read("experiments/order").ends_with("start twin\nend twin\n"));
    }
    case.take_calls();
    case.probe("ensemble -n5").exits(0);
    assert!(case.take_calls().is_empty());
}

#[test]
fn a_change_between_two_calls_makes_all_runs_stale() {
    for output in OUTPUTS {
        let case = case(output, "");
        case.probe("ensemble").exits(0);
        library(&case, "1.003");
        case.probe("ensemble -n5").exits(0).says("all runs are made again");
        assert_not_widened(&case, 5);
    }
}

#[test]
fn a_change_in_the_middle_of_a_call_is_an_error() {
    for (output, run) in OUTPUTS.into_iter().flat_map(|own| [(own, "member-002"), (own, "twin")]) {
        let case = case(output, "");
        before(&case, run, "echo 1.003 > library");
        case.probe("ensemble -j1").exits(2).says("changed between the runs");
        case.probe("tolerance").exits(2);
        case.probe("ensemble").exits(0).says("all runs are made again");
        assert_not_widened(&case, 3);
    }
}

#[test]
fn a_change_before_a_killed_call_is_resumed_makes_all_runs_stale() {
    for output in OUTPUTS {
        let case = case(output, "");
        kill_at(&case, "ensemble -j1", "member-003");
        library(&case, "1.003");
        case.probe("tolerance -n2").exits(2);
        case.probe("ensemble").exits(0).says("all runs are made again");
        assert_not_widened(&case, 3);
    }
}

#[test]
fn a_change_that_is_taken_back_leaves_no_member_behind() {
    for (output, is_killed) in OUTPUTS.into_iter().flat_map(|own| [(own, true), (own, false)]) {
        let case = case(output, "");
        case.probe("ensemble").exits(0);
        library(&case, "1.003");
        if is_killed {
            kill_at(&case, "ensemble -n5 -j1", "member-005");
        } else {
            before(&case, "member-005", "exit 1");
            case.probe("ensemble -n5").exits(2);
        }
        library(&case, "1");
        case.probe("ensemble -n5").exits(0).says("all runs are made again");
        assert_not_widened(&case, 5);
    }
}

#[test]
fn members_beyond_the_count_that_was_asked_for_are_not_taken_on_trust() {
    let case = case(GRIDDED, "");
    case.probe("ensemble -n5").exits(0);
    library(&case, "1.003");
    case.probe("ensemble --fresh").exits(0);
    case.probe("tolerance -n5").exits(2).says("member-004 has not been run");

    library(&case, "1");
    kill_at(&case, "ensemble -n5 -j1", "twin");
    library(&case, "1.003");
    case.probe("ensemble").exits(0).says("1 run now");
    case.probe("select -n5").exits(2).says("no twin has confirmed member-004");
    case.probe("ensemble -n5").exits(0).says("all runs are made again");
    assert_not_widened(&case, 5);
}

#[test]
fn a_killed_call_of_an_unchanged_model_keeps_its_runs() {
    let case = case(&format!("{GRIDDED}{CLUTTER}"), "");
    kill_at(&case, "ensemble -j1", "twin");
    case.take_calls();
    case.probe("ensemble").exits(0).says("1 run now");
    let calls = case.take_calls();
    assert!(matches!(&calls[..], [_, again] if again.starts_with("twin-member-")), "{calls:?}");
    case.probe("tolerance").exits(0);
    case.probe("ensemble").exits(0);
    assert!(case.take_calls().is_empty());
}

#[test]
fn a_model_that_is_not_reproducible_works_and_a_change_in_it_is_noticed() {
    for output in [GRIDDED, ONE_COLUMN, COLUMNS] {
        // The noise of each run follows from its name, so that no verdict is left to chance.
        let case = case(output, "env = { JITTER = 1e-15, RUN = '{name}' }");
        let luck = r#"luck=$(echo "$RUN" | cksum | cut -d' ' -f1)"#;
        case.script("experiments/model", &(MODEL.replace("luck=$$", luck) + output));
        case.probe("ensemble").exits(0);
        assert!(case.take_calls().contains(&"twin-2".to_owned()));
        case.probe("ensemble -n4").exits(0).says("2 run now");
        case.probe("tolerance -n4").exits(0).says("the model is not reproducible");
        case.probe("check --build same").exits(0);
        case.probe("check --build off").exits(1);

        library(&case, "1.003");
        case.probe("ensemble -n5").exits(0).says("all runs are made again");
        std::fs::remove_dir_all(case.path("tolerances/case")).unwrap();
        case.probe("tolerance -n5").exits(0);
        case.probe("check --build off").exits(1);
    }
}

#[test]
fn timers_dates_hosts_and_logs_need_no_configuration() {
    for output in [GRIDDED, COLUMNS] {
        let case = case(
            &format!("{output}{CLUTTER}"),
            "[modes.repeat]\n[modes.mpi]\nenv.NODE = 'other'\n[modes.nproma]\nbuild = 'off'\nvars.bug = 1.002",
        );
        let identity = || {
            case.probe("identity --modes repeat,mpi").exits(0).says("2 passed");
            case.probe("identity --modes repeat,mpi --build same").exits(0);
            case.probe("identity --modes update --build same").exits(0);
            case.probe("identity --modes update --build off").exits(1);
            case.probe("identity --modes nproma").exits(1);
        };
        identity();
        case.probe("suite --refresh --build same").exits(0).says("derived the first baseline");
        identity();
        case.probe("check --build same").exits(0);
        case.probe("check --build off").exits(1);
        // Every clock has moved on by now.
        std::thread::sleep(std::time::Duration::from_secs(1));
        case.take_calls();
        case.probe("ensemble --until-stable --streak 2").exits(0).says("stable");
        assert!(!case.take_calls().contains(&"reference".to_owned()));
        case.probe("select -n5 --most 2 -o chosen").exits(0);
        let tolerance = case.probe("tolerance").exits(0);
        assert!(!tolerance.stdout.contains("reproducible"), "{tolerance:?}");
    }
}

#[test]
fn a_change_since_the_reference_ran_does_not_look_volatile_to_a_mode() {
    let case = case(ONE_OF_TWO, "[modes.mpi]\nvars.bug = 1.001");
    kill_at(&case, "ensemble -j1", "member-001");
    library(&case, "1.003");
    case.probe("identity").exits(1).says("t in out");
}

#[test]
fn the_line_of_a_refusal_needs_no_new_runs_and_removing_it_does() {
    let case = case(&format!("{GRIDDED}\nprintf '\\0\\1\\2%s' $a > state.bin"), "");
    case.probe("ensemble").exits(0);
    let Ended { stderr, .. } = case.probe("tolerance").exits(2).says("probe cannot read it");
    let table = &stderr[stderr.find("[ignore]").unwrap()..];
    case.edit("[model]", &format!("{table}\n[model]"));
    case.take_calls();
    case.probe("tolerance").exits(0);
    case.probe("ensemble").exits(0);
    assert!(case.take_calls().is_empty());
    case.probe("check --build same").exits(0);
    case.probe("check --build off").exits(1);

    case.probe("ensemble --fresh").exits(0);
    case.edit(table, "");
    case.probe("tolerance").exits(2).says("has not been run");
    case.probe("ensemble").exits(0).says("5 run now");
    case.probe("tolerance").exits(2).says("state.bin");
}

#[test]
fn only_a_mode_that_says_so_may_be_shorter() {
    let cut = "[modes.sanitizer]\ncommand = '{command}; sed -i 4d out.csv'\nenv = { GT4PY_BACKEND = 'gpu', NSTEPS = 2 }";
    let case = case(COLUMNS, cut);
    case.probe("ensemble").exits(0);
    case.probe("tolerance").exits(0);
    case.probe("identity").exits(1).says("has 2 of 3 steps").says("shorter = true");
    case.edit("[modes.sanitizer]", "[modes.sanitizer]\nshorter = true");
    case.probe("identity").exits(0);
    case.edit("sed -i 4d out.csv", "rm out.csv");
    case.probe("identity").exits(1).says("ended without output");
}
