//! Times are compared as instants, and steps are paired by them.

mod common;

use common::Scratch;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// The units and the calendar of a time coordinate.
type Clock = (&'static str, &'static str);

const HOURS: Clock = ("hours since 2024-01-01", "");

/// A file whose field depends on the `steps`' numbers, which are `unit` apart in time.
fn write(scratch: &Scratch, name: &str, clock: Clock, unit: f64, steps: &[u8], noise: f64) {
    let mut file = netcdf::create_with(scratch.path(name), netcdf::Options::empty()).unwrap();
    file.add_dimension("time", steps.len()).unwrap();
    file.add_dimension("ncells", 4).unwrap();
    let mut time = file.add_variable::<f64>("time", &["time"]).unwrap();
    time.put_attribute("units", clock.0).unwrap();
    if !clock.1.is_empty() {
        time.put_attribute("calendar", clock.1).unwrap();
    }
    file.add_variable::<f64>("T", &["time", "ncells"]).unwrap();
    file.enddef().unwrap();
    let times: Vec<_> = steps.iter().map(|&step| unit * f64::from(step)).collect();
    let cells = |&step: &u8| [1.5, 2.5, 3.5, 4.5].map(|cell| cell + f64::from(step) + noise);
    let field: Vec<_> = steps.iter().flat_map(cells).collect();
    for (name, values) in [("time", times), ("T", field)] {
        file.variable_mut(name).unwrap().put_values(&values, ..).unwrap();
    }
}

/// With the runs `ref` and `member`, and their `baseline`.
fn derived(clock: Clock, steps: &[u8]) -> Scratch {
    let scratch = Scratch::new();
    write(&scratch, "ref/out.nc", clock, 1.0, steps, 0.0);
    write(&scratch, "member/out.nc", clock, 1.0, steps, 1e-14);
    scratch.probe("tolerance --reference ref --members member -o baseline").exits(0);
    scratch
}

const CHECK: &str = "check --baseline baseline --candidate new";

#[test]
fn zones_and_calendars_are_read_whole() {
    let east = ("hours since 2024-01-01 06:00:00 +06:00", "");
    let days = |calendar| ("days since 2000-03-01", calendar);
    let early = |calendar| ("days since 0001-01-01", calendar);
    for (ours, theirs, status) in [
        (east, HOURS, 0),
        (east, ("hr SINCE 2023-12-31T18:30-0530", "gregorian"), 0),
        (east, ("h since 20240101T000000Z", "proleptic_gregorian"), 0),
        (east, ("hours since 2024-01-01 06:00:00 -06:00", ""), 1),
        (east, ("hours since 2024-01-01 06:00:00", ""), 1),
        (HOURS, ("hours since 2024-01-01 00:00:00 0:00", ""), 0),
        (HOURS, ("hours since 2024-01-01 00:00:00 CET", ""), 1),
        (HOURS, ("hours since 2023-12-32", ""), 1),
        (days("noleap"), days("365_day"), 0),
        (days("ALL_LEAP"), days("366_day"), 0),
        (days("noleap"), days("360_day"), 1),
        (days("julian"), days(""), 1),
        (days("martian"), days("martian"), 0),
        (days("martian"), ("days since 2000-02-29 24:00", "martian"), 1),
        (days("noleap"), ("days since 2000-02-28 18:00 -6", "noleap"), 0),
        (days(""), ("days since 2000-02-28 18:00 -6", ""), 1),
        (("months since 2000-1-1", "noleap"), ("month since 2000-01-01", "365_day"), 0),
        (("months since 2000-1-1", ""), ("years since 2000-1-1", ""), 1),
        (early(""), early("gregorian"), 0),
        (early(""), early("proleptic_gregorian"), 1),
        (("days since 1582-10-04 24:00", ""), ("days since 1582-10-15", ""), 0),
    ] {
        let scratch = derived(ours, &[0, 1, 2]);
        write(&scratch, "new/out.nc", theirs, 1.0, &[0, 1, 2], 0.0);
        for line in [CHECK, "diff ref new"] {
            assert_eq!(scratch.probe(line).status, status, "{line}: {ours:?} and {theirs:?}");
        }
    }
}

#[test]
fn the_same_instants_in_another_unit_pass_but_are_not_the_same_bits() {
    let scratch = derived(HOURS, &[0, 1, 2]);
    write(&scratch, "new/out.nc", ("minutes since 2024-01-01", ""), 60.0, &[0, 1, 2], 0.0);
    scratch.probe(CHECK).exits(0);
    scratch.probe("diff ref new").exits(1);
    write(&scratch, "new/out.nc", ("minutes since 2024-01-01", ""), 1.0, &[0, 1, 2], 0.0);
    scratch.probe(CHECK).exits(1).says("has times in 'minutes since 2024-01-01'");
}

#[test]
fn a_table_that_does_not_say_which_gregorian_calendar_fits_both() {
    for calendar in ["standard", "proleptic_gregorian"] {
        let scratch = Scratch::new();
        write(&scratch, "out.nc", ("days since 0001-01-01", calendar), 1.0, &[0, 1], 0.0);
        let new =
            probe::internal::load_table(&scratch.path("out.nc"), &Default::default()).unwrap();
        let mut old = new.clone();
        for series in &mut old.series {
            let probe::internal::Timing::Timed { units, .. } = &mut series.timing else { panic!() };
            *units = "days since 0001-01-01".into();
        }
        assert_eq!(probe::internal::align(&old, &new).unwrap().mismatches, []);
    }
}

