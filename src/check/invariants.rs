//! What must hold in any run, with no reference: bounds, and a mean that is conserved.

use anyhow::{Result, ensure};

use super::limits::Selector;
use crate::experiment::acceptance::Invariant;
use crate::stats::{Mismatch, MismatchKind, Series, Table};

/// `partners` pairs the candidate's series with the reference's, whose stream names patterns use.
pub fn broken(
    invariants: &[Invariant],
    reference: &Table,
    partners: &[Option<&Series>],
    candidate: &Table,
) -> Result<Vec<Mismatch>> {
    let mut broken = Vec::new();
    for invariant in invariants {
        let selector = Selector::new(&invariant.variable)?;
        let matches = |series: &&Series| selector.matches(&series.stream, &series.variable);
        let mut chosen: Vec<_> = candidate.series.iter().filter(matches).collect();
        let pairs = reference.series.iter().zip(partners).filter(|(ours, _)| matches(ours));
        chosen.extend(pairs.filter_map(|(_, theirs)| theirs.filter(|theirs| !matches(theirs))));
        ensure!(
            !chosen.is_empty() || reference.series.iter().any(|series| matches(&series)),
            "the invariant for '{}' matches no variable, so it would check nothing; correct the \
             pattern",
            invariant.variable
        );
        for series in chosen {
            let drift = invariant.conserved.and_then(|within| drift(within, series));
            let details = out_of_bounds(invariant, series).into_iter().chain(drift);
            broken.extend(details.map(|own| Mismatch::of(series, MismatchKind::Invariant, own)));
        }
    }
    Ok(broken)
}

fn out_of_bounds(invariant: &Invariant, series: &Series) -> Option<String> {
    let levels = series.levels();
    series.rows.iter().enumerate().find_map(|(at, row)| {
        let breach = match (invariant.min, invariant.max) {
            _ if row.nonfinite > 0 => "is not finite, and so not within its bounds,".to_owned(),
            (Some(min), _) if row.min < min => {
                format!("falls to {:e}, below its bound of {min:e},", row.min)
            }
            (_, Some(max)) if row.max > max => {
                format!("reaches {:e}, above its bound of {max:e},", row.max)
            }
            _ => return None,
        };
        Some(format!("{breach} at step {}, level {}", at / levels, at % levels))
    })
}

fn drift(within: f64, series: &Series) -> Option<String> {
    let mean = |step: usize| {
        let rows = || series.at(step).iter().filter(|row| row.valid > 0);
        rows().map(|row| row.mean * row.valid as f64).sum::<f64>()
            / rows().map(|row| row.valid as f64).sum::<f64>()
    };
    let first = mean(0);
    // A mean of about zero, as of vorticity, has no size of its own to drift by.
    let size =
        if first.abs() > 1e-6 * series.magnitude(0) { first.abs() } else { series.magnitude(0) };
    (1..series.steps.len()).find_map(|step| {
        let drift = crate::tolerance::ratio((mean(step) - first).abs(), size);
        (drift > within).then(|| {
            format!("has a mean that drifts by {drift:.1e}, more than {within:e}, at step {step}")
        })
    })
}
