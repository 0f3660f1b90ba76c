//! `probe diff` names every difference, and its figures match closed forms and a plain loop.

mod common;

use common::{Scratch, Transcript};
use netcdf::Options;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

const LEVELS: usize = 3;
const CELLS: usize = 1501;
const STEP: usize = LEVELS * CELLS;

/// One file of output, as plain data to be spoilt.
#[derive(Clone)]
struct Output {
    times: Vec<f64>,
    levels: Vec<f64>,
    /// By time, level and cell.
    t: Vec<f64>,
    name: &'static str,
    units: &'static str,
    fill: f64,
    single: bool,
    /// With these it is compressed NetCDF-4, and else classic.
    chunks: Option<[usize; 3]>,
    time_first: bool,
    label: &'static [u8; 4],
    written: &'static [u8; 4],
    count: i32,
}

#[repr(transparent)]
#[derive(Clone, Copy)]
struct Char(u8);

// SAFETY: it is one byte, as NC_CHAR is.
unsafe impl netcdf::NcTypeDescriptor for Char {
    fn type_descriptor() -> netcdf::types::NcVariableType {
        netcdf::types::NcVariableType::Char
    }
}

impl Output {
    fn new() -> Self {
        Self {
            times: vec![0.0, 10.0, 20.0],
            levels: vec![1.0, 2.0, 3.0],
            t: vec![2.0; 3 * STEP],
            name: "T",
            units: "K",
            fill: -999.0,
            single: false,
            chunks: None,
            time_first: true,
            label: b"calm",
            written: b"noon",
            count: 7,
        }
    }

    fn with(&self, change: impl FnOnce(&mut Self)) -> Self {
        let mut changed = self.clone();
        change(&mut changed);
        changed
    }

    fn steps(&self, steps: std::ops::Range<usize>) -> Self {
        let t = self.t[steps.start * STEP..steps.end * STEP].to_vec();
        Self { times: self.times[steps].to_vec(), t, ..self.clone() }
    }

    fn write(&self, scratch: &Scratch, name: &str) {
        let options = if self.chunks.is_some() { Options::NETCDF4 } else { Options::_64BIT_OFFSET };
        let mut file = netcdf::create_with(scratch.path(name), options).unwrap();
        let (steps, levels) = (self.times.len(), self.levels.len());
        file.add_attribute("history", name).unwrap();
        for (name, len) in [("time", steps), ("lev", levels), ("ncells", CELLS), ("chars", 4)] {
            file.add_dimension(name, len).unwrap();
        }
        let mut time = file.add_variable::<f64>("time", &["time"]).unwrap();
        time.put_attribute("units", "minutes since 2024-01-01").unwrap();
        file.add_variable::<f64>("lev", &["lev"]).unwrap();
        file.add_variable::<i32>("count", &[]).unwrap();
        file.add_variable::<Char>("label", &["chars"]).unwrap();
        file.add_variable::<Char>("time_written", &["chars"]).unwrap();
        let (mut order, mut t) =
            (["time", "lev", "ncells"], self.t[..steps * levels * CELLS].to_vec());
        if !self.time_first {
            order.swap(0, 1);
            let rows = (0..steps * levels).map(|row| row % steps * levels + row / steps);
            t = rows.flat_map(|row| &self.t[row * CELLS..][..CELLS]).copied().collect();
        }
        let mut field = match self.single {
            true => file.add_variable::<f32>(self.name, &order).unwrap(),
            false => file.add_variable::<f64>(self.name, &order).unwrap(),
        };
        field.put_attribute("units", self.units).unwrap();
        match self.single {
            true => field.set_fill_value(self.fill as f32).unwrap(),
            false => field.set_fill_value(self.fill).unwrap(),
        }
        match self.chunks {
            Some(chunks) => {
                field.set_chunking(&chunks).and_then(|()| field.set_compression(1, true)).unwrap()
            }
            None => file.enddef().unwrap(),
        }
        let count = vec![self.count.into()];
        for (name, values) in
            [("time", &self.times), ("lev", &self.levels), (self.name, &t), ("count", &count)]
        {
            file.variable_mut(name).unwrap().put_values(values, ..).unwrap();
        }
        for (name, text) in [("label", self.label), ("time_written", self.written)] {
            file.variable_mut(name).unwrap().put_values(&text.map(Char), ..).unwrap();
        }
        file.close().unwrap();
    }
}

