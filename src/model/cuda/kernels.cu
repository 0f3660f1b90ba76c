// The port of dynamics.rs and physics.rs, expression for expression. The compiler may fuse
// multiplications with additions, and the device has its own exp, so it rounds differently.
//
// An array is a stack of planes, each with a halo, so that neighbouring threads touch
// neighbouring addresses. Compile with -DREAL=double or -DREAL=float.

typedef REAL real;

// As in constants.rs.
struct Coefficients {
    real stages[3];
    real dt, dx, dy, inverse_dx, inverse_dy, diffusion_x, diffusion_y;
    real gravity, coriolis, load[2];
    real depth, saturation, lapse, sea, lift, detrainment, emission;
    real condensation, evaporation, relaxation, decay, drag[2];
};

// The first plane of each field. A Runge-Kutta stage holds only those before RAIN.
enum Plane { H = 0, U = 2, V = 4, Q = 6, GAS = 8, RAIN = 10, RAIN_TOTAL = 11, OROGRAPHY = 12 };

// The bound keeps the registers low enough for the largest block_size, so that one binary, with
// one way of rounding, serves all of them.
#define KERNEL extern "C" __global__ void __launch_bounds__(512)

// One layer around one cell. Each pointer is at the cell, so [1] is east and [north] is north.
struct Stencil {
    const real *h, *u, *v, *lower, *upper, *orography;
    int north;
    real load;
    const Coefficients &c;

    __device__ real eastward_flux(int at) const { return (h[at] + h[at - 1]) * real(0.5) * u[at]; }

    __device__ real northward_flux(int at) const {
        return (h[at] + h[at - north]) * real(0.5) * v[at];
    }

    __device__ real potential_vorticity(int at) const {
        real absolute = (v[at] - v[at - 1]) * c.inverse_dx
                        - (u[at] - u[at - north]) * c.inverse_dy + c.coriolis;
        return absolute / ((h[at] + h[at - 1] + h[at - north] + h[at - north - 1]) * real(0.25));
    }

    __device__ real bernoulli(int at) const {
        real kinetic = (u[at] * u[at] + u[at + 1] * u[at + 1] + v[at] * v[at]
                        + v[at + north] * v[at + north]) * real(0.25);
        return (load * upper[at] + (lower[at] + orography[at])) * c.gravity + kinetic;
    }

    __device__ real diffusion(const real *a) const {
        real twice = a[0] + a[0];
        return (a[1] + a[-1] - twice) * c.diffusion_x
               + (a[north] + a[-north] - twice) * c.diffusion_y;
    }

    __device__ real transport(const real *a) const {
        real zonal = (a[1] + a[0]) * u[1] - (a[0] + a[-1]) * u[0];
        real meridional = (a[north] + a[0]) * v[north] - (a[0] + a[-north]) * v[0];
        return diffusion(a) - (zonal * c.inverse_dx + meridional * c.inverse_dy) * real(0.5);
    }

    __device__ real du() const {
        real turn = potential_vorticity(0) * (northward_flux(0) + northward_flux(-1))
                    + potential_vorticity(north)
                          * (northward_flux(north) + northward_flux(north - 1));
        return diffusion(u) + turn * real(0.25) - (bernoulli(0) - bernoulli(-1)) * c.inverse_dx;
    }

    __device__ real dv() const {
        real turn = potential_vorticity(0) * (eastward_flux(0) + eastward_flux(-north))
                    + potential_vorticity(1) * (eastward_flux(1) + eastward_flux(1 - north));
        return diffusion(v) - turn * real(0.25) - (bernoulli(0) - bernoulli(-north)) * c.inverse_dy;
    }
};

