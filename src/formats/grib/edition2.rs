//! The sections of a message of edition 2.

use anyhow::{Context, Result, bail, ensure};

use super::bits::Octets;
use super::definition::without_clock;
use super::field::{GribField, GribGrid};
use super::packing::Packing;
use super::product;
use super::scan::Scanner;

/// A message may repeat its sections from 2, 3 or 4 on, for further fields. `bytes` holds its
/// first eight octets.
pub fn message(
    file: &mut Scanner,
    mut bytes: Vec<u8>,
    message: usize,
    fields: &mut Vec<GribField>,
) -> Result<()> {
    let (start, discipline) = (file.at - 8, bytes[6]);
    file.read(8, &mut bytes)?;
    let end = file.end_of(start, Octets(&bytes).unsigned(9, 8)?)?;
    let (mut reference, mut centre, mut local) = (Vec::new(), Vec::new(), Vec::new());
    let (mut grid, mut product, mut packing) = (None, None, None);
    let (mut bitmap, mut last_bitmap, mut previous) = (None, None, 0);
    while file.at < end {
        bytes.clear();
        file.read(5, &mut bytes)?;
        let (len, number) = (Octets(&bytes).unsigned(1, 4)? as u64, bytes[4]);
        let in_order = number == previous + 1 || matches!((previous, number), (1, 3) | (7, 2..=4));
        let section_end = file.at - 5 + len;
        let fits = len >= 5 + u64::from(number == 6) && section_end <= end;
        ensure!(in_order && number <= 7 && fits, "its sections are corrupt");
        let header = match number {
            7 => 0,
            6 => 1,
            _ => len - 5,
        };
        file.read(header, &mut bytes)?;
        let (section, body) = (Octets(&bytes), file.at..section_end);
        match number {
            1 => {
                reference = section.slice(13, 7)?.to_vec();
                // Without the version of WMO's tables, which only ever add codes.
                centre = [section.slice(6, 4)?, section.slice(11, 2)?, section.from(20)?].concat();
            }
            2 => local = without_clock(&bytes[5..], 2),
            3 => grid = Some(parse_grid(section)?),
            4 => product = Some(product::parse(section, discipline, Octets(&reference))?),
            5 => packing = Some(Packing::parse(section)?),
            6 => match bytes[5] {
                0 => (bitmap, last_bitmap) = (Some(body.clone()), Some(body)),
                254 if last_bitmap.is_some() => bitmap.clone_from(&last_bitmap),
                255 => bitmap = None,
                other => bail!("it refers to bitmap {other}, which is not in the message"),
            },
            _ => {
                let parts = grid.zip(product.take()).zip(packing.take());
                let ((grid, mut product), packing) = parts.context("a section is missing")?;
                product.definition.origin.extend(centre.iter().chain(&local));
                let bitmap = bitmap.take();
                let field = GribField { message, product, grid, packing, bitmap, data: body };
                fields.push(field.completed()?);
            }
        }
        file.skip_to(section_end)?;
        previous = number;
    }
    ensure!(previous == 7, "it does not end where its header says");
    Ok(())
}

fn parse_grid(section: Octets) -> Result<GribGrid> {
    let shape_with = |scanning_mode| {
        let [x, y] = [31, 35].map(|at| section.unsigned(at, 4));
        anyhow::Ok(Some([x?, y?, section.unsigned(scanning_mode, 1)?]))
    };
    let shape = match section.unsigned(13, 2)? {
        0..=3 | 40..=43 => shape_with(72)?,
        10 => shape_with(60)?,
        20 | 30 | 31 => shape_with(65)?,
        _ => None,
    };
    GribGrid::new(section.unsigned(7, 4)?, shape, section.0)
}
