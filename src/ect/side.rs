//! Output without a global mean: text, unreadable files, and text tables beside gridded output.
//!
//! The test has no twin to tell it a timer from an answer. So such output is judged only in what
//! all members agree on.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;

use super::outliers::MARGIN;
use super::{Breach, MemberMeans, RunMeans};
use crate::check::Selector;
use crate::stats::{MismatchKind, ROUNDING, Role, Row, Series, Storage, Table, align};

/// How a run's output without a global mean compares with the first member's.
#[derive(Clone, Debug, Default)]
pub struct SideOutput {
    /// By stream and variable. A file's name is both.
    items: BTreeMap<(String, String), Change>,
    /// Its logs, and what the first member lacks.
    unjudged: Vec<String>,
}

/// How an item differs from the first member's. A text says what is wrong.
#[derive(Clone, Debug)]
enum Change {
    None,
    LastDigits,
    Values(String),
    /// A column is missing, has other rows, or has a new NaN.
    Layout(String),
}

/// The streams of the text tables, if there is other output.
fn side_tables(table: &Table) -> HashSet<String> {
    let has_fields = table.fields().any(|own| own.storage != Storage::Text);
    let columns = table.series.iter().filter(|own| has_fields && own.storage == Storage::Text);
    columns.map(|own| own.stream.clone()).collect()
}

/// The part of a table that has global means.
pub fn with_means(mut table: Table) -> Table {
    let side_tables = side_tables(&table);
    table.series.retain(|own| !own.role.may_be_volatile() && !side_tables.contains(&own.stream));
    table.inventory.files.retain(|file| !file.has_digest());
    table
}

impl SideOutput {
    /// `first` is the first member's whole table.
    pub fn of(table: &Table, first: &Table) -> Result<Self> {
        let alignment = align(first, table)?;
        let (unlike, side_tables) = (alignment.unlike_series(), side_tables(first));
        let logs = first.inventory.free_text();
        let mut items = BTreeMap::new();
        for (ours, theirs) in first.series.iter().zip(&alignment.partners) {
            let is_column = side_tables.contains(&ours.stream);
            if logs.contains(&*ours.stream) || !(is_column || ours.role.is_digest()) {
                continue;
            }
            let change = match (unlike.get(&(&*ours.stream, &*ours.variable)), theirs) {
                (Some(found), _) if ours.role.is_digest() => Change::Values(found.detail.clone()),
                (Some(found), _) => Change::Layout(found.detail.clone()),
                (None, Some(theirs)) => Change::between(ours, theirs),
                // A run may lack this stream.
                (None, None) => Change::None,
            };
            items.insert((ours.stream.clone(), ours.variable.clone()), change);
        }
        for file in first.inventory.files.iter().filter(|file| file.has_digest()) {
            let found = unlike.get(&(&*file.name, &*file.name));
            let found = found.filter(|found| found.kind == MismatchKind::File);
            let change = found.map_or(Change::None, |found| Change::Values(found.detail.clone()));
            items.insert((file.name.clone(), file.name.clone()), change);
        }
        let printed = table.series.iter().filter(|own| own.role == Role::Printed);
        let mut unjudged = Vec::from_iter(printed.map(|own| own.stream.clone()));
        unjudged.dedup();
        unjudged.extend(alignment.extras);
        Ok(Self { items, unjudged })
    }

    /// Forgets the items that match, and names them.
    pub(super) fn waive(&mut self, selector: &Selector) -> Vec<String> {
        let waived = self.items.extract_if(.., |(stream, name), _| selector.matches(stream, name));
        waived.map(|(item, _)| label(&item)).collect()
    }
}

impl Change {
    fn between(ours: &Series, theirs: &Series) -> Self {
        let mut steps = ours.step_pairs(theirs);
        if steps.all(|(a, b)| ours.steps[a].digest == theirs.steps[b].digest) {
            return Self::None;
        }
        let rows =
            || ours.step_pairs(theirs).flat_map(|(a, b)| ours.at(a).iter().zip(theirs.at(b)));
        if rows().any(|(a, b)| b.nonfinite > a.nonfinite) {
            Self::Layout("has NaN or infinite values".to_owned())
        } else if ours.role.is_digest() || rows().any(|(a, b)| is_beyond_last_digits(a, b)) {
            Self::Values("has changed, although it is the same in all members".to_owned())
        } else {
            Self::LastDigits
        }
    }
}

fn is_beyond_last_digits(ours: &Row, theirs: &Row) -> bool {
    let limit = MARGIN * ours.resolution.max(ROUNDING * ours.magnitude());
    let differences = [ours.mean - theirs.mean, ours.min - theirs.min, ours.max - theirs.max];
    ours.valid != theirs.valid || differences.iter().any(|difference| difference.abs() > limit)
}

fn label((stream, variable): &(String, String)) -> String {
    if stream == variable { stream.clone() } else { format!("{stream}:{variable}") }
}

impl MemberMeans {
    /// Where a candidate's side output breaks what all members agree on, and what is not judged.
    pub(super) fn judge_side_output(&self, run: &RunMeans) -> (Vec<Breach>, Vec<String>) {
        let (mut breaches, mut unjudged) = (Vec::new(), run.side.unjudged.clone());
        for (item, change) in &run.side.items {
            let mut members = self.members.iter().map(|member| member.side.items.get(item));
            let same_values = members.clone().all(|own| matches!(own, Some(Change::None)));
            let same_layout = members.all(|own| !matches!(own, None | Some(Change::Layout(_))));
            match (change, same_values, same_layout) {
                (Change::Values(detail), true, _) | (Change::Layout(detail), _, true) => {
                    breaches.push(Breach::new(&run.name, &label(item), detail.clone()));
                }
                (_, false, _) => unjudged.push(label(item)),
                _ => {}
            }
        }
        (breaches, unjudged)
    }
}
