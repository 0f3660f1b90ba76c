//! `probe init`, on folders as a model's own run script leaves them.

mod common;
mod shell_model;
mod synthetic;

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::process::Command;
use std::time::{Duration, SystemTime};

use common::{Ended, PROBE, Transcript};
use shell_model::Case;

const SMALL: &str = "--nlon 32 --nlat 16";

fn age(case: &Case, name: &str, minutes: u64) {
    let date = SystemTime::now() - Duration::from_secs(60 * minutes);
    File::open(case.path(name)).unwrap().set_modified(date).unwrap();
}

/// A finished run that needs a linked state, a copied one, a table and a folder. Nothing in the
/// names of its NetCDF files tells input from output.
fn by_hand() -> Case {
    let case = Case::of("");
    fs::remove_file(case.path("experiments/case.toml")).unwrap();
    case.probe(&format!("model {SMALL} --write-initial data/air_v2.nc")).exits(0);
    fs::copy(case.path("data/air_v2.nc"), case.path("run/sea.nc")).unwrap();
    symlink(case.path("data/air_v2.nc"), case.path("run/air.nc")).unwrap();
    case.write("run/LANDUSE.TBL", "grass\n");
    case.write("run/tables/gases", "ozone\n");
    case.write("run/model.nml", "&run\n steps = 16\n/\n");
    case.write("run/slurm-7.out", "an earlier job\n");
    let needed = "cat sea.nc LANDUSE.TBL tables/gases model.nml > /dev/null";
    let model = format!("'{PROBE}' model {SMALL} --nsteps 64 --initial air.nc -o 1982.nc");
    case.script("run/solver", &format!("{needed} && exec {model}"));
    for name in ["air.nc", "sea.nc", "LANDUSE.TBL", "tables/gases", "slurm-7.out", "solver"] {
        age(&case, &format!("run/{name}"), 20);
    }
    age(&case, "run/model.nml", 10);
    case.probe(&format!("model {SMALL} --nsteps 64 --initial run/air.nc -o run/1982.nc")).exits(0);
    case.write("run/timings.txt", "all done\n");
    case
}

fn drafted(case: &Case, flags: &str) -> toml::Table {
    case.probe(&format!("init run --name case {flags}")).exits(0);
    case.read("experiments/case.toml").parse().unwrap()
}

fn outputs(draft: &toml::Table) -> Vec<&str> {
    let streams = draft["output"].as_table().unwrap().values();
    streams.map(|stream| stream["files"][0].as_str().unwrap()).collect()
}

#[test]
fn what_the_run_was_given_is_staged_and_the_draft_runs_unedited() {
    let case = by_hand();
    let draft = drafted(&case, "");
    let expected: toml::Table =
        "inputs = ['../run/LANDUSE.TBL', { from = '../data/air_v2.nc', to = 'air.nc' }, \
                                 '../run/model.nml', '../run/sea.nc', '../run/tables']"
            .parse()
            .unwrap();
    assert_eq!(draft["model"]["inputs"], expected["inputs"]);
    assert_eq!(outputs(&draft), ["[0-9]*.nc"]);
    for command in ["ensemble -n 3", "tolerance -n 3", "check"] {
        case.probe(command).exits(0);
    }
    assert_eq!(case.read("ensembles/case/.gitignore"), "*\n");
    case.script("run/solver", "echo 'STOP out of range' >&2");
    case.probe("check").exits(1).says("reported a failure: STOP out of range");
}

#[test]
fn a_namelist_that_was_edited_since_makes_no_input_of_the_output() {
    let case = by_hand();
    age(&case, "run/1982.nc", 15);
    age(&case, "run/sea.nc", 16);
    assert_eq!(outputs(&drafted(&case, "")), ["[0-9]*.nc", "sea.nc"]);
}

#[test]
fn named_files_are_output_whatever_their_dates() {
    assert_eq!(outputs(&drafted(&by_hand(), "--files sea.nc")), ["sea.nc"]);
}

#[test]
fn a_model_with_its_own_switch_gets_the_seed() {
    let case = by_hand();
    case.write("run/model.nml", "&initicon_nml\n pinit_seed = 0\n pinit_amplitude = 0.\n/\n");
    age(&case, "run/model.nml", 10);
    let draft = drafted(&case, "");
    assert_eq!(draft["ensemble"]["namelist"]["model.nml"]["pinit_seed"].as_str(), Some("{seed}"));
    case.probe("ensemble --dry-run").exits(0);
}

