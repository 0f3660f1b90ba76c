//! `perturb`, `run-ensemble`, and the move to a native experiment.

use std::process::Command;

use serde_json::json;

use crate::Project;
use crate::common::{Ended, PROBE, Scratch, Transcript};
use crate::synthetic::cdl;

const PERTURB: &str = "perturb --model-input-dir in --files init.nc --variable-names T,QV \
                       --member-ids 1,2 --perturbed-model-input-dir";

fn with_input(kind: &str) -> Project {
    let project = Project(Scratch::new());
    let body = format!(
        "dimensions: time = UNLIMITED; cell = 4; name = 2;
         variables: {kind} T(time, cell); T:_DeflateLevel = 3; T:_FillValue = -9.; T:units = \"K\";
           {kind} QV(time, cell); float other(cell); char label(name); string note; :title = \"case\";
         data: T = 1, 1, 1, _; QV = 1, 1, 1, 1; other = 1, 2, 3, 4; label = \"ab\"; note = \"n\";
         group: sea {{ variables: int depth(cell); data: depth = 5, 6, 7, 8; }}"
    );
    cdl(&project, "in/init.nc", &body);
    project
}

fn values(project: &Project, file: &str, variable: &str) -> Vec<f64> {
    let (dataset, mut values) =
        (probe::internal::open_dataset(&project.path(file)).unwrap(), vec![0.0; 4]);
    let (position, whole) =
        (dataset.position(variable).unwrap(), probe::internal::Region::whole(&[1, 4]));
    dataset.open().unwrap().read(position, &whole, bytemuck::cast_slice_mut(&mut values)).unwrap();
    values
}

/// All that `ncdump` shows but the perturbed values.
fn rest(project: &Project, file: &str) -> String {
    let mut command = Command::new("ncdump");
    Ended::of(command.args(["-s", "-v", "other,label,note,depth"]).arg(project.path(file)))
        .exits(0)
        .stdout
}

#[test]
fn members_get_probtests_noise_and_each_variable_its_own() {
    let project = with_input("double");
    project.write("in/tables/a", "table");
    project
        .run(&format!("{PERTURB} in/m{{member_id}} --perturb-amplitude 0.5 --copy-all-files"))
        .exits(0);
    // From numpy: RandomState(1747400895).rand(5) + 0.5.
    assert_eq!(
        values(&project, "in/m1/init.nc", "T"),
        [0.6645418849179421, 0.5907428193272564, 1.391092348490396, -9.0]
    );
    assert_eq!(values(&project, "in/m1/init.nc", "QV")[0], 0.6093245765054998);
    assert_ne!(values(&project, "in/m2/init.nc", "T"), values(&project, "in/m1/init.nc", "T"));
    assert_eq!(rest(&project, "in/m1/init.nc"), rest(&project, "in/init.nc"));
    assert_eq!(project.read("in/m2/tables/a"), "table");
    assert!(!project.root().join("in/m2/m1").exists());
}

#[test]
fn only_what_cannot_hold_the_noise_becomes_float64() {
    let project = with_input("float");
    project.run(&format!("{PERTURB} m{{member_id}} --perturb-amplitude 1e-14")).exits(0);
    let moved = values(&project, "m1/init.nc", "T");
    assert!(
        moved[..3].iter().all(|value| *value != 1.0 && (value - 1.0).abs() < 1.1e-14)
            && moved[3] == -9.0
    );
    let expected = rest(&project, "in/init.nc")
        .replace("float T", "double T")
        .replace("float QV", "double QV");
    assert_eq!(rest(&project, "m1/init.nc"), expected.replace("-9.f", "-9."));
    assert_eq!(std::fs::read_dir(project.path("m1")).unwrap().count(), 1);
    project.run(&format!("{PERTURB} m{{member_id}} --perturb-amplitude 1e-6")).exits(0);
    assert_eq!(rest(&project, "m1/init.nc"), rest(&project, "in/init.nc"));
}

#[test]
fn an_amplitude_of_zero_gives_copies() {
    let project = with_input("float");
    project
        .run(&format!("{PERTURB} m{{member_id}} --perturb-amplitude 0"))
        .exits(0)
        .says("WARNING");
    let [input, copy] =
        ["in", "m2"].map(|folder| std::fs::read(project.path(folder).join("init.nc")).unwrap());
    assert_eq!(input, copy);
}

