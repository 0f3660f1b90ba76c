//! The ensemble consistency test, on ensembles whose distribution is known.

mod common;

use std::collections::BTreeMap;

use common::{Ended, Scratch, Transcript};
use probe::internal::{GivenParameters, Mean, MemberMeans as Ensemble, RunMeans};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

type Means = BTreeMap<String, f64>;
const FREE: usize = 12;

/// Twelve correlated variables v0 to v11, each with a deviation near 1.
fn draw(seed: u64) -> Means {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let mut normal = || (0..12).map(|_| random.random_range(-0.5..0.5)).sum::<f64>();
    let shared = [normal(), normal(), normal()];
    (0..FREE).map(|at| (format!("v{at}"), 100.0 + 0.8 * shared[at % 3] + 0.6 * normal())).collect()
}

/// Also a constant, a sum, a variable that all but follows another, and one that is seldom not 0.
fn model(seed: u64) -> Means {
    let mut means = draw(seed);
    let (sum, near) = (means["v0"] + means["v1"], means["v2"] + 0.002 * draw(seed + 5000)["v0"]);
    let more = [
        ("fixed", 9.81),
        ("sum", sum),
        ("near", near),
        ("hail", if seed == 7 { 1e-3 } else { 0.0 }),
    ];
    means.extend(more.map(|(name, mean)| (name.to_owned(), mean)));
    means
}

fn shifted(mut means: Means, variable: &str, by: f64) -> Means {
    *means.get_mut(variable).unwrap() += by;
    means
}

/// Two steps of four cells. Only the second has the given means; by area, cell 0 is half the globe.
fn write_run(scratch: &Scratch, name: &str, means: &Means, by_area: bool) {
    let mut file = netcdf::create_with(scratch.path(name), netcdf::Options::_64BIT_OFFSET).unwrap();
    for (dimension, len) in [("time", 2), ("ncells", 4), ("lev", 2)] {
        file.add_dimension(dimension, len).unwrap();
    }
    means
        .keys()
        .for_each(|name| drop(file.add_variable::<f64>(name, &["time", "ncells", "lev"]).unwrap()));
    let areas = if by_area { "areaCell" } else { "size" };
    file.add_variable::<f64>(areas, &["ncells"]).unwrap();
    file.enddef().unwrap();
    file.variable_mut(areas).unwrap().put_values(&[3.0, 1.0, 1.0, 1.0], ..).unwrap();
    let pattern = if by_area { [0.75, 1.25, 1.25, 1.25] } else { [0.75, 1.25, 1.0, 1.0] };
    for (name, mean) in means {
        let last = pattern.iter().flat_map(|part| [0.5, 1.5].map(|level| mean * part * level));
        file.variable_mut(name)
            .unwrap()
            .put_values(&Vec::from_iter([1.0; 8].into_iter().chain(last)), ..)
            .unwrap();
    }
}

/// As PyCECT writes a summary (`global_mean`, characters) or a saved test (`gm`, strings).
fn write_pycect(scratch: &Scratch, name: &str, means: &str, runs: &[Means]) {
    let names = Vec::from_iter(runs[0].keys().map(|name| format!("\"{name:6}\"")));
    let values = Vec::from_iter(
        runs[0].keys().flat_map(|name| runs.iter().map(move |run| format!("{:e}", run[name]))),
    );
    let (kind, vars) = if means == "gm" {
        ("nc4", "string vars(nvars)")
    } else {
        ("classic", "char vars(nvars, str_size)")
    };
    let cdl = format!(
        "netcdf x {{ dimensions: nvars = {}; runs = {}; str_size = 6; variables: {vars}; double {means}(nvars, runs); \
         data: vars = {}; {means} = {}; }}",
        names.len(),
        runs.len(),
        names.join(", "),
        values.join(", ")
    );
    let mut ncgen = std::process::Command::new("ncgen");
    Ended::of(
        ncgen.args(["-k", kind, "-o"]).arg(scratch.path(name)).arg(scratch.write("x.cdl", cdl)),
    )
    .exits(0);
}

