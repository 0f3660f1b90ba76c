//! probtest's rule with its blind spots left in, to measure probe's own against.

use anyhow::Result;

use super::comparison::Gap;
use super::profiles::triple;
use super::rule::{Reference, SLACK, Tolerance};
use super::{Profile, Profiles, Triple};
use crate::formats::Axis;
use crate::stats::{Role, Series, Table, Timing, align};

/// What probtest makes of the same runs, given the right `fill_value_key`. It leaves out static
/// fields and groups, and passes whatever a run lacks.
pub struct ProbtestRule<'a> {
    table: &'a Table,
    reference: Reference,
    tolerance: Tolerance,
}

impl<'a> ProbtestRule<'a> {
    /// Takes the tolerance from the members of the reference, whose table is `table`.
    pub fn derive(table: &'a Table, members: &[&Table]) -> Result<Self> {
        let reference = Reference::new(seen(table, table)?)?;
        let found = members.iter().map(|member| Ok(reference.compare(&seen(table, member)?)));
        let mut found = found.collect::<Result<Vec<_>>>()?;
        // Only a check takes a new NaN for a difference. In a member, that step does not count.
        let gaps = found.iter_mut().flat_map(|member| member.gaps.iter_mut().flatten());
        gaps.filter(|gap| gap.is_lone).for_each(|gap| gap.measured = [f64::NAN; 3]);
        let tolerance = reference.tolerance(&Vec::from_iter(&found), 0.0);
        Ok(Self { table, reference, tolerance })
    }

    /// Whether probtest's `check` would pass the candidate.
    pub fn passes(&self, candidate: &Table, factor: f64) -> bool {
        let Ok(run) = seen(self.table, candidate) else { return false };
        let gaps = self.reference.compare(&run).gaps;
        let mut steps = gaps.iter().zip(&self.tolerance.0).flat_map(|(a, b)| a.iter().zip(b));
        !run.profiles.is_empty() && !steps.any(|(gap, tolerance)| exceeds(gap, tolerance, factor))
    }
}

fn exceeds(gap: &Gap, tolerance: &Triple, factor: f64) -> bool {
    let distance = if gap.is_lone { [f64::INFINITY; 3] } else { gap.measured };
    (0..3).any(|at| distance[at] - factor * tolerance[at] > SLACK)
}

/// What probtest sees of `run`, under the reference's names.
fn seen(reference: &Table, run: &Table) -> Result<Profiles> {
    let pairs = reference.series.iter().zip(align(reference, run)?.partners);
    let seen = pairs.filter(|(ours, _)| is_seen(ours));
    let profiles: Vec<_> = seen.filter_map(|(ours, theirs)| Some(profile(ours, theirs?))).collect();
    let steps = profiles.iter().map(Profile::steps).max().unwrap_or(0);
    Ok(Profiles { steps, profiles, ..Profiles::default() })
}

fn profile(ours: &Series, theirs: &Series) -> Profile {
    let (heights, steps) = ((0..theirs.levels()).map(|level| level as f64), theirs.steps.len());
    let mut profile = Profile::empty(&ours.stream, &ours.variable, heights.collect(), steps);
    (0..steps).for_each(|step| profile.set(step, theirs.at(step).iter().map(triple)));
    profile
}

fn is_seen(series: &Series) -> bool {
    series.role == Role::Field
        && series.timing != Timing::Static
        && series.extents(Axis::Horizontal).next().is_some()
        && !series.variable.contains('/')
}
