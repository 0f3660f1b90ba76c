//! Which parts of a bad build make it fail. A *set* lists the parts that are taken from the bad
//! build, in order; all others are taken from the good one.
//!
//! The search finds a smallest set that fails, takes it out, and goes on until the rest passes.
//! Each part of such a set costs one binary search, so k culprits among n parts cost about k log n
//! runs. Unlike LLNL's FLiT, it does not assume that each culprit fails alone.

use std::collections::VecDeque;

use anyhow::Result;

use super::binary_search::first_failure;
use super::point::Answer;

/// Narrowing ends once this many parts have proved necessary.
const LARGEST_GROUP: usize = 16;
/// The most subsets to try of a group whose parts do not all link alone.
const MOST_SUBSETS: usize = 256;

/// The most runs to spend on groups that may fail only by being mixed.
const MOST_ACQUITTALS: usize = 16;

/// Judges sets.
pub(super) trait Oracle {
    /// How many sets it takes at once.
    fn width(&self) -> usize;
    fn ask(&mut self, sets: &[Vec<usize>]) -> Result<Vec<Answer>>;
    /// Hears how many parts the search for the next culprit has left.
    fn narrowed(&mut self, _suspects: usize) {}
    fn found(&mut self, _group: &[usize]) {}
}

#[derive(Debug, Default, PartialEq)]
pub(super) struct Culprits {
    pub groups: Vec<FailingSet>,
    /// The parts that cannot be judged without a culprit.
    pub untested: Vec<usize>,
    /// These pass together.
    pub innocent: Vec<usize>,
}

/// A set that fails.
#[derive(Debug, PartialEq)]
pub(super) struct FailingSet {
    pub parts: Vec<usize>,
    /// Without any one of its parts it passes. If not, some of them may be innocent.
    pub all_needed: bool,
}

/// The culprits among `parts` parts, given that the empty set passes.
pub(super) fn find(parts: usize, oracle: &mut impl Oracle) -> Result<Culprits> {
    let mut found = Culprits::default();
    let mut rest = Vec::from_iter(0..parts);
    loop {
        let taken_out = match oracle.ask(std::slice::from_ref(&rest))?[0] {
            Answer::Passes => return acquit(Culprits { innocent: rest, ..found }, oracle),
            Answer::Fails => {
                let parts = narrow(&rest, oracle, <[_]>::to_vec, |answer| answer == Answer::Fails)?;
                let group = shrink(parts, oracle)?;
                oracle.found(&group.parts);
                let parts = group.parts.clone();
                found.groups.push(group);
                parts
            }
            Answer::Unknown => {
                let others = |parts: &[usize]| without(&rest, parts);
                let parts = narrow(&rest, oracle, others, |answer| answer != Answer::Unknown)?;
                found.untested.extend(&parts);
                parts
            }
        };
        rest = without(&rest, &taken_out);
    }
}

/// Drops the groups that pass among the bad build's other parts. They fail only because they do not
/// fit the good build, as when a derived type has changed. It looks for the fewest groups whose
/// removal makes the bad build pass.
fn acquit(mut found: Culprits, oracle: &mut impl Oracle) -> Result<Culprits> {
    let groups = Vec::from_iter(0..found.groups.len());
    let choices = Vec::from_iter(subsets(&groups).take(MOST_ACQUITTALS));
    for choices in choices.chunks(oracle.width()) {
        let sets = Vec::from_iter(choices.iter().map(|guilty| found.innocent_with_all_but(guilty)));
        if let Some(at) = oracle.ask(&sets)?.iter().position(|&answer| answer == Answer::Passes) {
            found.innocent = sets[at].clone();
            found.groups.retain(|group| !sets[at].contains(&group.parts[0]));
            break;
        }
    }
    Ok(found)
}

impl Culprits {
    fn innocent_with_all_but(&self, guilty: &[usize]) -> Vec<usize> {
        let others = self.groups.iter().enumerate().filter(|(place, _)| !guilty.contains(place));
        let parts = others.flat_map(|(_, group)| &group.parts).chain(&self.innocent);
        let mut set = Vec::from_iter(parts.copied());
        set.sort_unstable();
        set
    }
}

