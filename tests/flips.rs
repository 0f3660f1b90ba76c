//! What a verdict says it rests on, and what it is worth.

mod common;
mod shell_model;
mod synthetic;

use common::{Ended, Transcript};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};
use synthetic::{Case, LAT, LON, Run};

fn two_fields(seed: u64) -> Run {
    Run::new(seed).with("cloud", |_, pattern, noise| (2.0 + pattern) * (1.0 + 1e-14 * noise))
}

/// `cloud` is far off in `cells` of level 1, from step 2 on.
fn flipped(cells: &[usize]) -> Run {
    two_fields(77).change("cloud", |at, old| {
        if at.step >= 2 && at.level == 1 && cells.contains(&at.cell) { old + 0.1 } else { old }
    })
}

fn verdict(case: &Case, candidate: Run) -> Value {
    case.check_with(candidate, "--format json").exits(1).json()
}

#[test]
fn a_flip_fails_and_ranks_below_a_dense_failure() {
    let _transcript = Transcript::start();
    let case = Case::derived(two_fields);
    case.check(flipped(&[40]))
        .exits(1)
        .says("about 1 cell on 1 level of 1 variable")
        .snapshot_lines("starts ");

    let both =
        || flipped(&[40]).change("temp", |at, old| old + if at.step >= 2 { 1e-7 } else { 0.0 });
    let found = verdict(&case, both());
    let [dense, flip] = [0, 1].map(|at| &found["variables"][at]);
    assert!(flip["worst"]["ratio"].as_f64() > dense["worst"]["ratio"].as_f64());
    let footprint = |variables, levels, of_levels, cells: Option<u64>, like_flip| json!({"variables": variables, "levels": levels, "of_levels": of_levels, "cells": cells, "like_flip": like_flip});
    assert_eq!(dense["footprint"], footprint(1, 3, 3, None, false));
    assert_eq!(flip["footprint"], footprint(1, 1, 3, Some(1), true));
    assert_eq!(found["footprint"], footprint(2, 4, 6, None, false));

    let shown = case.check_with(both(), "--html page.html").exits(1).stdout;
    assert!(shown.find("  temp ").unwrap() < shown.find("  cloud ").unwrap(), "{shown}");
    let page = case.scratch.read("page.html");
    assert!(
        page.find("many cells on 3 levels").unwrap()
            < page.find("about 1 cell on 1 level").unwrap()
    );
}

#[test]
fn the_estimate_follows_the_number_of_cells() {
    let case = Case::derived(two_fields);
    let mut random = ChaCha8Rng::seed_from_u64(1);
    for count in [1, 1, 2, 2, 3, 3, 40, 60, 100, 192] {
        let cells = rand::seq::index::sample(&mut random, LAT * LON, count).into_vec();
        let estimate = verdict(&case, flipped(&cells))["footprint"]["cells"].as_u64();
        match estimate {
            Some(estimate) => {
                assert!(estimate.abs_diff(count as u64) <= 2, "{estimate} for {count}")
            }
            None => assert!(count >= 40, "many for {count}"),
        }
    }
    let column: Vec<_> = (0..LAT).map(|row| row * LON + 5).collect();
    assert_eq!(verdict(&case, flipped(&column))["footprint"]["like_flip"], false);
}

#[test]
fn the_ratio_in_the_table_is_its_deviation_over_its_limit() {
    let case = Case::derived(Run::new);
    let growing = Run::new(77).change("temp", |at, old| old + 1e-8 * 100f64.powi(at.step as i32));
    let shown = case.check(growing).exits(1).stdout;
    let row = shown.lines().find(|line| line.starts_with("  temp")).unwrap();
    let numbers: Vec<f64> = row.split_whitespace().filter_map(|word| word.parse().ok()).collect();
    let [_step, _level, deviation, limit, ratio, peak] = numbers[..] else { panic!("{row}") };
    assert!((deviation / limit / ratio - 1.0).abs() < 0.1 && peak > 1e4 * ratio, "{row}");
    assert!(shown.lines().all(|line| line.chars().count() <= 100) && shown.lines().count() <= 24);
}

#[test]
fn a_pass_says_what_it_is_worth() {
    let make = |seed| {
        two_fields(seed).with("storm", |at, pattern, noise| {
            2.0 + pattern + if at.step >= 4 { 0.3 * noise } else { 1e-14 * noise }
        })
    };
    let case = Case::derived(make);
    let worth = |ended: Ended| {
        ended
            .exits(0)
            .says("2 judged to the end, 1 blind from some step on")
            .says("in cloud")
            .says("0 of 10 members fail against the others at factor 5")
    };
    worth(case.tolerance(""));
    worth(case.check_with(make(11), "--factor 4"));
}

