//! What the members show about text, about bytes that probe cannot read, and about timers.
//!
//! With the twin's findings, this settles the class of everything in the reference's inventory.

use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::{Result, bail, ensure};

use super::advice::how_to_ignore;
use super::labels::pair_renamed;
use super::stated::{self, Answer, Moved};
use super::twin::{self, ReferenceChanged, Twin, could_be_times, is_beyond_rounding};
use crate::formats::Scalar;
use crate::formats::run::inventory::{Basis, Digest, Omission};
use crate::formats::run::sample::Sample;
use crate::formats::run::stated::Stated;
use crate::stats::{Alignment, MismatchKind, Role, Series, Storage, Table};

/// If the members move a number by this many last digits, the twin did not repeat it by chance.
const TELLING_DIGITS: f64 = 100.0;
/// A twin that is this many times as far off as any member is not a run of the same model.
const FURTHEST_TWIN: f64 = 100.0;
/// The last digit of a number that is printed to be compared, as a share of that number.
const FULL_DIGITS: f64 = 1e-9;
/// Without a twin, a series that the noise moves by mere rounding at one step in this many is no timer.
const STEPS_PER_ANSWER: usize = 4;

/// What one member shows.
#[derive(Default)]
pub(super) struct MemberEvidence {
    /// By the position of a series of text or bytes.
    series: HashMap<usize, Movement>,
    stated: Moved,
    /// The files with another digest.
    files: Vec<String>,
    /// The files of free text that differ from the reference's, with the hash of their words.
    texts: Vec<(String, Digest)>,
    /// Of each file of [`Survey::volatile_bytes`].
    samples: Vec<Option<Sample>>,
    /// The variables in which it shows an answer beside a timer.
    mixed: Vec<String>,
    /// For each of the twin's timers, whether it is far from both runs of the reference.
    scatters: Vec<bool>,
    /// The largest of any gridded field.
    drift: f64,
}

/// How a member's series differs from the reference's.
#[derive(Clone, Copy, PartialEq)]
enum Movement {
    /// It is missing, or has other steps.
    Unlike,
    Rounding,
    /// Beyond rounding, and by many last digits.
    Far,
    /// Beyond rounding, in a number with so few digits that two runs can agree by chance.
    Coarse,
}

#[derive(Default)]
pub(super) struct Survey {
    twin: Twin,
    /// The files of free text that differ in the twin, with the hash of its words.
    twin_texts: HashMap<String, Digest>,
    /// The streams of text in which the members can show a timer: tables that stand beside gridded
    /// output, and with a twin, free text that is the output.
    side_tables: HashSet<String>,
    /// The unreadable files that differ in the twin: their positions in the inventory, and its samples.
    volatile_bytes: Vec<(usize, Sample)>,
}

impl Survey {
    /// Takes out of `reference` what is known to be volatile before any member is seen.
    pub fn new(reference: &mut Table, twin: Option<&Table>) -> Result<Self> {
        let mut survey = Self::default();
        if reference.inventory.is_settled() {
            reference.drop_stated_series();
        }
        if let Some(twin) = twin {
            survey.twin = Twin::compare(reference, twin)?;
            survey.twin_texts = other_texts(reference, twin).into_iter().collect();
            survey.volatile_bytes = volatile_bytes(reference, twin);
            reference.inventory.basis = Basis::Twin;
            ensure!(
                survey.twin.timers.iter().all(|[timer, _]| {
                    reference.series.iter().any(|own| [Role::Field, timer.role].contains(&own.role))
                }),
                ReferenceChanged("all its numbers differ by more than rounding".into())
            );
        } else if reference.inventory.basis == Basis::OneRun {
            reference.omit_stamps();
            reference.inventory.basis = Basis::Members;
        }
        let is_text = |series: &Series| series.storage == Storage::Text;
        let is_gridded = |own: &Series| twin::is_gridded(own) && !is_text(own);
        if reference.inventory.is_settled() && reference.series.iter().any(is_gridded) {
            let tables = reference.series.iter().filter(|series| is_text(series));
            survey.side_tables = tables.map(|series| series.stream.clone()).collect();
        }
        if reference.inventory.basis == Basis::Twin {
            survey
                .side_tables
                .extend(reference.inventory.free_text().into_iter().map(String::from));
        }
        Ok(survey)
    }

