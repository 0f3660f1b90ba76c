//! Attributes, and integers in logs, are judged where an ensemble shows them to be answers.

mod common;
mod hdf5_files;
mod shell_model;
mod synthetic;

use std::collections::BTreeMap;
use std::process::Command;

use common::{Ended, Scratch};
use hdf5_files::{Storage, Writer};
use serde_json::{Value, json};
use shell_model::Case;

const DERIVE: &str = "tolerance --reference ref --twin twin --members m1 m2 m3 m4 m5 -o baseline";
/// Each run's folder and seed. Its place here stands for the wall clock.
const RUNS: [(&str, u32); 7] =
    [("ref", 0), ("m1", 1), ("m2", 2), ("m3", 3), ("m4", 4), ("m5", 5), ("twin", 0)];

fn noisy(value: f64, seed: u32) -> f64 {
    value * (1.0 + [0.0, 4.0, -7.0, 9.0, -3.0, 6.0, 2.0][seed as usize] * 1e-15)
}

fn field(seed: u32) -> Vec<f64> {
    Vec::from_iter((0..12).map(|cell| noisy(280.0 + f64::from(cell) / 7.0, seed * (cell + 1) % 7)))
}

/// Each attribute of a run as CDL has it.
type Attributes = BTreeMap<&'static str, String>;

fn attributes(seed: u32, clock: usize) -> Attributes {
    let range = [280.0, 281.5].map(|end| format!("{:?}", noisy(end, seed)));
    BTreeMap::from([
        (":total_energy", format!("{:?}", noisy(1.234, seed))),
        ("t:actual_range", range.join(", ")),
        (":mass", "5.14803e3f".into()),
        (":clipped", (37 + seed % 3).to_string()),
        (":summary", format!("\"mean = {:.16} K\"", noisy(1.25, seed))),
        ("t:checksum", format!("\"{}\"", hexadecimal(seed))),
        (":tasks", "4".into()),
        (":version", "4.68f".into()),
        (":compiler", "\"gfortran 13\"".into()),
        (":history", format!("\"job {clock}\"")),
        (":julian_day", format!("{:?}", 2_461_410.25 + clock as f64 / 86_400.0)),
        (":seconds", format!("{:?}", 1.5 + clock as f64 / 7.0)),
    ])
}

fn hexadecimal(seed: u32) -> String {
    format!("{:016X}", u64::from(seed + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15))
}

/// How a NetCDF file is written: its kind, and the CDL before and after its contents.
#[derive(Clone, Copy)]
struct Form(&'static str, &'static str, &'static str);

const CLASSIC: Form = Form("classic", "", "");
const FORMS: [Form; 4] = [
    CLASSIC,
    Form("nc4", "", ""),
    Form("nc4", "group: ocean {", "}"),
    // A named type leaves the file to the HDF5 library.
    Form("nc4", "types: double(*) list;", ""),
];

impl Form {
    fn write(self, scratch: &Scratch, run: &str, seed: u32, attributes: &Attributes) {
        let Self(kind, before, after) = self;
        let stated = attributes.iter().map(|(name, value)| format!("{name} = {value};\n"));
        let values = Vec::from_iter(field(seed).iter().map(|value| format!("{value:?}")));
        let text = format!(
            "netcdf file {{ {before} dimensions: time = 2; lat = 2; lon = 3;
             variables: double t(time, lat, lon); {} data: t = {}; {after} }}",
            String::from_iter(stated),
            values.join(", ")
        );
        let (source, out) = (scratch.write(".cdl", text), scratch.path(&format!("{run}/out.nc")));
        Ended::of(Command::new("ncgen").args(["-k", kind, "-o"]).arg(out).arg(source)).exits(0);
    }

    fn ensemble(self) -> Scratch {
        let scratch = Scratch::new();
        for (clock, (run, seed)) in RUNS.into_iter().enumerate() {
            self.write(&scratch, run, seed, &attributes(seed, clock));
        }
        scratch
    }

    /// Writes the run `new` with one attribute changed, or taken out if `value` is empty.
    fn change(self, scratch: &Scratch, seed: u32, name: &'static str, value: &str) {
        let mut all = attributes(seed, 0);
        all.insert(name, value.into());
        all.retain(|_, value| !value.is_empty());
        self.write(scratch, "new", seed, &all);
    }
}

