//! The bundled model: its numerics, its variants and bugs, and its settings.

mod common;

use common::{Scratch, Transcript};

const FIELDS: [&str; 7] = ["h", "u", "v", "q", "gas", "rain", "rain_total"];
const CELLS: usize = 32 * 24;
const SHORT: &str = "--nsteps 40 --output-steps 0,20";

/// The output of one run.
struct Run(netcdf::File);

impl Run {
    fn of(scratch: &Scratch, flags: &str) -> Self {
        scratch.probe(&format!("model {flags}")).exits(0);
        // Each run needs a file of its own for as long as it is open.
        let kept = tempfile::NamedTempFile::new_in(scratch.root()).unwrap().into_temp_path();
        std::fs::rename(scratch.path("output.nc"), &kept).unwrap();
        Self(netcdf::open(kept).unwrap())
    }

    fn values(&self, name: &str) -> Vec<f64> {
        self.0.variable(name).unwrap().get_values(..).unwrap()
    }

    fn records(&self, name: &str) -> Vec<Vec<f64>> {
        let values = self.values(name);
        values.chunks(values.len() / self.values("time").len()).map(Vec::from).collect()
    }

    fn last(&self, name: &str) -> Vec<f64> {
        self.records(name).pop().unwrap()
    }

    fn final_bits(&self) -> Vec<u64> {
        FIELDS.iter().flat_map(|name| self.last(name)).map(f64::to_bits).collect()
    }

    /// The largest relative distance of a field at the end.
    fn distance(&self, other: &Self) -> f64 {
        FIELDS.iter().map(|name| distance(&self.last(name), &other.last(name))).fold(0.0, f64::max)
    }
}

/// ‖a − b‖ / ‖a‖
fn distance(a: &[f64], b: &[f64]) -> f64 {
    assert_eq!(a.len(), b.len());
    let gap: f64 = a.iter().zip(b).map(|(a, b)| (a - b).powi(2)).sum();
    (gap / a.iter().map(|a| a * a).sum::<f64>()).sqrt()
}

fn listed(scratch: &Scratch, kind: &str) -> Vec<String> {
    let list = scratch.probe("model --list").exits(0).stdout;
    let rows = list.lines().map(|line| line.split('\t').collect::<Vec<_>>());
    rows.filter(|row| row[0] == kind).map(|row| row[1].to_owned()).collect()
}

#[test]
fn dynamics_conserve_each_layers_mass_water_and_gas() {
    let run = Run::of(&Scratch::new(), "--physics false --nsteps 200 --output-steps 0");
    for name in ["h", "q", "gas"] {
        let [start, end] = &run.records(name)[..] else { panic!("two records") };
        assert!(distance(start, end) > 0.01, "{name} did not move");
        for (start, end) in start.chunks(CELLS).zip(end.chunks(CELLS)) {
            let change = end.iter().sum::<f64>() / start.iter().sum::<f64>() - 1.0;
            assert!(change.abs() < 1e-14, "{name} changed by {change}");
        }
    }
}

#[test]
fn physics_moves_mass_between_layers_and_loses_none() {
    let run = Run::of(&Scratch::new(), "--nsteps 200 --output-steps 0");
    let [start, end] = &run.records("h")[..] else { panic!("two records") };
    let change =
        |cells| end[..cells].iter().sum::<f64>() / start[..cells].iter().sum::<f64>() - 1.0;
    assert!(change(CELLS).abs() > 1e-3 && change(2 * CELLS).abs() < 1e-14);
}

/// Without viscosity only the time scheme changes the energy, so the loss vanishes with the step.
#[test]
fn differences_in_space_conserve_energy() {
    let scratch = Scratch::new();
    let drift = |dt: u32| {
        let flags = format!("--physics false --viscosity 0 --output-steps 0 --dt {dt}");
        let run = Run::of(&scratch, &format!("{flags} --nsteps {}", 18_000 / dt));
        let ([h, u, v], ground) =
            (["h", "u", "v"].map(|name| run.records(name)), run.values("orography"));
        let energy = |t: usize| {
            let (h, u, v) = (&h[t], &u[t], &v[t]);
            let column = |cell: usize| {
                let (west, south) =
                    (cell / 32 * 32 + (cell + 31) % 32, (cell + CELLS - 32) % CELLS);
                let kinetic = |k: usize| {
                    let at = k + cell;
                    ((h[at] + h[k + west]) * u[at].powi(2) + (h[at] + h[k + south]) * v[at].powi(2))
                        / 4.0
                };
                let (interface, top) =
                    (ground[cell] + h[cell], ground[cell] + h[cell] + h[CELLS + cell]);
                let potential = 0.6 * (interface - 1e3).powi(2) + 0.4 * (top - 2e3).powi(2);
                kinetic(0) + 0.4 * kinetic(CELLS) + 9.80665 / 2.0 * potential
            };
            (0..CELLS).map(column).sum::<f64>()
        };
        (energy(1) / energy(0) - 1.0).abs()
    };
    let (coarse, fine) = (drift(900), drift(90));
    assert!(coarse < 1e-3 && fine < coarse / 100.0, "{coarse} {fine}");
}

