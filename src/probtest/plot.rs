//! `check-plot`: deviations and limits through time, as the PNG file that scripts expect.

use std::convert::Infallible;

use anyhow::Result;
use embedded_graphics::mono_font::{MonoTextStyle, iso_8859_1::FONT_7X13};
use embedded_graphics::pixelcolor::Rgb888;
use embedded_graphics::prelude::*;
use embedded_graphics::primitives::{Circle, Line, PrimitiveStyle, Rectangle};
use embedded_graphics::text::{Alignment, Text};

use super::{CommandSettings, Log, check};
use crate::check::VariableVerdict;
use crate::formats::files;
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
const GRID: Rgb888 = Rgb888::new(225, 225, 225);
const RED: Rgb888 = Rgb888::new(200, 0, 0);
const SERIES: [(Statistic, Rgb888); 3] = [
    (Statistic::Mean, Rgb888::new(0, 114, 178)),
    (Statistic::Max, Rgb888::new(230, 140, 0)),
    (Statistic::Min, Rgb888::new(0, 158, 115)),
];

pub fn run(settings: &CommandSettings, log: &mut dyn Log) -> Result<bool> {
    let files = [
        settings.only("reference-files")?,
        settings.only("current-files")?,
        settings.only("tolerance-files")?,
    ];
    let verdict = check::judge_tables(&files, settings.number("factor", 0.0)?)?;
    let shown = &verdict.variables[..verdict.variables.len().min(MOST_PANELS)];
    let rows = shown.len().div_ceil(COLUMNS) as u32;
    let size = Size::new(COLUMNS as u32 * PANEL.width, HEADER + rows * PANEL.height);
    let mut canvas = Canvas { size, pixels: vec![[255; 3]; (size.width * size.height) as usize] };

    let title = format!(
        "{}: {}; the {} worst are shown",
        clip(&files[1], 100),
        headline(&verdict),
        shown.len()
    );
    canvas.text(
        &title,
        Point::new(16, 18),
        if verdict.passed { Rgb888::BLACK } else { RED },
        Alignment::Left,
    );
    canvas.text(
        "by step, solid: limit, dashed: deviation, of the",
        Point::new(16, 36),
        Rgb888::BLACK,
        Alignment::Left,
    );
    for (place, (statistic, colour)) in (0..).zip(SERIES) {
        canvas.text(statistic.name(), Point::new(366 + 42 * place, 36), colour, Alignment::Left);
    }
    for (place, variable) in shown.iter().enumerate() {
        let cell = Size::new((place % COLUMNS) as u32, (place / COLUMNS) as u32);
        let corner = Point::new(0, HEADER as i32) + PANEL.component_mul(cell);
        canvas.panel(variable, AXES.translate(corner));
    }
    let path = settings.path("savedir")?.join("check_plot.png");
    log.info(&format!("saving figure to {}", path.display()));
    files::write_with(&path, |out| {
        let mut encoder = png::Encoder::new(out, size.width, size.height);
        encoder.set_color(png::ColorType::Rgb);
        let mut writer = encoder.write_header()?;
        writer.write_image_data(canvas.pixels.as_flattened())?;
        Ok(writer.finish()?)
    })?;
    Ok(true)
}

struct Canvas {
    size: Size,
    pixels: Vec<[u8; 3]>,
}

impl Canvas {
    fn text(&mut self, text: &str, at: Point, colour: Rgb888, alignment: Alignment) {
        let Ok(_) =
            Text::with_alignment(text, at, MonoTextStyle::new(&FONT_7X13, colour), alignment)
                .draw(self);
    }

    fn line(&mut self, from: Point, to: Point, colour: Rgb888, is_dashed: bool) {
        let points =
            Line::new(from, to).points().enumerate().filter(|(n, _)| !is_dashed || n % 10 < 5);
        let Ok(()) = self.draw_iter(points.map(|(_, point)| Pixel(point, colour)));
    }

    fn panel(&mut self, variable: &VariableVerdict, axes: Rectangle) {
        let (corner, last) = (axes.top_left, variable.steps.len().saturating_sub(1));
        let (width, height) = (f64::from(axes.size.width - 1), f64::from(axes.size.height - 1));
        let at = |step: usize, value: f64| {
            let across = if last == 0 { 0.5 } else { step as f64 / last as f64 };
            let down = (-value.log10() / f64::from(DECADES)).clamp(0.0, 1.0);
            corner + Point::new((across * width) as i32, (down * height) as i32)
        };
        for decade in (0..=DECADES).step_by(2) {
            let left = Point::new(corner.x, at(0, 10f64.powi(-decade)).y);
            self.line(left, left + axes.size.x_axis(), GRID, false);
            self.text(
                &format!("1e{}", -decade),
                left + Point::new(-6, 4),
                Rgb888::BLACK,
                Alignment::Right,
            );
        }
        for step in (0..=last).step_by(last / 10 + 1) {
            self.text(
                &step.to_string(),
                at(step, 0.0) + Point::new(0, 16),
                Rgb888::BLACK,
                Alignment::Center,
            );
        }
        let Ok(()) = axes.into_styled(PrimitiveStyle::with_stroke(Rgb888::BLACK, 1)).draw(self);
        let (name, id) = (clip(&variable.variable, 20), clip(&variable.stream, 22));
        let title =
            format!("{name} of {id}: {} × limit", number(variable.worst.ratio)).replace('…', "~");
        let colour = if variable.first.is_some() { RED } else { Rgb888::BLACK };
        self.text(&title, corner - Point::new(0, 8), colour, Alignment::Left);
        for (statistic, colour) in SERIES {
            for (step, now) in variable.steps.iter().enumerate() {
                let before = step.saturating_sub(1);
                let then = &variable.steps[before];
                let (limit, deviation) =
                    (at(step, now.limit[statistic]), at(step, now.deviation[statistic]));
                self.line(at(before, then.limit[statistic]), limit, colour, false);
                self.line(limit - Point::new(4, 0), limit + Point::new(4, 0), colour, false);
                if now.missing {
                    continue;
                }
                if !then.missing {
                    self.line(at(before, then.deviation[statistic]), deviation, colour, true);
                }
                let Ok(()) = Circle::with_center(deviation, 5)
                    .into_styled(PrimitiveStyle::with_fill(colour))
                    .draw(self);
            }
        }
    }
}

impl OriginDimensions for Canvas {
    fn size(&self) -> Size {
        self.size
    }
}

impl DrawTarget for Canvas {
    type Color = Rgb888;
    type Error = Infallible;

    fn draw_iter<I: IntoIterator<Item = Pixel<Rgb888>>>(
        &mut self,
        pixels: I,
    ) -> Result<(), Infallible> {
        let area = self.bounding_box();
        for Pixel(Point { x, y }, colour) in
            pixels.into_iter().filter(|pixel| area.contains(pixel.0))
        {
            self.pixels[y as usize * self.size.width as usize + x as usize] =
                [colour.r(), colour.g(), colour.b()];
        }
        Ok(())
    }
}
