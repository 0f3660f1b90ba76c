//! GRIB is read as ecCodes reads it.

mod common;
mod grib_files;

use std::path::Path;

use common::Scratch;
use grib_files::{
    EDITION_1, MISSING, NX, NY, PACKINGS, eccodes, field_rule, seed_message, to_edition, written,
};
use probe::internal::{Dataset, Encoding, Region, is_grib, open_grib};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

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

fn values_by_eccodes(scratch: &Scratch, file: &str) -> Vec<f64> {
    scratch.write("listing", "print \"[values%.17g]\";");
    let listing = eccodes(scratch, &format!("grib_filter listing {file}"));
    let values = listing.split_whitespace().map(|text| text.parse().unwrap());
    values.map(|value| if value == MISSING { f64::NAN } else { value }).collect()
}

/// The variables in which `probe diff` finds two runs to differ.
fn differing(scratch: &Scratch, runs: &str) -> Vec<String> {
    let report = scratch.probe(&format!("diff {runs} --format json")).json();
    let found =
        ["mismatches", "variables"].into_iter().flat_map(|key| report[key].as_array().unwrap());
    found.map(|own| own["variable"].as_str().unwrap().to_owned()).collect()
}

fn refusal(path: &Path) -> String {
    format!("{:#}", open_grib(path).err().expect("a refusal"))
}