/// libnetcdf's file locks would pass to the children that other tests start meanwhile.
fn scratch() -> (Scratch, std::sync::MutexGuard<'static, ()>) {
    static ALONE: std::sync::Mutex<()> = std::sync::Mutex::new(());
    (Scratch::new(), ALONE.lock().unwrap_or_else(|poisoned| poisoned.into_inner()))
}

fn compare(scratch: &Scratch, a: &Output, b: &Output, flags: &str) -> common::Ended {
    a.write(scratch, "a.nc");
    b.write(scratch, "b.nc");
    scratch.probe(&format!("diff a.nc b.nc {flags}"))
}

fn varied() -> Output {
    Output::new().with(|a| {
        a.t = (0..3 * STEP).map(|cell| 280.0 + (cell as f64).sin()).collect();
        a.t[..4].copy_from_slice(&[0.0, f64::NAN, -999.0, f64::INFINITY]);
    })
}

#[track_caller]
fn close(found: &Value, expected: f64) {
    let found = found.as_f64().unwrap();
    assert!((found - expected).abs() <= 1e-11 * expected.abs(), "{found} is not {expected}");
}

#[test]
fn storage_does_not_count_and_a_clock_can_be_ignored() {
    let _transcript = Transcript::start();
    let (scratch, _alone) = scratch();
    let a = varied();
    let b = a.with(|b| {
        (b.chunks, b.written, b.fill) = (Some([2, 2, 100]), b"dusk", 1e20);
        (b.t[1], b.t[2]) = (-f64::NAN, 1e20);
    });
    compare(&scratch, &a, &b, "").exits(1).says("first in time_written");
    compare(&scratch, &a, &b, "--ignore *:time_written=clock")
        .exits(0)
        .says("IDENTICAL 5 variables")
        .snapshot();
    compare(&scratch, &a, &a.with(|b| b.time_first = false), "").exits(0);
    a.steps(0..1).write(&scratch, "split/out_9.nc");
    a.steps(1..3).write(&scratch, "split/out_10.nc");
    scratch.probe("diff a.nc split").exits(0);
    scratch.probe("diff split a.nc").exits(0);
    b.with(|b| (b.t[STEP + 8], b.chunks) = (1.0, Some([3, 2, 100]))).write(&scratch, "b.nc");
    (0..3).for_each(|step| a.steps(step..step + 1).write(&scratch, &format!("each/{step}.nc")));
    scratch.probe("diff each b.nc").exits(1).says("1 of 13509").says("[step=1, lev=0, ncells=8]");
}

type Spoil = fn(&mut Output);

const SPOILT: [(Spoil, &str); 16] = [
    (|b| b.t[STEP + 9] = b.t[STEP + 9].next_up(), "[step=1, lev=0, ncells=9]"),
    (|b| b.t[0] = -0.0, "0.0 -> -0.0"),
    (|b| b.t[1] = 1.0, "NaN -> 1.0"),
    (|b| b.t[3] = f64::NEG_INFINITY, "1 by NaN or infinity"),
    (|b| b.t[5] = f64::NAN, "-> NaN"),
    (|b| b.t[5] = -999.0, "1 in being missing"),
    (|b| b.t[2] = 1e30, "1 in being missing"),
    (|b| b.fill = -1.0, "missing -> -999.0"),
    (|b| b.name = "TEMP", "TEMP is only in B"),
    (|b| b.units = "degC", "has units 'degC' instead of 'K'"),
    (|b| (b.single, b.t[3]) = (true, 1.0), "is stored as float32 instead of float64"),
    (|b| b.times[2] = 21.0, "has time 21 instead of time 20 at step 2"),
    (|b| b.levels[1] = 2.5, "2.0 -> 2.5"),
    (|b| b.levels.truncate(2), "instead of (lev=3, ncells=1501)"),
    (|b| *b = b.steps(0..2), "has 2 of 3 steps"),
    (|b| b.count = 8, "7.0 -> 8.0"),
];

