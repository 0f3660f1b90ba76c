//! All that a run wrote is judged by numbers or by digest, measured to be volatile, or ignored.

mod common;
mod synthetic;

use std::collections::BTreeMap;
use std::time::SystemTime;

use common::{Ended, Scratch};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

const MEMBERS: &str = "--members m1 m2 m3 m4";
/// Each run's folder and seed. Its place here stands for the wall clock.
const RUNS: [(&str, u64); 7] =
    [("ref", 0), ("m1", 1), ("m2", 2), ("m3", 3), ("m4", 4), ("twin", 0), ("sound", 9)];

/// One run of a model that writes a little of everything.
struct Run {
    seed: u64,
    clock: usize,
    /// The values of each object, as `FILE` or `FILE:VARIABLE`.
    objects: BTreeMap<&'static str, Vec<f64>>,
}

/// The objects that are not the answer.
const NOT_JUDGED: [&str; 6] = [
    "out.nc:wall",
    "out.nc:stamp",
    "budget.txt:seconds",
    "run.log:time",
    "profile.bin",
    "scratch.bin",
];

impl Run {
    fn new(seed: u64, clock: usize) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let mut field = |mean: f64, len: usize| {
            let mut noise = || f64::from(seed != 0) * random.random_range(-1e-14..1e-14);
            Vec::from_iter((0..len).map(|at| (mean + at as f64 / 7.0) * (1.0 + noise())))
        };
        let mut random = ChaCha8Rng::seed_from_u64(100 + clock as u64);
        let mut timer = |len| Vec::from_iter((0..len).map(|_| random.random_range(1.0..9.0)));
        let constant = |len| Vec::from_iter((1..=len).map(f64::from));
        let objects = [
            ("out.nc:t", field(280.0, 24)),
            ("out.nc:energy", field(5e3, 2)),
            ("out.nc:count", constant(12)),
            ("out.nc:names", constant(6)),
            ("out.nc:ragged", constant(3)),
            ("out.nc:wall", timer(2)),
            ("out.nc:stamp", vec![clock as f64]),
            ("atm.r.nc:q", field(3.0, 12)),
            (".hidden/ice.nc:q", field(9.0, 12)),
            ("budget.txt:mass", field(7.0, 3)),
            ("budget.txt:seconds", timer(3)),
            ("run.log:norm", field(2.0, 3)),
            ("run.log:time", timer(3)),
            ("weights.pkl", constant(40)),
            ("fort.10", constant(5)),
            ("profile.bin", timer(40)),
            ("scratch.bin", field(1.0, 40)),
        ];
        Self { seed, clock, objects: objects.into() }
    }

    fn list(&self, object: &str) -> String {
        Vec::from_iter(self.objects[object].iter().map(|value| format!("{value:?}"))).join(", ")
    }

    fn letters(&self, object: &str) -> String {
        self.objects[object].iter().map(|&value| char::from(b'a' + value as u8)).collect()
    }

    fn bytes(&self, object: &str) -> Vec<u8> {
        self.objects[object].iter().flat_map(|value| value.to_le_bytes()).collect()
    }

    fn write(&self, scratch: &Scratch, folder: &str) {
        let path = |name: &str| format!("{folder}/{name}");
        let body = format!(
            "types: double(*) list; dimensions: time = 2; lat = 3; lon = 4; six = 6; one = 1;
             variables: double t(time, lat, lon), energy(time), wall(time); int count(lat, lon);
               char names(six), stamp(one); list ragged(one);
             data: t = {}; energy = {}; wall = {}; count = {}; names = {:?}; stamp = {:?}; ragged = {{{}}};",
            self.list("out.nc:t"),
            self.list("out.nc:energy"),
            self.list("out.nc:wall"),
            self.list("out.nc:count"),
            self.letters("out.nc:names"),
            self.letters("out.nc:stamp"),
            self.list("out.nc:ragged"),
        );
        synthetic::cdl(scratch, &path("out.nc"), &body);
        for file in ["atm.r.nc", ".hidden/ice.nc"] {
            let values = self.list(&format!("{file}:q"));
            let body = format!(
                "dimensions: lat = 3; lon = 4; variables: double q(lat, lon); data: q = {values};"
            );
            synthetic::cdl(scratch, &path(file), &body);
        }
        let mut table = "step mass seconds\n".to_owned();
        let mut log = format!(
            "Built by compiler {}.1 on node{}\nseed {}\n",
            self.clock / 6,
            self.clock,
            self.seed
        );
        for step in 0..3 {
            let [mass, seconds, norm, time] =
                ["budget.txt:mass", "budget.txt:seconds", "run.log:norm", "run.log:time"]
                    .map(|object| self.objects[object][step]);
            table += &format!("{step} {mass:.16e} {seconds:.4}\n");
            log += &format!("at step {step} the norm is {norm:.16e}, and it took {time:.4} s\n");
        }
        scratch.write(&path("budget.txt"), table);
        scratch.write(&path("run.log"), log);
        for file in ["weights.pkl", "profile.bin", "scratch.bin"] {
            scratch.write(&path(file), [&b"PK\x03\x04"[..], &self.bytes(file)].concat());
        }
        let mark = 40u32.to_le_bytes();
        scratch.write(&path("fort.10"), [&mark[..], &self.bytes("fort.10"), &mark].concat());
        scratch.write(&path("model"), format!("\x7fELF\0{}", self.clock));
    }
}

