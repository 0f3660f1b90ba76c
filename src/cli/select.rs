//! `probe select`.

use std::path::PathBuf;

use anyhow::Result;

use super::Exit;
use super::output::FormatArg;
use super::pool::PoolArgs;

use crate::report::{self, text::line};
use crate::store::baseline;
use crate::workflow::derive;

/// Choose a few members and a factor with which all members of a large ensemble pass
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  probe ensemble -n 50 && probe select -n 50\n  probe select --reference ref/ --members member*/ -o baseline/"
)]
pub struct Args {
    /// Choose at most this many members
    #[arg(long, value_name = "N", default_value_t = 5)]
    most: usize,
    /// Also write the baseline of the chosen members to this folder
    #[arg(short, long, value_name = "BASELINE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    format: FormatArg,
    #[command(flatten)]
    pool: PoolArgs,
}

impl Args {
    pub fn run(self) -> Result<Exit> {
        self.output.as_deref().map(baseline::check_place).transpose()?;
        let (ensemble, experiment) = self.pool.measure()?;
        let selection = ensemble.select(self.most)?;
        let mut next = String::new();
        if experiment.is_some() {
            let numbers: Vec<u32> = selection
                .members
                .iter()
                .filter_map(|member| member.name.strip_prefix("member-")?.parse().ok())
                .collect();
            let keys = format!(
                "set members = {numbers:?} in [ensemble], and factor = {} in [check]",
                selection.factor
            );
            next += &line("to use it", &keys);
        }
        if let Some(output) = &self.output {
            let derived = ensemble.derive_selected(&selection)?;
            next += &derive::write_to(output, &derived, experiment.as_ref())?.render();
        }
        self.format
            .print(&selection, |selection| report::baseline::selection(selection) + &next)?;
        Ok(Exit::Passed)
    }
}
