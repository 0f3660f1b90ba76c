//! Each pattern, planted at a random size, place and amplitude on top of rounding noise.
//!
//! `PROBE_EXPLAIN_ROUNDS=200` makes the search longer.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use crate::common::Scratch;

const STEPS: usize = 4;
/// The step at which the error begins.
const STEP: usize = 2;

/// A model with a temperature and a land mask. A mesh has the same cells in a random order, with
/// their coordinates, and stores its levels last.
struct World {
    scratch: Scratch,
    shape: [usize; 3],
    /// Each stored column's place on the grid.
    mesh: Option<Vec<usize>>,
    temp: Vec<f64>,
    land: Vec<f64>,
    /// The members' relative noise.
    noise: f64,
}

/// The value of a cell, from its level, y and x and from what it should be.
type Plant<'a> = Box<dyn Fn([usize; 3], f64) -> f64 + 'a>;

impl World {
    fn new(random: &mut ChaCha8Rng, is_mesh: bool) -> Self {
        let shape = [3..7, 24..50, 32..70].map(|range| random.random_range(range));
        let columns = shape[1] * shape[2];
        let mut order = Vec::from_iter(0..columns);
        order.sort_by_cached_key(|_| random.random::<u32>());
        let mean = random.random_range(100.0..300.0);
        let cells = 0..STEPS * shape[0] * columns;
        let world = Self {
            scratch: Scratch::new(),
            shape,
            mesh: is_mesh.then_some(order),
            temp: cells.map(|_| mean * random.random_range(0.5..1.5)).collect(),
            land: (0..columns).map(|_| random.random_bool(0.3).into()).collect(),
            noise: 10_f64.powf(random.random_range(-14.0..-11.0)),
        };
        world.write("ref", &world.temp);
        (1..4).for_each(|seed| world.write(&format!("m{seed}"), &world.noisy(random)));
        let derive = "tolerance --reference ref --members m1 m2 m3 -o baseline --amplitude";
        world.scratch.probe(&format!("{derive} {:e}", world.noise)).exits(0);
        world
    }

    fn noisy(&self, random: &mut ChaCha8Rng) -> Vec<f64> {
        let mut bell = || (0..6).map(|_| random.random_range(-0.7..0.7)).sum::<f64>();
        self.temp.iter().map(|value| value * (1.0 + self.noise * bell())).collect()
    }

    fn position(&self, step: usize, [z, y, x]: [usize; 3]) -> usize {
        ((step * self.shape[0] + z) * self.shape[1] + y) * self.shape[2] + x
    }

    fn at(&self, step: usize, cell: [usize; 3]) -> f64 {
        self.temp[self.position(step, cell)]
    }

    fn write(&self, run: &str, temp: &[f64]) {
        let [nz, ny, nx] = self.shape;
        let mut file = netcdf::create(self.scratch.path(&format!("{run}/out.nc"))).unwrap();
        let mut put = |name: &str, dimensions: &[(&str, usize)], values: Vec<f64>| {
            for &(name, len) in dimensions {
                if file.dimension(name).is_none() {
                    file.add_dimension(name, len).unwrap();
                }
            }
            let names = Vec::from_iter(dimensions.iter().map(|own| own.0));
            file.add_variable::<f64>(name, &names).unwrap().put_values(&values, ..).unwrap();
        };
        let (time, lev) = (("time", STEPS), ("lev", nz));
        let Some(order) = &self.mesh else {
            put("land", &[("lat", ny), ("lon", nx)], self.land.clone());
            return put("temp", &[time, lev, ("lat", ny), ("lon", nx)], temp.to_vec());
        };
        let cells = ("ncells", order.len());
        put("clon", &[cells], order.iter().map(|at| (at % nx) as f64).collect());
        put("clat", &[cells], order.iter().map(|at| (at / nx) as f64).collect());
        put("land", &[cells], order.iter().map(|&at| self.land[at]).collect());
        let stored = (0..temp.len()).map(|at| {
            let (step, column) = (at / nz / cells.1, order[at / nz % cells.1]);
            temp[self.position(step, [at % nz, column / nx, column % nx])]
        });
        put("temp", &[time, cells, lev], stored.collect());
    }

    /// The best pattern of a candidate whose error is everywhere one step later.
    fn explain(&self, random: &mut ChaCha8Rng, plant: Plant) -> Value {
        let (mut temp, [nz, ny, nx]) = (self.noisy(random), self.shape);
        for at in 0..nz * ny * nx {
            let cell = [at / nx / ny, at / nx % ny, at % nx];
            let position = self.position(STEP, cell);
            temp[position] = plant(cell, temp[position]);
            temp[self.position(STEP + 1, cell)] += random.random_range(-1.0..1.0);
        }
        self.write("new", &temp);
        let explain = "explain --baseline baseline --reference ref --candidate new --format json";
        let found = self.scratch.probe(explain).exits(1).json();
        assert_eq!(
            (&found["first"]["variable"], &found["first"]["step"]),
            (&json!("temp"), &json!(STEP))
        );
        found["patterns"][0].clone()
    }

