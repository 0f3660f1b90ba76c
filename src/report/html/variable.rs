//! One variable's part of a check's page.

use serde::Serialize;

use super::plot::{LogAxis, Plot, Point};
use crate::check::{VariableVerdict, WorstStatistic};
use crate::report::text::in_units;
use crate::stats::{Series, Timing, show_time};
use crate::tolerance::{Measures, Scale, Statistic, row_deviation};

/// What the verdict on a variable was drawn from.
#[derive(Clone, Copy)]
pub struct PlotData<'a> {
    pub reference: &'a Series,
    pub spread: &'a [Measures],
    pub candidate: Option<&'a Series>,
}

#[derive(Serialize)]
pub struct VariableSection {
    /// Where it first left its limit, or else came closest to it.
    focus: WorstStatistic,
    time: Option<String>,
    shape: Option<String>,
    plots: Vec<Plot>,
    /// Each statistic at its worst step.
    statistics: Vec<WorstStatistic>,
}

impl VariableSection {
    pub fn new(variable: &VariableVerdict, evidence: Option<PlotData>) -> Self {
        let mut focus = variable.first.unwrap_or(variable.worst);
        if focus.ratio == 0.0 && evidence.is_some() {
            let last = variable.steps.len() - 1;
            focus = variable.steps[last].measure(last, Statistic::Field);
        }
        let time = variable.steps[focus.step].time.map(|time| {
            match evidence.map(|evidence| &evidence.reference.timing) {
                Some(Timing::Timed { units, .. }) => {
                    format!("{} {units}", show_time(time)).trim_end().to_owned()
                }
                _ => show_time(time),
            }
        });
        let by_level = evidence.and_then(|evidence| by_level(variable, &focus, evidence));
        let shape = evidence.map(|own| own.reference.shape()).filter(|shape| shape != "()");
        let plots = [by_step(variable, focus.statistic, evidence)].into_iter().chain(by_level);
        let statistics = Statistic::ALL.into_iter().filter_map(|own| worst(variable, own));
        Self { focus, time, shape, plots: plots.collect(), statistics: statistics.collect() }
    }
}

/// `None` for a statistic that does not deviate at any step.
fn worst(variable: &VariableVerdict, statistic: Statistic) -> Option<WorstStatistic> {
    let findings =
        (0..variable.steps.len()).map(|step| variable.steps[step].measure(step, statistic));
    findings
        .filter(|finding| finding.ratio > 0.0)
        .reduce(|worst, next| if next.ratio > worst.ratio { next } else { worst })
}

fn by_step(variable: &VariableVerdict, statistic: Statistic, evidence: Option<PlotData>) -> Plot {
    let point = |step: usize| {
        let WorstStatistic { deviation, limit, .. } = variable.steps[step].measure(step, statistic);
        let spread = evidence.and_then(|evidence| Some(evidence.spread.get(step)?[statistic]));
        Point { value: (!variable.steps[step].missing).then_some(deviation), limit, spread }
    };
    let points: Vec<_> = (0..variable.steps.len()).map(point).collect();
    let what = match evidence {
        Some(_) => meaning(statistic, &variable.units),
        None => format!("Deviation of the {}", statistic.label()),
    };
    Plot::on::<LogAxis>(format!("{what}, over time"), "step", &points, |step| step.to_string())
}

fn by_level(
    variable: &VariableVerdict,
    focus: &WorstStatistic,
    evidence: PlotData,
) -> Option<Plot> {
    let PlotData { reference, spread, candidate } = evidence;
    let candidate = candidate.filter(|_| reference.levels() > 1)?;
    let WorstStatistic { step, statistic, limit, .. } = *focus;
    let scale = *Scale::of(reference).get(step)?;
    let spread = spread.get(step).map(|spread| spread[statistic]);
    let mut points = vec![Point { value: None, limit, spread }; reference.levels()];
    // One step of a static field may stand for several of the candidate's.
    for (_, their_step) in reference.step_pairs(candidate).filter(|(ours, _)| *ours == step) {
        for (point, (ours, theirs)) in
            points.iter_mut().zip(reference.at(step).iter().zip(candidate.at(their_step)))
        {
            let deviation = row_deviation(ours, theirs, &scale)[statistic];
            point.value = Some(deviation.max(point.value.unwrap_or(0.0)));
        }
    }
    let caption = format!("{}, by level at step {step}", meaning(statistic, &variable.units));
    Some(Plot::on::<LogAxis>(caption, "level", &points, |level| level.to_string()))
}

fn meaning(statistic: Statistic, units: &str) -> String {
    let units = in_units(units);
    match statistic {
        Statistic::Field => format!("RMS difference of the field{units}"),
        Statistic::Level => "RMS difference relative to each level's magnitude".to_owned(),
        Statistic::Cells => "Difference in valid cells".to_owned(),
        _ => format!("Difference in the {}{units}", statistic.label()),
    }
}
