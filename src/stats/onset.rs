//! Which of two differences began earlier in the run. It orders reports, and never a verdict.

use std::collections::{HashMap, HashSet};

use super::{Mismatch, Series, Table, Timing};
use crate::formats::run::Conversion;

/// Finer than any output, and coarser than the rounding of times.
const TICKS: f64 = 1e9;

/// The place in a run of one step of one variable.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Onset {
    /// In [`TICKS`], from 0 at the first step of the main output to all of them at its last.
    progress: i64,
    /// Of an input or a restart file.
    auxiliary: bool,
    /// The number of the variable's savepoint. What is in none comes last.
    savepoint: usize,
}

/// Puts the steps of all streams of a run on one line.
pub struct Timeline<'a> {
    table: &'a Table,
    auxiliary: HashSet<&'a str>,
    savepoints: HashMap<(&'a str, &'a str), usize>,
    /// For each stream, the series that has the most steps.
    longest: HashMap<&'a str, &'a Series>,
    /// The units, first time and last time of the output that has the most steps.
    span: Option<(&'a str, f64, f64)>,
}

impl<'a> Timeline<'a> {
    pub fn of(table: &'a Table) -> Self {
        let auxiliary = table.inventory.streams(|file| file.auxiliary);
        let savepoints = table.inventory.savepoints.iter().flat_map(|(stream, names)| {
            names.iter().enumerate().map(move |(number, name)| ((&**stream, &**name), number))
        });
        let moving = |stream: &'a [Series]| {
            let moving = stream.iter().filter(|own| own.timing != Timing::Static);
            moving.max_by_key(|own| own.steps.len())
        };
        let longest: Vec<_> = table.streams().into_iter().filter_map(moving).collect();
        let timed = longest.iter().filter_map(|own| Some((span(own)?, own)));
        let main =
            timed.max_by_key(|(_, own)| (!auxiliary.contains(&*own.stream), own.steps.len()));
        Self {
            table,
            span: main.map(|(span, _)| span),
            longest: longest.iter().map(|&own| (&*own.stream, own)).collect(),
            savepoints: savepoints.collect(),
            auxiliary,
        }
    }

    /// The savepoint that a variable belongs to, if its stream has several.
    fn savepoint(&self, series: &'a Series) -> Option<&'a str> {
        let (group, _) = series.variable.rsplit_once('/')?;
        self.savepoints.contains_key(&(&*series.stream, group)).then_some(group)
    }

    /// The savepoint of the earliest of the `failures`, each with its step, and the `mismatches`.
    pub fn first_savepoint(
        &self,
        failures: impl Iterator<Item = (&'a Series, usize)>,
        mismatches: &[Mismatch],
    ) -> Option<String> {
        let unlike =
            mismatches.iter().filter_map(|own| self.table.find(&own.stream, &own.variable));
        // A mismatch does not say at which step it is.
        let unlike = unlike.filter(|series| series.steps.len() == 1).map(|series| (series, 0));
        let placed = failures
            .chain(unlike)
            .filter_map(|(series, step)| Some((self.onset(series, step), self.savepoint(series)?)));
        placed.min().map(|(_, name)| name.to_owned())
    }

    pub fn onset(&self, series: &'a Series, step: usize) -> Onset {
        let auxiliary = self.auxiliary.contains(&*series.stream);
        let savepoint =
            self.savepoint(series).map(|name| self.savepoints[&(&*series.stream, name)]);
        // A static field that never changes is there from the start of its stream.
        let clock = match (&series.timing, series.steps.len()) {
            (Timing::Static, 1) => self.longest.get(&*series.stream).unwrap_or(&series),
            _ => series,
        };
        let progress = self.by_time(clock, step).unwrap_or(match clock.steps.len() {
            // Nothing says when such a file was written, so it must not pass for the start.
            _ if auxiliary => f64::INFINITY,
            ..=1 => 1.0,
            steps => step as f64 / (steps - 1) as f64,
        });
        let progress = (progress * TICKS).round() as i64;
        Onset { progress, auxiliary, savepoint: savepoint.unwrap_or(usize::MAX) }
    }

    fn by_time(&self, series: &Series, step: usize) -> Option<f64> {
        let ((main, first, last), (units, ..)) = (self.span?, span(series)?);
        let time = Conversion::between(units, main)?.apply(series.steps.get(step)?.time?);
        Some(if last > first { (time - first) / (last - first) } else { time - last + 1.0 })
    }
}

fn span(series: &Series) -> Option<(&str, f64, f64)> {
    let Timing::Timed { units, .. } = &series.timing else { return None };
    Some((units, series.steps.first()?.time?, series.steps.last()?.time?))
}