fn runs() -> Scratch {
    let scratch = Scratch::new();
    for (clock, (folder, seed)) in RUNS.into_iter().enumerate() {
        Run::new(seed, clock).write(&scratch, folder);
    }
    scratch
}

fn tolerance(scratch: &Scratch, flags: &str) -> Ended {
    scratch.probe(&format!("tolerance --reference ref -o baseline {flags} {MEMBERS}"))
}

fn derived() -> Scratch {
    let scratch = runs();
    tolerance(&scratch, "--twin twin --ignore scratch.bin=checkpoint").exits(0);
    scratch
}

fn check(scratch: &Scratch, flags: &str) -> Ended {
    scratch.probe(&format!("check --baseline baseline --candidate sound {flags}"))
}

/// Has `add` put further files into each run, given its folder, seed and clock.
fn each_run(scratch: &Scratch, add: impl Fn(&Scratch, &str, u64, usize)) {
    for (clock, (folder, seed)) in RUNS.into_iter().enumerate() {
        add(scratch, folder, seed, clock);
    }
}

/// Runs with one field, and nothing else yet.
fn plain_runs() -> Scratch {
    let scratch = Scratch::new();
    each_run(&scratch, |scratch, folder, seed, _| {
        synthetic::Run::new(seed).write(scratch, &format!("{folder}/out.nc"));
    });
    scratch
}

#[test]
fn a_changed_value_passes_only_where_its_object_is_volatile_or_ignored() {
    let scratch = derived();
    let mut random = ChaCha8Rng::seed_from_u64(13);
    let objects = Vec::from_iter(Run::new(0, 0).objects.into_keys());
    // Each object once, and then some at random.
    for round in 0..3 * objects.len() {
        let object = objects
            [if round < objects.len() { round } else { random.random_range(0..objects.len()) }];
        let mut run = Run::new(10 + round as u64, 7);
        let values = run.objects.get_mut(object).unwrap();
        let at = random.random_range(0..values.len());
        values[at] +=
            if values[at].fract() == 0.0 { 1.0 } else { 10f64.powi(-random.random_range(0..7)) };
        run.write(&scratch, "sound");
        let ended = check(&scratch, "");
        assert_eq!(
            ended.status,
            i32::from(!NOT_JUDGED.contains(&object)),
            "{object}[{at}]: {ended:?}"
        );
    }
}

#[test]
fn the_verdict_counts_each_class_and_names_what_is_left_out() {
    let scratch = derived();
    let inventory = check(&scratch, "--format json").exits(0).json()["inventory"].clone();
    let names = |class: &str| {
        let all = inventory[class].as_array().unwrap().iter();
        Vec::from_iter(all.map(|own| own["name"].as_str().unwrap().split('#').next().unwrap()))
            .join(" ")
    };
    assert_eq!(
        names("volatile"),
        "profile.bin budget.txt:seconds out.nc:stamp out.nc:wall run.log:and it took"
    );
    assert_eq!(names("ignored"), "scratch.bin model");
    check(&scratch, "")
        .says("8 judged by numbers, 4 by digest, 5 volatile, 2 ignored")
        .says("scratch.bin (checkpoint)");
}

#[test]
fn unreadable_bytes_that_the_noise_moves_are_refused_with_the_line_to_paste() {
    let scratch = runs();
    tolerance(&scratch, "--twin twin").exits(2).says("[ignore] \"scratch.bin\" = \"REASON\"");
    // Without a twin, nothing tells a profile from an answer. Text that varies is left out.
    tolerance(&scratch, "--ignore scratch.bin=checkpoint").exits(2).says("profile.bin differs");
    let ended = tolerance(&scratch, "--ignore *.bin=unread --ignore out.nc:wall=clock").exits(0);
    ended.says("budget.txt:seconds, out.nc:stamp");
    check(&scratch, "").exits(0);
}

