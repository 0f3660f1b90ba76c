//! Feedback (fof) files in `stats`, `tolerance`, `check` and `fof-compare`.
//!
//! The tables in this file are what probtest 3.5 wrote for these inputs.

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use crate::Project;
use crate::common::{Ended, Scratch, Transcript};
use crate::files::mutated;
use crate::synthetic::cdl;

/// Its level, and the model's value.
type Observation = (&'static str, f64);

/// Each report's station, latitude and observations.
const REPORTS: [(&str, f64, &[Observation]); 3] = [
    ("10868", 48.25, &[("850", 271.5), ("500", 250.125)]),
    ("06610", 46.8, &[("_", 0.004), ("700", -12.3), ("300", f64::NAN)]),
    ("06601", 46.8, &[("925", 9.0)]),
];
const IN_ORDER: [usize; 3] = [0, 1, 2];

/// A file in the layout that data assimilation writes, as CDL. `order` is that of its reports.
fn feedback(order: [usize; 3], noise: f64) -> String {
    let reports = order.map(|report| REPORTS[report]);
    let observations = Vec::from_iter(reports.iter().flat_map(|report| report.2));
    let lengths = reports.map(|report| report.2.len());
    let values = observations.iter().map(|(_, value)| value * (1.0 + noise * (value % 2.0 - 0.5)));
    format!(
        "dimensions: d_hdr = 3; d_body = 6; d_veri = UNLIMITED; char10 = 10;
         variables: int i_body(d_hdr), l_body(d_hdr), record(d_hdr); char statid(d_hdr, char10);
           float lat(d_hdr), lon(d_hdr); short time_nomi(d_hdr), codetype(d_hdr);
           byte r_state(d_hdr), state(d_body); short varno(d_body); int64 obs_id(d_body);
           float level(d_body); level:_FillValue = -1.f; byte veri_run_type(d_veri);
           float veri_data(d_veri, d_body); veri_data:_FillValue = -999.f; :n_hdr = 3; :n_body = 6;
         data: i_body = {}; l_body = {}; record = 1, 2, 3; statid = {}; lat = {}; lon = 7, 7, 7;
           time_nomi = 0, 0, 0; codetype = 35, 35, 35; r_state = 1, 1, 1; state = 1, 1, 1, 1, 1, 1;
           varno = 2, 2, 2, 2, 2, 2; obs_id = {}; level = {}; veri_run_type = 1; veri_data = {};",
        list([1, 1 + lengths[0], 1 + lengths[0] + lengths[1]]),
        list(lengths),
        list(reports.map(|report| format!("{:?}", report.0))),
        list(reports.map(|report| report.1)),
        list(["9007199254740992"; 6]),
        list(observations.iter().map(|(level, _)| level)),
        list(values).replace("NaN", "_")
    )
}

fn list<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(", ")
}

/// The reference with some of its text replaced.
fn edited(edits: &[(&str, &str)]) -> String {
    edits.iter().fold(feedback(IN_ORDER, 0.0), |text, (old, new)| {
        assert!(text.contains(old), "{old}");
        text.replace(old, new)
    })
}

const DERIVE: &str = "tolerance --ensemble-files exp{member_type}{member_id}/fof{fof_type}.nc \
                      --tolerance-files tol_{fof_type}.csv --fof-types TEMP --member-ids 1,2";
const CHECK: &str = "check --reference-files exp/fof{fof_type}.nc --tolerance-files \
                     tol_{fof_type}.csv --current-files new/fof{fof_type}.nc --fof-types TEMP";
const COMPARE: &str =
    "fof-compare --file1 exp/fof{fof_type}.nc --file2 new/fof{fof_type}.nc --fof-types TEMP";

fn derived() -> Project {
    let project = Project(Scratch::new());
    cdl(&project, "exp/fofTEMP.nc", &feedback(IN_ORDER, 0.0));
    cdl(&project, "exp_member_id_1/fofTEMP.nc", &feedback([2, 0, 1], 1e-5));
    cdl(&project, "exp_member_id_2/fofTEMP.nc", &feedback([1, 2, 0], -2e-5));
    project.run(DERIVE).exits(0);
    project
}

fn check(project: &Project, candidate: &str, flags: &str) -> Ended {
    cdl(project, "new/fofTEMP.nc", candidate);
    project.run(&format!("{CHECK} {flags}"))
}

