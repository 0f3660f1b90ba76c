//! Numbers of free text that have another name in another run.
//!
//! Lines that share a label get longer names, so a warning that only one run prints can rename a
//! number. So can a host's name in a line that was taken for a header. That must not make it look volatile.

use std::collections::{HashMap, HashSet};

use super::twin::is_beyond_rounding;
use crate::formats::text::free::label_of;
use crate::stats::{Alignment, Table};

/// Among more lines with one label, the search would take too long.
const MOST_NAMESAKES: usize = 64;

/// Gives such a number as its partner the one of `other` that has nearly its values, and its label
/// or a name that the reference lacks.
pub(super) fn pair_renamed<'a>(reference: &Table, other: &'a Table, found: &mut Alignment<'a>) {
    let (our_texts, their_texts) = (reference.inventory.free_text(), other.inventory.free_text());
    let mut by_label = HashMap::<_, Vec<_>>::new();
    let mut strangers = HashMap::<_, Vec<_>>::new();
    let known = reference.series.iter().filter(|own| our_texts.contains(&*own.stream));
    let known: HashSet<_> = known.map(|own| &own.variable).collect();
    for theirs in other.series.iter().filter(|own| their_texts.contains(&*own.stream)) {
        if !known.contains(&theirs.variable) {
            strangers.entry(&theirs.stream).or_default().push(theirs);
        }
        by_label.entry((&*theirs.stream, label_of(&theirs.variable))).or_default().push(theirs);
    }
    let unlike = found.unlike_series();
    let lost = reference.series.iter().enumerate().filter(|&(at, ours)| {
        our_texts.contains(&*ours.stream)
            && (unlike.contains_key(&(&*ours.stream, &*ours.variable))
                || found.partners[at].is_some_and(|theirs| theirs.steps.len() != ours.steps.len()))
    });
    let mut paired = HashSet::new();
    for (at, ours) in Vec::from_iter(lost) {
        let renamed = found.renamed.iter().find(|(name, _)| *name == ours.stream);
        let stream = renamed.map_or(&ours.stream, |(_, name)| name);
        let namesakes = by_label.get(&(stream, label_of(&ours.variable))).into_iter().flatten();
        let strangers = strangers.get(stream).into_iter().flatten();
        let partner = namesakes.chain(strangers).take(MOST_NAMESAKES).find(|theirs| {
            ours.steps.len() == theirs.steps.len()
                && ours.unlike(theirs).is_none()
                && !is_beyond_rounding(ours, theirs, 0.0)
        });
        if let Some(&theirs) = partner {
            found.partners[at] = Some(theirs);
            paired.insert((&ours.stream, &ours.variable));
        }
    }
    found.mismatches.retain(|own| !paired.contains(&(&own.stream, &own.variable)));
}
