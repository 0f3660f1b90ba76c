//! Every dataset of an HDF5 file is a variable, with the values that the HDF5 library was given.

mod common;
mod hdf5_files;
mod synthetic;

use std::path::Path;

use common::Scratch;
use hdf5_files::{Storage, Writer, menagerie};
use hdf5_sys::h5t::{H5T_NATIVE_DOUBLE, H5T_NATIVE_LDOUBLE};
use probe::internal::{Buffer, Dataset, Encoding, Region, Scalar, Variable, open_dataset};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

fn read(dataset: &Dataset, position: usize, region: &Region) -> Vec<u8> {
    let mut buffer = Buffer::default();
    let bytes = buffer.bytes(region.cells() * dataset.variables[position].scalar.size());
    bytes.fill(0xaa);
    dataset.open().unwrap().read(position, region, bytes).unwrap();
    bytes.to_vec()
}

/// The name and bytes of each variable.
fn contents(path: &Path) -> Vec<(String, Vec<u8>)> {
    let dataset = open_dataset(path).unwrap();
    let whole = |at: usize| read(&dataset, at, &Region::whole(&dataset.variables[at].shape()));
    dataset.variables.iter().enumerate().map(|(at, v)| (v.name.clone(), whole(at))).collect()
}

/// A line for each variable.
fn listing(path: &Path) -> String {
    let dataset = open_dataset(path).unwrap();
    let line = |(variable, (name, bytes)): (&Variable, (String, Vec<u8>))| {
        let mut buffer = Buffer::default();
        let aligned = buffer.bytes(bytes.len());
        aligned.copy_from_slice(&bytes);
        let values = match (&variable.encoding, variable.scalar) {
            (Encoding::Unsupported(kind), Scalar::Char) => return format!("{name}: {kind}"),
            (_, Scalar::Char) => String::from_utf8_lossy(aligned).replace('\0', "_"),
            (_, scalar) => format!("{:?}", scalar.widen_all(aligned)).replace(".0", ""),
        };
        format!("{name}: {} {:?} {values}", variable.scalar, variable.shape())
    };
    dataset.variables.iter().zip(contents(path)).map(line).collect::<Vec<_>>().join("\n")
}

#[test]
fn every_kind_of_dataset_is_listed_and_read() {
    let scratch = Scratch::new();
    menagerie(&scratch.path("out.h5"), 0x55);
    let expected = "\
alias: int8 [3] [1, 0, 1]
blob: an opaque type
dangling: a link that leads nowhere
elsewhere: a link that leads nowhere
half: float32 [2] [1, -2.5]
lists: a variable-length type
long: float64 [2] [0.1, -3e200]
long.beyond_float64: float64 [2] [0, 0]
names: char [3, 5] ozone_____dust_
pointer: references
psi.i: float64 [2] [-1, -2]
psi.r: float64 [2] [1, 2]
rho: float64 [2, 3] [1, 2, 3, 4, 5, 6]
stress: float64 [2, 2, 3] [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11]
wet: int8 [3] [1, 0, 1]
group/particles.name: char [3, 4] H___H___H___
group/particles.tags.id: int16 [3, 2] [7, -1, 8, -1, 9, -1]
group/particles.x: float32 [3] [0.5, 1.5, 2.5]
group/up: a link to a group around it";
    assert_eq!(listing(&scratch.path("out.h5")), expected);
    scratch.probe("stats out.h5").exits(0);
}

#[test]
fn padding_and_addresses_are_not_values() {
    let scratch = Scratch::new();
    menagerie(&scratch.path("a.h5"), 0);
    menagerie(&scratch.path("b.h5"), 0x55);
    assert_eq!(contents(&scratch.path("a.h5")), contents(&scratch.path("b.h5")));
}

#[test]
fn a_change_in_what_has_no_numbers_changes_its_bytes() {
    let scratch = Scratch::new();
    let [a, b] = [0, 1].map(|side| {
        let path = scratch.path(&format!("{side}.h5"));
        let file = Writer::create(&path);
        file.strings("names", [&["ab", "c"], &["ab", "d"]][side]);
        file.ragged("lists", [&[&[1, 2][..], &[3]], &[&[1][..], &[2, 3]]][side]);
        file.list("blob", file.opaque(2), &[1, side as u8]);
        file.reference("pointer", ["names", "lists"][side]);
        file.soft_link("dangling", ["/a", "/b"][side]);
        file.external_link("elsewhere", "absent.h5", ["/a", "/b"][side]);
        drop(file);
        contents(&path)
    });
    assert_eq!(a.len(), 6);
    a.iter().zip(&b).for_each(|(a, b)| assert!(a.0 == b.0 && a.1 != b.1, "{}", a.0));
}

