//! The observed order of convergence of one variable.
//!
//! If a run with step h has the error C hᵖ, the difference between it and a run that is r times
//! finer is C hᵖ (1 − r⁻ᵖ). So each difference is rᵖ times the next, and has the same pattern
//! (Richardson). The stats tables are enough to see both, since means and sketches are linear.

use crate::outcome::identity::Convergence;

/// How far below the expected order a sound scheme may be at a finite step, for orders from 1.
const SHORTFALL: f64 = 0.2;
/// A symmetric scheme gains two orders. More than this is a coarse run that was nearly unstable.
const EXCESS: f64 = 2.5;
/// By how much the order may still move from one refinement to the next.
const DRIFT: f64 = 0.3;
/// The least cosine of the angle between two differences that have the same pattern.
const ALIKE: f64 = 0.8;

/// One run's numbers less the next finer run's.
pub(super) struct Refinement {
    /// Scaled so that their Euclidean norm is the root mean square over the cells.
    pub parts: Vec<f64>,
    /// The norm that rounding alone may reach.
    pub rounding: f64,
}

impl Refinement {
    pub fn size(&self) -> f64 {
        self.parts.iter().fold(0.0, |norm, part| part.hypot(norm))
    }

    fn is_rounding(&self) -> bool {
        self.size() <= self.rounding
    }

    fn cosine(&self, other: &Self) -> f64 {
        let (ours, theirs) = (self.size(), other.size());
        self.parts.iter().zip(&other.parts).map(|(a, b)| a / ours * (b / theirs)).sum()
    }
}

/// The order and what it shows. `changes` go from coarse to fine, each by `ratio`.
pub(super) fn judge(
    changes: &[Refinement],
    ratio: f64,
    expected: f64,
) -> (Option<f64>, Convergence) {
    let last = changes.iter().rposition(|change| !change.is_rounding()).unwrap_or(0);
    let order_at = |place: usize| {
        let coarse = &changes[place.checked_sub(1)?];
        Some((coarse.size().max(coarse.rounding) / changes[place].size()).log(ratio))
    };
    let Some(order) = order_at(last) else { return (None, Convergence::Rounding) };
    let is_settled = changes[last - 1].cosine(&changes[last]) >= ALIKE
        && order <= expected + EXCESS
        && order_at(last - 1).is_none_or(|before| (order - before).abs() <= DRIFT);
    let verdict = match order >= expected - SHORTFALL * expected.min(1.0) {
        true if is_settled => Convergence::Converges,
        true => Convergence::NotAsymptotic,
        false => Convergence::TooSlow,
    };
    (Some(order), verdict)
}

#[cfg(test)]
mod tests {
    use super::*;
    use Convergence::{Converges, NotAsymptotic, Rounding, TooSlow};

    fn verdict(sizes: &[f64]) -> Convergence {
        let changes = sizes.iter().map(|&size| Refinement { parts: vec![size], rounding: 1e-13 });
        judge(&Vec::from_iter(changes), 2.0, 2.0).1
    }

    #[test]
    fn only_a_settled_order_converges() {
        assert_eq!(verdict(&[4.0, 1.0]), Converges);
        assert_eq!(verdict(&[4e-200, 1e-200]), Rounding);
        assert_eq!(verdict(&[4e200, 1e200]), Converges);
        assert_eq!(verdict(&[4.0, 1.0, 0.0]), Converges);
        assert_eq!(verdict(&[4.0, 0.0]), Rounding);
        assert_eq!(verdict(&[0.0, 1.0]), TooSlow);
        assert_eq!(verdict(&[4.0, 1.0, 0.5]), TooSlow);
        assert_eq!(verdict(&[4.0, -1.0]), NotAsymptotic);
        assert_eq!(verdict(&[1e3, 1.0]), NotAsymptotic);
        assert_eq!(verdict(&[32.0, 4.0, 1.0]), NotAsymptotic);
        assert_eq!(verdict(&[f64::NAN, 1.0]), TooSlow);
        assert_eq!(verdict(&[4.0, f64::INFINITY]), TooSlow);
    }
}
