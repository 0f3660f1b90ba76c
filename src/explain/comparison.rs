//! Finding a failing variable in both runs, and examining it.

use anyhow::{Context, Result, ensure};

use super::layer::Layer;
use super::marked::Marked;
use super::projection::Projection;
use super::survey::{Cell, CellSurvey, Rounding};
use super::{
    Examined, IndexedCell, Pattern, RunOutput, Side, Start, mask, place, roughness, values,
};
use crate::check::VariableVerdict;
use crate::experiment::Precision;
use crate::formats::Axis;
use crate::formats::run::RunFiles;
use crate::stats::{Series, Table, align_at};
use crate::tolerance::{Scale, Statistic};

/// Both runs, each with its partner for every series of the baseline.
pub struct Runs<'a> {
    expected: &'a Table,
    pub reference: RunFiles,
    candidate: RunFiles,
    partners: [Vec<Option<&'a Series>>; 2],
}

impl<'a> Runs<'a> {
    pub fn open(
        expected: &'a Table,
        reference: &RunOutput<'a>,
        candidate: &RunOutput<'a>,
    ) -> Result<Self> {
        // The verdicts have settled which types are allowed.
        let partners = |own: &RunOutput<'a>| align_at(expected, own.table, Precision::Single);
        Ok(Self {
            expected,
            reference: RunFiles::open(reference.path, &reference.table.reading)?,
            candidate: RunFiles::open(candidate.path, &candidate.table.reading)?,
            partners: [partners(reference)?.partners, partners(candidate)?.partners],
        })
    }

    /// The baseline's series that the reference has, each with the reference's.
    fn known(&self) -> impl Iterator<Item = (&'a Series, &'a Series)> {
        let pairs = self.expected.series.iter().zip(&self.partners[0]);
        pairs.filter_map(|(expected, ours)| Some((expected, (*ours)?)))
    }

    pub fn is_exact(&self) -> bool {
        self.known().all(|(expected, ours)| !expected.has_other_bits(ours))
    }

    /// `None` for numbers that are in no field of both runs.
    pub fn comparison(&'a self, verdict: &'a VariableVerdict) -> Option<FailingVariable<'a>> {
        let is_it = |own: &Series| own.stream == verdict.stream && own.variable == verdict.variable;
        let at = self.expected.series.iter().position(is_it)?;
        let (expected, step) = (&self.expected.series[at], verdict.first?.step);
        let (ours, theirs) = (self.partners[0][at]?, self.partners[1][at]?);
        let comparison = FailingVariable { runs: self, verdict, step, expected, ours, theirs };
        comparison.layers(step).is_ok().then_some(comparison)
    }
}

/// A variable that fails, as the baseline, the reference and the candidate have it.
pub struct FailingVariable<'a> {
    pub runs: &'a Runs<'a>,
    pub verdict: &'a VariableVerdict,
    /// The first that fails.
    pub step: usize,
    pub expected: &'a Series,
    ours: &'a Series,
    pub theirs: &'a Series,
}

impl<'a> FailingVariable<'a> {
    pub fn layers(&self, step: usize) -> Result<(Layer<'a>, Layer<'a>)> {
        let ours = layer(&self.runs.reference, self.expected, self.ours, step);
        let theirs = layer(&self.runs.candidate, self.expected, self.theirs, step);
        let changed = || format!("the files of {} have changed", self.expected.variable);
        let (ours, theirs) = ours.zip(theirs).with_context(changed)?;
        let shape = |own: &Layer| Vec::from_iter(own.grid.0.iter().map(|along| along.len));
        let is_whole = [ours.grid.levels(), ours.grid.columns()]
            == [self.expected.levels(), self.expected.cells()];
        ensure!(is_whole && shape(&ours) == shape(&theirs), changed());
        Ok((ours, theirs))
    }

    /// A cell may differ by as much as the root mean square of its level may.
    pub fn rounding(&self) -> Rounding {
        let (scale, found) = (Scale::of(self.expected)[self.step], &self.verdict.steps[self.step]);
        let limits = self.expected.at(self.step).iter().map(|row| {
            let size = scale.of_level(row);
            let limit = found.limit[Statistic::Field].min(found.limit[Statistic::Level] * size);
            limit.max(f64::EPSILON * size)
        });
        Rounding {
            limits: limits.collect(),
            columns: self.expected.cells(),
            mask_moves: found.deviation[Statistic::Cells] <= found.limit[Statistic::Cells],
        }
    }

