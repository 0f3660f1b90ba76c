//! Other tools' files: as people save them, damaged, and through `probe check`.

use probe::internal::{
    ProbtestRule, TableKind, load_table, number_text, parse_number, parse_probtest_table,
    read_cosmo_tolerance, render_probtest_table,
};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::Project;
use crate::common::{Scratch, Transcript};
use crate::synthetic::Run;

const STATS: &str = "time,,,0,0,0,1,1,1\nstatistic,,,mean,max,min,mean,max,min\n\
                     file_ID,variable,height,,,,,,\n\
                     N:a,t,1.5,2.5,3.0,1e-05,,,\nN:a,t,2.0,-1.25,1e+20,-inf,4.0,5.0,3.0\n";

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    let (body, rows) = (STATS.trim_end(), STATS.replace("N:a", "\"N:a\""));
    for text in [
        STATS.replace('\n', "\r\n"),
        STATS.replace('\n', "\r"),
        STATS.replace(',', ";").replace('.', ","),
        STATS.replace(',', "\t"),
        STATS.replace(',', ", "),
        STATS.replace('\n', ",,\n,,,\n\n"),
        STATS.replace("time", "Time").replace("mean", "MEAN").replace("e-05", "E-05"),
        format!("Reference of the amip case\n\n{STATS}"),
        body.to_owned(),
        rows,
    ] {
        let summary = parse_probtest_table(&text, TableKind::Stats)
            .unwrap_or_else(|e| panic!("{e:#} in {text}"));
        assert_eq!(render_probtest_table(&summary, TableKind::Stats), STATS);
    }
}

