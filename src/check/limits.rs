//! A variable's limits: factor × spread, and whatever the user has loosened.

use anyhow::Result;

use super::StepVerdict;
use crate::experiment::Precision;
use crate::experiment::acceptance::{Acceptance, Override};
use crate::formats::Scalar;
use crate::formats::run::Patterns;
use crate::stats::{Series, Storage, has_single_digits};
use crate::tolerance::{Marker, Measures, Scale, uniform};

const SINGLE_EPSILON: f64 = f32::EPSILON as f64;
/// Beyond this, a date or a count hardly ever fits a float32 by chance.
const LARGEST_COUNT: f64 = 1e10;

/// A pattern for `VARIABLE` or `STREAM:VARIABLE`.
pub struct Selector(Patterns, bool);

impl Selector {
    pub fn new(pattern: &str) -> Result<Self> {
        Ok(Self(Patterns::names(&[pattern])?, pattern.contains(':')))
    }

    pub fn matches(&self, stream: &str, variable: &str) -> bool {
        self.0.matches(variable) || self.1 && self.0.matches(&format!("{stream}:{variable}"))
    }
}

pub struct LimitRules<'a> {
    factor: f64,
    precision: Precision,
    waived: Vec<Selector>,
    single_precision: Vec<Selector>,
    overrides: Vec<(Selector, &'a Override)>,
}

impl<'a> LimitRules<'a> {
    pub fn new(acceptance: &'a Acceptance, factor: f64) -> Result<Self> {
        let waived = acceptance.waive.iter().map(|waiver| Selector::new(&waiver.variable));
        let single = acceptance.single_precision.iter().map(|pattern| Selector::new(pattern));
        let overrides =
            acceptance.overrides.iter().map(|own| Ok((Selector::new(&own.variable)?, own)));
        Ok(Self {
            factor,
            precision: acceptance.precision,
            waived: waived.collect::<Result<_>>()?,
            single_precision: single.collect::<Result<_>>()?,
            overrides: overrides.collect::<Result<_>>()?,
        })
    }

    pub fn waives(&self, stream: &str, variable: &str) -> bool {
        self.waived.iter().any(|selector| selector.matches(stream, variable))
    }

    /// All that applies to one variable.
    pub fn of(&self, ours: &Series, theirs: &Series) -> LimitRule {
        let applies = |selector: &Selector| selector.matches(&ours.stream, &ours.variable);
        let overrides = self.overrides.iter().filter(|(selector, _)| applies(selector));
        let largest = |value: fn(&Override) -> Option<f64>| {
            overrides.clone().filter_map(|(_, loosened)| value(loosened)).fold(0.0, f64::max)
        };
        let factor = self.factor.max(largest(|loosened| loosened.factor));
        let (absolute, relative) =
            (largest(|loosened| loosened.absolute), largest(|loosened| loosened.relative));
        let rounding = match theirs.storage {
            _ if self.single_precision.iter().any(applies) && !ours.is_integer() => SINGLE_EPSILON,
            // Only coordinates, and fields of a declared precision, get this far in another type.
            Storage::Plain(scalar) if theirs.storage != ours.storage => {
                scalar.epsilon().max(SINGLE_EPSILON)
            }
            _ if self.precision == Precision::Single && is_widened(theirs) => SINGLE_EPSILON,
            _ => 0.0,
        };
        LimitRule { factor, absolute, relative, rounding }
    }
}

/// Whether the values were computed in float32 and written as float64.
fn is_widened(series: &Series) -> bool {
    let valid = series.rows.iter().filter(|row| row.valid > 0);
    let mut extremes = valid.flat_map(|row| [row.min, row.max]);
    series.storage == Storage::Plain(Scalar::F64)
        && extremes.clone().all(|value| f64::from(value as f32) == value)
        && extremes.any(|value| has_single_digits(value) || value.abs() > LARGEST_COUNT)
}

/// How one variable's spread becomes a limit.
#[derive(Clone, Copy)]
pub struct LimitRule {
    factor: f64,
    absolute: f64,
    relative: f64,
    /// A further floor of the spread, as a fraction of the values.
    rounding: f64,
}

impl LimitRule {
    /// For a value that is judged by its own magnitude.
    pub fn limit(self, scale: &Scale, magnitude: f64, spread: f64) -> f64 {
        (self.factor * spread.max(self.rounding * magnitude)).max(self.overridden(scale))
    }

    fn overridden(self, scale: &Scale) -> f64 {
        self.absolute.max(self.relative * scale.magnitude)
    }

    /// For each step of the reference.
    pub fn limits(self, ours: &Series, scales: &[Scale], spread: &[Measures]) -> Vec<Measures> {
        let Self { factor, rounding, .. } = self;
        // Like every floor, that of float32 comes from the values and not from a marker beside them.
        let marker = (rounding > 0.0).then(|| Marker::evident(ours)).flatten();
        let largest = marker.map_or(f64::INFINITY, |marker| marker.rest);
        let limit = |(step, (spread, scale)): (usize, (&Measures, &Scale))| {
            let allowed = self.overridden(scale);
            let smallest_level = || {
                ours.at(step).iter().map(|row| scale.of_level(row)).fold(f64::INFINITY, f64::min)
            };
            let overridden =
                uniform(allowed, if allowed > 0.0 { allowed / smallest_level() } else { 0.0 });
            let limit = spread
                .max(uniform(rounding * scale.magnitude.min(largest), rounding))
                .scaled(factor)
                .max(overridden);
            // A deviation that overflowed is the largest float, and must stay above every limit.
            Measures(limit.0.map(|limit| limit.min(1e300)))
        };
        spread.iter().zip(scales).enumerate().map(limit).collect()
    }
}

/// Whether a failure in a variable that is stored as float32 stays below one of its steps.
pub fn within_single_precision(ours: &Series, scales: &[Scale], steps: &[StepVerdict]) -> bool {
    let within = |(step, scale): (&StepVerdict, &Scale)| {
        step.deviation
            .worst(&step.limit.max(uniform(SINGLE_EPSILON * scale.magnitude, SINGLE_EPSILON)))
            .1
            <= 1.0
    };
    ours.storage == Storage::Plain(Scalar::F32) && steps.iter().zip(scales).all(within)
}
