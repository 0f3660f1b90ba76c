//! The grid and the fields, as files hold them and engines exchange them.

use std::ops::{Index, IndexMut};

/// A doubly periodic Arakawa C grid: u lies on a cell's west face, v on its south face.
#[derive(Clone, Copy, Debug)]
pub struct Grid {
    pub nlon: usize,
    pub nlat: usize,
    /// Spacing in m.
    pub dx: f64,
    pub dy: f64,
}

impl Grid {
    pub(super) fn cells(self) -> usize {
        self.nlon * self.nlat
    }

    /// The length of a row with the halo, which is one cell wide.
    pub(super) fn stride(self) -> usize {
        self.nlon + 2
    }

    pub(super) fn cells_with_halo(self) -> usize {
        self.stride() * (self.nlat + 2)
    }

    /// For each place in an array with a halo, the cell that it holds.
    pub(super) fn sources(self) -> impl Iterator<Item = usize> {
        let wrapped = |len: usize| [len - 1].into_iter().chain(0..len).chain([0]);
        wrapped(self.nlat).flat_map(move |j| wrapped(self.nlon).map(move |i| j * self.nlon + i))
    }

    /// For each cell, its place in an array with a halo.
    pub(super) fn places(self) -> impl Iterator<Item = usize> {
        (1..=self.nlat).flat_map(move |j| (1..=self.nlon).map(move |i| j * self.stride() + i))
    }
}

/// The fields, in the order of the planes in `cuda/kernels.cu`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Prognostic {
    H,
    U,
    V,
    Q,
    Gas,
    Rain,
    RainTotal,
    Orography,
}

impl Prognostic {
    pub(super) const ALL: [Self; 8] = {
        use Prognostic::*;
        [H, U, V, Q, Gas, Rain, RainTotal, Orography]
    };

    pub(super) fn layers(self) -> usize {
        match self {
            Self::Rain | Self::RainTotal | Self::Orography => 1,
            _ => 2,
        }
    }

    /// The name, long name and units in files.
    pub(super) fn description(self) -> [&'static str; 3] {
        match self {
            Self::H => ["h", "layer thickness", "m"],
            Self::U => ["u", "eastward wind at the west face", "m s-1"],
            Self::V => ["v", "northward wind at the south face", "m s-1"],
            Self::Q => ["q", "water vapour in the layer", "kg m-2"],
            Self::Gas => ["gas", "radon in the layer", "kg m-2"],
            Self::Rain => ["rain", "rain rate", "kg m-2 s-1"],
            Self::RainTotal => ["rain_total", "rain since the start", "kg m-2"],
            Self::Orography => ["orography", "surface height", "m"],
        }
    }
}

/// All that a run needs to go on. Indexing by [`Prognostic`] gives values by (layer, lat, lon).
pub struct State {
    /// Time steps done.
    pub step: u32,
    /// Per row, the share by which radiation thickens the lower layer in a step. It is held
    /// between calls of the radiation.
    pub cooling: Vec<f64>,
    fields: [Vec<f64>; 8],
}

impl State {
    pub(super) fn zeros(grid: Grid) -> Self {
        let fields = Prognostic::ALL.map(|field| vec![0.0; field.layers() * grid.cells()]);
        Self { step: 0, cooling: vec![0.0; grid.nlat], fields }
    }

    /// The first field that holds a NaN or an infinity.
    pub(super) fn non_finite(&self) -> Option<Prognostic> {
        Prognostic::ALL
            .into_iter()
            .find(|&field| self[field].iter().any(|value| !value.is_finite()))
    }
}

impl Index<Prognostic> for State {
    type Output = [f64];

    fn index(&self, field: Prognostic) -> &[f64] {
        &self.fields[field as usize]
    }
}

impl IndexMut<Prognostic> for State {
    fn index_mut(&mut self, field: Prognostic) -> &mut [f64] {
        &mut self.fields[field as usize]
    }
}
