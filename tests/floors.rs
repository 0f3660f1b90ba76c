//! A limit comes from the values that it judges: not from a larger neighbour, a date's origin or a
//! dimension's name. Each test has a sound run that passes and a bug that fails.

mod common;
mod synthetic;

use common::{Ended, Scratch, Transcript};
use synthetic::{Case, Run};

const SOUND: u64 = 98;
const BUG: u64 = 99;

/// Between -1 and 1; 0 for the reference, whose seed is 0.
fn noise(seed: u64, cell: usize) -> f64 {
    (seed as f64 * 1e3 * (cell as f64 + 1.0)).sin()
}

fn list(values: impl Iterator<Item = f64>) -> String {
    Vec::from_iter(values.map(|value| format!("{value:e}"))).join(", ")
}

/// Derives a baseline from the runs that `write` puts in a folder for each seed. The sound run has
/// to pass and the bug to fail; the result is the report on the bug.
fn judged(amplitude: &str, write: impl Fn(&Scratch, &str, u64)) -> Ended {
    let scratch = Scratch::new();
    for seed in [0, 1, 2, 3, 4, SOUND, BUG] {
        write(&scratch, &format!("r{seed}"), seed);
    }
    let runs = "--reference r0 --members r1 r2 r3 r4";
    scratch.probe(&format!("tolerance {runs} --amplitude {amplitude} -o first")).exits(0);
    // All that the verdict needs has to survive deriving again.
    scratch.probe("tolerance --from first -o baseline").exits(0);
    scratch.probe(&format!("check --baseline baseline --candidate r{SOUND}")).exits(0);
    scratch.probe(&format!("check --baseline baseline --candidate r{BUG}")).exits(1)
}

/// [`judged`] for a variable `x` with 4 steps, beside a temperature that the noise reaches.
fn judged_netcdf(amplitude: f64, header: &str, len: usize, x: impl Fn(u64, usize) -> f64) -> Ended {
    judged(&format!("{amplitude:e}"), |scratch, run, seed| {
        let temp = (0..32).map(|at| (280 + at) as f64 * (1.0 + amplitude * noise(seed, at)));
        let body = format!(
            "dimensions: time = 4; lat = 2; lon = 4; two = 2; {header} double temp(time, lat, lon);
             data: temp = {}; x = {};",
            list(temp),
            list((0..4 * len).map(|at| x(seed, at)))
        );
        synthetic::cdl(scratch, &format!("{run}/out.nc"), &body);
    })
}

fn if_bug(seed: u64, change: f64) -> f64 {
    if seed == BUG { change } else { 0.0 }
}

#[test]
fn a_land_value_does_not_set_the_limit_of_the_sea() {
    let _transcript = Transcript::start();
    let make = |seed, land: f64, size: f64| {
        let run = Run::new(seed).with("sea", move |at, pattern, noise| {
            if at.cell < 40 { land } else { size * (3.0 + pattern) * (1.0 + 1e-6 * noise) }
        });
        run.edit(|run| run.single.push("sea"))
    };
    for (land, size) in [(1e10, 100.0), (-9999.0, 1e-3), (9999.0, 1e-3), (-1.0, 1e-9)] {
        let case = Case::new(5, |seed| make(seed, land, size));
        case.tolerance("--amplitude 1e-6").exits(0).snapshot_lines("weak");
        case.check(make(SOUND, land, size)).exits(0);
        case.check(make(BUG, land, size * 1.001)).exits(1).says("sea");
    }
    for size in [100.0, 0.0] {
        let case = Case::new(3, |seed| make(seed, 2f64.powi(50), size));
        case.tolerance("").exits(2).says("--missing 1.125899906842624e15");
        case.tolerance("--missing 1.125899906842624e15").exits(0);
    }
}

