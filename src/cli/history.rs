//! `probe history`.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::Exit;
use super::output::{FormatArg, note};
use super::platform::PlatformArg;
use crate::experiment::{Experiment, is_meant};
use crate::formats::run::Patterns;
use crate::report::history::{by_run, overview};
use crate::report::text::some_of;
use crate::workflow::runs::shown;
use crate::workflow::suite::choice::nearest_root;
use crate::workflow::suite::history;

/// Show how close each variable has come to its limit over the suite's runs, and which run failed first
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  probe history\n  probe history aquaplanet --item '*gpu*' --variable T --last 30"
)]
pub struct Args {
    /// An experiment's name or file [default: all]
    experiment: Option<String>,
    #[command(flatten)]
    platform: PlatformArg,
    /// Only the items that match, such as 'check gpu' or 'mode *'
    #[arg(long, value_name = "PATTERN")]
    item: Vec<String>,
    /// Show each run's result for the variables and timers that match
    #[arg(long, value_name = "PATTERN", value_delimiter = ',')]
    variable: Vec<String>,
    /// Only the latest runs
    #[arg(long, value_name = "N")]
    last: Option<NonZeroUsize>,
    /// The history's folder [default: history/ beside experiments/]
    #[arg(long, value_name = "FOLDER", env = "PROBE_HISTORY")]
    history: Option<PathBuf>,
    #[command(flatten)]
    format: FormatArg,
}

impl Args {
    pub fn run(self) -> Result<Exit> {
        // An experiment that is gone still has its history.
        let file = self.experiment.as_deref().map(Path::new).filter(|path| path.is_file());
        let loaded = file.and_then(|file| Experiment::load_on(file, self.platform.name()).ok());
        let folder = match (self.history, &loaded) {
            (Some(folder), _) => folder,
            (None, Some(experiment)) => experiment.root.join(history::FOLDER),
            (None, None) => nearest_root()?.join(history::FOLDER),
        };
        let mut found = history::read(&folder, self.last.map_or(usize::MAX, usize::from))?;
        found.unreadable.iter().for_each(|fault| note(format_args!("left out: {fault}")));
        let place = shown(&folder).display();
        ensure!(
            !found.items.is_empty(),
            "there is no history in {place} yet; run probe suite to record one"
        );

        let known =
            some_of(found.items.iter().map(|own| format!("{}: {}", own.experiment, own.item)), 8);
        let name = loaded.map(|experiment| experiment.name).or(self.experiment);
        let (items, variables) = (Patterns::names(&self.item)?, Patterns::names(&self.variable)?);
        found.items.retain(|trend| {
            is_meant(&trend.experiment, name.as_deref(), self.platform.name())
                && (self.item.is_empty() || items.matches(&trend.item))
        });
        ensure!(!found.items.is_empty(), "no item in {place} matches; the items are {known}");
        if !self.variable.is_empty() {
            found.items.retain_mut(|trend| {
                trend.variables.retain(|track| variables.matches(&track.variable));
                trend.timers.retain(|track| variables.matches(&track.name));
                !(trend.variables.is_empty() && trend.timers.is_empty())
            });
            ensure!(
                !found.items.is_empty(),
                "no variable in {place} matches {}",
                self.variable.join(" or ")
            );
        }
        self.format.print(&found, if self.variable.is_empty() { overview } else { by_run })?;
        Ok(Exit::Passed)
    }
}
