//! What passes, what fails, and which ensembles are refused, on the kinds of field that models write.

mod common;
mod synthetic;

use common::Transcript;
use synthetic::{Case, FILL, LAT, LON, Run};

const NAN: f64 = f64::NAN;

#[test]
fn sound_runs_pass_and_changed_fields_fail() {
    let _transcript = Transcript::start();
    let case = Case::derived(Run::new);
    (11..16).for_each(|seed| drop(case.check(Run::new(seed)).exits(0).says("margin")));
    case.check(Run::new(0)).exits(0).snapshot_lines("statistic");
    let rearranged = |edit: fn(&mut [f64])| {
        Run::new(11)
            .edit(|run| run.fields.get_mut("temp").unwrap().chunks_mut(LAT * LON).for_each(edit))
    };
    let wrong = [
        Run::new(11).change("temp", |_, value| value * (1.0 + 1e-11)),
        Run::new(11).change("temp", |at, value| {
            if (at.step, at.cell) == (2, 77) { value * (1.0 + 1e-9) } else { value }
        }),
        rearranged(|level| level.rotate_left(1)),
        rearranged(|level| level.rotate_left(8)),
        rearranged(|level| level.reverse()),
        rearranged(|level| level.swap(3, 11)),
        Run::new(11).put("temp", (4, 2, 0), 1.7e308),
    ];
    wrong
        .into_iter()
        .for_each(|run| drop(case.check(run).exits(1).says("1 of 1 variable beyond 5 × spread")));
}

#[test]
fn the_sketch_estimates_the_root_mean_square_difference() {
    let case = Case::derived(Run::new);
    let shifted = Run::new(0).change("temp", |at, value| {
        value
            + if at.level == 1 { [0.3, -0.4][(at.cell * at.cell / (at.step + 3)) % 2] } else { 0.0 }
    });
    let verdict = case.check_with(shifted, "--format json").exits(1).json();
    let steps = verdict["variables"][0]["steps"].as_array().unwrap();
    let mean_square =
        steps.iter().map(|step| step["deviation"]["field"].as_f64().unwrap().powi(2)).sum::<f64>()
            / steps.len() as f64;
    assert!((0.25..0.48).contains(&mean_square.sqrt()), "{mean_square}");
    assert!(steps.iter().all(|step| step["level"]["field"] == 1));
}

#[test]
fn whatever_the_candidate_lacks_fails() {
    let _transcript = Transcript::start();
    let make = |seed| Run::new(seed).with("salt", |_, pattern, _| 35.0 + pattern);
    let case = Case::derived(make);
    type Edit = fn(&mut Run);
    let cases: [(Edit, &str); 7] = [
        (|run| drop(run.fields.remove("salt")), "salt is missing"),
        (|run| run.times.truncate(1), "has 1 of 5 steps"),
        (|run| run.times[3] += 1e-9, "instead of time 0.3 at step 3"),
        (|run| run.levels[1] = 0.500001, "lev is 0.500001 instead of 0.5 at level 1"),
        (|run| run.units = "degC", "has units 'degC' instead of 'K'"),
        (|run| run.single.push("salt"), "salt is stored as float32 instead of float64"),
        (
            |run| run.fields.get_mut("salt").unwrap()[600] = NAN,
            "salt has 1 new NaN or infinite cell at step 1, level 0",
        ),
    ];
    cases
        .into_iter()
        .for_each(|(edit, words)| drop(case.check(make(11).edit(edit)).exits(1).says(words)));
    case.check(make(11).edit(|run| run.single_levels = true)).exits(0);
    case.check(make(11).with("extra", |_, _, _| NAN)).exits(0).says("unchecked variable extra");
    case.scratch.write("empty/model.log", "segmentation fault");
    case.scratch.probe("check --baseline baseline --candidate empty").exits(1).snapshot();
    case.scratch.probe("check --baseline baseline --candidate nowhere").exits(2);
    case.scratch.probe("check --baseline nowhere --candidate ref").exits(2).snapshot_lines("error");
    for factor in ["nan", "inf", "0", "-5"] {
        case.check_with(make(11), &format!("--factor {factor}")).exits(2).snapshot_lines("error");
    }
}

