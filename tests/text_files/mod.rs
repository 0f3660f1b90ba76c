//! Logs, monitors and dumps, in the layouts that models print. The numbers are made up.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// A layout: the text above the lines, one line, and the name that its `{x}` should get.
/// `{i}` counts the lines, and `{t}` is a timer.
pub type Layout = (&'static str, &'static str, &'static str);

pub const LAYOUTS: [Layout; 8] = [
    (
        "  Step,  Day, Truncs, Energy/Mass, Maximum CFL\n       [days]   [m2 s-2]  [Nondim]\n",
        "{i}, {i}.500,  0, En {x}, CFL  0.00043\n",
        "En",
    ),
    ("", " it : {i}    |ssh|_max:  {x} |U|_max:  0.19D+01 S_min:  0.36D+00\n", "|ssh|_max"),
    (
        "",
        "(PID.TID 0000.0001) %MON trc01_del2   =  {x}\n(PID.TID 0000.0001) %MON trc02_del2   =  1.0E+09\n\
         (PID.TID 0000.0001)   User time:  {t}\n",
        "trc01_del2",
    ),
    (
        "MD (2 Aug 2026)\nreading\n2004 atoms\nrun 100\nsetup\nStep Temp CPU\n",
        "{i} {x} {t}\n",
        "Temp",
    ),
    ("", "ITEM: TIMESTEP\n{i}\nITEM: ATOMS id x vx\n1 0.5 {x}\n2 0.25 -{x}\n3 0.75 0\n", "vx"),
    (
        "@ title \"Energies\"\n@ view 0.15, 0.15, 0.75, 0.85\n@ s0 legend \"LJ-14\"\n@ s1 legend \"Kinetic En.\"\n",
        "  {i}.000000  -3.500000  {x}\n",
        "Kinetic En.",
    ),
    (
        " 1  1\n GDAS 23 2 27 0\n 1 FORWARD OMEGA\n 23 2 19.000\n 1 PRESSURE\n",
        " 1 23 {i} 0.0 {x}\n",
        "column5",
    ),
    ("", "at step {i} time {t}, mass = {x}\n", "mass"),
];

pub fn answer(line: usize, factor: f64) -> f64 {
    (1.25 + line as f64 / 7.0) * factor
}

pub fn text((above, line, _): Layout, lines: usize, factor: f64, clock: u64) -> String {
    let mut random = ChaCha8Rng::seed_from_u64(clock);
    let each = (0..lines).map(|at| {
        line.replace("{i}", &at.to_string())
            .replace("{x}", &format!("{:.16E}", answer(at, factor)))
            .replace("{t}", &format!("{:.6}", random.random_range(1.0..9.0)))
    });
    above.to_owned() + &String::from_iter(each)
}
