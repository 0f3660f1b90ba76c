//! A message of edition 1: a product, perhaps a grid and a bitmap, and the data.

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};

use super::bits::Octets;
use super::definition::without_clock;
use super::field::{GribField, GribGrid, Product};
use super::packing::{Method, Packing, unsupported};
use super::scaling::Scaling;
use super::scan::Scanner;
use super::{names, time};

const CORRUPT: &str = "its sections are corrupt";
/// The octets of the bitmap section, and of the data section, before their bits.
const BITMAP_HEAD: usize = 6;
const DATA_HEAD: usize = 11;

/// `head` holds its first eight octets.
pub fn message(file: &mut Scanner, head: &[u8], message: usize) -> Result<GribField> {
    let start = file.at - 8;
    let identification = section(file)?;
    let identification = Octets(&identification);
    let [has_grid, has_bitmap] =
        [0x80, 0x40].map(|flag| identification.0.get(7).is_some_and(|flags| flags & flag != 0));
    let mut grid = if has_grid { section(file)? } else { Vec::new() };
    let bitmap_start = file.at + BITMAP_HEAD as u64;
    let mask = has_bitmap.then(|| section(file)).transpose()?;
    let bitmap = has_bitmap.then_some(bitmap_start..file.at);
    let (values, data) = data_section(file, start, Octets(head).unsigned(5, 3)?)?;
    let values = Octets(&values);

    let width = values.unsigned(11, 1)?;
    let room = match &mask {
        Some(mask) => Some(bitmap_len(Octets(mask))?),
        None => (8 * (data.end - data.start) as usize)
            .saturating_sub(values.unsigned(4, 1)? & 0xf)
            .checked_div(width),
    };
    let (points, shape) = size(Octets(&grid), room)?;
    let count = match &mask {
        Some(mask) => ones(&mask[BITMAP_HEAD..], points),
        None => points,
    };
    let mut product = product(identification)?;
    product.definition.set_vertical(&take_coefficients(&mut grid));
    let grid = GribGrid::new(points, shape, grid.get(5..).unwrap_or_default())?;
    let packing = packing(values, identification.signed(27, 2)?, count)?;
    GribField { message, product, grid, packing, bitmap, data }.completed()
}

fn section(file: &mut Scanner) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.read(3, &mut bytes)?;
    let len = Octets(&bytes).unsigned(1, 3)?.checked_sub(3).context(CORRUPT)?;
    file.read(len as u64, &mut bytes)?;
    Ok(bytes)
}

/// Its head, and the position of its values. `stated` is the length in the message's head.
fn data_section(file: &mut Scanner, start: u64, stated: usize) -> Result<(Vec<u8>, Range<u64>)> {
    const LARGE: usize = 1 << 23;
    let (first, mut head) = (file.at, Vec::new());
    file.read(DATA_HEAD as u64, &mut head)?;
    let own = Octets(&head).unsigned(1, 3)?;
    // ECMWF's way past 8 MB: the message counts in 120 octets, and the section has the excess.
    let is_large = stated > LARGE && own < 120;
    let len = if is_large { (stated - LARGE) * 120 + 4 - own } else { stated };
    let end = file.end_of(start, len)?;
    // Some encoders pad the message after its last section.
    let data = file.at..if is_large { end } else { first + own as u64 };
    ensure!(data.start <= data.end && data.end <= end, CORRUPT);
    file.skip_to(end)?;
    Ok((head, data))
}

fn bitmap_len(section: Octets) -> Result<usize> {
    let table = section.unsigned(5, 2)?;
    ensure!(table == 0, "it refers to bitmap {table}, which is not in the message");
    (8 * (section.0.len() - BITMAP_HEAD)).checked_sub(section.unsigned(4, 1)?).context(CORRUPT)
}

/// How many of the first `len` bits are set.
fn ones(bits: &[u8], len: usize) -> usize {
    let whole: usize = bits.iter().take(len / 8).map(|byte| byte.count_ones() as usize).sum();
    whole
        + bits
            .get(len / 8)
            .map_or(0, |&last| (last & !(u8::MAX >> (len % 8))).count_ones() as usize)
}

/// The number of points, and the shape of a rectangle. No octet holds that number, so other
/// grids have as many as there is `room` for in the bitmap or the data.
fn size(grid: Octets, room: Option<usize>) -> Result<(usize, Option<[usize; 3]>)> {
    const VARYING: usize = 0xffff;
    let mut listed = None;
    if let Ok(0 | 1 | 3..=5 | 8 | 10 | 13 | 14 | 20 | 24 | 30 | 34 | 90) = grid.byte(6) {
        let (x, y) = (grid.unsigned(7, 2)?, grid.unsigned(9, 2)?);
        if x.max(y) < VARYING {
            return Ok((x * y, Some([x, y, grid.unsigned(28, 1)?])));
        }
        // The rows' lengths follow the vertical coefficients. They may count whole circles.
        let first = grid.unsigned(5, 1)?.max(1) + 4 * grid.unsigned(4, 1)?;
        listed = (0..x.min(y)).map(|row| grid.unsigned(first + 2 * row, 2).ok()).sum();
    }
    let points = listed.into_iter().chain(room).min();
    Ok((points.context("it has a constant field on a grid whose size it does not give")?, None))
}

