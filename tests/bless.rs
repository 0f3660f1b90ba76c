//! Freshness, proposals and blessings, also when probe is killed or cannot write.

mod common;
mod nightly;
mod shell_model;

use std::process::{Command, Stdio};
use std::time::Instant;

use common::{Ended, PROBE, Transcript};
use nightly::{LIMIT, case, contents, rebuild, shifted, with_baseline};
use probe::internal::read_baseline;
use rand::{RngExt, SeedableRng};
use shell_model::Case;

const ACCEPTED: &str = "tolerances/case";
const PROPOSED: &str = "tolerances/case.proposed";

#[test]
fn a_rebuilt_reference_with_the_same_numbers_needs_no_blessing() {
    let _transcript = Transcript::start();
    let case = case("");
    case.probe("suite").exits(2).snapshot_lines("pending|next");
    case.probe("suite --refresh").exits(0).says("3 members").snapshot_lines("refresh");
    let first = contents(&case, ACCEPTED);
    assert!(!case.probe("suite --refresh").exits(0).stderr.contains("member-001"));
    case.probe("tolerance").exits(0).snapshot_lines("baseline  ");
    assert_eq!(contents(&case, ACCEPTED), first);

    rebuild(&case, "another day");
    case.probe("suite").exits(0).snapshot_lines("note  ");
    assert_eq!(contents(&case, ACCEPTED), first);
    case.probe("suite --refresh").exits(0).snapshot_lines("refresh");
    let changed: Vec<_> =
        contents(&case, ACCEPTED).into_iter().filter(|(name, now)| first[name] != *now).collect();
    assert!(changed.len() == 1 && changed[0].0 == "baseline.json" && !case.path(PROPOSED).exists());
    assert!(!case.probe("suite").exits(0).stdout.contains("baseline"));
    case.probe("bless --reason none").exits(2).snapshot();
}

