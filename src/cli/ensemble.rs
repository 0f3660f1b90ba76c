//! `probe ensemble`.

use std::fmt::Write;

use anyhow::{Result, ensure};
use serde::Serialize;

use super::Exit;
use super::execution::ExecutionArgs;
use super::output::FormatArg;
use super::platform::ExperimentArg;
use crate::experiment::{Experiment, MOST_MEMBERS};
use crate::report::text::{counted, hanging, some_of};
use crate::tolerance::TWIN;
use crate::workflow::proposal::argument;
use crate::workflow::runs::{Request, Run, State};
use crate::workflow::stable::{Goal, Stability, grow};
use crate::workflow::twin::run_ensemble;

/// How many failures, and how many lines of a plan, are shown in full.
const SHOWN_FAILURES: usize = 3;
const SHOWN_RUNS: usize = 30;

/// Run the reference and its perturbed members, and reduce each to a stats table
///
/// It keeps finished runs, and makes only the missing ones. At the end it runs the reference a
/// second time; that run is the twin. All runs are made again if the twin's answer differs from the
/// reference's, or if the executable, an input or a setting has changed.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  probe ensemble\n  probe ensemble aquaplanet --members 50 --executor slurm --detach"
)]
pub struct Args {
    #[command(flatten)]
    experiment: ExperimentArg,
    /// How many members [default: the experiment's]
    #[arg(short = 'n', long, value_name = "N", value_parser = count())]
    members: Option<usize>,
    /// Add members until --streak new ones in a row pass against the members before them
    #[arg(long, conflicts_with = "dry_run")]
    until_stable: bool,
    /// How many new members in a row have to pass
    #[arg(long, value_name = "N", value_parser = count(), default_value_t = 20, requires = "until_stable")]
    streak: usize,
    /// Give up at this many members
    #[arg(long, value_name = "N", value_parser = count(), default_value_t = 200, requires = "until_stable")]
    max_members: usize,
    /// Run everything again, whatever is stored
    #[arg(long)]
    fresh: bool,
    /// Show what would be run, and run nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    format: FormatArg,
    #[command(flatten)]
    execution: ExecutionArgs,
}

fn count() -> clap::builder::RangedU64ValueParser<usize> {
    (1..=MOST_MEMBERS as u64).into()
}

#[derive(Serialize)]
struct EnsembleReport<'a> {
    experiment: &'a str,
    runs: Vec<Run>,
    #[serde(skip)]
    dry_run: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    stability: Option<Stability>,
}

impl Args {
    pub fn run(self) -> Result<Exit> {
        let experiment = self.experiment.find()?;
        let mut runner = self.execution.runner();
        runner.options.fresh = self.fresh;
        let members = self.members.unwrap_or(experiment.definition.ensemble.members);
        let requests = Request::ensemble(&experiment, members);
        let (runs, stability) = if self.until_stable {
            let goal = Goal { streak: self.streak, most_members: self.max_members };
            ensure!(
                members + goal.streak <= goal.most_members,
                "{members} members and a streak of {} need --max-members {} or more",
                goal.streak,
                members + goal.streak
            );
            grow(&experiment, members, goal, &mut runner)?
        } else if self.dry_run {
            (runner.preview(&requests), None)
        } else {
            (run_ensemble(&experiment, members, &runner)?, None)
        };
        let usable = |run: &Run| match run.state {
            State::Done(_) | State::Queued { .. } => true,
            State::Missing { .. } => self.dry_run,
            _ => false,
        };
        let exit = if runs.iter().all(usable) && stability.as_ref().is_none_or(|found| found.stable)
        {
            Exit::Passed
        } else {
            Exit::CannotJudge
        };
        let summary =
            EnsembleReport { experiment: &experiment.name, runs, dry_run: self.dry_run, stability };
        let named = match self.experiment.platform().or(experiment.platform.as_deref()) {
            Some(_) => Some(format!(" {}", argument(&experiment))),
            None => {
                self.experiment.name().map(|name| format!(" {}", crate::experiment::quote(name)))
            }
        };
        self.format.print(&summary, |summary| {
            let body = if self.dry_run {
                summary.plan()
            } else {
                summary.outcome(&experiment, &named.unwrap_or_default())
            };
            summary.failures() + &body
        })?;
        Ok(exit)
    }
}

