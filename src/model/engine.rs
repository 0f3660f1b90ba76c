//! What the time loop asks of the CPU and of the CUDA port.

use anyhow::Result;

use super::State;

/// Holds a copy of the state, and advances it.
pub trait Engine {
    /// What does the work, for people.
    fn name(&self) -> String;
    /// Returns once the steps are done.
    fn advance(&mut self, steps: u32) -> Result<()>;
    /// Each row's sum of the lower layer's thickness.
    fn zonal_sums(&mut self) -> Result<Vec<f64>>;
    fn set_cooling(&mut self, cooling: &[f64]) -> Result<()>;
    /// Copies the fields that change into `state`.
    fn read(&mut self, state: &mut State) -> Result<()>;
}
