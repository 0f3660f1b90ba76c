//! probtest's rule: `|reference − x| / (1 + |reference|)`, largest over levels, may exceed
//! factor × tolerance by [`SLACK`]. The tolerance is the members' largest, and never shrinks.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Result, bail, ensure};

use super::comparison::Metric;
use super::profiles::magnitude;
use super::{Distances, MAX, MIN, Profile, Profiles, SUPPLEMENT, Triple};
use crate::check::Verdict;
use crate::stats::ROUNDING;

pub(super) const SLACK: f64 = 1e-15;
/// The slack never hides a change by this share of a variable's magnitude.
const GROSS: f64 = 0.1;
/// No physical field reaches this, so an extreme beyond it marks missing cells.
const MARKER: f64 = 1e19;
pub const DERIVE_AGAIN: &str = "derive the tolerance again from this reference and its members";

struct Mixed;

impl Metric for Mixed {
    // numpy adds in another order than probe, and many stored tolerances are zero.
    fn summation(&self, &[mean, min, max]: &Triple) -> f64 {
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
        deviation(reference, other)
    }
}

fn is_short(extreme: f64) -> bool {
    f64::from(extreme as i32 % 65536) == extreme
}

/// A round number such as 0.5 says nothing of the type that it came from.
fn is_single(value: f64) -> bool {
    f64::from(value as f32) == value && (value as f32).to_bits().trailing_zeros() < 10
}

pub fn deviation(reference: f64, other: f64) -> f64 {
    ((reference - other) / (1.0 + reference.abs())).abs()
}

/// Turns the tolerances of one variable into the largest deviations that pass.
pub struct Limit {
    factor: f64,
    slack: f64,
}

impl Limit {
    /// From all its tolerances, and the largest magnitude of its values.
    pub fn new(tolerances: &[f64], magnitude: f64, factor: f64) -> Self {
        let widest = factor * tolerances.iter().copied().fold(0.0, f64::max);
        // The whole of a field of 1e-18 would fit into the slack many times.
        let needed = if magnitude > 0.0 { widest.max(GROSS * magnitude) } else { SLACK };
        Self { factor, slack: SLACK.min(needed) }
    }

    pub fn of(&self, tolerance: f64) -> f64 {
        (self.factor * tolerance.max(0.0) + self.slack).min(1e300)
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
        let has_value = summary.profiles.iter().any(|own| own.numbers().any(|v| !v.is_nan()));
        ensure!(has_value, "it holds no value to judge by");
        if let Some(profile) =
            summary.profiles.iter().find(|own| own.numbers().any(f64::is_infinite))
        {
            bail!(
                "{} is infinite, so nothing can be judged by it; make the reference again from a \
                 sound run, or delete that variable's rows",
                profile.name()
            );
        }
        Ok(Self { magnitudes: summary.profiles.iter().map(Profile::magnitude).collect(), summary })
    }

    pub fn compare(&self, run: &Profiles) -> Distances {
        Distances::of(&self.summary, run, &Mixed)
    }

    /// Refuses a member that is incomplete or turned non-finite.
    pub fn member(&self, member: &Profiles) -> Result<Distances> {
        let comparison = self.compare(member);
        if let Some(first) = comparison.mismatches.first() {
            bail!("{} {}; run that member again, or leave it out", first.variable, first.detail);
        }
        Ok(comparison)
    }

    pub fn tolerance(&self, members: &[&Distances], minimum: f64) -> Tolerance {
        let positions = 0..self.summary.profiles.len();
        Tolerance(positions.map(|position| self.spread(position, members, minimum)).collect())
    }

    /// The tolerance of the profile at `position`.
    fn spread(&self, position: usize, members: &[&Distances], minimum: f64) -> Vec<Triple> {
        let mut steps = vec![[f64::NAN; 3]; self.summary.steps];
        for member in members {
            for (largest, gap) in steps.iter_mut().zip(&member.gaps[position]) {
                (0..3).for_each(|at| largest[at] = largest[at].max(gap.measured[at]));
            }
        }
        let profile = &self.summary.profiles[position];
        let floor = if profile.is_supplement() { rounding(profile) } else { [0.0; 3] };
        never_shrink(&mut steps, floor.map(|floor| floor.max(minimum)));
        steps
    }

