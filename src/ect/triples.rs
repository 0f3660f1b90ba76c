//! The rule: three runs fail if at least three components are each out in two of them.

use nalgebra::DMatrix;

pub const COMPONENTS_TO_FAIL: usize = 3;
/// More than three runs fail if more than this share of their triples do.
pub const FAILING_SHARE: f64 = 0.1;

/// Every choice of three among `runs`.
pub fn triples(runs: usize) -> impl Iterator<Item = [usize; 3]> {
    (0..runs).flat_map(|c| (0..c).flat_map(move |b| (0..b).map(move |a| [a, b, c])))
}

/// The triple fails at any bound below this. `scores` has a row for each run.
pub fn critical_sigma(scores: &DMatrix<f64>, runs: [usize; 3]) -> f64 {
    let mut largest = [0.0; COMPONENTS_TO_FAIL];
    for component in 0..scores.ncols() {
        let [a, b, c] = runs.map(|run| scores[(run, component)].abs());
        // Two are beyond a bound exactly if the middle one is.
        let middle = a.min(b).max(a.max(b).min(c));
        if middle > largest[0] {
            largest[0] = middle;
            largest.sort_unstable_by(f64::total_cmp);
        }
    }
    largest[0]
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn the_critical_bound_agrees_with_counting() {
        let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        let scores = DMatrix::<f64>::from_fn(12, 9, |_, _| random.random_range(-3.0..3.0));
        assert_eq!(triples(12).count(), 220);
        for (runs, sigma) in triples(12).flat_map(|runs| [1.0, 1.8, 2.4].map(|sigma| (runs, sigma)))
        {
            let is_out = |component: &usize| {
                runs.iter().filter(|&&run| scores[(run, *component)].abs() > sigma).count() >= 2
            };
            assert_eq!((0..9).filter(is_out).count() >= 3, critical_sigma(&scores, runs) > sigma);
        }
    }
}
