//! `check`, and the same judgement for `probe check --reference`.

use std::fmt::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::configuration;
use super::settings::CommandSettings;
use super::stats::Specifications;
use super::tables::csv::{self, TableKind};
use super::tables::{Profiles, SUPPLEMENT, cosmo};
use super::tolerance::{reference, stats, stored};
use super::{Level, Log, fof};
use crate::check::Verdict;
use crate::experiment::acceptance::{Acceptance, DEFAULT_FACTOR};
use crate::formats::run::Reading;
use crate::formats::{Format, Sniffed};
use crate::report;
use crate::report::text::plain;
use crate::store;
use crate::tolerance::Statistic;

pub fn run(settings: &CommandSettings, log: &mut dyn Log) -> Result<bool> {
    let (factor, is_verbose) = (settings.number("factor", 0.0)?, settings.switch("verbose")?);
    let sets = settings.lists(["reference-files", "current-files", "tolerance-files"])?;
    let (mut passed, mut feedback) = (true, fof::FofJudge::new(settings)?);
    for files in fof::expand(settings, sets)? {
        if fof::recognise(&files[0]) {
            let found = feedback.check(&files, factor)?;
            announce(&files, factor, found.passed(), log);
            feedback.report(&files[0], &found, is_verbose, log)?;
            passed &= found.passed();
        } else {
            let verdict = judge_tables(&files, factor)?;
            announce(&files, factor, verdict.passed, log);
            report(&verdict, is_verbose, log);
            passed &= verdict.passed;
        }
    }
    Ok(passed)
}

fn announce(files: &[String; 3], factor: f64, passed: bool, log: &mut dyn Log) {
    let [reference, current, tolerance] = files.each_ref().map(|name| plain(name));
    log.info(&format!("checking {current} against {reference}, within {factor} × {tolerance}"));
    log.result(&format!("check {} for {current}", if passed { "PASSED" } else { "FAILED" }));
}

fn report(verdict: &Verdict, is_verbose: bool, log: &mut dyn Log) {
    let is_remarkable = !verdict.passed || !verdict.unchecked.is_empty() || verdict.notes.len() > 1;
    let level = if is_remarkable { Level::Warning } else { Level::Info };
    log.write(level, report::verdict::render(verdict).trim_end());
    if is_verbose && !verdict.passed {
        log.info(breaches(verdict).trim_end());
    }
}

/// `files` are the reference, the stats to judge and the tolerance.
pub fn judge_tables(files: &[String; 3], factor: f64) -> Result<Verdict> {
    let [ours, theirs, tolerance] = files.each_ref().map(Path::new);
    let (summary, current) = rayon::join(|| stats(ours), || stats(theirs));
    let reference = reference(summary?, ours)?;
    Ok(reference.judge(&stored(&reference, tolerance)?, &files[1], &current?, factor))
}

/// A line for each thing that fails.
fn breaches(verdict: &Verdict) -> String {
    let mut out = String::new();
    for variable in verdict.failures() {
        let _ = writeln!(out, "{} of {}", plain(&variable.variable), plain(&variable.stream));
        for (number, step) in variable.steps.iter().enumerate() {
            for at in Statistic::ALL.into_iter().filter(|&at| step.deviation[at] > step.limit[at]) {
                let (level, name, deviation, limit) =
                    (step.level[at], at.name(), step.deviation[at], step.limit[at]);
                let _ = writeln!(
                    out,
                    "  step {number:<4} level {level:<4} {name:<4} {deviation:9.2e} > {limit:.2e}"
                );
            }
        }
    }
    for mismatch in &verdict.mismatches {
        let _ = writeln!(out, "{} {}", plain(&mismatch.variable), plain(&mismatch.detail));
    }
    out
}

/// Judges a run or its table by probtest's stats and tolerance files, or by a YUPRTEST file and
/// COSMO's TOLERANCE, whichever `ours` is.
pub fn judge(
    ours: &Path,
    tolerance: &Path,
    candidate: &Path,
    acceptance: &Acceptance,
) -> Result<Verdict> {
    acceptance.validate()?;
    let name = candidate.display().to_string();
    if !csv::recognise(ours) {
        let file = yuprtest(ours)
            .context("--reference takes probtest's stats file or COSMO's YUPRTEST")?;
        let thresholds = cosmo::read(tolerance)?;
        let factor = acceptance.factor.unwrap_or(1.0);
        return thresholds.judge(&file, &name, &yuprtest(candidate)?, factor, &acceptance.waive);
    }
    let mut summary = stats(ours)?;
    let mut current =
        if csv::recognise(candidate) { stats(candidate)? } else { reduce(candidate, &summary)? };
    let waived = summary.waive(&acceptance.waive)?;
    current.waive(&acceptance.waive)?;
    let reference = reference(summary, ours)?;
    let factor = acceptance.factor.unwrap_or(DEFAULT_FACTOR);
    Ok(Verdict {
        waived,
        ..reference.judge(&stored(&reference, tolerance)?, &name, &current, factor)
    })
}

fn yuprtest(run: &Path) -> Result<crate::stats::Table> {
    let path = if run.is_dir() { run.join("YUPRTEST") } else { run.to_owned() };
    let is_one = Sniffed::new(&path)?.format == Some(Format::Yuprtest);
    ensure!(is_one, "{} does not have the header of a YUPRTEST file", path.display());
    store::load(&path, &Reading::default())
}

/// The table that `stats` would write for the reference's file ids.
fn reduce(run: &Path, reference: &Profiles) -> Result<Profiles> {
    let mut ids = indexmap::IndexSet::new();
    for profile in &reference.profiles {
        let id = profile.file_id.strip_prefix(SUPPLEMENT).unwrap_or(&profile.file_id);
        let (kind, pattern) = id.split_once(':').with_context(|| {
            format!(
                "the reference's file id '{id}' is not TYPE:PATTERN; give a stats file to judge"
            )
        })?;
        ids.insert((kind.to_owned(), pattern.to_owned()));
    }
    let ids = Vec::from_iter(ids);
    ensure!(run.exists(), "there is no {}", run.display());
    let settings = CommandSettings::of("stats", &configuration::configured()?.unwrap_or_default());
    let (summary, _) = Specifications::of(&settings)?.summarise(run, &ids).context(
        "cannot read the candidate by file_specification, from probtest.json, $PROBTEST_CONFIG or \
         ICON's defaults",
    )?;
    if summary.profiles.is_empty() {
        return Ok(summary);
    }
    // Through text, as the reference went.
    let printed = csv::parse(&csv::render(&summary, TableKind::Stats), TableKind::Stats)?;
    Ok(Profiles { is_fresh: true, ..printed })
}