#[test]
fn every_packing_gives_the_values_of_eccodes() {
    let scratch = Scratch::new();
    for (packing, masked) in PACKINGS.into_iter().flat_map(|p| [(p, false), (p, true)]) {
        let mut rules = String::new();
        let widths = [3, 11, 16, 24];
        for (level, width) in widths.iter().enumerate() {
            rules += &format!("set level = 1{level}0; {}", field_rule(packing, *width, masked));
        }
        let dataset = open_grib(&written(&scratch, &rules)).unwrap();
        let kind =
            if packing == EDITION_1 { "1 grid_simple".into() } else { format!("2 {packing}") };
        let kinds = eccodes(&scratch, "grib_get -p edition,packingType out");
        assert!(kinds.lines().all(|own| own.trim() == kind), "{kinds}");
        let truth = values_by_eccodes(&scratch, "out");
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
    let instants = [&instants[..], &[80, 81, 86]].concat();
    let periods = [8, 9, 10, 11, 12, 42, 43, 46, 47, 61, 67, 68, 72, 73, 78, 79, 82, 84, 85, 87];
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
        (7, &[3][..], "GRIB edition 3"),
        (packing + 10, &[51], "spectral packing (template 5.51)"),
        (packing + 11, &f32::NAN.to_be_bytes(), "not finite"),
        (16 + 21 + 6, &[255; 4], "4294967295 points"),
        (16 + 21 + 6, &((1u32 << 29) + 1).to_be_bytes(), "from 1 to 536870912"),
        (packing + 19, &[33], "at most 32"),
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
    assert!(open_grib(&scratch.write("two", &two)).unwrap().position("t_pressure#2").is_some());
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

#[test]
fn what_follows_the_last_message_is_compared() {
    let scratch = Scratch::new();
    for (name, rest) in [("a", "old7777"), ("b", "olf7777"), ("whole", "")] {
        scratch.write(name, [&seed_message(), rest.as_bytes()].concat());
    }
    assert!(differing(&scratch, "a a").is_empty());
    assert_eq!(differing(&scratch, "a b"), ["stray_bytes"]);
    assert_eq!(differing(&scratch, "whole a"), ["stray_bytes"]);
}

#[test]
fn edition_1_gives_the_times_and_levels_of_eccodes() {
    let scratch = Scratch::new();
    let cases = [
        ("set P1 = 30", "t_pressure", 30 * 3600, 85000.0),
        ("set timeRangeIndicator = 10; set P1 = 1; set P2 = 44", "t_pressure", 300 * 3600, 85000.0),
        ("set unitOfTimeRange = 13; set P1 = 8", "t_pressure", 7200, 85000.0),
        (
            "set unitOfTimeRange = 254; set timeRangeIndicator = 10; set P1 = 14; set P2 = 16",
            "t_pressure",
            3600,
            85000.0,
        ),
        (
            "set timeRangeIndicator = 4; set P1 = 6; set P2 = 12",
            "t_pressure_sum",
            12 * 3600,
            85000.0,
        ),
        (
            "set indicatorOfTypeOfLevel = 110; set topLevel = 7; set bottomLevel = 8",
            "t_hybrid_layer",
            0,
            7.0,
        ),
        (
            "set table2Version = 201; set indicatorOfParameter = 31",
            "param201.31_pressure",
            0,
            85000.0,
        ),
    ];
    for (keys, name, lead, level) in cases {
        let dataset =
            open_grib(&written(&scratch, &format!("{}{keys}; write;", to_edition(1)))).unwrap();
        let time = 1709251200 + lead;
        let valid = eccodes(&scratch, "grib_get -p validityDate,validityTime out");
        let (date, clock) = valid.trim().split_once(' ').unwrap();
        let [date, clock] = [date, clock].map(|text| text.parse::<i32>().unwrap());
        assert_eq!(
            (date - 20240301) * 86400 + clock / 100 * 3600 + clock % 100 * 60,
            lead,
            "{keys}"
        );
        assert_eq!(read(&dataset, "time", None).unwrap(), [f64::from(time)], "{keys}");
        assert_eq!(read(&dataset, &format!("{name}_level"), None).unwrap(), [level], "{keys}");
    }
}

#[test]
fn edition_1_is_read_on_other_grids_and_past_8_mb() {
    let scratch = Scratch::new();
    let samples = eccodes(&scratch, "codes_info -s");
    for (sample, dimensions) in
        [("reduced_gg_ml", 3), ("rotated_ll_pl", 4), ("polar_stereographic_pl", 4)]
    {
        let sample = format!("{}/{sample}_grib1.tmpl", samples.trim());
        let points = eccodes(&scratch, &format!("grib_get -p numberOfPoints {sample}"));
        let points = points.trim().parse().unwrap();
        let values = Vec::from_iter(
            (0..points).map(|cell| format!("{:.2}", f64::from(cell % 97) / 7.0 - 3.0)),
        );
        scratch.write("rules", format!("write \"flat\"; set decimalScaleFactor = 1; set bitsPerValue = 13; set values = {{{}}}; write;", values.join(",")));
        eccodes(&scratch, &format!("grib_filter -o out rules {sample}"));
        for file in ["flat", "out"] {
            let dataset = open_grib(&scratch.path(file)).unwrap();
            let field = dataset.variables.last().unwrap();
            let (ours, theirs) =
                (read(&dataset, &field.name, None).unwrap(), values_by_eccodes(&scratch, file));
            assert_eq!(
                (field.dimensions.len(), ours.len()),
                (dimensions, theirs.len()),
                "{sample}"
            );
            assert!(ours.iter().zip(theirs).all(|(a, b)| (a - b).abs() < 1e-12), "{sample}");
        }
    }
    // 3,000 × 1,500 values of 32 bits, stated in ECMWF's way, with a last one that is not 0.
    let small = std::fs::read(written(&scratch, &format!("{}write;", to_edition(1)))).unwrap();
    let grid = 8 + usize::from(small[10]);
    let mut large = small[..grid + usize::from(small[grid + 2])].to_vec();
    large[grid + 6..][..4].copy_from_slice(&[11, 184, 5, 220]);
    let (data, end) = (large.len(), large.len() + 12 + 18_000_000);
    large.resize(end, 0);
    large[4..7].copy_from_slice(&(end.div_ceil(120) as u32 | 1 << 23).to_be_bytes()[1..]);
    (large[data + 2], large[data + 3]) = ((end.next_multiple_of(120) - end) as u8, 8);
    (large[data + 10], large[end - 2]) = (32, 77);
    large.extend(b"7777");
    let dataset = open_grib(&scratch.write("large", large)).unwrap();
    assert_eq!(eccodes(&scratch, "grib_get -p max,numberOfCodedValues large").trim(), "77 4500000");
    let last = Region { start: vec![0, 0, 1499, 2998], count: vec![1, 1, 1, 2] };
    assert_eq!(read(&dataset, "t_pressure", Some(last)).unwrap(), [0.0, 77.0]);
}

#[test]
fn each_part_of_a_definition_is_compared_and_named() {
    let scratch = Scratch::new();
    let sum = "set productDefinitionTemplateNumber = 8; set stepType = \"accum\"; set stepRange = \"0-6\"";
    let hybrid = "set PVPresent = 1; set pv = {0, 1, 2, 3}";
    let cases = [
        ("set step = 12", "set dataTime = 1200; set step = 0", "t_pressure.reference_time"),
        (hybrid, "set pv = {0, 1, 2, 4}", "t_pressure.vertical"),
        ("set step = 0", "set generatingProcessIdentifier = 9", "t_pressure.origin"),
    ];
    let in_both = cases.into_iter().flat_map(|case| [(1, case), (2, case)]);
    let member = ("set productDefinitionTemplateNumber = 1", "set number = 4", "t_pressure.member");
    let period = (sum, "set stepRange = \"5-6\"", "t_pressure_sum.period");
    let old_period = ("set timeRangeIndicator = 4; set P2 = 6", "set P1 = 5", period.2);
    let process = ("set step = 0", "set typeOfGeneratingProcess = 7", "t_pressure.definition");
    for (edition, (start, change, name)) in
        in_both.chain([(1, old_period), (2, period), (2, member), (2, process)])
    {
        let rules = format!("{}{start}; write \"a\"; {change}; write \"b\";", to_edition(edition));
        written(&scratch, &rules);
        assert_eq!(differing(&scratch, "a b"), [name], "edition {edition}");
    }
    // The same time and level, written in another way.
    let other = "set indicatorOfUnitOfTimeRange = 0; set forecastTime = 120; set scaleFactorOfFirstFixedSurface = -2; set scaledValueOfFirstFixedSurface = 850";
    written(&scratch, &format!("set step = 2; write \"a\"; {other}; write \"b\";"));
    scratch.probe("diff a b").exits(0);
}

/// The seed message with this product template, and with `value` everywhere.
fn with_template(number: u16, inserted: &[u8], appended: &[u8], value: f32) -> Vec<u8> {
    const START: usize = 16 + 21 + 72;
    let mut bytes = seed_message();
    bytes[154..158].copy_from_slice(&value.to_be_bytes());
    bytes.splice(START + 34..START + 34, appended.iter().copied());
    bytes.splice(START + 11..START + 11, inserted.iter().copied());
    bytes[START + 7..][..2].copy_from_slice(&number.to_be_bytes());
    bytes[START + 3] += (inserted.len() + appended.len()) as u8;
    bytes[15] = bytes.len() as u8;
    bytes
}

#[test]
fn no_octet_of_any_template_goes_uncompared() {
    let scratch = Scratch::new();
    let table = |bytes: &[u8]| {
        let table = probe::internal::load_table(&scratch.write("out", bytes), &Default::default());
        table.ok().map(|table| format!("{:?}", table.series))
    };
    let period = [7, 232, 3, 2, 0, 0, 0, 1, 0, 0, 0, 0, 1, 2, 1, 0, 0, 0, 24, 255, 0, 0, 0, 0];
    let templates: [(u16, &[u8], &[u8], &str); 6] = [
        (11, &[], &[&[3, 1, 9], &period[..]].concat(), "_pressure_sum"),
        (40455, &[1; 6], &[], "_pressure"),
        (40456, &[1; 6], &[3, 1, 9], "_pressure"),
        (103, &[2; 11], &[], "_pressure"),
        (103, &[], &[], "t_template103"),
        (54321, &[5; 9], &period, "t_template54321"),
    ];
    for (number, inserted, appended, ending) in templates {
        let sound = with_template(number, inserted, appended, 280.0);
        let dataset = open_grib(&scratch.write("out", &sound)).unwrap();
        let name = *names(&dataset).last().unwrap();
        assert!(name.ends_with(ending), "{name}");
        assert_eq!(read(&dataset, name, None).unwrap(), [280.0; NX * NY]);
        let (expected, product) = (table(&sound), 109 + inserted.len());
        // All but the version of WMO's tables, and the value of a surface that is not there.
        let octets = (16..product + 29)
            .filter(|&at| at != 25)
            .chain(product + 34..product + 34 + appended.len());
        for at in octets {
            let mut other = sound.clone();
            // A forecast time of 0 is the same in any unit.
            other[at] ^= 1;
            assert!(
                table(&other) != expected || at == product + 17,
                "template {number}, byte {at}"
            );
        }
    }
}

#[test]
fn the_order_of_messages_never_matters() {
    let scratch = Scratch::new();
    let messages = |noise: f32| {
        let kinds: [(u16, &[u8]); 7] = [
            (0, &[]),
            (0, &[]),
            (0, &[7]),
            (1, &[3, 2, 9]),
            (1, &[3, 1, 9]),
            (999, &[1]),
            (999, &[2]),
        ];
        let values =
            [300.0, 280.0, 250.0, 260.0, 270.0, 20.0, 10.0].map(|value| value * (1.0 + noise));
        Vec::from_iter(
            kinds
                .into_iter()
                .zip(values)
                .map(|((number, more), value)| with_template(number, &[], more, value)),
        )
    };
    let mut random = ChaCha8Rng::seed_from_u64(1);
    for (name, noise) in
        [("a", 0.0), ("b", 0.0), ("c", 0.0), ("m1", 1e-6), ("m2", -1e-6), ("m3", 2e-6)]
    {
        let mut shuffled = messages(noise);
        shuffled.shuffle(&mut random);
        scratch.write(name, shuffled.concat());
    }
    scratch.probe("diff a b").exits(0);
    scratch.probe("tolerance --reference a --members m1 m2 m3 -o base").exits(0);
    scratch.probe("check --baseline base --candidate c").exits(0);
    // Two members, or two fields of an unknown template, that have each other's values.
    for (a, b, octet) in [(3, 4, 144), (5, 6, 143)] {
        let mut swapped = messages(0.0);
        (swapped[a][octet], swapped[b][octet]) = (swapped[b][octet], swapped[a][octet]);
        scratch.write("swapped", swapped.concat());
        scratch.probe("check --baseline base --candidate swapped").exits(1);
    }
}

#[test]
fn members_may_have_their_own_numbers_but_a_candidate_not_its_own_start() {
    let scratch = Scratch::new();
    for (name, member, value) in [
        ("a", 0, 280.0),
        ("m1", 1, 280.001),
        ("m2", 2, 279.999),
        ("m3", 3, 280.002),
        ("c", 9, 280.001),
    ] {
        scratch.write(name, with_template(1, &[], &[3, member, 9], value));
    }
    eccodes(&scratch, "grib_set -s dataDate=20240229,step=24 a early");
    for twin in ["", "--twin a2"] {
        scratch.write("a2", std::fs::read(scratch.path("a")).unwrap());
        scratch
            .probe(&format!("tolerance --reference a {twin} --members m1 m2 m3 -o base"))
            .exits(0);
        scratch.probe("check --baseline base --candidate a").exits(0);
        scratch.probe("check --baseline base --candidate c").exits(i32::from(!twin.is_empty()));
        scratch.probe("check --baseline base --candidate early").exits(1).says("reference_time");
    }
}

/// Version 0.1.0 made this baseline from the `run` of each noise in -1e-6, 1e-6 and 2e-6.
#[test]
fn a_baseline_of_format_1_still_judges() {
    let scratch = Scratch::new();
    // It numbered the first two in this order, and their definitions sort the other way.
    let run = |noise: f32| {
        let kinds: [(u16, &[u8], f32); 3] =
            [(0, &[7], 300.0), (0, &[], 280.0), (1, &[3, 1, 9], 250.0)];
        kinds
            .map(|(number, more, value)| with_template(number, &[], more, value * (1.0 + noise)))
            .concat()
    };
    for (name, noise) in
        [("same", 0.0), ("sound", 1.5e-6), ("bad", 1e-3), ("m1", -1e-6), ("m2", 1e-6), ("m3", 2e-6)]
    {
        scratch.write(name, run(noise));
    }
    let baseline = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/format-1/grib");
    scratch.probe(&format!("check --baseline {baseline} --candidate sound")).exits(0);
    scratch.probe(&format!("check --baseline {baseline} --candidate bad")).exits(1);
    scratch.probe(&format!("diff {baseline}/reference.parquet same")).exits(0);
}
