//! `probe suite`.

use std::path::PathBuf;

use anyhow::Result;

use super::Exit;
use super::execution::ExecutionArgs;
use super::output::{FormatArg, note};
use super::platform::PlatformArg;
use crate::outcome::Status;
use crate::outcome::history::History;
use crate::report::suite::terminal;
use crate::workflow::origin::commit_of;
use crate::workflow::runs::shown;
use crate::workflow::suite::choice::Choice;
use crate::workflow::suite::{self, SuiteOptions};
use crate::workflow::suite::{history, reports};

/// Check every build and identity mode, and write the reports of a scheduled job
///
/// It continues after a failure, and writes index.html, junit.xml, suite.json and summary.md. The
/// exit status is 2 if any item has an error. Otherwise it is 1 if any item failed, and 2 if any is
/// still pending or none ran.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  probe suite --tag nightly\n  probe suite aquaplanet --refresh --executor slurm"
)]
pub struct Args {
    /// Names or files of experiments [default: those with a --tag, or else all]
    experiments: Vec<String>,
    #[command(flatten)]
    platform: PlatformArg,
    /// Run the experiments that have this tag (repeatable)
    #[arg(long, value_delimiter = ',')]
    tag: Vec<String>,
    /// Test only this build, and run the modes on it (repeatable) [default: all that are declared]
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    build: Vec<String>,
    /// Derive each missing or stale baseline. If its numbers change, it waits for probe bless
    #[arg(long)]
    refresh: bool,
    /// Run each build that fails again with last-digit noise, and say whether the failure persists
    #[arg(long, conflicts_with = "detach")]
    rerun: bool,
    /// Where the reports go [default: reports/ beside experiments/, or reports/PLATFORM/]
    #[arg(short = 'o', long, value_name = "FOLDER")]
    reports: Option<PathBuf>,
    /// The history to append to [default: history/ beside experiments/]
    #[arg(long, value_name = "FOLDER", env = "PROBE_HISTORY")]
    history: Option<PathBuf>,
    /// Neither read nor append to the history, as in a merge request's job
    #[arg(long)]
    no_history: bool,
    /// The name of the tested revision in reports and the history [default: the commit that the experiments are at]
    #[arg(long, value_name = "TEXT", env = "PROBE_REVISION")]
    revision: Option<String>,
    #[command(flatten)]
    format: FormatArg,
    #[command(flatten)]
    execution: ExecutionArgs,
}

impl Args {
    pub fn run(self) -> Result<Exit> {
        self.reports.as_deref().map(reports::clear).transpose()?;
        let choice = Choice::new(&self.experiments, &self.tag, self.platform.name())?;
        let in_root = |name: &str| shown(&choice.root.join(name)).to_owned();
        let folder =
            self.reports.unwrap_or_else(|| in_root(&reports::folder(self.platform.name())));
        reports::clear(&folder)?;
        let revision = self.revision.or_else(|| commit_of(&choice.root, 8)).unwrap_or_default();
        let history =
            (!self.no_history).then(|| self.history.unwrap_or_else(|| in_root(history::FOLDER)));
        let settings = SuiteOptions {
            refresh: self.refresh,
            rerun: self.rerun,
            builds: self.build,
            revision,
            history,
        };
        let (mut suite, pages) = suite::run(&choice, &settings, &self.execution.runner())?;

        // Whatever cannot be written, the rest is, and the verdicts are shown.
        let (mut recorded, mut past) = (Ok(()), History::default());
        if let Some(folder) = settings.history.filter(|_| !suite.queued) {
            recorded = history::record(&folder, &suite)
                .and_then(|()| history::read(&folder, usize::MAX))
                .map(|read| past = read);
            history::annotate(&mut suite, &past);
            past.unreadable
                .iter()
                .for_each(|fault| note(format_args!("left out of the history: {fault}")));
        }
        suite.drop_quiet_timers();
        let written = reports::write(&folder, &suite, &pages, &past);
        self.format.print(&suite, terminal::render)?;
        written?;
        note(format_args!("reports: {}", folder.join(reports::INDEX).display()));
        recorded?;
        Ok(match suite.status {
            Status::Passed => Exit::Passed,
            Status::Failed if !suite.queued => Exit::Failed,
            _ => Exit::CannotJudge,
        })
    }
}