#[test]
fn every_kind_of_difference_is_named_and_seen_from_tables_too() {
    let _transcript = Transcript::start();
    let (scratch, _alone) = scratch();
    let a = varied();
    a.write(&scratch, "a.nc");
    let table = probe::Table::read(scratch.path("a.nc"), &Default::default()).unwrap();
    table.save(scratch.path("a.csv")).unwrap();
    scratch.probe("diff a.csv a.nc").exits(0).snapshot();
    scratch.probe("diff a.csv a.nc --atol 1").exits(2).snapshot();
    for (case, (spoil, words)) in SPOILT.into_iter().enumerate() {
        compare(&scratch, &a, &a.with(spoil), "").exits(1).says(words);
        for line in ["diff b.nc a.nc", "diff a.csv b.nc", "diff b.nc a.csv"] {
            assert_eq!(scratch.probe(line).status, 1, "{line}: {words}");
        }
        // Only the first two are differences between numbers.
        let loose = scratch.probe("diff a.nc b.nc --atol 100 --rtol 1");
        assert_eq!(loose.status, i32::from(case >= 2), "{words}");
    }
    compare(&scratch, &a, &a.with(|b| b.label = b"gale"), "--ulps 99").exits(1).says("label");
    a.with(SPOILT[0].0).write(&scratch, "b.nc");
    scratch.probe("diff a.csv b.nc").exits(1).says("first in T at step 1 (time 10)");
}

#[test]
fn figures_match_closed_forms() {
    let (scratch, _alone) = scratch();
    for scale in [1.0, 2f64.powi(-700), 2f64.powi(700)] {
        let a = Output::new().with(|a| {
            a.t.iter_mut().for_each(|value| *value *= scale);
            a.t[..3].fill(-999.0);
        });
        let b = a.with(|b| {
            (b.t[STEP + CELLS + 7], b.t[3 * STEP - 1]) = (2.5 * scale, scale);
            b.time_first = false;
        });
        let result = compare(&scratch, &a, &b, "--format json --fortran").exits(1).json();
        let (t, valid) = (&result["variables"][0], (3 * STEP - 3) as f64);
        assert_eq!((&t["cells"], &t["differing"]), (&json!(3 * STEP), &json!(2)));
        assert_eq!((&t["max_ulps"], &t["first_time"]), (&json!(1u64 << 52), &json!(10.0)));
        close(&t["max_difference"], scale);
        close(&t["rms"], (1.25 / valid).sqrt() * scale);
        close(&t["normalized_rms"], (1.25 / valid).sqrt() / (2.0 - 0.25 / valid));
        close(&t["digits"], 0.5);
        assert_eq!((&t["first"]["step"], &t["first"]["index"]), (&json!(1), &json!([1, 7])));
        assert_eq!(t["worst"]["fortran_index"], json!([CELLS, 3, 3]));
    }
    scratch
        .probe("diff a.nc b.nc --fortran")
        .says("first (ncells=8, lev=2, step=2)")
        .says("at step 2");
}

