//! How far ahead each step looks for its spread.
//!
//! Members leave the reference at slightly different times, so every step after the start looks
//! one step ahead. A threshold in the physics calls for more. It flips at random, at a rate in
//! proportion to the noise in the state, and the deviation then jumps by orders. Let the exposure
//! be the integral of the spread over time. A new run flips before the first of n members with
//! probability 1 / (n + 1), and before a share ε of that exposure with probability ε / (n + ε).

/// A deviation has jumped if it is this many times both the spread before and the closest member's.
/// Noise that grows smoothly differs between members by a few times, and a flip by many orders.
const JUMP: f64 = 100.0;
/// ε above: it leaves 1% of false alarms from flips with 10 members.
const EXPOSURE_SHARE: f64 = 0.1;

/// For each step, by how many steps. `largest` and `least` give the members' deviation at a step,
/// and `intervals` the time since the one before.
pub fn leads(
    intervals: &[f64],
    first_looks_ahead: bool,
    largest: impl Fn(usize) -> f64,
    least: impl Fn(usize) -> f64,
) -> Vec<usize> {
    let mut leads = vec![1; intervals.len()];
    leads[0] = first_looks_ahead.into();
    let mut exposure = vec![0.0];
    for step in 1..intervals.len() {
        if largest(step) > JUMP * largest(step - 1).max(least(step)) {
            let likely =
                exposure.partition_point(|&so_far| so_far < EXPOSURE_SHARE * exposure[step - 1]);
            // Half of the steps before the jump stay sharp, or nothing would see the model at work.
            let from = likely.max(step.div_ceil(2)).max(2).min(step);
            leads[from] = leads[from].max(step - from);
        }
        exposure.push(
            exposure[step - 1] + intervals[step] * largest(step - 1).sqrt() * largest(step).sqrt(),
        );
    }
    // What follows the jump comes earlier too.
    (1..leads.len()).for_each(|step| leads[step] = leads[step].max(leads[step - 1]));
    leads
}

#[cfg(test)]
mod tests {
    use super::*;

    fn leads_of(largest: &[f64], least: &[f64]) -> Vec<usize> {
        leads(&vec![1.0; largest.len()], false, |step| largest[step], |step| least[step])
    }

    #[test]
    fn only_a_jump_in_some_members_looks_further_than_one_step() {
        let (calm, flip) = ([1.0; 8], [1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1e5]);
        assert_eq!(leads_of(&calm, &calm), [0, 1, 1, 1, 1, 1, 1, 1]);
        assert_eq!(leads_of(&flip, &flip), [0, 1, 1, 1, 1, 1, 1, 1]);
        assert_eq!(leads_of(&flip, &calm), [0, 1, 1, 1, 3, 3, 3, 3]);
        // Where noise grows fast, nearly all of the exposure is in the last step.
        let growing = [1.0, 20.0, 4e2, 8e3, 1.6e5, 3.2e6, 6.4e7, 1e13];
        assert_eq!(leads_of(&growing, &calm), [0, 1, 1, 1, 1, 1, 1, 1]);
    }
}
