//! Zarr, NumPy, Serialbox and raw binary, as their own libraries write them.

mod array_files;
mod common;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, SystemTime};

use array_files::samples;
use common::Scratch;
use probe::internal::{Buffer, Dataset, Region, Scalar, load_table, open_dataset, unravel};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

fn read(dataset: &Dataset, name: &str, region: &Region) -> Vec<f64> {
    let position = dataset.position(name).unwrap();
    let (scalar, mut buffer) = (dataset.variables[position].scalar, Buffer::default());
    let bytes = buffer.bytes(region.cells() * scalar.size());
    bytes.fill(0xaa);
    dataset.open().unwrap().read(position, region, bytes).unwrap();
    scalar.widen_all(bytes)
}

fn whole(dataset: &Dataset, name: &str) -> Region {
    let position = dataset.position(name).unwrap_or_else(|| panic!("no variable {name}"));
    Region::whole(&dataset.variables[position].shape())
}

fn values(path: &Path, name: &str) -> Vec<f64> {
    let dataset = open_dataset(path).unwrap();
    read(&dataset, name, &whole(&dataset, name))
}

/// The bytes of each file below `path`.
fn files(path: &Path) -> BTreeMap<String, Vec<u8>> {
    let all = walkdir::WalkDir::new(path).into_iter().map(|entry| entry.unwrap().into_path());
    let name = |file: &Path| file.strip_prefix(path).unwrap().display().to_string();
    all.filter(|file| file.is_file())
        .map(|file| (name(&file), std::fs::read(file).unwrap()))
        .collect()
}

fn copy(scratch: &Scratch, from: &str, to: &str) {
    for (name, bytes) in files(&scratch.path(from)) {
        scratch.write(format!("{to}/{name}").trim_end_matches('/'), bytes);
    }
}

fn replace(scratch: &Scratch, file: &str, old: &str, new: &str) {
    let text = scratch.read(file);
    assert!(text.contains(old), "no {old} in {text}");
    scratch.write(file, text.replacen(old, new, 1));
}

fn overwrite(scratch: &Scratch, file: &str, at: usize, new: &[u8]) {
    let mut bytes = std::fs::read(scratch.path(file)).unwrap();
    bytes[at..][..new.len()].copy_from_slice(new);
    scratch.write(file, bytes);
}

/// The arrays of the samples whose cells hold their row-major positions plus one.
const COUNTING: [(&str, &str); 10] = [
    ("c.npy", "values"),
    ("fortran.npy", "values"),
    ("two.npy", "values values2"),
    ("stored.npz", "T F records.n records.x records.z.r records.z.i rows.v one"),
    ("deflated.npz", "T F date t0 t1 t2 t3 t4 t5 t6 t7 t8 t9 t10 t11"),
    (
        "v2.zarr",
        "T none gzip lz4 in/F one blosc_blosclz blosc_lz4 blosc_lz4hc blosc_zlib blosc_zstd",
    ),
    ("v3.zarr", "T shards index_first in/turned z.r z.i half one gap gap_in_shard"),
    ("serialbox/MetaData-model.json", "start/wide start/n start/section physics@step=2/T end/q"),
    ("mitgcm/T.0000000010.data", "T"),
    ("mitgcm/diags.0000000010.meta", "THETA SALT"),
];

#[test]
fn any_region_has_the_values_that_the_library_was_given() {
    let (scratch, mut random) = (samples(), ChaCha8Rng::seed_from_u64(1));
    for (file, names) in COUNTING {
        let dataset = open_dataset(&scratch.path(file)).unwrap();
        for name in names.split(' ') {
            let whole = whole(&dataset, name);
            assert!([5, 6, 7].ends_with(&whole.count), "{name} in {file}: {whole:?}");
            let mut region = whole.clone();
            for _ in 0..12 {
                let expected = (0..region.cells()).map(|cell| {
                    let within = unravel(cell, &region.count);
                    let index =
                        Vec::from_iter(within.iter().zip(&region.start).map(|(a, b)| a + b));
                    whole.offset_of(&index) as f64 + 1.0
                });
                let found = read(&dataset, name, &region);
                assert_eq!(found, Vec::from_iter(expected), "{name} in {file}, {region:?}");
                for (d, &len) in whole.count.iter().enumerate() {
                    region.start[d] = random.random_range(0..len);
                    region.count[d] = random.random_range(1..=len - region.start[d]);
                }
            }
        }
        scratch.probe(&format!("diff {file} {file}")).exits(0).says("IDENTICAL");
    }
}