fn check(scratch: &Scratch) -> Ended {
    scratch.probe("check --baseline baseline --candidate new --format json")
}

/// The last part of each item's `key`.
fn names(list: &Value, key: &str) -> Vec<String> {
    let items = list.as_array().into_iter().flatten();
    Vec::from_iter(items.map(|own| own[key].as_str().unwrap().replace("ocean/", "")))
}

fn failures(verdict: &Value) -> Vec<String> {
    let variables = verdict["variables"].as_array().unwrap().iter();
    let failed = variables.filter(|own| !own["first"].is_null()).cloned().collect();
    [names(&failed, "variable"), names(&verdict["mismatches"], "variable")].concat()
}

#[test]
fn an_answer_in_an_attribute_is_judged() {
    for form in FORMS {
        let scratch = form.ensemble();
        scratch.probe(DERIVE).exits(0);
        for (name, value) in [
            (":total_energy", "1.2340001"),
            (":total_energy", "NaN"),
            (":total_energy", "\"unknown\""),
            (":total_energy", ""),
            ("t:actual_range", "280., 281.5001"),
            (":mass", "5.149e3f"),
            (":clipped", "500"),
            (":summary", "\"mean = 1.2500010000000000 K\""),
        ] {
            form.change(&scratch, 6, name, value);
            let mut failed = failures(&check(&scratch).exits(1).json());
            failed.dedup();
            assert_eq!(failed, [name.replace(':', "@")], "{value}");
        }
    }
}

#[test]
fn a_sound_build_may_state_other_settings_and_the_report_names_them() {
    for form in FORMS {
        let scratch = form.ensemble();
        scratch.probe(DERIVE).exits(0);
        let mut sound = attributes(6, 99);
        let other = [(":tasks", "128"), (":version", "8.25f"), (":compiler", "\"nvfortran\"")];
        sound.extend(other.map(|(name, value)| (name, value.into())));
        sound.extend([(":clipped", "36".into()), (":gpus", "4".into())]);
        form.write(&scratch, "new", 6, &sound);
        let verdict = check(&scratch).exits(0).json();
        let changed = ["@compiler", "@gpus", "@tasks", "@version", "t@checksum"];
        assert_eq!(names(&verdict["changed"], "name"), changed);
        let volatile = names(&verdict["inventory"]["volatile"], "name");
        assert_eq!(volatile, ["out.nc:@history", "out.nc:@julian_day", "out.nc:@seconds"]);
        scratch
            .probe("check --baseline baseline --candidate new")
            .says("@tasks is 128 instead of 4");

        // A stored table serves as well as the run.
        scratch.probe("stats new -o new.csv").exits(0);
        let stored =
            scratch.probe("check --baseline baseline --candidate new.csv --format json").exits(0);
        assert_eq!(stored.json()["changed"], verdict["changed"]);
    }
}

#[test]
fn a_seed_among_settings_makes_no_answer_of_a_text() {
    let scratch = Scratch::new();
    let write = |run: &str, seed, tasks: u32, version: &str| {
        let command = format!("\"mpirun -np {tasks} model --dt 0.123456 --lat -30 --seed {seed}\"");
        let stated = [(":command", command), (":version", version.to_owned())];
        CLASSIC.write(&scratch, run, seed, &stated.into());
    };
    RUNS.into_iter().for_each(|(run, seed)| write(run, seed, 4, "4.60001"));
    scratch.probe(DERIVE).exits(0);
    write("new", 0, 64, "4.60001");
    assert_eq!(names(&check(&scratch).exits(0).json()["changed"], "name"), ["@command"]);
    write("new", 0, 64, "4.60002");
    let failed = scratch.probe("check --baseline baseline --candidate new").exits(1);
    failed.says("\"out.nc:@version\" = \"REASON\"");
}

