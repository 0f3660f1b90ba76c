//! The time loop: when radiation is called and when files are written.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use super::cpu::Cpu;
use super::cuda::Cuda;
use super::engine::Engine;
use super::files::{self, OutputFile};
use super::{Device, ModelSettings, Precision, State, initial, radiation};

/// What a run did.
pub struct Completion {
    pub steps: u32,
    /// The threads or the card.
    pub engine: String,
    /// The wall time of the steps alone, without set-up and output.
    pub stepping: Duration,
}

/// Writes the built-in initial state for the settings' grid, as their output file.
pub fn write_initial(settings: &ModelSettings) -> Result<()> {
    files::write_state(&settings.output, &initial::generate(settings.grid), settings)
}

/// Runs the model, and writes its output and, if asked, a restart file.
pub fn run(settings: &ModelSettings) -> Result<Completion> {
    let mut state = match &settings.initial {
        Some(path) => files::read_state(path, settings)?,
        None => initial::generate(settings.grid),
    };
    let first = state.step;
    ensure!(
        first <= settings.nsteps,
        "the initial state is at step {first}; raise nsteps beyond it"
    );
    let mut engine: Box<dyn Engine> = match (settings.device, settings.precision) {
        (Device::Cpu, Precision::Double) => Box::new(Cpu::<f64>::new(settings, &state)?),
        (Device::Cpu, Precision::Single) => Box::new(Cpu::<f32>::new(settings, &state)?),
        (Device::Cuda, Precision::Double) => Box::new(Cuda::<f64>::new(settings, &state)?),
        (Device::Cuda, Precision::Single) => Box::new(Cuda::<f32>::new(settings, &state)?),
    };
    let mut stepping = Duration::ZERO;
    OutputFile::write(settings, |history| {
        stepping =
            integrate(settings, engine.as_mut(), &mut state, history).with_context(|| {
                format!("the run failed at step {} on {}", state.step, engine.name())
            })?;
        Ok(())
    })?;
    if let Some(field) = state.non_finite() {
        let ([name, ..], step) = (field.description(), state.step);
        bail!("the model blew up: {name} is not finite at step {step}; try a shorter dt");
    }
    Ok(Completion { steps: state.step - first, engine: engine.name(), stepping })
}

/// Steps until the end, or until an output is not finite. Returns the time that the steps took.
fn integrate(
    settings: &ModelSettings,
    engine: &mut dyn Engine,
    state: &mut State,
    history: &mut OutputFile,
) -> Result<Duration> {
    let is_output = |step| step == settings.nsteps || settings.output_steps.contains(&step);
    let is_restart = |step| settings.restart_step == Some(step);
    let first = state.step;
    let mut stepping = Duration::ZERO;
    loop {
        if is_output(state.step) {
            engine.read(state)?;
            history.append(state)?;
            if state.non_finite().is_some() {
                return Ok(stepping);
            }
        }
        // A run that starts from the restart file does not write it again.
        if is_restart(state.step) && state.step > first {
            engine.read(state)?;
            files::write_state(&settings.restart, state, settings)?;
        }
        if state.step == settings.nsteps {
            return Ok(stepping);
        }

        let started = Instant::now();
        if radiation::is_due(state.step, settings) {
            state.cooling = radiation::cooling(&engine.zonal_sums()?, settings);
            engine.set_cooling(&state.cooling)?;
        }
        let pause = (state.step + 1..settings.nsteps)
            .find(|&step| is_output(step) || is_restart(step) || radiation::is_due(step, settings))
            .unwrap_or(settings.nsteps);
        engine.advance(pause - state.step)?;
        state.step = pause;
        stepping += started.elapsed();
    }
}
