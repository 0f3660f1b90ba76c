//! Experiment files: finding them, their mistakes, and what they resolve to.

mod common;
mod shell_model;

use std::collections::HashSet;
use std::path::Path;

use common::{Ended, Scratch, Transcript};
use probe::internal::{EnsembleSettings as Ensemble, Experiment, MOST_MEMBERS, Resolver, Variant};
use rand::{RngExt, SeedableRng};
use shell_model::{Case, SOLVE};

const FULL: &str = r#"tags = ["nightly"]

[model]
command = """
echo {ranks} \
  "$FLAGS" > seen
printf 'time,t\\n0,1.{seed}\\n1,2.5\\n' > out.csv
"""
inputs  = ["run.nml"]
vars    = { ranks = 4, flags = ["-a", "${NOT_SET:-{ranks}}"] }
env     = { FLAGS = "{flags}" }
timeout = "10min"

[output.all]
files = "*.csv"

[ensemble]
members   = 2
amplitude = 1e-12
namelist  = { "run.nml" = { seed = "{seed}", amplitude = "{amplitude}" } }

[builds.other]
command = "env {command}"

[modes.nproma]
namelist = { "run.nml" = { nproma = 17 } }
"#;
const NAMELIST: &str = "&run\n  Seed = 0, amplitude = 0.0 ! noise\n  nproma = 16\n/\n";

fn full(text: &str) -> Case {
    let case = Case::of(text);
    case.write("experiments/run.nml", NAMELIST);
    case
}

fn fingerprint(case: &Case) -> probe::internal::Fingerprint {
    Experiment::load(&case.path("experiments/case.toml")).unwrap().fingerprint().unwrap()
}

/// An error in the file, or one that the first run meets while it is prepared.
const CAUSE: &str = "^! error|^!  |^reference:|^member-001:";

fn refused(old: &str, new: &str) -> Ended {
    let case = full(FULL);
    case.edit(old, new);
    let ended = case.probe("ensemble").exits(2);
    assert!(!case.root().join("ensembles/case/reference").exists(), "{new} let a run start");
    ended.given(&format!("{old} -> {new}")).snapshot_lines(CAUSE)
}

#[test]
fn a_mistake_is_reported_with_its_line_before_anything_runs() {
    let _transcript = Transcript::start();
    for (old, new, line) in [
        ("timeout", "timeot", 12),
        ("[ensemble]", "[Ensemble]", 17),
        ("files = ", "file = ", 15),
        ("tags = [\"nightly\"]", "executor = 'slrum'", 1),
        ("\"10min\"", "600", 12),
        ("members   = 2", "members = 0", 18),
        ("1e-12", "nan", 19),
        ("ranks = 4", "ranks = 4, seed = 1", 10),
    ] {
        refused(old, new).says(&format!("line {line}:"));
    }
    for (old, new) in [
        ("\"10min\"", "“10min”"),
        ("echo {ranks}", "echo\u{a0}{ranks}"),
        ("= 17", "= .true."),
        ("members   = 2", "members = [0, 3]"),
        ("members   = 2", "members = [3, 3]"),
        ("echo {ranks}", "echo {rank}"),
        ("ranks = 4", "ranks = '{flags}'"),
        ("ranks = 4", "ranks = '${NOT_SET}'"),
        ("[builds.other]", "[builds.other]\nvars.RANKS = 2"),
        ("[modes.nproma]", "[modes.nproma]\nvars.rank = 2"),
        ("[modes.nproma]", "[modes.nproma]\nbuild = ['reference', 'othr']"),
        ("members   = 2", "builds = ['othr']"),
        ("[builds.other]", "[builds.'../x']"),
        ("[builds.other]", "[builds.other]\nskip = ''"),
        ("[builds.other]", "[builds.other]\nfrom_base = ['x']"),
        ("[builds.other]", "[builds.other]\nshorter = true"),
        ("[builds.other]", "[ignore]\n'*.bin' = ' '\n[builds.other]"),
        ("[builds.other]", "[ignore]\n'[a' = 'why'\n[builds.other]"),
        ("\"env {command}\"", "[]"),
        ("[builds.other]", "[modes.N]"),
        ("[builds.other]", "[slurm]\noptions = ['--array=1']\n[builds.other]"),
        ("[builds.other]", "[check]\nfactor = -1\n[builds.other]"),
        ("[\"run.nml\"]", "['run.nml', 'init.nc']"),
        ("[\"run.nml\"]", "['run.nml', { from = 'run.nml', to = '../x' }]"),
        ("\"run.nml\" = { seed", "\"run.nl\" = { seed"),
        ("{ seed =", "{ sead ="),
        ("members   = 2", "fields = { 'run.nml' = ['T'] }"),
    ] {
        refused(old, new);
    }
    Case::new("true", "").probe("ensemble").exits(2).snapshot_lines(CAUSE);
}