    pub fn examine(&self) -> Result<Examined> {
        let ((ours, theirs), rounding) = (self.layers(self.step)?, self.rounding());
        let survey = CellSurvey::read(&ours, &theirs, &rounding)?;
        let Cell { position, reference, candidate, .. } = survey.furthest;
        let level = position / rounding.columns;
        let index =
            ours.grid.0.iter().map(|own| (own.name.clone(), own.first + own.index(position)));
        let first = Start {
            stream: self.expected.stream.clone(),
            variable: self.expected.variable.clone(),
            units: self.expected.units.clone(),
            step: self.step,
            cells: survey.cells,
            differing: survey.differing.count,
            core: survey.core.count,
            invalid: survey.invalid,
            furthest: IndexedCell {
                index: index.collect(),
                level,
                reference,
                candidate,
                limit: rounding.limits[level],
            },
        };
        Ok(Examined { first, patterns: self.patterns(&survey, &ours)? })
    }

    /// A place names a loop, and so comes before what happened to the values there.
    fn patterns(&self, survey: &CellSurvey, ours: &Layer) -> Result<Vec<Pattern>> {
        let (sets, run) = (Marked::of(survey), &self.runs.reference);
        let is_mesh = ours.grid.along(Axis::Horizontal).len() == 1;
        let map = if is_mesh { Projection::by_coordinates(run, ours)? } else { None };
        let mut patterns = place::find(&sets, map.as_ref());
        // An error that follows the flow fades inwards. One that keeps to one line is a loop's bound.
        if let Some(Pattern::Edge { sides, evidence, .. }) = patterns.first()
            && !matches!(sides[..], [Side { width: Some(1), .. }])
            && let Some(marked) = sets.iter().find(|own| own.among == evidence.among)
            && roughness::explains(marked, ours)?
        {
            patterns.remove(0);
        }
        patterns.extend(values::find(survey, &|later, positions| {
            let step = self.step.checked_add_signed(later);
            let found = step.and_then(|step| layer(run, self.expected, self.ours, step));
            found.map(|own| own.gather(positions)).transpose()
        })?);
        patterns.extend(mask::find(&sets, &self.masks(ours))?);
        let is_most = 2 * survey.differing.count > survey.field.count && survey.cells > 1;
        if patterns.is_empty() {
            patterns.push(if is_most { Pattern::Everywhere } else { Pattern::None });
        }
        Ok(patterns)
    }

    /// The reference's fields on this grid: those of this step, and constant ones. Not all are read,
    /// so the likeliest come first: those of this savepoint, and then classes and constants.
    fn masks(&self, ours: &Layer) -> Vec<Layer<'a>> {
        let mut known = Vec::from_iter(self.runs.known());
        known.sort_by_key(|(own, _)| {
            (group(own) != group(self.expected), !own.is_integer(), own.steps.len() > 1)
        });
        let masks = known.into_iter().filter_map(|(own, found)| {
            let has_same_steps =
                own.stream == self.expected.stream && own.steps.len() == self.expected.steps.len();
            let step =
                if has_same_steps { self.step } else { (own.steps.len() == 1).then_some(0)? };
            mask::may_be_mask(own, step).then(|| layer(&self.runs.reference, own, found, step))?
        });
        masks.filter(|own| own.grid.covers(&ours.grid)).take(mask::MOST_MASKS).collect()
    }
}

fn group(series: &Series) -> Option<&str> {
    series.variable.rsplit_once('/').map(|(group, _)| group)
}

/// What `run` has for a `step` of the baseline's series `expected`, whose partner is `found`.
fn layer<'a>(
    run: &'a RunFiles,
    expected: &Series,
    found: &Series,
    step: usize,
) -> Option<Layer<'a>> {
    // One step of a constant field may stand for several, of which one has changed.
    let pairs = expected.step_pairs(found).filter(|pair| pair.0 == step);
    let (_, own) =
        pairs.min_by_key(|pair| expected.steps[step].digest == found.steps[pair.1].digest)?;
    Layer::find(run, &found.stream, &found.variable, own)
}
