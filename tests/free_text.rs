//! Logs, monitors and dumps as the output of a run.

mod common;
mod shell_model;
mod text_files;

use std::fs::File;
use std::time::{Duration, SystemTime};

use common::Scratch;
use text_files::{LAYOUTS, answer, text};

const DERIVE: &str = "tolerance --reference ref --twin twin --members m1 m2 m3 -o base";

/// Writes each run's file from its factor and its clock.
fn written(file: impl Fn(f64, u64) -> String) -> Scratch {
    let scratch = Scratch::new();
    let runs = [("ref", 0.0), ("twin", 0.0), ("m1", 1e-14), ("m2", -2e-14), ("m3", 3e-14)];
    for ((run, by), clock) in runs.into_iter().chain([("sound", 1e-14), ("bug", 1e-9)]).zip(0..) {
        scratch.write(&format!("{run}/out"), file(1.0 + by, clock));
    }
    scratch
}

fn derived(file: impl Fn(f64, u64) -> String) -> Scratch {
    let scratch = written(file);
    scratch.probe(DERIVE).exits(0);
    scratch
}

/// Gives each run further output, in which the bug does not show.
fn add_table(scratch: &Scratch) {
    for (run, digit) in
        [("ref", 5), ("twin", 5), ("m1", 1), ("m2", 9), ("m3", 8), ("sound", 6), ("bug", 5)]
    {
        scratch.write(&format!("{run}/table"), format!("u\n1.12345678901234{digit}\n2.5\n"));
    }
}

fn derived_beside_a_table(file: impl Fn(f64, u64) -> String) -> Scratch {
    let scratch = written(file);
    add_table(&scratch);
    scratch.probe(DERIVE).exits(0);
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
fn rows_with_a_sentence_after_them_are_a_log_and_no_damaged_table() {
    let scratch = derived(|factor, clock| {
        let layout = (
            if clock == 5 { "nvc++ 25.1\nStep Temp CPU\n" } else { "g++ 12.2\nStep Temp CPU\n" },
            "{i} {x} {t}\n",
            "",
        );
        text(layout, 8, factor, clock) + &format!("Loop time of 2.{clock}1 on 1 procs\n")
    });
    check(&scratch, "sound").exits(0);
    check(&scratch, "bug").exits(1).says("Temp");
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
fn a_line_that_only_looks_like_a_header_does_not_take_rows_out_of_the_baseline() {
    for log in [
        |run| {
            format!("t x y\n1 0.5 X\n{}2 0.5 X\n", if run == 3 { "halving the step\n" } else { "" })
        },
        |run| format!("running on {}\n1 0.5 X\n2 0.5 X\n", if run == 1 { "piz" } else { "alps" }),
    ] as [fn(u64) -> String; 2]
    {
        let file = |factor: f64, run| {
            "a\nb\nc\nd\ne\n".to_owned() + &log(run).replace('X', &format!("{factor:.16}"))
        };
        let scratch = derived_beside_a_table(file);
        check(&scratch, "sound").exits(0);
        check(&scratch, "bug").exits(1);
    }
}

#[test]
fn an_answer_of_few_digits_is_no_timer() {
    // A residual, and an answer that has too many digits for a timer to repeat them.
    for values in [
        |run| format!("error {}.1e-15\n", [2, 2, 3, 4, 1, 3, 900][run]).repeat(2),
        |run| {
            format!("T 1.23{0}\nT 1.52{0}\n", [45, 45, 51, 38, 57, 49, 999][run])
                .replace("1.23999", "2.0")
        },
    ] as [fn(usize) -> String; 2]
    {
        let scratch = derived_beside_a_table(|_, run| {
            "a\nb\nc\nd\ne\n".to_owned() + &values(run as usize).replace(' ', " is now = ")
        });
        check(&scratch, "sound").exits(0);
        check(&scratch, "bug").exits(1);
    }
}

#[test]
fn an_answer_is_not_left_out_with_a_timer_that_follows_it_in_the_same_words() {
    let scratch = written(|factor, clock| {
        format!("the value is = {:.16}\nthe value is = {}.25\n", 1.1 * factor, clock + 2)
    });
    add_table(&scratch);
    scratch.probe(DERIVE).exits(2).says("both a timer and an answer");
}

#[test]
fn a_run_that_prints_too_few_digits_to_show_the_noise_is_held_to_them() {
    let scratch = derived(|factor, _| {
        let x = 0.712345 + (factor - 1.0) * 1e6;
        let frame = |step| {
            format!(
                "ITEM: BOX\n0.0 5.0387885741475218e+00\nITEM: ATOMS id x y\n1 {x:.6} 0.{step}5\n"
            )
        };
        String::from_iter((1..5).map(frame))
    });
    check(&scratch, "sound").exits(0);
    check(&scratch, "bug").exits(1).says("x");
}

#[test]
fn init_tells_a_text_input_from_the_log_and_proposes_its_fields() {
    let scratch = Scratch::new();
    let rows = |columns| String::from_iter((1..20).map(|id| format!("{id}{columns}\n")));
    let (atoms, velocities) = (rows(" 1 0.5 1.5"), rows(" -0.25 0.75"));
    let data =
        format!("A box\n\n19 atoms\n0 8.5 xlo xhi\n\nAtoms\n\n{atoms}\nVelocities\n\n{velocities}");
    let (now, minute) = (SystemTime::now(), Duration::from_secs(60));
    for (name, content, date) in [
        ("run/data.box", data, now - minute),
        ("run/log.md", text(LAYOUTS[3], 4, 1.0, 0), now + minute),
    ] {
        File::open(scratch.write(name, content)).unwrap().set_modified(date).unwrap();
    }
    scratch.probe("init run --name box").exits(0);
    let draft: toml::Table = scratch.read("experiments/box.toml").parse().unwrap();
    assert_eq!(draft["ensemble"]["fields"]["data.box"].to_string(), r#"["Atoms", "Velocities"]"#);
    assert_eq!(Vec::from_iter(draft["output"].as_table().unwrap().keys()), ["log_md"]);
}

#[test]
fn a_real_number_that_is_zero_in_the_reference_is_judged() {
    let scratch = derived(|factor, _| {
        let rain = if factor > 1.0 + 1e-10 { "0.25E-03" } else { "0.00E+00" };
        let line = |at| format!("at step {at} mass = {:.16E}, rain = {rain}\n", answer(at, factor));
        String::from_iter((0..4).map(line))
    });
    scratch.probe("check --baseline base --candidate sound").exits(0);
    scratch.probe("check --baseline base --candidate bug").exits(1).says("rain");
}
