//! The same values give the same table, bit for bit, however they are stored and whoever reads them.

mod common;
mod synthetic;

use std::path::Path;

use common::{Ended, Scratch};
use netcdf::{Endianness, Options};
use probe::internal::{Number, Region, Scalar, unravel};
use probe::with_scalar;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// A variable's values in the order time, lev, lat, lon.
struct Field {
    scalar: Scalar,
    shape: [usize; 4],
    values: Vec<f64>,
    fill: Option<f64>,
    packed: bool,
}

const NAMES: [&str; 4] = ["time", "lev", "lat", "lon"];

impl Field {
    fn random(random: &mut ChaCha8Rng, shape: [usize; 4]) -> Self {
        let scalar = *[&Scalar::NUMERIC[..], &[Scalar::F32; 4], &[Scalar::F64; 4]]
            .concat()
            .choose(random)
            .unwrap();
        let fill = random
            .random_bool(0.5)
            .then_some(if scalar.is_float() && random.random_bool(0.3) { f64::NAN } else { 50.0 });
        let odd = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 1e20, -9e33, -0.0, 50.0];
        let rate = *[0.0, 0.0005, 0.3].choose(random).unwrap();
        let value = |_| match random.random_bool(rate) {
            true if scalar.is_float() => *odd.choose(random).unwrap(),
            _ => random.random_range(0.0..120.0) - 20.0 * f64::from(scalar.is_float()),
        };
        let values = (0..shape.iter().product())
            .map(value)
            .map(|value| with_scalar!(scalar, T => T::narrow(value).widen()))
            .collect();
        Self { scalar, shape, values, fill, packed: random.random_bool(0.2) }
    }

    /// The valid, missing and non-finite cells of a row, by a plain loop.
    fn expected(&self, row: usize) -> (Vec<f64>, usize, usize) {
        let cells = self.shape[2] * self.shape[3];
        let is_marker = |value: f64| [1e20f32, 9e33].contains(&(value.abs() as f32));
        let is_fill = |value: f64| {
            self.fill.is_some_and(|fill| fill == value || fill.is_nan() && value.is_nan())
        };
        let (missing, present): (Vec<f64>, Vec<f64>) =
            self.values[row * cells..][..cells].iter().partition(|&&v| is_marker(v) || is_fill(v));
        let valid: Vec<_> = present
            .iter()
            .filter(|v| v.is_finite())
            .map(|v| if self.packed { v * 0.25 + 7.0 } else { *v })
            .collect();
        let nonfinite = present.len() - valid.len();
        (valid, missing.len(), nonfinite)
    }

    /// In a random format, order of dimensions, chunking and so on. Perhaps only a corner is written.
    fn write(&self, path: &Path, random: &mut ChaCha8Rng, partly: bool) {
        let is_classic_type =
            [Scalar::I8, Scalar::I16, Scalar::I32, Scalar::F32, Scalar::F64].contains(&self.scalar);
        let formats = [
            Options::NETCDF4,
            Options::NETCDF4,
            Options::NETCDF4,
            Options::_64BIT_DATA,
            Options::_64BIT_OFFSET,
            Options::empty(),
        ];
        let format = random.random_range(0..if is_classic_type { 6 } else { 4 });
        let is_hdf5 = format < 3;
        let mut file = netcdf::create_with(path, formats.into_iter().nth(format).unwrap()).unwrap();
        // Latitude stays before longitude: the other way round is another grid.
        let mut order = [0, 1, 2, 3];
        order.shuffle(random);
        if order.iter().position(|&d| d == 2) > order.iter().position(|&d| d == 3) {
            order = order.map(|d| [0, 1, 3, 2][d]);
        }
        let unlimited = (is_hdf5 || order[0] == 0) && random.random_bool(0.6);
        for (d, name) in NAMES.into_iter().enumerate() {
            file.add_dimension(name, if d == 0 && unlimited { 0 } else { self.shape[d] }).unwrap();
        }
        file.add_variable::<i16>("time", &["time"]).unwrap();
        let shape = order.map(|d| self.shape[d]);
        with_scalar!(self.scalar, T => {
            let mut variable = file.add_variable::<T>("field", &order.map(|d| NAMES[d])).unwrap();
            if let Some(fill) = self.fill {
                variable.set_fill_value(T::narrow(fill)).unwrap();
            }
            if self.packed {
                variable.put_attribute("scale_factor", 0.25).unwrap();
                variable.put_attribute("add_offset", 7.0).unwrap();
            }
            if is_hdf5 && random.random_bool(0.8) {
                let least = |len: usize| if self.values.len() > 100_000 { len.div_ceil(5) } else { 1 };
                variable.set_chunking(&shape.map(|len| random.random_range(least(len)..=len))).unwrap();
                if random.random_bool(0.6) {
                    variable.set_compression(1, random.random()).unwrap();
                }
            }
            if is_hdf5 && random.random_bool(0.3) {
                variable.set_endianness(Endianness::Big).unwrap();
            }
            if !is_hdf5 {
                file.enddef().unwrap();
            }
            let region = Region::whole(&shape.map(|len| if partly { random.random_range(1..=len) } else { len }));
            let value = |position| {
                let (stored, mut index) = (unravel(position, &region.count), [0; 4]);
                (0..4).for_each(|d| index[order[d]] = stored[d]);
                T::narrow(self.values[Region::whole(&self.shape).offset_of(&index)])
            };
            let values: Vec<_> = (0..region.cells()).map(value).collect();
            file.variable_mut("field").unwrap().put_values(&values, (&region.start[..], &region.count[..])).unwrap();
        });
        file.variable_mut("time")
            .unwrap()
            .put_values(&Vec::from_iter(0..self.shape[0] as i16), 0..self.shape[0])
            .unwrap();
    }
}