struct Case {
    scratch: Scratch,
    members: String,
}

impl Case {
    fn new(members: u64) -> Self {
        let scratch = Scratch::new();
        (0..members)
            .for_each(|seed| write_run(&scratch, &format!("m{seed}/out.nc"), &model(seed), false));
        Self { scratch, members: (0..members).map(|seed| format!("m{seed} ")).collect() }
    }

    /// Three new runs, each changed as `change` says.
    fn test(&self, flags: &str, change: impl Fn(u64, Means) -> Means) -> Ended {
        (0..3).for_each(|run| {
            write_run(
                &self.scratch,
                &format!("c{run}/out.nc"),
                &change(run, model(1000 + run)),
                false,
            )
        });
        self.ect(&format!("c0 c1 c2 {flags}"))
    }

    fn ect(&self, candidates: &str) -> Ended {
        self.scratch.probe(&format!("ect --members {} --candidates {candidates}", self.members))
    }
}

#[test]
fn sound_runs_pass_and_a_shifted_variable_is_named() {
    let case = Case::new(60);
    let sound = case.test("--format json", |_, means| means).exits(0).json();
    assert_eq!(sound["constant"], serde_json::json!(["fixed", "hail", "size"]));
    assert_eq!(sound["dependent"].as_array().unwrap().len(), 1);
    case.scratch.probe("stats c0 -o c0.parquet").exits(0);
    assert_eq!(case.ect("c0.parquet c1 c2 --format json").exits(0).json(), sound);

    let failed = case.test("--format json", |_, means| shifted(means, "v7", 6.0)).exits(1).json();
    let suspect = &failed["suspects"][0];
    assert_eq!((&failed["triples_passed"], &suspect["variable"]), (&0.into(), &"v7".into()));
    assert!(
        suspect["share"].as_f64().unwrap() > 0.7
            && (suspect["shift"].as_f64().unwrap() - 6.0).abs() < 2.0,
        "{suspect}"
    );
    let report =
        case.ect("c0 c1 c2").exits(1).says("FAIL 3 candidates differ from the 60 members").stdout;
    assert!(report.lines().all(|line| line.chars().count() <= 100));
    case.ect("c0 c1 c2 --waive v7=retuned").exits(0).says("waived v7: retuned");
    case.ect("c0 c1 c2 --exclude v7").exits(0);
}

#[test]
fn a_waiver_may_name_the_stream() {
    let case = Case::new(60);
    case.test("", |_, means| shifted(means, "v7", f64::NAN)).exits(1);
    case.ect("c0 c1 c2 --waive out.nc:v7=retuned").exits(0).says("v7: retuned");
    case.ect("c0 c1 c2 --waive other.nc:v7=retuned").exits(1).says("v7 has NaN");

    // With the name in two streams, the waiver covers only the one that it names.
    let second = |run: &str, mean: f64| {
        write_run(&case.scratch, &format!("{run}/sea.nc"), &[("v7".into(), mean)].into(), false)
    };
    case.members.split_whitespace().chain(["c0", "c1", "c2"]).for_each(|run| second(run, 1.0));
    case.ect("c0 c1 c2 --waive out.nc:v7=retuned").exits(0);
    second("c1", 2.0);
    case.ect("c0 c1 c2 --waive out.nc:v7=retuned").exits(1).says("sea.nc:v7 has changed");
    case.ect("c0 c1 c2 --waive v7=retuned").exits(0);
}

