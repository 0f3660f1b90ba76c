//! `tolerance`, and the reading of an ensemble's stats files.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::members::{self, MemberId};
use super::tables::csv::{self, TableKind};
use super::tables::rule::{Reference, Tolerance};
use super::tables::{Distances, Profiles};
use super::{CommandSettings, Log, fof};
use crate::formats::files;
use crate::formats::parallel;

pub fn run(settings: &CommandSettings, log: &mut dyn Log) -> Result<bool> {
    let minimum = settings.number("minimum-tolerance", 0.0)?;
    let members = members::of(settings)?;
    ensure!(!members.is_empty(), "--member-ids is empty; give at least one member");
    for [template, output] in
        fof::expand(settings, settings.lists(["ensemble-files", "tolerance-files"])?)?
    {
        let template = members::distinct("ensemble-files", template)?;
        let feedback = fof::tolerance::MemberFiles::of(&template, settings)?;
        if feedback.exists() {
            feedback.write_tolerance(output.as_ref(), minimum, log)?;
            continue;
        }
        let ensemble = StatsFiles::open(template)?;
        let found = ensemble.measure(&members, Reference::member)?;
        let tolerance = ensemble.reference.tolerance(&Vec::from_iter(&found), minimum);
        ensemble.write(Path::new(&output), &tolerance, &members, log)?;
    }
    Ok(true)
}

pub fn stats(path: &Path) -> Result<Profiles> {
    csv::read(path, TableKind::Stats)
}

pub fn reference(summary: Profiles, path: &Path) -> Result<Reference> {
    Reference::new(summary).with_context(|| format!("cannot use the reference {}", path.display()))
}

pub fn stored(reference: &Reference, path: &Path) -> Result<Tolerance> {
    let tolerance = reference.stored(&csv::read(path, TableKind::Tolerance)?);
    tolerance.with_context(|| format!("cannot use the tolerance {}", path.display()))
}

/// The stats files that a template with `{member_id}` names.
pub struct StatsFiles {
    template: String,
    pub reference: Reference,
}

impl StatsFiles {
    pub fn open(template: String) -> Result<Self> {
        let path = members::fill(&template, "ref");
        let reference = reference(stats(path.as_ref())?, path.as_ref())?;
        Ok(Self { template: members::distinct("ensemble-files", template)?, reference })
    }

    pub fn measure(
        &self,
        members: &[MemberId],
        compare: fn(&Reference, &Profiles) -> Result<Distances>,
    ) -> Result<Vec<Distances>> {
        parallel::each(members, |member| {
            let path = members::fill(&self.template, &member.name);
            compare(&self.reference, &stats(path.as_ref())?)
                .with_context(|| format!("cannot use {path}"))
        })
    }

    pub fn write(
        &self,
        path: &Path,
        tolerance: &Tolerance,
        members: &[MemberId],
        log: &mut dyn Log,
    ) -> Result<()> {
        let mut names = members.iter().map(|member| member.name.as_str()).chain(["ref"]);
        let is_input = |name| files::replaces(path, members::fill(&self.template, name).as_ref());
        ensure!(
            !names.any(is_input),
            "{} is a stats file; write the tolerance elsewhere",
            path.display()
        );
        let summary = self.reference.table(tolerance);
        let own = summary.profiles.iter().filter(|profile| !profile.is_supplement());
        if !own.flat_map(|profile| profile.values.as_flattened()).any(|&value| value > 0.0) {
            log.warn("every member equals the reference; see whether the noise reached the model");
        }
        log.info(&format!("writing tolerance file to {}", path.display()));
        files::write(path, csv::render(&summary, TableKind::Tolerance))
    }
}
