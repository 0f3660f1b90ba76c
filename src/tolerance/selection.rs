//! The few members whose spread covers a large pool.

use anyhow::{Result, ensure};
use rayon::prelude::*;
use serde::Serialize;

use super::{ByStep, Derived, Deviation, FalseAlarms, MeasuredEnsemble, Member, Rule, validation};

/// Members are added until the rest pass with this much to spare, since new runs vary too.
const HEADROOM: f64 = 2.0;
/// How many of the least covered members are tried for each place. Trying all would cost the
/// square of the pool, and a member that is nearly covered adds little.
const CONTENDERS: usize = 4;
/// Into how many parts the pool is cut to count false alarms: each choice still sees most of it.
const FOLDS: usize = 5;

/// The few members that stand for a pool.
#[derive(Clone, Debug, Serialize)]
pub struct Selection {
    pub members: Vec<Member>,
    /// Their positions in the pool, ascending.
    #[serde(skip)]
    pub positions: Vec<usize>,
    pub pool: usize,
    /// The one asked for, or the next whole number at which the whole pool passes.
    pub factor: f64,
    /// The smallest factor at which it does.
    pub smallest_factor: f64,
    /// Each fifth of the pool, judged by a choice that was made without it.
    pub false_alarms: FalseAlarms,
}

impl MeasuredEnsemble {
    /// Chooses at most `most` members.
    pub fn select(&self, most: usize) -> Result<Selection> {
        let pool = self.deviations.len();
        ensure!(most > 0, "at least one member has to be chosen");
        ensure!(
            pool > most,
            "a pool of {pool} members is too small to choose up to {most} from; run more \
             members, or lower --most"
        );
        validation::ensemble(self)?;
        let chooser = Chooser {
            rule: Rule::new(&self.reference, self.provenance.amplitude),
            pool: &self.deviations,
            most,
            factor: self.provenance.factor,
        };
        let all: Vec<_> = (0..pool).collect();
        let (positions, smallest_factor) = chooser.choose(&all);
        ensure!(
            smallest_factor < f64::MAX,
            "no factor lets {most} members cover the pool, since masks or integers move; choose more"
        );
        let failures = |fold: usize| {
            let (held_out, training): (Vec<_>, Vec<_>) =
                all.iter().partition(|&&member| member % FOLDS == fold);
            let (chosen, needed) = chooser.choose(&training);
            chooser
                .needs(&chosen, &held_out)
                .into_iter()
                .filter(|(_, needs)| *needs > chooser.factor_for(needed) || *needs == f64::MAX)
                .count()
        };
        Ok(Selection {
            members: positions.iter().map(|&at| self.provenance.members[at].clone()).collect(),
            positions,
            pool,
            factor: chooser.factor_for(smallest_factor),
            smallest_factor,
            false_alarms: FalseAlarms::new((0..FOLDS).into_par_iter().map(failures).sum(), pool),
        })
    }

    /// The baseline of the chosen members. It states the selection's reliability, since leaving out
    /// one of a few extreme members would say nothing of new runs.
    pub fn derive_selected(mut self, selection: &Selection) -> Result<Derived> {
        self.deviations = selection
            .positions
            .iter()
            .map(|&at| std::mem::take(&mut self.deviations[at]))
            .collect();
        (self.provenance.members, self.provenance.factor) =
            (selection.members.clone(), selection.factor);
        let mut derived = self.derive()?;
        derived.baseline.reliability.false_alarms = selection.false_alarms;
        derived.baseline.reliability.smallest_factor = Some(selection.smallest_factor);
        derived.baseline.reliability.apart.clear();
        Ok(derived)
    }
}

struct Chooser<'a> {
    rule: Rule,
    pool: &'a [ByStep<Deviation>],
    most: usize,
    factor: f64,
}

impl Chooser<'_> {
    fn factor_for(&self, needed: f64) -> f64 {
        if needed <= self.factor { self.factor } else { needed.ceil() }
    }

    /// The factor that each of `others` needs under the spread of `chosen`, largest first.
    fn needs(&self, chosen: &[usize], others: &[usize]) -> Vec<(usize, f64)> {
        let spread = self.rule.spread(&self.rule.envelope(chosen.iter().map(|&at| &self.pool[at])));
        let rest = others.iter().filter(|at| !chosen.contains(at));
        let mut needs: Vec<_> =
            rest.map(|&at| (at, self.rule.factor_needed(&self.pool[at], &spread))).collect();
        needs.sort_by(|a, b| b.1.total_cmp(&a.1));
        needs
    }

    /// Greedily, from `among`: the members, and the factor that the rest then need.
    fn choose(&self, among: &[usize]) -> (Vec<usize>, f64) {
        let worst = |needs: &[(usize, f64)]| needs.first().map_or(0.0, |(_, needed)| *needed);
        let uncovered = |needs: &[(usize, f64)]| {
            needs.iter().filter(|(_, needed)| *needed > self.factor).count()
        };
        let mut chosen = Vec::new();
        let mut needs = self.needs(&chosen, among);
        while chosen.is_empty()
            || (chosen.len() < self.most && worst(&needs) > self.factor / HEADROOM)
        {
            let tries = needs.iter().take(CONTENDERS).map(|&(member, _)| {
                let more = [&chosen[..], &[member]].concat();
                (self.needs(&more, among), more)
            });
            let best = tries.min_by(|a, b| {
                worst(&a.0).total_cmp(&worst(&b.0)).then(uncovered(&a.0).cmp(&uncovered(&b.0)))
            });
            let Some(best) = best else { break };
            (needs, chosen) = best;
        }
        chosen.sort_unstable();
        (chosen, worst(&needs))
    }
}
