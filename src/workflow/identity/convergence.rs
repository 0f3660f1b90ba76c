//! Ever finer runs of one case, variable by variable.

use anyhow::{Context, Result, ensure};

use super::bits::left_out;
use super::order::{self, Refinement};
use super::restart::{count_time_alike, name_streams_alike};
use super::{narrow, waive};
use crate::experiment::Settings;
use crate::formats::Scalar;
use crate::outcome::Status;
use crate::outcome::identity::{Convergence, Difference, Finding, Order};
use crate::report::text::{counted, some_of};
use crate::stats::{ROUNDING, Role, Row, Series, Table, Timing, show_time};

const USUAL_RATIO: f64 = 2.0;
/// Below this many steps between stored values, the rounding of the output moves the order.
const STORAGE_STEPS: f64 = 8.0;
/// A model that adds up its steps reaches the same time to within this share of it.
const CLOCK_DRIFT: f64 = 1e-5;

const ALL_ROUNDING: &str = "the differences are at rounding level, so they show no order; \
                            begin with a coarser run, or write more digits";

/// `tables` go from coarse to fine. `measured` knows what is volatile.
pub(super) fn compare(
    settings: &Settings,
    mut tables: Vec<Table>,
    measured: Option<&Table>,
) -> Result<Finding> {
    let expected = settings.order.context("the mode has no order")?;
    let ratio = settings.ratio.unwrap_or(USUAL_RATIO);
    let (coarse, finer) = tables.split_first_mut().context("the mode has no run")?;
    for table in &mut *finer {
        narrow::to_answer([coarse, table], measured)?;
        name_streams_alike(coarse, table)?;
        count_time_alike(coarse, table);
    }
    prefer_time_to_steps(&mut tables);
    let (coarse, finer) = tables.split_first_mut().context("the mode has no run")?;
    let mut notes = waive::apply(settings, [&mut *coarse])?;
    let fields = coarse.series.iter().filter(|series| series.role == Role::Field);
    let (counts, fields): (Vec<_>, Vec<_>) = fields.partition(|series| series.is_integer());
    let (mut orders, mut faults) = (Vec::new(), Vec::new());
    for series in fields {
        let (changes, by_means) = match Ladder::of(series, finer) {
            Ok(ladder) => (ladder.changes(), ladder.by_means),
            Err(detail) => {
                faults.push(Difference::new(&series.stream, &series.variable, detail));
                continue;
            }
        };
        let (order, verdict) = order::judge(&changes, ratio, expected);
        orders.push(Order {
            stream: series.stream.clone(),
            variable: series.variable.clone(),
            distances: changes.iter().map(Refinement::size).collect(),
            by_means,
            order,
            verdict,
        });
    }
    ensure!(
        !(orders.is_empty() && faults.is_empty()),
        "the output has no field of real numbers; name the right files in [output], or waive less"
    );
    orders.sort_by(|a, b| a.order.unwrap_or(f64::MAX).total_cmp(&b.order.unwrap_or(f64::MAX)));
    let counts: Vec<_> = counts.iter().map(|series| series.variable.clone()).collect();
    notes.extend(left_out("not judged, since whole numbers have no order", &counts));
    let mut finding = conclude(&orders, faults, expected);
    finding.notes.extend(notes);
    Ok(Finding { orders, ..finding })
}

/// In a table of `step, time, ...` the first column gives the times, but a finer run has more steps.
/// So `time` takes its place, if it rises to the same end in every run.
fn prefer_time_to_steps(tables: &mut [Table]) {
    let clocks = tables[0].series.iter().filter(|own| own.variable.eq_ignore_ascii_case("time"));
    let clocks: Vec<_> = clocks.map(|own| (own.stream.clone(), own.variable.clone())).collect();
    for (stream, name) in clocks {
        let runs = tables.iter().map(|table| table.find(&stream, &name).and_then(rising_values));
        let Some(runs) = Option::<Vec<_>>::from_iter(runs) else { continue };
        let ends = Vec::from_iter(runs.iter().filter_map(|times| times.last()));
        if ends.iter().any(|&end| (end - ends[0]).abs() > CLOCK_DRIFT * end.abs()) {
            continue;
        }
        for (table, times) in tables.iter_mut().zip(runs) {
            table.series.retain(|own| (&own.stream, &own.variable) != (&stream, &name));
            let shares_clock =
                |own: &&mut Series| own.stream == stream && own.steps.len() == times.len();
            for series in table.series.iter_mut().filter(shares_clock) {
                series.set_times(&times);
                series.timing = Timing::Timed { units: String::new(), scalar: Scalar::F64 };
            }
        }
    }
}

