//! Refusing ensembles whose spread would let a wrong build pass.

use anyhow::{Result, bail, ensure};

use super::Statistic::{Cells, Field, Max, Mean, Min};
use super::{ByStep, Deviation, Ensemble, Measures, Scale, Weakness, sight};
use crate::stats::{Alignment, Role, Series, Table, Timing};

/// No physical field is likely to reach this by the same bits in every run.
const MARKER_SIZE: f64 = 1e19;
/// How much closer the other members are to one that blew up.
const ORDERS_CLOSER: f64 = 100.0;

pub fn reference(reference: &Table) -> Result<()> {
    for (stream, output) in &reference.reading.streams {
        let found = reference.series.iter().any(|series| series.stream == *stream);
        ensure!(
            found,
            "the reference has no output for stream '{stream}'; correct files = {:?}",
            output.files
        );
    }
    let has_values =
        |series: &Series| series.role == Role::Field && series.rows.iter().any(|row| row.valid > 0);
    ensure!(
        reference.series.iter().any(has_values),
        "the reference has no field with a valid cell, so there is nothing to check"
    );
    for series in &reference.series {
        let count = |step: usize| {
            series
                .at(step)
                .iter()
                .fold((0, 0), |(valid, bad), row| (valid + row.valid, bad + row.nonfinite))
        };
        let lost = (1..series.steps.len())
            .find(|&step| matches!((count(step - 1), count(step)), ((1.., _), (0, 1..))));
        if let Some(step) = lost {
            bail!(
                "the reference turned non-finite: {} has only NaN or infinity at step {step}. Mend the run, or if NaN \
                 marks missing cells, declare it (missing = [nan] or --missing nan)",
                series.variable
            );
        }
        ensure!(
            series.rows.iter().all(|row| row.sketch.iter().all(|sum| sum.is_finite())
                && (row.valid == 0 || row.magnitude() < 1e300)),
            "the reference's {} has values too large to sum; declare them as missing, or exclude the variable",
            series.variable
        );
    }
    Ok(())
}

/// The member's partner for every series of the reference.
pub fn complete<'a>(
    name: &str,
    reference: &Table,
    alignment: Alignment<'a>,
) -> Result<Vec<&'a Series>> {
    if let Some(first) = alignment.mismatches.first() {
        let more = match alignment.mismatches.len() {
            1 => String::new(),
            all => format!(" (and {} more such differences)", all - 1),
        };
        bail!(
            "member {name} is incomplete or unlike the reference: {} {}{more}. Run it again, or leave it out",
            first.variable,
            first.detail
        );
    }
    let partners: Vec<_> = alignment.partners.into_iter().flatten().collect();
    for (ours, theirs) in reference.series.iter().zip(&partners) {
        let worse = |&(a, b): &(usize, usize)| {
            ours.at(a).iter().zip(theirs.at(b)).any(|(a, b)| b.nonfinite > a.nonfinite)
        };
        if let Some((_, step)) = ours.step_pairs(theirs).find(worse) {
            bail!(
                "member {name} turned non-finite: {} has a new NaN or infinity at step {step}. Mend the run or leave it \
                 out; if NaN marks missing cells, declare it (missing = [nan] or --missing nan)",
                ours.variable
            );
        }
    }
    Ok(partners)
}

/// Refuses what cannot be used, and names what is only weak.
pub fn ensemble(ensemble: &Ensemble) -> Result<Vec<Weakness>> {
    let mut weaknesses = Vec::new();
    let (mut moving, mut nonfinite) = (Vec::new(), Vec::new());
    for (position, series) in ensemble.reference.series.iter().enumerate() {
        let members: Vec<_> =
            ensemble.deviations.iter().map(|member| &member[position][..]).collect();
        refuse_marker(series, &members)?;
        if let Some((member, step, distance)) = blown_up(series, &members) {
            bail!(
                "member {} blew up: its {} is off by {distance:.1e} at step {step}, more than the variable's own \
                 magnitude, while the other members are far closer. Look at that run, or leave it out",
                ensemble.provenance.members[member].name,
                series.variable
            );
        }
        if members.iter().copied().flatten().any(|deviation| deviation.by[Cells] > 0.0) {
            moving.push(series.variable.clone());
        }
        if series.rows.iter().any(|row| row.nonfinite > 0) {
            nonfinite.push(series.variable.clone());
        }
    }
    weaknesses.extend(reached(ensemble)?);
    weaknesses.extend((!moving.is_empty()).then_some(Weakness::MovingMask { variables: moving }));
    weaknesses
        .extend((!nonfinite.is_empty()).then_some(Weakness::NonFinite { variables: nonfinite }));
    Ok(weaknesses)
}

fn refuse_marker(series: &Series, members: &[&[Deviation]]) -> Result<()> {
    let rows = || series.rows.iter().filter(|row| row.valid > 0);
    for (statistic, extreme) in [
        (Min, rows().map(|row| row.min).fold(0.0, f64::min)),
        (Max, rows().map(|row| row.max).fold(0.0, f64::max)),
    ] {
        if extreme.abs() <= MARKER_SIZE {
            continue;
        }
        let of = |row: &crate::stats::Row| if statistic == Min { row.min } else { row.max };
        // A large constant, such as the ocean's mass, has nothing small beside it to hide.
        let hides = rows().any(|row| row.min.abs().min(row.max.abs()) < 1e-6 * extreme.abs());
        let is_constant = rows().all(|row| of(row) == extreme || of(row).abs() <= MARKER_SIZE);
        let unmoved = members
            .iter()
            .copied()
            .flatten()
            .all(|deviation| deviation.by[statistic] < f64::EPSILON * extreme.abs() / 4.0);
        let mask_moves = rows().any(|row| of(row) != extreme);
        ensure!(
            !(hides && is_constant && (unmoved || mask_moves)),
            "{} has the extreme {extreme:e} in every run. That is probably a marker for missing cells, and would blind \
             the check: declare it (missing = [{extreme:e}] or --missing {extreme:e}), or exclude the variable",
            series.variable
        );
    }
    Ok(())
}

