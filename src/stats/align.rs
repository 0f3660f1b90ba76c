//! Pairing two tables' streams and variables, and naming what keeps them from being compared.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::files::Accounts;
use super::pairing::{find, pair_streams};
use super::steps::{StepPairing, clock_error};
use super::{Role, Series, Storage, Table, Timing};
use crate::experiment::Precision;
use crate::formats::run::{same_units, split_calendar, with_calendar};
use crate::formats::{Axis, Scalar};

/// Sound builds differ by this much, relatively, even where no noise reaches.
pub const ROUNDING: f64 = 1024.0 * f64::EPSILON;

/// Which series of another run stands for which of the reference.
#[derive(Default)]
pub struct Alignment<'a> {
    /// For each series of the reference, the other run's, if its rows can be compared.
    pub partners: Vec<Option<&'a Series>>,
    /// What the other run lacks or has otherwise. Each is a failure.
    pub mismatches: Vec<Mismatch>,
    /// What only the other run has.
    pub extras: Vec<String>,
    /// Whether further steps or streams are among that, as if the reference had stopped early.
    pub goes_on: bool,
    /// The reference's streams whose partner has another name, with that name.
    pub renamed: Vec<(String, String)>,
    /// Whether the other run stores in float32 a field that the reference has in float64.
    pub has_narrowed: bool,
}

/// A difference that no tolerance excuses.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mismatch {
    pub stream: String,
    pub variable: String,
    pub kind: MismatchKind,
    /// What is wrong, to follow the variable's name.
    pub detail: String,
}

/// In what a variable is unlike the reference's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MismatchKind {
    Stream,
    Variable,
    Steps,
    Times,
    Shape,
    Units,
    Precision,
    /// Other values along the time or a level dimension.
    Labels,
    NonFinite,
    /// Most of a level has become missing, or valid.
    Mask,
    /// Other bits in text, in unreadable values, or in integers that no member moves.
    Bits,
    /// A file that is judged by its digest is missing, or has other bytes.
    File,
    Invariant,
}

impl Mismatch {
    pub fn of(series: &Series, kind: MismatchKind, detail: String) -> Self {
        Self { stream: series.stream.clone(), variable: series.variable.clone(), kind, detail }
    }

    pub fn sentence(&self) -> String {
        format!("{} in {} {}", self.variable, self.stream, self.detail)
    }
}

impl Alignment<'_> {
    /// The first mismatch of each variable that has one, by stream and variable.
    pub fn unlike_series(&self) -> HashMap<(&str, &str), &Mismatch> {
        let all = self.mismatches.iter().rev();
        all.map(|found| ((&*found.stream, &*found.variable), found)).collect()
    }
}

impl Table {
    /// Fails unless the numbers that both have in free text can be paired by their names.
    pub fn ensure_text_like(&self, other: &Self) -> Result<()> {
        let are_alike = self.reading.manner.hashed_names == other.reading.manner.hashed_names
            || [self, other].iter().any(|table| {
                let free_text = table.inventory.free_text();
                table.series.iter().all(|own| !free_text.contains(&*own.stream))
            });
        ensure!(
            are_alike,
            "one table is from an older probe, which named the numbers in logs otherwise; give the \
             run's folder in place of its table, use --fresh, or derive the baseline again"
        );
        let is_grouped_alike = |own: &Series| {
            other.find(&own.stream, &own.variable).is_none_or(|their| own.cells() == their.cells())
        };
        ensure!(
            self.reading.manner.lists_joined == other.reading.manner.lists_joined
                || self.series.iter().filter(|own| self.may_list_things(own)).all(is_grouped_alike),
            "one table is from an older probe, which joined the rows of long text otherwise; give \
             the run's folder in place of its table, use --fresh, or derive the baseline again"
        );
        Ok(())
    }
}

pub fn align<'a>(reference: &Table, other: &'a Table) -> Result<Alignment<'a>> {
    align_at(reference, other, Precision::Reference)
}