#[test]
fn small_late_and_residual_fields() {
    let make =
        |seed| {
            Run::new(seed)
                .with("trace", |_, pattern, noise| 1e-180 * (2.0 + pattern) * (1.0 + 1e-14 * noise))
                .with("humid", |at, pattern, noise| {
                    [1e-7, 1e-4, 1e-2][at.level] * (2.0 + pattern) * (1.0 + 1e-14 * noise)
                })
                .with("late", |at, pattern, noise| {
                    if at.step < 3 { 0.0 } else { 1e-18 * pattern * (1.0 + 1e-14 * noise) }
                })
                .with("wind", |at, pattern, noise| {
                    if at.step == 0 || at.level == 0 {
                        0.0
                    } else {
                        10.0 * pattern * (1.0 + 1e-14 * noise)
                    }
                })
                .with("residual", |_, pattern, noise| 1e-17 * (pattern + noise))
        };
    let case = Case::derived(make);
    case.check(make(11)).exits(0).says("blind residual from step 0");
    // Another order of operations leaves rounding where the reference has exact zeros.
    case.check(make(11).change("wind", |at, value| value + 1e-15 * (at.cell % 3) as f64)).exits(0);
    case.check(make(11).change("trace", |_, value| value * (1.0 + 1e-9))).exits(1).says("trace");
    case.check(
        make(11)
            .change("humid", |at, value| if at.level == 0 { value * (1.0 + 1e-9) } else { value }),
    )
    .exits(1)
    .says("relative RMS");
    case.check(make(11).put("late", (1, 0, 5), 1e-20)).exits(1).says("late");
    case.check(make(11).put("wind", (2, 0, 5), 1e-8)).exits(1).says("wind");
}

#[test]
fn masks() {
    let _transcript = Transcript::start();
    let make = |seed| {
        Run::new(seed)
            .with("ice", |at, _, _| if at.cell < 40 { FILL } else { 0.0 })
            .with(
                "sea",
                |at, pattern, noise| {
                    if at.cell < 150 { -9e33 } else { 285.0 + pattern + 1e-12 * noise }
                },
            )
            .with(
                "cloud",
                |_, pattern, noise| if noise > 0.99 { FILL } else { 250.0 + 20.0 * pattern },
            )
    };
    let case = Case::derived(make);
    case.check(make(11)).exits(0).says("cloud:").snapshot_lines("weak");
    case.check(make(11).change("sea", |_, value| value + 1e-8)).exits(1).says("sea");
    case.check(make(11).change("cloud", |_, value| if value == FILL { FILL } else { value + 8.0 }))
        .exits(1)
        .says("cloud");
    // As many cells as before, and every value the same.
    case.check(make(11).put("ice", (1, 0, 39), 0.0).put("ice", (1, 0, 40), FILL))
        .exits(1)
        .says("cells");
}

#[test]
fn integers_are_exact_unless_members_move_them() {
    let make = |seed| {
        let run = Run::new(seed)
            .with("soil", |at, _, _| (at.cell % 7) as f64)
            .with("top", |at, _, noise| 30.0 + f64::from(at.step > 2 && noise > 0.995));
        run.edit(|run| run.integer = vec!["soil", "top"])
    };
    let case = Case::derived(make);
    case.check(make(11).put("top", (2, 1, 9), 31.0)).exits(0);
    case.check(make(11).put("top", (1, 1, 9), 31.0)).exits(1).says("top");
    case.check(make(11).put("soil", (4, 1, 3), 4.0)).exits(1).says("soil");
    case.check(make(11).change("top", |_, value| value + 1.0)).exits(1).says("top");
}

#[test]
fn one_noisy_level_and_a_single_step() {
    let make = |seed| {
        let run = Run::new(seed).with("q", |at, pattern, noise| {
            (2.0 + pattern) * (1.0 + [1e-14, 1e-14, 1e-8][at.level] * noise)
        });
        run.edit(|run| run.times.truncate(1))
    };
    let case = Case::derived(make);
    case.check(make(11)).exits(0);
    case.check(
        make(11).change("q", |at, value| if at.level == 0 { value * (1.0 + 1e-6) } else { value }),
    )
    .exits(1)
    .says("q");
    case.check(make(11).change("temp", |_, value| value * (1.0 + 1e-11))).exits(1).says("temp");
}