impl EnsembleReport<'_> {
    fn count(&self, test: impl Fn(&State) -> bool) -> usize {
        self.runs.iter().filter(|run| test(&run.state)).count()
    }

    /// The first few, and each message once.
    fn failures(&self) -> String {
        let failed =
            |run: &&Run| run.state.is_failure() || matches!(run.state, State::Skipped { .. });
        let (mut text, mut told, mut others) = (String::new(), Vec::new(), Vec::new());
        for run in self.runs.iter().filter(failed) {
            let Err(error) = run.done() else { continue };
            let gist = error.to_string().replace(&run.name, "");
            if told.len() < SHOWN_FAILURES && !told.contains(&gist) {
                for line in error.to_string().lines() {
                    // The log's lines and its path stay whole.
                    text += &if line.starts_with(' ') {
                        format!("{line}\n")
                    } else {
                        hanging("", line)
                    };
                }
                told.push(gist);
            } else if !(self.dry_run && told.contains(&gist)) {
                others.push(run.name.as_str());
            }
        }
        if !others.is_empty() {
            let _ = writeln!(text, "also failed: {}", some_of(&others, 5));
        }
        text
    }

    fn plan(&self) -> String {
        if self.count(State::is_failure) > 0 {
            return format!("{}: nothing can run until you fix that\n", self.experiment);
        }
        let mut text = String::new();
        let mut command_shown = 0;
        for run in self.runs.iter().take(SHOWN_RUNS) {
            let word = match run.state {
                State::Done(_) => "stored",
                State::Missing { .. } => "to run",
                State::Queued { .. } => "queued",
                _ => continue,
            };
            let _ = writeln!(text, "{word:>8}  {:<12} seed {}", run.name, run.seed);
            // One member's command stands for the others'.
            if let State::Missing { command } = &run.state {
                command_shown += usize::from(run.seed != 0);
                if (run.seed == 0 && run.name != TWIN) || command_shown == 1 {
                    command.lines().for_each(|line| text += &format!("{:10}$ {line}\n", ""));
                }
            }
        }
        if self.runs.len() > SHOWN_RUNS {
            let _ = writeln!(
                text,
                "{:10}and {} more; --format json lists all",
                "",
                self.runs.len() - SHOWN_RUNS
            );
        }
        let missing = self.count(|state| matches!(state, State::Missing { .. }));
        text + &format!("{}: {missing} of {} runs to make\n", self.experiment, self.runs.len())
    }

    /// `named` is how the user named the experiment, for the next command.
    fn outcome(&self, experiment: &Experiment, named: &str) -> String {
        let (name, total) = (self.experiment, self.runs.len());
        let done = self.count(State::is_done);
        let queued = self.count(|state| matches!(state, State::Queued { .. }));
        if queued > 0 {
            return format!(
                "{name}: {done} of {total} runs are done, and Slurm has {queued}\nnext: run the same command again to collect them\n"
            );
        }
        if done < total {
            return format!(
                "{name}: {done} of {total} runs are done\nnext: fix the cause and run probe ensemble{named} again; it keeps the finished runs\n"
            );
        }
        let reused = self.count(|state| matches!(state, State::Done(done) if done.reused));
        let members = self.runs.iter().filter(|run| run.seed != 0).count();
        let parts = match (counted(members, "member"), total - 2 - members) {
            (members, 0) => format!(" and {members}"),
            (members, builds) => format!(", {members} and {}", counted(builds, "sound build")),
        };
        let mut text = format!(
            "{name}: the reference, its twin{parts} are done ({} run now, {reused} stored before)\n",
            total - reused
        );
        if let Some(Stability { stable, members, factor, streak, surprises }) = &self.stability {
            let _ = writeln!(
                text,
                "{}: the last {streak} members passed at factor {factor} against the members \
                 before them; {} earlier ones did not",
                if *stable { "stable" } else { "not stable" },
                surprises.len()
            );
            if !stable {
                return text
                    + &format!(
                        "next: allow more than {members} with --max-members, shorten the run, or raise the factor\n"
                    );
            }
        }
        if members != experiment.definition.ensemble.members {
            return text
                + &format!(
                    "next: set members = {members} in [ensemble]; then probe tolerance{named}\n"
                );
        }
        text + &format!("next: probe tolerance{named}\n")
    }
}