/// At single precision, the other run may have float32 where the reference has float64.
pub fn align_at<'a>(
    reference: &Table,
    other: &'a Table,
    precision: Precision,
) -> Result<Alignment<'a>> {
    let (wanted, found) = (reference.reading.left_out(), other.reading.left_out());
    ensure!(
        wanted == found,
        "the reference was read with {wanted}, but this run with {found}; give the same settings \
         for both"
    );
    let (ours, theirs) = (reference.streams(), other.streams());
    let pairs = pair_streams(reference, other)?;
    let mut accounts = Accounts::of(reference, other);
    let mut alignment = Alignment::default();
    for (stream, pair) in ours.iter().zip(&pairs) {
        for series in *stream {
            let partner = pair.and_then(|pair| find(theirs[pair], &series.variable));
            let comparable = match partner {
                Some(partner) => compare(series, partner, precision, &mut alignment),
                None if pair.is_none() && accounts.optional.contains(&*series.stream) => false,
                None => {
                    let (kind, detail) = match pair {
                        Some(_) => (MismatchKind::Variable, "is missing".to_owned()),
                        None => (
                            MismatchKind::Stream,
                            format!("is missing, with all of stream {}", series.stream),
                        ),
                    };
                    alignment.mismatches.push(Mismatch::of(series, kind, detail));
                    false
                }
            };
            alignment.partners.push(partner.filter(|_| comparable));
        }
        let other_name =
            pair.map(|pair| &theirs[pair][0].stream).filter(|name| **name != stream[0].stream);
        alignment.renamed.extend(other_name.map(|name| (stream[0].stream.clone(), name.clone())));
        let added = pair
            .iter()
            .flat_map(|&pair| theirs[pair])
            .filter(|series| find(stream, &series.variable).is_none())
            .filter(|series| accounts.is_extra(&stream[0].stream, series));
        alignment.extras.extend(added.map(|series| format!("variable {}", series.variable)));
    }
    let paired: HashSet<_> = pairs.iter().flatten().collect();
    for (_, stream) in theirs.iter().enumerate().filter(|(at, _)| !paired.contains(at)) {
        let name = &stream[0].stream;
        if stream.iter().any(|series| accounts.is_extra(name, series)) {
            alignment.goes_on |= !accounts.auxiliary.contains(name.as_str());
            alignment.extras.push(format!("stream {name}"));
        }
    }
    alignment.mismatches.append(&mut accounts.mismatches);
    alignment.extras.append(&mut accounts.extras);
    Ok(alignment)
}

/// Notes every mismatch, and tells whether the rows can be compared all the same.
fn compare(
    ours: &Series,
    theirs: &Series,
    precision: Precision,
    alignment: &mut Alignment,
) -> bool {
    let is_narrowed = (ours.role, ours.storage, theirs.storage)
        == (Role::Field, Storage::Plain(Scalar::F64), Storage::Plain(Scalar::F32));
    alignment.has_narrowed |= is_narrowed;
    let is_declared = is_narrowed && precision == Precision::Single;
    let mut note = |kind, detail| alignment.mismatches.push(Mismatch::of(ours, kind, detail));
    let unlike = if is_declared { ours.unlike_in_layout(theirs) } else { ours.unlike(theirs) };
    if let Some((kind, detail)) = unlike {
        note(kind, detail);
        return false;
    }
    let pairing = StepPairing::of(ours, theirs);
    let mut has_our_times = true;
    for (kind, detail) in pairing.mismatches(precision) {
        has_our_times &= kind != MismatchKind::Times;
        note(kind, detail);
    }
    if (ours.in_every_file, theirs.in_every_file) == (Some(true), Some(false)) {
        note(MismatchKind::Variable, "is missing from some of its stream's files".into());
    }
    if has_our_times
        && ours.role == Role::Label
        && !(ours.is_clock() && theirs.is_clock())
        && let Some(detail) = other_labels(ours, theirs, precision)
    {
        note(MismatchKind::Labels, detail);
    }
    let Some(further) = pairing.further() else { return true };
    if is_appended(ours, theirs, further) {
        note(
            MismatchKind::Steps,
            format!("starts again at step {further}, as if a run was appended to older output"),
        );
    } else if ours.role == Role::Field {
        let last = theirs.steps.len() - 1;
        let extra = format!("steps {further} to {last} of stream {}", ours.stream);
        alignment.goes_on = true;
        if alignment.extras.last() != Some(&extra) {
            alignment.extras.push(extra);
        }
    }
    true
}

