//! Rows of text that are different things, and answers beside words or time stamps.

mod common;

use common::{Ended, Scratch};

const DERIVE: &str = "tolerance --reference ref --twin twin --members m1 m2 m3 -o base";

#[derive(Clone, Copy)]
struct Run {
    name: &'static str,
    noise: f64,
    clock: u8,
}

impl Run {
    /// A value as this run has it, where the bug shows.
    fn off(self, value: f64) -> f64 {
        value * (1.0 + self.noise + if self.name == "bug" { 1e-9 } else { 0.0 })
    }

    /// A value that the noise moves a million times as far.
    fn loud(self, value: f64) -> f64 {
        value * (1.0 + 1e6 * self.noise)
    }
}

fn written<T: AsRef<[u8]>>(file: impl Fn(Run) -> T) -> Scratch {
    let scratch = Scratch::new();
    let runs = [("ref", 0.0), ("twin", 0.0), ("m1", 1e-14), ("m2", -2e-14), ("m3", 3e-14)];
    for ((name, noise), clock) in runs.into_iter().chain([("sound", 2e-14), ("bug", 0.0)]).zip(1..)
    {
        scratch.write(&format!("{name}/out"), file(Run { name, noise, clock }));
        let field = format!("u\n{:.16}\n2.5\n", 1.1 + noise);
        scratch.write(&format!("{name}/field"), field);
    }
    scratch
}

#[track_caller]
fn assert_sharp<T: AsRef<[u8]>>(file: impl Fn(Run) -> T) -> Ended {
    let scratch = written(file);
    scratch.probe(DERIVE).exits(0);
    scratch.probe("check --baseline base --candidate sound").exits(0);
    scratch.probe("check --baseline base --candidate bug").exits(1)
}

/// A header, and a line for the thing `{name}` or `{id}` at `{step}`.
const LISTS: [(&str, &str); 4] = [
    ("name value\n", "{name} {x}\n"),
    ("step,name,value\n", "{step},{name},{x}\n"),
    ("step id value\n", "{step} {id} {x}\n"),
    ("", "at step {step} the tracer {id} has mass {x}\n"),
];

fn list((header, line): (&str, &str), steps: usize, values: [f64; 3]) -> String {
    let rows = (0..3 * steps).map(|row| {
        line.replace("{step}", &(row / 3).to_string())
            .replace("{id}", &(row % 3).to_string())
            .replace("{name}", ["mass", "heat", "salt"][row % 3])
            .replace("{x}", &format!("{:.16E}", values[row % 3]))
    });
    header.to_owned() + &String::from_iter(rows)
}

#[test]
fn a_large_or_noisy_row_does_not_widen_the_limit_of_another() {
    for layout in LISTS {
        assert_sharp(|run| list(layout, 2, [run.loud(3.1), run.off(2.7), run.loud(1.3)]));
        assert_sharp(|run| list(layout, 1, [run.loud(5.1e18), run.off(2.7e-9), 0.5]));
    }
}

#[test]
fn a_row_of_zero_stays_zero_beside_a_large_one() {
    let rain = |run: Run| if run.name == "bug" { 1e-3 } else { 0.0 };
    assert_sharp(|run| list(LISTS[0], 1, [run.loud(5.1e18), 1.5, rain(run)]));
}

#[test]
fn a_long_text_keeps_the_things_of_its_cycle_apart() {
    for (layout, steps) in [(LISTS[1], 16_700), (LISTS[3], 400)] {
        assert_sharp(|run| list(layout, steps, [run.loud(5.1e18), run.off(2.7), 0.5]));
    }
}

/// Large things in no order, and one small one.
fn irregular((header, line): (&str, &str), rows: usize, run: Run) -> String {
    let rows = (0..rows).map(|row| {
        let value = if row == 777 { run.off(2.7) } else { run.loud(5.1e18) };
        line.replace("{id}", &(row * row / 7 % 100_003).to_string())
            .replace("{x}", &format!("{value:.16E}"))
    });
    header.to_owned() + &String::from_iter(rows)
}

