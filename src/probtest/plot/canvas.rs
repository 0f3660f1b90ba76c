//! Pixels with lines, text and axes.

use std::convert::Infallible;
use std::path::Path;

use anyhow::Result;
use embedded_graphics::mono_font::{MonoTextStyle, iso_8859_1::FONT_7X13};
use embedded_graphics::pixelcolor::Rgb888;
use embedded_graphics::prelude::*;
use embedded_graphics::primitives::{Circle, Line, PrimitiveStyle, Rectangle};
use embedded_graphics::text::{Alignment, Text};

use crate::formats::files;
use crate::probtest::Log;

pub const BLACK: Rgb888 = Rgb888::BLACK;
pub const RED: Rgb888 = Rgb888::new(200, 0, 0);
const GRID: Rgb888 = Rgb888::new(225, 225, 225);
/// Okabe and Ito's, which readers with any colour vision can tell apart.
pub const COLOURS: [Rgb888; 6] = [
    Rgb888::new(0, 114, 178),
    Rgb888::new(230, 140, 0),
    Rgb888::new(0, 158, 115),
    Rgb888::new(204, 121, 167),
    Rgb888::new(86, 180, 233),
    Rgb888::new(213, 94, 0),
];

pub struct Canvas {
    size: Size,
    pixels: Vec<[u8; 3]>,
}

/// The point at these shares of the width and the height of `axes`, from the lower left.
pub fn at(axes: Rectangle, across: f64, up: f64) -> Point {
    let (width, height) = (f64::from(axes.size.width - 1), f64::from(axes.size.height - 1));
    let (across, down) = (across.clamp(0.0, 1.0), 1.0 - up.clamp(0.0, 1.0));
    axes.top_left + Point::new((across * width) as i32, (down * height) as i32)
}

impl Canvas {
    pub fn new(size: Size) -> Self {
        Self { size, pixels: vec![[255; 3]; (size.width * size.height) as usize] }
    }

    pub fn text(&mut self, text: &str, at: Point, colour: Rgb888) {
        self.aligned(text, at, colour, Alignment::Left);
    }

    pub fn aligned(&mut self, text: &str, at: Point, colour: Rgb888, alignment: Alignment) {
        let (text, style) = (text.replace('…', "~"), MonoTextStyle::new(&FONT_7X13, colour));
        let Ok(_) = Text::with_alignment(&text, at, style, alignment).draw(self);
    }

    /// Text that reads upwards and ends at `top`.
    pub fn upright(&mut self, text: &str, top: Point, colour: Rgb888) {
        let glyph = FONT_7X13.character_size;
        let width = glyph.width * text.chars().count() as u32;
        let mut flat = Self::new(Size::new(width, glyph.height));
        flat.text(text, Point::new(0, FONT_7X13.baseline as i32), BLACK);
        let area = flat.bounding_box();
        let inked = area.points().zip(flat.pixels).filter(|(_, pixel)| *pixel == [0; 3]);
        let corner = top + Point::new(-(glyph.height as i32) / 2, width as i32);
        let Ok(()) =
            self.draw_iter(inked.map(|(p, _)| Pixel(corner + Point::new(p.y, -p.x), colour)));
    }

    pub fn line(&mut self, from: Point, to: Point, colour: Rgb888) {
        let Ok(()) = self.draw_iter(Line::new(from, to).points().map(|point| Pixel(point, colour)));
    }

    pub fn dashed(&mut self, from: Point, to: Point, colour: Rgb888) {
        let points = Line::new(from, to).points().enumerate().filter(|(n, _)| n % 10 < 5);
        let Ok(()) = self.draw_iter(points.map(|(_, point)| Pixel(point, colour)));
    }

    pub fn dot(&mut self, at: Point, colour: Rgb888) {
        let Ok(()) =
            Circle::with_center(at, 5).into_styled(PrimitiveStyle::with_fill(colour)).draw(self);
    }

    pub fn block(&mut self, corner: Point, opposite: Point, colour: Rgb888) {
        let Ok(()) = self.fill_solid(&Rectangle::with_corners(corner, opposite), colour);
    }

    /// A grid line at this share of the height, with its label.
    pub fn level(&mut self, axes: Rectangle, up: f64, label: &str) {
        let left = at(axes, 0.0, up);
        self.line(left, at(axes, 1.0, up), GRID);
        self.aligned(label, left + Point::new(-6, 4), BLACK, Alignment::Right);
    }

    pub fn frame(&mut self, axes: Rectangle) {
        let Ok(()) = axes.into_styled(PrimitiveStyle::with_stroke(BLACK, 1)).draw(self);
    }

    pub fn save(&self, path: &Path, log: &mut dyn Log) -> Result<()> {
        log.info(&format!("saving figure to {}", path.display()));
        files::write_with(path, |out| {
            let mut encoder = png::Encoder::new(out, self.size.width, self.size.height);
            encoder.set_color(png::ColorType::Rgb);
            let mut writer = encoder.write_header()?;
            writer.write_image_data(self.pixels.as_flattened())?;
            Ok(writer.finish()?)
        })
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
