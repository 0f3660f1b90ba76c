//! The reports of `probe bisect` and `probe blame`.

use super::text::{counted, hanging, line, some_of};
use crate::outcome::search::{Bisection, Blame, Commit, Culprit, Functions, Merge, Trial};

fn title(commit: &Commit) -> String {
    format!("{:.8} {}", commit.hash, commit.subject)
}

/// The log's path has a line of its own, so that it is never cut.
fn skipped(name: &str, trial: &Trial) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    let log = trial.log.as_ref().map(|log| log.strip_prefix(&here).unwrap_or(log).display());
    let log = log.map(|log| format!("{:16}see {log}\n", "")).unwrap_or_default();
    line("skipped", &format!("{name} {trial}")) + &log
}

pub fn bisection(found: &Bisection) -> String {
    let mut out = match &found.suspects[..] {
        [only] => {
            hanging("FOUND  ", &format!("the first commit that fails is {}", title(only)))
                + &line("author", &format!("{}, {}", only.author, only.date))
        }
        several => {
            let headline = format!(
                "the first commit that fails is one of {}; all but the last were skipped",
                several.len()
            );
            let suspects = several.iter().map(|commit| line("suspect", &title(commit)));
            hanging("RANGE  ", &headline) + &String::from_iter(suspects)
        }
    };
    out += &line("failure", &found.failure.reason);
    out += &line("last pass", &title(&found.last_good));
    out.extend(found.merged_by.iter().map(|merge| line("merged by", &title(merge))));
    out.extend(found.merge.map(|merge| match merge {
        Merge::ParentsPass => {
            line("merge", "each of its parents passes, so they fail only together")
        }
        Merge::BranchNotSearched => line(
            "merge",
            "the merged branch was not searched, because neither its start nor its end passes; \
             rebase a copy of it on the last pass, and search that",
        ),
    }));
    out.extend(
        found.skipped.iter().map(|own| skipped(&format!("{:.8}", own.commit.hash), &own.trial)),
    );
    out += &line("tried", &counted(found.tried, "build"));
    out + &match &found.commit {
        Some(hash) => line("next", &format!("git show {hash:.8}")),
        None => line(
            "next",
            "change --make so that the skipped commits build and run, and search again",
        ),
    }
}

pub fn blame(found: &Blame) -> String {
    let all = found.objects.len() + found.untested.len() + found.innocent + found.identical;
    let headline =
        format!("the failure comes from {} of {}", found.objects.len(), counted(all, "object"));
    let mut out = hanging("FOUND  ", &headline);
    out.extend(found.culprits.iter().map(culprit));
    if found.innocent > 0 {
        let others = counted(found.innocent, "other object");
        out += &line("innocent", &format!("a run with {others} of the bad build passes"));
    }
    if found.identical > 0 {
        out +=
            &line("identical", &format!("{} in both builds", counted(found.identical, "object")));
    }
    if !found.untested.is_empty() {
        let names = some_of(&found.untested, 20);
        out += &line("untested", &format!("{names}: cannot be linked or judged without a culprit"));
    }
    if let Some(first) = found.skipped.first() {
        out += &skipped(&format!("{}; one", counted(found.skipped.len(), "mixture")), first);
    }
    out + &line("tried", &counted(found.tried, "mixture"))
}

fn culprit(Culprit { objects, all_needed, failure, functions }: &Culprit) -> String {
    let remark = match (objects.len(), all_needed) {
        (1, _) => "",
        (_, true) => ", which fail only together",
        (_, false) => ", which could not be tried apart; some may be innocent",
    };
    let functions = match functions {
        Functions::Found { groups, untested } => {
            let groups = Vec::from_iter(groups.iter().map(|group| group.join(" with "))).join(", ");
            match untested.is_empty() {
                true => groups,
                false => format!("{groups}; {} could not be tried apart", some_of(untested, 8)),
            }
        }
        Functions::NoSymbols => {
            "unknown: that needs ELF objects in both builds, without -flto".into()
        }
        Functions::Inseparable => {
            "unknown: its functions cannot be mixed, as when they share static variables".into()
        }
    };
    line("culprit", &(some_of(objects, 20) + remark))
        + &line("failure", &failure.reason)
        + &line("function", &functions)
}