const IRREGULAR: [((&str, &str), usize); 2] =
    [(("name,value\n", "r{id},{x}\n"), 50_100), (("", "the tracer {id} has mass {x}\n"), 1100)];

#[test]
fn a_long_text_keeps_things_apart_that_come_in_no_cycle() {
    for (layout, rows) in IRREGULAR {
        assert_sharp(|run| irregular(layout, rows, run));
    }
}

#[test]
fn an_older_table_of_such_a_text_still_has_its_rows_joined() {
    let scratch = Scratch::new();
    for (run, x) in [("m1", "2.5000000000000100"), ("same", "2.5000000000000000"), ("bug", "2.6")] {
        let lines = (0..1100).map(|row| format!("the tracer {} has mass {x}\n", row * row / 7));
        scratch.write(&format!("{run}/out.log"), String::from_iter(lines));
    }
    let older = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/format-2-list/table.parquet");
    scratch.write("older.parquet", std::fs::read(older).unwrap());
    scratch.probe("tolerance --reference older.parquet --members m1 -o base").exits(0);
    scratch.probe("check --baseline base --candidate same").exits(0);
    scratch.probe("check --baseline base --candidate bug").exits(1);
    scratch.probe("stats same -o newer.parquet").exits(0);
    scratch.probe("check --baseline base --candidate newer.parquet").exits(2).says("older probe");
}

#[test]
fn a_long_text_that_is_sorted_by_thing_does_not_take_its_times_for_things() {
    for counter in ["step", "sample"] {
        assert_sharp(|run| {
            let rows = [run.loud(5.1e18), run.off(2.7)].into_iter().zip(1..).flat_map(|(x, id)| {
                (0..600)
                    .map(move |at| format!("the tracer {id} at {counter} {at} has mass {x:.16E}\n"))
            });
            String::from_iter(rows)
        });
    }
}

#[test]
fn only_rows_with_a_clock_let_a_threshold_flip_before_the_members_do() {
    for (header, line, status) in [
        ("step e\n", "{i} {x}\n", 0),
        ("e t\n", "{x} {i}.5\n", 0),
        ("", "now at step {i} the mass is {x}\n", 0),
        ("", "MON time_tsnumber = {i}\nMON the mean mass = {x}\n", 0),
        ("tracer e\n", "{i} {x}\n", 1),
        ("", "now the tracer {i} has mass {x}\n", 1),
    ] {
        let scratch = written(|run| {
            let flip = [("m1", 6), ("sound", 5)].into_iter().find(|own| own.0 == run.name);
            let rows = (0..8).map(|at| {
                let jump = if flip.is_some_and(|own| at >= own.1) { 1e-7 } else { 0.0 };
                let value = format!("{:.16E}", run.off(2.7) + jump);
                line.replace("{i}", &at.to_string()).replace("{x}", &value)
            });
            header.to_owned() + &String::from_iter(rows)
        });
        scratch.probe(DERIVE).exits(0);
        let ended = scratch.probe("check --baseline base --candidate sound");
        assert_eq!(ended.status, status, "{line}{ended:?}");
    }
}

#[test]
fn a_table_with_words_in_its_cells_has_all_its_numbers_judged() {
    for content in [
        "n,mass,cfl,count\n1,about 1.5,0.25,7\n2,1.5,0.X5,7\n3,1.5,0.25,7\n",
        "n,mass,cfl,count\n1,about 1.5,0.25,X\n2,1.5,0.25,7\n3,1.5,0.25,7\n",
        "n mass cfl\n1 E=1.5 0.25\n2 1.5 0.X5\n3 1.5 0.25\n4 1.5 0.25\n",
        "n mass count\n1 E=1.5 X\n2 1.5 7\n3 1.5 7\n4 1.5 7\n",
        "term;kind;unit;cells\nmass;total;kg;12X\nheat;mean;J;80\nsalt;least;g;0.5\n",
    ] {
        assert_sharp(|run| content.replace('X', if run.name == "bug" { "9" } else { "2" }));
    }
}

