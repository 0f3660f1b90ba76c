//! Judging a candidate that computes in a lower precision than the reference.

use anyhow::{Result, ensure};

use crate::experiment::{Precision, SINGLE_NOISE};
use crate::stats::Alignment;
use crate::tolerance::Baseline;

/// Finer noise would fail every sound build, and that would say nothing of the candidate.
pub fn ensure_noise_fits(baseline: &Baseline, precision: Precision) -> Result<()> {
    let amplitude = baseline.provenance.amplitude;
    ensure!(
        precision <= Precision::of_noise(amplitude),
        "the baseline's noise of {amplitude:e} is too fine for a candidate in single precision. Run the reference \
         build's members with noise of {SINGLE_NOISE:e}, and derive a second baseline from them with `probe tolerance \
         --amplitude {SINGLE_NOISE:e}`; for an experiment, use the baseline of NAME@single"
    );
    Ok(())
}

/// What a verdict has to say of precision, if anything.
pub fn note(baseline: &Baseline, precision: Precision, alignment: &Alignment) -> Option<String> {
    match precision {
        Precision::Single => Some(format!(
            "judged at single precision, by members with noise of {:e}; an error of about that size passes",
            baseline.provenance.amplitude
        )),
        Precision::Reference => alignment.has_narrowed.then(|| {
            format!(
                "if this build is meant to compute in float32, set precision = \"single\" in its \
                 [builds] table, or use --precision single with a baseline from noise of \
                 {SINGLE_NOISE:e}"
            )
        }),
    }
}