/// A few of `candidates` whose `set` has a `wanted` answer, given that all do and none do not.
/// The shortest beginning of the list that is enough ends in a part that is needed.
fn narrow(
    mut candidates: &[usize],
    oracle: &mut impl Oracle,
    set: impl Fn(&[usize]) -> Vec<usize>,
    wanted: fn(Answer) -> bool,
) -> Result<Vec<usize>> {
    let mut needed = Vec::new();
    while !candidates.is_empty() && needed.len() < LARGEST_GROUP {
        let shortest = first_failure(candidates.len(), oracle.width(), |lengths, suspects| {
            oracle.narrowed(suspects);
            let sets =
                lengths.iter().map(|&length| set(&[&candidates[..length], &needed].concat()));
            let answers = oracle.ask(&Vec::from_iter(sets))?.into_iter().map(wanted);
            Ok(answers.map(|enough| if enough { Answer::Fails } else { Answer::Passes }).collect())
        })?;
        let last = shortest.end() - 1;
        needed.insert(0, candidates[last]);
        candidates = &candidates[..last];
        if wanted(oracle.ask(&[set(&needed)])?[0]) {
            return Ok(needed);
        }
    }
    Ok([candidates, &needed].concat())
}

/// Drops the parts of a failing set that [`narrow`] took only to get mixtures that link.
fn shrink(parts: Vec<usize>, oracle: &mut impl Oracle) -> Result<FailingSet> {
    if parts.len() > LARGEST_GROUP {
        return Ok(FailingSet { parts, all_needed: false });
    }
    let mut smaller: Vec<_> = parts.iter().map(|&part| without(&parts, &[part])).collect();
    if oracle.ask(&smaller)?.iter().all(|&answer| answer == Answer::Passes) {
        return Ok(FailingSet { parts, all_needed: true });
    }
    smaller.extend(subsets(&parts).take(MOST_SUBSETS));
    for sets in smaller.chunks(oracle.width()) {
        if let Some(failing) = oracle.ask(sets)?.iter().position(|&answer| answer == Answer::Fails)
        {
            return shrink(sets[failing].clone(), oracle);
        }
    }
    Ok(FailingSet { parts, all_needed: false })
}

/// The subsets that are neither empty nor whole, the smallest first.
fn subsets(parts: &[usize]) -> impl Iterator<Item = Vec<usize>> {
    let mut larger = VecDeque::from([(Vec::new(), 0)]);
    let all = std::iter::from_fn(move || {
        let (set, next) = larger.pop_front()?;
        larger.extend((next..parts.len()).map(|at| ([&set[..], &[parts[at]]].concat(), at + 1)));
        Some(set)
    });
    all.skip(1).take_while(|set| set.len() < parts.len())
}