#[test]
fn stored_tables_serve_as_their_folders_do() {
    let scratch = runs();
    for (folder, _) in RUNS {
        scratch.probe(&format!("stats {folder} -o {folder}.csv")).exits(0);
    }
    let line =
        "tolerance --reference ref.csv --twin twin.csv --ignore scratch.bin=checkpoint -o baseline";
    scratch.probe(&format!("{line} --members m1.csv m2.csv m3.csv m4.csv")).exits(0);
    check(&scratch, "").exits(0);
    scratch.probe("check --baseline baseline --candidate sound.csv").exits(0);
    scratch.probe("diff baseline twin").exits(0);
    scratch.write("twin/weights.pkl", [0]);
    scratch.probe("diff baseline twin").exits(1).says("other bytes: weights.pkl");

    scratch.write("sound.csv", scratch.read("sound.csv").replace("weights.pkl", "weights.pkm"));
    scratch.probe("check --baseline baseline --candidate sound.csv").exits(2).says("checksum");
}

#[test]
fn a_candidate_may_lack_a_restart_file_but_not_damage_it_or_lack_other_files() {
    let scratch = derived();
    scratch.write("sound/atm.r.nc", "");
    check(&scratch, "").exits(1).says("stream atm.r.nc");
    for (file, status) in [("atm.r.nc", 0), ("profile.bin", 0), ("weights.pkl", 1)] {
        std::fs::remove_file(scratch.path(&format!("sound/{file}"))).unwrap();
        check(&scratch, "").exits(status);
    }
    check(&scratch, "--waive weights.pkl=moved").exits(0);
}

#[test]
fn a_restart_file_does_not_stand_in_for_lost_output() {
    let scratch = plain_runs();
    tolerance(&scratch, "").exits(0);
    std::fs::rename(scratch.path("sound/out.nc"), scratch.path("sound/restart.nc")).unwrap();
    synthetic::cdl(
        &scratch,
        "sound/grid.nc",
        "dimensions: x = 2; variables: double z(x); data: z = 1, 2;",
    );
    check(&scratch, "").exits(1).says("is missing, with all of stream out.nc");
}

#[test]
fn a_perturbed_input_does_not_pass_for_a_model_that_felt_the_noise() {
    let scratch = Scratch::new();
    each_run(&scratch, |scratch, folder, seed, _| {
        synthetic::Run::new(0).write(scratch, &format!("{folder}/out.nc"));
        synthetic::Run::new(seed).write(scratch, &format!("{folder}/init.nc"));
    });
    tolerance(&scratch, "").exits(2).says("did not reach the model");
}

#[test]
fn the_date_and_the_host_are_volatile_although_the_twin_repeats_them() {
    let scratch = plain_runs();
    let today = humantime::format_rfc3339(SystemTime::now()).to_string();
    let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    each_run(&scratch, |scratch, folder, _, _| {
        let (day, host) = if folder == "sound" {
            ("1999-12-31", "elsewhere")
        } else {
            (&today[..10], host.trim())
        };
        let body = format!(
            "variables: string day, host, start; data: day = {day:?}; host = {host:?}; start = \"1850-01-01\";"
        );
        synthetic::cdl(scratch, &format!("{folder}/about.nc"), &body);
    });
    tolerance(&scratch, "--twin twin").exits(0).says("about.nc:day, about.nc:host (holds the date");
    check(&scratch, "").exits(0).says("1 by digest");
}

#[test]
fn a_twin_of_another_model_is_refused() {
    let scratch = plain_runs();
    each_run(&scratch, |scratch, folder, seed, _| {
        let mass = 7.123456 * (1.0 + 1e-15 * seed as f64 + 1e-3 * f64::from(folder == "twin"));
        scratch.write(
            &format!("{folder}/budget.txt"),
            format!("step mass\n1 {mass:.16e}\n2 {mass:.16e}\n"),
        );
    });
    tolerance(&scratch, "--twin twin").exits(2).says("mass in budget.txt differs");
    synthetic::Run::new(0).change("temp", |_, value| value * 1.001).write(&scratch, "twin/out.nc");
    tolerance(&scratch, "--twin twin --ignore budget.txt=changed").exits(2);
    tolerance(&scratch, "--twin ref").exits(2).says("the reference itself");
}

