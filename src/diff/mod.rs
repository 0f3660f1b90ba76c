//! Whether two runs are the same, bit for bit or within bounds for each cell.
//!
//! [`runs`] reads both and compares every cell. [`tables`] decides from the digests in two stats
//! tables. Either names what differs in structure (`structure`), and gives a [`Diff`].

mod allowance;
mod attributes;
mod cells;
mod compare;
mod digests;
mod figures;
mod file_pair;
mod files;
mod kernel;
mod outline;
mod step_cache;
mod structure;
mod write;

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use serde::{Serialize, Serializer};

use crate::stats::{LeftOut, Mismatch, Table, Timeline};
pub use allowance::{Allowance, Allowances, Bound};
pub use attributes::Attributes;
pub use compare::runs;
pub use digests::{DigestFigures, tables};
pub use figures::{Cell, Figures, Value};
pub use files::{OtherFiles, is_log};
pub use write::write_differences;

/// How run B differs from run A.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Diff {
    pub verdict: Likeness,
    /// Whether digests decided, and not the cells themselves.
    pub by_digest: bool,
    /// How many streams run A has.
    pub streams: usize,
    /// How many variables had their values compared.
    pub compared: usize,
    /// The first savepoint that differs, if the runs have several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub savepoint: Option<String>,
    /// Other variables, shapes, types, times or units, each told of B.
    pub mismatches: Vec<Mismatch>,
    /// The variables whose values differ, in the order in which they began to. Those that stay
    /// within their bounds come last.
    pub variables: Vec<Differing>,
    #[serde(skip_serializing_if = "Attributes::is_empty")]
    pub attributes: Attributes,
    /// The files that hold no variables, and differ.
    #[serde(flatten)]
    pub files: OtherFiles,
    /// The files and variables that were not compared, each with the reason.
    #[serde(serialize_with = "as_sentences")]
    pub unread: Vec<LeftOut>,
}

fn as_sentences<S: Serializer>(unread: &[LeftOut], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(unread.iter().map(ToString::to_string))
}

/// How alike two runs are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Likeness {
    Identical,
    WithinBounds,
    Different,
}

/// A variable whose values differ.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Differing {
    /// As run A names it.
    pub stream: String,
    pub variable: String,
    pub units: String,
    /// The first step, from 0, with a difference that is not allowed. None if all are.
    pub first_step: Option<usize>,
    /// That step's time, in the units of run A.
    pub first_time: Option<f64>,
    #[serde(flatten)]
    pub evidence: Evidence,
}

/// What shows that a variable differs.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "method", rename_all = "snake_case")]
pub enum Evidence {
    Cells {
        /// The names that go with a [`Cell`]'s index.
        dimensions: Vec<String>,
        allowance: Allowance,
        #[serde(flatten)]
        figures: Box<Figures>,
    },
    Digests(DigestFigures),
}

/// Refuses a step that no variable of the table has.
fn ensure_step(table: &Table, step: Option<usize>) -> Result<()> {
    let steps = table.steps();
    ensure!(
        step.is_none_or(|step| step < steps),
        "run A has only {steps} steps; choose one of them"
    );
    Ok(())
}

impl Diff {
    fn new(
        sides: [&Table; 2],
        compared: usize,
        mismatches: Vec<Mismatch>,
        mut variables: Vec<Differing>,
        allowances: &Allowances,
    ) -> Result<Self> {
        ensure!(
            compared > 0 || !mismatches.is_empty(),
            "the runs hold no values to compare; see whether the model wrote any"
        );
        let timeline = Timeline::of(sides[0]);
        let start =
            |own: &Differing| Some((sides[0].find(&own.stream, &own.variable)?, own.first_step?));
        variables.sort_by_cached_key(|own| {
            let onset = start(own).map(|(series, step)| timeline.onset(series, step));
            (onset.is_none(), onset)
        });
        let savepoint = timeline.first_savepoint(variables.iter().filter_map(start), &mismatches);
        let attributes = Attributes::of(sides, allowances)?;
        let verdict = match variables.first() {
            _ if !mismatches.is_empty() || !attributes.differing.is_empty() => Likeness::Different,
            Some(Differing { first_step: Some(_), .. }) => Likeness::Different,
            Some(_) => Likeness::WithinBounds,
            None if !attributes.within_bounds.is_empty() => Likeness::WithinBounds,
            None => Likeness::Identical,
        };
        let unread = BTreeSet::from_iter(sides.into_iter().flat_map(Table::left_out));
        Ok(Self {
            verdict,
            by_digest: false,
            streams: sides[0].streams().len(),
            savepoint,
            compared,
            mismatches,
            variables,
            attributes,
            files: OtherFiles::default(),
            unread: unread.into_iter().collect(),
        })
    }

    pub fn add_files(&mut self, files: OtherFiles) {
        if files.differ() {
            self.verdict = Likeness::Different;
        }
        self.files = files;
    }

    /// Gives each cell its indices as the model's Fortran code has them, too.
    pub fn add_fortran_indices(&mut self) {
        for variable in &mut self.variables {
            let Evidence::Cells { figures, .. } = &mut variable.evidence else { continue };
            for cell in figures.first.iter_mut().chain(&mut figures.worst) {
                let reversed = cell.index.iter().rev().chain([&cell.step]);
                cell.fortran_index = Some(reversed.map(|index| index + 1).collect());
            }
        }
    }

    pub fn passed(&self) -> bool {
        self.verdict != Likeness::Different
    }
}
