//! Two runs' files that are judged whole, and what only one of the runs has.

use std::collections::HashSet;

use twox_hash::XxHash3_64;

use super::{Mismatch, MismatchKind, Role, Series, Table};
use crate::formats::run::inventory::{Basis, Class, FileEntry};

/// What the inventories of a reference and another run say about their differences.
pub(super) struct Accounts<'a> {
    /// The reference's files with a digest that the other run lacks or has otherwise.
    pub mismatches: Vec<Mismatch>,
    /// Such files that only the other run has.
    pub extras: Vec<String>,
    /// The reference's streams that the other run may lack.
    pub optional: HashSet<&'a str>,
    /// The other run's streams that are no sign of a reference that stopped early.
    pub auxiliary: HashSet<&'a str>,
    omitted_streams: HashSet<&'a str>,
    omitted_variables: HashSet<(&'a str, &'a str)>,
}

impl<'a> Accounts<'a> {
    pub fn of(reference: &'a Table, other: &'a Table) -> Self {
        let (ours, theirs) = (&reference.inventory, &other.inventory);
        let omitted_variables = ours.variables.iter().map(|own| (&*own.stream, &*own.variable));
        let mut accounts = Self {
            mismatches: Vec::new(),
            extras: Vec::new(),
            optional: ours.streams(|file| file.optional),
            auxiliary: theirs.streams(|file| file.auxiliary),
            omitted_streams: HashSet::new(),
            omitted_variables: omitted_variables.collect(),
        };
        let pairs = ours.pair_files(theirs);
        for (our, their) in ours.files.iter().zip(&pairs) {
            let their = their.map(|at| &theirs.files[at]);
            // What the other run has is judged, even if it is too damaged to give a stream.
            if let Some((stream, _)) = our.stream().zip(their) {
                accounts.optional.remove(stream);
            }
            let was_text = matches!(our.class, Class::FreeText { .. });
            accounts.extras.extend(
                their.filter(|own| was_text && own.has_digest()).map(|own| own.name.clone()),
            );
            if our.lasting_omission().is_some() {
                accounts.omitted_streams.extend(their.and_then(FileEntry::stream));
            }
            accounts.mismatches.extend(our.unlike(their).map(|detail| Mismatch {
                stream: our.name.clone(),
                variable: our.name.clone(),
                kind: MismatchKind::File,
                detail,
            }));
        }
        let paired: HashSet<_> = pairs.into_iter().flatten().collect();
        let extras = theirs.files.iter().enumerate().filter(|(at, file)| {
            file.has_digest() && !paired.contains(at) && ours.basis != Basis::Format1
        });
        accounts.extras.extend(extras.map(|(_, file)| file.name.clone()));
        accounts
    }

    /// Whether the other run's `series` is news. `stream` is the reference's name for its stream.
    pub fn is_extra(&self, stream: &str, series: &Series) -> bool {
        series.role != Role::Printed
            && !self.omitted_streams.contains(&*series.stream)
            && !self.omitted_variables.contains(&(stream, &*series.variable))
    }
}

impl FileEntry {
    /// What is wrong with another run's file, if this one is judged by its digest.
    pub fn unlike(&self, other: Option<&Self>) -> Option<String> {
        // An empty file counts as text, since a sound build may write a warning into it.
        let is_empty =
            self.text_digests().is_some_and(|own| own.bytes.0 == XxHash3_64::oneshot(&[]));
        match other {
            Some(other) if is_empty && other.has_digest() => Some("is not empty".to_owned()),
            _ if !self.has_digest() => None,
            None => (!self.optional).then(|| "is missing".to_owned()),
            Some(other) if self.has_digest_of(other) => None,
            Some(other) => Some(match other.omission() {
                Some(omission) => format!("was not read in this run ({omission})"),
                None => "has other bytes".to_owned(),
            }),
        }
    }
}
