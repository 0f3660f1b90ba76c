//! `cdo-table` and `cdo-table-reader`: how far single cells of one member are from the reference's.
//!
//! `measure` gives the differences of one set of files, and `table` writes and reads them. They
//! tell what to expect of `cdo diff`, and judge nothing.

mod measure;
mod table;

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::members::{self, MemberId};
use super::settings::whole;
use super::stats::{Specification, Specifications, refuse_output};
use super::{CommandSettings, Log};
use crate::formats::files;
use crate::report::text::{clip, some_of};
use table::{CdoRow, HEADINGS};

pub fn write(settings: &CommandSettings, log: &mut dyn Log) -> Result<bool> {
    let (specifications, ids) = (Specifications::of(settings)?, settings.file_ids()?);
    ensure!(!ids.is_empty(), "--file-id is needed; give it here or to init");
    let member = MemberId::new(&settings.text("member-type")?, settings.whole("member-id")?);
    let perturbed = members::fill(&settings.text("perturbed-model-output-dir")?, &member.name);
    let folders = [settings.path("model-output-dir")?, PathBuf::from(perturbed)];
    let path = settings.path("cdo-table-file")?;
    for folder in &folders {
        refuse_output(&path, "cdo-table-file", folder, &ids)?;
    }
    let mut rows = Vec::new();
    for (kind, pattern) in &ids {
        let Specification::Fields(fields) = specifications.get(kind)? else {
            log.info(&format!("{pattern} is left out, since it is text"));
            continue;
        };
        let found = measure::rows(&format!("{kind}:{pattern}"), &fields, &folders, pattern)?;
        if found.is_empty() {
            log.warn(&format!("no field in {} matches {pattern}", folders[0].display()));
        }
        rows.extend(found);
    }
    ensure!(!rows.is_empty(), "there is no field to compare; correct --file-id");
    log.info(&format!("writing cdo table to {}", path.display()));
    files::write(&path, table::render(&rows))?;
    Ok(true)
}

pub fn print(settings: &CommandSettings, log: &mut dyn Log) -> Result<bool> {
    let path = settings.path("cdo-table-file")?;
    let mut rows = table::read(&path)?;
    let steps = chosen_steps(settings, rows[0].steps.len())?;
    choose_rows(&mut rows, settings).with_context(|| format!("in {}", path.display()))?;
    let shown = if settings.switch("histogram")? { HEADINGS.len() } else { 1 };
    for file in rows.chunk_by(|a, b| a.file_id == b.file_id) {
        log.pass_on(&clip(&file[0].file_id, 100));
        log.pass_on(&line("variable", "time", HEADINGS[..shown].iter().map(|&name| name.into())));
        for row in file {
            for &step in steps.iter().filter(|&&step| !row.steps[step][0].is_nan()) {
                let [largest, shares @ ..] = row.steps[step];
                let shares = shares.map(|share| format!("{share:.4}"));
                let cells = [format!("{largest:.2e}")].into_iter().chain(shares).take(shown);
                log.pass_on(&line(&row.variable, &step.to_string(), cells));
            }
        }
    }
    Ok(true)
}

fn line(variable: &str, step: &str, mut cells: impl Iterator<Item = String>) -> String {
    let first = cells.next().unwrap_or_default();
    let rest = String::from_iter(cells.map(|cell| format!(" {cell:>7}")));
    format!("  {:<18} {step:>4} {first:>9}{rest}", clip(variable, 18))
}

fn chosen_steps(settings: &CommandSettings, count: usize) -> Result<Vec<usize>> {
    let listed = settings.list("times")?;
    let steps: Vec<usize> =
        listed.iter().map(|step| whole("times", step)).collect::<Result<_>>()?;
    ensure!(steps.iter().all(|&step| step < count), "--times go from 0 to {} here", count - 1);
    Ok(if steps.is_empty() { (0..count).collect() } else { steps })
}

/// The configuration has pairs, and the command line TYPE:PATTERN.
fn chosen_ids(settings: &CommandSettings) -> Result<Vec<String>> {
    if !matches!(settings.optional("file-id"), Some(Value::Array(_))) {
        return settings.list("file-id");
    }
    Ok(settings.file_ids()?.iter().map(|(kind, pattern)| format!("{kind}:{pattern}")).collect())
}

/// An empty list chooses all. The configuration's file ids include some that have no row.
fn choose_rows(rows: &mut Vec<CdoRow>, settings: &CommandSettings) -> Result<()> {
    let (ids, variables) = (chosen_ids(settings)?, settings.list("variables")?);
    let known = some_of(BTreeSet::from_iter(rows.iter().map(|row| &row.file_id)), 12);
    rows.retain(|row| ids.is_empty() || ids.contains(&row.file_id));
    ensure!(!rows.is_empty(), "there is no {}; choose --file-id from {known}", ids.join(" or "));
    if let Some(absent) =
        variables.iter().find(|&name| !rows.iter().any(|row| row.variable == *name))
    {
        let known = some_of(BTreeSet::from_iter(rows.iter().map(|row| &row.variable)), 12);
        bail!("there is no {absent}; choose --variables from {known}");
    }
    rows.retain(|row| variables.is_empty() || variables.contains(&row.variable));
    Ok(())
}