// out = state + span * tendency(from), with a thread for each cell (x, y) and layer (z).
// `out` may be `state`, but not `from`.
KERNEL stage(const real *state, const real *__restrict__ from, real *out, real span,
             Coefficients c, int nlon, int nlat) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, j = blockIdx.y, layer = blockIdx.z;
    if (i >= nlon) return;
    int stride = nlon + 2, plane = stride * (nlat + 2);
    int cell = (j + 1) * stride + i + 1, at = layer * plane + cell;

    Stencil around = {from + H * plane + at,
                      from + U * plane + at,
                      from + V * plane + at,
                      from + H * plane + cell,
                      from + (H + 1) * plane + cell,
                      state + OROGRAPHY * plane + cell,
                      stride,
                      layer == 0 ? c.load[0] : c.load[1],
                      c};
    // All loads come before the first store, which the compiler could not move them across.
    real h = span * around.transport(around.h) + state[H * plane + at];
    real u = span * around.du() + state[U * plane + at];
    real v = span * around.dv() + state[V * plane + at];
    real q = span * around.transport(from + Q * plane + at) + state[Q * plane + at];
    real gas = span * around.transport(from + GAS * plane + at) + state[GAS * plane + at];
    out[H * plane + at] = h;
    out[U * plane + at] = u;
    out[V * plane + at] = v;
    out[Q * plane + at] = q;
    out[GAS * plane + at] = gas;
}

// A thread for each column (x, y). `equilibrium` and `cooling` hold a value for each row.
KERNEL physics(real *state, const real *equilibrium, const real *cooling, Coefficients c, int nlon,
               int nlat) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, j = blockIdx.y;
    if (i >= nlon) return;
    int stride = nlon + 2, plane = stride * (nlat + 2), cell = (j + 1) * stride + i + 1;
    real x[OROGRAPHY + 1];
#pragma unroll
    for (int k = 0; k <= OROGRAPHY; k++) x[k] = state[k * plane + cell];

    real interface = x[H] + x[OROGRAPHY], warmth = (c.depth - interface) * c.lapse;
#ifdef SINGLE_INTRINSIC
    real saturation = c.saturation * expf(warmth);
#else
    real saturation = c.saturation * exp(warmth);
#endif
    real condensed = x[Q] > saturation ? (x[Q] - saturation) * c.condensation : real(0);
    real aloft = condensed * c.detrainment, fallen = condensed - aloft;
    x[Q] = (c.sea * saturation - x[Q]) * c.evaporation + (x[Q] - condensed);
    x[Q + 1] += aloft;
    x[RAIN] = fallen / c.dt;
    x[RAIN_TOTAL] += fallen;

    real lifted = condensed * c.lift;
    real sunk = (cooling[j] - lifted) * x[H] + (equilibrium[j] - interface) * c.relaxation;
    x[H] += sunk;
    x[H + 1] -= sunk;

    real lofted = x[GAS] * lifted;
#pragma unroll
    for (int layer = 0; layer < 2; layer++) {
        x[U + layer] -= x[U + layer] * c.drag[layer];
        x[V + layer] -= x[V + layer] * c.drag[layer];
        x[GAS + layer] -= x[GAS + layer] * c.decay;
    }
    x[GAS] = x[OROGRAPHY] * c.emission + (x[GAS] - lofted);
    x[GAS + 1] += lofted;

#pragma unroll
    for (int k = 0; k < OROGRAPHY; k++) state[k * plane + cell] = x[k];
}

// A thread for each cell of the halo (x) and plane (y). Each reads the interior, so none waits.
KERNEL halo(real *planes, int nlon, int nlat) {
    int n = blockIdx.x * blockDim.x + threadIdx.x, stride = nlon + 2;
    if (n >= 2 * (stride + nlat)) return;
    bool far = n >= stride + nlat;
    if (far) n -= stride + nlat;
    int i = n < stride ? n : far * (nlon + 1);
    int j = n < stride ? far * (nlat + 1) : n - stride + 1;
    real *plane = planes + blockIdx.y * stride * (nlat + 2);
    plane[j * stride + i] = plane[((j + nlat - 1) % nlat + 1) * stride + (i + nlon - 1) % nlon + 1];
}

// A thread for each row, so that the order of a sum does not depend on the block size.
KERNEL zonal_sums(const real *state, real *sums, int nlon, int nlat) {
    int j = blockIdx.x * blockDim.x + threadIdx.x;
    if (j >= nlat) return;
    const real *h = state + (j + 1) * (nlon + 2) + 1;
    real sum = 0;
#pragma unroll 16
    for (int i = 0; i < nlon; i++) sum += h[i];
    sums[j] = sum;
}
