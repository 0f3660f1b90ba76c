//! What differs between two runs before any value is looked at.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;

use crate::stats::{Mismatch, MismatchKind, Series, Table, Timing, align, pair_streams};

pub struct Structure<'a> {
    /// The variables that both have in the same shape.
    pub pairs: Vec<[&'a Series; 2]>,
    pub mismatches: Vec<Mismatch>,
}

/// Stricter than a tolerance check: what only `b` has is a difference too.
pub fn of<'a>(a: &'a Table, b: &'a Table) -> Result<Structure<'a>> {
    let mut mismatches = align(a, b)?.mismatches;
    mismatches.retain(|found| found.kind != MismatchKind::File);
    let (ours, theirs) = (a.streams(), b.streams());
    let partners = pair_streams(a, b)?;
    let partners: BTreeMap<_, _> =
        partners.into_iter().zip(ours).filter_map(|(their, our)| Some((their?, our))).collect();
    let mut pairs = Vec::new();
    for (position, stream) in theirs.into_iter().enumerate() {
        let Some(ours) = partners.get(&position) else {
            let detail = format!("is only in B, with all of stream {}", stream[0].stream);
            let extra = |series| Mismatch::of(series, MismatchKind::Stream, detail.clone());
            mismatches.extend(stream.iter().map(extra));
            continue;
        };
        for their in stream {
            let Ok(at) = ours.binary_search_by(|our| our.variable.cmp(&their.variable)) else {
                mismatches.push(Mismatch::of(their, MismatchKind::Variable, "is only in B".into()));
                continue;
            };
            let our = &ours[at];
            let (expected, found) = (our.steps.len(), their.steps.len());
            if found > expected && our.timing != Timing::Static {
                let detail = format!("has {found} steps instead of {expected}");
                mismatches.push(Mismatch::of(our, MismatchKind::Steps, detail));
            }
            mismatches.extend(stored_otherwise(our, their));
            if !matches!(our.unlike(their), Some((MismatchKind::Shape, _))) {
                pairs.push([our, their]);
            }
        }
    }
    pairs.sort_by_key(|[our, _]| (&our.stream, &our.variable));
    Ok(Structure { pairs, mismatches: distinct(mismatches) })
}

pub fn stored_otherwise(our: &Series, their: &Series) -> Option<Mismatch> {
    (our.storage != their.storage).then(|| {
        let detail = format!("is stored as {} instead of {}", their.storage, our.storage);
        Mismatch::of(our, MismatchKind::Precision, detail)
    })
}

/// The first of each kind for each variable.
pub fn distinct(mut mismatches: Vec<Mismatch>) -> Vec<Mismatch> {
    let mut seen = HashSet::new();
    mismatches.retain(|m| seen.insert((m.stream.clone(), m.variable.clone(), m.kind as u8)));
    mismatches
}
