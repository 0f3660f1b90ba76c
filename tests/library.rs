//! The library's root: arrays in memory against files from libnetcdf, and verdicts against the binary's.

mod common;

use std::path::Path;

use common::Scratch;
use probe::ndarray::{self, Array2, ArrayD, ArrayViewD, Axis, Ix1, Ix2, IxDyn, Slice};
use probe::{
    Acceptance, Array, Baseline, Comparison, Element, Ensemble, ErrorKind, Kept, Noise, Override,
    Perturbation, Reading, Side, Table,
};
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

const FILL: f64 = 99.0;

trait Value: Element + netcdf::NcTypeDescriptor {}
impl<T: Element + netcdf::NcTypeDescriptor> Value for T {}

/// An array whose dimensions are reordered, reversed, thinned out or broadcast in memory.
struct Field<T> {
    name: &'static str,
    dimensions: Vec<&'static str>,
    shape: Vec<usize>,
    stored: ArrayD<T>,
}

impl<T: Value> Field<T> {
    fn new(name: &'static str, grid: &[(&'static str, usize)], random: &mut ChaCha8Rng) -> Self {
        let (dimensions, shape): (Vec<_>, Vec<_>) = grid.iter().copied().unzip();
        // A step of 0 stands for a broadcast.
        let steps: Vec<isize> =
            shape.iter().map(|_| [1, 1, -1, 2, -2, 0][random.random_range(0..6)]).collect();
        let mut order = Vec::from_iter(0..shape.len());
        order.shuffle(random);
        let lengths = order.iter().map(|&d| (shape[d] * steps[d].unsigned_abs()).max(1));
        let in_memory = ArrayD::from_shape_simple_fn(Vec::from_iter(lengths), || {
            T::narrow(match random.random_range(0..200) {
                0 => FILL,
                1 => f64::NAN,
                2 => 0.0,
                _ => random.random_range(-90.0..90.0),
            })
        });
        let back = (0..order.len()).map(|d| order.iter().position(|&other| other == d).unwrap());
        let mut stored = in_memory.permuted_axes(Vec::from_iter(back));
        for (d, &step) in steps.iter().enumerate().filter(|(_, step)| **step != 0) {
            stored.slice_axis_inplace(Axis(d), Slice::new(0, None, step));
        }
        Self { name, dimensions, shape, stored }
    }

    fn view(&self) -> ArrayViewD<'_, T> {
        self.stored.broadcast(&self.shape[..]).unwrap()
    }

    fn array(&self) -> Array<'_> {
        Array::new(self.name, &self.dimensions, self.view()).units("K").fill_value(FILL)
    }

    fn write(&self, file: &mut netcdf::FileMut, is_chunked: bool) {
        let mut variable = file.add_variable::<T>(self.name, &self.dimensions).unwrap();
        if is_chunked && !self.shape.is_empty() {
            let chunk = self.shape.iter().map(|len| len.div_ceil(2));
            variable.set_chunking(&Vec::from_iter(chunk)).unwrap();
        }
        variable.set_fill_value(T::narrow(FILL)).unwrap();
        variable.put_attribute("units", "K").unwrap();
        variable.put_values(&Vec::from_iter(self.view().iter().copied()), ..).unwrap();
    }

    /// Whether `copy` has the bits that libnetcdf reads from the file.
    fn is_in(&self, path: &Path, copy: ArrayD<T>) -> bool {
        let file = netcdf::open(path).unwrap();
        let values: Vec<T> = file.variable(self.name).unwrap().get_values(..).unwrap();
        let bits = |values: &[T]| bytemuck::cast_slice::<T, u8>(values).to_vec();
        copy.shape() == self.shape && bits(copy.as_slice().unwrap()) == bits(&values)
    }
}

