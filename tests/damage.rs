//! Cut and corrupt files never panic, hang or pass.

mod common;
mod synthetic;

use std::process::Command;

use common::{Ended, Scratch};
use probe::formats::run::Reading;
use probe::store;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

const BODY: &str = "dimensions: time = UNLIMITED; lev = 2; x = 4;
    variables: double time(time); time:units = \"days since 2000-01-01\"; float t(time, lev, x); t:_FillValue = 9.f;
      short p(time, x); p:scale_factor = 0.5; int ground(x);
    data: time = 1, 2; t = 1, 2, 3, 4, 5, 6, 7, 8, 8, 7, 6, 5, 4, 3, 2, 1; p = 1, 2, 3, 4, 5, 6, 7, 8; ground = 1, 2, 3, 4;";

fn samples(scratch: &Scratch) -> Vec<Vec<u8>> {
    synthetic::cdl(scratch, "out.nc", BODY);
    let copy = |flags: &[&str]| {
        Ended::of(
            Command::new("nccopy")
                .args(flags)
                .args(["out.nc", "copy.nc"])
                .current_dir(scratch.root()),
        )
        .exits(0);
        std::fs::read(scratch.path("copy.nc")).unwrap()
    };
    let table = |name: &str| {
        scratch.probe(&format!("stats out.nc -o {name}")).exits(0);
        std::fs::read(scratch.path(name)).unwrap()
    };
    vec![
        copy(&["-k1"]),
        copy(&["-k2"]),
        copy(&["-k5"]),
        copy(&["-k3"]),
        copy(&["-k3", "-d1", "-s"]),
        table("t.csv"),
        table("t.parquet"),
    ]
}

#[test]
fn a_cut_file_is_an_error() {
    let scratch = Scratch::new();
    for (number, sample) in samples(&scratch).iter().enumerate() {
        // The last cell of a CSV file repeats the one above it, so nothing is lost with that.
        let whole = if sample.starts_with(b"#") {
            sample.iter().rposition(|&byte| byte == b',').unwrap()
        } else {
            sample.len()
        };
        for len in (0..whole).rev().step_by(sample.len() / 300) {
            let error = store::load(&scratch.write("cut.nc", &sample[..len]), &Reading::default())
                .map(drop);
            assert!(
                error.is_err_and(|error| format!("{error:#}").contains("cut.nc")),
                "sample {number} at {len}"
            );
        }
    }
}

#[test]
fn a_corrupt_file_is_read_or_refused() {
    let rounds = std::env::var("PROBE_FUZZ_ROUNDS").map_or(600, |rounds| rounds.parse().unwrap());
    let (scratch, mut random) = (Scratch::new(), ChaCha8Rng::seed_from_u64(rounds));
    for (number, sample) in samples(&scratch).iter().enumerate() {
        let load = |bytes: &[u8]| {
            store::load(&scratch.write("bad.nc", bytes), &Reading::default())
                .map(|table| store::table::checksum(&table))
        };
        let (original, mut refused) = (load(sample).unwrap(), 0);
        // Much of an HDF5 file is empty room.
        let used: Vec<_> = (0..sample.len())
            .filter(|&at| sample[at.saturating_sub(8)..=at].iter().any(|&byte| byte != 0))
            .collect();
        for round in 0..rounds {
            let mut bytes = sample.clone();
            for _ in 0..random.random_range(1..3) {
                bytes[used[random.random_range(0..used.len())]] =
                    [0, 1, 0x7f, 0x80, 0xff, random.random()][random.random_range(0..6)];
            }
            match load(&bytes) {
                Err(_) => refused += 1,
                // NetCDF has no checksum of its values, but our tables have.
                Ok(read) => assert!(
                    number < 5 || read == original || !store::is_table(&scratch.path("bad.nc")),
                    "sample {number}, round {round}"
                ),
            }
        }
        assert!(refused > rounds / 10, "sample {number}");
    }
}

#[test]
fn absurd_sizes_are_refused_within_a_memory_cap() {
    let scratch = Scratch::new();
    let claims = [
        (
            "dimensions: lat = 2000000000; lon = 2000000000; variables: float f(lat, lon); f:_ChunkSizes = 10, 10;",
            "far more than",
        ),
        (
            "dimensions: time = 100000; lev = 8000; variables: float f(time, lev); f:_ChunkSizes = 10, 10;",
            "rows, and the limit is",
        ),
        (
            "dimensions: time = 900000000; variables: double time(time); time:_ChunkSizes = 10;",
            "more steps than the limit",
        ),
    ];
    for (body, words) in claims {
        synthetic::cdl(&scratch, "out.nc", body);
        let mut capped = Command::new("sh");
        capped
            .args(["-c", "ulimit -v 1000000; exec \"$0\" stats out.nc", common::PROBE])
            .env("RAYON_NUM_THREADS", "2");
        Ended::of(capped.current_dir(scratch.root())).exits(2).says("out.nc").says(words);
    }
}
