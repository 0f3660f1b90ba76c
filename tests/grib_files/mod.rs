//! GRIB files that ecCodes writes.
#![allow(dead_code, reason = "each test program uses a part")]

use std::process::Command;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::common::{Ended, Scratch};

/// Its simple packing.
pub const EDITION_1: &str = "edition 1";
pub const PACKINGS: [&str; 7] = [
    "grid_simple",
    "grid_ccsds",
    "grid_complex",
    "grid_complex_spatial_differencing",
    "grid_jpeg",
    "grid_png",
    EDITION_1,
];

pub const NX: usize = 120;
pub const NY: usize = 75;
pub const MISSING: f64 = 9999.0;

pub fn eccodes(scratch: &Scratch, line: &str) -> String {
    let mut words = line.split_whitespace();
    let mut command = Command::new(words.next().unwrap());
    Ended::of(command.args(words).current_dir(scratch.root())).exits(0).stdout
}

/// A constant field at 850 hPa on a regular grid, valid on 1 March 2024, for ecCodes to start from.
pub fn seed_message() -> Vec<u8> {
    let section = |number: u8, len: usize, parts: &[(usize, &[u8])]| {
        let mut bytes = vec![0; len];
        bytes[..4].copy_from_slice(&(len as u32).to_be_bytes());
        bytes[4] = number;
        for (octet, part) in parts {
            bytes[octet - 1..][..part.len()].copy_from_slice(part);
        }
        bytes
    };
    let [nx, ny, points] = [NX, NY, NX * NY].map(|n| (n as u32).to_be_bytes());
    let [east, north, step] = [NX - 1, NY - 1, 1].map(|n| (n as u32 * 1_000_000).to_be_bytes());
    let grid: [(usize, &[u8]); 10] = [
        (7, &points),
        (15, &[6]),
        (31, &nx),
        (35, &ny),
        (47, &north),
        (55, &[48]),
        (60, &east),
        (64, &step),
        (68, &step),
        (72, &[0]),
    ];
    let body = [
        section(1, 21, &[(7, &[78]), (10, &[20]), (13, &[7, 232, 3, 1])]),
        section(3, 72, &grid),
        section(4, 34, &[(18, &[1]), (23, &[100]), (25, &85000u32.to_be_bytes()), (29, &[255; 6])]),
        section(5, 21, &[(6, &points)]),
        section(6, 6, &[(6, &[255])]),
        section(7, 5, &[]),
    ]
    .concat();
    [b"GRIB\0\0\0\x02", &(body.len() as u64 + 20).to_be_bytes()[..], &body, b"7777"].concat()
}

/// Has ecCodes apply `rules` to the seed message; each `write` adds a message to the result.
pub fn written(scratch: &Scratch, rules: &str) -> std::path::PathBuf {
    scratch.write("seed", seed_message());
    scratch.write("rules", rules);
    eccodes(scratch, "grib_filter -o out rules seed");
    scratch.path("out")
}

/// Smooth, flat, nearly flat and noisy stretches, so that every code of CCSDS is used.
pub fn field_rule(packing: &str, width: u32, masked: bool) -> String {
    let mut random = ChaCha8Rng::seed_from_u64(2);
    let values = (0..NX * NY).map(|cell| match cell / 700 {
        _ if masked && (cell % 13 == 0 || cell / 100 == 7) && cell < 5000 => MISSING,
        0 | 1 => 280.0 + 20.0 * (cell as f64 / 50.0).sin(),
        2 => random.random_range(250.0..310.0),
        3 => 280.0 + 0.001 * f64::from(cell % 19 == 0),
        4 => 250.0 + 60.0 * f64::from(cell % 200 == 0),
        12 => 270.0 + random.random::<f64>(),
        _ => 250.0,
    });
    let values: Vec<_> = values.map(|value| format!("{value:.9}")).collect();
    let (values, bitmap) = (values.join(","), u8::from(masked));
    let (edition, packing) = if packing == EDITION_1 { (1, "grid_simple") } else { (2, packing) };
    let edition = to_edition(edition);
    format!(
        "{edition}set packingType = \"grid_simple\"; set bitmapPresent = {bitmap}; set bitsPerValue = {width};
         set values = {{{values}}}; set packingType = \"{packing}\"; write;"
    )
}

/// The rules for that. Left to itself, ecCodes turns the seed into one of DWD's kinds of analysis.
pub fn to_edition(edition: u8) -> &'static str {
    if edition == 1 { "set edition = 1; set timeRangeIndicator = 0;" } else { "" }
}
