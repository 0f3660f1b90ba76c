//! Dimensions that have no names, or names that say nothing.

mod common;
mod hdf5_files;
mod synthetic;

use common::Scratch;
use hdf5_files::{Storage, Writer};

/// The steps and levels of a variable's rows.
fn layout(scratch: &Scratch, line: &str, variable: &str) -> [usize; 2] {
    scratch.probe(&format!("stats {line} -o table.csv")).exits(0);
    let rows = synthetic::rows(scratch, "table.csv");
    let last = rows.iter().rfind(|row| row["variable"] == variable).unwrap();
    ["step", "level"].map(|column| last[column].parse::<usize>().unwrap() + 1)
}

fn ramp(len: u32, noise: f64) -> Vec<f64> {
    (0..len).map(|cell| 100.0 + f64::from(cell) + noise * f64::from(cell).sin()).collect()
}

#[test]
fn an_added_dataset_fails_no_other_and_a_transposed_one_differs() {
    let scratch = Scratch::new();
    let write = |run: &str, noise: f64, shape: [u64; 2]| {
        let file = Writer::create(&scratch.path(&format!("{run}/out.h5")));
        if run == "added" {
            file.doubles("a", &[7, 2], Storage::Contiguous, &ramp(14, 0.0));
        }
        file.doubles("x", &shape, Storage::Contiguous, &ramp(3000, noise));
    };
    (0..5).for_each(|member| write(&format!("m{member}"), f64::from(member) * 1e-12, [5, 600]));
    write("added", 0.0, [5, 600]);
    write("turned", 0.0, [600, 5]);
    scratch.probe("tolerance --reference m0 --members m1 m2 m3 m4 -o baseline").exits(0);
    scratch.probe("check --baseline baseline --candidate added").exits(0);
    scratch.probe("check --baseline baseline --candidate turned").exits(1);
    scratch.probe("diff m0 added --exclude a").exits(0);
    let json = scratch.probe("diff m0 turned --format json").exits(1).json();
    assert_eq!(json["mismatches"][0]["kind"], "shape");
}

#[test]
fn positions_stand_for_names() {
    let scratch = Scratch::new();
    Writer::create(&scratch.path("a.h5")).doubles(
        "x",
        &[2, 3, 4],
        Storage::Contiguous,
        &ramp(24, 0.0),
    );
    assert_eq!(layout(&scratch, "a.h5 --horizontal -1", "x"), [1, 6]);
    assert_eq!(layout(&scratch, "a.h5 --horizontal 0:2", "x"), [1, 3]);
    assert_eq!(layout(&scratch, "a.h5 --time 0 --horizontal -2", "x"), [2, 4]);
    scratch.probe("stats a.h5 --horizontal 3").exits(2).says("'3'");
}

#[test]
fn a_dimension_that_can_grow_needs_more_to_be_time() {
    let scratch = Scratch::new();
    let file = Writer::create(&scratch.path("a.h5"));
    file.doubles("table", &[6, 2], Storage::Growing(&[4, 2]), &ramp(12, 0.0));
    file.doubles("frames", &[3, 2], Storage::Growing(&[1, 2]), &ramp(6, 0.0));
    file.doubles("log/time", &[5], Storage::Growing(&[9]), &ramp(5, 0.0));
    file.doubles("log/mass", &[5], Storage::Growing(&[9]), &ramp(5, 0.0));
    drop(file);
    let found = ["table", "frames", "log/mass"].map(|name| layout(&scratch, "a.h5", name));
    assert_eq!(found, [[1, 12], [3, 2], [5, 1]]);
}

#[test]
fn a_mesh_is_known_by_its_structure() {
    let scratch = Scratch::new();
    let body = |table: &str| {
        format!(
            "dimensions: s = UNLIMITED; p = 6; q = 4; c = 3; strung = 12; sigma = 9; g = 600; w = 8;
             variables: double px(p); double py(p); {table} char names(g, w);
                double at_nodes(s, p); double at_cells(s, q); double layers(s, strung);
                double volume(s, sigma, p); double profile(s, sigma); double budget(s, g);
             data: at_nodes = 1, 2, 3, 4, 5, 6;"
        )
    };
    let levels = |file| {
        ["at_nodes", "at_cells", "layers", "volume", "profile", "budget"]
            .map(|name| layout(&scratch, file, name)[1])
    };
    synthetic::cdl(&scratch, "mesh.nc", &body("int k(q, c); k:elem_type = \"TRI\";"));
    assert_eq!(levels("mesh.nc"), [1, 1, 1, 9, 9, 600]);
    // Without a table of nodes, px and py may be anything.
    synthetic::cdl(&scratch, "other.nc", &body(""));
    assert_eq!(levels("other.nc"), [6, 4, 12, 54, 9, 1]);
}

#[test]
fn ioapi_gives_its_grid_and_its_times() {
    let scratch = Scratch::new();
    let body = "dimensions: s = UNLIMITED; two = 2; v = 1; a = 3; b = 2; c = 2;
        variables: int flag(s, v, two); flag:units = \"<YYYYDDD,HHMMSS>\"; float o3(s, a, b, c);
        data: flag = 2000366, 233000, 2001001, 1505;";
    synthetic::cdl(&scratch, "a.nc", body);
    assert_eq!(layout(&scratch, "a.nc", "o3"), [2, 3]);
    let rows = synthetic::rows(&scratch, "table.csv");
    let [first, last] = [0, rows.len() - 1].map(|at| rows[at]["time"].parse::<f64>().unwrap());
    assert_eq!(last - first, 45.0 * 60.0 + 5.0);
}