/// The table's rows, without the line that says how it was read.
fn table(scratch: &Scratch, flags: &str, environment: (&str, &str)) -> String {
    let mut command =
        scratch.command(format!("stats out.nc -o table.csv {flags}").split_whitespace());
    assert_eq!(Ended::of(command.env(environment.0, environment.1)).exits(0).stderr, "");
    scratch.read("table.csv").split_once('\n').unwrap().1.to_owned()
}

const LIBRARY: (&str, &str) = ("PROBE_READER", "libnetcdf");

fn holds_for(seed: u64, shape: impl Fn(&mut ChaCha8Rng) -> [usize; 4]) {
    let (scratch, mut random) = (Scratch::new(), ChaCha8Rng::seed_from_u64(seed));
    let shape = shape(&mut random);
    let field = Field::random(&mut random, shape);
    field.write(&scratch.path("out.nc"), &mut random, false);
    let first = table(&scratch, "", LIBRARY);
    let rows: Vec<_> = synthetic::rows(&scratch, "table.csv")
        .into_iter()
        .filter(|row| row["variable"] == "field")
        .collect();
    assert_eq!(rows.len(), shape[0] * shape[1], "seed {seed}");
    for (number, row) in rows.iter().enumerate() {
        let (valid, missing, nonfinite) = field.expected(number);
        let found = |column: &str| row[column].parse::<f64>().ok();
        assert_eq!(
            ["valid", "missing", "nonfinite"].map(found),
            [valid.len(), missing, nonfinite].map(|n| Some(n as f64)),
            "seed {seed}"
        );
        assert_eq!(
            [found("min"), found("max")],
            [f64::min, f64::max].map(|pick| valid.iter().copied().reduce(pick)),
            "seed {seed}"
        );
        let mean = valid.iter().sum::<f64>() / valid.len() as f64;
        assert!(
            found("mean").map_or(valid.is_empty(), |found| (found - mean).abs() < 1e-10),
            "seed {seed}"
        );
    }
    for threads in ["1", "3"] {
        assert!(
            table(&scratch, "", ("RAYON_NUM_THREADS", threads)) == first,
            "seed {seed}, {threads} threads"
        );
        field.write(&scratch.path("out.nc"), &mut random, false);
    }
    field.write(&scratch.path("out.nc"), &mut random, true);
    let halo = if shape[2].min(shape[3]) > 3 { "--halo lat=1:2,lon=2:1" } else { "" };
    assert!(
        table(&scratch, halo, ("RAYON_NUM_THREADS", "2")) == table(&scratch, halo, LIBRARY),
        "seed {seed}, partly written"
    );
}

