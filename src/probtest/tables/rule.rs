//! probtest's rule: `|reference − x| / (1 + |reference|)`, largest over levels, may exceed
//! factor × tolerance by [`SLACK`]. The tolerance is the members' largest, and never shrinks.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Result, bail, ensure};

use super::comparison::Metric;
use super::profiles::magnitude;
use super::{Comparison, MAX, MIN, Profile, Profiles, SUPPLEMENT, Triple};
use crate::check::Verdict;
use crate::stats::ROUNDING;

pub(super) const SLACK: f64 = 1e-15;
/// The slack never hides a change by this share of a variable's magnitude.
const GROSS: f64 = 0.1;
/// No physical field reaches this, so an extreme beyond it marks missing cells.
const MARKER: f64 = 1e19;

struct Mixed;

impl Metric for Mixed {
    // numpy adds in another order than probe, and many stored tolerances are zero.
    fn summation(&self, &[mean, min, max]: &Triple) -> f64 {
        let is_short = |extreme: f64| f64::from(extreme as i32 % 65536) == extreme;
        // A round number such as 0.5 says nothing of the type that it came from.
        let is_single =
            |v: f64| f64::from(v as f32) == v && (v as f32).to_bits().trailing_zeros() < 10;
        match () {
            // xarray adds masked 8- and 16-bit integers in float32.
            () if is_single(mean) && is_short(min) && is_short(max) => {
                4.0 * f64::from(f32::EPSILON)
            }
            // Sums of float32 cells are almost exact in float64.
            () if is_single(min) || is_single(max) => 4.0 * f64::EPSILON,
            () => 64.0 * f64::EPSILON,
        }
    }

    fn distance(&self, reference: f64, other: f64) -> f64 {
        ((reference - other) / (1.0 + reference.abs())).abs()
    }
}

/// A summary that others can be judged by.
pub struct Reference {
    summary: Profiles,
    /// By profile, over all levels and steps.
    magnitudes: Vec<f64>,
}

/// By the reference's profile, then by step. Empty for a supplement that a stored table lacks.
pub struct Tolerance(pub(super) Vec<Vec<Triple>>);

impl Reference {
    pub fn new(summary: Profiles) -> Result<Self> {
        let values = || summary.profiles.iter().flat_map(|profile| profile.values.as_flattened());
        ensure!(values().any(|value| !value.is_nan()), "it holds no value to judge by");
        let is_infinite = |p: &&Profile| p.values.as_flattened().iter().any(|v| v.is_infinite());
        if let Some(profile) = summary.profiles.iter().find(is_infinite) {
            bail!(
                "{} is infinite, so nothing can be judged by it; make the reference again from a \
                 sound run, or delete that variable's rows",
                profile.name()
            );
        }
        let largest = |profile: &Profile| profile.values.iter().map(magnitude).fold(0.0, f64::max);
        Ok(Self { magnitudes: summary.profiles.iter().map(largest).collect(), summary })
    }

    pub fn compare(&self, run: &Profiles) -> Comparison {
        Comparison::of(&self.summary, run, &Mixed)
    }

    /// Refuses a member that is incomplete or turned non-finite.
    pub fn member(&self, member: &Profiles) -> Result<Comparison> {
        let comparison = self.compare(member);
        if let Some(first) = comparison.mismatches.first() {
            bail!("{} {}; run that member again, or leave it out", first.variable, first.detail);
        }
        Ok(comparison)
    }

    pub fn tolerance(&self, members: &[&Comparison], minimum: f64) -> Tolerance {
        let derive = |(position, profile): (usize, &Profile)| {
            let mut steps = vec![[f64::NAN; 3]; self.summary.steps];
            for member in members {
                for (largest, gap) in steps.iter_mut().zip(&member.gaps[position]) {
                    (0..3).for_each(|at| largest[at] = largest[at].max(gap.measured[at]));
                }
            }
            let floor = if profile.is_supplement() { rounding(profile) } else { [0.0; 3] };
            never_shrink(&mut steps, floor.map(|floor| floor.max(minimum)));
            steps
        };
        Tolerance(self.summary.profiles.iter().enumerate().map(derive).collect())
    }

    /// The tolerance as probtest stores it.
    pub fn table(&self, tolerance: &Tolerance) -> Profiles {
        let profile = |(ours, steps): (&Profile, &Vec<Triple>)| Profile {
            values: steps.clone(),
            ..Profile::empty(&ours.file_id, &ours.variable, vec![f64::NAN], 0)
        };
        let mut profiles: Vec<_> =
            self.summary.profiles.iter().zip(&tolerance.0).map(profile).collect();
        profiles.sort_by(|a, b| a.key().cmp(&b.key()));
        Profiles { profiles, steps: self.summary.steps, ..Profiles::default() }
    }

