//! The first commit that fails.
//!
//! The search keeps to one line of commits from the good end to the bad one. It enters a merged
//! branch only if the merge is the first to fail and the branch's start passes. A branch that began
//! before the baseline was blessed fails in every commit, and none of them is to blame.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, ensure};

use super::Search;
use super::bench::{Bench, Point};
use super::boundary::{Answer, first_failure, rounds};
use super::git::Checkout;
use super::journal::hash;
use super::maker::Maker;
use super::own_programs::copy;
use super::workshop::{Workshop, respelled};
use crate::experiment::digest_of;
use crate::outcome::Status;
use crate::outcome::search::{Bisection, Merge, Skipped};
use crate::report::text::{clip, counted};
use crate::workflow::runs::{Request, shown};
use crate::workflow::suite::history;

/// The ends of the search.
pub struct Ends<'a> {
    /// With `None`, the last pass in `history`.
    pub good: Option<&'a str>,
    pub bad: &'a str,
    /// With `None`, the one beside the experiments.
    pub history: Option<&'a Path>,
}

pub fn run(search: &Search, ends: &Ends) -> Result<Bisection> {
    let checkout = Checkout::here()?;
    let maker = Maker::new(search, &checkout.0)?.with_versioned_files();
    let bad = checkout.resolve(ends.bad)?;
    let good = match ends.good {
        Some(revision) => checkout.resolve(revision)?,
        None => last_pass(search, ends.history, &checkout, &bad)?,
    };
    ensure!(good != bad, "the good and the bad end are both {good:.8}; give an earlier --good");
    let base = checkout.merge_base(&good, &bad);
    ensure!(
        base.as_ref() == Some(&good),
        "the bad end {bad:.8} does not descend from the good end {good:.8}; {}",
        match base {
            Some(base) if base == bad => "swap them".to_owned(),
            Some(base) => format!("try --good {base:.8}, where they part"),
            None => "give another --good, or fetch the history between them".to_owned(),
        }
    );
    if checkout.has_changes()? {
        search.runner.progress.note("note: your uncommitted changes are no part of the search");
    }
    let mut untracked = checkout.untracked_text()?;
    // The user's own program may be a script.
    untracked.retain(|file| maker.named().all(|path| respelled(path, &checkout.0) != *file));
    let digests: Vec<_> = untracked.iter().map(|file| digest_of(file).ok()).collect();
    let mut bench = Bench::open(search, maker, "bisect", &hash((&good, &bad, digests)))?;
    let revisions = Revisions { checkout, untracked, command: search.command };
    let result = revisions.bisect(&good, &bad, &mut bench);
    bench.close(result)
}

/// The latest revision before `bad` at which a suite saw the build pass.
fn last_pass(
    search: &Search,
    folder: Option<&Path>,
    checkout: &Checkout,
    bad: &str,
) -> Result<String> {
    let beside = search.experiment.root.join(history::FOLDER);
    let folder = folder.unwrap_or(&beside);
    let item = format!("check {}", Request::build(search.experiment, search.build).name);
    let trends = history::read(folder, usize::MAX)?.items.into_iter();
    let own =
        trends.filter(|trend| trend.experiment == search.experiment.name && trend.item == item);
    let passes = own.flat_map(|trend| trend.runs).rev().filter(|run| run.status == Status::Passed);
    let mut commits = passes.filter_map(|run| {
        // The end is verified, so a pass with uncommitted changes is worth a try.
        let commit = checkout.resolve(run.revision.trim_end_matches("-dirty")).ok()?;
        (commit != bad && checkout.merge_base(&commit, bad)? == commit)
            .then_some((commit, run.time))
    });
    let (commit, time) = commits.next().with_context(|| {
        format!(
            "{} has no pass of '{item}' at a commit before {bad:.8}; give --good",
            shown(folder).display()
        )
    })?;
    let note = format!("the good end is {commit:.8}, which passed on {time:.10}");
    search.runner.progress.note(&note);
    Ok(commit)
}

struct Revisions<'a> {
    checkout: Checkout,
    /// The user's files that each copy gets too.
    untracked: Vec<PathBuf>,
    command: &'a str,
}

/// Commits of which the first passes and the last fails. None between them could be judged.
type Boundary = Vec<String>;

