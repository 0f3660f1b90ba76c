//! Which attributes, and which integers in free text, are answers.
//!
//! What the twin changes is volatile. What the noise moves is an answer, and gets a series. The rest
//! stays in the baseline, so that a check can name a change in it.

use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::{Result, bail};

use super::advice::how_to_ignore;
use super::twin::{could_be_times, distance, is_beyond_chance, is_beyond_rounding};
use crate::formats::run::inventory::{Basis, Omission};
use crate::formats::run::stated::{Stated, owner};
use crate::formats::statements::Kind;
use crate::formats::text::free;
use crate::stats::{Series, Table};

/// A count that changes this often from line to line is not repeated by chance.
const TELLING_CHANGES: usize = 10;
/// A sum in another order is off by at most this many of its last bits.
const STEPS_OF_A_SUM: f64 = 64.0;
/// Larger numbers are markers, and would overflow in sums.
const LARGEST: f64 = 1e150;

/// A stream and a name.
type Key = (String, String);

/// The stated values that another run has otherwise, or lacks.
#[derive(Default)]
pub(super) struct Moved {
    values: HashMap<Key, Option<Stated>>,
    /// An older probe wrote its table, which has none.
    is_unknown: bool,
}

impl Moved {
    pub fn of(reference: &Table, other: &Table) -> Result<Self> {
        let changes = reference.changes(other)?.into_iter();
        let values = changes.filter_map(|change| {
            let [was, is] = change.values;
            was.map(|_| ((change.stream, change.name), is))
        });
        Ok(Self { values: values.collect(), is_unknown: other.inventory.stated.is_none() })
    }
}

/// Takes out of `reference` the stated values that its twin changes by more than rounding. Gives
/// those that it changes by less. `drift` is how far the twin's fields are off.
pub(super) fn compare_twin(reference: &mut Table, twin: &Table, drift: f64) -> Result<Vec<Key>> {
    let Moved { values, is_unknown } = Moved::of(reference, twin)?;
    if is_unknown {
        reference.inventory.stated = None;
    }
    let (wavering, volatile): (Vec<_>, Vec<_>) = values.into_iter().partition(|(key, theirs)| {
        let ours = reference.inventory.find_stated(&key.0, &key.1).filter(|own| own.is_real());
        let both = ours.and_then(|ours| ours.series("", "")).zip(theirs.as_ref());
        both.is_some_and(|(ours, theirs)| {
            comparable(&ours, theirs).is_some_and(|own| wavers(&ours, &own, drift))
        })
    });
    let volatile: HashSet<_> = volatile.iter().map(|(key, _)| (&*key.0, &*key.1)).collect();
    reference.inventory.omit_stated(|stream, name, _| {
        volatile.contains(&(stream, name)).then_some(Omission::DiffersInTwin)
    });
    Ok(wavering.into_iter().map(|(key, _)| key).collect())
}

/// If the fields repeat, only the order of a sum can differ. A date in days differs by more.
fn wavers(ours: &Series, twin: &Series, drift: f64) -> bool {
    let mut rows = ours.rows.iter().zip(&twin.rows);
    !is_beyond_rounding(ours, twin, drift)
        && (drift > 0.0 || rows.all(|(a, b)| distance(a, b) <= STEPS_OF_A_SUM * a.resolution))
}

/// The series of `theirs`, if it has a finite number for each that `ours` has.
fn comparable(ours: &Series, theirs: &Stated) -> Option<Series> {
    theirs.series(&ours.stream, &ours.variable).filter(|own| {
        let pairs = || ours.step_pairs(own).flat_map(|(a, b)| ours.at(a).iter().zip(own.at(b)));
        ours.unlike(own).is_none()
            && pairs().count() == ours.rows.len().max(own.rows.len())
            && pairs().all(|(a, b)| a.valid == b.valid && b.magnitude() < LARGEST)
    })
}

/// A stated value that is judged: the reference's series, and each member's.
pub(super) struct Answer {
    pub reference: Series,
    pub members: Vec<Series>,
}

enum Finding {
    Answer(Box<Answer>),
    /// Nothing shows that it is an answer, or no limit suits it. A change in it is named.
    Watched,
    Volatile,
    /// An answer in letters, such as a hexadecimal checksum.
    Unreadable,
}