/// Some dimensions in any order. Now and then it has more cells than probe reads at once.
fn grid(round: u64, random: &mut ChaCha8Rng) -> Vec<(&'static str, usize)> {
    let all = [("time", 3), ("lev", 4), ("lat", 20), ("lon", 70)];
    let mut grid = all.map(|(name, most)| (name, random.random_range(1..=most))).to_vec();
    if round.is_multiple_of(30) {
        grid = vec![("lev", 2), ("lat", 410), ("lon", 650)];
    } else {
        grid.retain(|_| random.random_bool(0.8));
    }
    grid.shuffle(random);
    grid
}

fn create(path: &Path, grid: &[(&str, usize)]) -> netcdf::FileMut {
    let mut file = netcdf::create(path).unwrap();
    for &(name, len) in grid {
        file.add_dimension(name, len).unwrap();
    }
    file
}

#[test]
fn arrays_of_any_strides_give_the_table_of_their_file() {
    let scratch = Scratch::new();
    let saved = |table: Table| {
        table.save(scratch.path("table.csv")).unwrap();
        scratch.read("table.csv")
    };
    for round in 0..60 {
        let random = &mut ChaCha8Rng::seed_from_u64(round);
        let grid = grid(round, random);
        let double = Field::<f64>::new("u", &grid, random);
        let single = Field::<f32>::new("T", &grid, random);
        let short = Field::<i16>::new("count", &grid[grid.len().min(1)..], random);
        // The table records the file's name, so this file has the name that arrays get.
        let path = scratch.path(&format!("{round}/arrays"));
        let mut file = create(&path, &grid);
        double.write(&mut file, round % 2 == 1);
        single.write(&mut file, round % 2 == 0);
        short.write(&mut file, false);
        file.close().unwrap();

        let reading = match grid.iter().any(|&(name, len)| name == "lon" && len > 40) {
            true => Reading::default().halo("lon", 3, 1).missing(0.0),
            false => Reading::default(),
        };
        let arrays = [double.array(), single.array(), short.array()];
        assert_eq!(
            saved(Table::from_arrays(&arrays, &reading).unwrap()),
            saved(Table::read(&path, &reading).unwrap()),
            "round {round}: {grid:?}"
        );
    }
}

#[test]
fn arrays_of_any_strides_get_the_noise_of_their_file() {
    let (scratch, mut compared) = (Scratch::new(), 0);
    for round in 0..60 {
        let random = &mut ChaCha8Rng::seed_from_u64(1000 + round);
        let grid = grid(round, random);
        let double = Field::<f64>::new("u", &grid, random);
        let single = Field::<f32>::new("T", &grid, random);
        let [input, output] = ["in", "out"].map(|name| scratch.path(&format!("{round}/{name}.nc")));
        let mut file = create(&input, &grid);
        double.write(&mut file, round % 2 == 1);
        single.write(&mut file, round % 2 == 0);
        file.close().unwrap();

        let noise = [Noise::Uniform, Noise::Normal, Noise::Ulps][random.random_range(0..3)];
        let perturbation = Perturbation::new(random.random()).noise(noise);
        let in_memory = perturbation.apply(&[double.array(), single.array()]);
        // A single cell that is zero or missing is refused in both.
        let amplitude = perturbation.apply_to_file(&input, &output, &["u", "T"]).ok();
        assert_eq!(in_memory.as_ref().ok().map(|copies| copies.amplitude()), amplitude);
        if let Ok(mut copies) = in_memory {
            assert!(double.is_in(&output, copies.take("u").unwrap()), "round {round}: {grid:?}");
            assert!(single.is_in(&output, copies.take("T").unwrap()), "round {round}: {grid:?}");
            compared += 1;
        }
    }
    assert!(compared > 50);
}

#[test]
fn rows_have_the_statistics_of_the_view() {
    let values = ndarray::array![[1.0, 10.0], [2.0, 20.0], [6.0, -1.0]];
    let (times, empty) = (ndarray::array![0, 60], Array2::<f32>::zeros((0, 3)));
    let arrays = [
        Array::new("v", &["when", "where"], values.t()).fill_value(-1.0),
        Array::new("when", &["when"], times.view()),
        Array::new("empty", &["nothing", "where"], empty.view()),
    ];
    let reading = Reading::default().time("when").horizontal(&["where"]);
    let table = Table::from_arrays(&arrays, &reading).unwrap();
    let rows = table.rows().filter(|row| row.variable == "v");
    let rows = rows.map(|row| (row.step, row.valid, row.mean, row.min, row.max));
    assert_eq!(Vec::from_iter(rows), [(0, 3, 3.0, 1.0, 6.0), (1, 2, 15.0, 10.0, 20.0)]);
}

