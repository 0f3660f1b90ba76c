//! Pairing two tables' streams and variables, and naming what keeps them from being compared.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::pairing::{find, pair_streams};
use super::{Role, Series, Storage, Table, Timing};
use crate::formats::Axis;
use crate::formats::run::same_units;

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
    /// Other bits in integers that no member moves.
    Bits,
    Invariant,
}

impl Mismatch {
    pub fn of(series: &Series, kind: MismatchKind, detail: String) -> Self {
        Self { stream: series.stream.clone(), variable: series.variable.clone(), kind, detail }
    }
}

pub fn align<'a>(reference: &Table, other: &'a Table) -> Result<Alignment<'a>> {
    let (wanted, found) = (reference.reading.left_out(), other.reading.left_out());
    ensure!(
        wanted == found,
        "the reference was read with {wanted}, but this run with {found}; reduce both in the same way"
    );
    let (ours, theirs) = (reference.streams(), other.streams());
    let pairs = pair_streams(reference, other)?;
    let mut alignment = Alignment::default();
    for (stream, pair) in ours.iter().zip(&pairs) {
        for series in *stream {
            let partner = pair.and_then(|pair| find(theirs[pair], &series.variable));
            let comparable = match partner {
                Some(partner) => compare(series, partner, &mut alignment),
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
            .filter(|series| find(stream, &series.variable).is_none());
        alignment.extras.extend(added.map(|series| format!("variable {}", series.variable)));
    }
    let paired: HashSet<_> = pairs.iter().flatten().collect();
    alignment.goes_on |= paired.len() < theirs.len();
    let unpaired = theirs.iter().enumerate().filter(|(position, _)| !paired.contains(position));
    alignment.extras.extend(unpaired.map(|(_, stream)| format!("stream {}", stream[0].stream)));
    Ok(alignment)
}

/// Notes every mismatch, and tells whether the rows can be compared all the same.
fn compare(ours: &Series, theirs: &Series, alignment: &mut Alignment) -> bool {
    let mut note = |kind, detail| alignment.mismatches.push(Mismatch::of(ours, kind, detail));
    if let Some((kind, detail)) = ours.unlike(theirs) {
        note(kind, detail);
        return false;
    }
    let (wanted, found) = (ours.steps.len(), theirs.steps.len());
    let repeats = ours.repeats_for(theirs) || theirs.repeats_for(ours);
    if found < wanted && !repeats {
        note(MismatchKind::Steps, format!("has {found} of {wanted} steps"));
    }
    if (ours.in_every_file, theirs.in_every_file) == (Some(true), Some(false)) {
        note(MismatchKind::Variable, "is missing from some of its stream's files".into());
    }
    if let Some(detail) = other_times(ours, theirs) {
        note(MismatchKind::Times, detail);
    } else if ours.role == Role::Label
        && let Some(detail) = other_labels(ours, theirs)
    {
        note(MismatchKind::Labels, detail);
    }
    if found > wanted && !repeats && is_appended(ours, theirs) {
        note(
            MismatchKind::Steps,
            format!("starts again at step {wanted}, as if a run was appended to older output"),
        );
    } else if found > wanted && !repeats && ours.role == Role::Field {
        let extra = format!("steps {wanted} to {} of stream {}", found - 1, ours.stream);
        alignment.goes_on = true;
        if alignment.extras.last() != Some(&extra) {
            alignment.extras.push(extra);
        }
    }
    true
}

/// Whether their steps beyond ours are a second run, so that the ones compared are not the candidate's.
fn is_appended(ours: &Series, theirs: &Series) -> bool {
    let (old, new) = theirs.steps.split_at(ours.steps.len());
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
        let lengths = |series: &Self| {
            series.dimensions.iter().map(|extent| (extent.axis, extent.len)).collect::<Vec<_>>()
        };
        let names = |series: &Self| {
            series.dimensions.iter().map(|extent| extent.name.clone()).collect::<Vec<_>>()
        };
        let is_static = |series: &Self| series.timing == Timing::Static;
        match () {
            () if lengths(self) != lengths(other) || names(self) != names(other) => {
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
            () if !same_units(&self.units, &other.units) => Some((
                MismatchKind::Units,
                format!("has units '{}' instead of '{}'", other.units, self.units),
            )),
            () if self.storage != other.storage && self.role == Role::Field => Some((
                MismatchKind::Precision,
                format!("is stored as {} instead of {}", other.storage, self.storage),
            )),
            () => None,
        }
    }

    /// Whether this is a static field whose one step stands for each of the other's.
    fn repeats_for(&self, other: &Self) -> bool {
        self.timing == Timing::Static && self.steps.len() == 1 && other.steps.len() > 1
    }

    /// The steps to compare, as (this one's, the other's).
    pub fn step_pairs(&self, other: &Self) -> impl Iterator<Item = (usize, usize)> + use<> {
        let (ours, theirs) = (self.steps.len(), other.steps.len());
        let count = if self.repeats_for(other) || other.repeats_for(self) {
            ours.max(theirs)
        } else {
            ours.min(theirs)
        };
        (0..count).map(move |step| (step.min(ours - 1), step.min(theirs - 1)))
    }
}

fn other_times(ours: &Series, theirs: &Series) -> Option<String> {
    let Timing::Timed { units, scalar } = &ours.timing else { return None };
    let Timing::Timed { units: their_units, scalar: their_scalar } = &theirs.timing else {
        return Some("has no times".into());
    };
    if !same_units(units, their_units) {
        return Some(format!("has times in '{their_units}' instead of '{units}'"));
    }
    let rounding = scalar.epsilon().max(their_scalar.epsilon()).max(ROUNDING);
    // In float32, the rounding of a large time can be more than the distance between steps.
    let gaps = ours.steps.windows(2).filter_map(|pair| Some((pair[1].time? - pair[0].time?).abs()));
    let most = gaps.filter(|gap| *gap > 0.0).fold(f64::INFINITY, f64::min) / 2.0;
    let show = |time: Option<f64>| {
        time.map_or("no time".into(), |time| format!("time {}", super::show_time(time)))
    };
    ours.steps.iter().zip(&theirs.steps).enumerate().find_map(|(step, (a, b))| {
        let same = match (a.time, b.time) {
            (Some(a), Some(b)) => (a - b).abs() <= (rounding * a.abs().max(b.abs())).min(most),
            (a, b) => a == b,
        };
        (!same).then(|| format!("has {} instead of {} at step {step}", show(b.time), show(a.time)))
    })
}

fn other_labels(ours: &Series, theirs: &Series) -> Option<String> {
    // A printed label is exact, or a run with other times would pass: 10 is not 11.
    let resolution = |series: &Series, resolution: f64| {
        if series.storage == Storage::Text { resolution / 2.0 } else { resolution }
    };
    ours.step_pairs(theirs).find_map(|(our_step, their_step)| {
        ours.at(our_step).iter().zip(theirs.at(their_step)).enumerate().find_map(
            |(level, (a, b))| {
                let rounding = resolution(ours, a.resolution)
                    .max(resolution(theirs, b.resolution))
                    .max(ROUNDING * a.magnitude());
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