    /// A relative error far enough above the noise to be sure of.
    fn amplitude(&self, random: &mut ChaCha8Rng) -> f64 {
        let size = 10_f64.powf(random.random_range((3e3 * self.noise).log10()..-1.0));
        if random.random() { size } else { -size }
    }
}

/// An error of uneven size in the cells that are `hit`.
fn within<'a>(amplitude: f64, hit: impl Fn([usize; 3]) -> bool + 'a) -> Plant<'a> {
    Box::new(move |cell, old| {
        let uneven = 1.0 + (old * 1e3).fract();
        if hit(cell) { old * (1.0 + amplitude * uneven) } else { old }
    })
}

/// What can be planted on any grid, each with what has to be found.
fn anywhere<'a>(world: &'a World, random: &mut ChaCha8Rng) -> Vec<(Plant<'a>, Value)> {
    let ([nz, ny, nx], size) = (world.shape, world.amplitude(random));
    let level = random.random_range(0..nz);
    // Of neither the size of float32's rounding, nor confined.
    let wide = if (1e-10..1e-6).contains(&size.abs()) { 1e-4 } else { size };
    let (cy, cx) = (random.random_range(10..ny - 10), random.random_range(10..nx - 10));
    let cells = Vec::from_iter((0..random.random_range(1..4)).map(|at| {
        [
            random.random_range(0..nz),
            random.random_range(5..ny - 5),
            5 + 8 * at + random.random_range(0..3),
        ]
    }));
    let count = cells.len();
    vec![
        (
            within(size, move |cell| cells.contains(&cell)),
            json!({"kind": "few-cells", "cells": count}),
        ),
        (within(size, move |[z, ..]| z == level), json!({"kind": "level", "level": level})),
        (
            within(size, move |[_, y, x]| world.land[y * nx + x] == 1.0),
            json!({"kind": "mask", "variable": "land", "value": 1.0, "equal": true}),
        ),
        (Box::new(move |_, old| old * (1.0 + size)), json!({"kind": "scale", "change": size})),
        (
            Box::new(move |_, old| old + 200.0 * size),
            json!({"kind": "offset", "offset": 200.0 * size}),
        ),
        (
            Box::new(move |cell, old| old + 5.0 * size * (old - world.at(STEP - 1, cell))),
            json!({"kind": "tendency", "change": 5.0 * size}),
        ),
        (
            Box::new(|cell, _| world.at(STEP - 1, cell)),
            json!({"kind": "shift", "dimension": null, "by": 1}),
        ),
        (
            Box::new(move |[z, y, x], _| world.at(STEP, [nz - 1 - z, y, x])),
            json!({"kind": "flip", "dimension": "lev"}),
        ),
        (
            Box::new(|_, old| f64::from(old as f32)),
            json!({"kind": "single-precision", "rounded": true}),
        ),
        (
            Box::new(|_, old| old + f64::from((0.7 * old) as f32) - 0.7 * old),
            json!({"kind": "single-precision", "rounded": false}),
        ),
        (Box::new(|_, _| 0.0), json!({"kind": "constant", "value": 0})),
        (within(wide, |_| true), json!({"kind": "everywhere"})),
        (
            within(size, move |[_, y, x]| y.abs_diff(cy) + x.abs_diff(cx) < 5),
            json!({"kind": "none"}),
        ),
    ]
}

fn on_a_grid<'a>(world: &'a World, random: &mut ChaCha8Rng) -> Vec<(Plant<'a>, Value)> {
    let ([_, ny, nx], size) = (world.shape, world.amplitude(random));
    let (width, last) = (random.random_range(1..4), random.random::<bool>());
    let (period, by) = (random.random_range(2..nx / 5), random.random_range(1..4));
    let (first, seam) = (random.random_range(0..period), random.random_range(8..16));
    let block = (random.random_range(65..130)..).find(|block| block % nx != 0).unwrap();
    vec![
        (
            within(size, move |[_, y, _]| if last { y >= ny - width } else { y < width }),
            json!({"kind": "edge", "sides": [{"dimension": "lat", "last": last, "width": width}]}),
        ),
        (
            within(size, move |[_, y, x]| y == seam || x == seam || x == seam + 1),
            json!({"kind": "edge", "seams": [
                {"dimension": "lat", "indices": [seam]}, {"dimension": "lon", "indices": [seam, seam + 1]}
            ]}),
        ),
        (
            within(size, move |[.., x]| x % period == first),
            json!({"kind": "stride", "dimensions": ["lon"], "period": period, "first": first}),
        ),
        (
            within(size, move |[_, y, x]| (y * nx + x) % block == 40),
            json!({"kind": "stride", "dimensions": ["lat", "lon"], "period": block, "first": 40}),
        ),
        (
            Box::new(move |[z, y, x], _| world.at(STEP, [z, y, (x + nx - by) % nx])),
            json!({"kind": "shift", "dimension": "lon", "by": by}),
        ),
        (
            Box::new(move |[.., x], old| if x == nx - 1 { f64::NAN } else { old }),
            json!({"kind": "edge", "sides": [{"dimension": "lon", "last": true, "width": 1}]}),
        ),
    ]
}