/// Takes the vertical coefficients out of a grid section.
fn take_coefficients(grid: &mut Vec<u8>) -> Vec<u8> {
    let [_, _, _, count, first @ 7..=255, ..] = grid[..] else { return Vec::new() };
    let span = usize::from(first) - 1..usize::from(first) - 1 + 4 * usize::from(count);
    if span.end <= grid.len() { grid.drain(span).collect() } else { Vec::new() }
}

fn packing(section: Octets, decimal: i64, count: usize) -> Result<Packing> {
    match section.byte(4)? {
        flags if flags & 0x80 != 0 => bail!(unsupported("spectral packing")),
        flags if flags & 0x40 != 0 => bail!(unsupported("second-order packing")),
        flags if flags & 0x10 != 0 => bail!(unsupported("IEEE or matrix packing")),
        _ => {}
    }
    // The reference value is IBM's kind of float: a sign, a power of 16 and a fraction of 24 bits.
    let (first, fraction) = (section.byte(7)?, section.unsigned(8, 3)? as f64);
    let step = libm::scalbn(1.0, 4 * (i32::from(first & 0x7f) - 64) - 24);
    let reference = if first & 0x80 == 0 { fraction * step } else { -fraction * step };
    let scaling = Scaling::new(reference, section.signed(5, 2)?, decimal);
    let step = step.min(reference.abs());
    Packing::new(count, section.byte(11)?.into(), scaling, Method::Simple, step)
}

fn product(section: Octets) -> Result<Product> {
    let (name, units) = names::edition1_parameter(section.byte(4)?, section.byte(9)?);
    let (kind, range) = (section.byte(10)?, section.byte(21)?);
    let name = name + &names::edition1_level(kind);
    let mut product = Product { name, units, level: level(section)?, ..Product::default() };
    let year = (100 * section.unsigned(25, 1)? + section.unsigned(13, 1)?).saturating_sub(100);
    let reference = [&(year as u16).to_be_bytes(), section.slice(14, 4)?, &[0]].concat();
    let lead = match range {
        2..=5 => section.unsigned(20, 1)?,
        10 => section.unsigned(19, 2)?,
        _ => section.unsigned(19, 1)?,
    };
    // The codes of the units are those of edition 2, but for these.
    let unit = match section.byte(18)? {
        short @ (13 | 14) => short + 1,
        254 => 13,
        15 => u8::MAX,
        same => same,
    };
    product.time = time::after(Octets(&reference), lead as i64, unit).ok();
    product.name += &match range {
        0 | 1 | 10 => String::new(),
        3 | 4 => names::process(range - 3),
        other => format!("_range{other}"),
    };
    let definition = &mut product.definition;
    // Some centres write a maximum or a sum as an instant, with its start in the second octet.
    let is_instant = range == 10 || (range <= 1 && section.byte(20)? == 0);
    if !is_instant || product.time.is_none() || section.slice(22, 3)? != [0; 3] {
        definition.period = section.slice(18, 7)?.to_vec();
    }
    definition.reference_time = reference;
    // The table, the centre's number for the grid, the parameter and the level.
    definition.product =
        [section.slice(4, 1)?, section.slice(7, 1)?, section.slice(9, 4)?].concat();
    definition.product.push(!definition.period.is_empty() as u8);
    let (reserved, local) = section.from(29)?.split_at(section.from(29)?.len().min(12));
    let local = without_clock(local, 1);
    definition.origin = [section.slice(5, 2)?, section.slice(26, 1)?, reserved, &local].concat();
    Ok(product)
}

/// In the units of table 3, but with pressure in Pa as in edition 2.
fn level(section: Octets) -> Result<[Option<f64>; 2]> {
    let value = section.unsigned(11, 2)?;
    Ok(match section.byte(10)? {
        0..=9 | 102 | 200 | 201 if value == 0 => [None; 2],
        100 => [Some(100.0 * value as f64), None],
        101 | 104 | 106 | 108 | 110 | 112 | 114 | 116 | 120 | 121 | 128 | 141 => {
            [value >> 8, value & 0xff].map(|half| Some(half as f64))
        }
        _ => [Some(value as f64), None],
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_padding_of_a_bitmap_is_not_counted() {
        assert_eq!([8, 11, 16, 99].map(|len| super::ones(&[0xf0, 0xbf], len)), [4, 6, 11, 11]);
    }
}
