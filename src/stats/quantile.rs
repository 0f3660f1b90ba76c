//! Quantiles that are among the values, so that an infinite one cannot spoil its neighbour.

/// The least value that `share` of all do not exceed. NaN if there are none.
pub fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    let values = Vec::from_iter(values);
    let rank = ((values.len() as f64 * share).ceil() as usize).max(1) - 1;
    ranked(values, rank).unwrap_or(f64::NAN)
}

/// Of an even number of values, the larger of the two in the middle.
pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let values = Vec::from_iter(values);
    let rank = values.len() / 2;
    ranked(values, rank)
}

fn ranked(mut values: Vec<f64>, rank: usize) -> Option<f64> {
    (!values.is_empty()).then(|| *values.select_nth_unstable_by(rank, f64::total_cmp).1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_even_count_has_a_lower_and_an_upper_middle() {
        let values = [4.0, 1.0, f64::INFINITY, 2.0];
        assert_eq!((quantile(values, 0.5), median(values)), (2.0, Some(4.0)));
        assert_eq!([0.0, 1.0].map(|share| quantile(values, share)), [1.0, f64::INFINITY]);
        assert!(quantile([], 0.5).is_nan() && median([]).is_none());
    }
}