fn on_a_mesh<'a>(world: &'a World, random: &mut ChaCha8Rng) -> Vec<(Plant<'a>, Value)> {
    let ([_, ny, nx], size) = (world.shape, world.amplitude(random));
    let stored = move |[_, y, x]: [usize; 3]| {
        world.mesh.iter().flatten().position(|&at| at == y * nx + x).unwrap()
    };
    let (period, rest) = (random.random_range(2..150), random.random_range(5..150));
    let first = random.random_range(0..period);
    vec![
        (
            within(size, |[.., x]| x == 0),
            json!({"kind": "edge", "sides": [{"dimension": "clon", "last": false, "width": null}]}),
        ),
        (
            within(size, move |[_, y, x]| x == nx / 3 + y / 4 || y == ny / 3 + x / 8),
            json!({"kind": "edge", "sides": [], "seams": []}),
        ),
        (
            within(size, move |cell| stored(cell) >= ny * nx - rest),
            json!({"kind": "edge", "sides": [{"dimension": "ncells", "last": true, "width": rest}]}),
        ),
        (
            within(size, move |cell| stored(cell) % period == first),
            json!({"kind": "stride", "dimensions": ["ncells"], "period": period, "first": first}),
        ),
    ]
}

fn agrees(found: &Value, expected: &Value) -> bool {
    expected.as_object().unwrap().iter().all(|(key, value)| {
        match (found[key].as_f64(), value.as_f64()) {
            (Some(found), Some(size)) => {
                (found - size).abs() <= if value.is_f64() { 0.01 * size.abs() } else { 0.0 }
            }
            _ => found[key] == *value,
        }
    })
}

#[test]
fn planted_patterns_are_named_with_their_numbers() {
    let rounds = std::env::var("PROBE_EXPLAIN_ROUNDS").map_or(4, |own| own.parse().unwrap());
    let mut wrong = Vec::new();
    for seed in 0..rounds {
        let random = &mut ChaCha8Rng::seed_from_u64(seed);
        let world = World::new(random, seed % 2 == 1);
        let own = if world.mesh.is_some() { on_a_mesh } else { on_a_grid };
        for (plant, expected) in anywhere(&world, random).into_iter().chain(own(&world, random)) {
            let found = world.explain(random, plant);
            if !agrees(&found, &expected) {
                wrong.push(format!("seed {seed}, {:?}: {found} for {expected}", world.shape));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn an_error_that_follows_the_roughness_of_a_coastal_current_is_no_edge() {
    let random = &mut ChaCha8Rng::seed_from_u64(5);
    let mut world = World::new(random, false);
    let nx = world.shape[2];
    let current = |x: usize| 100.0 * (-(x as f64)).exp() + 0.01 * (0.3 * x as f64).sin();
    world.temp.iter_mut().enumerate().for_each(|(at, own)| *own = 280.0 + current(at % nx));
    world.write("ref", &world.temp);
    (1..4).for_each(|seed| world.write(&format!("m{seed}"), &world.noisy(random)));
    let derive = "tolerance --reference ref --members m1 m2 m3 -o baseline --amplitude";
    world.scratch.probe(&format!("{derive} {:e}", world.noise)).exits(0);
    // A wrong viscosity acts in every cell, by the second difference.
    let bend = |x: usize| current(x) - 2.0 * current(x + 1) + current(x + 2);
    let viscous = world.explain(random, Box::new(|[.., x], old| old + 1e-2 * bend(x)));
    assert_eq!(viscous["kind"], "everywhere");
    let skipped = |[.., x]: [usize; 3], old| old + if x == 0 { 1.0 } else { 1e-3 * bend(x) };
    assert_eq!(world.explain(random, Box::new(skipped))["kind"], "edge");
    // A stale halo is an edge there all the same, until it has spread.
    assert_eq!(world.explain(random, within(1e-2, |[.., x]| x < 2))["kind"], "edge");
}
