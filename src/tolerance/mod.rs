//! From a reference and its perturbed members to a baseline.
//!
//! A second run of the reference (`twin`) and the members (`survey`) show what is volatile,
//! and which attributes are answers (`stated`).
//! Each member is reduced to its [`Deviation`]s from the reference (`deviation`), and the ensemble
//! is vetted (`validation`, `outliers`, `marker`). The largest deviations, smoothed (`onset`) and floored
//! (`floors`), are the spread (`rule`). `safeguard` covers two things that a spread cannot see.
//! `reliability`, `sensitivity` and `selection` say what that spread can promise.

mod advice;
mod deviation;
mod floors;
mod labels;
#[cfg(test)]
mod made_up;
mod marker;
mod measures;
mod onset;
mod outliers;
mod reliability;
mod rule;
mod safeguard;
mod scale;
mod selection;
mod sensitivity;
mod stated;
mod survey;
mod twin;
mod validation;

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::experiment::acceptance::DEFAULT_FACTOR;
use crate::experiment::{Fingerprint, Precision};
use crate::formats::parallel;
use crate::stats::{Role, Series, Table, align_at, keep};
pub(crate) use advice::how_to_ignore;
pub use deviation::{Deviation, Located, deviations, row_deviation};
pub(crate) use floors::uniform;
pub(crate) use marker::Marker;
pub use measures::{Measures, Statistic, ratio};
pub use reliability::{FalseAlarms, Reliability, Weakness, members_for};
pub use rule::{Envelope, Rule, is_exact};
use safeguard::Observed;
pub use safeguard::{Breach, Safeguard};
pub use scale::Scale;
pub use selection::Selection;
pub use sensitivity::{Assessment, Sensitivity, sensitivity};
use stated::Answer;
use survey::{MemberEvidence, Survey};
pub use twin::{ReferenceChanged, Twin};

/// A value for each step of each series of the reference, in the table's order.
pub type ByStep<T> = Vec<Vec<T>>;

/// The name of the reference's second run.
pub const TWIN: &str = "twin";

/// All that a check needs.
#[derive(Clone, Debug)]
pub struct Baseline {
    /// The version of the files that it was read from; [`Self::FORMAT`] if it was just derived.
    pub format: u32,
    pub reference: Table,
    pub spread: ByStep<Measures>,
    pub safeguards: Vec<Safeguard>,
    /// The fields that change with time, and that no member moves.
    pub unreached: Vec<String>,
    pub provenance: Provenance,
    pub reliability: Reliability,
}

/// A baseline with each member's deviations, from which any rule can derive it again.
#[derive(Clone, Debug)]
pub struct Derived {
    pub baseline: Baseline,
    pub deviations: Vec<ByStep<Deviation>>,
}

/// What a baseline was made from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Provenance {
    /// The relative size of the noise in the members' input.
    pub amplitude: f64,
    /// The factor that the reliability is stated for, and that a check uses unless told another.
    pub factor: f64,
    pub members: Vec<Member>,
    /// Of the executable, inputs and settings, if an experiment ran them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<Fingerprint>,
}

/// One perturbed run, or one run of a sound build.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seed: Option<u64>,
}

impl Member {
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), seed: None }
    }
}

impl Provenance {
    pub fn new(members: Vec<Member>, amplitude: f64) -> Self {
        Self { amplitude, factor: DEFAULT_FACTOR, members, fingerprint: None }
    }

    pub fn validate(&self) -> Result<()> {
        // The amplitude is a floor of every limit, so a slip such as 1e14 would pass anything.
        ensure!(
            self.amplitude > 0.0 && self.amplitude <= 1e-2,
            "the amplitude must be above 0 and at most 1e-2, not {:e}",
            self.amplitude
        );
        ensure!(
            self.factor > 0.0 && self.factor.is_finite(),
            "the factor must be a finite number above 0, not {}",
            self.factor
        );
        ensure!(!self.members.is_empty(), "an ensemble needs at least one member; 10 are usual");
        Ok(())
    }
}

/// A reference, and how far each member is from it.
#[derive(Clone, Debug)]
pub struct MeasuredEnsemble {
    pub reference: Table,
    pub provenance: Provenance,
    /// In the order of the members.
    pub deviations: Vec<ByStep<Deviation>>,
    pub safeguards: Vec<Safeguard>,
}