/// Settles the class of each stated value. A twin that is a member comes last in `members`.
pub(super) fn settle(
    reference: &mut Table,
    members: &[&Moved],
    wavering: &HashSet<Key>,
) -> Result<Vec<Answer>> {
    if members.iter().any(|member| member.is_unknown) {
        reference.inventory.stated = None;
    }
    let mut findings = HashMap::new();
    for (stream, name, stated) in reference.inventory.all_stated() {
        let key = (stream.to_owned(), name.to_owned());
        let values = members.iter().map(|member| member.values.get(&key).map(Option::as_ref));
        let evidence = Evidence {
            stream,
            name,
            stated,
            members: values.map(|own| own.unwrap_or(Some(stated))).collect(),
            is_repeated: reference.inventory.basis == Basis::Twin && !wavering.contains(&key),
            has_owner: reference.find(stream, owner(name)).is_some(),
        };
        findings.insert(key, evidence.finding());
    }
    let unreadable = findings.iter().filter(|(_, own)| matches!(own, Finding::Unreadable));
    let unreadable = BTreeSet::from_iter(unreadable.map(|(key, _)| format!("{}:{}", key.0, key.1)));
    if let Some(first) = unreadable.first() {
        bail!(
            "the attribute {first} has other words in every member, and probe cannot read them as \
             numbers, so a wrong answer there would pass. Have the model write it as a number, or {}",
            how_to_ignore(&unreadable)
        );
    }
    let finding = |stream: &str, name: &str| &findings[&(stream.to_owned(), name.to_owned())];
    reference.inventory.omit_stated(|stream, name, _| {
        matches!(finding(stream, name), Finding::Volatile).then_some(Omission::DiffersInMembers)
    });
    reference.inventory.retain_stated(|stream, name, stated| {
        stated.is_judged = matches!(finding(stream, name), Finding::Answer(_));
        *stated = stated.clone().abridged();
        true
    });
    let answers = findings.into_values().filter_map(|own| match own {
        Finding::Answer(answer) => Some(*answer),
        _ => None,
    });
    Ok(answers.collect())
}

/// What the runs have of one stated value.
struct Evidence<'a> {
    stream: &'a str,
    name: &'a str,
    stated: &'a Stated,
    members: Vec<Option<&'a Stated>>,
    /// There is a twin, and it has the same value.
    is_repeated: bool,
    /// It is an attribute of a variable that is judged.
    has_owner: bool,
}

impl Evidence<'_> {
    fn finding(&self) -> Finding {
        let Some(members) = self.members.iter().copied().collect::<Option<Vec<_>>>() else {
            return Finding::Volatile;
        };
        let moved = members.iter().filter(|own| own.values != self.stated.values).count();
        if moved == 0 && !self.stated.looks_computed() {
            return Finding::Watched;
        }
        if !self.is_repeated && !self.stated.is_real() {
            return Finding::Volatile;
        }
        if self.stated.kind == Kind::Text && moved == members.len() && is_lettered(&members) {
            // The checksum of a variable says nothing that its values do not.
            return if self.has_owner { Finding::Watched } else { Finding::Unreadable };
        }
        match self.as_numbers(&members) {
            Some(answer) if moved > 0 => self.of_moved(answer),
            Some(answer) => Finding::Answer(answer),
            None => Finding::Watched,
        }
    }

    fn as_numbers(&self, members: &[&Stated]) -> Option<Box<Answer>> {
        let reference = self.stated.series(self.stream, self.name)?;
        comparable(&reference, self.stated)?;
        let members =
            members.iter().map(|own| comparable(&reference, own)).collect::<Option<_>>()?;
        Some(Box::new(Answer { reference, members }))
    }

    /// Tells an answer from a timer, which the twin may repeat by chance.
    fn of_moved(&self, answer: Box<Answer>) -> Finding {
        let Answer { reference, members } = &*answer;
        let moved = Vec::from_iter(members.iter().filter(|own| own.rows != reference.rows));
        let far = moved.iter().filter(|own| is_beyond_rounding(reference, own, 0.0)).count();
        // A command line or a namelist has the member's seed among many settings, which tell nothing.
        let mut telling = reference.clone();
        if self.stated.kind == Kind::Text {
            let is_moved =
                |&(at, row): &(usize, _)| moved.iter().any(|own| own.rows.get(at) != Some(row));
            telling.rows =
                reference.rows.iter().enumerate().filter(is_moved).map(|(_, row)| *row).collect();
        }
        let is_answer = match self.stated.kind {
            _ if moved.is_empty() => false,
            Kind::Integers => true,
            Kind::Printed => is_count_beyond_chance(&answer),
            _ if 2 * far <= moved.len() || !could_be_times(&telling) => true,
            _ => self.is_repeated && is_beyond_chance(&telling.rows),
        };
        match () {
            () if is_answer => Finding::Answer(answer),
            () if self.is_repeated => Finding::Watched,
            () => Finding::Volatile,
        }
    }
}

/// Whether most members have words of their own, apart from any numbers among them.
fn is_lettered(members: &[&Stated]) -> bool {
    let words = members.iter().map(|own| free::words_of(&own.values.join("\n")));
    HashSet::<_>::from_iter(words).len() > (members.len() / 2).max(2)
}

/// A log also counts milliseconds and kilobytes, which have so few values that a twin often repeats
/// them. The members show how many values there are to choose from.
fn is_count_beyond_chance(Answer { reference, members }: &Answer) -> bool {
    let digests = |own: &Series| Vec::from_iter(own.steps.iter().map(|step| step.digest));
    let (runs, distinct) = (
        members.len() + 1,
        HashSet::<_>::from_iter(members.iter().chain([reference]).map(digests)),
    );
    let changes = reference.rows.windows(2).filter(|two| two[0].mean != two[1].mean).count();
    changes >= TELLING_CHANGES && 2 * distinct.len() > runs
        || distinct.len() >= runs.max(4) && is_beyond_chance(&reference.rows)
}
