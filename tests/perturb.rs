//! `probe perturb` changes the named variables by the stated noise, and nothing else.

mod common;

use std::os::unix::fs::{PermissionsExt, symlink};

use common::Scratch;
use netcdf::Options;

const SHAPE: [usize; 3] = [2, 50, 70];
const CELLS: usize = 2 * 50 * 70;
const FILL: f64 = -999.0;

/// Cells that must keep their values.
const SPECIAL: [f64; 7] = [FILL, 0.0, -0.0, f64::NAN, f64::INFINITY, 1e20, -9e33];

fn field() -> Vec<f64> {
    SPECIAL
        .into_iter()
        .chain((SPECIAL.len()..CELLS).map(|cell| 250.0 + (cell as f64).sin()))
        .collect()
}

/// With `chunks` the file is NetCDF-4, compressed, and has a group.
fn input(scratch: &Scratch, name: &str, chunks: Option<[usize; 3]>) {
    let options = if chunks.is_some() { Options::NETCDF4 } else { Options::_64BIT_OFFSET };
    let mut file = netcdf::create_with(scratch.path(name), options).unwrap();
    file.add_attribute("title", "initial state").unwrap();
    file.add_unlimited_dimension("time").unwrap();
    file.add_dimension("y", SHAPE[1]).unwrap();
    file.add_dimension("x", SHAPE[2]).unwrap();
    let dimensions = ["time", "y", "x"];
    let doubles = ["T", "QV", "other", "dry", "land/T"];
    let doubles = &doubles[..4 + usize::from(chunks.is_some())];
    if chunks.is_some() {
        file.add_group("land").unwrap();
    }
    for name in doubles {
        let mut variable = file.add_variable::<f64>(name, &dimensions).unwrap();
        variable.set_fill_value(FILL).unwrap();
        if let Some(chunks) = chunks {
            variable.set_chunking(&chunks).unwrap();
            variable.set_compression(1, true).unwrap();
        }
    }
    file.add_variable::<f32>("single", &dimensions).unwrap().set_fill_value(FILL as f32).unwrap();
    file.add_variable::<i32>("mask", &dimensions).unwrap();
    let mut packed = file.add_variable::<i16>("packed", &dimensions).unwrap();
    packed.put_attribute("scale_factor", 0.01).unwrap();
    packed.put_attribute("add_offset", 200.0).unwrap();
    if chunks.is_none() {
        file.enddef().unwrap();
    }
    let all = || ([0; 3], SHAPE);
    for name in doubles {
        let values = if *name == "dry" { vec![0.0; CELLS] } else { field() };
        file.variable_mut(name).unwrap().put_values(&values, all()).unwrap();
    }
    let singles: Vec<_> = field().into_iter().map(|value| value as f32).collect();
    file.variable_mut("single").unwrap().put_values(&singles, all()).unwrap();
    file.variable_mut("packed").unwrap().put_values(&[5000i16; CELLS], all()).unwrap();
    file.close().unwrap();
}

/// libnetcdf's file locks would pass to the children that other tests start meanwhile.
fn scratch() -> (Scratch, std::sync::MutexGuard<'static, ()>) {
    static ALONE: std::sync::Mutex<()> = std::sync::Mutex::new(());
    (Scratch::new(), ALONE.lock().unwrap_or_else(|poisoned| poisoned.into_inner()))
}

fn values(scratch: &Scratch, file: &str, name: &str) -> Vec<f64> {
    netcdf::open(scratch.path(file)).unwrap().variable(name).unwrap().get_values(..).unwrap()
}

fn bits(values: &[f64]) -> Vec<u64> {
    values.iter().map(|value| value.to_bits()).collect()
}

/// The relative change of each ordinary cell, over `amplitude`.
fn noise(scratch: &Scratch, file: &str, name: &str, amplitude: f64) -> Vec<f64> {
    let pairs = values(scratch, file, name).into_iter().zip(field()).skip(SPECIAL.len());
    pairs.map(|(new, old)| (new - old) / old / amplitude).collect()
}

fn mean(values: impl Iterator<Item = f64>) -> f64 {
    values.sum::<f64>() / (CELLS - SPECIAL.len()) as f64
}

#[test]
fn only_the_named_variables_change() {
    let (scratch, _alone) = scratch();
    input(&scratch, "in.nc", None);
    let before = std::fs::read(scratch.path("in.nc")).unwrap();
    std::fs::set_permissions(scratch.path("in.nc"), PermissionsExt::from_mode(0o444)).unwrap();
    scratch.probe("perturb in.nc -o new/ --variables T --seed 3").exits(0).says("1e-14");
    assert_eq!(std::fs::read(scratch.path("in.nc")).unwrap(), before);
    let (old, new) = (field(), values(&scratch, "new/in.nc", "T"));
    assert_eq!(bits(&new[..SPECIAL.len()]), bits(&SPECIAL));
    let changed_bytes = |a: &[u8], b: &[u8]| a.iter().zip(b).filter(|(a, b)| a != b).count();
    let after = std::fs::read(scratch.path("new/in.nc")).unwrap();
    let in_values = changed_bytes(bytemuck::cast_slice(&old), bytemuck::cast_slice(&new));
    assert!(in_values > CELLS * 9 / 10);
    assert_eq!((after.len(), changed_bytes(&before, &after)), (before.len(), in_values));
}

