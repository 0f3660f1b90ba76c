//! Where a baseline's tables lie, what is recorded with them, and what `-o` may replace.

mod common;
mod nightly;
mod shell_model;

use std::process::Command;

use common::{Ended, Scratch, Transcript};
use nightly::{LIMIT, case, contents, rebuild, shifted, with_baseline};
use shell_model::Case;

const ACCEPTED: &str = "tolerances/case";

fn answer(case: &Case, line: &str) -> String {
    let mut words = line.split(' ');
    let mut command = Command::new(words.next().unwrap());
    Ended::of(command.args(words).current_dir(case.root())).exits(0).stdout.trim().to_owned()
}

fn commit(case: &Case) -> String {
    answer(case, "git add --all");
    answer(
        case,
        "git -c user.name=t -c user.email=t@example.org -c commit.gpgsign=false commit -qm.",
    );
    answer(case, "git rev-parse HEAD")
}

fn in_git(case: Case) -> Case {
    answer(&case, "git init -q");
    case.write(".gitignore", "ensembles\nreports\nhistory\n*.proposed\n");
    case
}

fn move_reference(case: &Case) {
    case.edit("shift = \"0\"", &format!("shift = \"{:e}\"", 100.0 * LIMIT));
}

#[test]
fn tables_in_a_store_are_pinned_by_each_commit() {
    let _transcript = Transcript::start();
    let (case, store) = (in_git(case("[baseline]\nstore = '${STORE}/probe'")), Scratch::new());
    let probe = |line: &str| Ended::of(case.command(line.split(' ')).env("STORE", store.root()));
    let stored = || contents_of(&store.root().join("probe"));
    probe("ensemble").exits(0);
    probe("tolerance").exits(2).snapshot();
    std::fs::create_dir(store.root().join("probe")).unwrap();
    probe("tolerance").exits(0);
    let names: Vec<_> = contents(&case, ACCEPTED).into_keys().collect();
    assert_eq!(names, ["baseline.json", "origin.toml", "store.txt"]);
    probe("check --build new").exits(0);
    probe("tolerance --from tolerances/case -o ensembles/whole").exits(0);
    let (first, tables) = (commit(&case), stored());

    rebuild(&case, "the same numbers");
    probe("suite --refresh").exits(0);
    move_reference(&case);
    probe("suite --refresh").exits(2);
    assert_eq!(stored(), tables);
    probe("bless --reason moved").exits(0);
    probe("check --build new").exits(1);
    commit(&case);
    answer(&case, &format!("git checkout -q {first}"));
    probe("check --build new").exits(0);

    // Other tables under the pinned name judge nothing, and neither does a store that is away.
    let other = stored().into_iter().find(|own| *own != tables[0]).unwrap();
    std::fs::rename(&tables[0], store.path("aside")).unwrap();
    probe("check --build new").exits(2).says("mount that store");
    let before = contents(&case, ACCEPTED);
    probe("suite --refresh").exits(2);
    assert_eq!(contents(&case, ACCEPTED), before);
    probe("bless --reject").exits(0);
    std::fs::rename(other, &tables[0]).unwrap();
    probe("check").exits(2).says("does not match the checksum");
    case.probe("check").exits(2).snapshot();

    probe("tolerance").exits(0);
    probe("bless --reason restored").exits(0);
    case.edit("store = '${STORE}/probe'", "");
    probe("tolerance").exits(0);
    case.probe("check").exits(0);
}

