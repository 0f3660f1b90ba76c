//! Namelist edits change one value and nothing else.

mod common;

use common::Transcript;
use probe::internal::Namelist;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

const PLAIN: &str = "\
Title, which isn't read: dt = 1
&RUN  ! dt = 2
  title = 'dt = 3 / it''s ! &end', DT = 60.0,  ! it's in seconds
  !seed = 4
  levels = 1, 2, ! low
           3,
  lat(1:2) = 90.0, -65.0
  w( 1 ) = 1, w(2) = 2
  tracer(1)%name = \"q\"
  seed=
/END
$old n = 1 $end
&out file = 'a' n = 2/ &out file = 'b' /
";

const SCRIPT: &str = "\
#!/bin/bash
# don't << EOF
nproma=8; shift=$((1 << 3))
$START model &
cat > NAMELIST << 'EOF'
&parallel_nml
 nproma = ${nproma//x/y}
 blocks = $((n / 2))
 ${more}
EOF
if [ $gpu ]; then echo it\\'s /gpu; fi
cat >> NAMELIST <<-END
 pinit_seed = 0
/
\tEND
";

fn set(text: &str, key: &str, value: &str) -> String {
    let mut namelist = Namelist::parse(text).unwrap();
    namelist.set(key, value).unwrap();
    namelist.text()
}

fn add(text: &str, key: &str, value: &str) -> String {
    let mut namelist = Namelist::parse(text).unwrap();
    namelist.add(key, value).unwrap();
    namelist.text()
}

#[test]
fn an_edit_keeps_every_other_byte() {
    for (text, key, value, old, new) in [
        (PLAIN, "dt", "30", "DT = 60.0", "DT = 30"),
        (PLAIN, "Run/Title", "'x'", "'dt = 3 / it''s ! &end'", "'x'"),
        (PLAIN, "levels", "7", "1, 2, ! low\n           3,", "7 ! low\n"),
        (PLAIN, "W(1)", "5", "w( 1 ) = 1", "w( 1 ) = 5"),
        (PLAIN, "lat(2)", "0", "-65.0", "-65.0, lat(2) = 0"),
        (PLAIN, "tracer(1)%name", "'o3'", "\"q\"", "'o3'"),
        (PLAIN, "seed", "9", "seed=\n", "seed=9\n"),
        (PLAIN, "old/n", "5", "n = 1 $", "n = 5 $"),
        (PLAIN, "out/n", "5", "n = 2/", "n = 5/"),
        (PLAIN, "out(2)/file", "'c'", "'b'", "'c'"),
        (PLAIN, "file", "'c'", "'a' n = 2/ &out file = 'b'", "'c' n = 2/ &out file = 'c'"),
        (SCRIPT, "nproma", "17", "${nproma//x/y}", "17"),
        (SCRIPT, "blocks", "1", "$((n / 2))", "1"),
        (SCRIPT, "parallel_nml/pinit_seed", "3", "seed = 0", "seed = 3"),
        ("a = 1\nA = 2\nit's prose\n", "a", "3", "1\nA = 2", "3\nA = 3"),
    ] {
        assert_eq!(set(text, key, value), text.replace(old, new), "{key}");
        let crlf = |text: &str| text.replace('\n', "\r\n");
        assert_eq!(set(&crlf(text), key, value), crlf(&text.replace(old, new)), "{key}");
    }
}

#[test]
fn values_that_were_not_named_stay() {
    for (old, key, value, new) in [
        ("q(1) = 1, 2, 3", "q(1)", "9", "q(1) = 9, 2, 3"),
        ("q(1) = 3*'a'", "q(1)", "'b'", "q(1) = 'b', 2*'a'"),
        ("q(1) = (1, 2), (3, 4)", "q(1)", "(5, 6)", "q(1) = (5, 6), (3, 4)"),
        ("q(1) = 1, 2, 3,", "q(2)", "9", "q(1) = 1, 2, 3, q(2) = 9,"),
        ("q(1) = 1, 2, 3", "q(1)", "8, 9", "q(1) = 1, 2, 3, q(1) = 8, 9"),
        ("q(1) = ${all}", "q(1)", "9", "q(1) = ${all}, q(1) = 9"),
        ("q(2) = 5 q(1) = 1, 2", "q(2)", "9", "q(2) = 9 q(1) = 1, 2, q(2) = 9"),
        ("q = , , ,k = 1", "q", "7, 8, 9", "q =7, 8, 9 k = 1"),
        ("q = , 2", "q", "7", "q = 7"),
    ] {
        assert_eq!(set(&format!("&g {old} /"), key, value), format!("&g {new} /"));
    }
}

const MOM6: &str = "\
#override DT = 900.0 ! wins
DT = 1200.0
/* NK = 2
   NK = 3 */
NK = 4
Z = 1, &
    2
KPP%
N_SMOOTH = 5
%KPP
#override KPP%N_SMOOTH = 5
#override undef SPLIT
SPLIT = True
";

#[test]
fn mom6_parameters_are_set_wherever_mom6_reads_them() {
    assert_eq!(set(MOM6, "DT", "60"), MOM6.replace("900.0", "60").replace("1200.0", "60"));
    assert_eq!(set(MOM6, "NK", "7"), MOM6.replace("NK = 4", "NK = 7"));
    assert_eq!(set(MOM6, "Z", "7"), MOM6.replace("1, &\n    2", "7"));
    for key in ["N_SMOOTH", "KPP%N_SMOOTH"] {
        assert_eq!(set(MOM6, key, "7"), MOM6.replace("= 5", "= 7"));
    }
    let mut namelist = Namelist::parse(MOM6).unwrap();
    assert_eq!(namelist.get("dt").unwrap(), Some("900.0"));
    assert_eq!(["DT", "SPLIT", "NK"].map(|key| namelist.overrides(key)), [true, true, false]);
    assert!(namelist.set("SPLIT", "True").unwrap_err().to_string().contains("line 12"));
}

#[test]
fn an_experiment_sets_a_value_that_only_seems_to_be_there() {
    for (before, setting, after) in [
        ("&g q(2) = 5, q = 1, 2 /", "'q(2)' = 5", "&g q(2) = 5, q = 1, 2, q(2) = 5 /"),
        ("&g q = 1,, 3 /", "q = [1, 3]", "&g q = 1, 3 /"),
        ("&g q = , 2 /", "q = 2", "&g q = 2 /"),
        ("&g q = 2*'a' /", "'q(2)' = '7'", "&g q = 2*'a', q(2) = '7' /"),
        ("#override DT = 9\nDT = 6\n", "DT = 6", "#override DT = 6\nDT = 6\n"),
        ("NK = 2\n", "DT = 6", "NK = 2\nDT = 6\n"),
        ("&g q(1) = 1.0, 2 /", "'q(1)' = 1", "&g q(1) = 1.0, 2 /"),
    ] {
        let scratch = common::Scratch::new();
        scratch.write("in.nml", before);
        let model = "command = 'cp in.nml {dir}/seen'\ninputs = ['in.nml']";
        scratch
            .write("e.toml", format!("[model]\n{model}\nnamelist_add.'in.nml' = {{ {setting} }}"));
        scratch.probe("identity e.toml --modes base");
        assert_eq!(scratch.read("seen"), after);
    }
}

#[test]
fn an_edit_that_another_file_overrides_is_refused() {
    let _transcript = Transcript::start();
    let scratch = common::Scratch::new();
    scratch.write("MOM_input", "DT = 1200\n");
    scratch.write("MOM_override", "#override DT = 900\n");
    let model =
        "[model]\ncommand = 'cp MOM_override {dir}/seen'\ninputs = ['MOM_input', 'MOM_override']";
    scratch.write("e.toml", format!("{model}\nnamelist.MOM_input.DT = 600"));
    scratch.probe("identity e.toml --modes base").exits(2).snapshot();
    scratch.write("e.toml", format!("{model}\nnamelist.MOM_override.DT = 600"));
    scratch.probe("identity e.toml --modes base");
    assert_eq!(scratch.read("seen"), "#override DT = 600\n");
}

#[test]
fn other_encodings_survive() {
    let mut namelist = Namelist::from_bytes(b"&a t = 1 ! \xb0C\n/".to_vec()).unwrap();
    namelist.set("t", "2").unwrap();
    assert_eq!(namelist.bytes(), b"&a t = 2 ! \xb0C\n/");
    assert_eq!(set("\u{feff}&a t = 1 /", "a/t", "2"), "\u{feff}&a t = 2 /");
}

#[test]
fn keys_and_values_are_listed() {
    let namelist = Namelist::parse(SCRIPT).unwrap();
    let keys = ["nproma", "blocks", "pinit_seed"].map(|key| format!("parallel_nml/{key}"));
    assert_eq!(namelist.keys(), keys);
    assert_eq!(namelist.get("pinit_seed").unwrap(), Some("0"));
    assert_eq!(namelist.get("shift").unwrap(), None);
    let repeated = Namelist::parse(PLAIN).unwrap().get("file").unwrap_err();
    assert!(repeated.to_string().contains("out(1)/file"));
}

#[test]
fn keys_are_added_on_request() {
    assert_eq!(add("! user_nl_cam", "pertlim", "1e-14"), "! user_nl_cam\npertlim = 1e-14\n");
    assert_eq!(add("pertlim = 0\n", "pertlim", "1e-14"), "pertlim = 1e-14\n");
    assert_eq!(add("&a\r\n\tx = 1\r\n/\r\n", "y", "2"), "&a\r\n\tx = 1\r\n\ty = 2\r\n/\r\n");
    assert_eq!(add("&a x=1/", "a/y", "2"), "&a x=1 y = 2 /");
    assert_eq!(add("&a x=1/", "b/y", "2"), "&a x=1/\n&b\n  y = 2\n/\n");
    assert_eq!(add(SCRIPT, "y", "2"), SCRIPT.replace("= 0\n", "= 0\n y = 2\n"));
}

#[test]
fn a_doubtful_edit_is_refused_and_changes_nothing() {
    for (key, value, cause) in [
        ("level", "1", "did you mean 'run/levels'"),
        ("out/dt", "1", "did you mean 'run/dt'"),
        ("w(3)", "1", "no key 'w(3)'"),
        ("n", "1", "old/n or out/n"),
        ("w", "1", "as in 'w(2)'"),
        ("title", "/scratch/run", "single quotes"),
        ("title", "it's", "single quotes"),
        ("dt", "1, seed = 2", "not a Fortran value"),
        ("dt", "", "not a Fortran value"),
        ("d t", "1", "not a namelist key"),
    ] {
        let mut namelist = Namelist::parse(PLAIN).unwrap();
        let error = format!("{:#}", namelist.set(key, value).unwrap_err());
        assert!(error.contains(cause), "{key}: {error}");
        assert_eq!(namelist.text(), PLAIN);
    }
    assert!(Namelist::parse(PLAIN).unwrap().add("new", "1").is_err());
    for (text, cause) in [
        ("&a x = 1\n&b y = 2 /", "line 2: the group &a is not closed"),
        ("&a x = 1\n", "&a is not closed"),
        ("&a\nx = 'b /\n", "line 2: a string"),
    ] {
        let error = Namelist::parse(text).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn cut_and_mutated_files_are_edited_or_refused() {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let alphabet = b"&$/!#'\"`(){}%=,<\n\r a1\xff";
    for round in 0..3000 {
        let mut bytes = [PLAIN, SCRIPT][round % 2].as_bytes().to_vec();
        for _ in 0..random.random_range(0..6) {
            let at = random.random_range(0..bytes.len());
            bytes[at] = alphabet[random.random_range(0..alphabet.len())];
        }
        if round % 3 == 0 {
            bytes.truncate(random.random_range(0..bytes.len()));
        }
        let Ok(namelist) = Namelist::from_bytes(bytes) else { continue };
        for key in namelist.keys().iter().map(String::as_str).chain(["run/new"]) {
            let mut edited = namelist.clone();
            match edited.add(key, "42") {
                Ok(()) => match edited.get(key) {
                    Ok(values) => assert!(values.unwrap().starts_with("42")),
                    // The values that stay after the first may be any bytes.
                    Err(error) => assert!(error.to_string().contains("not UTF-8"), "{error}"),
                },
                Err(_) => assert_eq!(edited.bytes(), namelist.bytes()),
            }
        }
    }
}

#[test]
fn gfortran_reads_what_was_set() {
    let scratch = common::Scratch::new();
    let mut namelist = Namelist::parse(
        "&run\n levels = 1, ! low\n 2, 3,\n lat = 3*5, title = 'a/b'\n seed =\n/\n&b n=1/\n",
    )
    .unwrap();
    for (key, value) in [("levels", "7"), ("lat(2)", "6"), ("title", "'it''s'"), ("seed", "4")] {
        namelist.set(key, value).unwrap();
    }
    namelist.add("b/m", "2").unwrap();
    scratch.write("in.nml", namelist.bytes());
    scratch.write(
        "show.f90",
        "integer :: levels(3) = 0, lat(3), seed; character(4) :: title
         namelist /run/ levels, lat, title, seed /b/ n, m
         open(1, file='in.nml'); read(1, run); read(1, b)
         print *, levels, lat, seed, n, m, title; end",
    );
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", "gfortran show.f90 && ./a.out"]).current_dir(scratch.root());
    common::Ended::of(&mut shell).exits(0).says("7 0 0 5 6 5 4 1 2 it's");
}