/// Derives a baseline from a field of 120 × 120 cells, of which a tenth hold `land`. The others lie
/// between 0 and `size`. A run is given by its seed and its relative error.
fn coast<T: netcdf::NcTypeDescriptor + Copy>(
    stored: fn(f64) -> T,
    (land, size, steps): (f64, f64, usize),
    (amplitude, bug): (f64, f64),
) -> Scratch {
    let scratch = Scratch::new();
    for seed in [0, 1, 2, 3, SOUND, BUG] {
        let mut file = netcdf::create(scratch.path(&format!("r{seed}/out.nc"))).unwrap();
        for (name, len) in [("time", steps), ("lat", 120), ("lon", 120)] {
            file.add_dimension(name, len).unwrap();
        }
        let cells = (0..steps * 14400).map(|at| {
            let pattern = (at % 14400 % 97) as f64 / 96.0 * (1.0 + 0.01 * (at / 14400) as f64);
            let sea = size * pattern * (1.0 + amplitude * noise(seed, at) + if_bug(seed, bug));
            stored(if at % 10 == 0 { land } else { sea })
        });
        let mut sea = file.add_variable::<T>("sea", &["time", "lat", "lon"]).unwrap();
        sea.put_values(&Vec::from_iter(cells), ..).unwrap();
    }
    scratch
}

#[track_caller]
fn assert_sharp(scratch: &Scratch, flags: &str) {
    scratch.probe(&format!("{COAST} {flags}")).exits(0);
    scratch.probe(&format!("check --baseline baseline --candidate r{SOUND}")).exits(0);
    scratch.probe(&format!("check --baseline baseline --candidate r{BUG}")).exits(1);
}

const COAST: &str = "tolerance --reference r0 --members r1 r2 r3 -o baseline";

#[test]
fn no_floor_is_far_above_what_the_moving_cells_justify() {
    for steps in [1, 3] {
        for (land, size) in [(99999999.0, 3e4), (9999.0, 30.0), (-999.0, 30.0), (99.0, 1.0)] {
            let bug = if land == 99.0 { 2e-4 } else { 6e-5 };
            let single = coast(|value| value as f32, (land, size, steps), (1e-6, bug));
            assert_sharp(&single, "--amplitude 1e-6");
        }
        assert_sharp(&coast(|value| value, (-999.0, 30.0, steps), (1e-14, 1e-11)), "");
    }
    // No member shows in this output, but the marker outlasts the change from step to step.
    assert_sharp(&coast(|value| value as f32, (99999999.0, 3e4, 3), (1e-14, 1e-5)), "");
}

#[test]
fn a_marker_that_drowns_the_noise_in_the_sums_is_refused() {
    for steps in [1, 3] {
        let scratch = coast(|value| value, (99999999.0, 300.0, steps), (1e-14, 1e-11));
        scratch.probe(COAST).exits(2).says("--missing 9.9999999e7");
        assert_sharp(&scratch, "--missing 99999999");
    }
}

#[test]
fn a_cap_is_no_marker() {
    for (cap, amplitude) in [(1.0, 1e-6), (24135.0, 1e-6), (24135.0, 1e-14)] {
        let scratch = coast(|value| value, (cap, 0.97 * cap, 3), (amplitude, 300.0 * amplitude));
        let flags = format!("--amplitude {amplitude:e}");
        assert!(!scratch.probe(&format!("{COAST} {flags}")).exits(0).stdout.contains("marker"));
        assert_sharp(&scratch, &flags);
    }
}

#[test]
fn times_and_dates_are_not_as_loose_as_their_origin_is_far() {
    judged_netcdf(1e-6, "variables: double x(time, two);", 2, |seed, at| {
        1.7e9 + 600.0 * at.div_ceil(2) as f64 + if_bug(seed, 1.0)
    });
    judged_netcdf(1e-6, "variables: double x(time);", 1, |seed, at| {
        [20241230.0, 20241231.0, 20250101.0, 20250102.0][at] + if_bug(seed, 0.25)
    });
    judged_netcdf(1e-6, "variables: double x(time, lat, lon);", 8, |seed, at| {
        2459000.5 + (at % 8) as f64 + if_bug(seed, 1.0)
    });
    // A constant that was computed in single precision may round the other way.
    judged_netcdf(1e-6, "variables: double x(time);", 1, |seed, _| {
        f64::from(if seed == SOUND { 1361.1_f32.next_up() } else { 1361.1 }) + if_bug(seed, 0.01)
    });
}

