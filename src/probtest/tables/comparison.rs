//! How far one summary is from another, and the verdict that follows from given limits.

use std::collections::{HashMap, VecDeque};

use anyhow::Result;

use super::profiles::magnitude;
use super::{MAX, MEAN, MIN, Profile, Profiles, SUPPLEMENT, Triple};
use crate::check::{Allowed, Selector, StepVerdict, Unchecked, VariableVerdict, Verdict};
use crate::experiment::acceptance::Waiver;
use crate::stats::{Mismatch, MismatchKind};
use crate::tolerance::{Measures, Sensitivity};

/// What a tool takes for the distance between two runs.
pub(super) trait Metric {
    /// Between equal extremes, means that differ by this share of the larger one count as equal.
    fn summation(&self, reference: &Triple) -> f64;

    /// Both values are finite.
    fn distance(&self, reference: f64, other: f64) -> f64;
}

/// The distances between two summaries, before any limit is applied.
#[derive(Default)]
pub struct Distances {
    /// By the reference's profile, then by step. Empty for a profile that the other run lacks.
    pub(super) gaps: Vec<Vec<Gap>>,
    /// Each fails the run.
    pub mismatches: Vec<Mismatch>,
    pub unchecked: Vec<String>,
}

/// The largest distances over the levels of one step.
#[derive(Clone, Copy)]
pub(super) struct Gap {
    /// NaN where no level has a value in both runs.
    pub measured: Triple,
    /// The same with 0 for NaN, and for means that differ only as two orders of summation do.
    pub judged: Triple,
    level: [usize; 3],
    /// Whether a level has a number in only one of the runs.
    pub is_lone: bool,
}

impl Distances {
    pub(super) fn of(ours: &Profiles, other: &Profiles, metric: &impl Metric) -> Self {
        let mut found = Self::default();
        let (known, partners) = (ours.index(), other.index());
        let is_supplemented = other.is_fresh || other.profiles.iter().any(Profile::is_supplement);
        for profile in &ours.profiles {
            let own_id = profile.file_id.strip_prefix(SUPPLEMENT);
            let gaps = match (partners.get(&profile.key()), own_id) {
                (Some(partner), _) => found.measure(profile, partner, metric),
                // probtest itself wrote that table, and its own row for the variable is judged.
                (None, Some(id))
                    if !is_supplemented && known.contains_key(&(id, profile.variable.as_str())) =>
                {
                    found.unchecked.push(profile.name());
                    Vec::new()
                }
                (None, supplement) => {
                    let hint = " (only tables that probe wrote have it)";
                    let hint = supplement.filter(|_| !is_supplemented).map_or("", |_| hint);
                    let detail = format!("is missing from {}{hint}", profile.file_id);
                    found.differs(profile, MismatchKind::Variable, detail);
                    Vec::new()
                }
            };
            found.gaps.push(gaps);
        }
        let added = other.profiles.iter().filter(|profile| !known.contains_key(&profile.key()));
        found.unchecked.extend(added.map(Profile::name));
        if other.steps > ours.steps {
            found.unchecked.push(format!("steps {} to {}", ours.steps, other.steps - 1));
        }
        found
    }

    fn differs(&mut self, profile: &Profile, kind: MismatchKind, detail: String) {
        let (stream, variable) = (profile.file_id.clone(), profile.variable.clone());
        self.mismatches.push(Mismatch { stream, variable, kind, detail });
    }

    fn measure(&mut self, ours: &Profile, theirs: &Profile, metric: &impl Metric) -> Vec<Gap> {
        let nothing =
            Gap { measured: [f64::NAN; 3], judged: [0.0; 3], level: [0; 3], is_lone: false };
        let mut gaps = vec![nothing; ours.steps().min(theirs.steps())];
        let partners = pair_levels(&ours.heights, &theirs.heights);
        // The earliest (step, level) that only one of the runs has a number for.
        let mut lone: Option<(usize, usize, &str)> = None;
        for (level, partner) in partners.iter().enumerate() {
            let Some(partner) = *partner else { continue };
            let pairs = ours.level(level).iter().zip(theirs.level(partner));
            for (step, ((a, b), gap)) in pairs.zip(&mut gaps).enumerate() {
                let reordered = a[MIN] == b[MIN]
                    && a[MAX] == b[MAX]
                    && (a[MEAN] - b[MEAN]).abs() <= metric.summation(a) * magnitude(a);
                for at in 0..3 {
                    let fault = match (a[at].is_nan(), b[at]) {
                        (true, b) if b.is_nan() => continue,
                        (false, b) if b.is_finite() => {
                            let by = metric.distance(a[at], b).min(f64::MAX);
                            gap.measured[at] = gap.measured[at].max(by);
                            if by > gap.judged[at] && !reordered {
                                (gap.judged[at], gap.level[at]) = (by, level);
                            }
                            continue;
                        }
                        (_, b) if b.is_infinite() => "is infinite",
                        (true, _) => "has a value where the reference has none",
                        (false, _) => "is NaN or absent",
                    };
                    gap.is_lone = true;
                    if lone.is_none_or(|(first, ..)| step < first) {
                        lone = Some((step, level, fault));
                    }
                }
            }
        }
        if let Some((step, level, fault)) = lone {
            let detail = format!("{fault} at step {step}, level {level}");
            self.differs(ours, MismatchKind::NonFinite, detail);
        }
        if (gaps.len()..ours.steps()).any(|step| ours.at(step).flatten().any(|v| !v.is_nan())) {
            let detail = format!("has only {} of the reference's steps", gaps.len());
            self.differs(ours, MismatchKind::Steps, detail);
        }
        if let Some(level) = partners.iter().position(Option::is_none) {
            let detail = format!("lacks the level at height {}", ours.heights[level]);
            self.differs(ours, MismatchKind::Labels, detail);
        } else if theirs.heights.len() > ours.heights.len() {
            self.unchecked.push(format!("the added levels of {}", ours.name()));
        }
        gaps
    }

