//! One time step of rain, convection, radiation, drag and radon, in one column.
//!
//! Vapour above saturation condenses, and its latent heat lifts air into the upper layer. That
//! draws in more moist air below, so convection feeds itself.

use std::f64::consts::LOG2_E;

use super::constants::Coefficients;
use super::dynamics::Cell;
use super::real::Real;
use super::{Bug, Build, Variant};

/// What has reached the ground.
#[derive(Clone, Copy, Default)]
pub struct Rain<T> {
    pub rate: T,
    pub total: T,
}

/// What acts on a column from outside.
#[derive(Clone, Copy)]
pub struct Forcing<T> {
    pub orography: T,
    /// The interface's height in radiative equilibrium.
    pub equilibrium: T,
    /// The share by which zonal-mean radiation thickens the lower layer in a step.
    pub cooling: T,
}

#[inline(always)]
pub fn apply<T: Real>(
    cell: &mut Cell<T>,
    rain: &mut Rain<T>,
    forcing: Forcing<T>,
    c: &Coefficients<T>,
    build: Build,
) {
    let Cell { h, u, v, q, gas } = *cell;
    let interface = h.lower + forcing.orography;

    // Clausius-Clapeyron, with the interface's height for temperature.
    let warmth = (c.depth - interface) * c.lapse;
    let saturation = c.saturation
        * if build.rounds(Variant::OtherExp) {
            (warmth * T::of(LOG2_E)).exp2()
        } else {
            warmth.exp()
        };
    let raining = q.lower > saturation;
    let condensed = if raining { (q.lower - saturation) * c.condensation } else { T::of(0.0) };
    let aloft = condensed * c.detrainment;
    let deficit = c.sea * saturation - build.plant(Bug::UpdateOrder, q.lower - condensed, q.lower);
    cell.q.lower = build.multiply_add(deficit, c.evaporation, q.lower - condensed);
    cell.q.upper = q.upper + aloft;

    let fallen = condensed - aloft;
    if raining || !build.has(Bug::StaleRain) {
        let reciprocal = build.rounds(Variant::Reciprocal);
        rain.rate = if reciprocal { fallen * (T::of(1.0) / c.dt) } else { fallen / c.dt };
    }
    let total = rain.total + fallen;
    rain.total = build.plant(Bug::SingleAccumulator, total.through_single(), total);

    let lifted = condensed * c.lift;
    let relaxed = (forcing.equilibrium - interface) * c.relaxation;
    let sunk = build.multiply_add(forcing.cooling - lifted, h.lower, relaxed);
    cell.h.lower = h.lower + sunk;
    cell.h.upper = h.upper - sunk;

    cell.u = u - u * c.drag;
    cell.v = v - v * c.drag;

    let lofted = gas.lower * lifted;
    let left = gas - gas * c.decay;
    let stays = build.plant(Bug::GasLeak, left.lower, left.lower - lofted);
    cell.gas.lower = build.multiply_add(forcing.orography, c.emission, stays);
    cell.gas.upper = left.upper + lofted;
}
