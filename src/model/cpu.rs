//! The kernels on the host: rows go to threads, and each row is done in blocks of `nproma` cells.

use anyhow::{Context, Result};
use rayon::prelude::*;

use super::constants::Coefficients;
use super::dynamics::{Cell, Stencil};
use super::engine::Engine;
use super::physics::{self, Forcing, Rain};
use super::real::{Layers, Real};
use super::{Bug, Build, ModelSettings, Prognostic, State, Variant, radiation};

/// Every array over cells has a halo.
pub struct Cpu<'a, T> {
    setup: Setup<'a, T>,
    pool: rayon::ThreadPool,
    cells: Vec<Cell<T>>,
    stages: [Vec<Cell<T>>; 2],
    rain: Vec<Rain<T>>,
}

/// What the kernels only read.
struct Setup<'a, T> {
    settings: &'a ModelSettings,
    coefficients: Coefficients<T>,
    orography: Vec<T>,
    equilibrium: Vec<f64>,
    cooling: Vec<f64>,
}

impl<'a, T: Real> Cpu<'a, T> {
    pub fn new(settings: &'a ModelSettings, state: &State) -> Result<Self> {
        let grid = settings.grid;
        let value = |field, index| T::of(state[field][index]);
        let cell = |index| {
            let [h, u, v, q, gas] = MOVED.map(|field| Layers {
                lower: value(field, index),
                upper: value(field, grid.cells() + index),
            });
            Cell { h, u, v, q, gas }
        };
        let rain = |index| Rain {
            rate: value(Prognostic::Rain, index),
            total: value(Prognostic::RainTotal, index),
        };
        let cells: Vec<_> = grid.sources().map(cell).collect();
        Ok(Self {
            setup: Setup {
                settings,
                coefficients: Coefficients::new(settings),
                orography: grid
                    .sources()
                    .map(|index| value(Prognostic::Orography, index))
                    .collect(),
                equilibrium: radiation::equilibrium(grid),
                cooling: state.cooling.clone(),
            },
            pool: (rayon::ThreadPoolBuilder::new().num_threads(settings.threads).build())
                .with_context(|| format!("cannot start {} threads", settings.threads))?,
            stages: [cells.clone(), cells.clone()],
            cells,
            rain: grid.sources().map(rain).collect(),
        })
    }
}

const MOVED: [Prognostic; 5] =
    [Prognostic::H, Prognostic::U, Prognostic::V, Prognostic::Q, Prognostic::Gas];

impl<T: Real> Engine for Cpu<'_, T> {
    fn name(&self) -> String {
        match self.setup.settings.threads {
            1 => "1 thread".to_owned(),
            threads => format!("{threads} threads"),
        }
    }

    fn advance(&mut self, steps: u32) -> Result<()> {
        let Self { setup, pool, cells, stages: [first, second], rain } = self;
        let [third, half, whole] = setup.coefficients.stages;
        pool.install(|| {
            for _ in 0..steps {
                setup.stage(cells, cells, third, first);
                setup.stage(cells, first, half, second);
                setup.stage(cells, second, whole, first);
                std::mem::swap(cells, first);
                if setup.settings.physics {
                    setup.physics(cells, rain);
                }
            }
        });
        Ok(())
    }

    fn zonal_sums(&mut self) -> Result<Vec<f64>> {
        let &ModelSettings { grid, build, .. } = self.setup.settings;
        let lanes = if build.rounds(Variant::VectorSum) { 4 } else { 1 };
        let sum = |row: &[Cell<T>]| {
            let lane = |lane: usize| {
                let cells = row[1 + lane..=grid.nlon].iter().step_by(lanes);
                cells.fold(T::of(0.0), |sum, cell| sum + cell.h.lower)
            };
            (0..lanes).map(lane).fold(T::of(0.0), |sum, lane| sum + lane).into()
        };
        let rows = &self.cells[grid.stride()..][..grid.nlat * grid.stride()];
        Ok(self.pool.install(|| rows.par_chunks(grid.stride()).map(sum).collect()))
    }

    fn set_cooling(&mut self, cooling: &[f64]) -> Result<()> {
        self.setup.cooling.copy_from_slice(cooling);
        Ok(())
    }

    fn read(&mut self, state: &mut State) -> Result<()> {
        let grid = self.setup.settings.grid;
        for (index, place) in grid.places().enumerate() {
            let Cell { h, u, v, q, gas } = self.cells[place];
            for (field, layers) in MOVED.into_iter().zip([h, u, v, q, gas]) {
                state[field][index] = layers.lower.into();
                state[field][grid.cells() + index] = layers.upper.into();
            }
            state[Prognostic::Rain][index] = self.rain[place].rate.into();
            state[Prognostic::RainTotal][index] = self.rain[place].total.into();
        }
        Ok(())
    }
}