    pub fn is_reproducible(&self) -> bool {
        self.twin.irreproducible.is_empty()
    }

    /// Notes how a member differs in text and bytes, and takes that out of `alignment`. Where the
    /// member has no series to compare and need not have one, the reference's own stands in.
    pub fn observe<'a>(
        &self,
        reference: &'a Table,
        member: &'a Table,
        alignment: &mut Alignment<'a>,
    ) -> Result<MemberEvidence> {
        pair_renamed(reference, member, alignment);
        let drifts = twin::drifts(reference, &alignment.partners);
        let mut evidence = MemberEvidence {
            stated: Moved::of(reference, member)?,
            texts: other_texts(reference, member),
            samples: self.samples_of(reference, member),
            mixed: self.twin.mixed.iter().filter_map(|own| moves_repeated(own, member)).collect(),
            scatters: self.twin.timers.iter().map(|timer| scatters(timer, member)).collect(),
            drift: drifts.iter().copied().fold(0.0, f64::max),
            ..MemberEvidence::default()
        };
        let drift = twin::typical_drift(drifts);
        let unlike = alignment.unlike_series();
        let unlike: Vec<_> = reference
            .series
            .iter()
            .map(|own| unlike.contains_key(&(&*own.stream, &*own.variable)))
            .collect();
        let mut settled = HashSet::new();
        for (at, (ours, theirs)) in reference.series.iter().zip(&mut alignment.partners).enumerate()
        {
            let is_open = ours.role.may_be_volatile();
            let movement = match *theirs {
                _ if is_open && unlike[at] => Some(Movement::Unlike),
                Some(theirs) if is_open || self.side_tables.contains(&ours.stream) => {
                    Movement::of(ours, theirs, drift)
                }
                _ => None,
            };
            evidence.series.extend(movement.map(|movement| (at, movement)));
            if is_open {
                settled.insert((&ours.stream, &ours.variable));
            }
            if theirs.is_none() || ours.role.is_digest() || movement == Some(Movement::Unlike) {
                *theirs = Some(ours);
            }
        }
        let files = alignment.mismatches.extract_if(.., |found| found.kind == MismatchKind::File);
        evidence.files = files.map(|found| found.stream).collect();
        alignment.mismatches.retain(|found| !settled.contains(&(&found.stream, &found.variable)));
        Ok(evidence)
    }

    /// Refuses an answer that probe cannot read, and takes out of `reference` what is not to be
    /// judged. `twin` is what the twin shows as a member. Tells for each series whether it stays, and gives
    /// the stated values that are to get one.
    pub fn settle(
        &self,
        reference: &mut Table,
        members: &[MemberEvidence],
        twin: Option<&MemberEvidence>,
    ) -> Result<(Vec<bool>, Vec<Answer>)> {
        self.ensure_same_model(members, twin)?;
        self.ensure_readable(reference, members)?;
        let has_twin = reference.inventory.basis == Basis::Twin;
        let movements: Vec<Vec<_>> = (0..reference.series.len())
            .map(|at| members.iter().filter_map(|member| member.series.get(&at).copied()).collect())
            .collect();
        let may_be_setting = reference.series.iter().map(|own| {
            own.role == Role::Printed && !(has_twin && evolves_in_full_digits(reference, own))
        });
        let may_be_setting: Vec<_> = may_be_setting.collect();
        let mut stays = reference.omit(|at, series| {
            // Of the members that move it at all.
            let most_are = |kinds: &[Movement]| {
                2 * movements[at].iter().filter(|own| kinds.contains(own)).count()
                    > movements[at].len()
            };
            let is_volatile = match series.role {
                Role::Text => !has_twin && !movements[at].is_empty(),
                Role::Printed if movements[at].contains(&Movement::Unlike) => true,
                Role::Printed | Role::Field if has_twin && !self.wavers(series) => {
                    most_are(&[Movement::Coarse])
                        && could_be_times(series)
                        && !twin::is_beyond_chance(&series.rows)
                }
                Role::Printed | Role::Field => {
                    most_are(&[Movement::Coarse, Movement::Far]) && could_be_times(series)
                }
                _ => false,
            };
            is_volatile.then_some(Omission::DiffersInMembers)
        });
        // What no noise moves in free text is a setting or a banner, which a sound build may change.
        let mut is_moved = Vec::new();
        for at in (0..stays.len()).filter(|&at| stays[at]).collect::<Vec<_>>() {
            stays[at] = !may_be_setting[at] || !movements[at].is_empty();
            is_moved.push(stays[at]);
        }
        let unmoved = reference.series.iter().zip(&is_moved).filter(|(_, is_moved)| !**is_moved);
        let unmoved = unmoved
            .map(|(own, _)| (own.stream.clone(), own.variable.clone(), Stated::of_printed(own)));
        let unmoved = Vec::from_iter(unmoved);
        crate::stats::keep(&mut reference.series, &is_moved);
        let moved = Vec::from_iter(members.iter().chain(twin).map(|member| &member.stated));
        let answers = stated::settle(reference, &moved, &self.twin.wavering)?;
        if let Some(all) = &mut reference.inventory.stated {
            for (stream, name, stated) in unmoved {
                all.entry(stream).or_default().insert(name, stated);
            }
        }
        reference.inventory.limit_stated()?;
        // `probe diff` can hold a run to the text that is the same in every run of the model.
        let varying = members.iter().filter(|_| !has_twin).flat_map(|member| &member.texts);
        let varying: HashSet<_> =
            varying.map(|(name, _)| name).chain(self.twin_texts.keys()).collect();
        reference.inventory.forget_text_digests(|file| varying.contains(&file.name));
        let Table { series, inventory, .. } = reference;
        inventory
            .files
            .iter_mut()
            .for_each(|file| (file.sample, file.whole) = (Sample::default(), None));
        let judged: HashSet<_> = series.iter().map(|own| (&own.stream, &own.variable)).collect();
        inventory.in_time.retain(|(stream, variable)| judged.contains(&(stream, variable)));
        for (stream, texts) in &mut inventory.texts {
            texts.retain(|name, _| judged.contains(&(stream, name)));
        }
        inventory.texts.retain(|_, texts| !texts.is_empty());
        Ok((stays, answers))
    }

    fn samples_of(&self, reference: &Table, member: &Table) -> Vec<Option<Sample>> {
        let pairs = reference.inventory.pair_files(&member.inventory);
        let files = self.volatile_bytes.iter().map(|(at, _)| pairs[*at]);
        files
            .map(|at| {
                Some(member.inventory.files[at?].sample.clone()).filter(|own| !own.is_empty())
            })
            .collect()
    }

    /// The unreadable files that differ in the twin, and may hold an answer all the same. If the
    /// model is not reproducible, nothing tells its answer from a clock.
    fn stamped_answers(&self, reference: &Table, members: &[MemberEvidence]) -> Vec<String> {
        let answers = self.volatile_bytes.iter().enumerate().filter_map(|(nth, (at, twin))| {
            let samples = Vec::from_iter(members.iter().flat_map(|own| &own.samples[nth]));
            let file = &reference.inventory.files[*at];
            (!self.is_reproducible() || file.sample.shows_answer(twin, &samples))
                .then(|| file.name.clone())
        });
        answers.collect()
    }

    fn wavers(&self, series: &Series) -> bool {
        self.twin.wavering.contains(&(series.stream.clone(), series.variable.clone()))
    }

    /// A timer differs in every run. An answer that changed on the way has only two values.
    fn ensure_same_model(
        &self,
        members: &[MemberEvidence],
        twin: Option<&MemberEvidence>,
    ) -> Result<()> {
        for (at, [ours, theirs]) in self.twin.timers.iter().enumerate() {
            ensure!(
                members.iter().any(|member| member.scatters[at])
                    || is_coarse(ours) && is_coarse(theirs),
                ReferenceChanged(format!("{} in {} differs", ours.variable, ours.stream))
            );
        }
        let furthest = members.iter().map(|member| member.drift).fold(f64::EPSILON, f64::max);
        ensure!(
            twin.is_none_or(|twin| twin.drift <= FURTHEST_TWIN * furthest),
            ReferenceChanged("its fields differ far more than any member's".into())
        );
        Ok(())
    }

    fn ensure_readable(&self, reference: &Table, members: &[MemberEvidence]) -> Result<()> {
        let mut moved: BTreeSet<_> =
            members.iter().flat_map(|member| member.files.clone()).collect();
        for (at, series) in reference.series.iter().enumerate() {
            if series.role == Role::Bytes && members.iter().any(|own| own.series.contains_key(&at))
            {
                // The records of a Fortran file are named as one.
                let is_record = series.storage != Storage::Plain(Scalar::Char);
                let variable =
                    if is_record { String::new() } else { format!(":{}", series.variable) };
                moved.insert(format!("{}{variable}", series.stream));
            }
        }
        moved.extend(self.texts_of_data(reference, members));
        moved.extend(self.stamped_answers(reference, members));
        if let Some(first) = moved.first() {
            let (cause, remedy) = match first.ends_with('/') {
                true => (
                    "leads to another folder in each run",
                    "Name its files with --files or [output.NAME]",
                ),
                false => (
                    "differs among the members, and probe cannot read it",
                    "Have the model write it in a format that probe reads",
                ),
            };
            bail!(
                "{first} {cause}, so a wrong answer there would pass. {remedy}, or {}",
                how_to_ignore(&moved)
            );
        }
        let mixed: BTreeSet<_> = members.iter().flat_map(|member| member.mixed.clone()).collect();
        let Some(first) = mixed.first() else { return Ok(()) };
        bail!(
            "{first} holds both a timer and an answer, so no limit suits it. Have the model write them \
             apart, or {}",
            how_to_ignore(&mixed)
        )
    }

    /// The files of free text with other words in every member and the same in the twin. Those
    /// words are data, such as hexadecimal checksums.
    fn texts_of_data(&self, reference: &Table, members: &[MemberEvidence]) -> Vec<String> {
        let mut spellings = HashMap::<_, HashSet<_>>::new();
        for (name, words) in members.iter().flat_map(|member| &member.texts) {
            spellings.entry(name).or_default().insert(words);
        }
        let files = reference.inventory.files.iter().filter(|file| {
            let own = file.text_digests().map(|digests| digests.words);
            reference.inventory.basis == Basis::Twin
                && self.twin_texts.get(&file.name).is_none_or(|words| Some(*words) == own)
                && spellings.get(&file.name).is_some_and(|all| all.len() >= members.len().max(3))
        });
        files.map(|file| file.name.clone()).collect()
    }
}

