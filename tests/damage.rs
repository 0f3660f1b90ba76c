//! Cut and corrupt files never panic, hang or pass.

mod array_files;
mod common;
mod grib_files;
mod hdf5_files;
mod synthetic;
mod text_files;

use std::process::Command;

use common::{Ended, Scratch};
use hdf5_files::{Storage, Writer};
use probe::internal::{Region, is_table, load_table, open_dataset, table_checksum};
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
        menagerie(scratch),
        hdf5_files::LZF.to_vec(),
    ]
}

fn menagerie(scratch: &Scratch) -> Vec<u8> {
    hdf5_files::menagerie(&scratch.path("plain.h5"), 1);
    std::fs::read(scratch.path("plain.h5")).unwrap()
}

fn is_hdf5(sample: &[u8]) -> bool {
    sample.starts_with(b"\x89HDF")
}

fn rounds(usual: u64) -> u64 {
    std::env::var("PROBE_FUZZ_ROUNDS").map_or(usual, |rounds| rounds.parse().unwrap())
}

/// A copy with one or two other bytes. Much of an HDF5 file is empty room, which is left alone.
fn damaged(sample: &[u8], random: &mut ChaCha8Rng) -> Vec<u8> {
    let mut bytes = sample.to_vec();
    for _ in 0..random.random_range(1..3) {
        let is_used = |&at: &usize| sample[at.saturating_sub(8)..=at].iter().any(|&byte| byte != 0);
        let at = std::iter::repeat_with(|| random.random_range(0..sample.len())).find(is_used);
        bytes[at.unwrap()] = [0, 1, 0x7f, 0x80, 0xff, random.random()][random.random_range(0..6)];
    }
    bytes
}

fn positions<'a>(bytes: &'a [u8], start: &'a [u8]) -> impl Iterator<Item = usize> + 'a {
    (0..bytes.len()).filter(move |&at| bytes[at..].starts_with(start))
}

fn capped(scratch: &Scratch, kilobytes: u32, threads: u32, line: &str) -> Ended {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("ulimit -v {kilobytes}; exec \"$0\" {line}"), common::PROBE]);
    Ended::of(shell.env("RAYON_NUM_THREADS", threads.to_string()).current_dir(scratch.root()))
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
            let error =
                load_table(&scratch.write("cut.nc", &sample[..len]), &Default::default()).map(drop);
            assert!(
                error.is_err_and(|error| format!("{error:#}").contains("cut.nc")),
                "sample {number} at {len}"
            );
        }
    }
}