#[test]
fn nothing_passes_because_the_components_cannot_see_it() {
    let _transcript = Transcript::start();
    let case = Case::new(60);
    let in_one = |variable: &'static str, by: f64| {
        move |run, means| if run == 1 { shifted(means, variable, by) } else { means }
    };
    case.test("", in_one("fixed", 1e-9)).exits(1).says("fixed").snapshot_lines("differs");
    case.test("", in_one("hail", 1.0)).exits(1).says("hail").snapshot_lines("differs");
    case.test("", in_one("v5", 1e6)).exits(1).says("v5").says("(in c1)").snapshot_lines("differs");
    case.test("", in_one("v5", f64::NAN)).exits(1).says("v5 has NaN");
    case.test("", in_one("fixed", f64::INFINITY)).exits(1).says("fixed has NaN or infinite");
    case.test("", in_one("sum", 1e-6)).exits(1).snapshot_lines("differs").says("sum");
    case.test("", in_one("near", 0.3)).exits(1).snapshot_lines("differs").says("near");
    case.test("", |_, mut means| means.split_off("g")).exits(1).says("fixed is missing");
    // Rounding is no change, and a variable that the members lack is only listed.
    case.test("", in_one("fixed", 1e-14)).exits(0);
    case.test("", |_, means| means.into_iter().chain([("new".into(), 1.0)]).collect())
        .exits(0)
        .says("unchecked variable new");

    let mut file = netcdf::append(case.scratch.path("c2/out.nc")).unwrap();
    file.variable_mut("hail").unwrap().put_value(1e36, [1, 0, 0]).unwrap();
    file.variable_mut("v3").unwrap().put_value(f64::NAN, [0, 0, 0]).unwrap();
    drop(file);
    case.ect("c0 c1 c2").exits(1).says("v3 has NaN");
    case.ect("c0 c1 c2 --waive v3=known").exits(1).says("hail").snapshot_lines("differs");
    case.scratch.path("empty/none");
    case.ect("c0 c1 empty").exits(1).says("is missing (in empty)");
}

#[test]
fn what_could_not_fail_is_refused() {
    let _transcript = Transcript::start();
    let mut case = Case::new(40);
    case.test("", |_, means| means).exits(0);
    case.ect("c0 c1").exits(2).says("3 to 200").snapshot();
    case.ect("c0 c1 c1").exits(2).snapshot();
    case.ect("m0 m1 m2").exits(0).says("3 of the candidates").snapshot_lines("note");
    for flag in [
        "--components 2",
        "--components 99",
        "--sigma nan",
        "--sigma 1e9",
        "--step 2",
        "--waive v1",
    ] {
        case.ect(&format!("c0 c1 c2 {flag}")).exits(2).says(flag.split(' ').next().unwrap());
    }
    case.ect("c0 c1 c2 --step 0").exits(2).says("1 members").says("of 40").snapshot();
    case.ect("c0 c1 c2 --include v0,v1,sum").exits(2).says("2 variables").snapshot();

    for (member, means) in [
        (0, shifted(model(0), "v4", f64::NAN)),
        (0, model(0).split_off("g")),
        (9, model(9).split_off("g")),
        (9, shifted(model(9), "v4", 1e5)),
    ] {
        let name = format!("m{member}/out.nc");
        write_run(&case.scratch, &name, &means, false);
        case.ect("c0 c1 c2").exits(2).says(&format!("member m{member} ")).snapshot();
        write_run(&case.scratch, &name, &model(member), false);
    }
    case.members = (0..29).map(|seed| format!("m{seed} ")).collect();
    case.ect("c0 c1 c2").exits(2).snapshot().says("30");

    let wide = |seed: u64| {
        (0..4).flat_map(move |part| {
            draw(4 * seed + part)
                .into_iter()
                .map(move |(name, mean)| (format!("{name}_{part}"), mean))
        })
    };
    write_pycect(
        &case.scratch,
        "wide.nc",
        "global_mean",
        &Vec::from_iter((0..40).map(|seed| wide(seed).collect())),
    );
    case.scratch
        .probe("ect --members wide.nc --candidates wide.nc")
        .exits(2)
        .says("48")
        .says("58")
        .snapshot();
}

