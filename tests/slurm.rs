//! The Slurm executor against a real slurmctld and slurmd, which scripts/with-slurm starts.

mod common;
mod shell_model;

use std::process::{Command, Stdio};

use common::Ended;
use shell_model::{Case, SOLVE, alive, eventually, signal};

/// Set inside the throwaway cluster. A site's own Slurm is never used.
const INSIDE: &str = "PROBE_TEST_CLUSTER";

fn on_slurm(command: &str, extra: &str) -> Case {
    assert!(std::env::var_os(INSIDE).is_some(), "run this test under scripts/with-slurm");
    let case = Case::new(command, &format!("{extra}\n[slurm]\npartition = 'test'\npoll = '300ms'"));
    case.edit("[ensemble]", "executor = 'slurm'\n[ensemble]");
    case
}

/// The id and state of each job of `case`, preflights aside.
fn jobs(case: &Case) -> Vec<(String, String)> {
    let listed =
        Ended::of(Command::new("squeue").args(["-h", "-r", "-t", "all", "-o", "%i %T %j %Z"]))
            .exits(0);
    let root = case.root().file_name().unwrap().to_str().unwrap();
    let ours =
        listed.stdout.lines().filter(|line| line.contains(root) && !line.contains("preflight"));
    ours.map(|line| line.split(' ').map(str::to_owned).collect::<Vec<_>>())
        .map(|job| (job[0].clone(), job[1].clone()))
        .collect()
}

#[test]
#[ignore = "needs Slurm; see make test-all"]
fn an_ensemble_is_one_array() {
    let alone = "mkdir {dir}/busy; test -n \"$SLURM_JOB_ID\"; sleep 0.3; rmdir {dir}/busy";
    let case = on_slurm(&format!("{alone}; {SOLVE}; test {{member}} != 2"), "timeout = '1min'");
    let file = case.write("it's $a 100%j \"b\"/case.toml", case.read("experiments/case.toml"));
    let ensemble = || Ended::of(case.command(["ensemble", "-n2", "-j1"]).arg(&file));
    ensemble()
        .exits(2)
        .says("submitted 3 runs of case")
        .says("member-002 exited with status 1")
        .says("3 of 4 runs");
    let jobs = jobs(&case);
    let arrays: Vec<_> = jobs.iter().filter_map(|(id, _)| Some(id.split_once('_')?.0)).collect();
    assert_eq!((&arrays[..], jobs.len()), (&[arrays[0]; 3][..], 4), "one array, and the twin");

    let local = Case::new(SOLVE, "");
    local.probe("ensemble -n1").exits(0);
    let table = file.with_file_name("ensembles/case/member-001/table.parquet");
    assert_eq!(probe::internal::read_table(&table).unwrap(), local.table("member-001"));
}

#[test]
#[ignore = "needs Slurm; see make test-all"]
fn a_failed_preflight_holds_back_the_runs() {
    // The job is held back until the input that the node is to look for has gone.
    let case = on_slurm(SOLVE, "inputs = ['grid']\nslurm.options = ['--hold']");
    let grid = case.write("experiments/grid", "1");
    case.probe("ensemble --detach").exits(0);
    std::fs::remove_file(&grid).unwrap();
    let ticket: serde_json::Value =
        serde_json::from_str(&case.read("ensembles/case/reference/job.json")).unwrap();
    let preflight = ticket["preflight"].as_str().unwrap();
    Ended::of(Command::new("scontrol").args(["release", &format!("jobname={preflight}")])).exits(0);
    let output = case.path(&format!("ensembles/case/slurm/{preflight}.out"));
    eventually("the preflight fails", || {
        std::fs::read_to_string(&output).is_ok_and(|text| text.contains("cannot"))
    });
    case.write("experiments/grid", "1");
    case.probe("ensemble")
        .exits(2)
        .says("the preflight job ended as FAILED")
        .says("this node cannot read");
    assert!(case.take_calls().is_empty());
    eventually("its jobs are cancelled", || {
        jobs(&case).iter().all(|(_, state)| state == "CANCELLED")
    });
}