impl Revisions<'_> {
    fn bisect(&self, good: &str, bad: &str, bench: &mut Bench) -> Result<Bisection> {
        bench.verify_ends(&self.point(good)?, &self.point(bad)?)?;
        let mut boundary = self.narrow(&self.checkout.line(good, bad)?, bench)?;
        let mut merged_by = None;
        let merge = loop {
            let [passing, failing] = &boundary[..] else { break None };
            match self.enter_branches(passing, failing, bench)? {
                Branches::Hold(inner) => {
                    merged_by.get_or_insert(self.checkout.describe(failing)?);
                    boundary = inner;
                }
                Branches::Explain(merge) => break merge,
            }
        };
        let (last_good, suspects) = (&boundary[0], &boundary[1..]);
        let failing = &suspects[suspects.len() - 1];
        let mut skipped = Vec::new();
        for (hash, trial) in bench.trials().filter(|(_, own)| bench.answer(own) == Answer::Unknown)
        {
            skipped.push(Skipped { commit: self.checkout.describe(hash)?, trial: trial.clone() });
        }
        Ok(Bisection {
            commit: (suspects.len() == 1).then(|| failing.clone()),
            suspects: suspects
                .iter()
                .map(|hash| self.checkout.describe(hash))
                .collect::<Result<_>>()?,
            failure: bench.trial(failing).clone(),
            last_good: self.checkout.describe(last_good)?,
            merge,
            merged_by: merged_by.filter(|merge| merge.hash != *failing),
            skipped,
            tried: bench.trials().count(),
        })
    }

    /// Searches a line whose first commit passes and whose last fails.
    fn narrow(&self, line: &[String], bench: &mut Bench) -> Result<Boundary> {
        let suspects = first_failure(line.len() - 1, bench.width, |places, suspects| {
            let points = places.iter().map(|&place| self.point(&line[place]));
            let points: Vec<_> = points.collect::<Result<_>>()?;
            if bench.lacks(&points) {
                let rounds = counted(rounds(suspects, bench.width) as usize, "round");
                bench.note(&format!("{} left, about {rounds}", counted(suspects, "commit")));
            }
            bench.answers(&points)
        })?;
        Ok(line[suspects.start() - 1..=*suspects.end()].to_vec())
    }

    /// Looks at the other parents of `failing`, a child of `passing`.
    fn enter_branches(&self, passing: &str, failing: &str, bench: &mut Bench) -> Result<Branches> {
        let mut merge = None;
        for tip in self.checkout.parents(failing)?.iter().filter(|parent| *parent != passing) {
            if bench.answers(&[self.point(tip)?])? == [Answer::Passes] {
                merge.get_or_insert(Merge::ParentsPass);
                continue;
            }
            match self.checkout.merge_base(passing, tip) {
                Some(start) if bench.answers(&[self.point(&start)?])? == [Answer::Passes] => {
                    let mut line = self.checkout.line(&start, tip)?;
                    if bench.answer(bench.trial(tip)) == Answer::Unknown {
                        line.push(failing.to_owned());
                    }
                    return Ok(Branches::Hold(self.narrow(&line, bench)?));
                }
                _ => merge = Some(Merge::BranchNotSearched),
            }
        }
        Ok(Branches::Explain(merge))
    }

    fn point(&self, hash: &str) -> Result<Point<'_>> {
        let subject = clip(&self.checkout.describe(hash)?.subject, 40);
        let own = hash.to_owned();
        Ok(Point {
            id: hash.to_owned(),
            label: format!("{hash:.8} ({subject})"),
            lay: Rc::new(move |workshop| self.lay(&own, workshop)),
        })
    }

    fn lay(&self, hash: &str, workshop: &Workshop) -> Result<String> {
        self.checkout.copy_to(&workshop.place_of(&self.checkout.0), hash)?;
        for file in &self.untracked {
            let place = workshop.place_of(file);
            if !place.exists() {
                copy(file, &place)?;
            }
        }
        Ok(self.command.to_owned())
    }
}

/// What the branches that a failing commit merges have shown.
enum Branches {
    /// The failure starts in one of them.
    Hold(Boundary),
    /// The commit stays the answer. With `None`, it is no merge.
    Explain(Option<Merge>),
}