#[test]
fn without_a_twin_only_rounding_marks_an_answer() {
    let scratch = CLASSIC.ensemble();
    scratch.probe(&DERIVE.replace("--twin twin", "")).exits(0);
    let mut sound = attributes(6, 999);
    sound.insert(":julian_day", attributes(0, 0)[":julian_day"].clone());
    CLASSIC.write(&scratch, "new", 6, &sound);
    check(&scratch).exits(0);
    CLASSIC.change(&scratch, 6, ":total_energy", "1.2340001");
    assert_eq!(failures(&check(&scratch).exits(1).json()), ["@total_energy"]);
}

#[test]
fn an_answer_in_letters_is_refused_until_it_is_ignored() {
    let scratch = Scratch::new();
    for (run, seed) in RUNS {
        let sum = [(":state_sum", format!("\"{}\"", hexadecimal(seed)))];
        CLASSIC.write(&scratch, run, seed, &sum.into());
    }
    scratch.probe(DERIVE).exits(2).says("\"out.nc:@state_sum\" = \"REASON\"");
    scratch.probe(&format!("{DERIVE} --ignore out.nc:@state_sum=covered")).exits(0).says("covered");
    scratch.probe("check --baseline baseline --candidate m1").exits(0);
}

#[test]
fn diff_counts_numbers_and_names_text() {
    for form in FORMS {
        let scratch = form.ensemble();
        scratch.probe(DERIVE).exits(0);
        scratch.probe("stats ref -o ref.parquet").exits(0);
        for a in ["ref", "ref.parquet", "baseline"] {
            let diff = || scratch.probe(&format!("diff {a} new"));
            for (name, value) in [(":total_energy", "1.25"), (":tasks", "8"), (":tasks", "")] {
                form.change(&scratch, 0, name, value);
                diff().exits(1).says(&name.replace(':', "@"));
            }
            form.change(&scratch, 0, ":compiler", "\"ifx\"");
            diff().exits(0).says("'ifx' instead of 'gfortran 13'");
        }
        scratch.probe("diff ref twin").exits(1).says("@seconds");
        scratch.probe("diff ref twin --ignore *:*@[sj]*[sy]=timer").exits(0).says("timer");
        scratch.probe("diff baseline twin").exits(0);
    }
}

#[test]
fn bounds_and_choices_of_variables_cover_attributes() {
    let scratch = CLASSIC.ensemble();
    let diff = |flags: &str| scratch.probe(&format!("diff ref new {flags}"));
    CLASSIC.change(&scratch, 0, ":total_energy", "1.2340000000000002");
    diff("--rtol 1e-17").exits(1);
    for flags in ["--rtol 1e-15", "--ulps 1", "--atol @total*=1e-9"] {
        diff(flags).exits(0).says("WITHIN BOUNDS");
    }
    diff("--include t").exits(0);
    CLASSIC.change(&scratch, 0, "t:actual_range", "1., 2.");
    diff("--include t").exits(1);
    diff("--exclude t@*").exits(0);
    CLASSIC.change(&scratch, 0, ":tasks", "5");
    diff("--atol 10").exits(1);
}

#[test]
fn every_file_of_a_stream_has_its_attributes_judged() {
    let scratch = Scratch::new();
    let write = |run: &str, seed, energies: [f64; 3]| {
        for (step, energy) in energies.into_iter().enumerate() {
            let stated = [(":energy", format!("{:?}", noisy(energy, seed)))];
            CLASSIC.write(&scratch, run, seed, &stated.into());
            let [from, to] =
                ["out".into(), format!("out{step}")].map(|own| format!("{run}/{own}.nc"));
            std::fs::rename(scratch.path(&from), scratch.path(&to)).unwrap();
        }
    };
    RUNS.into_iter().for_each(|(run, seed)| write(run, seed, [1.5, 2.5, 3.5]));
    scratch.probe(DERIVE).exits(0);
    write("new", 6, [1.5, 2.5, 3.5]);
    check(&scratch).exits(0);
    for wrong in [[1.5, 2.5, 3.500_001], [1.5; 3]] {
        write("new", 6, wrong);
        assert_eq!(failures(&check(&scratch).exits(1).json()), ["@energy"]);
    }
}

