//! Noise in chosen columns, sections and keys of a text input.

mod common;
mod shell_model;

use common::Scratch;
use regex::bytes::Regex;

/// The numbers between `<` and `>` have to move by less than the amplitude, and no other byte may
/// change. A `?` stands for a byte that is not UTF-8.
#[track_caller]
fn assert_moves(variables: &str, marked: &str) {
    let scratch = Scratch::new();
    let pieces: Vec<_> = marked.split(['<', '>']).collect();
    scratch.write(
        "in",
        Vec::from_iter(pieces.concat().bytes().map(|b| if b == b'?' { 0xb0 } else { b })),
    );
    scratch
        .probe(&format!("perturb in -o out --seed 3 --amplitude 1e-12 --variables {variables}"))
        .exits(0);
    let kept = pieces.iter().step_by(2).map(|own| regex::escape(own).replace("\\?", r"(?-u:\xb0)"));
    let pattern = format!("^{}$", Vec::from_iter(kept).join(r"(-?\d+[.,]\d+(?:[eED][-+]\d+)?)"));
    let written = std::fs::read(scratch.path("out")).unwrap();
    let shown = String::from_utf8_lossy(&written);
    let found =
        Regex::new(&pattern).unwrap().captures(&written).unwrap_or_else(|| panic!("{shown}"));
    let value = |text: &str| text.replace('D', "e").replace(',', ".").parse::<f64>().unwrap();
    for (old, new) in pieces.iter().skip(1).step_by(2).zip(found.iter().flatten().skip(1)) {
        let by = (value(str::from_utf8(new.as_bytes()).unwrap()) / value(old) - 1.0).abs();
        assert!(by > 0.0 && by < 1.001e-12, "{old} in {shown}");
    }
}

#[test]
fn columns_of_a_table_move() {
    assert_moves("T", "# z [m]  T [K]\n 10  <280.5>\n# at 2 ?C\n 20  <281>\n 30  0.0\n");
    assert_moves("T,q", "\u{feff}site,T,q\r\nBern,<280.5>,<1E-3>\r\nChur,NA,<2E-3>\r\n");
    assert_moves("T", "z;T\n1,5;<280,5>\n2,5;<281>");
    assert_moves("column2", "1.5 <2.5>\n3.5 <-4.5>\n");
    assert_moves("T", "T\n<2.5>\n<4.5>\n");
}

#[test]
fn sections_of_a_data_file_move() {
    assert_moves(
        "Velocities,Atoms/column4",
        "A data file\n\n2 atoms\n0 8.5 xlo xhi\n\nMasses\n\n1 39.9\n\nAtoms # atomic\n\n\
         1 1 0.25 <1.5> 0\n2 1 0.75 <2> -1 # 3.5\n\nVelocities\n\n1 <0.5> <-1e-3>\n2 0 <2.5>\n\nBonds\n\n1 1 2.5\n",
    );
}

#[test]
fn keys_move() {
    assert_moves(
        "run/T0,q",
        "! T0 = 1.5 ?C\n&Run\n name = 'T0 = 2.5', T0 = <280.>, n = 4\n q(1) = <1.D-3>,\n  <2.5>, 3*<0.5> ! 7.5\n\
         q(6) = <4.5>/\n&other t0 = 1.5 /\n",
    );
    assert_moves(
        "ref-t,u",
        "# u = 1.5\nref-t = <300.0> <310.0> ; 2.5\ndu = 0.5, u: [<1.5>, <2.5>] # 3.5\n",
    );
    assert_moves("timestep", "units lj\ntimestep <0.005>\nrun 100\n");
    assert_moves("T_REF", "T_REF = <10.0> ! [degC]\n#override T_REF = <12.0>\n");
}

#[test]
fn what_cannot_take_noise_is_refused() {
    let scratch = Scratch::new();
    for (content, name, cause) in [
        ("steps = 100\n", "steps", "no rounding"),
        ("speed = 1.5\n", "sped", "did you mean 'speed'"),
        ("x\n0.0\n0.0\n", "x", "zero or missing"),
    ] {
        scratch.write("in", content);
        scratch
            .probe(&format!("perturb in -o out --seed 1 --variables {name}"))
            .exits(2)
            .says(cause);
        assert!(!scratch.path("out").exists());
    }
}

#[test]
fn a_namelist_takes_both_its_settings_and_its_noise() {
    let case = shell_model::Case::of(
        "[ensemble]\nmembers = 3\nfields = { 'in.nml' = ['t'] }\n[builds.off]\nnamelist.'in.nml'.n = 3\n\
         [model]\ninputs = ['in.nml']\nnamelist.'in.nml'.n = 2\ncommand = '{dir}/model'",
    );
    case.write("experiments/in.nml", "&run\n n = 1\n t = 280.5\n/\n");
    let program = r#"$1 == "n" { n = $3 } $1 == "t" { printf "a b\n%d %.17g\n", n, $3 * n }"#;
    case.script("experiments/model", &format!("awk '{program}' in.nml > out.txt"));
    case.probe("ensemble").exits(0);
    case.probe("tolerance").exits(0);
    case.probe("check --build off").exits(1);
}

#[test]
fn a_list_in_a_namelist_wraps_instead_of_outgrowing_the_model_s_buffer() {
    let scratch = Scratch::new();
    let levels = "30.,".repeat(8) + "2*9.5, 4. 3. 2. 1.";
    scratch.write("in", format!(" &PARM01\r\n tRef={levels},\r\n &\r\n"));
    scratch.probe("perturb in -o out --seed 3 --amplitude 1e-12 --variables tRef").exits(0);
    let text = scratch.read("out");
    assert!(
        text.split("\r\n").all(|line| line.len() <= 73 && line.starts_with(' ') || line.is_empty()),
        "{text}"
    );
    assert!(Regex::new(r"\s2\*9\.\d+,|,2\*9\.\d+,").unwrap().is_match(text.as_bytes()), "{text}");
    scratch.probe("perturb out -o again --seed 3 --variables tRef").exits(0).says("of 13 cells");
}