impl<T: Real> Setup<'_, T> {
    /// The rows of an array without those of the halo, a run of them for each thread.
    fn rows<'a, U: Send>(
        &self,
        array: &'a mut [U],
    ) -> impl IndexedParallelIterator<Item = &'a mut [U]> {
        let &ModelSettings { grid, threads, .. } = self.settings;
        let rows = &mut array[grid.stride()..][..grid.nlat * grid.stride()];
        rows.par_chunks_mut(grid.stride()).with_min_len(grid.nlat / threads)
    }

    /// `out = start + span × tendency(from)`.
    fn stage(&self, start: &[Cell<T>], from: &[Cell<T>], span: T, out: &mut [Cell<T>]) {
        self.rows(out).enumerate().for_each(|(j, row)| {
            // A constant lets the compiler drop every variant and bug from the usual run's loop.
            if self.settings.build == Build::REFERENCE {
                self.stage_row(start, from, span, j, row, Build::REFERENCE);
            } else {
                self.stage_row(start, from, span, j, row, self.settings.build);
            }
        });
        self.update_halo(out);
    }

    #[inline(always)]
    fn stage_row(
        &self,
        start: &[Cell<T>],
        from: &[Cell<T>],
        span: T,
        j: usize,
        row: &mut [Cell<T>],
        build: Build,
    ) {
        let &ModelSettings { grid, nproma, .. } = self.settings;
        let stride = grid.stride();
        for (block, cells) in row[1..=grid.nlon].chunks_mut(nproma).enumerate() {
            for (i, cell) in cells.iter_mut().enumerate() {
                let south_west = j * stride + block * nproma + i;
                let stencil = Stencil {
                    cells: square(from, south_west, stride),
                    orography: square(&self.orography, south_west, stride),
                    c: &self.coefficients,
                    build,
                };
                *cell = stencil.advance(&start[south_west + stride + 1], span);
            }
        }
    }

    fn physics(&self, cells: &mut [Cell<T>], rain: &mut [Rain<T>]) {
        let &ModelSettings { grid, nproma, build, .. } = self.settings;
        let rows = build.plant(Bug::LastRow, grid.nlat - 1, grid.nlat);
        let blocks =
            build.plant(Bug::RemainderLoop, grid.nlon / nproma, grid.nlon.div_ceil(nproma));
        self.rows(cells).zip(self.rows(rain)).take(rows).enumerate().for_each(
            |(j, (cells, rain))| {
                let orography = &self.orography[(j + 1) * grid.stride()..];
                let (equilibrium, cooling) = (T::of(self.equilibrium[j]), T::of(self.cooling[j]));
                for block in 0..blocks {
                    for i in 1 + block * nproma..1 + grid.nlon.min((block + 1) * nproma) {
                        let forcing = Forcing { orography: orography[i], equilibrium, cooling };
                        physics::apply(
                            &mut cells[i],
                            &mut rain[i],
                            forcing,
                            &self.coefficients,
                            build,
                        );
                    }
                }
            },
        );
        self.update_halo(cells);
    }

    fn update_halo(&self, cells: &mut [Cell<T>]) {
        let &ModelSettings { grid, build, .. } = self.settings;
        let stride = grid.stride();
        for row in cells.chunks_mut(stride).skip(1).take(grid.nlat) {
            row[0] = row[grid.nlon];
            row[grid.nlon + 1] = row[1];
        }
        let margin = build.plant(Bug::HaloCorners, 1, 0);
        for (from, to) in [(grid.nlat, 0), (1, grid.nlat + 1)] {
            let row = from * stride + margin..(from + 1) * stride - margin;
            cells.copy_within(row, to * stride + margin);
        }
    }
}

/// Three by three values, from their south-west corner.
#[inline(always)]
fn square<U>(array: &[U], corner: usize, stride: usize) -> [&[U; 3]; 3] {
    let three = |start: usize| array[start..].first_chunk().expect("the halo holds the neighbours");
    [three(corner), three(corner + stride), three(corner + 2 * stride)]
}