fn contents_of(folder: &std::path::Path) -> Vec<std::path::PathBuf> {
    folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn a_baseline_and_each_blessing_say_where_they_came_from() {
    let case = in_git(case(
        "[platforms.alps]\nvars.fc = 'my fortran'\nenv.FLAGS = '-O2'\n\
         baseline.describe = ['printf \"[%s] \" {fc} $FLAGS', 'cat version >&2']",
    ));
    case.write("experiments/version", "13.2\n\"\"\"\n");
    let (first, host) = (commit(&case), answer(&case, "uname -n"));
    let origin = || case.read("tolerances/case@alps/origin.toml").parse::<toml::Table>().unwrap();
    case.probe("suite --refresh --platform alps").exits(0);
    let derived = origin();
    let said = ["commit", "host", "platform", "output"].map(|key| derived[key].as_str().unwrap());
    assert_eq!(said, [&*first, &host, "alps", "[my fortran] [-O2] 13.2\n\"\"\"\n"]);
    let today = &derived["date"].as_str().unwrap()[..10];
    for (name, bytes) in contents(&case, "tolerances/case@alps") {
        assert!(!String::from_utf8_lossy(&bytes).contains(today), "{name}");
    }

    // The reference is still the one that the first compiler built.
    case.write("experiments/version", "14.1\n");
    case.probe("tolerance --platform alps").exits(0);
    assert_eq!(origin(), derived);

    move_reference(&case);
    let second = commit(&case);
    case.probe("suite --refresh --platform alps").exits(2);
    std::fs::remove_file(case.path("experiments/version")).unwrap();
    let third = commit(&case);
    case.probe("bless --reason moved --platform alps").exits(0);
    let record = case.read("tolerances/case@alps/blessing-001.txt");
    let record: toml::Table = record[record.find("[blessed]").unwrap()..].parse().unwrap();
    assert_eq!(record["derived"].as_table(), Some(&origin()));
    assert!(origin()["output"].as_str().unwrap().ends_with("14.1\n"));
    let commits = ["derived", "blessed"].map(|key| record[key]["commit"].as_str().unwrap());
    assert_eq!(commits, [second, third]);
}

#[test]
fn faulty_baseline_settings_are_errors_that_write_nothing() {
    let _transcript = Transcript::start();
    for line in [
        "describe = 'echo no compiler; exit 3'",
        "describe = 'seq 100000'",
        "describe = '{fc} --version'",
        "store = '../baselines'",
        "store = '${NO_SUCH_STORE:-here}'",
    ] {
        let case = case(&format!("[baseline]\n{line}"));
        case.probe("ensemble");
        case.probe("tolerance").given(line).exits(2).snapshot();
        assert!(contents(&case, "tolerances").is_empty());
    }
}

#[test]
fn naming_an_experiments_baseline_as_the_output_only_proposes() {
    let case = with_baseline("");
    let accepted = contents(&case, ACCEPTED);
    move_reference(&case);
    case.probe("ensemble").exits(0);
    case.probe("tolerance -o mine").exits(0);
    std::os::unix::fs::symlink(ACCEPTED, case.path("link")).unwrap();
    for line in [
        "tolerance -o tolerances/case",
        "tolerance --from mine -o ./experiments/../tolerances/case/",
        "tolerance --from mine -o link",
        "select --most 1 --from mine -o tolerances/case",
    ] {
        case.probe(line).exits(0).says("probe bless case");
        case.probe("bless --reject").exits(0);
        assert_eq!(contents(&case, ACCEPTED), accepted, "{line}");
    }
    let saved = probe::Baseline::load(case.path("mine")).unwrap().save(case.path(ACCEPTED));
    assert!(saved.unwrap_err().to_string().contains("probe bless"));
    assert_eq!(contents(&case, ACCEPTED), accepted);
    case.probe("bless --reason moved").exits(0);
    shifted(&case, "check --build new", 100.0).exits(0);
}

#[test]
fn any_other_output_is_replaced_and_the_one_before_it_is_kept() {
    let case = with_baseline("");
    let derive = || case.probe("tolerance -o tolerances/mine/").exits(0);
    derive();
    derive();
    assert!(!case.path("tolerances/mine.previous").exists());
    let first = contents(&case, "tolerances/mine");
    move_reference(&case);
    case.probe("ensemble").exits(0);
    derive().says("tolerances/mine.previous");
    derive();
    assert_eq!(contents(&case, "tolerances/mine.previous"), first);
    case.probe("check --baseline tolerances/mine").exits(0);
    case.probe("check --baseline tolerances/mine.previous").exits(1);
}

fn with_store(store: &Scratch) -> Case {
    with_baseline(&format!("[platforms.alps]\n[baseline]\nstore = '{}'", store.root().display()))
}

#[test]
fn blessing_a_copy_of_a_stored_baseline_costs_the_store_nothing() {
    let store = Scratch::new();
    let case = with_store(&store);
    answer(&case, "cp -r tolerances/case tolerances/case@alps.proposed");
    case.probe("bless case@alps --reason adopted").exits(0);
    case.probe("check --build new").exits(0);
    case.probe("check case@alps --build new").exits(0);

    // Nor does a proposal that lacks a file.
    case.probe("tolerance -o whole").exits(0);
    answer(&case, "mv whole tolerances/case@alps.proposed");
    std::fs::remove_file(case.path("tolerances/case@alps.proposed/spread.parquet")).unwrap();
    case.probe("bless case@alps --reason again").exits(2).says("spread.parquet");
    assert_eq!(contents_of(&contents_of(store.root())[0]).len(), 4);
}

#[test]
fn the_folder_of_the_baselines_is_no_store() {
    let case = case("");
    std::fs::create_dir(case.path("tolerances")).unwrap();
    let store = format!("[baseline]\nstore = '{}'\n[model]", case.path("tolerances").display());
    case.edit("[model]", &store);
    case.probe("suite --refresh").exits(2).says("baseline.store");
}

#[test]
fn the_records_say_their_format_and_a_later_one_is_refused() {
    let store = Scratch::new();
    let case = with_store(&store);
    assert!(case.read("tolerances/case/origin.toml").starts_with("format = 1\n"));
    let pointer = case.read("tolerances/case/store.txt");
    case.write("tolerances/case/store.txt", format!("\u{feff}{}", pointer.replace('\n', "\r\n")));
    case.probe("check --build new").exits(0);
    case.write("tolerances/case/store.txt", pointer.replace("format 1", "format 10"));
    case.probe("check --build new").exits(2).says("upgrade probe");
}

#[test]
fn no_detour_through_a_new_folder_replaces_a_baseline() {
    let case = with_baseline("");
    let accepted = contents(&case, ACCEPTED);
    case.probe("tolerance --factor 50 -o new/../tolerances/case").exits(2).says("direct path");
    assert_eq!(contents(&case, ACCEPTED), accepted);
}