    /// `limits` are by the reference's profile, then by step; none for a profile that is not judged.
    pub(super) fn verdict(
        mut self,
        reference: &Profiles,
        limits: &[Vec<Triple>],
        name: &str,
        factor: f64,
    ) -> Verdict {
        let judged = reference.profiles.iter().zip(&self.gaps).zip(limits);
        let mut variables: Vec<_> =
            judged.filter_map(|((profile, gaps), limits)| judge(profile, gaps, limits)).collect();
        variables.sort_by(|a, b| b.worst.ratio.total_cmp(&a.worst.ratio));
        let unjudged = reference.profiles.iter().zip(limits).filter(|(_, all)| all.is_empty());
        self.unchecked.extend(unjudged.map(|(profile, _)| profile.name()));
        Verdict {
            passed: self.mismatches.is_empty() && variables.iter().all(|v| v.first.is_none()),
            variables,
            mismatches: self.mismatches,
            unchecked: self.unchecked.into_iter().map(Unchecked::Added).collect(),
            ..Verdict::new(name, factor)
        }
    }
}

fn widened<T: Copy + Default>([mean, min, max]: [T; 3]) -> Measures<T> {
    Measures([mean, min, max, T::default(), T::default(), T::default()])
}

fn judge_step((gap, limit): (&Gap, &Triple)) -> StepVerdict {
    StepVerdict {
        time: None,
        missing: gap.measured.iter().all(|by| by.is_nan()),
        deviation: widened(gap.judged),
        limit: widened(*limit),
        level: widened(gap.level),
    }
}

fn judge(profile: &Profile, gaps: &[Gap], limits: &[Triple]) -> Option<VariableVerdict> {
    let steps: Vec<_> = gaps.iter().zip(limits).map(judge_step).collect();
    let findings = steps.iter().enumerate().map(|(number, step)| step.finding(number));
    // Deviations are relative, so a limit of 1 lets the whole field vanish.
    let blind = (0..steps.len()).rev().take_while(|&step| limits[step].iter().all(|&l| l >= 1.0));
    Some(VariableVerdict {
        stream: profile.file_id.clone(),
        variable: profile.variable.clone(),
        units: String::new(),
        first: findings.clone().find(|finding| finding.ratio > 1.0),
        worst: findings.reduce(|worst, new| if new.ratio > worst.ratio { new } else { worst })?,
        onset: Default::default(),
        footprint: None,
        within_single_precision: false,
        sensitivity: Sensitivity { blind_from: blind.last(), ..Sensitivity::default() },
        steps,
    })
}

/// The same for a height whether it was stored as float32 or as float64.
fn key(height: &f64) -> u32 {
    (*height as f32 + 0.0).to_bits()
}

/// For each of `ours`, its place among `theirs`.
fn pair_levels(ours: &[f64], theirs: &[f64]) -> Vec<Option<usize>> {
    if ours.iter().map(key).eq(theirs.iter().map(key)) {
        return (0..ours.len()).map(Some).collect();
    }
    let mut free: HashMap<_, VecDeque<_>> = HashMap::new();
    for (place, height) in theirs.iter().enumerate() {
        free.entry(key(height)).or_default().push_back(place);
    }
    ours.iter().map(|height| free.get_mut(&key(height))?.pop_front()).collect()
}

impl Profiles {
    /// Takes out the variables that are waived, and tells which those were.
    pub fn waive(&mut self, waivers: &[Waiver]) -> Result<Vec<Allowed>> {
        let mut all = Vec::new();
        for Waiver { variable: pattern, reason, .. } in waivers.iter().cloned() {
            let selector = Selector::new(&pattern)?;
            let waived =
                self.profiles.extract_if(.., |own| selector.matches(&own.file_id, &own.variable));
            all.push(Allowed {
                pattern,
                reason,
                variables: waived.map(|own| own.variable).collect(),
            });
        }
        Ok(all)
    }
}