impl MeasuredEnsemble {
    /// `load` gives the table of a member, by position. Only a few are in memory at a time.
    /// A member that is incomplete or turned non-finite is an error.
    ///
    /// `twin` is a second run of the reference. If it does not repeat the reference's numbers,
    /// it becomes the last member.
    pub fn measure_with_twin(
        mut reference: Table,
        twin: Option<&Table>,
        mut provenance: Provenance,
        load: impl Fn(usize, &Member) -> Result<Table> + Sync,
    ) -> Result<Self> {
        provenance.validate()?;
        // An experiment knows its inputs, so all else is output that every run has to write.
        let is_by_hand = provenance.fingerprint.is_none();
        reference
            .inventory
            .files
            .iter_mut()
            .for_each(|file| file.optional = is_by_hand && file.auxiliary);
        let survey = Survey::new(&mut reference, twin)?;
        validation::reference(&reference)?;
        let mut scales: Vec<_> = reference.series.par_iter().map(Scale::of).collect();
        let mut found = Measured::new(scales.len());
        // Beside noise for single precision, a sound build of that precision may be a member.
        let precision = Precision::of_noise(provenance.amplitude);
        let measure = |name: &str, table: &Table| {
            Measured::member(name, &reference, &scales, &survey, table, precision)
        };
        let numbered: Vec<_> = provenance.members.iter().enumerate().collect();
        for member in parallel::in_groups(&numbered, |&(position, member)| {
            let mut table =
                load(position, member).with_context(|| format!("member {}", member.name))?;
            if table.is_newer_than(&reference) {
                table.narrow_to_format_1(&reference);
            }
            measure(&member.name, &table)
        }) {
            found.add(member?);
        }
        let members = provenance.members.len();
        if let Some(twin) = twin.filter(|_| !survey.is_reproducible()) {
            found.add(measure(TWIN, twin)?);
            provenance.members.push(Member::named(TWIN));
        }
        let Measured { mut deviations, mut observed, evidence } = found;
        let (stays, answers) =
            survey.settle(&mut reference, &evidence[..members], evidence.get(members))?;
        deviations.iter_mut().for_each(|member| keep(member, &stays));
        keep(&mut observed, &stays);
        keep(&mut scales, &stays);
        let safeguards = (reference.series.iter().zip(&scales).zip(observed))
            .filter(|((series, _), _)| series.role != Role::Label)
            .filter_map(|((series, scales), observed)| {
                observed.safeguard(series, scales, provenance.amplitude)
            })
            .collect();
        let mut ensemble = Self { reference, provenance, deviations, safeguards };
        answers.into_iter().for_each(|answer| ensemble.add(answer));
        Ok(ensemble)
    }

    fn add(&mut self, Answer { reference: ours, members }: Answer) {
        let series = &mut self.reference.series;
        let at = series
            .partition_point(|own| (&own.stream, &own.variable) < (&ours.stream, &ours.variable));
        let scales = Scale::of(&ours);
        for (all, theirs) in self.deviations.iter_mut().zip(&members) {
            let found = deviations(&ours, &scales, theirs);
            all.insert(at, found.iter().map(|own| own.deviation).collect());
        }
        series.insert(at, ours);
    }

    /// Applies the rule. An ensemble that could not catch a wrong build is an error.
    pub fn derive(self) -> Result<Derived> {
        let weaknesses = validation::ensemble(&self)?;
        let rule = Rule::new(&self.reference, self.provenance.amplitude);
        let spread = rule.spread(&rule.envelope(&self.deviations));
        validation::not_blind(&self, &spread)?;
        let reliability = Reliability::of(&self, &rule, weaknesses);
        let unreached = validation::unreached(&self);
        let Self { reference, provenance, deviations, safeguards } = self;
        Ok(Derived {
            baseline: Baseline {
                format: Baseline::FORMAT,
                reference,
                spread,
                safeguards,
                unreached,
                provenance,
                reliability,
            },
            deviations,
        })
    }
}

/// What some members show. `deviations` and `evidence` go by member, and `observed` by series.
struct Measured {
    deviations: Vec<ByStep<Deviation>>,
    evidence: Vec<MemberEvidence>,
    observed: Vec<Observed>,
}

impl Measured {
    fn new(series: usize) -> Self {
        Self {
            deviations: Vec::new(),
            evidence: Vec::new(),
            observed: vec![Observed::default(); series],
        }
    }

    fn member(
        name: &str,
        reference: &Table,
        scales: &ByStep<Scale>,
        survey: &Survey,
        table: &Table,
        precision: Precision,
    ) -> Result<Self> {
        let alignment =
            reference.ensure_text_like(table).and_then(|()| align_at(reference, table, precision));
        let mut alignment = alignment.with_context(|| format!("member {name}"))?;
        let evidence = survey.observe(reference, table, &mut alignment)?;
        let series =
            reference.series.iter().zip(scales).zip(validation::complete(name, alignment)?);
        let found = series.map(|((ours, scales), theirs)| {
            let found = validation::intact(name, ours, &deviations(ours, scales, theirs))?;
            let observed = Observed::of(ours, scales, theirs, &found);
            Ok((found, observed))
        });
        let (found, observed) = found.collect::<Result<_>>()?;
        Ok(Self { deviations: vec![found], evidence: vec![evidence], observed })
    }

    fn add(&mut self, more: Self) {
        self.deviations.extend(more.deviations);
        self.evidence.extend(more.evidence);
        self.observed.iter_mut().zip(more.observed).for_each(|(observed, more)| observed.add(more));
    }
}

impl From<Derived> for MeasuredEnsemble {
    fn from(Derived { baseline, deviations }: Derived) -> Self {
        let Baseline { reference, provenance, safeguards, .. } = baseline;
        Self { reference, provenance, deviations, safeguards }
    }
}

impl Baseline {
    /// The format that this probe derives.
    pub const FORMAT: u32 = 2;

    /// Whether every candidate gets the same verdict from both.
    pub fn has_numbers_of(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.reference, &other.reference);
        let same_series = |(a, b): (&Series, &Series)| {
            (&a.stream, &a.variable, &a.timing, a.role, a.storage, &a.steps)
                == (&b.stream, &b.variable, &b.timing, b.role, b.storage, &b.steps)
                && a.unlike(b).is_none()
                && bytemuck::cast_slice::<_, u64>(&a.rows)
                    == bytemuck::cast_slice::<_, u64>(&b.rows)
        };
        self.spread == other.spread
            && self.safeguards == other.safeguards
            && self.provenance.factor == other.provenance.factor
            && ours.inventory.digests().eq(theirs.inventory.digests())
            && ours.series.len() == theirs.series.len()
            && ours.series.iter().zip(&theirs.series).all(same_series)
    }
}