#[test]
fn pycects_files_stand_for_runs_and_output_is_weighted_as_there() {
    let _transcript = Transcript::start();
    let scratch = Scratch::new();
    write_pycect(&scratch, "summary.nc", "global_mean", &Vec::from_iter((0..80).map(draw)));
    let runs = Vec::from_iter((1000..1005).map(|seed| shifted(draw(seed), "v4", 5.0)));
    write_pycect(&scratch, "savefile.nc", "gm", &runs);
    for (at, means) in runs.iter().enumerate() {
        write_run(&scratch, &format!("h{at}.nc"), means, true);
        write_run(&scratch, &format!("plain{at}.nc"), means, false);
    }
    let ect = |candidates: &str| {
        scratch.probe(&format!(
            "ect --members summary.nc --nPC 12 --sigMul 2 --format json --candidates {candidates}"
        ))
    };
    let (saved, weighted) = (
        ect("savefile.nc").exits(1).json(),
        ect("h0.nc h1.nc h2.nc h3.nc h4.nc --tslice 1").exits(1).json(),
    );
    assert_eq!((&saved["triples"], &saved["suspects"][0]["variable"]), (&10.into(), &"v4".into()));
    assert_eq!(saved["components_out"], weighted["components_out"]);
    let shift = |verdict: &serde_json::Value| verdict["suspects"][0]["shift"].as_f64().unwrap();
    assert!((shift(&saved) - shift(&weighted)).abs() < 1e-12);
    ect("plain0.nc plain1.nc plain2.nc --step 1").exits(2).snapshot();
    ect("h0.nc h1.nc h2.nc --step 2").exits(2).says("2 steps").snapshot();

    // A damaged summary gives a verdict or an error, and a cut one always an error.
    let whole = std::fs::read(scratch.path("summary.nc")).unwrap();
    let mut random = ChaCha8Rng::seed_from_u64(1);
    for round in 0..40 {
        let mut bytes = whole.clone();
        match round % 4 {
            0 => bytes.truncate(random.random_range(0..whole.len())),
            part => {
                bytes[random.random_range(0..[200, 300, whole.len()][part - 1])] = random.random()
            }
        }
        scratch.write("summary.nc", bytes);
        let ended = ect("savefile.nc");
        assert!(
            (ended.status == 2 || ended.status == 1 && round % 4 > 0)
                && !ended.stderr.contains("panic"),
            "{ended:?}"
        );
    }
}

#[test]
fn chosen_parameters_keep_false_alarms_near_the_goal_on_new_runs() {
    let runs = |seeds: std::ops::Range<u64>| Vec::from_iter(seeds.map(draw).map(given));
    let rate = |first: u64| {
        let verdict = Ensemble::new(runs(first..first + 60))
            .unwrap()
            .judge(&runs(first + 100..first + 200), GivenParameters::default())
            .unwrap();
        assert!(verdict.passed);
        1.0 - verdict.triples_passed as f64 / verdict.triples as f64
    };
    let mean = (0..12).map(|ensemble| rate(1000 * ensemble)).sum::<f64>() / 12.0;
    // One ensemble's rate scatters by about 0.45%, so the mean of twelve by 0.13%.
    assert!((0.001..0.009).contains(&mean), "{mean}");
}

fn given(means: Means) -> RunMeans {
    let means = means.into_iter().map(|(name, mean)| (name, Mean::given(mean))).collect();
    RunMeans { means, ..Default::default() }
}

#[test]
fn one_member_far_out_does_not_hide_a_variable_that_has_moved() {
    let member = |seed| given(shifted(draw(seed), "v3", if seed == 0 { 1000.0 } else { 0.0 }));
    let ensemble = Ensemble::new((0..100).map(member).collect()).unwrap();
    for (by, passes) in [(0.0, true), (10.0, false), (-10.0, false)] {
        let runs = Vec::from_iter((1000..1003).map(|seed| given(shifted(draw(seed), "v3", by))));
        let verdict = ensemble.judge(&runs, GivenParameters::default()).unwrap();
        assert_eq!(verdict.passed, passes, "{by}");
        assert!(verdict.breaches.iter().all(|breach| breach.variable == "v3"));
    }
}