#[test]
fn figures_match_a_plain_loop_in_any_layout() {
    let (scratch, _alone) = scratch();
    let mut random = ChaCha8Rng::seed_from_u64(5);
    for _ in 0..12 {
        let (single, share) = (random.random(), [0.002, 0.9][random.random_range(0..2)]);
        let stored = |value: f64| if single { f64::from(value as f32) } else { value };
        let [mut a, mut b] = [(); 2].map(|()| Output {
            single,
            chunks: random
                .random::<bool>()
                .then(|| [3, 3, CELLS].map(|n| random.random_range(1..=n))),
            time_first: random.random(),
            ..Output::new()
        });
        for (x, y) in a.t.iter_mut().zip(&mut b.t) {
            *x = if random.random_bool(0.1) {
                -999.0
            } else {
                stored(random.random_range(-5.0..5.0))
            };
            let moves = *x != -999.0 && random.random_bool(share);
            *y = if moves { stored(*x + random.random_range(-1e-3..1e-3)) } else { *x };
        }
        let result = compare(&scratch, &a, &b, "--format json --atol 2e-4 --rtol 1e-5").exits(1);
        let mut alone =
            scratch.command("diff a.nc b.nc --format json --atol 2e-4 --rtol 1e-5".split(' '));
        assert_eq!(common::Ended::of(alone.env("RAYON_NUM_THREADS", "1")).stdout, result.stdout);

        let valid: Vec<_> = (0..3 * STEP).filter(|&at| a.t[at] != -999.0).collect();
        let d = |at: usize| (a.t[at] - b.t[at]).abs();
        let mean = |cells: &[usize], f: &dyn Fn(usize) -> f64| {
            cells.iter().map(|&at| f(at)).sum::<f64>() / cells.len() as f64
        };
        let differing: Vec<_> = valid.iter().copied().filter(|&at| d(at) > 0.0).collect();
        let beyond: Vec<_> =
            valid.iter().copied().filter(|&at| d(at) > 2e-4 + 1e-5 * a.t[at].abs()).collect();
        let worst = valid.iter().copied().rev().max_by(|&i, &j| d(i).total_cmp(&d(j))).unwrap();
        let rms = mean(&valid, &|at| d(at).powi(2)).sqrt();
        let t = &result.json()["variables"][0];
        assert_eq!(
            (&t["differing"], &t["beyond"]),
            (&json!(differing.len()), &json!(beyond.len()))
        );
        close(&t["rms"], rms);
        close(
            &t["normalized_rms"],
            rms / mean(&valid, &|at| (a.t[at].abs() + b.t[at].abs()) / 2.0),
        );
        close(
            &t["digits"],
            mean(&differing, &|at| -(d(at) / a.t[at].abs().max(b.t[at].abs())).log10()),
        );
        for (key, at) in [("first", beyond[0]), ("worst", worst)] {
            let index = [at % STEP / CELLS, at % CELLS];
            assert_eq!(
                t[key],
                json!({"step": at / STEP, "index": index, "a": a.t[at], "b": b.t[at]})
            );
        }
    }
}

#[test]
fn bounds_and_a_halo_allow_what_they_say() {
    let (scratch, _alone) = scratch();
    let b = Output::new().with(|b| b.t[2] = 2.0 + 6.0 * f64::EPSILON);
    compare(&scratch, &Output::new(), &b, "--ulps 3").exits(0).says("WITHIN BOUNDS");
    for (flags, status) in [
        ("--ulps 2", 1),
        ("--atol 2e-15", 0),
        ("--atol 1e-15", 1),
        ("--rtol 7e-16", 0),
        ("--rtol 6e-16", 1),
        ("--atol 1e-15 --rtol 2e-16", 0),
        ("--ulps T=3,0", 0),
        ("--ulps T*=0 --ulps 3", 1),
        ("--ulps Q=3", 2),
        ("--atol nan", 2),
        ("--rtol inf", 2),
        ("--halo 3", 0),
        ("--exclude T", 0),
    ] {
        assert_eq!(scratch.probe(&format!("diff a.nc b.nc {flags}")).status, status, "{flags}");
    }
    scratch.probe("diff a.nc b.nc --halo 2").exits(1).says("ncells=2]");
    let counted = Output::new().with(|b| b.count = 8);
    compare(&scratch, &Output::new(), &counted, "--atol count=1").exits(0);
}

#[test]
fn differences_are_written_as_netcdf() {
    let _transcript = Transcript::start();
    let (scratch, _alone) = scratch();
    let a = Output::new().with(|a| a.t[1] = -999.0);
    let b = a.with(|b| b.t[2 * STEP + 5] = 1.5);
    b.write(&scratch, "b.nc");
    (0..3).for_each(|step| a.steps(step..step + 1).write(&scratch, &format!("a/out{step}.nc")));
    scratch.probe("diff a b.nc -o d.nc --halo 1").exits(1);
    let file = netcdf::open(scratch.path("d.nc")).unwrap();
    let values = |name| file.variable(name).unwrap().get_values::<f64, _>(..).unwrap();
    let mut expected = vec![0.0; 9 * (CELLS - 2)];
    (expected[0], expected[6 * (CELLS - 2) + 4]) = (9.969209968386869e36, -0.5);
    assert!(values("T") == expected);
    assert_eq!((values("time"), values("lev")), (a.times, a.levels));
    scratch.probe("diff a b.nc -o a/out1.nc").exits(2).snapshot();
}