/// The scheme is of third order for linear terms, which dominate, and of second for the rest.
#[test]
fn time_steps_converge_at_second_order_or_better() {
    let scratch = Scratch::new();
    let [coarse, middle, fine] = [600, 300, 150].map(|dt| {
        Run::of(&scratch, &format!("--physics false --dt {dt} --nsteps {}", 18_000 / dt)).last("h")
    });
    let order = (distance(&coarse, &middle) / distance(&middle, &fine)).log2();
    assert!((2.0..3.1).contains(&order), "{order}");
}

#[test]
fn grids_converge_at_second_order() {
    let scratch = Scratch::new();
    let [coarse, middle, fine] = [1, 2, 4].map(|n| {
        let (nlon, nlat, dx, dy) = (32 * n, 24 * n, 375_000 / n, 350_000 / n);
        let grid = format!("--nlon {nlon} --nlat {nlat} --dx {dx} --dy {dy}");
        let h =
            Run::of(&scratch, &format!("--physics false --dt 200 --nsteps 30 {grid}")).last("h");
        let mut means = vec![0.0; 2 * CELLS];
        for (cell, h) in h.iter().enumerate() {
            means[cell / nlon / n * 32 + cell % nlon / n] += h / (n * n) as f64;
        }
        means
    });
    let order = (distance(&coarse, &middle) / distance(&middle, &fine)).log2();
    assert!((1.8..2.2).contains(&order), "{order}");
}

#[test]
fn noise_grows_by_six_orders_and_rain_is_sparse() {
    let scratch = Scratch::new();
    scratch.probe("model --write-initial init.nc").exits(0);
    let mut file = netcdf::append(scratch.path("init.nc")).unwrap();
    let mut h = file.variable_mut("h").unwrap();
    let values: Vec<f64> = h.get_values(..).unwrap();
    let noisy = values.iter().enumerate().map(|(i, h)| h * (1.0 + 1e-14 * ((i * i) as f64).sin()));
    h.put_values(&noisy.collect::<Vec<_>>(), ..).unwrap();
    file.close().unwrap();

    let (reference, member) = (Run::of(&scratch, ""), Run::of(&scratch, "--initial init.nc"));
    let (plain, noisy) = (reference.records("h"), member.records("h"));
    let (start, end) = (distance(&plain[0], &noisy[0]), distance(&plain[10], &noisy[10]));
    assert!(start > 1e-15 && end > 1e6 * start && end < 1e-3, "from {start} to {end}");

    let wet = reference.last("rain").iter().filter(|&&rain| rain > 0.0).count();
    assert!((CELLS / 50..CELLS / 4).contains(&wet), "rain in {wet} cells");
    assert!(reference.last("gas").iter().all(|gas| gas.abs() < 1e-13));

    // Committed baselines rely on every machine giving these bits.
    let digest = twox_hash::XxHash3_64::oneshot(bytemuck::cast_slice(&reference.final_bits()));
    assert_eq!(digest, 2_511_503_901_441_307_041);
}

#[test]
fn sound_variants_round_differently_and_bugs_do_more() {
    let scratch = Scratch::new();
    let reference = Run::of(&scratch, SHORT);
    let distance =
        |flag: String| reference.distance(&Run::of(&scratch, &format!("{SHORT} {flag}")));
    let (sound, bugs) = (listed(&scratch, "sound"), listed(&scratch, "bug"));
    assert!(sound.len() >= 4 && bugs.len() >= 12);
    for variant in sound {
        let distance = distance(format!("--variant {variant}"));
        assert!(distance > 0.0 && distance < 1e-12, "{variant}: {distance}");
    }
    for bug in bugs {
        let distance = distance(format!("--bug {bug}"));
        assert!(distance > 1e-11, "{bug}: {distance}");
    }
}

