//! Two runs with different output intervals, at the times that both write.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, ensure};

use super::bits::{self, key};
use super::restart::{count_time_alike, name_streams_alike};
use crate::outcome::identity::Finding;
use crate::stats::{Role, Series, Table, Timing};

pub(super) fn compare(mut base: Table, mut other: Table) -> Result<Finding> {
    name_streams_alike(&base, &mut other)?;
    count_time_alike(&mut base, &mut other);

    let mut partners: HashMap<_, _> =
        other.series.iter_mut().map(|series| (key(series), series)).collect();
    let (mut kept, mut thinned) = (bits::KeptSteps::new(), false);
    for ours in base.series.iter_mut().filter(|one| matches!(one.timing, Timing::Timed { .. })) {
        let Some(theirs) = partners.get_mut(&key(ours)) else { continue };

        // A run that stopped early keeps its steps, and so fails.
        if ours.times().last() != theirs.times().last() {
            continue;
        }
        let [our_times, their_times] = [&*ours, &**theirs]
            .map(|own| HashSet::from_iter(own.times().map(|time| time.map(f64::to_bits))));
        thinned |= ours.role == Role::Field && our_times != their_times;
        kept.insert(key(ours), keep(ours, &their_times));
        keep(theirs, &our_times);
    }
    let finding = bits::compare(&base, &other, "the base run where both have output", &kept)?;
    ensure!(
        thinned || !finding.differences.is_empty(),
        "both runs write at the same times, or their output has none; check that the mode sets \
         the output interval"
    );
    Ok(finding)
}

/// Drops the steps at other times, and returns the numbers of those that stay.
fn keep(series: &mut Series, times: &HashSet<Option<u64>>) -> Vec<usize> {
    let is_shared = |&step: &usize| times.contains(&series.steps[step].time.map(f64::to_bits));
    let steps: Vec<_> = (0..series.steps.len()).filter(is_shared).collect();
    series.rows = steps.iter().flat_map(|&step| series.at(step)).copied().collect();
    series.steps = steps.iter().map(|&step| series.steps[step]).collect();
    steps
}