#[test]
#[ignore = "needs Slurm; see make test-all"]
fn detached_runs_are_collected_later() {
    let case = on_slurm(&format!("until [ -d {{dir}}/go ]; do sleep 0.2; done; {SOLVE}"), "");
    for _ in 0..2 {
        case.probe("ensemble -n1 --detach").exits(0).says("Slurm has 3");
    }
    case.probe("ensemble -n1 --dry-run").exits(0).says("queued member-001");
    case.write("experiments/go/on", "");
    eventually("all is collected", || {
        case.probe("ensemble -n1 --detach").exits(0).stdout.contains("probe tolerance")
    });
    assert_eq!((jobs(&case).len(), case.take_calls().len()), (3, 3));
    assert_eq!(case.root().join("ensembles/case/slurm").read_dir().unwrap().count(), 0);
}

#[test]
#[ignore = "needs Slurm; see make test-all"]
fn the_twin_runs_last() {
    for line in ["ensemble -n2", "ensemble -n2 --detach"] {
        // A free node would start the twin long before the last member ends.
        let case = on_slurm(&format!("[ {{member}} != 2 ] || sleep 4; {SOLVE}"), "");
        eventually("all is collected", || {
            case.probe(line).exits(0).stdout.contains("probe tolerance")
        });
        let calls = case.read("experiments/calls");
        assert!(calls.ends_with("member-002\ntwin\n") && calls.lines().count() == 4, "{calls}");
    }
}

const HANG: &str = "echo $$ > {dir}/pid-{seed}; exec sleep 300";

#[test]
#[ignore = "needs Slurm; see make test-all"]
fn ctrl_c_cancels_the_jobs() {
    let case = on_slurm(HANG, "");
    let mut probe = case.command(["ensemble", "-j1"]).stderr(Stdio::null()).spawn().unwrap();
    eventually("a job runs", || !case.pids().is_empty());
    signal(probe.id(), "INT");
    assert_eq!(probe.wait().unwrap().code(), Some(2));
    eventually("all jobs are cancelled", || {
        jobs(&case).iter().all(|(_, state)| state == "CANCELLED")
    });
    eventually("the model is gone", || !alive(case.pids()[0]));
}

#[test]
#[ignore = "needs Slurm; see make test-all"]
fn a_cancelled_job_is_named() {
    let case = on_slurm(&format!("[ {{member}} = 0 ] || {{ {HANG}; }}; {SOLVE}"), "");
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| case.probe("ensemble -n2 -j1"));
        eventually("a member runs", || !case.pids().is_empty());
        let array =
            jobs(&case).iter().find_map(|(id, _)| Some(id.split_once('_')?.0.to_owned())).unwrap();
        Ended::of(Command::new("scancel").arg(&array)).exits(0);
        let ended = waiting.join().unwrap().exits(2).says("2 of 4 runs are done");
        ended
            .says(&format!("job {array}_1 was cancelled"))
            .says(&format!("job {array}_2 was cancelled"));
    });
}

#[test]
#[ignore = "needs Slurm; see make test-all"]
fn identity_modes_run_as_jobs() {
    let command = "test -n \"$SLURM_JOB_ID\"; echo {name} >> {dir}/calls; echo time,t > out.csv\n\
                   [ -e state ] || echo 0,1.5 >> out.csv; echo saved > state\n\
                   printf '1,2.5\\n2,3.%s\\n' $SLURM_NTASKS >> out.csv";
    let case = on_slurm(
        command,
        "slurm.tasks = 1\n[modes.restart]\nfrom_base = ['state']\n[modes.mpi]\nslurm.tasks = 2",
    );
    case.probe("identity --detach -j2").exits(2).says("pending");
    case.probe("identity").exits(1).says("passed restart").says("FAILED mpi");
    assert_eq!(case.take_calls(), ["mpi", "reference", "restart", "twin-a", "twin-b"]);
}

/// A model that `srun` starts, and whose answer `$GAIN` changes.
fn through_srun(extra: &str) -> Case {
    let case = on_slurm("srun {dir}/model {seed}", extra);
    case.script(
        "experiments/model",
        r#"printf 'time,t\n0,1.5\n1,%s.5000000000000%s\n' "${GAIN:-2}" "$1" > out.csv"#,
    );
    case
}

#[test]
#[ignore = "needs Slurm; see make test-all"]
fn env_reaches_the_model_at_a_site_that_exports_nothing() {
    for options in ["", "slurm.options = ['--export=NONE']\n"] {
        let case = through_srun(&format!("{options}[modes.gain]\nenv.GAIN = 3"));
        let report =
            Ended::of(case.command(["identity", "--format=json"]).env("SBATCH_EXPORT", "NONE"));
        assert_eq!(report.exits(1).json()["modes"][0]["status"], "failed");
    }
}

