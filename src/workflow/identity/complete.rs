//! A run that stops early may well exit with 0, and is then as good as itself in every mode.

use std::collections::HashSet;

use anyhow::Result;

use crate::outcome::identity::{Difference, Finding};
use crate::stats::{Mismatch, MismatchKind, Role, Table, align};
use crate::workflow::runs::Run;

/// The failure of a run that lacks streams or steps of `whole`. `role` says what that is.
pub(super) fn shortfall(whole: &Table, role: &str, run: &Run) -> Result<Option<Finding>> {
    let mut lacking = align(whole, &run.table()?)?.mismatches;
    // Another launcher or build may print other lines.
    let printed = whole.series.iter().filter(|series| series.role == Role::Printed);
    let printed: HashSet<_> = printed.map(|series| (&series.stream, &series.variable)).collect();
    lacking.retain(|found| {
        matches!(found.kind, MismatchKind::Stream | MismatchKind::Steps)
            && !printed.contains(&(&found.stream, &found.variable))
    });
    Ok((!lacking.is_empty()).then(|| {
        let mut finding = Finding::failed(lacking.into_iter().map(Difference::from).collect());
        finding.summary = format!("{} wrote less than {role}: {}", run.name, finding.summary);
        finding.next = Some("if a mode is meant to be shorter, give it shorter = true".into());
        finding
    }))
}

/// The failure of a run whose values have turned into NaN, which is identical to itself too.
pub(super) fn blown_up(table: &Table) -> Option<Finding> {
    let rows = || table.fields().flat_map(|series| &series.rows);
    let never = rows().all(|row| row.valid == 0) && rows().any(|row| row.nonfinite > 0);
    let (series, step) = table
        .fields()
        .find_map(|series| Some((series, series.turns_nonfinite().or(never.then_some(0))?)))?;
    let advice = "if NaN marks missing cells, declare that in [output]";
    let detail = format!("has only NaN or infinity at step {step}; {advice}");
    Some(Finding::failed(vec![Mismatch::of(series, MismatchKind::NonFinite, detail).into()]))
}
