//! A value against its limit on a logarithmic or linear axis, drawn by the macro in `plot.html`.

use serde::Serialize;

use super::{Tick, round_positions, stride};
use crate::tolerance::ratio;

// The frame inside the 500 × 236 pixels of `plot.html`.
const LEFT: f64 = 52.0;
const RIGHT: f64 = 490.0;
const TOP: f64 = 8.0;
const BOTTOM: f64 = 198.0;
/// The room under the logarithmic axis for values of exactly 0.
const ZERO_GAP: f64 = 20.0;
const MOST_POINTS: usize = 110;
/// Beyond this many points, dots would hide the line.
const MOST_DOTS: usize = 40;

/// What is drawn at one position. None is negative or NaN.
#[derive(Clone, Copy, Debug)]
pub struct Point {
    /// A solid line, with a cross where it is over the limit. `None` leaves a gap.
    pub value: Option<f64>,
    /// A dashed line.
    pub limit: f64,
    /// A grey band up to here.
    pub spread: Option<f64>,
}

/// Ticks in pixels and SVG path data.
#[derive(Debug, Serialize)]
pub struct Plot {
    caption: String,
    x_label: String,
    x_ticks: Vec<Tick>,
    y_ticks: Vec<Tick>,
    band: String,
    limit: String,
    line: String,
    dots: String,
    crosses: String,
}

impl Plot {
    /// `points` stand at equal distances, and `name` labels a position. Of many neighbours, the
    /// one furthest over its limit is drawn, so that no failure is thinned away.
    pub fn on<A: Axis>(
        caption: String,
        x_label: &str,
        points: &[Point],
        name: impl Fn(usize) -> String,
    ) -> Self {
        let shown = thinned(points);
        let axis = A::over(shown.iter().flat_map(|(_, point)| {
            [point.value, Some(point.limit), point.spread].into_iter().flatten()
        }));
        let x = |at: usize| {
            (LEFT + (at as f64 + 0.5) / points.len() as f64 * (RIGHT - LEFT)).round() as i32
        };
        let trace = |points: &[(usize, Point)], of: fn(&Point) -> Option<f64>| -> Vec<_> {
            points.iter().filter_map(|(at, point)| Some((x(*at), axis.y(of(point)?)))).collect()
        };
        let marks = |failed: bool, shape: &str| -> String {
            let marked = shown.iter().filter(|point| (excess(&point.1) > 1.0) == failed);
            marked
                .filter_map(|(at, point)| {
                    Some(format!("M{} {}{shape}", x(*at), axis.y(point.value?)))
                })
                .collect()
        };
        let spread = across(&trace(&shown, |point| point.spread));
        let x_ticks =
            round_positions(points.len(), 12).map(|at| Tick { at: x(at), label: name(at) });
        Self {
            caption,
            x_label: x_label.to_owned(),
            x_ticks: spaced(x_ticks.collect()),
            y_ticks: axis.ticks(),
            band: if spread.is_empty() { spread } else { format!("{spread}V{BOTTOM}H{LEFT}Z") },
            limit: across(&trace(&shown, |point| Some(point.limit))),
            line: shown
                .split(|(_, point)| point.value.is_none())
                .map(|segment| polyline(&trace(segment, |point| point.value)))
                .collect(),
            dots: if shown.len() <= MOST_DOTS { marks(false, "h0") } else { String::new() },
            crosses: marks(true, "m-3-3l6 6m0-6l-6 6"),
        }
    }
}

/// The ratio to the limit. A point without a value ranks below all others.
fn excess(point: &Point) -> f64 {
    point.value.map_or(-1.0, |value| ratio(value, point.limit))
}

/// The points to draw, with their positions.
fn thinned(points: &[Point]) -> Vec<(usize, Point)> {
    let numbered: Vec<_> = points.iter().copied().enumerate().collect();
    let groups = numbered.chunks(stride(points.len(), MOST_POINTS));
    groups
        .filter_map(|group| {
            group.iter().copied().max_by(|a, b| excess(&a.1).total_cmp(&excess(&b.1)))
        })
        .collect()
}

/// Long labels, such as dates, need more room than step numbers.
fn spaced(ticks: Vec<Tick>) -> Vec<Tick> {
    let widest = ticks.iter().map(|tick| tick.label.chars().count()).max().unwrap_or(0);
    let every = stride(ticks.len(), (60 / (widest + 2)).max(1));
    ticks.into_iter().step_by(every).collect()
}

fn polyline(points: &[(i32, i32)]) -> String {
    let pair =
        |(at, (x, y)): (usize, &(i32, i32))| format!("{}{x} {y}", if at == 0 { 'M' } else { ' ' });
    points.iter().enumerate().map(pair).collect()
}

