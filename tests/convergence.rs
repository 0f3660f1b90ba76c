//! The convergence mode, against closed forms.

mod common;
mod shell_model;

use common::{Ended, Transcript};
use serde_json::Value;
use shell_model::Case;

const MODE: &str = "[modes.convergence]\norder = 2\nrefine = [{ vars.n = 32 }, { vars.n = 64 }]";

/// An awk program that prints `out.csv`, given the number `n` of steps.
fn model(program: &str) -> Case {
    let case =
        Case::of(&format!("[model]\ncommand = '{{dir}}/model {{n}}'\nvars.n = 16\n{MODE}\n"));
    case.script("experiments/model", &format!("awk -v n=$1 'BEGIN {{ {program} }}' > out.csv"));
    case
}

/// x′ = −x up to time 1, with every step written. `step` multiplies x, given the step `h`.
fn decay(step: &str) -> Case {
    model(&format!(
        r#"print "time,x,mass"; x = 1; h = 1 / n
        for (i = 1; i <= n; i++) {{ x *= {step}; printf "%.6f,%.17e,%.17e\n", i * h, x, 2.5 }}"#
    ))
}

/// A single value at time 1.
fn value(expression: &str) -> Case {
    model(&format!(r#"h = 1 / n; printf "time,x\n0,1.5\n1,%.17e\n", {expression}"#))
}

fn first_order(ended: &Ended) -> Value {
    ended.json()["modes"][0]["orders"][0].clone()
}

#[test]
fn euler_midpoint_and_runge_kutta_have_the_orders_of_their_closed_forms() {
    for (terms, step, status) in
        [(1, "1 - h", 1), (2, "1 - h + h^2 / 2", 0), (4, "1 - h + h^2 / 2 - h^3 / 6 + h^4 / 24", 0)]
    {
        // Each step multiplies by the first terms of the series of exp(−h).
        let at = |n: i32, time: i32| {
            let factor = (1..=terms).rev().fold(1.0, |sum, k| 1.0 - sum / f64::from(n * k));
            factor.powi(time * n / 16)
        };
        let distance =
            |n| ((1..=16).map(|time| (at(n, time) - at(2 * n, time)).powi(2)).sum::<f64>()).sqrt();
        let found = first_order(&decay(step).probe("identity --format json").exits(status));
        let order = found["order"].as_f64().unwrap();
        assert!((order - (distance(16) / distance(32)).log2()).abs() < 1e-4, "{found}");
        assert!((order - f64::from(terms)).abs() < 0.06 && found["variable"] == "x", "{found}");
    }
}

#[test]
fn the_ratio_counts_and_a_suite_runs_the_mode() {
    let case = value("1 + h^2");
    case.edit("32 }, { vars.n = 64 }]", "48 }, { vars.n = 144 }]\nratio = 3");
    let item = &case.probe("suite --format json").exits(0).json()["experiments"][0]["items"][0];
    assert!((item["orders"][0]["order"].as_f64().unwrap() - 2.0).abs() < 1e-9, "{item}");
}

#[test]
fn what_shows_no_order_is_no_pass() {
    let _transcript = Transcript::start();
    for (expression, status) in [
        ("1 + h^2", 0),
        ("1 + h", 1),
        ("1 + n", 1),
        ("1.25", 2),
        ("1 + 1e-13 * h^2", 2),
        ("1 + (n == 16)", 2),
        ("1 + h^2 * (n == 32 ? -1 : 1)", 2),
        ("1 + h^8 * 1e9", 2),
    ] {
        value(expression).probe("identity").exits(status).given(expression).snapshot();
    }
    // The error's first-order term takes over only in the fourth run.
    let case = value("1 + h^2 + 0.005 * h");
    case.probe("identity").exits(0);
    case.edit("64 }", "64 }, { vars.n = 128 }, { vars.n = 256 }");
    case.probe("identity").exits(1);
    // Four digits would give the order 2 by chance.
    model(r#"printf "time,x\n0,1.5000\n1,%.4f\n", 1 + 0.15 / n^2"#).probe("identity").exits(2);
}

#[test]
fn a_finer_run_that_goes_wrong_fails() {
    let _transcript = Transcript::start();
    let start = r#"printf "time,x,y\n0,1.5,1.5\n0.5,%.17e,1.5\n", 1 + 1 / n^2;"#;
    for end in [
        r#"if (n < 64) print "1,1.5,1.5""#,
        r#"print "1,1.5," (n < 64 ? "1.5" : "NaN")"#,
        "exit n == 32",
    ] {
        model(&format!("{start} {end}")).probe("identity").exits(1).given(end).snapshot();
    }
}

#[test]
fn a_column_of_times_counts_before_the_step_number() {
    let table = |last: &str, error: &str| {
        model(&format!(
            r#"print "step,time,x"; for (i = 0; i <= {last}; i++) printf "%d,%.6f,%.17e\n", i, i / n, 1.5 + i / n + {error}"#
        ))
    };
    table("n", "1 / n^2").probe("identity").exits(0).says("x 2.00");
    // Right at the end, and of first order before it.
    table("n", "(i < n ? 1 / n : 1 / n^2)")
        .probe("identity")
        .exits(1)
        .says("converges at order 1.00");
    table("n - 1", "1 / n^2").probe("identity").exits(1).says("ends at");
}

#[test]
fn one_slow_variable_fails_unless_it_is_waived() {
    let case = model(r#"printf "time,x,y\n0,1.5,1.5\n1,%.17e,%.17e\n", 1 + 1 / n^2, 1 + 1 / n"#);
    case.probe("identity").exits(1).says("y in out.csv converges at order 1.00");
    case.edit("order", "waive.y = 'upwind'\norder");
    case.probe("identity").exits(0).says("waived: y: upwind");
}

/// The mean of x² over n cells is 1/3 − 1/(12 n²) at their centres, and off by about 1/(2 n) at their edges.
#[test]
fn grids_converge_through_their_means() {
    for (offset, status, order) in [(0.5, 0, 2.0), (0.0, 1, 1.0)] {
        let case = Case::of(&format!(
            "[model]\ncommand = 'cp {{dir}}/{{n}}.nc out.nc'\nvars.n = 16\n{MODE}"
        ));
        for n in [16, 32, 64] {
            let mut file = netcdf::create(case.path(&format!("experiments/{n}.nc"))).unwrap();
            file.add_dimension("lat", n).unwrap();
            file.add_dimension("lon", n).unwrap();
            let cells = (0..n * n).map(|cell| (((cell % n) as f64 + offset) / n as f64).powi(2));
            let mut field = file.add_variable::<f64>("t", &["lat", "lon"]).unwrap();
            field.put_values(&Vec::from_iter(cells), ..).unwrap();
        }
        let found = first_order(&case.probe("identity --format json").exits(status));
        assert!((found["order"].as_f64().unwrap() - order).abs() < 0.03, "{found}");
        assert_eq!(found["by_means"], true);
    }
}

#[test]
fn a_faulty_table_is_refused() {
    let _transcript = Transcript::start();
    for (old, new) in [
        ("order = 2", ""),
        ("order = 2", "order = 2\nratio = 0.5"),
        (", { vars.n = 64 }", ""),
        ("vars.n = 64", "vars.n = 32"),
        ("vars.n = 64", "vars.m = 64"),
        ("vars.n = 64", "vars.n = 64, order = 1"),
        ("modes.convergence", "modes.finer"),
        (MODE, "[modes.repeat]"),
    ] {
        let case = value("1 + h^2");
        case.edit(old, new);
        case.probe("identity --modes convergence").exits(2).given(new).snapshot();
    }
}