    /// A stored tolerance, which has to cover every value of the reference.
    pub fn stored(&self, table: &Profiles) -> Result<Tolerance> {
        const NEXT: &str = "derive the tolerance again from this reference and its members";
        let rows = table.index();
        let find = |profile: &Profile| {
            let mut steps = match rows.get(&profile.key()) {
                Some(row) => row.values.clone(),
                None if profile.is_supplement() => return Ok(Vec::new()),
                None => Vec::new(),
            };
            steps.resize(self.summary.steps, [f64::NAN; 3]);
            for (step, limits) in steps.iter().enumerate() {
                let is_needed = |at: usize| profile.at(step).any(|values| !values[at].is_nan());
                let unusable = |&at: &usize| !(0.0..f64::INFINITY).contains(&limits[at]);
                if let Some(at) = (0..3).filter(unusable).find(|&at| is_needed(at)) {
                    let value =
                        if limits[at].is_nan() { "no value" } else { &limits[at].to_string() };
                    bail!("it has {value} for {} at step {step}; {NEXT}", profile.name());
                }
            }
            Ok(steps)
        };
        let tolerance: Vec<_> = self.summary.profiles.iter().map(find).collect::<Result<_>>()?;
        ensure!(!tolerance.iter().all(Vec::is_empty), "it covers no variable; {NEXT}");
        Ok(Tolerance(tolerance))
    }

    /// By profile, then by step: the largest deviations that pass.
    pub fn limits(&self, tolerance: &Tolerance, factor: f64) -> Vec<Vec<Triple>> {
        let limits = |(steps, &magnitude): (&Vec<Triple>, &f64)| {
            let widest = factor * steps.as_flattened().iter().copied().fold(0.0, f64::max);
            // The whole of a field of 1e-18 would fit into the slack many times.
            let needed = if magnitude > 0.0 { widest.max(GROSS * magnitude) } else { SLACK };
            let limit =
                |tolerance: f64| (factor * tolerance.max(0.0) + SLACK.min(needed)).min(1e300);
            steps.iter().map(|step| step.map(limit)).collect()
        };
        tolerance.0.iter().zip(&self.magnitudes).map(limits).collect()
    }

    /// The variables in which `member` is beyond `limits`.
    pub fn breaches<'a>(
        &'a self,
        member: &'a Comparison,
        limits: &'a [Vec<Triple>],
    ) -> impl Iterator<Item = &'a str> {
        let all = self.summary.profiles.iter().zip(member.gaps.iter().zip(limits));
        all.filter(|(_, (gaps, limits))| {
            gaps.iter().zip(*limits).any(|(gap, limit)| (0..3).any(|at| gap.judged[at] > limit[at]))
        })
        .map(|(profile, _)| profile.variable.as_str())
    }

    /// `factor` has to be positive and finite.
    pub fn judge(&self, tolerance: &Tolerance, name: &str, run: &Profiles, factor: f64) -> Verdict {
        let comparison = self.compare(run);
        let limits = self.limits(tolerance, factor);
        let mut verdict = comparison.verdict(&self.summary, &limits, name, factor);
        verdict.notes.push(
            "probtest's weaker rule is in use: it sees each level's mean, minimum and maximum, but \
             not moved cells, times or units; `probe init --from-probtest` moves to the full rule"
                .to_owned(),
        );
        verdict.notes.extend(self.hidden());
        verdict
    }

    /// A note on the variables whose rows are NaN or drowned by a fill value, with no supplement.
    fn hidden(&self) -> Option<String> {
        let (profiles, known) = (&self.summary.profiles, self.summary.index());
        // Files with fewer steps than others end in empty cells, which hide nothing.
        let mut lengths: HashMap<&str, usize> = HashMap::new();
        for profile in profiles {
            let has_values = |&step: &usize| profile.at(step).any(|values| !values[MIN].is_nan());
            let length = lengths.entry(&profile.file_id).or_default();
            *length =
                (0..profile.steps()).rfind(has_values).map_or(0, |last| last + 1).max(*length);
        }
        let hides = |v: &Triple| v[MIN].is_nan() || (magnitude(v) >= MARKER && v[MIN] != v[MAX]);
        let is_hidden = |profile: &&Profile| {
            let supplement = format!("{SUPPLEMENT}{}", profile.file_id);
            !profile.is_supplement()
                && !known.contains_key(&(supplement.as_str(), profile.variable.as_str()))
                && (0..lengths[profile.file_id.as_str()]).any(|step| profile.at(step).any(hides))
        };
        let names = profiles.iter().filter(is_hidden).map(|profile| profile.variable.as_str());
        let names = Vec::from_iter(BTreeSet::from_iter(names));
        (!names.is_empty()).then(|| {
            format!(
                "WARNING: in the reference, NaN or a fill value hides levels of {}; where these have \
                 valid cells, tables and tolerances made again with probe check them",
                names.join(", ")
            )
        })
    }
}

/// Raises each value to `floor` and to those before it. Empty cells stay empty.
fn never_shrink(steps: &mut [Triple], mut floor: Triple) {
    for step in steps {
        for (value, floor) in step.iter_mut().zip(&mut floor).filter(|(value, _)| !value.is_nan()) {
            *floor = floor.max(*value);
            *value = *floor;
        }
    }
}

/// The distances that rounding alone can give. Noise does not reach a static field, so without
/// this its added rows would fail sound builds that probtest passes.
fn rounding(profile: &Profile) -> Triple {
    let levels = || profile.values.iter().filter(|values| !values[MIN].is_nan());
    let extremes = || levels().flat_map(|values| [values[MIN], values[MAX]]);
    let is_single = extremes().all(|value| f64::from(value as f32) == value)
        && extremes().any(|value| value.fract() != 0.0);
    let step = if is_single { f32::EPSILON.into() } else { ROUNDING };
    std::array::from_fn(|at| {
        levels()
            .map(|values| step * magnitude(values) / (1.0 + values[at].abs()))
            .fold(0.0, f64::max)
    })
}