#[test]
fn long_tails_are_not_taken_for_runs_far_out() {
    let log_normal = |seed| {
        given(draw(seed).into_iter().map(|(name, mean)| (name, (mean - 100.0).exp())).collect())
    };
    let (mut runs, mut far_out) = (0, 0);
    for first in (0..20).map(|ensemble| 1000 * ensemble) {
        let ensemble = Ensemble::new((first..first + 60).map(log_normal).collect()).unwrap();
        let sound = Vec::from_iter((first + 100..first + 250).map(log_normal));
        runs += sound.len();
        far_out += ensemble.judge(&sound, GivenParameters::default()).unwrap().breaches.len();
    }
    // Three runs at this rate would add 0.2% to the false alarms.
    assert!(far_out * 1500 <= runs, "{far_out} of {runs}");
}

/// Beside a run's fields: a table with a constant column and a timer, a log, two unreadable files, and text.
fn write_side_output(scratch: &Scratch, run: &str, seed: u64, timer: f64) {
    let rows = (1..4).map(|step| format!("{step},5.1234{step},{:.3}\n", timer * f64::from(step)));
    scratch.write(
        &format!("{run}/budget.csv"),
        format!("step,mass,wall\n{}", String::from_iter(rows)),
    );
    scratch.write(
        &format!("{run}/run.log"),
        format!("Run {seed} is done.\nIt took {timer:.3} s in all\n"),
    );
    scratch.write(&format!("{run}/mask.bin"), [0, 1, 2, 0, 255]);
    scratch.write(&format!("{run}/state.bin"), [0, 255, 0, seed as u8]);
    write_text(scratch, run, "upwind");
}

fn write_text(scratch: &Scratch, run: &str, scheme: &str) {
    let mut file = netcdf::create(scratch.path(&format!("{run}/about.nc"))).unwrap();
    for (name, text) in [("scheme", scheme), ("case", run)] {
        file.add_string_variable(name, &[]).unwrap().put_string(text, ..).unwrap();
    }
}

#[test]
fn output_without_a_mean_is_judged_in_what_all_members_agree_on() {
    let case = Case::new(40);
    let scratch = &case.scratch;
    (0..40).for_each(|seed| {
        write_side_output(scratch, &format!("m{seed}"), seed, 9.0 + seed as f64 / 70.0)
    });
    // The new build is far faster.
    (0..3).for_each(|run| write_side_output(scratch, &format!("c{run}"), 100 + run, 0.512));
    let sound = case.test("--format json", |_, means| means).exits(0).json();
    let unchecked = sound["unchecked"].to_string();
    for (name, is_listed) in [
        ("wall", true),
        ("state.bin", true),
        ("case", true),
        ("run.log", true),
        ("mass", false),
        ("mask.bin", false),
        ("scheme", false),
    ] {
        assert_eq!(unchecked.contains(name), is_listed, "{name} in {unchecked}");
    }

    let table = std::fs::read_to_string(scratch.path("c1/budget.csv")).unwrap();
    for (file, content, status, says) in [
        ("run.log", "Other words, and 7.5 more\n", 0, "run.log"),
        ("budget.csv", &table.replace("5.12342", "5.12343"), 0, "wall"),
        ("budget.csv", &table.replace("5.12342", "5.12442"), 1, "mass has changed"),
        ("budget.csv", &table.replace("1.024", "NaN"), 1, "wall has NaN"),
        ("budget.csv", &table.replace("3,5.12343,1.536\n", ""), 1, "2 of 3 steps"),
        ("mask.bin", "\0\x01\x03\0", 1, "mask.bin has other bytes"),
    ] {
        scratch.write(&format!("c1/{file}"), content);
        case.ect("c0 c1 c2").exits(status).says(says);
        write_side_output(scratch, "c1", 101, 0.512);
    }
    write_text(scratch, "c1", "centred");
    case.ect("c0 c1 c2").exits(1).says("scheme has changed");
    case.ect("c0 c1 c2 --waive scheme=renamed").exits(0).says("renamed");
}
