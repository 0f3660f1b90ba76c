//! The faults that a real Slurm cannot be made to show, on mock commands.

mod common;
mod shell_model;

use common::Ended;
use shell_model::{Case, SOLVE};

/// Runs its job at once, and notes it in `queue`. `before` and `after` are a test's hooks.
const SBATCH: &str = r#"cd "$(dirname "$0")"
echo "$*" >> submitted
id=$(wc -l < submitted) last= state=COMPLETED
tee script > "script$id"
for flag; do case $flag in
    --job-name=*) name=${flag#*=} ;;
    --array=*) last=${flag#*=0-} last=${last%\%*} ;;
esac; done
run() { bash script; }
[ ! -e before ] || . ./before
for task in $([ -n "$last" ] && seq 0 "$last" || echo N/A); do
    SLURM_ARRAY_TASK_ID=$task run >> output 2>&1
    [ -z "$state" ] || echo "$id|$task|$state|$name" >> queue
done
[ ! -e after ] || . ./after
echo "$id;cluster""#;

const SQUEUE: &str = r#"cd "$(dirname "$0")"
echo "$*" >> asked
[ -z "$SQUEUE_PARTITION" ] || exit 0
[ ! -e asking ] || . ./asking
cat queue 2>/dev/null || true"#;

const AWAY: &str = "echo 'error: Unable to contact slurm controller (connect failure)' >&2; exit 1";

fn cluster(slurm: &str) -> Case {
    let case = Case::new(SOLVE, &format!("[slurm]\npoll = '20ms'\npreflight = false\n{slurm}"));
    case.script("mock/sbatch", SBATCH);
    case.script("mock/squeue", SQUEUE);
    case.script("mock/scancel", r#"echo "$*" >> "$(dirname "$0")/cancelled""#);
    case.script("mock/scontrol", "echo 'MaxArraySize            = 5'");
    case
}

fn probe(case: &Case, line: &str) -> Ended {
    let mut command = case.command(line.split_whitespace());
    command.args(["--executor", "slurm"]).env("PATH", case.search_path("mock"));
    Ended::of(command.env("SQUEUE_PARTITION", "elsewhere"))
}

fn submitted(case: &Case) -> Vec<String> {
    case.read("mock/submitted").lines().map(str::to_owned).collect()
}

#[test]
fn resources_become_flags_and_long_arrays_are_split_under_one_cap() {
    let case = cluster(
        "account = 'a b'\npartition = 'p'\nnodes = 2\ntasks = 8\ncpus_per_task = 3\noptions = ['--qos=x']",
    );
    case.edit("[slurm]", "needs = ['gpu']\ntimeout = '90s'\n[slurm]");
    probe(&case, "ensemble -n6 -j2").exits(0);
    let [first, second, twin] = &submitted(&case)[..] else { panic!("{:?}", submitted(&case)) };
    let resources = "--parsable --export=ALL --qos=x --gpus-per-node=1 --account=a b --partition=p --nodes=2 \
                     --ntasks=8 --cpus-per-task=3 --time=7 --time-min=2 ";
    assert!(first.starts_with(resources) && first.contains("--array=0-4%2"), "{first}");
    assert!(second.contains("--array=0-1%2 --dependency=afterany:1 "), "{second}");
    assert!(
        twin.contains("--dependency=afterany:1,afterany:2 ") && !twin.contains("--array"),
        "{twin}"
    );
    assert_eq!(case.read("mock/asked").lines().count(), 1, "one query serves all jobs");
}

#[test]
fn each_way_to_end_without_a_result_is_named() {
    for (state, words) in [
        ("TIMEOUT", "timed out at Slurm's limit (job 1_0)"),
        ("OUT_OF_MEMORY", "ran out of memory"),
        ("NODE_FAIL", "job 1_0 lost its node"),
        ("PREEMPTED", "was preempted"),
        ("DEADLINE", "missed its deadline"),
        ("COMPLETED", "ended without a result"),
        ("", "vanished from the queue"),
    ] {
        let case = cluster("file_delay = '50ms'");
        let hook = case.write("mock/before", format!("run() {{ :; }}; state={state}"));
        probe(&case, "ensemble -n1").exits(2).says(words);
        std::fs::remove_file(hook).unwrap();
        probe(&case, "ensemble -n1").exits(0).says("3 run now");
    }
}

#[test]
fn a_job_that_slurm_cut_short_is_not_trusted_whatever_it_recorded() {
    let case = cluster("");
    let hook = case.write("mock/before", "state=TIMEOUT");
    probe(&case, "ensemble -n1").exits(2).says("timed out");
    std::fs::remove_file(hook).unwrap();
    probe(&case, "ensemble -n1").exits(0).says("3 run now");
}

#[test]
fn finished_tasks_are_kept_when_the_rest_of_their_array_was_cancelled() {
    let case = cluster("");
    case.write("mock/before", "run() { [ $task = 3 ] || bash script; }");
    case.write("mock/after", "[ $id != 1 ] || echo \"$id|N/A|CANCELLED|$name\" > queue");
    probe(&case, "ensemble").exits(2).says("job 1_3 was cancelled").says("4 of 5 runs are done");
}

#[test]
fn a_state_of_a_later_slurm_is_waited_out() {
    let case = cluster("file_delay = '1ms'");
    case.write("mock/before", "run() { :; }; state=SOMETHING_NEW");
    let finish =
        "for task in 0 1; do SLURM_ARRAY_TASK_ID=$task bash script1; done; bash script2; rm queue";
    case.write("mock/asking", format!("[ $(wc -l < asked) != 4 ] || {{ {finish}; }}"));
    probe(&case, "ensemble -n1").exits(0);
}

#[test]
fn a_controller_that_is_briefly_away_is_waited_for() {
    let case = cluster("");
    case.write("mock/before", format!("[ $id != 1 ] || {{ {AWAY}; }}"));
    case.write("mock/asking", format!("case $(wc -l < asked) in 2|3|4) {AWAY} ;; esac"));
    probe(&case, "ensemble").exits(0).says("waiting for Slurm's controller");
    assert_eq!(case.take_calls().len(), 5);
}

#[test]
fn a_submission_whose_answer_was_lost_is_not_repeated() {
    let case = cluster("");
    case.write("mock/after", "echo 'Socket timed out on send/recv operation' >&2; exit 1");
    probe(&case, "ensemble").exits(0);
    assert_eq!(submitted(&case).len(), 2, "the array and the twin");

    let case = cluster("");
    case.write("mock/before", "run() { :; }; state=PENDING");
    case.write("mock/after", "[ $id != 1 ] || kill -s KILL $PPID");
    probe(&case, "ensemble").exits(-1);
    probe(&case, "ensemble --detach").exits(0).says("Slurm has 5");
    assert!(matches!(&submitted(&case)[..], [_, twin] if twin.contains("afterany:1 ")));
}

#[test]
fn jobs_outlast_a_controller_that_stays_away() {
    let case = cluster("patience = '100ms'");
    let hook = case.write("mock/asking", AWAY);
    probe(&case, "ensemble").exits(2).says("run probe again to collect them");
    std::fs::remove_file(hook).unwrap();
    probe(&case, "ensemble").exits(0);
    assert_eq!(submitted(&case).len(), 2, "the array and the twin");
}

#[test]
fn files_that_show_late_or_in_part_are_waited_for() {
    let case = cluster("");
    let (one, two) =
        ("../ensembles/case/member-001/record.json", "../ensembles/case/member-002/table.parquet");
    case.write(
        "mock/after",
        format!("[ $id = 1 ] || {{ mv {one} record; cp {two} table; truncate -s 100 {two}; }}"),
    );
    case.write(
        "mock/asking",
        format!("case $(wc -l < asked) in 3) mv record {one} ;; 5) mv table {two} ;; esac"),
    );
    probe(&case, "ensemble").exits(0);
    assert_eq!((submitted(&case).len(), case.steps("member-002")), (2, 2));
}

#[test]
fn a_refusal_is_passed_on_and_leaves_nothing_in_the_way() {
    let case = cluster("");
    case.write("mock/before", "echo 'sbatch: error: Invalid account' >&2; exit 1");
    probe(&case, "ensemble").exits(2).says("Invalid account");
    Ended::of(case.command(["ensemble"]).env("PATH", case.search_path("mock"))).exits(0);
    assert_eq!(submitted(&case).len(), 1);
}

#[test]
fn jobs_of_an_outdated_experiment_are_cancelled() {
    let case = cluster("");
    let hook = case.write("mock/before", "run() { :; }; state=PENDING");
    probe(&case, "ensemble -n1 --detach").exits(0);
    let outdated = case.read("mock/script1");
    std::fs::remove_file(hook).unwrap();
    case.edit("members = 3", "seed = 5");
    case.write("mock/queue", case.read("mock/queue").replacen("PENDING", "RUNNING", 1));
    probe(&case, "ensemble -n1 --detach").exits(0).says("2 of 3 runs are done");
    assert_eq!(case.read("mock/cancelled"), "1_1 2\n");
    // Should the old job start all the same, it finds that its place is taken.
    let outdated = outdated.replace("--file-delay 90", "");
    Ended::of(
        std::process::Command::new("bash").args(["-c", &outdated]).env("SLURM_ARRAY_TASK_ID", "1"),
    )
    .exits(2);
    assert_eq!(case.take_calls(), ["member-001", "twin"]);
}

#[test]
fn what_was_left_with_slurm_is_not_taken_for_a_local_or_fresh_run() {
    let case = cluster("");
    let hook = case.write("mock/before", "run() { :; }; state=PENDING");
    let leave = || probe(&case, "ensemble -n1 --fresh --detach").exits(0).says("Slurm has 3");
    leave();
    probe(&case, "ensemble -n1 --detach").says("an earlier call submitted: job 1");
    leave();
    assert_eq!(case.read("mock/cancelled"), "1_0 1_1 2\n");
    std::fs::remove_file(hook).unwrap();
    let mut local = case.command("ensemble -n1 --executor local".split(' '));
    Ended::of(local.env("PATH", case.search_path("mock"))).exits(0).says("3 run now");
    assert_eq!(case.read("mock/cancelled"), "1_0 1_1 2\n3_0 3_1 4\n");
    assert_eq!((submitted(&case).len(), case.take_calls().len()), (4, 3));
}

#[test]
fn runs_go_out_in_waves_where_the_user_may_have_few_jobs() {
    let case = cluster("patience = '100ms'");
    // Room for three jobs, which are over by the next look at the queue.
    let limit = "[ $(( $(cat room) - ${last:-0} - 1 )) -ge 0 ] || { echo 'sbatch: error: AssocMaxSubmitJobLimit' >&2; exit 1; }\n\
                 echo $(( $(cat room) - ${last:-0} - 1 )) > left; mv left room";
    case.write("mock/before", limit);
    case.write("mock/room", "3");
    let hook = case.write("mock/asking", "echo 3 > room");
    probe(&case, "ensemble -n9").exits(0).says("the rest follow as jobs end");
    let calls = case.read("experiments/calls");
    assert!(calls.ends_with("member-009\ntwin\n") && calls.lines().count() == 11, "{calls}");

    std::fs::remove_file(hook).unwrap();
    case.write("mock/room", "0");
    probe(&case, "ensemble -n1 --fresh").exits(2).says("no job ended to make room");
}

#[test]
fn no_run_is_blamed_when_their_allocation_runs_out_of_time() {
    let case = cluster("one_allocation = true\n[modes.other]\nenv.OTHER = 1");
    case.write("mock/before", "state=TIMEOUT");
    probe(&case, "identity").exits(2).says("timed out at Slurm's limit");
    assert_eq!(submitted(&case).len(), 1);
}

#[test]
fn a_node_with_another_version_of_probe_makes_no_run() {
    let case = cluster("file_delay = '1ms'");
    case.write("mock/before", r#"sed -i 's/"version":"/&0./' ../ensembles/case/*/job.json"#);
    probe(&case, "ensemble -n1").exits(2);
    assert!(case.read("mock/output").contains("use one version") && case.take_calls().is_empty());
}

#[test]
fn the_margin_on_the_time_limit_gives_way_to_max_wall() {
    let case = cluster("");
    case.edit("[slurm]", "timeout = '2min'\n[slurm]");
    let deny = "echo 'error: QOSMaxWallDurationPerJobLimit' >&2; exit 1";
    let hook = case.write("mock/before", format!("case $* in *--time=7*) {deny};; esac"));
    probe(&case, "ensemble -n1").exits(0);
    assert!(submitted(&case)[1].contains("--time=2 --job-name"));

    // Without DenyOnLimit, Slurm takes the job and never starts it.
    std::fs::remove_file(hook).unwrap();
    let waiting = "[ -e shortened ] || { sed 's/COMPLETED/PENDING/; \
                   s/$/|AssocMaxWallDurationPerJobLimit/' queue; exit; }";
    case.write("mock/asking", waiting);
    let scontrol = r#"case $1$2 in
        showjob) echo 'TimeLimit=00:07:00 TimeMin=00:02:00' ;;
        update*) echo "$3" > "$(dirname "$0")/shortened" ;;
    esac"#;
    case.script("mock/scontrol", scontrol);
    probe(&case, "ensemble -n1 --fresh").exits(0);
    assert_eq!(case.read("mock/shortened"), "TimeLimit=00:02:00\n");
}

/// Cray's DVS answers each lock with 524, a number that the C library does not know.
#[test]
#[cfg(target_os = "linux")]
fn a_file_system_without_locks_is_no_obstacle() {
    const NO_LOCKS: &str = r#"#include <errno.h>
        #include <sys/syscall.h>
        long syscall(long number, ...);
        int flock(int file, int how) { errno = 524; return -1; }
        int fcntl(int file, int what, void *argument) {
            if (what == 6 || what == 7) return flock(file, 0); /* F_SETLK, F_SETLKW */
            return syscall(SYS_fcntl, file, what, argument);
        }"#;
    let case = cluster("");
    let (source, library) = (case.write("dvs.c", NO_LOCKS), case.root().join("dvs.so"));
    let mut cc = std::process::Command::new("cc");
    Ended::of(cc.args(["-shared", "-fPIC", "-o"]).arg(&library).arg(source)).exits(0);
    let mut ensemble = case.command(["ensemble", "-n1"]);
    Ended::of(ensemble.env("LD_PRELOAD", library)).exits(0).says("cannot be locked");
}