#[test]
fn a_missing_step_is_a_gap_and_no_deviation_of_zero() {
    let case = Case::derived(Run::new);
    let skipping = Run::new(77).edit(|run| {
        run.times.remove(2);
        let step = synthetic::LEVELS * LAT * LON;
        run.fields.get_mut("temp").unwrap().drain(2 * step..3 * step);
    });
    let found = case.check_with(skipping, "--format json --html page.html").exits(1).json();
    let steps = found["variables"][0]["steps"].as_array().unwrap();
    let missing: Vec<_> = steps.iter().map(|step| step["missing"] == true).collect();
    assert_eq!(missing, [false, false, true, false, false]);

    let page = case.scratch.read("page.html");
    let after = |text: &str| page.split_once(text).unwrap().1;
    let heat = after("<a class=\"row\"").split("</a>").next().unwrap();
    assert_eq!(heat.matches("v18").count(), 4, "{heat}");
    let marks = |class: &str| {
        let plot = after("<figure>").split_once(&format!("class=\"{class}\" d=\"")).unwrap().1;
        plot.split('"').next().unwrap().matches('M').count()
    };
    assert_eq!((marks("line"), marks("dots")), (2, 4));
}

/// A model with 40 cells. `fault` is shell that may set `one` or `all`, to move one cell or all.
fn model_with(builds: &[(&str, &str)]) -> shell_model::Case {
    let mut text = "[model]\ncommand = 'bash {dir}/model {seed} {amplitude} {dir}/{fault}'\n\
                    vars = { fault = 'none' }\n[ensemble]\nmembers = 4\n"
        .to_owned();
    builds
        .iter()
        .for_each(|(name, _)| text += &format!("[builds.{name}]\nvars.fault = '{name}'\n"));
    let case = shell_model::Case::of(&text);
    let model = r#"one=0 all=0 seed=$1 amplitude=$2; . "$3"
        cells=$(awk "BEGIN { srand($seed); for (i = 0; i < 40; i++) printf \"%s%.17g\", i ? \",\" : \"\", \
            (2 + i) * (1 + $amplitude * rand()) + $all + (i == 7) * $one }")
        echo "netcdf o { dimensions: ncells = 40; variables: double t(ncells); data: t = $cells; }" | ncgen -o out.nc"#;
    case.write("experiments/model", model);
    case.write("experiments/none", "");
    builds.iter().for_each(|(name, fault)| drop(case.write(&format!("experiments/{name}"), fault)));
    case.probe("ensemble").exits(0);
    case.probe("tolerance").exits(0);
    case
}

#[test]
fn a_second_run_tells_failures_apart_and_passes_none() {
    let _transcript = Transcript::start();
    let builds = [
        ("flip", "[ $seed != 0 ] || one=1", "vanishes"),
        ("local", "one=1", "persists"),
        ("race", "if mkdir \"$3.once\"; then one=1; fi", "intermittent"),
        ("deaf", "amplitude=0 one=1", "unknown"),
        ("fragile", "one=1; [ $seed = 0 ] || exit 3", "unknown"),
    ];
    let case = model_with(&builds.map(|(name, fault, _)| (name, fault)));
    for (build, _, outcome) in builds {
        let found =
            case.probe(&format!("check --build {build} --rerun --format json")).exits(1).json();
        assert_eq!(found["rerun"]["outcome"], outcome, "{build}: {}", found["rerun"]);
        assert!(case.root().join(format!("ensembles/case/builds/{build}/run/out.nc")).exists());
    }
    case.probe("check --build flip").exits(1).snapshot_lines("--rerun");
    assert_eq!(case.probe("check --rerun --format json").exits(0).json()["rerun"], Value::Null);
    assert!(!case.root().join("ensembles/case/reruns/reference").exists());
    case.probe("check --rerun --candidate ensembles").exits(2).says("--rerun").says("--candidate");
}

#[test]
fn a_suite_lists_a_flip_after_a_dense_failure() {
    let case = model_with(&[("a", "[ $seed != 0 ] || one=1"), ("b", "all=1e-9")]);
    let shown = case
        .probe("suite --rerun")
        .exits(1)
        .says("2 failed")
        .says("in about 1 cell on 1 level")
        .says("rerun: the failure vanishes")
        .says("rerun: the failure persists")
        .stdout;
    assert!(shown.find("check b").unwrap() < shown.find("check a").unwrap(), "{shown}");
}