fn input() -> Array2<f64> {
    Array2::from_shape_fn((3, 200), |(level, cell)| 280.0 + level as f64 + (cell as f64).sin())
}

/// `seconds` is a timer.
fn table(temperature: &Array2<f64>, seconds: f64) -> Table {
    let (input, seconds) = (input(), ndarray::arr0(seconds));
    let arrays = [
        Array::new("T", &["lev", "cell"], temperature.view()),
        Array::new("T0", &["lev", "cell"], input.view()),
        Array::new("elapsed", &[], seconds.view()),
    ];
    Table::from_arrays(&arrays, &Reading::default()).unwrap()
}

fn member(seed: u64) -> Table {
    let input = input();
    let noisy = Perturbation::new(seed).apply(&[Array::new("T", &["lev", "cell"], input.view())]);
    table(&noisy.unwrap().take("T").unwrap(), 2.0 + 0.13 * seed as f64)
}

fn ensemble() -> Ensemble {
    let start = Ensemble::new(table(&input(), 1.7), 1e-14).twin(table(&input(), 2.9));
    (1..=6).fold(start, |ensemble, seed| ensemble.member(&format!("m{seed}.csv"), member(seed)))
}

#[test]
fn the_library_and_the_binary_give_the_same_baseline_and_verdicts() {
    let scratch = Scratch::new();
    ensemble().derive().unwrap().save(scratch.path("ours")).unwrap();
    table(&input(), 1.7).save(scratch.path("ref.csv")).unwrap();
    table(&input(), 2.9).save(scratch.path("twin.csv")).unwrap();
    (1..=6).for_each(|seed| member(seed).save(scratch.path(&format!("m{seed}.csv"))).unwrap());
    let members = "m1.csv m2.csv m3.csv m4.csv m5.csv m6.csv";
    let derive =
        format!("tolerance --reference ref.csv --twin twin.csv --members {members} -o cli");
    scratch.probe(&derive).exits(0);
    assert_eq!(scratch.read("ours/baseline.json"), scratch.read("cli/baseline.json"));

    let baseline = Baseline::load(scratch.path("cli")).unwrap();
    let mut broken = input();
    broken[[1, 7]] = f64::NAN;
    for (candidate, status, mismatches) in
        [(member(20), 0, 0), (table(&(input() + 1e-9), 2.0), 1, 0), (table(&broken, 2.0), 1, 1)]
    {
        candidate.save(scratch.path("new.csv")).unwrap();
        let verdict = baseline.judge("new.csv", &candidate).unwrap();
        assert_eq!(verdict.passed(), status == 0);
        assert_eq!(verdict.mismatches().count(), mismatches);
        assert_eq!(verdict.passed(), verdict.failures().count() + mismatches == 0);
        let check = scratch.probe("check --baseline ours --candidate new.csv --format json");
        assert_eq!(check.exits(status).json(), serde_json::to_value(&verdict).unwrap());
    }
}