#[test]
fn the_tables_are_probtests() {
    let project = derived();
    assert_eq!(
        project.read("tol_TEMP.csv"),
        ",0\n0,8.96453821042087e-06\n1,\n2,1.4771196219953708e-05\n\
         3,3.94235186718106e-08\n4,7.473692676285282e-06\n5,1.993441765080206e-05\n"
    );
    project.run(&format!("{DERIVE} --minimum-tolerance 1e-5")).exits(0);
    assert_eq!(
        project.read("tol_TEMP.csv"),
        ",0\n0,1e-05\n1,\n2,1.4771196219953708e-05\n\
         3,1e-05\n4,1e-05\n5,1.993441765080206e-05\n"
    );
    project
        .run("stats --model-output-dir exp_member_id_1 --file-id emvorado_fof fof*.nc --stats-file-name s")
        .exits(0);
    let rows = project.rows("s");
    for row in [
        "state,-1,1.0,1.0,1.0",
        "varno,-1,2.0,2.0,2.0",
        "obs_id,-1,9007199254740992.0,9007199254740992.0,9007199254740992.0",
        "level,-1,655.0,925.0,300.0",
        "veri_data,0,103.6661856237799,271.5027160644531,-12.299901962280273",
    ] {
        assert!(rows.contains(&format!("emvorado_fof:fof*.nc,{row}")), "{row} in {rows:?}");
    }
}

#[test]
fn reports_may_come_in_any_order_but_values_have_their_limits() {
    let _transcript = Transcript::start();
    let project = derived();
    check(&project, &feedback([2, 1, 0], 1.1e-4), "")
        .exits(1)
        .says("FAILED for new/fof")
        .snapshot();
    assert_eq!(project.read("error_fofTEMP.log").matches("became").count(), 5);
    check(&project, &feedback([2, 1, 0], 0.9e-4), "")
        .exits(0)
        .says("PASSED for new/fof")
        .snapshot();
    assert!(!project.root().join("error_fofTEMP.log").exists());
    project.run(&format!("{CHECK} --factor 4")).exits(1);
}

