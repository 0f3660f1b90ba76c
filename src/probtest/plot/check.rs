//! `check-plot`: deviations and limits through time.

use anyhow::Result;
use embedded_graphics::pixelcolor::Rgb888;
use embedded_graphics::prelude::*;
use embedded_graphics::primitives::Rectangle;
use embedded_graphics::text::Alignment;

use super::canvas::{BLACK, COLOURS, Canvas, RED, at};
use crate::check::{StepVerdict, VariableVerdict};
use crate::probtest::{CommandSettings, Log, check};
use crate::report::text::{clip, number};
use crate::report::verdict::headline;
use crate::tolerance::Statistic;

const MOST_PANELS: usize = 30;
const COLUMNS: usize = 3;
const PANEL: Size = Size::new(500, 320);
const AXES: Rectangle = Rectangle::new(Point::new(56, 28), Size::new(426, 256));
const HEADER: u32 = 48;
/// The axis goes from 10^-DECADES to 1.
const DECADES: i32 = 16;
const SERIES: [(Statistic, Rgb888); 3] =
    [(Statistic::Mean, COLOURS[0]), (Statistic::Max, COLOURS[1]), (Statistic::Min, COLOURS[2])];

pub fn run(settings: &CommandSettings, log: &mut dyn Log) -> Result<bool> {
    let files = [
        settings.only("reference-files")?,
        settings.only("current-files")?,
        settings.only("tolerance-files")?,
    ];
    let verdict = check::judge_tables(&files, settings.number("factor", 0.0)?)?;
    let shown = &verdict.variables[..verdict.variables.len().min(MOST_PANELS)];
    let rows = shown.len().div_ceil(COLUMNS) as u32;
    let mut canvas =
        Canvas::new(Size::new(COLUMNS as u32 * PANEL.width, HEADER + rows * PANEL.height));
    let (name, count) = (clip(&files[1], 100), shown.len());
    let title = format!("{name}: {}; the {count} worst are shown", headline(&verdict));
    canvas.text(&title, Point::new(16, 18), if verdict.passed { BLACK } else { RED });
    canvas.text("by step, solid: limit, dashed: deviation, of the", Point::new(16, 36), BLACK);
    for (place, (statistic, colour)) in (0..).zip(SERIES) {
        canvas.text(statistic.name(), Point::new(366 + 42 * place, 36), colour);
    }
    for (place, variable) in shown.iter().enumerate() {
        let cell = Size::new((place % COLUMNS) as u32, (place / COLUMNS) as u32);
        let corner = Point::new(0, HEADER as i32) + PANEL.component_mul(cell);
        let last = variable.steps.len().saturating_sub(1);
        Panel { axes: AXES.translate(corner), last }.draw(&mut canvas, variable);
    }
    canvas.save(&settings.path("savedir")?.join("check_plot.png"), log)?;
    Ok(true)
}

struct Panel {
    axes: Rectangle,
    /// The last step.
    last: usize,
}

impl Panel {
    fn at(&self, step: usize, value: f64) -> Point {
        let across = if self.last == 0 { 0.5 } else { step as f64 / self.last as f64 };
        at(self.axes, across, 1.0 + value.log10() / f64::from(DECADES))
    }

    fn draw(&self, canvas: &mut Canvas, variable: &VariableVerdict) {
        for decade in (0..=DECADES).step_by(2) {
            let up = 1.0 - f64::from(decade) / f64::from(DECADES);
            canvas.level(self.axes, up, &format!("1e{}", -decade));
        }
        for step in (0..=self.last).step_by(self.last / 10 + 1) {
            let below = self.at(step, 0.0) + Point::new(0, 16);
            canvas.aligned(&step.to_string(), below, BLACK, Alignment::Center);
        }
        canvas.frame(self.axes);
        let (name, id) = (clip(&variable.variable, 20), clip(&variable.stream, 22));
        let title = format!("{name} of {id}: {} × limit", number(variable.worst.ratio));
        let colour = if variable.first.is_some() { RED } else { BLACK };
        canvas.text(&title, self.axes.top_left - Point::new(0, 8), colour);
        for (statistic, colour) in SERIES {
            self.series(canvas, &variable.steps, statistic, colour);
        }
    }

    fn series(&self, canvas: &mut Canvas, steps: &[StepVerdict], of: Statistic, colour: Rgb888) {
        for (step, now) in steps.iter().enumerate() {
            let before = step.saturating_sub(1);
            let then = &steps[before];
            let (limit, deviation) =
                (self.at(step, now.limit[of]), self.at(step, now.deviation[of]));
            canvas.line(self.at(before, then.limit[of]), limit, colour);
            canvas.line(limit - Point::new(4, 0), limit + Point::new(4, 0), colour);
            if now.missing {
                continue;
            }
            if !then.missing {
                canvas.dashed(self.at(before, then.deviation[of]), deviation, colour);
            }
            canvas.dot(deviation, colour);
        }
    }
}
