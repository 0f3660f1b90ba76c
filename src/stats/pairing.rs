//! Which stream of one run is which of another. Inferred names often hold the run's own name.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::{Result, bail};

use super::{Role, Series, Table};
use crate::formats::Axis;
use crate::formats::run::{File, Run};

/// With more pairs than this to weigh, as with a file for each of many ranks, order has to do.
const MOST_PAIRS: usize = 2500;

pub fn find<'a>(stream: &'a [Series], variable: &str) -> Option<&'a Series> {
    stream
        .binary_search_by(|series| series.variable.as_str().cmp(variable))
        .ok()
        .map(|at| &stream[at])
}

/// What the table of `run` leaves out: its unread files, and streams that an early crash left empty.
pub fn unread(run: &Run) -> Vec<String> {
    let has_steps = |file: &File| file.fields.iter().any(|field| field.len(Axis::Time) > 0);
    let empty = run.streams.iter().filter(|stream| !stream.files.iter().any(has_steps));
    run.unread.iter().cloned().chain(empty.map(|stream| without_values(&stream.name))).collect()
}

fn without_values(stream: &str) -> String {
    format!("{stream} (holds no values)")
}

fn name(stream: &[Series]) -> &str {
    &stream[0].stream
}

/// For each stream of `reference`, the position of its partner among those of `other`.
pub fn pair_streams(reference: &Table, other: &Table) -> Result<Vec<Option<usize>>> {
    let (ours, theirs) = (&reference.streams()[..], &other.streams()[..]);
    let by_name: HashMap<_, _> =
        theirs.iter().enumerate().map(|(at, stream)| (name(stream), at)).collect();
    let mut pairs: Vec<_> = ours.iter().map(|stream| by_name.get(name(stream)).copied()).collect();

    // Tiles or ranks hold the same variables, and come in the same order on both sides.
    let mut families: BTreeMap<Vec<&str>, [Vec<usize>; 2]> = BTreeMap::new();
    for (side, (streams, unpaired)) in
        [ours, theirs].into_iter().zip(unpaired(ours, theirs, &pairs)).enumerate()
    {
        for at in unpaired {
            families
                .entry(streams[at].iter().map(|series| series.variable.as_str()).collect())
                .or_default()[side]
                .push(at);
        }
    }
    for [lone, free] in families.into_values().filter(|[lone, free]| lone.len() == free.len()) {
        lone.into_iter().zip(free).for_each(|(our, their)| pairs[our] = Some(their));
    }

    let [lone, free] = unpaired(ours, theirs, &pairs);
    let mut offers = Vec::new();
    for (rank, &our) in lone.iter().enumerate() {
        let (skip, take) =
            if lone.len() * free.len() > MOST_PAIRS { (rank, 1) } else { (0, free.len()) };
        for &their in free.iter().skip(skip).take(take) {
            let (shared, alike) = likeness(ours[our], theirs[their]);
            let score = [shared, alike, common_ends(name(ours[our]), name(theirs[their])) as f64];
            offers.extend((shared > 0.0).then_some((score, our, their)));
        }
    }
    offers.sort_by(|a, b| b.0.partial_cmp(&a.0).expect("scores are finite"));
    let mut taken = vec![false; theirs.len()];
    for (_, our, their) in offers {
        if pairs[our].is_none() && !std::mem::replace(&mut taken[their], true) {
            pairs[our] = Some(their);
        }
    }

    // A copy of the reference's output beside the real one must not be what gets judged.
    let unread: HashSet<_> = other.unread.iter().collect();
    for (stream, pair) in ours.iter().zip(&mut pairs) {
        pair.take_if(|_| unread.contains(&without_values(name(stream))));
    }
    if !other.reading.streams.is_empty() {
        return Ok(pairs);
    }
    let [_, spare] = unpaired(ours, theirs, &pairs);
    for &their in spare.iter().take(MOST_PAIRS.isqrt()) {
        let is_twin = |our: &usize| matches!(likeness(ours[*our], theirs[their]), (0.5.., 1.0));
        if let Some(paired) = (0..ours.len()).filter(is_twin).find_map(|our| pairs[our]) {
            bail!(
                "{} and {} hold the same variables, so either could be the output to judge; move one away, \
                 or name the right one with a file pattern",
                name(theirs[paired]),
                name(theirs[their])
            );
        }
    }
    Ok(pairs)
}

/// Ours and theirs that have no partner yet, each in natural order of name.
fn unpaired(ours: &[&[Series]], theirs: &[&[Series]], pairs: &[Option<usize>]) -> [Vec<usize>; 2] {
    let mut is_free = vec![true; theirs.len()];
    pairs.iter().flatten().for_each(|&their| is_free[their] = false);
    let mut lone: Vec<_> = (0..ours.len()).filter(|&our| pairs[our].is_none()).collect();
    let mut free: Vec<_> = (0..theirs.len()).filter(|&their| is_free[their]).collect();
    lone.sort_by(|&a, &b| natord::compare(name(ours[a]), name(ours[b])));
    free.sort_by(|&a, &b| natord::compare(name(theirs[a]), name(theirs[b])));
    [lone, free]
}

/// How many bytes two names share at their start and at their end.
fn common_ends(a: &str, b: &str) -> usize {
    let same = |(a, b): &(u8, u8)| a == b;
    a.bytes().zip(b.bytes()).take_while(same).count()
        + a.bytes().rev().zip(b.bytes().rev()).take_while(same).count()
}

/// Of the fields of both streams, the share that they have in common; and of those, the share
/// with the same shape and start.
fn likeness(ours: &[Series], theirs: &[Series]) -> (f64, f64) {
    let any_fields = ours.iter().any(|series| series.role == Role::Field);
    let counts = |series: &&Series| series.role == Role::Field || !any_fields;
    let shared: Vec<_> = ours
        .iter()
        .filter(counts)
        .filter_map(|series| Some((series, find(theirs, &series.variable)?)))
        .collect();
    let all = ours.iter().chain(theirs).filter(counts).count().saturating_sub(shared.len());
    let start = |series: &Series| series.steps.first().map(|step| step.time);
    let alike =
        shared.iter().filter(|(a, b)| a.dimensions == b.dimensions && start(a) == start(b)).count();
    (shared.len() as f64 / all.max(1) as f64, alike as f64 / shared.len().max(1) as f64)
}