#[test]
fn no_input_is_invented() {
    let _transcript = Transcript::start();
    let case = by_hand();
    ["run/air.nc", "run/sea.nc"].iter().for_each(|name| fs::remove_file(case.path(name)).unwrap());
    drafted(&case, "");
    let ended = case.probe("ensemble --dry-run").exits(2).snapshot();
    assert!(!ended.stdout.contains("also failed") && !ended.stdout.contains("to run"), "{ended:?}");
}

#[test]
fn patterns_leave_room_for_other_dates_but_keep_tiles_apart() {
    let case = by_hand();
    for tile in ["t001", "t002"] {
        fs::copy(
            case.path("run/1982.nc"),
            case.path(&format!("run/state.2024-01-31_06.{tile}.nc")),
        )
        .unwrap();
    }
    let draft = drafted(&case, "--files state*");
    assert_eq!(outputs(&draft), ["state.[0-9]*.t001.nc", "state.[0-9]*.t002.nc"]);
    let failed = regex::Regex::new(draft["model"]["failed"].as_str().unwrap()).unwrap();
    let lines =
        ["STOP NORMAL END", "STOP 0", "STOP ABNORMAL END", "STOP NO CONVERGENCE", "STOP NaN"];
    assert_eq!(lines.map(|line| failed.is_match(line)), [false, false, true, true, true]);
}

#[test]
fn an_input_that_cannot_be_read_is_staged_but_damaged_output_is_an_error() {
    let case = by_hand();
    case.write("run/soil.nc", "CDF\x01 cut short");
    case.write("run/tables/clouds.grb", "GRIB cut short");
    ["run/soil.nc", "run/tables/clouds.grb"].iter().for_each(|name| age(&case, name, 20));
    let draft = drafted(&case, "");
    let inputs = draft["model"]["inputs"].as_array().unwrap();
    assert!(["../run/soil.nc", "../run/tables"].iter().all(|&name| inputs.contains(&name.into())));
    assert_eq!(outputs(&draft), ["[0-9]*.nc"]);
    case.write("run/1983.nc", "CDF\x01 cut short");
    case.probe("init run --name other").exits(2);
}

#[test]
fn a_model_that_refuses_the_seed_0_can_be_given_another() {
    let case = by_hand();
    drafted(&case, "");
    case.edit("command = \"{exe}\"", "command = \"test {seed} -gt 0 && {exe}\"");
    assert_ne!(case.probe("ensemble -n 2").status, 0);
    case.edit("members = 10", "members = 10\nreference_seed = 1");
    case.probe("ensemble -n 2").exits(0);
}

/// As CLOUDSC does: a line for each field, with its error and a flag if that is large.
const SUMMARY: &str = r#"ncdump -p 17,17 -v t state.nc | awk -F '[=,;]' -v bug="$1" '/^ t =/ {
    print "Field Value Error"
    for (i = 2; i <= 4; i++) {
        error = $i * (1 + bug) - (i - 0.5)
        printf "%s %.13E %.13E %s\n", substr("UVW", i - 1, 1), i - 0.5 + error, error, error ? "!!!!" : ""
    } }'"#;

#[test]
fn a_kernel_that_only_prints_gets_its_linked_files_as_inputs() {
    for banner in ["", "echo 'NPROMA=16, 1 thread'; echo 'took 1 ms on rank 0 of 1 x 1';"] {
        let case = Case::of("");
        fs::remove_file(case.path("experiments/case.toml")).unwrap();
        let body = "dimensions: x = 3; variables: double t(x); data: t = 1.5, 2.5, 3.5;";
        synthetic::cdl(&case, "data/state.nc", body);
        age(&case, "data/state.nc", 20);
        case.script("kernel", &format!("{banner} {SUMMARY}; {banner} {banner}"));
        fs::create_dir(case.path("run")).unwrap();
        symlink(case.path("data/state.nc"), case.path("run/state.nc")).unwrap();
        let mut by_hand = Command::new("sh");
        Ended::of(by_hand.args(["-c", "../kernel 0 > summary"]).current_dir(case.path("run")))
            .exits(0);

        let draft = drafted(&case, "");
        assert_eq!(outputs(&draft), ["summary"]);
        assert_eq!(draft["ensemble"]["fields"]["state.nc"][0].as_str(), Some("t"));
        case.edit("command = \"{exe}\"", "command = \"{dir}/../kernel {exe} > summary\"");
        case.edit("${REFERENCE_BUILD}/model", "0");
        let builds = "[builds]\nsound.vars.exe = \"1e-15\"\nbug.vars.exe = \"1e-11\"\n[ignore]";
        case.edit("[ignore]", builds);
        for line in ["ensemble", "tolerance", "check --build sound"] {
            case.probe(line).exits(0);
        }
        case.probe("check --build bug").exits(1);
    }
}