#[test]
fn a_corrupt_file_is_read_or_refused() {
    let rounds = rounds(600);
    let (scratch, mut random) = (Scratch::new(), ChaCha8Rng::seed_from_u64(rounds));
    for (number, sample) in samples(&scratch).iter().enumerate().filter(|(_, s)| !is_hdf5(s)) {
        let load = |bytes: &[u8]| {
            load_table(&scratch.write("bad.nc", bytes), &Default::default())
                .map(|table| table_checksum(&table))
        };
        let (original, mut refused) = (load(sample).unwrap(), 0);
        for round in 0..rounds {
            match load(&damaged(sample, &mut random)) {
                Err(_) => refused += 1,
                // NetCDF has no checksum of its values, but our tables have.
                Ok(read) => assert!(
                    number < 5 || read == original || !is_table(&scratch.path("bad.nc")),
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
        capped(&scratch, 1_000_000, 2, "stats out.nc").exits(2).says("out.nc").says(words);
    }
}

/// Through the binary, since only that survives a crash in the HDF5 library.
#[test]
fn a_corrupt_hdf5_file_is_read_or_refused() {
    let rounds = rounds(100);
    let (scratch, mut random) = (Scratch::new(), ChaCha8Rng::seed_from_u64(rounds));
    for (number, sample) in samples(&scratch).iter().filter(|s| is_hdf5(s)).enumerate() {
        let mut refused = 0;
        for round in 0..rounds {
            scratch.write("bad.nc", damaged(sample, &mut random));
            let ended = capped(&scratch, 2_000_000, 2, "stats bad.nc");
            let is_refused = ended.status == 2 && ended.stderr.contains("bad.nc");
            assert!(
                (ended.status == 0 || is_refused) && !ended.stderr.contains("panicked"),
                "sample {number}, round {round}: {ended:?}"
            );
            refused += u64::from(is_refused);
        }
        assert!(refused > rounds / 10, "sample {number}");
    }
}

/// Through the binary, since OpenJPEG is written in C.
#[test]
fn a_cut_or_corrupt_grib_file_is_read_or_refused() {
    let rounds = rounds(90);
    let (scratch, mut random) = (Scratch::new(), ChaCha8Rng::seed_from_u64(rounds));
    for packing in grib_files::PACKINGS {
        let rules = grib_files::field_rule(packing, 16, true);
        let sample = std::fs::read(grib_files::written(&scratch, &rules)).unwrap();
        for len in (0..sample.len()).rev().step_by(sample.len() / 100) {
            let cut = scratch.write("cut.grb", &sample[..len]);
            assert!(load_table(&cut, &Default::default()).is_err(), "{packing} at {len}");
        }
        // The headers, the start of the data after a bitmap of 1,125 bytes, and anywhere.
        let (spans, mut refused) = ([0..200, 1200..1450, 0..sample.len()], 0);
        for (round, span) in (0..rounds).zip(spans.into_iter().cycle()) {
            let mut bytes = sample.clone();
            bytes.splice(span.clone(), damaged(&sample[span], &mut random));
            scratch.write("bad.grb", bytes);
            let ended = capped(&scratch, 2_000_000, 2, "stats bad.grb");
            let is_refused = ended.status == 2 && ended.stderr.contains("bad.grb");
            assert!(
                (ended.status == 0 || is_refused) && !ended.stderr.contains("panicked"),
                "{packing}, round {round}: {ended:?}"
            );
            refused += u64::from(is_refused);
        }
        assert!(refused > rounds / 20, "{packing}: {refused}");
    }
}

/// For each parser of `formats/arrays`: a dataset among the samples, and a file to damage.
fn array_samples() -> impl Iterator<Item = (String, String)> {
    let files = ["c.npy", "fortran.npy", "stored.npz", "deflated.npz", "text.npz"];
    let stores = [
        ("v2.zarr/blosc_lz4", &[".zarray", "0.0.0"][..]),
        ("v2.zarr/lz4", &["0.0.0"]),
        ("v2.zarr/in/F", &[".zarray", "0/0/0"]),
        ("v3.zarr/shards", &["zarr.json", "c/0/0/0"]),
        ("v3.zarr/in/turned", &["zarr.json", "c/0/0/0"]),
        ("xarray2.zarr", &[".zmetadata", "packed/.zattrs"]),
        ("serialbox", &["MetaData-model.json", "ArchiveMetaData-model.json", "model_T.dat"]),
        ("mitgcm", &["diags.0000000010.meta", "diags.0000000010.data"]),
    ];
    let parts = stores.into_iter().flat_map(|(store, parts)| {
        parts.iter().map(move |part| (store.to_owned(), format!("{store}/{part}")))
    });
    files.into_iter().map(|file| (file.to_owned(), file.to_owned())).chain(parts)
}

#[test]
fn a_cut_array_file_is_refused_or_differs() {
    let scratch = array_files::samples();
    for (dataset, file) in array_samples() {
        let load = || {
            let table = load_table(&scratch.path(&dataset), &Default::default());
            table.map(|table| table_checksum(&table)).ok()
        };
        let (sample, original) = (std::fs::read(scratch.path(&file)).unwrap(), load());
        assert!(original.is_some(), "{dataset}");
        // A .meta file can end after any of its statements, so that is only a difference.
        for len in (0..sample.trim_ascii_end().len()).rev().step_by(sample.len() / 30 + 1) {
            scratch.write(&file, &sample[..len]);
            let read = load();
            assert!(
                read.is_none() || (file.ends_with(".meta") && read != original),
                "{file} at {len}"
            );
        }
        scratch.write(&file, sample);
    }
}

/// Through the binary, since Blosc, LZ4 and Zstandard are written in C.
#[test]
fn a_corrupt_array_file_is_read_or_refused() {
    let rounds = rounds(24);
    let (scratch, mut random) = (array_files::samples(), ChaCha8Rng::seed_from_u64(rounds));
    for (dataset, file) in array_samples().filter(|(_, file)| !file.contains(".dat")) {
        let (sample, mut refused) = (std::fs::read(scratch.path(&file)).unwrap(), 0);
        for round in 0..rounds {
            let span = if round % 2 == 0 { sample.len().min(128) } else { sample.len() };
            let mut bytes = sample.clone();
            bytes.splice(..span, damaged(&sample[..span], &mut random));
            // Another digit leaves a header well-formed, and so reaches what lies behind its parser.
            let digits = Vec::from_iter((0..bytes.len()).filter(|&at| sample[at].is_ascii_digit()));
            if round % 3 == 2 && !digits.is_empty() {
                bytes.clone_from(&sample);
                bytes[digits[random.random_range(0..digits.len())]] =
                    random.random_range(b'0'..=b'9');
            }
            scratch.write(&file, bytes);
            let ended = capped(&scratch, 2_000_000, 2, &format!("stats {dataset}"));
            let is_refused = ended.status == 2 && ended.stderr.contains(&dataset);
            assert!(
                (ended.status == 0 || is_refused) && !ended.stderr.contains("panicked"),
                "{file}, round {round}: {ended:?}"
            );
            refused += u64::from(is_refused);
        }
        assert!(refused > 0, "{file}");
        scratch.write(&file, sample);
    }
}

#[test]
fn arrays_past_a_limit_are_refused_within_a_memory_cap() {
    let scratch = Scratch::new();
    let refused = |name: &str, words: &str| {
        capped(&scratch, 1_000_000, 2, &format!("stats {name}")).exits(2).says(name).says(words);
    };
    for (shape, chunks, words) in [
        (vec![1u64 << 40, 1 << 40], vec![1u64, 1], "far too large"),
        (vec![1 << 18, 1 << 18], vec![1 << 12, 1 << 12], "far more than"),
        (vec![1 << 30], vec![1 << 30], "limit of 2 GiB"),
        (vec![1 << 30], vec![1], "more chunks than the limit"),
        (vec![1; 33], vec![1; 33], "more dimensions than the limit"),
    ] {
        let array = serde_json::json!({
            "zarr_format": 2, "dtype": "<f8", "order": "C", "fill_value": 0, "shape": shape, "chunks": chunks
        });
        scratch.write("a.zarr/.zarray", array.to_string());
        refused("a.zarr", words);
    }
    scratch.write("a.zarr/.zarray", "[".repeat(100_000));
    refused("a.zarr", "corrupt");
    for depth in 0..40 {
        scratch.write(&format!("deep.zarr/{}.zgroup", "a/".repeat(depth)), r#"{"zarr_format": 2}"#);
    }
    refused("deep.zarr", "limit of 32");

    for (descr, shape, words) in [
        ("'<f8'", "(100000, 100000)", "cut short"),
        ("'|V999999999'", "()", "limit of 256 MB"),
        (&"[('a', ".repeat(5000), "()", "corrupt"),
    ] {
        let header = format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}}}");
        let len = (header.len() as u16).to_le_bytes();
        scratch.write("a.npy", [b"\x93NUMPY\x01\0", &len[..], header.as_bytes()].concat());
        refused("a.npy", words);
    }
    scratch.write("a.npy", b"\x93NUMPY\x02\0\xff\xff\xff\xff");
    refused("a.npy", "limit of 1 MB");
}

#[test]
fn damaged_text_is_read_or_refused() {
    let rounds = rounds(200);
    let (scratch, mut random) = (Scratch::new(), ChaCha8Rng::seed_from_u64(rounds));
    let alphabet = "\n\r\t ,;:=\"#*.-+eD09[(]|_&/!é".as_bytes();
    let others = [
        ("&run t = 2*1.5, q(2) = 1.D0 /\n", "", "t"),
        ("mass = 1.5\n# step, t [K], site\n", "{i},{x},\"Bern\"\n", "t"),
        ("2 atoms\nt = 0.5 1.5\n\nt # a section\n\n", "{i} {x}\n", "t"),
    ];
    let mut read = 0;
    for (layout, round) in text_files::LAYOUTS.into_iter().chain(others).cycle().zip(0..rounds) {
        let mut bytes = text_files::text(layout, 3, 1.0, 0).into_bytes();
        for _ in 0..random.random_range(1..12) {
            let at = random.random_range(0..bytes.len());
            bytes[at] = alphabet[random.random_range(0..alphabet.len())];
        }
        bytes.truncate(random.random_range(0..3 * bytes.len()));
        scratch.write("mutant", &bytes);
        let perturb = "perturb mutant -o new --seed 1 --variables t";
        let ended = scratch.probe(if round % 4 == 0 { perturb } else { "stats mutant" });
        assert!(
            [0, 2].contains(&ended.status) && !ended.stderr.contains("bug in probe"),
            "{ended:?}"
        );
        read += u64::from(ended.status == 0);
    }
    assert!(read > rounds / 5);
}

#[test]
fn an_endless_loop_in_the_hdf5_library_is_an_error() {
    let scratch = Scratch::new();
    Writer::create(&scratch.path("out.h5")).strings("names", &["ozone"]);
    let mut bytes = std::fs::read(scratch.path("out.h5")).unwrap();
    // The heap's free space follows its head and the one string. With a size of 0 it never ends.
    let heap = positions(&bytes, b"GCOL").next().unwrap();
    bytes[heap + 48..][..8].fill(0);
    scratch.write("out.h5", bytes);
    scratch.probe("stats out.h5").exits(2).says("cannot read out.h5").says("corrupt");
}

#[test]
fn a_crash_in_a_library_is_an_error() {
    let scratch = Scratch::new();
    Writer::create(&scratch.path("out.h5")).strings("names", &["ozone"]);
    let mut bytes = std::fs::read(scratch.path("out.h5")).unwrap();
    // The string's place is its length, the heap's address, and its number in the heap.
    let heap = positions(&bytes, b"GCOL").next().unwrap() as u64;
    let place = positions(&bytes, &[&5u32.to_le_bytes()[..], &heap.to_le_bytes()].concat()).next();
    bytes[place.unwrap() + 15] = 0x7f;
    scratch.write("out.h5", bytes);
    scratch.probe("stats out.h5").exits(2).says("cannot read out.h5").says("corrupt");
}

/// The values of the only variable, by the fast path and by libnetcdf.
fn both_readings(path: &std::path::Path) -> [Option<Vec<u64>>; 2] {
    let dataset = open_dataset(path).unwrap();
    let whole = Region::whole(&dataset.variables[0].shape());
    let mut ours = vec![0u64; whole.cells()];
    let Ok(()) = dataset.open().unwrap().read(0, &whole, bytemuck::cast_slice_mut(&mut ours))
    else {
        // The library is not asked, since it may crash.
        return [None, None];
    };
    let theirs = netcdf::open(path).unwrap().variable("x").unwrap().get_values::<f64, _>(..);
    [Some(ours), theirs.ok().map(|values| values.into_iter().map(f64::to_bits).collect())]
}

#[test]
fn a_damaged_chunk_index_is_refused_or_read_as_libnetcdf_reads_it() {
    let rounds = rounds(500);
    let (scratch, mut random) = (Scratch::new(), ChaCha8Rng::seed_from_u64(rounds));
    // More than 64 chunks need a second level of nodes.
    let layouts: [(&[u64], _); 4] = [
        (&[2, 6], Storage::Chunks(&[1, 6])),
        (&[9], Storage::Chunks(&[2])),
        (&[20, 9], Storage::Chunks(&[1, 2])),
        (&[150], Storage::Deflated(&[2])),
    ];
    for (shape, storage) in layouts {
        let values: Vec<_> = (1..=shape.iter().product()).map(|value: u64| value as f64).collect();
        Writer::create(&scratch.path("out.h5")).doubles("x", shape, storage, &values);
        let whole = Some(Vec::from_iter(values.iter().map(|value| value.to_bits())));
        assert_eq!(both_readings(&scratch.path("out.h5")), [whole.clone(), whole]);
        let sample = std::fs::read(scratch.path("out.h5")).unwrap();
        let used =
            |at: usize| at..at + 24 + (usize::from(sample[at + 6]) + 1) * 8 * (shape.len() + 3);
        let nodes: Vec<_> = positions(&sample, b"TREE\x01").map(used).collect();
        let mut refused = 0;
        for _ in 0..rounds {
            let node = nodes[random.random_range(0..nodes.len())].clone();
            let (mut bytes, at) = (sample.clone(), random.random_range(node));
            bytes[at] =
                [0, 0xff, bytes[at] ^ 1 << random.random_range(0..8)][random.random_range(0..3)];
            let [ours, theirs] = both_readings(&scratch.write("bad.h5", &bytes));
            assert!(ours == theirs, "shape {shape:?}, byte {at} set to {}", bytes[at]);
            refused += u64::from(ours.is_none());
        }
        assert!(refused > rounds / 5, "shape {shape:?}");
    }
}

#[test]
fn a_lack_of_memory_or_threads_is_an_error() {
    let scratch = Scratch::new();
    // Within the limit on rows, but not within the cap. Nor are so many threads' stacks.
    let body = "dimensions: time = 7000; lev = 1000; variables: float f(time, lev); f:_ChunkSizes = 100, 1000;";
    synthetic::cdl(&scratch, "out.nc", body);
    capped(&scratch, 400_000, 1, "stats out.nc").exits(2).says("out of memory").says("ulimit -v");
    capped(&scratch, 400_000, 900, "stats out.nc").exits(2).says("RAYON_NUM_THREADS");
}

#[test]
fn a_git_lfs_pointer_is_named() {
    let scratch = Scratch::new();
    let pointer = format!(
        "version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize 9\n",
        "4d".repeat(32)
    );
    for (run, last) in [("a", "4"), ("b", "4.000001"), ("c", "3.999999"), ("d", "4.000002")] {
        synthetic::cdl(
            &scratch,
            &format!("{run}/out.nc"),
            &BODY.replace("3, 4, 5, 6, 7, 8, 8", &format!("3, {last}, 5, 6, 7, 8, 8")),
        );
    }
    scratch.probe("tolerance --reference a --members b c d --amplitude 1e-7 -o baseline").exits(0);
    scratch.write("run/out.nc", &pointer);
    scratch.write("table.parquet", &pointer);
    for line in [
        "stats run",
        "diff a run",
        "check --baseline baseline --candidate run",
        "check --baseline baseline --candidate table.parquet",
        "perturb run/out.nc -o new.nc --variables t --seed 1",
    ] {
        scratch.probe(line).exits(2).says("is a git-LFS pointer");
    }
    for file in ["reference.parquet", "baseline.json"] {
        let whole = std::fs::read(scratch.path(&format!("baseline/{file}"))).unwrap();
        scratch.write(&format!("baseline/{file}"), &pointer);
        let ended = scratch.probe("check --baseline baseline --candidate a");
        ended.exits(2).says(&format!("{file} is a git-LFS pointer"));
        scratch.write(&format!("baseline/{file}"), whole);
    }
}