#[test]
fn any_region_is_a_part_of_the_whole() {
    let (scratch, mut random) = (Scratch::new(), ChaCha8Rng::seed_from_u64(1));
    menagerie(&scratch.path("out.h5"), 1);
    let dataset = open_dataset(&scratch.path("out.h5")).unwrap();
    for (position, variable) in dataset.variables.iter().enumerate() {
        let whole = Region::whole(&variable.shape());
        let all = read(&dataset, position, &whole);
        for _ in 0..20 {
            let start: Vec<_> =
                whole.count.iter().map(|&len| random.random_range(0..len)).collect();
            let count =
                start.iter().zip(&whole.count).map(|(at, len)| random.random_range(1..=len - at));
            let region = Region { count: count.collect(), start };
            let mut expected = vec![0; region.cells() * variable.scalar.size()];
            region.copy(variable.scalar.size(), (&whole, &all), (&region, &mut expected));
            assert_eq!(read(&dataset, position, &region), expected, "{} {region:?}", variable.name);
        }
    }
}

#[test]
fn records_beyond_one_slab() {
    let scratch = Scratch::new();
    let values: Vec<_> = (0..600_000).map(f64::from).collect();
    let file = Writer::create(&scratch.path("out.h5"));
    let complex = file.compound(16, &[("r", 0, *H5T_NATIVE_DOUBLE), ("i", 8, *H5T_NATIVE_DOUBLE)]);
    file.dataset(
        "z",
        complex,
        &[3, 100_000],
        Storage::Chunks(&[2, 7000]),
        bytemuck::cast_slice(&values),
    );
    drop(file);
    let odd: Vec<_> =
        values.iter().skip(1).step_by(2).flat_map(|value| value.to_le_bytes()).collect();
    assert!(contents(&scratch.path("out.h5"))[0] == ("z.i".to_owned(), odd));
}

#[test]
fn the_last_bit_of_a_long_double_differs_but_is_rounding() {
    let scratch = Scratch::new();
    let write = |name: &str, noise: f64, last_bits: u128| {
        let file = Writer::create(&scratch.path(&format!("{name}/out.h5")));
        let values: Vec<_> = (1..700).map(|at| 280.0 + noise * f64::from(at).sin()).collect();
        let wide: Vec<_> =
            file.long_doubles(&values).iter().map(|value| value | last_bits).collect();
        file.list("x", *H5T_NATIVE_LDOUBLE, &wide);
        file.list("unmoved", *H5T_NATIVE_LDOUBLE, &[file.long_doubles(&[0.5])[0] | last_bits; 700]);
    };
    for (name, noise, last_bits) in [("a", 0.0, 1), ("b", 0.0, 2), ("bug", 1e-8, 1)] {
        write(name, noise, last_bits);
    }
    (1..=4).for_each(|member| write(&format!("m{member}"), f64::from(member) * 1e-12, 1));
    scratch.probe("diff a b").exits(1).says("x.beyond_float64");
    scratch.probe("diff a b --rtol 1e-15").exits(0);
    scratch.probe("tolerance --reference a --members m1 m2 m3 m4 -o baseline").exits(0);
    scratch.probe("check --baseline baseline --candidate b").exits(0);
    scratch.probe("check --baseline baseline --candidate bug").exits(1);
}

/// Stored baselines have the names that libnetcdf gave.
#[track_caller]
fn dimensions_are_libnetcdfs(path: &Path, names: &[&str]) {
    let dataset = open_dataset(path).unwrap();
    let file = netcdf::open(path).unwrap();
    for name in names {
        let ours = &dataset.variables[dataset.position(name).unwrap()].dimensions;
        let theirs = file.variable(name).unwrap();
        assert_eq!(
            Vec::from_iter(ours.iter().map(|d| (d.name.clone(), d.len, d.unlimited))),
            Vec::from_iter(theirs.dimensions().iter().map(|d| (
                d.name(),
                d.len(),
                d.is_unlimited()
            ))),
            "{name}"
        );
    }
}

