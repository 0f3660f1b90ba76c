//! Two tables, bit for bit, by their digests.

use std::collections::HashMap;

use anyhow::{Result, ensure};

use crate::diff::{self, OtherFiles};
use crate::outcome::Status;
use crate::outcome::identity::{Difference, Finding};
use crate::report::inventory::some_left_out;
use crate::report::text::{at_time, counted, some_kinds_of};
use crate::stats::{Role, Series, Table};

/// The steps that are left of a series of the base run, by stream and variable.
pub(super) type KeptSteps = HashMap<(String, String), Vec<usize>>;

pub(super) fn key(series: &Series) -> (String, String) {
    (series.stream.clone(), series.variable.clone())
}

/// `role` says what `base` is.
pub(super) fn compare(
    base: &Table,
    other: &Table,
    role: &str,
    kept: &KeptSteps,
) -> Result<Finding> {
    let is_answer = |series: &&Series| matches!(series.role, Role::Field | Role::Bytes);
    let fields = Vec::from_iter(base.series.iter().filter(is_answer));
    ensure!(
        !fields.is_empty(),
        "the output holds only coordinates; name the right files in [output], or waive less"
    );
    let mut diff = diff::tables(base, other, None)?;
    // Streams are written at different intervals, so only times tell which came first.
    if diff.variables.iter().all(|found| found.first_time.is_some()) {
        diff.variables
            .sort_by(|a, b| a.first_time.unwrap_or(0.0).total_cmp(&b.first_time.unwrap_or(0.0)));
    }
    let mut finding = if diff.passed() {
        let steps = fields.iter().map(|series| series.steps.len()).max().unwrap_or(0);
        let (fields, steps) = (counted(fields.len(), "field"), counted(steps, "step"));
        Finding::new(Status::Passed, format!("identical to {role}: {fields}, {steps}"))
    } else {
        let moved = diff.variables.into_iter().map(|found| {
            let key = (found.stream, found.variable);
            let step = found.first_step.unwrap_or(0);
            let step = kept.get(&key).and_then(|steps| steps.get(step).copied()).unwrap_or(step);
            let time = found.first_time;
            let detail = format!("differs from step {step}{}", at_time(time));
            Difference { stream: key.0, variable: key.1, step: Some(step), time, detail }
        });
        let OtherFiles { other_bytes, only_in_a, only_in_b, .. } = diff.files;
        let kinds =
            [(other_bytes, "has other bytes"), (only_in_a, "is missing"), (only_in_b, "is new")];
        let files = kinds.into_iter().flat_map(|(names, detail)| {
            names.into_iter().map(move |name| Difference::new(&name, &name, detail.to_owned()))
        });
        let mismatches = diff.mismatches.into_iter().map(Difference::from);
        let attributes = diff.attributes.differing.into_iter().map(|change| {
            let detail = change.detail();
            Difference {
                stream: change.stream,
                variable: change.name,
                step: None,
                time: None,
                detail,
            }
        });
        Finding::failed(mismatches.chain(moved).chain(attributes).chain(files).collect())
    };
    if !diff.unread.is_empty() {
        finding.notes.push(format!("not compared: {}", some_left_out(&diff.unread, 4)));
    }
    Ok(finding)
}

/// A note that names the first few of `names`, if there are any.
pub(super) fn left_out(why: &str, names: &[String]) -> Option<String> {
    (!names.is_empty()).then(|| format!("{why}: {}", some_kinds_of(names, 4)))
}
