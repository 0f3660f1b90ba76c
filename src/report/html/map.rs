//! A field as a small image with axes and a legend, drawn by `cells.html`.

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;

use super::Tick;
use crate::explain::{Cell, MapAxis, Pictures};
use crate::report::text::number;

// The frame inside the 500 × 310 pixels of `cells.html`.
const LEFT: f64 = 62.0;
const WIDTH: f64 = 416.0;
const BOTTOM: f64 = 268.0;
const HEIGHT: f64 = 260.0;

type Colour = [u8; 3];
const NO_CELLS: Colour = [0xc4, 0xc9, 0xcf];
/// Both get darker in order, which greyscale keeps.
const VALUES: [Colour; 9] = [
    [0xf7, 0xfb, 0xe8],
    [0xe0, 0xf1, 0xc8],
    [0xb8, 0xe2, 0xbb],
    [0x86, 0xcd, 0xbe],
    [0x55, 0xb2, 0xc6],
    [0x33, 0x92, 0xbe],
    [0x25, 0x6d, 0xab],
    [0x23, 0x47, 0x8f],
    [0x14, 0x26, 0x5c],
];
const DIFFERENCES: [Colour; 6] = [
    [0xff, 0xff, 0xff],
    [0xfd, 0xec, 0xb5],
    [0xfa, 0xc0, 0x6c],
    [0xe8, 0x7a, 0x2c],
    [0xa3, 0x20, 0x0f],
    [0x2a, 0x08, 0x3c],
];
/// The shades of [`DIFFERENCES`] between rounding and a lost value, each a power of ten.
const DECADES: usize = DIFFERENCES.len() - 2;

#[derive(Serialize)]
pub struct Map {
    caption: String,
    /// A PNG file in Base64. Paths would take ten times as much for a noisy field.
    image: String,
    names: [String; 2],
    ticks: [Vec<Tick>; 2],
    /// Where to draw a ring. One cell of a large grid is hard to see without it.
    ring: Option<[f64; 2]>,
    /// Colours for CSS, with their meanings.
    legend: Vec<(String, String)>,
}

impl Map {
    pub fn of_reference(pictures: &Pictures, caption: String) -> Result<Self> {
        let values = pictures.reference.iter().copied();
        let least = values.clone().fold(f64::INFINITY, f64::min);
        let span = values.clone().fold(least, f64::max) - least;
        let last = VALUES.len() - 1;
        let shades = values.map(|value| {
            (!value.is_nan())
                .then(|| (((value - least) / span * last as f64).round() as usize).min(last))
        });
        let shown =
            (0..=last).step_by(2).filter(|&shade| least.is_finite() && (shade == 0 || span > 0.0));
        let legend =
            shown.map(|shade| (shade, label(least + span * shade as f64 / last as f64, span)));
        Self::new(pictures, caption, &VALUES, shades.collect(), legend.collect())
    }

    /// Shades go by powers of ten below the largest difference, so that its source stands out.
    pub fn of_difference(pictures: &Pictures, caption: String) -> Result<Self> {
        let cells = pictures.furthest.iter().flatten();
        let differing = cells.filter(|cell| cell.excess > 1.0 && cell.excess.is_finite());
        let largest = differing.map(|cell| cell.difference().abs()).fold(0.0, f64::max);
        let shades = pictures.furthest.iter().map(|cell| cell.map(|cell| shade(&cell, largest)));
        let shades = Vec::from_iter(shades);
        let used = (0..DIFFERENCES.len()).filter(|&shade| shades.contains(&Some(shade)));
        let legend = used.map(|shade| match shade {
            0 => (shade, "rounding".to_owned()),
            1..=DECADES => {
                (shade, format!("≤ {}", number(largest / 10_f64.powi((DECADES - shade) as i32))))
            }
            _ => (shade, "NaN or missing in one run".to_owned()),
        });
        let legend = legend.collect();
        let map = Self::new(pictures, caption, &DIFFERENCES, shades, legend)?;
        Ok(Self { ring: ring(pictures), ..map })
    }