#[test]
fn precision_of_work_and_of_output_are_apart() {
    let scratch = Scratch::new();
    let double = Run::of(&scratch, SHORT);
    let stored = Run::of(&scratch, &format!("{SHORT} --output-precision float32"));
    let rounded: Vec<_> = double.values("q").iter().map(|&q| f64::from(q as f32)).collect();
    assert_eq!(stored.values("q"), rounded);
    assert_eq!(stored.0.variable("q").unwrap().vartype().size(), 4);
    let distance = double.distance(&Run::of(&scratch, &format!("{SHORT} --precision single")));
    assert!((1e-7..1e-3).contains(&distance), "{distance}");
}

#[test]
fn only_its_own_bug_breaks_identity_under_restart_threads_and_blocks() {
    let scratch = Scratch::new();
    let modes = [
        ("--initial restart.nc", "restart-rain"),
        ("--threads 3", "thread-sum"),
        ("--nproma 17", "remainder-loop"),
    ];
    assert_eq!(listed(&scratch, "identity-bug"), modes.map(|(_, bug)| bug));
    let reference = Run::of(&scratch, "--nsteps 60").final_bits();
    for build in ["--bug none", "--variant fast-math", "--precision single"]
        .map(String::from)
        .into_iter()
        .chain(modes.map(|(_, bug)| format!("--bug {bug}")))
    {
        let bits = |flags| Run::of(&scratch, &format!("--nsteps 60 {build} {flags}")).final_bits();
        let base = bits("--restart-step 25");
        assert_eq!(base == reference, build.starts_with("--bug"), "{build}");
        for (mode, bug) in modes {
            assert_eq!(bits(mode) != base, build.ends_with(bug), "{build} under {mode}");
        }
    }
}

#[test]
fn flags_override_a_namelist_as_people_write_it() {
    let scratch = Scratch::new();
    scratch.probe("model --nlon 20 --nlat 9 --write-initial in/it.nc").exits(0);
    scratch.write(
        "model.nml",
        "\u{feff}! A case\r\n&RUN\r\n NSteps = 99, dt = 4.5D2 ! s\r\n output_steps = 1, 2,\r\n 3,\r\n \
         initial = \"in/it.nc\"\r\n/\r\n&grid nlon=20 nlat=9 physics=.TRUE. bug='Half-Life' /\r\n",
    );
    let run = Run::of(&scratch, "model.nml --nsteps 6");
    assert_eq!(run.values("time"), [450.0, 900.0, 1350.0, 2700.0]);
    let flags = "--nlon 20 --nlat 9 --dt 450 --nsteps 6 --bug half-life";
    assert_eq!(run.final_bits(), Run::of(&scratch, flags).final_bits());
}

#[test]
fn bad_input_is_named_and_loses_nothing() {
    let _transcript = Transcript::start();
    let scratch = Scratch::new();
    scratch.probe("model --write-initial init.nc").exits(0);
    scratch.write("typo.nml", "&run nstep = 3 /");
    scratch.write("value.nml", "&run dt = -1 /");
    scratch.write("output.nc", "old");
    let whole = std::fs::read(scratch.path("init.nc")).unwrap();
    scratch.write("cut.nc", &whole[..whole.len() * 3 / 4]);
    for flags in [
        "typo.nml",
        "value.nml",
        "--bug nope",
        "--bug missing-halo",
        "--device cuda --variant fma",
        "--nlon 100000",
        "--initial init.nc --nlon 8",
        "--initial init.nc -o ./init.nc",
        "--initial init.nc --restart init.nc --restart-step 2",
        "--nsteps 5 --restart-step 6",
    ] {
        scratch.probe(&format!("model {flags}")).exits(2).snapshot();
    }
    // These end in the words of the NetCDF library.
    for name in ["absent.nc", "cut.nc"] {
        let ended = scratch.probe(&format!("model --initial {name}")).exits(2);
        ended.says(&format!("initial state {name}"));
    }
    assert_eq!(scratch.read("output.nc"), "old");
    assert_eq!(std::fs::read(scratch.path("init.nc")).unwrap(), whole);
    scratch.probe("model --dt 20000").exits(2).says("blew up");
}
