//! Small record variables are read together, and a slow file system changes no result.

mod common;

use std::path::Path;
use std::process::Command;

use common::{Ended, Scratch};
use netcdf::Options;

const VARIABLES: usize = 30;
const STEPS: usize = 700;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Classic,
    Chunked,
    Deflated,
}

/// Variable `v` has `v + 1` cells. With `is_changed`, one cell of a late step is 0.5 greater.
fn write(path: &Path, kind: Kind, is_changed: bool) {
    let format = if kind == Kind::Classic { Options::_64BIT_OFFSET } else { Options::NETCDF4 };
    let mut file = netcdf::create_with(path, format).unwrap();
    file.add_unlimited_dimension("time").unwrap();
    file.add_variable::<f64>("time", &["time"]).unwrap();
    for v in 0..VARIABLES {
        let cells = format!("ncells{v}");
        file.add_dimension(&cells, v + 1).unwrap();
        let mut variable = file.add_variable::<f64>(&format!("v{v}"), &["time", &cells]).unwrap();
        if kind == Kind::Deflated && v % 2 == 0 {
            variable.set_compression(1, true).unwrap();
        }
    }
    if kind == Kind::Classic {
        file.enddef().unwrap();
    }
    let times = Vec::from_iter((0..STEPS).map(|step| step as f64));
    file.variable_mut("time").unwrap().put_values(&times, 0..STEPS).unwrap();
    for v in 0..VARIABLES {
        // The last steps of one variable are never written.
        let steps = if v == 3 { STEPS / 2 } else { STEPS };
        let mut values = Vec::from_iter((0..steps * (v + 1)).map(|at| ((at + v) as f64).sqrt()));
        if is_changed && v == 9 {
            values[650 * 10 + 4] += 0.5;
        }
        let mut variable = file.variable_mut(&format!("v{v}")).unwrap();
        variable.put_values(&values, (0..steps, 0..v + 1)).unwrap();
    }
}

/// Runs probe on the benchmark's slow file system. Gives its calls, and the bytes that it read.
fn slowly(scratch: &Scratch, arguments: &str) -> (Ended, u64, u64) {
    let library = scratch.path("slow.so");
    if !library.exists() {
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/benchmark/slow_disk.c");
        let mut compiler = Command::new("cc");
        Ended::of(compiler.args(["-shared", "-fPIC", source, "-ldl", "-o"]).arg(&library)).exits(0);
    }
    let mut command = scratch.command(arguments.split_whitespace());
    let ended = Ended::of(command.env("LD_PRELOAD", library).env("SLOW_DISK_LOG", "calls.log"));
    let log = scratch.read("calls.log");
    let (calls, bytes) = log.trim().split_once(' ').unwrap();
    (ended, calls.parse().unwrap(), bytes.parse().unwrap())
}

#[test]
fn records_read_together_give_the_table_of_libnetcdf() {
    for kind in [Kind::Classic, Kind::Chunked, Kind::Deflated] {
        let scratch = Scratch::new();
        write(&scratch.path("a.nc"), kind, false);
        for flags in ["", "--time none", "--include v2 --include v3 --include v20"] {
            let arguments = |table: &str| format!("stats a.nc -o {table} {flags}");
            let mut library = scratch.command(arguments("library.csv").split_whitespace());
            Ended::of(library.env("PROBE_READER", "libnetcdf")).exits(0);
            scratch.probe(&arguments("fast.csv")).exits(0);
            slowly(&scratch, &arguments("slow.csv")).0.exits(0);
            let expected = scratch.read("library.csv");
            assert!(scratch.read("fast.csv") == expected && scratch.read("slow.csv") == expected);
        }
    }
}

#[test]
fn a_classic_file_of_tiny_records_is_read_once() {
    let scratch = Scratch::new();
    write(&scratch.path("a.nc"), Kind::Classic, false);
    let len = scratch.path("a.nc").metadata().unwrap().len();
    for (arguments, files) in
        [("stats a.nc", 1), ("stats a.nc --time none", 1), ("diff a.nc a.nc", 2)]
    {
        let (ended, calls, bytes) = slowly(&scratch, arguments);
        ended.exits(0);
        assert!(
            (files * len..files * len * 21 / 20).contains(&bytes),
            "{arguments}: {bytes} bytes"
        );
        assert!(calls < files * 60, "{arguments}: {calls} calls");
    }
}

#[test]
fn text_is_read_in_large_pieces() {
    let scratch = Scratch::new();
    let rows = String::from_iter((0..20_000).map(|row| format!("{row:>200}.5\n")));
    scratch.write("table.txt", &rows);
    let (ended, calls, _) = slowly(&scratch, "stats table.txt");
    ended.exits(0);
    assert!(calls < 100, "{calls} calls for 4 MB");
}

#[test]
fn diff_finds_one_cell_in_a_late_batch() {
    for kinds in
        [[Kind::Classic; 2], [Kind::Classic, Kind::Deflated], [Kind::Chunked, Kind::Classic]]
    {
        let scratch = Scratch::new();
        write(&scratch.path("a.nc"), kinds[0], false);
        write(&scratch.path("b.nc"), kinds[1], true);
        let arguments = "diff a.nc b.nc --format json";
        let fast = scratch.probe(arguments).exits(1);
        assert_eq!(slowly(&scratch, arguments).0.exits(1).stdout, fast.stdout);
        let found = fast.json();
        let [variable] = &found["variables"].as_array().unwrap()[..] else { panic!("{found}") };
        assert_eq!(variable["variable"], "v9");
        assert_eq!([&variable["cells"], &variable["differing"]], [10 * STEPS, 1]);
        assert_eq!([&variable["first"]["step"], &variable["first"]["index"][0]], [650, 4]);
    }
}
