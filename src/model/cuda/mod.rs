//! The CUDA port. The driver and NVRTC are loaded when it is asked for, so probe builds and runs
//! without them. `kernels.cu` is compiled at the start of each run, for the card at hand.

mod compiler;
mod engine;

use anyhow::Result;

pub use compiler::{Compiled, compile};
pub(super) use engine::Cuda;

/// The name of the card that the port would run on, or why it cannot run.
pub fn card() -> Result<String> {
    let name = engine::context()?.name()?;
    compiler::ensure_present()?;
    Ok(name)
}
