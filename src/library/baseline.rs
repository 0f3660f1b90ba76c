//! From the tables of an ensemble to a baseline, and from that to verdicts.

use std::fmt;
use std::path::Path;

use super::error::OrKind;
use super::{Acceptance, Error, ErrorKind, Reading, Table, Verdict};
use crate::tolerance::{self, Derived, Member, Provenance};
use crate::{check, report, store};

/// A reference run and its perturbed members, from which a [`Baseline`] is derived.
#[derive(Clone, Debug)]
#[must_use]
pub struct Ensemble {
    reference: Table,
    twin: Option<Table>,
    members: Vec<Table>,
    provenance: Provenance,
}

impl Ensemble {
    /// Starts from the unperturbed run. `amplitude` is the relative size of the noise in the
    /// members' input, such as 1e-14.
    pub fn new(reference: Table, amplitude: f64) -> Self {
        let provenance = Provenance::new(Vec::new(), amplitude);
        Self { reference, twin: None, members: Vec::new(), provenance }
    }

    /// Adds a second run of the reference. It shows which outputs are clocks or timers, and
    /// whether the model repeats its answer.
    pub fn twin(mut self, twin: Table) -> Self {
        self.twin = Some(twin);
        self
    }

    /// Adds a perturbed run, or a run of a build that you know is sound. Ten members are usual.
    pub fn member(mut self, name: &str, table: Table) -> Self {
        self.provenance.members.push(Member::named(name));
        self.members.push(table);
        self
    }

    /// Sets how many times the members' spread a candidate may deviate. The default is 5.
    pub fn factor(mut self, factor: f64) -> Self {
        self.provenance.factor = factor;
        self
    }

    /// Derives the baseline, as `probe tolerance` does. An ensemble that could not catch a wrong
    /// build is an error.
    pub fn derive(self) -> Result<Baseline, Error> {
        let Self { reference, twin, members, provenance } = self;
        let twin = twin.as_ref().map(|twin| &twin.0);
        tolerance::Ensemble::measure_with_twin(reference.0, twin, provenance, |position, _| {
            Ok(members[position].0.clone())
        })
        .and_then(tolerance::Ensemble::derive)
        .map(Baseline)
        .or_kind(ErrorKind::Derive)
    }
}

/// The reference's table, and how far rounding moves each of its rows.
///
/// Printed with `{}`, it says how reliable and how sharp its limits are.
#[derive(Clone, Debug)]
pub struct Baseline(Derived);

impl Baseline {
    /// Reads a folder that [`save`](Self::save) or `probe tolerance` wrote.
    pub fn load(folder: impl AsRef<Path>) -> Result<Self, Error> {
        store::baseline::read_whole(folder.as_ref()).map(Self).or_kind(ErrorKind::Read)
    }

    /// Writes a folder that `probe check` can use too. It replaces a baseline that is there, and
    /// refuses a folder that holds anything else.
    pub fn save(&self, folder: impl AsRef<Path>) -> Result<(), Error> {
        store::baseline::write(folder.as_ref(), &self.0).or_kind(ErrorKind::Write)
    }

    /// How the reference was read. Use it to read a candidate.
    pub fn reading(&self) -> Reading {
        Reading(self.0.baseline.reference.reading.clone())
    }

    /// Judges a candidate, as `probe check` does. The report calls it `name`.
    pub fn judge(&self, name: &str, candidate: &Table) -> Result<Verdict, Error> {
        self.judge_with(name, candidate, &Acceptance::default())
    }

    /// Judges a candidate with another factor, with waivers, or at single precision.
    pub fn judge_with(
        &self,
        name: &str,
        candidate: &Table,
        acceptance: &Acceptance,
    ) -> Result<Verdict, Error> {
        check::judge(&self.0.baseline, name, &candidate.0, &acceptance.0)
            .map(Verdict)
            .or_kind(ErrorKind::Judge)
    }
}

impl fmt::Display for Baseline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&report::baseline::assessment(&self.0.baseline.assessment()))
    }
}
