//! `probe bisect`.

use std::path::PathBuf;

use anyhow::Result;

use super::Exit;
use super::search::SearchArgs;
use crate::report;
use crate::workflow::search::bisect::{self, Ends};

/// Find the first commit that fails the baseline
///
/// Run it in the model's git checkout. Each commit is built in a fresh copy, so your files and HEAD
/// stay as they are. The exit status is 0 if probe found the commit, and 2 otherwise.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  probe bisect --build gpu --make 'make -j8 gpu'\n  probe bisect --good v2.1 --bits --make './configure && make'"
)]
pub struct Args {
    /// A revision that passes [default: the last pass in the suite's history]
    #[arg(long, value_name = "REV")]
    good: Option<String>,
    /// A revision that fails
    #[arg(long, value_name = "REV", default_value = "HEAD")]
    bad: String,
    /// Builds the model in a fresh copy of the checkout; {exe} is where the program has to go
    #[arg(long, value_name = "COMMAND")]
    make: String,
    /// The history's folder [default: history/ beside experiments/]
    #[arg(long, value_name = "FOLDER", env = "PROBE_HISTORY")]
    history: Option<PathBuf>,
    #[command(flatten)]
    search: SearchArgs,
}

impl Args {
    pub fn run(self) -> Result<Exit> {
        let ends =
            Ends { good: self.good.as_deref(), bad: &self.bad, history: self.history.as_deref() };
        let found = self.search.run(&self.make, |search| bisect::run(search, &ends))?;
        self.search.format.print(&found, report::search::bisection)?;
        Ok(if found.commit.is_some() { Exit::Passed } else { Exit::CannotJudge })
    }
}