#[test]
fn a_log_with_a_comma_in_each_line_is_still_a_log() {
    let line = |run: Run| {
        let version = if run.name == "sound" { 25.1 } else { 12.2 };
        format!("10:15:00,123 INFO built by {version}, mass {:.16E}\n", run.off(2.7)).repeat(3)
    };
    assert_sharp(line);
}

fn bytes(values: impl Iterator<Item = f64>) -> Vec<u8> {
    values.flat_map(f64::to_le_bytes).collect()
}

/// With one stored block. Nothing looks at its checksum.
fn gzip(run: Run, content: &[u8]) -> Vec<u8> {
    let len = content.len() as u16;
    let header = [0x1f, 0x8b, 8, 8, run.clock, 0, 0, 0, 0, 3];
    let block = [&[0, 1][..], &len.to_le_bytes(), &(!len).to_le_bytes()].concat();
    [&header, run.name.as_bytes(), &block, content, &[0; 8]].concat()
}

#[test]
fn an_unreadable_answer_beside_a_time_stamp_is_refused() {
    let answer = |run: Run| bytes((1..200).map(|at| run.off(f64::from(at) / 7.0)));
    let stamped =
        |run: Run| [&[1, run.clock], run.name.as_bytes(), &answer(run), &[run.clock]].concat();
    let record = |run: Run| {
        let content = [vec![run.clock; 8], answer(run)].concat();
        let mark = (content.len() as u32).to_le_bytes();
        [&mark, &content[..], &mark].concat()
    };
    let grid = bytes((1..10_000).map(|at| f64::from(at) / 7.0));
    let deep = |run: Run| [&[1, run.clock][..], &grid, &answer(run), &grid].concat();
    let zipped = written(|run| gzip(run, &answer(run)));
    for scratch in [zipped, written(stamped), written(record), written(deep)] {
        scratch.probe(DERIVE).exits(2).says("\"out\" = \"REASON\"");
        scratch.probe(&format!("{DERIVE} --ignore out=copy")).exits(0);
    }
}

#[test]
fn a_gzip_file_that_the_noise_leaves_alone_is_judged_without_its_stamp() {
    let text = |run: Run| if run.name == "bug" { b"rain 0.9" } else { b"rain 0.2" };
    assert_sharp(|run| gzip(run, text(run))).says("has other bytes");
    let scratch = written(|run| gzip(run, text(run)));
    scratch.probe("diff ref twin").exits(0);
    scratch.probe("diff ref bug").exits(1);
}

#[test]
fn unreadable_timers_are_volatile_only_in_a_model_that_is_reproducible() {
    let timers = |run: Run| bytes((0..99).map(|at| f64::from(at % 2 * run.clock + at) / 7.0));
    let scratch = written(timers);
    scratch.probe(DERIVE).exits(0);
    scratch.probe("check --baseline base --candidate sound").exits(0);
    scratch.write("twin/field", scratch.read("sound/field"));
    scratch.probe(DERIVE).exits(2).says("\"out\" = \"REASON\"");
}

#[test]
fn a_monitor_s_number_that_the_noise_misses_is_judged_but_its_memory_and_settings_are_not() {
    assert_sharp(|run| {
        let other = f64::from(run.name == "sound");
        let lines = (1..9).map(|step| {
            let energy = f64::from(step).sqrt() / 7.0 + if run.name == "bug" { 1e-9 } else { 0.0 };
            let (memory, scale) = (f64::from(step) * 12.5 + other, (1.0 + other) / 7.0);
            format!(
                "MON time_tsnumber = {step}\nMON the ke_max = {energy:.13E}\n\
                 MON uses memory = {memory:.13E}\nMON with a scale = {scale:.13E}\n"
            )
        });
        String::from_iter(lines)
    })
    .says("ke_max");
}
