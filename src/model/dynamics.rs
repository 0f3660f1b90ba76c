//! One Runge-Kutta stage of the shallow-water equations, in one cell.
//!
//! ```text
//! ∂u/∂t = +Z hv − ∂B/∂x + ν∇²u       Z = (f + ∂v/∂x − ∂u/∂y) / h
//! ∂v/∂t = −Z hu − ∂B/∂y + ν∇²v       B = g (orography + h₁ + load × h₂) + (u² + v²) / 2
//! ∂a/∂t = −∇·(a u) + ν∇²a            for a = h, q and gas
//! ```
//!
//! The differences are Sadourny's energy-conserving ones, of second order.

use super::constants::Coefficients;
use super::real::{Layers, Real};
use super::{Bug, Build, Variant};

/// The fields that the wind moves.
#[derive(Clone, Copy, Default)]
pub struct Cell<T> {
    pub h: Layers<T>,
    pub u: Layers<T>,
    pub v: Layers<T>,
    pub q: Layers<T>,
    pub gas: Layers<T>,
}

/// A cell at `[1][1]` and its neighbours, by row (south to north) and column (west to east).
pub struct Stencil<'a, T> {
    pub cells: [&'a [Cell<T>; 3]; 3],
    pub orography: [&'a [T; 3]; 3],
    pub c: &'a Coefficients<T>,
    pub build: Build,
}

/// A field of the stencil's cells. A macro, so that no optimiser is needed to inline it.
macro_rules! around {
    ($stencil:ident.$field:ident) => {{
        let [south, row, north] = $stencil.cells;
        Cross {
            centre: row[1].$field,
            west: row[0].$field,
            east: row[2].$field,
            south: south[1].$field,
            north: north[1].$field,
        }
    }};
}

#[derive(Clone, Copy)]
struct Cross<T> {
    centre: Layers<T>,
    west: Layers<T>,
    east: Layers<T>,
    south: Layers<T>,
    north: Layers<T>,
}

impl<T: Real> Stencil<'_, T> {
    /// `start + span × tendency`.
    #[inline(always)]
    pub fn advance(&self, start: &Cell<T>, span: T) -> Cell<T> {
        let (span, quarter) = (Layers::both(span), T::of(0.25));
        let (vorticity, bernoulli) = (self.potential_vorticity(1, 1), self.bernoulli(1, 1));
        let (hu, hv) = (self.eastward_flux(1, 1), self.northward_flux(1, 1));

        let north = self.northward_flux(2, 1) + self.northward_flux(2, 0);
        let north = self.potential_vorticity(2, 1) * north;
        let turn = self.multiply_add(vorticity, hv + self.northward_flux(1, 0), north) * quarter;
        let du =
            self.diffusion(around!(self.u)) + turn - self.by_dx(bernoulli - self.bernoulli(1, 0));

        let east = self.eastward_flux(1, 2) + self.eastward_flux(0, 2);
        let east = self.potential_vorticity(1, 2) * east;
        let turn = self.multiply_add(vorticity, hu + self.eastward_flux(0, 1), east) * quarter;
        let dv =
            self.diffusion(around!(self.v)) - turn - self.by_dy(bernoulli - self.bernoulli(0, 1));

        Cell {
            h: self.multiply_add(span, self.transport(around!(self.h)), start.h),
            u: self.multiply_add(span, du, start.u),
            v: self.multiply_add(span, dv, start.v),
            q: self.multiply_add(span, self.transport(around!(self.q)), start.q),
            gas: self.multiply_add(span, self.transport(around!(self.gas)), start.gas),
        }
    }

    /// hu at a cell's west face.
    #[inline(always)]
    fn eastward_flux(&self, j: usize, i: usize) -> Layers<T> {
        (self.cells[j][i].h + self.cells[j][i - 1].h) * T::of(0.5) * self.cells[j][i].u
    }

    /// hv at a cell's south face.
    #[inline(always)]
    fn northward_flux(&self, j: usize, i: usize) -> Layers<T> {
        (self.cells[j][i].h + self.cells[j - 1][i].h) * T::of(0.5) * self.cells[j][i].v
    }

    /// Z at a cell's south-west corner.
    #[inline(always)]
    fn potential_vorticity(&self, j: usize, i: usize) -> Layers<T> {
        let (here, west, south) = (&self.cells[j][i], &self.cells[j][i - 1], &self.cells[j - 1][i]);
        let absolute = self.by_dx(here.v - west.v) - self.by_dy(here.u - south.u) + self.c.coriolis;
        let h = self.sum([here.h, west.h, south.h, self.cells[j - 1][i - 1].h]) * T::of(0.25);
        if self.build.rounds(Variant::Reciprocal) {
            absolute * (Layers::both(T::of(1.0)) / h)
        } else {
            absolute / h
        }
    }

    /// B at a cell's centre.
    #[inline(always)]
    fn bernoulli(&self, j: usize, i: usize) -> Layers<T> {
        let Cell { h, u, v, .. } = self.cells[j][i];
        let east = self.cells[j][i + 1].u;
        let north =
            self.build.plant(Bug::WrongNeighbour, self.cells[j][i + 1].v, self.cells[j + 1][i].v);
        let kinetic = self.sum([u * u, east * east, v * v, north * north]) * T::of(0.25);
        let (ground, above) = (self.orography[j][i], self.c.load * h.upper);
        let height = if self.build.rounds(Variant::Reassociate) {
            above + h.lower + ground
        } else {
            above + (h.lower + ground)
        };
        let energy = self.multiply_add(height, Layers::both(self.c.gravity), kinetic);
        if self.build.has(Bug::SingleTemporary) { energy.map(T::through_single) } else { energy }
    }

    /// −∇·(a u) + ν∇²a.
    #[inline(always)]
    fn transport(&self, a: Cross<T>) -> Layers<T> {
        let (u, v) = (around!(self.u), around!(self.v));
        let zonal = (a.east + a.centre) * u.east - (a.centre + a.west) * u.centre;
        let meridional = (a.north + a.centre) * v.north - (a.centre + a.south) * v.centre;
        self.diffusion(a) - (self.by_dx(zonal) + self.by_dy(meridional)) * T::of(0.5)
    }

    /// ν∇²a.
    #[inline(always)]
    fn diffusion(&self, a: Cross<T>) -> Layers<T> {
        let (zonal, meridional) = if self.build.rounds(Variant::Reassociate) {
            ((a.east - a.centre) + (a.west - a.centre), (a.north - a.centre) + (a.south - a.centre))
        } else {
            let twice = a.centre + a.centre;
            (a.east + a.west - twice, a.north + a.south - twice)
        };
        self.multiply_add(zonal, Layers::both(self.c.diffusion_x), meridional * self.c.diffusion_y)
    }

    #[inline(always)]
    fn by_dx(&self, a: Layers<T>) -> Layers<T> {
        if self.build.rounds(Variant::Divide) { a / self.c.dx } else { a * self.c.inverse_dx }
    }

    #[inline(always)]
    fn by_dy(&self, a: Layers<T>) -> Layers<T> {
        if self.build.rounds(Variant::Divide) { a / self.c.dy } else { a * self.c.inverse_dy }
    }

    #[inline(always)]
    fn sum(&self, [a, b, c, d]: [Layers<T>; 4]) -> Layers<T> {
        if self.build.rounds(Variant::Reassociate) { (a + c) + (b + d) } else { a + b + c + d }
    }

    #[inline(always)]
    fn multiply_add(&self, a: Layers<T>, b: Layers<T>, c: Layers<T>) -> Layers<T> {
        Layers {
            lower: self.build.multiply_add(a.lower, b.lower, c.lower),
            upper: self.build.multiply_add(a.upper, b.upper, c.upper),
        }
    }
}
