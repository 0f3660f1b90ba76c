//! From the tables of an ensemble to a baseline, and from that to verdicts.

use std::fmt;
use std::path::{Path, PathBuf};

use super::error::OrKind;
use super::{Acceptance, Error, ErrorKind, Reading, Table, Verdict};
use crate::experiment::Fingerprint;
use crate::store::baseline::Keeping;
use crate::tolerance::{self, Derived, Member, Provenance};
use crate::workflow::derive::{self, Kept};
use crate::workflow::{judge, proposal};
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

    /// Records how the runs were made, in any text. Compare it with [`Baseline::settings`] later, to
    /// tell whether the baseline is out of date.
    pub fn settings(mut self, settings: &str) -> Self {
        let settings = settings.to_owned();
        self.provenance.fingerprint = Some(Fingerprint { settings, ..Fingerprint::default() });
        self
    }

    /// Derives the baseline, as `probe tolerance` does. An ensemble that could not catch a wrong
    /// build is an error.
    pub fn derive(self) -> Result<Baseline, Error> {
        let Self { reference, twin, members, provenance } = self;
        let twin = twin.as_ref().map(|twin| &twin.0);
        tolerance::MeasuredEnsemble::measure_with_twin(
            reference.0,
            twin,
            provenance,
            |position, _| Ok(members[position].0.clone()),
        )
        .and_then(tolerance::MeasuredEnsemble::derive)
        .map(Baseline)
        .or_kind(ErrorKind::Derive)
    }
}

/// The reference's table, and how far rounding moves each of its rows.
///
/// Printed with `{}`, it says how reliable and how sharp its limits are.
#[derive(Clone, Debug)]
pub struct Baseline(pub(super) Derived);

impl Baseline {
    /// Reads a folder that [`save`](Self::save) or `probe tolerance` wrote.
    pub fn load(folder: impl AsRef<Path>) -> Result<Self, Error> {
        store::baseline::read_whole(folder.as_ref()).map(Self).or_kind(ErrorKind::Read)
    }

    /// Writes a folder that `probe check` can use too, as `probe tolerance -o` does. A baseline
    /// there with other numbers moves to `FOLDER.previous`. It refuses a folder that holds anything
    /// else, and only proposes a change to an experiment's accepted baseline, which is an error.
    pub fn save(&self, folder: impl AsRef<Path>) -> Result<(), Error> {
        let stored = derive::write_to(folder.as_ref(), &self.0, None).or_kind(ErrorKind::Write)?;
        match stored.next {
            None => Ok(()),
            Some(command) => Err(anyhow::anyhow!(
                "{} is an experiment's accepted baseline, so the new one waits for {command}",
                folder.as_ref().display()
            ))
            .or_kind(ErrorKind::Write),
        }
    }

    /// Like [`save`](Self::save), but never changes the numbers of a baseline that is there. If they
    /// differ, this one waits in [`proposal_folder`](Self::proposal_folder) for [`bless`](Self::bless).
    pub fn propose(&self, folder: impl AsRef<Path>) -> Result<Kept, Error> {
        derive::keep(folder.as_ref(), &self.0, Keeping::default(), None).or_kind(ErrorKind::Write)
    }

    /// Where a proposal for the baseline in `folder` waits.
    pub fn proposal_folder(folder: impl AsRef<Path>) -> PathBuf {
        proposal::folder_for(folder.as_ref())
    }

    /// Accepts the proposal for the baseline in `folder`, as `probe bless` does. Returns the file
    /// that records the reason and the changes.
    pub fn bless(folder: impl AsRef<Path>, reason: &str) -> Result<PathBuf, Error> {
        Ok(proposal::accept(folder.as_ref(), reason, None).or_kind(ErrorKind::Write)?.record)
    }

    /// A copy of the reference's table.
    pub fn reference(&self) -> Table {
        Table(self.0.baseline.reference.clone())
    }

    /// What was given to [`Ensemble::settings`].
    pub fn settings(&self) -> Option<&str> {
        Some(&self.0.baseline.provenance.fingerprint.as_ref()?.settings)
    }

    /// The variables that are not judged, because they behaved like clocks or timers.
    pub fn volatile(&self) -> impl Iterator<Item = &str> {
        let left_out = self.0.baseline.reference.inventory.variables.iter();
        left_out.filter(|own| own.omission.is_volatile()).map(|own| &*own.variable)
    }

    /// The fields that have float64's digits, if the noise is of float32's size. Their limits may be
    /// far wider than their rounding needs.
    pub fn finer_than_noise(&self) -> Vec<String> {
        self.0.baseline.assessment().finer_than_noise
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
        let acceptance = acceptance.for_build(name).or_kind(ErrorKind::Judge)?;
        check::judge(&self.0.baseline, name, &candidate.0, &acceptance)
            .map(Verdict::new)
            .or_kind(ErrorKind::Judge)
    }

    /// Reads and judges a folder, a file or a saved table, and returns its table too. A folder with
    /// no output gets a verdict that fails.
    pub fn judge_run(
        &self,
        name: &str,
        candidate: impl AsRef<Path>,
        acceptance: &Acceptance,
    ) -> Result<(Verdict, Table), Error> {
        let acceptance = acceptance.for_build(name).or_kind(ErrorKind::Judge)?;
        judge::files(&self.0.baseline, name, candidate.as_ref(), &acceptance)
            .map(|judged| (Verdict::new(judged.verdict), Table(judged.table)))
            .or_kind(ErrorKind::Judge)
    }
}

impl fmt::Display for Baseline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&report::baseline::assessment(&self.0.baseline.assessment()))
    }
}