/// The values of a single number that rises from each step to the next.
fn rising_values(series: &Series) -> Option<Vec<f64>> {
    let values = Vec::from_iter(series.rows.iter().map(|row| row.mean));
    let is_single =
        values.len() == series.steps.len() && series.rows.iter().all(|row| row.valid == 1);
    (is_single && values.is_sorted_by(|a, b| a < b)).then_some(values)
}

/// A variable without an order neither passes nor fails, so at least one has to have one.
fn conclude(orders: &[Order], mut faults: Vec<Difference>, expected: f64) -> Finding {
    let that = |verdict| orders.iter().filter(move |own| own.verdict == verdict);
    let names = |verdict| Vec::from_iter(that(verdict).map(|own| own.variable.clone()));
    faults.extend(that(Convergence::TooSlow).map(|own| {
        let order = own.order.unwrap_or(f64::NAN);
        let detail = format!("converges at order {order:.2}, where {expected} is expected");
        Difference::new(&own.stream, &own.variable, detail)
    }));
    let (unsettled, converging) =
        (names(Convergence::NotAsymptotic), names(Convergence::Converges));
    let count = counted(converging.len(), "variable");
    let (status, summary) = match () {
        () if !unsettled.is_empty() => {
            let advice = "begin with a finer run, or make the run shorter";
            (
                Status::Error,
                format!("not yet in the asymptotic range: {}; {advice}", some_of(&unsettled, 6)),
            )
        }
        () if converging.is_empty() => (Status::Error, ALL_ROUNDING.to_owned()),
        () => (Status::Passed, format!("order {expected} holds for {count}")),
    };
    let mut finding =
        if faults.is_empty() { Finding::new(status, summary) } else { Finding::failed(faults) };
    let observed = orders.iter().filter_map(|own| {
        let how = if own.by_means { " (means)" } else { "" };
        Some(format!("{} {:.2}{how}", own.variable, own.order?))
    });
    let observed: Vec<_> = observed.collect();
    finding.notes.extend(
        (!observed.is_empty()).then(|| format!("observed order: {}", some_of(&observed, 12))),
    );
    finding.notes.extend(left_out(
        "no order, since they differ at rounding level",
        &names(Convergence::Rounding),
    ));
    finding
}

/// One variable in every run, from coarse to fine.
struct Ladder<'a> {
    /// For each time that all runs write, each run's rows.
    times: Vec<Vec<&'a [Row]>>,
    by_means: bool,
}

impl<'a> Ladder<'a> {
    /// The error says how a finer run is unlike the coarse one, to follow the variable's name.
    fn of(coarse: &'a Series, finer: &'a [Table]) -> Result<Self, String> {
        let mut times: Vec<_> = (0..coarse.steps.len()).map(|step| vec![coarse.at(step)]).collect();
        let mut by_means = false;
        for (table, number) in finer.iter().zip(1..) {
            let own =
                table.find(&coarse.stream, &coarse.variable).filter(|own| !own.steps.is_empty());
            let own = own.ok_or_else(|| format!("is missing in refinement {number}"))?;
            by_means |= own.dimensions != coarse.dimensions;
            let partners = partners(coarse, own);
            if partners.last().is_some_and(|last| *last != Some(own.steps.len() - 1)) {
                let end = |series: &Series| {
                    series.steps[series.steps.len() - 1].time.map_or("no time".into(), show_time)
                };
                return Err(format!(
                    "ends at {} in refinement {number}, and at {} in the coarse run",
                    end(own),
                    end(coarse)
                ));
            }
            for (rows, partner) in times.iter_mut().zip(partners) {
                rows.extend(partner.map(|step| own.at(step)));
            }
        }
        times.retain(|rows| rows.len() > finer.len());
        let has_nan = |rows: &&[Row]| rows.iter().any(|row| row.nonfinite > 0);
        if times.iter().any(|runs| runs.iter().any(has_nan) && !runs.iter().all(has_nan)) {
            return Err("has NaN or infinity in some of the runs".into());
        }
        Ok(Self { times, by_means })
    }