#[test]
fn each_kind_of_change_is_noticed() {
    let _transcript = Transcript::start();
    let case = case("");
    case.write("experiments/ozone", "1");
    case.edit("[model]", "[model]\ninputs = ['ozone']");
    case.probe("suite --refresh").exits(0);
    let stale =
        || case.probe("suite --format json").exits(0).json()["experiments"][0]["stale"].to_string();
    assert_eq!(stale(), "[]");
    case.write("experiments/ozone", "2");
    assert_eq!(stale(), r#"["inputs"]"#);
    case.edit("1e-14", "2e-14");
    case.edit("members = 3", "members = 4");
    assert_eq!(stale(), r#"["inputs","settings","members"]"#);

    // Where only the candidate is installed, it can be checked, but nothing can be derived.
    case.edit("{dir}/model", "${NO_SUCH_BUILD}/model");
    case.edit("{ shift = \"${", "{ exe = '{dir}/model', shift = \"${");
    case.probe("suite").exits(0).snapshot_lines("note  ");
    case.probe("suite --refresh").exits(2).says("ERROR refresh").says("passed check new");
}

#[test]
fn other_numbers_wait_until_they_are_blessed() {
    let _transcript = Transcript::start();
    let case = with_baseline("");
    let first = contents(&case, ACCEPTED);
    case.edit("shift = \"0\"", "shift = \"1e-9\"");
    case.edit("noise = \"1e-14\"", "noise = \"1e-11\"");
    let suite = case.probe("suite --refresh --format json").exits(2).json();
    let refresh = &suite["experiments"][0]["items"][0];
    let (moved, widened) = (&refresh["changes"]["moved"], &refresh["changes"]["widened"]);
    assert_eq!(
        (&refresh["status"], &refresh["next"]),
        (&"pending".into(), &"probe bless case --reason TEXT".into())
    );
    assert!(
        moved.as_array().unwrap().len() == 1
            && moved[0]["variable"] == "t"
            && moved[0]["first_step"] == 1
    );
    // The sketch weighs a single cell by up to 1.5.
    assert!(
        (0.999..1.5).contains(&(moved[0]["ratio"].as_f64().unwrap() / (1e-9 / LIMIT))),
        "{moved}"
    );
    assert!(widened.as_array().unwrap().len() == 1 && widened[0]["variable"] == "q", "{widened}");
    assert!((widened[0]["from"].as_f64().unwrap() / (LIMIT / 2.5) - 1.0).abs() < 1e-9);

    let proposed = contents(&case, PROPOSED);
    case.probe("tolerance").exits(0).says("moved t in out, from step 1").says("widened q in out");
    assert_eq!(contents(&case, PROPOSED), proposed);
    assert!(
        case.read(&format!("{PROPOSED}/changes.txt")).contains("the reference's settings changed")
    );
    case.probe("suite").exits(0).snapshot_lines("note  ");
    case.probe("bless").exits(2).says("--reason");
    Ended::of(&mut case.command(["bless", "--reason", " "])).exits(2).snapshot();
    assert_eq!(contents(&case, ACCEPTED), first);

    case.probe("bless --reason new-ozone").exits(0).says("blessing-001.txt");
    let record = case.read(&format!("{ACCEPTED}/blessing-001.txt"));
    assert!(record.starts_with("new-ozone\n") && record.contains("moved  t in out"), "{record}");
    assert_eq!(contents(&case, ACCEPTED)["spread.csv"], proposed["spread.csv"]);
    assert!(!case.path(PROPOSED).exists());
    case.probe("suite --refresh").exits(1);

    case.edit("1e-9", "0");
    case.probe("suite --refresh").exits(1).snapshot_lines("refresh");
    case.probe("bless --reject").exits(0);
    assert!(!case.path(PROPOSED).exists());
    case.probe("tolerance").exits(0);
    case.probe("bless --reason back").exits(0).says("blessing-002.txt");
    assert_eq!(case.read(&format!("{ACCEPTED}/blessing-001.txt")), record);
    case.probe("suite").exits(0);
}

#[test]
fn a_damaged_baseline_can_be_replaced_and_a_damaged_proposal_replaces_nothing() {
    let _transcript = Transcript::start();
    let case = with_baseline("");
    let first = contents(&case, ACCEPTED);
    case.write(&format!("{ACCEPTED}/spread.csv"), "<<<<<<< HEAD");
    case.probe("suite --refresh").exits(2).snapshot_lines("cause");
    case.probe("bless --reason merge").exits(0);
    assert_eq!(contents(&case, ACCEPTED)["spread.csv"], first["spread.csv"]);

    let before = contents(&case, ACCEPTED);
    case.probe("tolerance --factor 9").exits(0).says("the factor went from 5 to 9").says("by 80%");
    case.write(&format!("{PROPOSED}/members.parquet"), "");
    case.probe("bless --reason wider").exits(2).says("members.parquet");
    assert_eq!(contents(&case, ACCEPTED), before);
}

#[test]
fn an_outdated_proposal_is_not_blessed_and_goes_with_a_refresh() {
    let _transcript = Transcript::start();
    let case = with_baseline("");
    let propose_and_go_back = || {
        case.edit("shift = \"0\"", "shift = \"1e-9\"");
        case.probe("suite --refresh").exits(2).snapshot_lines("refresh");
        case.edit("1e-9", "0");
    };
    propose_and_go_back();
    case.probe("suite").exits(0).snapshot_lines("note  ");
    case.probe("bless --reason late").exits(2).snapshot();
    assert!(!case.probe("suite --refresh").exits(0).stdout.contains("propos"));
    assert!(!case.path(PROPOSED).exists());
    propose_and_go_back();
    case.probe("bless --reason elsewhere --force").exits(0);
}

#[test]
fn a_blessed_factor_stays_and_the_rest_of_a_baseline_is_explained() {
    let _transcript = Transcript::start();
    let case = with_baseline("");
    case.probe("tolerance --factor 7").exits(0);
    case.probe("bless --reason wider").exits(0);
    case.probe("tolerance").exits(0).snapshot_lines("baseline  ");

    let remove = |name| std::fs::remove_file(case.path(&format!("{ACCEPTED}/{name}"))).unwrap();
    ["baseline.json", "spread.csv"].into_iter().for_each(remove);
    case.probe("check").exits(2).snapshot_lines("restore|baseline");
    case.probe("tolerance").exits(0);
    case.probe("bless --reason lost").exits(0);
    ["baseline.json", "spread.csv", "spread.parquet", "members.parquet", "origin.toml"]
        .into_iter()
        .for_each(remove);
    case.probe("tolerance").exits(2).snapshot();
}

const STEPS: [&str; 3] = ["suite --refresh", "tolerance", "bless --reason moved"];

/// Moves the reference to and fro, and has `cut` run each step before it is run to its end. The
/// baseline must be whole after every cut, and end up as in a folder where nothing was cut.
fn survives(rounds: usize, mut cut: impl FnMut(&Case, &str, std::time::Duration)) {
    let (case, calm) = (with_baseline(""), with_baseline(""));
    let spread = |case: &Case| {
        probe::Baseline::load(case.path(ACCEPTED)).expect("all its files fit");
        read_baseline(&case.path(ACCEPTED)).unwrap().spread
    };
    for round in 0..rounds {
        let shifts = ["shift = \"0\"", "shift = \"1e-9\""];
        for case in [&case, &calm] {
            case.edit(shifts[round % 2], shifts[1 - round % 2]);
        }
        for step in STEPS {
            let (before, start) = (spread(&calm), Instant::now());
            let status = calm.probe(step).status;
            cut(&case, step, start.elapsed());
            assert!([before, spread(&calm)].contains(&spread(&case)), "{step} in round {round}");
            let again = case.probe(step);
            assert!(
                again.status == status || again.stderr.contains("no proposal is waiting"),
                "{again:?}"
            );
            for folder in [ACCEPTED, PROPOSED] {
                assert!(
                    contents(&case, folder) == contents(&calm, folder),
                    "{folder} after {step} in round {round}"
                );
            }
        }
    }
    let history = case.probe("history --format json").exits(0).json();
    assert!(history["unreadable"] == serde_json::json!([]));
    assert!(history["items"][0]["runs"].as_array().unwrap().len() >= rounds);
}

/// `PROBE_KILLS=100` kills each command that often.
#[test]
fn a_kill_at_any_moment_loses_nothing() {
    let rounds = std::env::var("PROBE_KILLS").map_or(6, |kills| kills.parse().unwrap());
    let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(9);
    survives(rounds, |case, step, whole| {
        let mut child = case
            .command(step.split(' '))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        std::thread::sleep(whole.mul_f64(random.random()));
        child.kill().unwrap();
        child.wait().unwrap();
    });
}

#[test]
fn a_disk_that_takes_no_more_loses_nothing() {
    // In blocks of 512 bytes. A write past the limit fails as on a full disk.
    let mut limits = [0, 1, 2].into_iter().flat_map(|blocks| [blocks; STEPS.len()]);
    survives(3, |case, step, _| {
        let script =
            format!("trap '' XFSZ; ulimit -f {}; exec \"$0\" {step}", limits.next().unwrap());
        Ended::of(Command::new("sh").args(["-c", &script, PROBE]).current_dir(case.root()))
            .exits(2)
            .says("too large");
    });
}

#[test]
fn a_lost_baseline_comes_back_unblessed_only_with_its_own_numbers() {
    let _transcript = Transcript::start();
    let case = with_baseline("");
    let lose = || std::fs::remove_dir_all(case.path(ACCEPTED)).unwrap();
    case.probe("suite").exits(0);
    lose();
    case.probe("suite --refresh").exits(0);
    lose();
    case.edit("shift = \"0\"", "shift = \"1e-9\"");
    for _ in 0..2 {
        shifted(&case, "suite --refresh", 1e-9 / LIMIT).exits(2).snapshot_lines("refresh");
    }
    case.probe("bless --reason moved").exits(0);
    shifted(&case, "suite --refresh", 1e-9 / LIMIT).exits(0);
}
