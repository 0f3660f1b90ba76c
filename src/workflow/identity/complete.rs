//! A run that stops early may well exit with 0, and is then as good as itself in every mode.

use anyhow::Result;

use crate::experiment::Settings;
use crate::report::identity::{Difference, Finding};
use crate::stats::{MismatchKind, Table, align};
use crate::store;
use crate::workflow::runs::Run;

/// The failure of a run that lacks streams or steps of `whole`. `role` says what that is.
pub(super) fn shortfall(whole: &Table, role: &str, run: &Run) -> Result<Option<Finding>> {
    let mut lacking = align(whole, &store::table::read(&run.done()?.table)?)?.mismatches;
    lacking.retain(|found| matches!(found.kind, MismatchKind::Stream | MismatchKind::Steps));
    Ok((!lacking.is_empty()).then(|| {
        let mut finding = Finding::failed(lacking.into_iter().map(Difference::from).collect());
        finding.summary = format!("{} wrote less than {role}: {}", run.name, finding.summary);
        finding
    }))
}

/// Whether a mode can only put something before the command, which does not shorten a run.
pub(super) fn keeps_length(settings: &Settings) -> bool {
    let wraps = |command: &String| command.trim_end().ends_with("{command}");
    settings.command.as_ref().is_none_or(wraps)
        && settings.vars.keys().all(|name| name == "launcher")
        && settings.env.is_empty()
        && settings.inputs.is_empty()
        && settings.namelist.is_empty()
        && settings.namelist_add.is_empty()
        && settings.from_base.is_empty()
}