#[test]
fn what_xarray_wrote_keeps_its_times_units_packing_and_missing_cells() {
    let scratch = samples();
    for store in ["xarray2.zarr", "xarray3.zarr"] {
        let table = load_table(&scratch.path(store), &Default::default()).unwrap();
        for name in ["T", "packed", "marked"] {
            let series = table.series.iter().find(|own| own.variable == name).unwrap();
            let times = Vec::from_iter(series.steps.iter().filter_map(|step| step.time));
            assert_eq!((&*series.units, times), ("K", vec![0.0, 6.0, 12.0, 18.0, 24.0]));
            let first = &series.rows[0];
            assert_eq!((first.missing, first.min, first.max), (7, 8.0, 42.0), "{name} in {store}");
        }
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn every_digit_of_a_long_double_counts_and_its_padding_does_not() {
    let scratch = samples();
    assert_eq!(
        values(&scratch.path("long.npy"), "values"),
        values(&scratch.path("c.npy"), "values")
    );
    scratch.probe("diff long.npy long_again.npy").exits(0);
    overwrite(&scratch, "long_again.npy", 128, &[1]);
    scratch.probe("diff long.npy long_again.npy").exits(1);
}

#[test]
fn whatever_metadata_says_of_the_answer_is_compared() {
    let scratch = samples();
    let serialbox = "MetaData-model.json";
    for (store, file, old, new, named) in [
        ("v3.zarr", "zarr.json", "2.5", "2.6", "@budget.energy.0.total"),
        ("v3.zarr", "zarr.json", "3,", "5,", "@budget.steps.1"),
        ("v3.zarr", "T/zarr.json", "\"K\"", "\"C\"", "T"),
        ("v3.zarr", "T/zarr.json", "\"lat\"", "\"lev\"", "T"),
        ("v3.zarr", "gap/zarr.json", "1.0", "1.5", "gap"),
        ("v3.zarr", "gap_in_shard/zarr.json", "1.0", "1.5", "gap_in_shard"),
        ("v3.zarr", "in/turned/zarr.json", "big", "little", "in/turned"),
        ("serialbox", serialbox, "0.5", "0.6", "meta_info.dt"),
        ("serialbox", serialbox, "0.25", "0.35", "section@weight"),
        ("serialbox", serialbox, "0.3333", "0.3334", "physics@step=1/meta_info.time"),
        ("mitgcm", "diags.0000000010.meta", "6.0", "7.0", "timeInterval"),
        ("mitgcm", "diags.0000000010.meta", "'SALT ", "'SALTY", "SALT"),
    ] {
        let changed = format!("changed/{store}");
        copy(&scratch, store, &changed);
        replace(&scratch, &format!("{changed}/{file}"), old, new);
        scratch.probe(&format!("diff {store} {changed}")).exits(1).says(named);
    }
}

#[test]
fn a_store_that_lost_any_of_its_files_does_not_pass() {
    let scratch = samples();
    let stores = ["xarray2.zarr", "xarray3.zarr", "v3.zarr/shards", "serialbox", "mitgcm"];
    for store in stores {
        copy(&scratch, store, &format!("a/{store}"));
        copy(&scratch, store, &format!("b/{store}"));
    }
    scratch.probe("diff a b").exits(0);
    let mut lost = 0;
    // These two say nothing that the other files do not.
    let is_spare = |name: &str| name == "xarray2.zarr/.zattrs" || name.ends_with(".zmetadata");
    for (name, bytes) in files(&scratch.path("b")).into_iter().filter(|(name, _)| !is_spare(name)) {
        std::fs::remove_file(scratch.path(&format!("b/{name}"))).unwrap();
        let ended = scratch.probe("diff a b");
        assert!([1, 2].contains(&ended.status), "{name}: {ended:?}");
        scratch.write(&format!("b/{name}"), bytes);
        lost += 1;
    }
    assert!(lost > 40);
}

#[test]
fn what_a_store_does_not_account_for_is_judged_or_refused() {
    let scratch = samples();
    for run in ["a", "b"] {
        copy(&scratch, "v3.zarr", &format!("{run}/out.zarr"));
        scratch.write(&format!("{run}/out.zarr/in/extra.bin"), [0, 0xff, run.as_bytes()[0]]);
    }
    scratch.probe("diff a b").exits(1).says("out.zarr/in/extra.bin");
    scratch.write("a/out.zarr/T/c/2/0/0", [0]);
    scratch.probe("stats a").exits(2).says("c/2/0/0");

    scratch.probe("stats lzma.zarr").exits(2).says("codec 'lzma'");
    replace(&scratch, "v3.zarr/T/zarr.json", "{", r#"{"scaling": {"by": 2},"#);
    scratch.probe("stats v3.zarr").exits(2).says("extension scaling");
    replace(&scratch, "xarray2.zarr/packed/.zattrs", "0.5", "0.25");
    scratch.probe("stats xarray2.zarr").exits(2).says("consolidated");

    let longer = [files(&scratch.path("serialbox"))["model_q.dat"].clone(), vec![0; 4]].concat();
    scratch.write("serialbox/model_q.dat", longer);
    scratch.probe("stats serialbox").exits(2).says("model_q.dat");
}

#[test]
fn text_and_objects_are_compared_by_their_bytes() {
    let scratch = samples();
    let bytes = std::fs::read(scratch.path("text.npz")).unwrap();
    for (mark, name) in [(&b"z\0\0\0o\0"[..], "names"), (b"K\x01s", "objects")] {
        copy(&scratch, "text.npz", "other.npz");
        let at = bytes.windows(mark.len()).position(|own| own == mark).unwrap();
        overwrite(&scratch, "other.npz", at, b"M");
        scratch.probe("diff text.npz other.npz").exits(1).says(name);
    }
    copy(&scratch, "xarray3.zarr", "other.zarr");
    overwrite(&scratch, "other.zarr/names/c/0", 17, b"!");
    scratch.probe("diff xarray3.zarr other.zarr").exits(1).says("names");
}

#[test]
fn a_declared_halo_is_left_out_of_a_table_but_not_out_of_a_diff() {
    let scratch = samples();
    scratch.probe("stats serialbox -o inner.parquet").exits(0);
    // Both fields are 7 cells wide. The second dimension of `section` is k, which has no halo.
    for (field, cell, status) in [("wide", 3, 0), ("wide", 7, 0), ("wide", 8, 1), ("section", 3, 1)]
    {
        copy(&scratch, "serialbox", "other");
        overwrite(&scratch, &format!("other/model_{field}.dat"), 8 * cell, &0.5f64.to_le_bytes());
        scratch.probe("diff inner.parquet other").exits(status).says("halo");
        scratch.probe("diff serialbox other").exits(1);
    }
}

/// A baseline for the folder `reference`, from perturbed copies of `store` within it.
fn derive(scratch: &Scratch, store: &str, variables: &str, raw: &str) {
    for seed in 1..=6 {
        let mut flags = format!("--variables {variables} --seed {seed}");
        flags.extend((!raw.is_empty()).then(|| format!(" --raw {raw}")));
        scratch.probe(&format!("perturb reference/{store} -o m{seed}/{store} {flags}")).exits(0);
    }
    let raw = if raw.is_empty() { String::new() } else { format!("--raw {store}={raw}") };
    let members = "--members m1 m2 m3 m4 m5";
    scratch.probe(&format!("tolerance --reference reference {members} {raw} -o baseline")).exits(0);
    scratch.probe("check --baseline baseline --candidate m6").exits(0);
}

#[test]
fn the_first_savepoint_that_fails_is_named_although_names_repeat() {
    let scratch = samples();
    copy(&scratch, "serialbox", "reference/data");
    derive(&scratch, "data", "T", "");
    let wrong = "dynamics@step=2/T,physics@step=2/T";
    let bug =
        format!("perturb reference/data -o bug/data --variables {wrong} --amplitude 1e-9 --seed 1");
    scratch.probe(&bug).exits(0);
    for line in ["check --baseline baseline --candidate bug", "diff reference bug"] {
        let json = scratch.probe(&format!("{line} --format json")).exits(1).json();
        assert_eq!(json["savepoint"], "physics@step=2", "{line}");
    }
}

#[test]
fn a_perturbed_copy_differs_only_in_the_named_variables() {
    let scratch = samples();
    for (input, within, names) in [
        ("c.npy", "", "values"),
        ("fortran.npy", "", "values"),
        ("two.npy", "", "values2"),
        ("stored.npz", "", "F,records.x,rows.v"),
        ("deflated.npz", "", "F,t11"),
        ("v2.zarr", "", "T,gzip,lz4,none,blosc_zstd"),
        ("v2.zarr", "", "in/F"),
        ("v3.zarr", "", "shards,index_first,in/turned,z.i,gap,gap_in_shard"),
        // Four savepoints share the one record of T.
        ("serialbox", "/MetaData-model.json", "dynamics@step=1/T,start/wide"),
        ("mitgcm/diags.0000000010.data", "", "SALT"),
    ] {
        let (before, output) = (files(&scratch.path(input)), format!("{names}/{input}"));
        scratch
            .probe(&format!("perturb {input} -o {output} --variables {names} --seed 1"))
            .exits(0);
        assert!(files(&scratch.path(input)) == before, "{input} changed");
        let paths = [input, &output].map(|path| scratch.path(&format!("{path}{within}")));
        let [old, new] = paths.map(|path| open_dataset(&path).unwrap());
        assert_eq!(format!("{:?}", old.variables), format!("{:?}", new.variables));
        for variable in &old.variables {
            let [old, new] =
                [&old, &new].map(|own| read(own, &variable.name, &whole(own, &variable.name)));
            let most =
                old.iter().zip(new).map(|(old, new)| (new / old - 1.0).abs()).fold(0.0, f64::max);
            let limit = if variable.scalar == Scalar::F32 { 1.2e-6 } else { 1.1e-14 };
            let is_named = names.split(',').any(|name| name == variable.name);
            assert!(
                most < limit && (most > 0.0) == is_named,
                "{} in {input}: {most}",
                variable.name
            );
        }
    }
}

#[test]
fn what_cannot_take_noise_is_refused_and_nothing_is_written() {
    let scratch = samples();
    for (input, name, words) in [
        ("v3.zarr", "half", "coarsely"),
        ("v3.zarr", "@budget.energy.0.total", "metadata"),
        ("lzma.zarr", "T", "lzma"),
        ("serialbox", "n", "int32"),
        ("serialbox/MetaData-model.json", "T", "name its folder"),
        ("mitgcm", "T", "name one of its files"),
    ] {
        scratch
            .probe(&format!("perturb {input} -o new --variables {name} --seed 1"))
            .exits(2)
            .says(words);
        assert!(!scratch.path("new").exists());
    }
    scratch.probe("perturb v3.zarr -o v2.zarr --variables T --seed 1").exits(2).says("not empty");
    scratch.probe("perturb v3.zarr -o v3.zarr/new --variables T --seed 1").exits(2).says("inside");
}

#[test]
fn an_older_table_goes_on_judging_arrays_by_digest() {
    let scratch = samples();
    let stores = ["c.npy", "xarray2.zarr", "xarray3.zarr", "serialbox", "mitgcm"];
    let changed = ["", "/T/0.0.0", "/T/c/0/0/0", "/model_T.dat", "/T.0000000010.data"];
    for (number, (store, changed)) in stores.into_iter().zip(changed).enumerate() {
        let run = format!("run{number}");
        scratch.write(&format!("{run}/budget.txt"), "step mass\n1 1.25\n2 1.50\n3 1.75\n");
        copy(&scratch, store, &format!("{run}/{store}"));
        // What an older probe wrote: each file by itself, and no word of that in its reading.
        let mut reading = load_table(&scratch.path(&run), &Default::default()).unwrap().reading;
        reading.manner.arrays_unread = true;
        let mut old = load_table(&scratch.path(&run), &reading).unwrap();
        assert!(old.inventory.digests().count() > 0, "{store}");
        old.reading.manner = Default::default();
        if number == 0 {
            // A later one, which marked that among its axes.
            old.reading.axes.insert("arrays judged by digest".into(), Default::default());
        }
        probe::internal::write_table(&scratch.path("old.csv"), &old).unwrap();

        scratch.probe(&format!("diff old.csv {run}")).exits(0);
        overwrite(&scratch, &format!("{run}/{store}{changed}"), 200, &[0x55]);
        scratch.probe(&format!("diff old.csv {run}")).exits(1).says("other bytes");
    }
}

fn write_raw(scratch: &Scratch, name: &str) {
    scratch.write(name, Vec::from_iter((1..=210).flat_map(|cell| f64::from(cell).to_le_bytes())));
}

#[test]
fn raw_binary_is_read_as_the_user_says_and_the_baseline_remembers_it() {
    let scratch = samples();
    let stats = |raw: &str| {
        let raw = format!("*.data={raw}");
        common::Ended::of(&mut scratch.command(["stats", "t.data", "--raw", &raw, "-o", "t.csv"]))
    };
    copy(&scratch, "mitgcm/T.0000000010.data", "t.data");
    stats("big-endian float64 6x7").exits(0);
    let table = load_table(&scratch.path("t.csv"), &Default::default()).unwrap();
    let (steps, last) = (table.series[0].steps.len(), table.series[0].rows.last().unwrap());
    assert_eq!((steps, last.max), (5, 210.0));
    stats("big-endian float64 6x8").exits(2).says("t.data").says("1680 bytes");

    write_raw(&scratch, "reference/t.bin");
    derive(&scratch, "t.bin", "values", "float64");
    overwrite(&scratch, "m6/t.bin", 8 * 99, &100.000_001f64.to_le_bytes());
    scratch.probe("check --baseline baseline --candidate m6").exits(1).says("values");
}

#[test]
fn a_fortran_sequential_file_is_no_raw_float64() {
    let scratch = Scratch::new();
    let values = [1.5f64, 2.5].map(f64::to_le_bytes).concat();
    scratch.write("t.bin", [&16u32.to_le_bytes()[..], &values, &16u32.to_le_bytes()].concat());
    for line in [
        "stats t.bin --raw t.bin=float64",
        "perturb t.bin -o new.bin --raw float64 --variables values --seed 1",
    ] {
        scratch.probe(line).exits(2).says("t.bin").says("sequential");
    }
}

#[test]
fn no_detour_through_a_new_folder_reaches_the_input() {
    let scratch = samples();
    let before = std::fs::read(scratch.path("c.npy")).unwrap();
    scratch.probe("perturb c.npy -o new/../c.npy --variables values --seed 1").exits(2);
    scratch.probe("stats c.npy -o new/../c.npy").exits(2);
    assert_eq!(std::fs::read(scratch.path("c.npy")).unwrap(), before);
    let inside = "perturb v3.zarr -o new/../v3.zarr/copy --variables T --seed 1";
    scratch.probe(inside).exits(2).says("inside the input");
}

/// From `probe init` on a run of `model` to a sound build passed and a bug caught. The model
/// scales its input by factors that its seed chooses, so another seed is a bug.
fn from_init_to_verdicts(scratch: &Scratch, model: &str, flags: &str) -> toml::Table {
    let script = format!(
        "#!/bin/sh\n{} perturb {model} --amplitude 1e-6 --seed $1 >/dev/null\n",
        common::PROBE
    );
    let program = scratch.write("run/model", script);
    std::fs::set_permissions(&program, std::os::unix::fs::PermissionsExt::from_mode(0o755))
        .unwrap();
    for entry in walkdir::WalkDir::new(scratch.path("run")) {
        let file = std::fs::File::open(entry.unwrap().path()).unwrap();
        file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(1 << 30)).unwrap();
    }
    let mut by_hand = std::process::Command::new("sh");
    common::Ended::of(by_hand.args(["model", "1"]).current_dir(scratch.path("run"))).exits(0);
    scratch.probe(&format!("init run --name case {flags}")).exits(0);

    let file = "experiments/case.toml";
    replace(scratch, file, "command = \"{exe}\"", "command = \"sh {exe} 1\"");
    replace(scratch, file, "members = 10", "members = 4");
    let builds = "[builds.sound]\ncommand = 'sh {exe} 01'\n[builds.bug]\ncommand = 'sh {exe} 2'\n";
    scratch.write(file, scratch.read(file) + builds);
    scratch.probe("ensemble").exits(0);
    scratch.probe("tolerance").exits(0);
    scratch.probe("check --build sound").exits(0);
    scratch.probe("check --build bug").exits(1).says("beyond");
    scratch.read(file).parse().unwrap()
}

#[test]
fn a_draft_runs_as_it_is_for_each_format() {
    for (sample, input, variable) in [
        ("c.npy", "init.npy", "values"),
        ("stored.npz", "init.npz", "T"),
        ("xarray3.zarr", "init.zarr", "T"),
        ("kernels", "data", "T"),
    ] {
        let scratch = samples();
        copy(&scratch, sample, &format!("run/{input}"));
        let output = input.replace("init", "out").replace("data", "out");
        let draft = from_init_to_verdicts(
            &scratch,
            &format!("{input} -o {output} --variables {variable}"),
            "",
        );
        assert!(draft["ensemble"]["fields"].get(input).is_some(), "{draft}");
    }
}

#[test]
fn a_draft_stages_all_parts_of_an_input_and_none_of_the_output() {
    let inputs = |draft: &toml::Table| draft["model"]["inputs"].as_array().unwrap().len();
    let scratch = samples();
    for end in ["data", "meta"] {
        copy(&scratch, &format!("mitgcm/T.0000000010.{end}"), &format!("run/T.init.{end}"));
    }
    assert_eq!(
        inputs(&from_init_to_verdicts(&scratch, "T.init.data -o T.1.data --variables T", "")),
        2
    );

    let scratch = samples();
    copy(&scratch, "kernels", "run");
    let outside = "../elsewhere --variables T";
    let model =
        format!(". -o {outside} --amplitude 1e-6 --seed $1 >/dev/null; mv ../elsewhere out #");
    let draft = from_init_to_verdicts(&scratch, &model, "");
    assert!(inputs(&draft) == 4 && draft["ensemble"]["fields"].get(".").is_some(), "{draft}");

    let scratch = Scratch::new();
    write_raw(&scratch, "run/init.bin");
    let model = "init.bin -o out.bin --raw float64 --variables values";
    assert_eq!(inputs(&from_init_to_verdicts(&scratch, model, "--raw *.bin=float64")), 1);
}

#[test]
fn init_takes_a_store_as_it_takes_a_file() {
    let scratch = samples();
    copy(&scratch, "xarray3.zarr", "run/out.zarr");
    scratch.probe("init run/out.zarr --name case").exits(0);
    assert!(scratch.read("experiments/case.toml").contains("files = [\"out.zarr\"]"));
}