    fn changes(&self) -> Vec<Refinement> {
        let runs = self.times.first().map_or(0, Vec::len);
        (1..runs).map(|finer| self.change(finer)).collect()
    }

    /// From the run before `finer` to that one. Each time has the same weight.
    fn change(&self, finer: usize) -> Refinement {
        let weight = (self.times.len() as f64).sqrt().recip();
        let (mut parts, mut rounding) = (Vec::new(), 0.0);
        for runs in &self.times {
            let (a, b) = (runs[finer - 1], runs[finer]);
            let levels = weight / (a.len() as f64).sqrt();
            if !self.by_means {
                for (a, b) in a.iter().zip(b) {
                    let cells = (a.valid.max(1) as f64).sqrt();
                    parts.extend(
                        a.sketch.iter().zip(b.sketch).map(|(a, b)| (a - b) / cells * levels),
                    );
                }
            } else if runs.iter().all(|rows| rows.len() == a.len()) {
                parts.extend(
                    a.chunks(1).zip(b.chunks(1)).map(|(a, b)| (mean(a) - mean(b)) * levels),
                );
            } else {
                parts.push((mean(a) - mean(b)) * weight);
            }
            rounding = (rounding_of(a).max(rounding_of(b)) * weight).hypot(rounding);
        }
        Refinement { parts, rounding }
    }
}

/// Over the valid cells, and 0 if there is none.
fn mean(rows: &[Row]) -> f64 {
    let cells: u64 = rows.iter().map(|row| row.valid).sum();
    rows.iter()
        .filter(|row| row.valid > 0)
        .map(|row| row.mean * (row.valid as f64 / cells as f64))
        .sum()
}

/// What rounding may do to a typical cell.
fn rounding_of(rows: &[Row]) -> f64 {
    let of_row = |row: &Row| (ROUNDING * row.magnitude()).max(STORAGE_STEPS * row.resolution);
    rows.iter().filter(|row| row.valid > 0).map(of_row).fold(0.0, f64::max)
}

/// For each step of `coarse`, the step of `finer` at the same time. Without times, steps pair by
/// position if they are equally many, and else only the last ones do.
fn partners(coarse: &Series, finer: &Series) -> Vec<Option<usize>> {
    let (ours, theirs) = (coarse.steps.len(), finer.steps.len());
    let [wanted, written] = [coarse, finer].map(|own| Option::<Vec<_>>::from_iter(own.times()));
    let (Timing::Timed { scalar, .. }, Some(wanted), Some(written)) =
        (&coarse.timing, wanted, written)
    else {
        let partner =
            |step| if ours == theirs { Some(step) } else { (step + 1 == ours).then(|| theirs - 1) };
        return (0..ours).map(partner).collect();
    };
    if wanted == written {
        return (0..ours).map(Some).collect();
    }
    let gap =
        written.windows(2).map(|pair| (pair[1] - pair[0]).abs()).fold(f64::INFINITY, f64::min);
    let sign = (written[theirs - 1] - written[0]).signum();
    let partner = |time: &f64| {
        let slack = (time.abs() * CLOCK_DRIFT.max(scalar.epsilon())).min(gap / 4.0);
        let step = written.partition_point(|own| sign * (own - time) < -slack);
        written.get(step).filter(|own| (*own - time).abs() <= slack).map(|_| step)
    };
    wanted.iter().map(partner).collect()
}