#[test]
fn rules_excuse_only_the_values_that_they_list() {
    let _transcript = Transcript::start();
    let project = derived();
    let observation = (" state = 1, 1,", " state = 1, 7,");
    check(&project, &edited(&[observation]), "").exits(1).says("1 became 7").snapshot();
    project.run(&format!(r#"{CHECK} --rules {{"state":[1,7]}}"#)).exits(0);
    project.run(&format!(r#"{CHECK} --rules {{"state":[5,7]}}"#)).exits(1);
    project.run(&format!("{CHECK} --rules state")).exits(2).snapshot();
    // probtest passes this: the rule for observations erases the failure of the reports.
    let both = edited(&[observation, ("r_state = 1,", "r_state = 9,")]);
    check(&project, &both, r#"--rules {"state":[1,7],"r_state":[1,7]}"#).exits(1).says("r_state");
}

#[test]
fn any_other_change_fails() {
    let project = derived();
    for (edits, named) in [
        (&[("271.5,", "_,")][..], "271.5 became missing"),
        (&[("-12.3, _", "-12.3, 3")], "missing became 3"),
        (&[("271.5,", "Infinity,")], "became inf"),
        (&[("\"10868\"", "\"10869\"")], "statid differs"),
        (&[("500, _,", "500, -999999,")], "level differs"),
        (&[("obs_id = 9007199254740992", "obs_id = 9007199254740993")], "obs_id differs"),
        (&[("r_state", "other")], "r_state is missing"),
        (&[("veri_run_type", "other")], "veri_run_type is missing"),
        (&[("i_body = 1, 3", "i_body = 1, 2")], "i_body"),
        (&[("l_body = 2, 3", "l_body = 3, 2"), ("i_body = 1, 3", "i_body = 1, 4")], "lat differs"),
        (&[("d_body = 6", "d_body = 7")], "it has 7 observations"),
        (&[("veri_run_type = 1", "veri_run_type = 1, 1")], "veri_data has 12 values"),
    ] {
        check(&project, &edited(edits), "").exits(1).says(named);
    }
    check(&project, &edited(&[("l_body = 2", "l_body = 9")]), "").exits(2).says("CRASHED");
}

#[test]
fn a_tolerance_has_to_cover_every_value() {
    let _transcript = Transcript::start();
    let project = derived();
    let (whole, wrong) = (project.read("tol_TEMP.csv"), feedback(IN_ORDER, 1.0));
    for text in [
        ",0\n0,9\n1,9\n",
        ",0\n0,9\n1,9\n2,9\n3,9\n4,9\n5,\n",
        ",0\n0,9\n1,9\n2,9\n3,9\n4,inf\n5,9\n",
    ] {
        project.write("tol_TEMP.csv", text);
        check(&project, &wrong, "").exits(2).given(text).snapshot_lines("error");
    }
    project.write("tol_TEMP.csv", &whole[..whole.len() - 5]);
    project.run(CHECK).exits(2).says("may be cut");
    let saved = whole.replace(',', ";").replace('.', ",").replace('\n', "\r\n\r\n");
    project.write("tol_TEMP.csv", format!("\u{feff}{saved}"));
    check(&project, &feedback(IN_ORDER, 0.9e-4), "").exits(0);
    cdl(&project, "new/fofTEMP.nc", &wrong);
    let mut random = ChaCha8Rng::seed_from_u64(5);
    for _ in 0..20 {
        project.write("tol_TEMP.csv", mutated(&whole, &mut random));
        let ended = project.run(CHECK);
        assert!([1, 2].contains(&ended.status) && !ended.stderr.contains("panicked"), "{ended:?}");
    }
}

#[test]
fn a_member_that_would_spoil_the_tolerance_is_refused() {
    let _transcript = Transcript::start();
    let project = derived();
    let before = project.read("tol_TEMP.csv");
    for edit in [("271.5,", "Infinity,"), ("850,", "400,"), ("d_body = 6", "d_body = 7")] {
        cdl(&project, "exp_member_id_2/fofTEMP.nc", &edited(&[edit]));
        project.run(DERIVE).exits(2).given(edit.1).snapshot_lines("error");
    }
    cdl(&project, "exp_member_id_2/fofTEMP.nc", &edited(&[("271.5,", "_,")]));
    project.run(&format!("{DERIVE} --member-ids 2")).exits(2).says("no member has");
    project.run(&format!("{DERIVE} --tolerance-files exp/fofTEMP.nc")).exits(2).says("elsewhere");
    project.run(&DERIVE.replace("--fof-types TEMP", "")).exits(2).says("--fof-types");
    assert_eq!(project.read("tol_TEMP.csv"), before);
    project.run(DERIVE).exits(0).says("WARNING");
}

#[test]
fn fof_compare_exits_with_its_verdict() {
    let _transcript = Transcript::start();
    let project = derived();
    cdl(&project, "new/fofTEMP.nc", &feedback([1, 0, 2], 1e-5));
    project.run(&format!("{COMPARE} --tolerance 2e-5")).exits(0).says("Files are consistent!");
    project.run(COMPARE).exits(1).says("Files are NOT consistent!").snapshot();
    assert!(project.read("error_fofTEMP.log").contains("veri_data"));
    project.run(&format!("{COMPARE} --tolerance nan")).exits(2);
    project
        .run(&format!("{COMPARE} --tolerance 1 --fof-types TEMP,AIREP"))
        .exits(2)
        .says("fofAIREP");
}

#[test]
fn tables_and_feedback_files_are_told_apart_by_their_content() {
    let _transcript = Transcript::start();
    let project = derived();
    for (name, value) in [("fof_ref", 1.0), ("fof_1", 1.5), ("fof_2", 1.25)] {
        project.table(name, &[value]);
    }
    // Strings, and a single run, as xarray writes them.
    let plain =
        [("char statid(d_hdr, char10)", "string statid(d_hdr)"), ("d_veri, d_body", "d_body")];
    for name in ["obs", "obs1", "obs2"] {
        cdl(&project, name, &edited(&plain));
    }
    let lists =
        "--tolerance-files a,b --member-ids 1,2 --ensemble-files fof_{member_id},obs{member_id}";
    project.run(&format!("tolerance {lists}")).exits(0);
    let check = "check --tolerance-files a,b --reference-files fof_ref,obs --current-files";
    project.run(&format!("{check} fof_1,exp/fofTEMP.nc")).exits(0).says("PASSED for exp");
    project.run(&format!("{check} fof_1,exp_member_id_1/fofTEMP.nc")).exits(1);
    project.run(&format!("{check} fof_1,fof_1")).exits(2).snapshot_lines("error");
    project.run(&format!("{check} obs,obs")).exits(2).snapshot_lines("error");
    cdl(&project, "obs", "dimensions: x = 1; variables: int v(x);");
    project.run(&format!("{check} fof_1,obs")).exits(2).snapshot_lines("error");
}
