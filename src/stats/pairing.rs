//! Which stream of one run is which of another. Inferred names often hold the run's own name.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::{Result, bail};

use super::{Role, Series, Table};
use crate::formats::run::inventory::{Class, Omission};

/// With more pairs than this to weigh, as with a file for each of many ranks, order has to do.
const MOST_PAIRS: usize = 2500;

pub fn find<'a>(stream: &'a [Series], variable: &str) -> Option<&'a Series> {
    stream
        .binary_search_by(|series| series.variable.as_str().cmp(variable))
        .ok()
        .map(|at| &stream[at])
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
    let kinds = [kinds(reference, other), kinds(other, reference)];
    pair_in_order([ours, theirs], &kinds, &mut pairs);
    pair_by_likeness([ours, theirs], &kinds, &mut pairs);
    let emptied = emptied(reference, other);
    for (stream, pair) in ours.iter().zip(&mut pairs) {
        // A copy of the reference's output beside the real one must not be what gets judged.
        pair.take_if(|their| {
            emptied.contains(name(stream)) && name(theirs[*their]) != name(stream)
        });
    }
    ensure_no_rival([reference, other], [ours, theirs], &kinds, &pairs)?;
    Ok(pairs)
}

/// The streams of the reference, and those of the other run.
type Sides<'a> = [&'a [&'a [Series]]; 2];

/// Tiles or ranks hold the same variables, and come in the same order on both sides.
fn pair_in_order([ours, theirs]: Sides, kinds: &[Vec<Kind>; 2], pairs: &mut [Option<usize>]) {
    let mut families: BTreeMap<(Kind, Vec<&str>), [Vec<usize>; 2]> = BTreeMap::new();
    for (side, (streams, unpaired)) in
        [ours, theirs].into_iter().zip(unpaired(ours, theirs, pairs)).enumerate()
    {
        for at in unpaired.into_iter().filter(|&at| kinds[side][at] != Kind::Declared) {
            let variables = streams[at].iter().map(|series| series.variable.as_str());
            families.entry((kinds[side][at], variables.collect())).or_default()[side].push(at);
        }
    }
    for [lone, free] in families.into_values().filter(|[lone, free]| lone.len() == free.len()) {
        lone.into_iter().zip(free).for_each(|(our, their)| pairs[our] = Some(their));
    }
}

/// Pairs the streams that are left, the most alike first.
fn pair_by_likeness([ours, theirs]: Sides, kinds: &[Vec<Kind>; 2], pairs: &mut [Option<usize>]) {
    let [lone, free] = unpaired(ours, theirs, pairs);
    let mut offers = Vec::new();
    for (rank, &our) in lone.iter().enumerate() {
        let (skip, take) =
            if lone.len() * free.len() > MOST_PAIRS { (rank, 1) } else { (0, free.len()) };
        for &their in free.iter().skip(skip).take(take) {
            if kinds[0][our] != kinds[1][their] || kinds[0][our] == Kind::Declared {
                continue;
            }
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
}

/// The reference's streams and files of which the other run has a file without values.
fn emptied<'a>(reference: &'a Table, other: &'a Table) -> HashSet<&'a str> {
    let files = other.inventory.files.iter();
    let empty = files.filter(|file| file.class == Class::LeftOut(Omission::NoValues));
    let empty: HashSet<_> = empty.map(|file| &*file.name).collect();
    let files = reference.inventory.files.iter().filter(|file| empty.contains(&*file.name));
    files.filter_map(|file| file.stream()).chain(empty.clone()).collect()
}

/// Fails if a stream that was left over could just as well be the partner of one that is paired.
fn ensure_no_rival(
    [reference, other]: [&Table; 2],
    [ours, theirs]: Sides,
    kinds: &[Vec<Kind>; 2],
    pairs: &[Option<usize>],
) -> Result<()> {
    let [_, spare] = unpaired(ours, theirs, pairs);
    let known: HashSet<_> =
        reference.inventory.pair_files(&other.inventory).into_iter().flatten().collect();
    let known: HashSet<_> =
        known.into_iter().filter_map(|at| other.inventory.files[at].stream()).collect();
    let spare = spare.into_iter().filter(|&their| match kinds[1][their] {
        Kind::FreeText => reference.inventory.is_settled() && !known.contains(name(theirs[their])),
        kind => kind == Kind::Inferred,
    });
    let logs = kinds[0].iter().filter(|kind| **kind == Kind::FreeText).count();
    for their in spare.take(MOST_PAIRS.isqrt()) {
        let is_twin = |&our: &usize| match (kinds[0][our], kinds[1][their]) {
            (Kind::Inferred, Kind::Inferred) => {
                matches!(likeness(ours[our], theirs[their]), (0.5.., 1.0))
            }
            // Such as an earlier job's log. Where each rank has a log, more ranks have more.
            (Kind::FreeText, Kind::FreeText) => {
                logs == 1
                    && ours[our].iter().all(|own| find(theirs[their], &own.variable).is_some())
            }
            _ => false,
        };
        if let Some(paired) = (0..ours.len()).filter(is_twin).find_map(|our| pairs[our]) {
            bail!(
                "{} and {} hold the same variables, so either could be the output to judge; move one away, \
                 or name the right one with a file pattern",
                name(theirs[paired]),
                name(theirs[their])
            );
        }
    }
    Ok(())
}

/// Streams of different kinds pair only if they have the same name.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    /// Both runs were searched for it by its patterns, so nothing else can stand in for it.
    Declared,
    Inferred,
    Auxiliary,
    FreeText,
}

/// Of each stream of `table`, which is held against `other`.
fn kinds(table: &Table, other: &Table) -> Vec<Kind> {
    let auxiliary = table.inventory.streams(|file| file.auxiliary);
    let free_text = table.inventory.streams(|file| matches!(file.class, Class::FreeText { .. }));
    let kind = |stream: &[Series]| match name(stream) {
        name if [table, other].iter().all(|own| own.reading.streams.contains_key(name)) => {
            Kind::Declared
        }
        name if free_text.contains(name) => Kind::FreeText,
        name if auxiliary.contains(name) => Kind::Auxiliary,
        _ => Kind::Inferred,
    };
    table.streams().into_iter().map(kind).collect()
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
