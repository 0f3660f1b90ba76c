//! Which fields `probe init` proposes for the noise.

mod common;

use std::fs::File;
use std::time::{Duration, SystemTime};

use common::Scratch;

const GRID: &[&str] = &["time", "nk", "nj", "ni"];
const SURFACE: &[&str] = &["time", "nj", "ni"];
const FIXED: &[&str] = &["nj", "ni"];

type Variable<'a> = (&'a str, &'a [&'a str], fn(usize) -> f64);

fn smooth(cell: usize) -> f64 {
    280.25 + (cell as f64).sin()
}

/// A variable whose name ends in 32 is float32.
fn write(scratch: &Scratch, name: &str, steps: usize, variables: &[Variable]) {
    let mut file = netcdf::create(scratch.path(&format!("run/{name}"))).unwrap();
    for (dimension, len) in [("time", steps), ("nk", 3), ("nj", 4), ("ni", 5), ("numq", 6)] {
        file.add_dimension(dimension, len).unwrap();
    }
    for (name, dimensions, value) in variables {
        let mut variable = match name.ends_with("32") {
            true => file.add_variable::<f32>(name, dimensions).unwrap(),
            false => file.add_variable::<f64>(name, dimensions).unwrap(),
        };
        variable.put_values(&Vec::from_iter((0..variable.len()).map(value)), ..).unwrap();
    }
}

/// The `fields` of the draft for a run with these inputs. Each list has to take the noise.
fn proposed(inputs: &[(&str, &[Variable])]) -> toml::Value {
    let scratch = Scratch::new();
    inputs.iter().for_each(|(name, variables)| write(&scratch, name, 1, variables));
    scratch.write("run/namelist.input", "&run\n steps = 2\n/\n");
    let earlier = SystemTime::now() - Duration::from_secs(600);
    for file in scratch.root().join("run").read_dir().unwrap() {
        File::open(file.unwrap().path()).unwrap().set_modified(earlier).unwrap();
    }
    write(&scratch, "out.nc", 2, &[("tha", GRID, smooth), ("mapfac", SURFACE, |_| 1.25)]);
    scratch.probe("init run --name case").exits(0);
    let draft: toml::Table = scratch.read("experiments/case.toml").parse().unwrap();
    let fields = &draft["ensemble"]["fields"];
    for (file, names) in fields.as_table().unwrap() {
        let names = names.as_array().unwrap().iter().map(|name| name.as_str().unwrap());
        let names = Vec::from_iter(names).join(",");
        scratch
            .probe(&format!("perturb run/{file} -o copy.nc --seed 1 --variables {names}"))
            .exits(0);
    }
    fields.clone()
}

fn table(text: &str) -> toml::Value {
    text.parse::<toml::Table>().unwrap().into()
}

#[test]
fn a_restart_gives_all_of_its_state_and_nothing_else() {
    let restart: &[Variable] = &[
        ("asq", &["time", "numq"], smooth),
        ("gamk", &["time", "nk"], smooth),
        ("xland", SURFACE, |cell| (1 + cell % 2) as f64),
        ("wet", GRID, |cell| (cell % 2) as f64),
        ("XLAT", SURFACE, smooth),
        ("area", FIXED, smooth),
        ("mapfac", SURFACE, smooth),
        ("qi", GRID, |_| 0.0),
        ("albedo32", SURFACE, smooth),
        ("ppi", GRID, smooth),
        ("psfc", SURFACE, smooth),
        ("qv", GRID, smooth),
        ("tha", GRID, |_| 300.0),
        ("ua", GRID, smooth),
    ];
    let found =
        proposed(&[("a_forcing.nc", &[("sst", SURFACE, smooth)]), ("cm1rst_01.nc", restart)]);
    assert_eq!(found, table("'cm1rst_01.nc' = ['ppi', 'psfc', 'qv', 'tha', 'ua']"));
}

#[test]
fn the_files_of_one_restart_get_noise_together() {
    let found = proposed(&[
        ("core.res.nc", &[("u32", GRID, smooth)]),
        ("tracer.res.nc", &[("q32", GRID, smooth)]),
    ]);
    assert_eq!(found, table("'core.res.nc' = ['u32']\n'tracer.res.nc' = ['q32']"));
}

#[test]
fn a_state_of_rest_leaves_the_orography_and_a_single_column_its_profiles() {
    let rest = proposed(&[("init.nc", &[("u", GRID, |_| 0.0), ("zs", FIXED, smooth)])]);
    assert_eq!(rest, table("'init.nc' = ['zs']"));
    let column = proposed(&[("init.nc", &[("t", &["time", "nk"], smooth)])]);
    assert_eq!(column, table("'init.nc' = ['t']"));
}