#[test]
fn noise_is_the_same_in_any_layout_and_never_changes() {
    let (scratch, _alone) = scratch();
    let mut results = Vec::new();
    for chunks in [None, Some([1, 50, 70]), Some([2, 7, 9])] {
        input(&scratch, "in.nc", chunks);
        scratch
            .probe("perturb in.nc -o out.nc --variables QV,T --seed 3 --amplitude 1e-3")
            .exits(0);
        let file = netcdf::open(scratch.path("out.nc")).unwrap();
        assert_eq!(file.variable("T").unwrap().chunking().unwrap(), chunks.map(Vec::from));
        assert!(file.attribute("title").is_some());
        results.push(bits(&values(&scratch, "out.nc", "T")));
    }
    assert!(results.iter().all(|result| *result == results[0]));
    // From an independent ChaCha8 and XXH3. Stored baselines rely on these.
    let drawn = noise(&scratch, "out.nc", "T", 1e-3);
    assert_eq!(format!("{:.9} {:.9}", drawn[0], drawn[6000]), "0.323455120 0.081565465");
}

#[test]
fn noise_has_its_distribution_and_is_independent() {
    let (scratch, _alone) = scratch();
    input(&scratch, "in.nc", Some([1, 25, 70]));
    for (kind, variance, fourth) in [("uniform", 1.0 / 3.0, 0.2), ("normal", 1.0, 3.0)] {
        let line = format!("perturb in.nc --variables T,QV,land/T --amplitude 1e-6 --noise {kind}");
        scratch.probe(&format!("{line} -o 1.nc --seed 1")).exits(0);
        scratch.probe(&format!("{line} -o 2.nc --seed 2")).exits(0);
        let drawn = noise(&scratch, "1.nc", "T", 1e-6);
        let moment = |power| mean(drawn.iter().map(|r| r.powi(power)));
        assert!(moment(1).abs() < 0.04, "{kind}");
        assert!((moment(2) / variance - 1.0).abs() < 0.06, "{kind}");
        assert!((moment(4) / fourth - 1.0).abs() < 0.15, "{kind}");
        let others = [("1.nc", "QV"), ("1.nc", "land/T"), ("2.nc", "T")];
        let others = others.map(|(file, name)| noise(&scratch, file, name, 1e-6));
        for other in others.iter().map(Vec::as_slice).chain([&drawn[1..]]) {
            assert!(mean(drawn.iter().zip(other).map(|(a, b)| a * b)).abs() < 0.05 * variance);
        }
    }
}

#[test]
fn ulps_move_every_cell_by_whole_steps() {
    let (scratch, _alone) = scratch();
    input(&scratch, "in.nc", None);
    let line = "perturb in.nc -o out.nc --variables T,single,packed --noise ulps --amplitude 2";
    scratch.probe(&format!("{line} --seed 1")).exits(0);
    // All values lie between 128 and 256.
    for (name, step) in [("T", 2f64.powi(-45)), ("single", 2f64.powi(-16)), ("packed", 1.0)] {
        let [old, new] = ["in.nc", "out.nc"].map(|file| values(&scratch, file, name));
        let moves = new.iter().zip(&old).skip(SPECIAL.len()).map(|(a, b)| ((a - b) / step) as i64);
        assert_eq!(std::collections::BTreeSet::from_iter(moves), [-2, -1, 1, 2].into(), "{name}");
        assert!(name == "packed" || bits(&new[..SPECIAL.len()]) == bits(&old[..SPECIAL.len()]));
    }
}

#[test]
fn the_default_follows_the_type_and_packed_noise_is_physical() {
    let (scratch, _alone) = scratch();
    input(&scratch, "in.nc", None);
    scratch.probe("perturb in.nc -o out.nc --variables T,single --seed 1").exits(0).says("1e-6");
    scratch.probe("perturb in.nc -o out.nc --variables packed --amplitude 1e-3 --seed 1").exits(0);
    let stored = values(&scratch, "out.nc", "packed");
    assert_eq!(stored.into_iter().fold(0.0, f64::max), 5025.0);
    scratch
        .probe("perturb in.nc -o out.nc --variables packed --noise ulps --seed 1 --missing 5000")
        .exits(2)
        .says("zero or missing everywhere");
}

#[test]
fn what_would_not_work_is_refused_and_nothing_is_lost() {
    let (scratch, _alone) = scratch();
    input(&scratch, "in.nc", None);
    let bytes = std::fs::read(scratch.path("in.nc")).unwrap();
    scratch.write("cut.nc", &bytes[..bytes.len() - 100]);
    scratch.write("state.bin", [0, 1, 2, 3]);
    scratch.write("out.nc", "precious");
    symlink("in.nc", scratch.path("link.nc")).unwrap();
    for (line, cause) in [
        ("in.nc -o out.nc --variables single --amplitude 1e-14", "use 1e-6 or more"),
        ("in.nc -o out.nc --variables T --amplitude 1e-17", "float64"),
        ("in.nc -o out.nc --variables T --amplitude 0", "above 0"),
        ("in.nc -o out.nc --variables T --amplitude nan", "above 0"),
        ("in.nc -o out.nc --variables T --amplitude 1e-14 --noise ulps", "whole number"),
        ("in.nc -o out.nc --variables T,dry", "dry is zero or missing everywhere"),
        ("in.nc -o out.nc --variables mask", "plain int32"),
        ("in.nc -o out.nc --variables packed", "packed into int16"),
        ("in.nc -o out.nc --variables qv", "did you mean 'QV'"),
        ("cut.nc -o out.nc --variables T", "cut.nc"),
        ("state.bin -o out.nc --variables T", "state.bin"),
        ("in.nc -o ./in.nc --variables T", "never overwrites"),
        ("in.nc -o . --variables T", "never overwrites"),
        ("link.nc -o in.nc --variables T", "never overwrites"),
    ] {
        scratch.probe(&format!("perturb {line} --seed 1")).exits(2).says(cause);
    }
    assert_eq!(scratch.read("out.nc"), "precious");
    assert_eq!(std::fs::read(scratch.path("in.nc")).unwrap(), bytes);
    assert_eq!(std::fs::read_dir(scratch.root()).unwrap().count(), 5);
}
