//! A run that stops early may well exit with 0, and is then as good as itself in every mode.

use anyhow::Result;

use crate::experiment::Settings;
use crate::report::identity::{Difference, Finding};
use crate::stats::{Mismatch, MismatchKind, Role, Table, align};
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

/// The failure of a run whose values have turned into NaN, which is identical to itself too.
pub(super) fn blown_up(table: &Table) -> Option<Finding> {
    let fields = || table.series.iter().filter(|series| series.role == Role::Field);
    let rows = || fields().flat_map(|series| &series.rows);
    let never = rows().all(|row| row.valid == 0) && rows().any(|row| row.nonfinite > 0);
    let (series, step) = fields()
        .find_map(|series| Some((series, series.turns_nonfinite().or(never.then_some(0))?)))?;
    let advice = "if NaN marks missing cells, declare that in [output]";
    let detail = format!("has only NaN or infinity at step {step}; {advice}");
    Some(Finding::failed(vec![Mismatch::of(series, MismatchKind::NonFinite, detail).into()]))
}

/// In the names of environment variables that may say how long a run is, or what it writes.
const LENGTHS: [&str; 9] = ["STEP", "DAY", "HOUR", "TIME", "END", "STOP", "LEN", "OUT", "CASE"];

/// Whether a mode only changes how the model is launched, which does not shorten a run.
pub(super) fn keeps_length(settings: &Settings) -> bool {
    let wraps = |command: &String| command.trim_end().ends_with("{command}");
    let sets_length = |name: &String| LENGTHS.iter().any(|word| name.to_uppercase().contains(word));
    settings.command.as_ref().is_none_or(|command| command.all().iter().all(wraps))
        && settings.vars.keys().all(|name| ["launcher", "ranks", "threads"].contains(&&**name))
        && !settings.env.keys().any(sets_length)
        && settings.inputs.is_empty()
        && settings.namelist.is_empty()
        && settings.namelist_add.is_empty()
        && settings.from_base.is_empty()
}