#[test]
fn the_file_as_people_save_it_runs_the_same() {
    let _transcript = Transcript::start();
    let clean = fingerprint(&full(FULL));
    for text in [
        FULL.replace('\n', "\r\n"),
        format!("\u{feff}{FULL}"),
        format!("# Title\n\n\n{}", FULL.trim_end()),
        FULL.replace(" = ", "\t=\t").replace("\"10min\"", "'00:10:00'  "),
    ] {
        let case = full(&text);
        assert_eq!(fingerprint(&case), clean);
        case.probe("ensemble -n1").exits(0);
        assert_eq!(case.read("ensembles/case/reference/run/seen"), "4 -a 4\n");
    }
    let case = full(FULL);
    let utf16: Vec<_> =
        format!("\u{feff}{FULL}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    case.write("experiments/case.toml", utf16);
    case.probe("ensemble").exits(2).snapshot();
}

#[test]
fn members_get_their_seeds_in_namelists_and_the_reference_zeros() {
    let case = full(FULL);
    case.edit("[ensemble]", "[ensemble]\nnamelist_add.user_nl_cam.pertlim = '{pertlim}'");
    case.edit("[\"run.nml\"]", "['run.nml', 'user_nl_*']");
    case.write("experiments/user_nl_cam", "! Users add their changes here.\n");
    let seed =
        case.probe("ensemble --keep-output --format json").exits(0).json()["runs"][1]["seed"]
            .clone();
    assert_eq!(case.read("ensembles/case/reference/run/run.nml"), NAMELIST);
    let expected = NAMELIST.replace("= 0,", &format!("= {seed},")).replace("0.0", "1e-12");
    assert_eq!(case.read("ensembles/case/member-001/run/run.nml"), expected);
    let pertlim = |run: &str| -> f64 {
        let text = case.read(&format!("ensembles/case/{run}/run/user_nl_cam"));
        text.split('=').nth(1).unwrap().trim().parse().unwrap()
    };
    assert_eq!(pertlim("reference"), 0.0);
    assert!((0.5e-12..1e-12).contains(&pertlim("member-001")));
    assert!((0.5e-12..1e-12).contains(&-pertlim("member-002")));
}

#[test]
fn toml_values_become_fortran() {
    let keys = "a = true, b = 2.0, c = [1, 2], d = \"it's\", e = '001', f = '1.d-3', g = \"'x'\"";
    let case = Case::new(SOLVE, &format!("inputs = ['n']\nnamelist.n.run = {{ {keys} }}"));
    case.edit("inputs", "namelist.n.'other/a' = 5\ninputs");
    case.write("experiments/n", "&run a=F b=1 c=0 d='' e=\"x\" f=0 g='' /\n&other a=1 /\n");
    case.probe("ensemble -n1").exits(0);
    let expected = "&run a=.true. b=2.0 c=1, 2 d='it''s' e=\"001\" f=1.d-3 g='x' /\n&other a=5 /\n";
    assert_eq!(case.read("ensembles/case/reference/run/n"), expected);
}

#[test]
fn seeds_are_distinct_positive_31_bit_and_uncorrelated() {
    let (ensemble, mut other) = (Ensemble::default(), Ensemble::default());
    let seeds: Vec<_> = (1..=MOST_MEMBERS).map(|member| ensemble.seed_of(member)).collect();
    assert!(seeds.iter().all(|&seed| seed > 0 && seed < 1 << 31));
    other.seed = 1;
    let both = seeds.iter().copied().chain((1..=MOST_MEMBERS).map(|member| other.seed_of(member)));
    assert_eq!(both.collect::<HashSet<_>>().len(), 2 * MOST_MEMBERS);
    let centred: Vec<_> = seeds.iter().map(|&seed| f64::from(seed) / 2f64.powi(31) - 0.5).collect();
    let correlation =
        12.0 * centred.windows(2).map(|pair| pair[0] * pair[1]).sum::<f64>() / seeds.len() as f64;
    assert!(correlation.abs() < 0.015, "{correlation}");
    let printed = (1..=MOST_MEMBERS).map(|member| format!("{:.9e}", ensemble.pertlim_of(member)));
    assert_eq!(printed.collect::<HashSet<_>>().len(), MOST_MEMBERS);
}

#[test]
fn a_fingerprint_follows_content_and_not_place() {
    let make = || {
        let case =
            Case::new("{exe} {dir}/grid {run} {probe} {seed}", "vars.exe = '{dir}/../build/model'");
        case.script("build/model", "true");
        case.write("experiments/grid", "1");
        case
    };
    let (case, first) = (make(), fingerprint(&make()));
    assert_eq!(fingerprint(&case), first);
    case.script("build/model", "false");
    assert_eq!(fingerprint(&case).differences(&first), ["executable"]);
    case.write("experiments/grid", "2");
    case.edit("members = 3", "members = 30");
    assert_eq!(fingerprint(&case).differences(&first), ["executable", "inputs"]);
    case.edit("members = 30", "seed = 1");
    assert_eq!(fingerprint(&case).differences(&first), ["executable", "inputs", "settings"]);
}

#[test]
fn an_experiment_is_found_by_name_path_or_default() {
    let _transcript = Transcript::start();
    let case = Case::new(SOLVE, "");
    let text = case.read("experiments/case.toml");
    case.write("experiments/inputs/parameters.toml", "[physics]\nrain = true");
    case.probe("ensemble --dry-run").exits(0).says("case: 5 of 5");
    case.write("experiments/ocean/second.toml", &text);
    case.probe("ensemble").exits(2).snapshot();
    case.probe("ensemble secnod").exits(2).snapshot();
    case.write("experiments/ocean/second.toml", format!("default = true\n{text}"));
    let below =
        Ended::of(case.command(["ensemble", "-n1"]).current_dir(case.path("experiments/inputs")));
    below.exits(0).says("second: the reference");
    assert!(case.root().join("ensembles/second/reference").exists());
    case.probe("ensemble experiments/case.toml --dry-run").exits(0).says("case: 5 of 5");
    Scratch::new().probe("ensemble").exits(2).snapshot();
}

#[test]
fn a_misspelt_experiment_in_a_subfolder_is_reported() {
    for text in ["[model]\ncomand = 'x'", "tags = []\n[model]\nrun = 'x'", "[modle]\ncommand = 'x'"]
    {
        let case = Case::new(SOLVE, "");
        case.write("experiments/inputs/own.toml", "[model]\nlevels = 3\n[output]\nevery = 2");
        case.probe("ensemble --dry-run").exits(0);
        case.write("experiments/ocean/second.toml", text);
        case.probe("suite").exits(2).says("second.toml, line");
    }
}

#[test]
fn cut_and_mutated_files_never_panic() {
    let case = full(FULL);
    let path = case.path("experiments/case.toml");
    let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(1);
    let pieces = [
        "{", "}", "${", "{{", "$(", "'", "`", "\\\\", "<<E\n", "é", "#", ":-", "{flags}", "$", ")",
        "\n", "<<",
    ];
    let mut resolved = 0;
    for round in 0..3000 {
        let mut text: Vec<_> = FULL.chars().map(String::from).collect();
        if round < text.len() {
            text.truncate(round);
        } else {
            for _ in 0..random.random_range(1..6) {
                let place =
                    random.random_range(if round % 2 == 0 { 42..115 } else { 0..text.len() });
                text[place] = pieces[random.random_range(0..pieces.len())].to_owned();
            }
        }
        if let Ok(experiment) = Experiment::parse(&path, &text.concat()) {
            resolved += usize::from(
                Resolver::new(&experiment)
                    .resolve(&Variant::member(1), "a", Path::new("/a b"))
                    .is_ok(),
            );
        }
    }
    assert!(resolved > 300, "only {resolved} mutants got past the parser");
    let nested =
        format!("[model]\ncommand = 'x'\nvars.a = {}{}", "[".repeat(100_000), "]".repeat(100_000));
    assert!(Experiment::parse(&path, &nested).is_err());
}