#[test]
fn a_missing_or_further_step_is_named_and_fails() {
    let scratch = derived(HOURS, &[0, 2, 4, 6]);
    for (steps, words) in [
        (&[2, 4, 6][..], "has 3 of 4 steps: it lacks step 0 (time 0)"),
        (&[2, 4, 6, 8], "has 3 of 4 steps: it lacks step 0 (time 0)"),
        (&[0, 6], "has 2 of 4 steps: it lacks step 1 (time 2) and 1 more"),
        (&[0, 2, 3, 4, 6], "has a further step, at time 3"),
        (&[0, 2, 2, 4, 6], "has a further step, at time 2"),
        (&[0, 2, 5, 6], "has time 5 instead of time 4 at step 2"),
    ] {
        write(&scratch, "new/out.nc", HOURS, 1.0, steps, 0.0);
        scratch.probe(CHECK).exits(1).says(words);
        scratch.probe("diff ref new").exits(1).says(words);
    }
}

#[test]
fn differences_are_written_at_the_steps_of_the_first_run() {
    let scratch = Scratch::new();
    write(&scratch, "a.nc", HOURS, 1.0, &[0, 1, 2], 0.0);
    write(&scratch, "b.nc", HOURS, 1.0, &[0, 2], 0.25);
    scratch.probe("diff a.nc b.nc -o d.nc").exits(1);
    let file = netcdf::open(scratch.path("d.nc")).unwrap();
    let values = |name| file.variable(name).unwrap().get_values::<f64, _>(..).unwrap();
    assert_eq!(values("time"), [0.0, 1.0, 2.0]);
    let field = values("T");
    assert!(field[0] == 0.25 && field[4] > 1e36 && field[8] == 0.25, "{field:?}");
}

#[test]
fn whichever_steps_are_missing_only_a_changed_one_differs() {
    let all: Vec<u8> = (0..8).collect();
    let scratch = derived(HOURS, &all);
    let table = probe::Table::read(scratch.path("ref"), &Default::default()).unwrap();
    table.save(scratch.path("ref.csv")).unwrap();
    let mut random = ChaCha8Rng::seed_from_u64(1);
    for _ in 0..12 {
        let mut kept = all.clone();
        for _ in 0..random.random_range(1..4) {
            kept.remove(random.random_range(0..kept.len()));
        }
        let files: Vec<_> = kept.chunks(random.random_range(1..4)).collect();
        let changed = files.get(random.random_range(0..2 * files.len()));
        let _ = std::fs::remove_dir_all(scratch.path("new"));
        for steps in &files {
            let noise = if Some(steps) == changed { 0.5 } else { 0.0 };
            write(&scratch, &format!("new/out_{}.nc", steps[0]), HOURS, 1.0, steps, noise);
        }
        let expected = Vec::from_iter(changed.map(|steps| u64::from(steps[0])));
        for (line, step) in [
            (CHECK, "/first/step"),
            ("diff ref new", "/first_step"),
            ("diff ref.csv new", "/first_step"),
        ] {
            let report = scratch.probe(&format!("{line} --format json")).exits(1).json();
            let variables = report["variables"].as_array().unwrap().iter();
            let found: Vec<_> =
                variables.filter_map(|found| found.pointer(step)?.as_u64()).collect();
            assert_eq!(found, expected, "{line} with {files:?}");
        }
    }
}

#[test]
fn identity_modes_pair_steps_by_time() {
    let minutes = ("minutes since 2024-01-01", "");
    let restart = "[modes.restart]\nfrom_base = ['state']";
    for (mode, clock, unit, steps, status, words) in [
        ("[modes.mpi]", HOURS, 1.0, &[1, 2, 3, 4][..], 1, "it lacks step 0 (time 0)"),
        (restart, HOURS, 1.0, &[2, 4], 1, "(time 3)"),
        (restart, ("hours since 2024-01-01 06:00 +06:00", ""), 1.0, &[3, 4], 0, "2 steps"),
        (restart, ("hours since 2024-01-01 00:00 +01:00", ""), 1.0, &[3, 4], 1, "differs from"),
        ("[modes.output]", minutes, 60.0, &[0, 2, 4], 0, "3 steps"),
    ] {
        let scratch = Scratch::new();
        write(&scratch, "base/out.nc", HOURS, 1.0, &[0, 1, 2, 3, 4], 0.0);
        write(&scratch, "other/out.nc", clock, unit, steps, 0.0);
        let model = "command = 'cp {dir}/{leg}/out.nc .; echo saved > state'\nvars.leg = 'base'";
        scratch.write("e.toml", format!("[model]\n{model}\n{mode}\nvars.leg = 'other'"));
        let ended = scratch.probe("identity e.toml").exits(status).says(words);
        assert_eq!(ended.stdout.contains("differs from"), words == "differs from", "{ended:?}");
    }
}

#[test]
fn a_time_is_printed_without_the_noise_of_its_sum() {
    let scratch = Scratch::new();
    write(&scratch, "a.nc", HOURS, 11.999_999_999_999_996, &[0, 1], 0.0);
    write(&scratch, "b.nc", HOURS, 13.0, &[0, 1], 0.0);
    scratch.probe("diff a.nc b.nc").exits(1).says("time 13 instead of time 12 at");
}
