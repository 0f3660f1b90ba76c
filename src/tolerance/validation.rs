//! Refusing ensembles whose spread would let a wrong build pass.

use std::collections::HashSet;

use anyhow::{Result, bail, ensure};

use super::Statistic::{Cells, Field};
use super::floors::shows;
use super::{
    ByStep, Deviation, Located, MeasuredEnsemble, Measures, Weakness, marker, outliers, sensitivity,
};
use crate::formats::Scalar;
use crate::stats::{Alignment, Role, Series, Storage, Table, Timing};

/// Noise within this factor of another size counts as that size: it has not grown yet.
const ORDER: f64 = 10.0;
/// Noise of fewer float32 steps than this is no louder than a sound build's rounding.
const FEWEST_SINGLE_STEPS: f64 = 4.0;

pub fn reference(reference: &Table) -> Result<()> {
    for (stream, output) in &reference.reading.streams {
        let found = reference.has_stream(stream);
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
        if let Some(step) = series.turns_nonfinite() {
            bail!(
                "the reference turned non-finite: {} has only NaN or infinity at step {step}. \
                 Fix the run. If NaN marks missing cells, declare it (missing = [nan] or \
                 --missing nan)",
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
pub fn complete<'a>(name: &str, alignment: Alignment<'a>) -> Result<Vec<&'a Series>> {
    if let Some(first) = alignment.mismatches.first() {
        let more = match alignment.mismatches.len() {
            1 => String::new(),
            all => format!(" (and {} more)", all - 1),
        };
        bail!(
            "member {name} is incomplete or unlike the reference: {} {}{more}. Run it again, or \
             leave it out. If {} is not model output, ignore that file",
            first.variable,
            first.detail,
            first.stream
        );
    }
    ensure!(
        !alignment.goes_on,
        "the reference has less output than member {name}, which also has {}. Run the reference \
         again. If that is not model output, ignore it",
        alignment.extras[..alignment.extras.len().min(4)].join(", ")
    );
    Ok(alignment.partners.into_iter().flatten().collect())
}

/// The member's deviations in one series, unless it has lost values there.
pub fn intact(name: &str, series: &Series, found: &[Located]) -> Result<Vec<Deviation>> {
    let variable = &series.variable;
    for (step, found) in found.iter().enumerate() {
        ensure!(
            found.nonfinite.is_none(),
            "member {name} turned non-finite: {variable} has a new NaN or infinity at step \
             {step}. Fix the run or leave it out. If NaN marks missing cells, declare it (missing \
             = [nan] or --missing nan)"
        );
        ensure!(
            found.remasked.is_none(),
            "member {name} or the reference is incomplete: at step {step}, most of {variable} is missing in one and not \
             in the other, as when a run is killed while it writes. Run that one again"
        );
    }
    Ok(found.iter().map(|found| found.deviation).collect())
}

/// Refuses what cannot be used, and names what is only weak.
pub fn ensemble(ensemble: &MeasuredEnsemble) -> Result<Vec<Weakness>> {
    let mut weaknesses = Vec::new();
    let (mut moving, mut nonfinite, mut apart) = (Vec::new(), Vec::new(), Vec::new());
    for (position, series) in ensemble.reference.series.iter().enumerate() {
        // Free text may echo a member's own settings.
        if series.role.may_be_volatile() {
            continue;
        }
        let members: Vec<_> =
            ensemble.deviations.iter().map(|member| &member[position][..]).collect();
        // Each tile or domain would say the same.
        let marker = marker::vet(series, &members, ensemble.provenance.amplitude)?;
        weaknesses.extend(marker.filter(|own| !weaknesses.contains(own)));
        if outliers::is_reference_apart(series, &members, ensemble.provenance.amplitude) {
            ensure!(
                series.timing != Timing::Static && series.steps[0].time != Some(0.0),
                "the reference's {} differs from all members in the same way, from the start, \
                 and by far more than the noise. It had other inputs or settings; run it again",
                series.variable
            );
            apart.push(series.variable.clone());
        }
        if let Some((member, step, distance)) = outliers::blown_up(series, &members) {
            bail!(
                "member {} blew up: its {} is off by {distance:.1e} at step {step}. That is at \
                 least the variable's own magnitude, and no other member is so far off. Look at \
                 that run, or leave it out",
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
    weaknesses.extend(check_noise_arrived(ensemble)?);
    weaknesses.extend(is_noise_fine(ensemble).then_some(Weakness::FineNoise));
    weaknesses.extend(irreproducible(ensemble));
    weaknesses.extend((!apart.is_empty()).then_some(Weakness::ReferenceApart { variables: apart }));
    weaknesses.extend((!moving.is_empty()).then_some(Weakness::MovingMask { variables: moving }));
    weaknesses
        .extend((!nonfinite.is_empty()).then_some(Weakness::NonFinite { variables: nonfinite }));
    Ok(weaknesses)
}

/// The twin is a member only if it did not repeat the reference's numbers.
fn irreproducible(
    MeasuredEnsemble { reference, provenance, deviations, .. }: &MeasuredEnsemble,
) -> Option<Weakness> {
    let twin = provenance.members.iter().rposition(|member| member.name == super::TWIN)?;
    let series = reference.series.iter().zip(&deviations[twin]);
    let differing = series.filter(|(_, steps)| steps.iter().any(|step| step.bits_differ));
    let variables: Vec<_> = differing.map(|(series, _)| series.variable.clone()).collect();
    (!variables.is_empty()).then_some(Weakness::NotReproducible { variables })
}

/// The positions of the fields that noise should reach: gridded and time-varying, if any are.
fn dynamic(reference: &Table) -> Vec<usize> {
    let inputs = reference.inventory.streams(|file| file.optional);
    let rank = |series: &Series| {
        (
            series.role == Role::Field,
            !inputs.contains(&*series.stream),
            series.timing != Timing::Static,
            !series.is_integer(),
            series.cells() > 1,
        )
    };
    let best = reference.series.iter().map(rank).max();
    (0..reference.series.len()).filter(|&at| Some(rank(&reference.series[at])) == best).collect()
}

/// Whether it is a number that text gives again and again, as a dump gives the size of its box.
fn is_setting(series: &Series) -> bool {
    let values: HashSet<_> = series.steps.iter().map(|step| step.digest).collect();
    series.storage == Storage::Text && 2 * values.len() <= series.steps.len()
}

/// Whether the fields are float32, and the noise is about one step of that.
/// Noise too fine to show in them at all is meant for a model that computes in float64.
fn is_noise_fine(MeasuredEnsemble { reference, provenance, .. }: &MeasuredEnsemble) -> bool {
    let fields = || dynamic(reference).into_iter().map(|at| &reference.series[at]);
    provenance.amplitude < FEWEST_SINGLE_STEPS * Scalar::F32.epsilon()
        && fields().all(|series| series.storage == Storage::Plain(Scalar::F32))
        && fields().any(|series| shows(series, provenance.amplitude))
}

/// The real fields with steps in time that no member moves.
pub fn unreached(MeasuredEnsemble { reference, deviations, .. }: &MeasuredEnsemble) -> Vec<String> {
    let moves =
        |at: usize| deviations.iter().flat_map(|member| &member[at]).any(|step| step.bits_differ);
    let unreached = reference.series.iter().enumerate().filter(|&(at, series)| {
        series.role == Role::Field
            && series.timing != Timing::Static
            && !series.is_count()
            && !moves(at)
    });
    let is_one_stream = reference.streams().len() == 1;
    let names = unreached.map(|(_, Series { stream, variable, .. })| {
        if is_one_stream { variable.clone() } else { format!("{stream}:{variable}") }
    });
    names.collect()
}

/// Whether the perturbation reached the model, and gave each member a run of its own.
fn check_noise_arrived(ensemble: &MeasuredEnsemble) -> Result<Option<Weakness>> {
    let MeasuredEnsemble { reference, provenance, deviations, .. } = ensemble;
    let (fields, computed) = (dynamic(reference), computed_fields(reference));
    let any_moved = deviations.iter().any(|member| moves_any(member, &computed));
    let should_move = |own: &Series| shows(own, provenance.amplitude) && !is_setting(own);
    if !fields.iter().any(|&at| should_move(&reference.series[at])) {
        return Ok((!any_moved).then_some(Weakness::CoarseOutput));
    }
    ensure!(
        any_moved,
        "every member equals the reference, so the perturbation did not reach the model. Check \
         that the model reads the perturbed fields or keys, and that it does not round away an \
         amplitude of {:e}. A model in single precision needs 1e-6 (amplitude in [ensemble], or \
         --amplitude)",
        provenance.amplitude
    );
    let members = repeated_members(ensemble, &computed);
    Ok((!members.is_empty()).then_some(Weakness::RepeatedMembers { members }))
}

/// The positions of the fields that only the model can move. A perturbed input moves whether or not
/// the model reads it.
fn computed_fields(reference: &Table) -> Vec<usize> {
    let has_steps = reference.series[dynamic(reference)[0]].timing != Timing::Static;
    let inputs = reference.inventory.streams(|file| file.optional);
    let computed = reference.series.iter().enumerate().filter(|(_, own)| {
        own.role == Role::Field
            && !inputs.contains(&*own.stream)
            && (!has_steps || own.timing != Timing::Static)
    });
    computed.map(|(at, _)| at).collect()
}

fn moves_any(member: &ByStep<Deviation>, fields: &[usize]) -> bool {
    fields.iter().any(|&at| member[at].iter().any(|step| step.bits_differ))
}

/// The names of the members that equal the reference in `fields`, or equal an earlier member.
fn repeated_members(ensemble: &MeasuredEnsemble, fields: &[usize]) -> Vec<String> {
    let members = &ensemble.deviations;
    let repeated = (0..members.len())
        .filter(|&at| !moves_any(&members[at], fields) || members[..at].contains(&members[at]));
    repeated.map(|at| ensemble.provenance.members[at].name.clone()).collect()
}

/// Refuses a spread so wide that no step of any field that the model computes can show a change.
pub fn not_blind(ensemble: &MeasuredEnsemble, spread: &ByStep<Measures>) -> Result<()> {
    let MeasuredEnsemble { reference, provenance, deviations, .. } = ensemble;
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
            && largest(at, 0) <= ORDER * provenance.amplitude * series.magnitude(0);
        sensitivity(series, &limits).blind_from.is_some_and(|step| step <= usize::from(is_initial))
    };
    let mut fields = dynamic(reference).into_iter().filter(computed).peekable();
    ensure!(
        fields.peek().is_none() || !fields.all(is_blind),
        "this baseline would detect no error: at factor {}, the members differ so much in every \
         field that a wrong build would pass. Write output earlier in the run or lower the \
         amplitude; for long runs, use `probe ect`",
        provenance.factor
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tolerance::made_up::series;

    #[test]
    fn noise_shows_from_a_tenth_of_a_storage_step() {
        let mut stored = series(&[&[1.0, 2.0]]);
        stored.rows[0].resolution = 2e-7;
        assert!(shows(&stored, 1.1e-8) && !shows(&stored, 0.9e-8));
    }
}