/// Whether their steps beyond ours are a second run, so that the ones compared are not the candidate's.
fn is_appended(ours: &Series, theirs: &Series, further: usize) -> bool {
    let (old, new) = theirs.steps.split_at(further);
    match (old.first().and_then(|step| step.time), new[0].time) {
        (Some(start), Some(next)) => next == start,
        _ => {
            ours.timing == Timing::Counted
                && old.len() > 1
                && new.len().is_multiple_of(old.len())
                && old == ours.steps
                && ours.role == Role::Field
                && old.iter().any(|step| step.digest != old[0].digest)
        }
    }
}

impl Series {
    /// Why the other's rows cannot be set against these at all.
    pub fn unlike(&self, other: &Self) -> Option<(MismatchKind, String)> {
        self.unlike_in_layout(other).or_else(|| {
            (self.storage != other.storage && self.role == Role::Field).then(|| {
                let detail = format!("is stored as {} instead of {}", other.storage, self.storage);
                (MismatchKind::Precision, detail)
            })
        })
    }

    /// Other dimensions or units.
    fn unlike_in_layout(&self, other: &Self) -> Option<(MismatchKind, String)> {
        let is_static = |series: &Self| series.timing == Timing::Static;
        match () {
            () if self.dimensions != other.dimensions => {
                let levels = if self.extents(Axis::Level).eq(other.extents(Axis::Level)) {
                    ""
                } else {
                    "other levels: "
                };
                Some((
                    MismatchKind::Shape,
                    format!("has {levels}{} instead of {}", other.shape(), self.shape()),
                ))
            }
            () if is_static(other) && !is_static(self) => {
                Some((MismatchKind::Shape, "has lost its time dimension".into()))
            }
            () if is_static(self) && !is_static(other) => {
                Some((MismatchKind::Shape, "has gained a time dimension".into()))
            }
            () if !self.has_units_of(other) => Some((
                MismatchKind::Units,
                format!("has units '{}' instead of '{}'", other.units, self.units),
            )),
            () => None,
        }
    }

    fn has_units_of(&self, other: &Self) -> bool {
        let calendar = match &self.timing {
            Timing::Timed { units, .. } => split_calendar(units).1,
            _ => "",
        };
        // Two clocks may count in any units, since they are compared as the times of their steps.
        self.units == other.units
            || (self.is_clock() && other.is_clock())
            || same_units(
                &with_calendar(&self.units, calendar),
                &with_calendar(&other.units, calendar),
            )
    }
}

/// How far float32 may have moved a label, whatever type it was then written in. Whole numbers
/// count things or name dates, and have to stay.
fn single_rounding(ours: f64, theirs: f64) -> f64 {
    let is_single = f64::from(theirs as f32) == theirs;
    let are_whole = ours.fract() == 0.0 && theirs.fract() == 0.0;
    if is_single && !are_whole { Scalar::F32.epsilon() * ours.abs() } else { 0.0 }
}

fn other_labels(ours: &Series, theirs: &Series, precision: Precision) -> Option<String> {
    // A printed label is exact, or a run with other times would pass: 10 is not 11.
    let resolution = |series: &Series, resolution: f64| {
        if series.storage == Storage::Text { resolution / 2.0 } else { resolution }
    };
    ours.step_pairs(theirs).find_map(|(our_step, their_step)| {
        ours.at(our_step).iter().zip(theirs.at(their_step)).enumerate().find_map(
            |(level, (a, b))| {
                let rounding = resolution(ours, a.resolution)
                    .max(resolution(theirs, b.resolution))
                    .max(ROUNDING * a.magnitude())
                    .max(match precision {
                        Precision::Single => {
                            let times = (0..ours.steps.len()).map(|step| ours.at(step)[level].mean);
                            single_rounding(a.mean, b.mean).max(clock_error(a.mean, b.mean, times))
                        }
                        Precision::Reference => 0.0,
                    });
                let same =
                    a.valid == b.valid && (a.valid == 0 || (a.mean - b.mean).abs() <= rounding);
                let place = if ours.levels() > 1 {
                    format!("level {level}")
                } else {
                    format!("step {our_step}")
                };
                (!same).then(|| format!("is {} instead of {} at {place}", b.mean, a.mean))
            },
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_label_that_passed_through_float32_gets_its_rounding() {
        assert!(single_rounding(0.1, 0.1_f32.into()) > f64::from(0.1_f32) - 0.1);
        assert_eq!(single_rounding(0.1, 0.100_000_001), 0.0);
        assert_eq!(single_rounding(20_241_231.0, 20_241_232.0), 0.0);
    }
}