#[test]
fn a_model_that_is_not_reproducible_has_its_twin_as_a_member() {
    let scratch = plain_runs();
    synthetic::Run::new(5).write(&scratch, "twin/out.nc");
    tolerance(&scratch, "--twin twin").exits(0).says("from 5 members").says("not reproducible");
    check(&scratch, "").exits(0).says("two runs of the reference differ in temp");
}

#[test]
fn timers_that_the_twin_almost_repeats_raise_no_alarm() {
    let scratch = plain_runs();
    each_run(&scratch, |scratch, folder, _, clock| {
        let (coarse, fine) = match folder {
            "twin" => (1.235, 100.000_01),
            _ => (1.234 + 0.07 * clock.pow(2) as f64, 100.0 + clock.pow(3) as f64),
        };
        scratch.write(
            &format!("{folder}/timers.txt"),
            format!("step seconds\n1 {coarse:.3}\n2 9.000\n"),
        );
        scratch.write(&format!("{folder}/run.log"), format!("the whole run took {fine:.6} s\n"));
    });
    let ended = tolerance(&scratch, "--twin twin").exits(0).says("from 4 members");
    ended.says("timers.txt (differs between").says("run.log:whole run took");
    check(&scratch, "").exits(0);
}

#[test]
fn checksums_in_free_text_are_an_answer_that_probe_cannot_read() {
    let scratch = plain_runs();
    each_run(&scratch, |scratch, folder, seed, _| {
        let letters = "abcdef".repeat(2);
        scratch.write(
            &format!("{folder}/sums.txt"),
            format!("sum of t: {}\n", &letters[seed as usize..]),
        );
    });
    tolerance(&scratch, "--twin twin").exits(2).says("sums.txt differs among the members");
}

#[test]
fn a_long_log_makes_a_small_table_that_still_shows_one_wrong_line() {
    let scratch = plain_runs();
    let log = |seed: u64, wrong: usize| {
        let energy = |step: usize| {
            (9.0 + step as f64) * (1.0 + 1e-15 * seed as f64 + 1e-9 * f64::from(step == wrong))
        };
        String::from_iter(
            (1..20_000).map(|step| format!("now at step {step}, En {:.16e}\n", energy(step))),
        )
    };
    each_run(&scratch, |scratch, folder, seed, _| {
        drop(scratch.write(&format!("{folder}/ocean.stats"), log(seed, 0)))
    });
    tolerance(&scratch, "--twin twin").exits(0);
    assert!(scratch.read("baseline/spread.csv").lines().count() < 7000);
    check(&scratch, "").exits(0);
    scratch.write("sound/ocean.stats", log(9, 12_345));
    check(&scratch, "").exits(1).says("En");
}

#[test]
fn free_text_is_the_output_where_it_is_named_or_alone() {
    let scratch = Scratch::new();
    each_run(&scratch, |scratch, folder, seed, _| {
        let line = |step: u32| {
            format!("at step {step}, En {:.16e}, CFL 0.01{step}\n", 1.5 + 1e-15 * seed as f64)
        };
        scratch.write(&format!("{folder}/ocean.stats"), String::from_iter((0..4).map(line)));
    });
    tolerance(&scratch, "").exits(0);
    check(&scratch, "").exits(0).says("2 judged by numbers");
    scratch.write("sound/ocean.stats", scratch.read("sound/ocean.stats").replace("0.012", "0.912"));
    check(&scratch, "").exits(1).says("CFL");
    scratch.write("twin/ocean.stats", scratch.read("ref/ocean.stats").replace("step 3", "step 4"));
    scratch.probe("diff ref twin").exits(1).says("other bytes: ocean.stats");
}

#[test]
fn what_files_leaves_out_is_named_in_every_report() {
    let scratch = runs();
    let left_out = "budget.txt, fort.10, model, profile.bin and 3 more (--files does not match it)";
    tolerance(&scratch, "--twin twin --files out.nc").exits(0).says(left_out);
    check(&scratch, "").exits(0).says(left_out);
}