#[test]
fn a_tracer_that_is_zero_in_every_run_has_to_stay_zero() {
    for (scalar, subnormal) in [("float", 1e-40), ("double", 1e-310)] {
        judged_netcdf(1e-6, &format!("variables: {scalar} x(time, lat, lon);"), 8, |seed, _| {
            if seed == SOUND { subnormal } else { if_bug(seed, 1e-20) }
        });
    }
}

#[test]
fn a_small_level_counts_whatever_the_vertical_is_called() {
    for name in ["eta", "xi", "elem", "nf"] {
        let header = format!("{name} = 2; variables: double x(time, {name}, lat, lon);");
        judged_netcdf(1e-14, &header, 16, |seed, at| {
            let size = [1e-2, 1e-9 * (1.0 + if_bug(seed, 1e-5))][at / 8 % 2];
            size * (8 + at % 8) as f64 * (1.0 + 1e-14 * noise(seed, at))
        });
    }
}

#[test]
fn a_scalar_is_not_hidden_by_huge_ones_or_by_a_residual() {
    judged_netcdf(1e-14, "n = 5; variables: double x(time, n);", 5, |seed, at| {
        let values =
            [2.75 + if_bug(seed, 1e-6), 9.5e29, 3e28, 4e27, 1e-17 * (2.0 + noise(seed, at))];
        values[at % 5] * (1 + at / 5) as f64 * (1.0 + 1e-14 * noise(seed, at))
    })
    .says("instead of 2.75e0 at step 0, level 0");
}

#[test]
fn a_field_may_not_go_flat_after_the_members_have_drifted_apart() {
    let make = |seed| {
        // The reference has no noise, and is a pattern of its own.
        Run::new(seed).with("wind", move |at, pattern, noise| {
            30.0 * if at.step < 3 || seed == 0 { pattern } else { noise }
        })
    };
    let case = Case::derived(make);
    case.check(make(SOUND)).exits(0);
    let lost = make(BUG).change("wind", |at, value| if at.step == 4 { 0.0 } else { value });
    case.check(lost).exits(1).says("wind has one value in all cells at step 4");
    let level = |at: synthetic::At, value| if (at.step, at.level) == (3, 1) { 2.0 } else { value };
    case.check(make(BUG).change("wind", level)).exits(1).says("in all cells at step 3, level 1");
}

#[test]
fn quantized_output_may_round_the_other_way() {
    for (attribute, step) in [
        ("_QuantizeBitRoundNumberOfSignificantBits = 14", 2f64.powi(-6)),
        ("quantization_nsb = 14", 2f64.powi(-6)),
        ("quantization_nsd = 4", 2f64.powi(-4)),
        ("least_significant_digit = 2", 2f64.powi(-7)),
    ] {
        let header = format!("variables: float x(time, lat, lon); x:{attribute};");
        judged_netcdf(1e-9, &header, 8, |seed, at| {
            let flip = if (seed, at) == (SOUND, 3) { step } else { 0.0 };
            (280 + at) as f64 + flip + if_bug(seed, 40.0 * step)
        });
    }
}

#[test]
fn six_digits_without_a_point_are_rounded_but_other_integers_are_exact() {
    for (first, sound, bug) in [(101324, 1, 2), (1324, 0, 1), (1013240, 0, 1)] {
        judged("1e-14", |scratch, run, seed| {
            let value = first
                + [(SOUND, sound), (BUG, bug)]
                    .iter()
                    .find(|run| run.0 == seed)
                    .map_or(0, |run| run.1);
            let rows = (0..6).map(|step| {
                format!("{step} {} {:.16e}\n", value + step, 280.0 + 1e-12 * noise(seed, step))
            });
            scratch.write(
                &format!("{run}/out.txt"),
                format!("step ps energy\n{}", String::from_iter(rows)),
            );
        });
    }
}

#[test]
fn the_first_output_looks_ahead_unless_it_is_the_initial_state() {
    let make = |seed, start: f64, flips_at: usize| {
        let run = Run::new(seed).with("cloud", move |at, pattern, noise| {
            2.0 + pattern + noise * if at.step >= flips_at { 1e-6 } else { 1e-14 }
        });
        run.edit(|run| run.times.iter_mut().for_each(|time| *time += start))
    };
    Case::derived(|seed| make(seed, 0.1, 1)).check(make(SOUND, 0.1, 0)).exits(0);
    Case::derived(|seed| make(seed, 0.0, 1)).check(make(BUG, 0.0, 0)).exits(1);
}

