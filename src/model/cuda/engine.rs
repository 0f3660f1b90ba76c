//! The host's side of the port: device memory, launches and the graph.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use cudarc::driver::sys::{CUgraphInstantiate_flags, CUstreamCaptureMode, is_culib_present};
use cudarc::driver::{
    CudaContext, CudaFunction, CudaGraph, CudaSlice, CudaStream, DeviceRepr, LaunchConfig,
    PushKernelArg,
};
use cudarc::nvrtc::Ptx;

use crate::model::constants::Coefficients;
use crate::model::engine::Engine;
use crate::model::real::Real;
use crate::model::{Bug, ModelSettings, Prognostic, State, radiation};

// SAFETY: the struct is `repr(C)` and holds only `T`s.
unsafe impl<T: DeviceRepr> DeviceRepr for Coefficients<T> {}

/// The planes that the wind moves, which come first.
const MOVED_PLANES: usize = 10;

/// All work goes to one stream, in order. Arrays are laid out as `kernels.cu` describes.
pub struct Cuda<'a, T> {
    settings: &'a ModelSettings,
    coefficients: Coefficients<T>,
    card: String,
    /// One time step. It holds the arrays' addresses, so it is dropped before them.
    graph: Option<CudaGraph>,
    stream: Arc<CudaStream>,
    kernels: Kernels,
    state: CudaSlice<T>,
    stages: [CudaSlice<T>; 2],
    equilibrium: CudaSlice<T>,
    cooling: CudaSlice<T>,
    sums: CudaSlice<T>,
    /// The zonal sums as first fetched since the last output.
    host_sums: Option<Vec<f64>>,
}

struct Kernels {
    stage: CudaFunction,
    physics: CudaFunction,
    halo: CudaFunction,
    zonal_sums: CudaFunction,
}

impl<'a, T: Real + DeviceRepr> Cuda<'a, T> {
    pub fn new(settings: &'a ModelSettings, state: &State) -> Result<Self> {
        let context = context()?;
        // SAFETY: there is only one stream. Events from before a capture could not be waited for
        // inside it.
        unsafe { context.disable_event_tracking() };
        // The default stream cannot be captured.
        let stream = context.new_stream()?;

        let (major, minor) = context.compute_capability()?;
        let compiled = super::compile(settings.precision, settings.build.bug, 10 * major + minor)?;
        let module = (context.load_module(Ptx::from_binary(compiled.image)))
            .context("the driver refuses the kernels; use an NVRTC of its own CUDA version")?;
        let kernels = Kernels {
            stage: module.load_function("stage")?,
            physics: module.load_function("physics")?,
            halo: module.load_function("halo")?,
            zonal_sums: module.load_function("zonal_sums")?,
        };

        let grid = settings.grid;
        let planes =
            Prognostic::ALL.into_iter().flat_map(|field| state[field].chunks(grid.cells()));
        let padded: Vec<_> =
            planes.flat_map(|plane| grid.sources().map(|cell| T::of(plane[cell]))).collect();
        let moved = &padded[..MOVED_PLANES * grid.cells_with_halo()];
        let upload = |values: &[T]| {
            let array = stream.clone_htod(values).context("cannot hold the grid on the GPU")?;
            stream.synchronize()?;
            anyhow::Ok(array)
        };
        let mut engine = Self {
            settings,
            coefficients: Coefficients::new(settings),
            card: context.name()?,
            graph: None,
            kernels,
            state: upload(&padded)?,
            stages: [upload(moved)?, upload(moved)?],
            equilibrium: upload(&narrowed(&radiation::equilibrium(grid)))?,
            cooling: upload(&narrowed(&state.cooling))?,
            sums: upload(&vec![T::default(); grid.nlat])?,
            host_sums: None,
            stream,
        };
        if settings.graph {
            engine.graph = Some(engine.capture().context("cannot capture the step as a graph")?);
        }
        Ok(engine)
    }