#[test]
fn a_damaged_table_is_refused_with_its_cause() {
    let tolerance = "time,,0,0,0\nstatistic,,max,mean,min\nN:a,t,0.0,0.0,1.5e-14\n";
    for (text, kind, cause) in [
        (&STATS[..STATS.len() - 9], TableKind::Stats, "line 5: it has 7 cells"),
        (&STATS.replace("2.5", "2.5.1"), TableKind::Stats, "'2.5.1' is not a number"),
        (&STATS.replace(",1,1,1", ",2,2,2"), TableKind::Stats, "the mean of step 1"),
        (STATS, TableKind::Tolerance, "swap the files"),
        (&tolerance[..tolerance.len() - 2], TableKind::Tolerance, "may be cut"),
        (&format!("{tolerance}N:a,t,1,1,1\n"), TableKind::Tolerance, "repeats t"),
        ("", TableKind::Stats, "header"),
    ] {
        let error = format!("{:#}", parse_probtest_table(text, kind).unwrap_err());
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn numbers_are_printed_as_python_does_and_read_as_pandas_does() {
    let printed =
        [1e-5, 1e-4, 1e15, 1e16, -2.5e-100, 0.0, f64::INFINITY, f64::NAN].map(number_text);
    assert_eq!(
        printed,
        ["1e-05", "0.0001", "1000000000000000.0", "1e+16", "-2.5e-100", "0.0", "inf", ""]
    );
    assert_eq!(parse_number("0.30000000000000004"), Some(0.3));
    assert_eq!(parse_number("0.000000000000000000125"), Some(1.25e-19));
    let mut random = ChaCha8Rng::seed_from_u64(1);
    for value in
        (0..20_000).map(|_| f64::from_bits(random.random())).filter(|value| value.is_normal())
    {
        let text = number_text(value);
        assert_eq!(text.parse(), Ok(value));
        assert!((parse_number(&text).unwrap() / value - 1.0).abs() < 1e-12, "{text}");
    }
}

/// `text` cut, with a byte changed, or with a stretch repeated.
pub fn mutated(text: &str, random: &mut ChaCha8Rng) -> String {
    let (mut bytes, marks) = (text.as_bytes().to_vec(), b"\n\r\",;= 09e-.[L\xff");
    let at = random.random_range(0..bytes.len());
    match random.random_range(0..4) {
        0 => bytes.truncate(at),
        1 => drop(bytes.splice(at..at, text.bytes().skip(at / 2).take(30))),
        _ => bytes[at] = marks[random.random_range(0..marks.len())],
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

#[test]
fn mutated_files_never_panic() {
    let (scratch, mut random) = (Scratch::new(), ChaCha8Rng::seed_from_u64(2));
    let (mut tables, mut thresholds) = (0, 0);
    for _ in 0..1000 {
        tables += usize::from(
            parse_probtest_table(&mutated(STATS, &mut random), TableKind::Stats).is_err(),
        );
        let file = scratch.write("TOLERANCE", mutated(THRESHOLDS, &mut random));
        thresholds += usize::from(read_cosmo_tolerance(&file).is_err());
    }
    assert!(tables > 300 && thresholds > 300);
}

#[test]
fn the_native_check_takes_probtests_files_and_says_so() {
    let project = Project::derived(Run::new);
    let check = "check --reference stats_ref.csv --tolerance tolerance.csv --candidate";
    for candidate in ["m1", "m1/out.nc", "stats_1.csv"] {
        project.probe(&format!("{check} {candidate} --factor 1")).exits(0).says("weaker rule");
    }
    Run::new(9).put("temp", (3, 2, 5), 400.0).write(&project, "new/out.nc");
    let verdict =
        project.probe(&format!("{check} new --format json --html page.html")).exits(1).json();
    assert_eq!(verdict["variables"][0]["first"]["step"], 3);
    assert_eq!(verdict.get("reliability"), Some(&serde_json::Value::Null));
    assert!(project.read("page.html").contains("weaker rule"));
    project.probe(&format!("{check} new --waive temp=known")).exits(2);
    project.write("empty/log", "");
    project.probe(&format!("{check} empty")).exits(1).says("temp is missing");
}

#[test]
fn the_literal_rule_keeps_probtests_blind_spots() {
    let scratch = Scratch::new();
    let table = |run: Run| {
        run.write(&scratch, "out.nc");
        load_table(&scratch.path("out.nc"), &Default::default()).unwrap()
    };
    let make = |seed| Run::new(seed).with("trace", |_, _, _| 1e-18);
    let [reference, first, second] = [0, 1, 2].map(|seed| table(make(seed)));
    let rule = ProbtestRule::derive(&reference, &[&first, &second]).unwrap();
    assert!(rule.passes(&first, 1.0) && !rule.passes(&first, 0.01));
    assert!(rule.passes(&table(make(1).change("trace", |_, value| 400.0 * value)), 5.0));
    assert!(!rule.passes(&table(make(1).put("temp", (1, 1, 1), 400.0)), 5.0));
    assert!(!rule.passes(&table(make(1).put("temp", (1, 1, 1), f64::NAN)), 5.0));
}

const THRESHOLDS: &str = " minval = 1e-12\n  steps = 0 10\n      * = 0 1e-6\n    U,V = 0 1.0D-2\n";

#[test]
fn cosmos_thresholds_judge_yuprtest() {
    let _transcript = Transcript::start();
    let scratch = Scratch::new();
    scratch.write("TOLERANCE", THRESHOLDS);
    let write = |name: &str, steps: &[u32], change: fn(&str, u32, f64) -> f64| {
        let mut text = "#  var nt lev min imin jmin max imax jmax mean\n".to_owned();
        for (&step, variable) in steps.iter().flat_map(|step| ["T", "U"].map(|name| (step, name))) {
            let [min, max, mean] = [0.0, 4.0, 2.0].map(|value| change(variable, step, value));
            text +=
                &format!("{variable} {step:2} 1 {min:20.12E} 1 1 {max:20.12E} 1 1 {mean:20.12E}\n");
        }
        scratch.write(name, text);
    };
    write("reference", &[0, 5, 20], |_, _, value| value);
    let check = |steps: &[u32], change| {
        write("run/YUPRTEST", steps, change);
        scratch.probe("check --reference reference --tolerance TOLERANCE --candidate run")
    };
    let all = &[0, 5, 20];
    check(all, |v, step, x| if v == "U" && step > 0 { x * 1.009 } else { x })
        .exits(0)
        .snapshot_lines("note");
    check(all, |v, step, x| if v == "U" && step > 0 { x * 1.011 } else { x }).exits(1);
    check(all, |_, step, x| if step == 20 { x * 1.009 } else { x }).exits(1).says("T 2 0");
    check(all, |_, step, x| if step == 0 { x * (1.0 + 1e-9) } else { x }).exits(1);
    check(all, |_, _, x| x + 1e-13).exits(0);
    check(all, |_, _, x| x.max(1e-3)).exits(1);
    check(all, |_, _, _| 0.0).exits(1);
    check(all, |_, _, _| f64::NAN).exits(1).says("NaN");
    check(&[0, 5], |_, _, x| x).exits(1).says("absent at step 2");
    scratch.write("TOLERANCE", THRESHOLDS.replace("* =", "W ="));
    check(all, |_, _, x| x).exits(2).snapshot();
}