#[test]
fn coarse_output_falls_back_on_the_floors() {
    let _transcript = Transcript::start();
    let make = |_| Run::new(0).edit(|run| run.single.push("temp"));
    let case = Case::new(3, make);
    case.tolerance("").exits(0).snapshot_lines("weak");
    let up = |steps: f64| move |_, value: f64| value + steps * 3e-5;
    case.check(
        make(0).change("temp", |at, value| if at.cell == 5 { up(1.0)(at, value) } else { value }),
    )
    .exits(0);
    case.check(make(0).change("temp", up(1.0))).exits(1).snapshot_lines("hint");
    case.check_with(make(0).change("temp", up(1.0)), "--single-precision temp").exits(0);
    case.check_with(make(0).change("temp", up(20.0)), "--single-precision temp").exits(1);
}

#[test]
fn unusable_ensembles_are_refused() {
    let _transcript = Transcript::start();
    let third = |edit: fn(Run) -> Run| {
        Case::new(5, |seed| if seed == 3 { edit(Run::new(3)) } else { Run::new(seed) })
            .tolerance("")
    };
    third(|run| run.put("temp", (1, 0, 0), f64::INFINITY))
        .exits(2)
        .says("member m3")
        .snapshot_lines("error");
    third(|run| run.edit(|run| run.times.truncate(4)))
        .exits(2)
        .says("member m3")
        .snapshot_lines("error");
    third(|run| run.put("temp", (3, 0, 0), 1e4)).exits(2).says("member m3").snapshot_lines("error");
    third(|run| run.change("temp", |at, value| value + if at.step > 1 { 1e-5 } else { 0.0 }))
        .exits(0);
    third(|_| Run::new(2)).exits(0).says("m3:").snapshot_lines("weak").says("0 of 4 members fail");

    Case::new(3, |_| Run::new(0)).tolerance("").exits(2).snapshot_lines("error");
    Case::new(3, Run::new).tolerance("--amplitude 1e14").exits(2).says("amplitude");
    let dying =
        |seed| Run::new(seed).change("temp", |at, value| if at.step > 2 { NAN } else { value });
    Case::new(3, dying).tolerance("").exits(2).snapshot_lines("error");
    let saturated = |seed| {
        Run::new(seed).with("temp", |at, pattern, noise| {
            280.0 + 20.0 * pattern + noise * if at.step > 0 { 9.0 } else { 1e-12 }
        })
    };
    Case::new(5, saturated).tolerance("").exits(2).snapshot_lines("error");

    let marked = Case::new(3, |seed| {
        Run::new(seed).change("temp", |at, value| if at.cell == 0 { 7e25 } else { value })
    });
    marked.tolerance("").exits(2).says("--missing 7e25");
    marked.tolerance("--missing 7e25").exits(0);
    Case::new(3, |seed| Run::new(seed).with("mass", |_, _, _| 1.4e21)).tolerance("").exits(0);
}

#[test]
fn a_baseline_states_its_reliability() {
    // One member is a thousand times further off, and fails when the others judge it.
    let case = Case::new(10, |seed| {
        Run::new(seed).with("q", move |_, _, _| {
            1.0 + [0.0, 1e-6, 1e-9][seed.min(2) as usize] * (1.0 + seed as f64 * 1e-3)
        })
    });
    let report = case.tolerance("--format json").exits(0).json();
    assert_eq!(
        report["false_alarms"],
        serde_json::json!({"failed": 1, "tried": 10, "upper_bound": 0.395})
    );
    assert!((report["smallest_factor"].as_f64().unwrap() / 991.0 - 1.0).abs() < 0.01, "{report}");
    let reveals = report["variables"][0]["reveals"].as_f64().unwrap();
    let scaled = |change: f64| Run::new(0).with("q", move |_, _, _| 1.0 + change);
    case.check(scaled(1.01 * reveals)).exits(1);
    case.check(scaled(0.5 * reveals)).exits(0);
    case.tolerance("").says("under 5%, use 59 members");
}