#[test]
fn a_cut_file_is_an_error_and_an_empty_run_a_difference() {
    let (scratch, _alone) = scratch();
    Output::new().write(&scratch, "a.nc");
    let bytes = std::fs::read(scratch.path("a.nc")).unwrap();
    scratch.write("cut.nc", &bytes[..bytes.len() - 9]);
    scratch.probe("diff cut.nc cut.nc").exits(2).says("cut short");
    scratch.write("empty/log.txt", "crashed");
    scratch.probe("diff a.nc empty").exits(1).says("is missing");
    scratch.probe("diff empty empty").exits(2);
    scratch.probe("diff a.nc a.nc --exclude *").exits(2);
}

#[test]
fn the_report_is_short_however_much_differs() {
    let (scratch, _alone) = scratch();
    let table = |value: f64| {
        let names: Vec<_> = (0..40).map(|column| format!("tracer_number_{column}")).collect();
        format!(
            "{}\n{}",
            names.join(","),
            (vec![format!("{value:e}"); 40].join(",") + "\n").repeat(500)
        )
    };
    scratch.write("a.csv", table(1.0 / 3.0));
    scratch.write("b.csv", table(-1e-200 / 7.0));
    let report = scratch.probe("diff a.csv b.csv").exits(1).says("and 30 more variables").stdout;
    assert!(
        report.lines().count() <= 45 && report.lines().all(|line| line.len() <= 100),
        "{report}"
    );
    assert_eq!(scratch.probe("diff a.csv b.csv --all").stdout.matches("500 of 500").count(), 40);
}

#[test]
fn fortran_records_are_compared_one_by_one() {
    let _transcript = Transcript::start();
    let (scratch, _alone) = scratch();
    let record = |bytes: &[u8]| {
        [&(bytes.len() as u32).to_le_bytes(), bytes, &(bytes.len() as u32).to_le_bytes()].concat()
    };
    let dump = |last: f64| [record(b"v1\xff"), record(bytemuck::cast_slice(&[1.0, last]))].concat();
    scratch.write("a.dat", dump(2.0));
    scratch.write("b.dat", dump(2f64.next_up()));
    scratch.write("c.dat", [dump(2.0), record(b"")].concat());
    scratch.probe("diff a.dat a.dat").exits(0);
    scratch.probe("diff a.dat b.dat").exits(1).says("record2: 1 of 16").says("byte=8");
    scratch
        .probe("diff a.dat b.dat --records float64")
        .exits(1)
        .says("2.0 -> 2.0000000000000004")
        .snapshot();
    scratch.probe("diff a.dat b.dat --records float64 --ulps 1").exits(0);
    scratch.probe("diff a.dat b.dat --ulps 1").exits(1);
    scratch.probe("diff a.dat c.dat").exits(1).says("record3 is only in B");
}