/// A line that goes on to both edges of the frame, so that one point alone shows too.
fn across(points: &[(i32, i32)]) -> String {
    match (points.first(), points.last()) {
        (Some(first), Some(last)) => {
            polyline(&[&[(LEFT as i32, first.1)], points, &[(RIGHT as i32, last.1)]].concat())
        }
        _ => String::new(),
    }
}

/// From values to heights in pixels.
pub trait Axis {
    fn over(values: impl Iterator<Item = f64> + Clone) -> Self;
    fn y(&self, value: f64) -> i32;
    fn ticks(&self) -> Vec<Tick>;
}

/// From 0 to `gaps` times `gap`, which is a round number.
pub struct LinearAxis {
    gap: f64,
    gaps: u32,
}

impl Axis for LinearAxis {
    fn over(values: impl Iterator<Item = f64> + Clone) -> Self {
        let most = 1.05 * values.fold(1e-3, f64::max).min(1e300);
        let power = 10_f64.powf((most / 6.0).log10().floor());
        let gap =
            [1.0, 2.0, 5.0].map(|digit| digit * power).into_iter().find(|gap| most / gap <= 6.0);
        let gap = gap.unwrap_or(10.0 * power);
        Self { gap, gaps: (most / gap).ceil() as u32 }
    }

    fn y(&self, value: f64) -> i32 {
        let share = (value / self.gap / f64::from(self.gaps)).min(1.0);
        (BOTTOM - share * (BOTTOM - TOP)).round() as i32
    }

    fn ticks(&self) -> Vec<Tick> {
        let decimals = (-self.gap.log10().floor()).max(0.0) as usize;
        let values = (0..=self.gaps).map(|count| f64::from(count) * self.gap);
        values
            .map(|value| Tick { at: self.y(value), label: format!("{value:.decimals$}") })
            .collect()
    }
}

/// Whole decades from 10^`low` to 10^`high`.
pub struct LogAxis {
    low: i32,
    high: i32,
    has_zero: bool,
}

impl LogAxis {
    fn y_of_exponent(&self, exponent: f64) -> i32 {
        let foot = if self.has_zero { BOTTOM - ZERO_GAP } else { BOTTOM };
        (foot - (exponent - f64::from(self.low)) / f64::from(self.high - self.low) * (foot - TOP))
            .round() as i32
    }
}

impl Axis for LogAxis {
    fn over(values: impl Iterator<Item = f64> + Clone) -> Self {
        let exponents = values.clone().filter(|value| *value > 0.0).map(exponent);
        let low =
            exponents.clone().reduce(f64::min).map_or(0, |least| (least - 0.2).floor() as i32);
        let high = exponents.reduce(f64::max).map_or(1, |most| (most + 0.2).ceil() as i32);
        Self { low, high, has_zero: { values }.any(|value| value == 0.0) }
    }

    fn y(&self, value: f64) -> i32 {
        if value > 0.0 { self.y_of_exponent(exponent(value)) } else { BOTTOM as i32 - 5 }
    }

    fn ticks(&self) -> Vec<Tick> {
        let gap = stride((self.high - self.low) as usize, 7) as i32;
        let decades = (self.low..=self.high).filter(|decade| decade % gap == 0);
        let label = |decade| if decade == 0 { "1".to_owned() } else { format!("1e{decade}") };
        let ticks = decades
            .map(|decade| Tick { at: self.y_of_exponent(decade.into()), label: label(decade) });
        ticks
            .chain(self.has_zero.then(|| Tick { at: self.y(0.0), label: "0".to_owned() }))
            .collect()
    }
}

fn exponent(value: f64) -> f64 {
    value.min(f64::MAX).log10()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plot(values: &[f64]) -> Plot {
        let points: Vec<_> = values
            .iter()
            .map(|&value| Point { value: Some(value), limit: 1.0, spread: Some(0.2) })
            .collect();
        Plot::on::<LogAxis>(String::new(), "step", &points, |at| at.to_string())
    }

    #[test]
    fn one_failure_among_many_steps_is_drawn() {
        let mut values = vec![0.5; 100_000];
        values[77_777] = 1.01;
        let plot = plot(&values);
        assert_eq!(plot.crosses.matches('M').count(), 1);
        assert!(plot.line.len() < 1000);
    }

    #[test]
    fn every_value_stays_inside_the_frame() {
        let values = [0.0, 5e-324, 1.0, f64::MAX, f64::INFINITY];
        let axis = LogAxis::over(values.into_iter());
        let heights = values.map(|value| axis.y(value));
        assert!(heights.is_sorted_by(|a, b| a >= b) && heights[0] > heights[1]);
        assert!(heights.iter().all(|&y| (TOP..=BOTTOM).contains(&y.into())));
        assert!(plot(&[]).line.is_empty());
    }
}
