//! The built-in initial state: balanced jets and waves, nearly saturated air, and a mountain.

use std::f64::consts::{PI, TAU};

use libm::{cos, exp, round, sin};

use super::constants::{DENSITY_RATIO, DEPTH, GRAVITY, LAPSE, SATURATION, coriolis};
use super::radiation::{CONTRAST, equilibrium, jet_wavenumber};
use super::{Grid, Prognostic, State};

pub fn generate(grid: Grid) -> State {
    let Grid { nlon, nlat, dx, dy } = grid;
    let (length, width) = (nlon as f64 * dx, nlat as f64 * dy);
    let (k, l) = (TAU * round(length / 1.2e7).max(1.0) / length, jet_wavenumber(grid));
    let f = coriolis(PI);
    // Stream functions in m² s⁻¹: of the waves in both layers, and of the jets in the upper one.
    let waves = |x: f64, y: f64| {
        5e6 * (sin(3.0 * k * x) * sin(l * y) + 0.6 * cos(2.0 * (k * x + l * y) + 1.0))
    };
    let jets = |y: f64| -GRAVITY * (1.0 - DENSITY_RATIO) / f * CONTRAST * cos(l * y);

    let mut state = State::zeros(grid);
    for (j, equilibrium) in equilibrium(grid).into_iter().enumerate() {
        for i in 0..nlon {
            let (west, south) = (i as f64 * dx, j as f64 * dy);
            let (x, y) = (west + 0.5 * dx, south + 0.5 * dy);
            let nearness = cos(TAU * x / length - 2.0) + cos(TAU * y / width - 2.0) - 2.0;
            let mountain = exp(4.0 * nearness);
            let interface = equilibrium + waves(x, y) * f / GRAVITY;
            let u = (waves(west, south) - waves(west, south + dy)) / dy;
            let v = (waves(west + dx, south) - waves(west, south)) / dx;
            let q = 0.95 * SATURATION * exp((DEPTH - interface) * LAPSE);
            let gas = 1e-15 * (0.1 + mountain);

            let cell = j * nlon + i;
            state[Prognostic::Orography][cell] = 100.0 * mountain;
            for (field, lower, upper) in [
                (Prognostic::H, interface - 100.0 * mountain, DEPTH - CONTRAST * cos(l * y)),
                (Prognostic::U, u, u + (jets(south) - jets(south + dy)) / dy),
                (Prognostic::V, v, v),
                (Prognostic::Q, q, 1e-3 * q),
                (Prognostic::Gas, gas, 0.1 * gas),
            ] {
                state[field][cell] = lower;
                state[field][grid.cells() + cell] = upper;
            }
        }
    }
    state
}
