//! `performance-plot` and `performance-meta-data`: timers by date, and their changes by revision.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use embedded_graphics::pixelcolor::Rgb888;
use embedded_graphics::prelude::*;
use embedded_graphics::primitives::Rectangle;

use super::canvas::{BLACK, COLOURS, Canvas, at};
use crate::probtest::performance::history::{TimerHistory, TimerSeries, WEEKS};
use crate::probtest::{CommandSettings, Log};
use crate::report::text::{clip, plain};

const PICTURE: Size = Size::new(1000, 600);
const AXES: Rectangle = Rectangle::new(Point::new(72, 36), Size::new(720, 470));
const BAND: Rgb888 = Rgb888::new(240, 240, 240);
const FAINT: Rgb888 = Rgb888::new(130, 130, 130);
/// What a line of text needs, in pixels.
const LINE: i32 = 14;

/// `performance-plot`.
pub fn by_date(settings: &CommandSettings, log: &mut dyn Log) -> Result<bool> {
    let (history, timers) = load(settings)?;
    for family in &timers {
        let scale =
            Scale::around(family.iter().flat_map(|own| own.seconds.iter().flatten().copied()));
        let mut canvas = Canvas::new(PICTURE);
        draw_revisions(&mut canvas, &history);
        scale.draw(&mut canvas, &format!("{}: run time in seconds", clip(&family[0].name, 60)));
        for week in 0..=WEEKS {
            let foot = at(AXES, f64::from(week) / f64::from(WEEKS), 0.0);
            canvas.line(foot, foot + Point::new(0, 4), BLACK);
            canvas.upright(&history.date_of_week(week), foot + Point::new(0, 8), BLACK);
        }
        let colours = [BLACK].into_iter().chain(COLOURS.into_iter().cycle());
        for (place, (series, colour)) in (1..).zip(family.iter().zip(colours)) {
            draw_series(&mut canvas, &history, series, &scale, colour);
            let legend = at(AXES, 1.0, 1.0) + Point::new(12, place * LINE);
            canvas.text(&clip(&series.name, 27), legend, colour);
        }
        canvas.save(&picture_path(settings, "perf", &family[0].name)?, log)?;
    }
    Ok(true)
}

/// `performance-meta-data`.
pub fn by_revision(settings: &CommandSettings, log: &mut dyn Log) -> Result<bool> {
    let (history, timers) = load(settings)?;
    for timer in timers.iter().map(|family| &family[0]) {
        let changes = history.changes(timer);
        let scale = Scale::around(changes.iter().map(|(_, change)| *change));
        let mut canvas = Canvas::new(PICTURE);
        let title =
            format!("{}: change in seconds from the revision before", clip(&timer.name, 60));
        scale.draw(&mut canvas, &title);
        let (width, mut labels) = (1.0 / changes.len() as f64, Labels::default());
        for (place, (revision, change)) in changes.iter().enumerate() {
            log.info(&plain(&format!("{:<20} {revision:<8.8} {change:+10.3} s", timer.name)));
            let middle = (place as f64 + 0.5) * width;
            let foot = at(AXES, middle - 0.4 * width, scale.share(0.0));
            canvas.block(foot, at(AXES, middle + 0.4 * width, scale.share(*change)), COLOURS[0]);
            labels.draw(&mut canvas, revision, at(AXES, middle, 0.0) + Point::new(0, 8), BLACK);
        }
        canvas.save(&picture_path(settings, "perf_meta", &timer.name)?, log)?;
    }
    Ok(true)
}

/// The history, and each timer that was asked for with its children after it.
fn load(settings: &CommandSettings) -> Result<(TimerHistory, Vec<Vec<TimerSeries>>)> {
    let (base, names) = (settings.text("timing-database")?, settings.list("timing-names")?);
    ensure!(!names.is_empty(), "--timing-names is empty; name a timer, such as total");
    let history = TimerHistory::read(&base, settings.whole("i-table")?)?;
    let timers: Result<_> = names.iter().map(|name| history.family(name)).collect();
    Ok((history, timers.with_context(|| format!("cannot use {base}"))?))
}