impl Movement {
    fn of(ours: &Series, theirs: &Series, drift: f64) -> Option<Self> {
        let rows = || ours.rows.iter().zip(&theirs.rows);
        let is_telling =
            || rows().any(|(a, b)| twin::distance(a, b) > TELLING_DIGITS * a.resolution);
        let differing =
            rows().map(|(a, b)| twin::distance(a, b) / a.magnitude()).filter(|by| *by > 0.0);
        let (near, far): (Vec<_>, Vec<_>) = differing.partition(|by| *by <= twin::ROUNDING);
        Some(match () {
            () if !ours.has_other_bits(theirs) => return None,
            () if ours.role == Role::Printed && rows().any(|(a, b)| a.valid != b.valid) => {
                Self::Unlike
            }
            () if near.len() * STEPS_PER_ANSWER > near.len() + far.len() => Self::Rounding,
            () if !is_beyond_rounding(ours, theirs, drift) => Self::Rounding,
            () if [ours, theirs].iter().all(|own| is_coarse(own) && could_be_times(own)) => {
                Self::Coarse
            }
            () if is_telling() => Self::Far,
            () => Self::Coarse,
        })
    }
}

/// See [`Survey::volatile_bytes`]. A Fortran file counts if one of its records is volatile.
fn volatile_bytes(reference: &Table, twin: &Table) -> Vec<(usize, Sample)> {
    let inventory = &reference.inventory;
    let volatile = inventory.variables.iter().filter(|own| own.omission == Omission::DiffersInTwin);
    let streams: HashSet<_> = volatile.map(|own| &*own.stream).collect();
    let files = inventory.files.iter().zip(inventory.pair_files(&twin.inventory)).enumerate();
    let found = files.filter_map(|(at, (our, their))| {
        let differs = our.omission() == Some(&Omission::DiffersInTwin)
            || our.stream().is_some_and(|stream| streams.contains(stream));
        let their = &twin.inventory.files[their?];
        (differs && !our.sample.is_empty()).then(|| (at, their.sample.clone()))
    });
    found.collect()
}