#[test]
fn selection_covers_the_pool_and_counts_false_alarms_on_others() {
    let _transcript = Transcript::start();
    // Member 7 alone is far off in one field, and member 12 in another.
    let apart = |seed: u64, odd: u64| {
        move |_, pattern: f64, noise: f64| {
            2.0 + pattern + noise * if seed == odd { 1e-7 } else { 1e-10 }
        }
    };
    let case =
        Case::new(20, |seed| Run::new(seed).with("a", apart(seed, 7)).with("b", apart(seed, 12)));
    let select = |flags| {
        case.scratch.probe(&format!(
            "select --reference ref --members {} --format json {flags}",
            case.members
        ))
    };
    let selection = select("-o baseline").exits(0).json();
    let chosen = selection["members"].as_array().unwrap();
    assert!(
        chosen.len() < 5
            && ["m7", "m12"].iter().all(|name| chosen.iter().any(|member| member["name"] == *name)),
        "{selection}"
    );
    assert_eq!(
        (&selection["factor"], &selection["false_alarms"]["failed"]),
        (&5.0.into(), &2.into())
    );
    case.members.split_whitespace().for_each(|member| {
        drop(
            case.scratch.probe(&format!("check --baseline baseline --candidate {member}")).exits(0),
        )
    });
    assert!(select("--most 1").exits(0).json()["factor"].as_f64().unwrap() > 300.0);
    select("--most 20").exits(2).snapshot_lines("error");
}

#[test]
fn waivers_overrides_and_invariants() {
    let _transcript = Transcript::start();
    let make = |seed| {
        Run::new(seed)
            .with("q", |at, _, noise| (1.0 + (at.cell % 2) as f64) * (1.0 + 1e-14 * noise))
    };
    let case = Case::derived(make);
    let biased = || make(11).change("q", |at, value| value + 1e-9 * at.step as f64);
    let with = |check: &str, run: Run| {
        case.scratch.write(
            "case.toml",
            format!("[model]\ncommand = 'true {{seed}}'\n[builds.gpu]\nenv = {{ A = 1 }}\n{check}"),
        );
        case.check_with(run, "case.toml")
    };
    let loosened =
        |how: &str| format!("[[check.override]]\nvariable = 'q'\nreason = 'other solver'\n{how}");
    with("", biased()).exits(1);
    for enough in ["absolute = 1e-8", "relative = 1e-8", "factor = 1e5"] {
        with(&loosened(enough), biased()).exits(0).says("overridden q: other solver");
    }
    with(&loosened("absolute = 1e-9"), biased()).exits(1);
    with(&loosened("absolute = 1e-8\nbuilds = ['gpu']"), biased()).exits(1);
    with(&loosened("absolute = 1e9"), biased().put("q", (1, 1, 1), NAN)).exits(1);
    with(&loosened("factor = 1e-9"), make(11)).exits(0);
    with(&loosened("factor = 9").replace("other solver", " "), make(11))
        .exits(2)
        .snapshot_lines("error");

    case.check_with(biased(), "--waive q=retired").exits(0).says("waived q: retired");
    case.check_with(biased(), "--waive *=all").exits(2).snapshot_lines("error");

    let demand = |what: &str| {
        format!("{}\n[[check.invariant]]\nvariable = 'q'\n{what}", loosened("absolute = 9"))
    };
    with(&demand("min = 0\nmax = 3\nconserved = 1e-12"), make(11)).exits(0);
    with(&demand("min = 0"), make(11).put("q", (3, 2, 0), -1e-30))
        .exits(1)
        .says("below its bound of 0e0, at step 3, level 2");
    with(&demand("conserved = 1e-9"), biased())
        .exits(1)
        .says("drifts by 1.3e-9, more than 1e-9, at step 2");
    with("[[check.invariant]]\nvariable = 'qv'\nmin = 0", make(11))
        .exits(2)
        .snapshot_lines("error");
}

#[test]
fn the_report_fits_a_screen() {
    let names: Vec<&'static str> = (0..60)
        .map(|n| &*format!("a_variable_with_a_name_that_goes_on_and_on_{n}").leak())
        .collect();
    let make = |seed, offset: f64| {
        names
            .iter()
            .fold(Run::new(seed), |run, name| run.with(name, |_, pattern, _| pattern + offset))
    };
    let case = Case::new(2, |seed| make(seed, 0.0));
    case.tolerance("").exits(0);
    let report = case
        .check(make(11, 1e-3).put(names[59], (2, 1, 0), 50.0).edit(|run| run.times.truncate(3)))
        .exits(1)
        .stdout;
    assert!(
        report.lines().count() <= 30 && report.lines().all(|line| line.chars().count() <= 100),
        "{report}"
    );
    assert!(report.lines().nth(3).unwrap().contains("on_59"), "{report}");
}

