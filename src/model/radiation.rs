//! Slow physics on zonal means. It always runs on the host, as unported parts of a model do.

use std::f64::consts::TAU;

use super::constants::{DAY, DENSITY_RATIO, DEPTH};
use super::{Bug, Grid, ModelSettings};

/// Radiation is called every so many steps.
const INTERVAL: u32 = 10;
/// By how much the upper layer's thickness varies across the jets, either way, in m.
pub const CONTRAST: f64 = 250.0;

/// Radians per metre northward. A wider domain holds more jets, of about the same width.
pub fn jet_wavenumber(grid: Grid) -> f64 {
    let width = grid.nlat as f64 * grid.dy;
    TAU * libm::round(width / 8.4e6).max(1.0) / width
}

/// For each row, the interface's height at which the upper layer holds the jets and the lower
/// one rests.
pub fn equilibrium(grid: Grid) -> Vec<f64> {
    let phase = |j: usize| jet_wavenumber(grid) * (j as f64 + 0.5) * grid.dy;
    (0..grid.nlat).map(|j| DEPTH + DENSITY_RATIO * CONTRAST * libm::cos(phase(j))).collect()
}

/// Whether radiation is called before the step that follows `done` others.
pub fn is_due(done: u32, settings: &ModelSettings) -> bool {
    settings.physics && done % INTERVAL == settings.build.plant(Bug::RadiationLate, 1, 0)
}

/// The new cooling of each row, from the rows' sums of the lower layer's thickness. It pulls both
/// the zonal means and the global mean back to equilibrium.
pub fn cooling(zonal_sums: &[f64], settings: &ModelSettings) -> Vec<f64> {
    let &ModelSettings { grid, dt, threads, build, .. } = settings;
    let share = build.plant(Bug::ThreadSum, grid.nlat.div_ceil(threads), grid.nlat);
    let total: f64 = zonal_sums.chunks(share).map(|rows| rows.iter().sum::<f64>()).sum();
    let global_gap = DEPTH - total / grid.cells() as f64;
    let of_row = |(sum, equilibrium): (&f64, f64)| {
        let mean = sum / grid.nlon as f64;
        (equilibrium - mean + 0.25 * global_gap) / mean * (dt / DAY)
    };
    zonal_sums.iter().zip(equilibrium(grid)).map(of_row).collect()
}