/// The reference's files of free text that `other` has otherwise or lacks, with the hash of its words.
fn other_texts(reference: &Table, other: &Table) -> Vec<(String, Digest)> {
    let pairs =
        reference.inventory.files.iter().zip(reference.inventory.pair_files(&other.inventory));
    let differing = pairs.filter_map(|(our, their)| {
        let found =
            their.and_then(|at| other.inventory.files[at].text_digests()).unwrap_or_default();
        (our.text_digests()? != found).then(|| (our.name.clone(), found.words))
    });
    differing.collect()
}

/// The member's series for one that is no longer in the reference's table.
fn namesake<'a>(ours: &Series, member: &'a Table) -> Option<&'a Series> {
    let namesakes = || member.series.iter().filter(|own| own.variable == ours.variable);
    let found = namesakes().find(|own| own.stream == ours.stream).or_else(|| namesakes().next());
    found.filter(|own| ours.unlike(own).is_none())
}

/// Whether the member's value of a timer is far from both the reference's and the twin's.
fn scatters(timer @ [ours, _]: &[Series; 2], member: &Table) -> bool {
    namesake(ours, member)
        .is_none_or(|own| timer.iter().all(|known| is_beyond_rounding(known, own, 0.0)))
}

/// Whether a printed number follows the model's clock, in more digits than a setting or a count of
/// memory has. If the twin repeats it, it is an answer that the noise has not reached.
fn evolves_in_full_digits(reference: &Table, series: &Series) -> bool {
    let full = series
        .rows
        .iter()
        .filter(|row| row.resolution < FULL_DIGITS * row.max.abs() && twin::digits(row.max) > 5);
    let values: HashSet<_> = full.map(|row| row.max.to_bits()).collect();
    reference.inventory.in_time.contains(&(series.stream.clone(), series.variable.clone()))
        && values.len() > 2
        && 2 * values.len() > series.rows.len()
}

/// The name of the series, if the member moves one of these rows as noise moves an answer.
fn moves_repeated((ours, rows): &(Series, Vec<usize>), member: &Table) -> Option<String> {
    let theirs = namesake(ours, member)?;
    let mut distances = rows.iter().filter_map(|&at| {
        Some(twin::distance(&ours.rows[at], theirs.rows.get(at)?) / ours.rows[at].magnitude())
    });
    let is_answer = distances.any(|by| by > 0.0 && by <= twin::ROUNDING);
    is_answer.then(|| format!("{}:{}", ours.stream, ours.variable))
}

/// Whether all values have at most three digits, as those of a timer that counts ticks have.
/// Many runs can then share two values by chance.
fn is_coarse(series: &Series) -> bool {
    let mut extremes =
        series.rows.iter().filter(|row| row.valid > 0).flat_map(|row| [row.min, row.max]);
    extremes.all(|value| twin::digits(value) <= twin::STEADY_DIGITS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_of_ticks_is_coarse() {
        assert!(is_coarse(&Series::of_scalars(&[0.0, 0.01, f64::from(0.124f32), 37.0])));
        assert!(!is_coarse(&Series::of_scalars(&[0.01, 280.28])));
    }
}
