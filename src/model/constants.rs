//! The model's climate, and the coefficients that the kernels take from it.

use std::f64::consts::{LN_2, PI};

use super::real::{Layers, Real};
use super::{Bug, ModelSettings};

pub const DAY: f64 = 86_400.0;
/// m s⁻²
pub const GRAVITY: f64 = 9.806_65;
/// The upper layer's density over the lower one's.
pub const DENSITY_RATIO: f64 = 0.4;
/// Each layer's thickness at rest, in m.
pub const DEPTH: f64 = 1000.0;
/// The water in a saturated lower layer at rest, in kg m⁻².
pub const SATURATION: f64 = 40.0;
/// The fall of log(saturation) per metre that the interface rises: a deep lower layer is cold.
pub const LAPSE: f64 = 0.4 / DEPTH;
/// The plane touches the Earth here, in degrees north.
pub const LATITUDE: f64 = 45.0;

/// f = 2 Ω sin(latitude), in s⁻¹, for a given value of π.
pub fn coriolis(pi: f64) -> f64 {
    const SIDEREAL_DAY: f64 = 86_164.1;
    2.0 * (2.0 * pi / SIDEREAL_DAY) * libm::sin(LATITUDE * pi / 180.0)
}

/// What the kernels need, in working precision. `cuda/kernels.cu` declares the same struct.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Coefficients<T> {
    /// The time that each Runge-Kutta stage advances by, in s.
    pub stages: [T; 3],
    pub dt: T,
    pub dx: T,
    pub dy: T,
    pub inverse_dx: T,
    pub inverse_dy: T,
    /// Viscosity over dx² and dy², in s⁻¹.
    pub diffusion_x: T,
    pub diffusion_y: T,
    pub gravity: T,
    pub coriolis: T,
    /// The share of the upper layer's thickness in each layer's pressure.
    pub load: Layers<T>,
    pub depth: T,
    pub saturation: T,
    pub lapse: T,
    /// The sea's humidity, as a multiple of saturation.
    pub sea: T,
    /// The share of the lower layer that 1 kg m⁻² of condensation lifts.
    pub lift: T,
    /// The share of the condensate that stays aloft as vapour.
    pub detrainment: T,
    /// Trace gas emitted per step and metre of orography, in kg m⁻³.
    pub emission: T,
    // The rest are time steps over the time scales of processes.
    pub condensation: T,
    pub evaporation: T,
    pub relaxation: T,
    pub decay: T,
    pub drag: Layers<T>,
}

impl<T: Real> Coefficients<T> {
    pub fn new(settings: &ModelSettings) -> Self {
        let &ModelSettings { grid, dt, viscosity, build, .. } = settings;
        let gravity = match build.bug {
            Bug::RoundedGravity => 9.81,
            Bug::SingleLiteral => GRAVITY.through_single(),
            _ => GRAVITY,
        };
        #[expect(clippy::approx_constant, reason = "that is the bug")]
        let pi = build.plant(Bug::ShortPi, 3.141_592_654, PI);
        let dy_of_diffusion = build.plant(Bug::DxForDy, grid.dx, grid.dy);
        let radon_half_life = 3.82 * DAY;
        let drag = dt / (8.0 * DAY);
        let layers = |lower, upper| Layers { lower: T::of(lower), upper: T::of(upper) };
        Self {
            stages: [dt / build.plant(Bug::StageWeight, 2.0, 3.0), dt / 2.0, dt].map(T::of),
            dt: T::of(dt),
            dx: T::of(grid.dx),
            dy: T::of(grid.dy),
            inverse_dx: T::of(1.0 / grid.dx),
            inverse_dy: T::of(1.0 / grid.dy),
            diffusion_x: T::of(viscosity / (grid.dx * grid.dx)),
            diffusion_y: T::of(viscosity / (dy_of_diffusion * dy_of_diffusion)),
            gravity: T::of(gravity),
            coriolis: T::of(coriolis(pi)),
            load: layers(DENSITY_RATIO, 1.0),
            depth: T::of(DEPTH),
            saturation: T::of(SATURATION),
            lapse: T::of(LAPSE),
            sea: T::of(1.25),
            lift: T::of(0.027),
            detrainment: T::of(build.plant(Bug::IntegerDivision, 0.0, 1e-3)),
            emission: T::of(dt * 1e-22),
            condensation: T::of(dt / 1800.0),
            evaporation: T::of(dt / (1.5 * DAY)),
            relaxation: T::of(dt / (5.0 * DAY)),
            decay: T::of(dt * build.plant(Bug::HalfLife, 1.0, LN_2) / radon_half_life),
            drag: build.plant(Bug::DragLayer, layers(0.0, drag), layers(drag, 0.0)),
        }
    }
}
