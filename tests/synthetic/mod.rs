//! Small model runs with known values, written through libnetcdf.

// Each test program uses its own part of this.
#![allow(dead_code)]

use std::collections::{BTreeMap, HashMap};
use std::process::Command;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::common::{Ended, Scratch};

pub const STEPS: usize = 5;
pub const LEVELS: usize = 3;
pub const LAT: usize = 12;
pub const LON: usize = 16;
pub const FILL: f64 = -999.0;

/// Writes `name` from CDL text, as NetCDF-4.
pub fn cdl(scratch: &Scratch, name: &str, body: &str) {
    let text = scratch.write(".source.cdl", format!("netcdf file {{ {body} }}"));
    Ended::of(Command::new("ncgen").args(["-k", "nc4", "-o"]).arg(scratch.path(name)).arg(text))
        .exits(0);
}

/// The rows of a CSV table, by column name.
pub fn rows(scratch: &Scratch, name: &str) -> Vec<HashMap<String, String>> {
    let mut reader =
        csv::ReaderBuilder::new().comment(Some(b'#')).from_path(scratch.path(name)).unwrap();
    reader.deserialize().map(Result::unwrap).collect()
}

/// A cell's step, level, and place in its level.
#[derive(Clone, Copy)]
pub struct At {
    pub step: usize,
    pub level: usize,
    pub cell: usize,
}

/// Fields on (time, lev, lat, lon), which a test edits before they are written.
pub struct Run {
    pub fields: BTreeMap<&'static str, Vec<f64>>,
    pub times: Vec<f64>,
    pub levels: Vec<f64>,
    pub units: &'static str,
    /// The fields that are stored as float32, and as int32.
    pub single: Vec<&'static str>,
    pub integer: Vec<&'static str>,
    pub single_levels: bool,
    seed: u64,
}

impl Run {
    /// Seed 0 is the reference. The others have noise of 1e-14 that triples at each step.
    pub fn new(seed: u64) -> Self {
        let times = (0..STEPS).map(|step| 0.1 * step as f64).collect();
        let (single, integer) = (Vec::new(), Vec::new());
        let run = Self {
            fields: BTreeMap::new(),
            times,
            levels: vec![0.1, 0.5, 0.9],
            units: "K",
            single,
            integer,
            single_levels: false,
            seed,
        };
        run.with("temp", |at, pattern, noise| {
            (280.0 + 20.0 * pattern) * (1.0 + 1e-14 * 3f64.powi(at.step as i32) * noise)
        })
    }

    /// Adds a field from each cell's place, a pattern that all runs share, and this run's noise.
    /// Both lie between -1 and 1, and the reference's noise is 0.
    pub fn with(mut self, name: &'static str, value: impl Fn(At, f64, f64) -> f64) -> Self {
        let salt = self.fields.len() as u64;
        let (mut pattern, mut noise) =
            (ChaCha8Rng::seed_from_u64(salt), ChaCha8Rng::seed_from_u64(1000 * self.seed + salt));
        let strength = f64::from(self.seed != 0);
        let values = places()
            .map(|at| {
                value(at, pattern.random_range(-1.0..1.0), strength * noise.random_range(-1.0..1.0))
            })
            .collect();
        self.fields.insert(name, values);
        self
    }

    pub fn change(mut self, name: &str, change: impl Fn(At, f64) -> f64) -> Self {
        self.fields
            .get_mut(name)
            .unwrap()
            .iter_mut()
            .zip(places())
            .for_each(|(value, at)| *value = change(at, *value));
        self
    }

    /// Sets one cell.
    pub fn put(self, name: &str, place: (usize, usize, usize), value: f64) -> Self {
        self.change(name, |at, old| if (at.step, at.level, at.cell) == place { value } else { old })
    }

    pub fn edit(mut self, edit: impl FnOnce(&mut Self)) -> Self {
        edit(&mut self);
        self
    }

    /// Writes as many steps as `times` has.
    pub fn write(&self, scratch: &Scratch, name: &str) {
        let mut file = netcdf::create_with(scratch.path(name), netcdf::Options::NETCDF4).unwrap();
        for (dimension, len) in
            [("time", self.times.len()), ("lev", LEVELS), ("lat", LAT), ("lon", LON)]
        {
            file.add_dimension(dimension, len).unwrap();
        }
        let mut time = file.add_variable::<f64>("time", &["time"]).unwrap();
        time.put_attribute("units", "days since 2024-01-01").unwrap();
        time.put_values(&self.times, ..).unwrap();
        let levels = if self.single_levels {
            file.add_variable::<f32>("lev", &["lev"])
        } else {
            file.add_variable::<f64>("lev", &["lev"])
        };
        levels.unwrap().put_values(&self.levels, ..).unwrap();
        for (name, values) in &self.fields {
            macro_rules! add {
                ($type:ty) => {{
                    let mut field =
                        file.add_variable::<$type>(name, &["time", "lev", "lat", "lon"]).unwrap();
                    field.set_fill_value(FILL as $type).unwrap();
                    field.put_attribute("units", self.units).unwrap();
                    field
                        .put_values(
                            &Vec::from_iter(
                                values[..field.len()].iter().map(|&value| value as $type),
                            ),
                            ..,
                        )
                        .unwrap();
                }};
            }
            match () {
                () if self.single.contains(name) => add!(f32),
                () if self.integer.contains(name) => add!(i32),
                () => add!(f64),
            }
        }
    }
}

fn places() -> impl Iterator<Item = At> {
    (0..STEPS * LEVELS * LAT * LON).map(|i| At {
        step: i / (LEVELS * LAT * LON),
        level: i / (LAT * LON) % LEVELS,
        cell: i % (LAT * LON),
    })
}

/// A scratch folder with `ref/`, and members `m1/` and so on.
pub struct Case {
    pub scratch: Scratch,
    pub members: String,
}

impl Case {
    pub fn new(members: u64, make: impl Fn(u64) -> Run) -> Self {
        let scratch = Scratch::new();
        make(0).write(&scratch, "ref/out.nc");
        (1..=members).for_each(|seed| make(seed).write(&scratch, &format!("m{seed}/out.nc")));
        Self { scratch, members: (1..=members).map(|seed| format!("m{seed} ")).collect() }
    }

    /// Ten members, and their baseline in `baseline/`.
    pub fn derived(make: impl Fn(u64) -> Run) -> Self {
        let case = Self::new(10, make);
        case.tolerance("").exits(0);
        case
    }

    pub fn tolerance(&self, flags: &str) -> Ended {
        self.scratch.probe(&format!(
            "tolerance --reference ref --members {} -o baseline {flags}",
            self.members
        ))
    }

    pub fn check(&self, candidate: Run) -> Ended {
        self.check_with(candidate, "--factor 5")
    }

    pub fn check_with(&self, candidate: Run, flags: &str) -> Ended {
        candidate.write(&self.scratch, "candidate/out.nc");
        self.scratch.probe(&format!("check --baseline baseline --candidate candidate {flags}"))
    }
}