#[test]
fn a_baseline_from_files_judges_arrays() {
    let (scratch, input) = (Scratch::new(), input());
    let mut file = create(&scratch.path("ref/out.nc"), &[("lev", 3), ("cell", 200)]);
    let mut variable = file.add_variable::<f64>("T", &["lev", "cell"]).unwrap();
    variable.put_values(input.as_slice().unwrap(), ..).unwrap();
    file.close().unwrap();
    let read = |run: &str| Table::read(scratch.path(run), &Reading::default()).unwrap();
    let mut ensemble = Ensemble::new(read("ref"), 1e-14);
    for seed in 1..=6 {
        let name = format!("member{seed}");
        let (from, to) = (scratch.path("ref/out.nc"), scratch.path(&format!("{name}/out.nc")));
        Perturbation::new(seed).apply_to_file(from, to, &["T"]).unwrap();
        ensemble = ensemble.member(&name, read(&name));
    }
    let baseline = ensemble.derive().unwrap();
    let passes = |name: &str, values: Array2<f64>| {
        let arrays = [Array::new(name, &["lev", "cell"], values.view())];
        let table = Table::from_arrays(&arrays, &baseline.reading()).unwrap();
        baseline.judge("port", &table).unwrap().passed()
    };
    assert!(passes("T", &input / 3.0 * 3.0));
    assert!(!passes("T", &input + 1e-9) && !passes("u", input.clone()));
}

#[test]
fn an_acceptance_loosens_only_what_it_names() {
    let (baseline, warm) = (ensemble().derive().unwrap(), table(&(input() + 1e-9), 2.0));
    let passes =
        |allowed: Acceptance| baseline.judge_with("warm", &warm, &allowed).unwrap().passed();
    assert!(passes(Acceptance::default().waive("T", "a known change")));
    assert!(!passes(Acceptance::default().waive("T0", "a known change")));
    assert!(passes(Acceptance::default().factor(1e4)));
    assert!(passes(Acceptance::default().single_precision_variables("T")));
    let wider = |build| Override::new("T", "atomics").absolute(1e-8).build(build);
    assert!(passes(Acceptance::default().loosen(wider("warm"))));
    assert!(!passes(Acceptance::default().loosen(wider("cold"))));
}

#[test]
fn a_changed_baseline_waits_for_a_blessing() {
    let scratch = Scratch::new();
    let (folder, warm) = (scratch.root().join("kept/"), table(&(input() + 1e-9), 2.0));
    let passes = || Baseline::load(&folder).unwrap().judge("warm", &warm).unwrap().passed();
    let propose = |factor| ensemble().factor(factor).derive().unwrap().propose(&folder).unwrap();
    assert!(Baseline::bless(&folder, "nothing waits").is_err());
    assert_eq!([5.0, 5.0, 1e4].map(propose), [Kept::Written, Kept::Unchanged, Kept::Proposed]);
    assert!(Baseline::bless(&folder, " ").is_err() && !passes());
    assert!(scratch.path("kept.proposed").is_dir());
    let record = std::fs::read_to_string(Baseline::bless(&folder, "Wider").unwrap()).unwrap();
    assert!(record.starts_with("Wider") && passes());
    assert!(!Baseline::proposal_folder(&folder).exists());
}

#[test]
fn appended_steps_give_the_rows_of_a_time_dimension() {
    // Energies are large enough to be taken for a date, which arrays do not have.
    let (energy, reading) = (ndarray::array![3e18, 4e18], Reading::default());
    let step = |at: usize| {
        let value = energy.index_axis(Axis(0), at);
        Table::from_arrays(&[Array::new("E", &[], value)], &reading).unwrap()
    };
    let mut steps = step(0);
    steps.append(step(1)).unwrap();
    let whole = Table::from_arrays(&[Array::new("E", &["time"], energy.view())], &reading).unwrap();
    assert!(steps.rows().eq(whole.rows()));
    assert_eq!(whole.layouts()[0].dimensions, [("time", None)]);
    assert_eq!(steps.append(member(1)).unwrap_err().kind(), ErrorKind::InvalidArray);
}