#[test]
fn zarr_states_its_compiler_and_has_every_number_judged() {
    let scratch = Scratch::new();
    let write = |run: &str, seed: u32, edit: Value| {
        let mut stated = json!({"hours": 4, "compiler": "gcc", "dt": 0.5, "clipped": 30 + seed});
        stated.as_object_mut().unwrap().extend(edit.as_object().unwrap().clone());
        let array = json!({"zarr_format": 2, "shape": [12], "chunks": [12], "dtype": "<f8",
            "compressor": null, "filters": null, "fill_value": null, "order": "C"});
        let store = |name: &str| format!("{run}/out.zarr/{name}");
        scratch.write(&store(".zgroup"), r#"{"zarr_format": 2}"#);
        scratch.write(&store(".zattrs"), stated.to_string());
        scratch.write(&store("t/.zarray"), array.to_string());
        scratch.write(&store("t/0"), bytemuck::cast_slice(&field(seed)));
    };
    RUNS.into_iter().for_each(|(run, seed)| write(run, seed, json!({})));
    scratch.probe(DERIVE).exits(0);
    write("new", 6, json!({"compiler": "nvc"}));
    let verdict = check(&scratch).exits(0).json();
    assert_eq!(names(&verdict["changed"], "name"), ["@compiler"]);
    assert_eq!(verdict["unchecked"], json!([]));
    for (name, value) in [("dt", json!(0.25)), ("clipped", json!(900)), ("hours", json!(5))] {
        write("new", 6, json!({name: value}));
        assert_eq!(failures(&check(&scratch).exits(1).json()), [format!("@{name}")]);
    }
    let mut older = probe::internal::load_table(&scratch.path("ref"), &Default::default()).unwrap();
    older.inventory.stated = None;
    probe::internal::write_table(&scratch.path("older.csv"), &older).unwrap();
    scratch.probe("diff baseline older.csv").exits(0);
    scratch.probe("diff older.csv twin").exits(0);
    write("new", 0, json!({"hours": 5}));
    for a in ["ref", "baseline"] {
        scratch.probe(&format!("diff {a} new")).exits(1).says("@hours");
        scratch.probe(&format!("diff {a} twin")).exits(0);
    }
}

#[test]
fn a_number_in_an_attribute_of_plain_hdf5_is_judged_although_nothing_moves_it() {
    let scratch = Scratch::new();
    for (run, seed, dt) in
        RUNS.map(|(run, seed)| (run, seed, 0.5)).into_iter().chain([("new", 6, 1.0)])
    {
        let file = Writer::create(&scratch.path(&format!("{run}/out.h5")));
        file.doubles("t", &[12], Storage::Contiguous, &field(seed));
        file.attribute("/", "dt", &[dt]);
        file.integer_attribute("/", "time", (7200.0 * dt) as i32);
    }
    scratch.probe(DERIVE).exits(0);
    let mut failed = failures(&check(&scratch).exits(1).json());
    failed.sort();
    assert_eq!(failed, ["@dt", "@time"]);
}

/// A log in which the noise moves the solver's iterations, and a file of settings.
fn write_log(scratch: &Scratch, run: &str, seed: u32, clock: usize, edits: &[(&str, &str)]) {
    CLASSIC.write(scratch, run, seed, &Attributes::new());
    let mut log = format!("process {} on 4 tasks, at 10:{clock:02}:00\n", 7000 + clock);
    for step in 1..=30 {
        let iterations = 20 + step % 3 + u32::from(step == 3 * seed);
        log += &format!(
            "step {step} needs {iterations} iterations, in {} ms\n",
            step as usize * clock
        );
    }
    // The twin repeats these by chance.
    log += &format!("peak memory {} kB\nelapsed {} s\n", 123_456 + 4 * (seed % 3), 12 + seed % 2);
    for (name, text) in [("run.log", log), ("settings.json", "{\n\"scale\": 1.5\n}\n".into())] {
        let text = edits.iter().fold(text, |text, (old, new)| text.replace(old, new));
        scratch.write(&format!("{run}/{name}"), text);
    }
}

#[test]
fn a_count_in_a_log_is_judged_if_the_noise_moves_it_and_named_if_not() {
    let scratch = Scratch::new();
    for (clock, (run, seed)) in RUNS.into_iter().enumerate() {
        write_log(&scratch, run, seed, clock, &[]);
    }
    scratch.probe(DERIVE).exits(0);
    let sound = [
        ("on 4", "on 64"),
        ("step 1 needs 21", "step 1 needs 22"),
        ("123456", "999999"),
        ("elapsed 12", "elapsed 300"),
        ("1.5", "2.5"),
    ];
    write_log(&scratch, "new", 6, 50, &sound);
    let changed = check(&scratch).exits(0).json()["changed"].clone();
    assert_eq!(names(&changed, "is"), ["300", "64", "999999", "2.5"]);
    write_log(&scratch, "new", 6, 50, &[("step 9 needs 20", "step 9 needs 45")]);
    assert_eq!(failures(&check(&scratch).exits(1).json()), ["needs"]);
    scratch.probe("diff baseline twin").exits(0);
    write_log(&scratch, "new", 0, 50, &[("step 9 needs 20", "step 9 needs 21")]);
    scratch.probe("diff baseline new").exits(1).says("needs");
}

#[test]
fn a_text_variable_that_differs_is_shown_with_the_line_to_ignore_it() {
    let scratch = Scratch::new();
    let write = |run: &str, seed, compiler: &str| {
        CLASSIC.write(&scratch, run, seed, &Attributes::new());
        let body = format!(
            "dimensions: letters = {}; variables: char compiler(letters); data: compiler = {compiler:?};",
            compiler.len()
        );
        synthetic::cdl(&scratch, &format!("{run}/build.nc"), &body);
    };
    RUNS.into_iter().for_each(|(run, seed)| write(run, seed, "gcc 13"));
    scratch.probe(DERIVE).exits(0);
    for compiler in ["nvc 25", "Cray Fortran"] {
        write("new", 6, compiler);
        let failed = scratch.probe("check --baseline baseline --candidate new").exits(1);
        failed.says(&format!("'{compiler}' instead of 'gcc 13'")).says("\"build.nc:compiler\" =");
    }
}

/// A model that states its tasks, its first step, the wall clock, and a sum over its tasks.
fn model_with_modes() -> Case {
    let case = Case::of(
        "[ensemble]\nmembers = 4\n[model]\ncommand = '{dir}/model {seed} {np} {first} {sum}'\n\
         vars = { np = 1, first = 0, sum = '1.2345678' }\n\
         [modes.mpi]\nvars.np = 4\n[modes.tiling]\nvars = { np = 2, sum = '1.2345679' }\n\
         [modes.restart]\nfrom_base = ['state']\nvars = { first = 1, sum = '0.7654321' }",
    );
    case.script(
        "experiments/model",
        r#"echo saved > state; times=$(seq -s, $3 2)
ncgen -o out.nc <<END
netcdf out { dimensions: time = unlimited; lon = 2; variables: double time(time), t(time, lon);
:tasks = $2; :first_step = $3; :start = "step $3"; :wall = 1.$(date +%N)1; :sum = ${4}000000$1;
data: time = $times; t = $(seq -s, -f "%g.5000000000000$1, 7" $3 2); }
END"#,
    );
    case
}

#[test]
fn a_mode_may_state_other_tasks_or_another_start_but_not_another_answer() {
    let case = model_with_modes();
    for has_baseline in [false, true] {
        if has_baseline {
            case.probe("ensemble").exits(0);
            case.probe("tolerance").exits(0);
        }
        case.probe("identity --modes mpi,restart").exits(0).says("@tasks is 4 instead of 1");
        case.probe("identity --modes tiling").exits(1).says("@sum");
    }
    case.probe("check").exits(0);
}