fn picture_path(settings: &CommandSettings, kind: &str, timer: &str) -> Result<PathBuf> {
    let name = format!("{kind}_{}_{timer}.png", settings.text("experiment-name")?);
    Ok(settings.path("savedir")?.join(name.replace('/', "-")))
}

/// A band from the first run of each revision to the first of the next.
fn draw_revisions(canvas: &mut Canvas, history: &TimerHistory) {
    let starts =
        Vec::from_iter(history.runs.chunk_by(|a, b| a.revision == b.revision).map(|all| &all[0]));
    for (place, start) in starts.iter().enumerate().step_by(2) {
        let end = starts.get(place + 1).map_or(1.0, |next| next.share);
        canvas.block(at(AXES, start.share, 0.0), at(AXES, end, 1.0), BAND);
    }
    let mut labels = Labels::default();
    for start in starts {
        let top = at(AXES, start.share, 1.0) + Point::new(LINE / 2, 2);
        labels.draw(canvas, &start.revision, top, FAINT);
    }
}

fn draw_series(
    canvas: &mut Canvas,
    history: &TimerHistory,
    series: &TimerSeries,
    scale: &Scale,
    colour: Rgb888,
) {
    let mut before = None;
    for (run, seconds) in history.runs.iter().zip(&series.seconds) {
        let point = seconds.map(|seconds| at(AXES, run.share, scale.share(seconds)));
        if let Some(point) = point {
            canvas.line(before.unwrap_or(point), point, colour);
            canvas.dot(point, colour);
        }
        before = point;
    }
}

/// Revisions from left to right. One that would overlap the last is left out.
#[derive(Default)]
struct Labels {
    free_from: i32,
}

impl Labels {
    fn draw(&mut self, canvas: &mut Canvas, revision: &str, top: Point, colour: Rgb888) {
        if top.x >= self.free_from {
            canvas.upright(&plain(&format!("{revision:.8}")), top, colour);
            self.free_from = top.x + LINE;
        }
    }
}

/// A linear axis that holds zero, from `low` to `high` times a round `tick`.
#[derive(Debug, PartialEq)]
struct Scale {
    tick: f64,
    low: i32,
    high: i32,
}

impl Scale {
    fn around(values: impl Iterator<Item = f64>) -> Self {
        let (least, most) = values.fold((0f64, 0f64), |(a, b), value| (a.min(value), b.max(value)));
        // ICON prints milliseconds.
        let rough = (most / 8.0 - least / 8.0).clamp(1e-3, 1e300);
        let decade = 10f64.powf(rough.log10().floor());
        let tick =
            [1.0, 2.0, 5.0].into_iter().find(|n| n * decade >= rough).unwrap_or(10.0) * decade;
        let [low, high] = [least, most].map(|end| (end / tick).floor().clamp(-9.0, 9.0) as i32);
        Self { tick, low, high: high + 1 }
    }

    fn share(&self, value: f64) -> f64 {
        (value / self.tick - f64::from(self.low)) / f64::from(self.high - self.low)
    }

    fn draw(&self, canvas: &mut Canvas, title: &str) {
        let decimals = (-self.tick.log10()).ceil().max(0.0) as usize;
        for value in (self.low..=self.high).map(|count| f64::from(count) * self.tick) {
            canvas.level(AXES, self.share(value), &format!("{value:.decimals$}"));
        }
        canvas.frame(AXES);
        canvas.text(title, AXES.top_left - Point::new(0, 12), BLACK);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scale_holds_zero_and_every_value() {
        assert_eq!(Scale::around([112.0].into_iter()), Scale { tick: 20.0, low: 0, high: 6 });
        assert_eq!(Scale::around([-3.0, 0.5].into_iter()), Scale { tick: 0.5, low: -6, high: 2 });
        assert_eq!(Scale::around([0.0].into_iter()).share(0.0), 0.0);
    }
}