#[test]
#[ignore = "needs Slurm; see make test-all"]
fn a_job_can_submit_the_runs_and_hand_on_its_functions() {
    let case = through_srun("");
    case.edit("srun", "module load netcdf; test -z \"${SLURM_NTASKS:-}\"; srun");
    let wrap = format!("exec {} ensemble -n1", common::PROBE);
    let mut sbatch = Command::new("sbatch");
    sbatch.args(["--wait", "--ntasks=2", "--mem-per-cpu=0", "job.sh"]).current_dir(case.root());
    case.write("job.sh", format!("#!/bin/bash\nmodule() {{ :; }}; export -f module\n{wrap}\n"));
    Ended::of(&mut sbatch).exits(0);
    assert_eq!(case.steps("member-001"), 2);
}

#[test]
#[ignore = "needs Slurm; see make test-all"]
fn a_run_that_needs_a_gpu_gets_one_on_each_node() {
    let command = format!("test $(srun printenv SLURM_STEP_GPUS | wc -l) = 2; {SOLVE}");
    let case = on_slurm(&command, "needs = ['gpu']\nslurm = { partition = 'gpu', nodes = 2 }");
    case.probe("ensemble -n1").exits(0);
}

#[test]
#[ignore = "needs Slurm; see make test-all"]
fn preemption_with_a_grace_time_is_no_verdict_on_the_build() {
    // One model dies of Slurm's signal, and the other stops early and reports success.
    for trap in ["", "trap 'exit 0' TERM"] {
        let case = on_slurm(
            SOLVE,
            "[modes.slow]\ncommand = ['{command}', 'srun {dir}/hang']\nslurm.partition = 'spare'",
        );
        case.script(
            "experiments/hang",
            &format!("{trap}\necho $$ > \"$(dirname \"$0\")/pid-0\"; sleep 300 & wait"),
        );
        std::thread::scope(|scope| {
            let waiting = scope.spawn(|| case.probe("identity"));
            eventually("the mode runs", || !case.pids().is_empty());
            Ended::of(Command::new("sbatch").args([
                "-p",
                "urgent",
                "-o",
                "/dev/null",
                "--wrap",
                "true",
            ]))
            .exits(0);
            waiting.join().unwrap().exits(2).says("was preempted");
        });
    }
}

#[test]
#[ignore = "needs Slurm; see make test-all"]
fn a_job_fits_its_partition_or_ends_with_the_reason() {
    let case = on_slurm(SOLVE, "timeout = '2min'\nslurm.partition = 'short'");
    case.probe("ensemble -n1").exits(0);
    case.edit("2min", "3min");
    case.probe("ensemble -n1 --fresh").exits(2).says("`timeout` is longer than Slurm allows");
    case.edit("[slurm]", "[slurm]\ntime = '3min'\npatience = '20s'\npreflight = false");
    case.probe("ensemble -n1 --fresh").exits(2).says("can never start (PartitionTimeLimit)");
    eventually("nothing is left", || jobs(&case).iter().all(|(_, state)| state != "PENDING"));
}

#[test]
#[ignore = "needs Slurm; see make test-all"]
fn all_runs_can_take_turns_in_one_allocation() {
    let case = on_slurm(&format!("{SOLVE}; test {{member}} != 2"), "timeout = '1min'");
    case.edit("[slurm]", "[slurm]\none_allocation = true");
    case.probe("ensemble").exits(2).says("member-002 exited with status 1").says("4 of 5 runs");
    assert_eq!(jobs(&case).len(), 1);
    assert_eq!(
        case.read("experiments/calls"),
        "reference\nmember-001\nmember-002\nmember-003\ntwin\n"
    );
}

#[test]
#[ignore = "needs Slurm; see make test-all"]
fn the_nodes_can_have_a_probe_of_their_own() {
    let case = on_slurm(SOLVE, "slurm.probe = 'arm/probe'");
    case.script(
        "experiments/arm/probe",
        &format!("echo \"$1\" >> \"$0.calls\"; exec {} \"$@\"", common::PROBE),
    );
    case.probe("ensemble -n1").exits(0);
    assert_eq!(case.read("experiments/arm/probe.calls"), "--version\nwork\nwork\nwork\n");
}