#[test]
fn the_initial_state_of_a_restart_has_its_own_limit() {
    // From the second output on, the noise has grown in all members.
    let make = |seed, grown_at_first: f64, error: f64| {
        let run = Run::new(seed).with("cloud", move |at, pattern, noise| {
            2.0 + pattern + if at.step > 0 { 1e-6 * noise } else { 1e-14 * noise + error }
        });
        let run = run.with("wind", move |_, pattern, noise| 3.0 + pattern + grown_at_first * noise);
        run.edit(|run| run.times.iter_mut().for_each(|time| *time += 365.0))
    };
    let initial = Case::derived(|seed| make(seed, 1e-14, 0.0));
    initial.check(make(SOUND, 1e-14, 0.0)).exits(0);
    initial.check(make(BUG, 1e-14, 1e-9)).exits(1).says("cloud");
    // The model has been at work, so a threshold may flip this early.
    Case::derived(|seed| make(seed, 1e-10, 0.0)).check(make(SOUND, 1e-10, 1e-9)).exits(0);
}

#[test]
fn a_gradient_that_is_only_rounding_before_the_flow_starts_raises_no_alarm() {
    let gradient = |seed: u64, step: usize| match (step, seed) {
        (0, _) => 0.0,
        (1, SOUND) => 9e-18,
        (1, BUG) => 1e-15,
        (1, _) => 6e-18 * (1.0 + 0.01 * noise(seed, step)),
        _ => 1e-7 * step as f64 + 5e-20 * noise(seed, step),
    };
    judged_netcdf(1e-14, "variables: double x(time);", 1, gradient).says("1 of 2 variables");
}

#[test]
fn tolerance_says_where_the_noise_falls_short() {
    let _transcript = Transcript::start();
    let prescribed = |seed| Run::new(seed).with("ozone", |_, pattern, _| 2.0 + pattern);
    Case::new(3, prescribed).tolerance("").exits(0).says("ozone;").snapshot_lines("ozone;");
    let single = |amplitude: f64| {
        Case::new(3, |seed| {
            let run = Run::new(seed)
                .with("temp", |_, pattern, noise| (280.0 + pattern) * (1.0 + amplitude * noise));
            run.edit(|run| run.single.push("temp"))
        })
        .tolerance(&format!("--amplitude {amplitude:e}"))
        .exits(0)
    };
    single(1e-14).says("amplitude of 1e-6").snapshot_lines("weak");
    single(1e-7).says("amplitude of 1e-6").snapshot_lines("weak");
    assert!(!single(1e-6).stdout.contains("weak"));
}

#[test]
fn a_residual_that_is_small_by_chance_before_the_noise_arrives_raises_no_alarm() {
    // A global mean of w: zero but for rounding, which the noise changes from the third step on.
    let residual = |seed: u64, step: usize| match (step, seed) {
        (0, _) => 0.0,
        (1, SOUND) => 9e-26,
        (1, BUG) => 1e-20,
        (1, _) => 8e-27,
        _ => 1e-24 * (2.0 + noise(seed, step)),
    };
    judged_netcdf(1e-6, "variables: double x(time);", 1, residual).says("1 of 2 variables");
}

#[test]
fn float64_output_asks_for_finer_noise_and_a_flat_sea_floor_is_no_marker() {
    for (amplitude, is_coarse) in [(1e-6, true), (1e-14, false)] {
        let make = |seed| {
            Run::new(seed)
                .with("sea", move |_, pattern, noise| (3.0 + pattern) * (1.0 + amplitude * noise))
                .with("depth", |at, _, _| if at.cell < 40 { 0.0 } else { 1800.0 })
        };
        let said =
            Case::new(5, make).tolerance(&format!("--amplitude {amplitude:e}")).exits(0).stdout;
        assert!(said.contains("coarse noise") == is_coarse && !said.contains("marker"), "{said}");
    }
}