#[test]
fn unnamed_dimensions_are_numbered_as_by_libnetcdf() {
    let (scratch, mut random) = (Scratch::new(), ChaCha8Rng::seed_from_u64(2));
    for round in 0..20 {
        let path = scratch.path(&format!("{round}.h5"));
        let file = Writer::create(&path);
        let name = |number| {
            let group = ["", "a/", "a/b/", "z/"][random.random_range(0..4)];
            let name = format!("{group}{}{number}", random.random_range('A'..='Z'));
            let rank = random.random_range(0..4);
            let shape: Vec<_> = (0..rank).map(|_| random.random_range(1..5)).collect();
            let values = vec![0.0; shape.iter().product::<u64>() as usize];
            file.doubles(&name, &shape, Storage::Contiguous, &values);
            name
        };
        let names: Vec<_> = (0..12).map(name).collect();
        // libnetcdf passes over this one.
        file.list("A", file.array(*H5T_NATIVE_DOUBLE, &[1]), &[0.0; 9]);
        drop(file);
        dimensions_are_libnetcdfs(&path, &Vec::from_iter(names.iter().map(String::as_str)));
    }
}

#[test]
fn netcdf_with_user_types_keeps_its_dimensions() {
    let scratch = Scratch::new();
    let body = "types: compound inner { short n; }; compound outer { inner in; float v(2); }; opaque(2) raw;
        dimensions: time = UNLIMITED; x = 2; y = 3;
        variables: outer cell(time); float late(time, x); int x(x, y); int y(x); string label(time); raw key(x);
        data: cell = {{1}, {2, 3}}, {{4}, {5, 6}}; late = 1, 2, 3, 4; x = 1, 2, 3, 4, 5, 6; y = 7, 8; label = \"ab\"; key = 0X0102, 0X0304;
        group: ocean { dimensions: x = 1; variables: byte salt(x, y); data: salt = 1, 2, 3; }";
    synthetic::cdl(&scratch, "out.nc", body);
    dimensions_are_libnetcdfs(&scratch.path("out.nc"), &["late", "x", "y", "ocean/salt"]);
    let expected = "\
cell.in.n: int16 [2] [1, 4]
cell.v: float32 [2, 2] [2, 3, 5, 6]
key: an opaque type
label: char [2, 2] ab__
late: float32 [2, 2] [1, 2, 3, 4]
x: int32 [2, 3] [1, 2, 3, 4, 5, 6]
y: int32 [2] [7, 8]
ocean/salt: int8 [1, 3] [1, 2, 3]";
    assert_eq!(listing(&scratch.path("out.nc")), expected);
}

#[test]
fn steps_that_a_variable_lacks_hold_the_fill() {
    let scratch = Scratch::new();
    let mut file = netcdf::create(scratch.path("out.nc")).unwrap();
    file.add_unlimited_dimension("time").unwrap();
    file.add_variable::<i16>("long", &["time"]).unwrap().put_values(&[1i16, 2], 0..2).unwrap();
    file.add_variable::<i16>("short", &["time"]).unwrap().put_values(&[3i16], 0..1).unwrap();
    file.add_string_variable("text", &["time"]).unwrap().put_string("a", 0).unwrap();
    drop(file);
    let expected = "long: int16 [2] [1, 2]\nshort: int16 [2] [3, -32767]\ntext: char [2, 1] a_";
    assert_eq!(listing(&scratch.path("out.nc")), expected);
}

#[test]
fn a_link_to_another_file_is_followed() {
    let scratch = Scratch::new();
    Writer::create(&scratch.path("data.h5")).doubles("x", &[2], Storage::Contiguous, &[1.0, 2.0]);
    Writer::create(&scratch.path("out.h5")).external_link("y", "data.h5", "/x");
    assert_eq!(listing(&scratch.path("out.h5")), "y: float64 [2] [1, 2]");
}