fn without(set: &[usize], parts: &[usize]) -> Vec<usize> {
    set.iter().copied().filter(|part| parts.binary_search(part).is_err()).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use rand::seq::SliceRandom;
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    /// A model with planted faults.
    #[derive(Default)]
    struct Planted {
        faults: Vec<Vec<usize>>,
        /// The bad version of the first part links only with that of the second.
        needs: Vec<(usize, usize)>,
        /// These two link in any mixture, but give the right answer only from the same build.
        coupled: Option<(usize, usize)>,
        width: usize,
        tried: HashSet<Vec<usize>>,
    }

    impl Planted {
        fn answer(&self, set: &[usize]) -> Answer {
            let has = |part: &usize| set.contains(part);
            if self.needs.iter().any(|(part, other)| has(part) && !has(other)) {
                Answer::Unknown
            } else if self.faults.iter().any(|fault| fault.iter().all(has))
                || self.coupled.is_some_and(|(one, other)| has(&one) != has(&other))
            {
                Answer::Fails
            } else {
                Answer::Passes
            }
        }
    }

    impl Oracle for Planted {
        fn width(&self) -> usize {
            self.width
        }

        fn ask(&mut self, sets: &[Vec<usize>]) -> Result<Vec<Answer>> {
            assert!(sets.iter().all(|set| set.is_sorted()));
            self.tried.extend(sets.iter().cloned());
            Ok(sets.iter().map(|set| self.answer(set)).collect())
        }
    }

    /// Up to four faults of up to three parts each, and the parts that are in none.
    fn plant(parts: usize, random: &mut ChaCha8Rng) -> (Vec<Vec<usize>>, Vec<usize>) {
        let mut free = Vec::from_iter(0..parts);
        free.shuffle(random);
        let mut faults = Vec::new();
        for _ in 0..random.random_range(1..5) {
            let mut fault = free.split_off(free.len() - random.random_range(1..4));
            fault.sort_unstable();
            faults.push(fault);
        }
        faults.sort();
        (faults, free)
    }

    fn groups(found: &Culprits) -> Vec<Vec<usize>> {
        let mut groups: Vec<_> = found.groups.iter().map(|group| group.parts.clone()).collect();
        groups.sort();
        groups
    }

    #[test]
    fn k_culprits_alone_or_together_take_about_k_log_n_runs() {
        let mut random = ChaCha8Rng::seed_from_u64(4);
        for _ in 0..300 {
            let parts = random.random_range(12..400);
            let (faults, free) = plant(parts, &mut random);
            let mut model = Planted { faults: faults.clone(), width: 1, ..Planted::default() };
            let found = find(parts, &mut model).unwrap();
            assert_eq!((groups(&found), found.innocent.len()), (faults, free.len()));
            assert!(found.groups.iter().all(|group| group.all_needed));
            let most = (parts - free.len()) * (parts.ilog2() as usize + 3) + 2;
            let most = most + (1 << found.groups.len()) - 2;
            assert!(model.tried.len() <= most, "{} runs, not {most}", model.tried.len());
        }
    }

    #[test]
    fn innocent_parts_that_link_only_in_pairs_are_not_blamed() {
        let mut random = ChaCha8Rng::seed_from_u64(5);
        for _ in 0..200 {
            let parts = random.random_range(20..100);
            let (faults, free) = plant(parts, &mut random);
            let pairs = free.chunks(2).take(random.random_range(1..4));
            let needs = pairs.flat_map(|pair| [(pair[0], pair[1]), (pair[1], pair[0])]).collect();
            let width = random.random_range(1..4);
            let mut model = Planted { faults: faults.clone(), needs, width, ..Planted::default() };
            let found = find(parts, &mut model).unwrap();
            assert_eq!((groups(&found), found.innocent.len()), (faults, free.len()));
        }
    }

    #[test]
    fn parts_that_fail_only_when_they_are_mixed_are_not_blamed() {
        for (fault, coupled) in [(3, (10, 30)), (20, (10, 30)), (35, (10, 30)), (20, (19, 21))] {
            let faults = vec![vec![fault]];
            let mut model =
                Planted { faults, coupled: Some(coupled), width: 1, ..Planted::default() };
            let found = find(40, &mut model).unwrap();
            assert_eq!((groups(&found), found.innocent.len()), (model.faults, 39));
        }
    }

    #[test]
    fn whatever_links_each_claim_is_true_and_each_part_is_accounted_for() {
        let mut random = ChaCha8Rng::seed_from_u64(6);
        for _ in 0..200 {
            let parts = random.random_range(12..40);
            let (faults, _) = plant(parts, &mut random);
            let needs = (0..random.random_range(0..12))
                .map(|_| (random.random_range(0..parts), random.random_range(0..parts)));
            let mut model =
                Planted { faults, needs: needs.collect(), width: 2, ..Planted::default() };
            let found = find(parts, &mut model).unwrap();
            assert_eq!(model.answer(&found.innocent), Answer::Passes);
            for FailingSet { parts, all_needed } in &found.groups {
                assert_eq!(model.answer(parts), Answer::Fails);
                let mut smaller = parts.iter().map(|&part| model.answer(&without(parts, &[part])));
                assert!(!all_needed || smaller.all(|answer| answer == Answer::Passes));
            }
            let mut all = [groups(&found).concat(), found.untested, found.innocent].concat();
            all.sort_unstable();
            assert_eq!(all, Vec::from_iter(0..parts));
        }
    }

    #[test]
    fn builds_that_never_mix_are_given_up_on_soon() {
        let needs = (0..500).map(|part| (part, (part + 1) % 500)).collect();
        let mut model = Planted { faults: vec![vec![7]], needs, width: 1, ..Planted::default() };
        let found = find(500, &mut model).unwrap();
        assert_eq!(found.groups, [FailingSet { parts: (0..500).collect(), all_needed: false }]);
        assert!(model.tried.len() < 200);
    }
}
