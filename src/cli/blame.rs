//! `probe blame`.

use std::path::PathBuf;

use anyhow::Result;

use super::Exit;
use super::search::SearchArgs;
use crate::report;
use crate::workflow::search::blame;

/// Find the object files and functions that make a build fail
///
/// It links mixtures of a good and a bad build's objects, and judges each. Your own program stays
/// as it is. The exit status is 0 if culprits were found, and 2 otherwise.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  probe blame --build fast --good build/O2 --bad build/Ofast --link 'mpif90 {objects} -o {exe}'"
)]
pub struct Args {
    /// The folder with the object files (*.o) and static archives (*.a) of a build that passes
    #[arg(long, value_name = "OBJECTS")]
    good: PathBuf,
    /// The folder with the same files from the build that fails
    #[arg(long, value_name = "OBJECTS")]
    bad: PathBuf,
    /// Links {objects} into the build's program; {exe} is where that has to go
    #[arg(long, value_name = "COMMAND")]
    link: String,
    /// Leave out the files that match, such as the objects of other programs (repeatable)
    #[arg(long, value_name = "PATTERN")]
    exclude: Vec<String>,
    #[command(flatten)]
    search: SearchArgs,
}

impl Args {
    pub fn run(self) -> Result<Exit> {
        let builds = [self.good.as_path(), &self.bad];
        let found =
            self.search.run(&self.link, |search| blame::run(search, builds, &self.exclude))?;
        self.search.format.print(&found, report::search::blame)?;
        Ok(Exit::Passed)
    }
}
