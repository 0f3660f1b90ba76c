//! From candidates to their verdict.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Result, bail, ensure};
use nalgebra::DMatrix;

use super::calibration::Calibration;
use super::ensemble::{matrix, same_averaging};
use super::triples::{FAILING_SHARE, critical_sigma, triples};
use super::{Component, EctVerdict, GivenParameters, MemberMeans, RunMeans, Suspect};

/// The number of triples grows with the cube of this.
const MOST_CANDIDATES: usize = 200;

impl MemberMeans {
    /// `candidates` are runs of one build, each with its own perturbation.
    pub fn judge(&self, candidates: &[RunMeans], choice: GivenParameters) -> Result<EctVerdict> {
        ensure!(
            (3..=MOST_CANDIDATES).contains(&candidates.len()),
            "the test takes 3 to {MOST_CANDIDATES} candidates, not {}; run the build three times, each with its own perturbation",
            candidates.len()
        );
        same_averaging(self.members.iter().chain(candidates))?;
        let members = matrix(&self.members, &self.free);
        let Calibration { components, sigma, false_alarm_rate } =
            choice.calibrate(&members, &self.components, candidates.len())?;

        let gaps: Vec<_> = candidates.iter().map(|run| self.gaps(run)).collect();
        let complete = candidates.iter().zip(&gaps).filter(|(_, gaps)| gaps.is_empty());
        let complete = Vec::from_iter(complete.map(|(run, _)| run));
        let strays = self.strays(&complete);
        // A stray breaks its relations too, which would only point at its partners.
        let relations =
            if strays.is_empty() { self.broken_relations(&complete) } else { Vec::new() };
        let (side_breaches, side_unchecked): (Vec<_>, Vec<_>) =
            candidates.iter().map(|run| self.judge_side_output(run)).unzip();
        let breaches = [gaps.concat(), strays, relations, side_breaches.concat()].concat();
        let mut notes = self.notes.clone();
        if breaches.is_empty() {
            notes.extend(self.repeats(candidates)?);
        }

        let values = matrix(&complete, &self.free);
        let scores = self.components.scores(&values, components);
        let all = triples(complete.len()).count();
        let failed =
            triples(complete.len()).filter(|&runs| critical_sigma(&scores, runs) > sigma).count();
        let consistent = failed as f64 <= FAILING_SHARE * all as f64;
        let out = scores.map(|score| if score.abs() > sigma { score } else { 0.0 });
        let runs_out =
            out.column_iter().map(|column| column.iter().filter(|score| **score != 0.0).count());
        let components_out = runs_out.zip(1..).map(|(runs, number)| Component { number, runs });

        let unchecked = candidates.iter().flat_map(|run| {
            let added =
                run.means.keys().filter(|variable| !self.members[0].means.contains_key(*variable));
            added
                .map(|variable| format!("variable {variable}"))
                .chain(run.extras.iter().cloned())
                .chain(run.unread.iter().map(ToString::to_string))
        });
        let unchecked = unchecked.chain(side_unchecked.concat());
        Ok(EctVerdict {
            passed: consistent && breaches.is_empty(),
            members: self.members.len(),
            candidates: candidates.len(),
            triples: all,
            triples_passed: all - failed,
            components,
            explained: self.components.explained(components),
            sigma,
            false_alarm_rate,
            components_out: components_out
                .filter(|component| 2 * component.runs >= candidates.len())
                .collect(),
            suspects: if consistent { Vec::new() } else { self.suspects(&values, &out) },
            breaches,
            variables: self.free.clone(),
            constant: self.constant.clone(),
            dependent: self.dependent.clone(),
            unchecked: BTreeSet::from_iter(unchecked).into_iter().collect(),
            waived: Vec::new(),
            notes,
        })
    }

    /// Refuses candidates that are one run, and remarks on those that are members.
    fn repeats(&self, candidates: &[RunMeans]) -> Result<Option<String>> {
        let mut seen = HashMap::new();
        for run in candidates {
            if let Some(twin) = seen.insert(run.bits(), &run.name) {
                bail!(
                    "the candidates {twin} and {} have the same means; give each run its own perturbation",
                    run.name
                );
            }
        }
        let shared = self.members.iter().filter(|member| seen.contains_key(&member.bits())).count();
        Ok((shared > 0).then(|| format!("{shared} of the candidates have exactly a member's means; check that they are runs \
             of the new build")))
    }

    /// A score is a sum over variables, so its square splits into a term for each. `out` has the
    /// scores that are out, and 0 for the others.
    fn suspects(&self, values: &DMatrix<f64>, out: &DMatrix<f64>) -> Vec<Suspect> {
        let anomalies = self.components.standard.apply(values);
        let terms = (out * self.components.weights.columns(0, out.ncols()).transpose())
            .component_mul(&anomalies);
        let (shares, shifts) = (terms.row_sum() / terms.sum(), anomalies.row_mean());
        let suspect = |(at, variable): (usize, &String)| Suspect {
            variable: variable.clone(),
            share: shares[at],
            shift: shifts[at],
        };
        let mut suspects: Vec<_> = self.free.iter().enumerate().map(suspect).collect();
        suspects.sort_by(|a, b| b.share.total_cmp(&a.share));
        suspects
    }
}