#[test]
fn random_small_files() {
    let shape = |random: &mut ChaCha8Rng| [4, 10, 40, 70].map(|most| random.random_range(1..=most));
    (0..60).for_each(|seed| holds_for(seed, shape));
}

#[test]
fn rows_longer_than_a_slab_or_a_segment() {
    (100..104).for_each(|seed| holds_for(seed, |_| [1, 6, 150, 601]));
    (104..106).for_each(|seed| holds_for(seed, |_| [1, 1, 1100, 2003]));
}

#[test]
fn many_rows_of_few_cells() {
    (200..203).for_each(|seed| holds_for(seed, |_| [700, 9, 2, 11]));
}

#[test]
fn checksums_groups_and_unusual_types() {
    let scratch = Scratch::new();
    let body = "types: compound pair { float re; double im; }; short enum phase { ice = 1, water = 5 }; int(*) ragged;
        dimensions: time = UNLIMITED; x = 3;
        variables: double summed(time, x); summed:_Fletcher32 = \"true\"; summed:_Shuffle = \"true\"; summed:_DeflateLevel = 1;
          float checked(time, x); checked:_Fletcher32 = \"true\";
          int compact(x); compact:_Storage = \"compact\";
          byte wrapped(x); wrapped:_Unsigned = \"true\";
          pair wave(x); phase state(x); string name(x); ragged list(x); double lone;
        data: summed = 1, 2, 6; checked = 1, 2, 9; compact = 4, 5, 6; wrapped = -2, 1, 0; lone = 8;
          wave = {1, 10}, {2, 20}, {3, 60}; state = ice, ice, water; name = \"a\", \"bb\", \"\"; list = {1}, {2, 3}, {4};
        group: ocean { dimensions: y = 2; variables: float salt(time, y, x); data: salt = 1, 2, 3, 4, 5, 6; }";
    synthetic::cdl(&scratch, "out.nc", body);
    assert_eq!(table(&scratch, "", LIBRARY), table(&scratch, "", ("RAYON_NUM_THREADS", "2")));
    let means: Vec<_> = synthetic::rows(&scratch, "table.csv")
        .iter()
        .map(|row| format!("{} {:.4}", row["variable"], row["mean"]))
        .collect();
    let expected = "checked 4.0, compact 5.0, list 0.0, lone 8.0, name 0.0, ocean/salt 3.5, state 2.33, summed 3.0, wave.im 30.0, wave.re 2.0, wrapped 85.0";
    assert_eq!(means.join(", "), expected);
    let roles = synthetic::rows(&scratch, "table.csv");
    assert_eq!([&roles[2]["role"], &roles[4]["role"]], ["bytes", "text"]);

    // The checksum has to be checked, not merely skipped.
    let mut bytes = std::fs::read(scratch.path("out.nc")).unwrap();
    let stored: Vec<_> = [1f32, 2.0, 9.0].iter().flat_map(|value| value.to_le_bytes()).collect();
    let at = bytes.windows(12).position(|window| window == stored).unwrap();
    bytes[at] ^= 1;
    scratch.write("out.nc", bytes);
    scratch.probe("stats out.nc").exits(2).says("checked from out.nc").says("wrong checksum");
}

#[test]
fn a_file_over_4_gb() {
    let scratch = Scratch::new();
    let mut file = netcdf::create_with(scratch.path("out.nc"), Options::_64BIT_DATA).unwrap();
    file.add_dimension("ncells", 600_000_000).unwrap();
    file.add_dimension("x", 3).unwrap();
    // SAFETY: nothing reads this variable. Without fill, it is a hole that takes no disk.
    unsafe { file.add_variable::<f64>("hole", &["ncells"]).unwrap().set_nofill().unwrap() };
    file.add_variable::<f64>("beyond", &["x"]).unwrap();
    file.enddef().unwrap();
    file.variable_mut("beyond").unwrap().put_values(&[1.0, 2.0, 6.0], ..).unwrap();
    drop(file);
    assert!(scratch.path("out.nc").metadata().unwrap().len() > 1 << 32);
    scratch.probe("stats out.nc -o table.csv --exclude hole").exits(0);
    assert_eq!(synthetic::rows(&scratch, "table.csv")[0]["mean"], "3.0");
}