#[test]
fn a_link_to_a_folder_of_inputs_has_to_lead_to_the_same_place() {
    let scratch = plain_runs();
    let link = |scratch: &Scratch, folder: &str, target: &str| {
        let _ = std::fs::remove_file(scratch.path(&format!("{folder}/input")));
        scratch.write(&format!("{target}/damaged.nc"), "");
        std::os::unix::fs::symlink(
            scratch.root().join(target),
            scratch.path(&format!("{folder}/input")),
        )
        .unwrap();
    };
    each_run(&scratch, |scratch, folder, _, _| link(scratch, folder, "pool"));
    tolerance(&scratch, "--twin twin").exits(0);
    check(&scratch, "").exits(0);
    each_run(&scratch, |scratch, folder, _, _| link(scratch, folder, &format!("scratch-{folder}")));
    check(&scratch, "").exits(1);
    tolerance(&scratch, "--twin twin").exits(2).says("input/ leads to another folder");
}

#[test]
fn a_baseline_of_format_1_judges_what_it_always_judged_and_says_what_is_new() {
    let stored = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format-1");
    let scratch = Scratch::new();
    for name in ["run.nc", "restart.nc"] {
        std::fs::copy(stored.join("run.nc"), scratch.path(&format!("new/{name}"))).unwrap();
    }
    scratch.write("new/state.bin", [0, 1]);
    scratch.write("new/timers.txt", "step seconds\n1 0.5\n2 0.7\n");
    std::os::unix::fs::symlink(stored.join("baseline"), scratch.path("baseline")).unwrap();
    let ended = scratch.probe("check --baseline baseline --candidate new").exits(0);
    ended.says("Derive it again to judge").says("state.bin");
    scratch.probe("diff baseline new").exits(0);
}

#[test]
fn a_build_is_read_with_the_dimensions_that_a_baseline_of_format_1_has() {
    let stored = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format-1/eta");
    let scratch = Scratch::new();
    std::os::unix::fs::symlink(stored.join("baseline"), scratch.path("tolerances/old")).unwrap();
    std::fs::copy(stored.join("out.nc"), scratch.path("experiments/out.nc")).unwrap();
    scratch.write("experiments/old.toml", "[model]\ncommand = 'cat < {dir}/out.nc > out.nc'\n");
    scratch.probe("stats experiments/out.nc").says("levels eta");
    scratch.probe("check").exits(0);
    scratch.probe("identity --modes update").exits(0);
}

#[test]
fn text_that_only_starts_like_a_table_is_free_text_beside_other_output() {
    let scratch = Scratch::new();
    each_run(&scratch, |scratch, folder, seed, _| {
        let x = 1.5 + 1e-15 * seed as f64;
        let atoms = String::from_iter((1..20).map(|atom| format!("{atom} {x:.16e}\n")));
        scratch.write(&format!("{folder}/dump"), format!("{atoms}ITEM: NEXT STEP\n7\n{atoms}"));
        scratch.write(&format!("{folder}/log"), format!("the energy is {x:.16e}\n").repeat(2));
    });
    tolerance(&scratch, "--twin twin").exits(0);
    check(&scratch, "").exits(0);
    scratch.write("sound/dump", scratch.read("sound/dump").replacen("9 1.5", "9 1.6", 1));
    check(&scratch, "").exits(1);
    std::fs::remove_file(scratch.path("ref/log")).unwrap();
    scratch.probe("stats ref").exits(0);
    scratch.write("ref/dump", scratch.read("ref/dump").replace(": NEXT STEP\n7\n", "\n"));
    scratch.probe("stats ref").exits(2).says("dump").says("line 20");
}

#[test]
fn a_timer_does_not_take_the_answers_in_its_column_with_it() {
    let scratch = plain_runs();
    each_run(&scratch, |scratch, folder, seed, clock| {
        let (wall, mass) = (10.123 + 1.7 * clock as f64, 5.0 + 1e-14 * seed as f64);
        let rows = format!("name value\nwall {wall:.15e}\nmass {mass:.15e}\nheat {mass:.15e}\n");
        scratch.write(&format!("{folder}/summary.txt"), rows);
    });
    tolerance(&scratch, "--twin twin")
        .exits(2)
        .says("summary.txt:value holds both a timer and an answer");
}

#[test]
fn data_in_base64_is_not_taken_for_free_text() {
    let scratch = plain_runs();
    let vtu =
        |end: &str| format!("<DataArray>\n{}{end}\n</DataArray>\n", "AACAcUDnOY7jOIZx".repeat(9));
    each_run(&scratch, |scratch, folder, _, _| {
        drop(scratch.write(&format!("{folder}/p.vtu"), vtu("Q1")))
    });
    tolerance(&scratch, "").exits(0);
    scratch.write("sound/p.vtu", vtu("Q2"));
    check(&scratch, "").exits(1).says("p.vtu has other bytes");
}