    /// Records a step's launches. None of them runs.
    fn capture(&self) -> Result<CudaGraph> {
        self.stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)?;
        let launched = self.step();
        let graph = self.stream.end_capture(CUgraphInstantiate_flags(0));
        launched?;
        graph?.context("the driver returned no graph")
    }

    fn step(&self) -> Result<()> {
        let (state, [first, second]) = (&self.state, &self.stages);
        let [nlon, nlat] = self.sides();
        let grid = self.settings.grid;
        let route = [(state, first), (first, second), (second, state)];
        for ((from, out), span) in route.into_iter().zip(&self.coefficients.stages) {
            let mut launch = self.stream.launch_builder(&self.kernels.stage);
            launch.arg(state).arg(from).arg(out).arg(span).arg(&self.coefficients);
            // SAFETY: here and below, the arguments are those that kernels.cu declares, and the
            // arrays have the sizes that the grid gives them.
            unsafe { launch.arg(&nlon).arg(&nlat).launch(self.threads(grid.nlon, grid.nlat, 2)) }?;
            self.update_halo(out)?;
        }
        if self.settings.physics {
            let mut launch = self.stream.launch_builder(&self.kernels.physics);
            launch.arg(state).arg(&self.equilibrium).arg(&self.cooling).arg(&self.coefficients);
            // SAFETY: as above.
            unsafe { launch.arg(&nlon).arg(&nlat).launch(self.threads(grid.nlon, grid.nlat, 1)) }?;
            if !self.settings.build.has(Bug::MissingHalo) {
                self.update_halo(state)?;
            }
        }
        Ok(())
    }

    fn update_halo(&self, planes: &CudaSlice<T>) -> Result<()> {
        let (grid, [nlon, nlat]) = (self.settings.grid, self.sides());
        let threads = self.threads(grid.cells_with_halo() - grid.cells(), MOVED_PLANES, 1);
        let mut launch = self.stream.launch_builder(&self.kernels.halo);
        // SAFETY: as in `step`.
        unsafe { launch.arg(planes).arg(&nlon).arg(&nlat).launch(threads) }?;
        Ok(())
    }

    /// Settings keep these, and every index into the planes, well within 32 bits.
    fn sides(&self) -> [i32; 2] {
        [self.settings.grid.nlon as i32, self.settings.grid.nlat as i32]
    }

    /// At least `x` by `y` by `z` threads, in blocks along `x`.
    fn threads(&self, x: usize, y: usize, z: usize) -> LaunchConfig {
        let block = self.settings.block_size;
        LaunchConfig {
            grid_dim: ((x as u32).div_ceil(block), y as u32, z as u32),
            block_dim: (block, 1, 1),
            shared_mem_bytes: 0,
        }
    }

    fn download(&self, array: &CudaSlice<T>) -> Result<Vec<T>> {
        let mut values = vec![T::default(); array.len()];
        self.stream.memcpy_dtoh(array, &mut values)?;
        self.stream.synchronize()?;
        Ok(values)
    }
}

impl<T: Real + DeviceRepr> Engine for Cuda<'_, T> {
    fn name(&self) -> String {
        self.card.clone()
    }

    fn advance(&mut self, steps: u32) -> Result<()> {
        for _ in 0..steps {
            match &self.graph {
                Some(graph) => graph.launch()?,
                None => self.step()?,
            }
        }
        Ok(self.stream.synchronize()?)
    }

    fn zonal_sums(&mut self) -> Result<Vec<f64>> {
        let [nlon, nlat] = self.sides();
        let mut launch = self.stream.launch_builder(&self.kernels.zonal_sums);
        launch.arg(&self.state).arg(&self.sums).arg(&nlon).arg(&nlat);
        // SAFETY: as in `step`.
        unsafe { launch.launch(self.threads(self.sums.len(), 1, 1)) }?;
        let sums: Vec<f64> = self.download(&self.sums)?.into_iter().map(T::into).collect();
        if self.settings.build.has(Bug::StaleHostCopy) {
            return Ok(self.host_sums.get_or_insert(sums).clone());
        }
        Ok(sums)
    }

    fn set_cooling(&mut self, cooling: &[f64]) -> Result<()> {
        let cooling = narrowed(cooling);
        self.stream.memcpy_htod(&cooling, &mut self.cooling)?;
        Ok(self.stream.synchronize()?)
    }

    fn read(&mut self, state: &mut State) -> Result<()> {
        let grid = self.settings.grid;
        let padded = self.download(&self.state)?;
        let mut planes = padded.chunks(grid.cells_with_halo());
        for field in Prognostic::ALL.into_iter().filter(|&field| field != Prognostic::Orography) {
            for (values, plane) in state[field].chunks_mut(grid.cells()).zip(&mut planes) {
                for (value, place) in values.iter_mut().zip(grid.places()) {
                    *value = plane[place].into();
                }
            }
        }
        self.host_sums = None;
        Ok(())
    }
}

fn narrowed<T: Real>(values: &[f64]) -> Vec<T> {
    values.iter().map(|&value| T::of(value)).collect()
}

/// The first of the visible devices.
pub fn context() -> Result<Arc<CudaContext>> {
    // SAFETY: this only loads the driver's library. Without it, any other call would panic.
    let present = unsafe { is_culib_present() };
    ensure!(present, "no CUDA driver (libcuda.so) was found; use a node with an NVIDIA GPU");
    CudaContext::new(0).context("no usable CUDA device; see nvidia-smi and CUDA_VISIBLE_DEVICES")
}
