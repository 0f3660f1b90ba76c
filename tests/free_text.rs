//! Logs, monitors and dumps, in the layouts that models print. The numbers are made up.

mod common;
mod shell_model;

use common::Scratch;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// A layout: the text above the lines, one line, and the name that its `{x}` should get.
/// `{i}` counts the lines, and `{t}` is a timer.
type Layout = (&'static str, &'static str, &'static str);

const LAYOUTS: [Layout; 8] = [
    (
        "  Step,  Day, Truncs, Energy/Mass, Maximum CFL\n       [days]   [m2 s-2]  [Nondim]\n",
        "{i}, {i}.500,  0, En {x}, CFL  0.00043\n",
        "En",
    ),
    ("", " it : {i}    |ssh|_max:  {x} |U|_max:  0.19D+01 S_min:  0.36D+00\n", "|ssh|_max"),
    (
        "",
        "(PID.TID 0000.0001) %MON trc01_del2   =  {x}\n(PID.TID 0000.0001) %MON trc02_del2   =  1.0E+09\n\
         (PID.TID 0000.0001)   User time:  {t}\n",
        "trc01_del2",
    ),
    (
        "MD (2 Aug 2026)\nreading\n2004 atoms\nrun 100\nsetup\nStep Temp CPU\n",
        "{i} {x} {t}\n",
        "Temp",
    ),
    ("", "ITEM: TIMESTEP\n{i}\nITEM: ATOMS id x vx\n1 0.5 {x}\n2 0.25 -{x}\n3 0.75 0\n", "vx"),
    (
        "@ title \"Energies\"\n@ view 0.15, 0.15, 0.75, 0.85\n@ s0 legend \"LJ-14\"\n@ s1 legend \"Kinetic En.\"\n",
        "  {i}.000000  -3.500000  {x}\n",
        "Kinetic En.",
    ),
    (
        " 1  1\n GDAS 23 2 27 0\n 1 FORWARD OMEGA\n 23 2 19.000\n 1 PRESSURE\n",
        " 1 23 {i} 0.0 {x}\n",
        "column5",
    ),
    ("", "at step {i} time {t}, mass = {x}\n", "mass"),
];

fn answer(line: usize, factor: f64) -> f64 {
    (1.25 + line as f64 / 7.0) * factor
}

fn text((above, line, _): Layout, lines: usize, factor: f64, clock: u64) -> String {
    let mut random = ChaCha8Rng::seed_from_u64(clock);
    let each = (0..lines).map(|at| {
        line.replace("{i}", &at.to_string())
            .replace("{x}", &format!("{:.16E}", answer(at, factor)))
            .replace("{t}", &format!("{:.6}", random.random_range(1.0..9.0)))
    });
    above.to_owned() + &String::from_iter(each)
}

/// Writes each run's file from its factor and its clock, and derives a baseline.
fn derived(file: impl Fn(f64, u64) -> String) -> Scratch {
    let scratch = Scratch::new();
    let runs = [("ref", 0.0), ("twin", 0.0), ("m1", 1e-14), ("m2", -2e-14), ("m3", 3e-14)];
    for ((run, by), clock) in runs.into_iter().chain([("sound", 1e-14), ("bug", 1e-9)]).zip(0..) {
        scratch.write(&format!("{run}/out"), file(1.0 + by, clock));
    }
    scratch.probe("tolerance --reference ref --twin twin --members m1 m2 m3 -o base").exits(0);
    scratch
}

fn check(scratch: &Scratch, run: &str) -> common::Ended {
    scratch.probe(&format!("check --baseline base --candidate {run}"))
}

/// The variable and the mean of each row of a file's table.
fn means(scratch: &Scratch, content: &str) -> Vec<(String, String)> {
    scratch.write("one", content);
    scratch.probe("stats one -o one.csv").exits(0);
    let mut table =
        csv::ReaderBuilder::new().comment(Some(b'#')).from_path(scratch.path("one.csv")).unwrap();
    table.records().map(Result::unwrap).map(|row| (row[1].to_owned(), row[5].to_owned())).collect()
}

#[test]
fn numbers_take_the_names_beside_them_however_the_file_was_saved() {
    let scratch = Scratch::new();
    for layout in LAYOUTS {
        let content = text(layout, 3, 1.0, 0);
        let found = means(&scratch, &content);
        for line in 0..3 {
            let expected = (layout.2.to_owned(), answer(line, 1.0).to_string());
            assert!(found.contains(&expected), "{expected:?} in {found:?}");
        }
        for saved in [format!("\u{feff}{content}"), content.replace('\n', "\r\n\r\n")] {
            assert_eq!(means(&scratch, &saved), found, "{saved}");
        }
    }
}

#[test]
fn each_layout_alone_passes_a_sound_run_and_fails_a_bug() {
    for (layout, lines) in LAYOUTS.into_iter().flat_map(|own| [(own, 4), (own, 1100)]) {
        let scratch = derived(|factor, clock| text(layout, lines, factor, clock));
        check(&scratch, "sound").exits(0);
        check(&scratch, "bug").exits(1).says(layout.2);
        let last = format!("{:.16E}", answer(lines - 1, 1.0));
        scratch.write("bug/out", scratch.read("ref/out").replace(&last, "NaN"));
        check(&scratch, "bug").exits(1).says(layout.2);
    }
}

#[test]
fn a_timer_of_few_digits_that_the_twin_repeats_is_volatile() {
    let scratch = derived(|factor, clock| {
        let ticks = [1, 1, 1, 2, 1, 90, 1][clock as usize];
        text(LAYOUTS[1], 3, factor, 0) + &format!("reading took 0.{ticks:03} s\n").repeat(2)
    });
    check(&scratch, "sound").exits(0).says("out:reading took");
}

#[test]
fn a_column_of_zeros_and_the_rows_after_a_warning_are_judged() {
    let scratch = derived(|factor, clock| {
        let warning = if clock == 5 { "WARNING: bond too long\n" } else { "" };
        format!("a\nb\nc\nd\ne\nStep E_mol Temp\n0 0 {factor:.16}\n{warning}1 0 {factor:.16}\n")
    });
    check(&scratch, "sound").exits(0);
    scratch.write("bug/out", scratch.read("ref/out").replace("1 0 ", "1 0.5 "));
    check(&scratch, "bug").exits(1).says("E_mol");
}

#[test]
fn a_warning_with_the_same_label_does_not_take_a_number_out_of_the_baseline() {
    let scratch = derived(|factor, clock| {
        let warnings = if clock == 3 { 5 } else { 0 };
        let once = format!("at the end, mass = {:.16}\n", 1.5 * factor);
        text(LAYOUTS[1], 3, if clock == 6 { 1.0 } else { factor }, 0)
            + &"too low: mass = 0.5\n".repeat(warnings)
            + &once
    });
    check(&scratch, "sound").exits(0);
    check(&scratch, "bug").exits(1).says("mass");
}

#[test]
fn what_the_command_prints_is_the_output_of_a_run_that_has_no_other() {
    let case = shell_model::Case::of(
        "[ensemble]\nmembers = 3\n[builds.same]\nvars.banner = 'nvhpc'\n[builds.off]\nvars.bug = 1.001\n\
         [model]\nvars = { bug = 1, banner = 'gcc' }\ncommand = '{dir}/model {seed} {bug} {banner}'",
    );
    let lines = r#"for (i = 1; i < 4; i++) printf "step %d: energy %.17g\n", i, i / 7 * bug * (1 + seed % 97 * 1e-15)"#;
    let model = format!("echo built by $3; awk -v seed=$1 -v bug=$2 'BEGIN {{ {lines} }}'");
    case.script("experiments/model", &model);
    case.probe("ensemble").exits(0);
    case.probe("tolerance").exits(0);
    case.probe("check --build same").exits(0);
    case.probe("check --build off").exits(1).says("energy");
    case.probe("identity --modes update --build off").exits(1);
}

#[test]
fn damaged_text_is_read_or_refused() {
    let scratch = Scratch::new();
    let mut random = ChaCha8Rng::seed_from_u64(7);
    let alphabet = "\n\r\t ,;:=\"#*.-+eD09[(]|_&/!é".as_bytes();
    let namelist = ("&run t = 2*1.5, q(2) = 1.D0 /\n", "", "t");
    let mut read = 0;
    for (layout, round) in LAYOUTS.into_iter().chain([namelist]).cycle().zip(0..180) {
        let mut bytes = text(layout, 3, 1.0, 0).into_bytes();
        for _ in 0..random.random_range(1..12) {
            let at = random.random_range(0..bytes.len());
            bytes[at] = alphabet[random.random_range(0..alphabet.len())];
        }
        bytes.truncate(random.random_range(0..3 * bytes.len()));
        scratch.write("mutant", &bytes);
        let perturb = "perturb mutant -o new --seed 1 --variables t";
        let ended = scratch.probe(if round % 4 == 0 { perturb } else { "stats mutant" });
        assert!(
            [0, 2].contains(&ended.status) && !ended.stderr.contains("bug in probe"),
            "{ended:?}"
        );
        read += usize::from(ended.status == 0);
    }
    assert!(read > 50);
}