#[test]
fn the_input_is_never_overwritten() {
    let _transcript = Transcript::start();
    let project = with_input("double");
    let before = std::fs::read(project.path("in/init.nc")).unwrap();
    project.run(&format!("{PERTURB} ./in/ --perturb-amplitude 1e-14")).exits(2).snapshot();
    assert_eq!(std::fs::read(project.path("in/init.nc")).unwrap(), before);
}

const SCRIPT: &str = "EXPNAME=amip\ncat > $EXPNAME.nml << EOF\n&initicon_nml\n  pinit_seed = 0\n\
                      pinit_amplitude = 0. ! of amip\n/\nEOF\necho ran $EXPNAME\n";

fn with_script(script: &str) -> Project {
    let project = Project(Scratch::new());
    project.write("run/exp.amip.run", script);
    project.run("init --experiment-name amip --member-ids 1,120 --file-id NetCDF *.nc").exits(0);
    project
}

#[test]
fn scripts_get_probtests_seeds_and_are_submitted() {
    let project = with_script(SCRIPT);
    project.run("run-ensemble --dry --member-type dp").exits(0);
    assert_eq!(
        project.read("run/exp.amip_member_id_dp_1.run"),
        "EXPNAME=amip_member_id_dp_1\ncat > $EXPNAME.nml << EOF\n&initicon_nml\npinit_seed=1747400895\n\
         pinit_amplitude=1e-14\n/\nEOF\necho ran $EXPNAME\n"
    );
    assert!(!project.root().join("run/amip.nml").exists());
    project.run("run-ensemble --submit-command sh").exits(0).says("ran amip_member_id_120");
    assert!(project.read("run/amip_member_id_120.nml").contains("pinit_seed=736607237"));
    assert!(project.read("run/amip.nml").contains("pinit_seed = 0"));
    project
        .run("run-ensemble --submit-command false --no-parallel")
        .exits(1)
        .says("exited with status 1");
    project.run("run-ensemble --dry --member-ids 121").exits(2).says("1 to 120");
    project.run("run-ensemble --member-ids 1 --perturbed-run-script-name exp.amip.run").exits(2);
    assert_eq!(project.read("run/exp.amip.run"), SCRIPT);
}

#[test]
fn a_seed_is_always_placed() {
    let _transcript = Transcript::start();
    let project = with_script(&SCRIPT.replace("pinit_seed = 0", "mode = 1, PINIT_SEED = 0"));
    project.run("run-ensemble --dry").exits(0);
    assert!(
        project.read("run/exp.amip_member_id_1.run").contains("mode = 1, PINIT_SEED = 1747400895")
    );
    project.run("run-ensemble --dry --rhs-old 7,None").exits(2).snapshot();
}

#[test]
fn a_configuration_becomes_an_experiment_that_runs() {
    let _transcript = Transcript::start();
    let script = format!(
        "EXPNAME=amip\nmkdir -p ../experiments/$EXPNAME\ncd ../experiments/$EXPNAME\n\
         cat > nml << EOF\n&run\n pinit_seed = 0\n pinit_amplitude = 0\n/\nEOF\n\
         '{PROBE}' model --nsteps 20 --initial input/init.nc -o ${{EXPNAME}}_atm.nc\n"
    );
    let project = with_script(&script);
    project.path("in/init.nc");
    project.probe("model --write-initial in/init.nc").exits(0);
    let mut configuration: serde_json::Value =
        serde_json::from_str(&project.read("probtest.json")).unwrap();
    configuration["run"]["submit_command"] = json!("sh -e");
    configuration["perturb"]["model_input_dir"] = json!("in");
    configuration["perturb"]["files"] = json!(["init.nc"]);
    configuration["perturb"]["variable_names"] = json!(["h"]);
    configuration["default"]["file_id"] = json!([["latlon", "*_atm.nc"]]);
    project.write("probtest.json", configuration.to_string());

    project.probe("init --from-probtest probtest.json").exits(0).says("experiments/amip.toml");
    project.edit("experiments/amip.toml", |text| text.replace("members = 10", "members = 3"));
    project.probe("ensemble").exits(0);
    project.probe("tolerance").exits(0);
    project.probe("check").exits(0).says("PASS");
    project
        .write("gpu/run/exp.amip.run", script.replace("--nsteps", "--precision single --nsteps"));
    project.edit("experiments/amip.toml", |text| {
        format!("{text}[builds.gpu]\nvars = {{ build = {:?} }}\n", project.path("gpu"))
    });
    project.probe("check --build gpu").exits(1).says("beyond 5 × spread");
    project.probe("init --from-probtest probtest.json").exits(2).snapshot();
}