#[test]
fn a_threshold_that_flips_in_one_member_may_flip_earlier_in_another_run() {
    // Steps 1 and 2 come early, step 3 is not long before the flip in step 4.
    let make = |seed, flips_at: usize| {
        let run = Run::new(seed).with("q", move |at, pattern, noise| {
            2.0 + pattern + noise * if at.step >= flips_at { 1e-5 } else { 1e-11 }
        });
        run.edit(|run| run.times = vec![0.0, 1.0, 20.0, 24.0, 25.0])
    };
    let flipping = Case::derived(|seed| make(seed, if seed == 3 { 4 } else { 9 }));
    flipping.check(make(11, 2)).exits(0);
    flipping.check(make(11, 1)).exits(1);
    // What happens to every member at the same step is no accident.
    Case::derived(|seed| make(seed, 4)).check(make(11, 2)).exits(1);
}

#[test]
fn lost_values_are_no_moving_mask() {
    let _transcript = Transcript::start();
    let unwritten =
        |run: Run| run.change("temp", |at, value| if at.step == 4 { FILL } else { value });
    for killed in [0, 3] {
        let case =
            Case::new(
                5,
                |seed| if seed == killed { unwritten(Run::new(seed)) } else { Run::new(seed) },
            );
        case.tolerance("").exits(2).says("at step 4").snapshot_lines("error");
    }
    let patchy = |seed| {
        Run::new(seed)
            .with("temp", |_, pattern, noise| if noise > 0.5 { FILL } else { 280.0 + pattern })
    };
    let case = Case::derived(|seed| {
        patchy(seed).with("q", |_, pattern, noise| 2.0 + pattern + 1e-14 * noise)
    });
    case.check(unwritten(patchy(11)).with("q", |_, pattern, _| 2.0 + pattern))
        .exits(1)
        .says("temp")
        .snapshot_lines("differs");
}

#[test]
fn blow_ups_are_told_from_showers_and_residuals() {
    let _transcript = Transcript::start();
    let with = |members, edit: fn(Run) -> Run| {
        let make = |seed| {
            Run::new(seed)
                .with("hail", |at, _, _| if at.cell == 7 { 1e-9 } else { 0.0 })
                .with("index", |_, _, _| 3.0)
        };
        Case::new(members, |seed| {
            if seed == 1 { edit(make(seed)) } else { make(seed) }
                .edit(|run| run.integer.push("index"))
        })
        .tolerance("")
    };
    with(5, |run| run.put("hail", (3, 0, 50), 1e-6)).exits(0);
    with(5, |run| run.put("hail", (3, 0, 50), 1e3))
        .exits(2)
        .says("m1")
        .says("hail")
        .snapshot_lines("error");
    with(5, |run| run.change("temp", |at, value| if at.step == 4 { 0.0 } else { value }))
        .exits(2)
        .says("m1")
        .snapshot_lines("error");
    with(5, |run| run.change("index", |_, value| value * 1e6))
        .exits(2)
        .says("m1")
        .says("index")
        .snapshot_lines("error");
    with(1, |run| run.change("temp", |at, value| if at.step == 4 { value * 1e8 } else { value }))
        .exits(2)
        .says("m1")
        .snapshot_lines("error");
    let stale = |seed| {
        Run::new(seed).change("temp", move |_, value| if seed == 0 { value + 0.3 } else { value })
    };
    Case::new(5, stale).tolerance("").exits(2).snapshot_lines("error");
}

#[test]
fn markers_are_told_from_large_fields() {
    let _transcript = Transcript::start();
    let marked = |marker: fn(usize) -> f64| {
        Case::new(3, move |seed| {
            Run::new(seed)
                .change("temp", |at, value| if at.cell == 0 { marker(at.step) } else { value })
        })
    };
    marked(|step| [9.9999993e19, 1.00000011e20][step % 2])
        .tolerance("")
        .exits(2)
        .snapshot_lines("error");
    marked(|_| -1e10).tolerance("").exits(2).says("--missing -1e10");
    marked(|_| -1e6).tolerance("").exits(0).says("-1e6").snapshot_lines("weak");
    let energy = |seed| {
        Run::new(seed).with("energy", |at, pattern, noise| {
            3e20 * at.step as f64 * (2.0 + pattern) * (1.0 + 1e-14 * noise)
        })
    };
    Case::new(3, energy).tolerance("").exits(0);

    // A table that was reduced without the marker must not be set against one that was.
    let case = marked(|_| 7e25);
    case.scratch.probe("stats m1 -o m1.csv").exits(0);
    case.scratch
        .probe("tolerance --reference ref --members m1.csv --missing 7e25 -o baseline")
        .exits(2)
        .snapshot_lines("error");
}
