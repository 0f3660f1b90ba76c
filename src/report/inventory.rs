//! What became of all that a run wrote, in words.

use std::collections::BTreeMap;

use super::text::{counted, some_kinds_of, some_kinds_with_causes, some_of};
use crate::formats::run::inventory::{Basis, Omission};
use crate::stats::{Account, Change, LeftOut};

/// How many things are named for one cause.
const MOST_NAMED: usize = 6;

/// How many things each class has.
pub fn counts(account: &Account) -> String {
    let Account { by_numbers, by_digest, volatile, ignored, free_text, basis } = account;
    let mut text = format!(
        "{by_numbers} judged by numbers, {by_digest} by digest, {} volatile, {} ignored",
        volatile.len(),
        ignored.len()
    );
    if !free_text.is_empty() {
        let files = counted(free_text.len(), "file");
        text += &format!("; in {files} of free text, only the numbers that the noise moves");
    }
    if *basis == Basis::Format1 {
        text += "; the baseline has format 1. Derive it again to judge text, restart files and \
                 unreadable files too, and to put its factor under a checksum";
    }
    text
}

/// The counts, and then what is not judged, each with a word for its kind.
pub fn lines(account: &Account) -> Vec<(&'static str, String)> {
    let mut lines = vec![("inventory", counts(account))];
    lines.extend(by_cause(&account.volatile).map(|text| ("volatile", text)));
    lines.extend(by_cause(&account.ignored).map(|text| ("ignored", text)));
    lines
}

/// At `most` so many kinds of things that are left out, in their order and with their causes.
pub fn some_left_out(all: &[LeftOut], most: usize) -> String {
    some_kinds_with_causes(all.iter().map(|own| (&own.name, Some(&own.cause))), most)
}

/// The first few changes.
pub fn changes(all: &[Change], most: usize) -> String {
    some_of(all.iter().map(ToString::to_string), most)
}

/// The things that are left out, with each cause once.
pub fn by_cause(all: &[LeftOut]) -> Option<String> {
    let mut groups = BTreeMap::<&Omission, Vec<String>>::new();
    all.iter().for_each(|own| groups.entry(&own.cause).or_default().push(own.name.clone()));
    let groups = groups
        .iter()
        .map(|(cause, names)| format!("{} ({cause})", some_kinds_of(names, MOST_NAMED)));
    (!all.is_empty()).then(|| Vec::from_iter(groups).join("; "))
}