    /// The tolerance as probtest stores it.
    pub fn table(&self, tolerance: &Tolerance) -> Profiles {
        let mut profiles = Vec::new();
        for (ours, steps) in self.summary.profiles.iter().zip(&tolerance.0) {
            let empty = Profile::empty(&ours.file_id, &ours.variable, vec![f64::NAN], 0);
            profiles.push(Profile { values: steps.clone(), ..empty });
        }
        profiles.sort_by(|a, b| a.key().cmp(&b.key()));
        Profiles { profiles, steps: self.summary.steps, ..Profiles::default() }
    }

    /// A stored tolerance, which has to cover every value of the reference.
    pub fn stored(&self, table: &Profiles) -> Result<Tolerance> {
        let (rows, mut tolerance) = (table.index(), Vec::new());
        for profile in &self.summary.profiles {
            let row = rows.get(&profile.key());
            let mut steps = row.map_or(Vec::new(), |row| row.values.clone());
            if row.is_some() || !profile.is_supplement() {
                steps.resize(self.summary.steps, [f64::NAN; 3]);
                require_cover(profile, &steps)?;
            }
            tolerance.push(steps);
        }
        ensure!(!tolerance.iter().all(Vec::is_empty), "it covers no variable; {DERIVE_AGAIN}");
        Ok(Tolerance(tolerance))
    }

    /// By profile, then by step: the largest deviations that pass.
    pub fn limits(&self, tolerance: &Tolerance, factor: f64) -> Vec<Vec<Triple>> {
        let mut limits = Vec::new();
        for (steps, &magnitude) in tolerance.0.iter().zip(&self.magnitudes) {
            let limit = Limit::new(steps.as_flattened(), magnitude, factor);
            limits.push(steps.iter().map(|step| step.map(|own| limit.of(own))).collect());
        }
        limits
    }

    /// The variables in which `member` is beyond `limits`.
    pub fn breaches<'a>(
        &'a self,
        member: &'a Distances,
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
        let (known, lengths) = (self.summary.index(), lengths(&self.summary));
        let mut names = BTreeSet::new();
        for profile in self.summary.profiles.iter().filter(|own| !own.is_supplement()) {
            let (file_id, variable) = profile.key();
            let supplement = format!("{SUPPLEMENT}{file_id}");
            if !known.contains_key(&(supplement.as_str(), variable))
                && (0..lengths[file_id]).any(|step| profile.at(step).any(hides_cells))
            {
                names.insert(variable);
            }
        }
        let names = Vec::from_iter(names);
        (!names.is_empty()).then(|| {
            format!(
                "WARNING: in the reference, NaN or a fill value hides levels of {}; where these have \
                 valid cells, tables and tolerances made again with probe check them",
                names.join(", ")
            )
        })
    }
}

/// Refuses tolerances that are unusable where the profile has a value.
fn require_cover(profile: &Profile, tolerances: &[Triple]) -> Result<()> {
    for (step, tolerances) in tolerances.iter().enumerate() {
        for (at, &tolerance) in tolerances.iter().enumerate() {
            if !is_usable(tolerance) && profile.at(step).any(|values| !values[at].is_nan()) {
                let value = if tolerance.is_nan() { "no value" } else { &tolerance.to_string() };
                bail!("it has {value} for {} at step {step}; {DERIVE_AGAIN}", profile.name());
            }
        }
    }
    Ok(())
}

pub fn is_usable(tolerance: f64) -> bool {
    (0.0..f64::INFINITY).contains(&tolerance)
}

/// How many steps each file id has. A shorter one ends in empty cells, which hide nothing.
fn lengths(summary: &Profiles) -> HashMap<&str, usize> {
    let mut lengths: HashMap<&str, usize> = HashMap::new();
    for profile in &summary.profiles {
        let last = (0..profile.steps()).rfind(|&step| profile.at(step).any(|v| !v[MIN].is_nan()));
        let length = lengths.entry(&profile.file_id).or_default();
        *length = last.map_or(0, |last| last + 1).max(*length);
    }
    lengths
}

fn hides_cells(values: &Triple) -> bool {
    values[MIN].is_nan() || (magnitude(values) >= MARKER && values[MIN] != values[MAX])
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
    let levels = profile.values.iter().filter(|values| !values[MIN].is_nan());
    let mut extremes = levels.clone().flat_map(|values| [values[MIN], values[MAX]]);
    let is_float32 = extremes.clone().all(|value| f64::from(value as f32) == value)
        && extremes.any(|value| value.fract() != 0.0);
    let step = if is_float32 { f32::EPSILON.into() } else { ROUNDING };
    std::array::from_fn(|at| {
        let sizes =
            levels.clone().map(|values| step * magnitude(values) / (1.0 + values[at].abs()));
        sizes.fold(0.0, f64::max)
    })
}
