//! The first commit that fails.
//!
//! The search keeps to one line of commits from the good end to the bad one. It enters a merged
//! branch only if the merge is the first to fail and the branch's start passes. A branch that began
//! before the baseline was blessed fails in every commit, and none of them is to blame.

use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};

use super::Search;
use super::binary_search::{first_failure, rounds};
use super::build_folder::{BuildFolder, respelled};
use super::builder::Builder;
use super::journal::hash;
use super::point::{Answer, Point};
use super::tester::Tester;
use super::untracked::{Untracked, digests_of_named};
use crate::outcome::Status;
use crate::outcome::search::{Bisection, Merge, Skipped};
use crate::report::text::{clip, counted};
use crate::workflow::git::Checkout;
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
    let builder = Builder::new(search, &checkout.0)?.with_versioned_files();
    let bad = checkout.resolve(ends.bad)?;
    let good = match ends.good {
        Some(revision) => checkout.resolve(revision)?,
        None => last_pass(search, ends.history, &checkout, &bad)?,
    };
    ensure_ancestor(&checkout, &good, &bad)?;
    if checkout.has_changes()? {
        search.note("note: the search leaves out your uncommitted changes to tracked files");
    }
    let mut untracked = checkout.untracked_text()?;
    // The user's own program may be a script.
    untracked.retain(|file| builder.named().all(|path| respelled(path, &checkout.0) != *file));
    let subject = hash((&good, &bad, digests_of_named(&untracked, search.command)));
    let mut tester = Tester::open(search, builder, "bisect", &subject)?;
    let untracked = Untracked::keep(&untracked, &checkout.0, tester.work().join("untracked"))?;
    let revisions = Revisions { checkout, untracked, command: search.command };
    let result = revisions.bisect(&good, &bad, &mut tester);
    tester.close(result)
}

fn ensure_ancestor(checkout: &Checkout, good: &str, bad: &str) -> Result<()> {
    ensure!(good != bad, "the good and the bad end are both {good:.8}; give an earlier --good");
    let base = checkout.merge_base(good, bad);
    ensure!(
        base.as_deref() == Some(good),
        "the bad end {bad:.8} does not descend from the good end {good:.8}; {}",
        match base {
            Some(base) if base == bad => "swap them".to_owned(),
            Some(base) => format!("try --good {base:.8}, their common ancestor"),
            None => "give another --good, or fetch the history between them".to_owned(),
        }
    );
    Ok(())
}

/// The latest revision before `bad` at which a suite saw the build pass.
fn last_pass(
    search: &Search,
    folder: Option<&Path>,
    checkout: &Checkout,
    bad: &str,
) -> Result<String> {
    let usual = search.experiment.root.join(history::FOLDER);
    let folder = folder.unwrap_or(&usual);
    let item = format!("check {}", Request::build(search.experiment, search.build).name);
    let past = history::read(folder, usize::MAX)?;
    let own = past.trend(&search.experiment.name, &item).into_iter();
    let passes = own.flat_map(|trend| &trend.runs).rev().filter(|run| run.status == Status::Passed);
    let mut commits = passes.filter_map(|run| {
        // The end is verified, so a pass with uncommitted changes is worth a try.
        let commit = checkout.resolve(run.revision.trim_end_matches("-dirty")).ok()?;
        (commit != bad && checkout.merge_base(&commit, bad)? == commit)
            .then_some((commit, &run.time))
    });
    let (commit, time) = commits.next().with_context(|| {
        format!(
            "{} has no pass of '{item}' at a commit before {bad:.8} that this clone holds; \
             give --good",
            shown(folder).display()
        )
    })?;
    search.note(&format!("the good end is {commit:.8}, which passed on {time:.10}"));
    Ok(commit)
}

struct Revisions<'a> {
    checkout: Checkout,
    untracked: Untracked,
    command: &'a str,
}

/// Commits of which the first passes and the last fails. None between them could be judged.
type Boundary = Vec<String>;

impl Revisions<'_> {
    fn bisect(&self, good: &str, bad: &str, tester: &mut Tester) -> Result<Bisection> {
        let advice = "correct --bad; if it is right, the failure comes from the machine, the flags \
                      or uncommitted work";
        tester.verify_ends(&self.point(good)?, &self.point(bad)?, advice)?;
        let mut boundary = self.narrow(&self.checkout.line(good, bad)?, tester)?;
        let mut merged_by = None;
        let merge = loop {
            let [passing, failing] = &boundary[..] else { break None };
            match self.enter_branches(passing, failing, tester)? {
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
        for (hash, trial) in
            tester.trials().filter(|(_, own)| tester.answer(own) == Answer::Unknown)
        {
            skipped.push(Skipped { commit: self.checkout.describe(hash)?, trial: trial.clone() });
        }
        let described = suspects.iter().map(|hash| self.checkout.describe(hash));
        Ok(Bisection {
            commit: (suspects.len() == 1).then(|| failing.clone()),
            suspects: described.collect::<Result<_>>()?,
            failure: tester.trial(failing).clone(),
            last_good: self.checkout.describe(last_good)?,
            merge,
            merged_by: merged_by.filter(|merge| merge.hash != *failing),
            skipped,
            tried: tester.trials().count(),
        })
    }

    /// Searches a line whose first commit passes and whose last fails.
    fn narrow(&self, line: &[String], tester: &mut Tester) -> Result<Boundary> {
        let suspects = first_failure(line.len() - 1, tester.width, |places, suspects| {
            let points = places.iter().map(|&place| self.point(&line[place]));
            let points: Vec<_> = points.collect::<Result<_>>()?;
            if tester.lacks(&points) {
                let rounds = counted(rounds(suspects, tester.width) as usize, "round");
                tester
                    .search
                    .note(&format!("{} left, about {rounds}", counted(suspects, "commit")));
            }
            tester.answers(&points)
        })?;
        Ok(line[suspects.start() - 1..=*suspects.end()].to_vec())
    }

    /// Looks at the other parents of `failing`, a child of `passing`.
    fn enter_branches(
        &self,
        passing: &str,
        failing: &str,
        tester: &mut Tester,
    ) -> Result<Branches> {
        let mut merge = None;
        for tip in self.checkout.parents(failing)?.iter().filter(|parent| *parent != passing) {
            if tester.answers(&[self.point(tip)?])? == [Answer::Passes] {
                merge.get_or_insert(Merge::ParentsPass);
                continue;
            }
            match self.checkout.merge_base(passing, tip) {
                Some(start) if tester.answers(&[self.point(&start)?])? == [Answer::Passes] => {
                    let mut line = self.checkout.line(&start, tip)?;
                    if tester.answer(tester.trial(tip)) == Answer::Unknown {
                        line.push(failing.to_owned());
                    }
                    return Ok(Branches::Hold(self.narrow(&line, tester)?));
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
            prepare: Rc::new(move |folder| self.prepare(&own, folder)),
        })
    }

    fn prepare(&self, hash: &str, folder: &BuildFolder) -> Result<String> {
        let top = folder.place_of(&self.checkout.0);
        self.checkout.copy_to(&top, hash)?;
        self.untracked.add_to(&top)?;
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
