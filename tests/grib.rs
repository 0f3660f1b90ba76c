//! GRIB2 is read as ecCodes reads it.

mod common;

use std::path::Path;
use std::process::Command;

use common::{Ended, Scratch};
use probe::internal::{Dataset, Encoding, Region, is_grib, open_grib};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

const NX: usize = 120;
const NY: usize = 75;
const MISSING: f64 = 9999.0;

fn eccodes(scratch: &Scratch, line: &str) -> String {
    let mut words = line.split_whitespace();
    let mut command = Command::new(words.next().unwrap());
    Ended::of(command.args(words).current_dir(scratch.root())).exits(0).stdout
}

/// A constant field at 850 hPa on a regular grid, valid on 1 March 2024, for ecCodes to start from.
fn seed_message() -> Vec<u8> {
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
fn written(scratch: &Scratch, rules: &str) -> std::path::PathBuf {
    scratch.write("seed", seed_message());
    scratch.write("rules", rules);
    eccodes(scratch, "grib_filter -o out rules seed");
    scratch.path("out")
}

/// Smooth, flat, nearly flat and noisy stretches, so that every code of CCSDS is used.
fn field_rule(packing: &str, width: u32, masked: bool) -> String {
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
    format!(
        "set packingType = \"grid_simple\"; set bitmapPresent = {bitmap}; set bitsPerValue = {width};
         set values = {{{values}}}; set packingType = \"{packing}\"; write;"
    )
}

fn read(dataset: &Dataset, name: &str, region: Option<Region>) -> anyhow::Result<Vec<f64>> {
    let at = dataset.position(name).unwrap_or_else(|| panic!("{:?}", names(dataset)));
    let region = region.unwrap_or_else(|| Region::whole(&dataset.variables[at].shape()));
    let mut values = vec![0.0; region.cells()];
    dataset.open()?.read(at, &region, bytemuck::cast_slice_mut(&mut values))?;
    Ok(values)
}

fn names(dataset: &Dataset) -> Vec<&str> {
    dataset.variables.iter().map(|variable| &*variable.name).collect()
}

fn refusal(path: &Path) -> String {
    format!("{:#}", open_grib(path).err().expect("a refusal"))
}

const PACKINGS: [&str; 4] =
    ["grid_simple", "grid_ccsds", "grid_complex", "grid_complex_spatial_differencing"];

#[test]
fn every_packing_gives_the_values_of_eccodes() {
    let scratch = Scratch::new();
    for (packing, masked) in PACKINGS.into_iter().flat_map(|p| [(p, false), (p, true)]) {
        let mut rules = String::new();
        let widths = [3, 11, 16, 24];
        for (level, width) in widths.iter().enumerate() {
            rules += &format!("set level = {level}; {}", field_rule(packing, *width, masked));
        }
        let dataset = open_grib(&written(&scratch, &rules)).unwrap();
        assert!(
            eccodes(&scratch, "grib_get -p packingType out").lines().all(|p| p.trim() == packing)
        );
        let listing = eccodes(&scratch, "grib_get_data -m nan -F %.17g out");
        let last_column = listing.lines().filter_map(|line| line.split_whitespace().last());
        let truth: Vec<f64> = last_column.filter_map(|text| text.parse().ok()).collect();
        let values = read(&dataset, "t_pressure", None).unwrap();
        assert_eq!((values.len(), truth.len()), (4 * NX * NY, 4 * NX * NY));
        assert_eq!(values[0].is_nan(), masked);
        for (cell, (ours, theirs)) in values.iter().zip(truth).enumerate() {
            let same = (ours - theirs).abs() < 1e-12 || (ours.is_nan() && theirs.is_nan());
            assert!(same, "{packing} {masked} cell {cell}: {ours} is not {theirs}");
        }

        let part = Region { start: vec![0, 1, 3, 5], count: vec![1, 2, 4, 7] };
        let mut expected = vec![0.0; part.cells()];
        let whole = (&Region::whole(&[1, 4, NY, NX]), bytemuck::cast_slice(&values));
        part.copy(8, whole, (&part, bytemuck::cast_slice_mut(&mut expected)));
        let found = read(&dataset, "t_pressure", Some(part)).unwrap();
        assert_eq!(format!("{found:?}"), format!("{expected:?}"));

        let scales = eccodes(&scratch, "grib_get -p binaryScaleFactor,decimalScaleFactor out");
        let powers: Vec<i32> = scales.split_whitespace().map(|n| n.parse().unwrap()).collect();
        let steps = powers.chunks(2).map(|p| 2f64.powi(p[0]) / 10f64.powi(p[1])).collect();
        assert_eq!(dataset.variables.last().unwrap().encoding, Encoding::Grib(steps));
    }
}

#[test]
fn fields_are_stacked_by_valid_time_and_level() {
    let scratch = Scratch::new();
    let field = |value: u32, keys: &str| format!("{keys}; set offsetValuesBy = {value}; write;");
    let rules = [
        field(1, "set forecastTime = 6; set level = 850"),
        field(1, "set level = 500"),
        field(1, "set forecastTime = 0"),
        field(1, "set level = 500"),
        field(
            1,
            "set productDefinitionTemplateNumber = 8; set stepType = \"accum\"; set stepRange = \"0-6\"",
        ),
    ];
    let dataset = open_grib(&written(&scratch, &rules.concat())).unwrap();
    let firsts = |name| {
        let values = read(&dataset, name, None).unwrap();
        format!("{:?}", values.iter().step_by(NX * NY).collect::<Vec<_>>())
    };
    assert_eq!(read(&dataset, "time", None).unwrap(), [1709251200.0, 1709272800.0]);
    assert_eq!(read(&dataset, "t_pressure_level", None).unwrap(), [50000.0, 85000.0]);
    assert_eq!(firsts("t_pressure"), "[3.0, NaN, 2.0, 1.0]");
    assert_eq!(firsts("t_pressure#2"), "[4.0, NaN]");
    assert_eq!(firsts("t_pressure_sum"), "[NaN, 5.0]");
}

#[test]
fn each_product_template_gives_its_level_and_time() {
    let scratch = Scratch::new();
    let instants = [0, 1, 2, 5, 6, 7, 15, 40, 41, 45, 48, 49, 55, 57, 58, 59, 60, 70, 71, 76, 77];
    let periods = [8, 9, 10, 11, 12, 42, 43, 46, 61, 67, 68, 72, 73, 78, 79];
    let mut rules = String::new();
    for template in instants.iter().chain(&periods) {
        let time = match periods.contains(template) {
            true => "set typeOfStatisticalProcessing = 2; set stepRange = \"24-30\"",
            false => "set forecastTime = 30",
        };
        rules += &format!(
            "set productDefinitionTemplateNumber = {template}; {time}; write \"out{template}\";"
        );
    }
    written(&scratch, &rules);
    for template in instants.iter().chain(&periods) {
        let dataset = open_grib(&scratch.path(&format!("out{template}"))).unwrap();
        let name = *names(&dataset).last().unwrap();
        assert_eq!(name.ends_with("_max"), periods.contains(template), "{template}: {name}");
        assert_eq!(read(&dataset, "time", None).unwrap(), [1709359200.0], "{template}");
        assert_eq!(
            read(&dataset, &format!("{name}_level"), None).unwrap(),
            [85000.0],
            "{template}"
        );
    }
}

#[test]
fn what_is_not_supported_is_named() {
    let scratch = Scratch::new();
    let message = seed_message();
    let packing = 16 + 21 + 72 + 34;
    for (at, bytes, cause) in [
        (7, &[1][..], "GRIB edition 1"),
        (packing + 10, &[40], "JPEG 2000 packing (template 5.40)"),
        (packing + 11, &f32::NAN.to_be_bytes(), "not finite"),
        (packing - 34 + 8, &[20], "product template 4.20"),
        (16 + 21 + 6, &[255; 4], "4294967295 points"),
    ] {
        let mut changed = message.clone();
        changed[at..][..bytes.len()].copy_from_slice(bytes);
        assert!(is_grib(&changed));
        let error = refusal(&scratch.write("odd.grb", changed));
        assert!(error.contains(cause) && error.contains("odd.grb"), "{error}");
    }
}

#[test]
fn a_cut_file_or_a_lost_message_is_an_error() {
    let scratch = Scratch::new();
    let message = seed_message();
    let two = [&b"\0\0\0\xb3"[..], &message, &[0; 500], &message].concat();
    assert!(is_grib(&two) && !is_grib(b"GRIB files are listed below"));
    assert_eq!(open_grib(&scratch.write("two", &two)).unwrap().variables.len(), 7);
    for len in two.len() - message.len() + 1..two.len() {
        assert!(refusal(&scratch.write("cut", &two[..len])).contains("cut short"), "{len}");
    }
    let rules = field_rule("grid_simple", 8, false);
    let long = std::fs::read(written(&scratch, &rules)).unwrap();
    for lost in [&long, &message] {
        let damaged = [&message[..], b"X", &lost[1..], &message].concat();
        assert!(refusal(&scratch.write("damaged", damaged)).contains("corrupt"));
    }
}

#[test]
fn mutated_messages_are_read_or_refused() {
    let scratch = Scratch::new();
    let mut random = ChaCha8Rng::seed_from_u64(3);
    for packing in PACKINGS {
        let rules = field_rule(packing, 12, true);
        let sound = std::fs::read(written(&scratch, &rules)).unwrap();
        let mut refused = 0;
        for round in 0..600 {
            let mut bytes = sound.clone();
            let reach = [0..210, 143..200, 0..bytes.len()][round % 3].clone();
            bytes[random.random_range(reach)] = random.random();
            let outcome = open_grib(&scratch.write("mutant", bytes))
                .and_then(|dataset| read(&dataset, names(&dataset).last().unwrap(), None));
            refused += usize::from(outcome.is_err());
        }
        assert!((60..540).contains(&refused), "{packing}: {refused}");
    }
}

#[test]
fn a_file_per_step_is_ordered_by_valid_time_and_packing_does_not_count() {
    let scratch = Scratch::new();
    let late = "set forecastTime = 6; set offsetValuesBy = 1; write \"split/lfff1\"; write;";
    let rules = field_rule("grid_simple", 16, true) + "write \"split/lfff2\";" + late;
    scratch.path("split/lfff1");
    written(&scratch, &rules);
    eccodes(&scratch, "grib_set -r -s packingType=grid_ccsds out repacked");
    scratch.probe("diff split repacked").exits(0);
    scratch.probe("stats split -o table.csv").exits(0);
    scratch.probe("diff table.csv repacked").exits(0);
    eccodes(&scratch, "grib_set -s latitudeOfFirstGridPoint=75000000 out moved");
    scratch.probe("diff table.csv moved").exits(1).says("grid_checksum");
}

#[test]
fn a_rerun_that_appends_is_not_judged_by_the_old_messages() {
    let scratch = Scratch::new();
    let message = |value: f32| {
        let mut bytes = seed_message();
        // The reference value in section 5, which a constant field has everywhere.
        bytes[154..158].copy_from_slice(&value.to_be_bytes());
        bytes
    };
    for (name, value) in [("old", 280.0), ("m1", 280.001), ("m2", 279.999), ("m3", 280.002)] {
        scratch.write(name, message(value));
    }
    scratch.write("rerun", [message(280.0), message(300.0)].concat());
    scratch.probe("tolerance --reference old --members m1 m2 m3 -o base").exits(0);
    scratch.probe("check --baseline base --candidate old").exits(0);
    scratch.probe("check --baseline base --candidate rerun").exits(1).says("most_copies");
}