#[test]
fn numeric_attributes_are_values() {
    let scratch = Scratch::new();
    for (name, time) in [("a.h5", 0.5), ("b.h5", 0.75)] {
        let file = Writer::create(&scratch.path(name));
        file.doubles("step/u", &[1], Storage::Contiguous, &[1.0]);
        file.attribute("/", "bounds", &[0.0, 8.0]);
        file.attribute("step", "scale_factor", &[time]);
        file.attribute("step/u", "_FillValue", &[-9.0]);
        file.attribute("step/u", "gain", &[2.0]);
        file.named_type("real");
        file.attribute("real", "limit", &[3.0]);
    }
    let expected = "\
@bounds: float64 [2] [0, 8]
real@limit: float64 [] [3]
step/@scale_factor: float64 [] [0.5]
step/u: float64 [1] [1]
step/u@gain: float64 [] [2]";
    assert_eq!(listing(&scratch.path("a.h5")), expected);
    scratch.probe("diff a.h5 b.h5").exits(1).says("step/@scale_factor");
}

#[test]
fn thousands_of_attributes_and_datasets() {
    let scratch = Scratch::new();
    let file = Writer::create(&scratch.path("out.h5"));
    for number in 0..2000 {
        file.doubles(&format!(".{number}/u"), &[1], Storage::Contiguous, &[1.0]);
        file.attribute("/", &format!("a{number}"), &[1.0]);
    }
    drop(file);
    scratch.probe("stats out.h5").exits(0).says("4000 variables");
}

#[test]
fn noise_reaches_any_layout_and_leaves_all_else() {
    let scratch = Scratch::new();
    menagerie(&scratch.path("in.h5"), 0x55);
    scratch
        .probe("perturb in.h5 -o out.h5 --variables rho,psi.i,stress,group/particles.x --seed 1")
        .exits(0);
    let [old, new] = ["in.h5", "out.h5"].map(|name| contents(&scratch.path(name)));
    let changed = old.iter().zip(&new).filter(|(old, new)| old != new).map(|(old, _)| &*old.0);
    assert_eq!(Vec::from_iter(changed), ["psi.i", "rho", "stress", "group/particles.x"]);

    // More than one slab, with chunks that hang over the edge.
    let values = Vec::from_iter((1..=300_000).map(f64::from));
    let storages =
        [Storage::Contiguous, Storage::Chunks(&[70, 300]), Storage::Deflated(&[70, 300])];
    let [plain, chunked, deflated] = storages.map(|storage| {
        Writer::create(&scratch.path("in.h5")).doubles("x", &[300, 1000], storage, &values);
        scratch.probe("perturb in.h5 -o out.h5 --variables x --seed 1 --amplitude 1e-6").exits(0);
        contents(&scratch.path("out.h5")).remove(0).1
    });
    assert!(plain == chunked && plain == deflated);
    let moves = plain
        .as_chunks()
        .0
        .iter()
        .zip(&values)
        .map(|(new, old)| f64::from_le_bytes(*new) / old - 1.0);
    assert!(moves.into_iter().all(|moved| moved != 0.0 && moved.abs() < 1.01e-6));
}

#[test]
fn the_compression_of_h5py_is_read_and_written() {
    let scratch = Scratch::new();
    let values = Vec::from_iter((0..600).map(|cell| f64::from(1 + cell % 7)));
    let file = Writer::create(&scratch.path("plain.h5"));
    ["x", "y"].iter().for_each(|name| file.doubles(name, &[20, 30], Storage::Contiguous, &values));
    drop(file);
    scratch.write("lzf.h5", hdf5_files::LZF);
    let [plain, lzf] = ["plain.h5", "lzf.h5"].map(|name| {
        scratch.probe(&format!("perturb {name} -o out.h5 --variables x,y --seed 1")).exits(0);
        [name, "out.h5"].map(|name| contents(&scratch.path(name)))
    });
    assert!(plain == lzf && lzf[0] != lzf[1]);
}

#[test]
fn noise_never_goes_through_a_link_to_another_file() {
    let scratch = Scratch::new();
    Writer::create(&scratch.path("data.h5")).doubles("x", &[2], Storage::Contiguous, &[1.0, 2.0]);
    Writer::create(&scratch.path("in.h5")).external_link("y", "data.h5", "/x");
    let before = std::fs::read(scratch.path("data.h5")).unwrap();
    scratch.probe("perturb in.h5 -o out.h5 --variables y --seed 1").exits(2).says("another file");
    assert_eq!(std::fs::read(scratch.path("data.h5")).unwrap(), before);
}
