//! The CUDA port. The driver and NVRTC are loaded when it is asked for, so probe builds and runs
//! without them. `kernels.cu` is compiled at the start of each run, for the card at hand.

mod compiler;
mod engine;

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use cudarc::driver::{CudaContext, sys};

pub use compiler::{Compiled, compile};
pub(super) use engine::Cuda;

/// The name of the card that the port would run on, or why it cannot run.
pub fn card() -> Result<String> {
    let name = context()?.name()?;
    compiler::ensure_present()?;
    Ok(name)
}

/// The first of the visible devices.
fn context() -> Result<Arc<CudaContext>> {
    // SAFETY: this only loads the driver's library. Without it, any other call would panic.
    let present = unsafe { sys::is_culib_present() };
    ensure!(present, "no CUDA driver (libcuda.so) was found; use a node with an NVIDIA GPU");
    CudaContext::new(0).context("no usable CUDA device; see nvidia-smi and CUDA_VISIBLE_DEVICES")
}
