//! The attributes of two runs. Those that hold numbers count, and other text is only named.

use anyhow::Result;
use serde::Serialize;

use super::Allowances;
use crate::formats::run::stated::Stated;
use crate::formats::statements::Kind;
use crate::stats::{Change, Table};

/// How the attributes of run B differ from those of run A.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Attributes {
    /// Those that hold numbers, and whatever else a baseline judges.
    pub differing: Vec<Change>,
    pub within_bounds: Vec<Change>,
    /// These do not count, since text holds dates, paths and versions.
    pub text: Vec<Change>,
}

impl Attributes {
    pub(super) fn of([a, b]: [&Table; 2], allowances: &Allowances) -> Result<Self> {
        let mut found = Self::default();
        for change in a.changes(b)? {
            let list = match () {
                // It has been compared as a variable.
                () if a.find(&change.stream, &change.name).is_some() => continue,
                () if is_within(&change, allowances) => &mut found.within_bounds,
                () if change.any(|own| own.is_judged || own.is_numeric()) => &mut found.differing,
                () if change.any(|own| own.kind == Kind::Text) => &mut found.text,
                // The digest of free text stands for its integers.
                () => continue,
            };
            list.push(change);
        }
        Ok(found)
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

fn is_within(change: &Change, allowances: &Allowances) -> bool {
    let [Some(a), Some(b)] = &change.values else { return false };
    let allowance = allowances.of(&change.name, a.is_real());
    if allowance.is_exact() || !a.is_numeric() || a.kind != b.kind {
        return false;
    }
    let files = a.values.len().max(b.values.len());
    let numbers = |own: &Stated| {
        let each =
            own.values.iter().cycle().take(if own.values.len() == 1 { files } else { own.files });
        Vec::from_iter(each.flat_map(|value| own.numbers(value)))
    };
    let (ours, theirs, exceeded) = (numbers(a), numbers(b), allowance.exceeded());
    ours.len() == theirs.len()
        && ours.into_iter().zip(theirs).all(|(x, y)| {
            x.to_bits() == y.to_bits()
                || (x - y).is_finite() && !exceeded((x - y).abs(), x.abs(), ulps(a.kind, x, y))
        })
}

fn ulps(kind: Kind, a: f64, b: f64) -> u64 {
    let [x, y] = [a, b].map(|value| {
        let steps = match kind {
            Kind::Float32 => (value.abs() as f32).to_bits().into(),
            Kind::Float64 => value.abs().to_bits().into(),
            _ => value.abs() as i128,
        };
        if value < 0.0 { -steps } else { steps }
    });
    // The two differ, even if float64 has rounded that away.
    x.abs_diff(y).clamp(1, u64::MAX.into()) as u64
}