#[test]
fn bytes_and_masks_compare_as_the_values_they_stand_for() {
    let bytes = Vec::from_iter([1.5f64, 7.0, -2.0].iter().flat_map(|value| value.to_be_bytes()));
    let mut bytes = ArrayViewD::from_shape(vec![3, 8], &bytes).unwrap();
    bytes.invert_axis(Axis(1));
    let plain = ndarray::array![1.5, 8.0, -2.0];
    let compare = |comparison: Comparison, mask: [u8; 3]| {
        let arrays = [
            Array::new("x", &["cell"], plain.view()),
            Array::from_bytes::<f64>("x", &["cell"], bytes.view()).unwrap(),
        ];
        let mask = ndarray::aview1(&mask).into_dyn();
        let [a, b] = arrays.map(|array| [array.mask(mask.clone()).unwrap()]);
        let found = comparison.compare(Side::Arrays(&a), Side::Arrays(&b)).unwrap();
        (found.passed(), found.is_identical())
    };
    assert_eq!(compare(Comparison::default(), [0, 1, 0]), (true, true));
    assert_eq!(compare(Comparison::default(), [1, 0, 1]), (false, false));
    assert_eq!(compare(Comparison::default().bounds(Some(1.0), None), [0; 3]), (true, false));
    assert!(Array::from_bytes::<f32>("x", &["cell"], bytes.view()).is_err());
}

#[test]
fn errors_have_a_kind_and_name_their_cause() {
    let (scratch, input, reading) = (Scratch::new(), input(), Reading::default());
    let named = |name, dimensions: &[&str]| Array::new(name, dimensions, input.view());
    let field = || named("T", &["lev", "cell"]);
    let reduce = |arrays: &[Array]| Table::from_arrays(arrays, &reading).err();
    let (noise, counts) = (Perturbation::new(1), ndarray::array![1, 2]);
    let copies = || noise.apply(&[field()]).unwrap();
    let other = Table::from_arrays(&[field()], &reading).unwrap();
    let baseline = ensemble().derive().unwrap();
    let all_waived = Acceptance::default().waive("*", "no reason");
    let taken = scratch.write("taken/notes", "mine");
    for (error, kind, cause) in [
        (reduce(&[]), ErrorKind::InvalidArray, "at least one array"),
        (reduce(&[named("T", &["cell"])]), ErrorKind::InvalidArray, "2 names"),
        (reduce(&[field(), field()]), ErrorKind::InvalidArray, "two arrays are named T"),
        (reduce(&[field(), named("u", &["cell", "x"])]), ErrorKind::InvalidArray, "length 200"),
        (copies().take::<f32, IxDyn>("T").err(), ErrorKind::InvalidArray, "no float32 array T"),
        (copies().take::<f64, Ix1>("T").err(), ErrorKind::InvalidArray, "dimensions"),
        (copies().take::<f64, Ix2>("u").err(), ErrorKind::InvalidArray, "array u"),
        (noise.apply(&[Array::new("n", &["x"], counts.view())]).err(), ErrorKind::Perturb, "int32"),
        (noise.clone().amplitude(1e-20).apply(&[field()]).err(), ErrorKind::Perturb, "round"),
        (Table::read(scratch.path("absent"), &reading).err(), ErrorKind::Read, "absent"),
        (
            Table::read(scratch.path("e/x").parent().unwrap(), &reading).err(),
            ErrorKind::NoOutput,
            "no model",
        ),
        (Baseline::load(scratch.root()).err(), ErrorKind::Read, "no baseline"),
        (Ensemble::new(other.clone(), 1e-14).derive().err(), ErrorKind::Derive, "one member"),
        (ensemble().twin(other.clone()).derive().err(), ErrorKind::ReferenceChanged, "twin"),
        (baseline.save(taken.parent().unwrap()).err(), ErrorKind::Write, "not a baseline"),
        (baseline.judge_with("new", &other, &all_waived).err(), ErrorKind::Judge, "waived"),
    ] {
        let error = error.expect(cause);
        assert!(error.kind() == kind && error.to_string().contains(cause), "{cause}: {error:?}");
    }
}

#[test]
fn a_baseline_of_format_1_survives_loading_and_saving() {
    let scratch = Scratch::new();
    let old = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format-1/eta");
    Baseline::load(old.join("baseline")).unwrap().save(scratch.path("copy")).unwrap();
    let baseline = Baseline::load(scratch.path("copy")).unwrap();
    let table = Table::read(old.join("out.nc"), &baseline.reading()).unwrap();
    assert!(baseline.judge("out.nc", &table).unwrap().passed());
}