#[test]
fn files_that_start_with_the_name_of_the_case_are_not_mixed_up() {
    let scratch = plain_runs();
    let write = |folder: &str, u: u8, v: u8| {
        scratch.write(&format!("{folder}/case{folder}_u.bin"), [0, u]);
        scratch.write(&format!("{folder}/case{folder}_v.bin"), [0, v]);
    };
    RUNS.iter().for_each(|(folder, _)| write(folder, 1, 2));
    tolerance(&scratch, "--twin twin").exits(0);
    check(&scratch, "").exits(0).says("2 by digest");
    write("sound", 2, 1);
    check(&scratch, "").exits(1);
}

#[test]
fn an_earlier_job_s_log_is_not_judged_in_place_of_the_new_one() {
    let scratch = plain_runs();
    let log = |energy: f64| format!("the energy is now {energy:.16e}\n");
    each_run(&scratch, |scratch, folder, seed, clock| {
        scratch.write(&format!("{folder}/slurm-{clock}.out"), log(1.5 + 1e-15 * seed as f64));
    });
    tolerance(&scratch, "--twin twin").exits(0);
    check(&scratch, "").exits(0);
    scratch.write("sound/slurm-99.out", log(3.0));
    check(&scratch, "").exits(2).says("either could be the output");
}

#[test]
fn a_diff_with_a_baseline_compares_the_text_that_the_twin_repeats() {
    let scratch = plain_runs();
    each_run(&scratch, |scratch, folder, _, clock| {
        scratch.write(&format!("{folder}/species"), "ozone and dust\n");
        scratch.write(&format!("{folder}/notes"), format!("ran on node{clock}\n"));
    });
    tolerance(&scratch, "--twin twin").exits(0);
    scratch.probe("diff baseline twin").exits(0).says("that are judged: notes");
    scratch.write("twin/species", "dust and ozone\n");
    scratch.probe("diff baseline twin").exits(1).says("other bytes: species");
}

#[test]
fn a_table_of_timers_may_have_other_ranks_and_another_date() {
    let scratch = plain_runs();
    let today = humantime::format_rfc3339(SystemTime::now()).to_string();
    each_run(&scratch, |scratch, folder, _, clock| {
        let (ranks, day) = if folder == "sound" { (2, "1999-12-31") } else { (4, &today[..10]) };
        let row = |rank| format!("{rank} {day} {:.3}\n", 1.0 + 0.13 * (clock + rank) as f64);
        scratch.write(
            &format!("{folder}/timers"),
            format!("rank day seconds\n{}", String::from_iter((0..ranks).map(row))),
        );
    });
    tolerance(&scratch, "--twin twin").exits(0);
    check(&scratch, "").exits(0).says("volatile timers");
}

#[test]
fn an_empty_file_may_get_a_warning_but_no_data() {
    let scratch = plain_runs();
    each_run(&scratch, |scratch, folder, _, _| {
        drop(scratch.write(&format!("{folder}/clipped"), ""))
    });
    tolerance(&scratch, "--twin twin").exits(0);
    scratch.write("sound/clipped", "Note: underflow is signalling\n");
    check(&scratch, "").exits(0);
    scratch.write("sound/clipped", 1f64.to_le_bytes());
    check(&scratch, "").exits(1).says("clipped is not empty");
}

#[test]
fn a_number_in_free_text_can_be_ignored() {
    let scratch = runs();
    tolerance(
        &scratch,
        "--twin twin --ignore scratch.bin=checkpoint --ignore run.log:*norm*=noisy",
    )
    .exits(0);
    check(&scratch, "").exits(0).says("7 judged by numbers").says("(noisy)");
}

#[test]
fn records_in_a_file_that_had_none_are_not_passed_over() {
    let scratch = plain_runs();
    let header = "dimensions: time = UNLIMITED; variables: double error(time);";
    each_run(&scratch, |scratch, folder, _, _| {
        synthetic::cdl(scratch, &format!("{folder}/errors.nc"), header)
    });
    tolerance(&scratch, "--twin twin").exits(0);
    scratch.probe("diff baseline twin").exits(0);
    synthetic::cdl(&scratch, "twin/errors.nc", &format!("{header} data: error = 7;"));
    scratch.probe("diff baseline twin").exits(1).says("stream errors.nc");
    scratch.probe("check --baseline baseline --candidate twin").says("unchecked stream errors.nc");
}