#[test]
fn files_that_both_folders_have_beside_their_output_count() {
    let (scratch, _alone) = scratch();
    let (same, other) = (Output::new(), Output::new().with(|b| b.t[5] = 3.0));
    for run in ["old", "new"] {
        same.write(&scratch, &format!("{run}/out.nc"));
        same.write(&scratch, &format!("{run}/{run}_restart.nc"));
        scratch.write(&format!("{run}/energy.txt"), "step e\n1 1.5\n2 2.5\n");
        scratch.write(&format!("{run}/T.data"), [63, 128, 0, 0, 1]);
        scratch.write(&format!("{run}/model"), format!("\x7fELF\0{run}"));
        scratch.write(&format!("{run}/run.log"), run);
        scratch.write(&format!("{run}/timing.txt"), format!("1 0.{}\n2 0.5\n", run.as_bytes()[0]));
    }
    other.write(&scratch, "old/restart_day1.nc");
    scratch.probe("diff old new").exits(1).says("stream restart_day1.nc").says("in timing.txt");
    let ignored = "--ignore timing.txt=timers --ignore *_day1.nc=old";
    let diff = |flags: &str| scratch.probe(&format!("diff old new {ignored} {flags}"));
    let report = diff("--format json").exits(0).json();
    let unread = report["unread"].as_array().unwrap().iter().map(|line| line.as_str().unwrap());
    let names = Vec::from_iter(unread.map(|line| line.split(' ').next().unwrap()));
    assert_eq!(names, ["model", "restart_day1.nc", "timing.txt"]);
    assert_eq!(report["logs"][0], "run.log");

    scratch.write("old/ocean.stats", "at step 1, En 1.5\n");
    diff("").exits(1).says("only in A: ocean.stats");
    scratch.write("new/ocean.stats", "at step 1, En 9.5\n");
    diff("").exits(1).says("other bytes: ocean.stats");
    scratch.write("new/ocean.stats", scratch.read("old/ocean.stats"));

    other.write(&scratch, "new/new_restart.nc");
    diff("-o d.nc").exits(1).says("T [K] in *_restart.nc: 1 of");
    diff("--files out.nc").exits(0);
    diff("--include count").exits(0);
    scratch.write("new/new_restart.nc", "");
    diff("").exits(1).says("is missing, with all of stream *_restart.nc");
    same.write(&scratch, "new/new_restart.nc");

    scratch.write("new/energy.txt", "step e\n1 1.5\n2 2.6\n");
    diff("").exits(1).says("first in e at step 1");
    diff("--atol 0.2").exits(0);
    scratch.write("new/T.data", [63, 128, 0, 0, 2]);
    diff("--atol 0.2").exits(1).says("other bytes: T.data");
}

#[test]
fn a_variable_without_numbers_is_compared_by_its_bytes() {
    let (scratch, _alone) = scratch();
    for (name, value) in [("a.nc", "{0, 1}"), ("b.nc", "{0, 2}")] {
        let cdl = format!(
            "netcdf x {{ types: int(*) kind; dimensions: x = 1; \
             variables: kind surface(x); double T(x); data: surface = {value}; T = 1; }}"
        );
        let mut ncgen = std::process::Command::new("ncgen");
        ncgen.args(["-k", "nc4", "-o"]).arg(scratch.path(name)).arg(scratch.write("x.cdl", cdl));
        common::Ended::of(&mut ncgen).exits(0);
    }
    scratch.probe("diff a.nc b.nc").exits(1).says("first in surface");
    scratch.probe("diff a.nc b.nc --exclude surface").exits(0);
    scratch.probe("diff a.nc a.nc").exits(0);
}

#[test]
fn no_number_is_lost_in_reading_text_or_records() {
    let (scratch, _alone) = scratch();
    for (form, ours, theirs) in [
        ("step sum\n1 461168601842738790@\n2 5\n", "5", "6"),
        ("total mass = @\nstep e\n1 1.5\n2 5.0\n", "1.25", "1.26"),
        ("kinetic energy @\nmass 2.5\nheat 5.0\n", "1.5", "NaN"),
    ] {
        scratch.write("a.txt", form.replace('@', ours));
        scratch.write("b.txt", form.replace('@', theirs));
        scratch.probe("diff a.txt a.txt").exits(0);
        scratch.probe("diff a.txt b.txt").exits(1);
        scratch.probe("stats a.txt -o a.csv").exits(0);
        scratch.probe("diff a.csv b.txt").exits(1);
    }
    // As float32, both integers are NaN.
    scratch.write("a.bin", [4, -1, 4].map(i32::to_le_bytes).concat());
    scratch.write("b.bin", [4, -2, 4].map(i32::to_le_bytes).concat());
    scratch.probe("diff a.bin a.bin --records float32").exits(0);
    scratch.probe("diff a.bin b.bin --records float32").exits(1);
}
