//! What two runs of a mode are compared in.
//!
//! A baseline's inventory says what is volatile. Without one, a twin of the trusted build does.

use std::collections::{HashMap, HashSet};

use anyhow::Result;

use super::bits::{key, left_out};
use crate::diff::is_log;
use crate::formats::run::inventory::{Basis, Class};
use crate::formats::run::stated::Stated;
use crate::formats::statements::Kind;
use crate::outcome::identity::{Difference, Finding};
use crate::report::inventory;
use crate::stats::{Role, Table};

/// Takes out of both tables what `measured` shows not to be the answer. Gives a note on the
/// attributes that differ and do not count.
pub(super) fn to_answer(
    [base, own]: [&mut Table; 2],
    measured: Option<&Table>,
) -> Result<Option<String>> {
    if own.is_newer_than(base) {
        own.narrow_to_format_1(base);
    }
    let stamps = &base.inventory.stamps | &own.inventory.stamps;
    let has_members = measured.is_some_and(|measured| measured.inventory.is_settled());
    for table in
        [&mut *base, &mut *own].into_iter().filter(|own| own.inventory.basis == Basis::OneRun)
    {
        table.inventory.stamps.clone_from(&stamps);
        table.omit_stamps();
        measured.map(|measured| table.omit_like(measured)).transpose()?;
    }
    // A mode may print another banner.
    base.inventory.forget_text_digests(|_| true);
    own.inventory.forget_text_digests(|_| true);
    if !has_members {
        keep_repeated_numbers([base, own]);
    }
    keep_stated_answers([base, own], has_members)
}

/// A mode may state another number of tasks, or another start. Without members, an attribute counts
/// if it looks computed.
fn keep_stated_answers([base, own]: [&mut Table; 2], has_members: bool) -> Result<Option<String>> {
    if base.inventory.stated.is_none() || own.inventory.stated.is_none() {
        let tables = [base, own].into_iter();
        tables.filter(|own| own.inventory.is_settled()).for_each(Table::drop_stated_series);
        return Ok(None);
    }
    base.drop_stated_series();
    own.drop_stated_series();
    let counts = |own: &Stated| own.is_judged || !has_members && own.looks_computed();
    let mut changes = base.changes(own)?;
    let counted = changes.extract_if(.., |change| change.any(counts));
    let counted = HashSet::<_>::from_iter(counted.map(|change| change.name));
    for table in [base, own] {
        table.inventory.retain_stated(|_, name, _| counted.contains(name));
    }
    changes.retain(|change| !change.any(|own| own.kind == Kind::Printed));
    Ok((!changes.is_empty())
        .then(|| format!("changed, and not compared: {}", inventory::changes(&changes, 4))))
}

/// Whether a mode has failed, and in no gridded field.
pub(super) fn may_be_volatile(finding: &Finding, base: &Table) -> bool {
    let gridded = base.series.iter().filter(|own| own.role == Role::Field && own.cells() > 1);
    let gridded: HashSet<_> = gridded.map(|own| (&own.stream, &own.variable)).collect();
    let is_gridded = |own: &Difference| gridded.contains(&(&own.stream, &own.variable));
    !finding.differences.is_empty() && !finding.differences.iter().any(is_gridded)
}

/// No members show which numbers of free text the noise moves. So those count that both runs print
/// equally often, and more than once, in a file that is no log.
fn keep_repeated_numbers(tables: [&mut Table; 2]) {
    let mut counts = HashMap::<_, Vec<_>>::new();
    for series in
        tables.iter().flat_map(|table| &table.series).filter(|own| own.role == Role::Printed)
    {
        counts.entry(key(series)).or_default().push(series.steps.len());
    }
    for table in tables {
        table.series.retain(|series| {
            series.role != Role::Printed
                || matches!(counts[&key(series)][..], [a, b] if a == b && a > 1 && !is_log(&series.stream))
        });
    }
}

/// For runs that are meant to cover other times. Free text has no times to pair its lines by, and
/// a whole file counts only if both have it. Gives a note on what that leaves out.
pub(super) fn to_part_of_run([base, own]: [&mut Table; 2]) -> Option<String> {
    let names = |table: &Table| {
        HashSet::<_>::from_iter(table.inventory.files.iter().map(|file| file.name.clone()))
    };
    let shared = &names(base) & &names(own);
    let mut dropped = Vec::new();
    for table in [base, own] {
        dropped.extend(
            table.series.extract_if(.., |own| own.role == Role::Printed).map(|own| own.stream),
        );
        dropped.extend(
            table.inventory.all_stated().map(|(stream, name, _)| format!("{stream}:{name}")),
        );
        table.inventory.stated = None;
        let lone = table.inventory.files.extract_if(.., |file| {
            matches!(file.class, Class::Digest(_)) && !shared.contains(&file.name)
        });
        dropped.extend(lone.map(|file| file.name));
    }
    dropped.sort();
    dropped.dedup();
    left_out("not compared, since it has no times", &dropped)
}