/// The member, step and distance of the first that is further off than the variable is large.
fn blown_up(series: &Series, members: &[&[Deviation]]) -> Option<(usize, usize, f64)> {
    if members.len() < 2 || series.is_integer() {
        return None;
    }
    let magnitude = Scale::of(series).iter().map(|scale| scale.magnitude).fold(0.0, f64::max);
    // In a field such as rain, one more shower can outdo all of the reference's.
    let is_sparse =
        series.rows.iter().all(|row| row.valid == 0 || row.min == 0.0 || row.max == 0.0);
    let distance = |deviation: &Deviation| {
        let extreme = deviation.by[Min].max(deviation.by[Max]) / if is_sparse { 10.0 } else { 1.0 };
        extreme.max(deviation.by[Mean]).max(deviation.by[Field])
    };
    (0..series.steps.len()).find_map(|step| {
        let (worst, furthest) = members
            .iter()
            .map(|member| distance(&member[step]))
            .enumerate()
            .max_by(|a, b| a.1.total_cmp(&b.1))?;
        let close = members
            .iter()
            .filter(|member| distance(&member[step]) < furthest / ORDERS_CLOSER)
            .count();
        (furthest > magnitude && 2 * close >= members.len()).then_some((worst, step, furthest))
    })
}

/// The positions of the fields that noise should reach: gridded and time-varying, if any are.
fn dynamic(reference: &Table) -> Vec<usize> {
    let rank = |series: &Series| {
        (
            series.role == Role::Field,
            series.timing != Timing::Static,
            !series.is_integer(),
            series.cells() > 1,
        )
    };
    let best = reference.series.iter().map(rank).max();
    (0..reference.series.len()).filter(|&at| Some(rank(&reference.series[at])) == best).collect()
}

/// Whether any of the series is stored finely enough to show noise of this amplitude.
fn shows(series: &Series, amplitude: f64) -> bool {
    series
        .rows
        .iter()
        .any(|row| row.resolution > 0.0 && row.resolution < 10.0 * amplitude * row.magnitude())
}

/// Whether the perturbation reached the model, and gave each member a run of its own.
fn reached(ensemble: &Ensemble) -> Result<Option<Weakness>> {
    let Ensemble { reference, provenance, deviations } = ensemble;
    let fields = dynamic(reference);
    let varying = reference.series[fields[0]].timing != Timing::Static;
    let counts = |at: &usize| {
        reference.series[*at].role == Role::Field
            && (!varying || reference.series[*at].timing != Timing::Static)
    };
    let moved = |member: &ByStep<Deviation>| {
        (0..member.len()).filter(counts).any(|at| member[at].iter().any(|step| step.bits_differ))
    };
    let any_moved = deviations.iter().any(moved);
    if !fields.iter().any(|&at| shows(&reference.series[at], provenance.amplitude)) {
        return Ok((!any_moved).then_some(Weakness::CoarseOutput));
    }
    ensure!(
        any_moved,
        "every member equals the reference, so the perturbation did not reach the model. See that it reads the \
         perturbed fields or keys, and that it computes finely enough to feel an amplitude of {:e}",
        provenance.amplitude
    );
    let repeats =
        |&at: &usize| !moved(&deviations[at]) || deviations[..at].contains(&deviations[at]);
    let members: Vec<_> = (0..deviations.len())
        .filter(repeats)
        .map(|at| provenance.members[at].name.clone())
        .collect();
    Ok((!members.is_empty()).then_some(Weakness::RepeatedMembers { members }))
}

/// Refuses a spread so wide that no step of any field that the model computes can show a change.
pub fn sighted(ensemble: &Ensemble, spread: &ByStep<Measures>) -> Result<()> {
    let Ensemble { reference, provenance, deviations } = ensemble;
    for (series, spread) in reference.series.iter().zip(spread) {
        let finite = spread.iter().flat_map(|measures| measures.0).all(|value| value < 1e300);
        ensure!(
            finite,
            "the members' {} is too far off to give a finite spread; look at those runs",
            series.variable
        );
    }
    let largest = |at: usize, step: usize| {
        deviations.iter().map(|member| member[at][step].by[Field]).fold(0.0, f64::max)
    };
    // A field that could show the noise and does not is prescribed, and says nothing of the model.
    let computed = |&at: &usize| {
        let series = &reference.series[at];
        let moves = deviations.iter().any(|member| member[at].iter().any(|step| step.bits_differ));
        series.rows.iter().any(|row| row.magnitude() > 0.0)
            && (moves || !shows(series, provenance.amplitude))
    };
    let is_blind = |at: usize| {
        let series = &reference.series[at];
        let limits: Vec<_> =
            spread[at].iter().map(|spread| spread.scaled(provenance.factor)).collect();
        // Nor does a first step at which the noise has not grown: that is the initial state.
        let is_initial = series.steps.len() > 1
            && largest(at, 0) <= 10.0 * provenance.amplitude * series.magnitude(0);
        sight(series, &limits).blind_from.is_some_and(|step| step <= usize::from(is_initial))
    };
    let mut fields = dynamic(reference).into_iter().filter(computed).peekable();
    ensure!(
        fields.peek().is_none() || !fields.all(is_blind),
        "this baseline would be blind throughout: at factor {}, the members differ so much in every field that a wrong \
         build would pass. Write output earlier in the run or lower the amplitude; for long runs, use `probe ect`",
        provenance.factor
    );
    Ok(())
}