    fn new(
        pictures: &Pictures,
        caption: String,
        palette: &[Colour],
        shades: Vec<Option<usize>>,
        mut legend: Vec<(usize, String)>,
    ) -> Result<Self> {
        let colours = [palette, &[NO_CELLS]].concat();
        legend.extend(shades.contains(&None).then(|| (palette.len(), "no cells".to_owned())));
        let rows = shades.chunks(pictures.size[0]).rev().flatten();
        let pixels = Vec::from_iter(rows.map(|shade| shade.unwrap_or(palette.len()) as u8));
        let legend = legend.into_iter().map(|(shade, words)| {
            let [red, green, blue] = colours[shade];
            (format!("#{red:02x}{green:02x}{blue:02x}"), words)
        });
        let [x, y] = &pictures.axes;
        Ok(Self {
            caption,
            image: BASE64_STANDARD.encode(png(pictures.size, &colours, &pixels)?),
            names: [x.name.clone(), y.name.clone()],
            ticks: [ticks(x, LEFT, WIDTH), ticks(y, BOTTOM, -HEIGHT)],
            ring: None,
            legend: legend.collect(),
        })
    }
}

/// The middle of the pixel that holds the furthest cell.
fn ring(Pictures { furthest, size: [width, height], .. }: &Pictures) -> Option<[f64; 2]> {
    let excess = |at: &usize| furthest[*at].map_or(0.0, |cell| cell.excess);
    let at = (0..furthest.len()).rev().max_by(|a, b| excess(a).total_cmp(&excess(b)))?;
    let middle = |pixel: usize, of: usize| (pixel as f64 + 0.5) / of as f64;
    let (x, y) = (middle(at % width, *width), middle(at / width, *height));
    (excess(&at) > 1.0).then(|| [LEFT + x * WIDTH, BOTTOM - y * HEIGHT].map(f64::round))
}

fn shade(cell: &Cell, largest: f64) -> usize {
    match cell.excess {
        ..=1.0 => 0,
        f64::INFINITY => DECADES + 1,
        _ => DECADES - ((largest / cell.difference().abs()).log10() as usize).min(DECADES - 1),
    }
}

fn png([width, height]: [usize; 2], palette: &[Colour], pixels: &[u8]) -> Result<Vec<u8>> {
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, width as u32, height as u32);
    encoder.set_color(png::ColorType::Indexed);
    encoder.set_palette(palette.concat());
    let mut writer = encoder.write_header()?;
    writer.write_image_data(pixels)?;
    writer.finish()?;
    Ok(file)
}

fn ticks(axis: &MapAxis, start: f64, length: f64) -> Vec<Tick> {
    let ends = axis.labels.first().zip(axis.labels.last());
    let span = ends.map_or(0.0, |(first, last)| (last.1 - first.1).abs());
    let labels = axis.labels.iter().filter(|_| span > 0.0);
    let ticks = labels.map(|&(place, value)| Tick {
        at: (start + place * length).round() as i32,
        label: label(value, span),
    });
    ticks.collect()
}

/// With enough digits to tell it from others in a range of this `span`.
fn label(value: f64, span: f64) -> String {
    let power = |size: f64| size.abs().log10().floor();
    let last_place = power(if span > 0.0 { span } else { value }) - 2.0;
    let value = if power(value) < last_place || value == 0.0 { 0.0 } else { value };
    if value.fract() == 0.0 && value.abs() < 1e8 {
        value.to_string()
    } else if (-4.0..=4.0).contains(&last_place) {
        format!("{value:.*}", (-last_place) as usize)
    } else {
        format!("{value:.*e}", (power(value) - last_place).clamp(0.0, 16.0) as usize)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_resolve_their_range() {
        let cases = [(39.0, 39.0), (280.1234, 2.0), (1013.26, 500.0), (1.2345e-7, 1e-7)];
        assert_eq!(cases.map(|(own, span)| label(own, span)), ["39", "280.12", "1013", "1.23e-7"]);
        assert_eq!([label(-0.004, 360.0), label(-0.0, 0.0)], ["0", "0"]);
    }

    #[test]
    fn shades_go_by_powers_of_ten_below_the_largest() {
        let cell = |size: f64| Cell { candidate: size, excess: size, ..Cell::default() };
        let sizes = [1.0, 2.0, 2e4, 2e5, 1e6, f64::INFINITY];
        assert_eq!(sizes.map(|size| shade(&cell(size), 1e6)), [0, 1, 3, 4, 4, 5]);
    }
}
